//! Per-column standardization and its inverse.

use crate::weights::file::WeightFile;
use crate::{Result, Weights};

/// An affine map of each column: `scaled = (value − offset) / scale`.
#[doc(alias = "StandardScaler")]
#[derive(Clone, Debug, PartialEq)]
pub struct Scaling {
    pub(crate) offsets: Vec<f64>,
    pub(crate) scales: Vec<f64>,
}

impl Scaling {
    /// The identity for this number of `columns`.
    pub fn identity(columns: usize) -> Self {
        Self {
            offsets: vec![0.0; columns],
            scales: vec![1.0; columns],
        }
    }

    /// Maps each column of `values` to mean 0 and variance 1. A constant column becomes exactly zero.
    pub fn standardize(values: &Weights<f64>) -> Self {
        let Self {
            mut offsets,
            mut scales,
        } = Self::identity(values.columns());
        let count = values.rows() as f64;
        if values.rows() > 0 {
            // Sums are relative to the first row and normalized by the range, which avoids cancellation and overflow.
            let ranges = reduce_columns(
                values,
                values.row(0),
                |max, deviation, _| max.max(deviation.abs()),
                &scales,
            );
            let normalizers: Vec<f64> = ranges
                .iter()
                .map(|&range| if range.is_normal() { range } else { 1.0 })
                .collect();
            let sums = reduce_columns(
                values,
                values.row(0),
                |sum, deviation, normalizer| sum + deviation / normalizer,
                &normalizers,
            );
            offsets = (0..sums.len())
                .map(|column| values.row(0)[column] + sums[column] / count * normalizers[column])
                .collect();
            let squares = reduce_columns(
                values,
                &offsets,
                |sum, deviation, normalizer| sum + (deviation / normalizer).powi(2),
                &normalizers,
            );
            let deviations = squares
                .iter()
                .zip(normalizers)
                .map(|(square, normalizer)| (square / count).sqrt() * normalizer);
            scales = deviations
                .map(|deviation| {
                    if deviation.is_normal() {
                        deviation
                    } else {
                        1.0
                    }
                })
                .collect();
        }
        Self { offsets, scales }
    }

    /// The offset of each column, in that column's unit.
    pub fn offsets(&self) -> &[f64] {
        &self.offsets
    }

    /// The scale of each column, in that column's unit.
    pub fn scales(&self) -> &[f64] {
        &self.scales
    }

    /// Scales one `row`.
    pub fn apply(&self, row: &[f64]) -> impl Iterator<Item = f64> {
        row.iter()
            .zip(&self.offsets)
            .zip(&self.scales)
            .map(|((value, offset), scale)| (value - offset) / scale)
    }

    /// Scales `row` into `scaled`, in single precision.
    pub(crate) fn apply_to_f32(&self, row: &[f64], scaled: &mut [f32]) {
        scaled
            .iter_mut()
            .zip(self.apply(row))
            .for_each(|(destination, value)| *destination = value as f32);
    }

    /// Scales every row of `values`, in single precision.
    #[cfg(feature = "train")]
    pub(crate) fn apply_to_matrix(&self, values: &Weights<f64>) -> Weights {
        let mut scaled = Weights::zeros(values.rows(), values.columns());
        (0..values.rows()).for_each(|row| self.apply_to_f32(values.row(row), scaled.row_mut(row)));
        scaled
    }

    /// The inverse map: converts `scaled` back to the unit of `column`.
    pub fn invert(&self, column: usize, scaled: f64) -> f64 {
        self.offsets[column] + self.scales[column] * scaled
    }

    /// Stores two rows: the offsets, and the scales.
    pub(crate) fn write(&self, file: &mut WeightFile, name: &str) -> Result<()> {
        file.insert(
            name,
            &Weights::from_slice(
                2,
                self.scales.len(),
                &[&self.offsets[..], &self.scales].concat(),
            )?,
        )
    }

    pub(crate) fn read(file: &WeightFile, name: &str, columns: usize) -> Result<Self> {
        let rows = file.read_array_with_shape(name, 2, columns)?;
        Ok(Self {
            offsets: rows.row(0).into(),
            scales: rows.row(1).into(),
        })
    }
}

/// Folds each column of `values` with `add(total, value − origin, normalizer)`, from a total of zero.
fn reduce_columns(
    values: &Weights<f64>,
    origins: &[f64],
    add: impl Fn(f64, f64, f64) -> f64,
    normalizers: &[f64],
) -> Vec<f64> {
    let mut totals = vec![0.0; values.columns()];
    for row in 0..values.rows() {
        let columns = totals
            .iter_mut()
            .zip(values.row(row))
            .zip(origins)
            .zip(normalizers);
        for (((total, value), origin), &normalizer) in columns {
            *total = add(*total, value - origin, normalizer);
        }
    }
    totals
}
