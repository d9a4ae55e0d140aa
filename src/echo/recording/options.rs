//! The options for processing a recording.

use crate::echo::config::{Config, Mode, validate_channel_count};
use crate::echo::recording::track::Format;
use crate::echo::suppress::model::Model;
use crate::{Error, Result};

/// What to remove from a recording, and how far to search for the echo.
#[derive(Clone, Debug)]
pub struct Options {
    /// What to remove.
    pub mode: Mode,
    /// As [`Config::max_attenuation_db`].
    pub max_attenuation_db: Option<f32>,
    /// As [`Config::auto_gain`].
    pub auto_gain: bool,
    /// As [`Config::target_level_dbfs`].
    pub target_level_dbfs: f32,
    /// Suppressor or denoiser weights to use instead of the built-in ones.
    pub model: Option<Model>,
    /// The largest offset between the starts of the tracks, in either direction, in seconds: 60 by
    /// default, and at most 1,800.
    pub max_offset_s: f64,
}

impl Default for Options {
    fn default() -> Self {
        Config::new(16_000).into()
    }
}

/// Takes the processing options of a stream, and ignores its formats and state.
impl From<Config> for Options {
    fn from(config: Config) -> Self {
        Self {
            mode: config.mode,
            max_attenuation_db: config.max_attenuation_db,
            auto_gain: config.auto_gain,
            target_level_dbfs: config.target_level_dbfs,
            model: config.model,
            max_offset_s: 60.0,
        }
    }
}

impl Options {
    /// The maximum number of render channels. The cost grows with the product of both channel counts.
    pub const MAX_SPEAKER_CHANNELS: usize = 8;

    /// The maximum of `max_offset_s`. The offset search takes time and memory in proportion to its range.
    pub const MAX_OFFSET_S: f64 = 1800.0;

    /// Validates the options and both formats. The configuration has at most two render channels.
    pub(super) fn create_config(&self, capture: Format, render: Format) -> Result<Config> {
        validate_channel_count("speaker", render.channel_count, Self::MAX_SPEAKER_CHANNELS)?;
        if !(0.0..=Self::MAX_OFFSET_S).contains(&self.max_offset_s) {
            return Err(Error::Invalid(format!(
                "the maximum offset must be from 0 to {} s, not {} s",
                Self::MAX_OFFSET_S,
                self.max_offset_s
            )));
        }
        let config = Config {
            microphone_channels: capture.channel_count,
            speaker_rate: render.sample_rate,
            speaker_channels: render.channel_count.min(2),
            mode: self.mode,
            max_attenuation_db: self.max_attenuation_db,
            auto_gain: self.auto_gain,
            target_level_dbfs: self.target_level_dbfs,
            model: self.model.clone(),
            ..Config::new(capture.sample_rate)
        };
        config.validate()?;
        Ok(config)
    }
}
