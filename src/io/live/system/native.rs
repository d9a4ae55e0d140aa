//! Devices and streams through cpal, where there is no sound server.

use std::any::Any;

use cpal::traits::{DeviceTrait, HostTrait, StreamTrait};
use cpal::{ErrorKind, SupportedStreamConfig};

use super::DeviceInfo;
use crate::io::live::path::{InputProducer, OutputConsumer};
use crate::io::live::worker::now_s;
use crate::{Error, Result};

/// Evaluates `$body` with `$sample` as the type of `$format`.
macro_rules! with_sample_type {
    ($format:expr, $sample:ident => $body:expr) => {
        with_sample_type!($format, $sample => $body; I8 i8, I16 i16, I24 cpal::I24, I32 i32, I64 i64,
            U8 u8, U16 u16, U24 cpal::U24, U32 u32, U64 u64, F32 f32, F64 f64)
    };
    ($format:expr, $sample:ident => $body:expr; $($name:ident $type:ty),*) => {
        match $format {
            $(cpal::SampleFormat::$name => {
                type $sample = $type;
                $body
            })*
            _ => Err(cpal::Error::from(cpal::ErrorKind::UnsupportedConfig)),
        }
    };
}

pub fn list_devices() -> Result<Vec<(DeviceInfo, cpal::Device)>> {
    suppress_alsa_messages();
    let host = cpal::default_host();
    let all = host
        .devices()
        .map_err(|error| Error::Device(format!("cannot list the devices: {error}")))?;
    let all = all.collect::<Vec<_>>();
    let mut devices = Vec::<(DeviceInfo, _)>::new();
    for is_output in [false, true] {
        let default = if is_output {
            host.default_output_device()
        } else {
            host.default_input_device()
        };
        let default_id = default.as_ref().and_then(|handle| handle.id().ok());
        let has_direction = |handle: &&cpal::Device| {
            if is_output {
                handle.supports_output()
            } else {
                handle.supports_input()
            }
        };
        // ALSA names a default even when it has no device, and may leave a real one out of the list.
        let exists = |handle| {
            get_default_config(handle, is_output)
                .err()
                .is_none_or(|error| error.kind() == ErrorKind::DeviceBusy)
        };
        for handle in all.iter().filter(has_direction).chain(
            default
                .iter()
                .filter(|&handle| has_direction(&handle) || exists(handle)),
        ) {
            if let (Ok(id), Ok(description)) = (handle.id(), handle.description())
                && !devices
                    .iter()
                    .any(|(info, _)| info.is_output == is_output && info.id == id.id())
            {
                let name = description.name().into();
                let is_default = default_id.as_ref() == Some(&id);
                devices.push((
                    DeviceInfo {
                        name,
                        id: id.id().into(),
                        is_output,
                        is_default,
                    },
                    handle.clone(),
                ));
            }
        }
    }
    Ok(devices)
}

/// Whether cpal records what `output` plays when an input stream is built on it. On macOS (14.6 or later), a
/// device that also has inputs would give those instead.
pub fn has_loopback(output: &cpal::Device) -> bool {
    cfg!(windows) || (cfg!(target_os = "macos") && !output.supports_input())
}

fn get_default_config(
    device: &cpal::Device,
    is_output: bool,
) -> Result<SupportedStreamConfig, cpal::Error> {
    if is_output {
        device.default_output_config()
    } else {
        device.default_input_config()
    }
}

/// Keeps libasound from printing on this thread. cpal returns the same errors.
fn suppress_alsa_messages() {
    #[cfg(target_os = "linux")]
    let _ = alsa::Output::local_error_handler();
}

/// A device in its default format. Core Audio's callback thread is real-time already, and cpal's `realtime` feature
/// raises WASAPI's.
pub struct Native {
    device: cpal::Device,
    pub config: SupportedStreamConfig,
    is_output: bool,
}

impl Native {
    pub fn new(device: &cpal::Device, is_output: bool) -> Result<Self, cpal::Error> {
        Ok(Self {
            device: device.clone(),
            config: get_default_config(device, is_output)?,
            is_output,
        })
    }

    /// Records an input, or what an output plays, until the result is dropped.
    pub fn record(
        &self,
        mut capture: InputProducer,
        after_callback: impl Fn() + Send + 'static,
        on_failure: impl Fn(String) + Send + 'static,
    ) -> Result<Box<dyn Any>, cpal::Error> {
        suppress_alsa_messages();
        let config = self.config.config();
        let channels = self.config.channels().into();
        let streams = with_sample_type!(self.config.sample_format(), T => {
            // Windows and macOS deliver nothing from an output while nothing plays on it.
            let silence = |samples: &mut [T], _: &_| samples.fill(<T as cpal::Sample>::EQUILIBRIUM);
            let silence = self.is_output.then(|| self.device.build_output_stream(config, silence, drop, None));
            let callback = move |samples: &[T], _: &_| {
                capture.write(samples, channels, now_s());
                after_callback();
            };
            let stream = self.device.build_input_stream(config, callback, forward_fatal_error(on_failure), None);
            silence.into_iter().chain([stream]).collect::<Result<Vec<_>, _>>()
        })?;
        streams.iter().try_for_each(StreamTrait::play)?;
        Ok(Box::new(streams))
    }

    pub fn play(
        &self,
        mut render: OutputConsumer,
        after_callback: impl Fn() + Send + 'static,
        on_failure: impl Fn(String) + Send + 'static,
    ) -> Result<Box<dyn Any>, cpal::Error> {
        suppress_alsa_messages();
        let channels = self.config.channels().into();
        let stream = with_sample_type!(self.config.sample_format(), T => {
            let callback = move |samples: &mut [T], _: &_| {
                render.fill(samples, channels, now_s());
                after_callback();
            };
            self.device.build_output_stream(self.config.config(), callback, forward_fatal_error(on_failure), None)
        })?;
        stream.play()?;
        Ok(Box::new(stream))
    }
}

/// Forwards the first fatal error. If another error stops the stream, the health check detects the missing
/// callbacks.
fn forward_fatal_error(on_failure: impl Fn(String) + Send) -> impl FnMut(cpal::Error) + Send {
    use ErrorKind::{BackendError, DeviceChanged, RealtimeDenied, Xrun};
    let mut on_failure = Some(on_failure);
    move |error| {
        let is_fatal = !matches!(
            error.kind(),
            Xrun | DeviceChanged | RealtimeDenied | BackendError
        );
        on_failure
            .take_if(|_| is_fatal)
            .into_iter()
            .for_each(|on_failure| on_failure(error.to_string()));
    }
}
