//! The result of the linear stage for one frame.

use crate::dsp::Fft;
use crate::echo::linear::convergence::ConvergenceState;
use crate::echo::path::delay::MAX_PATHS;
use crate::echo::path::drift::TimingError;
use crate::kernel::{Complex32x16, F32x16};

#[derive(Clone)]
pub struct LinearOutput {
    /// The capture spectrum less the combined echo estimate.
    pub error: Vec<Complex32x16>,
    /// The capture spectrum less the main filter's estimate.
    pub main_error: Vec<Complex32x16>,
    /// The residual echo PSD that the filters' state covariance predicts.
    pub residual_psd: Vec<F32x16>,
    pub convergence: ConvergenceState,
    /// Valid unless `convergence` is `Inactive`.
    pub paths: [PathMeasurement; MAX_PATHS],
}

#[derive(Clone, Copy, Default)]
pub struct PathMeasurement {
    pub timing_error: TimingError,
    /// Energy of the path's echo estimate.
    pub energy: f32,
}

impl LinearOutput {
    pub fn new(block_size: usize) -> Self {
        let vector_count = Fft::count_vectors(block_size);
        Self {
            error: vec![Complex32x16::default(); vector_count],
            main_error: vec![Complex32x16::default(); vector_count],
            residual_psd: vec![F32x16::default(); vector_count],
            convergence: ConvergenceState::Inactive,
            paths: Default::default(),
        }
    }

    /// Replaces the combined echo estimate by zero.
    pub fn discard_estimate(&mut self, capture: &[Complex32x16]) {
        self.error.copy_from_slice(capture);
        self.residual_psd.fill(F32x16::default());
    }
}
