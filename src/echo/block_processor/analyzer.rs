//! The first half of the signal path: from one capture block to an [`AnalyzedFrame`].

use crate::dsp::DelayLine;
use crate::echo::aec_state::state::{AecState, SignalState};
use crate::echo::block::{get_block_size, get_lookahead};
use crate::echo::config::Mode;
use crate::echo::delay::controller::{DelayController, DelayInput};
use crate::echo::frame::{AnalyzedFrame, InputLevels};
use crate::echo::level::SILENCE_PEAK;
use crate::echo::linear::checkpoint::EchoPathCheckpoint;
use crate::echo::linear::render_history::Direction;
use crate::echo::linear::subtractor::{AdaptationMode, LinearInput, Subtractor};
use crate::echo::path::change::PathChange;
use crate::echo::preprocess::dc_remover::DcRemover;
use crate::echo::render::delay_buffer::{MAX_DELAY_BLOCKS, RenderDelayBuffer};
use crate::echo::render::event::RenderEvent;
use crate::echo::search_band::{Band, measure_high_passed_energy};
use crate::echo::stft::Stft;
use crate::kernel::level::{energy, peak};
use crate::kernel::vector::dot;
use crate::kernel::vectorized;

pub struct Analyzer {
    block_size: usize,
    dc_remover: DcRemover,
    /// The latest three capture blocks, without DC.
    capture: DelayLine,
    was_muted: bool,

    /// The mode that was applied to the latest block.
    applied_mode: AdaptationMode,
    render_frame: Vec<f32>,
    stft: Stft,
    subtractor: Subtractor,
    delay_controller: DelayController,
    aec_state: AecState,
    previous_state: SignalState,
}

impl Analyzer {
    pub fn new(sample_rate: u32, render_channels: usize, mode: Mode) -> Self {
        let block_size = get_block_size(sample_rate);
        let mut stft = Stft::new(block_size);
        Self {
            block_size,
            dc_remover: DcRemover::new(sample_rate),
            capture: DelayLine::new(3 * block_size),
            was_muted: true,

            applied_mode: AdaptationMode::Bypass,
            render_frame: vec![0.0; 2 * block_size],
            subtractor: Subtractor::new(render_channels, Direction::Forward, mode, stft.fft()),
            stft,
            delay_controller: DelayController::new(),
            aec_state: AecState::new(block_size),
            previous_state: SignalState::default(),
        }
    }

    /// Analyzes the frame that ends one lookahead before the end of `capture`. `render` must have
    /// advanced by one block, unless `mode` is `Bypass`.
    pub fn analyze_block(
        &mut self,
        capture: &[f32],
        render: &RenderDelayBuffer,
        mode: AdaptationMode,
        frame: &mut AnalyzedFrame,
    ) {
        let has_advanced = mode != AdaptationMode::Bypass;
        frame.input = self.measure_inputs(capture, render);
        frame.is_frozen = mode == AdaptationMode::Freeze;
        if has_advanced {
            self.delay_controller
                .advance(frame.input.is_render_active, self.block_size);
        }

        self.applied_mode = self.restrict_mode(capture, mode);
        self.dc_remover
            .process(capture, self.capture.advance(self.block_size));
        let frame_size = 2 * self.block_size;
        let capture_frame = &self
            .capture
            .latest(frame_size + get_lookahead(self.block_size))[..frame_size];
        self.stft.analyze(capture_frame, &mut frame.capture);
        let capture_energy = measure_high_passed_energy(&frame.capture);

        let is_echo_possible = self.delay_controller.is_echo_possible(self.block_size);
        let input = LinearInput {
            capture_frame,
            capture_spectrum: &frame.capture,
            render,
            paths: if has_advanced && is_echo_possible {
                self.delay_controller.paths()
            } else {
                &[]
            },
            mode: self.applied_mode,
        };
        self.subtractor
            .process(&input, &mut self.stft, &mut frame.linear);

        if has_advanced && self.delay_controller.is_active(self.block_size) {
            self.stft.analyze(&self.render_frame, &mut frame.render);
            self.update_delay(render, frame, capture_energy);
        } else {
            frame.render = Default::default();
            self.delay_controller.skip_block();
        }
        frame.delay = self.delay_controller.take_estimate(render);
        if !frame.delay.status.has_path() {
            frame.linear.discard_estimate(&frame.capture);
        }

        frame.state = self.aec_state.update(
            capture_energy,
            &frame.linear.main_error,
            &frame.render,
            &frame.delay,
        );
        self.previous_state = frame.state;
    }

    /// Follows a discontinuity of `render` between two blocks.
    pub fn handle_render_event(&mut self, event: RenderEvent, render: &RenderDelayBuffer) {
        if let RenderEvent::Refilled(_) = event {
            let mut spectrum = Band::default();
            for age_blocks in (0..MAX_DELAY_BLOCKS).rev() {
                render.read_downmix(age_blocks, &mut self.render_frame);
                self.stft.analyze(&self.render_frame, &mut spectrum);
                self.delay_controller.push_refilled_frame(&spectrum);
            }
        }
        let change = self.delay_controller.handle_render_event(
            event,
            render,
            &mut self.subtractor.create_verifier(render, self.stft.fft()),
        );
        self.apply_change(change, render);
    }

    /// Exchanges the filter's checkpoint for `checkpoint`, and starts warm from it. It does not allocate.
    pub fn swap_checkpoint(
        &mut self,
        checkpoint: &mut EchoPathCheckpoint,
        render: &RenderDelayBuffer,
    ) {
        checkpoint.shift_delay(render.offset_samples() as f64);
        self.subtractor.swap_checkpoint(checkpoint);
        checkpoint.shift_delay(-render.offset_samples() as f64);
        if let Some(path) = self.subtractor.checkpoint().delay {
            let change = self.delay_controller.load_saved_path(path, render);
            self.apply_change(change, render);
        }
    }

    /// The latest capture block without DC.
    pub fn dc_free_block(&self) -> &[f32] {
        self.capture.latest(self.block_size)
    }

    pub fn applied_mode(&self) -> AdaptationMode {
        self.applied_mode
    }

    pub fn subtractor(&self) -> &Subtractor {
        &self.subtractor
    }

    pub fn delay_controller(&self) -> &DelayController {
        &self.delay_controller
    }

    fn measure_inputs(&mut self, capture: &[f32], render: &RenderDelayBuffer) -> InputLevels {
        render.read_downmix(0, &mut self.render_frame);
        let max_age = (MAX_DELAY_BLOCKS * self.block_size) as i64;
        let simultaneous_render =
            render.get_block(0, render.offset_samples().clamp(0, max_age) as usize);
        let render_peak = peak(simultaneous_render);
        let is_faint = render_peak < 32.0 * SILENCE_PEAK;
        let zero_count = vectorized!(|_| simultaneous_render
            .iter()
            .map(|&sample| u32::from(is_faint | (sample == 0.0)))
            .sum::<u32>());
        InputLevels {
            render_zero_ratio: zero_count as f32 / self.block_size as f32,
            capture_peak: peak(capture),
            capture_energy: energy(capture),
            render_energy: energy(simultaneous_render),
            cross_energy: dot(capture, simultaneous_render),
            is_render_active: peak(&self.render_frame[self.block_size..]) > SILENCE_PEAK,
        }
    }

    /// Stops adaptation during a capture mute. The frame in which a mute begins still holds echo.
    fn restrict_mode(&mut self, capture: &[f32], mode: AdaptationMode) -> AdaptationMode {
        let is_muted = capture[..self.block_size - get_lookahead(self.block_size)]
            .iter()
            .all(|&sample| sample == 0.0);
        match (std::mem::replace(&mut self.was_muted, is_muted), is_muted) {
            (true, true) => AdaptationMode::Bypass,
            (false, true) if mode == AdaptationMode::Adapt => AdaptationMode::Freeze,
            _ => mode,
        }
    }

    fn update_delay(
        &mut self,
        render: &RenderDelayBuffer,
        frame: &AnalyzedFrame,
        capture_energy: f32,
    ) {
        let input = DelayInput {
            render,
            render_spectrum: &frame.render,
            capture: &frame.capture,
            is_capture_active: self.previous_state.is_active(capture_energy),
            is_render_informative: self.previous_state.is_render_informative,
            linear: &frame.linear,
            mode: self.applied_mode,
        };
        let change = self.delay_controller.update(
            &input,
            &mut self.subtractor.create_verifier(render, self.stft.fft()),
        );
        self.apply_change(change, render);
    }

    fn apply_change(&mut self, change: Option<PathChange>, render: &RenderDelayBuffer) {
        if let Some(change) = change {
            self.subtractor.apply_change(
                change,
                self.delay_controller.paths(),
                render,
                self.stft.fft(),
            );
        }
    }
}
