//! The result of analyzing one block: the only data that passes from analysis to synthesis.

use crate::dsp::Fft;
use crate::echo::aec_state::state::SignalState;
use crate::echo::delay::estimate::DelayEstimate;
use crate::echo::linear::output::LinearOutput;
use crate::echo::suppress::bands::BIN_VECTORS;
use crate::kernel::Complex32x16;

#[derive(Clone)]
pub struct AnalyzedFrame {
    /// The capture spectrum, without DC.
    pub capture: Vec<Complex32x16>,
    /// The spectrum of the newest render frame up to 8 kHz, downmixed and not aligned.
    pub render: [Complex32x16; BIN_VECTORS],
    pub linear: LinearOutput,
    pub delay: DelayEstimate,
    pub state: SignalState,
    pub input: InputLevels,
    /// Whether the caller froze adaptation, because the render signal may hold near-end speech.
    pub is_frozen: bool,
}

/// Levels of the newest block of both signals, as the caller passed them.
#[derive(Clone, Copy, Default)]
pub struct InputLevels {
    pub capture_peak: f32,
    pub capture_energy: f32,
    pub render_energy: f32,
    /// The inner product of the two blocks.
    pub cross_energy: f32,
    pub is_render_active: bool,
    /// The fraction of render samples that are exactly zero. A quantized faint signal counts as all zeros.
    pub render_zero_ratio: f32,
}

impl AnalyzedFrame {
    pub fn new(block_size: usize) -> Self {
        Self {
            capture: vec![Complex32x16::default(); Fft::count_vectors(block_size)],
            render: Default::default(),
            linear: LinearOutput::new(block_size),
            delay: DelayEstimate::default(),
            state: SignalState::default(),
            input: InputLevels::default(),
            is_frozen: false,
        }
    }

    /// With a headset there is no echo to suppress, and a mask could only distort.
    pub fn may_hold_echo(&self) -> bool {
        self.delay.is_echo_possible
            && (self.state.echo_presence > 0.0 || self.delay.is_echo_suspected)
    }
}
