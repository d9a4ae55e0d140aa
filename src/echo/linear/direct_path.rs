//! Measures the position and gain of an echo path's direct sound. The gain sets the initial covariance.
//!
//! Only the part of the capture signal that is coherent with the render signal counts. A plain power
//! ratio would include near-end speech, and the first updates would be far too large.

use crate::adapt::kalman::Path;
use crate::dsp::gcc_phat::find_correlation_peak;
use crate::dsp::{Fft, History};
use crate::echo::level::{SIGNIFICANT_RANGE_DB, db_to_power};
use crate::echo::linear::filter::PARTITION_COUNT;
use crate::echo::path::delay::EchoPathDelay;
use crate::echo::render::delay_buffer::HISTORY_BLOCKS;
use crate::echo::search_band::{BAND_VECTORS, Band};
use crate::kernel::level::{energy, spectrum_energy};
use crate::kernel::{Complex32x16, Load, vectorized};

/// Capture blocks that are buffered, so that a new filter can adapt to the time before its start.
pub const CATCH_UP_BLOCKS: usize = HISTORY_BLOCKS - PARTITION_COUNT - 4;

pub struct DirectSound {
    /// Measured power gain from render to capture.
    pub gain: f32,
    /// The power gain of the filter's weights.
    pub filter_gain: f32,
    /// Its fraction of the capture energy.
    pub capture_ratio: f32,
}

impl DirectSound {
    /// Measures the echo in one `partition` of `paths`, over the buffered `capture` blocks.
    pub fn measure(
        paths: &[Path],
        partition: usize,
        render: &[History<Complex32x16>],
        capture: &History<f32>,
        fft: &mut Fft,
    ) -> Self {
        let mut spectra = [Band::default(); CATCH_UP_BLOCKS];
        for (block, spectrum) in capture.iter().zip(&mut spectra) {
            fft.forward_padded(block, spectrum);
        }
        let spectra = &spectra[..count_blocks_since_onset(capture)];
        let [coherent_energy, filter_energy, render_energy] = vectorized!(|simd| {
            let mut coherent_energy = simd.splat(0.0);
            let mut filter_energy = simd.splat(0.0);
            let mut render_energy = simd.splat(0.0);
            for (path, render) in paths.iter().zip(render) {
                for i in 0..BAND_VECTORS {
                    let mut cross = simd.complex_zero();
                    let mut power = simd.splat(1e-20);
                    for (age, capture) in spectra.iter().enumerate() {
                        let input = simd.load_complex(&render.row(age + partition)[i]);
                        cross = cross.add_correlation(input, simd.load_complex(&capture[i]));
                        power += input.power();
                    }
                    coherent_energy += (cross * (simd.splat(1.0) / power)).dot(cross);
                    filter_energy += simd
                        .load_complex(&path.filter.partition(partition)[i])
                        .power()
                        * power;
                    render_energy += power;
                }
            }
            [
                coherent_energy.sum(),
                filter_energy.sum(),
                render_energy.sum(),
            ]
        });
        // A zero-padded block is half a frame, which halves each correlation.
        Self {
            gain: 4.0 * coherent_energy / render_energy,
            filter_gain: filter_energy / render_energy,
            capture_ratio: 2.0 * coherent_energy
                / (spectrum_energy(spectra.as_flattened()) + 1e-20),
        }
    }
}

/// Returns the number of buffered blocks since the onset of the `capture` signal.
pub fn count_blocks_since_onset(capture: &History<f32>) -> usize {
    let threshold =
        db_to_power(-SIGNIFICANT_RANGE_DB) * capture.iter().map(energy).fold(0.0, f32::max);
    (0..CATCH_UP_BLOCKS)
        .rfind(|&age| energy(capture.row(age)) > threshold)
        .map_or(0, |age| age + 1)
}

/// Returns the partition that holds the direct sound of `path`.
pub fn get_direct_partition(path: &EchoPathDelay, block_size: usize) -> usize {
    (path.direct_offset as usize / block_size).min(PARTITION_COUNT - 1)
}

/// Returns the position of the strongest tap of `paths`, in blocks.
pub fn find_strongest_tap(paths: &[Path], correlator: &mut Fft) -> f64 {
    let bands = paths.iter().flat_map(|path| {
        (0..PARTITION_COUNT).map(|index| (index, &path.filter.partition(index)[..BAND_VECTORS]))
    });
    let strongest =
        bands.max_by(|(_, a), (_, b)| spectrum_energy(a).total_cmp(&spectrum_energy(b)));
    strongest.map_or(0.0, |(index, band)| {
        index as f64 + find_correlation_peak(band, correlator).0
    })
}
