//! `adaline demo`: small experiments, each of which prints a result and plots it.

mod learning;
mod signals;

use std::fmt::Write as _;
use std::path::PathBuf;

use adaline::plot::Figure;
use adaline::{Error, Result};

/// List the demos, or run one and plot its result
#[derive(clap::Args)]
#[command(after_help = "Examples:
  adaline demo
  adaline demo xor
  adaline demo paraboloid -o paraboloid.svg")]
pub struct Args {
    /// Demo to run
    name: Option<String>,
    /// Output plot, as .png or .svg [default: NAME.png, or NAME-2.png if that exists]
    #[arg(
        short,
        long,
        visible_alias = "plot",
        value_name = "FILE",
        requires = "name"
    )]
    output: Option<PathBuf>,
}

pub struct Demo {
    pub name: &'static str,
    pub about: &'static str,
    pub run: fn() -> Result<Outcome>,
}

pub struct Outcome {
    pub report: String,
    pub figure: Figure,
}

fn list_demos() -> impl Iterator<Item = &'static Demo> {
    [signals::DEMOS, learning::DEMOS].into_iter().flatten()
}

pub fn run(args: Args) -> Result<()> {
    let mut text = String::new();
    if let Some(name) = args.name {
        let demo = list_demos()
            .find(|demo| demo.name.eq_ignore_ascii_case(&name))
            .ok_or_else(|| {
                let names: Vec<&str> = list_demos().map(|demo| demo.name).collect();
                Error::Invalid(format!(
                    "there is no demo {name:?}; choose from {}",
                    names.join(", ")
                ))
            })?;
        let path = args.output.unwrap_or_else(|| find_unused_path(demo.name));
        Figure::check_name(&path)?;
        let Outcome { report, figure } = (demo.run)()?;
        figure.save(&path)?;
        _ = writeln!(text, "{}\nDrew {}", report.trim_end(), path.display());
    } else {
        list_demos().for_each(|demo| _ = writeln!(text, "{:<12} {}", demo.name, demo.about));
        text += "\nRun one with: adaline demo NAME\n";
    }
    crate::terminal::print(text.trim_end(), &[]);
    Ok(())
}

/// Returns a path that does not exist, so that the default output never replaces a file.
fn find_unused_path(name: &str) -> PathBuf {
    let mut path = PathBuf::from(format!("{name}.png"));
    for number in 2.. {
        if !path.exists() {
            break;
        }
        path = format!("{name}-{number}.png").into();
    }
    path
}
