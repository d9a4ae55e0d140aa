//! A 2-D grid of values, and its contour lines.

use std::ops::Range;

/// `(x, y)` in the units of the axes.
pub(super) type Point = (f64, f64);

/// A rectangle of equal cells with a value in each. Row 0 is at the bottom.
#[derive(Clone, Debug)]
pub struct Grid {
    pub(super) x: Range<f64>,
    pub(super) y: Range<f64>,
    pub(super) columns: usize,
    pub(super) rows: usize,
    values: Vec<f64>,
}

impl Grid {
    /// Calls `value(column, row)` for each cell.
    pub fn from_cells(
        x: Range<f64>,
        y: Range<f64>,
        (columns, rows): (usize, usize),
        mut value: impl FnMut(usize, usize) -> f64,
    ) -> Self {
        let values = (0..columns * rows)
            .map(|cell| value(cell % columns, cell / columns))
            .collect();
        Self {
            x,
            y,
            columns,
            rows,
            values,
        }
    }

    /// Calls `value(x, y)` at the centre of each of `cells × cells` cells.
    pub fn sample(
        x: Range<f64>,
        y: Range<f64>,
        cells: usize,
        mut value: impl FnMut(f64, f64) -> f64,
    ) -> Self {
        let empty_grid = Self {
            x: x.clone(),
            y: y.clone(),
            columns: cells,
            rows: cells,
            values: Vec::new(),
        };
        Self::from_cells(x, y, (cells, cells), |column, row| {
            let (x, y) = empty_grid.to_point(column as f64 + 0.5, row as f64 + 0.5);
            value(x, y)
        })
    }

    pub(super) fn value(&self, column: usize, row: usize) -> f64 {
        self.values[row * self.columns + column]
    }

    pub(super) fn values(&self) -> impl Iterator<Item = f64> {
        self.values.iter().copied()
    }

    /// Converts fractional cell coordinates, from the bottom left corner, to a point on the axes.
    pub(super) fn to_point(&self, column: f64, row: f64) -> Point {
        let interpolate =
            |range: &Range<f64>, ratio: f64| range.start + (range.end - range.start) * ratio;
        (
            interpolate(&self.x, column / self.columns as f64),
            interpolate(&self.y, row / self.rows as f64),
        )
    }

    /// Downsamples to at most `columns × rows` cells by max pooling, so that a narrow peak stays visible.
    pub(super) fn downsample(&self, columns: usize, rows: usize) -> Self {
        let columns = self.columns.min(columns);
        let rows = self.rows.min(rows);
        let get_source_range = |cell, count, source_count| {
            cell * source_count / count..(cell + 1) * source_count / count
        };
        Self::from_cells(
            self.x.clone(),
            self.y.clone(),
            (columns, rows),
            |column, row| {
                let cells = get_source_range(row, rows, self.rows).flat_map(|row| {
                    get_source_range(column, columns, self.columns).map(move |column| (column, row))
                });
                cells
                    .map(|(column, row)| self.value(column, row))
                    .fold(f64::NAN, f64::max)
            },
        )
    }

    /// The segments along which the values cross `level`, by marching squares.
    pub(super) fn trace_contour(&self, level: f64) -> Vec<[Point; 2]> {
        let mut segments = Vec::new();
        for (column, row) in
            (1..self.rows).flat_map(|row| (1..self.columns).map(move |column| (column, row)))
        {
            let corners = [
                (column - 1, row - 1),
                (column, row - 1),
                (column, row),
                (column - 1, row),
            ];
            let crossing = |side: usize| {
                let from = corners[side];
                let to = corners[(side + 1) % 4];
                let a = self.value(from.0, from.1) - level;
                let b = self.value(to.0, to.1) - level;
                let interpolate = |from: usize, to: usize| {
                    from as f64 + (to as f64 - from as f64) * a / (a - b) + 0.5
                };
                ((a < 0.0) != (b < 0.0) && (a - b).is_finite())
                    .then(|| self.to_point(interpolate(from.0, to.0), interpolate(from.1, to.1)))
            };
            segments.extend(
                (0..4)
                    .filter_map(crossing)
                    .collect::<Vec<_>>()
                    .as_chunks::<2>()
                    .0,
            );
        }
        segments
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_contour_of_a_paraboloid_is_a_complete_circle() {
        let segments =
            Grid::sample(-2.0..2.0, -2.0..3.0, 80, |x, y| x * x + y * y).trace_contour(1.0);
        assert!(
            segments
                .iter()
                .flatten()
                .all(|(x, y)| (x.hypot(*y) - 1.0).abs() < 1e-3)
        );
        let length: f64 = segments
            .iter()
            .map(|[a, b]| (a.0 - b.0).hypot(a.1 - b.1))
            .sum();
        assert!((length - std::f64::consts::TAU).abs() < 0.01);
    }
}
