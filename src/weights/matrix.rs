//! A dense matrix of weights, stored row after row from the start of a cache line.

use aligned_vec::{AVec, ConstAlign};
use num_traits::Zero;

use crate::{Error, Result};

const ALIGNMENT: usize = align_of::<crate::kernel::F32x16>();

/// Rows of weights. Each row belongs to one unit, and each column to one input.
#[derive(Clone, Debug, PartialEq)]
pub struct Weights<T = f32> {
    rows: usize,
    columns: usize,
    values: AVec<T, ConstAlign<ALIGNMENT>>,
}

impl<T: Copy> Weights<T> {
    /// All zero.
    pub fn zeros(rows: usize, columns: usize) -> Self
    where
        T: Zero,
    {
        let mut values = AVec::with_capacity(ALIGNMENT, rows * columns);
        values.resize(rows * columns, T::zero());
        Self {
            rows,
            columns,
            values,
        }
    }

    /// Calls `weight(row, column)` for each weight, row after row.
    pub fn from_fn(rows: usize, columns: usize, mut weight: impl FnMut(usize, usize) -> T) -> Self {
        let mut values = AVec::with_capacity(ALIGNMENT, rows * columns);
        for row in 0..rows {
            (0..columns).for_each(|column| values.push(weight(row, column)));
        }
        Self {
            rows,
            columns,
            values,
        }
    }

    /// A single row: one Adaline, or the taps of one FIR filter.
    pub fn from_row(values: &[T]) -> Self {
        Self {
            rows: 1,
            columns: values.len(),
            values: AVec::from_slice(ALIGNMENT, values),
        }
    }

    /// Takes `values` row after row. Fails unless there are `rows × columns` of them.
    pub fn from_slice(rows: usize, columns: usize, values: &[T]) -> Result<Self> {
        if rows.checked_mul(columns) != Some(values.len()) {
            let count = values.len();
            return Err(Error::Invalid(format!(
                "{count} weights do not fill {rows} rows of {columns}"
            )));
        }
        Ok(Self {
            rows,
            columns,
            ..Self::from_row(values)
        })
    }

    /// The same shape with each weight converted, as from `f64` to `f32`.
    pub fn map<U: Copy>(&self, mut convert: impl FnMut(T) -> U) -> Weights<U> {
        Weights::from_fn(self.rows, self.columns, |row, column| {
            convert(self.row(row)[column])
        })
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of weights in a row.
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// One row. Panics if there is no such row.
    #[inline(always)]
    pub fn row(&self, row: usize) -> &[T] {
        &self.values[row * self.columns..][..self.columns]
    }

    /// One row, to change. Panics if there is no such row.
    #[inline(always)]
    pub fn row_mut(&mut self, row: usize) -> &mut [T] {
        &mut self.values[row * self.columns..][..self.columns]
    }

    /// Every weight, row after row.
    #[inline(always)]
    pub fn as_slice(&self) -> &[T] {
        &self.values
    }

    /// Every weight, row after row, to change.
    #[inline(always)]
    pub fn as_mut_slice(&mut self) -> &mut [T] {
        &mut self.values
    }
}

impl Weights<f64> {
    /// Returns the index of the first row that has a NaN or infinite value.
    pub fn find_non_finite_row(&self) -> Option<usize> {
        let index = self.values.iter().position(|value| !value.is_finite())?;
        Some(index / self.columns)
    }
}

#[cfg(feature = "train")]
impl<'a> From<&'a Weights> for crate::kernel::matrix::Matrix<'a> {
    fn from(weights: &'a Weights) -> Self {
        Self::new(weights.as_slice(), weights.rows(), weights.columns())
    }
}
