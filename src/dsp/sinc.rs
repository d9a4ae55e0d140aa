//! Polyphase interpolation with a Kaiser-windowed sinc, for sample rate conversion and clock drift compensation.
//! Its lookahead is only half the filter length, which an FFT resampler cannot achieve.

use std::f64::consts::PI;

use crate::kernel::{F32x16, LANES, Load, vectorized};

/// Number of fractional delays in the table. The error of linear interpolation between them is below −75 dB.
const PHASE_COUNT: usize = 64;
/// Kaiser window parameter, for about 65 dB of image rejection.
const KAISER_BETA: f64 = 6.5;

/// A table of interpolation filters.
#[derive(Clone)]
pub struct Sinc {
    /// `PHASE_COUNT + 1` filters of `vector_count` vectors each.
    table: Vec<F32x16>,
    vector_count: usize,
}

impl Sinc {
    /// The largest deviation of the step from one for which [`read_near_unit_step`](Self::read_near_unit_step) is accurate.
    pub const MAX_STEP_DEVIATION: f64 = 3e-3;

    /// Designs low-pass filters of at least `taps` taps. `cutoff` is relative to the Nyquist frequency of the input.
    pub fn new(taps: usize, cutoff: f64) -> Self {
        let vector_count = taps.div_ceil(LANES);
        let taps = vector_count * LANES;
        let mut table = vec![F32x16::default(); (PHASE_COUNT + 1) * vector_count];
        let half_length = (taps / 2) as f64;
        for (index, tap) in bytemuck::cast_slice_mut::<_, f32>(&mut table)
            .iter_mut()
            .enumerate()
        {
            let distance = (index % taps + 1) as f64
                - half_length
                - (index / taps) as f64 / PHASE_COUNT as f64;
            let angle = PI * cutoff * distance;
            let sinc = if angle == 0.0 {
                1.0
            } else {
                angle.sin() / angle
            };
            let window = bessel_i0(KAISER_BETA * (1.0 - (distance / half_length).powi(2)).sqrt());
            *tap = (cutoff * sinc * window / bessel_i0(KAISER_BETA)) as f32;
        }
        Self {
            table,
            vector_count,
        }
    }

    /// Returns half the filter length: the number of samples read on each side of a position.
    pub fn half_length(&self) -> usize {
        self.vector_count * LANES / 2
    }

    /// Sets `output[n]` to the signal at index `start + n·step`, or to zero where the filter would extend
    /// beyond `signal`.
    pub fn read(&self, signal: &[f32], start: f64, step: f64, output: &mut [f32]) {
        self.read_at(
            signal,
            (0..).map(|n: u32| Position {
                index: 0,
                offset: start + f64::from(n) * step,
            }),
            output,
        );
    }

    /// Interpolates `signal` at arbitrary `positions`, as [`read`](Self::read) does at uniform ones.
    pub(super) fn read_at(
        &self,
        signal: &[f32],
        positions: impl Iterator<Item = Position>,
        output: &mut [f32],
    ) {
        let table = &self.table[..];
        let vector_count = self.vector_count;
        let half_length = self.half_length();
        vectorized!(|simd| {
            for (output, position) in output.iter_mut().zip(positions) {
                let lookup = TableLookup::new(position.offset);
                let index = position.index + lookup.sample_index;
                let Some(samples) =
                    signal.get((index + 1).wrapping_sub(half_length)..index + 1 + half_length)
                else {
                    *output = 0.0;
                    continue;
                };
                let (lower_filter, upper_filter) =
                    table[lookup.phase * vector_count..].split_at(vector_count);
                let mut sum = simd.splat(0.0);
                for ((samples, lower_filter), upper_filter) in samples
                    .as_chunks()
                    .0
                    .iter()
                    .zip(lower_filter)
                    .zip(upper_filter)
                {
                    let taps = simd
                        .load(lower_filter)
                        .lerp(simd.load(upper_filter), lookup.phase_fraction);
                    sum = sum.add_product(taps, simd.load_unaligned(samples));
                }
                *output = sum.sum();
            }
        })
    }

    /// A version of [`read`](Self::read) that is several times faster, for a `step` within a few thousandths of 1. Each
    /// chunk of 32 outputs shares one filter, so the position error is at most `16·|step − 1|` samples.
    #[doc(alias = "fractional_delay")]
    pub fn read_near_unit_step(&self, signal: &[f32], start: f64, step: f64, output: &mut [f32]) {
        const CHUNK_SAMPLES: usize = 2 * LANES;
        let table = &self.table[..];
        let vector_count = self.vector_count;
        let half_length = self.half_length();
        let length = output.len();
        if length < CHUNK_SAMPLES {
            return self.read(signal, start, step, output);
        }
        vectorized!(|simd| {
            for first in (0..length).step_by(CHUNK_SAMPLES) {
                // The last chunk is aligned with the end of `output`, so that it needs no extra lookahead.
                let first = first.min(length - CHUNK_SAMPLES);
                let lookup =
                    TableLookup::new(start + first as f64 * step + (step - 1.0) * LANES as f64);
                let index = lookup.sample_index;
                let output = &mut output[first..][..CHUNK_SAMPLES];
                let Some(samples) = signal.get(
                    (index + 1).wrapping_sub(half_length)..index + half_length + CHUNK_SAMPLES,
                ) else {
                    output.fill(0.0);
                    continue;
                };
                let (lower_filter, upper_filter) =
                    table[lookup.phase * vector_count..].split_at(vector_count);
                // Even and odd taps have separate accumulators, which hides the latency of a multiply-add.
                let mut sums = [simd.splat(0.0); 4];
                for (vector, (lower_filter, upper_filter)) in
                    lower_filter.iter().zip(upper_filter).enumerate()
                {
                    let taps = simd
                        .load(lower_filter)
                        .lerp(simd.load(upper_filter), lookup.phase_fraction)
                        .store()
                        .0;
                    let samples = &samples[vector * LANES..][..CHUNK_SAMPLES + LANES - 1];
                    for (taps, samples) in taps
                        .as_chunks::<2>()
                        .0
                        .iter()
                        .zip(samples.array_windows::<{ CHUNK_SAMPLES + 1 }>().step_by(2))
                    {
                        for (index, sum) in sums.iter_mut().enumerate() {
                            let samples =
                                &samples[index / 2 + index % 2 * LANES..].as_chunks().0[0];
                            *sum = sum.add_product(
                                simd.splat(taps[index / 2]),
                                simd.load_unaligned(samples),
                            );
                        }
                    }
                }
                let chunk = [(sums[0] + sums[2]).store(), (sums[1] + sums[3]).store()];
                output.copy_from_slice(bytemuck::cast_slice(&chunk));
            }
        })
    }
}

/// The fractional sample position `index + offset`.
pub(super) struct Position {
    pub index: usize,
    pub offset: f64,
}

/// A position, decomposed for the polyphase table.
struct TableLookup {
    sample_index: usize,
    /// The row of the table at or before the position.
    phase: usize,
    /// The interpolation weight of the next row.
    phase_fraction: f32,
}

impl TableLookup {
    #[inline(always)]
    fn new(position: f64) -> Self {
        let phases = position * PHASE_COUNT as f64;
        let whole_phases = phases as u32;
        Self {
            sample_index: whole_phases as usize / PHASE_COUNT,
            phase: whole_phases as usize % PHASE_COUNT,
            phase_fraction: (phases - f64::from(whole_phases)) as f32,
        }
    }
}

/// Evaluates the modified Bessel function I₀ by its power series.
fn bessel_i0(x: f64) -> f64 {
    let terms = (1..16).scan(1.0, |term, k| {
        *term *= (x / f64::from(2 * k)).powi(2);
        Some(*term)
    });
    1.0 + terms.sum::<f64>()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn read_near_unit_step_matches_read() {
        let signal: Vec<f32> = (0..400).map(|n| (n as f32 * 0.9).sin()).collect();
        for (step, tolerance) in [(1.0, 1e-5), (1.0001, 2e-3), (0.998, 4e-2)] {
            let sinc = Sinc::new(32, 1.0);
            let mut expected = [0.0; 301];
            let mut actual = [0.0; 301];
            sinc.read(&signal, 20.3, step, &mut expected);
            sinc.read_near_unit_step(&signal, 20.3, step, &mut actual);
            assert!(
                expected
                    .iter()
                    .zip(actual)
                    .all(|(a, b)| (a - b).abs() < tolerance),
                "step {step}"
            );
        }
    }

    #[test]
    fn interpolates_tone_at_fractional_positions() {
        let tone = |position: f64| (position * 1.9).sin() as f32;
        let signal: Vec<f32> = (0..400).map(|n| tone(n.into())).collect();
        for step in [1.0, 1.002, 0.9993, 0.37] {
            let mut output = [0.0; 300];
            Sinc::new(32, 1.0).read(&signal, 20.3, step, &mut output);
            for (n, sample) in output.iter().enumerate() {
                assert!(
                    (sample - tone(20.3 + n as f64 * step)).abs() < 3e-3,
                    "step {step}, sample {n}"
                );
            }
        }
    }
}
