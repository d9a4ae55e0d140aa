//! The state of the recurrent layers for one channel, as a delta network.

use std::slice;

use bytemuck::{Zeroable, cast_slice, cast_slice_mut};

use crate::echo::suppress::model::{Gru, Model};
use crate::echo::suppress::network::{BinLayers, Context, FrameFeatures, Gates, State, step_gru};
use crate::kernel::delta::DeltaState;
use crate::kernel::vector::dot;
use crate::kernel::{Load, vectorized};
use crate::network::activation::tanh;

/// Added to the speech logit. Real echo is more ambiguous than simulated echo, and a false detection
/// interrupts a voice agent.
const SPEECH_LOGIT_BIAS: f32 = -3.0;

pub struct GruState {
    model: Model,
    states: [State; 2],
    input: DeltaState,
    grus: [Gru<DeltaState>; 2],
    context: DeltaState,
}

impl GruState {
    pub fn new(model: Model) -> Self {
        let layers = model.layers();
        Self {
            states: Default::default(),
            input: layers.input.create_state(),
            grus: layers.grus.each_ref().map(|gru| Gru {
                input: gru.input.create_state(),
                recurrent: gru.recurrent.create_state(),
            }),
            context: layers.context.create_state(),
            model,
        }
    }

    /// Continues from the hidden `states` of an earlier frame.
    pub fn restore(&mut self, states: [State; 2]) {
        self.states = states;
        self.input.reset();
        self.context.reset();
        for gru in &mut self.grus {
            gru.input.reset();
            gru.recurrent.reset();
        }
    }

    pub fn states(&self) -> &[State; 2] {
        &self.states
    }

    pub fn bin_layers(&self) -> &BinLayers {
        &self.model.layers().bins
    }

    /// Advances by one frame. Inputs that have changed by at most `delta_threshold` steps are not updated.
    pub fn step(&mut self, features: &FrameFeatures, delta_threshold: i8) {
        let layers = self.model.layers();
        let mut embedding = State::zeroed();
        layers.input.apply(
            cast_slice(slice::from_ref(features)),
            delta_threshold,
            &mut self.input,
            &mut embedding,
        );
        let units = &mut embedding;
        vectorized!(|simd| for unit in units {
            *unit = tanh(simd, simd.load(unit)).store();
        });
        let mut input = &embedding;
        let input_sums = &mut Gates::zeroed();
        let state_sums = &mut Gates::zeroed();
        for ((gru, deltas), state) in layers.grus.iter().zip(&mut self.grus).zip(&mut self.states) {
            gru.input.apply(
                input,
                delta_threshold,
                &mut deltas.input,
                input_sums.as_flattened_mut(),
            );
            gru.recurrent.apply(
                state,
                delta_threshold,
                &mut deltas.recurrent,
                state_sums.as_flattened_mut(),
            );
            let input_sums = &mut *input_sums;
            let state_sums = &*state_sums;
            let next_state = &mut *state;
            vectorized!(|simd| step_gru(simd, input_sums, state_sums, next_state));
            input = state;
        }
    }

    /// Computes the input that the GRUs give the bin layers.
    pub fn compute_context(&mut self, delta_threshold: i8, context: &mut Context) {
        self.model.layers().context.apply(
            self.states.as_flattened(),
            delta_threshold,
            &mut self.context,
            cast_slice_mut(context),
        );
    }

    pub fn compute_speech_probability(&self) -> f32 {
        let layer = &self.model.layers().speech;
        let logit = dot(layer.weights.as_slice(), cast_slice(&self.states))
            + layer.biases.as_slice()[0]
            + SPEECH_LOGIT_BIAS;
        1.0 / (1.0 + (-logit).exp())
    }
}
