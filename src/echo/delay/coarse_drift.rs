//! Acquires an echo under a drift too large for GCC-PHAT, whose sums it smears, and for the Kalman
//! estimator, which needs a partly converged filter.
//!
//! With the whitened cross-spectrum Cₜ at a lag near the echo, conj(Cₜ₋ₖ)·Cₜ has the phase of a delay of
//! k times the drift, whatever the echo path. Summing Cₜ with that drift undone then gives the delay.

use std::f32::consts::PI;

use bytemuck::cast_slice_mut;
use num_complex::Complex32;

use crate::dsp::Fft;
use crate::dsp::gcc_phat::find_correlation_peak;
use crate::echo::delay::wide_search::{FORGETTING_FACTOR, WideSearch};
use crate::echo::path::drift::MAX_DRIFT;
use crate::echo::search_band::{BAND_VECTORS, Band};
use crate::kernel::level::spectrum_energy;
use crate::kernel::spectral::add_correlation;
use crate::kernel::{Complex32x16, LANES, flush_to_zero};

/// k
const FRAME_DISTANCE: usize = 8;
/// A correlation peak with this sharpness is seldom chance.
pub const MIN_SHARPNESS: f32 = 16.0;

#[derive(Default)]
pub struct CoarseDriftEstimator {
    rotation: Band,
}

impl CoarseDriftEstimator {
    /// Adds the newest frame of `search` at `lag`.
    pub fn accumulate(&mut self, search: &WideSearch, lag: usize) {
        for value in cast_slice_mut::<_, f32>(&mut self.rotation) {
            *value = flush_to_zero(*value * FORGETTING_FACTOR);
        }
        let earlier = search.compute_cross_spectrum(lag, FRAME_DISTANCE);
        add_correlation(
            &mut self.rotation,
            &earlier,
            &search.compute_cross_spectrum(lag, 0),
        );
    }

    pub fn measure_drift(&self, correlator: &mut Fft) -> Option<f64> {
        let (shift_blocks, sharpness) = find_correlation_peak(&self.rotation, correlator);
        let drift = shift_blocks / FRAME_DISTANCE as f64;
        (sharpness > MIN_SHARPNESS && drift.abs() < MAX_DRIFT).then_some(drift)
    }
}

struct LagPeak {
    lag_blocks: f64,
    sharpness: f32,
    power: f32,
}

/// Returns the current lag, in blocks, of an echo that is within one block of `lag` and has `drift`.
pub fn measure_drifting_lag(
    search: &WideSearch,
    lag: usize,
    drift: f64,
    correlator: &mut Fft,
) -> Option<f64> {
    let mut phase_step = Band::default();
    for bin in 0..BAND_VECTORS * LANES {
        Complex32x16::set(
            &mut phase_step,
            bin,
            Complex32::cis(PI * bin as f32 * drift as f32),
        );
    }
    let measure_peak = |lag: usize| {
        let mut sum = Band::default();
        for age in (0..3 * FRAME_DISTANCE).rev() {
            let older_sum = std::mem::replace(&mut sum, search.compute_cross_spectrum(lag, age));
            add_correlation(&mut sum, &phase_step, &older_sum);
        }
        let (shift_blocks, sharpness) = find_correlation_peak(&sum, correlator);
        LagPeak {
            lag_blocks: lag as f64 + shift_blocks,
            sharpness,
            power: sharpness * spectrum_energy(&sum),
        }
    };
    let best = (lag.saturating_sub(1)..=lag + 1)
        .map(measure_peak)
        .max_by(|a, b| a.power.total_cmp(&b.power))?;
    (best.sharpness > MIN_SHARPNESS && best.lag_blocks >= 0.0).then_some(best.lag_blocks)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dsp::Sinc;
    use crate::echo::search_band::create_correlator;
    use crate::echo::test_signals::{BLOCK_SIZE, compute_spectra, generate_noise};

    #[test]
    fn measures_drift_and_current_lag() {
        let render = generate_noise(81 * BLOCK_SIZE, 1);
        for drift in [-9e-3, 4e-3] {
            // The delay is 10 blocks at the center of the last frame.
            let mut capture = vec![0.0; 60 * BLOCK_SIZE];
            let start = (11.0 + 59.0 * drift) * BLOCK_SIZE as f64;
            Sinc::new(64, 1.0).read(&render, start, 1.0 - drift, &mut capture);
            let mut search = WideSearch::new(0..20, 1);
            let mut estimator = CoarseDriftEstimator::default();
            let capture = [&[0.0; 21 * BLOCK_SIZE][..], &capture].concat();
            for (render, capture) in compute_spectra(&render)
                .iter()
                .zip(compute_spectra(&capture))
            {
                search.push_render(render);
                search.push_capture(&capture);
                estimator.accumulate(&search, 10);
            }
            let correlator = &mut create_correlator();
            let measured = estimator.measure_drift(correlator).unwrap();
            assert!(
                (measured - drift).abs() < 3e-4,
                "drift {measured}, expected {drift}"
            );
            let lag_blocks = measure_drifting_lag(&search, 11, measured, correlator).unwrap();
            assert!((lag_blocks - 10.0).abs() < 0.01, "lag {lag_blocks}");
        }
    }
}
