//! Minimum statistics of an energy, over intervals of 100 ms.

use crate::echo::block::INTERVAL_BLOCKS;
use crate::echo::level::NOISE_RISE_FACTOR;

#[derive(Default)]
pub struct NoiseFloor {
    /// The floor as of the last interval that was not digital silence.
    floor: Option<f32>,
    is_muted: bool,
    energy_sum: f32,
    block_count: u32,
}

impl NoiseFloor {
    /// Adds the `energy` of one block, and returns the noise energy per block.
    pub fn update(&mut self, energy: f32) -> f32 {
        self.energy_sum += energy;
        self.block_count += 1;
        let mean = self.energy_sum / self.block_count as f32;
        let minimum = self.floor.map_or(mean, |floor| floor.min(mean));
        let estimate = if self.is_muted { 0.0 } else { minimum };
        if self.block_count == INTERVAL_BLOCKS {
            // A mute shows nothing of the noise after it.
            self.is_muted = mean < 1e-10;
            if !self.is_muted {
                self.floor = Some(minimum * NOISE_RISE_FACTOR.powi(INTERVAL_BLOCKS as i32));
            }
            self.energy_sum = 0.0;
            self.block_count = 0;
        }
        estimate
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::echo::level::db_to_power;

    fn run_blocks(floor: &mut NoiseFloor, energy: f32, block_count: usize) -> f32 {
        (0..block_count).fold(0.0, |_, _| floor.update(energy))
    }

    #[test]
    fn falls_at_once_rises_by_4_db_per_second_and_survives_a_mute() {
        let floor = &mut NoiseFloor::default();
        run_blocks(floor, 100.0, 50);
        assert_eq!(run_blocks(floor, 1.0, 10), 1.0);
        assert_eq!(run_blocks(floor, 0.0, 50), 0.0);
        assert!((run_blocks(floor, 100.0, 100) - db_to_power(4.32)).abs() < 0.01);
    }
}
