//! Detects lost capture audio from call timing alone, so it also works during render silence.
//!
//! During a capture stall, many render chunks arrive between two capture blocks. If the capture audio
//! was only late, the backlog then drains. If it was lost, the backlog persists.

use crate::echo::block::BLOCKS_PER_SECOND;

/// Variation of the backlog from thread scheduling and chunking.
const JITTER_BLOCKS: usize = 4;
/// Time for which a backlog must persist.
const PERSISTENCE_BLOCKS: usize = 12;

/// The render buffer's state at one capture block. All counts are samples.
#[derive(Clone, Copy)]
pub struct BufferLevel {
    /// Left after the previous block.
    pub backlog: usize,
    /// Written since the previous block.
    pub arrived: usize,
    pub max_chunk: usize,
    pub is_paused: bool,
}

#[derive(Default)]
pub struct StallDetector {
    burst: Option<Burst>,
}

/// A burst of render audio that may be a stall.
struct Burst {
    level_before: BufferLevel,
    max_chunk: usize,
    /// The excess backlog at an arrival after the burst.
    excess: Option<usize>,
    blocks_since_excess: usize,
}

impl StallDetector {
    /// Whether a burst is being evaluated.
    pub fn is_pending(&self) -> bool {
        self.burst.is_some()
    }

    /// Returns the number of lost capture samples, once a loss is confirmed.
    pub fn update(&mut self, level: BufferLevel, block_size: usize) -> Option<usize> {
        let jitter = JITTER_BLOCKS * block_size;
        let Some(burst) = &mut self.burst else {
            self.burst = (level.arrived > level.max_chunk + jitter).then_some(Burst {
                level_before: level,
                max_chunk: level.max_chunk,
                excess: None,
                blocks_since_excess: 0,
            });
            return None;
        };
        burst.max_chunk = burst.max_chunk.max(level.max_chunk);
        // A player that starts may fill its device buffer, which resembles a short stall.
        let margin = if burst.level_before.is_paused {
            BLOCKS_PER_SECOND * block_size
        } else {
            jitter
        };
        let excess = level.backlog.saturating_sub(burst.level_before.backlog);
        match burst.excess {
            _ if excess < burst.max_chunk + margin => self.burst = None,
            Some(_) if level.arrived == 0 || burst.blocks_since_excess < PERSISTENCE_BLOCKS => {
                burst.blocks_since_excess += 1;
            }
            Some(previous) if previous.abs_diff(excess) < jitter => {
                self.burst = None;
                return Some(excess);
            }
            _ if level.arrived > 0 => {
                burst.excess = Some(excess);
                burst.blocks_since_excess = 0;
            }
            _ => {}
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Simulates a burst of 8,000 samples, after which each block receives `arrived` samples.
    fn detect_loss(arrived: usize) -> Option<usize> {
        let mut detector = StallDetector::default();
        let mut level = BufferLevel {
            backlog: 0,
            arrived: 8000,
            max_chunk: 160,
            is_paused: false,
        };
        (0..100).find_map(|_| {
            let lost = detector.update(level, 160);
            level.backlog = (level.backlog + level.arrived).saturating_sub(160);
            level.arrived = arrived;
            lost
        })
    }

    #[test]
    fn persistent_backlog_is_a_loss_and_draining_backlog_is_not() {
        assert_eq!(detect_loss(160), Some(7840));
        assert_eq!(detect_loss(0), None);
    }
}
