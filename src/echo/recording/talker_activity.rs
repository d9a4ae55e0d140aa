//! Determines from the level ratio of two microphones in one room whose talker is active, whatever
//! their gains.

use crate::Result;
use crate::echo::level::db_to_power;
use crate::echo::recording::alignment::{ChunkEnergies, SECTION_BLOCKS, align_microphones};
use crate::echo::recording::track::Track;
use crate::metrics::ratio_db;

/// Two talkers spread the level ratio over at least this range.
const TWO_TALKER_SPREAD_DB: f64 = 16.0;
/// A chunk further below the mean speech power is noise or reverberation, whose ratio shows no talker.
const MIN_POWER_DB: f32 = -18.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ActiveTalker {
    /// Nobody, this microphone's talker, or a third.
    Unknown,
    /// The other microphone's talker dominates both microphones.
    Other,
    /// The other microphone's talker, with no sign of this microphone's.
    OtherAlone,
}

pub struct TalkerActivity {
    /// For each section, the delay of this microphone behind the other, in samples.
    delays: Vec<Option<f64>>,
    /// For each chunk of this microphone.
    talkers: Vec<ActiveTalker>,
}

impl TalkerActivity {
    pub fn measure(own: &dyn Track, other: &dyn Track, max_offset_s: f64) -> Result<Self> {
        let alignment = align_microphones(own, other, max_offset_s)?;
        Ok(Self {
            delays: alignment.delays,
            talkers: classify_chunks(&alignment.energies),
        })
    }

    pub fn chunk_count(&self) -> usize {
        self.talkers.len()
    }

    pub fn get_talker(&self, chunk_index: usize) -> ActiveTalker {
        self.talkers
            .get(chunk_index)
            .copied()
            .unwrap_or(ActiveTalker::Unknown)
    }

    /// Returns the delay at `block_index`, or the next one that is known.
    pub fn find_delay(&self, block_index: i64) -> Option<f64> {
        self.delays
            .iter()
            .skip((block_index / SECTION_BLOCKS) as usize)
            .find_map(|&delay| delay)
    }
}

fn classify_chunks(energies: &[ChunkEnergies]) -> Vec<ActiveTalker> {
    // Weighting by power makes speech count, and noise and reverberation hardly.
    let get_weight = |chunk: &ChunkEnergies| (chunk.own * chunk.other).sqrt();
    let get_ratio_db = |chunk: &ChunkEnergies| ratio_db(chunk.other, chunk.own);
    let mut sorted: Vec<_> = energies
        .iter()
        .filter(|chunk| get_weight(chunk) > 0.0)
        .collect();
    sorted.sort_by(|a, b| get_ratio_db(a).total_cmp(&get_ratio_db(b)));
    let weight_sum: f64 = energies.iter().map(get_weight).sum();
    let squared_weight_sum: f64 = energies.iter().map(|chunk| chunk.own * chunk.other).sum();
    let find_quantile_db = |fraction: f64| {
        let mut cumulative = 0.0;
        let chunk = sorted.iter().find(|chunk| {
            cumulative += get_weight(chunk);
            cumulative >= fraction * weight_sum
        });
        chunk.map_or(0.0, |chunk| get_ratio_db(chunk))
    };
    let low_db = find_quantile_db(0.02);
    let spread_db = find_quantile_db(0.98) - low_db;
    // With one talker, gain cannot be told from distance, so the gains are assumed to be equal.
    let get_threshold_db = |fraction: f64| {
        if spread_db < TWO_TALKER_SPREAD_DB {
            (low_db - 3.0).max(3.0)
        } else {
            low_db + fraction * spread_db
        }
    };
    let min_power =
        f64::from(db_to_power(MIN_POWER_DB)) * squared_weight_sum / weight_sum.max(1e-30);

    let previous_chunks = std::iter::once(ChunkEnergies::default()).chain(energies.iter().copied());
    let classify_chunk = |(chunk, previous): (&ChunkEnergies, ChunkEnergies)| {
        // The previous chunk counts too, because the own talker reverberates in both microphones.
        let own = 0.5 * (chunk.own + previous.own);
        let other = 0.5 * (chunk.other + previous.other);
        if ratio_db(other, own) <= get_threshold_db(2.0 / 3.0) || (own * other).sqrt() <= min_power
        {
            ActiveTalker::Unknown
        } else if ratio_db(chunk.other, chunk.own) > get_threshold_db(0.72) {
            ActiveTalker::OtherAlone
        } else {
            ActiveTalker::Other
        }
    };
    energies
        .iter()
        .zip(previous_chunks)
        .map(classify_chunk)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn classification_does_not_depend_on_microphone_gain() {
        for gain in [0.01, 1.0, 100.0] {
            let own_turn = [ChunkEnergies {
                own: gain,
                other: 0.01,
            }; 10];
            let other_turn = [ChunkEnergies {
                own: 0.01 * gain,
                other: 1.0,
            }; 10];
            let talkers = classify_chunks(&[own_turn, other_turn].concat());
            assert_eq!(talkers[..11], [ActiveTalker::Unknown; 11]);
            assert_eq!(talkers[11..], [ActiveTalker::OtherAlone; 9]);
        }
    }
}
