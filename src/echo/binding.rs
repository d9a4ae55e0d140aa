//! Stream logic that the Python and Node.js bindings share. Unlike the Rust API, they accept chunks of
//! any duration, and both signals in one call.

use crate::echo::config::Config;
use crate::echo::microphone_half::MicrophoneHalf;
use crate::{Encoding, Error, Result};

/// Returns the encoding called `name`. `parameter` names the argument in the error.
pub fn parse_encoding(parameter: &str, name: &str) -> Result<Encoding> {
    match name {
        "pcm16" => Ok(Encoding::I16),
        "mulaw" => Ok(Encoding::MuLaw),
        "alaw" => Ok(Encoding::ALaw),
        _ => Err(Error::Invalid(format!(
            "{parameter} is {name:?}; it must be \"pcm16\", \"mulaw\" or \"alaw\""
        ))),
    }
}

/// Whether `render` exceeds the one second that `play` always accepts, and must be queued instead.
pub fn needs_queue(config: &Config, render: &[f32]) -> bool {
    render.len() > config.speaker_rate as usize * config.speaker_channels
}

/// Checks that `render` has the duration of `capture`.
pub fn check_render_length(config: &Config, capture: &[f32], render: &[f32]) -> Result<()> {
    let expected_frames = count_render_frames(config, capture.len());
    let actual_frames = render.len() / config.speaker_channels;
    // Chunks cut at two rates differ by their rounding.
    let tolerance = if config.speaker_rate == config.microphone_rate {
        0
    } else {
        count_render_frames(config, config.microphone_channels) + 1
    };
    if actual_frames.abs_diff(expected_frames) > tolerance {
        return Err(Error::Invalid(format!(
            "the speaker has {actual_frames} frames, expected {expected_frames} for the microphone's {}",
            capture.len() / config.microphone_channels
        )));
    }
    Ok(())
}

/// Alternates `play` and `process` in chunks of 250 ms, until all of `render` is played. Returns the last
/// chunk of `capture` unprocessed, so that the caller can process it in a batch.
pub fn interleave_chunks<'a>(
    config: &Config,
    mut play: impl FnMut(&[f32]) -> usize,
    microphone: &mut MicrophoneHalf,
    mut capture: &'a mut [f32],
    render: &[f32],
) -> &'a mut [f32] {
    let chunk_samples = config.microphone_rate as usize / 4 * config.microphone_channels;
    let mut render_start = 0;
    for capture_end in (chunk_samples..capture.len()).step_by(chunk_samples) {
        let render_end = count_render_frames(config, capture_end) * config.speaker_channels;
        let render_end = render_end.min(render.len());
        play(&render[render_start..render_end]);
        microphone.process(capture.split_off_mut(..chunk_samples).unwrap_or_default());
        render_start = render_end;
    }
    play(&render[render_start..]);
    capture
}

/// Returns the number of render frames that last as long as `capture_samples` interleaved samples.
fn count_render_frames(config: &Config, capture_samples: usize) -> usize {
    let capture_frames = (capture_samples / config.microphone_channels) as u64;
    (capture_frames * u64::from(config.speaker_rate)).div_ceil(config.microphone_rate.into())
        as usize
}
