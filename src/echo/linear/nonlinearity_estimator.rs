//! Estimates the loudspeaker [`Nonlinearity`]. Each polynomial term is filtered by the head of the
//! main filter, and recursive least squares fits those regressors to the main filter's error.

use std::array::from_fn;

use crate::adapt::kalman::KalmanFir;
use crate::dsp::{Fft, History};
use crate::echo::block::{BLOCKS_PER_SECOND, SPEECH_VECTORS};
use crate::echo::level::db_to_power;
use crate::echo::linear::filter::HEAD_PARTITIONS;
use crate::echo::linear::nonlinearity::{Nonlinearity, POLYNOMIAL_ORDER};
use crate::echo::linear::render_history::RenderHistory;
use crate::kernel::level::peak;
use crate::kernel::{Complex32x16, Load, solve, vectorized};

/// The linear gain, then the coefficients. The gain is fitted only so that it does not bias them.
const REGRESSOR_COUNT: usize = 1 + POLYNOMIAL_ORDER;
/// The knee as a fraction of the render peak. It is updated when that has grown by the second factor.
const KNEE_RATIO: f32 = 0.4;
const KNEE_HYSTERESIS: f32 = 1.5;
/// A time constant of 2 s.
const FORGETTING_FACTOR: f32 = 0.995;
/// Damps the first updates, in which the error is mostly filter misadjustment.
const REGULARIZATION: f32 = 100.0;
/// After its first second, a model with less distortion, relative to the echo, is updated only in
/// `ACTIVE_BLOCKS` of every `PERIOD_BLOCKS`.
const MIN_DISTORTION_DB: f32 = -35.0;
const ACTIVE_BLOCKS: usize = 10;
const PERIOD_BLOCKS: usize = 48;

type Vector = [f32; REGRESSOR_COUNT];
type Matrix = [Vector; REGRESSOR_COUNT];

pub struct NonlinearityEstimator {
    /// `v` and `s·vᵏ` over the latest frame.
    saturated: Vec<f32>,
    term: Vec<f32>,
    term_spectra: [History<Complex32x16>; POLYNOMIAL_ORDER],
    /// Consecutive blocks in `term_spectra`.
    valid_blocks: usize,
    block_count: usize,
    /// The weighted correlation matrix of the regressors.
    information: Matrix,
}

impl NonlinearityEstimator {
    pub fn new(fft: &Fft) -> Self {
        Self {
            saturated: vec![0.0; 2 * fft.block() + 1],
            term: vec![0.0; 2 * fft.block() + 1],
            term_spectra: from_fn(|_| {
                History::new(HEAD_PARTITIONS, fft.width().min(SPEECH_VECTORS))
            }),
            valid_blocks: 0,
            block_count: 0,
            information: Matrix::default(),
        }
    }

    pub fn reset(&mut self) {
        self.valid_blocks = 0;
        self.block_count = 0;
        self.information = Matrix::default();
    }

    /// Marks a discontinuity in the render signal that `update` receives.
    pub fn skip_block(&mut self) {
        self.valid_blocks = 0;
    }

    /// Returns the model of `render`, improved by the block that `filter` has just adapted to.
    pub fn update(
        &mut self,
        filter: &KalmanFir,
        render: &RenderHistory,
        fft: &mut Fft,
    ) -> Nonlinearity {
        let mut model = render.nonlinearity();
        self.block_count = self.block_count.wrapping_add(1);
        let is_due = self.block_count < BLOCKS_PER_SECOND
            || self.block_count % PERIOD_BLOCKS < ACTIVE_BLOCKS;
        if !is_due && !self.is_distorting(model) {
            self.skip_block();
            return model;
        }
        let knee = KNEE_RATIO * peak(render.undistorted_frame());
        if knee > KNEE_HYSTERESIS * model.knee {
            model.knee = knee;
            self.valid_blocks = 0;
            self.information = Matrix::default();
        }
        self.transform_terms(model, render, fft);
        if self.valid_blocks < HEAD_PARTITIONS {
            return model;
        }
        let gradient = self.correlate_regressors(filter, &render.spectra()[0]);
        model = self.solve_update(gradient, model);
        let has_diverged = !model
            .coefficients
            .iter()
            .chain([&model.gain])
            .all(|value| value.abs() < 100.0);
        if has_diverged {
            self.reset();
            return Nonlinearity::default();
        }
        model
    }

    /// Whether `model` adds audible distortion to the echo, beyond a change of gain.
    fn is_distorting(&self, model: Nonlinearity) -> bool {
        let project = |row: &Vector| {
            row[1..]
                .iter()
                .zip(model.coefficients)
                .map(|(r, a)| r * a)
                .sum::<f32>()
        };
        let echo_energy = self.information[0][0];
        let linear_part = project(&self.information[0]);
        let polynomial_energy = project(&self.information.each_ref().map(project));
        polynomial_energy * echo_energy - linear_part * linear_part
            > db_to_power(MIN_DISTORTION_DB) * echo_energy * echo_energy
    }

    fn transform_terms(&mut self, model: Nonlinearity, render: &RenderHistory, fft: &mut Fft) {
        let samples = render.undistorted_frame();
        let saturated = &mut self.saturated[..];
        vectorized!(|_| for (v, &x) in saturated.iter_mut().zip(samples) {
            *v = model.saturate(x);
        });
        self.term.fill(model.knee);
        for spectra in &mut self.term_spectra {
            for (term, v) in self.term.iter_mut().zip(&self.saturated) {
                *term *= v;
            }
            render.pre_emphasis().apply(&self.term, fft.samples());
            fft.transform(spectra.advance());
        }
        self.valid_blocks = self.valid_blocks.saturating_add(1);
    }

    /// Updates the information matrix, and returns each regressor's correlation with the error.
    fn correlate_regressors(
        &mut self,
        filter: &KalmanFir,
        distorted: &History<Complex32x16>,
    ) -> Vector {
        let weights = &filter.paths[0].filter;
        let error = &filter.spectrum[..];
        let precision = &filter.precision[..];
        let inputs: [_; REGRESSOR_COUNT] = from_fn(|k| {
            k.checked_sub(1)
                .map_or(distorted, |term| &self.term_spectra[term])
        });
        let information = &mut self.information;
        vectorized!(|simd| {
            let mut products = [[simd.splat(0.0); REGRESSOR_COUNT]; REGRESSOR_COUNT];
            let mut correlations = [simd.splat(0.0); REGRESSOR_COUNT];
            for i in 0..error.len().min(SPEECH_VECTORS) {
                let mut regressors = [simd.complex_zero(); REGRESSOR_COUNT];
                for partition in 0..HEAD_PARTITIONS {
                    let weight = simd.load_complex(&weights.partition(partition)[i]);
                    for (regressor, input) in regressors.iter_mut().zip(inputs) {
                        *regressor = regressor
                            .add_product(weight, simd.load_complex(&input.row(partition)[i]));
                    }
                }
                for k in 0..REGRESSOR_COUNT {
                    let weighted = regressors[k] * simd.load(&precision[i]);
                    correlations[k] += weighted.dot(simd.load_complex(&error[i]));
                    for j in 0..=k {
                        products[k][j] += weighted.dot(regressors[j]);
                    }
                }
            }
            let mut gradient = Vector::default();
            for k in 0..REGRESSOR_COUNT {
                gradient[k] = correlations[k].sum();
                for j in 0..=k {
                    // Only the second half of each regressor's frame lies in the error's block.
                    information[k][j] =
                        FORGETTING_FACTOR * information[k][j] + 0.5 * products[k][j].sum();
                    information[j][k] = information[k][j];
                }
            }
            gradient
        })
    }

    /// Takes one Gauss–Newton step, and sets the gain so that the echo level is unchanged.
    fn solve_update(&self, mut gradient: Vector, model: Nonlinearity) -> Nonlinearity {
        let mut regularized = self.information;
        for (k, row) in regularized.iter_mut().enumerate().skip(1) {
            row[k] += REGULARIZATION + 1e-4 * row[k];
        }
        solve(regularized.as_flattened_mut(), 1e-3, &mut gradient);
        let [_, steps @ ..] = gradient;
        let [echo_energy, correlations @ ..] = self.information[0];
        let gain_increase = steps
            .iter()
            .zip(correlations)
            .map(|(step, r)| step * r)
            .sum::<f32>()
            / (echo_energy + 1e-3);
        let gain = (1.0 - gain_increase).clamp(0.8, 1.25);
        Nonlinearity {
            knee: model.knee,
            gain: model.gain * gain,
            coefficients: from_fn(|k| model.coefficients[k] * gain + steps[k]),
        }
    }
}
