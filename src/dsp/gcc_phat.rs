//! Time delay estimation by partitioned generalized cross-correlation with phase transform (GCC-PHAT; Knapp and
//! Carter, 1976). A whitened cross-spectrum is accumulated with exponential forgetting for each lag in blocks. It adds
//! coherently only at the true lag, and its inverse transform gives the delay within the block.

use std::ops::Range;

use bytemuck::Zeroable;

use super::fft::Fft;
use super::padding::copy_padded;
use super::phasors::{MAX_PRODUCT_COUNT, PHASOR_VECTORS, PhasorFactors, Phasors, UNIT_STEPS};
use crate::kernel::byte_product::{ByteProduct, PairSums};
use crate::kernel::level::{energy, peak, spectrum_energy};
use crate::kernel::spectral::{add_correlation, whiten};
use crate::kernel::{Complex32x16, ComplexLanes, Load, vectorized};

/// A periodic signal has many equal peaks. Scores above this ratio to the maximum are treated as tied.
const TIE_RATIO: f32 = 0.8;

/// Distances from a peak at which the background score is measured: near the peak, but beyond its reverberation.
const BACKGROUND_DISTANCE_BLOCKS: Range<isize> = 10..40;

/// The maximum of a cross-correlation.
#[derive(Clone, Copy, Debug, Default)]
pub struct Peak {
    /// The delay in blocks, with sub-sample resolution.
    pub blocks: f64,
    /// The lag whose cross-spectrum contains the peak. It is within one block of `blocks`.
    pub lag: isize,
    /// The score of `lag` divided by the mean score.
    pub prominence: f32,
    /// The peak-to-average power ratio of the cross-correlation at `lag`.
    pub sharpness: f32,
}

#[derive(Clone)]
pub struct GccPhat {
    lags: Range<isize>,
    /// The accumulated cross-spectrum of each lag.
    cross_spectra: Vec<[Complex32x16; PHASOR_VECTORS]>,
    /// The energy of each cross-spectrum.
    scores: Vec<f32>,
}

impl GccPhat {
    /// At a positive lag, the second signal lags the first.
    pub fn new(lags: Range<isize>) -> Self {
        Self {
            cross_spectra: vec![Zeroable::zeroed(); lags.len()],
            scores: vec![0.0; lags.len()],
            lags,
        }
    }

    /// Scales the cross-spectra of `lags` by `forgetting_factor`, and adds the newest `frame_count` frames of `signals`,
    /// at most [`MAX_PRODUCT_COUNT`]. Both `signals` are oldest first, end at the same time and are long enough for `lags`.
    pub fn add(
        &mut self,
        lags: Range<isize>,
        signals: [&[Phasors]; 2],
        frame_count: usize,
        forgetting_factor: f32,
    ) {
        let [first, second] = signals;
        let [first_frames, second_frames] =
            signals.map(|signal| &signal[signal.len() - frame_count..]);
        self.add_lags(
            lags.start..lags.end.min(0),
            -1,
            first_frames,
            second,
            forgetting_factor,
        );
        self.add_lags(
            lags.start.max(0)..lags.end,
            1,
            second_frames,
            first,
            forgetting_factor,
        );
    }

    /// Returns the lag with the highest score among `lags`, and its prominence. Of tied lags, the one nearest to
    /// `preferred` is selected.
    pub fn find_best_lag(&self, lags: Range<isize>, preferred: Option<isize>) -> (isize, f32) {
        let scores = &self.scores[self.get_row_range(&lags)];
        let max_score = peak(scores);
        let candidates = scores
            .iter()
            .zip(lags.clone())
            .map(|(&score, lag)| Candidate { lag, score });
        let lag = match preferred {
            Some(preferred) => select_nearest_tied_lag(candidates, max_score, preferred),
            None => scores
                .iter()
                .position(|&score| score == max_score)
                .map(|row| lags.start + row as isize),
        };
        let lag = lag.unwrap_or(lags.start);
        let mut background = compute_mean_score(scores).max(1e-20);
        if preferred.is_some() {
            // At the start or end of a signal only some lags have a substantial score, even by chance.
            let to_index = |offset: isize| {
                (lag - lags.start + offset).clamp(0, scores.len() as isize) as usize
            };
            let Range {
                start: near,
                end: far,
            } = BACKGROUND_DISTANCE_BLOCKS;
            background = background
                .max(compute_mean_score(&scores[to_index(-far)..to_index(-near)]))
                .max(compute_mean_score(&scores[to_index(near)..to_index(far)]));
        }
        (lag, max_score / background)
    }

    /// Refines a result of [`find_best_lag`](Self::find_best_lag) to sub-sample resolution.
    pub fn refine_peak(&self, (lag, prominence): (isize, f32), fft: &mut Fft) -> Peak {
        let (shift, sharpness) = find_correlation_peak(self.get_cross_spectrum(lag), fft);
        Peak {
            blocks: lag as f64 + shift,
            lag,
            prominence,
            sharpness,
        }
    }

    /// Returns the height of `peak`: the weighted number of bins whose phases are coherent at its delay.
    pub fn get_peak_height(&self, peak: Peak) -> f32 {
        (0.5 * peak.sharpness * spectrum_energy(self.get_cross_spectrum(peak.lag))).sqrt()
    }

    /// Returns the accumulated cross-spectrum of `lag`.
    pub fn get_cross_spectrum(&self, lag: isize) -> &[Complex32x16] {
        &self.cross_spectra[(lag - self.lags.start) as usize]
    }

    /// Returns the score of `lag`, or `None` if `lag` is out of range or its score is zero.
    pub fn get_score(&self, lag: isize) -> Option<f32> {
        self.scores
            .get((lag - self.lags.start) as usize)
            .copied()
            .filter(|&score| score > 0.0)
    }

    pub fn clear(&mut self) {
        self.cross_spectra.fill(Zeroable::zeroed());
        self.scores.fill(0.0);
    }

    /// Correlates `frames` with as many frames of `history` for each of `lags`. The imaginary parts are multiplied by the
    /// sign of the lags, which must be `lag_sign` or zero.
    fn add_lags(
        &mut self,
        lags: Range<isize>,
        lag_sign: i16,
        frames: &[Phasors],
        history: &[Phasors],
        forgetting_factor: f32,
    ) {
        if lags.is_empty() {
            return;
        }
        let rows = self.get_row_range(&lags);
        let rows = self.cross_spectra[rows.clone()]
            .iter_mut()
            .zip(&mut self.scores[rows]);
        vectorized!(|simd| {
            let mut factors = [PhasorFactors::zeroed(); MAX_PRODUCT_COUNT];
            let factors = &mut factors[..frames.len()];
            // The sums start at minus the products with the offset of `Phasors`.
            let mut initial_sums = ProductSums::zeroed();
            for (factors, frame) in factors.iter_mut().zip(frames) {
                frame.compute_factors(lag_sign, factors);
                add_frame_products(simd, &mut initial_sums, factors, &Phasors::default());
            }
            for sum in initial_sums.as_flattened_mut().as_flattened_mut() {
                *sum = sum.wrapping_neg();
            }
            for (lag, (cross_spectrum, score)) in lags.zip(rows) {
                let end = history.len() - lag.unsigned_abs();
                let mut sums = initial_sums;
                for (factors, frame) in factors.iter().zip(&history[end - factors.len()..end]) {
                    add_frame_products(simd, &mut sums, factors, frame);
                }
                let mut power = simd.splat(0.0);
                for (stored, [re, im]) in cross_spectrum.iter_mut().zip(&sums) {
                    let products = ComplexLanes {
                        re: simd.load_integers(re),
                        im: simd.load_integers(im),
                    };
                    let sum = (simd.load_complex(stored) * forgetting_factor)
                        .add_scaled(products, simd.splat(1.0 / (UNIT_STEPS * UNIT_STEPS)));
                    *stored = sum.store();
                    power += sum.power();
                }
                *score = power.sum();
            }
        })
    }

    fn get_row_range(&self, lags: &Range<isize>) -> Range<usize> {
        (lags.start - self.lags.start) as usize..(lags.end - self.lags.start) as usize
    }
}

/// The real and imaginary parts of a quantized cross-spectrum.
type ProductSums = [[PairSums; 2]; PHASOR_VECTORS];

#[inline(always)]
fn add_frame_products(
    simd: impl ByteProduct,
    sums: &mut ProductSums,
    factors: &PhasorFactors,
    frame: &Phasors,
) {
    for (vector, [re, im]) in sums.iter_mut().enumerate() {
        simd.add_adjacent_products(re, &factors.0[vector][0], &frame.0[vector]);
        simd.add_adjacent_products(im, &factors.0[vector][1], &frame.0[vector]);
    }
}

/// Returns the peak position, in blocks from −1 to 1, and the peak-to-average power ratio of the cross-correlation
/// whose spectrum is `cross_spectrum`.
pub fn find_correlation_peak(cross_spectrum: &[Complex32x16], fft: &mut Fft) -> (f64, f32) {
    let correlation = &*fft.inverse(cross_spectrum);
    let length = correlation.len();
    let peak_magnitude = peak(correlation);
    let peak_index = correlation
        .iter()
        .position(|value| value.abs() == peak_magnitude)
        .unwrap_or(0);
    // Parabolic interpolation.
    let before = correlation[(peak_index + length - 1) % length].abs();
    let after = correlation[(peak_index + 1) % length].abs();
    let fraction = 0.5 * (after - before) / (2.0 * peak_magnitude - before - after + 1e-30);
    let shift = ((peak_index + length / 2) % length) as f64 + f64::from(fraction);
    let mean = energy(correlation) / length as f32;
    (
        2.0 * shift / length as f64 - 1.0,
        peak_magnitude * peak_magnitude / (mean + 1e-30),
    )
}

/// Returns the index in `signal` at which `excerpt` has its highest full-band correlation. Of tied indices, the one
/// nearest to `preferred` is selected.
pub fn find_excerpt(excerpt: &[f32], signal: &[f32], preferred: isize) -> isize {
    /// Whitening floor relative to the mean bin power (−40 dB). Bins below it contain only noise.
    const FLOOR_POWER_RATIO: f32 = 1e-4;
    let block = excerpt.len().next_power_of_two();
    let mut fft = Fft::new(block);
    let compute_whitened_spectrum = |fft: &mut Fft, samples: &[f32], start: isize| {
        copy_padded(samples, start as i64, fft.samples());
        let floor = FLOOR_POWER_RATIO * energy(fft.samples()) + f32::MIN_POSITIVE;
        let mut spectrum = fft.create_spectrum();
        fft.transform(&mut spectrum);
        whiten(&mut spectrum, floor);
        spectrum
    };
    let excerpt = compute_whitened_spectrum(&mut fft, excerpt, 0);
    let mut peaks = Vec::new();
    for start in (-(block as isize)..signal.len() as isize).step_by(block) {
        let mut cross_spectrum = fft.create_spectrum();
        let spectrum = compute_whitened_spectrum(&mut fft, signal, start);
        add_correlation(&mut cross_spectrum, &excerpt, &spectrum);
        let correlation = &fft.inverse(&cross_spectrum)[..block];
        let threshold = TIE_RATIO * peak(correlation);
        let candidates = correlation
            .iter()
            .zip(start..)
            .map(|(value, lag)| Candidate {
                lag,
                score: value.abs(),
            });
        peaks.extend(candidates.filter(|candidate| candidate.score > threshold));
    }
    let max_score = peaks
        .iter()
        .fold(0.0, |max_score, peak| peak.score.max(max_score));
    select_nearest_tied_lag(peaks.into_iter(), max_score, preferred).unwrap_or(preferred)
}

/// Returns the mean of the nonzero `scores`. A lag that extends before the start of the signal has a score of zero.
fn compute_mean_score(scores: &[f32]) -> f32 {
    vectorized!(|_| {
        let mut total = 0.0_f32;
        let mut count = 0_u32;
        for &score in scores {
            total = total.algebraic_add(score);
            count += u32::from(score > 0.0);
        }
        total / count.max(1) as f32
    })
}

struct Candidate {
    lag: isize,
    score: f32,
}

/// Returns the lag nearest to `preferred` among the `candidates` that are tied with `max_score`.
fn select_nearest_tied_lag(
    candidates: impl Iterator<Item = Candidate>,
    max_score: f32,
    preferred: isize,
) -> Option<isize> {
    candidates
        .filter(|candidate| candidate.score > TIE_RATIO * max_score)
        .map(|candidate| candidate.lag)
        .min_by_key(|lag| lag.abs_diff(preferred))
}

#[cfg(test)]
mod tests {
    use num_complex::Complex32;

    use super::*;
    use crate::kernel::LANES;

    #[test]
    fn cross_spectra_match_floating_point_sums_at_full_scale() {
        let mut rng = fastrand::Rng::with_seed(2);
        // The first vector has a constant phase, so its sums are the largest possible.
        let mut generate_frame = |_| {
            let mut spectrum = [Complex32x16::default(); PHASOR_VECTORS];
            for bin in 0..PHASOR_VECTORS * LANES {
                let phase = if bin < LANES {
                    bin as f32
                } else {
                    7.0 * rng.f32()
                };
                Complex32x16::set(&mut spectrum, bin, Complex32::cis(phase));
            }
            Phasors::quantize(&spectrum)
        };
        let first: Vec<_> = (0..30).map(&mut generate_frame).collect();
        let second: Vec<_> = (0..30).map(&mut generate_frame).collect();
        let mut estimator = GccPhat::new(-3..3);
        for _ in 0..2 {
            estimator.add(-3..3, [&first, &second], MAX_PRODUCT_COUNT, 0.5);
        }
        for lag in -3_isize..3 {
            let mut expected = [Complex32x16::default(); PHASOR_VECTORS];
            let earlier = first.iter().rev().skip(lag.max(0) as usize);
            let later = second.iter().rev().skip((-lag).max(0) as usize);
            for (earlier, later) in earlier.zip(later).take(MAX_PRODUCT_COUNT) {
                add_correlation(&mut expected, &earlier.dequantize(), &later.dequantize());
            }
            for bin in 0..PHASOR_VECTORS * LANES {
                let actual = Complex32x16::get(estimator.get_cross_spectrum(lag), bin);
                let error = actual - 1.5 * Complex32x16::get(&expected, bin);
                assert!(error.norm() < 1e-3, "lag {lag}, bin {bin}");
            }
        }
    }

    #[test]
    fn estimates_positive_and_negative_delays_between_block_lags() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut fft = Fft::new(63);
        let signal: Vec<f32> = (0..5000).map(|_| rng.f32() - 0.5).collect();
        for delay in [-300_isize, -20, 0, 17, 500] {
            let signals = [1000, 1000 - delay].map(|start| {
                let frames = signal[start as usize..].windows(126).step_by(63).take(40);
                let spectra = frames.map(|frame| {
                    let mut spectrum = [Complex32x16::default(); PHASOR_VECTORS];
                    fft.forward(frame, &mut spectrum);
                    whiten(&mut spectrum, 1e-20);
                    Phasors::quantize(&spectrum)
                });
                spectra.collect::<Vec<_>>()
            });
            let mut estimator = GccPhat::new(-10..10);
            estimator.add(-10..10, [&signals[0], &signals[1]], MAX_PRODUCT_COUNT, 1.0);
            let peak = estimator.refine_peak(estimator.find_best_lag(-10..10, None), &mut fft);
            assert!(
                (peak.blocks * 63.0 - delay as f64).abs() < 0.3,
                "{peak:?} for {delay}"
            );
        }
    }
}
