//! Extrapolates a signal by feeding a linear predictor its own output. The coefficients come from Burg's method, whose
//! reflection coefficients are at most 1 in magnitude, so the synthesis filter is stable. LMS and RLS do not ensure that.

use crate::kernel::vector::{add_scaled, dot};
use crate::kernel::vectorized;

/// The length of the fitted segment, relative to the model order.
const SAMPLES_PER_TAP: usize = 8;
/// Fitting costs O(taps²), and takes about a second at this order.
const MAX_TAPS: usize = 16_384;
/// Dither amplitude relative to the RMS level. Without it, the later stages would fit the rounding error of pure tones.
const DITHER_RATIO: f64 = 1e-3;
/// Smaller samples are flushed to zero, because a decaying output would become denormal.
const MIN_AMPLITUDE: f64 = 1e-100;

/// Returns the next `count` samples of `signal`, from an AR model that is fitted to its end by Burg's method. The model
/// order is `taps`, limited to 16,384 and to a third of the signal's length. Sinusoids are sustained and noise decays.
/// For audio, an order of a sixteenth of the sample rate works well.
#[doc(alias = "extrapolate", alias = "burg")]
pub fn continue_signal(signal: &[f32], taps: usize, count: usize) -> Vec<f32> {
    let order = taps.min(MAX_TAPS).min(signal.len() / 3);
    let segment = &signal[signal.len().saturating_sub(SAMPLES_PER_TAP * order)..];
    let mut history: Vec<f64> = segment
        .iter()
        .map(|&sample| if sample.is_finite() { sample } else { 0.0 })
        .map(f64::from)
        .collect();
    let weights = fit_burg(&history, order);
    let mut continuation = Vec::with_capacity(count);
    while continuation.len() < count {
        if history.len() > segment.len() {
            history.drain(..history.len() - weights.len());
        }
        let next = dot(&weights, &history[history.len() - weights.len()..]);
        history.push(if next.abs() > MIN_AMPLITUDE {
            next
        } else {
            0.0
        });
        continuation.push(next as f32);
    }
    continuation
}

/// Returns the weights of a one-step predictor, oldest sample first.
pub(crate) fn fit_burg(signal: &[f64], order: usize) -> Vec<f64> {
    let mut rng = fastrand::Rng::with_seed(1);
    let rms = (dot(signal, signal) / signal.len() as f64).sqrt();
    let mut forward_errors: Vec<f64> = signal
        .iter()
        .map(|sample| sample + DITHER_RATIO * rms * (rng.f64() - 0.5))
        .collect();
    let mut backward_errors = forward_errors.clone();
    let mut weights = Vec::new();
    for stage in 1..=order {
        let forward = &mut forward_errors[stage..];
        let backward = &mut backward_errors[..signal.len() - stage];
        let Some(reflection) = estimate_reflection_coefficient(forward, backward) else {
            break;
        };
        vectorized!(
            |_| for (forward, backward) in forward.iter_mut().zip(backward) {
                let previous_forward = *forward;
                *forward -= reflection * *backward;
                *backward -= reflection * previous_forward;
            }
        );
        // The Levinson recursion.
        let reversed: Vec<f64> = weights.iter().rev().copied().collect();
        add_scaled(&mut weights, -reflection, &reversed);
        weights.insert(0, reflection);
    }
    weights
}

/// Returns `None` if the errors are zero. The parabolic taper makes a tone's estimated frequency independent of its
/// phase at the ends of the segment.
fn estimate_reflection_coefficient(forward: &[f64], backward: &[f64]) -> Option<f64> {
    let length = forward.len() as f64;
    vectorized!(|_| {
        let mut correlation = 0.0_f64;
        let mut energy = 0.0_f64;
        for (index, (forward, backward)) in forward.iter().zip(backward).enumerate() {
            let position = f64::from(index as i32);
            let taper = (position + 1.0) * (length - position);
            correlation = correlation.algebraic_add(taper * forward * backward);
            energy = energy.algebraic_add(taper * (forward * forward + backward * backward));
        }
        (energy > 0.0).then_some(2.0 * correlation / energy)
    })
}
