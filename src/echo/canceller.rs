//! The streaming interface: chunks of any length in, and as many samples out.

use crate::Result;
use crate::echo::config::Config;
use crate::echo::microphone_half::MicrophoneHalf;
use crate::echo::render::ring_buffer::create_ring_buffer;
use crate::echo::render::speaker_half::SpeakerHalf;
use crate::echo::stats::Stats;
use crate::echo::stream_processor::StreamOptions;

/// An acoustic echo canceller for a stream. `play` and `process` never allocate, lock or panic.
///
/// ```
/// let mut canceller = adaline::EchoCanceller::new(16_000)?;
/// let speaker = [0.0; 160];
/// let mut microphone = [0.0; 160];
/// canceller.play(&speaker);
/// canceller.process(&mut microphone);
/// println!("{}", canceller.stats().status);
/// # Ok::<(), adaline::Error>(())
/// ```
#[doc(alias = "aec")]
pub struct EchoCanceller {
    speaker: SpeakerHalf,
    microphone: MicrophoneHalf,
}

impl EchoCanceller {
    /// Creates a canceller for mono signals at `sample_rate`, from 8,000 to 96,000 Hz.
    pub fn new(sample_rate: u32) -> Result<Self> {
        Self::with_config(&Config::new(sample_rate))
    }

    /// Creates a canceller for the formats and mode of `config`.
    pub fn with_config(config: &Config) -> Result<Self> {
        Self::with_options(config, StreamOptions::default())
    }

    /// Creates a canceller whose render signal is recorded from a device as it plays.
    #[cfg(feature = "live")]
    pub(crate) fn with_loopback(config: &Config) -> Result<Self> {
        Self::with_options(
            config,
            StreamOptions {
                is_loopback: true,
                ..StreamOptions::default()
            },
        )
    }

    pub(super) fn with_options(config: &Config, options: StreamOptions) -> Result<Self> {
        config.validate()?;
        let (writer, reader) = create_ring_buffer(config.microphone_rate, config.speaker_channels);
        let speaker = SpeakerHalf::new(config, writer);
        let options = StreamOptions {
            resampler_delay: speaker.get_resampler_delay(),
            ..options
        };
        Ok(Self {
            speaker,
            microphone: MicrophoneHalf::new(config, options, reader)?,
        })
    }

    /// See [`SpeakerHalf::play`].
    pub fn play(&mut self, samples: &[f32]) -> usize {
        self.speaker.play(samples)
    }

    /// See [`SpeakerHalf::queue`].
    pub fn queue(&mut self, samples: &[f32]) -> Result<()> {
        self.speaker.queue(samples)
    }

    /// See [`SpeakerHalf::clear`].
    pub fn clear(&mut self) {
        self.speaker.clear();
    }

    /// See [`SpeakerHalf::queued_s`].
    pub fn queued_s(&self) -> f64 {
        self.speaker.queued_s()
    }

    /// See [`MicrophoneHalf::reset`].
    pub fn reset(&mut self) {
        self.microphone.reset();
    }

    /// See [`MicrophoneHalf::save_state`].
    pub fn save_state(&self) -> Vec<u8> {
        self.microphone.save_state()
    }

    /// See [`MicrophoneHalf::speech_detected`].
    pub fn speech_detected(&self) -> bool {
        self.microphone.speech_detected()
    }

    /// See [`MicrophoneHalf::voice_probability`].
    pub fn voice_probability(&self) -> f32 {
        self.microphone.voice_probability()
    }

    /// See [`MicrophoneHalf::latency_ms`].
    pub fn latency_ms(&self) -> f32 {
        self.microphone.latency_ms()
    }

    /// See [`MicrophoneHalf::process`].
    pub fn process(&mut self, samples: &mut [f32]) {
        self.microphone.process(samples);
    }

    /// See [`MicrophoneHalf::latency_samples`].
    pub fn latency_samples(&self) -> usize {
        self.microphone.latency_samples()
    }

    /// See [`MicrophoneHalf::stats`].
    pub fn stats(&self) -> Stats {
        self.microphone.stats()
    }

    /// See [`MicrophoneHalf::hold_microphone`].
    pub fn hold_microphone(&mut self, early_ms: f32) -> bool {
        self.microphone.hold_microphone(early_ms)
    }

    /// Separates the halves, for a playback thread and a capture thread.
    pub fn split(self) -> (SpeakerHalf, MicrophoneHalf) {
        (self.speaker, self.microphone)
    }
}

impl AsMut<MicrophoneHalf> for EchoCanceller {
    fn as_mut(&mut self) -> &mut MicrophoneHalf {
        &mut self.microphone
    }
}
