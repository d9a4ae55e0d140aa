//! The scaled examples, and their MSE surface.
//!
//! Weights here have one row for each target, with the bias as the weight of a last input that is always 1.

use faer::linalg::solvers::Solve;
use faer::{Mat, Side};

use crate::kernel::vector::{add_scaled, dot};
use crate::network::{Layer, Scaling, check_dimension};
use crate::{Error, Result, Weights};

pub(super) struct Problem<'a> {
    pub inputs: &'a Weights<f64>,
    pub targets: &'a Weights<f64>,
    pub input_scaling: Scaling,
    pub target_scaling: Scaling,
}

impl<'a> Problem<'a> {
    pub fn new(inputs: &'a Weights<f64>, targets: &'a Weights<f64>, standardize: bool) -> Self {
        let [input_scaling, target_scaling] = [inputs, targets].map(|values| {
            if standardize {
                Scaling::standardize(values)
            } else {
                Scaling::identity(values.columns())
            }
        });
        Self {
            inputs,
            targets,
            input_scaling,
            target_scaling,
        }
    }

    /// The number of weights per unit, including the bias.
    pub fn weight_count(&self) -> usize {
        self.inputs.columns() + 1
    }

    /// The number of values that [`write_row`](Self::write_row) writes.
    pub fn row_width(&self) -> usize {
        self.weight_count() + self.targets.columns()
    }

    /// Writes one example: its scaled inputs, a 1, and its scaled targets.
    pub fn write_row(&self, row: usize, values: &mut [f64]) {
        let (inputs, targets) = values.split_at_mut(self.weight_count());
        inputs
            .iter_mut()
            .zip(self.input_scaling.apply(self.inputs.row(row)))
            .for_each(|(destination, value)| *destination = value);
        inputs[self.weight_count() - 1] = 1.0;
        targets
            .iter_mut()
            .zip(self.target_scaling.apply(self.targets.row(row)))
            .for_each(|(destination, value)| *destination = value);
    }

    /// All examples, in blocks that fit the CPU cache.
    pub fn iterate_blocks(&self) -> impl Iterator<Item = Mat<f64>> {
        let rows = self.inputs.rows();
        let block_rows = (4 * self.row_width()).max(1024);
        let mut values = vec![0.0; self.row_width()];
        (0..rows).step_by(block_rows).map(move |first| {
            let mut block = Mat::zeros(block_rows.min(rows - first), self.row_width());
            for row in 0..block.nrows() {
                self.write_row(first + row, &mut values);
                block
                    .row_mut(row)
                    .iter_mut()
                    .zip(&values)
                    .for_each(|(destination, &value)| *destination = value);
            }
            block
        })
    }

    /// Converts `scaled` weights to a layer in the data's units.
    pub fn to_layer(&self, scaled: &Weights<f64>) -> Layer<f64> {
        let inputs = &self.input_scaling;
        let targets = &self.target_scaling;
        let weights = Weights::from_fn(scaled.rows(), self.weight_count() - 1, |unit, input| {
            scaled.row(unit)[input] * targets.scales[unit] / inputs.scales[input]
        });
        let bias = |unit| {
            targets.invert(unit, scaled.row(unit)[self.weight_count() - 1])
                - dot(weights.row(unit), &inputs.offsets)
        };
        Layer {
            biases: (0..scaled.rows()).map(bias).collect(),
            weights,
        }
    }

    /// The inverse of [`to_layer`](Self::to_layer). `None` gives zeros.
    pub fn to_scaled_weights(&self, layer: Option<&Layer<f64>>) -> Result<Weights<f64>> {
        let Some(Layer { weights, biases }) = layer else {
            return Ok(Weights::zeros(self.targets.columns(), self.weight_count()));
        };
        check_dimension("inputs", self.inputs.columns(), weights.columns())?;
        check_dimension("outputs", self.targets.columns(), weights.rows())?;
        let inputs = &self.input_scaling;
        let targets = &self.target_scaling;
        Ok(Weights::from_fn(
            weights.rows(),
            self.weight_count(),
            |unit, input| {
                let value = match weights.row(unit).get(input) {
                    Some(weight) => weight * inputs.scales[input],
                    None => {
                        biases[unit] + dot(weights.row(unit), &inputs.offsets)
                            - targets.offsets[unit]
                    }
                };
                value / targets.scales[unit]
            },
        ))
    }

    /// Converts the `scaled` MSE of each target to the data's units, and averages them.
    pub fn compute_mse(&self, scaled: impl Iterator<Item = f64>) -> f64 {
        let errors = scaled
            .zip(&self.target_scaling.scales)
            .map(|(error, scale)| error * scale * scale);
        errors.sum::<f64>() / self.targets.columns() as f64
    }
}

/// The MSE surface `E[e²] = E[d²] − 2·p·w + w·R·w`. With it, an epoch of a batch method does not read the examples.
pub(super) struct Quadratic<'a> {
    problem: &'a Problem<'a>,
    correlation: Correlation,
    trace: f64,
    /// `p`, for each target.
    pub cross_correlation: Weights<f64>,
    /// `E[d²]`, for each target.
    powers: Vec<f64>,
}

/// `R`, in whichever form is smaller.
enum Correlation {
    Matrix(Weights<f64>),
    /// `X`, where `R = XᵀX / rows`. It has fewer rows than columns, so `R` is singular.
    Examples(Weights<f64>),
}

impl Correlation {
    fn compute_trace(&self) -> f64 {
        match self {
            Self::Matrix(matrix) => (0..matrix.rows()).map(|row| matrix.row(row)[row]).sum(),
            Self::Examples(examples) => {
                dot(examples.as_slice(), examples.as_slice()) / examples.rows() as f64
            }
        }
    }

    /// Adds `R·vector` to `product`.
    fn add_product(&self, vector: &[f64], product: &mut [f64]) {
        match self {
            Self::Matrix(matrix) => {
                for (row, value) in product.iter_mut().enumerate() {
                    *value += dot(matrix.row(row), vector);
                }
            }
            Self::Examples(examples) => {
                for example in examples.as_slice().chunks(vector.len()) {
                    let gain = dot(example, vector) / examples.rows() as f64;
                    add_scaled(product, gain, example);
                }
            }
        }
    }
}

/// The MSE and its gradient at some weights.
pub(super) struct Evaluation {
    /// The mean squared error in the data's units.
    pub error: f64,
    /// The sum of the scaled errors, which cannot overflow.
    pub scaled_error: f64,
    /// `R·w − p`, which is `−E[e·x]`.
    pub gradient: Vec<f64>,
}

impl<'a> Quadratic<'a> {
    pub fn new(problem: &'a Problem<'a>) -> Result<Self> {
        let size = problem.weight_count();
        let row_count = problem.inputs.rows();
        let target_count = problem.targets.columns();
        let is_wide = row_count < size;
        // The rows of `[X D]ᵀ·[X D]` that are needed: those of the targets, and those of `R` unless it stays factored.
        let first_row = if is_wide { size } else { 0 };
        let mut sums = Mat::<f64>::zeros(problem.row_width() - first_row, problem.row_width());
        for block in problem.iterate_blocks() {
            sums += block.subcols(first_row, sums.nrows()).transpose() * &block;
        }
        let mean = |row: usize, column| sums[(row - first_row, column)] / row_count as f64;
        let correlation = if is_wide {
            let mut examples = Weights::zeros(row_count, size);
            let mut values = vec![0.0; problem.row_width()];
            for row in 0..row_count {
                problem.write_row(row, &mut values);
                examples.row_mut(row).copy_from_slice(&values[..size]);
            }
            Correlation::Examples(examples)
        } else {
            Correlation::Matrix(Weights::from_fn(size, size, mean))
        };
        let trace = correlation.compute_trace();
        if !sums.is_all_finite() || !trace.is_finite() {
            return Err(Error::Invalid(
                "the examples are too large: their correlation matrix overflows".into(),
            ));
        }
        Ok(Self {
            problem,
            correlation,
            trace,
            cross_correlation: Weights::from_fn(target_count, size, |target, input| {
                mean(size + target, input)
            }),
            powers: (size..size + target_count)
                .map(|target| mean(target, target))
                .collect(),
        })
    }

    /// `R` times each row of `vectors`.
    pub fn multiply(&self, vectors: &[f64]) -> Vec<f64> {
        let size = self.problem.weight_count();
        let mut products = vec![0.0; vectors.len()];
        for (vector, product) in vectors.chunks(size).zip(products.chunks_mut(size)) {
            self.correlation.add_product(vector, product);
        }
        products
    }

    pub fn evaluate(&self, weights: &Weights<f64>) -> Evaluation {
        let mut gradient = self.multiply(weights.as_slice());
        gradient
            .iter_mut()
            .zip(self.cross_correlation.as_slice())
            .for_each(|(derivative, p)| *derivative -= p);
        let errors = gradient
            .chunks(weights.columns())
            .enumerate()
            .map(|(unit, derivatives)| {
                let weights = weights.row(unit);
                // Rounding can make the MSE of a perfect fit slightly negative.
                (self.powers[unit] - dot(self.cross_correlation.row(unit), weights)
                    + dot(derivatives, weights))
                .abs()
            });
        Evaluation {
            error: self.problem.compute_mse(errors.clone()),
            scaled_error: errors.sum(),
            gradient,
        }
    }

    /// The error of zero weights, in the units of [`Evaluation::scaled_error`].
    pub fn compute_target_power(&self) -> f64 {
        self.powers.iter().sum()
    }

    /// `tr(R)`, the mean energy of an input row.
    pub fn trace(&self) -> f64 {
        self.trace
    }

    /// `R`'s largest eigenvalue, by power iteration.
    pub fn estimate_max_eigenvalue(&self) -> f64 {
        let mut rng = fastrand::Rng::with_seed(0);
        let mut vector: Vec<f64> = (0..self.problem.weight_count())
            .map(|_| rng.f64() - 0.5)
            .collect();
        let mut norm = 1.0;
        for _ in 0..200 {
            vector.iter_mut().for_each(|value| *value /= norm);
            vector = self.multiply(&vector);
            norm = dot(&vector, &vector).sqrt();
        }
        norm
    }

    /// The Wiener solution, by Cholesky's factorisation.
    pub fn solve_wiener(&self) -> Result<Weights<f64>> {
        /// An input is linearly dependent if the others leave less than this ratio of its variance unexplained. Fewer
        /// than four digits of the solution would be correct.
        const MIN_UNEXPLAINED_VARIANCE: f64 = 1e-12;
        let size = self.problem.weight_count();
        let targets = self.powers.len();
        let factors = match &self.correlation {
            Correlation::Matrix(matrix) => {
                let matrix = Mat::from_fn(size, size, |row, column| matrix.row(row)[column]);
                matrix.llt(Side::Lower).ok()
            }
            Correlation::Examples(_) => None,
        };
        let Some(factors) = factors.filter(|factors| {
            (0..size).all(|index| factors.L()[(index, index)].powi(2) > MIN_UNEXPLAINED_VARIANCE)
        }) else {
            let cause = "the inputs are constant or linearly dependent, so R has no inverse; use the pseudo-inverse";
            return Err(Error::Invalid(cause.into()));
        };
        let solution = factors.solve(Mat::from_fn(size, targets, |input, target| {
            self.cross_correlation.row(target)[input]
        }));
        Ok(Weights::from_fn(targets, size, |target, input| {
            solution[(input, target)]
        }))
    }
}
