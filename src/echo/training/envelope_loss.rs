//! An intelligibility loss in the style of STOI: one minus the correlation of the output and near-end envelopes,
//! in one-third-octave bands over 350 ms. A quiet band or syllable therefore has the same weight as a loud one.

use std::array::from_fn;

use bytemuck::{must_cast_mut, must_cast_ref};

use crate::echo::suppress::bands::{BIN_VECTORS, PerBin};
use crate::kernel::{F32x16, LANES, Load, vectorized};

/// Length of the correlation window.
pub const WINDOW_FRAMES: usize = 35;
/// One band per lane. The last lane is unused.
const BAND_COUNT: usize = LANES - 1;
/// The band edges, from 150 Hz to 4.3 kHz.
const BAND_EDGE_BINS: [usize; BAND_COUNT + 1] =
    [3, 4, 5, 6, 7, 9, 11, 14, 17, 22, 27, 34, 43, 54, 68, 86];
/// Weight of this loss per frame, relative to the spectral loss.
const LOSS_WEIGHT: f32 = 25.0;

/// Returns the magnitude of each band, given the cube root of the magnitude of each bin.
pub fn compute_band_magnitudes(compressed_magnitudes: &PerBin) -> F32x16 {
    let bins: &[f32; BIN_VECTORS * LANES] = must_cast_ref(compressed_magnitudes);
    F32x16(from_fn(|band| {
        let power = if band < BAND_COUNT {
            bins[BAND_EDGE_BINS[band]..BAND_EDGE_BINS[band + 1]]
                .iter()
                .map(|value| value.powi(6))
                .sum::<f32>()
        } else {
            0.0
        };
        (power + 1e-9).sqrt()
    }))
}

/// Returns the summed loss of one window of band magnitudes. Replaces each element of `output` by the gradient of that
/// loss with respect to the band powers.
pub fn backpropagate(
    output: &mut [F32x16; WINDOW_FRAMES],
    near_end: &[F32x16; WINDOW_FRAMES],
) -> f32 {
    let weight = LOSS_WEIGHT * WINDOW_FRAMES as f32 / BAND_COUNT as f32;
    vectorized!(|simd| {
        let mut output_mean = simd.splat(0.0);
        let mut near_end_mean = simd.splat(0.0);
        for (output, near_end) in output.iter().zip(near_end) {
            output_mean += simd.load(output) * (1.0 / WINDOW_FRAMES as f32);
            near_end_mean += simd.load(near_end) * (1.0 / WINDOW_FRAMES as f32);
        }
        // These three are sums over the window: the correlation cancels their normalization.
        let mut output_variance = simd.splat(1e-4);
        let mut near_end_variance = simd.splat(1e-4);
        let mut covariance = simd.splat(0.0);
        for (output, near_end) in output.iter().zip(near_end) {
            let output = simd.load(output) - output_mean;
            let near_end = simd.load(near_end) - near_end_mean;
            output_variance += output * output;
            near_end_variance += near_end * near_end;
            covariance += output * near_end;
        }
        let scale = simd.splat(weight) / (output_variance.sqrt() * near_end_variance.sqrt());
        for (output, near_end) in output.iter_mut().zip(near_end) {
            let magnitude = simd.load(output);
            let gradient = (magnitude - output_mean) * covariance / output_variance
                - (simd.load(near_end) - near_end_mean);
            *output = (gradient * scale / (magnitude * 2.0)).store();
        }
        weight * BAND_COUNT as f32 - (covariance * scale).sum()
    })
}

/// Copies the value of each band to all of its bins.
pub fn expand_bands(bands: &F32x16) -> PerBin {
    let mut expanded = PerBin::default();
    let bins: &mut [f32; BIN_VECTORS * LANES] = must_cast_mut(&mut expanded);
    for (&[start, end], value) in BAND_EDGE_BINS.array_windows().zip(bands.0) {
        bins[start..end].fill(value);
    }
    expanded
}
