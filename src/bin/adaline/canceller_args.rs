//! The echo canceller's options, which every command that runs one shares.

use std::path::PathBuf;

use adaline::echo::{Config, Mode, Model};

#[derive(clap::Args)]
pub struct CancellerArgs {
    /// Only subtract the estimated echo; never gate the voice
    #[arg(long)]
    linear: bool,
    /// Remove background noise too
    #[arg(long, conflicts_with = "linear")]
    denoise: bool,
    /// Attenuate background noise by no more than this
    #[arg(
        long,
        value_name = "DB",
        requires = "denoise",
        allow_negative_numbers = true
    )]
    max_attenuation: Option<f32>,
    #[command(flatten)]
    gain: GainArgs,
    /// A suppressor from `adaline train-suppressor`, or a denoiser, in place of the built-in one
    #[arg(long, value_name = "FILE", conflicts_with = "linear")]
    pub model: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct GainArgs {
    /// Automatic gain control: bring speech to the target level
    #[arg(long)]
    auto_gain: bool,
    /// The RMS level of speech with --auto-gain, from -50 to -10
    #[arg(long, value_name = "DBFS", default_value_t = Config::DEFAULT_TARGET_LEVEL_DBFS, requires = "auto_gain", allow_negative_numbers = true)]
    target_level: f32,
}

impl GainArgs {
    /// Adds the gain options to `config`, and validates the result.
    pub fn complete_config(&self, config: Config) -> adaline::Result<Config> {
        let config = Config {
            auto_gain: self.auto_gain,
            target_level_dbfs: self.target_level,
            ..config
        };
        config.validate().map(|()| config)
    }
}

impl CancellerArgs {
    /// Returns the configuration for a mono render signal at `microphone_rate`.
    pub fn create_config(&self, microphone_rate: u32) -> adaline::Result<Config> {
        let mode = match (self.linear, self.denoise) {
            (true, _) => Mode::Linear,
            (_, true) => Mode::Denoise,
            _ => Mode::Suppress,
        };
        let model = self.model.as_ref().map(Model::load).transpose()?;
        self.gain.complete_config(Config {
            mode,
            max_attenuation_db: self.max_attenuation,
            model,
            ..Config::new(microphone_rate)
        })
    }
}
