//! The adaptive equalizer experiment of Haykin's *Adaptive Filter Theory*, compared with `Theory`.

use std::f64::consts::TAU;

use adaline::adapt::{Adaline, AdaptiveFilter, Fir, Rule, Theory};

const TAPS: usize = 11;
const DELAY: usize = 7;
const NOISE_VARIANCE: f64 = 0.001;
/// The smallest of Haykin's three step sizes.
const STEP_SIZE: f64 = 0.0075;

/// Returns the channel's impulse response at lag `n`, for Haykin's distortion `W`.
fn compute_channel_tap(width: f64, n: usize) -> f64 {
    if (1..=3).contains(&n) {
        0.5 * (1.0 + (TAU * (n as f64 - 2.0) / width).cos())
    } else {
        0.0
    }
}

fn compute_autocorrelation(width: f64, lag: usize) -> f64 {
    let noise = if lag == 0 { NOISE_VARIANCE } else { 0.0 };
    noise
        + (1..=3)
            .map(|n| compute_channel_tap(width, n) * compute_channel_tap(width, n + lag))
            .sum::<f64>()
}

fn create_theory(width: f64) -> Theory {
    let autocorrelation: Vec<f64> = (0..TAPS)
        .map(|lag| compute_autocorrelation(width, lag))
        .collect();
    let cross: Vec<f64> = (0..TAPS)
        .map(|lag| compute_channel_tap(width, DELAY.saturating_sub(lag)))
        .collect();
    Theory::new(&autocorrelation, &cross, 1.0).unwrap()
}

/// Returns the received signal and the desired symbols.
fn generate_signals(width: f64, length: usize, seed: u64) -> (Vec<f64>, Vec<f64>) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let symbols: Vec<f64> = (0..length + DELAY)
        .map(|_| if rng.bool() { 1.0 } else { -1.0 })
        .collect();
    let mut draw_noise =
        || (-2.0 * NOISE_VARIANCE * (1.0 - rng.f64()).ln()).sqrt() * (TAU * rng.f64()).cos();
    let taps = [1, 2, 3].map(|lag| (lag, compute_channel_tap(width, lag)));
    let compute_received = |n: usize| {
        taps.iter()
            .map(|(lag, tap)| tap * symbols[n + DELAY - lag])
            .sum::<f64>()
    };
    (
        (0..length)
            .map(|n| compute_received(n) + draw_noise())
            .collect(),
        symbols[..length].to_vec(),
    )
}

fn compute_squared_errors(
    filter: &mut Fir<f64>,
    input: &[f64],
    desired: &[f64],
) -> adaline::Result<Vec<f64>> {
    let mut output = vec![0.0; input.len()];
    filter.process(input, desired, &mut output)?;
    Ok(output
        .iter()
        .zip(desired)
        .map(|(y, d)| (d - y).powi(2))
        .collect())
}

#[test]
fn eigenvalue_spreads_and_minimum_mse_match_haykin() {
    for (width, spread, min_mse) in [
        (2.9, 6.0782, 0.00138),
        (3.1, 11.1238, 0.00175),
        (3.3, 21.7132, 0.00247),
        (3.5, 46.8216, 0.00416),
    ] {
        let exact = create_theory(width);
        println!(
            "W = {width}: spread {:.4}, minimum MSE {:.5}",
            exact.eigenvalue_spread(),
            exact.least_error()
        );
        assert!((exact.eigenvalue_spread() - spread).abs() < 1e-4);
        assert!((exact.least_error() - min_mse).abs() < 5e-6);
        let (input, desired) = generate_signals(width, 200_000, 1);
        let estimated = Theory::estimate(&input, &desired, TAPS).unwrap();
        assert!((estimated.eigenvalue_spread() / spread - 1.0).abs() < 0.05);
        assert!((estimated.least_error() / min_mse - 1.0).abs() < 0.05);
    }
}

/// Returns the misadjustment of LMS on input vectors that are `stride` samples apart, and the errors
/// of the Wiener solution on the same vectors.
fn measure_misadjustment(width: f64, step_size: f64, stride: usize) -> (f64, Vec<f64>) {
    let theory = create_theory(width);
    let (input, desired) = generate_signals(width, 200_000 * stride, 2);
    let mut adaline = Adaline::new(TAPS, Rule::Lms { step_size }).unwrap();
    adaline
        .weights_mut()
        .iter_mut()
        .rev()
        .zip(theory.wiener_taps().as_slice())
        .for_each(|(to, from)| *to = *from);
    let wiener = adaline.clone();
    let mut error_energy = 0.0;
    let mut wiener_errors = Vec::new();
    for (input, &desired) in input
        .windows(TAPS)
        .zip(&desired[TAPS - 1..])
        .step_by(stride)
    {
        error_energy += (desired - adaline.adapt(input, desired).unwrap()).powi(2);
        wiener_errors.push(desired - wiener.output(input));
    }
    (
        error_energy / dot(&wiener_errors, &wiener_errors) - 1.0,
        wiener_errors,
    )
}

#[test]
fn misadjustment_on_independent_vectors_is_half_the_step_times_the_trace() {
    for width in [2.9, 3.1, 3.3, 3.5] {
        let (measured, _) = measure_misadjustment(width, STEP_SIZE, TAPS + 2);
        let expected = STEP_SIZE * TAPS as f64 * compute_autocorrelation(width, 0) / 2.0;
        println!("W = {width}, independent: misadjustment {measured:.4}, μ·tr(R)/2 {expected:.4}");
        assert!((measured / expected - 1.0).abs() < 0.15);
        assert!((measured / create_theory(width).misadjustment(STEP_SIZE) - 1.0).abs() < 0.15);
    }
}

/// Along a delay line the recent updates are correlated with the current error, which multiplies the
/// misadjustment by `1 − 2·Σ ρₓ(l)·ρₑ(l)` over lags `l ≥ 1` of the input and the Wiener error.
#[test]
fn misadjustment_on_the_delay_line_depends_on_the_error_autocorrelation() {
    for width in [2.9, 3.1, 3.3, 3.5] {
        let (measured, wiener_errors) = measure_misadjustment(width, STEP_SIZE, 1);
        let compute_product = |lag: usize| {
            compute_autocorrelation(width, lag) * dot(&wiener_errors[lag..], &wiener_errors)
                / dot(&wiener_errors, &wiener_errors)
        };
        let expected = STEP_SIZE
            * TAPS as f64
            * (compute_product(0) - 2.0 * (compute_product(1) + compute_product(2)))
            / 2.0;
        println!("W = {width}, delay line: misadjustment {measured:.4}, expected {expected:.4}");
        assert!((measured / expected - 1.0).abs() < 0.15);
    }
}

#[test]
fn theoretical_learning_curve_matches_the_ensemble_average() {
    let width = 3.1;
    let step_size = STEP_SIZE;
    let run_count = 200;
    let mut mean = vec![0.0; 3000];
    for seed in 0..run_count {
        let (input, desired) = generate_signals(width, mean.len(), seed);
        let errors = compute_squared_errors(
            &mut Fir::new(TAPS, Rule::Lms { step_size }).unwrap(),
            &input,
            &desired,
        );
        mean.iter_mut()
            .zip(errors.unwrap())
            .for_each(|(mean, error)| *mean += error / run_count as f64);
    }
    let predicted: Vec<f64> = create_theory(width)
        .learning_curve(step_size)
        .take(mean.len())
        .collect();
    for (measured, predicted) in mean.chunks(100).zip(predicted.chunks(100)) {
        let deviation_db =
            10.0 * (measured.iter().sum::<f64>() / predicted.iter().sum::<f64>()).log10();
        assert!(deviation_db.abs() < 1.0, "{deviation_db}");
    }
}

#[test]
fn lms_converges_below_the_stability_bound_and_diverges_well_above_it() {
    let max_step_size = create_theory(3.1).largest_stable_step();
    let (input, desired) = generate_signals(3.1, 20_000, 3);
    let run_lms = |step_size| {
        compute_squared_errors(
            &mut Fir::new(TAPS, Rule::Lms { step_size })?,
            &input,
            &desired,
        )
    };
    assert!(
        run_lms(0.8 * max_step_size).unwrap()[10_000..]
            .iter()
            .sum::<f64>()
            < 0.05 * 10_000.0
    );
    assert!(run_lms(2.0 * max_step_size).is_err());
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}
