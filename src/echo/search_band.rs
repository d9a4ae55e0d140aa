//! The band from 200 Hz to 3.2 kHz in which delays are estimated. Every loudspeaker reproduces it,
//! and speech fills it.

use pulp::Simd;

use crate::dsp::Fft;
use crate::dsp::phasors::{PHASOR_VECTORS, Phasors};
use crate::echo::level::db_to_power;
use crate::kernel::level::spectrum_energy;
use crate::kernel::{Complex32x16, ComplexLanes, F32x16, LANES, Load, vectorized};

/// Width of the band, counted from 0 Hz.
pub const BAND_VECTORS: usize = PHASOR_VECTORS;
/// Lower bins hold mostly hum and rumble.
pub const FIRST_BIN: usize = 4;
/// Number of bins that [`whiten`] keeps.
pub const BIN_COUNT: usize = BAND_VECTORS * LANES - FIRST_BIN;
/// Speech has at least `MIN_BROADBAND_BINS` within `BROADBAND_RANGE_DB` of the band's energy.
const MIN_BROADBAND_BINS: f32 = 12.0;
const BROADBAND_RANGE_DB: f32 = 35.0;

pub type Band = [Complex32x16; BAND_VECTORS];

const ZERO_BAND: Band = bytemuck::zeroed();

/// Applies the phase transform: scales each bin of the band to unit magnitude.
pub fn whiten(spectrum: &[Complex32x16]) -> Band {
    let band = get_band(spectrum);
    vectorized!(|simd| {
        let mut whitened = ZERO_BAND;
        for (index, whitened) in whitened.iter_mut().enumerate() {
            *whitened = load_high_passed(simd, band, index).whiten(1e-20).store();
        }
        whitened
    })
}

/// Returns the quantized phase transform of the band.
pub fn compute_phasors(spectrum: &[Complex32x16]) -> Phasors {
    Phasors::quantize(&whiten(spectrum))
}

/// Returns the band of `spectrum`. An empty `spectrum` counts as zero.
#[inline(always)]
pub fn get_band(spectrum: &[Complex32x16]) -> &Band {
    spectrum.first_chunk().unwrap_or(&ZERO_BAND)
}

/// Loads vector `index` of `spectrum` with the bins below [`FIRST_BIN`] set to zero.
#[inline(always)]
pub fn load_high_passed<S: Simd>(
    simd: S,
    spectrum: &[Complex32x16],
    index: usize,
) -> ComplexLanes<S> {
    let bins = simd.load_complex(&spectrum[index]);
    if index == 0 {
        bins * simd.load(&F32x16(std::array::from_fn(|bin| {
            f32::from(bin >= FIRST_BIN)
        })))
    } else {
        bins
    }
}

/// Returns the energy of `spectrum` from [`FIRST_BIN`] up. Rumble would mask every level decision.
pub fn measure_high_passed_energy(spectrum: &[Complex32x16]) -> f32 {
    vectorized!(|simd| {
        let mut energy = simd.splat(0.0);
        for index in 0..spectrum.len() {
            energy += load_high_passed(simd, spectrum, index).power();
        }
        energy.sum()
    })
}

/// Creates the FFT that turns a [`Band`] into a correlation with five samples per shortest period,
/// which is enough for parabolic peak interpolation.
pub fn create_correlator() -> Fft {
    Fft::new(10 * LANES)
}

/// Whether `spectrum` fills too few bins to determine a delay, as a ringback tone does.
pub fn is_narrowband(spectrum: &[Complex32x16]) -> bool {
    let band = get_band(spectrum);
    let scale = (db_to_power(-BROADBAND_RANGE_DB) * spectrum_energy(band) + 1e-20).recip();
    vectorized!(|simd| {
        let mut filled_bins = simd.splat(0.0);
        for bins in band {
            filled_bins += (simd.load_complex(bins).power() * scale).min(simd.splat(1.0));
        }
        filled_bins.sum() < MIN_BROADBAND_BINS
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::echo::test_signals::{compute_spectra, generate_spectrum};

    #[test]
    fn tone_is_narrowband_and_noise_is_not() {
        let tone: Vec<f32> = (0..320).map(|index| (0.3 * index as f32).sin()).collect();
        assert!(is_narrowband(&compute_spectra(&tone)[0]));
        assert!(!is_narrowband(&generate_spectrum(1.0, 1)));
    }
}
