//! Converts `f64` measurements to and from the `f32` samples that the filters take. The offset is removed before the
//! cast, because `f32` cannot distinguish 5412345.00 from 5412345.05.

/// The median is estimated from about this many values.
const MEDIAN_SAMPLE_COUNT: usize = 1000;

/// Returns an estimate of the median of `values`, which is robust to outliers, or 0 if there are none.
pub fn estimate_offset(values: &[f64]) -> f64 {
    let stride = (values.len() / MEDIAN_SAMPLE_COUNT).max(1);
    let mut sample: Vec<f64> = values.iter().step_by(stride).copied().collect();
    sample.sort_by(f64::total_cmp);
    sample.get(sample.len() / 2).copied().unwrap_or(0.0)
}

/// Subtracts `offset` from `values`, then rounds them to `f32`.
pub fn remove_offset(values: &[f64], offset: f64) -> Vec<f32> {
    values.iter().map(|value| (value - offset) as f32).collect()
}

/// Converts `samples` to `f64` and adds `offset`: the inverse of [`remove_offset`].
pub fn add_offset(samples: &[f32], offset: f64) -> Vec<f64> {
    samples
        .iter()
        .map(|&sample| f64::from(sample) + offset)
        .collect()
}
