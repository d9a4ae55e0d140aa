//! A track with some chunks muted.

use crate::Result;
use crate::echo::block::get_block_size;
use crate::echo::recording::segment::CHUNK_BLOCKS;
use crate::echo::recording::track::Track;

pub struct GatedTrack<'a> {
    source: &'a dyn Track,
    muted_chunks: Vec<bool>,
}

impl<'a> GatedTrack<'a> {
    pub fn new(source: &'a dyn Track, muted_chunks: Vec<bool>) -> Self {
        Self {
            source,
            muted_chunks,
        }
    }

    fn is_muted(&self, chunk_index: usize) -> bool {
        self.muted_chunks.get(chunk_index) == Some(&true)
    }
}

impl Track for GatedTrack<'_> {
    fn rate(&self) -> u32 {
        self.source.rate()
    }

    fn channels(&self) -> usize {
        self.source.channels()
    }

    fn frames(&self) -> u64 {
        self.source.frames()
    }

    /// The gain fades over one block at each end of a muted run.
    fn read(&self, start: u64, mut samples: &mut [f32]) -> Result<()> {
        self.source.read(start, samples)?;
        let block_size = get_block_size(self.rate());
        let chunk_frames = CHUNK_BLOCKS * block_size;
        let channel_count = self.channels();
        let mut position = start as usize;
        while !samples.is_empty() {
            let chunk_index = position / chunk_frames;
            let first_offset = position % chunk_frames;
            let length = samples
                .len()
                .min((chunk_frames - first_offset) * channel_count);
            let chunk = samples.split_off_mut(..length).unwrap_or_default();
            position += length / channel_count;
            if !self.is_muted(chunk_index) {
                continue;
            }
            let fades_out = !self.is_muted(chunk_index.wrapping_sub(1));
            let fades_in = !self.is_muted(chunk_index + 1);
            for (frame, offset) in chunk.chunks_mut(channel_count).zip(first_offset..) {
                let frames_after_start = if fades_out { offset } else { chunk_frames };
                let frames_before_end = if fades_in {
                    chunk_frames - offset
                } else {
                    chunk_frames
                };
                let gain = (1.0
                    - frames_after_start.min(frames_before_end) as f32 / block_size as f32)
                    .max(0.0);
                frame.iter_mut().for_each(|sample| *sample *= gain);
            }
        }
        Ok(())
    }
}
