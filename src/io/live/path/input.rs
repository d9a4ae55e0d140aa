//! The ring from an input's callback to the worker.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::Thread;

use cpal::{FromSample, Sample};
use portable_atomic::AtomicF64;
use ringbuf::traits::{Consumer, Observer, Producer, Split};
use ringbuf::{HeapCons, HeapProd, HeapRb};

use super::dropouts::GapDetector;
use super::{CHUNK_FRAMES, DropoutCounter, Frame, FrameResampler, to_stereo};

/// How long the worker may stall before audio is lost.
const RING_SECONDS: usize = 2;

/// The two ends of a ring from a device at `device_rate`, to be read at `rate`.
pub fn create_input_ring(
    device_rate: u32,
    rate: u32,
    counter: DropoutCounter,
) -> (InputProducer, InputConsumer) {
    let (producer, consumer) = HeapRb::new(RING_SECONDS * device_rate as usize).split();
    let shared = Arc::<SharedState>::default();
    let converter = FrameResampler::new(device_rate, rate);
    let device_rate = device_rate.into();
    let gaps = GapDetector::new(counter);
    (
        InputProducer {
            ring: producer,
            device_rate,
            shared: shared.clone(),
            gaps,
            pushed: 0,
            reader: None,
        },
        InputConsumer {
            ring: consumer,
            device_rate,
            shared,
            converter,
        },
    )
}

/// State shared by the producer and the consumer.
#[derive(Default)]
struct SharedState {
    period_s: AtomicF64,
    is_gap_counted: AtomicBool,
    /// The length of buffered audio at which the reader is woken.
    wake_threshold_s: AtomicF64,
}

/// The callback's end.
pub struct InputProducer {
    ring: HeapProd<Frame>,
    device_rate: f64,
    shared: Arc<SharedState>,
    gaps: GapDetector,
    /// Frames that the ring has taken in this callback. An overrun shows as a gap.
    pushed: usize,
    reader: Option<Thread>,
}

impl InputProducer {
    /// Writes one callback's interleaved samples.
    pub fn write<T: Sample>(&mut self, samples: &[T], channels: usize, now_s: f64)
    where
        f32: FromSample<T>,
    {
        self.push(samples.chunks_exact(channels).map(to_stereo));
        self.end_callback(now_s);
    }

    /// Makes the callbacks wake `reader`.
    pub(crate) fn with_reader(self, reader: Thread) -> Self {
        Self {
            reader: Some(reader),
            ..self
        }
    }

    pub(super) fn push(&mut self, frames: impl Iterator<Item = Frame>) {
        self.pushed += self.ring.push_iter(frames);
    }

    pub(super) fn end_callback(&mut self, now_s: f64) {
        let seconds = std::mem::take(&mut self.pushed) as f64 / self.device_rate;
        if seconds > 0.0 {
            self.shared.period_s.store(
                seconds.max(self.shared.period_s.load(Relaxed) * (1.0 - seconds)),
                Relaxed,
            );
            if self.shared.is_gap_counted.swap(false, Relaxed) {
                self.gaps.restart();
            }
            self.gaps.add_callback(seconds, now_s);
        }
        if let Some(reader) = &self.reader
            && self.has_reached_wake_threshold()
        {
            reader.unpark();
        }
    }

    fn has_reached_wake_threshold(&self) -> bool {
        let threshold_frames = self.shared.wake_threshold_s.load(Relaxed) * self.device_rate;
        self.ring.occupied_len() >= threshold_frames.round() as usize
    }
}

/// The worker's end.
pub struct InputConsumer {
    ring: HeapCons<Frame>,
    device_rate: f64,
    shared: Arc<SharedState>,
    converter: FrameResampler,
}

impl InputConsumer {
    /// The length of the audio in the ring.
    pub(crate) fn buffered_s(&self) -> f64 {
        self.ring.occupied_len() as f64 / self.device_rate
    }

    /// The length of the longest callback in about the last second.
    pub(super) fn period_s(&self) -> f64 {
        self.shared.period_s.load(Relaxed)
    }

    /// Tells the callback that the present gap has been counted here.
    pub(super) fn mark_gap_counted(&self) {
        self.shared.is_gap_counted.store(true, Relaxed);
    }

    /// Stops the callbacks from waking the reader until `seconds` of audio are buffered.
    pub(super) fn set_wake_threshold(&self, seconds: f64) {
        self.shared.wake_threshold_s.store(seconds, Relaxed);
    }

    /// Drops the oldest audio.
    pub(super) fn skip(&mut self, seconds: f64) {
        self.ring
            .skip((seconds * self.device_rate).round() as usize);
    }

    /// Calls `emit` with chunks of the oldest audio, up to `seconds` in all.
    pub(crate) fn read(&mut self, seconds: f64, mut emit: impl FnMut(&[Frame])) {
        let mut chunk = [[0.0; 2]; CHUNK_FRAMES];
        let mut remaining_frames =
            ((seconds * self.device_rate).round() as usize).min(self.ring.occupied_len());
        while remaining_frames > 0 {
            let count = self
                .ring
                .pop_slice(&mut chunk[..remaining_frames.min(CHUNK_FRAMES)]);
            emit(self.converter.convert(&chunk[..count]));
            remaining_frames -= count;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wake_threshold_is_reached_by_the_last_frame_at_the_device_rate() {
        let (mut producer, consumer) = create_input_ring(44_100, 16_000, DropoutCounter::default());
        consumer.set_wake_threshold(160.0 / 16_000.0);
        producer.write(&[0.0_f32; 440], 1, 0.01);
        assert!(!producer.has_reached_wake_threshold());
        producer.write(&[0.0_f32], 1, 0.01);
        assert!(producer.has_reached_wake_threshold());
    }
}
