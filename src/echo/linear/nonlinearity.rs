//! The memoryless model of an overdriven loudspeaker, applied before the echo path filter:
//!
//! ```text
//! y = g·x + s·(a₁v + a₂v² + … + a₅v⁵)      v = x / √(s² + x²)
//! ```
//!
//! `v` stays within ±1, so the polynomial is bounded for any input.

use crate::kernel::vectorized;

pub const POLYNOMIAL_ORDER: usize = 5;

#[derive(Clone, Copy)]
pub struct Nonlinearity {
    /// `s`
    pub knee: f32,
    /// `g`
    pub gain: f32,
    /// `a`
    pub coefficients: [f32; POLYNOMIAL_ORDER],
}

impl Default for Nonlinearity {
    /// The identity.
    fn default() -> Self {
        Self {
            knee: 1e-5,
            gain: 1.0,
            coefficients: [0.0; POLYNOMIAL_ORDER],
        }
    }
}

impl Nonlinearity {
    pub fn apply(self, samples: &mut [f32]) {
        if self.coefficients == [0.0; POLYNOMIAL_ORDER] {
            return;
        }
        vectorized!(|_| for x in samples {
            let v = self.saturate(*x);
            let mut polynomial = 0.0;
            for coefficient in self.coefficients.iter().rev() {
                polynomial = (polynomial + coefficient) * v;
            }
            *x = self.gain * *x + self.knee * polynomial;
        })
    }

    /// Computes `v`.
    #[inline(always)]
    pub fn saturate(self, x: f32) -> f32 {
        x / (self.knee * self.knee + x * x).sqrt()
    }
}
