//! Correlates the amplitude modulation of the output with that of the render signal. It needs a second
//! of audio, but also detects an echo whose spectrum is smeared, and the loudest frames dominate it.

use crate::dsp::DelayLine;
use crate::echo::block::BLOCKS_PER_SECOND;
use crate::echo::render::delay_buffer::MAX_DELAY_BLOCKS;
use crate::kernel::level::energy;
use crate::kernel::smooth;
use crate::kernel::vector::dot;

/// The recent frame amplitudes of one signal, less their mean over 100 ms.
struct Modulation {
    mean: f32,
    history: DelayLine,
}

impl Modulation {
    fn new(frame_count: usize) -> Self {
        Self {
            mean: 0.0,
            history: DelayLine::new(frame_count),
        }
    }

    fn push_energy(&mut self, energy: f32) {
        self.mean = smooth(self.mean, energy.sqrt(), 0.1);
        // The offset keeps the products out of the subnormal range.
        self.history
            .extend(&[(energy.sqrt() - self.mean + 1e-6) - 1e-6]);
    }
}

pub struct AmplitudeCorrelator {
    render: Modulation,
    output: Modulation,
}

impl AmplitudeCorrelator {
    pub fn new() -> Self {
        Self {
            render: Modulation::new(MAX_DELAY_BLOCKS + BLOCKS_PER_SECOND),
            output: Modulation::new(BLOCKS_PER_SECOND),
        }
    }

    pub fn push_frame(&mut self, render_energy: f32, output_energy: f32) {
        self.render.push_energy(render_energy);
        self.output.push_energy(output_energy);
    }

    /// Returns the correlation coefficient at `lag` over the last second.
    pub fn correlate(&self, lag: usize) -> f32 {
        let output = self.output.history.as_slice();
        let render = &self
            .render
            .history
            .latest(lag.min(MAX_DELAY_BLOCKS) + output.len())[..output.len()];
        dot(render, output) / (energy(render).sqrt() * energy(output).sqrt() + 1e-20)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn correlates_only_at_the_echo_lag() {
        let mut rng = fastrand::Rng::with_seed(1);
        let energies: Vec<_> = (0..300).map(|_| rng.f32()).collect();
        let mut correlator = AmplitudeCorrelator::new();
        for (render, echo) in energies[30..].iter().zip(&energies) {
            correlator.push_frame(*render, 0.01 * echo);
        }
        assert!(correlator.correlate(30) > 0.99);
        assert!(correlator.correlate(10).abs() < 0.3);
    }
}
