//! `adaline completions`: a completion script for a shell.

use std::io::Write;

use adaline::Result;
use clap::CommandFactory;
use clap_complete::Shell;

/// Print a completion script for a shell
#[derive(clap::Args)]
#[command(after_help = "Examples:
  adaline completions bash > ~/.local/share/bash-completion/completions/adaline
  adaline completions fish | source")]
pub struct Args {
    /// The shell
    shell: Shell,
}

pub fn run(args: Args) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(
        args.shell,
        &mut crate::Command::command(),
        "adaline",
        &mut script,
    );
    crate::terminal::check_stdout_write(std::io::stdout().write_all(&script))
}
