//! Feeds readers to the streaming canceller, chunk by chunk.

use adaline::Result;
use adaline::echo::recording::{Findings, Options, Sink, Streaming};
use adaline::io::audio::{Format, Reader, pick_channels};

use super::channels::ChannelSelection;
use super::short_reference::Durations;

/// A live pipe is read in short chunks to keep the latency low.
const LIVE_CHUNKS_PER_SECOND: usize = 100;
const FILE_CHUNKS_PER_SECOND: usize = 4;

pub struct Analysis {
    pub findings: Findings,
    pub durations: Durations,
}

/// Processes `readers` until the first ends. The render signal is read no further than the capture signal.
pub fn process_stream(
    readers: &mut [Reader],
    selection: &ChannelSelection,
    options: &Options,
    sink: &mut Sink,
) -> Result<Analysis> {
    let mut capture = ChannelExtractor::new(&readers[0], &selection.capture);
    let mut render = ChannelExtractor::new(&readers[readers.len() - 1], &selection.render);
    let mut canceller = Streaming::new(
        (capture.format.rate, selection.capture.len()),
        (render.format.rate, selection.render.len().max(1)),
        options,
    )?;
    let chunks_per_second = if readers.iter().any(Reader::is_live) {
        LIVE_CHUNKS_PER_SECOND
    } else {
        FILE_CHUNKS_PER_SECOND
    };
    let chunk_frames = capture.format.rate as usize / chunks_per_second;
    let mut capture_buffer = vec![0.0; chunk_frames * capture.format.channels];
    let mut render_buffer = Vec::new();
    while let capture_count @ 1.. = readers[0].read(&mut capture_buffer)? {
        let capture_chunk = &capture_buffer[..capture_count];
        let capture_samples = capture.extract_channels(capture_chunk);
        let render_chunk = match readers.get_mut(1) {
            None => capture_chunk,
            Some(reader) => {
                let frame_count =
                    canceller.speaker_samples(capture_samples.len()) / selection.render.len();
                render_buffer.resize(frame_count * render.format.channels, 0.0);
                let render_count = reader.read(&mut render_buffer)?;
                &render_buffer[..render_count]
            }
        };
        canceller.process(capture_samples, render.extract_channels(render_chunk), sink)?;
    }
    Ok(Analysis {
        findings: canceller.finish(sink)?,
        durations: Durations {
            capture_s: capture.get_duration_s(),
            render_s: render.get_duration_s(),
        },
    })
}

/// Extracts selected channels from interleaved chunks, and counts the frames.
struct ChannelExtractor<'a> {
    format: Format,
    channel_indices: &'a [usize],
    scratch: Vec<f32>,
    frame_count: u64,
}

impl<'a> ChannelExtractor<'a> {
    fn new(reader: &Reader, channel_indices: &'a [usize]) -> Self {
        Self {
            format: reader.format(),
            channel_indices,
            scratch: Vec::new(),
            frame_count: 0,
        }
    }

    fn extract_channels<'b>(&'b mut self, chunk: &'b [f32]) -> &'b [f32] {
        let channel_count = self.format.channels;
        self.frame_count += (chunk.len() / channel_count) as u64;
        if self.channel_indices.iter().copied().eq(0..channel_count) {
            return chunk;
        }
        pick_channels(
            chunk,
            channel_count,
            self.channel_indices,
            &mut self.scratch,
        );
        &self.scratch
    }

    fn get_duration_s(&self) -> f64 {
        self.frame_count as f64 / f64::from(self.format.rate)
    }
}
