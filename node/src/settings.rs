//! The settings of a stream or a recording, and their limits.

use adaline::Encoding;
use adaline::echo::binding::parse_encoding;
use adaline::echo::recording::Options;
use adaline::echo::{Config, MicrophoneHalf, Model};
use napi::Result;
use napi::bindgen_prelude::External;
use napi_derive::napi;

use crate::convert::OrThrow;

#[napi(object)]
pub struct Settings {
    pub rate: u32,
    pub microphone_channels: u32,
    pub speaker_rate: u32,
    pub speaker_channels: u32,
    pub mode: String,
    /// Infinity for no limit.
    pub max_attenuation_db: f64,
    pub auto_gain: bool,
    pub target_level_dbfs: f64,
    pub encoding: String,
    pub speaker_encoding: String,
}

impl Settings {
    pub fn create_config(&self, model: Option<&External<Model>>) -> Result<Config> {
        Ok(Config {
            microphone_channels: self.microphone_channels as usize,
            speaker_rate: self.speaker_rate,
            speaker_channels: self.speaker_channels as usize,
            mode: serde_json::from_value(self.mode.as_str().into())?,
            max_attenuation_db: Some(self.max_attenuation_db as f32).filter(|db| db.is_finite()),
            auto_gain: self.auto_gain,
            target_level_dbfs: self.target_level_dbfs as f32,
            model: model.map(|model| Model::clone(model)),
            ..Config::new(self.rate)
        })
    }

    pub fn parse_capture_encoding(&self) -> Result<Encoding> {
        parse_encoding("encoding", &self.encoding).or_throw()
    }

    pub fn parse_render_encoding(&self) -> Result<Encoding> {
        parse_encoding("speakerEncoding", &self.speaker_encoding).or_throw()
    }
}

/// The crate's limits, so that `lib` can report them under the parameter names of JavaScript.
#[napi(object)]
pub struct Limits {
    pub min_rate: u32,
    pub max_rate: u32,
    pub max_microphone_channels: u32,
    pub max_speaker_channels: u32,
    pub max_recording_speaker_channels: u32,
    pub max_hold_ms: f64,
    pub max_offset_s: f64,
    pub min_level_dbfs: f64,
    pub max_level_dbfs: f64,
    pub default_level_dbfs: f64,
}

#[napi]
pub fn get_limits() -> Limits {
    Limits {
        min_rate: *Config::RATES.start(),
        max_rate: *Config::RATES.end(),
        max_microphone_channels: Config::MAX_MICROPHONE_CHANNELS as u32,
        max_speaker_channels: 2,
        max_recording_speaker_channels: Options::MAX_SPEAKER_CHANNELS as u32,
        max_hold_ms: MicrophoneHalf::MAX_HOLD_MS.into(),
        max_offset_s: Options::MAX_OFFSET_S,
        min_level_dbfs: f64::from(*Config::TARGET_LEVELS_DBFS.start()),
        max_level_dbfs: f64::from(*Config::TARGET_LEVELS_DBFS.end()),
        default_level_dbfs: Config::DEFAULT_TARGET_LEVEL_DBFS.into(),
    }
}

#[napi(catch_unwind)]
pub fn load_model(path: String) -> Result<External<Model>> {
    Model::load(path).map(External::new).or_throw()
}
