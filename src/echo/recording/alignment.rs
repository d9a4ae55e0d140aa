//! Aligns two microphones in one room, section by section. The correlation of their level envelopes
//! proposes an offset, which GCC-PHAT verifies, so the cost hardly depends on the offset range.

use std::ops::Range;

use crate::Result;
use crate::echo::block::{count_blocks, get_block_size};
use crate::echo::delay::loopback::NearEndLoopback;
use crate::echo::recording::offset_search::{OffsetQuery, find_offset};
use crate::echo::recording::render_reader::RenderReader;
use crate::echo::recording::segment::CHUNK_BLOCKS;
use crate::echo::recording::track::Track;
use crate::kernel::level::energy;
use crate::kernel::vector::dot;

/// The tracks are aligned once per section, in which they drift by at most the second number of blocks.
pub const SECTION_BLOCKS: i64 = 3000;
const MAX_DRIFT_BLOCKS: i64 = 10;

/// The energy of one chunk in each microphone.
#[derive(Clone, Copy, Default)]
pub struct ChunkEnergies {
    pub own: f64,
    pub other: f64,
}

pub struct Alignment {
    /// For each section, the delay of the own microphone behind the other, in samples.
    pub delays: Vec<Option<f64>>,
    /// For each chunk of the own microphone. They are zero in sections without a delay.
    pub energies: Vec<ChunkEnergies>,
}

pub fn align_microphones(
    own: &dyn Track,
    other: &dyn Track,
    max_offset_s: f64,
) -> Result<Alignment> {
    let block_size = get_block_size(own.rate());
    let max_offset_blocks = count_blocks(max_offset_s, own.rate());
    let mut other_reader = RenderReader::new(other, own.rate());
    let own_energies = measure_block_energies(&mut RenderReader::new(own, own.rate()), block_size)?;
    let other_energies = measure_block_energies(&mut other_reader, block_size)?;
    let own_envelope = compute_onset_envelope(&own_energies);
    let other_envelope = compute_onset_envelope(&other_energies);

    let mut alignment = Alignment {
        delays: Vec::new(),
        energies: Vec::new(),
    };
    let mut previous_blocks = 0;
    for (index, section) in own_envelope.chunks(SECTION_BLOCKS as usize).enumerate() {
        let blocks =
            index as i64 * SECTION_BLOCKS..index as i64 * SECTION_BLOCKS + section.len() as i64;
        let mut verify_delay = |center_blocks| {
            let query = OffsetQuery {
                channel: 0,
                blocks: blocks.clone(),
                center_blocks,
                radius_blocks: MAX_DRIFT_BLOCKS,
                causal_delays: f64::MIN..f64::MAX,
                ambiguous_delay_blocks: Range::default(),
            };
            find_offset(
                own,
                &mut other_reader,
                &mut NearEndLoopback::default(),
                query,
            )
            .transpose()
        };
        let delay = verify_delay(previous_blocks).or_else(|| {
            let delays =
                previous_blocks - max_offset_blocks..previous_blocks + max_offset_blocks + 1;
            find_envelope_delay(section, blocks.start, &other_envelope, delays)
                .and_then(verify_delay)
        });
        let delay = delay.transpose()?;
        alignment.delays.push(delay);
        previous_blocks = delay.map_or(previous_blocks, |delay| {
            (delay / block_size as f64).round() as i64
        });
        let measure_chunk = |start| match delay {
            Some(_) => ChunkEnergies {
                own: sum_chunk(&own_energies, start),
                other: sum_chunk(&other_energies, start - previous_blocks),
            },
            None => ChunkEnergies::default(),
        };
        alignment
            .energies
            .extend(blocks.step_by(CHUNK_BLOCKS).map(measure_chunk));
    }
    Ok(alignment)
}

fn measure_block_energies(reader: &mut RenderReader, block_size: usize) -> Result<Vec<f32>> {
    let block_count = reader.frame_count() as usize / block_size;
    let mut energies = Vec::with_capacity(block_count + CHUNK_BLOCKS);
    let mut samples = Vec::new();
    while energies.len() < block_count {
        reader.read_downmix(
            (energies.len() * block_size) as i64,
            CHUNK_BLOCKS * block_size,
            &mut samples,
        )?;
        energies.extend(samples.chunks(block_size).map(energy));
    }
    energies.truncate(block_count);
    Ok(energies)
}

/// Returns the relative change of energy over two blocks, in [−1, 1]. It does not depend on the gain.
fn compute_onset_envelope(energies: &[f32]) -> Vec<f32> {
    let earlier = energies.iter().take(2).chain(energies);
    energies
        .iter()
        .zip(earlier)
        .map(|(now, earlier)| (now - earlier) / (now + earlier + 1e-20))
        .collect()
}

/// Returns the one of `delays`, in blocks, at which `section` of one envelope correlates best with `other`.
fn find_envelope_delay(
    section: &[f32],
    start: i64,
    other: &[f32],
    delays: Range<i64>,
) -> Option<i64> {
    let correlate_at = |delay: i64| {
        let skipped = (delay - start).clamp(0, section.len() as i64) as usize;
        dot(
            &section[skipped..],
            &other[(start - delay).clamp(0, other.len() as i64) as usize..],
        )
    };
    let overlapping_delays =
        delays.start.max(start - other.len() as i64)..delays.end.min(start + section.len() as i64);
    let scores = overlapping_delays.map(|delay| (delay, correlate_at(delay)));
    scores
        .max_by(|(_, a), (_, b)| a.total_cmp(b))
        .map(|(delay, _)| delay)
}

/// Returns the energy of the chunk that starts at block `start`, with silence outside the track.
fn sum_chunk(energies: &[f32], start: i64) -> f64 {
    let blocks = (start..start + CHUNK_BLOCKS as i64)
        .filter_map(|index| energies.get(usize::try_from(index).ok()?));
    blocks.copied().map(f64::from).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::echo::test_signals::generate_noise;

    #[test]
    fn envelope_peak_gives_delay_of_either_sign() {
        let envelope = generate_noise(9000, 1);
        for delay in [-4000, 700] {
            let section = &envelope[(1000 - delay) as usize..][..3000];
            assert_eq!(
                find_envelope_delay(section, 1000, &envelope, -6000..6001),
                Some(delay)
            );
        }
    }
}
