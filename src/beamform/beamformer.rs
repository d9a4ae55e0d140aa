//! The wideband beamformer's signal path: STFT, direction-of-arrival (DOA) estimation, MVDR weights in each bin, and
//! overlap-add.

use std::f32::consts::PI;

use num_complex::Complex64;

use super::array::Array;
use super::doa::{Aim, DoaEstimator};
use super::geometry::{Geometry, HOP_S, SPEED_OF_SOUND_M_PER_S};
use super::mvdr::MvdrWeights;
use crate::dsp::Fft;
use crate::kernel::{Complex32x16, flush_sample};
use crate::metrics::ratio_db;
use crate::{Error, Result};

/// A wider array delays a signal by a significant part of a frame. The limit also catches positions in millimetres.
const MAX_RADIUS_M: f64 = 2.0;
/// The warm-up's reverse pass takes chunks of this many hops (0.5 s), each in forward order.
const WARM_UP_CHUNK_HOPS: usize = 16;

/// A minimum variance distortionless response (MVDR) beamformer that tracks one talker and nulls interferers.
/// Processing does not allocate.
#[doc(alias = "mvdr")]
#[derive(Clone)]
pub struct Beamformer {
    geometry: Geometry,
    doa: DoaEstimator,
    mvdr: MvdrWeights,
    fft: Fft,
    window: Vec<f32>,
    /// One STFT frame of interleaved input. Its second half has `pending_frames` frames so far.
    input: Vec<f32>,
    pending_frames: usize,
    /// One hop that is being output, then one that awaits overlap-add.
    output: Vec<f32>,
    spectra: Vec<Complex32x16>,
    spectrum: Vec<Complex32x16>,
}

impl Beamformer {
    /// The assumed speed of sound in m/s.
    pub const SOUND_M_PER_S: f64 = SPEED_OF_SOUND_M_PER_S;

    /// Creates a beamformer for an `array` with positions in metres, within 2 m of its centroid. `rate` is the sample
    /// rate in Hz, from 4,000 to 192,000.
    pub fn new(array: Array, rate: u32, aim: Aim) -> Result<Self> {
        if !(4000..=192_000).contains(&rate) {
            return Err(Error::Invalid(format!(
                "beamforming needs a rate of 4 to 192 kHz, not {rate} Hz"
            )));
        }
        if array.radius() > MAX_RADIUS_M {
            let radius = array.radius();
            return Err(Error::Invalid(format!(
                "a microphone is {radius:.1} m from the array's centre, which exceeds the limit of {MAX_RADIUS_M} m; positions are in metres"
            )));
        }
        // A multiple of 64 gives a fast FFT size.
        let hop = (HOP_S * f64::from(rate) / 64.0).round() as usize * 64;
        let fft = Fft::new(hop);
        let microphone_count = array.sensor_count();
        let geometry = Geometry {
            array,
            bin_hz: f64::from(rate) / (2 * hop) as f64,
        };
        Ok(Self {
            doa: DoaEstimator::new(&geometry, fft.width(), aim)?,
            mvdr: MvdrWeights::new(microphone_count, fft.width()),
            window: (0..2 * hop)
                .map(|n| (PI * (n as f32 + 0.5) / (2 * hop) as f32).sin())
                .collect(),
            input: vec![0.0; 2 * hop * microphone_count],
            pending_frames: 0,
            output: vec![0.0; 2 * hop],
            spectra: vec![Complex32x16::default(); fft.width() * microphone_count],
            spectrum: fft.create_spectrum(),
            geometry,
            fft,
        })
    }

    /// Disables adaptive nulling, which leaves a delay-and-sum beamformer.
    pub fn delay_and_sum(mut self) -> Self {
        self.mvdr.is_adaptive = false;
        self
    }

    /// The delay in samples from the array's centroid to the output: about 64 ms.
    pub fn latency(&self) -> usize {
        self.window.len()
    }

    /// The steering azimuth in degrees, or `None` until a talker is detected.
    #[doc(alias = "doa")]
    pub fn direction(&self) -> Option<f64> {
        self.doa.direction()
    }

    /// Writes one `output` sample for each frame of `interleaved`. Chunks may have any length. NaN and infinite samples
    /// are replaced by zero. Fails unless `interleaved` has one sample per microphone for each of `output`.
    pub fn process(&mut self, interleaved: &[f32], output: &mut [f32]) -> Result<()> {
        let microphone_count = self.geometry.array.sensor_count();
        let hop = self.fft.block();
        if interleaved.len() != output.len() * microphone_count {
            let samples = interleaved.len();
            let frames = output.len();
            return Err(Error::Invalid(format!(
                "interleaved has {samples} samples, expected {frames} frames of {microphone_count} channels"
            )));
        }
        let mut position = 0;
        while position < output.len() {
            let count = (hop - self.pending_frames).min(output.len() - position);
            let chunk = &interleaved[position * microphone_count..][..count * microphone_count];
            for (destination, &source) in self.input
                [(hop + self.pending_frames) * microphone_count..]
                .iter_mut()
                .zip(chunk)
            {
                // A larger sample could overflow a power estimate.
                *destination = if source.abs() < 1e12 {
                    flush_sample(source)
                } else {
                    0.0
                };
            }
            output[position..position + count]
                .copy_from_slice(&self.output[self.pending_frames..][..count]);
            self.pending_frames = (self.pending_frames + count) % hop;
            position += count;
            if self.pending_frames == 0 {
                self.process_frame();
            }
        }
        Ok(())
    }

    /// Adapts to the first seconds of a recording without output, so that the weights have converged when
    /// [`process`](Self::process) starts from its beginning. It allocates.
    pub fn warm_up(&mut self, interleaved: &[f32]) -> Result<()> {
        let microphone_count = self.geometry.array.sensor_count();
        let chunks = interleaved.chunks(WARM_UP_CHUNK_HOPS * self.fft.block() * microphone_count);
        // Forwards and then backwards, so that a moving talker ends at the initial azimuth.
        for chunk in chunks.clone().chain(chunks.rev()) {
            self.process(chunk, &mut vec![0.0; chunk.len() / microphone_count])?;
        }
        self.input.fill(0.0);
        self.output.fill(0.0);
        self.pending_frames = 0;
        Ok(())
    }

    fn process_frame(&mut self) {
        self.analyze();
        let detection = self.doa.update(&self.geometry, &self.spectra);
        if detection.has_switched {
            self.mvdr.reset();
        }
        if let Some(degrees) = self.doa.direction() {
            self.mvdr.steer(&self.geometry, degrees);
        }
        self.mvdr.filter(&self.spectra, &mut self.spectrum);
        self.mvdr
            .adapt(&self.spectra, &self.spectrum, detection.is_target_dominant);
        self.synthesize();
    }

    fn analyze(&mut self) {
        let microphone_count = self.geometry.array.sensor_count();
        for microphone in 0..microphone_count {
            let frames = self.input.chunks_exact(microphone_count).zip(&self.window);
            for (destination, (frame, weight)) in self.fft.samples().iter_mut().zip(frames) {
                *destination = frame[microphone] * weight;
            }
            self.fft.transform(&mut self.spectrum);
            self.spectra[microphone..]
                .iter_mut()
                .step_by(microphone_count)
                .zip(&self.spectrum)
                .for_each(|(destination, source)| *destination = *source);
        }
        self.input
            .copy_within(self.fft.block() * microphone_count.., 0);
    }

    fn synthesize(&mut self) {
        let hop = self.fft.block();
        self.output.copy_within(hop.., 0);
        self.output[hop..].fill(0.0);
        for ((destination, source), weight) in self
            .output
            .iter_mut()
            .zip(&*self.fft.inverse(&self.spectrum))
            .zip(&self.window)
        {
            *destination += source * weight;
        }
    }

    /// The current beam pattern: the gain in dB for a plane wave at `frequency_hz` from the azimuth `degrees`.
    pub fn gain_db(&self, degrees: f64, frequency_hz: f64) -> f64 {
        let bin = ((frequency_hz / self.geometry.bin_hz).round() as usize).min(self.fft.block());
        let steering = self.geometry.array.steering(
            degrees,
            SPEED_OF_SOUND_M_PER_S / (bin as f64 * self.geometry.bin_hz),
        );
        ratio_db(
            self.mvdr
                .get_bin_weights(bin)
                .zip(steering)
                .map(|(w, a)| w.conj() * a)
                .sum::<Complex64>()
                .norm_sqr(),
            1.0,
        )
    }
}
