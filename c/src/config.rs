//! Configuration and construction of a canceller.

use std::ptr;

use adaline::EchoCanceller;
use adaline::echo;

use crate::error::{Result, catch_errors, invalid};
use crate::microphone::Microphone;
use crate::pointers::{require_array, require_non_null};
use crate::speaker::Speaker;

/// The stages that process the capture signal.
#[repr(C)]
pub enum Mode {
    /// Linear cancellation and residual echo suppression. Background noise is preserved.
    Suppress = 0,
    /// Linear cancellation only. It never gates near-end speech, and leaves residual echo.
    Linear = 1,
    /// Echo cancellation and noise suppression.
    Denoise = 2,
}

/// The formats of the capture (microphone) and render (speaker) signals. Start from `adaline_config`.
#[repr(C)]
pub struct Config {
    /// From 8,000 to 96,000 Hz. It is also the output's rate.
    pub microphone_rate: u32,
    /// From 1 to 64, interleaved.
    pub microphone_channels: u32,
    /// From 8,000 to 96,000 Hz.
    pub speaker_rate: u32,
    /// 1 or 2, interleaved.
    pub speaker_channels: u32,
    /// An `AdalineMode`.
    pub mode: u32,
    /// The result of `adaline_save_state` in an earlier call, or null for a cold start.
    pub state: *const u8,
    pub state_size: usize,
    /// With `ADALINE_MODE_DENOISE`, the most that noise is attenuated. The default is infinity.
    pub max_attenuation_db: f32,
    /// Automatic gain control: brings near-end speech to `target_level_dbfs`. The default is false.
    pub auto_gain: bool,
    /// The RMS level of speech with `auto_gain`, from -50 to -10. The default is -20.
    pub target_level_dbfs: f32,
}

/// Returns the configuration for mono signals at `sample_rate`, with the default mode.
#[unsafe(no_mangle)]
pub extern "C" fn adaline_config(sample_rate: u32) -> Config {
    Config {
        microphone_rate: sample_rate,
        microphone_channels: 1,
        speaker_rate: sample_rate,
        speaker_channels: 1,
        mode: Mode::Suppress as u32,
        state: ptr::null(),
        state_size: 0,
        max_attenuation_db: f32::INFINITY,
        auto_gain: false,
        target_level_dbfs: echo::Config::DEFAULT_TARGET_LEVEL_DBFS,
    }
}

/// Creates a canceller, as two halves that one thread or two may use. After an error both are null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn adaline_new(
    config: *const Config,
    speaker: *mut *mut Speaker,
    microphone: *mut *mut Microphone,
) -> Result {
    catch_errors(|| unsafe {
        let speaker =
            require_non_null(speaker, "speaker").inspect(|output| output.write(ptr::null_mut()));
        let microphone = require_non_null(microphone, "microphone")
            .inspect(|output| output.write(ptr::null_mut()));
        let speaker = speaker?;
        let microphone = microphone?;
        let c_config = require_non_null(config, "config")?.as_ref();
        let modes = [
            (Mode::Suppress, echo::Mode::Suppress),
            (Mode::Linear, echo::Mode::Linear),
            (Mode::Denoise, echo::Mode::Denoise),
        ];
        let mode = modes
            .into_iter()
            .find_map(|(code, mode)| (code as u32 == c_config.mode).then_some(mode));
        let is_warm = !c_config.state.is_null() || c_config.state_size > 0;
        let state = is_warm
            .then(|| require_array(c_config.state, c_config.state_size, "state"))
            .transpose()?;
        let config = echo::Config {
            microphone_channels: c_config.microphone_channels as usize,
            speaker_rate: c_config.speaker_rate,
            speaker_channels: c_config.speaker_channels as usize,
            mode: mode.ok_or_else(|| {
                invalid(format_args!(
                    "mode is {}, expected an AdalineMode",
                    c_config.mode
                ))
            })?,
            max_attenuation_db: Some(c_config.max_attenuation_db).filter(|&db| db != f32::INFINITY),
            auto_gain: c_config.auto_gain,
            target_level_dbfs: c_config.target_level_dbfs,
            state: state.map(|state| state.as_ref().to_vec()),
            ..echo::Config::new(c_config.microphone_rate)
        };
        let halves = EchoCanceller::with_config(&config)
            .map_err(invalid)?
            .split();
        speaker.write(Box::into_raw(Box::new(Speaker::new(halves.0, &config))));
        microphone.write(Box::into_raw(Box::new(Microphone::new(halves.1))));
        Ok(())
    })
}
