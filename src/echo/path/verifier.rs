//! The questions that the delay controller may ask of the linear filter.

use crate::echo::path::delay::EchoPathDelay;

/// How well filter weights explain the latest capture blocks at a candidate delay.
#[derive(Clone, Copy, Default)]
pub struct DelayScore {
    /// The best change of every delay near the requested one, in samples.
    pub delta_samples: f64,
    /// Mean phase coherence of the echo estimate and the capture signal, in [−1, 1].
    pub coherence: f32,
    /// Error energy divided by capture energy.
    pub error_ratio: f32,
}

#[derive(Clone, Copy, PartialEq)]
pub enum WeightSource {
    Adapted,
    Checkpoint,
    /// The checkpoint if the filter descends from it, and the adapted weights otherwise.
    LastVerified,
}

/// Read-only measurements of the linear filter. `&mut self` is for scratch buffers.
pub trait PathVerifier {
    /// Scores `source` with the delays of `paths` increased by about `delta_samples`.
    fn score_delay(
        &mut self,
        paths: &[EchoPathDelay],
        delta_samples: f64,
        source: WeightSource,
    ) -> DelayScore;

    /// Returns the coherence of the adapted weights at the current delays.
    fn measure_coherence(&mut self) -> f32;

    /// Whether the echo of path `index` is far outside the gain range that its filter can learn.
    fn is_gain_out_of_range(&mut self, index: usize, path: &EchoPathDelay) -> bool;

    /// Returns the position of the strongest tap of path `index`, in samples.
    fn find_direct_offset(&mut self, index: usize) -> f64;

    fn get_checkpoint_delay(&self) -> Option<EchoPathDelay>;
}
