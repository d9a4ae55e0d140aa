//! Non-causal analysis of a segment: where it holds near-end speech, and how much echo the main filter
//! leaves around those intervals.

use crate::echo::aec_state::interval::{HANGOVER_INTERVALS, Interval, has_near_end_speech};
use crate::echo::aec_state::near_end::NearEndDetector;
use crate::echo::block::INTERVAL_BLOCKS;
use crate::echo::recording::segment::SegmentFrame;

use crate::kernel::{F32x16, Load, vectorized};

/// Per interval and in each direction: a time constant of 3 s.
const LEAKAGE_FORGETTING_FACTOR: f32 = 0.97;

/// Sums of PSDs over an interval.
#[derive(Clone, Copy, Default)]
struct PsdSums {
    error: F32x16,
    echo: F32x16,
}

#[derive(Default)]
pub struct NearEndMap {
    vector_count: usize,
    intervals: Vec<Interval>,
    has_near_end: Vec<bool>,
    /// These two have one row per interval.
    sums: Vec<PsdSums>,
    leakage: Vec<F32x16>,
}

impl NearEndMap {
    pub fn analyze(&mut self, frames: &[SegmentFrame], has_post_filter: bool) {
        self.measure_intervals(frames);
        self.has_near_end = (0..self.intervals.len())
            .map(|index| self.is_near_end_nearby(index, has_post_filter))
            .collect();
        for ((sums, interval), &has_near_end) in self
            .sums
            .chunks_mut(self.vector_count)
            .zip(&self.intervals)
            .zip(&self.has_near_end)
        {
            if has_near_end || interval.is_unlocked {
                sums.fill(PsdSums::default());
            }
        }
        self.estimate_leakage();
    }

    /// Returns the main filter's residual echo power divided by the echo power in each bin, if the frame
    /// holds near-end speech.
    pub fn get_leakage(&self, frame_index: usize) -> Option<&[F32x16]> {
        let index = frame_index / INTERVAL_BLOCKS as usize;
        self.has_near_end[index]
            .then(|| &self.leakage[index * self.vector_count..][..self.vector_count])
    }

    fn measure_intervals(&mut self, frames: &[SegmentFrame]) {
        self.vector_count = frames[0].analysis.capture.len();
        let mut detector = NearEndDetector::new(self.vector_count);
        let frame_groups = frames.chunks(INTERVAL_BLOCKS as usize);
        self.intervals.clear();
        self.sums.clear();
        self.sums
            .resize(frame_groups.len() * self.vector_count, PsdSums::default());
        for (frames, sums) in frame_groups.zip(self.sums.chunks_mut(self.vector_count)) {
            let mut interval = Interval::default();
            for SegmentFrame { analysis, .. } in frames {
                let error = &analysis.linear.main_error;
                interval.add_frame(
                    analysis,
                    detector.update(&analysis.capture, error, analysis.state.noise_energy),
                );
                let terms = sums.iter_mut().zip(error.iter().zip(detector.echo_tail()));
                vectorized!(|simd| for (sums, (error, tail)) in terms {
                    sums.error =
                        (simd.load(&sums.error) + simd.load_complex(error).power()).store();
                    sums.echo = (simd.load(&sums.echo) + simd.load(tail)).store();
                });
            }
            self.intervals.push(interval);
        }
    }

    fn is_near_end_nearby(&self, index: usize, has_post_filter: bool) -> bool {
        let end = self.intervals.len().min(index + HANGOVER_INTERVALS + 1);
        let neighbors = &self.intervals[index.saturating_sub(HANGOVER_INTERVALS)..end];
        // Where the filter does not match, the unexplained energy may be echo, which is left to the post-filter.
        (!has_post_filter || !neighbors.iter().any(|interval| interval.is_mismatched))
            && has_near_end_speech(neighbors.iter().map(|interval| interval.unexplained_frames))
    }

    /// Smooths the sums in both directions of time, and takes their ratio.
    fn estimate_leakage(&mut self) {
        self.leakage.resize(self.sums.len(), F32x16::default());
        let stride = self.vector_count;
        let sums = &mut self.sums[..];
        let leakage = &mut self.leakage[..];
        vectorized!(|simd| {
            let forward = (stride..sums.len()).map(|index| (index - stride, index));
            let backward = (stride..sums.len())
                .rev()
                .map(|index| (index, index - stride));
            for (source, target) in forward.chain(backward) {
                sums[target] = PsdSums {
                    error: simd
                        .load(&sums[target].error)
                        .smooth(simd.load(&sums[source].error), LEAKAGE_FORGETTING_FACTOR)
                        .store(),
                    echo: simd
                        .load(&sums[target].echo)
                        .smooth(simd.load(&sums[source].echo), LEAKAGE_FORGETTING_FACTOR)
                        .store(),
                };
            }
            for (leakage, sums) in leakage.iter_mut().zip(&*sums) {
                *leakage = ((simd.load(&sums.error) + 1e-25) / (simd.load(&sums.echo) + 1e-25))
                    .min(simd.splat(1.0))
                    .store();
            }
        })
    }
}
