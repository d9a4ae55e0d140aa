//! Reads a command's input table.

use std::path::Path;

use adaline::Result;
use adaline::io::table::Table;

use crate::terminal::warn;

/// Reads the table at `path`, removes its summary rows, and prints a warning for each.
pub fn read_data_table(path: &Path) -> Result<Table> {
    let mut table = Table::read(path)?;
    for line in table.remove_summary_rows()? {
        warn(&format!(
            "{}: line {line} is a summary or a note, not data, and is skipped",
            path.display()
        ));
    }
    Ok(table)
}
