//! Flushes small values to zero. A recursive average that decays in silence becomes denormal, which is up to 100
//! times slower on some processors. The hardware flush-to-zero mode is not used: in Rust, changing it is undefined
//! behaviour.

/// Flush-to-zero threshold. The product of two values of this magnitude is still a normal number.
pub const NEGLIGIBLE: f32 = 1e-18;
/// Flush-to-zero threshold of an audio sample: −180 dBFS.
const MIN_SAMPLE_AMPLITUDE: f32 = 1e-9;
/// Flush-to-zero threshold of an energy.
const MIN_ENERGY: f32 = 1e-30;

/// Returns `value`, or zero if its magnitude is below [`NEGLIGIBLE`].
#[inline(always)]
pub fn flush_to_zero(value: f32) -> f32 {
    flush_below(NEGLIGIBLE, value)
}

/// One step of exponential smoothing, `average + coefficient·(target − average)`, flushed to zero.
#[inline(always)]
pub fn smooth(average: f32, target: f32, coefficient: f32) -> f32 {
    flush_to_zero(average + coefficient * (target - average))
}

/// Returns `sample`, or zero if it is below −180 dBFS, where its power is negligible.
#[inline(always)]
pub fn flush_sample(sample: f32) -> f32 {
    flush_below(MIN_SAMPLE_AMPLITUDE, sample)
}

/// Returns `energy`, or zero if it is below 1e-30. The threshold is low because the signals of an adaptive filter may
/// be in any unit, so the result must not be multiplied by another energy.
#[inline(always)]
pub fn flush_energy(energy: f32) -> f32 {
    flush_below(MIN_ENERGY, energy)
}

#[inline(always)]
fn flush_below(threshold: f32, value: f32) -> f32 {
    if value.abs() < threshold { 0.0 } else { value }
}
