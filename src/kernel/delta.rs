//! A dense layer with 8-bit weights whose pre-activations are updated incrementally: the delta network of Neil et al.
//! (2017). Only an input that has changed by more than a threshold since it was last propagated costs any work.

use std::slice::ChunksExact;

use bytemuck::{Zeroable, cast_slice, must_cast};
use pulp::Simd;
use wide::{i8x16, u16x8};

use super::byte_product::{
    ByteProduct, MAX_PAIRED_FACTOR, TILE_WEIGHTS, Tile, TileSums, WEIGHT_OFFSET, get_weight_index,
    round_to_integer,
};
use super::dispatch::vectorized;
use super::lanes::{F32x16, LANES, Load};
use super::level::peak;
use super::prefetch::prefetch;

/// Units accumulated together. Their 16-bit sums stay in registers.
const GROUP_UNITS: usize = 128;
const GROUP_TILES: usize = GROUP_UNITS / TILE_WEIGHTS;
/// Quantization steps up to the largest weight of a unit.
const WEIGHT_STEPS: i16 = WEIGHT_OFFSET - 1;
/// Maximum sum of absolute deltas, in quantization steps, that cannot overflow a 16-bit sum for any weights.
const MAX_DELTA_SUM_STEPS: u32 = i16::MAX as u32 / WEIGHT_STEPS as u32;

/// The indices of the set bits of each byte. A loop over the bits would end with a mispredicted branch.
static SET_BIT_INDICES: [[u16; 8]; 256] = {
    let mut table = [[0; 8]; 256];
    let mut byte = 1;
    while byte < table.len() {
        let top_bit = byte.ilog2();
        table[byte] = table[byte - (1 << top_bit)];
        table[byte][byte.count_ones() as usize - 1] = top_bit as u16;
        byte += 1;
    }
    table
};

/// The weights from one input to a group of units.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Column([Tile; GROUP_TILES]);

/// The weighted sums of a group of units.
type Accumulators = [F32x16; GROUP_UNITS / LANES];

/// The quantized parameters of a layer, which all streams share.
pub struct DeltaLayer {
    /// Ordered by group, then by input.
    columns: Vec<Column>,
    input_count: usize,
    /// Dequantization scale of each unit's accumulator.
    output_scales: Vec<F32x16>,
    biases: Vec<F32x16>,
    /// Quantization steps per unit of input.
    input_scale: f32,
}

/// The state that one stream keeps for a [`DeltaLayer`] between frames.
pub struct DeltaState {
    /// The last propagated value of each input, in quantization steps.
    propagated_inputs: Vec<i8x16>,
    /// Weighted sums of `propagated_inputs`. They are integers, so rounding error does not accumulate.
    accumulators: Vec<Accumulators>,
    /// Scratch: the delta of each input, and the indices and deltas of those that have changed.
    deltas: Vec<i8x16>,
    changed_indices: Vec<u16>,
    changed_deltas: Vec<i8>,
}

impl DeltaLayer {
    /// Quantizes `weights`, which has one row per unit and a multiple of 128 rows. Inputs must lie within
    /// `±input_limit`, which corresponds to `input_steps` quantization steps, at most 63.
    pub fn new(weights: &[f32], biases: &[f32], input_limit: f32, input_steps: u8) -> Self {
        let input_scale = f32::from(input_steps) / input_limit;
        let unit_count = biases.len();
        let input_count = weights.len() / unit_count;
        assert!(unit_count.is_multiple_of(GROUP_UNITS) && input_steps < 64);
        let group_count = unit_count / GROUP_UNITS;
        let mut columns = vec![Column(Zeroable::zeroed()); input_count * group_count];
        let mut output_scales = vec![F32x16::default(); unit_count / LANES];
        let mut quantized_row = vec![0; input_count];
        for (unit, row) in weights.chunks(input_count).enumerate() {
            let weight_step = peak(row).max(1e-20) / f32::from(WEIGHT_STEPS);
            output_scales[unit / LANES].0[unit % LANES] = weight_step / input_scale;
            let quantized = &mut quantized_row[..];
            vectorized!(|_| quantize(row, 1.0 / weight_step, quantized));
            let tile = unit % GROUP_UNITS / TILE_WEIGHTS;
            let weight_index = get_weight_index(unit % TILE_WEIGHTS);
            let group_columns = columns[unit / GROUP_UNITS * input_count..].iter_mut();
            for (column, &weight) in group_columns.zip(&quantized_row) {
                column.0[tile][weight_index] = (i16::from(weight) + WEIGHT_OFFSET) as u8;
            }
        }
        let biases = biases.as_chunks().0.iter().copied().map(F32x16).collect();
        Self {
            columns,
            input_count,
            output_scales,
            biases,
            input_scale,
        }
    }

    /// Allocates the state that corresponds to a zero input.
    pub fn create_state(&self) -> DeltaState {
        let input_count = self.input_count;
        DeltaState {
            propagated_inputs: vec![Zeroable::zeroed(); input_count / LANES],
            accumulators: vec![Accumulators::zeroed(); self.columns.len() / input_count],
            deltas: vec![Zeroable::zeroed(); input_count / LANES],
            changed_indices: vec![0; input_count],
            changed_deltas: vec![0; input_count],
        }
    }

    /// Computes `output = weights·input + biases`. An input keeps its last propagated value until it differs from that
    /// value by more than `threshold_steps` quantization steps.
    pub fn apply(
        &self,
        input: &[F32x16],
        threshold_steps: i8,
        state: &mut DeltaState,
        output: &mut [F32x16],
    ) {
        vectorized!(|simd| {
            let changed_count = state.list_changes(input, self.input_scale, threshold_steps);
            let accumulators = &mut state.accumulators[..];
            let groups = self.columns.chunks_exact(self.input_count);
            let mut indices = &state.changed_indices[..changed_count];
            while !indices.is_empty() {
                let batch = split_batch(
                    &mut indices,
                    cast_slice(&state.deltas),
                    &mut state.changed_deltas,
                    &self.columns,
                );
                accumulate_batch(simd, batch, groups.clone(), accumulators);
            }

            let scales_and_biases = self.output_scales.iter().zip(&self.biases);
            let sums = accumulators.as_flattened();
            for ((output, sums), (scale, bias)) in
                output.iter_mut().zip(sums).zip(scales_and_biases)
            {
                *output = simd
                    .load(bias)
                    .add_product(simd.load(sums), simd.load(scale))
                    .store();
            }
        })
    }
}

impl DeltaState {
    /// Restores the state that corresponds to a zero input, without allocating.
    pub fn reset(&mut self) {
        self.propagated_inputs.fill(Zeroable::zeroed());
        self.accumulators.fill(Accumulators::zeroed());
    }

    /// Propagates and lists each input whose delta exceeds `threshold_steps`. Returns their count.
    #[inline(always)]
    fn list_changes(&mut self, input: &[F32x16], scale: f32, threshold_steps: i8) -> usize {
        let indices = &mut self.changed_indices[..];
        let mut count = 0;
        let mut first_indices = u16x8::splat(0);
        for ((vector, propagated), delta) in input
            .iter()
            .zip(&mut self.propagated_inputs)
            .zip(&mut self.deltas)
        {
            let mut steps = [0; LANES];
            quantize(&vector.0, scale, &mut steps);
            let change = i8x16::from_array(steps) - *propagated;
            let is_changed = change.abs().simd_gt(i8x16::splat(threshold_steps));
            *propagated += change & is_changed;
            *delta = change;
            for mask in (is_changed.to_bitmask() as u16).to_le_bytes() {
                let changed = first_indices + u16x8::from_array(SET_BIT_INDICES[usize::from(mask)]);
                indices[count..][..8].copy_from_slice(&changed.to_array());
                count += mask.count_ones() as usize;
                first_indices += u16x8::splat(8);
            }
        }
        count
    }
}

/// Changed inputs whose products fit in one 16-bit sum.
#[derive(Clone, Copy)]
struct Batch<'a> {
    indices: &'a [u16],
    deltas: &'a [i8],
    delta_sum: i32,
}

/// Splits the longest possible batch off `indices`, copies its `deltas` to `scratch`, and prefetches its `columns`.
#[inline(always)]
fn split_batch<'a, 'b: 'a>(
    indices: &mut &'b [u16],
    deltas: &[i8],
    scratch: &'a mut [i8],
    columns: &[Column],
) -> Batch<'a> {
    let mut count = 0;
    let mut magnitude_sum = 0;
    let mut delta_sum = 0;
    for (&index, copy) in indices.iter().zip(&mut *scratch) {
        let index = usize::from(index);
        prefetch(&columns[index]);
        *copy = deltas[index];
        // A larger delta could saturate a pair, so it fills a batch.
        magnitude_sum += match copy.unsigned_abs() {
            magnitude @ ..=MAX_PAIRED_FACTOR => magnitude.into(),
            _ => MAX_DELTA_SUM_STEPS,
        };
        if magnitude_sum > MAX_DELTA_SUM_STEPS {
            break;
        }
        delta_sum += i32::from(*copy);
        count += 1;
    }
    Batch {
        indices: indices.split_off(..count).unwrap_or_default(),
        deltas: &scratch[..count],
        delta_sum,
    }
}

/// Adds each delta of `batch` times its `columns` to `accumulators`.
#[inline(always)]
fn accumulate_batch(
    simd: impl Simd + ByteProduct,
    batch: Batch,
    groups: ChunksExact<Column>,
    accumulators: &mut [Accumulators],
) {
    // The sums wrap around, but their final values fit.
    let offset_correction = (batch.delta_sum as i16).wrapping_mul(-WEIGHT_OFFSET);
    let (index_pairs, last_index) = batch.indices.as_chunks();
    let (delta_pairs, last_delta) = batch.deltas.as_chunks();
    let mut groups = groups.peekable();
    for accumulators in accumulators {
        let columns = groups.next().unwrap_or_default();
        let next_columns = &groups.peek().unwrap_or(&columns)[..columns.len()];
        let mut sums = [[offset_correction; TILE_WEIGHTS]; GROUP_TILES];
        for (&[first, second], &deltas) in index_pairs.iter().zip(delta_pairs) {
            prefetch(&next_columns[usize::from(first)]);
            prefetch(&next_columns[usize::from(second)]);
            add_columns(
                simd,
                &mut sums,
                deltas,
                [&columns[usize::from(first)], &columns[usize::from(second)]],
            );
        }
        if let ([index], [delta]) = (last_index, last_delta) {
            add_columns(
                simd,
                &mut sums,
                [*delta, 0],
                [&columns[usize::from(*index)]; 2],
            );
        }
        let sums: [[i16; LANES]; GROUP_UNITS / LANES] = must_cast(sums);
        for (accumulator, sums) in accumulators.iter_mut().zip(&sums) {
            *accumulator = (simd.load(accumulator) + simd.load_integers(sums)).store();
        }
    }
}

#[inline(always)]
fn add_columns(
    simd: impl ByteProduct,
    sums: &mut [TileSums; GROUP_TILES],
    deltas: [i8; 2],
    [first, second]: [&Column; 2],
) {
    for (tile, sums) in sums.iter_mut().enumerate() {
        simd.add_products(sums, deltas, [&first.0[tile], &second.0[tile]]);
    }
}

/// Rounds each `values·scale`, which must fit in an `i8`, to the nearest integer.
#[inline(always)]
fn quantize(values: &[f32], scale: f32, quantized: &mut [i8]) {
    for (quantized, value) in quantized.iter_mut().zip(values) {
        *quantized = round_to_integer(value * scale) as i8;
    }
}

#[cfg(test)]
mod tests {
    use bytemuck::cast_slice_mut;
    use fastrand::Rng;

    use super::*;
    use crate::Weights;

    const UNIT_COUNT: usize = 256;
    const INPUT_COUNT: usize = 80;

    /// Integer weights, which quantize exactly. Unit 0 has the largest possible sums.
    fn generate_weights(rng: &mut Rng) -> Weights {
        Weights::from_fn(UNIT_COUNT, INPUT_COUNT, |unit, input| match (unit, input) {
            (0, _) | (_, 0) => WEIGHT_STEPS.into(),
            _ => rng.i16(-WEIGHT_STEPS..=WEIGHT_STEPS).into(),
        })
    }

    #[test]
    fn output_matches_dense_product_of_inputs_within_delta_threshold() {
        let mut rng = Rng::with_seed(5);
        let weights = generate_weights(&mut rng);
        let biases: Vec<f32> = (0..UNIT_COUNT).map(|_| rng.f32()).collect();
        let layer = DeltaLayer::new(weights.as_slice(), &biases, 63.0, 63);
        let mut state = layer.create_state();
        let mut input = [F32x16::default(); INPUT_COUNT / LANES];
        let mut output = [F32x16::default(); UNIT_COUNT / LANES];
        for frame in 0..300 {
            // A random walk, with a full-scale step every 50 frames.
            for value in cast_slice_mut::<_, f32>(&mut input) {
                let random_walk = *value + 4.0 * rng.f32() - 2.0;
                *value = match frame % 50 {
                    0 => 63.0,
                    1 => -63.0,
                    _ => random_walk.clamp(-63.0, 63.0),
                };
            }
            layer.apply(&input, 2, &mut state, &mut output);
            let propagated = cast_slice::<_, i8>(&state.propagated_inputs).iter();
            let propagated = propagated.map(|&steps| f32::from(steps));
            for (propagated, input) in propagated.clone().zip(cast_slice::<_, f32>(&input)) {
                assert!((propagated - input).abs() <= 2.5, "frame {frame}");
            }
            for (unit, actual) in cast_slice::<_, f32>(&output).iter().enumerate() {
                let terms = weights.row(unit).iter().zip(propagated.clone());
                let product: f32 = terms.map(|(weight, input)| weight * input).sum();
                assert!(
                    (actual - product - biases[unit]).abs() < 0.05,
                    "frame {frame}, unit {unit}"
                );
            }
        }
    }

    #[test]
    fn reset_state_gives_same_outputs_as_new_state() {
        let mut rng = Rng::with_seed(6);
        let weights = generate_weights(&mut rng);
        let layer = DeltaLayer::new(weights.as_slice(), &[0.5; UNIT_COUNT], 63.0, 63);
        let mut input = [F32x16::default(); INPUT_COUNT / LANES];
        let mut actual = [F32x16::default(); UNIT_COUNT / LANES];
        let mut expected = actual;
        let mut reset_state = layer.create_state();
        let mut new_state = layer.create_state();
        layer.apply(
            &[F32x16([3.0; LANES]); INPUT_COUNT / LANES],
            2,
            &mut reset_state,
            &mut actual,
        );

        reset_state.reset();

        // Many of these inputs are within the threshold of 3, so a stale state would change the output.
        for frame in 0..10 {
            cast_slice_mut(&mut input).fill_with(|| 10.0 * rng.f32() - 5.0);
            layer.apply(&input, 2, &mut reset_state, &mut actual);
            layer.apply(&input, 2, &mut new_state, &mut expected);
            assert_eq!(actual, expected, "frame {frame}");
        }
    }
}
