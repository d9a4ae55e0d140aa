//! Synthesizes one capture channel of a recording from its smoothed segments, and collects its findings.

use crate::dsp::Fft;
use crate::echo::block::{BLOCKS_PER_SECOND, get_block_size};
use crate::echo::block_processor::synthesizer::{Synthesizer, select_output_source};
use crate::echo::config::{Config, Mode};
use crate::echo::delay::estimate::{DelayEstimate, LockStatus};
use crate::echo::frame::AnalyzedFrame;
use crate::echo::limiter::spectral::NearEndBound;
use crate::echo::recording::findings::Findings;
use crate::echo::recording::near_end_map::NearEndMap;
use crate::echo::recording::segment::{CHUNK_BLOCKS, Segment};
use crate::echo::suppress::suppressor::Suppressor;
use crate::gain::AutoGain;

pub struct ChannelOutput {
    sample_rate: f64,
    block_size: usize,
    mode: Mode,
    synthesizer: Synthesizer<Suppressor>,
    near_end_map: NearEndMap,
    /// Samples that have not been consumed yet. Both start one block before the recording.
    capture: Vec<f32>,
    output: Vec<f32>,
    /// One for each block of `output`.
    speech_probabilities: Vec<f32>,
    findings: Findings,
    /// The first estimate with a confirmed echo, or else the latest.
    reported_delay: DelayEstimate,
}

impl ChannelOutput {
    pub fn new(config: &Config) -> Self {
        let block_size = get_block_size(config.microphone_rate);
        let suppressor = Suppressor::new(config);
        Self {
            sample_rate: config.microphone_rate.into(),
            block_size,
            mode: config.mode,
            synthesizer: Synthesizer::new(config, suppressor, false),
            near_end_map: NearEndMap::default(),
            capture: vec![0.0; block_size],
            output: Vec::new(),
            speech_probabilities: Vec::new(),
            findings: Findings::default(),
            reported_delay: DelayEstimate::default(),
        }
    }

    /// The capture signal from the start of [`output`](Self::output).
    pub fn capture(&self) -> &[f32] {
        &self.capture
    }

    pub fn output(&self) -> &[f32] {
        &self.output
    }

    pub fn consume_output(&mut self) {
        self.capture.drain(..self.output.len());
        self.output.clear();
        self.speech_probabilities.clear();
    }

    pub fn has_echo(&self) -> bool {
        self.reported_delay.status.is_confirmed()
    }

    pub fn synthesize_segment(&mut self, segment: &Segment) {
        let block_size = self.block_size;
        self.capture.extend_from_slice(select_output_source(
            self.mode,
            &segment.capture,
            &segment.dc_free_capture[block_size..],
        ));
        self.output.resize(segment.capture.len(), 0.0);
        self.near_end_map
            .analyze(segment.frames(), self.mode != Mode::Linear);
        let first_block = segment.first_block as usize;
        for (index, frame) in segment.frames().iter().enumerate() {
            let leakage = self
                .near_end_map
                .get_leakage(index)
                .filter(|_| frame.analysis.delay.status == LockStatus::Locked);
            let bound = leakage.map(|leakage| NearEndBound {
                leakage,
                disagreement: &frame.disagreement,
            });
            let output = &mut self.output[index * block_size..][..block_size];
            self.synthesizer.synthesize_block(
                &frame.analysis,
                &self.capture[index * block_size..],
                bound,
                output,
            );
            self.speech_probabilities
                .push(self.synthesizer.get_foreground_probability());
            self.record_frame(&frame.analysis, first_block + index);
        }
        let is_locked =
            |&index: &usize| segment.get_chunk_delay(index).status == LockStatus::Locked;
        if let Some(index) = (0..segment.chunks().len()).rfind(is_locked) {
            self.findings.echo_path = segment.chunks()[index]
                .filters
                .compute_impulse_response(&mut Fft::new(block_size));
        }
    }

    pub fn into_findings(mut self, duration_s: f64) -> Findings {
        let metrics = self.synthesizer.metrics();
        metrics.update_failures(&mut self.findings.failures);
        self.findings.stats = metrics.compute_stats(&self.reported_delay);
        self.findings.finish(duration_s);
        if let Some(drift_ppm) = self.findings.find_dominant_drift_ppm() {
            self.findings.stats.drift_ppm = Some(drift_ppm as f32);
        }
        self.findings
    }

    fn record_frame(&mut self, frame: &AnalyzedFrame, block_index: usize) {
        if !self.has_echo() {
            self.reported_delay = frame.delay;
        }
        if block_index.is_multiple_of(CHUNK_BLOCKS)
            && frame.delay.status.is_confirmed()
            && let Some(echo) = frame.delay.echo
        {
            let time_s = (block_index * self.block_size) as f64 / self.sample_rate;
            self.findings
                .record_delay(time_s, echo.delay / self.sample_rate, echo.drift * 1e6);
        }
        if block_index.is_multiple_of(BLOCKS_PER_SECOND) {
            self.synthesizer
                .metrics()
                .update_failures(&mut self.findings.failures);
        }
    }
}

/// Applies one gain to the unconsumed output of all `channels`.
pub fn apply_auto_gain(auto_gain: &mut AutoGain, channels: &mut [ChannelOutput]) {
    let block_size = channels[0].block_size;
    let mut blocks = Vec::new();
    for index in 0..channels[0].speech_probabilities.len() {
        let range = index * block_size..(index + 1) * block_size;
        let mut speech_probability = 0.0;
        blocks.clear();
        for channel in &*channels {
            blocks.extend_from_slice(&channel.output[range.clone()]);
            speech_probability = channel.speech_probabilities[index].max(speech_probability);
        }
        auto_gain.process_block(&mut blocks, speech_probability);
        for (channel, block) in channels.iter_mut().zip(blocks.chunks(block_size)) {
            channel.output[range.clone()].copy_from_slice(block);
        }
    }
}
