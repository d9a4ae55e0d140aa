//! Detects a render (reference) track that ends long before the capture track. Echo after its end can be neither
//! removed nor measured, so the canceller's metrics alone would report success.

use std::path::Path;

use adaline::echo::Status;
use adaline::echo::recording::{Findings, Track};
use serde_json::{Value, json};

use crate::terminal;

/// The capture track may outlast the render track by this ratio of its duration, clamped to the next two limits.
const TOLERANCE_RATIO: f64 = 0.1;
const MIN_TOLERANCE_S: f64 = 1.0;
const MAX_TOLERANCE_S: f64 = 5.0;

#[derive(Clone, Copy)]
pub struct Durations {
    pub capture_s: f64,
    pub render_s: f64,
}

impl Durations {
    pub fn from_tracks(capture: &impl Track, render: &impl Track) -> Self {
        Self {
            capture_s: capture.frames() as f64 / f64::from(capture.rate()),
            render_s: render.frames() as f64 / f64::from(render.rate()),
        }
    }
}

#[derive(Clone, Copy)]
pub struct ShortReference {
    durations: Durations,
    /// The capture time at which the echo of the last render sample arrives.
    pub end_s: f64,
}

impl ShortReference {
    pub fn detect(durations: Durations, findings: &Findings) -> Option<Self> {
        let final_delay_s = findings
            .stretches
            .last()
            .map_or(0.0, |interval| interval.delay_at(interval.end_s));
        let end_s = (durations.render_s + final_delay_s).max(0.0);
        let tolerance_s =
            (TOLERANCE_RATIO * durations.capture_s).clamp(MIN_TOLERANCE_S, MAX_TOLERANCE_S);
        (durations.capture_s - end_s > tolerance_s).then_some(Self { durations, end_s })
    }

    pub fn format_warning(&self, capture_path: &Path, render_path: &Path) -> String {
        format!(
            "{} ({:.1} s) ends before {} ({:.1} s); any echo of it after {:.1} s is not removed",
            render_path.display(),
            self.durations.render_s,
            capture_path.display(),
            self.durations.capture_s,
            self.end_s,
        )
    }
}

/// Whether `findings` report that echo was removed.
fn reports_removal(findings: &Findings) -> bool {
    matches!(
        findings.stats.status,
        Status::Cancelling | Status::EchoRemains | Status::EchoEnded
    )
}

/// Formats `findings`, after a line that limits them to the part of the capture track that has a reference.
pub fn format_summary(findings: &Findings, short_reference: Option<ShortReference>) -> String {
    match short_reference.filter(|_| reports_removal(findings)) {
        Some(ShortReference { durations, end_s }) => format!(
            "incomplete: the speaker track covers only the first {end_s:.1} s of {:.1} s, and any later echo \
             remains\n{findings}",
            durations.capture_s
        ),
        None => findings.to_string(),
    }
}

/// Serializes `findings`. A short reference adds `short_speaker_track`, and replaces a `status` that reports success.
pub fn format_json(findings: &Findings, short_reference: Option<ShortReference>) -> Value {
    let mut value = terminal::to_json_value(findings);
    if let Some(ShortReference { durations, end_s }) = short_reference {
        value["short_speaker_track"] = json!({
            "microphone_s": durations.capture_s,
            "speaker_s": durations.render_s,
            "end_s": end_s,
        });
        if matches!(
            findings.stats.status,
            Status::Cancelling | Status::EchoEnded
        ) {
            value["status"] = "speaker_too_short".into();
        }
    }
    value
}
