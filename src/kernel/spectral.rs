//! Element-wise operations on spectra, for frequency-domain convolution and correlation.
//! Each processes as many vectors as its shortest argument has.

use super::dispatch::vectorized;
use super::lanes::{Complex32x16, Load};

/// `sum += a·b`: convolution.
pub fn add_product(sum: &mut [Complex32x16], a: &[Complex32x16], b: &[Complex32x16]) {
    vectorized!(|simd| {
        for ((sum, a), b) in sum.iter_mut().zip(a).zip(b) {
            *sum = simd
                .load_complex(sum)
                .add_product(simd.load_complex(a), simd.load_complex(b))
                .store();
        }
    })
}

/// `sum += conj(a)·b`: correlation.
pub fn add_correlation(sum: &mut [Complex32x16], a: &[Complex32x16], b: &[Complex32x16]) {
    vectorized!(|simd| {
        for ((sum, a), b) in sum.iter_mut().zip(a).zip(b) {
            *sum = simd
                .load_complex(sum)
                .add_correlation(simd.load_complex(a), simd.load_complex(b))
                .store();
        }
    })
}

/// Applies the phase transform, so that bins well above `power_floor` have unit magnitude.
pub fn whiten(spectrum: &mut [Complex32x16], power_floor: f32) {
    vectorized!(|simd| for vector in spectrum {
        *vector = simd.load_complex(vector).whiten(power_floor).store();
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::lanes::LANES;

    fn generate_spectrum(rng: &mut fastrand::Rng) -> Vec<Complex32x16> {
        let mut spectrum = vec![Complex32x16::default(); 3];
        bytemuck::cast_slice_mut(&mut spectrum).fill_with(|| rng.f32() - 0.5);
        spectrum
    }

    #[test]
    fn products_match_scalar_complex_arithmetic() {
        let rng = &mut fastrand::Rng::with_seed(1);
        let initial = generate_spectrum(rng);
        let a = generate_spectrum(rng);
        let b = generate_spectrum(rng);
        let mut product = initial.clone();
        let mut correlation = initial.clone();
        add_product(&mut product, &a, &b);
        add_correlation(&mut correlation, &a, &b);
        for bin in 0..3 * LANES {
            let initial = Complex32x16::get(&initial, bin);
            let a = Complex32x16::get(&a, bin);
            let b = Complex32x16::get(&b, bin);
            assert!((Complex32x16::get(&product, bin) - (initial + a * b)).norm() < 1e-6);
            assert!(
                (Complex32x16::get(&correlation, bin) - (initial + a.conj() * b)).norm() < 1e-6
            );
        }
    }
}
