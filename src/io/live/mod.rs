//! Echo cancellation on a real microphone and speaker.
//!
//! [`Live`] is a running session. Device callbacks only move samples through rings; one worker thread runs
//! the canceller; a supervisor thread watches the devices and reopens those that disconnect.

mod microphone;
mod options;
#[doc(hidden)] // public so that tests and benchmarks can drive it on a simulated clock
pub mod path;
mod player;
mod priority;
mod recorder;
mod report;
mod session;
mod sync;
mod system;
mod worker;

pub use microphone::Microphone;
pub use options::{Options, Output, Playback};
pub use report::{Event, Loss, Losses, Report, Role};
pub use session::Live;
pub use system::{Device, Kind, devices};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/rust.md")]
struct LibraryPage;
