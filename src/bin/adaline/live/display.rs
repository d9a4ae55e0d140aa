//! Shows a session: meters on a terminal, and plain lines anywhere else.

use adaline::echo::Status;
use adaline::io::live::Report;

use super::terminal::{Panel, send};

/// The interval between plain lines while the status is unchanged, and after it changes.
const LINE_INTERVAL_S: f64 = 10.0;
const MIN_LINE_INTERVAL_S: f64 = 1.0;
const METER_WIDTH: usize = 40;
/// The level of an empty meter.
const METER_FLOOR_DB: f32 = -80.0;

pub struct Display {
    panel: Option<Panel>,
    /// The time and status of the last plain line.
    last_line: (f64, Status),
}

impl Display {
    pub fn new() -> Self {
        Self {
            panel: Panel::new(),
            last_line: (0.0, Status::default()),
        }
    }

    pub fn print_message(&mut self, line: &str) {
        match &mut self.panel {
            Some(panel) => panel.print_message(line),
            None => send(&format!("{line}\n")),
        }
    }

    pub fn show(&mut self, report: &Report) {
        let (last_s, last_status) = self.last_line;
        let interval_s = if report.echo.status == last_status {
            LINE_INTERVAL_S
        } else {
            MIN_LINE_INTERVAL_S
        };
        if let Some(panel) = &mut self.panel {
            panel.draw(&[
                format_meter("microphone", report.microphone_db),
                format_meter("speaker", report.speaker_db),
                format_meter("clean", report.clean_db),
                format_status(report, report.echo.recent_removed_db),
                format!("{}  {}", format_time(report.seconds), format_health(report)),
            ]);
        } else if report.seconds >= last_s + interval_s {
            self.last_line = (report.seconds, report.echo.status);
            let Report {
                microphone_db,
                speaker_db,
                clean_db,
                ..
            } = report;
            let levels = format!(
                "microphone {microphone_db:.0}, speaker {speaker_db:.0}, clean {clean_db:.0} dB"
            );
            let status = format_status(report, report.echo.recent_removed_db);
            self.print_message(&format!(
                "{}  {status}; {levels}; {}",
                format_time(report.seconds),
                format_health(report)
            ));
        }
    }

    /// Prints the statistics for the whole session.
    pub fn finish(mut self, report: &Report) {
        let status = format_status(report, report.echo.removed_db);
        self.print_message(&format!(
            "ran for {}  {status}; {}",
            format_time(report.seconds),
            format_health(report)
        ));
        if let Some(failure) = report.echo.last_failure {
            self.print_message(&format!(
                "{failure} (the last of {:.1} s in all)",
                report.echo.failed_s
            ));
        }
    }
}

fn format_meter(label: &str, level_db: f32) -> String {
    let filled =
        (((1.0 - level_db / METER_FLOOR_DB) * METER_WIDTH as f32) as usize).min(METER_WIDTH);
    format!(
        "{label:<10} {}{} {level_db:4.0} dB",
        "█".repeat(filled),
        "·".repeat(METER_WIDTH - filled)
    )
}

fn format_status(report: &Report, removed_db: f32) -> String {
    let mut text = report.echo.status.to_string();
    match (report.echo.status, report.echo.delay_ms) {
        (Status::EarlyEcho, Some(delay_ms)) => text += &format!(", by {:.0} ms", -delay_ms),
        (_, Some(delay_ms)) => {
            let drift_ppm = report.echo.drift_ppm.unwrap_or(0.0).round() as i32;
            text += &format!(
                ": {removed_db:.0} dB removed, delay {delay_ms:.0} ms, drift {drift_ppm:+} ppm"
            );
        }
        _ => {}
    }
    if report.echo.microphone_clips {
        text += "; the microphone clips";
    }
    text
}

fn format_health(report: &Report) -> String {
    let lost = report.lost.total();
    let dropouts = match lost.dropouts {
        0 => "no dropouts".into(),
        1 => format!("1 dropout ({:.2} s)", lost.seconds),
        count => format!("{count} dropouts ({:.2} s)", lost.seconds),
    };
    format!(
        "{dropouts}, adds {:.0} ms, CPU {:.1}%",
        report.latency_ms, report.load_percent
    )
}

fn format_time(seconds: f64) -> String {
    let seconds = seconds.round() as u64;
    format!(
        "{}:{:02}:{:02}",
        seconds / 3600,
        seconds / 60 % 60,
        seconds % 60
    )
}
