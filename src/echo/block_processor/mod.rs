//! The signal path of one capture channel. Streams, recordings and training all run it.
//!
//! ```text
//! analyzer:     DC removal → STFT → linear filter → delay controller → AEC state
//! synthesizer:  a posteriori error → post-filter → mask → denoiser → limiter → inverse STFT → metrics
//! ```
//!
//! The halves exchange only an [`AnalyzedFrame`]. A recording runs them on two threads, and refines
//! the frames in between.

pub mod analyzer;
pub mod synthesizer;

use analyzer::Analyzer;
use synthesizer::{Synthesizer, select_output_source};

use crate::dsp::DelayLine;
use crate::echo::block::get_block_size;
use crate::echo::config::{Config, Mode};
use crate::echo::frame::AnalyzedFrame;
use crate::echo::linear::subtractor::AdaptationMode;
use crate::echo::post_filter::PostFilter;
use crate::echo::render::delay_buffer::RenderDelayBuffer;

/// Both halves, for causal processing.
pub struct BlockProcessor<P> {
    analyzer: Analyzer,
    frame: AnalyzedFrame,
    synthesizer: Synthesizer<P>,
    mode: Mode,
    /// The capture block that the next output replaces, and the block after it.
    output_source: DelayLine,
}

impl<P: PostFilter> BlockProcessor<P> {
    pub fn new(config: &Config, post_filter: P, detects_speech: bool) -> Self {
        let block_size = get_block_size(config.microphone_rate);
        Self {
            analyzer: Analyzer::new(config.microphone_rate, config.speaker_channels, config.mode),
            frame: AnalyzedFrame::new(block_size),
            synthesizer: Synthesizer::new(config, post_filter, detects_speech),
            mode: config.mode,
            output_source: DelayLine::new(2 * block_size),
        }
    }

    /// Analyzes one `capture` block. `render` must have advanced by one block, unless `mode` is `Bypass`.
    pub fn analyze_block(
        &mut self,
        capture: &[f32],
        render: &RenderDelayBuffer,
        mode: AdaptationMode,
    ) {
        self.analyzer
            .analyze_block(capture, render, mode, &mut self.frame);
        self.output_source.extend(select_output_source(
            self.mode,
            capture,
            self.analyzer.dc_free_block(),
        ));
    }

    /// Computes the `output` for the block before the analyzed one. `is_echo_suspected` marks a frame
    /// whose echo estimate the caller knows to be unreliable.
    pub fn synthesize_block(&mut self, is_echo_suspected: bool, output: &mut [f32]) {
        self.frame.delay.is_echo_suspected |= is_echo_suspected;
        self.synthesizer
            .synthesize_block(&self.frame, self.output_source.as_slice(), None, output);
    }

    pub fn frame(&self) -> &AnalyzedFrame {
        &self.frame
    }

    pub fn analyzer(&self) -> &Analyzer {
        &self.analyzer
    }

    pub fn analyzer_mut(&mut self) -> &mut Analyzer {
        &mut self.analyzer
    }

    pub fn synthesizer(&self) -> &Synthesizer<P> {
        &self.synthesizer
    }
}
