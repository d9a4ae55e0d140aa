//! The Whittaker smoother: the curve `a` that minimizes `Σ w·|z − a|² + λ·Σ |Δ²a|²`. The penalty `λ` is selected by
//! two-fold cross-validation, so a stable tone gets a narrow notch and a drifting tone a wider one.

use std::ops::RangeInclusive;

use num_complex::Complex64;
use wide::f64x8;

/// Values are held out in blocks of this length, because the noise of adjacent values is correlated.
const FOLD_BLOCK_LENGTH: usize = 4;
/// The candidates for `λ` are 4 to these powers. They give notch widths from about 4 Hz to 0.03 Hz.
const PENALTY_EXPONENTS: RangeInclusive<i32> = 3..=17;

/// The solver is a recurrence, so it is vectorized across this number of candidates for `λ`.
const LANES: usize = 8;

pub struct Smoothed {
    pub curve: Vec<Complex64>,
    /// The weighted energy of the cross-validation error, divided by that of the values.
    pub error_ratio: f64,
}

pub fn smooth_values(values: &[Complex64], weights: &[f64]) -> Smoothed {
    let mut best_penalty = 1.0;
    let mut min_error = f64::INFINITY;
    let candidates: Vec<f64> = PENALTY_EXPONENTS
        .map(|exponent| 4f64.powi(exponent))
        .collect();
    for group in candidates.chunks(LANES) {
        let penalties = f64x8::from_array(std::array::from_fn(|lane| group[lane % group.len()]));
        let compute_error = |fold| compute_validation_error(values, weights, penalties, fold);
        let errors = compute_error(0) + compute_error(1);
        for (&penalty, error) in group.iter().zip(errors.to_array()) {
            if error < min_error {
                best_penalty = penalty;
                min_error = error;
            }
        }
    }
    let energy: f64 = values
        .iter()
        .zip(weights)
        .map(|(value, weight)| weight * value.norm_sqr())
        .sum();
    let mut curve = vec![Complex64::ZERO; values.len()];
    // Twice as many values as in a fold need twice the penalty for the same bandwidth.
    let penalties = f64x8::splat(2.0 * best_penalty);
    fit_curves(
        values,
        |n| weights[n],
        penalties,
        |n, point| {
            curve[n] = Complex64::new(point.re.to_array()[0], point.im.to_array()[0]);
        },
    );
    Smoothed {
        curve,
        error_ratio: min_error / energy,
    }
}

fn compute_validation_error(
    values: &[Complex64],
    weights: &[f64],
    penalties: f64x8,
    fold: usize,
) -> f64x8 {
    let is_held_out = |n: usize| n / FOLD_BLOCK_LENGTH % 2 == fold;
    let get_training_weight = |n| if is_held_out(n) { 0.0 } else { weights[n] };
    let mut errors = f64x8::splat(0.0);
    fit_curves(values, get_training_weight, penalties, |n, point| {
        if is_held_out(n) {
            let re = point.re - values[n].re;
            let im = point.im - values[n].im;
            errors += (re * re + im * im) * weights[n];
        }
    });
    errors
}

/// A complex number for each penalty.
#[derive(Clone, Copy, Default)]
struct Point {
    re: f64x8,
    im: f64x8,
}

/// One column of an `L·D·Lᵀ` factorization: the two subdiagonal elements of `L`, and the element of `D⁻¹·L⁻¹·w·z`.
struct FactorColumn {
    first: f64x8,
    second: f64x8,
    solution: Point,
}

/// The terms that the columns before `n` subtract from row `n` of the normal equations.
#[derive(Clone, Copy, Default)]
struct Elimination {
    diagonal: f64x8,
    subdiagonal: f64x8,
    right_side: Point,
}

/// Solves the pentadiagonal normal equations for each of `penalties`, and passes each index and the curves' values
/// there to `emit`, last index first.
fn fit_curves(
    values: &[Complex64],
    get_weight: impl Fn(usize) -> f64,
    penalties: f64x8,
    mut emit: impl FnMut(usize, Point),
) {
    // The penalty of the second difference that is centred on `n − 1`, if there is one.
    let get_penalty = |n| penalties * f64::from((2..values.len()).contains(&n));
    let mut factors = Vec::with_capacity(values.len());
    let mut current = Elimination::default();
    let mut next = Elimination::default();
    for (n, value) in values.iter().enumerate() {
        let weight = get_weight(n);
        let near = get_penalty(n + 1);
        let far = get_penalty(n + 2);
        let diagonal = get_penalty(n) + weight + near * 4.0 + far;
        let inverse_pivot = f64x8::splat(1.0) / (diagonal - current.diagonal);
        let subdiagonal = (near + far) * -2.0 - current.subdiagonal;
        let first = subdiagonal * inverse_pivot;
        let second = far * inverse_pivot;
        let re = f64x8::splat(value.re * weight) - current.right_side.re;
        let im = f64x8::splat(value.im * weight) - current.right_side.im;
        current = Elimination {
            diagonal: next.diagonal + subdiagonal * first,
            subdiagonal: far * first,
            right_side: Point {
                re: next.right_side.re + re * first,
                im: next.right_side.im + im * first,
            },
        };
        next.diagonal = far * second;
        next.right_side = Point {
            re: re * second,
            im: im * second,
        };
        let solution = Point {
            re: re * inverse_pivot,
            im: im * inverse_pivot,
        };
        factors.push(FactorColumn {
            first,
            second,
            solution,
        });
    }
    let mut near = Point::default();
    let mut far = Point::default();
    for (n, column) in factors.iter().enumerate().rev() {
        let point = Point {
            re: column.solution.re - near.re * column.first - far.re * column.second,
            im: column.solution.im - near.im * column.first - far.im * column.second,
        };
        far = std::mem::replace(&mut near, point);
        emit(n, point);
    }
}
