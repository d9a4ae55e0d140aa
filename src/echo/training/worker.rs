//! One thread's part of a training step: it synthesizes calls into its own replay buffer,
//! and computes the gradients of its part of the batch by truncated backpropagation through time.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::bptt::{Bptt, GruStates, Segment};
use super::call::Call;
use super::constants::CALL_BLOCKS;
use super::corpus::Corpus;
use super::example::Example;
use super::parameters;
use super::random::Random;

/// Truncation length of the gradient. The GRU states carry over from one segment to the next.
pub const SEGMENT_BLOCKS: usize = 70;
/// Mean number of training passes over an example. Synthesizing one costs as much as two passes.
const PASSES_PER_EXAMPLE: usize = 5;
/// Capacity of the replay buffer per sequence in the batch. An example occupies 11 MB.
const EXAMPLES_PER_SEQUENCE: usize = 5;
/// Probability that a sequence ends after 2 to 5 segments. This oversamples the start of a call, which is its most
/// difficult part.
const SHORT_SEQUENCE_PROBABILITY: f32 = 0.55;

/// One element of the batch.
struct Sequence {
    example: Arc<Example>,
    remaining_blocks: Range<usize>,
}

pub struct Worker {
    random: Random,
    /// The most recent examples, newest first.
    replay_buffer: VecDeque<Arc<Example>>,
    sequences: Vec<Sequence>,
    /// The GRU states of each sequence, before its first remaining block.
    states: Vec<GruStates>,
    blocks_since_synthesis: usize,
    bptt: Bptt,
    gradients: Vec<f32>,
}

impl Worker {
    pub fn new(batch_size: usize, seed: u64) -> Self {
        Self {
            random: Random::with_seed(seed),
            replay_buffer: VecDeque::new(),
            sequences: Vec::new(),
            states: vec![GruStates::default(); batch_size],
            blocks_since_synthesis: 0,
            bptt: Bptt::new(batch_size, SEGMENT_BLOCKS),
            gradients: vec![0.0; parameters::get_count()],
        }
    }

    /// The result of the last [`compute_gradients`](Self::compute_gradients), summed over its frames.
    pub fn gradients(&self) -> &[f32] {
        &self.gradients
    }

    /// Computes the gradients of the next segment of each sequence, and returns the summed loss.
    pub fn compute_gradients(&mut self, parameters: &[f32], corpus: &Corpus) -> f32 {
        self.synthesize_due_examples(corpus);
        self.gradients.fill(0.0);
        let segments: Vec<_> = self
            .sequences
            .iter()
            .map(|sequence| Segment {
                example: &sequence.example,
                first_block: sequence.remaining_blocks.start,
            })
            .collect();
        let loss = self.bptt.compute_gradients(
            parameters,
            &segments,
            &mut self.states,
            &mut self.gradients,
        );
        self.advance_sequences();
        loss
    }

    /// Fills the batch on the first step, and adds examples at the rate that [`PASSES_PER_EXAMPLE`] sets.
    fn synthesize_due_examples(&mut self, corpus: &Corpus) {
        let batch_size = self.states.len();
        while self.sequences.len() < batch_size {
            // The first sequences are staggered, so that they do not all end in the same step.
            let first_block = self.sequences.len() * SEGMENT_BLOCKS % CALL_BLOCKS;
            let example = self.synthesize_example(corpus);
            self.sequences.push(Sequence {
                example,
                remaining_blocks: first_block..CALL_BLOCKS,
            });
        }
        self.blocks_since_synthesis += batch_size * SEGMENT_BLOCKS;
        while self.blocks_since_synthesis >= PASSES_PER_EXAMPLE * CALL_BLOCKS {
            self.blocks_since_synthesis -= PASSES_PER_EXAMPLE * CALL_BLOCKS;
            self.synthesize_example(corpus);
        }
    }

    /// Adds a new example to the replay buffer, and returns it.
    fn synthesize_example(&mut self, corpus: &Corpus) -> Arc<Example> {
        let example = Arc::new(Example::new(&Call::synthesize(corpus, &mut self.random)));
        self.replay_buffer
            .truncate(EXAMPLES_PER_SEQUENCE * self.states.len());
        self.replay_buffer.push_front(example.clone());
        example
    }

    /// Advances each sequence by one segment, and replaces finished ones from the replay buffer.
    fn advance_sequences(&mut self) {
        for (sequence, states) in self.sequences.iter_mut().zip(&mut self.states) {
            sequence.remaining_blocks.start += SEGMENT_BLOCKS;
            if sequence.remaining_blocks.len() < SEGMENT_BLOCKS {
                let index = self.random.rng.usize(..self.replay_buffer.len());
                let block_count = if self.random.draw_bool(SHORT_SEQUENCE_PROBABILITY) {
                    self.random.rng.usize(2..6) * SEGMENT_BLOCKS
                } else {
                    CALL_BLOCKS
                };
                sequence.example = self.replay_buffer[index].clone();
                sequence.remaining_blocks = 0..block_count;
                *states = GruStates::default();
            }
        }
    }
}
