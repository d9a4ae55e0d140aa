//! `adaline apply`: runs a saved model on a table, or a saved filter on a signal.

use std::path::{Path, PathBuf};

use adaline::Result;
use adaline::atomic_file::check_outputs;
use adaline::io::table::{Schema, Table};
use adaline::network::Model;
use adaline::reproduce::SavedFilter;
use adaline::weights::file::WeightFile;

/// Run a trained model on a table, or a saved filter on audio
#[derive(clap::Args)]
#[command(after_help = "Examples:
  adaline apply trees.model new-trees.csv
  adaline apply trees.model new-trees.csv -o predictions.csv
  adaline apply room.filter dry.wav -o wet.wav")]
pub struct Args {
    /// A weight file from `adaline train` or `adaline reproduce`
    model: PathBuf,
    /// A table with the model's input columns, or audio for a filter; - is standard input
    input: PathBuf,
    /// Output file. A table gets a last column of predictions [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<()> {
    let output = args.output.as_deref().unwrap_or(Path::new("-"));
    check_outputs(&[output], &[&args.model, &args.input])?;
    let file = WeightFile::load(&args.model)?;
    if file.kind() == SavedFilter::KIND {
        return crate::reproduce::apply(&file, &args.input, args.output.as_deref());
    }
    let model = Model::from_file(&file)?;
    let schema = Schema::read(&file)?;
    let table = Table::read(&args.input)?;
    let predictions = schema.predict(&model, &table)?;
    if predictions.imputed_count > 0 {
        crate::terminal::warn(&format!(
            "missing values imputed as in training: {}",
            predictions.imputed_count
        ));
    }
    predictions.save(output)
}
