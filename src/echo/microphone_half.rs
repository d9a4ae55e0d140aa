//! The capture thread's interface: converts between interleaved chunks of any length and blocks.

use crate::Result;
use crate::echo::block::get_block_size;
use crate::echo::config::Config;
use crate::echo::linear::checkpoint::EchoPathCheckpoint;
use crate::echo::render::ring_buffer::RingReader;
use crate::echo::saved_state::{deserialize_checkpoints, serialize_checkpoints};
use crate::echo::stats::{Failure, Stats};
use crate::echo::stream_processor::{StreamOptions, StreamProcessor};

/// The delay that a hold gives an early echo, so that the filter has taps before the direct sound.
const HOLD_HEADROOM_MS: f32 = 15.0;

/// The capture (near-end) half of a canceller, for the capture thread. It does nearly all the work.
#[doc(alias("capture", "near end"))]
pub struct MicrophoneHalf {
    config: Config,
    processor: StreamProcessor,
    /// The block being collected and the block being returned, one channel after the other.
    input: Vec<f32>,
    output: Vec<f32>,
    /// Interleaved samples of the current block that have been exchanged.
    exchanged_count: usize,
}

impl MicrophoneHalf {
    /// The longest hold of the capture signal, in milliseconds.
    pub const MAX_HOLD_MS: f32 = 250.0;

    pub(crate) fn new(config: &Config, options: StreamOptions, ring: RingReader) -> Result<Self> {
        let sample_count = config.microphone_channels * get_block_size(config.microphone_rate);
        let mut half = Self {
            config: Config {
                state: None,
                ..config.clone()
            },
            processor: StreamProcessor::new(
                config,
                options,
                (Self::MAX_HOLD_MS * 1e-3 * config.microphone_rate as f32).ceil() as usize,
                ring,
            ),
            input: vec![0.0; sample_count],
            output: vec![0.0; sample_count],
            exchanged_count: 0,
        };
        if let Some(state) = &config.state {
            half.swap_checkpoints(&mut deserialize_checkpoints(Some(state), config)?);
        }
        Ok(half)
    }

    /// Cancels the echo in capture audio, in place and [`latency_samples`](Self::latency_samples) late.
    /// Channels are interleaved, and full scale is ±1.
    ///
    /// If each chunk is a whole number of blocks (half the initial `latency_samples`), an echo that
    /// precedes the render signal by up to 10 ms is cancelled with no more latency.
    #[doc(alias("process_capture", "process_stream"))]
    pub fn process(&mut self, mut samples: &mut [f32]) {
        let block_length = self.input.len();
        let is_block_aligned = self.exchanged_count.is_multiple_of(block_length)
            && samples.len().is_multiple_of(block_length);
        while !samples.is_empty() {
            // A deferred block is processed only now that its output is due. By now, the render audio of
            // the next block has been played, so an echo that is up to one block early is causal.
            self.process_complete_block();
            let count = samples.len().min(self.input.len() - self.exchanged_count);
            self.exchange_samples(samples.split_off_mut(..count).unwrap_or_default());
            self.exchanged_count += count;
            if !self.processor.reads_ahead() {
                self.process_complete_block();
                if is_block_aligned {
                    self.processor.read_ahead_if_early();
                }
            }
        }
        self.processor
            .publish_position(self.count_buffered_frames());
    }

    /// Returns to the state of a new call: discards the filters and all pending audio, and frees the
    /// memory of the queue. It allocates.
    pub fn reset(&mut self) {
        self.processor.reset(&self.config);
        self.output.fill(0.0);
        self.exchanged_count = 0;
    }

    /// Serializes the learned echo paths, for [`Config::state`] of a later call. It allocates.
    pub fn save_state(&self) -> Vec<u8> {
        serialize_checkpoints(
            self.processor.list_checkpoints(),
            self.processor.offset_samples() as f64,
            &self.config,
        )
    }

    /// Whether the near-end user is speaking: a debounced flag for barge-in. It is set about 100 ms
    /// after an onset, or 400 ms while the echo delay is unverified, and is held for up to 300 ms.
    #[doc(alias("barge_in", "vad"))]
    pub fn speech_detected(&self) -> bool {
        self.processor.is_speech_detected()
    }

    /// The probability of near-end speech in the latest block, in [0, 1]. Echo can raise it briefly, so
    /// use [`speech_detected`](Self::speech_detected) for barge-in.
    #[doc(alias = "vad")]
    pub fn voice_probability(&self) -> f32 {
        self.processor.get_speech_probability()
    }

    /// Delays the capture signal enough to cancel an echo that precedes the render signal by `early_ms`,
    /// as [`Stats::early_ms`] reports. The latency grows by `early_ms` + 15 ms, up to
    /// [`MAX_HOLD_MS`](Self::MAX_HOLD_MS), and that much silence is inserted in the output. Zero ends
    /// the hold, and discards the held audio.
    ///
    /// Returns false, and changes nothing, if `early_ms` is outside 0 to `MAX_HOLD_MS`.
    #[doc(alias = "capture_delay")]
    pub fn hold_microphone(&mut self, early_ms: f32) -> bool {
        if !(0.0..=Self::MAX_HOLD_MS).contains(&early_ms) {
            return false;
        }
        let hold_ms = if early_ms > 0.0 {
            (early_ms + HOLD_HEADROOM_MS).min(Self::MAX_HOLD_MS)
        } else {
            0.0
        };
        self.processor
            .set_hold((hold_ms * 1e-3 * self.config.microphone_rate as f32) as usize);
        true
    }

    /// The delay from input to output in frames: at most 20 ms, plus any [hold](Self::hold_microphone).
    pub fn latency_samples(&self) -> usize {
        2 * self.block_size() + self.processor.hold_samples()
    }

    /// The delay from input to output in milliseconds.
    pub fn latency_ms(&self) -> f32 {
        1e3 * self.latency_samples() as f32 / self.config.microphone_rate as f32
    }

    /// The statistics of the call. With several channels, those of the first that has an echo.
    pub fn stats(&self) -> Stats {
        self.processor.compute_stats()
    }

    /// Brings `failures` up to date. Call it at least once a second.
    pub(crate) fn update_failures(&self, failures: &mut Vec<Failure>) {
        self.processor.update_failures(failures);
    }

    /// Exchanges the checkpoint of each channel, without allocating.
    pub(crate) fn swap_checkpoints(&mut self, checkpoints: &mut [EchoPathCheckpoint]) {
        self.processor.swap_checkpoints(checkpoints);
    }

    fn process_complete_block(&mut self) {
        if self.exchanged_count == self.input.len() {
            self.exchanged_count = 0;
            self.processor
                .process_block(&mut self.input, &mut self.output);
        }
    }

    fn block_size(&self) -> usize {
        self.input.len() / self.config.microphone_channels
    }

    fn count_buffered_frames(&self) -> usize {
        self.exchanged_count / self.config.microphone_channels
    }

    /// Moves `samples` to the input block, and replaces them from the output block.
    fn exchange_samples(&mut self, samples: &mut [f32]) {
        let channel_count = self.config.microphone_channels;
        if channel_count == 1 {
            self.input[self.exchanged_count..][..samples.len()].copy_from_slice(samples);
            return samples.copy_from_slice(&self.output[self.exchanged_count..][..samples.len()]);
        }
        for offset in 0..channel_count.min(samples.len()) {
            let index = self.exchanged_count + offset;
            let start = index % channel_count * self.block_size() + index / channel_count;
            let buffers = self.input[start..].iter_mut().zip(&self.output[start..]);
            for (sample, (input, output)) in samples[offset..]
                .iter_mut()
                .step_by(channel_count)
                .zip(buffers)
            {
                *input = std::mem::replace(sample, *output);
            }
        }
    }
}

impl AsMut<Self> for MicrophoneHalf {
    fn as_mut(&mut self) -> &mut Self {
        self
    }
}

/// For the live engine, which works in whole blocks.
#[cfg(feature = "live")]
impl MicrophoneHalf {
    /// Holds the capture signal as long as an early echo needs, and returns the hold in samples.
    pub(crate) fn hold_if_early(&mut self) -> usize {
        if self.processor.is_echo_early()
            && let Some(early_ms) = self.stats().early_ms
        {
            self.hold_microphone(early_ms);
        }
        self.processor.hold_samples()
    }

    /// The output block that the latest sample completed, if any. `process` returns it one block later.
    pub(crate) fn completed_block(&self) -> Option<&[f32]> {
        (self.exchanged_count == 0).then_some(&self.output)
    }

    /// The number of samples that would complete the current block.
    pub(crate) fn block_remainder(&self) -> usize {
        self.input.len() - self.exchanged_count
    }

    /// Pending render audio, in frames at the capture rate.
    pub(crate) fn queued_samples(&self) -> usize {
        self.processor
            .count_pending_render()
            .saturating_sub(self.count_buffered_frames())
    }
}
