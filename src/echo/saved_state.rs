//! Echo path checkpoints as a weight file, for a warm start. `docs/file-formats.md` lists its contents.

use crate::dsp::Fft;
use crate::echo::block::get_block_size;
use crate::echo::config::Config;
use crate::echo::linear::checkpoint::EchoPathCheckpoint;
use crate::echo::linear::filter::PARTITION_COUNT;
use crate::echo::linear::nonlinearity::{Nonlinearity, POLYNOMIAL_ORDER};
use crate::echo::path::delay::EchoPathDelay;
use crate::echo::path::drift::MAX_DRIFT;
use crate::echo::render::delay_buffer::MAX_DELAY_BLOCKS;
use crate::kernel::level::peak;
use crate::weights::file::WeightFile;
use crate::{Error, Result, Weights};

const KIND: &str = "echo-state";
/// Larger than any real tap or coefficient. The squares of much larger values would overflow.
const MAX_MAGNITUDE: f32 = 1e6;

/// The names of one capture channel's arrays in the file.
struct ArrayNames {
    taps: String,
    nonlinearity: String,
    delay: String,
}

impl ArrayNames {
    fn new(channel: usize) -> Self {
        Self {
            taps: format!("{channel}.taps"),
            nonlinearity: format!("{channel}.curve"),
            delay: format!("{channel}.arrival"),
        }
    }
}

/// Serializes one checkpoint per capture channel. `offset_samples` is subtracted from their delays.
pub fn serialize_checkpoints<'a>(
    checkpoints: impl Iterator<Item = &'a EchoPathCheckpoint>,
    offset_samples: f64,
    config: &Config,
) -> Vec<u8> {
    let mut file = WeightFile::new(KIND);
    let mut fft = Fft::new(get_block_size(config.microphone_rate));
    for (key, value) in list_format(config) {
        file.set_text(key, value);
    }
    for (channel, checkpoint) in checkpoints.enumerate() {
        // The delay is written last, so a checkpoint with a non-finite value reads as absent.
        _ = write_checkpoint(
            &mut file,
            &ArrayNames::new(channel),
            checkpoint,
            offset_samples,
            &mut fft,
        );
    }
    file.to_bytes()
}

/// Returns one checkpoint per capture channel. Without a `state`, they are empty.
pub fn deserialize_checkpoints(
    state: Option<&[u8]>,
    config: &Config,
) -> Result<Vec<EchoPathCheckpoint>> {
    let mut fft = Fft::new(get_block_size(config.microphone_rate));
    let mut read_all = || {
        let file = state.map(|bytes| parse_file(bytes, config)).transpose()?;
        let read_channel = |names: ArrayNames| match &file {
            Some(file) if file.contains(&names.delay) => {
                read_checkpoint(file, &names, config.speaker_channels, &mut fft)
            }
            _ => Ok(EchoPathCheckpoint::new(config.speaker_channels, &fft)),
        };
        (0..config.microphone_channels)
            .map(ArrayNames::new)
            .map(read_channel)
            .collect::<Result<_>>()
    };
    read_all().map_err(|cause| Error::Invalid(format!("invalid saved state: {cause}")))
}

fn write_checkpoint(
    file: &mut WeightFile,
    names: &ArrayNames,
    checkpoint: &EchoPathCheckpoint,
    offset_samples: f64,
    fft: &mut Fft,
) -> Result<()> {
    let Some(path) = checkpoint.delay else {
        return Ok(());
    };
    let model = checkpoint.nonlinearity;
    // The next call restarts both clocks.
    let read_delay = path.read_delay - path.accumulated_drift - offset_samples;
    file.insert(&names.taps, &checkpoint.to_taps(fft))?;
    file.insert(
        &names.nonlinearity,
        &Weights::from_row(&[&[model.knee, model.gain][..], &model.coefficients].concat()),
    )?;
    file.insert(
        &names.delay,
        &Weights::from_row(&[
            read_delay,
            path.direct_offset,
            path.drift,
            checkpoint.initial_gain.into(),
        ]),
    )
}

fn parse_file<'a>(bytes: &'a [u8], config: &Config) -> Result<WeightFile<'a>> {
    let file = WeightFile::from_bytes(bytes)?;
    file.expect_kind(KIND)?;
    for (key, expected) in list_format(config) {
        let saved: usize = file.parse_text(key)?;
        if saved != expected {
            return Err(Error::Invalid(format!(
                "{key} is {saved}, expected {expected}"
            )));
        }
    }
    Ok(file)
}

fn read_checkpoint(
    file: &WeightFile,
    names: &ArrayNames,
    channel_count: usize,
    fft: &mut Fft,
) -> Result<EchoPathCheckpoint> {
    let block_size = fft.block();
    let taps: Weights =
        file.read_array_with_shape(&names.taps, channel_count, PARTITION_COUNT * block_size)?;
    let model = file.read_array_with_shape::<f32>(&names.nonlinearity, 1, 2 + POLYNOMIAL_ORDER)?;
    let model = model.as_slice();
    let delay = file.read_array_with_shape::<f64>(&names.delay, 1, 4)?;
    let [read_delay, direct_offset, drift, initial_gain] =
        std::array::from_fn(|index| delay.as_slice()[index]);
    let nonlinearity = Nonlinearity {
        knee: model[0],
        gain: model[1],
        coefficients: std::array::from_fn(|index| model[2 + index]),
    };
    let is_in_range = read_delay.abs() < (2 * MAX_DELAY_BLOCKS * block_size) as f64
        && (0.0..=((PARTITION_COUNT + 1) * block_size) as f64).contains(&direct_offset)
        && drift.abs() <= MAX_DRIFT
        && (0.0..f64::from(MAX_MAGNITUDE * MAX_MAGNITUDE)).contains(&initial_gain)
        && nonlinearity.knee >= Nonlinearity::default().knee
        && peak(model).max(peak(taps.as_slice())) < MAX_MAGNITUDE;
    if !is_in_range {
        return Err(file.create_error("holds an echo path with values out of range"));
    }
    let delay = EchoPathDelay {
        read_delay,
        direct_offset,
        drift,
        ..EchoPathDelay::default()
    };
    Ok(EchoPathCheckpoint::from_taps(
        &taps,
        delay,
        initial_gain as f32,
        nonlinearity,
        fft,
    ))
}

/// Lists the keys and values that a state must share with its canceller.
fn list_format(config: &Config) -> [(&'static str, usize); 3] {
    [
        ("sample_rate", config.microphone_rate as usize),
        ("microphone_channels", config.microphone_channels),
        ("speaker_channels", config.speaker_channels),
    ]
}
