//! The bounded state that a report keeps of a recording: its level over time, and the excerpt that changed most.

use std::ops::Range;

pub const EXCERPT_S: usize = 20;
/// Levels are measured ten times a second at first, and merged in pairs whenever their count reaches this limit.
const MAX_LEVELS: usize = 1000;

/// Every pair of values is the capture signal and then the output.
#[derive(Default)]
pub struct Summary {
    rate: usize,
    frames: usize,
    frames_per_level: usize,
    energies: Vec<[f64; 2]>,
    pub excerpt: [Vec<f32>; 2],
    excerpt_start: usize,
    excerpt_removed_energy: f64,
    candidate: [Vec<f32>; 2],
}

impl Summary {
    pub fn new(rate: u32) -> Self {
        Self {
            rate: rate as usize,
            frames_per_level: rate as usize / 10,
            ..Self::default()
        }
    }

    pub fn add(&mut self, samples: [f32; 2]) {
        if self.frames == self.energies.len() * self.frames_per_level {
            if self.energies.len() == MAX_LEVELS {
                let merge = |pair: &[[f64; 2]]| [pair[0][0] + pair[1][0], pair[0][1] + pair[1][1]];
                self.energies = self.energies.chunks(2).map(merge).collect();
                self.frames_per_level *= 2;
            }
            self.energies.push([0.0; 2]);
        }
        let level = self.energies.len() - 1;
        for (signal_index, sample) in samples.into_iter().enumerate() {
            let sample = if sample.is_finite() { sample } else { 0.0 };
            self.energies[level][signal_index] += f64::from(sample).powi(2);
            self.candidate[signal_index].push(sample);
        }
        self.frames += 1;
        if self.candidate[0].len() == EXCERPT_S * self.rate {
            self.finish();
        }
    }

    /// Makes the current candidate the excerpt if more energy was removed from it.
    pub fn finish(&mut self) {
        let [before, after] = &self.candidate;
        let removed = before
            .iter()
            .zip(after)
            .map(|(before, after)| f64::from(before - after).powi(2))
            .sum();
        if removed > self.excerpt_removed_energy || self.excerpt[0].is_empty() {
            self.excerpt_start = self.frames - before.len();
            self.excerpt_removed_energy = removed;
            std::mem::swap(&mut self.excerpt, &mut self.candidate);
        }
        self.candidate.iter_mut().for_each(Vec::clear);
    }

    pub fn duration_s(&self) -> f64 {
        self.frames_to_seconds(self.frames)
    }

    pub fn excerpt_s(&self) -> Range<f64> {
        self.frames_to_seconds(self.excerpt_start)
            ..self.frames_to_seconds(self.excerpt_start + self.excerpt[0].len())
    }

    /// The time and the two mean squares of each level.
    pub fn powers(&self) -> impl Iterator<Item = (f64, [f64; 2])> {
        self.energies.iter().enumerate().map(|(index, energies)| {
            let start = index * self.frames_per_level;
            let frames = self.frames_per_level.min(self.frames - start);
            (
                self.frames_to_seconds(start + frames / 2),
                energies.map(|energy| energy / frames as f64),
            )
        })
    }

    fn frames_to_seconds(&self, frames: usize) -> f64 {
        frames as f64 / self.rate as f64
    }
}
