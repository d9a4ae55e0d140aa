//! The probability distributions that call synthesis draws from.
//! One seeded generator feeds all of them, so a call depends on the order of the draws.

use fastrand::Rng;

use super::constants::RATE;

pub struct Random {
    pub rng: Rng,
}

impl Random {
    pub fn with_seed(seed: u64) -> Self {
        Self {
            rng: Rng::with_seed(seed),
        }
    }

    pub fn draw_uniform(&mut self, min: f32, max: f32) -> f32 {
        min + (max - min) * self.rng.f32()
    }

    pub fn draw_log_uniform(&mut self, min: f32, max: f32) -> f32 {
        self.draw_uniform(min.ln(), max.ln()).exp()
    }

    /// Returns a linear amplitude gain whose level is uniform between `min_db` and `max_db`.
    pub fn draw_gain(&mut self, min_db: f32, max_db: f32) -> f32 {
        10_f32.powf(self.draw_uniform(min_db, max_db) / 20.0)
    }

    /// Returns `true` with the given `probability`.
    pub fn draw_bool(&mut self, probability: f32) -> bool {
        self.rng.f32() < probability
    }

    /// Returns −1 or 1 with equal probability.
    pub fn draw_sign(&mut self) -> f32 {
        self.draw_uniform(-1.0, 1.0).signum()
    }

    /// Returns the length in samples of a duration that is uniform between `min_s` and `max_s`.
    pub fn draw_length(&mut self, min_s: f32, max_s: f32) -> usize {
        (self.draw_uniform(min_s, max_s) * RATE as f32) as usize
    }

    pub fn choose_item<'a, T>(&mut self, items: &'a [T]) -> Option<&'a T> {
        self.rng.choice(items)
    }

    /// Returns approximately Gaussian white noise of unit power. Each sample is a sum of four uniform 16-bit values.
    pub fn generate_white_noise(&mut self, length: usize) -> Vec<f32> {
        const STANDARD_DEVIATION: f32 = 37837.0;
        let sum_words = |bits: u64| {
            (0..4)
                .map(|word| i32::from((bits >> (16 * word)) as i16))
                .sum::<i32>() as f32
        };
        (0..length)
            .map(|_| sum_words(self.rng.u64(..)) / STANDARD_DEVIATION)
            .collect()
    }

    /// Returns a piecewise linear signal through uniform values in [−1, 1] that are `knot_spacing` samples apart.
    pub fn generate_modulation(&mut self, length: usize, knot_spacing: usize) -> Vec<f32> {
        let knots: Vec<f32> = (0..length / knot_spacing + 2)
            .map(|_| self.draw_uniform(-1.0, 1.0))
            .collect();
        let mut modulation = Vec::with_capacity(length + knot_spacing);
        for &[start, end] in knots.array_windows() {
            let slope = (end - start) / knot_spacing as f32;
            modulation.extend((0..knot_spacing as i32).map(|n| start + slope * n as f32));
        }
        modulation.truncate(length);
        modulation
    }
}
