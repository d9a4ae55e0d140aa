//! The streaming canceller, and the function that advances many of them.

use std::sync::{Mutex, MutexGuard};

use adaline::Encoding;
use adaline::echo::{self, Config, MicrophoneHalf, SpeakerHalf, binding};
use pyo3::prelude::*;

use crate::audio::Audio;
use crate::convert::{OrRaise, create_value_error, lock, parse_variant};
use crate::models::Suppressor;
use crate::stats::Stats;

/// An acoustic echo canceller for a stream. `speaker` is the render (far-end) signal, and `microphone` is the capture
/// (near-end) signal.
#[pyclass(frozen, module = "adaline")]
pub struct EchoCanceller {
    speaker: Mutex<SpeakerHalf>,
    /// Boxed, because it is aligned for SIMD and a Python object is not.
    microphone: Box<Mutex<MicrophoneHalf>>,
    config: Config,
    capture_encoding: Encoding,
    render_encoding: Encoding,
}

#[pymethods]
impl EchoCanceller {
    #[new]
    #[pyo3(signature = (
        rate, *, speaker_rate=None, speaker_channels=1, microphone_channels=1, mode="suppress", model=None, state=None,
        encoding="pcm16", speaker_encoding=None, max_attenuation_db=None, auto_gain=false, target_level_dbfs=-20.0
    ))]
    #[allow(clippy::too_many_arguments)] // they are Python's keywords
    fn new(
        rate: u32,
        speaker_rate: Option<u32>,
        speaker_channels: usize,
        microphone_channels: usize,
        mode: &str,
        model: Option<&Suppressor>,
        state: Option<&[u8]>,
        encoding: &str,
        speaker_encoding: Option<&str>,
        max_attenuation_db: Option<f32>,
        auto_gain: bool,
        target_level_dbfs: f32,
    ) -> PyResult<Self> {
        let config = Config {
            microphone_rate: rate,
            microphone_channels,
            speaker_rate: speaker_rate.unwrap_or(rate),
            speaker_channels,
            mode: parse_variant("mode", mode)?,
            max_attenuation_db,
            auto_gain,
            target_level_dbfs,
            model: model.map(|model| model.0.clone()),
            state: state.map(<[u8]>::to_vec),
        };
        let capture_encoding = binding::parse_encoding("encoding", encoding).or_raise()?;
        let render_encoding =
            binding::parse_encoding("speaker_encoding", speaker_encoding.unwrap_or(encoding))
                .or_raise()?;
        let (speaker, microphone) = echo::EchoCanceller::with_config(&config)
            .or_raise()?
            .split();
        Ok(Self {
            speaker: speaker.into(),
            microphone: Box::new(microphone.into()),
            config,
            capture_encoding,
            render_encoding,
        })
    }

    /// Passes the render signal as it is played. A chunk of over one second is queued.
    fn play(&self, speaker: &Bound<PyAny>) -> PyResult<()> {
        let render = self.read_render(speaker)?;
        if binding::needs_queue(&self.config, &render) {
            return speaker
                .py()
                .detach(|| lock(&self.speaker).queue(&render))
                .or_raise();
        }
        lock(&self.speaker).play(&render);
        Ok(())
    }

    /// Appends render audio that will be played after all pending audio. It may arrive faster than real time.
    fn queue(&self, speaker: &Bound<PyAny>) -> PyResult<()> {
        let render = self.read_render(speaker)?;
        speaker
            .py()
            .detach(|| lock(&self.speaker).queue(&render))
            .or_raise()
    }

    /// Discards all render audio that has not been played, as on barge-in.
    fn clear(&self) {
        lock(&self.speaker).clear();
    }

    /// Returns `microphone` without the echo, delayed by `latency_samples`. `speaker`, if given, is the render signal of
    /// the same interval.
    #[pyo3(signature = (microphone, speaker=None))]
    fn process<'py>(
        &self,
        microphone: &Bound<'py, PyAny>,
        speaker: Option<&Bound<PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = microphone.py();
        let mut job = self.create_job(microphone, speaker)?;
        py.detach(|| {
            let (mut half, samples) = job.start();
            half.process(samples);
        });
        job.capture.into_python(py)
    }

    /// Returns to the state of a new call: discards the filters and all pending audio.
    fn reset(&self, py: Python) {
        py.detach(|| lock(&self.microphone).reset());
    }

    /// Serializes the learned echo paths, for the `state` argument of a later call.
    fn save_state(&self, py: Python) -> Vec<u8> {
        py.detach(|| lock(&self.microphone).save_state())
    }

    /// Estimated duration of the render audio that has not been played yet, in seconds.
    #[getter]
    fn queued_s(&self) -> f64 {
        lock(&self.speaker).queued_s()
    }

    /// Whether the near-end user is speaking: a debounced flag for barge-in.
    #[getter]
    fn speech_detected(&self, py: Python) -> bool {
        py.detach(|| lock(&self.microphone).speech_detected())
    }

    /// The probability of near-end speech in the latest 10 ms block, in [0, 1].
    #[getter]
    fn voice_probability(&self, py: Python) -> f32 {
        py.detach(|| lock(&self.microphone).voice_probability())
    }

    /// The delay from input to output in milliseconds.
    #[getter]
    fn latency_ms(&self, py: Python) -> f32 {
        py.detach(|| lock(&self.microphone).latency_ms())
    }

    fn __repr__(&self, py: Python) -> String {
        let Config {
            microphone_rate,
            microphone_channels,
            speaker_rate,
            speaker_channels,
            mode,
            ..
        } = self.config;
        format!(
            "<EchoCanceller microphone={microphone_channels}x{microphone_rate} Hz, \
             speaker={speaker_channels}x{speaker_rate} Hz, mode={}: {}>",
            format!("{mode:?}").to_lowercase(),
            py.detach(|| lock(&self.microphone).stats()).status
        )
    }

    /// Delays the capture signal enough to cancel an echo that precedes the render signal by `early_ms`, as
    /// `stats.early_ms` reports. Zero ends the hold.
    fn hold_microphone(&self, py: Python, early_ms: f32) -> PyResult<()> {
        let is_accepted = py.detach(|| lock(&self.microphone).hold_microphone(early_ms));
        is_accepted.ok_or_else(|| {
            create_value_error(format!(
                "early_ms is {early_ms}; it must be from 0 to {}",
                MicrophoneHalf::MAX_HOLD_MS
            ))
        })
    }

    /// The delay from input to output in frames: at most 20 ms, plus any hold.
    #[getter]
    fn latency_samples(&self, py: Python) -> usize {
        py.detach(|| lock(&self.microphone).latency_samples())
    }

    /// The statistics of the call: status, delay, drift and ERLE.
    #[getter]
    fn stats(&self, py: Python) -> Stats {
        let stats = py.detach(|| lock(&self.microphone).stats());
        Stats::new(
            stats,
            stats.last_failure.as_slice(),
            stats.status.to_string(),
        )
    }
}

/// Returns `cancellers[i].process(microphones[i], speakers[i])` for each index, and releases the GIL only once. An item
/// of `speakers` may be None. If an argument is invalid, no canceller advances.
#[pyfunction]
#[pyo3(signature = (cancellers, microphones, speakers=None))]
pub fn process_batch<'py>(
    py: Python<'py>,
    cancellers: Vec<Bound<'py, EchoCanceller>>,
    microphones: Vec<Bound<'py, PyAny>>,
    speakers: Option<Vec<Option<Bound<'py, PyAny>>>>,
) -> PyResult<Vec<Bound<'py, PyAny>>> {
    let stream_count = cancellers.len();
    let speakers = speakers.unwrap_or_else(|| vec![None; stream_count]);
    for (name, count) in [
        ("microphones", microphones.len()),
        ("speakers", speakers.len()),
    ] {
        if count != stream_count {
            return Err(create_value_error(format!(
                "len({name}) is {count}, expected len(cancellers), which is {stream_count}"
            )));
        }
    }
    let create_job = |index: usize| {
        cancellers[index]
            .get()
            .create_job(&microphones[index], speakers[index].as_ref())
            .map_err(|error| {
                let message = format!("stream {index}: {}", error.value(py));
                PyErr::from_type(error.get_type(py), message)
            })
    };
    let mut jobs: Vec<_> = (0..stream_count).map(create_job).collect::<PyResult<_>>()?;

    // Locking in address order prevents a deadlock between two batches that share cancellers.
    let mut sorted_jobs: Vec<_> = jobs.iter_mut().collect();
    sorted_jobs.sort_unstable_by_key(|job| std::ptr::from_ref(job.canceller));
    if sorted_jobs
        .array_windows()
        .any(|[first, second]| std::ptr::eq(first.canceller, second.canceller))
    {
        return Err(create_value_error(
            "cancellers contains the same canceller twice",
        ));
    }
    py.detach(|| {
        let mut streams: Vec<_> = sorted_jobs.into_iter().map(Job::start).collect();
        echo::process_batch(
            streams
                .iter_mut()
                .map(|(half, samples)| (&mut **half, samples)),
        );
    });
    jobs.into_iter()
        .map(|job| job.capture.into_python(py))
        .collect()
}

impl EchoCanceller {
    fn read_render(&self, speaker: &Bound<PyAny>) -> PyResult<Vec<f32>> {
        let channel_count = self.config.speaker_channels;
        Ok(
            Audio::read_with_channels("speaker", speaker, channel_count, self.render_encoding)?
                .samples,
        )
    }

    fn create_job(
        &self,
        microphone: &Bound<PyAny>,
        speaker: Option<&Bound<PyAny>>,
    ) -> PyResult<Job<'_>> {
        let config = &self.config;
        let channel_count = config.microphone_channels;
        let capture = Audio::read_with_channels(
            "microphone",
            microphone,
            channel_count,
            self.capture_encoding,
        )?;
        let render = speaker
            .map(|speaker| self.read_render(speaker))
            .transpose()?;
        if let Some(render) = &render {
            binding::check_render_length(config, &capture.samples, render).or_raise()?;
        }
        Ok(Job {
            canceller: self,
            capture,
            render,
        })
    }
}

/// The validated arguments of one `process` call.
struct Job<'a> {
    canceller: &'a EchoCanceller,
    capture: Audio,
    render: Option<Vec<f32>>,
}

impl Job<'_> {
    /// Locks the capture half and plays the render audio. Returns the capture samples that remain to be processed: long
    /// signals are interleaved in chunks of 250 ms, of which only the last remains.
    fn start(&mut self) -> (MutexGuard<'_, MicrophoneHalf>, &mut [f32]) {
        let canceller = self.canceller;
        let config = &canceller.config;
        let mut half = lock(&canceller.microphone);
        let mut capture = &mut self.capture.samples[..];
        if let Some(render) = &self.render {
            let play = |chunk: &[f32]| lock(&canceller.speaker).play(chunk);
            capture = binding::interleave_chunks(config, play, &mut half, capture, render);
        }
        (half, capture)
    }
}
