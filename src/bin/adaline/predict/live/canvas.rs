//! Draws curves with Braille characters, and bar charts with block elements.
//!
//! ratatui is not used: its canvas and sparkline, without optional features, would add 24 crates and 41 s of CPU time to
//! a clean build, to replace these 60 lines.

/// The bit of a Braille character for each dot, by row and column.
const BRAILLE_BITS: [[u8; 2]; 4] = [[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]];
const BAR_SYMBOLS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// A grid of Braille characters, each two dots wide and four high.
pub struct Canvas {
    cells: Vec<Vec<u8>>,
}

impl Canvas {
    pub fn new(columns: usize, rows: usize) -> Self {
        Self {
            cells: vec![vec![0; columns]; rows],
        }
    }

    /// Fills the dots of column `x` between two heights, which range from −1 at the bottom to 1 at the top.
    pub fn draw_vertical_line(&mut self, x: usize, from: f32, to: f32) {
        let max_y = (4 * self.cells.len() - 1) as f32;
        let to_y = |height: f32| ((1.0 - height.clamp(-1.0, 1.0)) / 2.0 * max_y).round() as usize;
        for y in to_y(from.max(to))..=to_y(from.min(to)) {
            self.cells[y / 4][x / 2] |= BRAILLE_BITS[y % 4][x % 2];
        }
    }

    /// Draws a connected curve with one height per column of dots.
    pub fn draw_curve(&mut self, heights: &[f32]) {
        for (x, &height) in heights.iter().enumerate() {
            // Each point extends halfway to its neighbours.
            for neighbour in [x.saturating_sub(1), (x + 1).min(heights.len() - 1)] {
                self.draw_vertical_line(x, height, f32::midpoint(height, heights[neighbour]));
            }
        }
    }

    pub fn render_rows(&self) -> impl Iterator<Item = String> {
        let to_character = |&dots: &u8| {
            char::from_u32(0x2800 + u32::from(dots))
                .filter(|_| dots != 0)
                .unwrap_or(' ')
        };
        self.cells
            .iter()
            .map(move |row| row.iter().map(to_character).collect())
    }
}

/// Returns the rows of a bar chart, top first, for heights from 0 to 1.
pub fn render_bars(heights: &[f32], rows: usize) -> impl Iterator<Item = String> {
    (0..rows).rev().map(move |row| {
        let count_eighths = |height: f32| {
            ((height * rows as f32 - row as f32) * 8.0)
                .round()
                .clamp(0.0, 8.0) as usize
        };
        heights
            .iter()
            .map(|&height| BAR_SYMBOLS[count_eighths(height)])
            .collect()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn draws_a_rising_line_and_rising_bars() {
        let mut canvas = Canvas::new(2, 1);
        [-1.0, -0.3, 0.3, 1.0]
            .iter()
            .enumerate()
            .for_each(|(x, &height)| canvas.draw_vertical_line(x, height, height));
        assert_eq!(canvas.render_rows().collect::<Vec<_>>(), ["⡠⠊"]);
        assert_eq!(
            render_bars(&[0.0, 0.25, 0.75, 1.0], 2).collect::<Vec<_>>(),
            ["  ▄█", " ▄██"]
        );
    }
}
