//! Whole recordings, processed on libuv's thread pool.

use std::panic::{AssertUnwindSafe, catch_unwind};

use adaline::Encoding;
use adaline::echo::recording::{self, Options, Samples};
use adaline::echo::{Config, Model};
use napi::bindgen_prelude::{AsyncTask, Buffer, External, TypedArray};
use napi::{Env, Error, Result, Task};
use napi_derive::napi;
use serde_json::Value;

use crate::audio::{decode_bytes, get_encoding};
use crate::convert::{OrThrow, serialize_stats};
use crate::settings::Settings;

/// A copy of a typed array, which JavaScript may modify or transfer while the task runs.
struct EncodedTrack {
    bytes: Vec<u8>,
    encoding: Encoding,
}

impl EncodedTrack {
    fn new(array: &TypedArray, byte_encoding: Encoding) -> Self {
        Self {
            bytes: array.arraybuffer.to_vec(),
            encoding: get_encoding(array, byte_encoding),
        }
    }

    fn take_samples(&mut self) -> Vec<f32> {
        decode_bytes(&std::mem::take(&mut self.bytes), self.encoding)
    }
}

pub struct CancelTask {
    capture: EncodedTrack,
    render: EncodedTrack,
    config: Config,
    is_streaming: bool,
    max_offset_s: Option<f64>,
}

#[napi(object, object_from_js = false)]
pub struct CancelOutput {
    /// The output, in the sample format of the capture track.
    pub bytes: Buffer,
    pub stats: Value,
}

impl CancelTask {
    fn run(&mut self) -> Result<CancelOutput> {
        let config = &self.config;
        let capture = Samples {
            samples: &self.capture.take_samples(),
            rate: config.microphone_rate,
            channels: config.microphone_channels,
        };
        let render = Samples {
            samples: &self.render.take_samples(),
            rate: config.speaker_rate,
            channels: config.speaker_channels,
        };
        let defaults = Options::from(config.clone());
        let options = Options {
            max_offset_s: self.max_offset_s.unwrap_or(defaults.max_offset_s),
            ..defaults
        };
        let cancel = if self.is_streaming {
            recording::cancel_streaming
        } else {
            recording::cancel
        };
        let (output, findings) = cancel(capture, render, &options).or_throw()?;
        let mut bytes = Vec::new();
        self.capture.encoding.encode(&output, &mut bytes);
        Ok(CancelOutput {
            bytes: bytes.into(),
            stats: serialize_stats(&findings.stats, &findings.failures, findings.to_string()),
        })
    }
}

impl Task for CancelTask {
    type Output = CancelOutput;
    type JsValue = CancelOutput;

    fn compute(&mut self) -> Result<CancelOutput> {
        // A panic that unwound into libuv would abort the process.
        catch_unwind(AssertUnwindSafe(|| self.run()))
            .unwrap_or_else(|_| Err(Error::from_reason("the echo canceller panicked")))
    }

    fn resolve(&mut self, _: Env, output: CancelOutput) -> Result<CancelOutput> {
        Ok(output)
    }
}

#[napi(catch_unwind)]
pub fn cancel(
    microphone: TypedArray,
    speaker: TypedArray,
    settings: Settings,
    model: Option<&External<Model>>,
    is_streaming: bool,
    max_offset_s: Option<f64>,
) -> Result<AsyncTask<CancelTask>> {
    Ok(AsyncTask::new(CancelTask {
        capture: EncodedTrack::new(&microphone, settings.parse_capture_encoding()?),
        render: EncodedTrack::new(&speaker, settings.parse_render_encoding()?),
        config: settings.create_config(model)?,
        is_streaming,
        max_offset_s,
    }))
}
