//! The audio path, from one device callback to the next. Nothing here allocates after construction, locks,
//! blocks or knows of a device, and the time is always an argument, so it also runs on a simulated clock.
//!
//! ```text
//! InputProducer ─ring─ InputConsumer ─┐          ┌─ Playout ─ OutputProducer ─ring─ OutputConsumer
//!                                     ├─ Engine ─┼─ ReaderTap
//! InputProducer ─ring─ InputConsumer ─┘          └─ RecordingTap
//! ```

mod dropouts;
mod engine;
mod frames;
mod input;
mod meter;
mod output;
mod playout;
mod saved_state;
mod taps;

pub use dropouts::{DropoutCounter, DropoutCounters};
pub use engine::{Engine, Link};
pub(super) use frames::{CHUNK_FRAMES, Frame, FrameResampler, to_mono, to_stereo};
pub use input::{InputConsumer, InputProducer, create_input_ring};
pub use output::{OutputConsumer, OutputProducer, create_output_ring};
pub use playout::Playout;
pub use saved_state::SavedState;
pub use taps::{ReaderTap, RecordingRings, RecordingTap};
