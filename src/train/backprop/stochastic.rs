//! Mini-batch gradient descent with momentum or Adam. The step size is reduced at each plateau of the loss.

use fastrand::Rng;

use super::objective::Objective;
use super::plateau::PlateauDetector;
use super::settings::{Backprop, Optimizer};
use crate::kernel::flush_to_zero;
use crate::kernel::vector::{add_scaled, dot};
use crate::train::monitor::Monitor;
use crate::train::{Adam, Progress, Report, StopReason};
use crate::{Error, Result};

/// Higher than usual for Adam, because it is reduced at each plateau.
const ADAM_STEP_SIZE: f64 = 0.01;
/// By default, training ends after this many steps or 100 epochs, whichever is more.
const MAX_STEPS: usize = 50_000;
/// The minimum number of steps over which the noisy loss is averaged.
const MIN_WINDOW_STEPS: usize = 200;
/// The factor on the step size at each plateau.
const STEP_DECAY: f32 = 0.3;
/// Training ends at this plateau.
const MAX_PLATEAUS: usize = 4;
/// Training has diverged if the loss grows by this ratio, or if the weights do while the loss rises.
const DIVERGENCE_RATIO: f64 = 20.0;
/// The maximum number of rows on which the initial and final loss are evaluated.
const SAMPLE_ROWS: usize = 10_000;

/// Reduces the step size until a run converges. If the caller's step size diverged, the error reports the stable one.
pub(super) fn minimize(
    trainer: &Backprop,
    objective: &mut Objective,
    parameters: &mut [f32],
    rng: &Rng,
    progress: &mut dyn FnMut(Progress),
) -> Result<Report> {
    let default = match trainer.optimizer {
        Optimizer::Momentum(momentum) => 0.5 * (1.0 - f64::from(momentum)),
        _ => ADAM_STEP_SIZE,
    };
    let start = parameters.to_vec();
    let mut step_size = trainer.step_size.unwrap_or(default);
    while step_size > 1e-12 * default || Some(step_size) == trainer.step_size {
        let result = run_epochs(
            trainer,
            step_size,
            objective,
            parameters,
            rng.clone(),
            progress,
        );
        match (result, trainer.step_size) {
            (Some(_), Some(requested)) if requested != step_size => {
                return Err(Error::Diverged {
                    step_size: requested,
                    stable_step_size: step_size,
                });
            }
            (Some(report), _) => return Ok(report),
            (None, _) => step_size = default.min(step_size / 4.0),
        }
        parameters.copy_from_slice(&start);
    }
    Err(Error::Invalid(
        "training diverges at every step size; the inputs or β are too large".into(),
    ))
}

/// Returns `None` if training diverges.
fn run_epochs(
    trainer: &Backprop,
    step_size: f64,
    objective: &mut Objective,
    parameters: &mut [f32],
    mut rng: Rng,
    progress: &mut dyn FnMut(Progress),
) -> Option<Report> {
    let rows = objective.row_count();
    let batch = trainer.batch_rows.unwrap_or((rows / 16).clamp(32, 256));
    let steps = rows.div_ceil(batch);
    let mut monitor = Monitor::new(trainer.stop, (MAX_STEPS / steps).max(100), progress);
    let mut plateau = PlateauDetector::new(MIN_WINDOW_STEPS.div_ceil(steps));
    let mut adam = Adam::new(parameters.len(), step_size as f32);
    let mut gradient = vec![0.0; parameters.len()];
    let mut mean_gradient = gradient.clone();
    let mut velocity = gradient.clone();

    let mut order: Vec<usize> = (0..rows).collect();
    rng.shuffle(&mut order);
    let sample = order[..rows.min(SAMPLE_ROWS)].to_vec();
    objective.decay.adapt(f64::INFINITY);
    let initial_loss = objective.evaluate(parameters, &sample, &mut mean_gradient);
    // A pretrained network may start from a loss so low that any step raises it.
    let mut loss = initial_loss;
    let mut plateau_count = 0;
    let reference_loss = initial_loss.max(0.5);
    let compute_rms = |parameters: &[f32]| {
        f64::from(dot(parameters, parameters) / parameters.len() as f32).sqrt()
    };
    let initial_rms = compute_rms(parameters).max(1.0);
    let reason = loop {
        // Saturating units bound the loss, so divergence then shows in the weights.
        let have_weights_diverged =
            loss > reference_loss && compute_rms(parameters) > DIVERGENCE_RATIO * initial_rms;
        if loss.is_nan() || loss > DIVERGENCE_RATIO * reference_loss || have_weights_diverged {
            return None;
        }
        if let Some(reason) = monitor.record(
            objective.convert_to_error(loss),
            dot(&mean_gradient, &mean_gradient).sqrt().into(),
        ) {
            break reason;
        }
        if plateau.add_loss(loss + objective.decay.compute_penalty(parameters)) {
            adam.learning_rate *= STEP_DECAY;
            plateau_count += 1;
            if plateau_count == MAX_PLATEAUS {
                break StopReason::Plateau;
            }
        }
        objective.decay.adapt(loss);
        mean_gradient.fill(0.0);
        loss = 0.0;
        // Batches have equal sizes, because a short last one would end each epoch with a noisy step.
        for batch in (0..steps).map(|step| &order[step * rows / steps..(step + 1) * rows / steps]) {
            let batch_weight = batch.len() as f64 / rows as f64;
            loss += batch_weight * objective.evaluate(parameters, batch, &mut gradient);
            add_scaled(&mut mean_gradient, batch_weight as f32, &gradient);
            if let Optimizer::Momentum(momentum) = trainer.optimizer {
                velocity
                    .iter_mut()
                    .zip(&gradient)
                    .for_each(|(change, derivative)| {
                        *change =
                            flush_to_zero(momentum * *change - adam.learning_rate * derivative)
                    });
                add_scaled(parameters, 1.0, &velocity);
            } else {
                adam.step(parameters, &gradient);
            }
        }
        rng.shuffle(&mut order);
    };
    // No loss includes the last steps yet.
    let final_loss = objective.evaluate(parameters, &sample, &mut gradient);
    let is_stable = final_loss <= 1.5 * reference_loss
        && parameters.iter().all(|parameter| parameter.is_finite());
    is_stable.then(|| monitor.into_report(reason, Some(step_size)))
}
