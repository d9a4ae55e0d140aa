//! Direction-of-arrival (DOA) estimation and tracking by steered response power with the phase transform (SRP-PHAT).
//! Each frame adds its peak to a histogram of azimuths. Only bins with an onset contribute, which favours speech over
//! stationary noise, and the direct path over reflections.

use std::ops::Range;

use super::geometry::{Geometry, HOP_S, compute_azimuth_difference};
use crate::kernel::{Complex32x16, F32x16, LANES, Load, vectorized};
use crate::{Error, Result};

const GRID_DEGREES: f64 = 2.0;
/// Below this band a small array has little directivity, and above it speech is weak.
const BAND_HZ: Range<f64> = 300.0..4000.0;
/// A frame whose peak is within this angle of the steering azimuth belongs to the target talker.
const TRACKING_GATE_DEGREES: f64 = 15.0;
/// The smoothing coefficient of each bin's power.
const POWER_SMOOTHING: f32 = 0.1;
/// A bin has an onset if its power exceeds its smoothed power by this ratio, which stationary noise seldom does.
const MIN_ONSET_RATIO: f32 = 6.0;
/// Every bin has an onset in the first frames, so they are ignored.
const STARTUP_FRAMES: f32 = 4.0;
/// The forgetting factor of the histogram, for a time constant of 2 s.
const HISTOGRAM_FORGETTING: f32 = 1.0 - HOP_S as f32 / 2.0;
/// The forgetting factor of the tracked azimuth, for a time constant of 0.5 s.
const TRACKING_FORGETTING: f64 = 1.0 - HOP_S / 0.5;
/// The forgetting factor of the target's peak histogram mass. Its time constant of 60 s outlasts a pause.
const PEAK_FORGETTING: f32 = 1.0 - HOP_S as f32 / 60.0;
/// The target switches to an azimuth whose histogram mass exceeds the target's times this ratio, and the target's peak
/// divided by it.
const SWITCH_RATIO: f32 = 4.0;

/// The steering mode of a [`Beamformer`](super::Beamformer). Azimuths are in degrees.
#[doc(alias = "steering")]
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Aim {
    /// Tracks the most active talker, and switches to another who becomes dominant.
    #[default]
    Find,
    /// Tracks the talker within 15° of this azimuth, and never switches.
    Follow(f64),
    /// Stays at this azimuth.
    Fixed(f64),
}

/// The result of one frame.
#[derive(Default)]
pub struct Detection {
    /// Whether the target talker was the strongest source.
    pub is_target_dominant: bool,
    /// Whether the target switched to another talker.
    pub has_switched: bool,
}

#[derive(Clone)]
pub struct DoaEstimator {
    aim: Aim,
    direction: Option<f64>,
    first_degrees: f64,
    /// The index range of `BAND_HZ` in the spectra.
    band: Range<usize>,
    /// The steering vectors over the band, for each azimuth of the grid.
    steering: Vec<Complex32x16>,
    /// The frame's PHAT-normalized spectra over the band, weighted by onset strength.
    phases: Vec<Complex32x16>,
    smoothed_power: Vec<F32x16>,
    scores: Vec<f32>,
    histogram: Vec<f32>,
    /// The number of frames since the last digital silence.
    frame_count: f32,
    /// The total weight of the frames that the tracked azimuth averages.
    tracking_weight: f64,
    /// The decaying maximum of the histogram mass near the target.
    peak_target_mass: f32,
}

impl DoaEstimator {
    pub fn new(geometry: &Geometry, bin_group_count: usize, aim: Aim) -> Result<Self> {
        let direction = match aim {
            Aim::Find => None,
            Aim::Follow(degrees) | Aim::Fixed(degrees) if degrees.is_finite() => {
                Some(geometry.array.wrap_azimuth(degrees))
            }
            _ => {
                return Err(Error::Invalid(
                    "the direction must be a finite number of degrees".into(),
                ));
            }
        };
        let microphone_count = geometry.array.sensor_count();
        let directions = geometry.array.directions();
        let get_bin_group = |frequency_hz: f64| {
            ((frequency_hz / geometry.bin_hz / LANES as f64).round() as usize)
                .min(bin_group_count - 1)
        };
        let band = get_bin_group(BAND_HZ.start) * microphone_count
            ..get_bin_group(BAND_HZ.end) * microphone_count;
        let count = (((directions.end - directions.start) / GRID_DEGREES).round() as usize + 1)
            .min((360.0 / GRID_DEGREES) as usize);
        let mut steering = Vec::new();
        let mut direction_steering = vec![Complex32x16::default(); band.end];
        for index in 0..count {
            geometry.compute_steering(
                directions.start + index as f64 * GRID_DEGREES,
                &mut direction_steering,
            );
            steering.extend_from_slice(&direction_steering[band.clone()]);
        }
        Ok(Self {
            aim,
            direction,
            first_degrees: directions.start,
            steering,
            phases: vec![Complex32x16::default(); band.len()],
            smoothed_power: vec![F32x16::default(); band.len() / microphone_count],
            band,
            scores: vec![0.0; count],
            histogram: vec![0.0; count],
            frame_count: 0.0,
            tracking_weight: 0.0,
            peak_target_mass: 0.0,
        })
    }

    pub fn direction(&self) -> Option<f64> {
        self.direction
    }

    pub fn update(&mut self, geometry: &Geometry, spectra: &[Complex32x16]) -> Detection {
        self.compute_scores(spectra, geometry.array.sensor_count());
        let peak_index = find_max_index(&self.scores);
        let prominence =
            self.scores[peak_index] - self.scores.iter().sum::<f32>() / self.scores.len() as f32;
        if self.frame_count <= STARTUP_FRAMES || prominence <= 1e-6 {
            return Detection::default();
        }
        self.histogram
            .iter_mut()
            .for_each(|mass| *mass *= HISTOGRAM_FORGETTING);
        self.histogram[peak_index] += prominence;
        let has_switched = self.aim == Aim::Find && self.switch_to_dominant_talker();
        let offset = self.direction.map_or(180.0, |direction| {
            compute_azimuth_difference(direction, self.interpolate_peak(peak_index))
        });
        let is_target_dominant = offset.abs() <= TRACKING_GATE_DEGREES;
        if is_target_dominant && !matches!(self.aim, Aim::Fixed(_)) {
            self.tracking_weight =
                self.tracking_weight * TRACKING_FORGETTING + f64::from(prominence);
            self.direction = self.direction.map(|degrees| {
                geometry
                    .array
                    .wrap_azimuth(degrees + offset * f64::from(prominence) / self.tracking_weight)
            });
        }
        Detection {
            is_target_dominant,
            has_switched,
        }
    }

    /// Computes the steered response power of each azimuth into `scores`.
    fn compute_scores(&mut self, spectra: &[Complex32x16], microphone_count: usize) {
        let spectra = &spectra[self.band.clone()];
        self.frame_count = if spectra.iter().all(|bins| *bins == Complex32x16::default()) {
            0.0
        } else {
            self.frame_count + 1.0
        };
        let smoothing = self.frame_count.recip().clamp(POWER_SMOOTHING, 1.0);
        vectorized!(|simd| {
            let bin_groups = spectra
                .chunks_exact(microphone_count)
                .zip(self.phases.chunks_exact_mut(microphone_count));
            for ((spectra, phases), smoothed) in bin_groups.zip(&mut self.smoothed_power) {
                let mut power = simd.splat(f32::MIN_POSITIVE);
                for bins in spectra {
                    power += simd.load_complex(bins).power();
                }
                let onset = (simd.splat(1.0) - simd.load(smoothed) * MIN_ONSET_RATIO / power)
                    .max(simd.splat(0.0));
                *smoothed = simd.load(smoothed).smooth(power, smoothing).store();
                for (bins, phase) in spectra.iter().zip(phases) {
                    let magnitude = (simd.load_complex(bins).power() + f32::MIN_POSITIVE).sqrt()
                        * microphone_count as f32;
                    // The eighth root becomes a linear weight after the eighth power below.
                    *phase = (simd.load_complex(bins) * (onset.sqrt().sqrt().sqrt() / magnitude))
                        .store();
                }
            }
            for (score, steering) in self
                .scores
                .iter_mut()
                .zip(self.steering.chunks_exact(self.phases.len()))
            {
                let mut total = simd.splat(0.0);
                for (steering, phases) in steering
                    .chunks_exact(microphone_count)
                    .zip(self.phases.chunks_exact(microphone_count))
                {
                    let mut sum = simd.complex_zero();
                    for (steering, phase) in steering.iter().zip(phases) {
                        sum = sum
                            .add_correlation(simd.load_complex(steering), simd.load_complex(phase));
                    }
                    // The eighth power sharpens the response, so that two sources do not merge into one peak.
                    let squared = sum.power() * sum.power();
                    total = total.add_product(squared, squared);
                }
                *score = total.sum();
            }
        })
    }

    fn get_azimuth(&self, index: usize) -> f64 {
        self.first_degrees + index as f64 * GRID_DEGREES
    }

    /// The azimuth of the peak at `index`, by parabolic interpolation.
    fn interpolate_peak(&self, index: usize) -> f64 {
        let Some(&[previous, peak, next]) = self.scores.get(index.wrapping_sub(1)..index + 2)
        else {
            return self.get_azimuth(index);
        };
        let shift = 0.5 * (next - previous) / (2.0 * peak - previous - next).max(f32::MIN_POSITIVE);
        self.get_azimuth(index) + f64::from(shift) * GRID_DEGREES
    }

    fn sum_histogram_near(&self, degrees: f64) -> f32 {
        let bins = self.histogram.iter().enumerate().filter(|&(index, _)| {
            compute_azimuth_difference(degrees, self.get_azimuth(index)).abs()
                <= TRACKING_GATE_DEGREES
        });
        bins.map(|(_, mass)| mass).sum()
    }

    fn switch_to_dominant_talker(&mut self) -> bool {
        let candidate = self.get_azimuth(find_max_index(&self.histogram));
        let target_mass = self
            .direction
            .map_or(0.0, |degrees| self.sum_histogram_near(degrees));
        self.peak_target_mass = target_mass.max(self.peak_target_mass * PEAK_FORGETTING);
        let is_dominant = self.sum_histogram_near(candidate)
            > (SWITCH_RATIO * target_mass).max(self.peak_target_mass / SWITCH_RATIO);
        if is_dominant {
            self.direction = Some(candidate);
            self.tracking_weight = 0.0;
        }
        is_dominant
    }
}

fn find_max_index(values: &[f32]) -> usize {
    (0..values.len())
        .max_by(|&a, &b| values[a].total_cmp(&values[b]))
        .unwrap_or(0)
}
