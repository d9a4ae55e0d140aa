//! Random-access audio input, and the sink for the output.

use crate::Result;
use crate::echo::preprocess::sanitize::sanitize_samples;
use crate::kernel::level::peak;

/// Frames per read or write: large enough to amortize the call, and small enough for the cache.
pub const IO_FRAMES: usize = 1 << 14;

/// Audio that can be read from any position: a file, or [`Samples`] in memory.
pub trait Track: Sync {
    /// The sample rate in Hz.
    fn rate(&self) -> u32;
    /// The number of channels.
    fn channels(&self) -> usize;
    /// The length in frames.
    fn frames(&self) -> u64;
    /// Fills `samples` with interleaved frames from frame `start`. The range lies within the track.
    fn read(&self, start: u64, samples: &mut [f32]) -> Result<()>;
}

/// A track in memory. Full scale is ±1.
#[derive(Clone, Copy, Debug)]
pub struct Samples<'a> {
    /// Interleaved samples.
    pub samples: &'a [f32],
    /// The sample rate in Hz.
    pub rate: u32,
    /// The number of channels.
    pub channels: usize,
}

impl<'a> Samples<'a> {
    /// Creates a track of one channel.
    pub fn mono(samples: &'a [f32], rate: u32) -> Self {
        Self {
            samples,
            rate,
            channels: 1,
        }
    }
}

impl Track for Samples<'_> {
    fn rate(&self) -> u32 {
        self.rate
    }

    fn channels(&self) -> usize {
        self.channels
    }

    fn frames(&self) -> u64 {
        self.samples.len().checked_div(self.channels).unwrap_or(0) as u64
    }

    fn read(&self, start: u64, samples: &mut [f32]) -> Result<()> {
        samples.copy_from_slice(&self.samples[start as usize * self.channels..][..samples.len()]);
        Ok(())
    }
}

/// The next interleaved frames of the output, and the same frames of the input.
#[derive(Clone, Copy, Debug)]
pub struct Cleaned<'a> {
    /// The capture signal.
    pub microphone: &'a [f32],
    /// The output.
    pub clean: &'a [f32],
}

/// Receives the output in order. An error stops the processing.
pub type Sink<'a> = dyn FnMut(Cleaned) -> Result<()> + 'a;

#[derive(Clone, Copy)]
pub struct Format {
    pub sample_rate: u32,
    pub channel_count: usize,
}

impl Format {
    pub fn of(track: &dyn Track) -> Self {
        Self {
            sample_rate: track.rate(),
            channel_count: track.channels(),
        }
    }
}

/// Reads `length` frames of each channel from `start`. Invalid samples, and positions outside the
/// track, give silence.
pub fn read_channels(
    track: &dyn Track,
    start: i64,
    length: usize,
    channels: &mut Vec<Vec<f32>>,
) -> Result<()> {
    let channel_count = track.channels();
    channels.resize(channel_count, Vec::new());
    for channel in channels.iter_mut() {
        channel.clear();
        channel.resize((-start).clamp(0, length as i64) as usize, 0.0);
    }
    let end = (start + length as i64).min(track.frames() as i64);
    let mut interleaved = Vec::new();
    for first in (start.max(0)..end).step_by(IO_FRAMES) {
        let frame_count = IO_FRAMES.min((end - first) as usize);
        if let [mono] = &mut channels[..] {
            append_frames(track, first, frame_count, mono)?;
            continue;
        }
        interleaved.clear();
        append_frames(track, first, frame_count, &mut interleaved)?;
        for (index, channel) in channels.iter_mut().enumerate() {
            channel.extend(
                interleaved
                    .chunks_exact(channel_count)
                    .map(|frame| frame[index]),
            );
        }
    }
    for channel in channels {
        channel.resize(length, 0.0);
    }
    Ok(())
}

/// Appends sanitized frames to `samples`, and returns the number of invalid samples.
fn append_frames(
    track: &dyn Track,
    start: i64,
    frame_count: usize,
    samples: &mut Vec<f32>,
) -> Result<u64> {
    let offset = samples.len();
    samples.resize(offset + frame_count * track.channels(), 0.0);
    track.read(start as u64, &mut samples[offset..])?;
    Ok(sanitize_samples(&mut samples[offset..]))
}

#[derive(Default)]
pub struct TrackSummary {
    pub peak: f32,
    pub invalid_sample_count: u64,
}

pub fn summarize_track(track: &dyn Track) -> Result<TrackSummary> {
    let mut summary = TrackSummary::default();
    let mut samples = Vec::new();
    for first in (0..track.frames()).step_by(IO_FRAMES) {
        samples.clear();
        let frame_count = (track.frames() - first).min(IO_FRAMES as u64) as usize;
        summary.invalid_sample_count +=
            append_frames(track, first as i64, frame_count, &mut samples)?;
        summary.peak = summary.peak.max(peak(&samples));
    }
    Ok(summary)
}

/// Interleaves `channels` in `scratch`. A single channel is returned as it is.
pub fn interleave_channels<'a>(
    mut channels: impl ExactSizeIterator<Item = &'a [f32]>,
    scratch: &'a mut Vec<f32>,
) -> &'a [f32] {
    let channel_count = channels.len();
    if channel_count == 1 {
        return channels.next().unwrap_or_default();
    }
    for (index, channel) in channels.enumerate() {
        scratch.resize(channel_count * channel.len(), 0.0);
        for (frame, sample) in scratch.chunks_exact_mut(channel_count).zip(channel) {
            frame[index] = *sample;
        }
    }
    scratch
}
