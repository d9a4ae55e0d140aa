//! The ring to an output's callback.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use cpal::{FromSample, Sample};
use portable_atomic::AtomicF64;
use ringbuf::traits::{Consumer, Observer, Producer, Split};
use ringbuf::{HeapCons, HeapProd, HeapRb};

use super::dropouts::GapDetector;
use super::{CHUNK_FRAMES, DropoutCounter, Frame, InputProducer, to_mono};

/// How far ahead of the device a writer may be.
const RING_SECONDS: usize = 2;

/// The two ends of a ring to a device at `rate`. Everything it plays, silence too, is copied to `copy`.
pub fn create_output_ring(
    rate: u32,
    counter: DropoutCounter,
    copy: Option<InputProducer>,
) -> (OutputProducer, OutputConsumer) {
    let (producer, consumer) = HeapRb::new(RING_SECONDS * rate as usize).split();
    let shared = Arc::<SharedState>::default();
    let gaps = GapDetector::new(counter);
    (
        OutputProducer {
            ring: producer,
            rate,
            shared: shared.clone(),
            written_frames: 0,
        },
        OutputConsumer {
            ring: consumer,
            rate: rate.into(),
            shared,
            read_frames: 0,
            gaps,
            copy,
        },
    )
}

/// State shared by the producer and the consumer.
#[derive(Default)]
struct SharedState {
    /// The latest callback's time, less the length of all that had been taken by its end.
    origin_s: AtomicF64,
    /// The latest callback's length, or zero before the first.
    period_s: AtomicF64,
    /// Frames of silence played on underrun since the producer last read this.
    underrun_frames: AtomicU64,
    /// Frames before this one are not to be played.
    skip_until_frame: AtomicU64,
}

/// The writer's end.
pub struct OutputProducer {
    ring: HeapProd<Frame>,
    rate: u32,
    shared: Arc<SharedState>,
    written_frames: u64,
}

impl OutputProducer {
    pub(crate) fn rate(&self) -> u32 {
        self.rate
    }

    /// Queues as many of `frames` as fit.
    pub(crate) fn write(&mut self, frames: impl Iterator<Item = Frame>) {
        self.written_frames += self.ring.push_iter(frames) as u64;
    }

    pub(crate) fn vacant_frames(&self) -> usize {
        self.ring.vacant_len()
    }

    /// The length of the audio still to be played.
    pub(crate) fn buffered_s(&self) -> f64 {
        let unskipped_frames =
            self.written_frames - self.shared.skip_until_frame.load(Ordering::Relaxed);
        unskipped_frames.min(self.ring.occupied_len() as u64) as f64 / f64::from(self.rate)
    }

    /// Has the device skip the oldest audio.
    pub(crate) fn skip(&mut self, seconds: f64) {
        let kept = ((self.buffered_s() - seconds) * f64::from(self.rate)).round() as u64;
        self.shared
            .skip_until_frame
            .store(self.written_frames - kept, Ordering::Relaxed);
    }

    /// The length of the latest callback, once there has been one.
    pub(super) fn period_s(&self) -> Option<f64> {
        Some(self.shared.period_s.load(Ordering::Relaxed)).filter(|period_s| *period_s > 0.0)
    }

    /// How much later the next write could come and be in time, wherever the callbacks fall. Unlike the
    /// ring's fill, this does not jump by a whole callback as one clock slides past the other.
    pub(super) fn headroom_s(&self, now_s: f64) -> f64 {
        self.shared.origin_s.load(Ordering::Relaxed)
            + self.written_frames as f64 / f64::from(self.rate)
            - now_s
    }

    /// The duration of underruns since the last call.
    pub(super) fn take_underrun_s(&mut self) -> f64 {
        self.shared.underrun_frames.swap(0, Ordering::Acquire) as f64 / f64::from(self.rate)
    }
}

/// The callback's end.
pub struct OutputConsumer {
    ring: HeapCons<Frame>,
    rate: f64,
    shared: Arc<SharedState>,
    read_frames: u64,
    gaps: GapDetector,
    copy: Option<InputProducer>,
}

impl OutputConsumer {
    /// Fills one callback's interleaved samples. Channels past the second are silent.
    pub fn fill<T: Sample + FromSample<f32>>(
        &mut self,
        samples: &mut [T],
        channels: usize,
        now_s: f64,
    ) {
        let skip_count = self
            .shared
            .skip_until_frame
            .load(Ordering::Relaxed)
            .saturating_sub(self.read_frames);
        self.read_frames += self.ring.skip(skip_count as usize) as u64;

        let frames = samples.len() / channels;
        let available_frames = frames.min(self.ring.occupied_len());
        let mut remaining_frames = available_frames;
        for samples in samples.chunks_mut(CHUNK_FRAMES * channels) {
            let chunk = &mut [[0.0; 2]; CHUNK_FRAMES][..samples.len() / channels];
            let count = remaining_frames.min(chunk.len());
            remaining_frames -= self.ring.pop_slice(&mut chunk[..count]);
            for (to, frame) in samples.chunks_exact_mut(channels).zip(&mut *chunk) {
                *frame = frame.map(clamp_sample);
                write_frame(*frame, to);
            }
            if let Some(copy) = &mut self.copy {
                copy.push(chunk.iter().copied());
            }
        }

        self.read_frames += available_frames as u64;
        self.shared.origin_s.store(
            now_s - self.read_frames as f64 / self.rate,
            Ordering::Relaxed,
        );
        self.shared
            .period_s
            .store(frames as f64 / self.rate, Ordering::Relaxed);
        self.shared
            .underrun_frames
            .fetch_add((frames - available_frames) as u64, Ordering::Release);
        match &mut self.copy {
            Some(copy) => copy.end_callback(now_s),
            None => self.gaps.add_callback(frames as f64 / self.rate, now_s),
        }
    }
}

/// Clamps to the range of every format: +1 itself would overflow 24 bits.
fn clamp_sample(sample: f32) -> f32 {
    if sample.is_finite() {
        sample.clamp(-1.0, 1.0 - f32::EPSILON)
    } else {
        0.0
    }
}

fn write_frame<T: Sample + FromSample<f32>>(frame: Frame, channels: &mut [T]) {
    match channels {
        [] => {}
        [only] => *only = T::from_sample(to_mono(frame)),
        [left, right, others @ ..] => {
            [*left, *right] = frame.map(T::from_sample);
            others.fill(T::EQUILIBRIUM);
        }
    }
}
