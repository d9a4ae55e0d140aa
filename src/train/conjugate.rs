//! The search direction of conjugate gradient: `d = −g + β·d`.

use crate::kernel::vector::{Real, dot};

/// The conjugate gradient formula for β, from the gradient `g` and the previous gradient `h`. For a quadratic loss the
/// two are equal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Formula {
    /// `β = g·g / h·h`
    FletcherReeves,
    /// `β = max(0, g·(g − h) / h·h)`
    #[default]
    PolakRibiere,
}

impl Formula {
    /// Updates `direction` for the next line search. A zero direction becomes `−gradient`.
    pub(super) fn update_direction<T: Real>(
        self,
        direction: &mut [T],
        gradient: &[T],
        previous_gradient: &[T],
    ) {
        let cross_term = match self {
            Self::FletcherReeves => T::zero(),
            Self::PolakRibiere => dot(gradient, previous_gradient),
        };
        let beta =
            (dot(gradient, gradient) - cross_term) / dot(previous_gradient, previous_gradient);
        let beta = if beta.is_finite() {
            beta.max(T::zero())
        } else {
            T::zero()
        };
        direction
            .iter_mut()
            .zip(gradient)
            .for_each(|(component, &derivative)| *component = beta * *component - derivative);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_formula_gives_its_beta() {
        for (formula, beta) in [
            (Formula::FletcherReeves, 10.0 / 4.0),
            (Formula::PolakRibiere, 8.0 / 4.0),
        ] {
            let mut direction = [1.0, 0.0];
            formula.update_direction(&mut direction, &[1.0, 3.0], &[2.0, 0.0]);
            assert_eq!(direction, [beta - 1.0, -3.0]);
        }
    }
}
