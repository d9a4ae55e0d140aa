//! End-to-end tests of the echo canceller, through its public API.
//!
//! `render` is the far-end signal (the API's speaker) and `capture` is the microphone signal.

#[path = "../common/mod.rs"]
mod common;
mod harness;
mod measures;
mod signals;

#[cfg(feature = "files")]
mod auto_gain;
mod crosstalk;
#[cfg(feature = "files")]
mod denoiser;
mod diagnostics;
mod echo_path;
mod impairments;
mod multichannel;
mod players;
#[cfg(feature = "files")]
mod post_filter;
mod random_calls;
mod render_queue;
mod robustness;
mod saved_state;
mod streaming;
mod whole_file;
