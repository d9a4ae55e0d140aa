//! One block of a stream: advances the render buffer, and runs the block processor of each capture
//! channel against it.

use std::sync::atomic::Ordering::Relaxed;

use crate::dsp::VariableDelay;
use crate::echo::block::get_block_size;
use crate::echo::block_processor::BlockProcessor;
use crate::echo::config::Config;
use crate::echo::delay::estimate::LockStatus;
use crate::echo::early_echo::EarlyEchoDetector;
use crate::echo::level::{PeakHold, db_to_power};
use crate::echo::linear::checkpoint::EchoPathCheckpoint;
use crate::echo::linear::convergence::CANCELLING_ERLE_DB;
use crate::echo::linear::subtractor::AdaptationMode;
use crate::echo::preprocess::sanitize::sanitize_samples;
use crate::echo::render::delay_buffer::{ReadPosition, RenderDelayBuffer};
use crate::echo::render::event::RenderEvent;
use crate::echo::render::playout_tracker::{EchoFeedback, PlayoutTracker};
use crate::echo::render::ring_buffer::RingReader;
use crate::echo::render::scheduler::RenderScheduler;
use crate::echo::speech_detector::SpeechDetector;
use crate::echo::stats::{Failure, Stats};
use crate::echo::suppress::suppressor::Suppressor;
use crate::gain::AutoGain;

#[derive(Clone, Copy)]
pub struct StreamOptions {
    /// Whether the render signal is recorded from a device, so that it is never ahead of playback.
    pub is_loopback: bool,
    /// Whether the speech probability is computed in frames that need no mask.
    pub detects_speech: bool,
    /// The delay that resampling adds to the render signal, in capture samples.
    pub resampler_delay: usize,
}

impl Default for StreamOptions {
    fn default() -> Self {
        Self {
            is_loopback: false,
            detects_speech: true,
            resampler_delay: 0,
        }
    }
}

pub struct StreamProcessor {
    options: StreamOptions,
    ring: RingReader,
    render: RenderDelayBuffer,
    playout: PlayoutTracker,
    channels: Vec<Channel>,
    auto_gain: Option<AutoGain>,
    /// The channel that drives the playout tracker and the statistics.
    primary_index: usize,
    /// Zero, or one block by which the render signal is read ahead of the capture signal.
    read_ahead_samples: usize,
    early_echo: EarlyEchoDetector,
    invalid_sample_count: u64,
}

struct Channel {
    hold: VariableDelay,
    processor: BlockProcessor<Suppressor>,
    capture_peak: PeakHold,
    speech_detector: SpeechDetector,
}

impl StreamProcessor {
    pub fn new(
        config: &Config,
        options: StreamOptions,
        max_hold_samples: usize,
        ring: RingReader,
    ) -> Self {
        let render = create_render_buffer(config, options);
        let create_channel = |_| Channel {
            hold: VariableDelay::new(max_hold_samples),
            processor: create_block_processor(config, options),
            capture_peak: PeakHold::default(),
            speech_detector: SpeechDetector::default(),
        };
        Self {
            options,
            ring,
            playout: PlayoutTracker::new(RenderScheduler::new(0, options.is_loopback), &render),
            render,
            channels: (0..config.microphone_channels)
                .map(create_channel)
                .collect(),
            auto_gain: config.create_auto_gain(),
            primary_index: 0,
            read_ahead_samples: 0,
            early_echo: EarlyEchoDetector::default(),
            invalid_sample_count: 0,
        }
    }

    /// Processes one block of each channel. `capture` is sanitized and delayed in place.
    pub fn process_block(&mut self, capture: &mut [f32], output: &mut [f32]) {
        let block_size = self.render.block_size();
        self.invalid_sample_count += sanitize_samples(capture);
        for (channel, block) in self.channels.iter_mut().zip(capture.chunks_mut(block_size)) {
            channel.hold.process(block);
        }

        let mode = self.advance_render(&capture[self.primary_index * block_size..][..block_size]);
        for (channel, block) in self.channels.iter_mut().zip(capture.chunks(block_size)) {
            channel.processor.analyze_block(block, &self.render, mode);
            channel
                .capture_peak
                .update(channel.processor.frame().state.capture_energy);
        }

        self.primary_index = self.select_primary();
        let feedback = self.create_feedback();
        let frame = self.channels[self.primary_index].processor.frame();
        self.early_echo.update(frame, &self.render);
        let event = self.playout.observe(
            &frame.capture,
            &frame.linear.main_error,
            &feedback,
            &mut self.ring,
            &mut self.render,
        );
        self.broadcast_event(event);

        for (channel, block) in self.channels.iter_mut().zip(output.chunks_mut(block_size)) {
            channel
                .processor
                .synthesize_block(self.playout.is_in_transition(), block);
            channel.speech_detector.update(
                channel.processor.synthesizer().speech_probability(),
                channel.processor.frame(),
            );
        }
        if let Some(auto_gain) = &mut self.auto_gain {
            let speech_probability = self
                .channels
                .iter()
                .map(|channel| channel.processor.synthesizer().get_foreground_probability())
                .fold(0.0, f32::max);
            auto_gain.process_block(output, speech_probability);
        }
    }

    /// Tells the playback thread how far capture has got, `buffered_frames` after the last block.
    pub fn publish_position(&self, buffered_frames: usize) {
        let position = self.playout.get_played_position(&self.render) + buffered_frames as i64
            - self.read_ahead_samples as i64;
        self.ring
            .markers()
            .capture_position
            .store(position, Relaxed);
    }

    pub fn reset(&mut self, config: &Config) {
        self.ring.reset();
        self.render = create_render_buffer(config, self.options);
        let scheduler = RenderScheduler::new(self.ring.load_range().end, self.options.is_loopback);
        self.playout = PlayoutTracker::new(scheduler, &self.render);
        for channel in &mut self.channels {
            channel.hold.set_delay(0);
            channel.processor = create_block_processor(config, self.options);
            channel.capture_peak = PeakHold::default();
            channel.speech_detector = SpeechDetector::default();
        }
        self.auto_gain = config.create_auto_gain();
        self.primary_index = 0;
        self.read_ahead_samples = 0;
        self.early_echo = EarlyEchoDetector::default();
        self.invalid_sample_count = 0;
        self.publish_position(0);
    }

    pub fn hold_samples(&self) -> usize {
        self.channels[0].hold.delay_samples()
    }

    /// Delays the capture signal by `hold_samples`.
    pub fn set_hold(&mut self, hold_samples: usize) {
        if hold_samples != self.hold_samples() {
            let event = self.render.rebase(
                (hold_samples + self.read_ahead_samples) as i64
                    - self.options.resampler_delay as i64,
            );
            self.broadcast_event(Some(event));
            for channel in &mut self.channels {
                channel.hold.set_delay(hold_samples);
            }
        }
    }

    /// Whether each block must be processed only after the render audio of the next block has arrived.
    pub fn reads_ahead(&self) -> bool {
        self.read_ahead_samples > 0
    }

    /// Starts to read the render signal one block ahead, if that makes an early echo causal.
    pub fn read_ahead_if_early(&mut self) {
        let block_size = self.render.block_size();
        if self.early_echo.is_in_reach() && !self.reads_ahead() && !self.options.is_loopback {
            self.read_ahead_samples = block_size;
            let event = self.playout.read_ahead(&mut self.ring, &mut self.render);
            self.broadcast_event(Some(event));
        }
    }

    pub fn offset_samples(&self) -> i64 {
        self.render.offset_samples()
    }

    pub fn list_checkpoints(&self) -> impl Iterator<Item = &EchoPathCheckpoint> {
        self.channels
            .iter()
            .map(|channel| channel.processor.analyzer().subtractor().checkpoint())
    }

    pub fn swap_checkpoints(&mut self, checkpoints: &mut [EchoPathCheckpoint]) {
        for (channel, checkpoint) in self.channels.iter_mut().zip(checkpoints) {
            channel
                .processor
                .analyzer_mut()
                .swap_checkpoint(checkpoint, &self.render);
        }
    }

    /// Returns the highest speech probability of any channel.
    pub fn get_speech_probability(&self) -> f32 {
        self.channels
            .iter()
            .map(|channel| channel.processor.synthesizer().speech_probability())
            .fold(0.0, f32::max)
    }

    pub fn is_speech_detected(&self) -> bool {
        self.channels
            .iter()
            .any(|channel| channel.speech_detector.is_detected())
    }

    pub fn compute_stats(&self) -> Stats {
        let processor = self.primary();
        Stats {
            invalid_samples: self.ring.markers().invalid_sample_count.load(Relaxed)
                + self.invalid_sample_count,
            voice_probability: self.get_speech_probability(),
            speech_detected: self.is_speech_detected(),
            ..processor
                .synthesizer()
                .metrics()
                .compute_stats(&processor.frame().delay)
        }
    }

    pub fn update_failures(&self, failures: &mut Vec<Failure>) {
        self.primary()
            .synthesizer()
            .metrics()
            .update_failures(failures);
    }

    #[cfg(feature = "live")]
    pub fn is_echo_early(&self) -> bool {
        self.primary().frame().delay.status == LockStatus::Early
    }

    /// Returns the number of render frames that have not entered the delay buffer.
    #[cfg(feature = "live")]
    pub fn count_pending_render(&self) -> usize {
        self.playout.scheduler().count_pending(&self.ring)
    }

    fn primary(&self) -> &BlockProcessor<Suppressor> {
        &self.channels[self.primary_index].processor
    }

    fn advance_render(&mut self, capture: &[f32]) -> AdaptationMode {
        let event = self
            .playout
            .resynchronize(capture, &mut self.ring, &mut self.render);
        self.broadcast_event(event);
        if self.playout.is_stopped() {
            return AdaptationMode::Bypass;
        }
        let event = self
            .playout
            .advance(&self.create_feedback(), &mut self.ring, &mut self.render);
        self.broadcast_event(Some(event));
        AdaptationMode::Adapt
    }

    fn broadcast_event(&mut self, event: Option<RenderEvent>) {
        if let Some(event) = event {
            for channel in &mut self.channels {
                channel
                    .processor
                    .analyzer_mut()
                    .handle_render_event(event, &self.render);
            }
        }
    }

    /// Selects the first channel with a confirmed echo, or else the loudest, since others may be dead.
    fn select_primary(&self) -> usize {
        let get_peak = |index: &usize| self.channels[*index].capture_peak.value();
        let confirmed = self
            .channels
            .iter()
            .position(|channel| channel.processor.frame().delay.status.is_confirmed());
        confirmed
            .or_else(|| (0..self.channels.len()).max_by(|a, b| get_peak(a).total_cmp(&get_peak(b))))
            .unwrap_or(0)
    }

    fn create_feedback(&self) -> EchoFeedback {
        let frame = self.primary().frame();
        let controller = self.primary().analyzer().delay_controller();
        let state = &frame.state;
        let status = frame.delay.status;
        let is_frame_cancelled =
            state.main_error_energy < db_to_power(-CANCELLING_ERLE_DB) * state.capture_energy;
        EchoFeedback {
            echo: controller.paths().first().map(|path| ReadPosition {
                delay: path.echo_delay(),
                drift: path.drift,
            }),
            min_read_delay: controller.find_min_read_delay(),
            is_confirmed: status.is_confirmed(),
            is_lost: status == LockStatus::Lost,
            is_initial_search: status == LockStatus::Searching && frame.delay.is_recent,
            is_cancelling: frame.linear.convergence.is_cancelling() && is_frame_cancelled,
            is_capture_active: state.is_active(state.capture_energy),
            capture_energy: state.capture_energy,
            error_energy: state.main_error_energy,
        }
    }
}

fn create_render_buffer(config: &Config, options: StreamOptions) -> RenderDelayBuffer {
    let block_size = get_block_size(config.microphone_rate);
    RenderDelayBuffer::new(
        config.speaker_channels,
        block_size,
        -(options.resampler_delay as i64),
    )
}

fn create_block_processor(config: &Config, options: StreamOptions) -> BlockProcessor<Suppressor> {
    BlockProcessor::new(config, Suppressor::new(config), options.detects_speech)
}
