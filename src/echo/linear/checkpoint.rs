//! The first echo path as it was when it last cancelled. A wrong delay misadapts the filter before it
//! is detected, so the filter reverts to the checkpoint after a delay jump. It is also the saved state.

use crate::Weights;
use crate::adapt::PartitionedFir;
use crate::adapt::kalman::Path;
use crate::dsp::Fft;

use crate::echo::linear::direct_path::get_direct_partition;
use crate::echo::linear::filter::{MAIN_FILTER, PARTITION_COUNT, PathPrior};
use crate::echo::linear::nonlinearity::Nonlinearity;
use crate::echo::path::delay::EchoPathDelay;

pub struct EchoPathCheckpoint {
    /// `None` until the first checkpoint.
    pub delay: Option<EchoPathDelay>,
    /// One for each render channel.
    pub filters: Vec<Path>,
    pub nonlinearity: Nonlinearity,
    /// The power gain of the direct sound when the filter was started.
    pub initial_gain: f32,
}

impl EchoPathCheckpoint {
    pub fn new(channel_count: usize, fft: &Fft) -> Self {
        Self {
            delay: None,
            filters: vec![Path::new(PARTITION_COUNT, fft); channel_count],
            nonlinearity: Nonlinearity::default(),
            initial_gain: 0.0,
        }
    }

    /// Creates a checkpoint from one row of `taps` for each render channel.
    pub fn from_taps(
        taps: &Weights,
        delay: EchoPathDelay,
        initial_gain: f32,
        nonlinearity: Nonlinearity,
        fft: &mut Fft,
    ) -> Self {
        let prior = PathPrior {
            direct_gain: initial_gain,
            direct_partition: get_direct_partition(&delay, fft.block()),
        };
        let mut filters = vec![Path::new(PARTITION_COUNT, fft); taps.rows()];
        for (channel, path) in filters.iter_mut().enumerate() {
            // The filter has converged already, so its covariance starts at the floor.
            MAIN_FILTER.initialize_covariance(path, prior, MAIN_FILTER.covariance_floor);
            path.filter = PartitionedFir::from_taps(taps.row(channel), fft);
        }
        Self {
            delay: Some(delay),
            filters,
            nonlinearity,
            initial_gain,
        }
    }

    /// Returns the impulse response of each render channel as a row.
    pub fn to_taps(&self, fft: &mut Fft) -> Weights {
        let rows: Vec<_> = self
            .filters
            .iter()
            .map(|path| path.filter.taps(fft))
            .collect();
        Weights::from_fn(rows.len(), PARTITION_COUNT * fft.block(), |row, tap| {
            rows[row].as_slice()[tap]
        })
    }

    /// Adds `delta_samples` to the delay.
    pub fn shift_delay(&mut self, delta_samples: f64) {
        if let Some(delay) = &mut self.delay {
            delay.read_delay += delta_samples;
        }
    }
}
