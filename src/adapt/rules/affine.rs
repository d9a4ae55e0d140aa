//! Affine projection (Ozeki and Umeda, 1984): `w += μ·X̄·(XᵀX̄ + ε·I)⁻¹·e`, where the columns of `X` are
//! the last `order` input vectors and `e` holds their errors under the current weights.

use pulp::Simd;

use super::{Regularization, Sample, UpdateInput};
use crate::adapt::{StateVisitor, check_count};
use crate::kernel::vector::inline::{add_rows, correlate};
use crate::{Result, Weights};

const MAX_ORDER: usize = 32;

/// The input vectors are a circular buffer; the solution does not depend on their order.
#[derive(Clone, Debug)]
pub struct Projection<T: Sample> {
    inputs: Weights<T>,
    newest_index: usize,
    /// `XᵀX̄`
    gram_matrix: Weights<T>,
    errors: Vec<T>,
    pub regularization: Regularization<T::Real>,
    /// Scratch: the factorization of `gram_matrix`.
    factors: Weights<T>,
    /// Scratch: the coefficient of each input vector in the update.
    gains: Vec<T>,
}

impl<T: Sample> Projection<T> {
    pub fn new(taps: usize, order: usize, regularization: Regularization<T::Real>) -> Result<Self> {
        check_count("the projection order", order, MAX_ORDER)?;
        Ok(Self {
            inputs: Weights::zeros(order, taps),
            newest_index: 0,
            gram_matrix: Weights::zeros(order, order),
            errors: vec![T::zero(); order],
            regularization,
            factors: Weights::zeros(order, order),
            gains: vec![T::zero(); order],
        })
    }

    pub fn visit_state(&mut self, visitor: &mut StateVisitor) {
        visitor.visit_slice(self.inputs.as_mut_slice());
        visitor.visit_count(&mut self.newest_index, self.errors.len() - 1);
        visitor.visit_slice(self.gram_matrix.as_mut_slice());
        visitor.visit_slice(&mut self.errors);
    }

    pub fn clear_errors(&mut self) {
        self.errors.fill(T::zero());
    }

    #[inline(always)]
    pub fn update_weights<S: Simd>(
        &mut self,
        simd: S,
        weights: &mut [T],
        update: UpdateInput<T>,
        step_size: T::Real,
    ) {
        let order = self.errors.len();
        let newest = if self.newest_index + 1 < order {
            self.newest_index + 1
        } else {
            0
        };
        self.newest_index = newest;
        self.inputs.row_mut(newest).copy_from_slice(update.input);
        self.errors[newest] = update.error;
        for other in 0..order {
            let product = correlate(simd, self.inputs.row(other), update.input);
            self.gram_matrix.row_mut(newest)[other] = product;
            self.gram_matrix.row_mut(other)[newest] = product.conjugate();
        }
        let regularization = self.regularization.evaluate(update.level);
        self.solve_gains(regularization);
        // The update reduces the errors by μ·XᵀX̄·gains = μ·(e − ε·gains), so they need not be recomputed.
        for (error, gain) in self.errors.iter_mut().zip(&mut self.gains) {
            *error -= (*error - gain.scaled(regularization)).scaled(step_size);
            *gain = gain.scaled(step_size);
        }
        add_rows(simd, weights, &self.gains, self.inputs.as_slice());
    }

    /// `gains = (gram_matrix + regularization·I)⁻¹·errors`
    #[inline(always)]
    fn solve_gains(&mut self, regularization: T::Real) {
        self.factors
            .as_mut_slice()
            .copy_from_slice(self.gram_matrix.as_slice());
        self.gains.copy_from_slice(&self.errors);
        crate::kernel::solve(self.factors.as_mut_slice(), regularization, &mut self.gains);
    }
}
