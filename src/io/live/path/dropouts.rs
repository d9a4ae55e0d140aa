//! Counts lost audio, including losses that a device does not report.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::io::live::{Loss, Losses};

/// Long enough to hold one callback without jitter, even on a busy machine.
const WINDOW_S: f64 = 0.5;
/// Smaller steps are drift (1 ms a window at 2,000 ppm) or scheduling.
const MIN_GAP_S: f64 = 0.005;
/// Devices take about this many windows to settle on their buffer sizes.
const SETTLING_WINDOWS: u32 = 2;

/// The losses at one point of the path. Clones share their counts.
#[derive(Clone, Default)]
pub struct DropoutCounter(Arc<Counts>);

#[derive(Default)]
struct Counts {
    dropouts: AtomicU64,
    microseconds: AtomicU64,
}

impl DropoutCounter {
    /// Counts lost time, as a new dropout or as more of the last one.
    pub(super) fn add(&self, seconds: f64, is_new: bool) {
        self.0.dropouts.fetch_add(is_new.into(), Relaxed);
        self.0
            .microseconds
            .fetch_add((seconds * 1e6).round() as u64, Relaxed);
    }

    pub(crate) fn loss(&self) -> Loss {
        Loss {
            dropouts: self.0.dropouts.load(Relaxed),
            seconds: self.0.microseconds.load(Relaxed) as f64 / 1e6,
        }
    }
}

/// A counter for each field of [`Losses`].
#[derive(Clone, Default)]
pub struct DropoutCounters {
    pub microphone: DropoutCounter,
    pub speaker: DropoutCounter,
    pub output: DropoutCounter,
    pub reader: DropoutCounter,
    pub recording: DropoutCounter,
}

impl DropoutCounters {
    pub(super) fn losses(&self) -> Losses {
        Losses {
            microphone: self.microphone.loss(),
            speaker: self.speaker.loss(),
            output: self.output.loss(),
            reader: self.reader.loss(),
            recording: self.recording.loss(),
        }
    }
}

/// Finds gaps by comparing a stream's length with the clock. The callbacks after a late one catch up,
/// but after a gap even the minimum lag of a window is increased.
pub struct GapDetector {
    counter: DropoutCounter,
    stream_s: f64,
    windows: u32,
    window_end_s: f64,
    /// Minimum of clock time minus stream time, in this window and the previous one.
    lag_s: f64,
    last_lag_s: f64,
}

impl GapDetector {
    pub fn new(counter: DropoutCounter) -> Self {
        let window_end_s = f64::NEG_INFINITY;
        let lag_s = f64::INFINITY;
        Self {
            counter,
            stream_s: 0.0,
            windows: 0,
            window_end_s,
            lag_s,
            last_lag_s: lag_s,
        }
    }

    /// Ignores any gap so far.
    pub fn restart(&mut self) {
        self.windows = 0;
    }

    /// Records a callback that moved `seconds` of audio.
    pub fn add_callback(&mut self, seconds: f64, now_s: f64) {
        if now_s >= self.window_end_s {
            let gap_s = self.lag_s - self.last_lag_s;
            if self.windows > SETTLING_WINDOWS && gap_s > MIN_GAP_S {
                self.counter.add(gap_s, true);
            }
            self.windows = self.windows.saturating_add(1);
            self.last_lag_s = self.lag_s;
            self.lag_s = f64::INFINITY;
            self.window_end_s = now_s + WINDOW_S;
        }
        self.stream_s += seconds;
        self.lag_s = self.lag_s.min(now_s - self.stream_s);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The loss found in 10 s of 10 ms callbacks, where `arrival` gives each one's time or drops it.
    fn measure_loss(arrival: impl Fn(f64) -> Option<f64>) -> Loss {
        let counter = DropoutCounter::default();
        let mut detector = GapDetector::new(counter.clone());
        (0..1000)
            .filter_map(|n| arrival(f64::from(n) * 0.01))
            .for_each(|now_s| detector.add_callback(0.01, now_s));
        counter.loss()
    }

    #[test]
    fn drift_and_late_callbacks_are_not_gaps() {
        assert_eq!(measure_loss(|due| Some(due * 1.002)).dropouts, 0);
        assert_eq!(
            measure_loss(|due| Some(if (4.0..4.7).contains(&due) { 4.7 } else { due })).dropouts,
            0
        );
    }

    #[test]
    fn finds_one_missing_callback() {
        let loss = measure_loss(|due| ((due - 4.2).abs() > 0.001).then_some(due));
        assert_eq!(
            loss,
            Loss {
                dropouts: 1,
                seconds: 0.01
            }
        );
    }
}
