//! The echo paths in use, and the tracking of their delays from block to block.

use crate::echo::delay::lock_state::LOCK_CONFIRMATIONS;
use crate::echo::level::{SIGNIFICANT_RANGE_DB, db_to_power};
use crate::echo::linear::convergence::ConvergenceState;
use crate::echo::linear::output::LinearOutput;
use crate::echo::path::delay::{EchoPathDelay, MAX_PATHS};
use crate::echo::path::verifier::PathVerifier;
use crate::echo::render::delay_buffer::RenderDelayBuffer;
use crate::kernel::smooth;

pub struct PathSet {
    /// In the order in which they were found.
    paths: Vec<EchoPathDelay>,
    /// Converged blocks since the first path was started, and its mean drift over them, with
    /// weights that grow linearly in time.
    converged_blocks: u32,
    mean_drift: f64,
}

impl PathSet {
    pub fn new() -> Self {
        Self {
            paths: Vec::with_capacity(MAX_PATHS),
            converged_blocks: 0,
            mean_drift: 0.0,
        }
    }

    pub fn as_slice(&self) -> &[EchoPathDelay] {
        &self.paths
    }

    pub fn first(&self) -> Option<EchoPathDelay> {
        self.paths.first().copied()
    }

    /// Whether the filter has been converged long enough for its drift estimate to be reliable.
    pub fn has_converged(&self) -> bool {
        self.converged_blocks >= LOCK_CONFIRMATIONS
    }

    /// Returns the shortest read delay, or zero if there is no path.
    pub fn find_min_read_delay(&self) -> f64 {
        self.paths
            .iter()
            .map(|path| path.read_delay)
            .reduce(f64::min)
            .unwrap_or(0.0)
    }

    pub fn clear(&mut self) {
        self.paths.clear();
    }

    /// Replaces all paths by `path`.
    pub fn restart(&mut self, path: EchoPathDelay) {
        self.paths.clear();
        self.paths.push(path);
        self.converged_blocks = 0;
    }

    /// Adds another loudspeaker on the clock of the first, and returns its index, unless the set is full.
    pub fn add_path(&mut self, echo_delay: f64, render: &RenderDelayBuffer) -> Option<usize> {
        let first = self.first().filter(|_| self.paths.len() < MAX_PATHS)?;
        self.paths.push(EchoPathDelay {
            energy: first.energy,
            ..EchoPathDelay::new(echo_delay, first.drift, render)
        });
        Some(self.paths.len() - 1)
    }

    pub fn advance(&mut self, block_size: usize) {
        for path in &mut self.paths {
            path.advance(block_size);
        }
    }

    /// Adds `delta_samples` to the delay of every path.
    pub fn shift_delays(&mut self, delta_samples: f64) {
        for path in &mut self.paths {
            path.read_delay += delta_samples;
        }
    }

    /// Corrects the delay and drift of each path from the filter's timing error.
    pub fn track_delays(&mut self, output: &LinearOutput, render: &RenderDelayBuffer) {
        for (path, measurement) in self.paths.iter_mut().zip(output.paths) {
            path.energy = smooth(path.energy, measurement.energy, 0.01);
            if path.read_delay < render.min_fractional_delay() {
                // Without interpolation, a correction has no measurable effect.
                path.drift = 0.0;
                continue;
            }
            let correction = path
                .drift_estimator
                .update(measurement.timing_error, path.drift);
            let delta_samples = correction.delay_blocks * render.block_size() as f64;
            path.drift = correction.drift;
            path.read_delay += delta_samples;
            path.accumulated_drift += delta_samples;
        }
        if let (ConvergenceState::Converged, Some(first)) = (output.convergence, self.paths.first())
        {
            self.converged_blocks = self.converged_blocks.saturating_add(1);
            self.mean_drift +=
                (first.drift - self.mean_drift) * 2.0 / (f64::from(self.converged_blocks) + 1.0);
        }
    }

    /// Starts a render pause, through which the mean drift predicts better than the latest.
    pub fn pause(&mut self) {
        if self.has_converged()
            && let Some(first) = self.paths.first_mut()
        {
            first.drift = self.mean_drift;
        }
    }

    /// Updates each direct sound from the filter weights. Removes a path that has faded or that
    /// duplicates a stronger one, and returns its index.
    pub fn prune(&mut self, verifier: &mut impl PathVerifier, block_size: usize) -> Option<usize> {
        for (index, path) in self.paths.iter_mut().enumerate() {
            path.direct_offset = verifier.find_direct_offset(index);
        }
        let is_redundant = |path: &EchoPathDelay| {
            self.paths.iter().any(|other| {
                let is_duplicate =
                    (other.echo_delay() - path.echo_delay()).abs() < block_size as f64;
                path.energy
                    < other.energy
                        * if is_duplicate {
                            1.0
                        } else {
                            db_to_power(-SIGNIFICANT_RANGE_DB)
                        }
            })
        };
        let index = self.paths.iter().position(is_redundant)?;
        self.paths.remove(index);
        Some(index)
    }
}
