//! Fits a [`System`] to zero-mean signals: selects its order, runs the adaptive filter, and refines the result by least
//! squares.

use std::borrow::Cow;
use std::ops::Range;

use super::least_squares::{SolverOptions, minimize_error};
use super::pair::SignalPair;
use super::signal::{add_constant, as_slices, offset_signal};
use super::{Options, Reproduction, Response, System, order_selection};
use crate::adapt::Method;
use crate::kernel::vector::add_scaled;
use crate::metrics::{
    compute_centered_energy, compute_error_energy, difference, energy, mean, ratio_db,
};
use crate::{Error, Result};

/// The Kalman filter makes further passes over a short signal until it has processed this number of samples.
const CONVERGENCE_SAMPLES: usize = 1_000_000;
const MAX_PASS_COUNT: usize = 40;
/// The number of refinement rounds is limited so that they process at most this number of samples in total.
const MAX_REFINEMENT_SAMPLES: usize = 2_000_000;
const MAX_ROUND_COUNT: usize = 6;
const ITERATIONS_PER_ROUND: usize = 8;
const JOINT_ITERATIONS_PER_INPUT: usize = 50;
/// Two matches that differ by less are equivalent.
const MATCH_TOLERANCE_DB: f64 = 1.0;
/// Above this match, the noise is low enough to identify the weakest bands of the input.
const HIGH_SNR_MATCH_DB: f64 = 30.0;
/// A time-invariant filter with this match needs no alternative.
pub const EXACT_MATCH_DB: f64 = 50.0;

struct Problem<'a> {
    inputs: &'a [&'a [f32]],
    target: &'a [f32],
    /// The range of the target in which every input is defined.
    overlap: Range<usize>,
    /// The energy of the target about its mean in `overlap`.
    target_energy: f64,
}

/// A model, and its output.
struct Estimate {
    system: System,
    output: Vec<f32>,
    match_db: f64,
}

struct AdaptiveOutputs {
    first_pass: Vec<f32>,
    /// `None` if there was no second pass, or if it was worse than the first.
    second_pass: Option<Vec<f32>>,
}

pub fn fit_system(inputs: &[&[f32]], target: &[f32], options: Options) -> Result<Reproduction> {
    let responses = order_selection::select_responses(inputs, target, options);
    let problem = Problem::new(inputs, target, &responses)?;
    let mut system = System {
        responses,
        offsets: vec![0.0; inputs.len()],
        bias: 0.0,
    };
    let adaptive = problem.estimate_filters(&mut system, options.method)?;
    let output = Response::sum_outputs(&system.responses, inputs, target.len());
    let mut estimate = problem.fit_offsets(system, output);
    if options.method.is_none() {
        for _ in 0..(MAX_REFINEMENT_SAMPLES / problem.overlap.len()).clamp(1, MAX_ROUND_COUNT) {
            let Some(refined) = problem.refine_estimate(&estimate) else {
                break;
            };
            estimate = refined;
        }
    }

    let adaptive_output = (adaptive.second_pass.as_ref()).unwrap_or(&adaptive.first_pass);
    let adaptive_match_db = problem.compute_match_db(adaptive_output);
    let tracked = estimate.match_db < EXACT_MATCH_DB
        && adaptive_match_db > estimate.match_db + MATCH_TOLERANCE_DB;
    if tracked {
        estimate.output.copy_from_slice(adaptive_output);
        estimate.match_db = adaptive_match_db;
    }
    Ok(Reproduction {
        response: estimate.system.responses[0].clone(),
        system: estimate.system,
        copy: estimate.output,
        tracked,
        match_db: estimate.match_db,
        a_priori_output: adaptive.first_pass,
    })
}

impl<'a> Problem<'a> {
    fn new(inputs: &'a [&'a [f32]], target: &'a [f32], responses: &[Response]) -> Result<Self> {
        let mut overlap = 0..target.len();
        for (input, response) in inputs.iter().zip(responses) {
            let range = SignalPair { input, target }.get_overlap(response.delay);
            overlap = overlap.start.max(range.start)..overlap.end.min(range.end);
        }
        if overlap.is_empty() {
            return Err(Error::Invalid(format!(
                "at a delay of {} samples the signals do not overlap",
                responses[0].delay
            )));
        }
        Ok(Self {
            inputs,
            target,
            target_energy: compute_centered_energy(&target[overlap.clone()]),
            overlap,
        })
    }

    fn compute_match_db(&self, output: &[f32]) -> f64 {
        let range = self.overlap.clone();
        let error_energy = compute_error_energy(&self.target[range.clone()], &output[range]);
        ratio_db(self.target_energy, error_energy)
    }

    /// Estimates the filters of `system`, and returns the output of the adaptive filters.
    fn estimate_filters(
        &self,
        system: &mut System,
        method: Option<Method>,
    ) -> Result<AdaptiveOutputs> {
        // The target has zero mean as a whole, but not in a partial overlap.
        let mut bias = 0.0;
        let mut target = Cow::Borrowed(self.target);
        if self.overlap.len() < target.len() {
            bias = mean(&target[self.overlap.clone()]);
            add_constant(target.to_mut(), -bias);
        }
        let responses = &mut system.responses;
        if self.inputs.len() > 1 {
            let options = SolverOptions {
                max_iterations: JOINT_ITERATIONS_PER_INPUT * self.inputs.len(),
                dynamic_range_db: EXACT_MATCH_DB,
                ..SolverOptions::default()
            };
            let range = self.overlap.clone();
            minimize_error(responses, self.inputs, &target, range, options);
        }
        let mut outputs = self.run_adaptive_filters(responses, &target, method)?;
        for output in outputs
            .second_pass
            .iter_mut()
            .chain([&mut outputs.first_pass])
        {
            add_constant(output, bias);
        }
        Ok(outputs)
    }

    /// Runs an adaptive filter for each input in turn, on `target` minus the outputs of the other inputs. Its final
    /// taps replace those of `responses`, unless the least-squares solution is preferable.
    fn run_adaptive_filters(
        &self,
        responses: &mut [Response],
        target: &[f32],
        method: Option<Method>,
    ) -> Result<AdaptiveOutputs> {
        let range = self.overlap.clone();
        let has_several_inputs = self.inputs.len() > 1;
        // The Kalman filter is better in noise, because it gives noisy intervals less weight. Correlated inputs can
        // only be fitted jointly.
        let keeps_least_squares =
            method.is_none() && (has_several_inputs || self.has_high_snr(&responses[0], target));
        let mut passes = vec![vec![0.0; target.len()]];
        if method.is_none() {
            passes.push(vec![0.0; target.len()]);
        }
        let mut scratch = vec![0.0; range.len()];
        let mut residual = Cow::Borrowed(target);
        if has_several_inputs {
            let output = Response::sum_outputs(responses, self.inputs, target.len());
            residual = difference(target, &output).into();
        }
        for (index, (response, input)) in responses.iter_mut().zip(self.inputs).enumerate() {
            if has_several_inputs {
                add_scaled(residual.to_mut(), 1.0, &response.apply(input, target.len()));
            }
            let pair = SignalPair {
                input,
                target: &residual,
            };
            let mut filter = method
                .unwrap_or(Method::Block { step_size: None })
                .build(response.taps.columns())?;
            for pass in &mut passes {
                let sum = &mut pass[range.clone()];
                if index == 0 {
                    pair.run_filter(&mut *filter, response, range.clone(), sum)?;
                } else {
                    pair.run_filter(&mut *filter, response, range.clone(), &mut scratch)?;
                    add_scaled(sum, 1.0, &scratch);
                }
            }
            if !keeps_least_squares {
                if method.is_none() {
                    filter.assume_time_invariance();
                    for _ in 0..(CONVERGENCE_SAMPLES / range.len()).clamp(1, MAX_PASS_COUNT) {
                        pair.run_filter(&mut *filter, response, range.clone(), &mut scratch)?;
                    }
                }
                response.taps = filter.taps();
            }
            if index + 1 < self.inputs.len() {
                let output = response.apply(input, target.len());
                add_scaled(residual.to_mut(), -1.0, &output);
            }
        }
        let first_pass = passes.remove(0);
        let second_pass = passes.pop().filter(|second_pass| {
            compute_error_energy(target, second_pass) <= compute_error_energy(target, &first_pass)
        });
        Ok(AdaptiveOutputs {
            first_pass,
            second_pass,
        })
    }

    /// Whether `response` of the only input already matches `target` to [`HIGH_SNR_MATCH_DB`].
    fn has_high_snr(&self, response: &Response, target: &[f32]) -> bool {
        let range = self.overlap.clone();
        let output = response.apply(self.inputs[0], target.len());
        let error_energy = compute_error_energy(&target[range.clone()], &output[range]);
        ratio_db(self.target_energy, error_energy) > HIGH_SNR_MATCH_DB
    }

    /// Fits the offset of each input and the bias. `output` is the output of `system` without its bias.
    ///
    /// An offset is the input's level before its first sample, so it shows only in the transient at the start.
    fn fit_offsets(&self, mut system: System, mut output: Vec<f32>) -> Estimate {
        let overlap = self.overlap.clone();
        let compute_mean_error = |output: &[f32]| {
            f64::from(mean(&self.target[overlap.clone()]))
                - f64::from(mean(&output[overlap.clone()]))
        };
        let channels = system.responses.iter().zip(&mut system.offsets);
        for ((response, offset), input) in channels.zip(self.inputs) {
            // Least-squares regression of the error on the transient of the step response.
            let step = response.compute_step_response();
            let dc_gain = step[step.len() - 1];
            let mean_error = compute_mean_error(&output);
            let elapsed = (overlap.start as i64 - response.delay) as usize;
            let mut sum = 0.0;
            let mut sum_of_squares = 0.0;
            let mut correlation = 0.0;
            for (n, value) in overlap.clone().zip(step.iter().skip(elapsed)) {
                let transient = value - dc_gain;
                sum += transient;
                sum_of_squares += transient * transient;
                correlation += transient * (f64::from(self.target[n] - output[n]) - mean_error);
            }
            let transient_energy = sum_of_squares - sum * sum / overlap.len() as f64;
            // A transient at the level of the rounding error carries no information.
            let regularization = 1e-6 * energy(response.taps.as_slice()) + f64::MIN_POSITIVE;
            let max_offset = 0.5 * (energy(input) / input.len() as f64).sqrt();
            let new_offset = (*offset - correlation / (transient_energy + regularization))
                .clamp(-max_offset, max_offset);
            response.add_pulse_response(*offset - new_offset, input.len(), &mut output);
            *offset = new_offset;
        }
        system.bias = compute_mean_error(&output);
        add_constant(&mut output, system.bias as f32);
        Estimate {
            system,
            match_db: self.compute_match_db(&output),
            output,
        }
    }

    /// Takes the filters closer to the least-squares solution. At a high SNR the Kalman filter stops short of it,
    /// because spectral leakage from the strong bands of the input masks the error in the weak ones.
    ///
    /// Returns `None` if the SNR is low, or if the result is worse.
    fn refine_estimate(&self, estimate: &Estimate) -> Option<Estimate> {
        // The first samples may depend on input from before the start of the recording.
        let tap_count = estimate.system.responses[0].taps.columns();
        let range = (self.overlap.start + tap_count).min(self.overlap.end)..self.overlap.end;
        if estimate.match_db < HIGH_SNR_MATCH_DB && range.len() > 100 {
            return None;
        }
        let mut system = estimate.system.clone();
        let inputs: Vec<_> = self
            .inputs
            .iter()
            .zip(&system.offsets)
            .map(|(input, offset)| offset_signal(input, -offset as f32))
            .collect();
        let inputs = as_slices(&inputs);
        let target = offset_signal(self.target, -system.bias as f32);
        let options = SolverOptions {
            max_iterations: ITERATIONS_PER_ROUND,
            dynamic_range_db: estimate.match_db,
            ..SolverOptions::default()
        };
        minimize_error(&mut system.responses, &inputs, &target, range, options);
        let output = Response::sum_outputs(&system.responses, &inputs, target.len());
        // The weak bands hardly affect the match, so it is only required to be no worse.
        Some(self.fit_offsets(system, output))
            .filter(|refined| refined.match_db >= estimate.match_db - MATCH_TOLERANCE_DB)
    }
}
