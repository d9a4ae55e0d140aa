//! A circular buffer of fixed-width rows,
//! such as the spectra of the most recent blocks.

/// A circular buffer whose rows are indexed by age: 0 is the newest.
#[derive(Clone, Debug)]
pub struct History<T> {
    values: Vec<T>,
    row_count: usize,
    width: usize,
    newest_index: usize,
}

impl<T: Copy + Default> History<T> {
    /// Creates `row_count` rows of `width` default values.
    pub fn new(row_count: usize, width: usize) -> Self {
        Self {
            values: vec![T::default(); row_count * width],
            row_count,
            width,
            newest_index: 0,
        }
    }

    /// Increments the age of every row. The oldest row becomes the newest, and is returned to be overwritten.
    pub fn advance(&mut self) -> &mut [T] {
        self.newest_index = self
            .newest_index
            .checked_sub(1)
            .unwrap_or(self.row_count - 1);
        self.row_mut(0)
    }

    /// Decrements the age of every row, for time-reversed processing. Row 0 becomes the last row, and is returned to be
    /// overwritten.
    pub fn advance_in_reverse(&mut self) -> &mut [T] {
        self.newest_index = (self.newest_index + 1) % self.row_count;
        self.row_mut(self.row_count - 1)
    }

    /// Returns the row at `age`, which must be less than the row count.
    #[inline(always)]
    pub fn row(&self, age: usize) -> &[T] {
        &self.values[self.get_row_offset(age)..][..self.width]
    }

    /// Returns the row at `age` mutably.
    #[inline(always)]
    pub fn row_mut(&mut self, age: usize) -> &mut [T] {
        let start = self.get_row_offset(age);
        &mut self.values[start..][..self.width]
    }

    /// Iterates over the rows, newest first.
    #[inline(always)]
    pub fn iter(&self) -> impl Iterator<Item = &[T]> {
        let (older, newer) = self.values.split_at(self.newest_index * self.width);
        newer
            .chunks_exact(self.width)
            .chain(older.chunks_exact(self.width))
    }

    #[inline(always)]
    fn get_row_offset(&self, age: usize) -> usize {
        debug_assert!(age < self.row_count);
        let row = self.newest_index + age;
        (if row < self.row_count {
            row
        } else {
            row - self.row_count
        }) * self.width
    }
}
