//! Element-wise operations on complete signals.

pub fn offset_signal(signal: &[f32], offset: f32) -> Vec<f32> {
    signal.iter().map(|sample| sample + offset).collect()
}

pub fn add_constant(signal: &mut [f32], constant: f32) {
    signal.iter_mut().for_each(|sample| *sample += constant);
}

pub fn as_slices(signals: &[Vec<f32>]) -> Vec<&[f32]> {
    signals.iter().map(Vec::as_slice).collect()
}
