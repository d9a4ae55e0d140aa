//! Finds the sound server and the user's cookie where `pactl` does.

use std::env::{home_dir, var, var_os};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

const COOKIE_BYTES: usize = 256;
const SYSTEM_SOCKET: &str = "/run/pulse/native";

/// `None` means that no server is running.
pub fn connect() -> io::Result<Option<UnixStream>> {
    for path in list_socket_paths() {
        match UnixStream::connect(path) {
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::ConnectionRefused | ErrorKind::NotFound
                ) => {}
            socket => return socket.map(Some),
        }
    }
    Ok(None)
}

fn list_socket_paths() -> Vec<PathBuf> {
    if let Some(servers) = var("PULSE_SERVER")
        .ok()
        .filter(|servers| !servers.is_empty())
        .or_else(read_default_server)
    {
        // A list, in which each may start with `{machine}`. Servers on the network are not used.
        let local = servers
            .split_whitespace()
            .filter_map(|server| server.rsplit('}').next());
        let local = local.map(|server| server.strip_prefix("unix:").unwrap_or(server));
        return local
            .filter(|path| path.starts_with('/'))
            .map(PathBuf::from)
            .collect();
    }
    let session = || Some(PathBuf::from(var_os("XDG_RUNTIME_DIR")?).join("pulse"));
    let directory = var_os("PULSE_RUNTIME_PATH")
        .map(PathBuf::from)
        .or_else(session);
    directory
        .map(|directory| directory.join("native"))
        .into_iter()
        .chain([SYSTEM_SOCKET.into()])
        .collect()
}

/// The `default-server` of the first client configuration that exists.
fn read_default_server() -> Option<String> {
    let own = var_os("PULSE_CLIENTCONFIG")
        .map(PathBuf::from)
        .into_iter()
        .chain(get_config_directory().map(|own| own.join("client.conf")));
    let text = own
        .chain(["/etc/pulse/client.conf".into()])
        .find_map(|path| fs::read_to_string(path).ok())?;
    let mut settings = text.lines().filter_map(|line| line.split_once('='));
    settings
        .rfind(|(key, value)| key.trim() == "default-server" && !value.trim().is_empty())
        .map(|(_, value)| value.into())
}

fn get_config_directory() -> Option<PathBuf> {
    Some(
        var_os("XDG_CONFIG_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(home_dir()?.join(".config")))?
            .join("pulse"),
    )
}

/// The user's cookie. Like every libpulse client, this makes one if there is none: PipeWire ignores its
/// content but refuses a client without one.
pub fn load_cookie() -> io::Result<Vec<u8>> {
    let own = get_config_directory().map(|directory| directory.join("cookie"));
    if let Some(path) =
        pulseaudio::cookie_path_from_env().or(own.clone().filter(|path| path.exists()))
    {
        return fs::read(path);
    }
    let path = own.ok_or(ErrorKind::NotFound)?;
    let mut cookie = vec![0; COOKIE_BYTES];
    File::open("/dev/urandom")?.read_exact(&mut cookie)?;
    fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path.with_file_name(""))?;
    File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(path)?
        .write_all(&cookie)?;
    Ok(cookie)
}
