//! A compact copy of the filters, from which the backward pass over a recording is initialized.

use bytemuck::{cast_slice, cast_slice_mut};

use crate::adapt::kalman::Path;
use crate::dsp::Fft;
use crate::echo::linear::filter::{PARTITION_COUNT, TAPER};
use crate::echo::linear::nonlinearity::Nonlinearity;
use crate::kernel::F32x16;

#[derive(Default)]
pub struct FilterSnapshot {
    /// For each partition of each filter: the modelled weights, then their covariance.
    vectors: Vec<F32x16>,
    covariance_floors: Vec<f32>,
    nonlinearity: Nonlinearity,
}

impl FilterSnapshot {
    /// Replaces the contents by `filters`, reusing the allocation.
    pub fn store<'a>(
        &mut self,
        filters: impl Iterator<Item = &'a Path>,
        nonlinearity: Nonlinearity,
    ) {
        self.vectors.clear();
        self.covariance_floors.clear();
        self.nonlinearity = nonlinearity;
        for path in filters {
            self.covariance_floors.extend(&path.covariance_floors);
            for partition in 0..path.filter.partitions() {
                let range = TAPER.get_vector_range(partition, path.output.len());
                self.vectors.extend(cast_slice::<_, F32x16>(
                    &path.filter.partition(partition)[range],
                ));
                self.vectors.extend(&path.covariance.row(partition)[range]);
            }
        }
    }

    pub fn nonlinearity(&self) -> Nonlinearity {
        self.nonlinearity
    }

    /// Restores `filters` in the order in which they were stored, with each partition time-reversed.
    pub fn load_reversed<'a>(&self, filters: impl Iterator<Item = &'a mut Path>, fft: &mut Fft) {
        let block_size = fft.block();
        let mut vectors = &self.vectors[..];
        let mut covariance_floors = &self.covariance_floors[..];
        for path in filters {
            read_filter(&mut vectors, &mut covariance_floors, path);
            for partition in 0..path.filter.partitions() {
                let weights = &mut path.filter.partition_mut(partition)
                    [TAPER.get_vector_range(partition, fft.width())];
                fft.inverse(weights)
                    .chunks_mut(block_size)
                    .for_each(<[f32]>::reverse);
                fft.transform(weights);
            }
        }
    }

    /// Returns the impulse response of the first filter, or nothing if there is none.
    pub fn compute_impulse_response(&self, fft: &mut Fft) -> Vec<f32> {
        if self.vectors.is_empty() {
            return Vec::new();
        }
        let mut path = Path::new(PARTITION_COUNT, fft);
        read_filter(
            &mut &self.vectors[..],
            &mut &self.covariance_floors[..],
            &mut path,
        );
        path.filter.taps(fft).as_slice().to_vec()
    }
}

/// Consumes one filter from the start of both slices.
fn read_filter(vectors: &mut &[F32x16], covariance_floors: &mut &[f32], path: &mut Path) {
    let partition_count = path.filter.partitions();
    path.covariance_floors.copy_from_slice(
        covariance_floors
            .split_off(..partition_count)
            .unwrap_or_default(),
    );
    for partition in 0..partition_count {
        let range = TAPER.get_vector_range(partition, path.output.len());
        let weights = cast_slice_mut(&mut path.filter.partition_mut(partition)[range]);
        for target in [weights, &mut path.covariance.row_mut(partition)[range]] {
            target.copy_from_slice(vectors.split_off(..target.len()).unwrap_or_default());
        }
    }
}
