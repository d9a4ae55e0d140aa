//! The equalizer experiment of Haykin's *Adaptive Filter Theory*: BPSK symbols pass through a raised-cosine channel
//! whose width `W` sets the eigenvalue spread, and LMS adapts to its inverse.

use std::f64::consts::TAU;
use std::fmt::Write;

use adaline::Result;
use adaline::adapt::{Fir, Rule, Theory};
use adaline::plot::{Figure, Panel};

use super::Outcome;
use super::synthesis::draw_gaussian;

const TAP_COUNT: usize = 11;
const DELAY_SYMBOLS: usize = 7;
const NOISE_VARIANCE: f64 = 0.001;
const STEP_SIZE: f64 = 0.025;
const SYMBOL_COUNT: usize = 1500;
const RUN_COUNT: u64 = 200;

pub fn run() -> Result<Outcome> {
    let mut report = String::from("   W  eigenvalue spread  minimum MSE    maximum step size\n");
    let mut figure = Figure::new(format!(
        "LMS slows as the eigenvalue spread grows (step size {STEP_SIZE}, mean of {RUN_COUNT} runs)"
    ))
    .columns(2);
    for width in [2.9, 3.1, 3.3, 3.5] {
        let mut channel = [0.0; 2 * TAP_COUNT];
        (1..=3).for_each(|n| channel[n] = 0.5 + 0.5 * (TAU * (n as f64 - 2.0) / width).cos());
        let mut autocorrelation: [f64; TAP_COUNT] =
            std::array::from_fn(|lag| (1..=3).map(|n| channel[n] * channel[n + lag]).sum());
        autocorrelation[0] += NOISE_VARIANCE;
        let cross_correlation: [f64; TAP_COUNT] =
            std::array::from_fn(|lag| channel[DELAY_SYMBOLS.saturating_sub(lag)]);
        let theory = Theory::new(&autocorrelation, &cross_correlation, 1.0)?;
        let spread = theory.eigenvalue_spread();
        _ = writeln!(
            report,
            "{width:4}{spread:19.4}{:13.5}{:21.3}",
            theory.least_error(),
            theory.largest_stable_step()
        );
        let symbols = (0..SYMBOL_COUNT).map(|n| n as f64);
        let panel = Panel::new(format!("W = {width}, spread {spread:.1}"))
            .axes("symbol", "MSE")
            .log_y()
            .y_range(1e-3..2.0);
        let panel = panel.line(
            "measured",
            symbols.clone().zip(measure_learning_curve(&channel)?),
        );
        figure =
            figure.panel(panel.dashed("predicted", symbols.zip(theory.learning_curve(STEP_SIZE))));
    }
    Ok(Outcome { report, figure })
}

/// Returns the ensemble average of the squared error at each symbol.
fn measure_learning_curve(channel: &[f64]) -> Result<Vec<f64>> {
    let mut mse = vec![0.0; SYMBOL_COUNT];
    let rule = Rule::Lms {
        step_size: STEP_SIZE,
    };
    for seed in 0..RUN_COUNT {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut channel_filter = Fir::from_taps(channel, rule)?;
        let mut equalizer = Fir::new(TAP_COUNT, rule)?;
        let symbols: Vec<f64> = (0..SYMBOL_COUNT + 2 * TAP_COUNT)
            .map(|_| if rng.bool() { 1.0 } else { -1.0 })
            .collect();
        for (n, &symbol) in symbols.iter().enumerate() {
            let received =
                channel_filter.filter(symbol) + NOISE_VARIANCE.sqrt() * draw_gaussian(&mut rng);
            // Adaptation starts once both delay lines are full.
            match n.checked_sub(2 * TAP_COUNT) {
                Some(index) => {
                    let desired = symbols[n - DELAY_SYMBOLS];
                    let error = desired - equalizer.adapt(received, desired)?;
                    mse[index] += error * error / RUN_COUNT as f64;
                }
                None => _ = equalizer.filter(received),
            }
        }
    }
    Ok(mse)
}
