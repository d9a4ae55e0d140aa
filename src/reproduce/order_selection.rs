//! Model order selection. Candidate filter lengths and delays are fitted by least squares, and compared by their error
//! energy times a penalty for the number of taps, similar to Akaike's information criterion.
//!
//! The search starts at the longest filter whose penalty is negligible, tries every longer one, and then shortens the
//! best filter while that costs nothing. Each fit starts from the best filter so far.

use std::ops::Range;

use super::least_squares::{SolverOptions, minimize_error};
use super::pair::SignalPair;
use super::{Options, Response};
use crate::Weights;
use crate::adapt::{Method, Rule};
use crate::dsp::copy_padded;
use crate::metrics::{energy, find_loudest_range};

const TAP_COUNTS: [usize; 8] = [4, 16, 64, 256, 1024, 4096, 16_384, 65_536];
/// RLS costs O(taps²) per sample.
const MAX_RLS_TAP_COUNT: usize = 256;
/// The candidates are fitted to the segment of this length in which the first input has the most energy.
const MAX_SEGMENT_SAMPLES: usize = 1 << 19;
const ITERATIONS_PER_INPUT: usize = 24;
/// A candidate replaces a simpler one only if its cost is below this fraction of the simpler one's.
const SIGNIFICANT_COST_RATIO: f64 = 0.99;
/// An error of −50 dB relative to the target is sufficient. Smaller differences reflect only the convergence rate.
const SUFFICIENT_ERROR_RATIO: f64 = 1e-5;

/// A model structure.
#[derive(Clone, PartialEq)]
struct Candidate {
    tap_count: usize,
    /// The delay of the first tap, for each input.
    delays: Vec<i64>,
}

impl Candidate {
    /// Returns responses of this structure. Their taps are copied from `initial` where it has them, and otherwise zero.
    fn create_responses(&self, initial: &[Response]) -> Vec<Response> {
        let create_response = |(index, &delay): (usize, &i64)| {
            let mut taps = Weights::zeros(1, self.tap_count);
            if let Some(source) = initial.get(index) {
                let start = delay - source.delay;
                copy_padded(source.taps.as_slice(), start, taps.as_mut_slice());
            }
            Response { taps, delay }
        };
        let delays = self.delays.iter().enumerate();
        delays.map(create_response).collect()
    }
}

struct Search<'a> {
    inputs: &'a [&'a [f32]],
    target: &'a [f32],
    segment: Range<usize>,
    sufficient_error: f64,
    best: Vec<Response>,
}

/// Returns a response for each input. If there were several candidates, it approximates the least-squares solution.
pub fn select_responses(inputs: &[&[f32]], target: &[f32], options: Options) -> Vec<Response> {
    let pairs: Vec<_> = inputs
        .iter()
        .map(|input| SignalPair { input, target })
        .collect();
    let peak_delays: Vec<i64> = pairs
        .iter()
        .map(|pair| options.delay.unwrap_or_else(|| pair.estimate_delay()))
        .collect();
    let overlap = pairs[0].get_overlap(peak_delays[0]);
    let candidates = list_candidates(&peak_delays, overlap.len() / inputs.len(), options);
    // An input counts as zero before its start, so only the end is limited to the overlap of every candidate.
    let end = candidates
        .iter()
        .flat_map(|candidate| pairs.iter().zip(&candidate.delays))
        .map(|(pair, &delay)| pair.get_overlap(delay).end)
        .min();
    let range = overlap.start..end.unwrap_or(0);
    if range.is_empty() || candidates.len() == 1 {
        return candidates[0].create_responses(&[]);
    }
    let input = &inputs[0][(range.start as i64 - peak_delays[0]) as usize..][..range.len()];
    let loudest = find_loudest_range(input, MAX_SEGMENT_SAMPLES);
    let segment = range.start + loudest.start..range.start + loudest.end;
    let mut search = Search {
        inputs,
        target,
        sufficient_error: SUFFICIENT_ERROR_RATIO * energy(&target[segment.clone()]),
        segment,
        best: Vec::new(),
    };
    search.select_best(&candidates);
    if search.best.is_empty() {
        return candidates[0].create_responses(&[]);
    }
    search.best
}

impl Search<'_> {
    fn select_best(&mut self, candidates: &[Candidate]) {
        let first_tap_count = candidates
            .iter()
            .rfind(|candidate| self.compute_penalty(candidate) * SIGNIFICANT_COST_RATIO <= 1.0)
            .unwrap_or(&candidates[0])
            .tap_count;
        let mut best_index = 0;
        let mut min_cost = f64::INFINITY;
        for (index, candidate) in candidates.iter().enumerate() {
            if candidate.tap_count >= first_tap_count
                && let Some(cost) = self.try_candidate(candidate, SIGNIFICANT_COST_RATIO * min_cost)
            {
                best_index = index;
                min_cost = cost;
            }
        }
        // The best filter may have won only through its further iterations, so its predecessors are tried again.
        let max_cost = min_cost / SIGNIFICANT_COST_RATIO;
        for group in candidates[..best_index]
            .chunk_by(|a, b| a.tap_count == b.tap_count)
            .rev()
        {
            let is_accepted = group
                .iter()
                .any(|candidate| self.try_candidate(candidate, max_cost).is_some());
            if !is_accepted && group[0].tap_count < candidates[best_index].tap_count {
                break;
            }
        }
    }

    /// Each tap fits the noise of about one sample, and adds as much to the error on new data.
    fn compute_penalty(&self, candidate: &Candidate) -> f64 {
        let parameter_count = self.inputs.len() * candidate.tap_count;
        (3.0 * parameter_count as f64 / self.segment.len() as f64).exp()
    }

    /// Fits `candidate`. If its cost is below `max_cost`, it becomes the best and its cost is returned.
    fn try_candidate(&mut self, candidate: &Candidate, max_cost: f64) -> Option<f64> {
        let penalty = self.compute_penalty(candidate);
        if self.sufficient_error * penalty >= max_cost {
            return None;
        }
        let mut responses = candidate.create_responses(&self.best);
        let options = SolverOptions {
            max_iterations: ITERATIONS_PER_INPUT * self.inputs.len(),
            sufficient_error: self.sufficient_error,
            required_error: max_cost / penalty,
            ..SolverOptions::default()
        };
        let segment = self.segment.clone();
        let error = minimize_error(&mut responses, self.inputs, self.target, segment, options);
        let cost = error.max(self.sufficient_error) * penalty;
        (cost < max_cost).then(|| {
            self.best = responses;
            cost
        })
    }
}

/// Lists the candidates, shortest first. Each length starts at a delay of zero, shortly before each peak, and half its
/// length before it. Several inputs are also centred on the peak of the first and on zero, because a weak input has no
/// reliable peak.
fn list_candidates(peak_delays: &[i64], sample_count: usize, options: Options) -> Vec<Candidate> {
    let mut max_tap_count = (sample_count / 3).max(TAP_COUNTS[0]);
    if let Some(Method::Sample(Rule::Rls { .. })) = options.method {
        max_tap_count = max_tap_count.min(MAX_RLS_TAP_COUNT);
    }
    let tap_counts = match &options.taps {
        Some(tap_count) => std::slice::from_ref(tap_count),
        None => &TAP_COUNTS[..TAP_COUNTS.partition_point(|&count| count <= max_tap_count)],
    };
    let mut candidates = Vec::new();
    for &tap_count in tap_counts {
        let length = tap_count as i64;
        let mut add_candidate = |compute_delay: &dyn Fn(i64) -> i64| {
            let delays = peak_delays.iter().copied().map(compute_delay).collect();
            let candidate = Candidate { tap_count, delays };
            if !candidates.contains(&candidate) {
                candidates.push(candidate);
            }
        };
        if let Some(delay) = options.delay {
            add_candidate(&|_| delay);
            continue;
        }
        if peak_delays.iter().any(|peak| (0..length).contains(peak)) {
            add_candidate(&|_| 0);
        }
        add_candidate(&|peak| peak - length / 8);
        add_candidate(&|peak| peak - length / 2);
        if peak_delays.len() > 1 {
            add_candidate(&|_| peak_delays[0] - length / 2);
            add_candidate(&|_| -length / 2);
        }
    }
    candidates
}
