//! Wiener filter theory and the mean-square analysis of LMS: stability, misadjustment and learning curve.

use super::checks::check_count;
use super::{Real, Sample};
use crate::kernel::vector::dot;
use crate::{Error, Result, Weights};

/// The eigendecomposition of a correlation matrix of this order takes a few seconds.
const MAX_TAPS: usize = 512;

/// Returns a step size at which LMS cannot diverge on `input`, even if it is nonstationary: `1 / max ‖x(n)‖²` over all
/// input vectors of `taps` samples. It is infinite for silence.
pub fn stable_step_size<T: Sample>(input: &[T], taps: usize) -> f64 {
    let compute_power = |sample: &T| {
        Some(sample.power().wide())
            .filter(|power| power.is_finite())
            .unwrap_or(0.0)
    };
    let mut energy = 0.0;
    let mut peak_energy = 0.0_f64;
    for (n, sample) in input.iter().enumerate() {
        energy += compute_power(sample)
            - n.checked_sub(taps)
                .map_or(0.0, |oldest| compute_power(&input[oldest]));
        peak_energy = peak_energy.max(energy);
    }
    peak_energy.recip()
}

/// The Wiener solution of a real, stationary problem, and the convergence of LMS (`w += μ·e·x`) to it under
/// the independence assumption, for Gaussian inputs.
#[doc(alias = "Wiener", alias = "msepred")]
#[derive(Clone, Debug)]
pub struct Theory {
    eigenvalues: Vec<f64>,
    /// The Wiener solution in the eigenvector basis.
    modes: Vec<f64>,
    taps: Weights<f64>,
    min_mse: f64,
}

impl Theory {
    /// Solves the Wiener–Hopf equations for the autocorrelation `E[x(n)·x(n−k)]`, the cross-correlation
    /// `E[d(n)·x(n−k)]` and the desired power `E[d²]`. Each correlation has one value per tap, from 1 to 512.
    pub fn new(
        autocorrelation: &[f64],
        cross_correlation: &[f64],
        desired_power: f64,
    ) -> Result<Self> {
        let taps = autocorrelation.len();
        check_count("the number of taps for the Wiener solution", taps, MAX_TAPS)?;
        let is_finite = autocorrelation
            .iter()
            .chain(cross_correlation)
            .all(|value| value.is_finite());
        if cross_correlation.len() != taps || !is_finite || autocorrelation[0] <= 0.0 {
            return Err(Error::Invalid(
                "the correlations must be finite and of equal length, and the input power must be above 0".into(),
            ));
        }
        let matrix = Weights::from_fn(taps, taps, |row, column| {
            autocorrelation[row.abs_diff(column)]
        });
        let (eigenvalues, vectors) = compute_eigenvectors(matrix);
        // A mode that the input does not excite is undetermined. Zero gives the minimum-norm solution.
        let floor = 1e-13 * autocorrelation[0];
        let solve_mode = |k: usize| dot(vectors.row(k), cross_correlation) / eigenvalues[k];
        let modes: Vec<f64> = (0..taps)
            .map(|k| {
                if eigenvalues[k] > floor {
                    solve_mode(k)
                } else {
                    0.0
                }
            })
            .collect();
        let wiener = Weights::from_fn(1, taps, |_, tap| {
            (0..taps).map(|k| modes[k] * vectors.row(k)[tap]).sum()
        });
        let min_mse = (desired_power - dot(wiener.as_slice(), cross_correlation)).max(0.0);
        let eigenvalues = eigenvalues.iter().map(|value| value.max(0.0)).collect();
        Ok(Self {
            eigenvalues,
            modes,
            taps: wiener,
            min_mse,
        })
    }

    /// Estimates the correlations by time averages over the two signals. `taps` is from 1 to 512.
    pub fn estimate<T: Real>(input: &[T], desired: &[T], taps: usize) -> Result<Self> {
        check_count("the number of taps for the Wiener solution", taps, MAX_TAPS)?;
        let length = input.len().min(desired.len());
        let [input, desired] =
            [input, desired].map(|s| s[..length].iter().map(|x| x.wide()).collect::<Vec<_>>());
        let correlate = |later: &[f64], earlier: &[f64], lag: usize| {
            dot(&later[lag.min(length)..], earlier) / length as f64
        };
        let correlate_with_input = |later: &[f64]| {
            (0..taps)
                .map(|lag| correlate(later, &input, lag))
                .collect::<Vec<_>>()
        };
        Self::new(
            &correlate_with_input(&input),
            &correlate_with_input(&desired),
            correlate(&desired, &desired, 0),
        )
    }

    /// The Wiener solution `R⁻¹p`: the taps that minimize the MSE.
    pub fn wiener_taps(&self) -> &Weights<f64> {
        &self.taps
    }

    /// The minimum mean squared error (MMSE), in the unit of the desired power.
    #[doc(alias = "mmse", alias = "Jmin")]
    pub fn least_error(&self) -> f64 {
        self.min_mse
    }

    /// `λmax/λmin` of the input correlation matrix, at least 1. LMS converges more slowly as it grows.
    #[doc(alias = "condition_number")]
    pub fn eigenvalue_spread(&self) -> f64 {
        self.max_eigenvalue()
            / self
                .eigenvalues
                .iter()
                .copied()
                .fold(f64::INFINITY, f64::min)
    }

    /// Returns the misadjustment: the steady-state excess MSE divided by the minimum MSE. It is about `μ·tr(R)/2` for a
    /// small step size, and infinite for an unstable one.
    pub fn misadjustment(&self, step_size: f64) -> f64 {
        let modal_sum: f64 = self
            .eigenvalues
            .iter()
            .map(|value| 0.5 / ((step_size * value).recip() - 1.0))
            .sum();
        let is_stable = step_size * self.max_eigenvalue() < 1.0 && modal_sum < 1.0;
        if is_stable {
            modal_sum / (1.0 - modal_sum)
        } else {
            f64::INFINITY
        }
    }

    /// Returns the mean-square stability bound: the step size above which the MSE grows without bound. A nonstationary
    /// input needs a smaller one; see [`stable_step_size`].
    #[doc(alias = "maxstep")]
    pub fn largest_stable_step(&self) -> f64 {
        let mut stable = 0.0;
        let mut unstable = self.max_eigenvalue().recip();
        for _ in 0..f64::MANTISSA_DIGITS {
            let middle = f64::midpoint(stable, unstable);
            if self.misadjustment(middle).is_finite() {
                stable = middle;
            } else {
                unstable = middle;
            }
        }
        stable
    }

    /// Returns the MSE `E[e²(n)]` for `n` = 0, 1, 2, …, starting from taps of zero. The iterator is infinite.
    pub fn learning_curve(&self, step_size: f64) -> impl Iterator<Item = f64> {
        let mut variances: Vec<f64> = self.modes.iter().map(|mode| mode * mode).collect();
        std::iter::repeat_with(move || {
            let mse = self.min_mse + dot(&self.eigenvalues, &variances);
            for (variance, eigenvalue) in variances.iter_mut().zip(&self.eigenvalues) {
                let rate = step_size * eigenvalue;
                *variance = (1.0 - 2.0 * rate * (1.0 - rate)) * *variance + step_size * rate * mse;
            }
            mse
        })
    }

    fn max_eigenvalue(&self) -> f64 {
        self.eigenvalues.iter().copied().fold(0.0, f64::max)
    }
}

/// Returns the eigenvalues of a symmetric matrix, and its eigenvectors as rows, by the cyclic Jacobi method.
///
/// faer's solver is not used because this module is part of the build without features, which faer would enlarge from
/// 49 crates to 74.
fn compute_eigenvectors(mut matrix: Weights<f64>) -> (Vec<f64>, Weights<f64>) {
    /// Convergence is quadratic, and takes about ten sweeps.
    const MAX_SWEEPS: usize = 50;
    let size = matrix.rows();
    let tolerance = f64::EPSILON * matrix.row(0)[0];
    let mut vectors = Weights::from_fn(size, size, |row, column| f64::from(row == column));
    for _ in 0..MAX_SWEEPS {
        let mut has_rotated = false;
        for (p, q) in (0..size).flat_map(|q| (0..q).map(move |p| (p, q))) {
            let a_pp = matrix.row(p)[p];
            let a_qq = matrix.row(q)[q];
            let a_pq = matrix.row(p)[q];
            if a_pq.abs() <= tolerance {
                continue;
            }
            let angle = 0.5 * (2.0 * a_pq / (a_pp - a_qq)).atan();
            rotate_rows(&mut vectors, p, q, angle);
            rotate_rows(&mut matrix, p, q, angle);
            matrix.row_mut(p)[p] = a_pp + a_pq * angle.tan();
            matrix.row_mut(p)[q] = 0.0;
            matrix.row_mut(q)[p] = 0.0;
            matrix.row_mut(q)[q] = a_qq - a_pq * angle.tan();
            for k in 0..size {
                matrix.row_mut(k)[p] = matrix.row(p)[k];
                matrix.row_mut(k)[q] = matrix.row(q)[k];
            }
            has_rotated = true;
        }
        if !has_rotated {
            break;
        }
    }
    ((0..size).map(|k| matrix.row(k)[k]).collect(), vectors)
}

/// Applies a Givens rotation to rows `p` and `q`, where `p < q`.
fn rotate_rows(matrix: &mut Weights<f64>, p: usize, q: usize, angle: f64) {
    let size = matrix.columns();
    let (sin, cos) = angle.sin_cos();
    let (before, after) = matrix.as_mut_slice().split_at_mut(q * size);
    for (a, b) in before[p * size..][..size].iter_mut().zip(after) {
        (*a, *b) = (cos * *a + sin * *b, cos * *b - sin * *a);
    }
}
