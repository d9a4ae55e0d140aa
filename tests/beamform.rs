//! The microphone beamformer in a simulated room, and the antenna.

#[path = "common/allocation.rs"]
mod allocation;
mod common;

use std::f64::consts::PI;

use adaline::Weights;
use adaline::beamform::{Aim, Antenna, Array, Beamformer};
use adaline::metrics::{difference, reduction_db};
use adaline::reproduce::Response;
use allocation::assert_no_alloc;
use common::{add_signals, apply_gain, convolve, generate_noise, generate_speech};
use num_complex::Complex64;

const RATE: u32 = 16_000;
const MICROPHONES: usize = 6;
const RADIUS_M: f64 = 0.05;
const ROOM_M: [f64; 3] = [6.0, 5.0, 2.8];
const CENTRE_M: [f64; 3] = [3.1, 1.9, 1.2];
/// The pressure reflection coefficient of the walls.
const REFLECTION_COEFFICIENT: f64 = 0.5;

fn create_array() -> Array {
    Array::circle(MICROPHONES, RADIUS_M).unwrap()
}

fn compute_position(degrees: f64, distance: f64) -> [f64; 3] {
    let (sin, cos) = degrees.to_radians().sin_cos();
    [
        CENTRE_M[0] + distance * cos,
        CENTRE_M[1] + distance * sin,
        CENTRE_M[2],
    ]
}

/// The room impulse response between two positions, by the image method.
fn compute_impulse_response(source: [f64; 3], microphone: [f64; 3]) -> Response {
    let mut taps = Weights::zeros(1, 2048);
    for index in 0..9 * 9 * 9_i32 {
        let image_indices = [index % 9 - 4, index / 9 % 9 - 4, index / 81 - 4];
        let compute_offset = |axis: usize| {
            let coordinate = if image_indices[axis] % 2 == 0 {
                source[axis]
            } else {
                ROOM_M[axis] - source[axis]
            };
            f64::from(image_indices[axis]) * ROOM_M[axis] + coordinate - microphone[axis]
        };
        let distance = compute_offset(0)
            .hypot(compute_offset(1))
            .hypot(compute_offset(2));
        let gain = REFLECTION_COEFFICIENT.powi(
            image_indices
                .iter()
                .map(|image_index| image_index.abs())
                .sum(),
        ) / distance;
        let delay = distance / Beamformer::SOUND_M_PER_S * f64::from(RATE);
        for (n, tap) in taps
            .as_mut_slice()
            .iter_mut()
            .enumerate()
            .skip(delay as usize - 15)
            .take(32)
        {
            let x = PI * (n as f64 - delay);
            *tap += (gain * x.sin() / x * (x / 32.0).cos().powi(2)) as f32;
        }
    }
    Response { taps, delay: 0 }
}

/// The interleaved microphone signals for a source at the azimuth `degrees`.
fn simulate_capture(samples: &[f32], degrees: f64) -> Vec<f32> {
    let get_microphone_position = |microphone: usize| {
        compute_position(360.0 * microphone as f64 / MICROPHONES as f64, RADIUS_M)
    };
    let channels: Vec<_> = (0..MICROPHONES)
        .map(|m| {
            compute_impulse_response(compute_position(degrees, 1.3), get_microphone_position(m))
                .apply(samples, samples.len())
        })
        .collect();
    (0..samples.len() * MICROPHONES)
        .map(|n| channels[n % MICROPHONES][n / MICROPHONES])
        .collect()
}

fn add_sensor_noise(samples: &[f32]) -> Vec<f32> {
    add_signals(samples, &generate_noise(samples.len(), 3e-4, 9))
}

fn process_samples(beamformer: &mut Beamformer, samples: &[f32]) -> Vec<f32> {
    let mut output = vec![0.0; samples.len() / MICROPHONES];
    assert_no_alloc(|| beamformer.process(samples, &mut output)).unwrap();
    output
}

fn create_beamformer(aim: Aim) -> Beamformer {
    Beamformer::new(create_array(), RATE, aim).unwrap()
}

/// The contribution of each source to the output after the first 3 s, by phase inversion: half the sum and half the
/// difference of two runs, in the second of which `interference` is inverted.
fn separate_outputs(beamformer: Beamformer, talker: &[f32], interference: &[f32]) -> [Vec<f32>; 2] {
    let [plus, minus] = [
        add_signals(talker, interference),
        difference(talker, interference),
    ]
    .map(|samples| process_samples(&mut beamformer.clone(), &samples));
    [add_signals(&plus, &minus), difference(&plus, &minus)]
        .map(|part| apply_gain(&part[48_000..], 0.5))
}

#[test]
fn attenuates_an_interferer_more_than_delay_and_sum_despite_steering_error() {
    let talker = simulate_capture(&generate_speech(RATE, 8.0, 1), 70.0);
    // Stationary noise has no pauses, and has more high-frequency energy, which delay-and-sum already attenuates.
    let fan = convolve(&generate_noise(128_000, 0.03, 3), &[1.0, 0.8, 0.6, 0.4]);
    for (interferer, min_attenuation_db) in [(generate_speech(RATE, 8.0, 2), 10.0), (fan, 7.0)] {
        let interference = add_sensor_noise(&simulate_capture(&interferer, 140.0));
        let [baseline_talker, baseline_interference] = separate_outputs(
            create_beamformer(Aim::Fixed(70.0)).delay_and_sum(),
            &talker,
            &interference,
        );
        for aim in [Aim::Follow(70.0), Aim::Fixed(80.0), Aim::Fixed(60.0)] {
            let [talker, interference] =
                separate_outputs(create_beamformer(aim), &talker, &interference);
            let attenuation_db = reduction_db(&baseline_interference, &interference);
            let loss_db = reduction_db(&baseline_talker, &talker);
            println!(
                "{aim:?}: extra attenuation {attenuation_db:.1} dB, target loss {loss_db:.1} dB"
            );
            assert!(attenuation_db > min_attenuation_db && loss_db.abs() < 1.5);
        }
    }
}

#[test]
fn estimates_the_doa_at_any_level_in_stationary_noise() {
    let fan = simulate_capture(&generate_noise(64_000, 0.03, 4), 100.0);
    for (degrees, gain) in [(1.0, 1.0), (200.0, 1e-5), (311.0, 3e4)] {
        let mut beamformer = create_beamformer(Aim::Find);
        process_samples(
            &mut beamformer,
            &apply_gain(
                &add_sensor_noise(&add_signals(
                    &simulate_capture(&generate_speech(RATE, 4.0, 5), degrees),
                    &fan,
                )),
                gain,
            ),
        );
        let estimate = beamformer.direction().unwrap();
        assert!(
            ((estimate - degrees + 180.0).rem_euclid(360.0) - 180.0).abs() < 3.0,
            "{estimate} for {degrees}"
        );
    }
}

#[test]
fn tracks_a_moving_talker_and_switches_talkers_only_in_find_mode() {
    let [mut finding, mut following] = [Aim::Find, Aim::Follow(340.0)].map(create_beamformer);
    let mut track_source = |degrees: f64, seconds: f32| {
        let samples = add_sensor_noise(&simulate_capture(
            &generate_speech(RATE, seconds, degrees as u64),
            degrees,
        ));
        [&mut finding, &mut following].map(|beamformer| {
            process_samples(beamformer, &samples);
            beamformer.direction().unwrap()
        })
    };
    let final_directions = (0..12)
        .map(|step| track_source(340.0 + 5.0 * f64::from(step), 0.5))
        .last()
        .unwrap_or_default();
    assert!(
        final_directions
            .iter()
            .all(|direction| (direction - 35.0).abs() < 7.0),
        "{final_directions:?}"
    );
    let [estimate, tracked] = track_source(200.0, 5.0);
    assert!(
        (estimate - 200.0).abs() < 3.0 && (tracked - 35.0).abs() < 15.0,
        "{estimate}, {tracked}"
    );
}

#[test]
fn the_target_is_undistorted_after_the_latency_for_any_chunk_length() {
    let signal = generate_speech(RATE, 1.0, 6);
    let mut samples: Vec<f32> = signal.iter().flat_map(|&sample| [sample; 2]).collect();
    samples.extend([f32::NAN, f32::INFINITY].repeat(3000));
    let mut beamformer =
        Beamformer::new(Array::line(2, 0.1).unwrap(), RATE, Aim::Fixed(90.0)).unwrap();
    let mut output = vec![0.0; samples.len() / 2];
    for (samples, output) in samples.chunks(2 * 333).zip(output.chunks_mut(333)) {
        beamformer.process(samples, output).unwrap();
    }
    assert!(output.iter().all(|sample| sample.is_finite()));
    assert!(
        reduction_db(
            &signal,
            &difference(&signal, &output[beamformer.latency()..])
        ) > 50.0
    );
}

#[test]
fn a_moving_talker_is_not_nulled() {
    let steps =
        (0..40).map(|step| simulate_capture(&generate_speech(RATE, 0.2, step), 70.0 + step as f64));
    let samples = add_sensor_noise(&steps.collect::<Vec<_>>().concat());
    let [baseline, adaptive] = [
        create_beamformer(Aim::Find).delay_and_sum(),
        create_beamformer(Aim::Find),
    ]
    .map(|mut beamformer| process_samples(&mut beamformer, &samples));
    let loss_db = reduction_db(&baseline[64_000..], &adaptive[64_000..]);
    assert!(loss_db < 3.0, "{loss_db}");
}

#[test]
fn a_linear_array_spans_180_degrees_and_invalid_arrays_are_rejected() {
    assert_eq!(Array::line(4, 0.1).unwrap().directions(), 0.0..180.0);
    assert_eq!(
        Array::new(&[[1.0, 0.0, 0.0], [1.0, 0.1, 0.0]])
            .unwrap()
            .directions(),
        -90.0..90.0
    );
    assert_eq!(create_array().directions(), 0.0..360.0);
    let mirrored = Beamformer::new(Array::line(2, 0.1).unwrap(), RATE, Aim::Fixed(-30.0)).unwrap();
    assert_eq!(mirrored.direction(), Some(30.0));
    for invalid in [
        Array::line(1, 0.1),
        Array::line(usize::MAX, 0.1),
        Array::line(3, 0.0),
        Array::circle(3, f64::NAN),
    ] {
        assert!(invalid.is_err());
    }
    assert!(Beamformer::new(Array::line(4, 40.0).unwrap(), RATE, Aim::Find).is_err());
}

#[test]
fn the_antenna_steers_to_the_pilot_at_any_azimuth_and_nulls_a_jammer() {
    let array = Array::line(6, 0.5).unwrap();
    let mut rng = fastrand::Rng::with_seed(7);
    let mut random = |magnitude: f64| Complex64::from_polar(magnitude, 2.0 * PI * rng.f64());
    for degrees in [20.0, 75.0, 160.0] {
        let mut antenna = Antenna::new(array.clone()).unwrap();
        for _ in 0..500 {
            let pilot = random(1.0);
            let jamming = random(30.0);
            let waves = array.steering(degrees, 1.0).zip(array.steering(110.0, 1.0));
            let snapshot: Vec<_> = waves
                .map(|(a, b)| a * pilot + b * jamming + random(0.1))
                .collect();
            antenna.learn(&snapshot, pilot).unwrap();
        }
        assert!(antenna.gain_db(degrees).abs() < 0.2 && antenna.gain_db(110.0) < -60.0);
    }
}
