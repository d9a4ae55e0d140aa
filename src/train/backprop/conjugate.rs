//! Nonlinear conjugate gradient, with a line search to the strong Wolfe conditions.

use super::objective::Objective;
use super::plateau::PlateauDetector;
use crate::kernel::vector::{add_scaled, dot};
use crate::train::monitor::Monitor;
use crate::train::{Formula, Progress, Report, Stop, StopReason};

const DEFAULT_EPOCHS: usize = 2000;
/// The number of line searches between plateau checks and updates of the weight decay.
const WINDOW_EPOCHS: usize = 25;
/// c₂ of the curvature condition. Below ½, Fletcher-Reeves always gives a descent direction.
const CURVATURE_RATIO: f64 = 0.3;
/// c₁ of the sufficient decrease (Armijo) condition.
const ARMIJO_RATIO: f64 = 1e-4;
const MAX_TRIALS: usize = 20;

#[derive(Clone)]
struct Point {
    parameters: Vec<f32>,
    gradient: Vec<f32>,
    loss: f64,
    /// The loss plus the penalty.
    cost: f64,
}

/// The objective over all the rows.
struct FullBatch<'a, 'b> {
    objective: &'a mut Objective<'b>,
    rows: Vec<usize>,
}

pub(super) fn minimize(
    formula: Formula,
    stop: Stop,
    objective: &mut Objective,
    parameters: &mut [f32],
    progress: &mut dyn FnMut(Progress),
) -> Report {
    let mut full_batch = FullBatch {
        rows: (0..objective.row_count()).collect(),
        objective,
    };
    let mut monitor = Monitor::new(stop, DEFAULT_EPOCHS, progress);
    let mut plateau = PlateauDetector::new(WINDOW_EPOCHS);
    let mut current = full_batch.evaluate(parameters.to_vec());
    let mut direction = vec![0.0; parameters.len()];
    let mut previous_gradient = direction.clone();
    let mut step_length = 1.0;
    let mut epoch = 0;
    let reason = loop {
        let squared_gradient_norm = dot(&current.gradient, &current.gradient);
        if let Some(reason) = monitor.record(
            full_batch.objective.convert_to_error(current.loss),
            squared_gradient_norm.sqrt().into(),
        ) {
            break reason;
        }
        if plateau.add_loss(current.cost) {
            break StopReason::Plateau;
        }
        if epoch % WINDOW_EPOCHS == 0 {
            full_batch.objective.decay.adapt(current.loss);
            current = full_batch.evaluate(current.parameters);
            direction.fill(0.0);
        }
        epoch += 1;
        formula.update_direction(&mut direction, &current.gradient, &previous_gradient);
        let result = full_batch
            .search_line(&current, &direction, &mut step_length)
            .or_else(|| {
                direction
                    .iter_mut()
                    .zip(&current.gradient)
                    .for_each(|(component, slope)| *component = -slope);
                full_batch.search_line(&current, &direction, &mut step_length)
            });
        let Some(next) = result else {
            break StopReason::Plateau;
        };
        previous_gradient = std::mem::replace(&mut current, next).gradient;
    };
    parameters.copy_from_slice(&current.parameters);
    monitor.into_report(reason, None)
}

impl FullBatch<'_, '_> {
    fn evaluate(&mut self, parameters: Vec<f32>) -> Point {
        let mut gradient = vec![0.0; parameters.len()];
        let loss = self
            .objective
            .evaluate(&parameters, &self.rows, &mut gradient);
        Point {
            cost: loss + self.objective.decay.compute_penalty(&parameters),
            parameters,
            gradient,
            loss,
        }
    }

    /// Searches `direction` for a point of lower cost. `step_length` is the first trial, and receives the accepted one.
    fn search_line(
        &mut self,
        start: &Point,
        direction: &[f32],
        step_length: &mut f64,
    ) -> Option<Point> {
        let compute_slope = |point: &Point| f64::from(dot(&point.gradient, direction));
        let initial_slope = Some(compute_slope(start)).filter(|&slope| slope < 0.0)?;
        // The bracket of the minimum. Each end is a step length and the slope there.
        let mut lower = (0.0, initial_slope);
        let mut upper = (f64::INFINITY, 0.0);
        let mut best = None::<Point>;
        let mut trial = *step_length;
        for _ in 0..MAX_TRIALS {
            let mut parameters = start.parameters.clone();
            add_scaled(&mut parameters, trial as f32, direction);
            let point = self.evaluate(parameters);
            let slope = compute_slope(&point);
            let is_lower = point.cost < start.cost + ARMIJO_RATIO * trial * initial_slope
                && best.as_ref().is_none_or(|best| point.cost < best.cost);
            if is_lower {
                best = Some(point);
                *step_length = trial;
                if slope.abs() <= -CURVATURE_RATIO * initial_slope {
                    break;
                }
            }
            *(if is_lower && slope < 0.0 {
                &mut lower
            } else {
                &mut upper
            }) = (trial, slope);
            // The secant estimate of the slope's zero, kept away from both ends.
            let ratio = if upper.1 > 0.0 {
                (lower.1 / (lower.1 - upper.1)).clamp(0.1, 0.9)
            } else {
                0.3
            };
            trial = if upper.0.is_finite() {
                lower.0 + ratio * (upper.0 - lower.0)
            } else {
                2.5 * trial
            };
        }
        best
    }
}
