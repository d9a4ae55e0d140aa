//! The text and JSON that describe the identified systems.

use std::fmt::Write;

use adaline::reproduce::{Reproduction, Response};
use serde_json::json;

use crate::signals::{Report, format_sample_count};

/// Below this match, the model explains about a tenth of the target's variance or less.
const MIN_RELATED_MATCH_DB: f64 = 0.5;

/// `results` has one element per channel of the target.
pub fn create_report(results: &[Reproduction], rate: Option<u32>) -> Report {
    let mut text = String::new();
    let mut channels = Vec::new();
    for (index, result) in results.iter().enumerate() {
        let tap_count = result.response.taps.columns();
        let responses = result.system.responses.iter();
        let peak_delays: Vec<i64> = responses.map(Response::peak_delay).collect();
        if results.len() > 1 {
            _ = write!(text, "Channel {}: ", index + 1);
        }
        let milliseconds = rate.map_or(String::new(), |rate| {
            format!(" ({:.2} ms)", 1e3 * peak_delays[0] as f64 / f64::from(rate))
        });
        _ = writeln!(
            text,
            "Matched to {:.1} dB with {tap_count} taps; the largest has a delay of {}{milliseconds}",
            result.match_db,
            format_sample_count(peak_delays[0])
        );
        if peak_delays.len() > 1 {
            _ = writeln!(
                text,
                "The largest taps of the {} inputs have delays of {peak_delays:?} samples",
                peak_delays.len()
            );
        }
        if result.match_db < MIN_RELATED_MATCH_DB {
            text += "The target has little or no linear dependence on the input\n";
        } else if result.tracked {
            text += "The output is that of the adaptive filter, which has a lower MSE than the final fixed filter\n";
        }
        channels.push(json!({
            "match_db": result.match_db, "taps": tap_count, "delay_samples": result.response.delay,
            "peak_delay_samples": peak_delays[0], "tracked": result.tracked, "input_peak_delays_samples": peak_delays,
        }));
    }
    Report {
        text,
        json: json!({ "rate": rate, "channels": channels }),
        figure: None,
    }
}
