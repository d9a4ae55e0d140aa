//! An integer-sample delay whose length can change
//! while a stream is being processed.

use std::collections::VecDeque;

pub struct VariableDelay {
    buffer: VecDeque<f32>,
}

impl VariableDelay {
    /// Starts with a delay of zero. No delay up to `max_delay_samples` causes a further allocation.
    pub fn new(max_delay_samples: usize) -> Self {
        Self {
            buffer: VecDeque::with_capacity(max_delay_samples),
        }
    }

    pub fn delay_samples(&self) -> usize {
        self.buffer.len()
    }

    /// Increasing the delay inserts zeros, and decreasing it drops the newest samples.
    pub fn set_delay(&mut self, delay_samples: usize) {
        self.buffer.resize(delay_samples, 0.0);
    }

    /// Delays `samples` in place.
    pub fn process(&mut self, samples: &mut [f32]) {
        for sample in samples {
            let Some(oldest) = self.buffer.pop_front() else {
                return;
            };
            self.buffer.push_back(std::mem::replace(sample, oldest));
        }
    }
}
