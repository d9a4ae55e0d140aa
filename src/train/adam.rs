//! Kingma and Ba's Adam optimizer, with decoupled weight decay (AdamW).

use crate::Weights;
use crate::kernel::{flush_to_zero, vectorized};

/// The optimizer's settings and state. A checkpoint needs `moments` and `steps`.
#[derive(Clone, Debug)]
pub struct Adam {
    /// The step size α, which approximately bounds a parameter's change in one step.
    pub learning_rate: f32,
    /// The forgetting factor of the first moment.
    pub beta1: f32,
    /// The forgetting factor of the second moment.
    pub beta2: f32,
    /// Each step also multiplies the parameters by `1 − learning_rate × weight_decay`.
    pub weight_decay: f32,
    /// Two rows: the first and the second moment of each parameter's gradient.
    pub moments: Weights,
    /// The number of steps taken.
    pub steps: u64,
}

impl Adam {
    /// Creates an optimizer with the paper's β₁ and β₂, and no weight decay.
    pub fn new(parameter_count: usize, learning_rate: f32) -> Self {
        let moments = Weights::zeros(2, parameter_count);
        Self {
            learning_rate,
            beta1: 0.9,
            beta2: 0.999,
            weight_decay: 0.0,
            moments,
            steps: 0,
        }
    }

    /// Takes one step. Panics unless `parameters` and `gradients` have the length given to [`new`](Self::new).
    pub fn step(&mut self, parameters: &mut [f32], gradients: &[f32]) {
        /// Prevents division by zero for a parameter without a gradient.
        const EPSILON: f32 = 1e-8;
        /// Keeps the second moment from decaying to a denormal number.
        const MIN_SECOND_MOMENT: f32 = 1e-26;
        let count = self.moments.columns();
        assert_eq!((parameters.len(), gradients.len()), (count, count));
        self.steps += 1;
        // The moments start at zero, which biases them by these factors.
        let compute_bias = |decay: f32| (1.0 - f64::from(decay).powf(self.steps as f64)) as f32;
        let rate = self.learning_rate * compute_bias(self.beta2).sqrt() / compute_bias(self.beta1);
        let decay_factor = 1.0 - self.learning_rate * self.weight_decay;
        let mean_smoothing = 1.0 - self.beta1;
        let square_smoothing = 1.0 - self.beta2;
        let (means, squares) = self.moments.as_mut_slice().split_at_mut(count);
        let elements = parameters
            .iter_mut()
            .zip(gradients)
            .zip(means.iter_mut().zip(squares));
        vectorized!(
            |_| for ((parameter, gradient), (mean, square)) in elements {
                let gradient = flush_to_zero(*gradient);
                *mean = flush_to_zero(*mean + mean_smoothing * (gradient - *mean));
                *square += square_smoothing * (gradient * gradient + MIN_SECOND_MOMENT - *square);
                *parameter = flush_to_zero(
                    decay_factor * *parameter - rate * *mean / (square.sqrt() + EPSILON),
                );
            }
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_match_the_published_equations() {
        let mut adam = Adam::new(37, 0.01);
        let mut parameters = vec![1.0; 37];
        let mut expected = 1.0f64;
        let mut mean = 0.0;
        let mut square = 0.0;
        for step in 1..=50 {
            let gradient = f64::from(step).sin() + 0.3;
            adam.step(&mut parameters, &[gradient as f32; 37]);
            mean = 0.9 * mean + 0.1 * gradient;
            square = 0.999 * square + 0.001 * gradient * gradient;
            expected -= 0.01 * mean
                / (1.0 - 0.9f64.powi(step))
                / (square / (1.0 - 0.999f64.powi(step))).sqrt();
            assert!(
                parameters
                    .iter()
                    .all(|&parameter| (f64::from(parameter) - expected).abs() < 1e-5)
            );
        }
    }
}
