//! Spatial filtering: a linear microphone array, and an adaptive antenna array.

use adaline::Result;
use adaline::beamform::{Aim, Antenna, Array, Beamformer};
use adaline::dsp::Resampler;
use adaline::metrics::ratio_db;
use adaline::plot::{Figure, Panel};
use num_complex::Complex64;

use super::Outcome;
use super::synthesis::{draw_gaussian, generate_noise, generate_speech};

const RATE: u32 = 16_000;
const DURATION_S: usize = 8;
const FRAME_COUNT: usize = DURATION_S * RATE as usize;
const FAN_DEGREES: f64 = 140.0;
/// The sources are oversampled by this factor, so that fractional delays can be rounded to whole samples.
const OVERSAMPLING_FACTOR: u32 = 16;

const PILOT_DEGREES: f64 = 65.0;
const JAMMER_DEGREES: [f64; 3] = [30.0, 95.0, 140.0];
const SYMBOL_COUNT: u32 = 300;

pub fn track_talker() -> Result<Outcome> {
    let array = Array::line(6, 0.04)?;
    let capture = simulate_capture(&array);
    let mut beamformer = Beamformer::new(array.clone(), RATE, Aim::Find)?;
    let mut track = Vec::new();
    let mut output = vec![0.0; RATE as usize / 4];
    for (chunk, quarter) in capture.chunks(output.len() * array.sensor_count()).zip(1..) {
        beamformer.process(chunk, &mut output)?;
        if let Some(degrees) = beamformer.direction() {
            track.push((f64::from(quarter) / 4.0, degrees));
        }
    }
    let report = format!(
        "A talker moves from 50° to 90° in front of six microphones, with a fan at {FAN_DEGREES}°.\n\
         The beam ends at {:.1}°. At 1 kHz its gain is {:.1} dB for the talker and {:.1} dB for the fan.",
        beamformer.direction().unwrap_or(f64::NAN),
        beamformer.gain_db(compute_talker_degrees(FRAME_COUNT), 1000.0),
        beamformer.gain_db(FAN_DEGREES, 1000.0),
    );
    Ok(Outcome {
        report,
        figure: crate::beamform::create_figure(&beamformer, &array, RATE, &track),
    })
}

fn compute_talker_degrees(frame: usize) -> f64 {
    50.0 + 40.0 * frame as f64 / FRAME_COUNT as f64
}

/// Returns the interleaved microphone signals for plane waves from the talker and the fan, plus sensor noise.
fn simulate_capture(array: &Array) -> Vec<f32> {
    let oversample = |signal: Vec<f32>| {
        let mut output = Vec::new();
        Resampler::new(RATE, OVERSAMPLING_FACTOR * RATE)
            .process(&signal, |chunk| output.extend_from_slice(chunk));
        output
    };
    let talker = oversample(generate_speech(RATE, DURATION_S, 8));
    let fan = oversample(generate_noise(FRAME_COUNT, 0.02, 9));
    let mut capture = generate_noise(FRAME_COUNT * array.sensor_count(), 2e-4, 10);
    for (frame, samples) in capture.chunks_mut(array.sensor_count()).enumerate() {
        for (source, degrees) in [
            (&talker, compute_talker_degrees(frame)),
            (&fan, FAN_DEGREES),
        ] {
            let path_differences_m = array.compute_path_differences(degrees);
            for (sample, path_difference_m) in samples.iter_mut().zip(path_differences_m) {
                let advance = path_difference_m / Beamformer::SOUND_M_PER_S * f64::from(RATE);
                let index = (frame as f64 + advance) * f64::from(OVERSAMPLING_FACTOR);
                *sample += source.get(index.round() as usize).unwrap_or(&0.0);
            }
        }
    }
    capture
}

pub fn null_jammers() -> Result<Outcome> {
    let array = Array::line(8, 0.5)?;
    let mut antenna = Antenna::new(array.clone())?;
    let mut rng = fastrand::Rng::with_seed(11);
    let mut draw_complex = |rms: f64| {
        Complex64::new(draw_gaussian(&mut rng), draw_gaussian(&mut rng)) * rms / 2f64.sqrt()
    };
    let mut learning_curve = Vec::new();
    for symbol in 0..SYMBOL_COUNT {
        // A random QPSK symbol.
        let pilot = Complex64::i().powi(draw_complex(100.0).re as i32);
        let mut snapshot: Vec<Complex64> = array
            .steering(PILOT_DEGREES, 1.0)
            .map(|phasor| phasor * pilot + draw_complex(0.1))
            .collect();
        for degrees in JAMMER_DEGREES {
            let interference = draw_complex(10.0);
            for (sample, phasor) in snapshot.iter_mut().zip(array.steering(degrees, 1.0)) {
                *sample += phasor * interference;
            }
        }
        let error = pilot - antenna.learn(&snapshot, pilot)?;
        learning_curve.push((f64::from(symbol), ratio_db(error.norm_sqr(), 1.0)));
    }
    let jammer_gains_db = JAMMER_DEGREES.map(|degrees| antenna.gain_db(degrees));
    let report = format!(
        "Eight elements adapt to a pilot among three jammers, each 20 dB stronger. No direction is given.\n\
         The gain is {:.1} dB for the pilot, and at most {:.1} dB for a jammer.",
        antenna.gain_db(PILOT_DEGREES),
        jammer_gains_db.into_iter().fold(f64::MIN, f64::max),
    );
    let get_point = |degrees: f64| (degrees, antenna.gain_db(degrees).max(-70.0));
    let pattern_panel = Panel::new("Beam pattern")
        .axes("degrees", "dB")
        .x_range(0.0..180.0)
        .line("", (0..=1800).map(|n| get_point(f64::from(n) / 10.0)))
        .scatter("pilot", [get_point(PILOT_DEGREES)])
        .scatter("jammers", JAMMER_DEGREES.map(get_point));
    let error_panel = Panel::new("Learning curve")
        .axes("symbol", "dB")
        .line("", learning_curve);
    let figure = Figure::new("The antenna array passes the pilot and nulls each jammer")
        .panel(pattern_panel)
        .panel(error_panel);
    Ok(Outcome { report, figure })
}
