//! Whole recordings.

use adaline::echo::Mode;
use adaline::echo::recording::{self, Findings, Options, Samples, Table, Track};
use pyo3::prelude::*;

use crate::audio::Audio;
use crate::convert::{OrRaise, parse_variant};
use crate::models::Suppressor;
use crate::stats::Stats;

/// Returns `microphone` without the echo of `speaker`, sample-aligned with it, and the statistics. Rates are in Hz.
#[pyfunction]
#[pyo3(signature = (
    microphone, speaker, rate, *, speaker_rate=None, mode="suppress", model=None, streaming=false, max_offset_s=60.0,
    max_attenuation_db=None, auto_gain=false, target_level_dbfs=-20.0
))]
#[allow(clippy::too_many_arguments)] // they are Python's keywords
pub fn cancel<'py>(
    microphone: &Bound<'py, PyAny>,
    speaker: &Bound<PyAny>,
    rate: u32,
    speaker_rate: Option<u32>,
    mode: &str,
    model: Option<&Suppressor>,
    streaming: bool,
    max_offset_s: f64,
    max_attenuation_db: Option<f32>,
    auto_gain: bool,
    target_level_dbfs: f32,
) -> PyResult<(Bound<'py, PyAny>, Stats)> {
    let mut capture = Audio::new("microphone", microphone)?;
    let render = Audio::new("speaker", speaker)?;
    let options = Options {
        mode: parse_variant("mode", mode)?,
        max_attenuation_db,
        auto_gain,
        target_level_dbfs,
        model: model.map(|model| model.0.clone()),
        max_offset_s,
    };
    let cancel = if streaming {
        recording::cancel_streaming
    } else {
        recording::cancel
    };
    let tracks = (
        capture.to_samples(rate),
        render.to_samples(speaker_rate.unwrap_or(rate)),
    );
    let (clean, findings) = microphone
        .py()
        .detach(|| cancel(tracks.0, tracks.1, &options))
        .or_raise()?;
    capture.samples = clean;
    Ok((
        capture.into_python(microphone.py())?,
        Stats::new(findings.stats, &findings.failures, findings.to_string()),
    ))
}

/// Returns `audio` without its background noise, aligned with it sample for sample.
#[pyfunction]
#[pyo3(signature = (audio, rate, *, model=None, max_attenuation_db=None, auto_gain=false, target_level_dbfs=-20.0))]
pub fn denoise<'py>(
    audio: &Bound<'py, PyAny>,
    rate: u32,
    model: Option<&Suppressor>,
    max_attenuation_db: Option<f32>,
    auto_gain: bool,
    target_level_dbfs: f32,
) -> PyResult<Bound<'py, PyAny>> {
    let mut capture = Audio::new("audio", audio)?;
    let options = Options {
        mode: Mode::Denoise,
        max_attenuation_db,
        auto_gain,
        target_level_dbfs,
        model: model.map(|model| model.0.clone()),
        ..Options::default()
    };
    let track = capture.to_samples(rate);
    (capture.samples, _) = audio
        .py()
        .detach(|| recording::cancel_streaming(track, Samples::mono(&[], rate), &options))
        .or_raise()?;
    capture.into_python(audio.py())
}

/// The clean tracks, and for each the findings about each other microphone.
type Cleaned<'py> = (Vec<Bound<'py, PyAny>>, Vec<Vec<Stats>>);

/// Removes bleed between the `microphones` of one room. Returns the output tracks, and for each the statistics of
/// every other microphone. `rate` is in Hz.
#[pyfunction]
#[pyo3(signature = (microphones, rate, *, max_offset_s=60.0))]
pub fn crosstalk<'py>(
    py: Python<'py>,
    microphones: Vec<Bound<'py, PyAny>>,
    rate: u32,
    max_offset_s: f64,
) -> PyResult<Cleaned<'py>> {
    let capture = microphones
        .iter()
        .map(|track| Audio::new("microphone", track))
        .collect::<PyResult<Vec<_>>>()?;
    let results = py.detach(|| {
        let samples: Vec<_> = capture.iter().map(|track| track.to_samples(rate)).collect();
        let tracks: Vec<&dyn Track> = samples.iter().map(|track| track as _).collect();
        let table = Table::new(&tracks, max_offset_s)?;
        let clean = |index: usize| {
            let mut clean = Vec::with_capacity(capture[index].samples.len());
            let findings = table.clean(index, &mut |cleaned| {
                clean.extend_from_slice(cleaned.clean);
                Ok(())
            })?;
            Ok((clean, findings))
        };
        (0..tracks.len())
            .map(clean)
            .collect::<adaline::Result<Vec<_>>>()
    });
    let convert = |(mut track, (clean, findings)): (Audio, (_, Vec<Findings>))| {
        track.samples = clean;
        let stats = findings
            .iter()
            .map(|found| Stats::new(found.stats, &found.failures, found.to_string()));
        Ok((track.into_python(py)?, stats.collect::<Vec<_>>()))
    };
    capture
        .into_iter()
        .zip(results.or_raise()?)
        .map(convert)
        .collect()
}
