//! The live display: three oscilloscope traces on one scale, the predictor's weights, the spectral envelope of its AR
//! model, and the history of the prediction gain.

use adaline::dsp::DelayLine;
use adaline::metrics::{
    compute_error_energy, compute_frequency_response, difference, energy, ratio_db,
};
use crossterm::style::{Color, Stylize};
use num_complex::Complex64;

use super::canvas::{Canvas, render_bars};

/// The sample rate of wideband speech, in Hz. At a device's full rate, oversampling would inflate the prediction gain.
pub const RATE: u32 = 16_000;

const SIGNAL_COLOR: Color = Color::AnsiValue(38);
const PREDICTION_COLOR: Color = Color::AnsiValue(214);
const ERROR_COLOR: Color = Color::AnsiValue(204);
const MODEL_COLOR: Color = Color::AnsiValue(141);
const GAIN_COLOR: Color = Color::AnsiValue(77);
const CAPTION_COLOR: Color = Color::AnsiValue(244);

const MAX_COLUMNS: usize = 240;
/// The range in which the trigger searches: one period at 50 Hz.
const TRIGGER_RANGE_SAMPLES: usize = 320;
/// Decay per frame of the full-scale amplitude. It rises instantly, and halves in half a second.
const FULL_SCALE_DECAY: f32 = 0.955;
/// Limits the magnification of background noise.
const MIN_FULL_SCALE: f32 = 0.004;
/// The prediction gain is measured over 100 ms.
const GAIN_WINDOW_SAMPLES: usize = RATE as usize / 10;
const FULL_SCALE_GAIN_DB: f32 = 40.0;
/// Smoothing coefficient per frame of the displayed weights.
const WEIGHT_SMOOTHING: f32 = 0.4;

pub struct Screen {
    title: String,
    ahead: usize,
    signal: DelayLine,
    prediction: DelayLine,
    total_signal_energy: f64,
    total_error_energy: f64,
    samples_since_gain: usize,
    gains_db: DelayLine,
    /// The signal as displayed in the previous frame.
    previous_trace: Vec<f32>,
    full_scale: f32,
    smoothed_weights: Vec<f32>,
}

impl Screen {
    pub fn new(title: String, ahead: usize) -> Self {
        Self {
            title: title.replace(char::is_control, " "),
            ahead,
            signal: DelayLine::new(GAIN_WINDOW_SAMPLES),
            prediction: DelayLine::new(GAIN_WINDOW_SAMPLES),
            total_signal_energy: 0.0,
            total_error_energy: 0.0,
            samples_since_gain: 0,
            gains_db: DelayLine::new(MAX_COLUMNS),
            previous_trace: Vec::new(),
            full_scale: MIN_FULL_SCALE,
            smoothed_weights: Vec::new(),
        }
    }

    pub fn append_samples(&mut self, signal: &[f32], prediction: &[f32]) {
        self.signal.extend(signal);
        self.prediction.extend(prediction);
        self.total_signal_energy += energy(signal);
        self.total_error_energy += compute_error_energy(signal, prediction);
        self.samples_since_gain += signal.len();
        if self.samples_since_gain >= GAIN_WINDOW_SAMPLES {
            self.samples_since_gain = 0;
            let signal = self.signal.as_slice();
            let error_energy = compute_error_energy(signal, self.prediction.as_slice());
            self.gains_db.advance(1)[0] = ratio_db(energy(signal), error_energy) as f32;
        }
    }

    pub fn recent_gain_db(&self) -> f32 {
        self.gains_db.latest(1)[0]
    }

    pub fn overall_gain_db(&self) -> f64 {
        ratio_db(self.total_signal_energy, self.total_error_energy)
    }

    /// Returns the lines of one frame. In a small terminal, the weights and the envelope are omitted.
    pub fn render_frame(&mut self, (columns, rows): (usize, usize), taps: &[f32]) -> Vec<String> {
        let width = columns.saturating_sub(1).clamp(8, MAX_COLUMNS);
        let gain_rows = if rows >= 30 { 2 } else { 1 };
        let model_rows = if rows >= 20 { rows / 7 } else { 0 };
        let reserved_rows = 2 + (1 + gain_rows) + model_rows + usize::from(model_rows > 0);
        let trace_rows = (rows.saturating_sub(reserved_rows) / 3).clamp(2, 13) - 1;
        let title = render_heading("adaline predict", Color::Reset, &self.title, width);
        let mut lines = vec![title];
        lines.extend(self.render_traces(width, trace_rows));
        if model_rows > 0 {
            self.smooth_weights(taps);
            lines.extend(self.render_model(width, model_rows));
        }
        lines.extend(self.render_gains(width, gain_rows));
        lines
    }

    fn render_gains(&self, width: usize, rows: usize) -> Vec<String> {
        let gain_db = self.recent_gain_db();
        let mut magnitudes = self.signal.as_slice().iter().map(|sample| sample.abs());
        let caption = if magnitudes.all(|magnitude| magnitude < MIN_FULL_SCALE / 2.0) {
            "no signal: hum, whistle or speak".into()
        } else {
            let percentage = 100.0 * (1.0 - 10f32.powf(-gain_db / 10.0));
            format!("{:.1}% of the power predicted", percentage.clamp(0.0, 99.9))
        };
        let name = format!("gain {gain_db:4.1} dB");
        let mut lines = vec![render_heading(&name, GAIN_COLOR, &caption, width)];
        let gains_db = self.gains_db.latest(width).iter();
        let heights: Vec<f32> = gains_db.map(|gain| gain / FULL_SCALE_GAIN_DB).collect();
        lines.extend(render_bars(&heights, rows).map(|row| apply_color(&row, GAIN_COLOR)));
        lines
    }

    fn render_traces(&mut self, width: usize, rows: usize) -> Vec<String> {
        let length = 2 * width;
        let start = self.find_trigger(length);
        let signal = &self.signal.as_slice()[start..][..length];
        let prediction = &self.prediction.as_slice()[start..][..length];
        let decayed = (self.full_scale * FULL_SCALE_DECAY).max(MIN_FULL_SCALE);
        self.full_scale = (signal.iter().map(|sample| sample.abs())).fold(decayed, f32::max);
        self.previous_trace = signal.to_vec();
        let mut lines = Vec::new();
        for (name, color, trace) in [
            ("signal", SIGNAL_COLOR, signal),
            ("prediction", PREDICTION_COLOR, prediction),
            ("error", ERROR_COLOR, &difference(signal, prediction)),
        ] {
            let level_db = ratio_db(energy(trace), length as f64).max(-120.0);
            let caption = format!("{level_db:4.0} dB");
            lines.push(render_heading(name, color, &caption, width));
            let heights: Vec<f32> = trace.iter().map(|value| value / self.full_scale).collect();
            let mut canvas = Canvas::new(width, rows);
            canvas.draw_curve(&heights);
            lines.extend(canvas.render_rows().map(|row| apply_color(&row, color)));
        }
        lines
    }

    /// Returns the start of the segment that is nearest to the previous trace, so that a periodic signal is stationary.
    fn find_trigger(&self, length: usize) -> usize {
        let latest = GAIN_WINDOW_SAMPLES - length;
        let compute_distance = |start: &usize| {
            let segment = &self.signal.as_slice()[*start..][..length];
            compute_error_energy(segment, &self.previous_trace)
        };
        (latest - TRIGGER_RANGE_SAMPLES..=latest)
            .rev()
            .min_by(|a, b| compute_distance(a).total_cmp(&compute_distance(b)))
            .unwrap_or(latest)
    }

    fn smooth_weights(&mut self, taps: &[f32]) {
        self.smoothed_weights.resize(taps.len(), 0.0);
        for (smoothed, tap) in self.smoothed_weights.iter_mut().zip(taps) {
            *smoothed += WEIGHT_SMOOTHING * (tap - *smoothed);
        }
    }

    /// Renders the weights on the left, and the spectral envelope on the right.
    fn render_model(&self, width: usize, rows: usize) -> Vec<String> {
        let weights = &self.smoothed_weights;
        let weight_columns = width * 2 / 5;
        let envelope_columns = width - weight_columns - 2;
        let mut canvas = Canvas::new(weight_columns, rows);
        canvas.draw_curve(&vec![0.0; 2 * weight_columns]);
        let full_scale = (weights.iter().map(|weight| weight.abs())).fold(0.25, f32::max);
        for (index, weight) in weights.iter().enumerate() {
            let x = index * 2 * weight_columns / weights.len();
            canvas.draw_vertical_line(x, 0.0, weight / full_scale);
        }
        let envelope_db: Vec<f32> = (0..envelope_columns)
            .map(|band| self.compute_envelope_db(band, envelope_columns))
            .collect();
        let peak_db = envelope_db.iter().copied().fold(30.0, f32::max);
        let heights: Vec<f32> = envelope_db
            .iter()
            .map(|level_db| (1.0 + (level_db - peak_db) / (peak_db + 20.0)).max(0.04))
            .collect();
        let mut lines = vec![format!(
            "{}  {}",
            render_heading("weights", MODEL_COLOR, "", weight_columns),
            render_heading("AR spectrum", MODEL_COLOR, "0 to 8 kHz", envelope_columns)
        )];
        for (left, right) in canvas.render_rows().zip(render_bars(&heights, rows)) {
            lines.push(apply_color(&format!("{left}  {right}"), MODEL_COLOR));
        }
        lines
    }

    /// Returns the peak attenuation of the prediction error filter in one of `band_count` bands.
    fn compute_envelope_db(&self, band: usize, band_count: usize) -> f32 {
        const POINTS_PER_BAND: usize = 8;
        let compute_attenuation_db = |point: usize| {
            let frequency = 0.5 * point as f64 / (band_count * POINTS_PER_BAND) as f64;
            let delay = Complex64::cis(-std::f64::consts::TAU * frequency * self.ahead as f64);
            let response =
                1.0 - delay * compute_frequency_response(&self.smoothed_weights, frequency);
            ratio_db(1.0, response.norm_sqr()) as f32
        };
        (band * POINTS_PER_BAND..(band + 1) * POINTS_PER_BAND)
            .map(compute_attenuation_db)
            .fold(f32::MIN, f32::max)
            .min(50.0)
    }
}

fn apply_color(text: &str, color: Color) -> String {
    text.with(color).to_string()
}

/// Returns `name`, a horizontal line and `caption`, exactly `width` columns wide.
fn render_heading(name: &str, color: Color, caption: &str, width: usize) -> String {
    let name: String = name.chars().take(width).collect();
    let remaining_width = width - name.chars().count();
    let line = "─".repeat(remaining_width.saturating_sub(caption.chars().count() + 2));
    let suffix = format!(" {line} {caption}");
    let suffix: String = suffix.chars().take(remaining_width).collect();
    let name = name.with(color).bold();
    format!("{name}{}", apply_color(&suffix, CAPTION_COLOR))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn count_visible_characters(line: &str) -> usize {
        line.split('\x1b')
            .flat_map(|part| part.split_once('m'))
            .map(|(_, text)| text.chars().count())
            .sum()
    }

    #[test]
    fn periodic_signal_is_stationary_and_fits_any_terminal() {
        let tone: Vec<f32> = (0..4000)
            .map(|n| (std::f32::consts::TAU * (n % 50) as f32 / 50.0).sin())
            .collect();
        for (columns, rows) in [(80, 24), (40, 12), (300, 90), (9, 20)] {
            let mut screen = Screen::new("test".into(), 1);
            let [first, second] = [&tone[..2000], &tone[2000..2317]].map(|chunk| {
                screen.append_samples(chunk, chunk);
                screen.render_frame((columns, rows), &[0.0; 32])
            });
            assert_eq!(first, second);
            assert!(first.len() < rows);
            for line in first {
                assert!(count_visible_characters(&line) < columns);
            }
        }
        let mut screen = Screen::new(String::new(), 1);
        assert!(!screen.render_frame((1, 1), &[1.0]).is_empty());
    }
}
