//! Threads that exchange audio with the sound server, each blocking on one connection.
//!
//! They replace `pulseaudio::Client`, which zeroes 1 MiB at every socket read. At 2.5 ms callbacks, that
//! takes more CPU time than the rest of a session.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};
use std::thread;

use crossbeam_channel::{Receiver, Sender, bounded};
use pulseaudio::protocol::{
    self, Command, DESCRIPTOR_SIZE, Descriptor, ProtocolError, TagStructReader,
};

use super::connection::{Connection, to_device_error};
use crate::Result;
use crate::io::live::priority::raise_priority;
use crate::io::live::sync::lock;

/// The channel of messages that are not audio.
const COMMAND_CHANNEL: u32 = u32::MAX;
/// The sequence number of a request for a record stream. A deletion has the stream's channel as its number.
const CREATE_SEQUENCE: u32 = u32::MAX - 1;

type RecordCallback = Box<dyn FnMut(&[u8]) + Send>;

/// A thread that serves a connection. Dropping it closes the connection, which ends the thread and its streams.
#[derive(Debug)]
pub struct ConnectionThread {
    socket: Mutex<UnixStream>,
    version: u16,
}

impl ConnectionThread {
    fn spawn(
        mut connection: Connection,
        serve: impl FnOnce(&mut Connection) -> Result<(), ProtocolError> + Send + 'static,
    ) -> Result<Self> {
        let handle = Self {
            socket: connection
                .socket
                .get_ref()
                .try_clone()
                .map_err(to_device_error)?
                .into(),
            version: connection.version,
        };
        thread::spawn(move || {
            raise_priority();
            // A stream's owner detects that its callbacks have stopped.
            _ = serve(&mut connection);
        });
        Ok(handle)
    }

    fn send_command(&self, sequence: u32, command: &Command) -> Result<()> {
        protocol::write_command_message(&mut *lock(&self.socket), sequence, command, self.version)
            .map_err(to_device_error)
    }
}

impl Drop for ConnectionThread {
    fn drop(&mut self) {
        _ = lock(&self.socket).shutdown(Shutdown::Both);
    }
}

/// Starts a playback stream. `fill` writes the start of a buffer, and returns the number of bytes written. A server ties
/// the playback streams of one connection to one output, so each has its own connection.
pub fn start_playback(
    parameters: protocol::PlaybackStreamParams,
    mut fill: impl FnMut(&mut [u8]) -> usize + Send + 'static,
) -> Result<ConnectionThread> {
    let mut connection = open_stream_connection()?;
    let stream: protocol::CreatePlaybackStreamReply =
        connection.request(Command::CreatePlaybackStream(parameters))?;
    ConnectionThread::spawn(connection, move |connection| {
        let mut message = vec![0; DESCRIPTOR_SIZE + stream.buffer_attr.target_length as usize];
        let mut command = Vec::with_capacity(1 << 10);
        let mut requested_bytes = stream.requested_bytes as usize;
        loop {
            let (header, payload) = message.split_at_mut(DESCRIPTOR_SIZE);
            let max_length = requested_bytes.min(payload.len());
            let length = fill(&mut payload[..max_length]);
            if length > 0 {
                let descriptor = Descriptor {
                    length: length as u32,
                    channel: stream.channel,
                    offset: 0,
                    flags: Default::default(),
                };
                protocol::write_descriptor(&mut &mut *header, &descriptor)?;
                connection
                    .socket
                    .get_mut()
                    .write_all(&message[..DESCRIPTOR_SIZE + length])?;
                requested_bytes -= length;
            } else {
                read_message(connection, &mut command)?;
                if let Ok((_, Command::Request(request))) =
                    Command::read_tag_prefixed(&mut &command[..], connection.version)
                {
                    requested_bytes += request.length as usize;
                }
            }
        }
    })
}

/// A connection for record streams, which is opened on first use. Their callbacks run in the order of capture.
#[derive(Clone, Debug, Default)]
pub struct RecordConnection(Arc<Mutex<Option<RecordThread>>>);

#[derive(Debug)]
struct RecordThread {
    thread: Arc<ConnectionThread>,
    /// Carries the callback of a requested stream.
    callbacks: Sender<RecordCallback>,
    /// Carries that stream's channel.
    replies: Receiver<Result<u32>>,
}

/// Dropping it deletes the stream.
pub struct RecordStream {
    thread: Arc<ConnectionThread>,
    channel: u32,
}

impl RecordConnection {
    pub fn start_recording(
        &self,
        parameters: protocol::RecordStreamParams,
        callback: RecordCallback,
    ) -> Result<RecordStream> {
        let mut guard = lock(&self.0);
        // The thread drops its sender when the server closes the connection.
        guard.take_if(|recorder| {
            recorder
                .replies
                .try_recv()
                .is_err_and(|error| error.is_disconnected())
        });
        let recorder = match &mut *guard {
            Some(recorder) => recorder,
            empty => empty.insert(RecordThread::spawn()?),
        };
        let disconnected = || to_device_error("it closed the connection");
        recorder
            .callbacks
            .send(callback)
            .map_err(|_| disconnected())?;
        recorder
            .thread
            .send_command(CREATE_SEQUENCE, &Command::CreateRecordStream(parameters))?;
        Ok(RecordStream {
            thread: recorder.thread.clone(),
            channel: recorder.replies.recv().map_err(|_| disconnected())??,
        })
    }
}

impl Drop for RecordStream {
    fn drop(&mut self) {
        _ = self
            .thread
            .send_command(self.channel, &Command::DeleteRecordStream(self.channel));
    }
}

impl RecordThread {
    fn spawn() -> Result<Self> {
        let (callbacks, callback_receiver) = bounded(1);
        let (reply_sender, replies) = bounded(1);
        let thread = ConnectionThread::spawn(open_stream_connection()?, move |connection| {
            serve_record_streams(connection, &callback_receiver, &reply_sender)
        })?;
        Ok(Self {
            thread: Arc::new(thread),
            callbacks,
            replies,
        })
    }
}

fn serve_record_streams(
    connection: &mut Connection,
    new_callbacks: &Receiver<RecordCallback>,
    replies: &Sender<Result<u32>>,
) -> Result<(), ProtocolError> {
    let mut callbacks = HashMap::<u32, RecordCallback>::new();
    let mut payload = Vec::with_capacity(1 << 16);
    loop {
        let channel = read_message(connection, &mut payload)?;
        if channel != COMMAND_CHANNEL {
            if let Some(callback) = callbacks.get_mut(&channel) {
                callback(&payload);
            }
            continue;
        }
        let mut body = &payload[..];
        match Command::read_tag_prefixed(&mut body, connection.version) {
            Ok((CREATE_SEQUENCE, Command::Reply)) => {
                let stream: protocol::CreateRecordStreamReply =
                    TagStructReader::new(&mut body, connection.version).read()?;
                callbacks.extend(
                    new_callbacks
                        .try_recv()
                        .map(|callback| (stream.channel, callback)),
                );
                _ = replies.send(Ok(stream.channel));
            }
            Ok((CREATE_SEQUENCE, Command::Error(error))) => {
                _ = new_callbacks.try_recv();
                _ = replies.send(Err(to_device_error(ProtocolError::ServerError(error))));
            }
            Ok((channel, Command::Reply | Command::Error(_))) => _ = callbacks.remove(&channel),
            _ => {}
        }
    }
}

/// It has no timeout, because a device can take seconds to start.
fn open_stream_connection() -> Result<Connection> {
    let connection = Connection::open(c"Adaline", protocol::MAX_VERSION)?
        .ok_or_else(|| to_device_error("it is not running"))?;
    connection.set_timeout(None)?;
    Ok(connection)
}

/// Reads the next message into `payload`, and returns its channel.
fn read_message(connection: &mut Connection, payload: &mut Vec<u8>) -> Result<u32, ProtocolError> {
    let descriptor = protocol::read_descriptor(&mut connection.socket)?;
    payload.resize(descriptor.length as usize, 0);
    connection.socket.read_exact(payload)?;
    Ok(descriptor.channel)
}
