//! The frame timing and the steering vectors that DOA estimation and the MVDR weights share.

use num_complex::Complex64;

use super::array::Array;
use crate::kernel::{Complex32x16, LANES};

/// The STFT hop, which is half a frame. A frame must span a source's early reflections to null them with it.
pub const HOP_S: f64 = 0.032;
pub const SPEED_OF_SOUND_M_PER_S: f64 = 343.0;

/// An array and the bin spacing of its spectra.
#[derive(Clone)]
pub struct Geometry {
    pub array: Array,
    pub bin_hz: f64,
}

impl Geometry {
    /// Writes the steering vectors of the lowest bins for the azimuth `degrees`. Like all multichannel spectra in this
    /// module, they are stored in groups of 16 bins, with one `Complex32x16` for each microphone in a group.
    pub fn compute_steering(&self, degrees: f64, steering: &mut [Complex32x16]) {
        let microphone_count = self.array.sensor_count();
        let phase_steps = self
            .array
            .steering(degrees, SPEED_OF_SOUND_M_PER_S / self.bin_hz);
        for (microphone, phase_step) in phase_steps.enumerate() {
            let mut phase = Complex64::ONE;
            for bins in steering[microphone..].iter_mut().step_by(microphone_count) {
                for lane in 0..LANES {
                    bins.re.0[lane] = phase.re as f32;
                    bins.im.0[lane] = phase.im as f32;
                    phase *= phase_step;
                }
            }
        }
    }
}

/// The signed difference from one azimuth to another, in [−180, 180] degrees.
pub fn compute_azimuth_difference(from_degrees: f64, to_degrees: f64) -> f64 {
    let difference = to_degrees - from_degrees;
    difference - 360.0 * f64::from(i8::from(difference > 180.0) - i8::from(difference < -180.0))
}
