//! `adaline predict`: the arguments, and the selection of linear prediction, tone removal or extrapolation.

mod continuation;
#[cfg(feature = "live")]
mod live;
pub mod prediction;
pub mod tones;

use std::path::{Path, PathBuf};

use adaline::Result;
use adaline::adapt::RuleName;
use adaline::metrics::compute_centered_energy;
use adaline::predict::Predictor;

use crate::signals::{Report, Reporting, RuleOptions, Signals};

/// Linear prediction and AR coefficients, mains hum removal (--residual), or extrapolation
#[derive(clap::Args)]
#[command(after_help = "Examples:
  adaline predict speech.wav -o prediction.wav --plot prediction.png
  adaline predict speech.wav --ahead 8 --rule nlms --taps 64
  adaline predict sunspots.csv --column count --taps 2 --coefficients
  adaline predict humming.wav --residual -o clean.wav
  adaline predict chord.wav --continue 2 -o longer.wav
  adaline predict sunspots.csv --column count --continue 20 -o forecast.csv
  adaline predict --live")]
pub struct Args {
    /// An audio file, or a table (.csv, .tsv or .txt)
    #[arg(required_unless_present = "live")]
    input: Option<PathBuf>,
    /// Write the prediction, as .wav or .csv
    #[arg(short, long)]
    output: Option<PathBuf>,
    /// Prediction horizon [default: 1]
    #[arg(long, value_name = "SAMPLES")]
    ahead: Option<usize>,
    /// Predictor order: the number of past samples [default: 32]
    #[arg(long, value_name = "COUNT")]
    taps: Option<usize>,
    /// Write the prediction error instead. Without --ahead, --taps, --rule or --coefficients, only stationary tones are
    /// predicted, which removes mains hum and whistles and preserves speech
    #[arg(long)]
    residual: bool,
    /// Report the final AR coefficients a1, a2, ... of x(n) = a1 x(n-1) + a2 x(n-2) + ... + v(n). The default
    /// forgetting factor is then 1, so that they are the least-squares estimate over the whole signal
    #[arg(long, conflicts_with_all = ["continuation", "live"])]
    coefficients: bool,
    /// Write the input, followed by its extrapolation for this number of seconds (or rows, without a rate)
    #[arg(long = "continue", value_name = "LENGTH", requires = "output", conflicts_with_all = ["residual", "ahead", "rule"])]
    continuation: Option<f64>,
    /// Column of a table, by name or number, or channel of an audio file
    #[arg(long, visible_alias = "channel")]
    column: Option<String>,
    /// Sample rate of a table
    #[arg(long, value_name = "HZ", value_parser = clap::value_parser!(u32).range(1..))]
    rate: Option<u32>,
    /// Show the microphone signal, its prediction and the error in the terminal, until Ctrl-C
    #[arg(long, conflicts_with_all = ["input", "output", "residual", "continuation", "column", "rate", "plot", "json"])]
    pub live: bool,
    /// Capture device for --live [default: the system's]
    #[arg(
        short,
        long,
        value_name = "NAME",
        visible_alias = "mic",
        conflicts_with = "input"
    )]
    microphone: Option<String>,
    #[command(flatten)]
    reporting: Reporting,
    #[command(flatten)]
    rule: RuleOptions,
}

impl Args {
    fn horizon_samples(&self) -> usize {
        self.ahead.unwrap_or(1)
    }

    fn is_tone_removal(&self) -> bool {
        self.residual
            && !self.coefficients
            && self.ahead.is_none()
            && self.taps.is_none()
            && self.rule.rule.is_none()
    }

    /// `signal` determines the default step size.
    fn create_predictor(&self, signal: &[f32], taps: usize) -> Result<Predictor> {
        let name = self.rule.rule.unwrap_or(RuleName::Rls);
        let mut settings = self.rule.resolve_settings(&[signal], signal, taps);
        if self.coefficients && name == RuleName::Rls {
            settings.forgetting.get_or_insert(1.0);
        }
        let rule = Predictor::select_rule(self.horizon_samples(), taps, name, settings)?;
        Predictor::with_rule(self.horizon_samples(), taps, rule)
    }
}

pub fn run(args: Args) -> Result<()> {
    match &args.input {
        Some(input) => run_on_file(&args, input),
        #[cfg(feature = "live")]
        None => live::run(&args),
        #[cfg(not(feature = "live"))]
        None => Err(adaline::Error::Invalid(
            "--live needs a build with the `live` feature".into(),
        )),
    }
}

fn run_on_file(args: &Args, path: &Path) -> Result<()> {
    args.reporting.check(&[&args.output], &[path])?;
    let hint = "select one with --column";
    let source = Signals::open_source(path, args.column.as_slice(), args.rate, hint)?;
    if let Some(length) = args.continuation {
        return continuation::run(args, source, length);
    }
    let input = Signals::read(source)?;
    match input.rate {
        Some(rate) if args.is_tone_removal() => tones::run(args, &input, rate),
        _ => prediction::run(args, &input),
    }
}

fn write_results(args: &Args, output: &Signals, report: Report) -> Result<()> {
    if let Some(path) = &args.output {
        output.write(path)?;
    }
    args.reporting.write_report(report, &[&args.output])
}

/// Returns the total energy of `channels` about their means, from index `start`. An offset is trivial to predict, so it
/// is excluded from the prediction gain.
fn sum_centered_energies(channels: &[Vec<f32>], start: usize) -> f64 {
    channels
        .iter()
        .map(|channel| compute_centered_energy(&channel[start..]))
        .sum()
}
