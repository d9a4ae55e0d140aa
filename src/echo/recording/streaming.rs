//! Processes a recording causally, as a live call, and removes the latency from the output.

use crate::Result;
use crate::echo::canceller::EchoCanceller;
use crate::echo::microphone_half::MicrophoneHalf;
use crate::echo::recording::findings::Findings;
use crate::echo::recording::options::Options;
use crate::echo::recording::track::{Cleaned, Format, Sink};
use crate::echo::render::speaker_half::SpeakerHalf;
use crate::echo::stats::Status;
use crate::echo::stream_processor::StreamOptions;

/// Runs an [`EchoCanceller`] on a recording as it arrives. The output is aligned with the input.
pub struct Streaming {
    speaker: SpeakerHalf,
    microphone: MicrophoneHalf,
    capture_format: Format,
    render_format: Format,
    processed_frames: u64,
    /// Output samples that have yet to be discarded for the latency.
    skipped_samples: usize,
    /// Capture samples whose output has not been written yet.
    pending_capture: Vec<f32>,
    output: Vec<f32>,
    findings: Findings,
    /// `processed_frames` at the last update of `findings`.
    reported_frames: u64,
}

impl Streaming {
    /// `microphone` and `speaker` are the sample rate and channel count of each signal. More than two
    /// speaker channels are folded down to two.
    pub fn new(microphone: (u32, usize), speaker: (u32, usize), options: &Options) -> Result<Self> {
        let [capture_format, render_format] =
            [microphone, speaker].map(|(sample_rate, channel_count)| Format {
                sample_rate,
                channel_count,
            });
        let config = options.create_config(capture_format, render_format)?;
        let stream_options = StreamOptions {
            detects_speech: false,
            ..StreamOptions::default()
        };
        let (speaker, microphone) = EchoCanceller::with_options(&config, stream_options)?.split();
        Ok(Self {
            skipped_samples: microphone.latency_samples() * capture_format.channel_count,
            speaker,
            microphone,
            capture_format,
            render_format,
            processed_frames: 0,
            pending_capture: Vec::new(),
            output: Vec::new(),
            findings: Findings::default(),
            reported_frames: 0,
        })
    }

    /// Returns the number of speaker samples that correspond to the next `microphone_samples`.
    pub fn speaker_samples(&self, microphone_samples: usize) -> usize {
        let convert_frames = |frames: u64| {
            (frames * u64::from(self.render_format.sample_rate))
                .div_ceil(self.capture_format.sample_rate.into())
        };
        let end_frame =
            self.processed_frames + (microphone_samples / self.capture_format.channel_count) as u64;
        (convert_frames(end_frame) - convert_frames(self.processed_frames)) as usize
            * self.render_format.channel_count
    }

    /// Processes whole interleaved frames of `microphone`, with the number of `speaker` samples that
    /// [`speaker_samples`](Self::speaker_samples) returns. Missing speaker samples count as silence.
    pub fn process(
        &mut self,
        microphone: &[f32],
        mut speaker: &[f32],
        sink: &mut Sink,
    ) -> Result<()> {
        // Well within the second that `play` accepts whole.
        let chunk_frames = self.capture_format.sample_rate as usize / 4;
        for capture in microphone.chunks(chunk_frames * self.capture_format.channel_count) {
            let render_length = self.speaker_samples(capture.len()).min(speaker.len());
            self.process_chunk(
                capture,
                speaker.split_off(..render_length).unwrap_or_default(),
                sink,
            )?;
            if self.processed_frames
                >= self.reported_frames + u64::from(self.capture_format.sample_rate) / 5
            {
                self.update_findings();
            }
        }
        Ok(())
    }

    /// Writes the remaining output, and returns the findings.
    pub fn finish(mut self, sink: &mut Sink) -> Result<Findings> {
        self.update_findings();
        self.findings.finish(self.get_time_s());
        let silence =
            vec![0.0; self.microphone.latency_samples() * self.capture_format.channel_count];
        self.process_chunk(&silence, &[], sink)?;
        Ok(self.findings)
    }

    fn process_chunk(&mut self, capture: &[f32], render: &[f32], sink: &mut Sink) -> Result<()> {
        self.play_render(render, self.speaker_samples(capture.len()));
        self.processed_frames += (capture.len() / self.capture_format.channel_count) as u64;
        self.pending_capture.extend_from_slice(capture);
        capture.clone_into(&mut self.output);
        self.microphone.process(&mut self.output);
        let skipped_count = self.skipped_samples.min(capture.len());
        self.skipped_samples -= skipped_count;
        let clean = &self.output[skipped_count..];
        sink(Cleaned {
            microphone: &self.pending_capture[..clean.len()],
            clean,
        })?;
        self.pending_capture.drain(..clean.len());
        Ok(())
    }

    /// Plays `samples`, padded with silence to `expected_length`.
    fn play_render(&mut self, samples: &[f32], expected_length: usize) {
        let channel_count = self.render_format.channel_count;
        if channel_count <= 2 && samples.len() == expected_length {
            self.speaker.play(samples);
            return;
        }
        let folded_count = channel_count.min(2);
        let mut folded = vec![0.0; expected_length / channel_count * folded_count];
        for (folded_frame, frame) in folded
            .chunks_mut(folded_count)
            .zip(samples.chunks(channel_count))
        {
            for (channel, sample) in frame.iter().enumerate() {
                folded_frame[channel % 2] += sample;
            }
        }
        self.speaker.play(&folded);
    }

    fn get_time_s(&self) -> f64 {
        self.processed_frames as f64 / f64::from(self.capture_format.sample_rate)
    }

    fn update_findings(&mut self) {
        self.reported_frames = self.processed_frames;
        let stats = self.microphone.stats();
        if let Some((delay_ms, drift_ppm)) = stats.delay_ms.zip(stats.drift_ppm)
            && stats.status != Status::EarlyEcho
        {
            self.findings.record_delay(
                self.get_time_s(),
                f64::from(delay_ms) / 1e3,
                drift_ppm.into(),
            );
        }
        self.microphone.update_failures(&mut self.findings.failures);
        self.findings.stats = stats;
        self.findings.stats.voice_probability = 0.0;
        self.findings.stats.speech_detected = false;
    }
}
