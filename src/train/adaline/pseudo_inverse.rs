//! The least-squares weights by QR and SVD, which never square the inputs' condition number.
//!
//! Rank is determined on standardized columns, so it does not depend on their units. Only the row space is formed,
//! never the null space, so `m` rows of `n` inputs take `O(m·n·min(m, n))` time and `O(n·min(m, n))` memory.

use faer::{Mat, MatRef, concat};

use super::problem::Problem;
use crate::network::{Layer, Scaling};
use crate::train::Report;
use crate::{Error, Result, Weights};

/// An input whose projection on the null space is shorter than this is linearly independent.
const MIN_NULL_SPACE_NORM: f64 = 1e-7;
/// Minimizing the norm of the weights may change the fit by this ratio at most.
const MAX_RELATIVE_FIT_CHANGE: f64 = 1e-9;

pub(super) fn solve(problem: &Problem) -> Result<(Layer<f64>, Report)> {
    let size = problem.weight_count();
    let rows = problem.inputs.rows() as f64;
    // The triangular factor has the same Gram matrix as all the rows, and is updated one block at a time.
    let triangle = problem
        .iterate_blocks()
        .fold(Mat::zeros(0, problem.row_width()), |above, block| {
            concat![[above], [block]].qr().thin_R().to_owned()
        });
    let (inputs, targets) = triangle.as_ref().split_at_col(size);
    let svd = inputs.thin_svd().map_err(|_| create_overflow_error())?;

    let noise = estimate_rounding_noise(problem, inputs);
    let rank = svd
        .S()
        .column_vector()
        .iter()
        .filter(|&&value| value > noise * svd.S()[0])
        .count();

    let projections = svd.U().subcols(0, rank).transpose() * targets;
    let coefficients = Mat::from_fn(rank, projections.ncols(), |mode, target| {
        projections[(mode, target)] / svd.S()[mode]
    });
    let row_space = svd.V().subcols(0, rank);
    let mut solution = row_space * coefficients;
    let dependent_inputs = find_dependent_inputs(row_space, MIN_NULL_SPACE_NORM.max(noise));
    if !dependent_inputs.is_empty() {
        let step = compute_minimum_norm_step(problem, &solution, row_space, &dependent_inputs)?;
        // The null space is known only up to `noise`.
        let max_fit_change = MAX_RELATIVE_FIT_CHANGE * solution.norm_max().max(1.0);
        if step.is_all_finite() && noise * step.norm_max() <= max_fit_change {
            solution += step;
        }
    }

    let error = |residuals: MatRef<f64>| {
        problem.compute_mse(
            residuals
                .col_iter()
                .map(|column| column.squared_norm_l2() / rows),
        )
    };
    let errors = vec![
        error(targets),
        error((inputs * &solution - targets).as_ref()),
    ];
    let report = Report {
        errors,
        dependent_inputs,
        ..Report::default()
    };
    Ok((problem.to_layer(&transpose_to_weights(&solution)), report))
}

/// The fraction of the largest singular value that rounding alone can account for.
fn estimate_rounding_noise(problem: &Problem, inputs: MatRef<f64>) -> f64 {
    /// Singular values above this fraction count, however coarsely one column is rounded.
    const MAX_NOISE: f64 = 1e-5;
    let Scaling { offsets, scales } = &problem.input_scaling;
    // A column with a large mean has rounding errors that are large relative to its standard deviation.
    let varying = (0..offsets.len()).filter(|&input| inputs.col(input).norm_max() > 0.0);
    let max_offset_ratio = varying
        .map(|input| (offsets[input] / scales[input]).abs())
        .fold(0.0, f64::max);
    let roundings = 8.0 * problem.weight_count() as f64
        + (problem.inputs.rows() as f64).sqrt()
        + 2.0 * max_offset_ratio;
    MAX_NOISE.min(roundings * f64::EPSILON)
}

/// The inputs whose unit vectors have a component longer than `threshold` outside `row_space`.
fn find_dependent_inputs(row_space: MatRef<f64>, threshold: f64) -> Vec<usize> {
    let size = row_space.nrows();
    if row_space.ncols() == size {
        return Vec::new();
    }
    // `1 − leverage` is the squared length, but loses its digits near zero. Those residuals are formed explicitly.
    let (candidates, mut dependent_inputs): (Vec<usize>, Vec<usize>) =
        (0..size - 1).partition(|&input| row_space.row(input).squared_norm_l2() > 0.5);
    let mut residuals = row_space * select_rows(row_space, &candidates).transpose();
    for (column, &input) in candidates.iter().enumerate() {
        residuals[(input, column)] -= 1.0;
        if residuals.col(column).norm_l2() > threshold {
            dependent_inputs.push(input);
        }
    }
    dependent_inputs.sort_unstable();
    dependent_inputs
}

/// The step within the null space from `solution` to the weights and bias of minimum norm in the data's units.
fn compute_minimum_norm_step(
    problem: &Problem,
    solution: &Mat<f64>,
    row_space: MatRef<f64>,
    dependent_inputs: &[usize],
) -> Result<Mat<f64>> {
    let scaling = &problem.input_scaling;
    let layer = problem.to_layer(&transpose_to_weights(solution));
    // One row for each dependent input, and a last one for the bias.
    let weights = Mat::from_fn(dependent_inputs.len() + 1, solution.ncols(), |row, unit| {
        let weight = dependent_inputs
            .get(row)
            .map_or(layer.biases[unit], |&input| layer.weights.row(unit)[input]);
        weight / problem.target_scaling.scales[unit]
    });
    let constraints = build_constraints(scaling, row_space, dependent_inputs)?;
    let basis = constraints.qr().compute_thin_Q();
    let change = &basis * (basis.transpose() * &weights) - &weights;
    let mut step = Mat::zeros(solution.nrows(), solution.ncols());
    for (row, &input) in dependent_inputs.iter().enumerate() {
        step.row_mut(input)
            .copy_from(change.row(row) * scaling.scales[input]);
    }
    // Rounding leaves a component in the row space, which would change the fit.
    Ok(&step - row_space * (row_space.transpose() * &step))
}

/// Columns whose inner products with the dependent weights and the bias, in the data's units, determine the fit.
fn build_constraints(
    scaling: &Scaling,
    row_space: MatRef<f64>,
    dependent_inputs: &[usize],
) -> Result<Mat<f64>> {
    let svd = select_rows(row_space, dependent_inputs)
        .thin_svd()
        .map_err(|_| create_overflow_error())?;
    // The null space lies within the dependent inputs, so each singular value is 0 or 1.
    let singular_values = svd.S().column_vector();
    let rank = singular_values.iter().filter(|&&value| value > 0.5).count();
    Ok(Mat::from_fn(
        dependent_inputs.len() + 1,
        rank + 1,
        |row, column| match dependent_inputs.get(row) {
            Some(&input) if column < rank => svd.U()[(row, column)] * scaling.scales[input],
            Some(&input) => scaling.offsets[input],
            None => f64::from(column == rank),
        },
    ))
}

fn select_rows(matrix: MatRef<f64>, rows: &[usize]) -> Mat<f64> {
    Mat::from_fn(rows.len(), matrix.ncols(), |row, column| {
        matrix[(rows[row], column)]
    })
}

fn create_overflow_error() -> Error {
    Error::Invalid("the examples are too large: their SVD overflows".into())
}

fn transpose_to_weights(solution: &Mat<f64>) -> Weights<f64> {
    Weights::from_fn(solution.ncols(), solution.nrows(), |unit, input| {
        solution[(input, unit)]
    })
}
