//! The progress bar of long-running commands.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Creates a bar of `length` steps on standard error. It is hidden unless that is a terminal, and is cleared when it
/// finishes.
pub fn create_bar(length: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{wide_bar} {percent:>3}% {eta} left {msg}");
    ProgressBar::new(length)
        .with_style(style.expect("the template is valid"))
        .with_finish(ProgressFinish::AndClear)
}
