//! Row-major matrix views of `f32` slices, and their product (GEMM),
//! which faer computes on the calling thread.

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};

/// A read-only matrix view of a slice.
#[derive(Clone, Copy, Debug)]
pub struct Matrix<'a>(MatRef<'a, f32>);

/// A mutable matrix view of a slice: the destination of a product.
#[derive(Debug)]
pub struct MatrixMut<'a> {
    values: &'a mut [f32],
    row_count: usize,
    column_count: usize,
    stride: usize,
}

impl<'a> Matrix<'a> {
    /// Views `values` as a row-major matrix. Panics if it has fewer than `row_count × column_count` elements.
    pub fn new(values: &'a [f32], row_count: usize, column_count: usize) -> Self {
        Self::strided(values, row_count, column_count, column_count)
    }

    /// Views rows that start `stride` elements apart. Panics if the last row exceeds `values`.
    pub fn strided(
        values: &'a [f32],
        row_count: usize,
        column_count: usize,
        stride: usize,
    ) -> Self {
        Self(MatRef::from_row_major_slice_with_stride(
            values,
            row_count,
            column_count,
            stride,
        ))
    }

    /// Returns the transposed view, without copying.
    pub fn transposed(self) -> Self {
        Self(self.0.transpose())
    }

    /// The number of rows.
    pub fn rows(self) -> usize {
        self.0.nrows()
    }

    /// Returns one row. Panics if `index` is out of bounds, or if the matrix is transposed.
    #[inline(always)]
    pub fn row(self, index: usize) -> &'a [f32] {
        self.0
            .row(index)
            .try_as_row_major()
            .expect("the matrix is not transposed")
            .as_slice()
    }
}

impl<'a> MatrixMut<'a> {
    /// The mutable counterpart of [`Matrix::new`].
    pub fn new(values: &'a mut [f32], row_count: usize, column_count: usize) -> Self {
        Self::strided(values, row_count, column_count, column_count)
    }

    /// The mutable counterpart of [`Matrix::strided`].
    pub fn strided(
        values: &'a mut [f32],
        row_count: usize,
        column_count: usize,
        stride: usize,
    ) -> Self {
        Self {
            values,
            row_count,
            column_count,
            stride,
        }
    }

    /// Copies `row` into every row. Panics if its length is not the column count.
    pub fn fill_rows(&mut self, row: &[f32]) {
        for index in 0..self.row_count {
            self.values[index * self.stride..][..self.column_count].copy_from_slice(row);
        }
    }

    /// `self = a·b`. Panics if the shapes do not agree.
    pub fn set_product(&mut self, a: Matrix, b: Matrix) {
        self.multiply(Accum::Replace, a, b);
    }

    /// `self += a·b`. Panics if the shapes do not agree.
    pub fn add_product(&mut self, a: Matrix, b: Matrix) {
        self.multiply(Accum::Add, a, b);
    }

    fn multiply(&mut self, accumulate: Accum, a: Matrix, b: Matrix) {
        // faer is optimized for column-major output, so compute (a·b)ᵀ = bᵀ·aᵀ.
        let transposed = MatMut::from_column_major_slice_with_stride_mut(
            self.values,
            self.column_count,
            self.row_count,
            self.stride,
        );
        matmul(
            transposed,
            accumulate,
            b.0.transpose(),
            a.0.transpose(),
            1.0,
            Par::Seq,
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MAX_DIMENSION: usize = 70;

    /// A random matrix, stored row-major or column-major.
    struct Operand {
        values: Vec<f32>,
        stride: usize,
        is_transposed: bool,
    }

    impl Operand {
        fn new(stride: usize, rng: &mut fastrand::Rng) -> Self {
            Self {
                values: generate_values(stride, rng),
                stride,
                is_transposed: rng.bool(),
            }
        }

        fn as_matrix(&self, row_count: usize, column_count: usize) -> Matrix<'_> {
            if self.is_transposed {
                Matrix::strided(&self.values, column_count, row_count, self.stride).transposed()
            } else {
                Matrix::strided(&self.values, row_count, column_count, self.stride)
            }
        }

        fn get_element(&self, row: usize, column: usize) -> f32 {
            if self.is_transposed {
                self.values[column * self.stride + row]
            } else {
                self.values[row * self.stride + column]
            }
        }
    }

    fn generate_values(stride: usize, rng: &mut fastrand::Rng) -> Vec<f32> {
        (0..MAX_DIMENSION * stride)
            .map(|_| rng.f32() - 0.5)
            .collect()
    }

    #[test]
    fn products_match_scalar_reference_for_every_layout() {
        let mut rng = fastrand::Rng::with_seed(1);
        for case in 0..200 {
            let max_dimension = if case < 100 { 4 } else { MAX_DIMENSION };
            let row_count = rng.usize(1..=max_dimension);
            let inner_count = rng.usize(1..=max_dimension);
            let column_count = rng.usize(1..=max_dimension);
            let stride = MAX_DIMENSION + rng.usize(0..5);
            let a = Operand::new(stride, &mut rng);
            let b = Operand::new(stride, &mut rng);
            let initial = generate_values(stride, &mut rng);
            let accumulates = rng.bool();

            let mut actual = initial.clone();
            let multiply = if accumulates {
                MatrixMut::add_product
            } else {
                MatrixMut::set_product
            };
            multiply(
                &mut MatrixMut::strided(&mut actual, row_count, column_count, stride),
                a.as_matrix(row_count, inner_count),
                b.as_matrix(inner_count, column_count),
            );
            for (index, (actual, initial)) in actual.iter().zip(&initial).enumerate() {
                let row = index / stride;
                let column = index % stride;
                let mut expected = *initial;
                if row < row_count && column < column_count {
                    let sum: f32 = (0..inner_count)
                        .map(|k| a.get_element(row, k) * b.get_element(k, column))
                        .sum();
                    expected = if accumulates { initial + sum } else { sum };
                }
                assert!((actual - expected).abs() < 1e-4, "case {case}");
            }
        }
    }
}
