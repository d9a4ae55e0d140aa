//! In-place solver for small Hermitian positive semidefinite linear systems,
//! by Gaussian elimination with diagonal loading.

use num_traits::Float;

use super::vector::Sample;

/// Replaces `values` by `(matrix + regularization·I)⁻¹·values`. The row-major `matrix` must be Hermitian and positive
/// semidefinite, so no pivoting is needed. Only its upper triangle is read, and that triangle is overwritten.
#[inline(always)]
pub fn solve<T: Sample>(matrix: &mut [T], regularization: T::Real, values: &mut [T]) {
    let order = values.len();
    for pivot in 0..order {
        // Only rounding error can make a diagonal element negative.
        let inverse = (matrix[pivot * order + pivot].real().abs() + regularization).recip();
        matrix[pivot * order + pivot] = T::from_real(inverse);
        for row in pivot + 1..order {
            let multiplier = matrix[pivot * order + row].conjugate().scaled(inverse);
            for column in row..order {
                let pivot_row_element = matrix[pivot * order + column];
                matrix[row * order + column] -= multiplier * pivot_row_element;
            }
            let pivot_value = values[pivot];
            values[row] -= multiplier * pivot_value;
        }
    }
    // Back substitution.
    for row in (0..order).rev() {
        let solved_sum = (row + 1..order).fold(T::zero(), |sum, column| {
            sum + matrix[row * order + column] * values[column]
        });
        values[row] = (values[row] - solved_sum).scaled(matrix[row * order + row].real());
    }
}
