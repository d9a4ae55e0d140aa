//! The sample rate, channel count and encoding of interleaved audio.

use std::io;

use crate::Encoding;

/// The maximum sample rate in Hz, which is that of the fastest audio converters.
pub const MAX_RATE: u32 = 768_000;
/// The maximum channel count. Large multitrack recorders have 128.
pub const MAX_CHANNELS: usize = 256;

/// The sample format of an audio file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    /// The sample rate in Hz.
    pub rate: u32,
    /// The channel count.
    pub channels: usize,
    /// The sample encoding. For a file that is not PCM WAV, the nearest one that WAV supports.
    pub encoding: Encoding,
}

impl Format {
    /// One channel of 16-bit samples.
    pub fn mono(rate: u32) -> Self {
        Self {
            rate,
            channels: 1,
            encoding: Encoding::I16,
        }
    }

    /// The size of one frame in bytes.
    pub(super) fn get_frame_size(&self) -> usize {
        self.channels * self.encoding.bytes()
    }

    pub(super) fn count_frames(&self, byte_count: u64) -> u64 {
        byte_count / self.get_frame_size() as u64
    }

    pub(super) fn frames_to_seconds(&self, frame_count: u64) -> f64 {
        frame_count as f64 / f64::from(self.rate)
    }

    pub(super) fn seconds_to_frames(&self, duration_s: f64) -> u64 {
        (duration_s * f64::from(self.rate)).round() as u64
    }

    pub(super) fn check_limits(&self) -> io::Result<()> {
        if !(1..=MAX_RATE).contains(&self.rate) {
            return Err(io::Error::other(format!(
                "a sample rate of {} Hz is outside 1 to {MAX_RATE}",
                self.rate
            )));
        }
        if !(1..=MAX_CHANNELS).contains(&self.channels) {
            return Err(io::Error::other(format!(
                "a count of {} channels is outside 1 to {MAX_CHANNELS}",
                self.channels
            )));
        }
        Ok(())
    }
}

/// Replaces `output` by the channels of interleaved `samples` whose zero-based indices are `channel_indices`.
pub fn pick_channels(
    samples: &[f32],
    channel_count: usize,
    channel_indices: &[usize],
    output: &mut Vec<f32>,
) {
    output.resize(samples.len() / channel_count * channel_indices.len(), 0.0);
    for (output_index, &input_index) in channel_indices.iter().enumerate() {
        let output_frames = output.chunks_exact_mut(channel_indices.len());
        for (output_frame, input_frame) in output_frames.zip(samples.chunks_exact(channel_count)) {
            output_frame[output_index] = input_frame[input_index];
        }
    }
}
