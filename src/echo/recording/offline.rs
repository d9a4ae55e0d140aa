//! Processes a recording one segment at a time. A second thread runs the forward pass, while the
//! caller's thread smooths and synthesizes the previous segment. At most three segments exist, so
//! memory does not grow with the length.

use std::ops::{Range, RangeInclusive};
use std::sync::mpsc::{self, Receiver, SyncSender};

use crate::Result;
use crate::echo::block::get_block_size;
use crate::echo::level::SILENCE_PEAK;
use crate::echo::recording::backward::BackwardPass;
use crate::echo::recording::channel_output::{ChannelOutput, apply_auto_gain};
use crate::echo::recording::findings::Findings;
use crate::echo::recording::forward::ForwardPass;
use crate::echo::recording::options::Options;
use crate::echo::recording::segment::{CHUNK_BLOCKS, Segment};
use crate::echo::recording::talker_activity::TalkerActivity;
use crate::echo::recording::track::{
    Cleaned, Format, IO_FRAMES, Sink, Track, interleave_channels, summarize_track,
};
use crate::echo::stats::Status;

/// A segment ends at the first converged chunk in this range, where a backward pass would add nothing.
const SEGMENT_BLOCKS: RangeInclusive<usize> = 1500..=4000;

/// With `crosstalk`, the render track is a second microphone that also captures the first talker.
pub fn cancel_offline(
    capture: &dyn Track,
    render: &dyn Track,
    options: &Options,
    crosstalk: Option<&TalkerActivity>,
    sink: &mut Sink,
) -> Result<Findings> {
    let config = options.create_config(Format::of(capture), Format::of(render))?;
    let passes = (0..capture.channels())
        .map(|channel| ForwardPass::new(capture, channel, render, options, crosstalk));
    let passes = passes.collect::<Result<Vec<_>>>()?;
    let mut channels: Vec<_> = passes.iter().map(|_| ChannelOutput::new(&config)).collect();
    let mut auto_gain = config.create_auto_gain();
    // Synthesis lags analysis by one block.
    let block_size = get_block_size(capture.rate());
    let block_count = (capture.frames() as usize).div_ceil(block_size) + 1;
    let mut remaining_frames = block_size..block_size + capture.frames() as usize;

    std::thread::scope(|scope| {
        let (analyzed_sender, analyzed_segments) = mpsc::sync_channel(0);
        let (recycled_sender, recycled_segments) = mpsc::channel();
        let forward = scope.spawn(move || {
            run_forward_passes(passes, block_count, recycled_segments, analyzed_sender)
        });
        let mut backward = BackwardPass::new(render, capture.rate(), options.mode);
        for mut segment in analyzed_segments {
            segment.backdate_status();
            backward.smooth_segment(&mut segment)?;
            segment.discard_unconfirmed_estimates();
            channels[segment.channel].synthesize_segment(&segment);
            if segment.channel + 1 == channels.len() {
                if let Some(auto_gain) = &mut auto_gain {
                    apply_auto_gain(auto_gain, &mut channels);
                }
                write_output(&mut channels, &mut remaining_frames, sink)?;
            }
            // This fails only after the forward pass has finished.
            _ = recycled_sender.send(segment);
        }
        forward
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })?;

    let reported_index = channels
        .iter()
        .position(ChannelOutput::has_echo)
        .unwrap_or(0);
    let mut findings = channels
        .swap_remove(reported_index)
        .into_findings(capture.frames() as f64 / f64::from(capture.rate()));
    let render_summary = summarize_track(render)?;
    findings.stats.invalid_samples =
        summarize_track(capture)?.invalid_sample_count + render_summary.invalid_sample_count;
    if findings.stats.status == Status::SpeakerSilent && render_summary.peak > SILENCE_PEAK {
        findings.stats.status = Status::NoEcho;
    }
    Ok(findings)
}

/// Sends one segment of each channel in turn. The first channel determines where segments end.
fn run_forward_passes(
    mut passes: Vec<ForwardPass>,
    mut remaining_blocks: usize,
    recycled: Receiver<Segment>,
    sender: SyncSender<Segment>,
) -> Result<()> {
    let mut scratch = Vec::new();
    while remaining_blocks > 0 {
        let mut segment_blocks = None;
        for pass in &mut passes {
            let mut segment = recycled.try_recv().unwrap_or_default();
            pass.start_segment(&mut segment);
            while segment_blocks != Some(segment.frames().len()) {
                let chunk_blocks = CHUNK_BLOCKS.min(remaining_blocks - segment.frames().len());
                let is_converged = pass.process_chunk(chunk_blocks, &mut segment, &mut scratch)?;
                let length = segment.frames().len();
                let min_length = if is_converged {
                    SEGMENT_BLOCKS.start()
                } else {
                    SEGMENT_BLOCKS.end()
                };
                let is_complete = length == remaining_blocks || length >= *min_length;
                segment_blocks = segment_blocks.or(is_complete.then_some(length));
            }
            if sender.send(segment).is_err() {
                return Ok(());
            }
        }
        remaining_blocks -= segment_blocks.unwrap_or(remaining_blocks);
    }
    Ok(())
}

/// Writes the synthesized frames within `remaining_frames`, which counts from the first of them.
fn write_output(
    channels: &mut [ChannelOutput],
    remaining_frames: &mut Range<usize>,
    sink: &mut Sink,
) -> Result<()> {
    let end = channels[0].output().len().min(remaining_frames.end);
    let mut capture_scratch = Vec::new();
    let mut output_scratch = Vec::new();
    for start in (remaining_frames.start..end).step_by(IO_FRAMES) {
        let range = start..end.min(start + IO_FRAMES);
        sink(Cleaned {
            microphone: interleave_channels(
                channels
                    .iter()
                    .map(|channel| &channel.capture()[range.clone()]),
                &mut capture_scratch,
            ),
            clean: interleave_channels(
                channels
                    .iter()
                    .map(|channel| &channel.output()[range.clone()]),
                &mut output_scratch,
            ),
        })?;
    }
    *remaining_frames = 0..remaining_frames.end - end;
    channels.iter_mut().for_each(ChannelOutput::consume_output);
    Ok(())
}
