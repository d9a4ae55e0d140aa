//! Detects when the training loss stops decreasing.

/// The loss has reached a plateau if one window lowers it by less than this ratio plus `MIN_ABSOLUTE_DECREASE`.
const MIN_RELATIVE_DECREASE: f64 = 0.01;
const MIN_ABSOLUTE_DECREASE: f64 = 1e-6;

/// Compares the mean loss of consecutive windows of epochs.
pub(super) struct PlateauDetector {
    window_epochs: usize,
    losses: Vec<f64>,
    min_loss: f64,
}

impl PlateauDetector {
    pub fn new(window_epochs: usize) -> Self {
        Self {
            window_epochs,
            losses: Vec::new(),
            min_loss: f64::INFINITY,
        }
    }

    /// Adds an epoch's `loss`. Returns `true` at the end of a window whose mean is barely below the lowest earlier one.
    pub fn add_loss(&mut self, loss: f64) -> bool {
        self.losses.push(loss);
        if self.losses.len() < self.window_epochs {
            return false;
        }
        let mean = self.losses.drain(..).sum::<f64>() / self.window_epochs as f64;
        let min_loss = std::mem::replace(&mut self.min_loss, mean);
        self.min_loss = min_loss.min(mean);
        mean > min_loss * (1.0 - MIN_RELATIVE_DECREASE) - MIN_ABSOLUTE_DECREASE
    }
}
