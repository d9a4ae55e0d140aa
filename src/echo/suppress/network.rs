//! The network's topology and its cells. Training and inference both run these.
//!
//! ```text
//! frame features ─► dense, tanh ─► GRU ─► GRU        both GRUs ─► dense ─► 4 context values per band
//! context + bin features ─► dense, ReLU ─► dense ─► sigmoid: two gains per bin
//! both GRUs ─► dense ─► sigmoid: near-end speech probability
//! ```
//!
//! The two bin layers are small and shared by all bins. The GRUs detect who is talking, and the bin
//! layers resolve single harmonics.

use bytemuck::{Pod, Zeroable};
use pulp::Simd;

use crate::echo::suppress::bands::{BAND_VECTORS, MASK_VECTORS, PerBand, PerBin, expand_bands};
use crate::kernel::{F32x16, LANES, Lanes, Load};
use crate::network::activation::{sigmoid, tanh};

/// Every feature lies within this of zero.
pub const FEATURE_LIMIT: f32 = 4.0;
pub const BIN_FEATURES: usize = size_of::<BinFeatures>() / size_of::<F32x16>();
pub const GRU_UNITS: usize = 128;
pub const CONTEXT_CHANNELS: usize = 4;
pub const BIN_UNITS: usize = 16;
/// The first gain preserves background noise, and the second removes it.
pub const GAIN_COUNT: usize = 2;

/// The inputs of the network for one frame. The order of all fields is part of the weight file format.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Features {
    pub frame: FrameFeatures,
    pub bins: [BinFeatures; MASK_VECTORS],
}

/// The input of the GRUs. Powers are logarithms, relative to their signal's recent peak.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct FrameFeatures {
    pub error: PerBand,
    pub estimate: PerBand,
    pub residual: PerBand,
    pub capture: PerBand,
    pub aligned_render: PerBand,
    pub held_render: PerBand,
    pub coherence: PerBand,
    /// Scalars that describe the call.
    pub call: F32x16,
    pub excess: PerBand,
    pub broadband_excess: PerBand,
    pub tonality: PerBand,
}

/// The input of the bin layers, for one vector of bins. `over_x` is the log ratio of the error to x.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct BinFeatures {
    pub over_estimate: F32x16,
    pub over_capture: F32x16,
    pub over_residual: F32x16,
    pub over_previous_error: F32x16,
    pub over_tail: F32x16,
    pub over_noise: F32x16,
    pub coherence: F32x16,
    pub over_neighbors: F32x16,
    pub over_leakage: F32x16,
    pub over_broadband_leakage: F32x16,
    pub tonality: F32x16,
    pub over_long_tail: F32x16,
    pub previous_excess: F32x16,
    pub neighbor_excess: F32x16,
    pub harmonic_comb: F32x16,
}

#[derive(Clone, Copy)]
pub struct LayerShape {
    /// The name in a weight file.
    pub name: &'static str,
    pub input_count: usize,
    pub unit_count: usize,
}

impl LayerShape {
    const fn new(name: &'static str, input_count: usize, unit_count: usize) -> Self {
        Self {
            name,
            input_count,
            unit_count,
        }
    }

    pub fn format_weights_name(self) -> String {
        format!("{}.weights", self.name)
    }

    pub fn format_biases_name(self) -> String {
        format!("{}.biases", self.name)
    }
}

/// A GRU's units are its reset gates, update gates and candidates, in that order.
pub const LAYERS: [LayerShape; 9] = [
    LayerShape::new(
        "input",
        size_of::<FrameFeatures>() / size_of::<f32>(),
        GRU_UNITS,
    ),
    LayerShape::new("gru1.input", GRU_UNITS, 3 * GRU_UNITS),
    LayerShape::new("gru1.state", GRU_UNITS, 3 * GRU_UNITS),
    LayerShape::new("gru2.input", GRU_UNITS, 3 * GRU_UNITS),
    LayerShape::new("gru2.state", GRU_UNITS, 3 * GRU_UNITS),
    LayerShape::new(
        "context",
        2 * GRU_UNITS,
        CONTEXT_CHANNELS * BAND_VECTORS * LANES,
    ),
    LayerShape::new("bin.hidden", CONTEXT_CHANNELS + BIN_FEATURES, BIN_UNITS),
    LayerShape::new("bin.gains", BIN_UNITS, GAIN_COUNT),
    LayerShape::new("voice", 2 * GRU_UNITS, 1),
];

pub type State = [F32x16; GRU_UNITS / LANES];
pub type Gates = [State; 3];
pub type Context = [PerBand; CONTEXT_CHANNELS];
/// The hidden units of one vector of bins.
pub type Hidden = [F32x16; BIN_UNITS];

/// Advances a GRU from the weighted sums of its input and of its state. It leaves the reset gates,
/// update gates and candidates in `input_sums`.
#[inline(always)]
pub fn step_gru<S: Simd>(simd: S, input_sums: &mut Gates, state_sums: &Gates, state: &mut State) {
    let [resets, updates, candidates] = input_sums;
    for (gates, state_sums) in [&mut *resets, &mut *updates].into_iter().zip(state_sums) {
        for (gate, state_sum) in gates.iter_mut().zip(state_sums) {
            *gate = sigmoid(simd, simd.load(gate) + simd.load(state_sum)).store();
        }
    }
    for (i, state) in state.iter_mut().enumerate() {
        let sum = simd
            .load(&candidates[i])
            .add_product(simd.load(&resets[i]), simd.load(&state_sums[2][i]));
        let candidate = tanh(simd, sum);
        *state = candidate
            .add_product(simd.load(&updates[i]), simd.load(state) - candidate)
            .store();
        candidates[i] = candidate.store();
    }
}

#[inline(always)]
pub fn expand_context(context: &Context) -> [PerBin; CONTEXT_CHANNELS] {
    let [a, b, c, d] = context;
    [
        expand_bands(a),
        expand_bands(b),
        expand_bands(c),
        expand_bands(d),
    ]
}

/// The bin layers, in the order of their parameters. `T` is a weight or a gradient sum.
#[derive(Clone, Copy)]
pub struct BinLayers<T = f32> {
    pub hidden: [[T; CONTEXT_CHANNELS + BIN_FEATURES]; BIN_UNITS],
    pub hidden_biases: [T; BIN_UNITS],
    pub gains: [[T; BIN_UNITS]; GAIN_COUNT],
    pub gain_biases: [T; GAIN_COUNT],
}

impl<T: Copy + Default> BinLayers<T> {
    /// Takes values in parameter order. Missing ones are zero.
    pub fn from_values(values: impl IntoIterator<Item = T>) -> Self {
        let mut values = values.into_iter();
        let mut take_value = |_| values.next().unwrap_or_default();
        Self {
            hidden: std::array::from_fn(|_| std::array::from_fn(&mut take_value)),
            hidden_biases: std::array::from_fn(&mut take_value),
            gains: std::array::from_fn(|_| std::array::from_fn(&mut take_value)),
            gain_biases: std::array::from_fn(&mut take_value),
        }
    }
}

impl BinFeatures {
    #[inline(always)]
    pub fn as_array(&self) -> &[F32x16; BIN_FEATURES] {
        bytemuck::must_cast_ref(self)
    }
}

impl BinLayers {
    #[inline(always)]
    pub fn compute_hidden<S: Simd>(
        &self,
        simd: S,
        context: [&F32x16; CONTEXT_CHANNELS],
        features: &BinFeatures,
        hidden: &mut Hidden,
    ) {
        /// Units that share each load of an input.
        const UNROLLED_UNITS: usize = 4;
        for (group, hidden) in hidden
            .as_chunks_mut::<UNROLLED_UNITS>()
            .0
            .iter_mut()
            .enumerate()
        {
            let weights = &self.hidden[group * UNROLLED_UNITS..][..UNROLLED_UNITS];
            let mut sums = [simd.splat(0.0); UNROLLED_UNITS];
            macro_rules! accumulate {
                ($inputs:expr, $first:expr) => {
                    for (index, input) in $inputs.iter().enumerate() {
                        for (sum, weights) in sums.iter_mut().zip(weights) {
                            *sum = sum
                                .add_product(simd.splat(weights[$first + index]), simd.load(input));
                        }
                    }
                };
            }
            accumulate!(context, 0);
            accumulate!(features.as_array(), CONTEXT_CHANNELS);
            for ((unit, sum), &bias) in hidden
                .iter_mut()
                .zip(sums)
                .zip(&self.hidden_biases[group * UNROLLED_UNITS..])
            {
                *unit = (sum + bias).max(simd.splat(0.0)).store();
            }
        }
    }

    /// Computes the cube root of gain `gain_index`. The context channel of that index is a skip connection.
    #[inline(always)]
    pub fn compute_gain_root<S: Simd>(
        &self,
        simd: S,
        context: [&F32x16; CONTEXT_CHANNELS],
        hidden: &Hidden,
        gain_index: usize,
    ) -> Lanes<S> {
        let mut sum = simd.load(context[gain_index]) + self.gain_biases[gain_index];
        for (&weight, unit) in self.gains[gain_index].iter().zip(hidden) {
            sum = sum.add_product(simd.splat(weight), simd.load(unit));
        }
        sigmoid(simd, sum)
    }
}
