//! The queue of what a session plays. It has no limit, so `play` never waits; the speaker's ring holds the
//! next two seconds, and the supervisor refills it.

use std::collections::VecDeque;

use super::Playback;
use super::path::{CHUNK_FRAMES, Frame, FrameResampler, OutputProducer, to_stereo};

pub struct Player {
    format: Playback,
    queue: VecDeque<Frame>,
    /// The start of a frame that a chunk split.
    partial: Vec<f32>,
    speaker: Option<(FrameResampler, OutputProducer)>,
}

impl Player {
    pub fn new(format: Playback) -> Self {
        Self {
            format,
            queue: VecDeque::new(),
            partial: Vec::new(),
            speaker: None,
        }
    }

    pub fn connect(&mut self, producer: OutputProducer) {
        self.speaker = Some((
            FrameResampler::new(self.format.rate, producer.rate()),
            producer,
        ));
        self.refill();
    }

    pub fn play(&mut self, samples: &[f32]) {
        let channels = self.format.channels;
        let (first, rest) = samples.split_at(samples.len().min(channels - self.partial.len()));
        self.partial.extend(first);
        if self.partial.len() == channels {
            let frames = rest.chunks_exact(channels);
            self.queue.push_back(to_stereo(&self.partial));
            frames.remainder().clone_into(&mut self.partial);
            self.queue.extend(frames.map(to_stereo));
        }
        self.refill();
    }

    pub fn clear(&mut self) {
        self.queue.clear();
        self.partial.clear();
        if let Some((_, producer)) = &mut self.speaker {
            producer.skip(producer.buffered_s());
        }
    }

    pub fn queued_s(&self) -> f64 {
        let in_ring_s = self
            .speaker
            .as_ref()
            .map_or(0.0, |(_, producer)| producer.buffered_s());
        self.queue.len() as f64 / f64::from(self.format.rate) + in_ring_s
    }

    pub fn refill(&mut self) {
        let Some((converter, producer)) = &mut self.speaker else {
            return;
        };
        while !self.queue.is_empty() && producer.vacant_frames() >= converter.max_output_frames() {
            let frames = self.queue.as_slices().0;
            let count = frames.len().min(CHUNK_FRAMES);
            producer.write(converter.convert(&frames[..count]).iter().copied());
            self.queue.drain(..count);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::path::{DropoutCounter, create_output_ring};
    use super::*;

    #[test]
    fn plays_long_audio_in_any_chunk_length_until_cleared() {
        let audio: Vec<f32> = (0..80_000).map(|n| (n % 999) as f32 / 999.0).collect();
        let (producer, mut render) = create_output_ring(8_000, DropoutCounter::default(), None);
        let mut player = Player::new(Playback {
            rate: 8_000,
            channels: 2,
        });
        player.connect(producer);
        audio.chunks(333).for_each(|chunk| player.play(chunk));
        assert_eq!(player.queued_s(), 5.0);

        let mut played = vec![1.0; 64_000];
        for callback in played.chunks_mut(16_000) {
            render.fill(callback, 2, 0.0);
            player.refill();
        }
        assert_eq!(played, audio[..64_000]);

        player.clear();
        assert_eq!(player.queued_s(), 0.0);
        player.play(&[0.5, -0.5]);
        render.fill(&mut played[..4], 2, 0.0);
        assert_eq!(played[..4], [0.5, -0.5, 0.0, 0.0]);
    }
}
