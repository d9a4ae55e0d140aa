//! GCC-PHAT over the whole delay range, with a time constant long enough to find an echo well below
//! near-end speech. Frames are added in batches, so that each sum is loaded once for several frames.

use std::ops::Range;

use crate::dsp::DelayLine;
use crate::dsp::gcc_phat::GccPhat;
use crate::dsp::phasors::Phasors;
use crate::echo::delay::causality::{BandLevels, CausalityFeatures, GAIN_FRAMES};
use crate::echo::search_band::{Band, compute_phasors};
use crate::kernel::Complex32x16;
use crate::kernel::spectral::add_correlation;

/// A time constant of two thirds of a second.
pub const FORGETTING_FACTOR: f32 = 0.985;

pub struct WideSearch {
    correlation: GccPhat,
    batch_frames: usize,
    /// Whitened frames.
    render: DelayLine<Phasors>,
    capture: DelayLine<Phasors>,
    levels: BandLevels,
}

impl WideSearch {
    /// `lags` must include zero.
    pub fn new(lags: Range<isize>, batch_frames: usize) -> Self {
        Self {
            batch_frames,
            render: DelayLine::new(lags.end.unsigned_abs() + GAIN_FRAMES),
            capture: DelayLine::new(lags.start.unsigned_abs() + GAIN_FRAMES),
            levels: BandLevels::new(lags.end.unsigned_abs()),
            correlation: GccPhat::new(lags),
        }
    }

    pub fn correlation(&self) -> &GccPhat {
        &self.correlation
    }

    pub fn levels(&self) -> &BandLevels {
        &self.levels
    }

    /// The whitened render frames, oldest first.
    pub fn render(&self) -> &[Phasors] {
        self.render.as_slice()
    }

    pub fn push_render(&mut self, spectrum: &[Complex32x16]) {
        self.render.advance(1)[0] = compute_phasors(spectrum);
        self.levels.push_render(spectrum);
    }

    pub fn push_capture(&mut self, spectrum: &[Complex32x16]) {
        self.capture.advance(1)[0] = compute_phasors(spectrum);
        self.levels.push_capture(spectrum);
    }

    /// Adds the latest batch of frames to the sums of `lags`.
    pub fn accumulate_batch(&mut self, lags: Range<isize>) {
        let signals = [self.render.as_slice(), self.capture.as_slice()];
        let decay = FORGETTING_FACTOR.powi(self.batch_frames as i32);
        self.correlation
            .add(lags, signals, self.batch_frames, decay);
    }

    /// Returns the whitened cross-spectrum at `lag` of the capture frame `age` frames ago.
    pub fn compute_cross_spectrum(&self, lag: usize, age: usize) -> Band {
        let mut cross_spectrum = Band::default();
        add_correlation(
            &mut cross_spectrum,
            &self.render.latest(lag + age + 1)[0].dequantize(),
            &self.capture.latest(age + 1)[0].dequantize(),
        );
        cross_spectrum
    }

    pub fn measure_causality_features(&self, lag: isize) -> CausalityFeatures {
        self.levels.measure_features(
            lag,
            &self.correlation,
            self.render.as_slice(),
            self.capture.as_slice(),
        )
    }

    pub fn clear_correlation(&mut self) {
        self.correlation.clear();
    }

    pub fn clear_levels(&mut self) {
        self.levels.clear();
    }
}
