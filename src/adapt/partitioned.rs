//! A long FIR filter as partitions of one block each, applied by overlap-save:
//! `Y = Σₚ Wₚ·Xₚ`, where `Xₚ` is the spectrum of the two input blocks that ended `p` blocks ago.

use bytemuck::{cast_slice, cast_slice_mut};

use crate::Weights;
use crate::dsp::{Fft, copy_padded};
use crate::kernel::{Complex32x16, LANES};

/// The weights of a partitioned filter. A rule adapts them through [`partition_mut`](Self::partition_mut).
#[derive(Clone, Debug)]
pub struct PartitionedFir {
    /// One row per partition, holding its frequency response.
    weights: Weights,
}

impl PartitionedFir {
    /// Creates a filter of `partitions` blocks of zeros.
    pub fn new(partitions: usize, fft: &Fft) -> Self {
        Self {
            weights: Weights::zeros(partitions, fft.width() * 2 * LANES),
        }
    }

    /// Creates the filter whose impulse response is `taps`.
    pub fn from_taps(taps: &[f32], fft: &mut Fft) -> Self {
        let mut filter = Self::new(taps.len().div_ceil(fft.block()), fft);
        filter.set_taps(taps, fft);
        filter
    }

    /// Overwrites the partitions that the impulse response `taps` covers.
    pub fn set_taps(&mut self, taps: &[f32], fft: &mut Fft) {
        for (partition, taps) in taps.chunks(fft.block()).enumerate() {
            copy_padded(taps, 0, fft.samples());
            fft.transform(self.partition_mut(partition));
        }
    }

    /// Returns the impulse response, as one row.
    pub fn taps(&self, fft: &mut Fft) -> Weights {
        let block = fft.block();
        let mut taps = Weights::zeros(1, self.partitions() * block);
        for (partition, taps) in taps.as_mut_slice().chunks_mut(block).enumerate() {
            taps.copy_from_slice(&fft.inverse(self.partition(partition))[..block]);
        }
        taps
    }

    /// The filter's length in blocks.
    pub fn partitions(&self) -> usize {
        self.weights.rows()
    }

    /// The frequency response of one partition.
    #[inline(always)]
    pub fn partition(&self, partition: usize) -> &[Complex32x16] {
        cast_slice(self.weights.row(partition))
    }

    /// The frequency response of one partition, for writing.
    #[inline(always)]
    pub fn partition_mut(&mut self, partition: usize) -> &mut [Complex32x16] {
        cast_slice_mut(self.weights.row_mut(partition))
    }

    /// Zeroes every weight.
    pub fn clear(&mut self) {
        self.weights.as_mut_slice().fill(0.0);
    }
}
