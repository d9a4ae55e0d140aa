//! The list of devices, and choosing from it by name.

use serde::Serialize;

use super::native::{self, Native};
use super::port::Port;
use super::pulse::Endpoint;
use super::{DeviceInfo, VIRTUAL_SINK, VIRTUAL_SOURCE};
use crate::{Error, Result};

/// An input or an output. Hardware that is both is listed twice.
#[derive(Clone, Debug, Serialize)]
pub struct Device {
    /// The name that the system shows to users.
    pub name: String,
    /// The system's own name for it, which is unique.
    pub id: String,
    /// Its direction.
    pub kind: Kind,
    /// Whether it is the system's default input or output.
    pub is_default: bool,
    /// For an output, whether what it plays can be recorded, to serve as the reference.
    pub is_recordable: bool,
    #[serde(skip)]
    handle: Handle,
}

#[derive(Clone, Debug)]
pub(super) enum Handle {
    Native(cpal::Device),
    Server(Endpoint),
}

/// The direction of a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// A microphone or another input.
    Input,
    /// A speaker or another output.
    Output,
    /// A loopback input of an output.
    Monitor,
}

impl Device {
    fn new(
        DeviceInfo {
            name,
            id,
            is_output,
            is_default,
        }: DeviceInfo,
        handle: Handle,
    ) -> Self {
        let (kind, is_recordable) = match &handle {
            Handle::Native(device) if is_output => (Kind::Output, native::has_loopback(device)),
            Handle::Server(_) if is_output => (Kind::Output, true),
            Handle::Server(_) if id.ends_with(MONITOR) => (Kind::Monitor, false),
            _ => (Kind::Input, false),
        };
        Self {
            name: name.replace(char::is_control, " "),
            id,
            kind,
            is_default,
            is_recordable,
            handle,
        }
    }

    /// The device in the format that it prefers.
    pub(in crate::io::live) fn create_port(&self) -> Result<Port> {
        match &self.handle {
            Handle::Server(endpoint) => Ok(Port::Server(endpoint.clone())),
            Handle::Native(device) => Native::new(device, self.kind == Kind::Output)
                .map(Port::Native)
                .map_err(|error| Error::Device(format!("cannot open \"{}\": {error}", self.name))),
        }
    }

    /// Whether it is a part of the virtual microphone.
    pub(super) fn is_own(&self) -> bool {
        matches!(self.handle, Handle::Server(_))
            && (self.id == VIRTUAL_SOURCE || self.id.trim_end_matches(MONITOR) == VIRTUAL_SINK)
    }
}

/// What a sound server adds to an output's id for the input that records it.
const MONITOR: &str = ".monitor";

/// The devices at one moment.
pub struct DeviceList {
    pub devices: Vec<Device>,
}

impl DeviceList {
    pub(super) fn from_infos<T>(info: Vec<(DeviceInfo, T)>, handle: fn(T) -> Handle) -> Self {
        let mut devices: Vec<_> = info
            .into_iter()
            .map(|(info, device)| Device::new(info, handle(device)))
            .collect();
        devices.sort_by_key(|device| device.kind);
        Self { devices }
    }

    pub fn get(&self, id: &str, is_output: bool) -> Option<&Device> {
        self.devices
            .iter()
            .find(|device| device.id == id && (device.kind == Kind::Output) == is_output)
    }

    /// The device to record in order to capture `output`. Without a server, that is the output itself.
    pub(super) fn find_loopback<'a>(&'a self, output: &'a Device) -> Option<&'a Device> {
        match output.handle {
            Handle::Native(_) => output.is_recordable.then_some(output),
            _ => self.get(&format!("{}{MONITOR}", output.id), false),
        }
    }

    /// The input with `pattern` in its name. A monitor is taken only if no other input matches.
    pub fn find_input(&self, pattern: &str) -> Result<&Device> {
        let has_match = |kind| !find_matches(self.filter_by_kind(kind), pattern).is_empty();
        let is_monitor = !has_match(Kind::Input) && has_match(Kind::Monitor);
        self.find_unique(
            if is_monitor {
                Kind::Monitor
            } else {
                Kind::Input
            },
            pattern,
        )
    }

    pub(super) fn find_output(&self, pattern: &str) -> Result<&Device> {
        self.find_unique(Kind::Output, pattern)
    }

    pub fn default_input(&self) -> Result<&Device> {
        let default = self
            .devices
            .iter()
            .find(|device| device.is_default && device.kind != Kind::Output);
        default.ok_or_else(|| self.build_error(Kind::Input, "there is no default microphone"))
    }

    pub(super) fn filter_by_kind(&self, kind: Kind) -> impl Iterator<Item = &Device> + Clone {
        self.devices
            .iter()
            .filter(move |device| device.kind == kind)
    }

    /// An error that gives `cause`, then the choices.
    pub(super) fn build_error(&self, kind: Kind, cause: &str) -> Error {
        Error::Device(
            match format_devices(self.filter_by_kind(kind).filter(|device| !device.is_own())) {
                choices if choices.is_empty() => {
                    format!("{cause}; no {}s were found", get_kind_name(kind))
                }
                choices => format!("{cause}; the {}s are {choices}", get_kind_name(kind)),
            },
        )
    }

    fn find_unique(&self, kind: Kind, pattern: &str) -> Result<&Device> {
        match find_matches(self.filter_by_kind(kind), pattern)[..] {
            [only] => Ok(only),
            [] => Err(self.build_error(
                kind,
                &format!("no {} matches {pattern:?}", get_kind_name(kind)),
            )),
            ref several => {
                let choices = format_devices(several.iter().copied());
                Err(Error::Device(format!(
                    "several {}s match {pattern:?}: {choices}",
                    get_kind_name(kind)
                )))
            }
        }
    }
}

/// The devices whose id is `pattern`; failing that, whose name is; failing that, which have it in either.
fn find_matches<'a>(
    devices: impl Iterator<Item = &'a Device> + Clone,
    pattern: &str,
) -> Vec<&'a Device> {
    let lower = pattern.to_lowercase();
    let tests: [&dyn Fn(&Device) -> bool; 3] = [
        &|device| device.id == pattern,
        &|device| device.name.to_lowercase() == lower,
        &|device| {
            [&device.name, &device.id]
                .iter()
                .any(|text| text.to_lowercase().contains(&lower))
        },
    ];
    let mut found = tests.iter().map(|test| {
        devices
            .clone()
            .filter(|device| test(device))
            .collect::<Vec<_>>()
    });
    found.find(|found| !found.is_empty()).unwrap_or_default()
}

fn format_devices<'a>(devices: impl Iterator<Item = &'a Device>) -> String {
    devices
        .map(|device| format!("\"{}\" ({})", device.name, device.id))
        .collect::<Vec<_>>()
        .join(", ")
}

fn get_kind_name(kind: Kind) -> &'static str {
    if kind == Kind::Output {
        "output"
    } else {
        "input"
    }
}
