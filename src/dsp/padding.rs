//! Copies a segment of a signal,
//! with zero padding where the segment lies outside the signal.

/// Fills `output` from `signal[start..]`, with zeros at indices outside `signal`.
pub fn copy_padded(signal: &[f32], start: i64, output: &mut [f32]) {
    let leading_count = start.saturating_neg().clamp(0, output.len() as i64) as usize;
    let (leading_padding, output) = output.split_at_mut(leading_count);
    let source = &signal[start.clamp(0, signal.len() as i64) as usize..];
    let (copied, trailing_padding) = output.split_at_mut(source.len().min(output.len()));
    leading_padding.fill(0.0);
    copied.copy_from_slice(&source[..copied.len()]);
    trailing_padding.fill(0.0);
}
