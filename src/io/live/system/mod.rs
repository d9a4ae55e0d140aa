//! The audio system: device enumeration, routing, and stream supervision.

mod device_list;
mod native;
mod port;
#[cfg_attr(not(target_os = "linux"), path = "no_server.rs")]
mod pulse;
mod routes;
mod stream;
mod supervisor;

use std::collections::HashSet;

pub use device_list::{Device, Kind};
use device_list::{DeviceList, Handle};
use pulse::Server;
pub use routes::Routes;
pub use stream::Stream;
pub use supervisor::{StreamContext, Supervisor};

use crate::Result;

/// The virtual microphone's id and name, and the id of the output that feeds it.
const VIRTUAL_SOURCE: &str = "adaline";
const VIRTUAL_NAME: &str = "Adaline microphone";
const VIRTUAL_SINK: &str = "adaline_feed";

/// Every input and output, inputs first.
pub fn devices() -> Result<Vec<Device>> {
    Ok(System::connect()?.list_devices()?.devices)
}

/// The properties that the audio system reports for a device.
pub(crate) struct DeviceInfo {
    name: String,
    id: String,
    is_output: bool,
    is_default: bool,
}

/// A connection to the sound system.
pub struct System {
    /// PulseAudio or PipeWire. Without one, cpal talks to ALSA, WASAPI or Core Audio.
    server: Option<Server>,
}

impl System {
    pub fn connect() -> Result<Self> {
        Ok(Self {
            server: Server::connect()?,
        })
    }

    pub fn list_devices(&mut self) -> Result<DeviceList> {
        Ok(match &mut self.server {
            Some(server) => DeviceList::from_infos(server.list_devices()?, Handle::Server),
            None => DeviceList::from_infos(native::list_devices()?, Handle::Native),
        })
    }

    /// The ids of the devices that this process has streams on, if a server can tell.
    pub fn list_attached_devices(&mut self) -> Result<Option<HashSet<String>>> {
        self.server
            .as_mut()
            .map(Server::list_attached_devices)
            .transpose()
    }
}
