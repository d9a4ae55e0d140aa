//! The playback thread's interface: resamples render audio to the capture rate and writes it to the
//! ring buffer.

use std::sync::atomic::Ordering::Relaxed;

use crate::dsp::Resampler;
use crate::echo::config::Config;
use crate::echo::preprocess::sanitize::sanitize_samples;
use crate::echo::render::ring_buffer::RingWriter;
use crate::{Error, Result};

/// Frames converted at a time.
const CHUNK_FRAMES: usize = 256;
/// Queued audio is retained for this long after it was due, in case playback is late.
pub const RETENTION_S: usize = 15;

/// The render (far-end) half of a canceller, for the playback thread.
#[doc(alias("render", "far end", "reference"))]
pub struct SpeakerHalf {
    /// One for mono. For stereo, one each for mid and side, which are less correlated than left and
    /// right, so their filters converge faster.
    resamplers: Vec<Resampler>,
    render_rate: u64,
    capture_rate: u64,
    /// The left sample of a stereo frame that was split between two calls.
    pending_left: Option<f32>,
    sanitized: Vec<f32>,
    mid_or_side: Vec<f32>,
    writer: RingWriter,
}

impl SpeakerHalf {
    /// Maximum duration of audio in the [queue](Self::queue), in seconds.
    pub const MAX_QUEUED_S: f64 = 600.0;

    pub(crate) fn new(config: &Config, writer: RingWriter) -> Self {
        let resampler = Resampler::new(config.speaker_rate, config.microphone_rate);
        let mut half = Self {
            resamplers: vec![resampler; config.speaker_channels],
            render_rate: config.speaker_rate.into(),
            capture_rate: config.microphone_rate.into(),
            pending_left: None,
            sanitized: vec![0.0; 2 * CHUNK_FRAMES],
            mid_or_side: vec![0.0; CHUNK_FRAMES],
            writer,
        };
        // The padding prevents an underrun by the samples that the resampler retains.
        half.writer.pad_to(half.get_resampler_delay() as i64);
        half
    }

    /// Returns the resampler's delay in capture samples.
    pub(crate) fn get_resampler_delay(&self) -> usize {
        (self.resamplers[0].lookahead_samples() as u64 * self.capture_rate)
            .div_ceil(self.render_rate) as usize
    }

    /// Passes the render signal as it is played, before the capture audio of the same time is
    /// processed. Stereo is interleaved. No call is needed while nothing plays.
    ///
    /// Returns the number of samples accepted. A chunk of up to one second is always accepted whole,
    /// even during a capture stall. A longer one is cut to [`room`](Self::room): use
    /// [`queue`](Self::queue) for those.
    #[doc(alias("analyze_render", "process_reverse_stream"))]
    pub fn play(&mut self, samples: &[f32]) -> usize {
        let is_short = samples.len() <= self.render_rate as usize * self.resamplers.len();
        let accepted = if is_short {
            samples
        } else {
            &samples[..samples.len().min(self.room())]
        };
        if accepted.is_empty() {
            return 0;
        }
        if self.is_queueing() {
            self.discard_cleared_audio();
            self.writer.pad_to(self.load_capture_position());
            self.writer
                .markers()
                .queued_end
                .store(self.writer.end(), Relaxed);
        }
        let chunk_samples = self.count_resampled(accepted);
        self.writer
            .markers()
            .max_chunk_samples
            .fetch_max(chunk_samples, Relaxed);
        self.write_samples(accepted);
        accepted.len()
    }

    /// Appends render audio that will be played after all pending audio, or at once if there is none.
    /// It may arrive faster than real time; the canceller tracks the playout position. It allocates,
    /// so do not call it from a device callback.
    ///
    /// # Errors
    /// If more than [`MAX_QUEUED_S`](Self::MAX_QUEUED_S) would be pending. Nothing is then queued.
    pub fn queue(&mut self, samples: &[f32]) -> Result<()> {
        let pending_samples = self.count_pending() + self.count_resampled(samples);
        let pending_s = pending_samples as f64 / self.capture_rate as f64;
        if pending_s > Self::MAX_QUEUED_S {
            return Err(Error::Invalid(format!(
                "{pending_s:.1} s of audio would be queued; the limit is {} s",
                Self::MAX_QUEUED_S
            )));
        }
        self.writer
            .reserve(pending_samples + RETENTION_S * self.capture_rate as usize);
        self.discard_cleared_audio();
        let capture_position = self.load_capture_position();
        if self.writer.end() <= capture_position {
            self.writer
                .markers()
                .queued_run_start
                .store(capture_position, Relaxed);
            self.writer.pad_to(capture_position);
        }
        self.writer.markers().queued_end.store(i64::MAX, Relaxed);
        self.write_samples(samples);
        Ok(())
    }

    /// Discards all render audio that has not been played, as on barge-in. Call it when the player is
    /// told to stop. Up to 0.5 s more of the queue is still cancelled if the player had buffered it,
    /// unless new audio is passed in that time.
    pub fn clear(&mut self) {
        let retained_samples = if self.is_queueing() {
            self.capture_rate / 2
        } else {
            0
        };
        let position = self.load_capture_position();
        self.writer.markers().cleared_start.store(position, Relaxed);
        self.truncate(position + retained_samples as i64);
        self.pending_left = None;
    }

    /// Estimated duration of the render audio that has not been played yet, in seconds.
    pub fn queued_s(&self) -> f64 {
        self.count_pending() as f64 / self.capture_rate as f64
    }

    /// Number of samples that can be played before the render signal is one second ahead of the
    /// capture signal.
    #[doc(alias = "free_capacity")]
    pub fn room(&self) -> usize {
        ((1.0 - self.queued_s()) * self.render_rate as f64) as usize * self.resamplers.len()
    }

    fn load_capture_position(&self) -> i64 {
        self.writer.markers().capture_position.load(Relaxed)
    }

    fn is_queueing(&self) -> bool {
        self.writer.markers().queued_end.load(Relaxed) == i64::MAX
    }

    /// Whether nothing has been written since the latest `clear`.
    fn is_cleared(&self) -> bool {
        self.writer.end() == self.writer.markers().cleared_end.load(Relaxed)
    }

    /// Discards the unplayed audio that `clear` retained.
    fn discard_cleared_audio(&mut self) {
        if self.is_cleared() {
            self.truncate(self.load_capture_position());
        }
    }

    fn truncate(&mut self, max_position: i64) {
        let end = self.writer.end().min(max_position);
        self.writer.markers().cleared_end.store(end, Relaxed);
        self.writer.set_end(end);
    }

    fn count_pending(&self) -> usize {
        if self.is_cleared() {
            return 0;
        }
        (self.writer.end() - self.load_capture_position()).max(0) as usize
    }

    /// Returns the length of `samples` in frames at the capture rate.
    fn count_resampled(&self, samples: &[f32]) -> usize {
        let frame_count = (samples.len() / self.resamplers.len()) as u64;
        (frame_count * self.capture_rate / self.render_rate) as usize
    }

    fn write_samples(&mut self, mut samples: &[f32]) {
        let channel_count = self.resamplers.len();
        let mut end = self.writer.end();
        self.writer.markers().last_chunk_start.store(end, Relaxed);
        if let Some(left) = self.pending_left
            && let Some(&right) = samples.split_off_first()
        {
            end = self.write_chunk(&[left, right], end);
            self.pending_left = None;
        }
        let (frames, remainder) = samples.split_at(samples.len() - samples.len() % channel_count);
        for chunk in frames.chunks(CHUNK_FRAMES * channel_count) {
            end = self.write_chunk(chunk, end);
        }
        self.pending_left = self.pending_left.or(remainder.first().copied());
        self.writer.set_end(end);
    }

    /// Writes whole frames at position `start`, and returns the position after them.
    fn write_chunk(&mut self, chunk: &[f32], start: i64) -> i64 {
        let sanitized = &mut self.sanitized[..chunk.len()];
        sanitized.copy_from_slice(chunk);
        let invalid_count = sanitize_samples(sanitized);
        if invalid_count > 0 {
            self.writer
                .markers()
                .invalid_sample_count
                .fetch_add(invalid_count, Relaxed);
        }
        let is_stereo = self.resamplers.len() == 2;
        let mut end = start;
        for (channel, (resampler, sign)) in self.resamplers.iter_mut().zip([1.0, -1.0]).enumerate()
        {
            let input = if is_stereo {
                let frames = sanitized.as_chunks().0;
                for (output, [left, right]) in self.mid_or_side.iter_mut().zip(frames) {
                    *output = 0.5 * (left + sign * right);
                }
                &self.mid_or_side[..frames.len()]
            } else {
                &*sanitized
            };
            end = start;
            resampler.process(input, |output| {
                self.writer.write(channel, end, output);
                end += output.len() as i64;
            });
        }
        end
    }
}
