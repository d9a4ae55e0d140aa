//! The text of one column.

/// Concatenated cells.
#[derive(Clone, Debug)]
pub(super) struct Cells {
    text: String,
    /// The byte offset of each cell, and of the end. The file size limit keeps them within 32 bits.
    bounds: Vec<u32>,
}

impl Cells {
    pub fn new() -> Self {
        Self {
            text: String::new(),
            bounds: vec![0],
        }
    }

    #[inline]
    pub fn push(&mut self, cell: &str) {
        self.text.push_str(cell);
        self.bounds.push(self.text.len() as u32);
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        self.bounds
            .array_windows()
            .map(|&[start, end]| &self.text[start as usize..end as usize])
    }
}

impl<'a> FromIterator<&'a str> for Cells {
    fn from_iter<I: IntoIterator<Item = &'a str>>(iter: I) -> Self {
        let mut cells = Self::new();
        iter.into_iter().for_each(|cell| cells.push(cell));
        cells
    }
}

impl std::ops::Index<usize> for Cells {
    type Output = str;

    #[inline]
    fn index(&self, row: usize) -> &str {
        &self.text[self.bounds[row] as usize..self.bounds[row + 1] as usize]
    }
}
