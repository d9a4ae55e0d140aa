//! The audio formats and the mode of a canceller. It has no tuning parameters.

use std::ops::RangeInclusive;

use serde::Deserialize;

use crate::echo::block::get_block_size;
use crate::echo::suppress::model::Model;
use crate::gain::{AutoGain, db_to_amplitude};
use crate::{Error, Result};

/// The formats of the capture and render signals, and what to remove.
#[derive(Clone, Debug)]
pub struct Config {
    /// Sample rate of the capture signal and of the output, in Hz.
    #[doc(alias = "capture_rate")]
    pub microphone_rate: u32,
    /// Number of interleaved capture channels, from 1 to 64. Each has its own delays and filters.
    #[doc(alias = "capture_channels")]
    pub microphone_channels: usize,
    /// Sample rate of the render signal, in Hz.
    #[doc(alias = "render_rate")]
    pub speaker_rate: u32,
    /// Number of interleaved render channels, 1 or 2. Each has its own echo path.
    #[doc(alias = "render_channels")]
    pub speaker_channels: usize,
    /// What to remove.
    pub mode: Mode,
    /// With [`Mode::Denoise`], the most that noise is attenuated, in dB. It does not limit echo suppression.
    #[doc(alias("atten_lim_db", "suppression_level"))]
    pub max_attenuation_db: Option<f32>,
    /// Automatic gain control: brings near-end speech to `target_level_dbfs`, with peaks under −1 dBFS.
    #[doc(alias = "agc")]
    pub auto_gain: bool,
    /// The RMS level of speech with `auto_gain`, from −50 to −10 dBFS.
    pub target_level_dbfs: f32,
    /// Suppressor or denoiser weights to use instead of the built-in ones.
    pub model: Option<Model>,
    /// The result of `save_state` in an earlier call, for a warm start.
    pub state: Option<Vec<u8>>,
}

/// What to remove from the capture signal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// Only subtract the linear echo estimate. Near-end speech is never gated, and residual echo remains.
    Linear,
    /// Also suppress the residual echo. Background noise is preserved.
    #[default]
    Suppress,
    /// Also suppress background noise.
    Denoise,
}

impl Config {
    /// The supported sample rates of both signals, in Hz.
    pub const RATES: RangeInclusive<u32> = 8_000..=96_000;

    /// The maximum number of capture channels.
    pub const MAX_MICROPHONE_CHANNELS: usize = 64;

    /// The supported values of `target_level_dbfs`.
    pub const TARGET_LEVELS_DBFS: RangeInclusive<f32> = -50.0..=-10.0;

    /// The default of `target_level_dbfs`.
    pub const DEFAULT_TARGET_LEVEL_DBFS: f32 = -20.0;

    /// Mono capture and render signals at `sample_rate`, and the default mode.
    pub fn new(sample_rate: u32) -> Self {
        Self {
            microphone_rate: sample_rate,
            microphone_channels: 1,
            speaker_rate: sample_rate,
            speaker_channels: 1,
            mode: Mode::default(),
            max_attenuation_db: None,
            auto_gain: false,
            target_level_dbfs: Self::DEFAULT_TARGET_LEVEL_DBFS,
            model: None,
            state: None,
        }
    }

    /// Returns the error that creating a canceller would for every field but `state`.
    pub fn validate(&self) -> Result<()> {
        for (signal, rate) in [
            ("microphone", self.microphone_rate),
            ("speaker", self.speaker_rate),
        ] {
            if !Self::RATES.contains(&rate) {
                let (min, max) = Self::RATES.into_inner();
                return Err(Error::Invalid(format!(
                    "the {signal}'s rate is {rate} Hz; it must be from {min} to {max} Hz"
                )));
            }
        }
        validate_channel_count(
            "microphone",
            self.microphone_channels,
            Self::MAX_MICROPHONE_CHANNELS,
        )?;
        validate_channel_count("speaker", self.speaker_channels, 2)?;
        self.validate_levels()
    }

    /// Whether a custom suppressor removes the noise, with its second gain, in place of the denoiser.
    pub(crate) fn denoises_with_suppressor(&self) -> bool {
        self.mode == Mode::Denoise
            && self
                .model
                .as_ref()
                .is_some_and(|model| !model.is_denoiser())
    }

    /// The amplitude ratio of `max_attenuation_db`, or zero without a limit.
    pub(crate) fn get_min_noise_gain(&self) -> f32 {
        self.max_attenuation_db
            .map_or(0.0, |db| db_to_amplitude(-db.min(200.0)))
    }

    pub(crate) fn create_auto_gain(&self) -> Option<AutoGain> {
        let block_size = get_block_size(self.microphone_rate);
        self.auto_gain
            .then(|| AutoGain::new(self.microphone_rate, block_size, self.target_level_dbfs))
    }

    fn validate_levels(&self) -> Result<()> {
        if let Some(attenuation_db) = self.max_attenuation_db {
            if !(0.0..).contains(&attenuation_db) {
                return Err(Error::Invalid(format!(
                    "the maximum attenuation is {attenuation_db} dB; it must be 0 dB or more"
                )));
            }
            if self.mode != Mode::Denoise {
                return Err(Error::Invalid(
                    "max_attenuation_db limits noise suppression, so it needs the denoise mode"
                        .into(),
                ));
            }
        }
        if !Self::TARGET_LEVELS_DBFS.contains(&self.target_level_dbfs) {
            let (min, max) = Self::TARGET_LEVELS_DBFS.into_inner();
            return Err(Error::Invalid(format!(
                "the target level is {} dBFS; it must be from {min} to {max} dBFS",
                self.target_level_dbfs
            )));
        }
        Ok(())
    }
}

pub fn validate_channel_count(signal: &str, channel_count: usize, max: usize) -> Result<()> {
    if (1..=max).contains(&channel_count) {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "the {signal} has {channel_count} channels; it must have from 1 to {max}"
    )))
}
