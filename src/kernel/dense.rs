//! Matrix products for small `f32` networks, with one operand in vectors and the other broadcast.

use pulp::Simd;

use super::dispatch::vectorized;
use super::lanes::{F32x16, Load};

/// Sums that stay in registers together.
const UNROLLED_SUMS: usize = 4;

/// `sums[r] += biases[r] + Σᵢ matrix[r][i]·vectors[i]`, for a row-major `matrix`.
pub fn add_matrix_product(matrix: &[f32], biases: &[f32], vectors: &[F32x16], sums: &mut [F32x16]) {
    let grouped_count = sums.len() / UNROLLED_SUMS * UNROLLED_SUMS;
    let (grouped_sums, other_sums) = sums.split_at_mut(grouped_count);
    vectorized!(|simd| {
        add_row_groups::<UNROLLED_SUMS>(simd, matrix, biases, vectors, grouped_sums);
        let other_rows = &matrix[grouped_count * vectors.len()..];
        add_row_groups::<1>(
            simd,
            other_rows,
            &biases[grouped_count..],
            vectors,
            other_sums,
        );
    })
}

#[inline(always)]
#[allow(clippy::needless_range_loop)] // `row` indexes four arrays
fn add_row_groups<const ROWS: usize>(
    simd: impl Simd,
    matrix: &[f32],
    biases: &[f32],
    vectors: &[F32x16],
    sums: &mut [F32x16],
) {
    let length = vectors.len();
    let groups = sums
        .as_chunks_mut::<ROWS>()
        .0
        .iter_mut()
        .zip(biases.as_chunks::<ROWS>().0);
    for ((outputs, biases), weights) in groups.zip(matrix.chunks_exact(ROWS * length)) {
        let mut sums = [simd.splat(0.0); ROWS];
        let mut rows = [&weights[..length]; ROWS];
        for row in 0..ROWS {
            sums[row] = simd.load(&outputs[row]) + biases[row];
            rows[row] = &weights[row * length..][..length];
        }
        for (index, vector) in vectors.iter().enumerate() {
            let vector = simd.load(vector);
            for row in 0..ROWS {
                sums[row] = sums[row].add_product(simd.splat(rows[row][index]), vector);
            }
        }
        for row in 0..ROWS {
            outputs[row] = sums[row].store();
        }
    }
}

/// The weights from one input to 64 units.
pub type Column = [F32x16; UNROLLED_SUMS];

/// `sums[g] += Σᵢ inputs[i]·columns[g][i]`, for each group `g` of 64 units.
pub fn add_weighted_columns(columns: &[Column], inputs: &[f32], sums: &mut [Column]) {
    vectorized!(|simd| {
        for (group, columns) in sums.iter_mut().zip(columns.chunks_exact(inputs.len())) {
            let mut sums = [simd.splat(0.0); UNROLLED_SUMS];
            for (&input, column) in inputs.iter().zip(columns) {
                for (sum, weights) in sums.iter_mut().zip(column) {
                    *sum = sum.add_product(simd.splat(input), simd.load(weights));
                }
            }
            for (output, sum) in group.iter_mut().zip(sums) {
                *output = (simd.load(output) + sum).store();
            }
        }
    })
}
