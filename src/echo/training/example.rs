//! A training example: the features and targets of each frame of a call,
//! computed with the same block processor and feature extractor as inference.

use std::slice;

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};
use half::f16;
use half::slice::HalfFloatSliceExt;
use pulp::Simd;

use super::call::Call;
use super::constants::{BLOCK_SAMPLES, CALL_BLOCKS, RATE};
use crate::echo::block::get_lookahead;
use crate::echo::block_processor::BlockProcessor;
use crate::echo::config::Config;
use crate::echo::linear::subtractor::AdaptationMode;
use crate::echo::post_filter::{PostFilter, PostFilterInput};
use crate::echo::render::delay_buffer::RenderDelayBuffer;
use crate::echo::stft::Stft;
use crate::echo::suppress::bands::{BIN_VECTORS, PerBin};
use crate::echo::suppress::features::FeatureExtractor;
use crate::echo::suppress::network::{Features, GAIN_COUNT};
use crate::kernel::level::{energy, spectrum_energy};
use crate::kernel::{Complex32x16, F32x16, Lanes, Load, vectorized};

/// Amplitude of the background noise in the target of each gain: 0 dB and −46 dB.
const TARGET_NOISE_GAINS: [f32; GAIN_COUNT] = [1.0, 0.005];
/// Weight of the phase-sensitive term of a target. It favours attenuating bins whose phase is that of the echo.
const PHASE_WEIGHT: f32 = 0.3;
/// Cost of under-suppression relative to over-suppression while the near end is active.
const ACTIVE_EXCESS_WEIGHT: f32 = 1.0;
/// Cost of under-suppression relative to over-suppression while the near end is silent.
const SILENT_EXCESS_WEIGHT: f32 = 6.0;

/// A frame is labelled as speech if any of this number of most recent blocks is above the threshold.
const VAD_HANGOVER_BLOCKS: usize = 10;
/// Speech threshold on the power of a block, relative to the nominal near-end power: −17 dB.
const VAD_THRESHOLD_POWER_RATIO: f32 = 0.02;

/// The features and targets of one frame. Magnitudes are normalized by the near-end level and compressed by a cube
/// root, which approximates loudness.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Frame {
    pub features: Features,
    /// Magnitude of the linear filter's error, to which the gains are applied.
    pub error: PerBin,
    /// Target magnitude of the output of each gain.
    pub targets: [PerBin; GAIN_COUNT],
    /// Magnitude of the near-end signal without noise.
    pub near_end: PerBin,
    /// Loss weight of an output above its target, in every lane.
    pub excess_weight: F32x16,
    /// The voice activity label, in every lane.
    vad_label: F32x16,
}

impl Frame {
    /// Returns 1 if the frame contains near-end speech, otherwise 0.
    pub fn get_vad_label(&self) -> f32 {
        self.vad_label.0[0]
    }
}

const FRAME_VALUE_COUNT: usize = size_of::<Frame>() / size_of::<f32>();

/// Takes the network's position in the block processor, and keeps the input of the latest frame.
struct FeatureRecorder {
    extractor: FeatureExtractor,
    features: Features,
    error: Vec<Complex32x16>,
}

impl PostFilter for FeatureRecorder {
    fn infer(&mut self, input: &PostFilterInput, _mask: &mut [F32x16]) -> f32 {
        self.extractor.observe(input);
        self.extractor.extract(input, false, &mut self.features);
        input.error.clone_into(&mut self.error);
        0.0
    }
}

/// The frames of one call, in half precision to save memory.
pub struct Example {
    values: Vec<f16>,
}

impl Example {
    pub fn new(call: &Call) -> Self {
        let recorder = FeatureRecorder {
            extractor: FeatureExtractor::new(BLOCK_SAMPLES),
            features: Features::default(),
            error: Vec::new(),
        };
        let mut processor = BlockProcessor::new(&Config::new(RATE), recorder, false);
        let mut render = RenderDelayBuffer::new(1, BLOCK_SAMPLES, 0);
        let mut stft = Stft::new(BLOCK_SAMPLES);
        // Aligns the ground truth with the analysis frames of the linear stages.
        let padding = vec![0.0; BLOCK_SAMPLES + get_lookahead(BLOCK_SAMPLES)];
        let near_end = [&padding[..], &call.near_end].concat();
        let noise = [&padding[..], &call.noise].concat();
        let mut near_end_spectrum = stft.fft().create_spectrum();
        let mut noise_spectrum = stft.fft().create_spectrum();
        let scale = 1.0 / (call.near_end_level * (BLOCK_SAMPLES as f32).sqrt());
        let mut frame = Frame::default();
        let mut values = vec![f16::ZERO; CALL_BLOCKS * FRAME_VALUE_COUNT];
        for (block, frame_values) in values.chunks_mut(FRAME_VALUE_COUNT).enumerate() {
            let start = block * BLOCK_SAMPLES;
            render.append(BLOCK_SAMPLES, |_, samples| {
                samples.copy_from_slice(&call.render[start..][..BLOCK_SAMPLES])
            });
            processor.analyze_block(
                &call.capture[start..][..BLOCK_SAMPLES],
                &render,
                AdaptationMode::Adapt,
            );
            processor.synthesize_block(false, &mut [0.0; BLOCK_SAMPLES]);
            let recorder = processor.synthesizer().post_filter();
            frame.features = recorder.features;

            stft.analyze(
                &near_end[start..][..2 * BLOCK_SAMPLES],
                &mut near_end_spectrum,
            );
            stft.analyze(&noise[start..][..2 * BLOCK_SAMPLES], &mut noise_spectrum);
            set_targets(
                &mut frame,
                &recorder.error,
                &near_end_spectrum,
                &noise_spectrum,
                scale,
            );
            frame.vad_label.0.fill(is_speech_active(call, block).into());
            frame_values.convert_from_f32_slice(cast_slice(slice::from_ref(&frame)));
        }
        Self { values }
    }

    /// Fills `output`, which is a [`Frame`] or a prefix of one, from the frame at index `block`.
    pub fn read_frame<T: Pod>(&self, block: usize, output: &mut T) {
        let output = cast_slice_mut(slice::from_mut(output));
        self.values[block * FRAME_VALUE_COUNT..][..output.len()].convert_to_f32_slice(output);
    }
}

/// Returns the voice activity label of the block at index `block`.
fn is_speech_active(call: &Call, block: usize) -> bool {
    let threshold_energy =
        VAD_THRESHOLD_POWER_RATIO * BLOCK_SAMPLES as f32 * call.near_end_level.powi(2);
    call.speech[..(block + 1) * BLOCK_SAMPLES]
        .rchunks(BLOCK_SAMPLES)
        .take(VAD_HANGOVER_BLOCKS)
        .any(|samples| energy(samples) > threshold_energy)
}

/// Sets the magnitudes and the excess weight of `frame` from three spectra, each multiplied by `scale`.
fn set_targets(
    frame: &mut Frame,
    error: &[Complex32x16],
    near_end: &[Complex32x16],
    noise: &[Complex32x16],
    scale: f32,
) {
    let is_near_end_active =
        spectrum_energy(near_end) * scale * scale > 1e-3 * BLOCK_SAMPLES as f32;
    frame.excess_weight.0.fill(if is_near_end_active {
        ACTIVE_EXCESS_WEIGHT
    } else {
        SILENT_EXCESS_WEIGHT
    });
    vectorized!(|simd| {
        for vector in 0..BIN_VECTORS {
            let error = simd.load_complex(&error[vector]) * scale;
            let near_end = simd.load_complex(&near_end[vector]);
            let noise = simd.load_complex(&noise[vector]);
            frame.error[vector] = compress_power(simd, error.power()).store();
            frame.near_end[vector] = compress_power(simd, (near_end * scale).power()).store();
            for (targets, noise_gain) in frame.targets.iter_mut().zip(TARGET_NOISE_GAINS) {
                let target = (near_end + noise * noise_gain) * scale;
                // A squared error on complex values differs from one on magnitudes only by this cosine.
                let cosine =
                    target.dot(error) / (target.power().sqrt() * error.power().sqrt() + 1e-20);
                let phase_factor = cosine * PHASE_WEIGHT + (1.0 - PHASE_WEIGHT);
                targets[vector] = (compress_power(simd, target.power()) * phase_factor).store();
            }
        }
    })
}

/// Returns the cube root of the magnitude, `power^(1/6)`, approximated as `power^(1/8 + 1/32 + 1/128 + 1/512)`.
#[inline(always)]
fn compress_power<S: Simd>(simd: S, power: Lanes<S>) -> Lanes<S> {
    let mut root = power.sqrt();
    let mut product = simd.splat(1.0);
    for _ in 0..4 {
        root = root.sqrt().sqrt();
        product = product * root;
    }
    product
}
