//! The report's charts.

use std::ops::Range;

use super::summary::Summary;
use crate::dsp::{Fft, Hann};
use crate::echo::recording::Findings;
use crate::kernel::{Complex32x16, level};
use crate::metrics::ratio_db;
use crate::plot::{Grid, Panel};

/// The power floor of the level charts, which is about that of 16-bit quantization noise.
const MIN_POWER: f64 = 1e-10;
/// A spectrogram has 32 ms frames, and shows their 256 bins up to 8 kHz.
const FRAME_S: f64 = 0.032;
const BINS: usize = 256;
const COLUMNS: usize = 480;

pub fn plot_spectrogram(samples: &[f32], rate: u32, time_s: Range<f64>) -> Panel {
    let mut fft = Fft::new((FRAME_S / 2.0 * f64::from(rate)) as usize);
    let length = 2 * fft.block();
    let bins = BINS.min(fft.block());
    let window = Hann::new(length, 4.0 / length as f32);
    let spectrum = |column: usize| {
        let start = column * samples.len().saturating_sub(length) / COLUMNS;
        let mut spectrum = fft.create_spectrum();
        window.transform(samples, start as i64, &mut fft, &mut spectrum);
        spectrum
    };
    let spectra: Vec<_> = (0..COLUMNS).map(spectrum).collect();
    let grid = Grid::from_cells(
        time_s,
        0.0..bins as f64 / FRAME_S / 1e3,
        (COLUMNS, bins),
        |column, bin| {
            ratio_db(
                Complex32x16::get(&spectra[column], bin).norm_sqr().into(),
                1.0,
            )
        },
    );
    Panel::new("")
        .axes("seconds", "kHz")
        .heat_map(grid, -100.0..-30.0)
}

pub fn plot_levels(summary: &Summary) -> Panel {
    let curve = |side: usize| {
        summary
            .powers()
            .map(move |(time_s, powers)| (time_s, ratio_db(powers[side] + MIN_POWER, 1.0)))
    };
    Panel::new("Level")
        .axes("seconds", "dBFS")
        .line("before", curve(0))
        .line("after", curve(1))
}

/// The attenuation over time, with a bar under the curve for each interval of residual echo.
pub fn plot_erle(summary: &Summary, findings: &Findings) -> Panel {
    let curve = summary
        .powers()
        .map(|(time_s, [before, after])| (time_s, ratio_db(before + MIN_POWER, after + MIN_POWER)));
    let bars = findings
        .failures
        .iter()
        .flat_map(|at| [(at.start_s, -3.0), (at.end_s, -3.0), (at.end_s, f64::NAN)]);
    let label = if findings.failures.is_empty() {
        ""
    } else {
        "echo stayed"
    };
    Panel::new("Removed")
        .axes("seconds", "dB")
        .line("", curve)
        .path(label, bars)
}

pub fn plot_delay(findings: &Findings, duration_s: f64) -> Panel {
    let ends = findings.stretches.iter().flat_map(|stretch| {
        [stretch.start_s, stretch.end_s].map(|time_s| (time_s, stretch.delay_at(time_s) * 1e3))
    });
    let (low, high) = ends
        .clone()
        .fold((f64::MAX, f64::MIN), |(low, high), (_, ms)| {
            (low.min(ms), high.max(ms))
        });
    let margin = 1.0 + 0.1 * (high - low);
    Panel::new("Delay")
        .axes("seconds", "ms")
        .x_range(0.0..duration_s)
        .y_range(low - margin..high + margin)
        .line("", ends)
}

/// From 10 ms before the strongest tap to 150 ms after it.
pub fn plot_echo_path(response: &[f32], rate: u32) -> Panel {
    let largest = level::peak(response);
    let strongest = response
        .iter()
        .position(|tap| tap.abs() == largest)
        .unwrap_or(0);
    let taps = response.iter().enumerate().map(|(n, &tap)| {
        (
            (n as f64 - strongest as f64) * 1e3 / f64::from(rate),
            tap.into(),
        )
    });
    Panel::new("Echo path")
        .axes("ms from the strongest arrival", "gain")
        .line("", taps.filter(|(ms, _)| (-10.0..150.0).contains(ms)))
}
