//! Offline system identification: estimates the FIR filter that maps complete input signals to a target signal.
//!
//! Swapping the signals gives the inverse system, an equalizer. Subtracting the model output from the target is
//! adaptive noise cancellation, with the input as the noise reference.

mod baseline;
mod fit;
mod least_squares;
mod order_selection;
mod pair;
mod response;
mod signal;
mod system;

pub use response::{Response, SavedFilter};
use signal::{add_constant, as_slices};
pub use system::System;

use crate::adapt::{MAX_TAPS, Method, check_count};
use crate::kernel::vector::add_scaled;
use crate::metrics::{compute_error_energy, difference, energy, ratio_db, remove_mean};
use crate::{Error, Result, Weights};

/// The maximum number of inputs for one target.
pub const MAX_INPUTS: usize = 16;
/// Baselines are excluded from the model if that reduces the error above their band by this much.
const MIN_IN_BAND_GAIN_DB: f64 = 0.5;
/// They are also excluded if that reduces the total error by this much, and does not harm the band above them.
const MIN_TOTAL_GAIN_DB: f64 = 3.0;

/// The model structure and the estimation method. By default all are selected from the signals.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Options {
    /// The filter length, from 1 to [`MAX_TAPS`].
    pub taps: Option<usize>,
    /// The delay of the first tap, in samples. It is negative if the target leads the input.
    pub delay: Option<i64>,
    /// An adaptive filter to run once over the signals. By default, the filter is the least-squares solution, or in
    /// noise that of the Kalman filter after several passes.
    pub method: Option<Method>,
}

/// The result of system identification by [`learn`].
#[derive(Clone, Debug)]
pub struct Reproduction {
    /// The final filter of the first input.
    pub response: Response,
    /// The complete model: the filter and offset of each input, and the output bias.
    pub system: System,
    /// The model output, aligned with the target and of the same length. It includes the baseline of the target, if
    /// that was excluded from the model.
    #[doc(alias = "output", alias = "estimate")]
    pub copy: Vec<f32>,
    /// Whether `copy` is the output of the adaptive filter instead of the final filter, because that is over 1 dB
    /// better. It suggests a time-varying system.
    #[doc(alias = "time_varying")]
    pub tracked: bool,
    /// The variance of the target over the MSE of `copy`, in dB, where the signals overlap. It is minus the normalized
    /// MSE.
    #[doc(alias = "nmse", alias = "fit")]
    pub match_db: f64,
    /// The output `y(n)` of the adaptive filter in its first pass, starting from taps of zero, aligned like `copy`. The
    /// target minus this is the a priori error `e(n)`, whose square is the learning curve.
    pub a_priori_output: Vec<f32>,
}

impl Reproduction {
    /// Returns the model whose output is always zero, for `input_count` inputs and a target of `length` samples.
    pub fn zeros(input_count: usize, length: usize) -> Self {
        let response = Response {
            taps: Weights::zeros(1, 1),
            delay: 0,
        };
        Self {
            system: System {
                responses: vec![response.clone(); input_count],
                offsets: vec![0.0; input_count],
                bias: 0.0,
            },
            response,
            copy: vec![0.0; length],
            tracked: false,
            match_db: 0.0,
            a_priori_output: vec![0.0; length],
        }
    }
}

/// Identifies the FIR filter that maps `input` to `target`. Either signal may lead the other, by any delay.
///
/// Fails if a signal is silent or not finite, if an option is out of range, or with [`Error::Diverged`].
#[doc(
    alias = "identify",
    alias = "system identification",
    alias = "impulseest"
)]
pub fn learn(input: &[f32], target: &[f32], options: Options) -> Result<Reproduction> {
    learn_from_several(&[input], target, None, options)
}

/// Identifies a multiple-input, single-output system of up to [`MAX_INPUTS`] `inputs`, as [`learn`] does for one. The
/// sample `rate`, in Hz, sets the frequency below which a component may be baseline wander.
#[doc(alias = "MISO")]
pub fn learn_from_several(
    inputs: &[&[f32]],
    target: &[f32],
    rate: Option<u32>,
    options: Options,
) -> Result<Reproduction> {
    check_count("the number of inputs", inputs.len(), MAX_INPUTS)?;
    check_count("the number of taps", options.taps.unwrap_or(1), MAX_TAPS)?;
    check_energy("input", inputs.iter().map(|input| energy(input)).sum())?;
    check_energy("target", energy(target))?;
    let (inputs, input_means): (Vec<_>, Vec<_>) =
        inputs.iter().map(|input| remove_mean(input)).unzip();
    let inputs = as_slices(&inputs);
    let (target, target_mean) = remove_mean(target);
    let mut result = fit::fit_system(&inputs, &target, options)?;

    let period = baseline::get_cutoff_period(rate);
    if result.match_db < fit::EXACT_MATCH_DB
        && baseline::may_impair_fit(&inputs, &target, &result.copy, period)
        && let Some(detrended) = fit_without_baselines(&inputs, &target, &result, period, options)?
    {
        result = detrended;
    }
    let input_means: Vec<f64> = input_means.into_iter().map(f64::from).collect();
    result.system.add_offsets(&input_means, target_mean.into());
    add_constant(&mut result.copy, target_mean);
    add_constant(&mut result.a_priori_output, target_mean);
    Ok(result)
}

fn check_energy(name: &str, energy: f64) -> Result<()> {
    match energy {
        0.0 => Err(Error::Invalid(format!("the {name} is silent"))),
        _ if energy.is_finite() => Ok(()),
        _ => Err(Error::Invalid(format!(
            "the {name} has a sample that is NaN or infinite"
        ))),
    }
}

/// Fits the high-pass filtered signals. Returns `None` unless that is better than `full_band`: a slow component that
/// the inputs explain is part of the system, and only an unexplained one is baseline wander.
fn fit_without_baselines(
    inputs: &[&[f32]],
    target: &[f32],
    full_band: &Reproduction,
    period: usize,
    options: Options,
) -> Result<Option<Reproduction>> {
    let detrend = |signal: &[f32]| baseline::remove_baseline(signal, period);
    let detrended_inputs: Vec<_> = inputs.iter().map(|input| detrend(input)).collect();
    let detrended_target = detrend(target);
    let mut result = fit::fit_system(&as_slices(&detrended_inputs), &detrended_target, options)?;

    let error_energy = compute_error_energy(&detrended_target, &result.copy);
    let full_band_error = difference(target, &full_band.copy);
    let total_gain_db = ratio_db(energy(&full_band_error), error_energy);
    let in_band_gain_db = ratio_db(energy(&detrend(&full_band_error)), error_energy);
    let is_better = in_band_gain_db > MIN_IN_BAND_GAIN_DB
        || in_band_gain_db > -MIN_IN_BAND_GAIN_DB && total_gain_db > MIN_TOTAL_GAIN_DB;
    if !is_better {
        return Ok(None);
    }
    let target_baseline = difference(target, &detrended_target);
    add_scaled(&mut result.copy, 1.0, &target_baseline);
    add_scaled(&mut result.a_priori_output, 1.0, &target_baseline);
    Ok(Some(result))
}
