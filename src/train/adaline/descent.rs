//! The iterative least-squares methods: steepest descent, conjugate gradient, LMS and mini-batch.

use fastrand::Rng;

use super::problem::{Problem, Quadratic};
use super::settings::{LeastSquares, Method};
use crate::kernel::vector::{add_scaled, dot, inline};
use crate::kernel::vectorized;
use crate::train::monitor::Monitor;
use crate::train::{Formula, Progress, Report, Stop, StopReason};
use crate::{Error, Result, Weights};

/// The misadjustment (excess MSE divided by minimum MSE) at the initial step size of LMS and mini-batch.
const MISADJUSTMENT: f64 = 0.1;
/// Training has diverged if the error exceeds both the initial error and that of zero weights by this ratio.
const DIVERGENCE_RATIO: f64 = 4.0;

/// One method's state.
enum Solver {
    Steepest,
    Conjugate {
        formula: Formula,
        direction: Vec<f64>,
        previous_gradient: Vec<f64>,
    },
    Stochastic(Sampler),
}

/// The step sizes of a method that has one.
#[derive(Default)]
struct StepSizes {
    default: f64,
    /// A step size that is guaranteed to converge.
    stable: f64,
    /// The smallest step size that is guaranteed to diverge.
    unstable: f64,
}

pub(super) fn minimize(
    trainer: &LeastSquares,
    problem: &Problem,
    quadratic: &Quadratic,
    weights: &mut Weights<f64>,
    progress: &mut dyn FnMut(Progress),
) -> Result<Report> {
    let (mut solver, step_sizes) = create_solver(trainer, problem, quadratic)?;
    let initial_step_size = (!matches!(solver, Solver::Conjugate { .. }))
        .then(|| trainer.step_size.unwrap_or(step_sizes.default));
    let mut step_size = initial_step_size.unwrap_or(0.0);
    let diverged = Error::Diverged {
        step_size,
        stable_step_size: step_sizes.stable,
    };
    if initial_step_size.is_some_and(|step_size| step_size >= step_sizes.unstable) {
        return Err(diverged);
    }

    // By default the gradient norm must fall by the ratio `tolerance`, within a budget of a few seconds of CPU time.
    let size = problem.weight_count();
    let get_epoch_budget = |cost: usize| 2_000_000_000 / (cost * weights.as_slice().len());
    let (tolerance, epochs) = match solver {
        Solver::Steepest => (1e-9, get_epoch_budget(size).clamp(1000, 1_000_000)),
        Solver::Conjugate { .. } => (1e-12, 20 * size),
        Solver::Stochastic(_) => (
            1e-4,
            get_epoch_budget(10 * problem.inputs.rows()).clamp(50, 100_000),
        ),
    };
    let compute_norm = |values: &[f64]| dot(values, values).sqrt();
    let mut current = quadratic.evaluate(weights);
    let gradient_threshold = tolerance
        * compute_norm(quadratic.cross_correlation.as_slice()).max(compute_norm(&current.gradient));
    let stop = Stop {
        gradient: trainer.stop.gradient.or(Some(gradient_threshold)),
        ..trainer.stop
    };
    let max_error = DIVERGENCE_RATIO * quadratic.compute_target_power().max(current.scaled_error);
    let mut monitor = Monitor::new(stop, epochs, progress);
    loop {
        if let Some(reason) = monitor.record(current.error, compute_norm(&current.gradient)) {
            return Ok(monitor.into_report(reason, initial_step_size));
        }
        match &mut solver {
            Solver::Steepest => add_scaled(weights.as_mut_slice(), -step_size, &current.gradient),
            Solver::Stochastic(sampler) => sampler.run_epoch(weights, step_size),
            Solver::Conjugate {
                formula,
                direction,
                previous_gradient,
            } => {
                formula.update_direction(direction, &current.gradient, previous_gradient);
                previous_gradient.clone_from(&current.gradient);
                let curvature = dot(direction, &quadratic.multiply(direction));
                if curvature <= f64::EPSILON * quadratic.trace() * dot(direction, direction) {
                    return Ok(monitor.into_report(StopReason::Plateau, None));
                }
                add_scaled(
                    weights.as_mut_slice(),
                    -dot(&current.gradient, direction) / curvature,
                    direction,
                );
            }
        }
        let previous = std::mem::replace(&mut current, quadratic.evaluate(weights));
        if current.scaled_error.is_nan()
            || current.scaled_error > max_error && step_size > step_sizes.stable
        {
            return Err(diverged);
        }
        // Once gradient noise dominates, only a smaller step size lowers the error.
        if let (Solver::Stochastic(sampler), None) = (&solver, trainer.step_size)
            && current.scaled_error > previous.scaled_error
        {
            step_size *= sampler.get_step_decay();
        }
    }
}

fn create_solver(
    trainer: &LeastSquares,
    problem: &Problem,
    quadratic: &Quadratic,
) -> Result<(Solver, StepSizes)> {
    let rows = problem.inputs.rows();
    let zeros = vec![0.0; quadratic.cross_correlation.as_slice().len()];
    let batch = match trainer.method {
        Method::ConjugateGradient(formula) => {
            let solver = Solver::Conjugate {
                formula,
                direction: zeros.clone(),
                previous_gradient: zeros,
            };
            return Ok((solver, StepSizes::default()));
        }
        Method::MiniBatch { rows: 0 } => {
            return Err(Error::Invalid(
                "the batch size must be at least 1 row".into(),
            ));
        }
        Method::MiniBatch { rows: batch } if batch < rows => batch,
        Method::Lms => 1,
        _ => {
            let step = quadratic.estimate_max_eigenvalue().recip();
            return Ok((
                Solver::Steepest,
                StepSizes {
                    default: step,
                    stable: step,
                    unstable: 2.0 * step,
                },
            ));
        }
    };
    let mut examples = Weights::zeros(rows, problem.row_width());
    (0..rows).for_each(|row| problem.write_row(row, examples.row_mut(row)));
    let compute_energy = |row| {
        dot(
            &examples.row(row)[..problem.weight_count()],
            examples.row(row),
        )
    };
    let max_energy = (0..rows).map(compute_energy).fold(0.0, f64::max);
    // A batch's curvature is at most the mean curvature plus the contribution of its largest row.
    let curvature = max_energy.min(quadratic.estimate_max_eigenvalue() + max_energy / batch as f64);
    let default = (2.0 * MISADJUSTMENT * batch as f64 / quadratic.trace()).min(curvature.recip());
    let sampler = Sampler {
        examples,
        order: (0..rows).collect(),
        batch,
        rng: Rng::with_seed(trainer.seed),
    };
    Ok((
        Solver::Stochastic(sampler),
        StepSizes {
            default,
            stable: default.min(max_energy.recip()),
            unstable: f64::INFINITY,
        },
    ))
}

/// The state of LMS and mini-batch, which shuffle the examples in each epoch.
struct Sampler {
    examples: Weights<f64>,
    order: Vec<usize>,
    batch: usize,
    rng: Rng,
}

impl Sampler {
    /// The factor on the step size after an epoch that raised the error. It is closer to 1 for a short, noisy epoch.
    fn get_step_decay(&self) -> f64 {
        0.25f64.powf((self.order.len() as f64 / 10_000.0).min(1.0))
    }

    fn run_epoch(&mut self, weights: &mut Weights<f64>, step_size: f64) {
        /// The number of rows gathered at a time, so that their cache misses overlap.
        const GATHER_ROWS: usize = 64;
        self.rng.shuffle(&mut self.order);
        let size = weights.columns();
        let width = self.examples.columns();
        let batch = self.batch;
        let mut rows = Vec::new();
        let mut errors = vec![0.0; batch];
        let gain = step_size / batch as f64;
        for row_indices in self.order.chunks(batch * GATHER_ROWS.div_ceil(batch)) {
            rows.clear();
            row_indices
                .iter()
                .for_each(|&row| rows.extend_from_slice(self.examples.row(row)));
            for unit in 0..weights.rows() {
                let rows = &rows;
                let errors = &mut errors;
                let weights = weights.row_mut(unit);
                vectorized!(|simd| for rows in rows.chunks(batch * width) {
                    for (error, row) in errors.iter_mut().zip(rows.chunks(width)) {
                        *error = row[size + unit] - inline::dot(simd, weights, row);
                    }
                    for (error, row) in errors.iter().zip(rows.chunks(width)) {
                        inline::add_scaled(simd, weights, gain * error, row);
                    }
                })
            }
        }
    }
}
