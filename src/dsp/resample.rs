//! Streaming sample rate conversion between any two integer rates,
//! by band-limited interpolation with a windowed sinc.

use super::delay_line::DelayLine;
use super::sinc::{Position, Sinc};

/// Maximum number of input samples processed at a time.
const CHUNK_SAMPLES: usize = 256;
/// Filter length in samples at the lower rate. The passband is flat up to 0.8 of that rate's Nyquist frequency.
const FILTER_LENGTH_SAMPLES: f64 = 32.0;
/// The −6 dB frequency, relative to the Nyquist frequency of the lower rate.
const CUTOFF_RATIO: f64 = 0.94;

/// A streaming resampler for one channel. Output sample `n` is the input at time `n / to_rate`, so it
/// adds no time shift; it is emitted once the input is [`lookahead_samples`](Self::lookahead_samples) past that time.
/// The output does not depend on the chunk lengths, and nothing allocates after construction.
#[derive(Clone)]
pub struct Resampler {
    from_rate: u64,
    to_rate: u64,
    sinc: Sinc,
    input: DelayLine,
    output: Vec<f32>,
    /// The next output's index in `input`, times `to_rate`.
    position: u64,
}

impl Resampler {
    /// Creates a resampler between two nonzero rates in Hz. If they are equal, the input passes through unchanged.
    pub fn new(from_rate: u32, to_rate: u32) -> Self {
        let ratio = f64::from(to_rate) / f64::from(from_rate);
        let sinc = Sinc::new(
            (FILTER_LENGTH_SAMPLES / ratio.min(1.0)) as usize,
            CUTOFF_RATIO * ratio.min(1.0),
        );
        let buffer_length = CHUNK_SAMPLES + 2 * sinc.half_length();
        Self {
            from_rate: from_rate.into(),
            to_rate: to_rate.into(),
            input: DelayLine::new(buffer_length),
            output: vec![0.0; (CHUNK_SAMPLES as f64 * ratio) as usize + 2],
            position: buffer_length as u64 * u64::from(to_rate),
            sinc,
        }
    }

    /// Returns the lookahead in input samples. Process that number of zeros to flush the end of a signal.
    pub fn lookahead_samples(&self) -> usize {
        if self.from_rate == self.to_rate {
            0
        } else {
            self.sinc.half_length()
        }
    }

    /// Consumes `input`, and calls `emit` with each completed chunk of output.
    pub fn process(&mut self, input: &[f32], mut emit: impl FnMut(&[f32])) {
        if self.from_rate == self.to_rate {
            return emit(input);
        }
        for chunk in input.chunks(CHUNK_SAMPLES) {
            self.input.extend(chunk);
            self.position -= chunk.len() as u64 * self.to_rate;
            let input = self.input.as_slice();
            let end = (input.len() - self.sinc.half_length()) as u64 * self.to_rate;
            let output = &mut self.output
                [..end.saturating_sub(self.position).div_ceil(self.from_rate) as usize];
            interpolate(
                &self.sinc,
                input,
                self.position,
                self.from_rate,
                self.to_rate,
                output,
            );
            self.position += output.len() as u64 * self.from_rate;
            emit(output);
        }
    }

    /// Returns the first index and the length of the input that `length` outputs from index `start` depend on.
    pub(crate) fn get_input_range(&self, start: i64, length: usize) -> (i64, usize) {
        let first = (start * self.from_rate as i64).div_euclid(self.to_rate as i64)
            - self.sinc.half_length() as i64;
        (
            first,
            (length as u64 * self.from_rate / self.to_rate) as usize
                + 2 * self.sinc.half_length()
                + 2,
        )
    }

    /// Random access: computes the outputs from index `start`, given the input range from [`get_input_range`](Self::get_input_range).
    pub(crate) fn resample_range(&self, input: &[f32], start: i64, output: &mut [f32]) {
        let position =
            start * self.from_rate as i64 - self.get_input_range(start, 0).0 * self.to_rate as i64;
        interpolate(
            &self.sinc,
            input,
            position as u64,
            self.from_rate,
            self.to_rate,
            output,
        );
    }
}

/// Interpolates `input` from index `position / to_rate`, in steps of `from_rate / to_rate`.
fn interpolate(
    sinc: &Sinc,
    input: &[f32],
    position: u64,
    from_rate: u64,
    to_rate: u64,
    output: &mut [f32],
) {
    // Integer arithmetic makes the rounding of each position independent of the chunk lengths.
    let mut index = (position / to_rate) as usize;
    let mut remainder = position % to_rate;
    let index_step = (from_rate / to_rate) as usize;
    let remainder_step = from_rate % to_rate;
    let remainder_scale = (to_rate as f64).recip();
    let positions = std::iter::repeat_with(|| {
        let position = Position {
            index,
            offset: remainder as f64 * remainder_scale,
        };
        let has_carry = remainder + remainder_step >= to_rate;
        index += index_step + usize::from(has_carry);
        remainder = remainder + remainder_step - if has_carry { to_rate } else { 0 };
        position
    });
    sinc.read_at(input, positions, output);
}

#[cfg(test)]
mod tests {
    use std::f64::consts::TAU;

    use super::*;

    fn generate_tone(frequency_hz: f64, rate: u32) -> Vec<f32> {
        (0..rate / 5)
            .map(|n| (TAU * frequency_hz * f64::from(n) / f64::from(rate)).sin() as f32)
            .collect()
    }

    fn resample(input: &[f32], from: u32, to: u32, chunk_length: usize) -> Vec<f32> {
        let mut resampler = Resampler::new(from, to);
        let mut output = Vec::new();
        input
            .chunks(chunk_length)
            .for_each(|chunk| resampler.process(chunk, |samples| output.extend(samples)));
        output
    }

    #[test]
    fn preserves_tone_phase_for_any_chunk_length() {
        for (from, to) in [
            (24000, 16000),
            (8000, 96000),
            (96000, 8000),
            (44100, 48000),
            (16000, 16000),
        ] {
            let output = resample(&generate_tone(1000.0, from), from, to, 1000);
            assert_eq!(output, resample(&generate_tone(1000.0, from), from, to, 7));
            assert!(output.len() as u32 >= to / 5 - to / 400);
            assert!(
                output
                    .iter()
                    .zip(generate_tone(1000.0, to))
                    .skip(400)
                    .all(|(a, b)| (a - b).abs() < 2e-3)
            );
        }
    }

    #[test]
    fn attenuates_frequencies_above_output_nyquist() {
        assert!(
            resample(&generate_tone(10000.0, 48000), 48000, 16000, 480)[100..]
                .iter()
                .all(|sample| sample.abs() < 2e-3)
        );
    }
}
