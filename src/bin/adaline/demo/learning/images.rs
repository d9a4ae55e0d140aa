//! Small binary images for the pattern recognition demos.

use adaline::Weights;
use adaline::plot::{Grid, Panel};

/// Parses rows of text, in which `#` is 1 and any other character is 0.
pub fn parse_pattern(rows: &[&str]) -> Weights {
    Weights::from_fn(rows.len(), rows[0].len(), |row, column| {
        f32::from(rows[row].as_bytes()[column] == b'#')
    })
}

/// Copies `pattern` into a `side × side` image of zeros at the given offset, wrapping at the edges.
pub fn embed_pattern(
    pattern: &Weights,
    side: usize,
    (row_offset, column_offset): (usize, usize),
) -> Weights {
    Weights::from_fn(side, side, |row, column| {
        let row = (row + side - row_offset) % side;
        let column = (column + side - column_offset) % side;
        if row < pattern.rows() && column < pattern.columns() {
            pattern.row(row)[column]
        } else {
            0.0
        }
    })
}

pub fn plot_image(title: String, image: &Weights) -> Panel {
    let values = image.as_slice().iter().map(|&value| f64::from(value));
    let scale = values.clone().fold(f64::MAX, f64::min)..values.fold(f64::MIN, f64::max);
    let cell = |column, row| image.row(image.rows() - 1 - row)[column] as f64;
    Panel::new(title).heat_map(
        Grid::from_cells(0.0..1.0, 0.0..1.0, (image.columns(), image.rows()), cell),
        scale,
    )
}
