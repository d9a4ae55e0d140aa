//! Plot panels of waveforms, levels and spectra.

use adaline::metrics::{compute_levels_db, compute_spectrum_db, find_loudest_range};
use adaline::plot::Panel;

const LEVEL_POINT_COUNT: usize = 300;
const WAVEFORM_SAMPLES: usize = 300;
/// Lower levels are clamped, because digital silence would compress the rest of the axis.
const DYNAMIC_RANGE_DB: f64 = 110.0;

/// A legend entry and its signal.
pub type LabeledSignal<'a> = (&'a str, &'a [f32]);

/// Creates panels with axes in seconds and Hz, or in samples if there is no rate.
#[derive(Clone, Copy)]
pub struct Charts {
    pub rate: Option<u32>,
}

impl Charts {
    /// The number of samples per unit of the time axis.
    pub fn samples_per_unit(self) -> f64 {
        self.rate.unwrap_or(1).into()
    }

    pub fn create_time_panel(self, title: &str, y_label: &str) -> Panel {
        Panel::new(title).axes(self.rate.map_or("sample", |_| "seconds"), y_label)
    }

    pub fn create_frequency_panel(self, title: &str) -> Panel {
        let x_label = self.rate.map_or("cycles per sample", |_| "Hz");
        Panel::new(title).axes(x_label, "dB").log_x()
    }

    /// Plots a short excerpt, where the second half of the first signal has the most energy.
    pub fn plot_waveforms(self, signals: &[LabeledSignal]) -> Panel {
        let (_, first) = signals[0];
        let start = (first.len() / 2).min(first.len().saturating_sub(WAVEFORM_SAMPLES));
        let loudest = find_loudest_range(&first[start..], WAVEFORM_SAMPLES);
        let mut panel = self.create_time_panel("Waveform excerpt", "amplitude");
        for &(label, signal) in signals {
            let points = (start + loudest.start..start + loudest.end)
                .map(|n| (n as f64 / self.samples_per_unit(), signal[n].into()));
            panel = panel.line(label, points);
        }
        panel
    }

    /// Plots the short-time mean power of each signal.
    pub fn plot_levels(self, title: &str, signals: &[LabeledSignal]) -> Panel {
        let window = signals[0].1.len().div_ceil(LEVEL_POINT_COUNT).max(8);
        add_level_curves(
            self.create_time_panel(title, "dB"),
            signals,
            |signal| compute_levels_db(signal, window),
            |index| (index as f64 + 0.5) * window as f64 / self.samples_per_unit(),
        )
    }

    /// Plots the power spectral density of each signal, without DC.
    pub fn plot_spectra(self, signals: &[LabeledSignal]) -> Panel {
        let bin_count = (signals[0].1.len() / 64)
            .next_power_of_two()
            .clamp(16, 4096);
        add_level_curves(
            self.create_frequency_panel("Power spectral density"),
            signals,
            |signal| compute_spectrum_db(signal, bin_count).split_off(1),
            |index| (index + 1) as f64 * self.samples_per_unit() / (2 * bin_count) as f64,
        )
    }
}

fn add_level_curves(
    mut panel: Panel,
    signals: &[LabeledSignal],
    compute_levels_db: impl Fn(&[f32]) -> Vec<f64>,
    compute_x: impl Fn(usize) -> f64,
) -> Panel {
    let mut floor_db = None;
    for &(label, signal) in signals {
        let levels_db = compute_levels_db(signal);
        let peak_db = levels_db.iter().copied().fold(f64::MIN, f64::max);
        let floor_db = *floor_db.get_or_insert(peak_db - DYNAMIC_RANGE_DB);
        let points = levels_db.into_iter().enumerate();
        panel = panel.line(
            label,
            points.map(|(index, level_db)| (compute_x(index), level_db.max(floor_db))),
        );
    }
    panel
}
