//! Stopping criteria, progress callbacks and the training report.

/// Stopping criteria. Training stops at the first one that is met. `None` selects the trainer's default.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Stop {
    /// Stop at this error or less, in the units of [`Report::errors`].
    pub error: Option<f64>,
    /// Stop when the Euclidean norm of the gradient, on the standardized data, is at most this.
    pub gradient: Option<f64>,
    /// The maximum number of epochs (passes over the examples).
    pub epochs: Option<usize>,
}

/// The criterion that ended training.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum StopReason {
    /// The method is direct, not iterative.
    #[default]
    Solved,
    /// The error reached [`Stop::error`].
    Error,
    /// The gradient norm reached [`Stop::gradient`].
    Gradient,
    /// The epoch count reached [`Stop::epochs`].
    Epochs,
    /// The error stopped decreasing.
    Plateau,
}

/// The learning curve and the diagnostics of one training run.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Report {
    /// The learning curve: the error at the start and after each epoch. It is the mean squared error in the squared
    /// unit of the targets, the cross-entropy in nats for a softmax output, or a Madaline's misclassification rate from
    /// 0 to 1.
    pub errors: Vec<f64>,
    /// The criterion that ended training.
    pub stopped_by: StopReason,
    /// The initial step size μ, if the method has one.
    pub step_size: Option<f64>,
    /// The number of restarts from new random weights.
    pub restarts: usize,
    /// The indices of the inputs that the pseudo-inverse found to be constant or linearly dependent.
    pub dependent_inputs: Vec<usize>,
}

impl Report {
    /// The number of epochs that the learning curve covers.
    pub fn epochs(&self) -> usize {
        self.errors.len().saturating_sub(1)
    }
}

/// The state after an epoch.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    /// The number of completed epochs.
    pub epoch: usize,
    /// The maximum number of epochs.
    pub epochs: usize,
    /// The current error, in the units of [`Report::errors`].
    pub error: f64,
}

/// Records the learning curve, and applies the [`Stop`] criteria.
pub(super) struct Monitor<'a> {
    stop: Stop,
    epochs: usize,
    errors: Vec<f64>,
    progress: &'a mut dyn FnMut(Progress),
}

impl<'a> Monitor<'a> {
    pub fn new(stop: Stop, default_epochs: usize, progress: &'a mut dyn FnMut(Progress)) -> Self {
        Self {
            stop,
            epochs: stop.epochs.unwrap_or(default_epochs),
            errors: Vec::new(),
            progress,
        }
    }

    /// Records the state at the start or after an epoch, and returns the criterion that it meets, if any.
    pub fn record(&mut self, error: f64, gradient_norm: f64) -> Option<StopReason> {
        let epoch = self.errors.len();
        self.errors.push(error);
        (self.progress)(Progress {
            epoch,
            epochs: self.epochs,
            error,
        });
        let is_met = |value, limit: Option<f64>| limit.is_some_and(|limit| value <= limit);
        [
            (is_met(error, self.stop.error), StopReason::Error),
            (
                is_met(gradient_norm, self.stop.gradient),
                StopReason::Gradient,
            ),
            (epoch >= self.epochs, StopReason::Epochs),
        ]
        .into_iter()
        .find_map(|(met, reason)| met.then_some(reason))
    }

    pub fn into_report(self, stopped_by: StopReason, step_size: Option<f64>) -> Report {
        Report {
            errors: self.errors,
            stopped_by,
            step_size,
            ..Report::default()
        }
    }
}
