//! Truncated backpropagation through time (BPTT) over a batch of segments. Buffers are time-major, with one row per
//! frame: `row = time_step × batch_size + segment`. Only the recurrent weights are applied step by step;
//! every other dense layer is one large matrix product.

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::envelope_loss::{self, WINDOW_FRAMES, compute_band_magnitudes};
use super::example::{Example, Frame};
use super::loss;
use super::parameters::{Layout, get_layout};
use crate::echo::suppress::network::FrameFeatures;
use crate::echo::suppress::network::{BinLayers, Context, GRU_UNITS, Gates, State, step_gru};
use crate::kernel::matrix::{Matrix, MatrixMut};
use crate::kernel::{F32x16, LANES, Load, vectorized};
use crate::network::Activation;
use crate::train::Dense;

/// The hidden state of each GRU layer.
pub type GruStates = [State; 2];

// Indices into `Gates`.
const RESET: usize = 0;
const UPDATE: usize = 1;
const CANDIDATE: usize = 2;

/// Consecutive frames of one example.
pub struct Segment<'a> {
    pub example: &'a Example,
    pub first_block: usize,
}

/// The buffers of one GRU layer. The backward pass overwrites both with the gradients of the pre-activations.
struct GruBuffers {
    /// The projection of the input, which the forward pass replaces by the gate activations.
    gates: Vec<Gates>,
    /// The projection of the previous state.
    recurrent: Vec<Gates>,
}

pub struct Bptt {
    batch_size: usize,
    features: Vec<FrameFeatures>,
    /// The output of the input layer.
    embeddings: Vec<State>,
    grus: [GruBuffers; 2],
    /// The initial states in the first `batch_size` rows, followed by the states after each frame.
    states: Vec<GruStates>,
    /// The output of the context layer, which the loss replaces by its gradient.
    contexts: Vec<Context>,
    /// The voice activity logits, which the loss replaces by their gradients.
    vad_logits: Vec<f32>,
    /// The frames of one window of the envelope loss.
    window: Vec<Frame>,
    state_gradients: Vec<GruStates>,
    embedding_gradients: Vec<State>,
}

impl Bptt {
    pub fn new(batch_size: usize, step_count: usize) -> Self {
        fn allocate_rows<T: Default + Clone>(row_count: usize) -> Vec<T> {
            vec![T::default(); row_count]
        }
        let frame_count = batch_size * step_count;
        Self {
            batch_size,
            features: allocate_rows(frame_count),
            embeddings: allocate_rows(frame_count),
            grus: std::array::from_fn(|_| GruBuffers {
                gates: allocate_rows(frame_count),
                recurrent: allocate_rows(frame_count),
            }),
            states: allocate_rows(frame_count + batch_size),
            contexts: allocate_rows(frame_count),
            vad_logits: allocate_rows(frame_count),
            window: allocate_rows(WINDOW_FRAMES),
            state_gradients: allocate_rows(frame_count + batch_size),
            embedding_gradients: allocate_rows(frame_count),
        }
    }

    /// Runs each of `segments` from its initial `states`, which are replaced by the final states. Returns the summed
    /// loss, and adds its gradients to `gradients`.
    pub fn compute_gradients(
        &mut self,
        parameters: &[f32],
        segments: &[Segment],
        states: &mut [GruStates],
        gradients: &mut [f32],
    ) -> f32 {
        let layout = get_layout();
        let batch_size = self.batch_size;
        for (row, features) in self.features.iter_mut().enumerate() {
            let segment = &segments[row % batch_size];
            segment
                .example
                .read_frame(segment.first_block + row / batch_size, features);
        }
        self.states[..batch_size].copy_from_slice(states);
        self.run_forward(parameters, &layout);
        states.copy_from_slice(&self.states[self.states.len() - batch_size..]);

        let bin_start = layout.bin_hidden.start;
        let loss = self.backpropagate_losses(
            &parameters[bin_start..],
            segments,
            &mut gradients[bin_start..],
        );
        self.run_backward(parameters, &layout, gradients);
        loss
    }

    /// Computes `contexts` and `vad_logits` from `features`.
    fn run_forward(&mut self, parameters: &[f32], layout: &Layout) {
        let [gru1, gru2] = layout.grus;
        layout.input.forward(
            parameters,
            as_matrix(&self.features),
            as_matrix_mut(&mut self.embeddings),
        );
        Activation::TANH.apply(cast_slice_mut(&mut self.embeddings));

        gru1.input.forward(
            parameters,
            as_matrix(&self.embeddings),
            as_matrix_mut(&mut self.grus[0].gates),
        );
        self.run_gru_forward(parameters, gru1.recurrent, 0);
        gru2.input.forward(
            parameters,
            as_gru_matrix(&self.states[self.batch_size..], 0),
            as_matrix_mut(&mut self.grus[1].gates),
        );
        self.run_gru_forward(parameters, gru2.recurrent, 1);

        let states = as_matrix(&self.states[self.batch_size..]);
        layout
            .context
            .forward(parameters, states, as_matrix_mut(&mut self.contexts));
        layout
            .vad
            .forward(parameters, states, as_matrix_mut(&mut self.vad_logits));
    }

    /// Returns the sum of all losses, and replaces `contexts` and `vad_logits` by their gradients. `bin_parameters` and
    /// `bin_gradients` start at the per-bin layers.
    fn backpropagate_losses(
        &mut self,
        bin_parameters: &[f32],
        segments: &[Segment],
        bin_gradients: &mut [f32],
    ) -> f32 {
        let layers = BinLayers::from_values(bin_parameters.iter().copied());
        let mut layer_gradients = BinLayers::from_values([]);
        let mut total_loss = 0.0;
        let batch_size = self.batch_size;
        let step_count = self.features.len() / batch_size;
        // Segment by segment, so that each example is read sequentially.
        for (index, segment) in segments.iter().enumerate() {
            for first_step in (0..step_count).step_by(WINDOW_FRAMES) {
                let steps = first_step..step_count.min(first_step + WINDOW_FRAMES);
                for (step, frame) in steps.clone().zip(&mut self.window) {
                    segment
                        .example
                        .read_frame(segment.first_block + step, frame);
                }
                let rows = steps.map(|step| step * batch_size + index);
                // The envelope loss applies to complete windows in which most frames are speech.
                let mut bands = [F32x16::default(); WINDOW_FRAMES];
                let speech_frame_count: f32 = self.window.iter().map(Frame::get_vad_label).sum();
                if rows.len() == WINDOW_FRAMES && 2.0 * speech_frame_count > WINDOW_FRAMES as f32 {
                    for ((bands, row), frame) in
                        bands.iter_mut().zip(rows.clone()).zip(&self.window)
                    {
                        let output = loss::compute_output(&layers, frame, &self.contexts[row]);
                        *bands = compute_band_magnitudes(&output);
                    }
                    let near_end = std::array::from_fn(|step| {
                        compute_band_magnitudes(&self.window[step].near_end)
                    });
                    total_loss += envelope_loss::backpropagate(&mut bands, &near_end);
                }
                for ((row, frame), band_gradients) in rows.zip(&self.window).zip(&bands) {
                    total_loss += loss::backpropagate_spectral(
                        &layers,
                        frame,
                        &envelope_loss::expand_bands(band_gradients),
                        &mut self.contexts[row],
                        &mut layer_gradients,
                    );
                    total_loss += loss::backpropagate_vad(frame, &mut self.vad_logits[row]);
                }
            }
        }
        for (sum, gradient) in bin_gradients
            .iter_mut()
            .zip(loss::reduce_gradients(&layer_gradients))
        {
            *sum += gradient;
        }
        total_loss
    }

    /// Backpropagates the gradients in `contexts` and `vad_logits` to the input layer.
    fn run_backward(&mut self, parameters: &[f32], layout: &Layout, gradients: &mut [f32]) {
        let batch_size = self.batch_size;
        let [gru1, gru2] = layout.grus;
        let states = as_matrix(&self.states[batch_size..]);
        let state_gradients = &mut self.state_gradients[batch_size..];
        let context_gradients = as_matrix(&self.contexts);
        let vad_gradients = as_matrix(&self.vad_logits);
        layout
            .context
            .add_gradients(gradients, states, context_gradients);
        layout.context.backward(
            parameters,
            context_gradients,
            as_matrix_mut(state_gradients),
        );
        layout.vad.add_gradients(gradients, states, vad_gradients);
        as_matrix_mut(state_gradients).add_product(vad_gradients, layout.vad.weights(parameters));

        self.run_gru_backward(parameters, gru2.recurrent, 1, gradients);
        let gate_gradients = as_matrix(&self.grus[1].gates);
        gru2.input.add_gradients(
            gradients,
            as_gru_matrix(&self.states[batch_size..], 0),
            gate_gradients,
        );
        as_gru_matrix_mut(&mut self.state_gradients[batch_size..], 0)
            .add_product(gate_gradients, gru2.input.weights(parameters));

        self.run_gru_backward(parameters, gru1.recurrent, 0, gradients);
        let gate_gradients = as_matrix(&self.grus[0].gates);
        gru1.input
            .add_gradients(gradients, as_matrix(&self.embeddings), gate_gradients);
        gru1.input.backward(
            parameters,
            gate_gradients,
            as_matrix_mut(&mut self.embedding_gradients),
        );

        Activation::TANH.backward(
            cast_slice(&self.embeddings),
            cast_slice_mut(&mut self.embedding_gradients),
        );
        layout.input.add_gradients(
            gradients,
            as_matrix(&self.features),
            as_matrix(&self.embedding_gradients),
        );
    }

    /// Runs the recurrence of GRU layer `gru`, whose recurrent weights are `layer`.
    fn run_gru_forward(&mut self, parameters: &[f32], layer: Dense, gru: usize) {
        let batch_size = self.batch_size;
        let GruBuffers { gates, recurrent } = &mut self.grus[gru];
        // Transposing the weights once avoids repacking them at each time step.
        let weights = layer.weights(parameters);
        let weights = crate::Weights::from_fn(layer.inputs, layer.units, |input, unit| {
            weights.row(unit)[input]
        });
        let steps = gates
            .chunks_mut(batch_size)
            .zip(recurrent.chunks_mut(batch_size));
        for (step, (gates, recurrent)) in steps.enumerate() {
            let (previous, current) = self.states[step * batch_size..].split_at_mut(batch_size);
            let mut projection = as_matrix_mut(recurrent);
            projection.fill_rows(&parameters[layer.bias_range()]);
            projection.add_product(as_gru_matrix(previous, gru), (&weights).into());
            vectorized!(|simd| {
                for segment in 0..batch_size {
                    let state = &mut current[segment][gru];
                    *state = previous[segment][gru];
                    step_gru(simd, &mut gates[segment], &recurrent[segment], state);
                }
            })
        }
    }

    /// Replaces the buffers of GRU layer `gru` by their gradients, in reverse time order, and adds the gradients of its
    /// recurrent weights `layer` to `gradients`.
    fn run_gru_backward(
        &mut self,
        parameters: &[f32],
        layer: Dense,
        gru: usize,
        gradients: &mut [f32],
    ) {
        let batch_size = self.batch_size;
        let GruBuffers { gates, recurrent } = &mut self.grus[gru];
        self.state_gradients[..batch_size].fill(GruStates::default());
        let steps = gates
            .chunks_mut(batch_size)
            .zip(recurrent.chunks_mut(batch_size));
        for (step, (gates, recurrent)) in steps.enumerate().rev() {
            let previous_states = &self.states[step * batch_size..];
            let (previous_gradients, current_gradients) =
                self.state_gradients[step * batch_size..].split_at_mut(batch_size);
            for segment in 0..batch_size {
                backpropagate_gru_step(
                    &mut gates[segment],
                    &mut recurrent[segment],
                    &previous_states[segment][gru],
                    &current_gradients[segment][gru],
                    &mut previous_gradients[segment][gru],
                );
            }
            as_gru_matrix_mut(previous_gradients, gru)
                .add_product(as_matrix(recurrent), layer.weights(parameters));
        }
        let previous_states = as_gru_matrix(&self.states[..recurrent.len()], gru);
        layer.add_gradients(gradients, previous_states, as_matrix(recurrent));
    }
}

/// Replaces the activations in `gates` and the projection in `recurrent` by the gradients of the input and recurrent
/// projections. Adds the part of `state_gradient` that passes the update gate to `previous_state_gradient`.
fn backpropagate_gru_step(
    gates: &mut Gates,
    recurrent: &mut Gates,
    previous_state: &State,
    state_gradient: &State,
    previous_state_gradient: &mut State,
) {
    vectorized!(|simd| {
        let one = simd.splat(1.0);
        for i in 0..GRU_UNITS / LANES {
            let reset = simd.load(&gates[RESET][i]);
            let update = simd.load(&gates[UPDATE][i]);
            let candidate = simd.load(&gates[CANDIDATE][i]);
            let gradient = simd.load(&state_gradient[i]);
            let candidate_gradient =
                gradient * (one - update) * one.sub_product(candidate, candidate);
            let update_gradient =
                gradient * (simd.load(&previous_state[i]) - candidate) * update * (one - update);
            let reset_gradient =
                candidate_gradient * simd.load(&recurrent[CANDIDATE][i]) * reset * (one - reset);
            gates[RESET][i] = reset_gradient.store();
            gates[UPDATE][i] = update_gradient.store();
            gates[CANDIDATE][i] = candidate_gradient.store();
            recurrent[RESET][i] = reset_gradient.store();
            recurrent[UPDATE][i] = update_gradient.store();
            recurrent[CANDIDATE][i] = (candidate_gradient * reset).store();
            previous_state_gradient[i] = simd
                .load(&previous_state_gradient[i])
                .add_product(gradient, update)
                .store();
        }
    })
}

/// Views each element of `rows` as one row of `f32` values.
fn as_matrix<T: Pod>(rows: &[T]) -> Matrix<'_> {
    let column_count = size_of::<T>() / size_of::<f32>();
    Matrix::new(cast_slice(rows), rows.len(), column_count)
}

fn as_matrix_mut<T: Pod>(rows: &mut [T]) -> MatrixMut<'_> {
    let row_count = rows.len();
    let column_count = size_of::<T>() / size_of::<f32>();
    MatrixMut::new(cast_slice_mut(rows), row_count, column_count)
}

/// Views the columns of `rows` that belong to GRU layer `gru`.
fn as_gru_matrix(rows: &[GruStates], gru: usize) -> Matrix<'_> {
    let values = &cast_slice(rows)[gru * GRU_UNITS..];
    Matrix::strided(values, rows.len(), GRU_UNITS, 2 * GRU_UNITS)
}

fn as_gru_matrix_mut(rows: &mut [GruStates], gru: usize) -> MatrixMut<'_> {
    let row_count = rows.len();
    let values = &mut cast_slice_mut(rows)[gru * GRU_UNITS..];
    MatrixMut::strided(values, row_count, GRU_UNITS, 2 * GRU_UNITS)
}

#[cfg(test)]
mod tests {
    use super::super::call::Call;
    use super::super::corpus::Corpus;
    use super::super::random::Random;
    use super::super::{parameters, sources};
    use super::*;
    use crate::echo::suppress::gru_state::GruState;
    use crate::echo::suppress::model::Model;
    use crate::kernel::level::energy;
    use crate::weights::file::Precision;

    fn synthesize_example(random: &mut Random) -> Example {
        let corpus = Corpus {
            speech: vec![sources::generate_music(random)],
            ..Corpus::default()
        };
        Example::new(&Call::synthesize(&corpus, random))
    }

    #[test]
    fn gradients_match_finite_differences_in_every_layer() {
        const STEP: f32 = 5e-3;
        let random = &mut Random::with_seed(1);
        let example = &synthesize_example(random);
        let parameters = parameters::initialize_randomly(&mut random.rng);
        let segments = [500, 1100].map(|first_block| Segment {
            example,
            first_block,
        });
        let compute_loss = |parameters: &[f32], gradients: &mut [f32]| {
            let mut states = [GruStates::default(); 2];
            Bptt::new(2, WINDOW_FRAMES).compute_gradients(
                parameters,
                &segments,
                &mut states,
                gradients,
            )
        };
        let mut gradients = vec![0.0; parameters.len()];
        compute_loss(&parameters, &mut gradients);
        for range in parameters::get_layers()
            .iter()
            .flat_map(|layer| [layer.weight_range(), layer.bias_range()])
        {
            // The directional derivative along the gradient equals the norm of the gradient.
            let norm = energy(&gradients[range.clone()]).sqrt();
            let compute_perturbed_loss = |step: f32| {
                let mut perturbed = parameters.clone();
                for index in range.clone() {
                    perturbed[index] += step * gradients[index] / norm;
                }
                compute_loss(&perturbed, &mut vec![0.0; perturbed.len()])
            };
            let derivative =
                (compute_perturbed_loss(STEP) - compute_perturbed_loss(-STEP)) / (2.0 * STEP);
            assert!(
                (derivative / norm - 1.0).abs() < 0.02,
                "{range:?}: derivative is {derivative}, expected {norm}"
            );
        }
    }

    #[test]
    fn quantized_inference_matches_training_states() {
        let random = &mut Random::with_seed(1);
        let example = &synthesize_example(random);
        let parameters = parameters::initialize_randomly(&mut random.rng);
        let mut training_states = [GruStates::default()];
        let segment = Segment {
            example,
            first_block: 500,
        };
        Bptt::new(1, 30).compute_gradients(
            &parameters,
            &[segment],
            &mut training_states,
            &mut vec![0.0; parameters.len()],
        );
        let model =
            Model::from_file(&parameters::to_file(&parameters, Precision::F16).unwrap()).unwrap();
        let mut inference = GruState::new(model);

        for block in 500..530 {
            let mut frame = Frame::default();
            example.read_frame(block, &mut frame);
            inference.step(&frame.features.frame, 0);
        }
        let expected = cast_slice::<_, f32>(&training_states);
        let actual = cast_slice::<_, f32>(inference.states());
        // Inference quantizes the input of each layer; for a state, the step is 0.024.
        let max_error = expected
            .iter()
            .zip(actual)
            .map(|(expected, actual)| (expected - actual).abs())
            .fold(0.0, f32::max);
        assert!(max_error < 0.032, "{max_error}");
        assert!(expected.iter().map(|value| value.abs()).sum::<f32>() > 10.0);
    }
}
