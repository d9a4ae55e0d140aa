//! Plots an identified system: impulse response, magnitude response, learning curve and waveforms.

use adaline::metrics::{compute_frequency_response, difference, ratio_db};
use adaline::plot::Figure;
use adaline::reproduce::Reproduction;

use crate::signals::charts::Charts;

/// The magnitude response spans the three decades below the Nyquist frequency in this number of steps.
const FREQUENCY_STEP_COUNT: i32 = 600;

pub fn plot_identification(rate: Option<u32>, target: &[f32], result: &Reproduction) -> Figure {
    let charts = Charts { rate };
    let taps = result.response.taps.as_slice();
    let impulse_response = taps
        .iter()
        .zip(result.response.delay..)
        .map(|(&tap, delay)| (delay as f64 / charts.samples_per_unit(), tap.into()));
    let magnitude_response = (0..=FREQUENCY_STEP_COUNT).map(|step| {
        let frequency = 0.5 * 1000f64.powf(f64::from(step) / f64::from(FREQUENCY_STEP_COUNT) - 1.0);
        let gain_db = ratio_db(compute_frequency_response(taps, frequency).norm_sqr(), 1.0);
        (frequency * charts.samples_per_unit(), gain_db)
    });
    let a_priori_error = difference(target, &result.a_priori_output);
    let residual = difference(target, &result.copy);
    let levels = [
        ("target", target),
        ("final residual", &residual),
        ("a priori error e(n)", &a_priori_error),
    ];
    let waveforms = [
        ("target", target),
        ("final residual", &residual),
        ("model output", &result.copy),
    ];
    let impulse_panel = charts.create_time_panel("Impulse response", "weight");
    let magnitude_panel = charts.create_frequency_panel("Magnitude response");
    Figure::new(format!(
        "System identification with {} taps: the MSE is {:.1} dB below the target",
        taps.len(),
        result.match_db
    ))
    .columns(2)
    .panel_size(640, 380)
    .panel(impulse_panel.line("", impulse_response))
    .panel(magnitude_panel.line("", magnitude_response))
    .panel(charts.plot_levels("Learning curve (MSE)", &levels))
    .panel(charts.plot_waveforms(&waveforms))
}
