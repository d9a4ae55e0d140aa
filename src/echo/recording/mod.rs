//! Offline (non-causal) echo cancellation of whole recordings.
//!
//! A recording goes through the streaming block processor. `forward` runs its analyzer, `backward`
//! runs the linear filter again in reverse time, and `offline` synthesizes their smoothed result.
//!
//! ```
//! use adaline::echo::recording::{self, Options, Samples};
//!
//! let microphone = vec![0.1; 16_000];
//! let speaker = vec![0.0; 24_000];
//! let (clean, findings) = recording::cancel(
//!     Samples::mono(&microphone, 16_000),
//!     Samples::mono(&speaker, 24_000),
//!     &Options::default(),
//! )?;
//! assert_eq!(clean, microphone);
//! assert_eq!(findings.to_string(), "the speaker track is silent");
//! # Ok::<(), adaline::Error>(())
//! ```

mod alignment;
mod backward;
mod channel_output;
mod crosstalk;
mod findings;
mod forward;
mod gated_track;
mod near_end_map;
mod offline;
mod offset_search;
mod options;
mod render_reader;
mod segment;
mod smoother;
mod streaming;
mod talker_activity;
mod temp_file_track;
mod track;

pub use crosstalk::Table;
pub use findings::{Findings, Stretch};
pub use options::Options;
pub use streaming::Streaming;
pub use track::{Cleaned, Samples, Sink, Track};

use crate::{Error, Result};

/// Removes the echo of `speaker` (render) from every channel of `microphone` (capture). The output has
/// the rate, channels and length of `microphone`, and is aligned with it sample for sample.
pub fn cancel(
    microphone: Samples,
    speaker: Samples,
    options: &Options,
) -> Result<(Vec<f32>, Findings)> {
    collect_output(microphone, |sink| {
        cancel_tracks(&microphone, &speaker, options, sink)
    })
}

/// Like [`cancel`], but causal: the output is what a live call would get, without its latency.
pub fn cancel_streaming(
    microphone: Samples,
    speaker: Samples,
    options: &Options,
) -> Result<(Vec<f32>, Findings)> {
    collect_output(microphone, |sink| {
        let mut streaming = Streaming::new(
            (microphone.rate, microphone.channels),
            (speaker.rate, speaker.channels),
            options,
        )?;
        streaming.process(microphone.samples, speaker.samples, sink)?;
        streaming.finish(sink)
    })
}

/// Like [`cancel`], for tracks of any length, in bounded memory.
pub fn cancel_tracks(
    microphone: &dyn Track,
    speaker: &dyn Track,
    options: &Options,
    sink: &mut Sink,
) -> Result<Findings> {
    offline::cancel_offline(microphone, speaker, options, None, sink)
}

/// Removes from `own` the crosstalk (bleed) of the talker who is nearer to the microphone `other`, by
/// linear subtraction. Exchange the tracks to clean the other one, or use a [`Table`].
#[doc(alias = "bleed")]
pub fn remove_crosstalk(
    own: &dyn Track,
    other: &dyn Track,
    max_offset_s: f64,
    sink: &mut Sink,
) -> Result<Findings> {
    Ok(Table::new(&[own, other], max_offset_s)?
        .clean(0, sink)?
        .remove(0))
}

fn collect_output(
    capture: Samples,
    run: impl FnOnce(&mut Sink) -> Result<Findings>,
) -> Result<(Vec<f32>, Findings)> {
    if capture.channels > 0 && !capture.samples.len().is_multiple_of(capture.channels) {
        return Err(Error::Invalid(format!(
            "the microphone's {} samples are not a whole number of frames of {} channels",
            capture.samples.len(),
            capture.channels
        )));
    }
    let mut output = Vec::with_capacity(capture.samples.len());
    let findings = run(&mut |cleaned| {
        output.extend_from_slice(cleaned.clean);
        Ok(())
    })?;
    Ok((output, findings))
}
