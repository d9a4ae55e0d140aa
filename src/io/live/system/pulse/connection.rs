//! An authenticated connection to the sound server, with blocking requests.

use std::ffi::{CStr, CString};
use std::fmt::Display;
use std::io::BufReader;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use pulseaudio::protocol::{self, Command, CommandReply, Prop, Props};

use super::socket;
use crate::{Error, Result};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Connection {
    pub socket: BufReader<UnixStream>,
    /// The negotiated protocol version.
    pub version: u16,
    /// After a timeout, the next reply would belong to the wrong request.
    is_broken: bool,
}

impl Connection {
    /// Returns `None` if no server is running.
    pub fn open(client_name: &CStr, max_version: u16) -> Result<Option<Self>> {
        let Some(socket) = socket::connect().map_err(to_device_error)? else {
            return Ok(None);
        };
        let mut connection = Self {
            socket: BufReader::new(socket),
            version: max_version,
            is_broken: false,
        };
        connection.set_timeout(Some(REQUEST_TIMEOUT))?;

        let cookie = socket::load_cookie()
            .map_err(|error| to_device_error(format!("no cookie ({error}); set PULSE_COOKIE")))?;
        let reply: protocol::AuthReply =
            connection.request(Command::Auth(protocol::AuthParams {
                version: max_version,
                supports_shm: false,
                supports_memfd: false,
                cookie,
            }))?;
        connection.version = max_version.min(reply.version);

        let mut props = Props::new();
        props.set(Prop::ApplicationName, client_name);
        let process_id = CString::new(std::process::id().to_string()).unwrap_or_default();
        props.set(Prop::ApplicationProcessId, process_id);
        connection.request::<protocol::SetClientNameReply>(Command::SetClientName(props))?;
        Ok(Some(connection))
    }

    pub fn set_timeout(&self, timeout: Option<Duration>) -> Result<()> {
        let socket = self.socket.get_ref();
        socket
            .set_read_timeout(timeout)
            .and_then(|()| socket.set_write_timeout(timeout))
            .map_err(to_device_error)
    }

    pub fn request<Reply: CommandReply>(&mut self, command: Command) -> Result<Reply> {
        let version = self.version;
        self.exchange(command, |socket| {
            Ok(protocol::read_reply_message(socket, version)?.1)
        })
    }

    pub fn send_command(&mut self, command: Command) -> Result<()> {
        self.exchange(command, |socket| {
            protocol::read_ack_message(socket).map(drop)
        })
    }

    fn exchange<Reply>(
        &mut self,
        command: Command,
        read: impl FnOnce(&mut BufReader<UnixStream>) -> Result<Reply, protocol::ProtocolError>,
    ) -> Result<Reply> {
        if self.is_broken {
            return Err(to_device_error("it does not answer"));
        }
        let sent =
            protocol::write_command_message(self.socket.get_mut(), 0, &command, self.version);
        sent.and_then(|()| read(&mut self.socket)).map_err(|error| {
            self.is_broken = !matches!(error, protocol::ProtocolError::ServerError(_));
            match error {
                protocol::ProtocolError::Io(_) => to_device_error("it does not answer"),
                error => to_device_error(error),
            }
        })
    }
}

pub fn to_device_error(cause: impl Display) -> Error {
    Error::Device(format!("cannot use the sound server: {cause}"))
}
