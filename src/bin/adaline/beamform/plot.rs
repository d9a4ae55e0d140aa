//! Plots the final beam pattern, and the steering azimuth over time.

use adaline::beamform::{Array, Beamformer};
use adaline::plot::{Figure, Grid, Panel};

/// The steering azimuth over time, as `(time_s, degrees)`.
pub type DoaTrack = Vec<(f64, f64)>;

const MAX_FREQUENCY_HZ: f64 = 8000.0;
const FLOOR_DB: f64 = -40.0;
/// Each curve is the mean power over an octave, at this many frequencies.
const POINTS_PER_OCTAVE: i32 = 24;

pub fn create_figure(
    beamformer: &Beamformer,
    array: &Array,
    rate: u32,
    track: &DoaTrack,
) -> Figure {
    let directions = array.directions();
    let max_frequency_hz = MAX_FREQUENCY_HZ.min(f64::from(rate) / 2.0);
    let mut pattern = Panel::new("Beam pattern by octave band")
        .axes("degrees", "dB")
        .x_range(directions.clone());
    for centre_hz in [500.0, 1000.0, 2000.0, 4000.0]
        .into_iter()
        .filter(|&frequency_hz| frequency_hz < max_frequency_hz)
    {
        let gain_db = |degrees: f64| {
            let frequency_hz = |point: i32| {
                centre_hz * (f64::from(point) / f64::from(POINTS_PER_OCTAVE) - 0.5).exp2()
            };
            let powers = (0..POINTS_PER_OCTAVE)
                .map(|point| 10f64.powf(beamformer.gain_db(degrees, frequency_hz(point)) / 10.0));
            (10.0 * (powers.sum::<f64>() / f64::from(POINTS_PER_OCTAVE)).log10()).max(FLOOR_DB)
        };
        let degrees = (directions.start as i32..=directions.end as i32).map(f64::from);
        pattern = pattern.line(
            format!("{centre_hz} Hz"),
            degrees.map(|degrees| (degrees, gain_db(degrees))),
        );
    }
    let map = Grid::sample(
        directions.clone(),
        0.0..max_frequency_hz,
        180,
        |degrees, frequency_hz| beamformer.gain_db(degrees, frequency_hz),
    );
    let title = beamformer
        .direction()
        .map_or("No talker detected".into(), |degrees| {
            format!("Unit gain on the talker at {degrees:.1}°, with nulls on interferers")
        });
    Figure::new(title)
        .panel(pattern)
        .panel(
            Panel::new("Beam pattern by frequency, in dB")
                .axes("degrees", "Hz")
                .heat_map(map, -30.0..10.0),
        )
        .panel(
            Panel::new("Direction of arrival")
                .axes("seconds", "degrees")
                .y_range(directions)
                .scatter("", track.iter().copied()),
        )
}
