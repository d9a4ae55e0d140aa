//! Winter and Widrow's Madaline Rule II (MRII), which corrects an error by the principle of minimal disturbance.
//!
//! In each layer, the units whose sums are nearest zero are flipped tentatively: singly, then in pairs, then in
//! triples. A flip is committed to the unit's weights only if it reduces the number of wrong outputs.

use fastrand::Rng;

use super::examples::{Targets, encode_bipolar};
use super::monitor::Monitor;
use super::{Examples, Progress, Report, Stop, StopReason};
use crate::kernel::vector::{add_scaled, dot};
use crate::network::{Layer, Madaline, Scaling, check_dimension, select_class};
use crate::{Error, Result, Weights};

/// The number of a layer's lowest-margin units that are tried.
const MAX_CANDIDATES: usize = 5;
/// The initial margin: a unit may flip if its sum is this near zero, and its sum then moves this far past zero.
const INITIAL_MARGIN: f32 = 1.0;
/// The initial NLMS step size of the output units.
const OUTPUT_STEP_SIZE: f32 = 0.15;
/// The default total number of example presentations, over 5 to 300 epochs.
const DEFAULT_PRESENTATIONS: usize = 100_000;
const MAX_UNITS: usize = 4096;

/// Trains a [`Madaline`] classifier by Madaline Rule II.
#[doc(alias = "MRII")]
#[derive(Clone, Debug)]
pub struct RuleTwo {
    /// The unit count of each hidden layer, from 1 to 4,096.
    pub hidden: Vec<usize>,
    /// The stopping criteria. The default is a misclassification rate of 0. [`Stop::gradient`] is ignored.
    pub stop: Stop,
    /// The maximum number of restarts while [`Stop::error`] is not reached. `None` is 1,000 divided by the row count,
    /// at most 100, or 0 with `start`.
    pub restarts: Option<usize>,
    /// The initial model, which overrides `hidden`.
    pub start: Option<Madaline>,
    /// The random seed of the initial weights and the example order.
    pub seed: u64,
}

impl Default for RuleTwo {
    fn default() -> Self {
        Self {
            hidden: vec![64],
            stop: Stop::default(),
            restarts: None,
            start: None,
            seed: 0,
        }
    }
}

impl RuleTwo {
    /// Trains, calling `progress` after each epoch, and returns the weights with the lowest misclassification rate.
    /// Fails for regression targets.
    pub fn train(
        &self,
        examples: &Examples,
        mut progress: impl FnMut(Progress),
    ) -> Result<(Madaline, Report)> {
        self.fit(examples, &mut progress)
    }

    fn fit(
        &self,
        examples: &Examples,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<(Madaline, Report)> {
        let Targets::Classes { labels, count } = &examples.targets else {
            return Err(Error::Invalid(
                "a Madaline learns classes, not values; use adaline or backprop for regression"
                    .into(),
            ));
        };
        if self
            .hidden
            .iter()
            .any(|units| !(1..=MAX_UNITS).contains(units))
        {
            return Err(Error::Invalid(format!(
                "a Madaline's layers must have from 1 to {MAX_UNITS} units"
            )));
        }
        let desired = encode_bipolar(labels, *count);
        let scaling = self.start.as_ref().map_or_else(
            || Scaling::standardize(&examples.inputs),
            |start| start.scaling.clone(),
        );
        check_dimension("inputs", examples.inputs.columns(), scaling.scales.len())?;
        if let Some(last) = self.start.as_ref().and_then(|start| start.layers.last()) {
            check_dimension("outputs", desired.columns(), last.biases.len())?;
        }
        let training_set = TrainingSet {
            inputs: scaling.apply_to_matrix(&examples.inputs),
            desired,
            labels,
        };
        let max_restarts = self.restarts.unwrap_or(if self.start.is_some() {
            0
        } else {
            (1000 / labels.len()).min(100)
        });
        let mut rng = Rng::with_seed(self.seed);
        let mut train_once = |start: Option<Madaline>| {
            let madaline = start.unwrap_or_else(|| {
                self.create_random_model(scaling.clone(), training_set.desired.columns(), &mut rng)
            });
            training_set.run_epochs(Adapter::new(madaline), self.stop, &mut rng, progress)
        };
        let get_min_error = |report: &Report| report.errors.iter().copied().fold(1.0, f64::min);
        let mut best = train_once(self.start.clone());
        for restarts in 1..=max_restarts {
            if best.1.stopped_by == StopReason::Error {
                break;
            }
            let next = train_once(None);
            if get_min_error(&next.1) < get_min_error(&best.1) {
                best = next;
            }
            best.1.restarts = restarts;
        }
        Ok(best)
    }

    /// Random weights that give each unit's sum a standard deviation of about 1.
    fn create_random_model(&self, scaling: Scaling, outputs: usize, rng: &mut Rng) -> Madaline {
        let widths = [&[scaling.scales.len()], &self.hidden[..], &[outputs]].concat();
        let layers = widths.windows(2).map(|pair| {
            let mut weight = || (2.0 * rng.f32() - 1.0) * (3.0 / (pair[0] + 1) as f32).sqrt();
            Layer {
                weights: Weights::from_fn(pair[1], pair[0], |_, _| weight()),
                biases: (0..pair[1]).map(|_| weight()).collect(),
            }
        });
        Madaline {
            layers: layers.collect(),
            scaling,
        }
    }
}

/// The examples, scaled, with ±1 for each output.
struct TrainingSet<'a> {
    inputs: Weights,
    desired: Weights,
    labels: &'a [usize],
}

impl TrainingSet<'_> {
    fn run_epochs(
        &self,
        mut adapter: Adapter,
        stop: Stop,
        rng: &mut Rng,
        progress: &mut dyn FnMut(Progress),
    ) -> (Madaline, Report) {
        let rows = self.labels.len();
        let epochs = stop
            .epochs
            .unwrap_or((DEFAULT_PRESENTATIONS / rows).clamp(5, 300));
        let mut monitor = Monitor::new(
            Stop {
                error: stop.error.or(Some(0.0)),
                ..stop
            },
            epochs,
            progress,
        );
        let mut order = Vec::from_iter(0..rows);
        let mut min_error_count = usize::MAX;
        let mut best_model = adapter.madaline.clone();
        let mut presentation_count = 0;
        loop {
            let error_count = (0..rows)
                .filter(|&row| {
                    select_class(adapter.compute_outputs(self.inputs.row(row))) != self.labels[row]
                })
                .count();
            if error_count < min_error_count {
                min_error_count = error_count;
                best_model = adapter.madaline.clone();
            }
            if let Some(reason) = monitor.record(error_count as f64 / rows as f64, f64::NAN) {
                return (best_model, monitor.into_report(reason, None));
            }
            rng.shuffle(&mut order);
            for &row in &order {
                let remaining_ratio =
                    1.0 - presentation_count as f32 / (epochs as f32 * rows as f32);
                adapter.adapt(self.inputs.row(row), self.desired.row(row), remaining_ratio);
                presentation_count += 1usize;
            }
        }
    }
}

struct Adapter {
    madaline: Madaline,
    sums: Vec<Vec<f32>>,
    signs: Vec<Vec<f32>>,
    /// Sets of up to three candidate ranks: smaller sets first, and lower margins first within each size.
    trials: Vec<Vec<usize>>,
    /// The units that may flip, in ascending order of margin.
    candidates: Vec<usize>,
}

impl Adapter {
    fn new(madaline: Madaline) -> Self {
        let list_members = |set: u32| {
            (0..MAX_CANDIDATES)
                .filter(|rank| set >> rank & 1 == 1)
                .collect()
        };
        let mut trials: Vec<Vec<usize>> = (1..1 << MAX_CANDIDATES).map(list_members).collect();
        trials.retain(|ranks| ranks.len() <= 3);
        trials.sort_by_key(Vec::len);
        Self {
            sums: madaline.create_buffers(),
            signs: madaline.create_buffers(),
            madaline,
            trials,
            candidates: Vec::new(),
        }
    }

    /// Runs the forward pass, and returns the last layer's sums.
    fn compute_outputs(&mut self, input: &[f32]) -> &[f32] {
        self.madaline
            .forward(0, input, &mut self.sums, &mut self.signs);
        &self.sums[self.sums.len() - 1]
    }

    fn count_wrong_outputs(&self, desired: &[f32]) -> usize {
        self.sums[self.sums.len() - 1]
            .iter()
            .zip(desired)
            .filter(|(sum, desired)| *sum * *desired <= 0.0)
            .count()
    }

    /// Adapts to one example. `remaining_ratio` falls from 1 to 0 during training, and anneals the margin and the step
    /// size.
    fn adapt(&mut self, input: &[f32], desired: &[f32], remaining_ratio: f32) {
        self.compute_outputs(input);
        let last = self.sums.len() - 1;
        for layer in 0..last {
            self.adapt_hidden_layer(
                layer,
                input,
                desired,
                INITIAL_MARGIN * remaining_ratio * remaining_ratio,
            );
        }
        for (unit, &desired) in desired.iter().enumerate() {
            let sum = self.sums[last][unit];
            if sum * desired < 1.0 {
                self.adjust_sum(
                    last,
                    unit,
                    input,
                    OUTPUT_STEP_SIZE * remaining_ratio * (desired - sum),
                );
            }
        }
    }

    fn adapt_hidden_layer(&mut self, layer: usize, input: &[f32], desired: &[f32], margin: f32) {
        let mut error_count = self.count_wrong_outputs(desired);
        if error_count == 0 {
            return;
        }
        self.choose_candidates(layer, margin);
        for trial in 0..self.trials.len() {
            if self.trials[trial]
                .iter()
                .any(|&rank| rank >= self.candidates.len())
            {
                continue;
            }
            self.flip_signs(layer, trial);
            self.madaline
                .forward(layer + 1, input, &mut self.sums, &mut self.signs);
            if self.count_wrong_outputs(desired) >= error_count {
                self.flip_signs(layer, trial);
                continue;
            }
            for member in 0..self.trials[trial].len() {
                let unit = self.candidates[self.trials[trial][member]];
                self.adjust_sum(
                    layer,
                    unit,
                    input,
                    margin * self.signs[layer][unit] - self.sums[layer][unit],
                );
            }
            error_count = self.count_wrong_outputs(desired);
            if error_count == 0 {
                return;
            }
        }
        self.madaline
            .forward(layer + 1, input, &mut self.sums, &mut self.signs);
    }

    fn choose_candidates(&mut self, layer: usize, margin: f32) {
        let sums = &self.sums[layer];
        self.candidates.clear();
        for unit in (0..sums.len()).filter(|&unit| sums[unit].abs() < margin) {
            let rank = self
                .candidates
                .partition_point(|&other| sums[other].abs() <= sums[unit].abs());
            self.candidates.insert(rank, unit);
            self.candidates.truncate(MAX_CANDIDATES);
        }
    }

    fn flip_signs(&mut self, layer: usize, trial: usize) {
        self.trials[trial]
            .iter()
            .for_each(|&rank| self.signs[layer][self.candidates[rank]] *= -1.0);
    }

    /// Adds `change` to a unit's sum for this example, by the weight update of minimum norm.
    fn adjust_sum(&mut self, layer: usize, unit: usize, input: &[f32], change: f32) {
        let input = if layer == 0 {
            input
        } else {
            &self.signs[layer - 1]
        };
        let gain = change / (1.0 + dot(input, input));
        add_scaled(
            self.madaline.layers[layer].weights.row_mut(unit),
            gain,
            input,
        );
        self.madaline.layers[layer].biases[unit] += gain;
        self.sums[layer][unit] += change;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The hidden units that are updated when all have the positive `sums` and the output must become −1.
    fn find_updated_units(
        sums: [f32; 4],
        output_weights: [f32; 4],
        output_bias: f32,
    ) -> Vec<usize> {
        let hidden = Layer {
            weights: Weights::zeros(4, 1),
            biases: sums.into(),
        };
        let output = Layer {
            weights: Weights::from_row(&output_weights),
            biases: vec![output_bias],
        };
        let mut adapter = Adapter::new(Madaline {
            scaling: Scaling::identity(1),
            layers: vec![hidden, output],
        });
        adapter.adapt(&[1.0], &[-1.0], 1.0);
        (0..4)
            .filter(|&unit| adapter.madaline.layers[0].biases[unit] != sums[unit])
            .collect()
    }

    #[test]
    fn updates_the_smallest_lowest_margin_set_that_corrects_the_output() {
        let sums = [0.4, 0.1, 0.3, 0.2];
        assert_eq!(find_updated_units(sums, [1.0; 4], -3.0), [1]);
        assert_eq!(find_updated_units(sums, [3.0, 1.0, 1.0, 1.0], -3.0), [0]);
        assert_eq!(find_updated_units(sums, [1.0; 4], -1.0), [1, 3]);
        assert_eq!(find_updated_units(sums, [1.0; 4], 1.0), [1, 2, 3]);
        assert_eq!(find_updated_units(sums, [1.0; 4], 3.0), [0usize; 0]);
    }
}
