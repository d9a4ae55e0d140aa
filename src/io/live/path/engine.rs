//! The worker's processing loop: aligns capture and render audio, cancels the echo, and writes the output.

use std::path::PathBuf;
use std::time::Instant;

use super::meter::{BlockTimes, Level};
use super::{
    CHUNK_FRAMES, DropoutCounters, InputConsumer, Playout, ReaderTap, RecordingTap, SavedState,
    to_mono,
};
use crate::Result;
use crate::dsp::VariableDelay;
use crate::echo::{Config, EchoCanceller, MicrophoneHalf, SpeakerHalf};
use crate::io::live::Report;

/// Maximum duration of capture audio processed in one step.
const BLOCK_S: f64 = 0.01;
/// A microphone that misses its callbacks for this long is absent, and is replaced by silence.
const CAPTURE_TIMEOUT_S: f64 = 0.3;
/// A longer time between steps was a stall of this program, in which no capture callback could run.
const MAX_STEP_INTERVAL_S: f64 = 0.05;

/// On a busy machine one stream can be this much later than the other with nothing lost. The canceller
/// compensates for a render lead up to this size.
const MAX_SKEW_S: f64 = 0.08;

/// How long the microphone waits for a late speaker. It is well inside the output's margin.
const RENDER_TIMEOUT_S: f64 = 0.004;

/// An input or output of the engine. Each replaces the previous link of the same variant.
pub enum Link {
    Microphone(Box<InputConsumer>),
    Speaker(Box<InputConsumer>),
    Output(Box<Playout>),
    Reader(Box<ReaderTap>),
    Recording(Box<RecordingTap>),
    SavedState(Box<SavedState>),
}

/// A canceller between rings.
pub struct Engine {
    render_input: SpeakerHalf,
    canceller: MicrophoneHalf,
    rate: f64,
    is_stereo: bool,
    microphone: Option<Box<InputConsumer>>,
    speaker: Option<Box<InputConsumer>>,
    output: Option<Box<Playout>>,
    reader: Option<Box<ReaderTap>>,
    recording: Option<Box<RecordingTap>>,
    /// Where the echo path state is to be saved.
    state_file: Option<PathBuf>,
    /// The current block, before and after cancellation.
    capture: Vec<f32>,
    clean: Vec<f32>,
    /// Delays the recorded capture signal as the canceller does, to keep it aligned with the output.
    hold: VariableDelay,
    /// The output's latency is this much less than the canceller's.
    latency_reduction_s: f64,
    samples: u64,
    outage: CaptureOutage,
    /// Whether either stream has just begun, so that any lead of the speaker is of no use.
    is_restarting: bool,
    /// The time at which the render audio began to lag the capture audio.
    waiting_since_s: Option<f64>,
    counters: DropoutCounters,
    /// Microphone, speaker and clean.
    levels: [Level; 3],
    times: BlockTimes,
}

/// Timing of a capture outage.
#[derive(Default)]
struct CaptureOutage {
    last_step_s: f64,
    waited_s: f64,
    /// The time up to which audio or silence has been passed on, once any has.
    covered_s: Option<f64>,
    silent_samples: usize,
}

impl Engine {
    /// An engine with no links. Inputs must deliver the rates of `config`.
    pub fn new(config: &Config, counters: DropoutCounters) -> Result<Self> {
        let (render_input, canceller) = EchoCanceller::with_loopback(config)?.split();
        // Capacity for the maximum latency.
        let max_latency_samples = config.microphone_rate as usize * 3 / 10;
        let block = || Vec::with_capacity(max_latency_samples);
        Ok(Self {
            render_input,
            canceller,
            rate: config.microphone_rate.into(),
            is_stereo: config.speaker_channels == 2,
            microphone: None,
            speaker: None,
            output: None,
            reader: None,
            recording: None,
            state_file: None,
            capture: block(),
            clean: block(),
            hold: VariableDelay::new(max_latency_samples),
            latency_reduction_s: 0.0,
            samples: 0,
            outage: CaptureOutage::default(),
            is_restarting: true,
            waiting_since_s: None,
            counters,
            levels: Default::default(),
            times: BlockTimes::new(config.microphone_rate),
        })
    }

    /// How far the clean signal lags the microphone.
    pub fn latency_samples(&self) -> usize {
        self.canceller.latency_samples()
    }

    /// Returns the link that `link` replaces, to be freed on another thread.
    pub fn connect(&mut self, link: Link) -> Option<Link> {
        if matches!(link, Link::Microphone(_) | Link::Speaker(_)) {
            self.is_restarting = true;
            // Another device has another delay.
            self.canceller.hold_microphone(0.0);
        }
        match link {
            Link::Microphone(new) => {
                self.outage.waited_s = f64::INFINITY;
                self.microphone.replace(new).map(Link::Microphone)
            }
            Link::Speaker(new) => self.speaker.replace(new).map(Link::Speaker),
            Link::Output(new) => self.output.replace(new).map(Link::Output),
            Link::Reader(new) => self.reader.replace(new).map(Link::Reader),
            Link::Recording(new) => self.recording.replace(new).map(Link::Recording),
            Link::SavedState(mut saved_state) => {
                self.canceller
                    .swap_checkpoints(&mut saved_state.checkpoints);
                std::mem::swap(&mut self.state_file, &mut saved_state.file);
                Some(Link::SavedState(saved_state))
            }
        }
    }

    /// Processes one block, and returns whether there was one. Call it at least every 20 ms.
    pub fn step(&mut self, now_s: f64) -> bool {
        let start_time = Instant::now();
        if self.insert_silence_if_absent(now_s) {
            return true;
        }
        if self.should_wait_for_render(now_s) {
            return false;
        }
        let Some(microphone) = self
            .microphone
            .as_mut()
            .filter(|consumer| consumer.buffered_s() > 0.0)
        else {
            return false;
        };
        self.outage = CaptureOutage {
            last_step_s: now_s,
            covered_s: Some(now_s),
            ..CaptureOutage::default()
        };
        self.capture.clear();
        microphone.read(BLOCK_S, |frames| {
            self.capture.extend(frames.iter().copied().map(to_mono))
        });
        let unread_s = microphone.buffered_s();
        let period_s = microphone.period_s();

        self.begin_block();
        self.feed_render(unread_s, period_s);
        self.cancel(now_s, period_s);
        self.end_block();
        self.set_wake_threshold();
        self.times.add(self.capture.len(), start_time.elapsed());
        true
    }

    /// A wake-up costs about as much as a block, and the output takes only whole blocks. A reader takes any length.
    fn set_wake_threshold(&self) {
        if let Some(microphone) = &self.microphone {
            let sample_count = if self.reader.is_some() {
                0
            } else {
                self.canceller.block_remainder()
            };
            microphone.set_wake_threshold(sample_count as f64 / self.rate);
        }
    }

    /// The output gets each block as soon as it is complete.
    fn cancel(&mut self, now_s: f64, period_s: f64) {
        let callback_samples = (period_s * self.rate).min(self.clean.len() as f64);
        let mut rest = &mut self.clean[..];
        while let Some(chunk) =
            rest.split_off_mut(..rest.len().min(self.canceller.block_remainder()).max(1))
        {
            self.canceller.process(chunk);
            if let (Some(output), Some(block)) =
                (&mut self.output, self.canceller.completed_block())
            {
                output.write(block, now_s);
                // A sample's mean wait from its own callback to this one, less the block that `process` would add.
                let saved = 0.5 * (block.len() as f64 + callback_samples) - rest.len() as f64;
                self.latency_reduction_s += 0.02 * (saved / self.rate - self.latency_reduction_s);
            }
        }
    }

    /// Whether a block of microphone is being held for the speaker's callback of the same moment.
    pub fn is_waiting(&self) -> bool {
        self.waiting_since_s.is_some()
    }

    /// Processing without the render audio would change the echo delay, and make a short one non-causal.
    fn should_wait_for_render(&mut self, now_s: f64) -> bool {
        let (Some(microphone), Some(speaker)) = (&self.microphone, &self.speaker) else {
            return false;
        };
        let render_s = speaker.buffered_s() + self.canceller.queued_samples() as f64 / self.rate;
        let is_short = render_s + 0.5 / self.rate < microphone.buffered_s().min(BLOCK_S);
        let since_s = self.waiting_since_s.unwrap_or(now_s);
        self.waiting_since_s = is_short.then_some(since_s);
        is_short && now_s - since_s < RENDER_TIMEOUT_S
    }

    /// Flushes the audio that is still buffered in the canceller.
    pub fn finish(&mut self) {
        self.outage.silent_samples = 0;
        self.process_silence(self.latency_samples());
    }

    /// The current statistics. Levels cover the time since the last report.
    pub fn report(&mut self) -> Report {
        let [microphone_db, speaker_db, clean_db] = self.levels.each_mut().map(Level::take_db);
        let output_s = self
            .output
            .as_ref()
            .map_or(0.0, |output| output.latency_s() - self.latency_reduction_s);
        Report {
            seconds: self.samples as f64 / self.rate,
            echo: self.canceller.stats(),
            microphone_db,
            speaker_db,
            clean_db,
            lost: self.counters.losses(),
            latency_ms: (self.latency_samples() as f64 / self.rate + output_s) as f32 * 1e3,
            load_percent: self.times.recent_ms * 10.0,
            worst_block_ms: self.times.worst_ms,
            p999_block_ms: self.times.p999_ms(),
        }
    }

    /// Gives the canceller what the speaker played up to the end of this block. Both rings end at about the
    /// present, so that is all but as much as the microphone still has `unread_s`.
    fn feed_render(&mut self, unread_s: f64, microphone_period_s: f64) {
        let Some(speaker) = &mut self.speaker else {
            return;
        };
        let block_s = self.capture.len() as f64 / self.rate;
        let lead_s = speaker.buffered_s() - unread_s - block_s;
        let is_restart = speaker.buffered_s() > 0.0 && std::mem::take(&mut self.is_restarting);
        if is_restart || lead_s > 2.0 * (speaker.period_s() + microphone_period_s) + MAX_SKEW_S {
            // The microphone missed this interval. Queued, it would put each echo before its cause.
            speaker.skip(lead_s);
        }
        speaker.read((speaker.buffered_s() - unread_s).max(block_s), |frames| {
            if let Some(recording) = &mut self.recording {
                recording.write_speaker(frames);
            }
            for chunk in frames.chunks(CHUNK_FRAMES) {
                let mixed = &mut [0.0; CHUNK_FRAMES][..chunk.len()];
                mixed
                    .iter_mut()
                    .zip(chunk)
                    .for_each(|(to, frame)| *to = to_mono(*frame));
                self.levels[1].add(mixed);
                self.render_input.play(if self.is_stereo {
                    chunk.as_flattened()
                } else {
                    mixed
                });
            }
        });
    }

    /// While the microphone is absent, outputs silence in real time, so that no reader blocks indefinitely.
    fn insert_silence_if_absent(&mut self, now_s: f64) -> bool {
        let CaptureOutage {
            last_step_s,
            waited_s,
            covered_s,
            ..
        } = &mut self.outage;
        *waited_s += (now_s - std::mem::replace(last_step_s, now_s)).min(MAX_STEP_INTERVAL_S);
        let (Some(microphone), Some(covered_s)) = (&self.microphone, covered_s) else {
            return false;
        };
        let is_absent = *waited_s > CAPTURE_TIMEOUT_S + 2.0 * microphone.period_s();
        if !is_absent || *covered_s + BLOCK_S > now_s - microphone.buffered_s() {
            return false;
        }
        microphone.mark_gap_counted();
        self.is_restarting = true;
        let count = (BLOCK_S * self.rate) as usize;
        *covered_s += count as f64 / self.rate;
        self.counters
            .microphone
            .add(count as f64 / self.rate, self.outage.silent_samples == 0);
        if let Some(speaker) = &mut self.speaker {
            speaker.skip(speaker.buffered_s() - microphone.buffered_s());
        }
        self.process_silence(count);
        true
    }

    /// The canceller gets only enough silence to flush it. More would discard the echo path estimate.
    fn process_silence(&mut self, count: usize) {
        self.capture.clear();
        self.capture.resize(count, 0.0);
        self.begin_block();
        let buffered_samples = self
            .latency_samples()
            .saturating_sub(self.outage.silent_samples);
        self.canceller
            .process(&mut self.clean[..buffered_samples.min(count)]);
        self.outage.silent_samples += count;
        self.end_block();
    }

    fn begin_block(&mut self) {
        self.hold.set_delay(self.canceller.hold_if_early());
        self.clean.clear();
        self.clean.extend_from_slice(&self.capture);
        if let Some(recording) = &mut self.recording {
            recording.begin_block(self.capture.len());
        }
    }

    fn end_block(&mut self) {
        self.hold.process(&mut self.capture);
        if let Some(reader) = &mut self.reader {
            reader.write(&self.clean);
        }
        if let Some(recording) = &mut self.recording {
            recording.end_block(&self.capture, &self.clean);
        }
        self.levels[0].add(&self.capture);
        self.levels[2].add(&self.clean);
        self.samples += self.capture.len() as u64;
    }
}
