//! The network. It groups the bins into 32 bands, which share all but the first and last layers.
//!
//! ```text
//! bin features ─► input ─► encoder ─► full-band GRU ─► 2 dual-path blocks ─► decoder ─► output
//!                   └───────────────────────────────────────────────────────────┘
//! ```
//!
//! The encoder and decoder are convolutions over three bands. A dual-path block (Luo et al., 2020) has a
//! GRU along time in each band, and a linear map across the bands.

use std::sync::{Arc, LazyLock};

use bytemuck::{cast_slice, cast_slice_mut};

use super::features::{BIN_FEATURES, PerBin};
use super::layers::{BandLayer, DenseLayer, Gru, Layer, Parameters, apply_relu};
use crate::Result;
use crate::kernel::dense::add_matrix_product;
use crate::kernel::{F32x16, LANES};
use crate::weights::file::WeightFile;

pub const KIND: &str = "denoiser";
/// Each section has 16 bands of this many bins: 150 Hz up to 2.4 kHz, and 350 Hz above.
const BAND_WIDTHS: [usize; SECTIONS] = [3, 7];
const FIRST_BINS: [usize; SECTIONS] = [0, LANES * BAND_WIDTHS[0]];
const SECTIONS: usize = 2;
const BANDS: usize = SECTIONS * LANES;
const CHANNELS: usize = 32;
const BLOCKS: usize = 2;
/// Channels of each band that enter and leave the full-band GRU.
const SUMMARY_CHANNELS: usize = 8;
const FULL_BAND_UNITS: usize = 64;
pub const BIN_OUTPUTS: usize = 6;

type Activations = [[F32x16; CHANNELS]; SECTIONS];
type Scratch = [F32x16; 6 * CHANNELS];
type FullBandState = [F32x16; FULL_BAND_UNITS / LANES];

/// The weights of a denoiser, which all streams share.
pub struct DenoiserWeights {
    inputs: [BandLayer; SECTIONS],
    encoder: BandLayer,
    full_band: FullBandBlock,
    blocks: [DualPathBlock; BLOCKS],
    decoder: BandLayer,
    skip: BandLayer,
    outputs: [BandLayer; SECTIONS],
}

struct FullBandBlock {
    squeeze: BandLayer,
    gather: DenseLayer,
    gru: Gru<DenseLayer>,
    scatter: DenseLayer,
    expand: BandLayer,
}

struct DualPathBlock {
    gru: Gru<BandLayer>,
    /// For each section, the weights from every band to its own.
    across: [[F32x16; BANDS]; SECTIONS],
    hidden: BandLayer,
    output: BandLayer,
}

/// The recurrent state of one channel.
pub struct Network {
    weights: Arc<DenoiserWeights>,
    full_band_state: FullBandState,
    block_states: [Activations; BLOCKS],
}

impl DenoiserWeights {
    pub fn load_built_in() -> Arc<Self> {
        static WEIGHTS: LazyLock<Arc<DenoiserWeights>> = LazyLock::new(|| {
            let weights = WeightFile::from_bytes(include_bytes!("built-in.weights"))
                .and_then(|file| DenoiserWeights::from_file(&file));
            Arc::new(weights.expect("the built-in weights match the network"))
        });
        WEIGHTS.clone()
    }

    pub fn from_file(file: &WeightFile) -> Result<Self> {
        file.expect_kind(KIND)?;
        let read_input = |section: usize| {
            read_layer(
                file,
                &format!("inputs.{section}"),
                BAND_WIDTHS[section] * BIN_FEATURES,
                CHANNELS,
            )
        };
        let read_output = |section: usize| {
            read_layer(
                file,
                &format!("outputs.{section}"),
                CHANNELS,
                BAND_WIDTHS[section] * BIN_OUTPUTS,
            )
        };
        Ok(Self {
            inputs: [read_input(0)?, read_input(1)?],
            encoder: read_layer(file, "encoder", 3 * CHANNELS, CHANNELS)?,
            full_band: FullBandBlock::read(file)?,
            blocks: [
                DualPathBlock::read(file, "blocks.0")?,
                DualPathBlock::read(file, "blocks.1")?,
            ],
            decoder: read_layer(file, "decoder", 3 * CHANNELS, CHANNELS)?,
            skip: read_layer(file, "skip", CHANNELS, CHANNELS)?,
            outputs: [read_output(0)?, read_output(1)?],
        })
    }
}

fn read_layer<L: Layer>(
    file: &WeightFile,
    name: &str,
    input_count: usize,
    unit_count: usize,
) -> Result<L> {
    Parameters::read(file, name, input_count, unit_count).map(L::from)
}

impl Network {
    pub fn new(weights: Arc<DenoiserWeights>) -> Self {
        Self {
            weights,
            full_band_state: Default::default(),
            block_states: Default::default(),
        }
    }

    /// Advances by one frame.
    pub fn infer(
        &mut self,
        features: &[PerBin; BIN_FEATURES],
        outputs: &mut [PerBin; BIN_OUTPUTS],
    ) {
        let weights = &*self.weights;
        let scratch = &mut [F32x16::default(); _];
        let mut embedded = Activations::default();
        for (section, layer) in weights.inputs.iter().enumerate() {
            layer.compute(
                gather_bands(features, section, scratch),
                &mut embedded[section],
            );
        }
        apply_relu(embedded.as_flattened_mut());

        let mut values = convolve_bands(&weights.encoder, &embedded, scratch);
        apply_relu(values.as_flattened_mut());
        weights
            .full_band
            .process(&mut values, &mut self.full_band_state, scratch);
        for (block, state) in weights.blocks.iter().zip(&mut self.block_states) {
            block.process(&mut values, state, scratch);
        }

        let mut decoded = convolve_bands(&weights.decoder, &values, scratch);
        for (section, decoded) in decoded.iter_mut().enumerate() {
            weights.skip.accumulate(&embedded[section], decoded);
            apply_relu(decoded);
            let band_outputs = &mut scratch[..BAND_WIDTHS[section] * BIN_OUTPUTS];
            weights.outputs[section].compute(decoded, band_outputs);
            scatter_bands(band_outputs, section, outputs);
        }
    }
}

impl FullBandBlock {
    fn read(file: &WeightFile) -> Result<Self> {
        Ok(Self {
            squeeze: read_layer(file, "full_band.squeeze", CHANNELS, SUMMARY_CHANNELS)?,
            gather: read_layer(
                file,
                "full_band.gather",
                SUMMARY_CHANNELS * BANDS,
                FULL_BAND_UNITS,
            )?,
            gru: Gru::read(file, "full_band.gru", FULL_BAND_UNITS)?,
            scatter: read_layer(
                file,
                "full_band.scatter",
                FULL_BAND_UNITS,
                SUMMARY_CHANNELS * BANDS,
            )?,
            expand: read_layer(file, "full_band.expand", SUMMARY_CHANNELS, CHANNELS)?,
        })
    }

    fn process(&self, values: &mut Activations, state: &mut FullBandState, scratch: &mut Scratch) {
        let mut summaries = [[F32x16::default(); SUMMARY_CHANNELS]; SECTIONS];
        for (values, summary) in values.iter().zip(&mut summaries) {
            self.squeeze.accumulate(values, summary);
        }
        let mut inputs = FullBandState::default();
        self.gather.compute(summaries.as_flattened(), &mut inputs);
        apply_relu(&mut inputs);
        self.gru.step(&inputs, state, scratch);
        self.scatter.compute(state, summaries.as_flattened_mut());
        for (values, summary) in values.iter_mut().zip(&summaries) {
            self.expand.accumulate(summary, values);
        }
    }
}

impl DualPathBlock {
    fn read(file: &WeightFile, name: &str) -> Result<Self> {
        let across =
            file.read_array_with_shape::<f32>(&format!("{name}.across.weight"), BANDS, BANDS)?;
        Ok(Self {
            gru: Gru::read(file, &format!("{name}.gru"), CHANNELS)?,
            across: std::array::from_fn(|section| {
                std::array::from_fn(|band| {
                    F32x16(std::array::from_fn(|lane| {
                        across.row(section * LANES + lane)[band]
                    }))
                })
            }),
            hidden: read_layer(file, &format!("{name}.hidden"), CHANNELS, CHANNELS)?,
            output: read_layer(file, &format!("{name}.output"), 2 * CHANNELS, CHANNELS)?,
        })
    }

    fn process(&self, values: &mut Activations, states: &mut Activations, scratch: &mut Scratch) {
        for (values, state) in values.iter().zip(&mut *states) {
            self.gru.step(values, state, scratch);
        }
        for (section, values) in values.iter_mut().enumerate() {
            let (recurrent, hidden) = scratch[..2 * CHANNELS].split_at_mut(CHANNELS);
            recurrent.copy_from_slice(&states[section]);
            self.hidden.compute(values, hidden);
            // A section's states are a matrix with a row for each channel and a column for each band.
            for (state, weights) in states.iter().zip(self.across[section].chunks(LANES)) {
                add_matrix_product(cast_slice(state), &[0.0; CHANNELS], weights, hidden);
            }
            apply_relu(hidden);
            self.output.accumulate(&scratch[..2 * CHANNELS], values);
        }
    }
}

/// Applies `layer` to the channels of the band below, the band itself and the band above.
fn convolve_bands(layer: &BandLayer, inputs: &Activations, scratch: &mut Scratch) -> Activations {
    let zeros = &[F32x16::default(); CHANNELS];
    let mut outputs = Activations::default();
    for (section, outputs) in outputs.iter_mut().enumerate() {
        let below = inputs[..section].last().unwrap_or(zeros);
        let above = inputs.get(section + 1).unwrap_or(zeros);
        for (channel, input) in inputs[section].iter().enumerate() {
            scratch[channel] = input.shift_up(&below[channel]);
            scratch[CHANNELS + channel] = *input;
            scratch[2 * CHANNELS + channel] = input.shift_down(&above[channel]);
        }
        layer.accumulate(&scratch[..3 * CHANNELS], outputs);
    }
    outputs
}

/// Returns a vector for each feature of each bin of a band.
fn gather_bands<'a>(
    features: &[PerBin; BIN_FEATURES],
    section: usize,
    scratch: &'a mut Scratch,
) -> &'a [F32x16] {
    let width = BAND_WIDTHS[section];
    for (index, feature) in features.iter().enumerate() {
        let bins = &cast_slice::<_, f32>(feature)[FIRST_BINS[section]..][..LANES * width];
        for offset in 0..width {
            let lanes = &mut scratch[offset * BIN_FEATURES + index].0;
            for (lane, band) in lanes.iter_mut().zip(bins.chunks_exact(width)) {
                *lane = band[offset];
            }
        }
    }
    &scratch[..width * BIN_FEATURES]
}

fn scatter_bands(vectors: &[F32x16], section: usize, outputs: &mut [PerBin; BIN_OUTPUTS]) {
    let width = BAND_WIDTHS[section];
    for (index, output) in outputs.iter_mut().enumerate() {
        let bins = &mut cast_slice_mut::<_, f32>(output)[FIRST_BINS[section]..][..LANES * width];
        for offset in 0..width {
            let lanes = &vectors[offset * BIN_OUTPUTS + index].0;
            for (lane, band) in lanes.iter().zip(bins.chunks_exact_mut(width)) {
                band[offset] = *lane;
            }
        }
    }
}
