//! The streaming canceller, and the function that advances many of them.

use std::cell::{RefCell, RefMut};

use adaline::Encoding;
use adaline::echo::{self, Config, MicrophoneHalf, Model, SpeakerHalf, binding};
use napi::bindgen_prelude::{Buffer, External, ObjectFinalize, TypedArray};
use napi::{Env, Error, Result};
use napi_derive::napi;
use serde_json::Value;

use crate::audio::{read_samples, write_samples};
use crate::convert::{OrThrow, serialize_stats};
use crate::settings::Settings;

/// The order of magnitude of one channel's state. It makes the garbage collector run often enough.
const EXTERNAL_BYTES_PER_CHANNEL: i64 = 4 << 20;

struct State {
    speaker: SpeakerHalf,
    microphone: MicrophoneHalf,
    /// The decoded samples of the current call.
    capture: Vec<f32>,
    render: Vec<f32>,
}

#[napi(custom_finalize)]
pub struct Canceller {
    /// `None` after `close`.
    state: RefCell<Option<Box<State>>>,
    config: Config,
    capture_encoding: Encoding,
    render_encoding: Encoding,
}

#[napi]
impl Canceller {
    #[napi(constructor, catch_unwind)]
    pub fn new(
        env: &Env,
        settings: Settings,
        model: Option<&External<Model>>,
        state: Option<&[u8]>,
    ) -> Result<Self> {
        let config = Config {
            state: state.map(<[u8]>::to_vec),
            ..settings.create_config(model)?
        };
        let (speaker, microphone) = echo::EchoCanceller::with_config(&config)
            .or_throw()?
            .split();
        let canceller = Self {
            state: RefCell::new(Some(Box::new(State {
                speaker,
                microphone,
                capture: Vec::new(),
                render: Vec::new(),
            }))),
            config,
            capture_encoding: settings.parse_capture_encoding()?,
            render_encoding: settings.parse_render_encoding()?,
        };
        env.adjust_external_memory(canceller.estimate_bytes())?;
        Ok(canceller)
    }

    #[napi(catch_unwind)]
    pub fn play(&self, speaker: TypedArray) -> Result<()> {
        let state = &mut *self.borrow_state()?;
        read_samples(&speaker, self.render_encoding, &mut state.render);
        if binding::needs_queue(&self.config, &state.render) {
            return state.speaker.queue(&state.render).or_throw();
        }
        state.speaker.play(&state.render);
        Ok(())
    }

    #[napi(catch_unwind)]
    pub fn queue(&self, speaker: TypedArray) -> Result<()> {
        let state = &mut *self.borrow_state()?;
        read_samples(&speaker, self.render_encoding, &mut state.render);
        state.speaker.queue(&state.render).or_throw()
    }

    #[napi(catch_unwind)]
    pub fn clear(&self) -> Result<()> {
        self.borrow_state()?.speaker.clear();
        Ok(())
    }

    /// Without `output`, the result overwrites `microphone`.
    #[napi(catch_unwind)]
    pub fn process(
        &self,
        microphone: TypedArray,
        speaker: Option<TypedArray>,
        output: Option<TypedArray>,
    ) -> Result<()> {
        let mut job = self.create_job(&microphone, speaker.as_ref())?;
        let (half, samples) = job.start();
        half.process(samples);
        write_samples(
            &job.state.capture,
            output.unwrap_or(microphone),
            self.capture_encoding,
        );
        Ok(())
    }

    #[napi(catch_unwind)]
    pub fn reset(&self) -> Result<()> {
        self.borrow_state()?.microphone.reset();
        Ok(())
    }

    #[napi(catch_unwind)]
    pub fn save_state(&self) -> Result<Buffer> {
        Ok(self.borrow_state()?.microphone.save_state().into())
    }

    #[napi(catch_unwind)]
    pub fn hold_microphone(&self, early_ms: f64) -> Result<bool> {
        let microphone = &mut self.borrow_state()?.microphone;
        Ok(microphone.hold_microphone(early_ms as f32))
    }

    #[napi(catch_unwind)]
    pub fn close(&self, env: &Env) -> Result<()> {
        if self.state.take().is_some() {
            env.adjust_external_memory(-self.estimate_bytes())?;
        }
        Ok(())
    }

    #[napi(getter, catch_unwind)]
    pub fn queued_s(&self) -> Result<f64> {
        Ok(self.borrow_state()?.speaker.queued_s())
    }

    #[napi(getter, catch_unwind)]
    pub fn speech_detected(&self) -> Result<bool> {
        Ok(self.borrow_state()?.microphone.speech_detected())
    }

    #[napi(getter, catch_unwind)]
    pub fn voice_probability(&self) -> Result<f64> {
        Ok(self.borrow_state()?.microphone.voice_probability().into())
    }

    #[napi(getter, catch_unwind)]
    pub fn latency_samples(&self) -> Result<u32> {
        Ok(self.borrow_state()?.microphone.latency_samples() as u32)
    }

    #[napi(getter, catch_unwind)]
    pub fn latency_ms(&self) -> Result<f64> {
        Ok(self.borrow_state()?.microphone.latency_ms().into())
    }

    #[napi(getter, catch_unwind)]
    pub fn stats(&self) -> Result<Value> {
        let stats = self.borrow_state()?.microphone.stats();
        let summary = stats.status.to_string();
        Ok(serialize_stats(
            &stats,
            stats.last_failure.as_slice(),
            summary,
        ))
    }
}

impl Canceller {
    fn borrow_state(&self) -> Result<RefMut<'_, State>> {
        RefMut::filter_map(self.state.borrow_mut(), Option::as_deref_mut)
            .map_err(|_| Error::from_reason("the canceller is closed"))
    }

    fn estimate_bytes(&self) -> i64 {
        EXTERNAL_BYTES_PER_CHANNEL * self.config.microphone_channels as i64
    }

    fn create_job(&self, microphone: &TypedArray, speaker: Option<&TypedArray>) -> Result<Job<'_>> {
        let mut state = self.borrow_state()?;
        read_samples(microphone, self.capture_encoding, &mut state.capture);
        if let Some(speaker) = speaker {
            read_samples(speaker, self.render_encoding, &mut state.render);
            binding::check_render_length(&self.config, &state.capture, &state.render).or_throw()?;
        }
        Ok(Job {
            config: &self.config,
            state,
            has_render: speaker.is_some(),
        })
    }
}

impl ObjectFinalize for Canceller {
    fn finalize(self, env: Env) -> Result<()> {
        self.close(&env)
    }
}

/// The validated arguments of one `process` call.
struct Job<'a> {
    config: &'a Config,
    state: RefMut<'a, State>,
    has_render: bool,
}

impl Job<'_> {
    /// Plays the render audio, and returns the capture samples that remain to be processed.
    fn start(&mut self) -> (&mut MicrophoneHalf, &mut [f32]) {
        let State {
            speaker,
            microphone,
            capture,
            render,
        } = &mut *self.state;
        if !self.has_render {
            return (microphone, capture);
        }
        let play = |chunk: &[f32]| speaker.play(chunk);
        let remaining = binding::interleave_chunks(self.config, play, microphone, capture, render);
        (microphone, remaining)
    }
}

/// The arrays have equal lengths, and the cancellers are distinct.
#[napi(catch_unwind)]
pub fn process_batch(
    cancellers: Vec<&Canceller>,
    microphones: Vec<TypedArray>,
    speakers: Vec<Option<TypedArray>>,
    outputs: Vec<TypedArray>,
) -> Result<()> {
    let create_job = |index: usize| {
        cancellers[index]
            .create_job(&microphones[index], speakers[index].as_ref())
            .map_err(|error| Error::new(error.status, format!("stream {index}: {}", error.reason)))
    };
    let mut jobs: Vec<_> = (0..cancellers.len())
        .map(create_job)
        .collect::<Result<_>>()?;
    echo::process_batch(jobs.iter_mut().map(Job::start));
    for ((job, output), canceller) in jobs.iter().zip(outputs).zip(&cancellers) {
        write_samples(&job.state.capture, output, canceller.capture_encoding);
    }
    Ok(())
}
