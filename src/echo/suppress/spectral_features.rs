//! The network's features of the capture signal, the echo estimate and the error, per bin and per band.

use bytemuck::{Zeroable, must_cast_ref};
use pulp::Simd;

use crate::echo::aec_state::near_end::TAIL_FORGETTING_FACTOR;
use crate::echo::level::{NOISE_RISE_FACTOR, db_to_power};
use crate::echo::post_filter::PostFilterInput;
use crate::echo::suppress::bands::{BIN_VECTORS, HighBand, MASK_VECTORS, PerBand, pool_bins};
use crate::echo::suppress::harmonics::{HARMONIC_VECTORS, HarmonicEnhancer};
use crate::echo::suppress::leakage::LeakageTracker;
use crate::echo::suppress::network::{BinFeatures, FEATURE_LIMIT, Features, FrameFeatures};
use crate::kernel::{Complex32x16, F32x16, LANES, Lanes, Load, flush_to_zero, vectorized};

/// Powers further below their signal's peak count as silence.
pub const DYNAMIC_RANGE_DB: f32 = 90.0;
/// The reverberation of a large room decays by 0.3 dB per block.
const LONG_TAIL_FORGETTING_FACTOR: f32 = 0.93;
const SMOOTHING: f32 = 0.25;

/// The long-term quantities that the features depend on.
#[derive(Clone, Copy)]
pub struct SpectralContext {
    pub capture_peak: f32,
    pub estimate_peak: f32,
    /// Scales the step of the leakage trackers.
    pub leakage_rate: f32,
    /// Whether the network skips the frame, so that only the state is needed.
    pub is_skipped: bool,
}

/// The short-term state of one vector of bins.
#[derive(Clone, Copy, Default)]
struct BinState {
    error_psd: F32x16,
    estimate_psd: F32x16,
    cross_psd: Complex32x16,
    previous_error: Complex32x16,
    /// The smoothed phase advance of the error per frame. Only a steady tone keeps it.
    phase_advance: Complex32x16,
    /// The estimate's power, held with the decay of a small room and of a large one.
    tail: F32x16,
    long_tail: F32x16,
    excess: F32x16,
}

/// Minimum statistics of the error, for one vector of bins.
#[derive(Clone, Copy)]
struct BinNoise {
    error_psd: F32x16,
    noise_psd: F32x16,
}

#[derive(Clone, Copy)]
struct BinLeakage {
    /// Relative to the echo in the same bin.
    narrowband: LeakageTracker,
    /// Relative to the whole echo, which distortion and rattle spread to every bin.
    broadband: LeakageTracker,
}

type Spectrum = [F32x16; MASK_VECTORS];
/// A spectrum with one vector of padding at each end.
type PaddedSpectrum = [F32x16; MASK_VECTORS + 2];

/// Per-bin values that are pooled into bands.
#[derive(Zeroable)]
struct BandInputs {
    error: Spectrum,
    estimate: Spectrum,
    residual: Spectrum,
    capture: Spectrum,
    coherence: Spectrum,
    excess: Spectrum,
    broadband_excess: Spectrum,
    tonality: Spectrum,
}

/// One vector of each input spectrum.
#[derive(Default)]
struct BinInputs {
    capture: Complex32x16,
    error: Complex32x16,
    residual_psd: F32x16,
}

pub struct SpectralFeatures {
    high_band: Option<HighBand>,
    states: [BinState; MASK_VECTORS],
    noise: [BinNoise; MASK_VECTORS],
    leakages: [BinLeakage; MASK_VECTORS],
    /// The whole estimate's energy, held with the decay of a small room.
    broadband_tail: f32,
    harmonics: HarmonicEnhancer,
}

impl SpectralFeatures {
    pub fn new(block_size: usize) -> Self {
        let leakage = BinLeakage {
            narrowband: LeakageTracker::new(-3.0),
            broadband: LeakageTracker::new(-12.0),
        };
        Self {
            high_band: HighBand::new(block_size),
            states: Default::default(),
            noise: [BinNoise {
                error_psd: F32x16::default(),
                noise_psd: F32x16([f32::MAX; LANES]),
            }; MASK_VECTORS],
            leakages: [leakage; MASK_VECTORS],
            broadband_tail: 0.0,
            harmonics: HarmonicEnhancer::new(),
        }
    }

    pub fn reset_short_term_state(&mut self) {
        self.states.fill(BinState::default());
        self.broadband_tail = 0.0;
    }

    pub fn high_band(&self) -> Option<HighBand> {
        self.high_band
    }

    /// The number of vectors that have bin features.
    pub fn vector_count(&self) -> usize {
        BIN_VECTORS + usize::from(self.high_band.is_some())
    }

    /// Returns the noise PSD of vector `index`, if that is below 8 kHz.
    #[inline(always)]
    pub fn get_noise_psd(&self, index: usize) -> Option<&F32x16> {
        self.noise[..BIN_VECTORS]
            .get(index)
            .map(|noise| &noise.noise_psd)
    }

    pub fn update_noise_psd(&mut self, input: &PostFilterInput, capture_peak: f32) {
        let vector_count = self.vector_count();
        let high_band = self.high_band;
        let states = &mut self.noise[..vector_count];
        vectorized!(|simd| for (i, state) in states.iter_mut().enumerate() {
            let error = simd.load_complex(&gather_inputs(input, i, high_band).error);
            let error_power = error.power() + db_to_power(-DYNAMIC_RANGE_DB) * capture_peak;
            let error_psd = simd.load(&state.error_psd).lerp(error_power, SMOOTHING);
            state.error_psd = error_psd.store();
            state.noise_psd = (simd.load(&state.noise_psd) * NOISE_RISE_FACTOR)
                .min(error_psd.max(error_power))
                .store();
        })
    }

    /// Fills in the features, and returns the energy of the echo estimate below 8 kHz.
    pub fn extract(
        &mut self,
        input: &PostFilterInput,
        context: SpectralContext,
        features: &mut Features,
    ) -> f32 {
        let vector_count = self.vector_count();
        let high_band = self.high_band;
        let broadband_tail = self.broadband_tail;
        // The leakage is learned only from echo that is not faint.
        let broadband_weight = context.leakage_rate * broadband_tail
            / (broadband_tail + 0.01 * context.estimate_peak + 1e-20);
        let states = self.states[..vector_count]
            .iter_mut()
            .zip(&mut self.leakages);
        let noise = &self.noise;
        let bin_features = &mut features.bins[..vector_count];
        let frame_features = &mut features.frame;
        let mut harmonic_input = [Complex32x16::default(); HARMONIC_VECTORS];
        let harmonic_bins = &mut harmonic_input;
        let estimate_energy = vectorized!(|simd| {
            let floor = simd.splat(db_to_power(-DYNAMIC_RANGE_DB) * context.capture_peak);
            let log_broadband_tail = (floor + broadband_tail).fast_log2();
            let mut bands = BandInputs::zeroed();
            let mut padded_error: PaddedSpectrum = [floor.store(); _];
            let mut padded_excess = PaddedSpectrum::zeroed();
            let mut estimate_energy = simd.splat(0.0);
            for (i, (output, (state, leakage))) in bin_features.iter_mut().zip(states).enumerate() {
                let inputs = gather_inputs(input, i, high_band);
                let capture = simd.load_complex(&inputs.capture);
                let error = simd.load_complex(&inputs.error);
                let estimate = capture - error;
                let capture_power = capture.power() + floor;
                let error_power = error.power() + floor;
                let estimate_power = estimate.power() + floor;
                let residual_power = simd.load(&inputs.residual_psd) + floor;

                let previous_error_psd = simd.load(&state.error_psd) + floor;
                let error_psd = previous_error_psd.lerp(error_power, SMOOTHING);
                let estimate_psd = simd
                    .load(&state.estimate_psd)
                    .lerp(estimate_power, SMOOTHING);
                let inverse_error_psd = simd.splat(1.0) / error_psd;
                let cross_psd = (simd.load_complex(&state.cross_psd) * (1.0 - SMOOTHING))
                    .add_correlation(estimate * SMOOTHING, error)
                    .flush_to_zero();
                let coherence = (cross_psd * inverse_error_psd)
                    .dot(cross_psd * (simd.splat(1.0) / estimate_psd));
                let phase_advance = (simd.load_complex(&state.phase_advance) * (1.0 - SMOOTHING))
                    .add_correlation(simd.load_complex(&state.previous_error) * SMOOTHING, error)
                    .flush_to_zero();
                let tonality = (phase_advance * inverse_error_psd)
                    .power()
                    .min(simd.splat(1.0));
                let tail = (simd.load(&state.tail) * TAIL_FORGETTING_FACTOR).max(estimate_power);
                let long_tail =
                    (simd.load(&state.long_tail) * LONG_TAIL_FORGETTING_FACTOR).max(estimate_psd);
                let noise_psd = simd.load(&noise[i].noise_psd);

                let log_error = error_power.fast_log2();
                let over_tail = log_error - tail.fast_log2();
                let over_noise = log_error - noise_psd.fast_log2();
                let weight =
                    tail * context.leakage_rate / tail.add_product(noise_psd, simd.splat(30.0));
                let over_leakage = leakage.narrowband.update(simd, over_tail, weight);
                let over_broadband_leakage = leakage.broadband.update(
                    simd,
                    log_error - log_broadband_tail,
                    simd.splat(broadband_weight),
                );
                let excess = over_leakage.min(over_noise).clamp(-4.0, 12.0);
                let previous_excess = simd.load(&state.excess);

                *state = BinState {
                    error_psd: error_psd.store(),
                    estimate_psd: estimate_psd.store(),
                    cross_psd: cross_psd.store(),
                    previous_error: error.store(),
                    phase_advance: phase_advance.store(),
                    tail: tail.store(),
                    long_tail: long_tail.store(),

                    excess: previous_excess.smooth(excess, SMOOTHING).store(),
                };
                output.over_estimate = scale_log_ratio(log_error - estimate_power.fast_log2());
                output.over_capture = scale_log_ratio(log_error - capture_power.fast_log2());
                output.over_residual = scale_log_ratio(log_error - residual_power.fast_log2());
                output.over_previous_error =
                    scale_log_ratio(log_error - previous_error_psd.fast_log2());
                output.over_tail = scale_log_ratio(over_tail);
                output.over_noise = scale_log_ratio(over_noise);
                output.coherence = (coherence * 2.0).clamp(0.0, 2.0).store();
                output.over_leakage = scale_log_ratio(over_leakage);
                output.over_broadband_leakage = scale_log_ratio(over_broadband_leakage);
                output.tonality = (tonality * 2.0).store();
                output.over_long_tail = scale_log_ratio(log_error - long_tail.fast_log2());
                output.previous_excess = scale_log_ratio(previous_excess);

                bands.error[i] = error_power.store();
                bands.estimate[i] = estimate_power.store();
                bands.residual[i] = residual_power.store();
                bands.capture[i] = capture_power.store();
                bands.coherence[i] = coherence.store();
                bands.excess[i] = (excess * 0.2).store();
                bands.broadband_excess[i] = output.over_broadband_leakage;
                bands.tonality[i] = tonality.store();
                padded_error[i + 1] = error_power.store();
                padded_excess[i + 1] = excess.store();
                if let Some(bins) = harmonic_bins.get_mut(i) {
                    bins.re = (excess - 2.0).max(simd.splat(0.0)).store();
                }
                if i < BIN_VECTORS {
                    estimate_energy += estimate.power();
                }
            }
            if !context.is_skipped {
                compare_with_neighbors(simd, &padded_error, &padded_excess, bin_features);
                pool_features(simd, &bands, context.capture_peak, frame_features);
            }
            estimate_energy.sum()
        });
        self.broadband_tail =
            flush_to_zero(estimate_energy.max(TAIL_FORGETTING_FACTOR * broadband_tail));
        if context.is_skipped {
            return estimate_energy;
        }
        for (output, comb) in features
            .bins
            .iter_mut()
            .zip(self.harmonics.extract_comb(&harmonic_input))
        {
            output.harmonic_comb = F32x16(
                comb.re
                    .0
                    .map(|value| (0.3 * value).clamp(-FEATURE_LIMIT, FEATURE_LIMIT)),
            );
        }
        estimate_energy
    }
}

#[inline(always)]
fn gather_inputs(input: &PostFilterInput, index: usize, high_band: Option<HighBand>) -> BinInputs {
    let capture = &input.frame.capture;
    let residual_psd = &input.frame.linear.residual_psd;
    match high_band {
        Some(high_band) if index == BIN_VECTORS => {
            let gather_spectrum = |spectrum: &[Complex32x16]| Complex32x16 {
                re: high_band.gather(|index| &spectrum[index].re),
                im: high_band.gather(|index| &spectrum[index].im),
            };
            BinInputs {
                capture: gather_spectrum(capture),
                error: gather_spectrum(input.error),
                residual_psd: high_band.gather(|index| &residual_psd[index]),
            }
        }
        _ if index < capture.len() => BinInputs {
            capture: capture[index],
            error: input.error[index],
            residual_psd: residual_psd[index],
        },
        _ => BinInputs::default(),
    }
}

/// Measures how far each bin exceeds its neighbors, as a harmonic does, and the neighbors' own excess.
#[inline(always)]
fn compare_with_neighbors<S: Simd>(
    simd: S,
    error: &PaddedSpectrum,
    excess: &PaddedSpectrum,
    features: &mut [BinFeatures],
) {
    let error_bins: &[f32; (MASK_VECTORS + 2) * LANES] = must_cast_ref(error);
    let excess_bins: &[f32; (MASK_VECTORS + 2) * LANES] = must_cast_ref(excess);
    for (i, output) in features.iter_mut().enumerate() {
        let mut error_sum = simd.splat(0.0);
        let mut excess_sum = simd.splat(0.0);
        for bins in error_bins[(i + 1) * LANES - 3..][..LANES + 6].array_windows() {
            error_sum += simd.load_unaligned(bins);
        }
        for bins in excess_bins[(i + 1) * LANES - 1..][..LANES + 2].array_windows() {
            excess_sum += simd.load_unaligned(bins);
        }
        let contrast = simd.load(&error[i + 1]).fast_log2() - error_sum.fast_log2();
        output.over_neighbors = ((contrast + 3.0) * 0.5)
            .clamp(-FEATURE_LIMIT, FEATURE_LIMIT)
            .store();
        output.neighbor_excess = scale_log_ratio(excess_sum * 0.5);
    }
}

#[inline(always)]
fn pool_features<S: Simd>(
    simd: S,
    bins: &BandInputs,
    capture_peak: f32,
    features: &mut FrameFeatures,
) {
    features.error = compress_powers(simd, &pool_spectrum(simd, &bins.error), capture_peak);
    features.estimate = compress_powers(simd, &pool_spectrum(simd, &bins.estimate), capture_peak);
    features.residual = compress_powers(simd, &pool_spectrum(simd, &bins.residual), capture_peak);
    features.capture = compress_powers(simd, &pool_spectrum(simd, &bins.capture), capture_peak);
    features.coherence = average_bands(simd, &bins.coherence, 3.0, 0.5);
    features.excess = average_bands(simd, &bins.excess, 1.5, 0.0);
    features.broadband_excess = average_bands(simd, &bins.broadband_excess, 1.0, 0.0);
    features.tonality = average_bands(simd, &bins.tonality, 3.0, 0.5);
}

#[inline(always)]
fn pool_spectrum(simd: impl Simd, [bins @ .., _high_band]: &Spectrum) -> PerBand {
    pool_bins(simd, bins)
}

/// Returns `scale` times the mean of each band, less `offset`.
#[inline(always)]
fn average_bands<S: Simd>(simd: S, spectrum: &Spectrum, scale: f32, offset: f32) -> PerBand {
    let mut bands = pool_spectrum(simd, spectrum);
    for (band, width) in bands.iter_mut().zip([1.0, 1.0, 2.0, 6.0]) {
        *band = (simd.load(band) * (scale / width) - offset)
            .clamp(-FEATURE_LIMIT, FEATURE_LIMIT)
            .store();
    }
    bands
}

#[inline(always)]
fn scale_log_ratio<S: Simd>(log_ratio: Lanes<S>) -> F32x16 {
    (log_ratio * 0.2)
        .clamp(-FEATURE_LIMIT, FEATURE_LIMIT)
        .store()
}

/// Maps the dynamic range below `peak` logarithmically to about [−2, 2].
#[inline(always)]
pub fn compress_powers<S: Simd>(simd: S, powers: &PerBand, peak: f32) -> PerBand {
    let mut bands = *powers;
    for band in &mut bands {
        let log_power =
            (simd.load(band) * (1.0 / peak) + db_to_power(-DYNAMIC_RANGE_DB)).fast_log2();
        *band = ((log_power + 16.0) * 0.14)
            .clamp(-FEATURE_LIMIT, FEATURE_LIMIT)
            .store();
    }
    bands
}
