//! A convolutional first layer with global max pooling.

use serde::{Deserialize, Serialize};

/// The geometry of a convolutional (shared-weight) first layer. The input is a row-major image. Each unit has a `side ×
/// side` kernel, applies it at every position that overlaps the image, and outputs the maximum. The image is
/// zero-padded, so the output for a pattern on a blank field is translation-invariant.
#[doc(alias = "convolution")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    /// The image height in pixels.
    pub rows: u16,
    /// The image width in pixels.
    pub columns: u16,
    /// The kernel's height and width in pixels.
    pub side: u8,
}

impl Window {
    pub(crate) fn count_pixels(self) -> usize {
        usize::from(self.rows) * usize::from(self.columns)
    }

    pub(crate) fn get_patch_size(self) -> usize {
        usize::from(self.side).pow(2)
    }

    /// The number of window positions along an image edge of `length` pixels.
    fn count_edge_positions(self, length: u16) -> usize {
        usize::from(length) + usize::from(self.side) - 1
    }

    pub(crate) fn count_positions(self) -> usize {
        self.count_edge_positions(self.rows) * self.count_edge_positions(self.columns)
    }

    /// Writes the patch at each window position (im2col).
    pub(crate) fn unfold(self, image: &[f32], patches: &mut [f32]) {
        let side = usize::from(self.side);
        let positions_per_row = self.count_edge_positions(self.columns);
        patches.fill(0.0);
        for (pixel, &value) in image.iter().enumerate() {
            let row = pixel / usize::from(self.columns);
            let column = pixel % usize::from(self.columns);
            for tap in 0..self.get_patch_size() {
                let position = (row + side - 1 - tap / side) * positions_per_row + column + side
                    - 1
                    - tap % side;
                patches[position * self.get_patch_size() + tap] = value;
            }
        }
    }

    /// The index of the maximum of `unit` in `sums`, which has one row per window position.
    pub(crate) fn find_max_index(self, sums: &[f32], unit: usize) -> usize {
        let indices = (unit..sums.len()).step_by(sums.len() / self.count_positions());
        indices.fold(unit, |best, index| {
            if sums[index] > sums[best] {
                index
            } else {
                best
            }
        })
    }
}
