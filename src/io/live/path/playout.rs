//! Writes the output to a device with another clock, at a small and constant latency.
//!
//! A proportional-integral loop trims a resampler so that writes stay just ahead of the device. A large
//! error, after a stall, is corrected at once by padding or skipping.

use super::{CHUNK_FRAMES, DropoutCounter, OutputProducer};
use crate::dsp::{DelayLine, Resampler, Sinc};

/// How late the microphone or the worker may be without a dropout: a tick of a busy scheduler, and more.
const MARGIN_S: f64 = 0.005;
/// Each dropout shows that this machine needs more margin. It gets this much, up to a limit.
const MARGIN_STEP_S: f64 = 0.005;
const MAX_MARGIN_S: f64 = 0.06;
/// The extra margin decays by 1 ms in 20 s.
const MARGIN_DECAY: f64 = 5e-5;
/// The loop acts on the minimum headroom in each window of this length.
const WINDOW_S: f64 = 0.25;
/// Windows in which a device is still settling, and dropouts are expected.
const SETTLING_WINDOWS: u32 = 4;
/// A surplus that would take the loop over five seconds is skipped.
const MAX_SURPLUS_S: f64 = 0.02;
/// The fraction of the error removed in a second. The integral gain makes the loop critically damped.
const GAIN: f64 = 0.2;
/// The limit of the drift compensation: 4,000 ppm, which changes the pitch by 7 cents.
const MAX_RATIO_OFFSET: f64 = 0.004;

/// The worker's side of an output device.
pub struct Playout {
    to_device_rate: Resampler,
    drift_resampler: VariableResampler,
    producer: OutputProducer,
    counter: DropoutCounter,
    margin_s: f64,
    /// The loop's integral: the two clocks' difference, once it has settled.
    drift: f64,
    windows: u32,
    window_end_s: f64,
    min_headroom_s: f64,
    had_underrun: bool,
    underrun_window: u32,
    /// The mean time from a write to the callback that takes it.
    wait_s: f64,
    rate: f64,
}

impl Playout {
    /// A playout for audio at `rate`.
    pub fn new(rate: u32, producer: OutputProducer, counter: DropoutCounter) -> Self {
        Self {
            to_device_rate: Resampler::new(rate, producer.rate()),
            drift_resampler: VariableResampler::new(),
            producer,
            counter,
            margin_s: MARGIN_S,
            drift: 0.0,
            windows: 0,
            window_end_s: f64::NEG_INFINITY,
            min_headroom_s: f64::INFINITY,
            had_underrun: false,
            underrun_window: 0,
            wait_s: 0.0,
            rate: rate.into(),
        }
    }

    /// The delay that it adds.
    pub(super) fn latency_s(&self) -> f64 {
        let resampler_delay_s =
            self.drift_resampler.sinc.half_length() as f64 / f64::from(self.producer.rate());
        self.wait_s + resampler_delay_s + self.to_device_rate.lookahead_samples() as f64 / self.rate
    }

    /// Queues `samples`, unless the device has yet to start.
    pub(super) fn write(&mut self, samples: &[f32], now_s: f64) {
        let Some(period_s) = self.producer.period_s() else {
            return;
        };
        self.recover_from_underrun(now_s);

        let headroom_s = self.producer.headroom_s(now_s);
        let length_s = samples.len() as f64 / self.rate;
        self.wait_s +=
            length_s * (headroom_s.max(0.0) + 0.5 * (length_s + period_s) - self.wait_s) / WINDOW_S;
        self.min_headroom_s = self.min_headroom_s.min(headroom_s);
        if now_s >= self.window_end_s {
            self.update_control_loop();
            self.window_end_s = now_s + WINDOW_S;
            self.min_headroom_s = f64::INFINITY;
        }

        let Self {
            to_device_rate,
            drift_resampler,
            producer,
            ..
        } = self;
        to_device_rate.process(samples, |resampled| {
            resampled.chunks(CHUNK_FRAMES).for_each(|chunk| {
                producer.write(drift_resampler.resample(chunk).iter().map(|&x| [x; 2]))
            });
        });
    }

    fn is_settled(&self) -> bool {
        self.windows > SETTLING_WINDOWS
    }

    /// After an underrun, restores the margin with silence, so that one dropout does not cause more.
    fn recover_from_underrun(&mut self, now_s: f64) {
        let underrun_s = self.producer.take_underrun_s();
        if underrun_s > 0.0 {
            // No margin would have covered a long underrun.
            if self.is_settled() && !self.had_underrun && underrun_s < MAX_MARGIN_S {
                self.margin_s = (self.margin_s + MARGIN_STEP_S).min(MAX_MARGIN_S);
            }
            self.write_silence(self.margin_s - self.producer.headroom_s(now_s));
            self.count_dropout(underrun_s, !self.had_underrun);
            self.underrun_window = self.windows;
        }
        self.had_underrun = underrun_s > 0.0;
    }

    fn update_control_loop(&mut self) {
        self.windows += 1;
        self.margin_s = (self.margin_s - MARGIN_DECAY * WINDOW_S).max(MARGIN_S);
        let surplus_s = self.min_headroom_s - self.margin_s;
        if surplus_s
            > if self.is_settled() {
                MAX_SURPLUS_S
            } else {
                MARGIN_STEP_S
            }
        {
            self.producer.skip(surplus_s);
            // Audio that a stall held back has been counted already, as the silence that took its place.
            if self.windows > self.underrun_window + SETTLING_WINDOWS {
                self.count_dropout(surplus_s, true);
            }
        } else if surplus_s > -MAX_SURPLUS_S {
            // A larger shortfall is a stalled device or worker, and not clock drift.
            let limit = |offset: f64| offset.clamp(-MAX_RATIO_OFFSET, MAX_RATIO_OFFSET);
            self.drift = limit(self.drift + 0.25 * GAIN * GAIN * surplus_s * WINDOW_S);
            self.drift_resampler.step = 1.0 + limit(self.drift + GAIN * surplus_s);
        }
    }

    fn write_silence(&mut self, seconds: f64) {
        let frames = (seconds * f64::from(self.producer.rate())) as usize;
        self.producer.write(std::iter::repeat_n([0.0; 2], frames));
    }

    fn count_dropout(&self, seconds: f64, is_new: bool) {
        if self.is_settled() {
            self.counter.add(seconds, is_new);
        }
    }
}

/// Resamples by a ratio near one that can change at any time.
struct VariableResampler {
    sinc: Sinc,
    input: DelayLine,
    /// The next output's position in `input`.
    position: f64,
    /// Input samples for each output sample.
    step: f64,
    output: [f32; 2 * CHUNK_FRAMES],
}

impl VariableResampler {
    fn new() -> Self {
        let sinc = Sinc::new(32, 1.0);
        let input = DelayLine::new(CHUNK_FRAMES + 2 * sinc.half_length());
        let position = (CHUNK_FRAMES + sinc.half_length()) as f64;
        Self {
            sinc,
            input,
            position,
            step: 1.0,
            output: [0.0; 2 * CHUNK_FRAMES],
        }
    }

    fn resample(&mut self, chunk: &[f32]) -> &[f32] {
        self.input.extend(chunk);
        self.position -= chunk.len() as f64;
        let last = (CHUNK_FRAMES + self.sinc.half_length() - 1) as f64;
        let output = &mut self.output[..((last - self.position) / self.step).ceil() as usize];
        self.sinc
            .read(self.input.as_slice(), self.position, self.step, output);
        self.position += output.len() as f64 * self.step;
        output
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn resampling_keeps_a_tone_pure_for_any_chunk_length() {
        let tone = |position: f64| (0.7 * position).sin() as f32;
        for step in [1.0 - MAX_RATIO_OFFSET, 1.0, 1.0005, 1.0 + MAX_RATIO_OFFSET] {
            let mut drift_resampler = VariableResampler {
                step,
                ..VariableResampler::new()
            };
            let mut output = Vec::<f32>::new();
            let mut rng = fastrand::Rng::with_seed(1);
            let mut input_count = 0;
            while input_count < 50_000 {
                let chunk: Vec<f32> = (input_count..input_count + rng.usize(..=CHUNK_FRAMES))
                    .map(|n| tone(n as f64))
                    .collect();
                output.extend(drift_resampler.resample(&chunk));
                input_count += chunk.len();
            }
            let expected = (0..)
                .map(|n| tone(f64::from(n) * step - drift_resampler.sinc.half_length() as f64));
            assert!(
                output
                    .iter()
                    .zip(expected)
                    .skip(64)
                    .all(|(a, b)| (a - b).abs() < 2e-3),
                "step {step}"
            );
            assert!((output.len() as f64 * step - input_count as f64).abs() < 2.0);
        }
    }
}
