//! Widrow and Winter's translation-invariant Madaline. A slab has one Adaline for each cyclic shift of a key matrix, so
//! a shift of the image permutes the Adalines' outputs and leaves their majority vote unchanged.

use super::madaline::sign;
use super::{Madaline, select_class};
use crate::kernel::vector::dot;
use crate::weights::file::WeightFile;
use crate::{Error, Result, Weights};

/// A majority vote of Adalines whose weights are all cyclic shifts of one key matrix.
#[derive(Clone, Debug, PartialEq)]
pub struct Slab {
    /// The weights of the unshifted Adaline, in the shape of an image.
    pub key: Weights,
}

impl Slab {
    /// Returns +1 if most Adalines have a positive sum for `image`, and otherwise −1. Fails unless `image` has the
    /// key's shape.
    pub fn vote(&self, image: &Weights) -> Result<f32> {
        let rows = self.key.rows();
        let columns = self.key.columns();
        if (image.rows(), image.columns()) != (rows, columns) {
            let shape = format!("{} × {}", image.rows(), image.columns());
            return Err(Error::Invalid(format!(
                "the image is {shape}, but the slab's is {rows} × {columns}"
            )));
        }
        // Shifting the image instead of the key preserves the summation order, so rounding is invariant too.
        let mut votes = 0.0;
        for column_shift in 0..columns {
            let tiled = Weights::from_fn(2 * rows, columns, |row, column| {
                image.row(row % rows)[(column + column_shift) % columns]
            });
            votes += (0..rows)
                .map(|row_shift| {
                    sign(dot(
                        self.key.as_slice(),
                        &tiled.as_slice()[row_shift * columns..],
                    ))
                })
                .sum::<f32>();
        }
        Ok(sign(votes))
    }
}

/// A translation-invariant classifier: slabs that map an image to a binary code, and a Madaline that maps the code to a
/// class.
#[derive(Clone, Debug, PartialEq)]
pub struct InvariantMadaline {
    pub(crate) slabs: Vec<Slab>,
    pub(crate) decoder: Madaline,
}

impl InvariantMadaline {
    const KIND: &str = "invariant-madaline";

    /// The ±1 vote of each slab for `image`. Fails unless it has the shape of the training images.
    pub fn encode(&self, image: &Weights) -> Result<Vec<f32>> {
        self.slabs.iter().map(|slab| slab.vote(image)).collect()
    }

    /// The class index of `image`. Fails unless it has the shape of the training images.
    pub fn classify(&self, image: &Weights) -> Result<usize> {
        let code = Weights::from_row(&self.encode(image)?).map(f64::from);
        Ok(select_class(self.decoder.compute_outputs(&code)?.row(0)))
    }

    /// Serializes the model. Fails if a weight is not finite.
    pub fn to_file(&self) -> Result<WeightFile<'static>> {
        let mut file = WeightFile::new(Self::KIND);
        self.decoder.write(&mut file)?;
        self.slabs
            .iter()
            .zip(1..)
            .try_for_each(|(slab, number)| file.insert(&format!("key{number}"), &slab.key))?;
        Ok(file)
    }

    /// Deserializes a model. Fails if `file` has another kind or inconsistent shapes.
    pub fn from_file(file: &WeightFile) -> Result<Self> {
        file.expect_kind(Self::KIND)?;
        let decoder = Madaline::read(file)?;
        let slab = |number| {
            Ok(Slab {
                key: file.read_array(&format!("key{number}"))?,
            })
        };
        Ok(Self {
            slabs: (1..=decoder.scaling.scales.len())
                .map(slab)
                .collect::<Result<_>>()?,
            decoder,
        })
    }
}
