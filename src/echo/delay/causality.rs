//! Distinguishes an early echo from near-end speech that returns in the render signal. Both give a
//! correlation peak at a negative lag.
//!
//! An echo contains all of the render signal, and adds reverberation, noise and near-end speech. So
//! the effect is the signal that has energy which the other lacks, and the reverberant tail.

use std::ops::Range;

use bytemuck::cast_slice;

use crate::dsp::DelayLine;
use crate::dsp::gcc_phat::GccPhat;
use crate::dsp::phasors::Phasors;
use crate::echo::block::BLOCKS_PER_SECOND;
use crate::echo::level::{SIGNIFICANT_RANGE_DB, db_to_power};
use crate::echo::search_band::{BAND_VECTORS, Band, get_band, load_high_passed, whiten};
use crate::kernel::spectral::add_correlation;
use crate::kernel::vector::dot;
use crate::kernel::{Complex32x16, LANES, vectorized};

/// At most ten seconds are compared.
const HISTORY_FRAMES: usize = 10 * BLOCKS_PER_SECOND;
/// The gain between the signals is the median over the coherent ones of this many latest frames.
pub const GAIN_FRAMES: usize = BLOCKS_PER_SECOND;
const MIN_COHERENCE: f32 = 0.5;
/// A cell, one band of one frame, is deficient this far below the level that the other signal predicts.
const DEFICIT_DB: f32 = 15.0;
/// It is missing if all cells within this distance are that weak.
const TOLERANCE_FRAMES: usize = 4;
/// An echo misses at most this fraction of the render cells.
const MAX_MISSING_RATIO: f32 = 0.05;
/// Lags after a peak that hold its reverberation.
const REVERBERATION_LAGS: Range<isize> = 3..8;
/// The test statistic that decides, in standard deviations, and its increase per dB of asymmetry.
const DECISION_THRESHOLD: f32 = 3.0;
const ASYMMETRY_WEIGHT_PER_DB: f32 = 2.0;

/// The power in bands of 800 Hz.
type Levels = [f32; BAND_VECTORS];

/// Properties of a correlation peak, which can be measured only while it lasts.
#[derive(Clone, Copy)]
pub struct CausalityFeatures {
    /// The power gain from render to capture in each band, if the band has coherent frames.
    gains: [Option<f32>; BAND_VECTORS],
    /// Correlation energy after the peak, relative to that before it.
    asymmetry_db: f32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Causality {
    /// The capture signal contains an echo of the render signal.
    Echo,
    /// The render signal contains a reverberant copy of the capture signal.
    Reversed,
    /// Much of the render signal never reached the capture signal.
    Missing,
}

pub struct BandLevels {
    render: DelayLine<Levels>,
    capture: DelayLine<Levels>,
    frame_count: usize,
}

/// Levels of equal length, oldest first.
struct AlignedLevels<'a> {
    render: &'a [Levels],
    capture: &'a [Levels],
}

#[derive(Default)]
struct CellCounts {
    render_active: f32,
    capture_deficient: f32,
    capture_missing: f32,
    render_deficient: f32,
}

impl BandLevels {
    pub fn new(max_lag: usize) -> Self {
        Self {
            render: DelayLine::new(max_lag + 1 + HISTORY_FRAMES),
            capture: DelayLine::new(HISTORY_FRAMES),
            frame_count: 0,
        }
    }

    pub fn push_render(&mut self, spectrum: &[Complex32x16]) {
        self.render.extend(&[compute_levels(spectrum)]);
    }

    pub fn push_capture(&mut self, spectrum: &[Complex32x16]) {
        self.capture.extend(&[compute_levels(spectrum)]);
        self.frame_count = HISTORY_FRAMES.min(self.frame_count + 1);
    }

    pub fn clear(&mut self) {
        self.frame_count = 0;
    }

    /// Measures the peak of `correlation` at `lag`. The whitened `render` and `capture` frames end
    /// with the latest levels.
    pub fn measure_features(
        &self,
        lag: isize,
        correlation: &GccPhat,
        render: &[Phasors],
        capture: &[Phasors],
    ) -> CausalityFeatures {
        let levels = self.align_levels(lag, GAIN_FRAMES);
        let phases = whiten(correlation.get_cross_spectrum(lag));
        let render = &render[..render.len() - lag.max(0) as usize];
        let capture = &capture[..capture.len() - (-lag).max(0) as usize];
        let spectra = render.iter().rev().zip(capture.iter().rev());
        let mut ratios = [[0.0; GAIN_FRAMES]; BAND_VECTORS];
        let mut counts = [0; BAND_VECTORS];
        for ((render, capture), (render_level, capture_level)) in
            spectra.zip(levels.render.iter().zip(levels.capture).rev())
        {
            let mut cross = Band::default();
            add_correlation(&mut cross, &render.dequantize(), &capture.dequantize());
            for (band, count) in counts.iter_mut().enumerate() {
                let coherent_bins: f32 = dot(
                    cast_slice(&cross[band..=band]),
                    cast_slice(&phases[band..=band]),
                );
                if coherent_bins > MIN_COHERENCE * LANES as f32 {
                    ratios[band][*count] = capture_level[band] / render_level[band];
                    *count += 1;
                }
            }
        }
        let gains = std::array::from_fn(|band| {
            let ratios = &mut ratios[band][..counts[band]];
            (!ratios.is_empty()).then(|| {
                *ratios
                    .select_nth_unstable_by(counts[band] / 2, f32::total_cmp)
                    .1
            })
        });
        let mut energy_after = 1e-20_f32;
        let mut energy_before = 1e-20_f32;
        for distance in REVERBERATION_LAGS {
            if let Some((after, before)) = correlation
                .get_score(lag + distance)
                .zip(correlation.get_score(lag - distance))
            {
                energy_after += after;
                energy_before += before;
            }
        }
        CausalityFeatures {
            gains,
            asymmetry_db: 10.0 * (energy_after / energy_before).log10(),
        }
    }

    /// Classifies the peak at `lag` from at most the latest `max_frames`, if the data suffice.
    pub fn classify_peak(
        &self,
        lag: isize,
        features: CausalityFeatures,
        max_frames: usize,
    ) -> Option<Causality> {
        let levels = self.align_levels(lag, max_frames);
        if levels.capture.len() < GAIN_FRAMES / 2 {
            return None;
        }
        let mut counts = CellCounts::default();
        for (band, gain) in features.gains.into_iter().enumerate() {
            if let Some(gain) = gain {
                counts.add_band(&levels, band, gain);
            }
        }
        let deviation = (counts.render_deficient + counts.capture_deficient + 1.0).sqrt();
        let statistic = (counts.render_deficient - counts.capture_deficient) / deviation
            + ASYMMETRY_WEIGHT_PER_DB * features.asymmetry_db;
        if counts.capture_missing > MAX_MISSING_RATIO * counts.render_active {
            Some(Causality::Missing)
        } else if statistic < -DECISION_THRESHOLD {
            Some(Causality::Reversed)
        } else {
            (statistic > DECISION_THRESHOLD).then_some(Causality::Echo)
        }
    }

    fn align_levels(&self, lag: isize, max_frames: usize) -> AlignedLevels<'_> {
        let capture_age = ((-lag).max(0) as usize).min(self.frame_count);
        let count = max_frames.min(self.frame_count - capture_age);
        AlignedLevels {
            render: &self.render.latest(count + lag.max(0) as usize)[..count],
            capture: &self.capture.latest(count + capture_age)[..count],
        }
    }
}

impl CellCounts {
    fn add_band(&mut self, levels: &AlignedLevels, band: usize, gain: f32) {
        let find_peak =
            |levels: &[Levels]| levels.iter().fold(0.0, |peak, level| level[band].max(peak));
        let min_capture = db_to_power(-SIGNIFICANT_RANGE_DB) * find_peak(levels.capture);
        let min_render = db_to_power(-SIGNIFICANT_RANGE_DB) * find_peak(levels.render);
        for (frame, (capture, render)) in levels.capture.iter().zip(levels.render).enumerate() {
            // Digital silence is a mute or a noise gate, and shows nothing.
            if capture[band].min(render[band]) < 1e-12 {
                continue;
            }
            let predicted = gain * render[band];
            let is_render_active = render[band] > min_render;
            let is_deficient =
                is_render_active && capture[band] < db_to_power(-DEFICIT_DB) * predicted;
            let neighbors = frame.saturating_sub(TOLERANCE_FRAMES)
                ..levels.capture.len().min(frame + TOLERANCE_FRAMES + 1);
            let is_missing = is_deficient
                && find_peak(&levels.capture[neighbors]) < db_to_power(-DEFICIT_DB) * predicted;
            self.render_active += f32::from(is_render_active);
            self.capture_deficient += f32::from(is_deficient);
            self.capture_missing += f32::from(is_missing);
            self.render_deficient += f32::from(
                capture[band] > min_capture && predicted < db_to_power(-DEFICIT_DB) * capture[band],
            );
        }
    }
}

fn compute_levels(spectrum: &[Complex32x16]) -> Levels {
    let band = get_band(spectrum);
    vectorized!(|simd| {
        let mut levels = Levels::default();
        for (index, level) in levels.iter_mut().enumerate() {
            *level = load_high_passed(simd, band, index).power().sum();
        }
        levels
    })
}
