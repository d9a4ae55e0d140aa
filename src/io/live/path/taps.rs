//! Rings from the worker to slower threads. When one falls behind, audio is dropped and counted.

use ringbuf::traits::{Observer, Producer, Split};
use ringbuf::{HeapCons, HeapProd, HeapRb};

use super::{DropoutCounter, Frame};
use crate::dsp::Resampler;
use crate::echo::Config;

/// How long a reader or a disk may stall before audio is lost.
const RING_SECONDS: usize = 10;
/// A speaker track that stays this far ahead for a second is cut back to the microphone's time.
const MAX_LEAD_S: f64 = 0.01;
/// One that falls this far behind is padded, by half as much. Until then its audio may only be late, and
/// padding would put it after its echo.
const MAX_LAG_S: f64 = 0.03;

/// Carries the clean signal to the caller of `read`.
pub struct ReaderTap {
    resampler: Resampler,
    ring: HeapProd<f32>,
    rate: f64,
    counter: DropoutCounter,
    is_dropping: bool,
}

impl ReaderTap {
    /// A tap on audio at `from_rate`, and the ring where it comes out at `rate`.
    pub fn new(from_rate: u32, rate: u32, counter: DropoutCounter) -> (Self, HeapCons<f32>) {
        let (ring, consumer) = HeapRb::new(RING_SECONDS * rate as usize).split();
        let resampler = Resampler::new(from_rate, rate);
        (
            Self {
                resampler,
                ring,
                rate: rate.into(),
                counter,
                is_dropping: false,
            },
            consumer,
        )
    }

    pub(super) fn write(&mut self, clean: &[f32]) {
        self.resampler.process(clean, |resampled| {
            let dropped = resampled.len() - self.ring.push_slice(resampled);
            if dropped > 0 {
                self.counter
                    .add(dropped as f64 / self.rate, !self.is_dropping);
            }
            self.is_dropping = dropped > 0;
        });
    }
}

/// Carries all three tracks to the recorder, and keeps the speaker's in step with the microphone's.
pub struct RecordingTap {
    microphone: HeapProd<[f32; 2]>,
    speaker: HeapProd<Frame>,
    microphone_rate: u64,
    speaker_rate: u64,
    microphone_frames: u64,
    speaker_frames: u64,
    /// The minimum render lead in this second, and the frames still to be dropped for the previous one.
    min_lead: u64,
    surplus: usize,
    counter: DropoutCounter,
    is_dropping: bool,
}

/// The recorder's ends.
pub struct RecordingRings {
    /// Each microphone sample with the clean sample that came out as it went in.
    pub microphone: HeapCons<[f32; 2]>,
    pub speaker: HeapCons<Frame>,
}

impl RecordingTap {
    pub fn new(config: &Config, counter: DropoutCounter) -> (Self, RecordingRings) {
        let ring = |rate: u32, seconds: usize| HeapRb::new(seconds * rate as usize).split();
        let microphone = ring(config.microphone_rate, RING_SECONDS);
        // With capacity for any lead, the speaker's ring is never the first to fill.
        let speaker = ring(config.speaker_rate, RING_SECONDS + 3);
        let tap = Self {
            microphone: microphone.0,
            speaker: speaker.0,
            microphone_rate: config.microphone_rate.into(),
            speaker_rate: config.speaker_rate.into(),
            microphone_frames: 0,
            speaker_frames: 0,
            min_lead: u64::MAX,
            surplus: 0,
            counter,
            is_dropping: false,
        };
        (
            tap,
            RecordingRings {
                microphone: microphone.1,
                speaker: speaker.1,
            },
        )
    }

    /// Decides whether the next block, of `frames` microphone samples, is kept on all tracks or on none.
    pub(super) fn begin_block(&mut self, frames: usize) {
        let is_full = self.microphone.vacant_len() < frames;
        if is_full {
            self.counter.add(
                frames as f64 / self.microphone_rate as f64,
                !self.is_dropping,
            );
        }
        self.is_dropping = is_full;
    }

    pub(super) fn write_speaker(&mut self, frames: &[Frame]) {
        if !self.is_dropping {
            let cut = self.surplus.min(frames.len());
            self.surplus -= cut;
            self.speaker_frames += self.speaker.push_slice(&frames[cut..]) as u64;
        }
    }

    pub(super) fn end_block(&mut self, microphone: &[f32], clean: &[f32]) {
        if self.is_dropping {
            return;
        }
        let second = self.microphone_frames / self.microphone_rate;
        self.microphone_frames += microphone.len() as u64;
        let expected_frames = self.microphone_frames * self.speaker_rate / self.microphone_rate;
        let lag_frames = expected_frames.saturating_sub(self.speaker_frames) as usize;
        let max_lag_frames = (MAX_LAG_S * self.speaker_rate as f64) as usize;
        if lag_frames > max_lag_frames {
            self.speaker_frames += self.speaker.push_iter(std::iter::repeat_n(
                [0.0; 2],
                lag_frames - max_lag_frames / 2,
            )) as u64;
        }
        self.microphone.push_iter(
            microphone
                .iter()
                .zip(clean)
                .map(|(capture, clean)| [*capture, *clean]),
        );

        self.min_lead = self
            .min_lead
            .min(self.speaker_frames.saturating_sub(expected_frames));
        if self.microphone_frames / self.microphone_rate > second {
            let lead = std::mem::replace(&mut self.min_lead, u64::MAX);
            self.surplus = if lead as f64 > MAX_LEAD_S * self.speaker_rate as f64 {
                lead as usize
            } else {
                0
            };
        }
    }
}
