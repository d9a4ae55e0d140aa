//! Standard output, standard error and termination signals.

use std::io::{self, ErrorKind, Write, stderr, stdout};
use std::path::Path;
use std::sync::Mutex;

use adaline::Error;
use adaline::atomic_file::is_standard_output;

/// The first failure of [`print`] to write to standard output.
static STDOUT_ERROR: Mutex<Option<Error>> = Mutex::new(None);

pub fn to_json_value(report: &impl serde::Serialize) -> serde_json::Value {
    // Serializing to text first keeps the shortest representation of an `f32`.
    serde_json::to_string(report)
        .and_then(|text| serde_json::from_str(&text))
        .expect("reports are plain data")
}

/// Prints a line to standard output, or to standard error if one of `outputs` is standard output. A failed write does
/// not interrupt the command: [`check_printed_lines`] returns it at the end.
pub fn print(text: &str, outputs: &[&Path]) {
    if outputs.iter().any(|path| is_standard_output(path)) {
        _ = writeln!(stderr(), "{text}");
    } else if let Err(error) = check_stdout_write(writeln!(stdout(), "{text}")) {
        STDOUT_ERROR.lock().unwrap().get_or_insert(error);
    }
}

/// Fails if any [`print`] failed. It does not lock standard output, which a thread blocked on a full pipe may hold.
pub fn check_printed_lines() -> adaline::Result<()> {
    STDOUT_ERROR.lock().unwrap().take().map_or(Ok(()), Err)
}

/// Flushes standard output after a write, and converts the result. A reader that closes its pipe, as `head` does, is
/// not a failure.
pub fn check_stdout_write(result: io::Result<()>) -> adaline::Result<()> {
    match result.and_then(|()| stdout().flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Error::file("standard output", error))
        }
        _ => Ok(()),
    }
}

/// Prints a warning to standard error.
pub fn warn(text: &str) {
    _ = writeln!(stderr(), "adaline: {text}");
}

/// Calls `handler` on SIGINT, on SIGTERM, and on SIGHUP unless that is ignored, as under `nohup`.
pub fn set_interrupt_handler(handler: impl FnMut() + Send + 'static) -> Result<(), ctrlc::Error> {
    // SAFETY: no safe library reads a signal's disposition. Ignoring a signal runs no code.
    #[cfg(unix)]
    let ignore_hangups = || unsafe { libc::signal(libc::SIGHUP, libc::SIG_IGN) } == libc::SIG_IGN;
    #[cfg(not(unix))]
    let ignore_hangups = || false;
    let is_under_nohup = ignore_hangups();
    let outcome = ctrlc::set_handler(handler);
    if is_under_nohup {
        ignore_hangups();
    }
    outcome
}
