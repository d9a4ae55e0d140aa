//! Reads the render track from any position, resampled to the capture rate.

use std::ops::Range;

use crate::Result;
use crate::dsp::Resampler;
use crate::echo::recording::track::{Track, read_channels};
use crate::echo::render::delay_buffer::{RenderDelayBuffer, downmix_channels};

pub struct RenderReader<'a> {
    track: &'a dyn Track,
    resampler: Option<Resampler>,
    frame_count: i64,
    source: Vec<Vec<f32>>,
    /// The latest read: the mean of the channels, then each further channel's difference from it.
    channels: Vec<Vec<f32>>,
}

impl<'a> RenderReader<'a> {
    pub fn new(track: &'a dyn Track, capture_rate: u32) -> Self {
        Self {
            track,
            resampler: (track.rate() != capture_rate)
                .then(|| Resampler::new(track.rate(), capture_rate)),
            frame_count: (track.frames() * u64::from(capture_rate) / u64::from(track.rate()))
                as i64,
            source: Vec::new(),
            channels: vec![Vec::new(); track.channels()],
        }
    }

    /// The length of the track at the capture rate.
    pub fn frame_count(&self) -> i64 {
        self.frame_count
    }

    /// Reads `length` frames from `start`, with silence outside the track.
    pub fn read(&mut self, start: i64, length: usize) -> Result<()> {
        if let Some(resampler) = &self.resampler {
            let (first, count) = resampler.get_input_range(start, length);
            read_channels(self.track, first, count, &mut self.source)?;
            for (channel, source) in self.channels.iter_mut().zip(&self.source) {
                channel.resize(length, 0.0);
                resampler.resample_range(source, start, channel);
            }
        } else {
            read_channels(self.track, start, length, &mut self.channels)?;
        }
        convert_to_mean_and_differences(&mut self.channels);
        Ok(())
    }

    /// Like [`read`](Self::read), in reverse time.
    pub fn read_reversed(&mut self, start: i64, length: usize) -> Result<()> {
        self.read(start, length)?;
        self.channels
            .iter_mut()
            .for_each(|channel| channel.reverse());
        Ok(())
    }

    /// Like [`read`](Self::read), downmixed to `output`.
    pub fn read_downmix(&mut self, start: i64, length: usize, output: &mut Vec<f32>) -> Result<()> {
        self.read(start, length)?;
        output.resize(length, 0.0);
        downmix_channels(self.channels.iter().map(Vec::as_slice), output);
        Ok(())
    }

    /// Appends `frames` of the latest read to `buffer`.
    pub fn append_to(&self, frames: Range<usize>, buffer: &mut RenderDelayBuffer) {
        buffer.append(frames.len(), |channel, samples| {
            samples.copy_from_slice(&self.channels[channel][frames.clone()])
        });
    }
}

/// After this, mono audio that was saved as stereo has only one channel that is not silent.
fn convert_to_mean_and_differences(channels: &mut [Vec<f32>]) {
    let scale = 1.0 / channels.len() as f32;
    let ([mean], others @ [_, ..]) = channels.split_at_mut(1) else {
        return;
    };
    for other in others.iter() {
        mean.iter_mut()
            .zip(other)
            .for_each(|(mean, other)| *mean += other);
    }
    mean.iter_mut().for_each(|mean| *mean *= scale);
    for other in others {
        other
            .iter_mut()
            .zip(&*mean)
            .for_each(|(other, mean)| *other -= mean);
    }
}
