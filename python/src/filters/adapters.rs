//! Gives the linear combiner and the predictor the interface of the FIR filters.

use adaline::adapt::{Adaline, AdaptiveFilter, Sample};
use adaline::predict::Predictor;
use adaline::{Result, Weights};

/// Forwards the methods that the wrapped type has under the same names.
macro_rules! forward_state_methods {
    () => {
        fn is_frozen(&self) -> bool {
            self.0.is_frozen()
        }

        fn set_frozen(&mut self, is_frozen: bool) {
            self.0.set_frozen(is_frozen);
        }

        fn reset(&mut self) {
            self.0.reset();
        }

        fn save_state(&self) -> Vec<u8> {
            self.0.save_state()
        }

        fn restore_state(&mut self, state: &[u8]) -> Result<()> {
            self.0.restore_state(state)
        }
    };
}

/// Its input is a row-major matrix with one input vector per output.
pub struct CombinerAdapter<T: Sample>(pub Adaline<T>);

impl<T: Sample> AdaptiveFilter<T> for CombinerAdapter<T> {
    fn process(&mut self, input: &[T], desired: &[T], output: &mut [T]) -> Result<()> {
        let rows = input.chunks(self.0.weights().columns());
        for ((row, &desired), output) in rows.zip(desired).zip(output) {
            *output = self.0.adapt(row, desired)?;
        }
        Ok(())
    }

    fn taps(&self) -> Weights<T> {
        self.0.weights().clone()
    }

    fn set_taps(&mut self, taps: &[T]) -> Result<()> {
        self.0.set_weights(taps)
    }

    forward_state_methods!();
}

/// Its desired signal is its input.
pub struct PredictorAdapter(pub Predictor);

impl AdaptiveFilter for PredictorAdapter {
    fn process(&mut self, input: &[f32], _desired: &[f32], output: &mut [f32]) -> Result<()> {
        self.0.process(input, output)
    }

    fn taps(&self) -> Weights {
        self.0.taps()
    }

    fn set_taps(&mut self, taps: &[f32]) -> Result<()> {
        self.0.set_taps(taps)
    }

    forward_state_methods!();
}
