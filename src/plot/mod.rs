//! Plots, as PNG or SVG. A [`Figure`] is a grid of [`Panel`]s, and a panel has data series on two axes.
//!
//! ```
//! use adaline::plot::{Figure, Panel};
//!
//! let curve = (0..100).map(|step| (f64::from(step), 0.9f64.powi(step)));
//! let panel = Panel::new("Learning curve").axes("step", "error").log_y().line("LMS", curve);
//! let png = Figure::new("").panel(panel).to_png()?;
//! # assert!(png.starts_with(b"\x89PNG"));
//! # Ok::<(), adaline::Error>(())
//! ```

mod axis;
mod draw;
mod figure;
mod grid;
mod panel;
#[cfg(feature = "files")]
pub mod report;

pub use figure::Figure;
pub use grid::Grid;
pub use panel::Panel;
