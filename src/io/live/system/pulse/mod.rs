//! A control connection to PulseAudio or PipeWire, which publishes the virtual microphone: a null sink that
//! we play into, and a source that other programs record it from. Every call has a timeout.

mod connection;
mod endpoint;
mod socket;
mod transport;

use std::collections::HashSet;
use std::ffi::{CStr, CString};

use connection::Connection;
pub use endpoint::Endpoint;
use pulseaudio::protocol::{self, Command, Prop, Props};
use transport::RecordConnection;

use super::{DeviceInfo, VIRTUAL_NAME, VIRTUAL_SINK, VIRTUAL_SOURCE};
use crate::{Error, Result};

/// The last version of the protocol that does not list each device's formats. The library fails on a list that has
/// TrueHD or DTS-HD in it, as an HDMI output's may.
const VERSION: u16 = 20;
/// The client name of whoever owns the virtual microphone. Modules outlive a crash but a client does not,
/// so modules without this client are stale.
const OWNER: &CStr = c"Adaline microphone owner";

/// The connection. Dropping it removes the virtual microphone that it published, and restores the default.
pub struct Server {
    connection: Connection,
    inputs: Option<RecordConnection>,
    /// The default input, while the virtual microphone replaces it.
    previous_default: Option<CString>,
    /// A second connection, named `OWNER`, while the virtual microphone is ours.
    claim: Option<Box<Self>>,
}

impl Server {
    /// `None` means that no server is running.
    pub fn connect() -> Result<Option<Self>> {
        Self::connect_as(c"Adaline")
    }

    fn connect_as(name: &CStr) -> Result<Option<Self>> {
        let Some(mut connection) = Connection::open(name, VERSION)? else {
            return Ok(None);
        };
        let info: protocol::ServerInfo = connection.request(Command::GetServerInfo)?;
        let is_pipewire = info
            .server_name
            .is_some_and(|name| name.to_string_lossy().contains("PipeWire"));
        Ok(Some(Self {
            connection,
            inputs: (!is_pipewire).then(RecordConnection::default),
            previous_default: None,
            claim: None,
        }))
    }

    pub fn list_devices(&mut self) -> Result<Vec<(DeviceInfo, Endpoint)>> {
        let defaults: protocol::ServerInfo = self.connection.request(Command::GetServerInfo)?;
        let sinks: protocol::SinkInfoList = self.connection.request(Command::GetSinkInfoList)?;
        let sources: protocol::SourceInfoList =
            self.connection.request(Command::GetSourceInfoList)?;
        let sinks = sinks.into_iter().map(|sink| {
            (
                true,
                sink.name,
                sink.description,
                sink.sample_spec,
                sink.channel_map,
            )
        });
        let sources = sources.into_iter().map(|source| {
            (
                false,
                source.name,
                source.description,
                source.sample_spec,
                source.channel_map,
            )
        });
        let devices =
            sinks
                .chain(sources)
                .map(|(is_output, name, description, sample_spec, channel_map)| {
                    let default = if is_output {
                        &defaults.default_sink_name
                    } else {
                        &defaults.default_source_name
                    };
                    let info = DeviceInfo {
                        name: description
                            .as_ref()
                            .unwrap_or(&name)
                            .to_string_lossy()
                            .into(),
                        id: name.to_string_lossy().into(),
                        is_output,
                        is_default: default.as_ref() == Some(&name),
                    };
                    (
                        info,
                        Endpoint {
                            name,
                            channel_map,
                            inputs: self.inputs.clone(),
                            rate: sample_spec.sample_rate,
                        },
                    )
                });
        Ok(devices.collect())
    }

    /// Makes the virtual microphone the default input, in place of the one called `previous_default`.
    pub fn set_default_source(&mut self, previous_default: &str) -> Result<()> {
        self.previous_default = CString::new(previous_default).ok();
        self.connection.send_command(Command::SetDefaultSource(
            CString::new(VIRTUAL_SOURCE).unwrap_or_default(),
        ))
    }

    /// Restores the previous default input, unless the user has chosen another since.
    fn restore_default_source(&mut self) -> Result<()> {
        let Some(previous_default) = self.previous_default.take() else {
            return Ok(());
        };
        let default = self
            .connection
            .request::<protocol::ServerInfo>(Command::GetServerInfo)?
            .default_source_name;
        if default.is_some_and(|name| name.as_bytes() == VIRTUAL_SOURCE.as_bytes()) {
            self.connection
                .send_command(Command::SetDefaultSource(previous_default))?;
        }
        Ok(())
    }

    /// The names of the sinks and sources that this process has streams on.
    pub fn list_attached_devices(&mut self) -> Result<HashSet<String>> {
        let process = format!("{}\0", std::process::id());
        let is_own =
            |props: &Props| props.get(Prop::ApplicationProcessId) == Some(process.as_bytes());
        let playing: protocol::SinkInputInfoList =
            self.connection.request(Command::GetSinkInputInfoList)?;
        let recording: protocol::SourceOutputInfoList =
            self.connection.request(Command::GetSourceOutputInfoList)?;
        let sinks: protocol::SinkInfoList = self.connection.request(Command::GetSinkInfoList)?;
        let sources: protocol::SourceInfoList =
            self.connection.request(Command::GetSourceInfoList)?;
        let sinks = sinks.iter().filter(|sink| {
            playing
                .iter()
                .any(|stream| stream.sink_index == sink.index && is_own(&stream.props))
        });
        let sources = sources.iter().filter(|source| {
            recording
                .iter()
                .any(|stream| stream.source_index == source.index && is_own(&stream.props))
        });
        let names = sinks
            .map(|sink| &sink.name)
            .chain(sources.map(|source| &source.name));
        Ok(names.map(|name| name.to_string_lossy().into()).collect())
    }

    /// Makes sure that the virtual microphone exists. One left by a crash is taken over if it fits, so that
    /// a meeting that still records from it carries on.
    pub fn publish_microphone(&mut self, rate: u32) -> Result<()> {
        if self.claim.is_none() {
            // Claiming before counting prevents two processes that start together from both becoming the owner.
            let claim = Self::connect_as(OWNER)?;
            if self.count_owners()? > 1 {
                return Err(Error::Device(format!(
                    "another Adaline is already publishing \"{VIRTUAL_NAME}\""
                )));
            }
            self.claim = claim.map(Box::new);
        }
        // Without `norewinds`, an idle null sink takes up to two seconds to start.
        let sink = format!(
            "sink_name={VIRTUAL_SINK} format=float32le rate={rate} channels=1 channel_map=mono norewinds=1 \
             sink_properties=\"device.description='Adaline (internal)' device.class=filter priority.session=0\""
        );
        let source = format!(
            "source_name={VIRTUAL_SOURCE} master={VIRTUAL_SINK}.monitor channels=1 channel_map=mono \
             source_properties=\"device.description='{VIRTUAL_NAME}'\""
        );
        let required_modules = [
            (c"module-null-sink", sink),
            (c"module-remap-source", source),
        ];
        let loaded = self.list_modules()?;
        if !required_modules
            .iter()
            .all(|(_, arguments)| loaded.iter().any(|(_, loaded)| loaded == arguments))
        {
            self.unload()?;
            for (name, arguments) in required_modules {
                let module = protocol::LoadModuleParams {
                    name: name.into(),
                    arguments: CString::new(arguments).ok(),
                };
                // The reply is one index, as for a look-up.
                self.connection
                    .request::<protocol::LookupReply>(Command::LoadModule(module))?;
            }
        }
        Ok(())
    }

    pub fn mute_microphone(&mut self, mute: bool) -> Result<()> {
        let sink = protocol::SetDeviceMuteParams {
            device_index: None,
            device_name: CString::new(VIRTUAL_SINK).ok(),
            mute,
        };
        self.connection.send_command(Command::SetSinkMute(sink))
    }

    /// Removes a virtual microphone that a crash left behind.
    pub fn remove_stale_modules(&mut self) -> Result<()> {
        if self.list_modules()?.is_empty() || self.count_owners()? > 0 {
            Ok(())
        } else {
            self.unload()
        }
    }

    fn count_owners(&mut self) -> Result<usize> {
        let clients: protocol::ClientInfoList =
            self.connection.request(Command::GetClientInfoList)?;
        Ok(clients
            .iter()
            .filter(|client| client.name.as_c_str() == OWNER)
            .count())
    }

    /// The index and arguments of each module of the virtual microphone, the source's first.
    fn list_modules(&mut self) -> Result<Vec<(u32, String)>> {
        let all: protocol::ModuleInfoList = self.connection.request(Command::GetModuleInfoList)?;
        let all = all
            .iter()
            .filter_map(|module| Some((module.index, module.argument.as_ref()?.to_str().ok()?)));
        let starts = [
            format!("source_name={VIRTUAL_SOURCE} "),
            format!("sink_name={VIRTUAL_SINK} "),
        ];
        let own_modules = starts
            .iter()
            .flat_map(|start| all.clone().filter(move |(_, text)| text.starts_with(start)));
        Ok(own_modules
            .map(|(index, arguments)| (index, arguments.into()))
            .collect())
    }

    fn unload(&mut self) -> Result<()> {
        self.list_modules()?
            .into_iter()
            .try_for_each(|(index, _)| self.connection.send_command(Command::UnloadModule(index)))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if self.claim.is_some() {
            _ = self.restore_default_source();
            _ = self.unload();
        }
    }
}
