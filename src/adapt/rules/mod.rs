//! The weight update rules, one per file. In their equations `x` is the input vector, `x̄` its complex conjugate, `e`
//! the a priori error, `μ` the step size and `ε` the regularization.

mod affine;
mod leaky;
mod lms;
mod normalized;
mod proportionate;
mod rls;
mod sign;

use pulp::Simd;

use super::checks::check_normalized_step_size;
use super::{Real, Sample, StateVisitor};
use crate::error::check_positive;
use crate::{Error, Result};

/// The algorithm that updates the weights `w` from the input vector `x` and the a priori error `e`.
///
/// A `regularization` of `None` is proportional to the input level, which makes the rule scale-invariant.
#[doc(alias = "algorithm")]
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rule {
    /// Least mean squares (LMS): `w += μ·e·x̄`.
    Lms {
        /// `μ`, above 0. [`stable_step_size`](super::stable_step_size) gives a safe value.
        step_size: f64,
    },
    /// Normalized LMS (NLMS): `w += μ·e·x̄ / (ε + ‖x‖²)`.
    #[doc(alias = "NLMS")]
    Normalized {
        /// `μ`, in (0, 2).
        step_size: f64,
        /// `ε`, above 0, in the unit of `‖x‖²`.
        regularization: Option<f64>,
    },
    /// Leaky LMS, which bounds the weights of modes that the input does not excite: `w = (1 − leak)·w + μ·e·x̄`.
    Leaky {
        /// `μ`, above 0.
        step_size: f64,
        /// The leakage per sample, in [0, 1).
        leak: f64,
    },
    /// Sign-error LMS, which is robust to impulsive noise: `w += μ·sign(e)·x̄`.
    #[doc(alias = "sign-error")]
    Sign {
        /// `μ`, above 0.
        step_size: f64,
    },
    /// Sign-sign LMS: `w += μ·sign(e)·sign(x̄)`.
    SignSign {
        /// `μ`, above 0.
        step_size: f64,
    },
    /// Improved proportionate NLMS (IPNLMS). Each weight's step size grows with its magnitude, so that a sparse impulse
    /// response converges quickly.
    #[doc(alias = "IPNLMS", alias = "PNLMS")]
    Proportionate {
        /// `μ`, in (0, 2).
        step_size: f64,
    },
    /// The affine projection algorithm (APA), which converges faster than NLMS on coloured input such as speech.
    #[doc(alias = "APA")]
    AffineProjection {
        /// `μ`, in (0, 2).
        step_size: f64,
        /// The projection order: the number of input vectors in each update, from 1 to 32.
        order: usize,
        /// `ε`, above 0, in the unit of `‖x‖²`.
        regularization: Option<f64>,
    },
    /// Exponentially weighted recursive least squares (RLS), for up to 2,048 taps. It converges fastest, and costs
    /// O(taps²) per sample.
    Rls {
        /// The forgetting factor `λ`, in (0, 1]. The effective memory is `1/(1 − λ)` samples.
        #[doc(alias = "lambda")]
        forgetting: f64,
        /// `ε`, above 0. The inverse correlation matrix is initialized to `I/ε`. With `None`, adaptation starts after
        /// the first `taps` samples, from which the input level is measured.
        #[doc(alias = "delta")]
        regularization: Option<f64>,
    },
}

impl Rule {
    /// The default of the normalized rules. Their steady-state MSE is then 0.5 dB above the minimum.
    pub(super) const DEFAULT_STEP_SIZE: f64 = 0.2;
}

/// NLMS with a step size of 0.2.
impl Default for Rule {
    fn default() -> Self {
        Self::Normalized {
            step_size: Self::DEFAULT_STEP_SIZE,
            regularization: None,
        }
    }
}

/// The operands of one weight update.
#[derive(Clone, Copy)]
pub(super) struct UpdateInput<'a, T: Sample> {
    pub input: &'a [T],
    pub error: T,
    /// `‖x‖²`
    pub energy: T::Real,
    /// The decaying peak of `energy`. It is never zero.
    pub level: T::Real,
}

/// `ε = constant + level_ratio·level`
#[derive(Clone, Copy, Debug)]
pub(super) struct Regularization<R> {
    constant: R,
    level_ratio: R,
}

impl<R: Real> Regularization<R> {
    /// −25 dB. An input further below its peak is a pause, in which the error is mostly noise.
    const DEFAULT_LEVEL_RATIO: f64 = 3e-3;

    fn new(constant: Option<f64>) -> Result<Self> {
        Ok(match constant {
            Some(constant) => Self {
                constant: R::of(check_positive("the regularization", constant)?),
                level_ratio: R::zero(),
            },
            None => Self {
                constant: R::zero(),
                level_ratio: R::of(Self::DEFAULT_LEVEL_RATIO),
            },
        })
    }

    fn is_adaptive(self) -> bool {
        self.constant.is_zero()
    }

    #[inline(always)]
    fn evaluate(self, level: R) -> R {
        self.constant + self.level_ratio * level
    }
}

/// A rule with validated parameters, and its state.
#[derive(Clone, Debug)]
pub(super) struct RuleState<T: Sample> {
    step_size: f64,
    kind: Kind<T>,
}

#[derive(Clone, Debug)]
enum Kind<T: Sample> {
    Lms,
    Normalized(Regularization<T::Real>),
    Leaky { leakage_factor: T::Real },
    Sign,
    SignSign,
    Proportionate(Regularization<T::Real>),
    AffineProjection(Box<affine::Projection<T>>),
    Rls(Box<rls::Rls<T>>),
}

impl<T: Sample> RuleState<T> {
    pub fn new(rule: Rule, taps: usize) -> Result<Self> {
        let step_size = match rule {
            Rule::Lms { step_size }
            | Rule::Leaky { step_size, .. }
            | Rule::Sign { step_size }
            | Rule::SignSign { step_size } => check_positive("the step size", step_size)?,
            Rule::Normalized { step_size, .. }
            | Rule::Proportionate { step_size }
            | Rule::AffineProjection { step_size, .. } => check_normalized_step_size(step_size)?,
            Rule::Rls { .. } => 1.0,
        };
        let kind = match rule {
            Rule::Lms { .. } => Kind::Lms,
            Rule::Normalized { regularization, .. } => {
                Kind::Normalized(Regularization::new(regularization)?)
            }
            Rule::Leaky { leak, .. } => Kind::Leaky {
                leakage_factor: leaky::compute_leakage_factor(leak)?,
            },
            Rule::Sign { .. } => Kind::Sign,
            Rule::SignSign { .. } => Kind::SignSign,
            Rule::Proportionate { .. } => Kind::Proportionate(Regularization::new(None)?),
            Rule::AffineProjection {
                order,
                regularization,
                ..
            } => {
                let regularization = Regularization::new(regularization)?;
                Kind::AffineProjection(affine::Projection::new(taps, order, regularization)?.into())
            }
            Rule::Rls {
                forgetting,
                regularization,
            } => Kind::Rls(rls::Rls::new(taps, forgetting, regularization)?.into()),
        };
        Ok(Self { step_size, kind })
    }

    #[inline(always)]
    pub fn update<S: Simd>(&mut self, simd: S, weights: &mut [T], update: UpdateInput<T>) {
        let step_size = Real::of(self.step_size);
        match &mut self.kind {
            Kind::Lms => lms::update_weights(simd, weights, update, step_size),
            Kind::Normalized(regularization) => {
                normalized::update_weights(simd, weights, update, step_size, *regularization)
            }
            Kind::Leaky { leakage_factor } => {
                leaky::update_weights(simd, weights, update, step_size, *leakage_factor)
            }
            Kind::Sign => sign::update_sign_error(simd, weights, update, step_size),
            Kind::SignSign => sign::update_sign_sign(simd, weights, update, step_size),
            Kind::Proportionate(regularization) => {
                proportionate::update_weights(simd, weights, update, step_size, *regularization)
            }
            Kind::AffineProjection(projection) => {
                projection.update_weights(simd, weights, update, step_size)
            }
            Kind::Rls(rls) => rls.update_weights(simd, weights, update),
        }
    }

    /// Whether an update on an input vector of this `energy` can increase the weight error.
    pub fn is_unstable(&self, energy: T::Real) -> bool {
        let is_unnormalized = matches!(self.kind, Kind::Lms | Kind::Leaky { .. });
        is_unnormalized && self.step_size * energy.wide() > 2.0
    }

    /// Returns the error for a divergence. It suggests a step size of at most `max_step_size`.
    pub fn describe_divergence(&self, max_step_size: f64) -> Error {
        match self.kind {
            Kind::Rls(_) => Error::Invalid(
                "RLS overflowed on this input; increase the forgetting factor or the regularization"
                    .into(),
            ),
            _ => Error::Diverged {
                step_size: self.step_size,
                stable_step_size: max_step_size.min(self.step_size / 2.0),
            },
        }
    }

    /// Whether the step size is normalized, with a regularization that is proportional to the input level.
    pub fn has_adaptive_regularization(&self) -> bool {
        match &self.kind {
            Kind::Normalized(regularization) | Kind::Proportionate(regularization) => {
                regularization.is_adaptive()
            }
            Kind::AffineProjection(projection) => projection.regularization.is_adaptive(),
            _ => false,
        }
    }

    /// Discards the stored errors, which are invalid once the weights have been replaced.
    pub fn clear_errors(&mut self) {
        if let Kind::AffineProjection(projection) = &mut self.kind {
            projection.clear_errors();
        }
    }

    /// Sets the state whose initial value is not zero.
    pub fn initialize(&mut self) {
        if let Kind::Rls(rls) = &mut self.kind {
            rls.initialize();
        }
    }

    pub fn visit_state(&mut self, visitor: &mut StateVisitor) {
        match &mut self.kind {
            Kind::AffineProjection(projection) => projection.visit_state(visitor),
            Kind::Rls(rls) => rls.visit_state(visitor),
            _ => {}
        }
    }
}
