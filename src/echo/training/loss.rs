//! The spectral and voice activity losses. The forward pass of the two per-bin layers, the squared error
//! of the compressed magnitudes, and the backward pass are fused into one pass over a frame.

use pulp::Simd;

use super::example::Frame;
use crate::echo::suppress::bands::{BIN_VECTORS, PerBin, pool_bins};
use crate::echo::suppress::network::{
    BIN_UNITS, BinLayers, CONTEXT_CHANNELS, Context, GAIN_COUNT, Hidden, expand_context,
};
use crate::kernel::{F32x16, Lanes, Load, vectorized};

/// Index of the gain that preserves the background noise.
const ECHO_ONLY_GAIN: usize = 0;
/// Loss weight of each gain. Most users preserve the background noise, so that gain has the larger weight.
const GAIN_LOSS_WEIGHTS: [f32; GAIN_COUNT] = [1.0, 0.35];

/// Weight of the voice activity loss in a frame without speech.
const FALSE_ALARM_WEIGHT: f32 = 1.5;
/// Weight of the voice activity loss in a frame with speech.
const MISSED_DETECTION_WEIGHT: f32 = 0.7;

/// Returns the compressed magnitude of each bin after the gain that preserves the background noise.
pub fn compute_output(layers: &BinLayers, frame: &Frame, context: &Context) -> PerBin {
    vectorized!(|simd| {
        let bin_context = expand_context(context);
        let mut output = PerBin::default();
        let mut hidden = Hidden::default();
        for (vector, output) in output.iter_mut().enumerate() {
            let context = bin_context.each_ref().map(|bins| &bins[vector]);
            layers.compute_hidden(simd, context, &frame.features.bins[vector], &mut hidden);
            let gain = layers.compute_gain_root(simd, context, &hidden, ECHO_ONLY_GAIN);
            *output = (gain * simd.load(&frame.error[vector])).store();
        }
        output
    })
}

/// Returns the spectral loss of `frame`: the weighted squared error of the compressed magnitudes.
///
/// `power_gradients` holds the gradients of another loss with respect to the bin powers of [`compute_output`]. The
/// gradients of both losses for `layers` are added to `layer_gradients`, lane by lane, and `context` is replaced by
/// its gradient.
pub fn backpropagate_spectral(
    layers: &BinLayers,
    frame: &Frame,
    power_gradients: &PerBin,
    context: &mut Context,
    layer_gradients: &mut BinLayers<F32x16>,
) -> f32 {
    vectorized!(|simd| {
        let bin_context = expand_context(context);
        let mut loss = simd.splat(0.0);
        let mut context_gradients = [PerBin::default(); CONTEXT_CHANNELS];
        let mut hidden = Hidden::default();
        for vector in 0..BIN_VECTORS {
            // Perceptual weighting: a hertz of bandwidth matters more at low frequencies.
            let frequency_weight = 1.0 / (1.0 + 0.2 * vector as f32);
            let context = bin_context.each_ref().map(|bins| &bins[vector]);
            layers.compute_hidden(simd, context, &frame.features.bins[vector], &mut hidden);
            let mut hidden_gradients = [simd.splat(0.0); BIN_UNITS];
            let mut input_gradients = [simd.splat(0.0); CONTEXT_CHANNELS];
            for gain_index in 0..GAIN_COUNT {
                let gain = layers.compute_gain_root(simd, context, &hidden, gain_index);
                let error = simd.load(&frame.error[vector]);
                let output = gain * error;
                let excess = output - simd.load(&frame.targets[gain_index][vector]);
                let weighted_excess = excess
                    .min(simd.splat(0.0))
                    .add_product(excess.max(simd.splat(0.0)), simd.load(&frame.excess_weight))
                    * (frequency_weight * GAIN_LOSS_WEIGHTS[gain_index]);
                loss = loss.add_product(weighted_excess, excess);
                // The gradient with respect to ln(gain).
                let mut gradient = weighted_excess * error * gain * 2.0;
                if gain_index == ECHO_ONLY_GAIN {
                    let magnitude = output * output * output;
                    gradient = gradient.add_product(
                        simd.load(&power_gradients[vector]) * 6.0,
                        magnitude * magnitude,
                    );
                }
                // The gradient with respect to the input of the sigmoid.
                let gradient = gradient * (simd.splat(1.0) - gain);
                input_gradients[gain_index] = gradient;
                add_unit_gradients(
                    simd,
                    &mut layer_gradients.gains[gain_index],
                    &mut layer_gradients.gain_biases[gain_index],
                    gradient,
                    hidden.iter(),
                );
                for (sum, &weight) in hidden_gradients.iter_mut().zip(&layers.gains[gain_index]) {
                    *sum = sum.add_product(gradient, simd.splat(weight));
                }
            }
            for (unit, gradient) in hidden_gradients.into_iter().enumerate() {
                let relu_derivative = (simd.load(&hidden[unit]) * 1e20).min(simd.splat(1.0));
                let gradient = gradient * relu_derivative;
                add_unit_gradients(
                    simd,
                    &mut layer_gradients.hidden[unit],
                    &mut layer_gradients.hidden_biases[unit],
                    gradient,
                    context
                        .into_iter()
                        .chain(frame.features.bins[vector].as_array()),
                );
                for (sum, &weight) in input_gradients.iter_mut().zip(&layers.hidden[unit]) {
                    *sum = sum.add_product(gradient, simd.splat(weight));
                }
            }
            for (bins, gradient) in context_gradients.iter_mut().zip(input_gradients) {
                bins[vector] = gradient.store();
            }
        }
        for (bands, gradients) in context.iter_mut().zip(&context_gradients) {
            *bands = pool_bins(simd, gradients);
        }
        loss.sum()
    })
}

/// Accumulates the weight and bias gradients of one unit, given the `gradient` of its pre-activation.
#[inline(always)]
fn add_unit_gradients<'a, S: Simd, const N: usize>(
    simd: S,
    weight_gradients: &mut [F32x16; N],
    bias_gradient: &mut F32x16,
    gradient: Lanes<S>,
    inputs: impl Iterator<Item = &'a F32x16>,
) {
    *bias_gradient = (simd.load(bias_gradient) + gradient).store();
    for (sum, input) in weight_gradients.iter_mut().zip(inputs) {
        *sum = simd
            .load(sum)
            .add_product(gradient, simd.load(input))
            .store();
    }
}

/// Sums the lanes of the gradients from [`backpropagate_spectral`], and yields them in parameter order.
pub fn reduce_gradients(layer_gradients: &BinLayers<F32x16>) -> impl Iterator<Item = f32> {
    let arrays = [
        layer_gradients.hidden.as_flattened(),
        &layer_gradients.hidden_biases,
        layer_gradients.gains.as_flattened(),
        &layer_gradients.gain_biases,
    ];
    arrays
        .into_iter()
        .flatten()
        .map(|vector| vector.0.iter().sum())
}

/// Returns the weighted binary cross-entropy of the voice activity `logit`, and replaces `logit` by its gradient.
pub fn backpropagate_vad(frame: &Frame, logit: &mut f32) -> f32 {
    let label = frame.get_vad_label();
    let weight = if label == 0.0 {
        FALSE_ALARM_WEIGHT
    } else {
        MISSED_DETECTION_WEIGHT
    };
    let negative_margin = *logit * (1.0 - 2.0 * label);
    *logit = weight * (1.0 / (1.0 + (-*logit).exp()) - label);
    weight * (negative_margin.max(0.0) + (-negative_margin.abs()).exp().ln_1p())
}
