//! Trains the residual echo suppressor. Calls are synthesized from a [`Corpus`] and processed by the same linear
//! stages as in inference; the target is the capture signal without echo.

mod bptt;
mod call;
mod codec;
mod constants;
mod corpus;
mod echo_path;
mod effects;
mod envelope_loss;
mod example;
mod loss;
mod non_speech;
mod optimizer;
mod parameters;
mod random;
mod sources;
mod spectral_effects;
mod worker;

use std::num::NonZero;
use std::thread;

pub use constants::RATE;
pub use corpus::Corpus;
use worker::{SEGMENT_BLOCKS, Worker};

use crate::echo::suppress::model::BUILT_IN_WEIGHTS;
use crate::kernel::level::energy;
use crate::kernel::vector::add_scaled;
use crate::train::Adam;
use crate::weights::file::{Precision, WeightFile};
use crate::{Error, Result};

/// Length of the linear warm-up of the learning rate.
const WARMUP_STEPS: f32 = 100.0;
/// Final fraction of the run over which the learning rate decays linearly to zero.
const DECAY_FRACTION: f32 = 0.7;
/// Gradient clipping threshold, relative to the mean gradient norm. It limits the effect of an outlier call.
const MAX_GRADIENT_NORM_RATIO: f32 = 2.0;

/// The hyperparameters of a training run.
#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    /// Total number of optimizer steps.
    pub steps: u64,
    /// Batch size: each step uses 0.7 s of this number of calls, distributed over the cores.
    #[doc(alias = "batch_size")]
    pub calls: NonZero<usize>,
    /// Peak learning rate, in (0, 0.1].
    pub learning_rate: f32,
    /// Random seed of the initial weights and of call synthesis.
    pub seed: u64,
}

/// A training run.
pub struct Trainer {
    corpus: Corpus,
    schedule: Schedule,
    parameters: Vec<f32>,
    adam: Adam,
    mean_gradient_norm: f32,
    workers: Vec<Worker>,
}

impl Trainer {
    /// Creates a run with randomly initialized weights.
    pub fn new(mut corpus: Corpus, schedule: Schedule) -> Result<Self> {
        for signals in [
            &mut corpus.speech,
            &mut corpus.rooms,
            &mut corpus.noise,
            &mut corpus.music,
        ] {
            signals.retain(|signal| energy(signal).is_normal());
            signals
                .iter_mut()
                .for_each(|signal| effects::set_level(signal, 1.0));
        }
        if corpus.speech.is_empty() {
            return Err(Error::Invalid(
                "the training corpus contains no speech".into(),
            ));
        }
        if !(schedule.learning_rate > 0.0 && schedule.learning_rate <= 0.1) {
            return Err(Error::Invalid(format!(
                "the learning rate is {}, expected a value in (0, 0.1]",
                schedule.learning_rate
            )));
        }
        let parameters =
            parameters::initialize_randomly(&mut fastrand::Rng::with_seed(schedule.seed));
        let adam = Adam {
            beta1: 0.95,
            beta2: 0.99,
            weight_decay: 0.03,
            ..Adam::new(parameters.len(), 0.0)
        };
        Ok(Self {
            corpus,
            schedule,
            parameters,
            adam,
            mean_gradient_norm: f32::INFINITY,
            workers: Vec::new(),
        })
    }

    /// Loads the weights of `model` for fine-tuning, or those of the built-in model if it is `None`.
    pub fn start_from(&mut self, model: Option<&WeightFile>) -> Result<()> {
        self.parameters = load_parameters(model)?;
        Ok(())
    }

    /// Interpolates the weights with those of `model`, the starting point of fine-tuning: a `fraction` of 0 changes
    /// nothing, and 1 restores `model`. Weight averaging reduces catastrophic forgetting. The voice activity detector
    /// is excluded, because `model` may not have one.
    #[doc(alias = "interpolate_weights")]
    pub fn move_back_to(&mut self, model: Option<&WeightFile>, fraction: f32) -> Result<()> {
        let initial_parameters = load_parameters(model)?;
        let vad_start = parameters::get_layout().vad.start;
        for (weight, initial) in self.parameters[..vad_start]
            .iter_mut()
            .zip(initial_parameters)
        {
            *weight += fraction * (initial - *weight);
        }
        Ok(())
    }

    /// Resumes from a [`checkpoint`](Self::checkpoint), with newly synthesized calls.
    pub fn resume(&mut self, checkpoint: &WeightFile) -> Result<()> {
        self.start_from(Some(checkpoint))?;
        self.adam.moments =
            checkpoint.read_array_with_shape("moments", 2, self.parameters.len())?;
        self.adam.steps = checkpoint.parse_text("steps")?;
        Ok(())
    }

    /// The number of completed steps.
    pub fn steps(&self) -> u64 {
        self.adam.steps
    }

    /// Runs one optimizer step on all cores, and returns the mean loss per frame.
    pub fn step(&mut self) -> f32 {
        if self.workers.is_empty() {
            self.create_workers();
        }
        let mut losses = vec![0.0; self.workers.len()];
        thread::scope(|scope| {
            for (worker, loss) in self.workers.iter_mut().zip(&mut losses) {
                scope.spawn(|| *loss = worker.compute_gradients(&self.parameters, &self.corpus));
            }
        });
        let frame_count = (self.schedule.calls.get() * SEGMENT_BLOCKS) as f32;
        let mut gradients = vec![0.0; self.parameters.len()];
        for worker in &self.workers {
            add_scaled(&mut gradients, 1.0 / frame_count, worker.gradients());
        }
        self.clip_gradients(&mut gradients);
        self.adam.learning_rate = self.compute_learning_rate();
        optimizer::update_parameters(&mut self.adam, &mut self.parameters, &gradients);
        losses.iter().sum::<f32>() / frame_count
    }

    /// Clips the norm of `gradients` and updates its moving average. Zeroes `gradients` if the norm is not a normal
    /// number.
    fn clip_gradients(&mut self, gradients: &mut [f32]) {
        let norm = energy(gradients).sqrt();
        if !norm.is_normal() {
            gradients.fill(0.0);
            return;
        }
        let clipped_norm = norm.min(MAX_GRADIENT_NORM_RATIO * self.mean_gradient_norm);
        self.mean_gradient_norm =
            0.95 * self.mean_gradient_norm.min(2.0 * norm) + 0.05 * clipped_norm;
        for gradient in gradients {
            *gradient *= clipped_norm / norm;
        }
    }

    /// Evaluates the trapezoidal schedule (warm-up, constant, linear decay) at the current step.
    fn compute_learning_rate(&self) -> f32 {
        let step = self.steps() as f32;
        let warmup_factor = (step + 1.0) / WARMUP_STEPS;
        let decay_factor = (1.0 - step / self.schedule.steps as f32) / DECAY_FRACTION;
        self.schedule.learning_rate * warmup_factor.min(decay_factor).clamp(0.0, 1.0)
    }

    /// Divides the batch among one worker per core.
    fn create_workers(&mut self) {
        let batch_size = self.schedule.calls.get();
        let thread_count = thread::available_parallelism()
            .map_or(1, NonZero::get)
            .min(batch_size);
        let mut rng = fastrand::Rng::with_seed(self.schedule.seed ^ self.steps().rotate_left(32));
        self.workers = (0..thread_count)
            .map(|index| Worker::new((batch_size + index) / thread_count, rng.u64(..)))
            .collect();
    }

    /// Returns the current model, in the format that [`Model::load`](super::Model::load) reads.
    pub fn model(&self) -> Result<WeightFile<'static>> {
        parameters::to_file(&self.parameters, Precision::F16)
    }

    /// Returns the current model in full precision, with the optimizer state.
    pub fn checkpoint(&self) -> Result<WeightFile<'static>> {
        let mut file = parameters::to_file(&self.parameters, Precision::F32)?;
        file.insert("moments", &self.adam.moments)?;
        file.set_text("steps", self.steps());
        Ok(file)
    }
}

/// Returns the parameters of `model`, or those of the built-in model if it is `None`.
fn load_parameters(model: Option<&WeightFile>) -> Result<Vec<f32>> {
    match model {
        Some(model) => parameters::from_file(model),
        None => parameters::from_file(&WeightFile::from_bytes(BUILT_IN_WEIGHTS)?),
    }
}
