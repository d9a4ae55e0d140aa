//! Widrow's adaptive antenna: one complex weight per element, adapted to reproduce a pilot signal.

use num_complex::Complex64;

use super::Array;
use crate::adapt::{Adaline, Rule};
use crate::metrics::ratio_db;
use crate::{Result, Weights};

/// A narrowband adaptive array. It steers to the source of a known pilot signal and nulls interferers, without
/// knowing any direction of arrival.
#[derive(Clone, Debug)]
pub struct Antenna {
    array: Array,
    adaline: Adaline<Complex64>,
}

impl Antenna {
    /// Creates an antenna from an `array` with positions in wavelengths. It adapts by RLS with a forgetting factor of
    /// 0.999, so a strong jammer does not slow convergence.
    pub fn new(array: Array) -> Result<Self> {
        Self::with_rule(
            array,
            Rule::Rls {
                forgetting: 0.999,
                regularization: None,
            },
        )
    }

    /// Like [`new`](Self::new), with the adaptation `rule`.
    pub fn with_rule(array: Array, rule: Rule) -> Result<Self> {
        Ok(Self {
            adaline: Adaline::new(array.sensor_count(), rule)?,
            array,
        })
    }

    /// Returns the a priori output for a `snapshot` (one sample per element), then adapts with `pilot` as the desired signal. It fails as
    /// [`Adaline::adapt`] does.
    #[doc(alias = "adapt")]
    pub fn learn(&mut self, snapshot: &[Complex64], pilot: Complex64) -> Result<Complex64> {
        self.adaline.adapt(snapshot, pilot)
    }

    /// The output for a `snapshot` (one sample per element), without adaptation.
    pub fn compute_output(&self, snapshot: &[Complex64]) -> Complex64 {
        self.adaline.output(snapshot)
    }

    /// The complex weight of each element, as one row.
    pub fn weights(&self) -> &Weights<Complex64> {
        self.adaline.weights()
    }

    /// The beam pattern: the gain in dB for a plane wave from the azimuth `degrees`.
    pub fn gain_db(&self, degrees: f64) -> f64 {
        ratio_db(
            self.compute_output(&self.array.steering(degrees, 1.0).collect::<Vec<_>>())
                .norm_sqr(),
            1.0,
        )
    }
}
