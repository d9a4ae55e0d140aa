//! Convex combination of two error spectra, with a mixing weight per bin that minimizes recent power.
//!
//! The weight is a least-squares fit in which each frame is normalized by its power, so near-end speech
//! contributes little and the weight stays constant during double talk.

use bytemuck::cast_slice;

use crate::echo::block::SPEECH_VECTORS;
use crate::kernel::{Complex32x16, F32x16, LANES, Load, vectorized};

/// The fit pools this many bins on each side, and all other bins with the second weight.
const NEIGHBOR_BINS: usize = 2;
const BROADBAND_WEIGHT: f32 = 0.01;

#[derive(Clone, Copy)]
pub struct CombinerConfig {
    pub forgetting_factor: f32,
    /// The fraction of the inputs' difference power that is added to the normalization. It bounds
    /// the contribution of one frame.
    pub regularization: f32,
    pub normalization: Normalization,
    /// Weight of the prior, in frames.
    pub prior_weight: f32,
}

/// The power by which a frame is normalized.
#[derive(Clone, Copy, PartialEq)]
pub enum Normalization {
    /// The first input's, which biases the result to it.
    First,
    Output,
    /// The smaller of the inputs', which is unbiased.
    Minimum,
}

pub struct Combiner {
    config: CombinerConfig,
    /// The terms of the fit, with one vector of padding at each end.
    numerator: Vec<F32x16>,
    denominator: Vec<F32x16>,
    weights: Vec<F32x16>,
}

impl Combiner {
    pub fn new(config: CombinerConfig, vector_count: usize) -> Self {
        Self {
            config,
            numerator: vec![F32x16::default(); vector_count + 2],
            denominator: vec![F32x16::default(); vector_count + 2],
            weights: vec![F32x16::default(); vector_count],
        }
    }

    /// The second input's mixing weight in each bin, in [0, 1].
    pub fn weights(&self) -> &[F32x16] {
        &self.weights
    }

    /// Returns the largest mean mixing weight of any vector.
    pub fn find_max_weight(&self) -> f32 {
        let sums = self
            .weights
            .iter()
            .map(|vector| vector.0.into_iter().fold(0.0, f32::algebraic_add));
        sums.fold(0.0, f32::max) / LANES as f32
    }

    /// [Fits](Self::fit_weights) the weights, and mixes `second` into `first`.
    pub fn mix(&mut self, first: &mut [Complex32x16], second: &[Complex32x16], prior: &[F32x16]) {
        self.fit_weights(first, second, prior);
        let terms = first.iter_mut().zip(second).zip(&self.weights);
        vectorized!(|simd| for ((output, second), weights) in terms {
            let first = simd.load_complex(output);
            let difference = simd.load_complex(second) - first;
            *output = first.add_scaled(difference, simd.load(weights)).store();
        })
    }

    /// Updates the weights from one frame. `prior` is the weight in the absence of data; an empty one is zero.
    pub fn fit_weights(
        &mut self,
        first: &[Complex32x16],
        second: &[Complex32x16],
        prior: &[F32x16],
    ) {
        let config = self.config;
        let numerator = &mut self.numerator[..];
        let denominator = &mut self.denominator[..];
        let weights = &mut self.weights[..];
        vectorized!(|simd| {
            let mut total_numerator = simd.splat(0.0);
            let mut total_denominator = simd.splat(0.0);
            for i in 0..weights.len() {
                let first = simd.load_complex(&first[i]);
                let second = simd.load_complex(&second[i]);
                let difference = first - second;
                let power = match config.normalization {
                    Normalization::First => first.power(),
                    Normalization::Output => (first - difference * simd.load(&weights[i])).power(),
                    Normalization::Minimum => first.power().min(second.power()),
                };
                let scale =
                    simd.splat(1.0) / (power + difference.power() * config.regularization + 1e-20);
                numerator[i + 1] = (simd.load(&numerator[i + 1]) * config.forgetting_factor)
                    .add_product(first.dot(difference), scale)
                    .store();
                denominator[i + 1] = (simd.load(&denominator[i + 1]) * config.forgetting_factor)
                    .add_product(difference.power(), scale)
                    .store();
                if i < SPEECH_VECTORS {
                    total_numerator += simd.load(&numerator[i + 1]);
                    total_denominator += simd.load(&denominator[i + 1]);
                }
            }
            let broadband_numerator = total_numerator.sum() * BROADBAND_WEIGHT;
            let broadband_denominator =
                total_denominator.sum() * BROADBAND_WEIGHT + config.prior_weight;
            for (i, weight) in weights.iter_mut().enumerate() {
                let mut pooled_numerator = simd.splat(broadband_numerator);
                let mut pooled_denominator = simd.splat(broadband_denominator);
                if let Some(prior) = prior.get(i) {
                    pooled_numerator += simd.load(prior) * config.prior_weight;
                }
                for (pooled, terms) in [
                    (&mut pooled_numerator, &*numerator),
                    (&mut pooled_denominator, &*denominator),
                ] {
                    let neighbors = &cast_slice(terms)[(i + 1) * LANES - NEIGHBOR_BINS..]
                        [..LANES + 2 * NEIGHBOR_BINS];
                    for bins in neighbors.array_windows() {
                        *pooled += simd.load_unaligned(bins);
                    }
                }
                *weight = (pooled_numerator / pooled_denominator)
                    .clamp(0.0, 1.0)
                    .store();
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::echo::test_signals::generate_spectrum;
    use crate::kernel::level::spectrum_energy;

    #[test]
    fn selects_the_input_with_less_power() {
        let config = CombinerConfig {
            forgetting_factor: 0.9,
            regularization: 0.1,
            normalization: Normalization::Minimum,
            prior_weight: 0.2,
        };
        for (first_gain, second_gain) in [(1.0, 0.05), (0.05, 1.0)] {
            let mut combiner = Combiner::new(config, SPEECH_VECTORS);
            for seed in 0..30 {
                let mut first = generate_spectrum(first_gain, seed);
                combiner.mix(&mut first, &generate_spectrum(second_gain, 100 + seed), &[]);
                let quiet_energy = spectrum_energy(&generate_spectrum(0.05, seed));
                assert!(
                    seed < 10 || spectrum_energy(&first) < 1.5 * quiet_energy,
                    "frame {seed}"
                );
            }
        }
    }
}
