//! The render (far-end) signal, from the playback thread to the filters.
//!
//! `speaker_half` writes it to `ring_buffer`. On the capture thread, `playout_tracker` decides which
//! samples the loudspeaker is playing, and `scheduler` moves those to `delay_buffer`.

mod buffer_search;
pub mod delay_buffer;
pub mod event;
pub mod playout_tracker;
pub mod ring_buffer;
pub mod scheduler;
pub mod speaker_half;
mod stall_detector;
