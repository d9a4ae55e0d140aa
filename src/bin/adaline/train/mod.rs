//! `adaline train`: fits a model to a table.

mod options;
mod summary;

use std::path::{Path, PathBuf};

use adaline::atomic_file::{AtomicFile, check_outputs};
use adaline::io::table::{Omissions, Schema, SchemaOptions, Task};
use adaline::network::Model;
use adaline::plot::Figure;
use adaline::reproduce::SavedFilter;
use adaline::train::{Examples, Report, Score, Trainer};
use adaline::weights::file::WeightFile;
use adaline::{Error, Result};

use self::options::Options;

/// Train an Adaline (linear model), a multilayer perceptron or a Madaline on a table
#[derive(clap::Args)]
#[command(after_help = "Examples:
  adaline train trees.csv -o trees.model
  adaline train trees.csv --target height_m --plot curve.png -o height.model
  adaline train xor.csv --model madaline --hidden 2 -o xor.model
  adaline train longley.csv --model adaline --method conjugate-gradient -o jobs.model")]
pub struct Args {
    /// A table with one row per example, separated by commas, semicolons, tabs or spaces; - is standard input
    table: PathBuf,
    /// Output weight file
    #[arg(short, long, value_name = "MODEL")]
    output: PathBuf,
    /// Target column, by name or by number from 1 [default: the last]
    #[arg(short, long, value_name = "COLUMN", conflicts_with = "from")]
    target: Option<String>,
    /// Columns that are not inputs
    #[arg(
        long,
        value_name = "COLUMNS",
        value_delimiter = ',',
        conflicts_with = "from"
    )]
    ignore: Vec<String>,
    /// Columns to treat as categorical, exactly as written, even if they are numeric
    #[arg(
        long,
        value_name = "COLUMNS",
        value_delimiter = ',',
        conflicts_with = "from"
    )]
    text: Vec<String>,
    /// Whether a numeric target is a class label or a regression value [default: inferred]
    #[arg(long, value_parser = ["classify", "regress"], conflicts_with = "from")]
    task: Option<String>,
    /// Ratio of rows, in (0, 1), that are held out to score a second model
    #[arg(long, value_name = "RATIO", num_args = 0..=1, default_value = "0.2", default_missing_value = "0.2", value_parser = parse_ratio)]
    holdout: f64,
    /// Plot the learning curve, as .png or .svg
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    /// Initial model, or a saved filter whose taps initialize an Adaline
    #[arg(long, value_name = "MODEL")]
    from: Option<PathBuf>,
    #[command(flatten)]
    options: Options,
}

fn parse_ratio(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|&ratio| ratio > 0.0 && ratio < 1.0)
        .ok_or("expected a number between 0 and 1")
}

pub fn run(args: Args) -> Result<()> {
    check_paths(&args)?;
    let (start, schema) = args
        .from
        .as_deref()
        .map(load_initial_model)
        .transpose()?
        .unzip();
    let (trainer, method) = args.options.create_trainer(start)?;
    let (schema, examples, mut lines) = read_examples(&args, schema.flatten(), &trainer)?;
    let (trained, holdout_report) = rayon::join(
        || train_with_progress(&trainer, &examples),
        || score_holdout(&args, &trainer, &examples),
    );
    let (model, report) = trained?;
    let names = schema.input_names();
    lines.push(summary::describe_training(&model, &method, &report));
    if !report.dependent_inputs.is_empty() {
        let dependent: Vec<_> = report
            .dependent_inputs
            .iter()
            .map(|&input| &names[input])
            .collect();
        lines.push(format!(
            "Constant or linearly dependent inputs, so the solution is not unique: {}",
            summary::format_list(&dependent)
        ));
    }
    lines.extend(summary::format_weights(&model, &names));
    lines.push(format!(
        "On the training rows: {}",
        examples.score(&model.compute_outputs(examples.inputs())?)?
    ));
    lines
        .push(holdout_report.unwrap_or_else(|cause| format!("No score on held-out rows: {cause}")));

    let mut file = model.to_file()?;
    schema.write(&mut file);
    file.save(&args.output)?;
    if let Some(path) = &args.plot {
        summary::plot_learning_curve(&model, &method, &report).save(path)?;
    }
    crate::terminal::print(
        &format!("{}\nSaved {}", lines.join("\n"), args.output.display()),
        &[&args.output],
    );
    Ok(())
}

/// Trains a second model without the holdout rows, and scores it and a constant baseline on them.
fn score_holdout(args: &Args, trainer: &Trainer, examples: &Examples) -> Result<String> {
    let (training_set, holdout_set) = examples.split(args.holdout, args.options.seed)?;
    let score = holdout_set.score(
        &trainer
            .train(&training_set, |_| {})?
            .0
            .compute_outputs(holdout_set.inputs())?,
    )?;
    let baseline = if matches!(score, Score::Classes { .. }) {
        "most frequent class"
    } else {
        "mean"
    };
    let caveat = if args.from.is_some() {
        ", which the initial model may have been trained on"
    } else {
        ""
    };
    Ok(format!(
        "On held-out rows{caveat}: {score}\nBaseline (always the {baseline}): {}",
        training_set.score_baseline(&holdout_set)?
    ))
}

/// Fails before training if an output cannot be written.
fn check_paths(args: &Args) -> Result<()> {
    if args.output == Path::new("-") {
        return Err(Error::Invalid(
            "a model is saved to a file, not to standard output".into(),
        ));
    }
    let outputs: Vec<&Path> = [Some(&*args.output), args.plot.as_deref()]
        .into_iter()
        .flatten()
        .collect();
    let inputs: Vec<&Path> = [Some(&*args.table), args.from.as_deref()]
        .into_iter()
        .flatten()
        .collect();
    check_outputs(&outputs, &inputs)?;
    args.plot.as_deref().map_or(Ok(()), Figure::check_name)?;
    outputs
        .into_iter()
        .try_for_each(|path| AtomicFile::create(path).map(drop))
}

fn load_initial_model(path: &Path) -> Result<(Model, Option<Schema>)> {
    let file = WeightFile::load(path)?;
    if file.kind() != SavedFilter::KIND {
        return Ok((Model::from_file(&file)?, Some(Schema::read(&file)?)));
    }
    match &SavedFilter::from_file(&file)?.channels[..] {
        [channel] => Ok((Model::Adaline(channel.taps.map(f64::from).into()), None)),
        _ => Err(file.create_error(
            "has filters for several channels, but an Adaline needs a single-channel filter",
        )),
    }
}

/// Also returns report lines that describe how the table was interpreted.
fn read_examples(
    args: &Args,
    schema: Option<Schema>,
    trainer: &Trainer,
) -> Result<(Schema, Examples, Vec<String>)> {
    let table = crate::tables::read_data_table(&args.table)?;
    let (
        schema,
        examples,
        Omissions {
            excluded_columns,
            excluded_row_count,
            imputed_count,
            ..
        },
    ) = match schema {
        Some(schema) => schema
            .read_examples(&table)
            .map(|(examples, omissions)| (schema, examples, omissions))?,
        None => {
            let task = match (args.task.as_deref(), trainer) {
                (Some("regress"), _) => Some(Task::Regress),
                (None, Trainer::Adaline(_)) if args.from.is_some() => Some(Task::Regress),
                (Some(_), _) | (None, Trainer::Madaline(_)) => Some(Task::Classify),
                (None, _) => None,
            };
            let target = args.target.clone();
            let ignore = args.ignore.clone();
            let text = args.text.clone();
            Schema::infer(
                &table,
                &SchemaOptions {
                    target,
                    ignore,
                    text,
                    task,
                },
            )?
        }
    };
    let mut lines = vec![summary::describe_data(&schema, table.row_count())];
    if !excluded_columns.is_empty() {
        let names: Vec<_> = excluded_columns
            .iter()
            .map(|&column| &table.names()[column])
            .collect();
        lines.push(format!(
            "Excluded identifier columns: {}",
            summary::format_list(&names)
        ));
    }
    if imputed_count > 0 {
        lines.push(format!(
            "Missing values, imputed with the column's mean or mode: {imputed_count}"
        ));
    }
    if excluded_row_count > 0 {
        lines.push(format!(
            "Rows excluded for a missing target: {excluded_row_count}"
        ));
    }
    Ok((schema, examples, lines))
}

fn train_with_progress(trainer: &Trainer, examples: &Examples) -> Result<(Model, Report)> {
    let bar = crate::progress::create_bar(1);
    trainer.train(examples, |progress| {
        // An epoch can take under a microsecond, which is less than a redraw.
        if !bar.is_hidden() && progress.epoch % progress.epochs.div_ceil(1000).max(1) == 0 {
            bar.set_length(progress.epochs as u64);
            bar.set_position(progress.epoch as u64);
            bar.set_message(format!("at most, error {:.3e}", progress.error));
        }
    })
}
