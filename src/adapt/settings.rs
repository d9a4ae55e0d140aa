//! Selects a filter by the name of its rule and optional parameters, for the command line and language bindings.

use serde::Deserialize;

use super::{Method, Rule};
use crate::{Error, Result};

const DEFAULT_LEAK: f64 = 1e-5;
const DEFAULT_PROJECTION_ORDER: usize = 4;

/// The name of a [`Rule`], or of the block filter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "kebab-case")]
pub enum RuleName {
    /// Least mean squares (LMS)
    Lms,
    /// Normalized LMS (NLMS)
    #[cfg_attr(feature = "cli", value(aliases = ["normalized", "normalised"]))]
    Nlms,
    /// Leaky LMS
    Leaky,
    /// Sign-error LMS
    Sign,
    /// Sign-sign LMS
    SignSign,
    /// Improved proportionate NLMS (IPNLMS)
    Proportionate,
    /// Affine projection (APA)
    Affine,
    /// Recursive least squares (RLS)
    Rls,
    /// Partitioned-block frequency-domain Kalman filter, or NLMS if a step size is given
    Block,
}

impl RuleName {
    /// Whether the stable range of the step size depends on the signal level, so that it has no default.
    pub fn needs_step_size(self) -> bool {
        matches!(self, Self::Lms | Self::Leaky | Self::Sign | Self::SignSign)
    }
}

/// The optional parameters of a [`Rule`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RuleSettings {
    /// `μ`, for every rule but RLS. The default of a normalized rule is 0.2, and of the block filter the Kalman gain.
    pub step_size: Option<f64>,
    /// `ε`, above 0, for NLMS, affine projection and RLS. By default it is proportional to the input level.
    pub regularization: Option<f64>,
    /// The RLS forgetting factor `λ`, in (0, 1]. The default is 1.
    pub forgetting: Option<f64>,
    /// The affine projection order, from 1 to 32. The default is 4.
    pub order: Option<usize>,
    /// The leakage per sample of leaky LMS, in [0, 1). The default is 0.00001.
    pub leak: Option<f64>,
}

impl RuleSettings {
    /// Returns the method for the rule `name`. Fails if a parameter does not apply to it, or a required one is missing.
    pub fn to_method(self, name: RuleName) -> Result<Method> {
        self.check_applicability(name)?;
        let step_size = self.step_size.unwrap_or(Rule::DEFAULT_STEP_SIZE);
        let regularization = self.regularization;
        Ok(Method::Sample(match name {
            RuleName::Lms => Rule::Lms { step_size },
            RuleName::Nlms => Rule::Normalized {
                step_size,
                regularization,
            },
            RuleName::Leaky => Rule::Leaky {
                step_size,
                leak: self.leak.unwrap_or(DEFAULT_LEAK),
            },
            RuleName::Sign => Rule::Sign { step_size },
            RuleName::SignSign => Rule::SignSign { step_size },
            RuleName::Proportionate => Rule::Proportionate { step_size },
            RuleName::Affine => Rule::AffineProjection {
                step_size,
                order: self.order.unwrap_or(DEFAULT_PROJECTION_ORDER),
                regularization,
            },
            RuleName::Rls => Rule::Rls {
                forgetting: self.forgetting.unwrap_or(1.0),
                regularization,
            },
            RuleName::Block => {
                return Ok(Method::Block {
                    step_size: self.step_size,
                });
            }
        }))
    }

    fn check_applicability(self, name: RuleName) -> Result<()> {
        use RuleName::{Affine, Leaky, Nlms, Rls};
        let inapplicable = if self.step_size.is_some() && name == Rls {
            "a step size"
        } else if self.regularization.is_some() && !matches!(name, Nlms | Affine | Rls) {
            "regularization"
        } else if self.forgetting.is_some() && name != Rls {
            "a forgetting factor"
        } else if self.order.is_some() && name != Affine {
            "a projection order"
        } else if self.leak.is_some() && name != Leaky {
            "a leak"
        } else if self.step_size.is_none() && name.needs_step_size() {
            return Err(Error::Invalid(
                "this rule needs a step size, because its stable range depends on the input power"
                    .into(),
            ));
        } else {
            return Ok(());
        };
        Err(Error::Invalid(format!(
            "{inapplicable} does not apply to this rule"
        )))
    }
}
