//! The report on a pair of recordings.

use std::fmt;

use serde::Serialize;

use crate::echo::stats::{Failure, Stats, Status};

/// A smaller change of the delay is not reported as a jump.
const MIN_JUMP_S: f64 = 0.003;
const MAX_LISTED_FAILURES: usize = 5;

/// The report on a pair of recordings. It displays as a few lines for users.
#[doc(alias = "report")]
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Findings {
    /// The statistics of the whole recording.
    #[serde(flatten)]
    pub stats: Stats,
    /// The echo delay over time.
    pub stretches: Vec<Stretch>,
    /// The intervals with an ERLE below 6 dB, and their likely causes.
    pub failures: Vec<Failure>,
    /// The estimated impulse response of the echo path, at the capture rate. Streaming leaves it empty.
    #[serde(skip)]
    pub echo_path: Vec<f32>,
    /// Of the delay against time, over the last stretch.
    #[serde(skip)]
    regression: Regression,
}

/// An interval of the capture signal in which the echo delay changes at a constant rate.
#[doc(alias = "interval")]
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Stretch {
    /// Start time in the capture signal, in seconds.
    pub start_s: f64,
    /// End time, in seconds.
    pub end_s: f64,
    /// The echo delay at the start, in seconds. It is negative if the render track is late.
    pub delay_s: f64,
    /// The rate at which the delay grows, in parts per million.
    pub drift_ppm: f64,
}

impl Stretch {
    /// Returns the delay in seconds at `time_s` in the capture signal.
    pub fn delay_at(&self, time_s: f64) -> f64 {
        self.delay_s + (time_s - self.start_s) * self.drift_ppm * 1e-6
    }
}

#[derive(Clone, Debug, Default)]
struct Regression {
    count: f64,
    x_sum: f64,
    y_sum: f64,
    xx_sum: f64,
    xy_sum: f64,
}

impl Regression {
    fn add_point(&mut self, x: f64, y: f64) {
        self.count += 1.0;
        self.x_sum += x;
        self.y_sum += y;
        self.xx_sum += x * x;
        self.xy_sum += x * y;
    }

    fn compute_slope(&self) -> f64 {
        (self.count * self.xy_sum - self.x_sum * self.y_sum)
            / (self.count * self.xx_sum - self.x_sum * self.x_sum)
    }
}

impl Findings {
    /// The time and the size of each delay jump, in seconds.
    pub fn jumps(&self) -> impl Iterator<Item = (f64, f64)> {
        let measure_step = |[last, next]: &[Stretch; 2]| {
            (next.start_s, next.delay_s - last.delay_at(next.start_s))
        };
        self.stretches
            .array_windows()
            .map(measure_step)
            .filter(|(_, size_s)| size_s.abs() > MIN_JUMP_S)
    }

    /// Records the echo at `time_s`, which must be later than in the previous call.
    pub(super) fn record_delay(&mut self, time_s: f64, delay_s: f64, drift_ppm: f64) {
        match self.stretches.last_mut() {
            Some(last) if (last.delay_at(time_s) - delay_s).abs() < MIN_JUMP_S => {
                let duration_s = time_s - last.start_s;
                self.regression
                    .add_point(duration_s, delay_s - last.delay_s);
                last.end_s = time_s;
                last.drift_ppm = 1e6 * self.regression.compute_slope();
            }
            _ => {
                self.regression = Regression::default();
                self.regression.add_point(0.0, 0.0);
                self.stretches.push(Stretch {
                    start_s: time_s,
                    end_s: time_s,
                    delay_s,
                    drift_ppm,
                });
            }
        }
    }

    /// Clamps all times to `duration_s`, and removes stretches of a single measurement.
    pub(super) fn finish(&mut self, duration_s: f64) {
        for failure in &mut self.failures {
            failure.end_s = failure.end_s.min(duration_s);
        }
        if let Some(last) = self
            .stretches
            .last_mut()
            .filter(|last| last.end_s + 0.3 > duration_s)
        {
            last.end_s = duration_s;
        }
        self.stretches
            .retain(|stretch| stretch.end_s > stretch.start_s);
    }

    /// Returns the drift of the longest stretch.
    pub(super) fn find_dominant_drift_ppm(&self) -> Option<f64> {
        let get_duration = |stretch: &Stretch| stretch.end_s - stretch.start_s;
        let longest = self
            .stretches
            .iter()
            .max_by(|a, b| get_duration(a).total_cmp(&get_duration(b)));
        longest.map(|stretch| stretch.drift_ppm)
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let stats = &self.stats;
        write!(formatter, "{}", stats.status)?;
        if let (Status::EarlyEcho, Some(early_ms)) = (stats.status, stats.early_ms) {
            write!(formatter, ", by {early_ms:.0} ms")?;
        }
        if let (Status::Cancelling | Status::EchoRemains, Some(delay_ms)) =
            (stats.status, stats.delay_ms)
        {
            // Adding zero turns −0 into 0.
            let [delay_ms, drift_ppm] =
                [delay_ms, stats.drift_ppm.unwrap_or(0.0)].map(|value| value.round() + 0.0);
            write!(formatter, ": delay {delay_ms} ms, drift {drift_ppm} ppm")?;
        }
        if matches!(
            stats.status,
            Status::Cancelling | Status::EchoRemains | Status::EchoEnded
        ) {
            write!(
                formatter,
                "\nremoved {:.0} dB of the echo",
                stats.removed_db
            )?;
            if let Some((time_s, size_s)) = self.jumps().next() {
                write!(
                    formatter,
                    "\nthe delay jumps by {:.0} ms near {time_s:.0} s",
                    size_s * 1e3
                )?;
                match self.jumps().count() - 1 {
                    0 => {}
                    1 => write!(formatter, ", and once more")?,
                    more => write!(formatter, ", and {more} more times")?,
                }
            }
        }
        self.failures
            .iter()
            .take(MAX_LISTED_FAILURES)
            .try_for_each(|failure| write!(formatter, "\n{failure}"))?;
        if let Some(more @ 1..) = self.failures.len().checked_sub(MAX_LISTED_FAILURES) {
            write!(
                formatter,
                "\nand in {more} more, for {:.1} s in all",
                stats.failed_s
            )?;
        }
        if stats.microphone_clips {
            write!(
                formatter,
                "\nthe microphone clips, which limits what can be removed; lower its gain"
            )?;
        }
        if stats.invalid_samples > 0 {
            write!(
                formatter,
                "\n{} samples were NaN or infinite, and were taken as silence",
                stats.invalid_samples
            )?;
        }
        Ok(())
    }
}
