//! The statistics of a canceller.

use adaline::echo::{self, Failure};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use serde_json::json;

/// The statistics of a canceller. `str()` returns a one-line summary.
#[pyclass(frozen, get_all, module = "adaline")]
pub struct Stats {
    status: String,
    echo_found: bool,
    delay_ms: Option<f32>,
    drift_ppm: Option<f32>,
    early_ms: Option<f32>,
    removed_db: f32,
    recent_removed_db: f32,
    failed_s: f32,
    /// The start and end in seconds, and the cause, of each interval with an ERLE below 6 dB. A stream keeps only the latest.
    failures: Vec<(f64, f64, String)>,
    voice_probability: f32,
    speech_detected: bool,
    microphone_clips: bool,
    invalid_samples: u64,
    summary: String,
}

impl Stats {
    pub fn new(stats: echo::Stats, failures: &[Failure], summary: String) -> Self {
        let to_name = |value: serde_json::Value| value.as_str().unwrap_or_default().to_owned();
        Self {
            status: to_name(json!(stats.status)),
            early_ms: stats.early_ms,
            failed_s: stats.failed_s,
            failures: failures
                .iter()
                .map(|failure| {
                    (
                        failure.start_s,
                        failure.end_s,
                        to_name(json!(failure.cause)),
                    )
                })
                .collect(),
            echo_found: stats.echo_found,
            delay_ms: stats.delay_ms,
            drift_ppm: stats.drift_ppm,
            removed_db: stats.removed_db,
            recent_removed_db: stats.recent_removed_db,
            voice_probability: stats.voice_probability,
            speech_detected: stats.speech_detected,
            microphone_clips: stats.microphone_clips,
            invalid_samples: stats.invalid_samples,
            summary,
        }
    }
}

#[pymethods]
impl Stats {
    fn __str__(&self) -> &str {
        &self.summary
    }

    fn __repr__(&self) -> String {
        let delay = self.delay_ms.map_or("None".into(), |ms| format!("{ms:.1}"));
        let Self {
            status,
            removed_db,
            voice_probability,
            ..
        } = self;
        format!(
            "<Stats {status}: delay_ms={delay}, removed_db={removed_db:.1}, voice_probability={voice_probability:.2}>"
        )
    }

    /// Returns all fields as a dictionary that `json.dumps` accepts.
    fn as_dict<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyDict>> {
        let fields = PyDict::new(this.py());
        for name in this.dir()? {
            let name = name.to_string();
            if !name.starts_with('_') && name != "as_dict" {
                fields.set_item(&name, this.getattr(&name)?)?;
            }
        }
        Ok(fields)
    }
}
