//! The forward pass over one capture channel: the streaming analyzer, with the render track offset so
//! that the echo stays within the delay range.

use std::ops::Range;

use crate::Result;
use crate::echo::block::{count_blocks, get_block_size, get_lookahead};
use crate::echo::block_processor::analyzer::Analyzer;
use crate::echo::delay::estimate::{DelayEstimate, LockStatus};
use crate::echo::delay::loopback::NearEndLoopback;
use crate::echo::linear::convergence::ConvergenceState;
use crate::echo::linear::subtractor::AdaptationMode;
use crate::echo::path::delay::HEADROOM_BLOCKS;
use crate::echo::recording::offset_search::{OffsetQuery, find_offset};
use crate::echo::recording::options::Options;
use crate::echo::recording::render_reader::RenderReader;
use crate::echo::recording::segment::{CHUNK_BLOCKS, Segment};
use crate::echo::recording::talker_activity::{ActiveTalker, TalkerActivity};
use crate::echo::recording::track::{Track, read_channels};
use crate::echo::render::delay_buffer::{MAX_DELAY_BLOCKS, RenderDelayBuffer};

/// Time without an echo after which the whole offset range is searched.
const NO_ECHO_BLOCKS: i64 = 150;
/// The length of capture audio that one search reads. Each failed search doubles the interval to the
/// next, up to four times this, because with a headset all of them fail.
const SEARCH_BLOCKS: i64 = 1500;

pub struct ForwardPass<'a> {
    analyzer: Analyzer,
    render: RenderDelayBuffer,
    render_reader: RenderReader<'a>,
    capture: &'a dyn Track,
    channel: usize,
    /// Set if the render track is another microphone.
    crosstalk: Option<&'a TalkerActivity>,
    max_offset_blocks: i64,
    delay: DelayEstimate,
    loopback: NearEndLoopback,
    next_block: i64,
    last_echo_block: i64,
    next_search_block: i64,
    /// Whether the analyzer already reported an early echo before the previous chunk.
    was_early: bool,
    backoff_blocks: i64,
}

impl<'a> ForwardPass<'a> {
    pub fn new(
        capture: &'a dyn Track,
        channel: usize,
        render: &'a dyn Track,
        options: &Options,
        crosstalk: Option<&'a TalkerActivity>,
    ) -> Result<Self> {
        let mut pass = Self {
            analyzer: Analyzer::new(capture.rate(), render.channels(), options.mode),
            render: RenderDelayBuffer::new(render.channels(), get_block_size(capture.rate()), 0),
            render_reader: RenderReader::new(render, capture.rate()),
            capture,
            channel,
            crosstalk,
            max_offset_blocks: count_blocks(options.max_offset_s, capture.rate()),
            delay: DelayEstimate::default(),
            loopback: NearEndLoopback::default(),
            next_block: 0,
            last_echo_block: 0,
            next_search_block: 0,
            was_early: false,
            backoff_blocks: 0,
        };
        if let Some(activity) = crosstalk {
            pass.align_render(activity.find_delay(0).unwrap_or(0.0))?;
        }
        Ok(pass)
    }

    pub fn start_segment(&self, segment: &mut Segment) {
        segment.restart(self.channel, self.next_block, self.analyzer.dc_free_block());
    }

    /// Appends a chunk of `block_count` blocks to `segment`. Returns whether the filter was converged.
    pub fn process_chunk(
        &mut self,
        block_count: usize,
        segment: &mut Segment,
        scratch: &mut Vec<Vec<f32>>,
    ) -> Result<bool> {
        self.keep_echo_in_range()?;
        let block_size = self.render.block_size();
        let start = self.next_block * block_size as i64;
        read_channels(self.capture, start, block_count * block_size, scratch)?;
        self.render_reader.read(
            start + self.render.offset_samples(),
            block_count * block_size,
        )?;
        let chunk_index = self.next_block as usize / CHUNK_BLOCKS;
        let is_frozen = self
            .crosstalk
            .is_some_and(|activity| activity.get_talker(chunk_index) == ActiveTalker::Unknown);
        let mode = if is_frozen {
            AdaptationMode::Freeze
        } else {
            AdaptationMode::Adapt
        };

        let mut converged_blocks = 0;
        for (index, block) in scratch[self.channel].chunks(block_size).enumerate() {
            self.render_reader.append_to(
                index * block_size..(index + 1) * block_size,
                &mut self.render,
            );
            let frame = segment.push_frame(block_size);
            self.analyzer
                .analyze_block(block, &self.render, mode, &mut frame.analysis);
            frame.mode = self.analyzer.applied_mode();
            self.delay = frame.analysis.delay;
            if self.delay.status == LockStatus::Early {
                // It is either about to be aligned, or it is returned near-end speech.
                frame.analysis.delay.status = LockStatus::Searching;
                frame.analysis.delay.echo = None;
            }
            converged_blocks +=
                usize::from(frame.analysis.linear.convergence == ConvergenceState::Converged);
            segment
                .dc_free_capture
                .extend_from_slice(self.analyzer.dc_free_block());
        }
        segment.capture.extend_from_slice(&scratch[self.channel]);
        self.next_block += block_count as i64;

        let chunk = segment.push_chunk();
        chunk.render_offset = self.render.offset_samples();
        self.analyzer
            .delay_controller()
            .paths()
            .clone_into(&mut chunk.paths);
        self.analyzer
            .subtractor()
            .store_snapshot(chunk.paths.len(), &mut chunk.filters);
        Ok(self.delay.status == LockStatus::Locked && 2 * converged_blocks > CHUNK_BLOCKS)
    }

    /// Changes the render offset if the echo is about to leave the delay range, or seems to have left it.
    fn keep_echo_in_range(&mut self) -> Result<()> {
        let block_size = self.render.block_size();
        let controller = self.analyzer.delay_controller();
        let was_early =
            std::mem::replace(&mut self.was_early, self.delay.status == LockStatus::Early);
        match (self.delay.status, self.delay.echo) {
            (LockStatus::Early, Some(echo)) if self.crosstalk.is_some() => {
                self.align_render(echo.delay + get_lookahead(block_size) as f64)
            }
            // An early echo stands unless later audio shows it to be near-end speech that the far end returns.
            (LockStatus::Early, _) if !was_early => self.search_offset(OffsetQuery {
                radius_blocks: MAX_DELAY_BLOCKS as i64,
                causal_delays: Range::default(),
                ambiguous_delay_blocks: Range::default(),
                ..self.create_query()
            }),
            (LockStatus::Locked, _) => {
                self.last_echo_block = self.next_block;
                let earliest = controller
                    .paths()
                    .iter()
                    .map(|path| path.echo_delay())
                    .fold(f64::MAX, f64::min);
                let is_leaving = controller.find_min_read_delay() < 0.6 * block_size as f64
                    || earliest > self.get_max_delay();
                if is_leaving {
                    self.align_render(earliest - self.render.offset_samples() as f64)
                } else {
                    Ok(())
                }
            }
            (LockStatus::Tentative, _) => Ok(()),
            _ if self.next_block
                < self
                    .next_search_block
                    .max(self.last_echo_block + NO_ECHO_BLOCKS) =>
            {
                Ok(())
            }
            _ => match self.crosstalk {
                Some(activity) => self.follow_crosstalk_delay(activity),
                None => self.search_offset(self.create_query()),
            },
        }
    }

    /// Returns the delay that the offset gives the earliest echo: twice the filter's headroom. Much more
    /// would bring near-end speech into range, if the render track contains it. Crosstalk needs more,
    /// because each talker has a different delay.
    fn get_target_delay(&self) -> f64 {
        let scale = if self.crosstalk.is_some() { 8.0 } else { 2.0 };
        scale * HEADROOM_BLOCKS * self.render.block_size() as f64
    }

    fn get_max_delay(&self) -> f64 {
        ((MAX_DELAY_BLOCKS - 4) * self.render.block_size()) as f64
    }

    fn follow_crosstalk_delay(&mut self, activity: &TalkerActivity) -> Result<()> {
        match activity.find_delay(self.next_block) {
            Some(delay)
                if (delay + self.render.offset_samples() as f64 - self.get_target_delay())
                    .abs()
                    > 0.5 * self.get_target_delay() =>
            {
                self.align_render(delay)
            }
            _ => Ok(()),
        }
    }

    /// Returns the delays between the tracks that the current render offset covers, in samples.
    fn get_delay_range(&self) -> Range<f64> {
        let offset = self.render.offset_samples() as f64;
        -0.05 * self.render.block_size() as f64 - offset..self.get_max_delay() - offset
    }

    /// Returns a query for the whole offset range.
    fn create_query(&self) -> OffsetQuery {
        let block_size = self.render.block_size() as i64;
        let end_block =
            (self.next_block + SEARCH_BLOCKS).min(self.capture.frames() as i64 / block_size);
        OffsetQuery {
            channel: self.channel,
            blocks: self.next_block - NO_ECHO_BLOCKS..end_block,
            center_blocks: -self.render.offset_samples() / block_size,
            radius_blocks: self.max_offset_blocks,
            causal_delays: self.get_delay_range(),
            // A dry room gives no evidence, but near-end speech returns within the delay range.
            ambiguous_delay_blocks: -(MAX_DELAY_BLOCKS as f64)..0.0,
        }
    }

    fn search_offset(&mut self, query: OffsetQuery) -> Result<()> {
        let end_block = query.blocks.end;
        self.loopback = self
            .loopback
            .or(self.analyzer.delay_controller().loopback());
        match find_offset(
            self.capture,
            &mut self.render_reader,
            &mut self.loopback,
            query,
        )? {
            Some(delay) if !self.get_delay_range().contains(&delay) => {
                self.next_search_block = self.next_block + 3 * NO_ECHO_BLOCKS;
                self.backoff_blocks = 0;
                self.align_render(delay)
            }
            _ => {
                self.next_search_block = end_block + self.backoff_blocks;
                self.backoff_blocks =
                    (2 * self.backoff_blocks).clamp(SEARCH_BLOCKS, 4 * SEARCH_BLOCKS);
                Ok(())
            }
        }
    }

    /// Sets the render offset so that an echo with `delay` between the tracks gets the target delay.
    fn align_render(&mut self, delay: f64) -> Result<()> {
        let block_size = self.render.block_size();

        let offset = (self.get_target_delay() - delay).round() as i64;
        let length = self.render.capacity();
        self.render_reader.read(
            self.next_block * block_size as i64 + offset - length as i64,
            length,
        )?;
        self.render_reader.append_to(0..length, &mut self.render);
        let event = self.render.rebase(offset);
        self.analyzer.handle_render_event(event, &self.render);
        self.last_echo_block = self.next_block;
        Ok(())
    }
}
