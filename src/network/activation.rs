//! Activation functions and their derivatives, vectorized.

use pulp::Simd;
use serde::{Deserialize, Serialize};

use crate::kernel::{LANES, Lanes, Load, vectorized};

/// An activation function: the output `y` of a unit whose weighted sum is `x`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Activation {
    /// `y = x`
    Linear,
    /// `y = tanh(βx)`, with derivative `β(1 − y²)`.
    Tanh {
        /// The gain β, which must be positive.
        beta: f32,
    },
    /// `y = 1/(1 + e^(−2βx))`, with derivative `2βy(1 − y)`.
    Logistic {
        /// The gain β, which must be positive.
        beta: f32,
    },
    /// `y = max(x, 0)`
    Relu,
}

impl Activation {
    /// `tanh(x)`
    pub const TANH: Self = Self::Tanh { beta: 1.0 };

    /// Applies the function to each of `sums` in place, with an absolute error below 1e-6.
    pub fn apply(self, sums: &mut [f32]) {
        vectorized!(|simd| {
            let (chunks, remainder) = sums.as_chunks_mut::<LANES>();
            for chunk in chunks {
                *chunk = self.evaluate(simd, simd.load_unaligned(chunk)).store().0;
            }
            if !remainder.is_empty() {
                let mut last = [0.0; LANES];
                last[..remainder.len()].copy_from_slice(remainder);
                remainder.copy_from_slice(
                    &self.evaluate(simd, simd.load_unaligned(&last)).store().0[..remainder.len()],
                );
            }
        })
    }

    #[inline(always)]
    fn evaluate<S: Simd>(self, simd: S, sum: Lanes<S>) -> Lanes<S> {
        match self {
            Self::Linear => sum,
            Self::Tanh { beta } => tanh(simd, sum * beta),
            Self::Logistic { beta } => sigmoid(simd, sum * (2.0 * beta)),
            Self::Relu => sum.max(simd.splat(0.0)),
        }
    }

    /// Multiplies each of `gradients` by the function's derivative, which it computes from the corresponding `outputs`.
    pub fn backward(self, outputs: &[f32], gradients: &mut [f32]) {
        let pairs = gradients.iter_mut().zip(outputs);
        vectorized!(|_| match self {
            Self::Linear => {}
            Self::Tanh { beta } =>
                pairs.for_each(|(gradient, y)| *gradient *= beta * (1.0 - y * y)),
            Self::Logistic { beta } =>
                pairs.for_each(|(gradient, y)| *gradient *= 2.0 * beta * y * (1.0 - y)),
            Self::Relu => pairs.for_each(|(gradient, &y)| *gradient *= f32::from(y > 0.0)),
        })
    }
}

/// `tanh(x)` to within 1e-6: Lambert's continued fraction truncated to eleven terms, as a rational function.
#[inline(always)]
pub(crate) fn tanh<S: Simd>(simd: S, x: Lanes<S>) -> Lanes<S> {
    const NUMERATOR: [f32; 6] = [
        1.0,
        2145.0,
        675_675.0,
        64_324_260.0,
        1_964_187_225.0,
        13_749_310_575.0,
    ];
    const DENOMINATOR: [f32; 6] = [
        66.0,
        45_045.0,
        7_567_560.0,
        413_513_100.0,
        6_547_290_750.0,
        13_749_310_575.0,
    ];
    /// The rational function exceeds 1 from here on.
    const MAX_INPUT: f32 = 8.0;
    let x = x.min(simd.splat(MAX_INPUT)).max(simd.splat(-MAX_INPUT));
    let square = x * x;
    let mut numerator = simd.splat(NUMERATOR[0]);
    let mut denominator = simd.splat(DENOMINATOR[0]);
    for power in 1..NUMERATOR.len() {
        numerator = simd.splat(NUMERATOR[power]).add_product(numerator, square);
        denominator = simd
            .splat(DENOMINATOR[power])
            .add_product(denominator, square);
    }
    (x * numerator / denominator)
        .min(simd.splat(1.0))
        .max(simd.splat(-1.0))
}

/// `1/(1 + e^(−x))` to within 1e-6.
#[inline(always)]
pub(crate) fn sigmoid<S: Simd>(simd: S, x: Lanes<S>) -> Lanes<S> {
    simd.splat(0.5)
        .add_product(tanh(simd, x * 0.5), simd.splat(0.5))
}

/// Replaces each row of `width` logits by its softmax.
#[cfg(feature = "train")]
pub(super) fn softmax(sums: &mut [f32], width: usize) {
    /// The exponential of a lower value would be close to denormal.
    const MIN_LOGIT: f32 = -80.0;
    const SQUARINGS: u32 = 6;
    vectorized!(|_| {
        for row in sums.chunks_mut(width) {
            let max_logit = row
                .iter()
                .fold(f32::MIN, |max, &sum| if sum > max { sum } else { max });
            row.iter_mut().for_each(|sum| *sum -= max_logit);
        }
        // The Taylor series of e^(x/64), squared six times, needs only multiplications, so it vectorizes.
        for sum in sums.iter_mut() {
            let reduced = if *sum < MIN_LOGIT { MIN_LOGIT } else { *sum } / (1 << SQUARINGS) as f32;
            let root = (1..9).rev().fold(1.0, |remainder, term| {
                1.0 + reduced * (term as f32).recip() * remainder
            });
            *sum = (0..SQUARINGS).fold(root, |power, _| power * power);
        }
        for row in sums.chunks_mut(width) {
            let normalizer = row.iter().sum::<f32>().recip();
            row.iter_mut().for_each(|sum| *sum *= normalizer);
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[cfg(feature = "train")]
    fn softmax_keeps_the_ratios_of_small_probabilities() {
        let mut sums: Vec<f32> = (0..400)
            .flat_map(|difference| [1000.0, 1000.0 - difference as f32 / 8.0])
            .collect();
        softmax(&mut sums, 2);
        for (difference, row) in (0..400).zip(sums.chunks(2)) {
            assert!((row[0] + row[1] - 1.0).abs() < 1e-6);
            assert!(
                ((row[0] / row[1]).ln() - difference as f32 / 8.0).abs() < 1e-4,
                "{difference}"
            );
        }
    }

    #[test]
    fn approximations_match_the_exact_functions() {
        let sums: Vec<f32> = (-20_000..=20_000)
            .map(|n| n as f32 / 1000.0)
            .chain([-1e30, 1e30])
            .collect();
        let mut tanhs = sums.clone();
        let mut logistics = sums.clone();
        Activation::Tanh { beta: 0.7 }.apply(&mut tanhs);
        Activation::Logistic { beta: 1.5 }.apply(&mut logistics);
        for ((x, tanh), logistic) in sums.into_iter().map(f64::from).zip(tanhs).zip(logistics) {
            assert!((f64::from(tanh) - (0.7 * x).tanh()).abs() < 1e-6, "{x}");
            assert!(
                (f64::from(logistic) - 1.0 / (1.0 + (-3.0 * x).exp())).abs() < 1e-6,
                "{x}"
            );
        }
    }
}
