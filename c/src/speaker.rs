//! The playback thread's half.

use adaline::Encoding;
use adaline::echo::{Config, SpeakerHalf};
use bytemuck::cast_slice;

use crate::error::{Outcome, Result, catch_errors, invalid};
use crate::pointers::{free_handle, require_array, require_non_null};

/// The render (far-end) half of a canceller.
pub struct Speaker {
    half: SpeakerHalf,
    /// Holds the longest chunk that can be played: one second.
    scratch: Vec<f32>,
}

impl Speaker {
    pub(crate) fn new(half: SpeakerHalf, config: &Config) -> Self {
        Self {
            half,
            scratch: vec![0.0; config.speaker_rate as usize * config.speaker_channels],
        }
    }

    fn check_chunk(&self, count: usize) -> Outcome {
        if count > self.scratch.len() {
            return Err(invalid(format_args!(
                "{count} samples are more than a second: queue them instead"
            )));
        }
        Ok(())
    }
}

/// Passes the render signal as it is played, before the capture audio of the same time is processed. `count`
/// is in samples of all channels, up to a second of them. Full scale is 1. It never allocates or blocks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn adaline_play_f32(
    speaker: *mut Speaker,
    samples: *const f32,
    count: usize,
) -> Result {
    catch_errors(|| unsafe {
        let speaker = require_non_null(speaker, "speaker")?.as_mut();
        speaker.check_chunk(count)?;
        speaker
            .half
            .play(require_array(samples, count, "samples")?.as_ref());
        Ok(())
    })
}

/// `adaline_play_f32` for 16-bit samples.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn adaline_play_i16(
    speaker: *mut Speaker,
    samples: *const i16,
    count: usize,
) -> Result {
    catch_errors(|| unsafe {
        let speaker = require_non_null(speaker, "speaker")?.as_mut();
        speaker.check_chunk(count)?;
        let floats = &mut speaker.scratch[..count];
        Encoding::I16.decode(
            cast_slice(require_array(samples, count, "samples")?.as_ref()),
            floats,
        );
        speaker.half.play(floats);
        Ok(())
    })
}

/// Appends render audio that will be played after all pending audio. It may arrive faster than real time, and up to
/// 600 s may be pending. It allocates.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn adaline_queue_f32(
    speaker: *mut Speaker,
    samples: *const f32,
    count: usize,
) -> Result {
    catch_errors(|| unsafe {
        let samples = require_array(samples, count, "samples")?.as_ref();
        require_non_null(speaker, "speaker")?
            .as_mut()
            .half
            .queue(samples)
            .map_err(invalid)
    })
}

/// `adaline_queue_f32` for 16-bit samples.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn adaline_queue_i16(
    speaker: *mut Speaker,
    samples: *const i16,
    count: usize,
) -> Result {
    catch_errors(|| unsafe {
        let samples = require_array(samples, count, "samples")?.as_ref();
        let mut floats = vec![0.0; count];
        Encoding::I16.decode(cast_slice(samples), &mut floats);
        require_non_null(speaker, "speaker")?
            .as_mut()
            .half
            .queue(&floats)
            .map_err(invalid)
    })
}

/// Discards all render audio that has not been played, as on barge-in. Up to 0.5 s more of the queue is still cancelled
/// if the player had buffered it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn adaline_clear(speaker: *mut Speaker) -> Result {
    catch_errors(|| {
        require_non_null(speaker, "speaker")
            .map(|mut speaker| unsafe { speaker.as_mut() }.half.clear())
    })
}

/// Writes the estimated duration of the render audio that has not been played yet.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn adaline_queued_s(speaker: *const Speaker, seconds: *mut f64) -> Result {
    catch_errors(|| unsafe {
        require_non_null(seconds, "seconds")?.write(
            require_non_null(speaker, "speaker")?
                .as_ref()
                .half
                .queued_s(),
        );
        Ok(())
    })
}

/// Frees this half. Like `free`, it accepts null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn adaline_free_speaker(speaker: *mut Speaker) {
    unsafe { free_handle(speaker) }
}
