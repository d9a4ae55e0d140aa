//! Array geometry and far-field steering vectors.

use std::f64::consts::TAU;
use std::ops::Range;

use num_complex::Complex64;

use crate::{Error, Result};

const MAX_SENSORS: usize = 32;
/// An array is linear if no sensor is further from its axis than this ratio of its aperture.
const MAX_LINEAR_DEVIATION: f64 = 0.01;

/// The positions of 2 to 32 sensors: metres for microphones, and wavelengths for an antenna.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    /// `x` and `y` relative to the centroid. A plane wave in the x–y plane does not depend on `z`.
    positions: Vec<[f64; 2]>,
}

impl Array {
    /// Creates an array from `[x, y, z]` positions in channel order. Fails unless there are 2 to 32, all finite, and
    /// they differ in `x` or `y`.
    pub fn new(positions: &[[f64; 3]]) -> Result<Self> {
        let count = positions.len();
        check_sensor_count(count)?;
        if !positions
            .as_flattened()
            .iter()
            .all(|coordinate| coordinate.is_finite())
        {
            return Err(Error::Invalid(
                "a position in the array is not a finite number".into(),
            ));
        }
        let compute_centroid = |axis: usize| {
            positions.iter().map(|position| position[axis]).sum::<f64>() / count as f64
        };
        if positions
            .iter()
            .all(|position| position[..2] == positions[0][..2])
        {
            return Err(Error::Invalid(
                "the positions in the array must differ in x or y".into(),
            ));
        }
        Ok(Self {
            positions: positions
                .iter()
                .map(|[x, y, _]| [x - compute_centroid(0), y - compute_centroid(1)])
                .collect(),
        })
    }

    /// A uniform linear array of `count` sensors, `spacing` apart along the x axis.
    #[doc(alias = "ula")]
    pub fn line(count: usize, spacing: f64) -> Result<Self> {
        Self::from_fn(count, |index| [index * spacing, 0.0, 0.0])
    }

    /// A uniform circular array of `count` sensors, anticlockwise from the x axis.
    #[doc(alias = "uca")]
    pub fn circle(count: usize, radius: f64) -> Result<Self> {
        Self::from_fn(count, |index| {
            let (sin, cos) = (TAU * index / count as f64).sin_cos();
            [radius * cos, radius * sin, 0.0]
        })
    }

    fn from_fn(count: usize, position: impl Fn(f64) -> [f64; 3]) -> Result<Self> {
        check_sensor_count(count)?;
        Self::new(
            &(0..count)
                .map(|index| position(index as f64))
                .collect::<Vec<_>>(),
        )
    }

    /// The number of sensors.
    pub fn sensor_count(&self) -> usize {
        self.positions.len()
    }

    /// The distance from the centroid to the furthest sensor, in the unit of the positions.
    pub fn radius(&self) -> f64 {
        self.positions
            .iter()
            .map(|[x, y]| x.hypot(*y))
            .fold(0.0, f64::max)
    }

    /// The unambiguous azimuths in degrees: a range of 360, or of 180 for a linear array.
    pub fn directions(&self) -> Range<f64> {
        let radius = self.radius();
        let [x, y] = self
            .positions
            .iter()
            .copied()
            .find(|[x, y]| x.hypot(*y) == radius)
            .unwrap_or([1.0, 0.0]);
        let is_linear = self
            .positions
            .iter()
            .all(|[u, v]| (u * y - v * x).abs() <= 2.0 * MAX_LINEAR_DEVIATION * radius * radius);
        let axis = if x == 0.0 {
            -90.0
        } else {
            (y / x).atan().to_degrees() + 0.0
        };
        if is_linear {
            axis..axis + 180.0
        } else {
            0.0..360.0
        }
    }

    /// Maps `degrees` to the azimuth in [`directions`](Self::directions) that has the same steering vector.
    pub(super) fn wrap_azimuth(&self, degrees: f64) -> f64 {
        let range = self.directions();
        let offset_degrees = (degrees - range.start).rem_euclid(360.0);
        range.start
            + if range.start + offset_degrees > range.end {
                360.0 - offset_degrees
            } else {
                offset_degrees
            }
    }

    /// For a plane wave from the azimuth `degrees`, the distance by which each sensor is ahead of the centroid, in the
    /// unit of the positions.
    pub fn compute_path_differences(&self, degrees: f64) -> impl Iterator<Item = f64> {
        let (sin, cos) = degrees.to_radians().sin_cos();
        self.positions.iter().map(move |[x, y]| x * cos + y * sin)
    }

    /// The steering vector: each sensor's response to a unit plane wave from the azimuth `degrees`, relative to the
    /// centroid. `wavelength` is in the unit of the positions.
    #[doc(alias = "steering_vector")]
    pub fn steering(&self, degrees: f64, wavelength: f64) -> impl Iterator<Item = Complex64> {
        self.compute_path_differences(degrees)
            .map(move |path_difference| Complex64::cis(TAU * path_difference / wavelength))
    }
}

fn check_sensor_count(count: usize) -> Result<()> {
    if (2..=MAX_SENSORS).contains(&count) {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "an array needs 2 to {MAX_SENSORS} positions, not {count}"
    )))
}
