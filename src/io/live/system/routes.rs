//! Assigns devices to roles, at the start and as the system's defaults change.

use super::{Device, DeviceList, Kind, System, VIRTUAL_NAME, VIRTUAL_SINK};
use crate::echo::Config;
use crate::io::live::{Options, Output, Role};
use crate::{Error, Result};

/// What a session does with a device.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StreamKind {
    /// Records the microphone.
    Microphone,
    /// Records what an output plays.
    Loopback,
    /// Records an input that carries what the speaker plays.
    Reference,
    /// Plays the far end, and keeps a copy as the reference.
    Playback,
    /// Plays the clean signal.
    Output,
}

/// A kind of stream and its device.
pub struct Route {
    pub stream_kind: StreamKind,
    pub id: String,
    pub name: String,
    follows_default: bool,
    /// The id of the latest default that it could use.
    preferred_id: String,
}

impl Route {
    fn new(stream_kind: StreamKind, device: &Device, follows_default: bool) -> Self {
        Self {
            stream_kind,
            id: device.id.clone(),
            name: device.name.clone(),
            follows_default,
            preferred_id: device.id.clone(),
        }
    }

    pub fn role(&self) -> Role {
        match self.stream_kind {
            StreamKind::Microphone => Role::Microphone,
            StreamKind::Loopback | StreamKind::Reference | StreamKind::Playback => Role::Speaker,
            StreamKind::Output => Role::Output,
        }
    }

    /// The device to open, if it is there.
    pub fn find_device<'a>(&self, device_list: &'a DeviceList) -> Option<&'a Device> {
        let device = device_list.get(
            &self.id,
            !matches!(
                self.stream_kind,
                StreamKind::Microphone | StreamKind::Reference
            ),
        )?;
        if self.stream_kind == StreamKind::Loopback {
            device_list.find_loopback(device)
        } else {
            Some(device)
        }
    }

    /// Moves to a new default, and says whether it did. The virtual microphone and the session's `output` are never
    /// followed: they would close a loop. Under such a default, another real microphone replaces one that has
    /// vanished, until it returns.
    pub fn follow_default(&mut self, device_list: &DeviceList, output: Option<&str>) -> bool {
        let kind = if self.stream_kind == StreamKind::Microphone {
            Kind::Input
        } else {
            Kind::Output
        };
        let usable = list_usable(device_list, kind, output).filter(|device| {
            self.follows_default
                && (self.stream_kind != StreamKind::Loopback || device.is_recordable)
        });
        if let Some(default) = usable.clone().find(|device| device.is_default) {
            self.preferred_id.clone_from(&default.id);
        }
        let is_missing =
            self.stream_kind == StreamKind::Microphone && self.find_device(device_list).is_none();
        let best = usable
            .clone()
            .find(|device| device.id == self.preferred_id)
            .or(usable.clone().find(|_| is_missing));
        let Some(device) = best.filter(|device| device.id != self.id) else {
            return false;
        };
        self.id = device.id.clone();
        self.name = device.name.clone();
        true
    }
}

/// The sound system, and a session's routes through it.
pub struct Routes {
    pub(super) system: System,
    /// The microphone's, the speaker's, and the output's if there is one.
    pub(super) routes: Vec<Route>,
    pub(super) is_virtual: bool,
    pub(super) sets_default: bool,
}

impl Routes {
    /// Finds the devices, and gives the canceller's settings for them.
    pub fn choose(options: &Options) -> Result<(Self, Config)> {
        let mut system = System::connect()?;
        let is_virtual = system.server.is_some()
            && matches!(
                options.output,
                Output::VirtualMicrophone | Output::VirtualMicrophoneIfPossible
            );
        if options.set_default && !is_virtual {
            let cause =
                "only the virtual microphone of PulseAudio or PipeWire can be made the default";
            return Err(Error::Device(cause.into()));
        }
        if let Some(server) = system.server.as_mut().filter(|_| !is_virtual) {
            server.remove_stale_modules()?;
        }
        let device_list = system.list_devices()?;
        let speaker = route_speaker(&device_list, options);
        let reference = speaker
            .as_ref()
            .ok()
            .and_then(|route| route.find_device(&device_list));
        let microphone = route_microphone(&device_list, options, reference)?;
        let speaker = speaker?;
        let output = route_output(&device_list, options, &speaker, is_virtual)?;

        let port = |route: &Route| {
            match route.find_device(&device_list) {
            Some(device) if is_virtual && device.is_own() => {
                Err(Error::Device(format!("\"{}\" is Adaline's own output, so it cannot be the {}", route.name, route.role())))
            }
            Some(device) => device.create_port(),
            None => Err(device_list.build_error(Kind::Input, &format!("this system cannot record what \"{}\" plays: play a file, or name an input that carries it as the reference", route.name))),
        }
        };
        let microphone_port = port(&microphone)?;
        let speaker_port = port(&speaker)?;
        let played_channels = options
            .playback
            .map_or(2, |playback| playback.channels.min(2));
        let config = Config {
            microphone_rate: clamp_rate(microphone_port.rate()),
            speaker_rate: clamp_rate(speaker_port.rate()),
            speaker_channels: speaker_port.channels().min(played_channels),
            microphone_channels: 1,
            state: None,
            ..options.canceller.clone()
        };
        let routes = [microphone, speaker].into_iter().chain(output).collect();
        Ok((
            Self {
                system,
                routes,
                is_virtual,
                sets_default: options.set_default,
            },
            config,
        ))
    }
}

/// The rate at which a device's audio is processed.
fn clamp_rate(rate: u32) -> u32 {
    if rate > *Config::RATES.end() {
        48_000
    } else {
        rate.max(*Config::RATES.start())
    }
}

fn list_usable<'a>(
    device_list: &'a DeviceList,
    kind: Kind,
    output: Option<&str>,
) -> impl Iterator<Item = &'a Device> + Clone {
    device_list.filter_by_kind(kind).filter(move |device| {
        !device.is_own() && (device.kind != Kind::Output || Some(&*device.id) != output)
    })
}

/// The default device, or the only real one if the default is not usable, or any if it is Adaline's own.
fn select_default(device_list: &DeviceList, kind: Kind, role: Role) -> Result<&Device> {
    let devices: Vec<_> = list_usable(device_list, kind, None).collect();
    match (
        devices.iter().find(|device| device.is_default),
        &devices[..],
    ) {
        (Some(device), _) | (None, [device]) => Ok(device),
        (None, [device, ..])
            if device_list
                .filter_by_kind(kind)
                .any(|own| own.is_default && own.is_own()) =>
        {
            Ok(device)
        }
        _ => Err(device_list.build_error(kind, &format!("there is no default {role} to use"))),
    }
}

fn route_microphone(
    device_list: &DeviceList,
    options: &Options,
    reference: Option<&Device>,
) -> Result<Route> {
    // A machine with no microphone has the speaker's monitor as its default input.
    let is_other = |device: &&Device| reference.is_none_or(|reference| reference.id != device.id);
    let default_monitor = list_usable(device_list, Kind::Monitor, None)
        .filter(is_other)
        .find(|device| device.is_default);
    let device = match (&options.microphone, default_monitor) {
        (Some(name), _) => device_list.find_input(name)?,
        (None, Some(monitor)) => monitor,
        (None, None) => select_default(device_list, Kind::Input, Role::Microphone)?,
    };
    Ok(Route::new(
        StreamKind::Microphone,
        device,
        options.microphone.is_none(),
    ))
}

fn route_speaker(device_list: &DeviceList, options: &Options) -> Result<Route> {
    let stream_kind = if options.playback.is_some() {
        StreamKind::Playback
    } else {
        StreamKind::Loopback
    };
    Ok(match (&options.reference, &options.speaker) {
        (Some(name), _) => Route::new(StreamKind::Reference, device_list.find_input(name)?, false),
        (None, Some(name)) => Route::new(stream_kind, device_list.find_output(name)?, false),
        (None, None) => Route::new(
            stream_kind,
            select_default(device_list, Kind::Output, Role::Speaker)?,
            true,
        ),
    })
}

fn route_output(
    device_list: &DeviceList,
    options: &Options,
    speaker: &Route,
    is_virtual: bool,
) -> Result<Option<Route>> {
    let fail = |cause: &str| Err(device_list.build_error(Kind::Output, cause));
    match &options.output {
        _ if is_virtual => Ok(Some(Route {
            stream_kind: StreamKind::Output,
            id: VIRTUAL_SINK.into(),
            name: VIRTUAL_NAME.into(),
            follows_default: false,
            preferred_id: VIRTUAL_SINK.into(),
        })),
        Output::Nowhere | Output::VirtualMicrophoneIfPossible => Ok(None),
        Output::VirtualMicrophone => fail(
            "a virtual microphone needs PulseAudio or PipeWire: choose an output, such as a virtual cable",
        ),
        Output::Device(name) => match device_list.find_output(name)? {
            device if device.id == speaker.id && speaker.follows_default => fail(&format!(
                "\"{}\" is the speaker, which would play the microphone into the room: name it as the speaker too if you mean that",
                device.name
            )),
            device => Ok(Some(Route::new(StreamKind::Output, device, false))),
        },
    }
}
