//! The capture thread's half.

use adaline::Encoding;
use adaline::echo::{MicrophoneHalf, process_batch};
use bytemuck::{cast_slice, cast_slice_mut};

use crate::error::{Outcome, Result, catch_errors, invalid, set_error};
use crate::pointers::{free_handle, require_array, require_non_null};
use crate::stats::Stats;

/// The capture (near-end) half of a canceller. It does nearly all the work.
pub struct Microphone {
    half: MicrophoneHalf,
    scratch: [f32; 1024],
}

impl Microphone {
    pub(crate) fn new(half: MicrophoneHalf) -> Self {
        Self {
            half,
            scratch: [0.0; _],
        }
    }

    fn process_i16(&mut self, samples: &mut [i16]) {
        for chunk in samples.chunks_mut(self.scratch.len()) {
            let floats = &mut self.scratch[..chunk.len()];
            Encoding::I16.decode(cast_slice(chunk), floats);
            self.half.process(floats);
            Encoding::I16.encode_into(floats, cast_slice_mut(chunk));
        }
    }
}

/// Cancels the echo in `count` interleaved samples, with a delay of `latency_frames`. `input` and `output` may be the same
/// array. Full scale is 1. It never allocates or blocks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn adaline_process_f32(
    microphone: *mut Microphone,
    input: *const f32,
    output: *mut f32,
    count: usize,
) -> Result {
    catch_errors(|| unsafe {
        let microphone = require_non_null(microphone, "microphone")?.as_mut();
        let input = require_array(input, count, "input")?;
        let mut output = require_array(output, count, "output")?;
        output.cast::<f32>().copy_from(input.cast(), count);
        microphone.half.process(output.as_mut());
        Ok(())
    })
}

/// `adaline_process_f32` for 16-bit samples.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn adaline_process_i16(
    microphone: *mut Microphone,
    input: *const i16,
    output: *mut i16,
    count: usize,
) -> Result {
    catch_errors(|| unsafe {
        let microphone = require_non_null(microphone, "microphone")?.as_mut();
        let input = require_array(input, count, "input")?;
        let mut output = require_array(output, count, "output")?;
        output.cast::<i16>().copy_from(input.cast(), count);
        microphone.process_i16(output.as_mut());
        Ok(())
    })
}

/// Calls `adaline_process_f32` for each of `stream_count` distinct streams, with `count` samples in each of `inputs` and
/// `outputs`. If an argument is invalid, no stream advances. It never allocates or blocks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn adaline_process_batch_f32(
    microphones: *const *mut Microphone,
    inputs: *const *const f32,
    outputs: *const *mut f32,
    stream_count: usize,
    count: usize,
) -> Result {
    catch_errors(|| unsafe {
        let streams = check_batch(microphones, inputs, outputs, stream_count, count)?;
        process_batch(streams.map(|(microphone, input, output)| {
            output.copy_from(input, count);
            (
                &mut (*microphone).half,
                std::slice::from_raw_parts_mut(output, count),
            )
        }));
        Ok(())
    })
}

/// Calls `adaline_process_i16` for each stream. The arguments are as for `adaline_process_batch_f32`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn adaline_process_batch_i16(
    microphones: *const *mut Microphone,
    inputs: *const *const i16,
    outputs: *const *mut i16,
    stream_count: usize,
    count: usize,
) -> Result {
    catch_errors(|| unsafe {
        for (microphone, input, output) in
            check_batch(microphones, inputs, outputs, stream_count, count)?
        {
            output.copy_from(input, count);
            (*microphone).process_i16(std::slice::from_raw_parts_mut(output, count));
        }
        Ok(())
    })
}

/// Returns the microphone, input and output of each stream, if no pointer is null and no microphone is repeated.
unsafe fn check_batch<T: 'static>(
    microphones: *const *mut Microphone,
    inputs: *const *const T,
    outputs: *const *mut T,
    stream_count: usize,
    count: usize,
) -> Outcome<impl Iterator<Item = (*mut Microphone, *const T, *mut T)>> {
    let microphones = unsafe { require_array(microphones, stream_count, "microphones")?.as_ref() };
    let inputs = unsafe { require_array(inputs, stream_count, "inputs")?.as_ref() };
    let outputs = unsafe { require_array(outputs, stream_count, "outputs")?.as_ref() };
    for (index, microphone) in microphones.iter().enumerate() {
        require_non_null(*microphone, format_args!("microphones[{index}]"))?;
        require_array(inputs[index], count, format_args!("inputs[{index}]"))?;
        require_array(outputs[index], count, format_args!("outputs[{index}]"))?;
        if microphones[..index].contains(microphone) {
            return Err(invalid(format_args!(
                "`microphones[{index}]` repeats an earlier element"
            )));
        }
    }
    Ok((0..stream_count).map(|index| (microphones[index], inputs[index], outputs[index])))
}

/// Sets `is_detected` to whether the near-end user is speaking: a debounced flag for barge-in. It never allocates or
/// blocks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn adaline_speech_detected(
    microphone: *const Microphone,
    is_detected: *mut bool,
) -> Result {
    catch_errors(|| unsafe {
        let half = &require_non_null(microphone, "microphone")?.as_ref().half;
        require_non_null(is_detected, "is_detected")?.write(half.speech_detected());
        Ok(())
    })
}

/// Writes the statistics of the call. It never allocates or blocks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn adaline_stats(microphone: *const Microphone, stats: *mut Stats) -> Result {
    catch_errors(|| unsafe {
        require_non_null(stats, "stats")?.write(Stats::from_half(
            &require_non_null(microphone, "microphone")?.as_ref().half,
        ));
        Ok(())
    })
}

/// Delays the capture signal enough to cancel an echo that precedes the render signal by `early_ms`, up to 250 ms. The
/// latency grows by `early_ms` + 15 ms. Zero ends the hold.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn adaline_hold_microphone(
    microphone: *mut Microphone,
    early_ms: f32,
) -> Result {
    catch_errors(|| unsafe {
        let is_held = require_non_null(microphone, "microphone")?
            .as_mut()
            .half
            .hold_microphone(early_ms);
        let max_ms = MicrophoneHalf::MAX_HOLD_MS;
        is_held.ok_or_else(|| {
            invalid(format_args!(
                "early_ms is {early_ms}; it must be from 0 to {max_ms}"
            ))
        })
    })
}

/// Serializes the learned echo paths, for the `state` of a later call, and sets `size` to its size. If that is
/// more than `capacity`, it writes nothing and returns `ADALINE_RESULT_TOO_SMALL`. To ask for the size alone, pass a
/// null `state` and a capacity of zero, which succeeds. It allocates.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn adaline_save_state(
    microphone: *const Microphone,
    state: *mut u8,
    capacity: usize,
    size: *mut usize,
) -> Result {
    catch_errors(|| unsafe {
        let bytes = require_non_null(microphone, "microphone")?
            .as_ref()
            .half
            .save_state();
        let needed = bytes.len();
        require_non_null(size, "size")?.write(needed);
        if state.is_null() && capacity == 0 {
            return Ok(());
        }
        let state = require_non_null(state, "state")?;
        if needed > capacity {
            return Err(set_error(
                Result::TooSmall,
                format_args!("the state needs {needed} bytes, not {capacity}"),
            ));
        }
        state.as_ptr().copy_from(bytes.as_ptr(), needed);
        Ok(())
    })
}

/// Returns to the state of a new call: discards the filters and all pending audio. It allocates.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn adaline_reset(microphone: *mut Microphone) -> Result {
    catch_errors(|| {
        require_non_null(microphone, "microphone")
            .map(|mut microphone| unsafe { microphone.as_mut() }.half.reset())
    })
}

/// Frees this half. Like `free`, it accepts null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn adaline_free_microphone(microphone: *mut Microphone) {
    unsafe { free_handle(microphone) }
}
