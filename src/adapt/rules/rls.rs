//! Recursive least squares in Potter's square-root form. The inverse correlation matrix is `P = σ·Σ r·rᴴ` over the rows
//! `r` of its square root, so rounding cannot make it indefinite, which is how conventional RLS diverges.
//!
//! The forgetting factor changes only the scalar `σ`, and each rank-one update of the square root is deferred to the
//! next sample. A sample therefore needs one pass over the matrix instead of three.

use num_traits::{Float, One};
use pulp::Simd;

use super::{Real, Sample, UpdateInput};
use crate::adapt::{StateVisitor, check_count};
use crate::error::check_positive;
use crate::kernel::vector::inline::{add_rows, add_scaled, correlate, dot};
use crate::{Error, Result, Weights};

/// At this length the square root takes 16 MB in `f32`, and a sample takes about a millisecond.
const MAX_TAPS: usize = 2048;

/// The default regularization, relative to the input level.
const REGULARIZATION_LEVEL_RATIO: f64 = 3e-3;

/// The upper bound of `P` in any direction, times the input level. Without it, `P` grows exponentially in directions
/// that the input does not excite (covariance windup).
const MAX_NORMALIZED_COVARIANCE: f64 = 1e6;

/// Rows are checked against that bound so often that `P` grows by at most `e` to this power between checks.
const MAX_LOG_GROWTH: f64 = 4.0;

/// Limits the cost of those checks if the memory is far shorter than the filter.
const MAX_CHECKS_PER_SAMPLE: usize = 16;

/// Above this value, `σ` is multiplied into the square root.
const MAX_SCALE: f64 = 16.0;

/// Rows that are processed together while they are in the L1 cache. The matrix is padded with zeros to a multiple of this
/// order, because partial vectors are several times slower.
const GROUP_ROWS: usize = 8;

#[derive(Clone, Debug)]
pub struct Rls<T: Sample> {
    tap_count: usize,
    forgetting_factor: T::Real,
    regularization: Option<T::Real>,
    checks_per_sample: usize,

    /// The square root of `P/σ`, before the pending update `r += gain·conj(direction)` of each row.
    root: Weights<T>,
    /// `σ`
    scale: T::Real,
    /// The gain of each row in the pending update.
    gains: Weights<T>,
    /// `conj(P·x̄)/σ` for the latest input vector.
    direction: Weights<T>,
    /// The number of samples until the input level is known and `P` can be initialized.
    warm_up_samples: usize,
    /// The row that was last checked for windup.
    checked_row: usize,

    /// Scratch: the next `direction`.
    next_direction: Weights<T>,
    /// Scratch: an input vector with padding.
    padded_input: Vec<T>,
}

impl<T: Sample> Rls<T> {
    pub fn new(taps: usize, forgetting_factor: f64, regularization: Option<f64>) -> Result<Self> {
        check_count("the number of taps for RLS", taps, MAX_TAPS)?;
        if !(forgetting_factor > 0.0 && forgetting_factor <= 1.0) {
            return Err(Error::Invalid(format!(
                "the forgetting factor must be in (0, 1], not {forgetting_factor}"
            )));
        }
        let regularization = regularization
            .map(|value| check_positive("the regularization", value))
            .transpose()?;
        let log_growth = -forgetting_factor.ln() * taps as f64;
        let order = taps.next_multiple_of(GROUP_ROWS);
        let mut rls = Self {
            tap_count: taps,
            forgetting_factor: Real::of(forgetting_factor),
            regularization: regularization.map(Real::of),
            checks_per_sample: ((log_growth / MAX_LOG_GROWTH).ceil() as usize)
                .clamp(1, MAX_CHECKS_PER_SAMPLE),
            root: Weights::zeros(order, order),
            scale: T::Real::one(),
            gains: Weights::zeros(1, order),
            direction: Weights::zeros(1, order),
            warm_up_samples: 0,
            checked_row: 0,
            next_direction: Weights::zeros(1, order),
            padded_input: vec![T::zero(); order],
        };
        rls.initialize();
        Ok(rls)
    }

    pub fn initialize(&mut self) {
        match self.regularization {
            Some(regularization) => self.initialize_covariance(regularization),
            None => self.warm_up_samples = self.tap_count,
        }
    }

    /// `P = I/regularization`
    fn initialize_covariance(&mut self, regularization: T::Real) {
        self.scale = T::Real::one();
        self.gains.as_mut_slice().fill(T::zero());
        self.direction.as_mut_slice().fill(T::zero());
        self.root.as_mut_slice().fill(T::zero());
        self.padded_input.fill(T::zero());
        for row in 0..self.tap_count {
            self.root.row_mut(row)[row] = T::from_real(regularization.sqrt().recip());
        }
    }

    pub fn visit_state(&mut self, visitor: &mut StateVisitor) {
        visitor.visit_slice(self.root.as_mut_slice());
        visitor.visit_value(&mut self.scale);
        visitor.visit_slice(self.gains.as_mut_slice());
        visitor.visit_slice(self.direction.as_mut_slice());
        visitor.visit_count(&mut self.warm_up_samples, self.tap_count);
        visitor.visit_count(&mut self.checked_row, self.tap_count - 1);
    }

    #[inline(always)]
    pub fn update_weights<S: Simd>(&mut self, simd: S, weights: &mut [T], update: UpdateInput<T>) {
        // A silent input carries no information, so nothing is forgotten during it.
        if !update.energy.is_normal() {
            return;
        }
        if self.warm_up_samples > 0 {
            self.warm_up_samples -= 1;
            if self.warm_up_samples > 0 {
                return;
            }
            self.initialize_covariance(update.level * Real::of(REGULARIZATION_LEVEL_RATIO));
        }
        let mut padded_input = std::mem::take(&mut self.padded_input);
        let mut input = update.input;
        if input.len() < padded_input.len() {
            padded_input[..input.len()].copy_from_slice(input);
            input = &padded_input;
        }
        // Loop overhead dominates for short rows, unless their length is a constant.
        let gain = match input.len() {
            8 => self.update_covariance(simd, &input[..8], self.forgetting_factor),
            16 => self.update_covariance(simd, &input[..16], self.forgetting_factor),
            32 => self.update_covariance(simd, &input[..32], self.forgetting_factor),
            _ => self.update_covariance(simd, input, self.forgetting_factor),
        };
        self.padded_input = padded_input;
        let direction = self.direction.as_slice();
        add_scaled(simd, weights, update.error.scaled(gain), direction);
        if self.scale > Real::of(MAX_SCALE) {
            self.normalize_scale();
        }
        for _ in 0..self.checks_per_sample {
            self.limit_windup(simd, update.level);
        }
    }

    /// `P = (P − P·x̄·xᵀ·P/α)/λ`, where `α = λ + xᵀ·P·x̄`. The gain vector `P·x̄/α` is then `conj(direction)` times the
    /// returned factor.
    #[inline(always)]
    fn update_covariance<S: Simd>(
        &mut self,
        simd: S,
        input: &[T],
        forgetting_factor: T::Real,
    ) -> T::Real {
        let order = input.len();
        let gains = &mut self.gains.as_mut_slice()[..order];
        update_and_project(
            simd,
            &mut self.root.as_mut_slice()[..order * order],
            gains,
            &self.direction.as_slice()[..order],
            input,
            &mut self.next_direction.as_mut_slice()[..order],
        );
        std::mem::swap(&mut self.direction, &mut self.next_direction);
        let scale = self.scale;
        let alpha = forgetting_factor + scale * correlate(simd, gains, gains).real();
        let factor = -scale / (alpha + (forgetting_factor * alpha).sqrt());
        for gain in gains {
            *gain = gain.scaled(factor);
        }
        self.scale = scale / forgetting_factor;
        scale / alpha
    }

    /// Sets `σ` to 1 without changing `P`.
    #[inline(always)]
    fn normalize_scale(&mut self) {
        let factor = std::mem::replace(&mut self.scale, T::Real::one()).sqrt();
        for values in [self.root.as_mut_slice(), self.gains.as_mut_slice()] {
            for value in values {
                *value = value.scaled(factor);
            }
        }
    }

    /// Checks the next row. If it exceeds the bound, updates `P` with an input along that row, which changes neither
    /// the weights nor the well-excited directions.
    #[inline(always)]
    fn limit_windup<S: Simd>(&mut self, simd: S, level: T::Real) {
        self.checked_row = if self.checked_row + 1 < self.tap_count {
            self.checked_row + 1
        } else {
            0
        };
        let row = self.root.row(self.checked_row);
        let squared_norm = correlate(simd, row, row).real();
        let bound = T::Real::of(MAX_NORMALIZED_COVARIANCE) / level;
        if self.scale * squared_norm > bound {
            // This reduces the row to at most a tenth of the bound.
            let gain = (T::Real::of(10.0) / bound).sqrt() / squared_norm.sqrt();
            let mut input = std::mem::take(&mut self.padded_input);
            for (input, value) in input.iter_mut().zip(row) {
                *input = value.conjugate().scaled(gain);
            }
            self.update_covariance(simd, &input, T::Real::one());
            self.padded_input = input;
        }
    }
}

/// Applies the pending update `r += gain·conj(direction)` to each row `r` of `root`. Then replaces each of `gains` by
/// the projection `r·input`, and sets `next_direction` to `Σ (r·input)·conj(r)`.
#[inline(always)]
fn update_and_project<T: Sample, S: Simd>(
    simd: S,
    root: &mut [T],
    gains: &mut [T],
    direction: &[T],
    input: &[T],
    next_direction: &mut [T],
) {
    let order = input.len();
    next_direction.fill(T::zero());
    for (group, gains) in gains.as_chunks_mut::<GROUP_ROWS>().0.iter_mut().enumerate() {
        let rows = &mut root[group * GROUP_ROWS * order..][..GROUP_ROWS * order];
        for (index, gain) in gains.iter_mut().enumerate() {
            let row = &mut rows[index * order..][..order];
            add_scaled(simd, row, *gain, direction);
            *gain = dot(simd, row, input);
        }
        add_rows(simd, next_direction, gains, rows);
    }
}
