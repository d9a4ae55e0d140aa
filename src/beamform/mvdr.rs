//! The MVDR weights in each bin: `w = V⁻¹a / (aᴴV⁻¹a)`, which minimize the output power without distorting the target.
//!
//! Plain MVDR cancels the target if `a` has a small error. Two measures prevent that. The noise covariance `V` weights
//! each frame by the output power to the −1.25, so it adapts mainly while the target is silent. And the target's
//! relative transfer function `a` is not purely geometric: it is the cross-correlation of the microphones with the
//! output, over the frames in which the target dominates.

use num_complex::Complex64;
use pulp::Simd;

use super::geometry::{Geometry, HOP_S, compute_azimuth_difference};
use crate::Weights;
use crate::kernel::{Complex32x16, F32x16, LANES, Lanes, Load, vectorized};

/// The forgetting factor of both covariances, for a time constant of 4 s.
const FORGETTING: f32 = 1.0 - HOP_S as f32 / 4.0;
/// The diagonal loading of `V`, relative to its mean diagonal. It bounds the white noise gain.
const DIAGONAL_LOADING: f32 = 3e-5;
/// Further loading, relative to the bin's mean power. It limits self-cancellation when interference is weak.
const POWER_LOADING: f32 = 1e-5;
/// When the target has moved by this angle, its covariance is multiplied by `MOVEMENT_FORGETTING`.
const MIN_MOVEMENT_DEGREES: f64 = 1.2;
const MOVEMENT_FORGETTING: f32 = 0.3;
/// The weight of the geometric steering vector in `a`, relative to a target that dominates every frame.
const GEOMETRY_WEIGHT: f32 = 0.03;
/// The geometric steering vector has extra weight for about this many frames.
const STARTUP_FRAMES: f32 = 20.0;
/// The floor of the relative output power, which bounds a frame's weight in `V`.
const MIN_RELATIVE_POWER: f32 = 2e-3;

#[derive(Clone)]
pub struct MvdrWeights {
    pub is_adaptive: bool,
    microphone_count: usize,
    /// `w`: one row for each group of 16 bins, with one `Complex32x16` per microphone.
    weights: Weights,
    steering: Vec<Complex32x16>,
    steered_degrees: Option<f64>,
    /// The azimuth at the target's last movement.
    anchor_degrees: f64,
    /// The lower triangles of `V`, and of the covariance of the frames in which the target dominates.
    noise_covariance: Vec<Complex32x16>,
    target_covariance: Vec<Complex32x16>,
    /// The exponentially weighted sum of each bin's power, and its effective frame count.
    power: Vec<F32x16>,
    frame_count: f32,
    /// The exponentially weighted sum of the frames' weights in `V`.
    frame_weight_sums: Vec<F32x16>,
    cholesky: Vec<Complex32x16>,
    transfer_function: Vec<Complex32x16>,
}

/// The index of `[row][column]` in a packed lower triangle.
fn get_packed_index(row: usize, column: usize) -> usize {
    row * (row + 1) / 2 + column
}

impl MvdrWeights {
    pub fn new(microphone_count: usize, group_count: usize) -> Self {
        let create_zeros = |count| vec![Complex32x16::default(); count];
        let triangle = get_packed_index(microphone_count, 0);
        let get_initial_weight = |_, column: usize| {
            if (column / LANES).is_multiple_of(2) {
                1.0 / microphone_count as f32
            } else {
                0.0
            }
        };
        Self {
            is_adaptive: true,
            microphone_count,
            weights: Weights::from_fn(
                group_count,
                microphone_count * 2 * LANES,
                get_initial_weight,
            ),
            steering: create_zeros(group_count * microphone_count),
            steered_degrees: None,
            anchor_degrees: 0.0,
            noise_covariance: create_zeros(group_count * triangle),
            target_covariance: create_zeros(group_count * triangle),
            power: vec![F32x16::default(); group_count],
            frame_count: 0.0,
            frame_weight_sums: vec![F32x16::default(); group_count],
            cholesky: create_zeros(triangle),
            transfer_function: create_zeros(microphone_count),
        }
    }

    pub fn reset(&mut self) {
        self.noise_covariance.fill(Complex32x16::default());
        self.target_covariance.fill(Complex32x16::default());
        self.power.fill(F32x16::default());
        self.frame_weight_sums.fill(F32x16::default());
        self.frame_count = 0.0;
    }

    /// Steers to the azimuth `degrees`. Before any adaptation, the weights are those of delay-and-sum.
    pub fn steer(&mut self, geometry: &Geometry, degrees: f64) {
        if self.steered_degrees.replace(degrees) != Some(degrees) {
            geometry.compute_steering(degrees, &mut self.steering);
        }
        if compute_azimuth_difference(self.anchor_degrees, degrees).abs() > MIN_MOVEMENT_DEGREES {
            self.anchor_degrees = degrees;
            bytemuck::cast_slice_mut::<_, f32>(&mut self.target_covariance)
                .iter_mut()
                .for_each(|sum| *sum *= MOVEMENT_FORGETTING);
        }
        if self.frame_count == 0.0 {
            let pairs = self
                .weights
                .as_mut_slice()
                .iter_mut()
                .zip(bytemuck::cast_slice::<_, f32>(&self.steering));
            pairs.for_each(|(weight, steering)| *weight = steering / self.microphone_count as f32);
        }
    }

    /// Each microphone's weight in one bin.
    pub fn get_bin_weights(&self, bin: usize) -> impl Iterator<Item = Complex64> {
        let row: &[Complex32x16] = bytemuck::cast_slice(self.weights.row(bin / LANES));
        row.iter().map(move |bins| {
            Complex64::new(bins.re.0[bin % LANES].into(), bins.im.0[bin % LANES].into())
        })
    }

    /// `y = wᴴx`
    pub fn filter(&self, spectra: &[Complex32x16], output: &mut [Complex32x16]) {
        vectorized!(|simd| {
            for (group, (output, spectra)) in output
                .iter_mut()
                .zip(spectra.chunks_exact(self.microphone_count))
                .enumerate()
            {
                *output = compute_inner_product(
                    simd,
                    bytemuck::cast_slice(self.weights.row(group)),
                    spectra,
                );
            }
        })
    }

    /// Updates the covariances and the weights from one frame's `spectra` and `output`.
    pub fn adapt(
        &mut self,
        spectra: &[Complex32x16],
        output: &[Complex32x16],
        is_target_dominant: bool,
    ) {
        // Digital silence has no information, so the covariances do not decay during it.
        let is_silent = bytemuck::cast_slice::<_, f32>(spectra)
            .iter()
            .all(|&value| value == 0.0);
        if !self.is_adaptive || self.steered_degrees.is_none() || is_silent {
            return;
        }
        self.frame_count = self.frame_count * FORGETTING + 1.0;
        vectorized!(|simd| {
            let mut output_power = simd.splat(0.0);
            for (group, spectra) in spectra.chunks_exact(self.microphone_count).enumerate() {
                let power = simd
                    .load_complex(&compute_inner_product(simd, spectra, spectra))
                    .re
                    * (1.0 / self.microphone_count as f32);
                self.power[group] =
                    (simd.load(&self.power[group]) * FORGETTING + power + 1e-30).store();
                output_power += self.compute_relative_power(simd, group, &output[group]);
            }
            let output_power = output_power.sum() / (output.len() * LANES) as f32;
            for (group, spectra) in spectra.chunks_exact(self.microphone_count).enumerate() {
                // Half of the measure is common to all bins, which avoids a permutation of sources between bins.
                let output_power =
                    (self.compute_relative_power(simd, group, &output[group]) + output_power) * 0.5
                        + MIN_RELATIVE_POWER;
                let triangle = group * self.cholesky.len()..(group + 1) * self.cholesky.len();
                let frame_weight = simd.splat(1.0) / (output_power * output_power.sqrt().sqrt());
                self.frame_weight_sums[group] =
                    (simd.load(&self.frame_weight_sums[group]) * FORGETTING + frame_weight).store();
                update_covariance(
                    simd,
                    &mut self.noise_covariance[triangle.clone()],
                    spectra,
                    frame_weight,
                );
                update_covariance(
                    simd,
                    &mut self.target_covariance[triangle],
                    spectra,
                    simd.splat(f32::from(is_target_dominant)),
                );
                self.estimate_transfer_function(simd, group);
                self.factorize(simd, group);
                self.solve(simd, group);
            }
        })
    }

    /// The output power divided by the recent mean power at the microphones.
    #[inline(always)]
    fn compute_relative_power<S: Simd>(
        &self,
        simd: S,
        group: usize,
        output: &Complex32x16,
    ) -> Lanes<S> {
        simd.load_complex(output).power() * self.frame_count / simd.load(&self.power[group])
    }

    /// `a = (C + γ·d·dᴴ)·w`, normalized, for the target's covariance `C`, the steering vector `d` and its weight `γ`.
    #[inline(always)]
    fn estimate_transfer_function<S: Simd>(&mut self, simd: S, group: usize) {
        let weights: &[Complex32x16] = bytemuck::cast_slice(self.weights.row(group));
        let steering = &self.steering[group * self.microphone_count..][..self.microphone_count];
        let target_covariance = &self.target_covariance[group * self.cholesky.len()..];
        let inverse_power = simd.splat(1.0) / simd.load(&self.power[group]);
        let mut geometric_gain = simd.load_complex(&compute_inner_product(simd, steering, weights))
            * (GEOMETRY_WEIGHT * (1.0 + STARTUP_FRAMES / self.frame_count));
        // Zero weights would otherwise be a fixed point.
        geometric_gain.re += simd.splat(1e-6);
        for row in 0..self.microphone_count {
            let mut sum = simd.complex_zero();
            for (column, weight) in weights.iter().enumerate() {
                sum = match column <= row {
                    true => sum.add_product(
                        simd.load_complex(&target_covariance[get_packed_index(row, column)]),
                        simd.load_complex(weight),
                    ),
                    false => sum.add_correlation(
                        simd.load_complex(&target_covariance[get_packed_index(column, row)]),
                        simd.load_complex(weight),
                    ),
                };
            }
            self.transfer_function[row] = (sum * inverse_power)
                .add_product(simd.load_complex(&steering[row]), geometric_gain)
                .store();
        }
        let scale = simd.splat(1.0)
            / (simd
                .load_complex(&compute_inner_product(
                    simd,
                    &self.transfer_function,
                    &self.transfer_function,
                ))
                .re
                + 1e-30)
                .sqrt();
        for element in &mut self.transfer_function {
            *element = (simd.load_complex(element) * scale).store();
        }
    }

    /// The Cholesky factorization `V + loading·I = L·Lᴴ`, with `V` scaled to a mean diagonal of 1. The diagonal of
    /// `cholesky` holds the reciprocal of that of `L`.
    #[inline(always)]
    fn factorize<S: Simd>(&mut self, simd: S, group: usize) {
        let noise_covariance = &self.noise_covariance[group * self.cholesky.len()..];
        let cholesky = &mut self.cholesky;
        let mut trace = simd.splat(1e-30);
        for row in 0..self.microphone_count {
            trace += simd.load(&noise_covariance[get_packed_index(row, row)].re);
        }
        let scale = simd.splat(self.microphone_count as f32) / trace;
        let power =
            simd.load(&self.power[group]) * scale * simd.load(&self.frame_weight_sums[group]);
        // The covariance of the first frames is rank-deficient, so it gets more loading.
        let loading = power * (POWER_LOADING / self.frame_count)
            + (DIAGONAL_LOADING + (-self.frame_count / 4.0).exp());
        for row in 0..self.microphone_count {
            for column in 0..=row {
                let partial_sum = simd.load_complex(&compute_inner_product(
                    simd,
                    &cholesky[get_packed_index(column, 0)..get_packed_index(column, column)],
                    &cholesky[get_packed_index(row, 0)..],
                ));
                let remainder = simd.load_complex(&noise_covariance[get_packed_index(row, column)])
                    * scale
                    - partial_sum;
                if column < row {
                    cholesky[get_packed_index(row, column)] = (remainder
                        * simd.load(&cholesky[get_packed_index(column, column)].re))
                    .store();
                } else {
                    cholesky[get_packed_index(row, row)].re =
                        (simd.splat(1.0) / (remainder.re + loading).max(loading).sqrt()).store();
                }
            }
        }
    }

    /// `w = V⁻¹a / (aᴴV⁻¹a)`, scaled so that the target has the same response as under delay-and-sum.
    #[inline(always)]
    fn solve<S: Simd>(&mut self, simd: S, group: usize) {
        let microphone_count = self.microphone_count;
        let cholesky = &self.cholesky;
        let weights: &mut [Complex32x16] = bytemuck::cast_slice_mut(self.weights.row_mut(group));
        for row in 0..microphone_count {
            let mut partial_sum = simd.complex_zero();
            for column in 0..row {
                partial_sum = partial_sum.add_product(
                    simd.load_complex(&cholesky[get_packed_index(row, column)]),
                    simd.load_complex(&weights[column]),
                );
            }
            weights[row] = ((simd.load_complex(&self.transfer_function[row]) - partial_sum)
                * simd.load(&cholesky[get_packed_index(row, row)].re))
            .store();
        }
        let divisor = simd
            .load_complex(&compute_inner_product(simd, weights, weights))
            .re
            * microphone_count as f32
            + 1e-30;
        let gain = simd.load_complex(&compute_inner_product(
            simd,
            &self.transfer_function,
            &self.steering[group * microphone_count..],
        )) * (simd.splat(1.0) / divisor);
        for row in (0..microphone_count).rev() {
            let mut partial_sum = simd.complex_zero();
            for column in row + 1..microphone_count {
                partial_sum = partial_sum.add_correlation(
                    simd.load_complex(&cholesky[get_packed_index(column, row)]),
                    simd.load_complex(&weights[column]),
                );
            }
            let scaled = simd
                .complex_zero()
                .add_product(simd.load_complex(&weights[row]), gain);
            weights[row] = ((scaled - partial_sum)
                * simd.load(&cholesky[get_packed_index(row, row)].re))
            .store();
        }
    }
}

/// `aᴴb`
#[inline(always)]
fn compute_inner_product<S: Simd>(simd: S, a: &[Complex32x16], b: &[Complex32x16]) -> Complex32x16 {
    let mut sum = simd.complex_zero();
    for (a, b) in a.iter().zip(b) {
        sum = sum.add_correlation(simd.load_complex(a), simd.load_complex(b));
    }
    sum.store()
}

/// Multiplies the lower `triangle` of a covariance by the forgetting factor, and adds `frame_weight·x·xᴴ`.
#[inline(always)]
fn update_covariance<S: Simd>(
    simd: S,
    triangle: &mut [Complex32x16],
    spectra: &[Complex32x16],
    frame_weight: Lanes<S>,
) {
    for (row, bins) in spectra.iter().enumerate() {
        let weighted = simd.load_complex(bins) * frame_weight;
        for (sum, other) in triangle[get_packed_index(row, 0)..=get_packed_index(row, row)]
            .iter_mut()
            .zip(spectra)
        {
            *sum = (simd.load_complex(sum) * FORGETTING)
                .add_correlation(simd.load_complex(other), weighted)
                .store();
        }
    }
}
