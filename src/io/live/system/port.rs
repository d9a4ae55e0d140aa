//! A device that is ready to be opened.

use super::native::Native;
use super::pulse::Endpoint;

/// The server's buffer length for the output.
pub const OUTPUT_BUFFER_MS: u32 = 20;
/// The server's buffer length for the render signal. Its latency matters less, and each underrun changes the echo delay.
pub const PLAYBACK_BUFFER_MS: u32 = 60;

pub enum Port {
    Native(Native),
    Server(Endpoint),
}

impl Port {
    pub fn rate(&self) -> u32 {
        match self {
            Self::Native(native) => native.config.sample_rate(),
            Self::Server(endpoint) => endpoint.rate,
        }
    }

    pub fn channels(&self) -> usize {
        match self {
            Self::Native(native) => native.config.channels().into(),
            Self::Server(endpoint) => endpoint.channels(),
        }
    }
}
