//! Streams on a sound server's device. They do not go through cpal, because a server moves cpal's streams to each new
//! default device, even if that is Adaline's own.

use std::any::Any;
use std::ffi::CString;

use pulseaudio::protocol::stream::{BufferAttr, StreamFlags};
use pulseaudio::protocol::{self, ChannelMap, SampleFormat, SampleSpec};

use super::transport::{RecordConnection, start_playback};
use crate::{Encoding, Result};

/// The callback length asked for. A server's own choice would be two seconds.
const PERIOD_US: u64 = 2500;
/// PipeWire runs every program at the shortest length that any asks for, and drops out at that one.
const PIPEWIRE_PERIOD_US: u64 = 10_000;
/// Samples converted at a time.
const CHUNK_FRAMES: usize = 1 << 14;

#[derive(Clone, Debug)]
pub struct Endpoint {
    pub(super) name: CString,
    pub(super) channel_map: ChannelMap,
    /// PulseAudio's inputs share a connection, and so arrive in the order in which they were captured. On PipeWire, one
    /// would delay the other.
    pub(super) inputs: Option<RecordConnection>,
    pub rate: u32,
}

impl Endpoint {
    pub fn channels(&self) -> usize {
        self.channel_map.num_channels().into()
    }

    /// Calls `callback` with each chunk of samples, until the result is dropped.
    pub fn record(
        &self,
        mut callback: impl FnMut(&[f32]) + Send + 'static,
    ) -> Result<Box<dyn Any>> {
        let parameters = protocol::RecordStreamParams {
            sample_spec: self.sample_spec(),
            channel_map: self.channel_map,
            source_name: Some(self.name.clone()),
            buffer_attr: BufferAttr {
                fragment_size: self.count_bytes(self.period_us()),
                ..BufferAttr::default()
            },
            flags: create_flags(),
            ..Default::default()
        };
        let mut samples = vec![0.0; CHUNK_FRAMES * self.channels()];
        let sink = move |bytes: &[u8]| {
            for bytes in bytes.chunks(size_of_val(&samples[..])) {
                let samples = &mut samples[..bytes.len() / size_of::<f32>()];
                Encoding::F32.decode(bytes, samples);
                callback(samples);
            }
        };
        let connection = self.inputs.clone().unwrap_or_default();
        Ok(Box::new(
            connection.start_recording(parameters, Box::new(sink))?,
        ))
    }

    /// Calls `callback` for each chunk of samples, with `buffer_ms` of them in the server, until the result is dropped.
    pub fn play(
        &self,
        buffer_ms: u32,
        mut callback: impl FnMut(&mut [f32]) + Send + 'static,
    ) -> Result<Box<dyn Any>> {
        let buffer_us = 1000 * u64::from(buffer_ms);
        let parameters = protocol::PlaybackStreamParams {
            sample_spec: self.sample_spec(),
            channel_map: self.channel_map,
            sink_name: Some(self.name.clone()),
            buffer_attr: BufferAttr {
                target_length: self.count_bytes(buffer_us),
                minimum_request_length: self.count_bytes(self.period_us().max(buffer_us / 8)),
                ..BufferAttr::default()
            },
            flags: create_flags(),
            ..Default::default()
        };
        let mut samples = vec![0.0; CHUNK_FRAMES * self.channels()];
        let channel_count = self.channels();
        let source = move |bytes: &mut [u8]| {
            let stored = bytes.as_chunks_mut().0;
            let count = samples
                .len()
                .min(stored.len() / channel_count * channel_count);
            let samples = &mut samples[..count];
            if count > 0 {
                callback(samples);
            }
            stored
                .iter_mut()
                .zip(&*samples)
                .for_each(|(stored, sample)| *stored = sample.to_le_bytes());
            size_of_val(samples)
        };
        Ok(Box::new(start_playback(parameters, source)?))
    }

    fn period_us(&self) -> u64 {
        if self.inputs.is_some() {
            PERIOD_US
        } else {
            PIPEWIRE_PERIOD_US
        }
    }

    /// A server converts anything to floats.
    fn sample_spec(&self) -> SampleSpec {
        let channels = self.channel_map.num_channels();
        SampleSpec {
            format: SampleFormat::Float32Le,
            sample_rate: self.rate,
            channels,
        }
    }

    fn count_bytes(&self, microseconds: u64) -> u32 {
        (u64::from(self.rate) * microseconds / 1_000_000) as u32
            * (self.channels() * size_of::<f32>()) as u32
    }
}

fn create_flags() -> StreamFlags {
    StreamFlags {
        no_move: true,
        adjust_latency: true,
        ..StreamFlags::default()
    }
}
