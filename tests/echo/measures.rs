//! Signal measures in dB, and the assertions that bound them.

use std::collections::BTreeMap;
use std::ops::Range;

use adaline::metrics::reduction_db;

use crate::signals::subtract_signals;

/// Returns the echo return loss enhancement over `range`: the energy of `echo` divided by that of `residual`.
pub fn measure_erle_db(echo: &[f32], residual: &[f32], range: Range<usize>) -> f64 {
    reduction_db(&echo[range.clone()], &residual[range])
}

/// Returns the signal-to-distortion ratio over `range`: the energy of `expected` divided by that of
/// `output - expected`.
pub fn measure_sdr_db(expected: &[f32], output: &[f32], range: Range<usize>) -> f64 {
    let distortion = subtract_signals(&output[range.clone()], &expected[range.clone()]);
    reduction_db(&expected[range], &distortion)
}

/// Asserts `actual_db > min_db`. The remaining arguments are a format string that names the test case.
macro_rules! assert_above_db {
    ($actual_db:expr, $min_db:expr, $($case:tt)+) => {{
        let actual_db: f64 = $actual_db;
        let min_db: f64 = $min_db;
        assert!(
            actual_db > min_db,
            "{}: {} is {actual_db:.1} dB, expected above {min_db} dB",
            format_args!($($case)+),
            stringify!($actual_db),
        );
    }};
}

pub(crate) use assert_above_db;

/// Per-seed values of a measure over a short interval, where one synthetic syllable can dominate the result.
#[derive(Default)]
pub struct SeedMeasurements {
    db_by_case_and_seed: BTreeMap<String, BTreeMap<u64, f64>>,
}

impl SeedMeasurements {
    pub fn record_db(&mut self, case: String, seed: u64, value_db: f64) {
        let db_by_seed = self.db_by_case_and_seed.entry(case).or_default();
        db_by_seed.insert(seed, value_db);
    }

    /// Asserts that the mean over the seeds exceeds `min_db` in every case.
    #[track_caller]
    pub fn assert_means_above_db(&self, min_db: f64) {
        assert!(!self.db_by_case_and_seed.is_empty(), "no measurements");
        for (case, db_by_seed) in &self.db_by_case_and_seed {
            let mean_db = db_by_seed.values().sum::<f64>() / db_by_seed.len() as f64;
            assert_above_db!(mean_db, min_db, "{case}, dB by seed {db_by_seed:.1?}");
        }
    }
}
