//! The options that give the array geometry.

use std::path::Path;

use adaline::beamform::Array;
use adaline::io::table::Table;
use adaline::{Error, Result};

use crate::signals::is_table;

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Layout {
    /// Microphone positions in metres: "x,x,x" along a line, "x,y x,y x,y" or "x,y,z …", or a table with those columns
    #[arg(short, long, value_name = "METRES", allow_hyphen_values = true)]
    positions: Option<String>,
    /// Spacing of a uniform linear array along the x axis
    #[arg(long, value_name = "METRES")]
    line: Option<f64>,
    /// Radius of a uniform circular array, anticlockwise from the x axis
    #[arg(long, value_name = "METRES")]
    circle: Option<f64>,
}

impl Layout {
    /// The path of the table of positions, if `--positions` names one.
    pub fn get_table_path(&self) -> Option<&Path> {
        self.positions
            .as_deref()
            .map(Path::new)
            .filter(|path| is_table(path))
    }

    pub fn build_array(&self, channel_count: usize) -> Result<Array> {
        let positions = match (self.get_table_path(), &self.positions, self.line) {
            (Some(path), ..) => read_positions(&Table::read(path)?)?,
            (_, Some(text), _) => parse_positions(text)?,
            (_, _, Some(spacing)) => return Array::line(channel_count, spacing),
            _ => return Array::circle(channel_count, self.circle.unwrap_or_default()),
        };
        if positions.len() != channel_count {
            return Err(Error::Invalid(format!(
                "there are {} positions for {channel_count} channels",
                positions.len()
            )));
        }
        Array::new(&positions)
    }
}

fn parse_positions(text: &str) -> Result<Vec<[f64; 3]>> {
    // A space after a comma does not end a position.
    let text = text.split(',').map(str::trim).collect::<Vec<_>>().join(",");
    let mut entries: Vec<&str> = text
        .split([' ', ';', '\t', '\n'])
        .filter(|entry| !entry.is_empty())
        .collect();
    if let [line] = entries[..] {
        entries = line.split(',').collect();
    }
    let parse_position = |entry: &&str| match entry
        .split(',')
        .map(str::parse)
        .collect::<Result<Vec<f64>, _>>()
        .as_deref()
    {
        Ok(&[x]) => Ok([x, 0.0, 0.0]),
        Ok(&[x, y]) => Ok([x, y, 0.0]),
        Ok(&[x, y, z]) => Ok([x, y, z]),
        _ => Err(Error::Invalid(format!(
            "the position {entry:?} is not x, x,y or x,y,z in metres"
        ))),
    };
    entries.iter().map(parse_position).collect()
}

fn read_positions(table: &Table) -> Result<Vec<[f64; 3]>> {
    let mut positions = vec![[0.0; 3]; table.row_count()];
    for (axis, name) in ["x", "y", "z"].into_iter().enumerate() {
        let column = match table.has_header() {
            true if axis == 0 => Some(table.resolve_column(name)?),
            true => table.find_column(name)?,
            false => Some(axis).filter(|&axis| axis < table.names().len()),
        };
        let values = column
            .map(|column| table.parse_numbers(column))
            .transpose()?
            .unwrap_or_default();
        positions
            .iter_mut()
            .zip(values)
            .for_each(|(position, value)| position[axis] = value);
    }
    Ok(positions)
}
