//! The real FFT between samples and the [`Complex32x16`] layout of the kernels,
//! and the steps of overlap-save convolution, in which a transform spans two blocks.

use std::array::from_fn;
use std::collections::BTreeMap;
use std::f64::consts::PI;
use std::sync::{Arc, Mutex, PoisonError};

use aligned_vec::{AVec, avec};
use bytemuck::cast_slice_mut;
use num_complex::{Complex32, Complex64};
use rustfft::FftPlanner;

use crate::kernel::{self, Complex32x16, F32x16, LANES, Load, vectorized};

/// Plans for blocks up to this length are cached, so that all streams of a process share them in the CPU cache.
const MAX_CACHED_BLOCK_SAMPLES: usize = 4096;

/// The read-only data that all transforms of one length share.
struct Plan {
    forward: Arc<dyn rustfft::Fft<f32>>,
    inverse: Arc<dyn rustfft::Fft<f32>>,
    /// The factors `a[k]`; see [`Fft`].
    twiddles: Vec<Complex32x16>,
    /// Mask of the last vector of a spectrum: 1 in the lanes that hold bins, otherwise 0.
    last_vector_mask: F32x16,
}

impl Plan {
    fn get_or_create(block: usize) -> Arc<Self> {
        static PLANS: Mutex<BTreeMap<usize, Arc<Plan>>> = Mutex::new(BTreeMap::new());
        if block > MAX_CACHED_BLOCK_SAMPLES {
            return Self::new(block).into();
        }
        let mut plans = PLANS.lock().unwrap_or_else(PoisonError::into_inner);
        plans
            .entry(block)
            .or_insert_with(|| Self::new(block).into())
            .clone()
    }

    fn new(block: usize) -> Self {
        let compute_phasor = |bin: usize| Complex64::cis(-PI * bin as f64 / block as f64);
        let lane_phasors: [_; LANES] = from_fn(compute_phasor);
        let compute_twiddles = |vector: usize| {
            let first_phasor = compute_phasor(vector * LANES);
            let phasors = lane_phasors.map(|lane_phasor| first_phasor * lane_phasor);
            Complex32x16 {
                re: F32x16(phasors.map(|phasor| (0.5 + 0.5 * phasor.im) as f32)),
                im: F32x16(phasors.map(|phasor| (-0.5 * phasor.re) as f32)),
            }
        };
        let mut planner = FftPlanner::new();
        Self {
            forward: planner.plan_fft_forward(block),
            inverse: planner.plan_fft_inverse(block),
            twiddles: (0..Fft::count_vectors(block))
                .map(compute_twiddles)
                .collect(),
            last_vector_mask: F32x16(from_fn(|lane| f32::from(lane <= block % LANES))),
        }
    }
}

/// A planned transform of two blocks, with its buffers. It never allocates or locks after construction.
///
/// A spectrum is [`width`](Self::width) vectors long; lanes past the last bin are zero.
///
/// rustfft transforms the even and odd samples as one complex signal Z. With a block length of B, the spectrum of the
/// real signal is `X[k] = M + a[k]·(Z[k] − M)`, where `M = conj(Z[B − k])` and `a[k] = ½(1 − j·e^(−jπk/B))`.
/// Computing that step with SIMD, directly into [`Complex32x16`], halves the cost of a transform.
#[derive(Clone)]
pub struct Fft {
    plan: Arc<Plan>,
    samples: AVec<f32>,
    /// Z, with one vector of padding at each end.
    packed: AVec<Complex32>,
    /// The real parts of a spectrum, contiguous after one vector of padding.
    real_parts: Vec<F32x16>,
    /// The imaginary parts, in the layout of `real_parts`.
    imaginary_parts: Vec<F32x16>,
    scratch: AVec<Complex32>,
}

impl Fft {
    /// Plans a transform of `2 × block` samples. `block` must not be zero.
    pub fn new(block: usize) -> Self {
        kernel::arch();
        let plan = Plan::get_or_create(block);
        let width = Self::count_vectors(block);
        let scratch_length = plan
            .forward
            .get_outofplace_scratch_len()
            .max(plan.inverse.get_outofplace_scratch_len());
        Self {
            samples: avec![0.0; 2 * block],
            packed: avec![Complex32::ZERO; (width + 1) * LANES],
            real_parts: vec![F32x16::default(); width + 1],
            imaginary_parts: vec![F32x16::default(); width + 1],
            scratch: avec![Complex32::ZERO; scratch_length],
            plan,
        }
    }

    /// Returns the [`width`](Self::width) for a block length of `block` samples.
    pub fn count_vectors(block: usize) -> usize {
        (block + 1).div_ceil(LANES)
    }

    /// The block length in samples: half the FFT length.
    pub fn block(&self) -> usize {
        self.samples.len() / 2
    }

    /// The length of a spectrum, in vectors.
    pub fn width(&self) -> usize {
        self.plan.twiddles.len()
    }

    /// Allocates a spectrum of zeros.
    pub fn create_spectrum(&self) -> Vec<Complex32x16> {
        vec![Complex32x16::default(); self.width()]
    }

    /// The two blocks of samples that [`transform`](Self::transform) reads, and that
    /// [`inverse`](Self::inverse) wrote.
    pub fn samples(&mut self) -> &mut [f32] {
        &mut self.samples
    }

    /// Transforms [`samples`](Self::samples), overwriting them. A short `spectrum` receives the lowest bins.
    pub fn transform(&mut self, spectrum: &mut [Complex32x16]) {
        let block = self.block();
        let samples = cast_slice_mut(&mut self.samples);
        let z = &mut self.packed[LANES..][..block];
        self.plan
            .forward
            .process_outofplace_with_scratch(samples, z, &mut self.scratch);
        self.packed[LANES + block] = self.packed[LANES];

        let packed = &self.packed[..];
        let twiddles = &self.plan.twiddles[..];
        let last_vector_mask = &self.plan.last_vector_mask;
        vectorized!(|simd| {
            let ascending = packed[LANES..].as_chunks().0;
            let descending = packed[..=LANES + block].as_rchunks().1;
            let pairs = ascending.iter().zip(descending.iter().rev());
            for ((output, a), (ascending, descending)) in
                spectrum.iter_mut().zip(twiddles).zip(pairs)
            {
                let z = simd.load_interleaved(ascending);
                let mirror = simd.load_interleaved(descending).reversed().conj();
                *output = mirror.add_product(simd.load_complex(a), z - mirror).store();
            }
            if let Some(last) = spectrum.get_mut(twiddles.len() - 1) {
                *last = (simd.load_complex(last) * simd.load(last_vector_mask)).store();
            }
        })
    }

    /// Transforms two blocks of samples.
    pub fn forward(&mut self, samples: &[f32], spectrum: &mut [Complex32x16]) {
        self.samples.copy_from_slice(samples);
        self.transform(spectrum);
    }

    /// Transforms a block of zeros followed by `block`, as overlap-save does with an error.
    pub fn forward_padded(&mut self, block: &[f32], spectrum: &mut [Complex32x16]) {
        let (zeros, second_block) = self.samples.split_at_mut(block.len());
        zeros.fill(0.0);
        second_block.copy_from_slice(block);
        self.transform(spectrum);
    }

    /// Returns the two blocks of samples whose transform is `spectrum`. Missing bins count as zero.
    pub fn inverse(&mut self, spectrum: &[Complex32x16]) -> &mut [f32] {
        let block = self.block();
        let scale = 1.0 / block as f32;
        let re = &mut self.real_parts[..];
        let im = &mut self.imaginary_parts[..];
        let packed = &mut self.packed[LANES..];
        let twiddles = &self.plan.twiddles[..];
        vectorized!(|simd| {
            let mut vectors = re[1..].iter_mut().zip(&mut im[1..]);
            for (bins, (re, im)) in spectrum.iter().zip(&mut vectors) {
                let bins = simd.load_complex(bins) * scale;
                *re = bins.re.store();
                *im = bins.im.store();
            }
            for (re, im) in vectors {
                *re = F32x16::default();
                *im = F32x16::default();
            }
            let re = cast_slice_mut::<_, f32>(re);
            let im = cast_slice_mut::<_, f32>(im);
            // The DC and Nyquist bins of a real signal are real.
            im[LANES] = 0.0;
            im[LANES + block] = 0.0;
            let ascending = re[LANES..]
                .as_chunks()
                .0
                .iter()
                .zip(im[LANES..].as_chunks().0);
            let re = re[..=LANES + block].as_rchunks().1;
            let im = im[..=LANES + block].as_rchunks().1;
            let pairs = ascending.zip(re.iter().rev().zip(im.iter().rev()));
            for ((output, a), (ascending, descending)) in
                packed.as_chunks_mut().0.iter_mut().zip(twiddles).zip(pairs)
            {
                let x = simd.load_complex(&Complex32x16 {
                    re: F32x16(*ascending.0),
                    im: F32x16(*ascending.1),
                });
                let mirror = simd
                    .load_complex(&Complex32x16 {
                        re: F32x16(*descending.0),
                        im: F32x16(*descending.1),
                    })
                    .reversed();
                // Z[k] = M + conj(a[k])·(X[k] − M), where now M = conj(X[B − k]).
                *output = mirror
                    .conj()
                    .add_correlation(simd.load_complex(a), x - mirror.conj())
                    .interleaved();
            }
        });
        let z = &mut self.packed[LANES..][..block];
        let samples = cast_slice_mut(&mut self.samples);
        self.plan
            .inverse
            .process_outofplace_with_scratch(z, samples, &mut self.scratch);
        &mut self.samples
    }

    /// The gradient constraint: truncates the impulse response of `partition` to one block, to avoid circular aliasing.
    pub fn constrain(&mut self, partition: &mut [Complex32x16]) {
        let block = self.block();
        self.inverse(partition)[block..].fill(0.0);
        self.transform(partition);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn forward_matches_direct_dft_and_inverse_restores_samples() {
        let mut rng = fastrand::Rng::with_seed(3);
        for block in [1, 8, 15, 80, 110, 160, 441] {
            let mut fft = Fft::new(block);
            let samples: Vec<f32> = (0..2 * block).map(|_| rng.f32() - 0.5).collect();
            let mut spectrum = fft.create_spectrum();
            fft.forward(&samples, &mut spectrum);
            for k in 0..=block {
                let compute_phase = |n: usize| {
                    -std::f32::consts::PI * ((k * n) % (2 * block)) as f32 / block as f32
                };
                let expected: Complex32 = samples
                    .iter()
                    .enumerate()
                    .map(|(n, &x)| Complex32::from_polar(x, compute_phase(n)))
                    .sum();
                assert!((Complex32x16::get(&spectrum, k) - expected).norm() < 1e-3);
            }
            assert!(
                fft.inverse(&spectrum)
                    .iter()
                    .zip(&samples)
                    .all(|(a, b)| (a - b).abs() < 1e-5)
            );
        }
    }
}
