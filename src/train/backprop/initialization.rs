//! The initial weights of a network.

use fastrand::Rng;

use crate::network::Network;

/// The gain on the first layer's initial weights, after Nguyen and Widrow: with many units on few inputs, each unit
/// covers a narrow part of the input range.
pub fn get_input_gain(network: &Network) -> f32 {
    /// A higher gain overfits.
    const MAX_GAIN: f32 = 6.0;
    let [first, _, ..] = network.dense[..] else {
        return 1.0;
    };
    (0.7 * (first.units as f32).powf((first.inputs as f32).recip())).clamp(1.0, MAX_GAIN)
}

/// Glorot initialization, except that the first hidden layer's transitions are spread over the input range.
pub fn randomize(network: &mut Network, rng: &mut Rng) {
    let gain = get_input_gain(network);
    let parameters = network.parameters.as_mut_slice();
    network
        .dense
        .iter()
        .for_each(|layer| layer.randomize(parameters, rng));
    if let [first, _, ..] = network.dense[..] {
        let mut draw = || gain * (2.0 * rng.f32() - 1.0);
        parameters[first.weight_range()].fill_with(|| draw() * (3.0 / first.inputs as f32).sqrt());
        parameters[first.bias_range()].fill_with(draw);
    }
}
