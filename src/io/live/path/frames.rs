//! Every ring carries stereo frames, whatever the device has, so that no ring can split a frame.

use cpal::{FromSample, Sample};

use crate::dsp::Resampler;

/// Left and right.
pub type Frame = [f32; 2];

/// Frames handled at a time, on the stack.
pub const CHUNK_FRAMES: usize = 256;

/// Mixes any number of channels to stereo. Those past the second go to both channels, and the mean is kept.
pub fn to_stereo<T: Sample>(channels: &[T]) -> Frame
where
    f32: FromSample<T>,
{
    match *channels {
        [] => [0.0; 2],
        [only] => [f32::from_sample(only); 2],
        [left, right, ref extra_channels @ ..] => {
            let shared = 0.5
                * extra_channels
                    .iter()
                    .map(|&sample| f32::from_sample(sample))
                    .sum::<f32>();
            [left, right]
                .map(|channel| (f32::from_sample(channel) + shared) * (2.0 / channels.len() as f32))
        }
    }
}

/// The mean of the two channels.
pub fn to_mono([left, right]: Frame) -> f32 {
    0.5 * (left + right)
}

/// A resampler for frames.
pub struct FrameResampler {
    /// `None` between equal rates.
    resamplers: Option<[Resampler; 2]>,
    output: Vec<Frame>,
}

impl FrameResampler {
    pub fn new(from_rate: u32, to_rate: u32) -> Self {
        let resamplers =
            (from_rate != to_rate).then(|| [(); 2].map(|()| Resampler::new(from_rate, to_rate)));
        Self {
            resamplers,
            output: vec![[0.0; 2]; CHUNK_FRAMES * to_rate as usize / from_rate as usize + 2],
        }
    }

    /// Maximum number of output frames for one chunk.
    pub fn max_output_frames(&self) -> usize {
        self.output.len()
    }

    /// Converts at most [`CHUNK_FRAMES`] frames.
    pub fn convert<'a>(&'a mut self, chunk: &'a [Frame]) -> &'a [Frame] {
        let Some(resamplers) = &mut self.resamplers else {
            return chunk;
        };
        let mut samples = [0.0; CHUNK_FRAMES];
        let mut count = 0;
        for (channel, resampler) in resamplers.iter_mut().enumerate() {
            samples
                .iter_mut()
                .zip(chunk)
                .for_each(|(to, frame)| *to = frame[channel]);
            count = 0;
            resampler.process(&samples[..chunk.len()], |converted| {
                self.output[count..]
                    .iter_mut()
                    .zip(converted)
                    .for_each(|(frame, from)| frame[channel] = *from);
                count += converted.len();
            });
        }
        &self.output[..count]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folds_any_format_and_channel_count_to_its_mean() {
        assert_eq!(to_stereo(&[192u8]), [0.5, 0.5]);
        assert_eq!(to_stereo(&[16_384i16, -8_192]), [0.5, -0.25]);
        assert_eq!(to_mono(to_stereo(&[0.0f64, 0.0, 0.0, 1.0])), 0.25);
        assert_eq!(
            to_stereo(&[cpal::I24::new(1 << 22).unwrap(); 8]),
            [0.5, 0.5]
        );
    }
}
