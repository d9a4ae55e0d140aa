//! Terminal support for live commands: lines redrawn in place, and an orderly exit on Ctrl-C.

use std::io::{IsTerminal, Write, stderr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use adaline::{Error, Result};
use crossterm::terminal::{Clear, ClearType};
use crossterm::{Command, cursor};

/// Whether the user has asked the program to end, with Ctrl-C, SIGTERM or SIGHUP.
pub struct Interrupt(Arc<AtomicBool>);

impl Interrupt {
    /// Catches those signals from now on. A second one ends the program at once.
    pub fn catch() -> Result<Self> {
        let requested = Arc::new(AtomicBool::new(false));
        let flag = requested.clone();
        let handler = move || {
            if flag.swap(true, Ordering::Relaxed) {
                if stderr().is_terminal() {
                    _ = crossterm::execute!(stderr(), cursor::Show);
                }
                std::process::exit(130);
            }
        };
        crate::terminal::set_interrupt_handler(handler)
            .map_err(|error| Error::Invalid(format!("cannot catch Ctrl-C: {error}")))?;
        Ok(Self(requested))
    }

    pub fn is_requested(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// Lines at the bottom of standard error that are redrawn in place. Dropping it clears them.
pub struct Panel(());

impl Panel {
    /// `None` unless standard error is a terminal that can move its cursor.
    pub fn new() -> Option<Self> {
        #[cfg(windows)]
        let can_move = crossterm::ansi_support::supports_ansi();
        #[cfg(not(windows))]
        let can_move = std::env::var_os("TERM").is_none_or(|name| name != "dumb");
        (stderr().is_terminal() && can_move).then(|| {
            send(&to_ansi(cursor::Hide));
            Self(())
        })
    }

    /// Columns and rows.
    pub fn size(&self) -> (usize, usize) {
        let size = crossterm::terminal::size()
            .ok()
            .filter(|&(columns, rows)| columns > 0 && rows > 0);
        size.map_or((80, 24), |(columns, rows)| (columns.into(), rows.into()))
    }

    /// Replaces the lines, cutting off what does not fit. The cursor rests at the start of the first.
    pub fn draw(&mut self, lines: &[String]) {
        let (columns, rows) = self.size();
        let lines = &lines[..lines.len().min(rows - 1)];
        let mut text = String::from("\r");
        for line in lines {
            // A line with colours is already truncated, and a cut could split an escape sequence.
            text.extend(line.chars().take(if line.contains('\x1b') {
                usize::MAX
            } else {
                columns - 1
            }));
            text += &(to_ansi(Clear(ClearType::UntilNewLine)) + "\n");
        }
        text += &to_ansi(Clear(ClearType::FromCursorDown));
        if !lines.is_empty() {
            text += &to_ansi(cursor::MoveToPreviousLine(lines.len() as u16));
        }
        send(&text);
    }

    /// Prints a line that stays, above the next `draw`.
    pub fn print_message(&mut self, line: &str) {
        send(&format!(
            "\r{}{line}\n",
            to_ansi(Clear(ClearType::FromCursorDown))
        ));
    }
}

impl Drop for Panel {
    fn drop(&mut self) {
        self.draw(&[]);
        send(&to_ansi(cursor::Show));
    }
}

fn to_ansi(command: impl Command) -> String {
    let mut text = String::new();
    _ = command.write_ansi(&mut text);
    text
}

/// Writes to standard error in one call. Errors are ignored, so that they do not end the session.
pub fn send(text: &str) {
    _ = stderr().write_all(text.as_bytes());
}
