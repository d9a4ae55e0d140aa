//! Selects slabs whose votes separate the classes, then trains a Madaline on the votes.

use std::collections::HashMap;

use fastrand::Rng;

use super::{Examples, Report, RuleTwo};
use crate::network::{InvariantMadaline, Slab};
use crate::{Error, Result, Weights};

/// The number of random candidates for each slab.
const CANDIDATE_COUNT: usize = 16;
/// After this many rounds without progress, the remaining colliding images are assumed to be shifts of each other.
const MAX_STALLED_ROUNDS: usize = 20;

/// Trains a classifier that is invariant to cyclic shifts, from one instance of each of `images`.
///
/// Slabs are added until no two classes share a code, and `decoder` then trains on the codes. Fails if the images
/// differ in shape, or if two of different classes cannot be separated, as when one is a shift of the other.
pub fn train_slabs(
    images: &[Weights],
    labels: &[usize],
    decoder: &RuleTwo,
) -> Result<(InvariantMadaline, Report)> {
    if images.len() != labels.len() || labels.iter().all(|&label| label == labels[0]) {
        return Err(Error::Invalid(
            "each image needs a label, and there must be two classes or more".into(),
        ));
    }
    let mut rng = Rng::with_seed(decoder.seed);
    let mut slabs = Vec::new();
    let mut codes = vec![Vec::new(); images.len()];
    let mut collision_count = count_collisions(&codes, labels);
    let mut stalled_rounds = 0;
    while collision_count > 0 {
        let mut best = None;
        for _ in 0..CANDIDATE_COUNT {
            let slab = create_random_slab(&images[0], &mut rng);
            let mut extended_codes = codes.clone();
            for (code, image) in extended_codes.iter_mut().zip(images) {
                code.push(slab.vote(image)? as i8);
            }
            let candidate_collisions = count_collisions(&extended_codes, labels);
            if candidate_collisions < collision_count {
                collision_count = candidate_collisions;
                best = Some((slab, extended_codes));
            }
        }
        match best {
            Some((slab, extended_codes)) => {
                slabs.push(slab);
                codes = extended_codes;
                stalled_rounds = 0;
            }
            None if stalled_rounds < MAX_STALLED_ROUNDS => stalled_rounds += 1,
            None => {
                return Err(Error::Invalid(
                    "images of different classes are indistinguishable under a shift".into(),
                ));
            }
        }
    }
    let inputs = Weights::from_fn(images.len(), slabs.len(), |image, slab| {
        codes[image][slab].into()
    });
    let count = labels.iter().max().map_or(0, |last| last + 1);
    let (decoder, report) =
        decoder.train(&Examples::classes(inputs, labels.into(), count)?, |_| {})?;
    Ok((InvariantMadaline { slabs, decoder }, report))
}

/// The key has zero mean, so that the vote does not depend on the image's brightness.
fn create_random_slab(image: &Weights, rng: &mut Rng) -> Slab {
    let key = Weights::from_fn(image.rows(), image.columns(), |_, _| rng.f32());
    let mean = key.as_slice().iter().sum::<f32>() / key.as_slice().len() as f32;
    Slab {
        key: key.map(|weight| weight - mean),
    }
}

/// The number of pairs of images that have the same code and different labels.
fn count_collisions(codes: &[Vec<i8>], labels: &[usize]) -> usize {
    let mut counts_by_code = HashMap::new();
    let mut counts_by_code_and_label = HashMap::new();
    let mut pairs = 0;
    for (code, label) in codes.iter().zip(labels) {
        let code_count = counts_by_code.entry(code).or_insert(0);
        let label_count = counts_by_code_and_label.entry((code, label)).or_insert(0);
        pairs += *code_count - *label_count;
        *code_count += 1;
        *label_count += 1;
    }
    pairs
}
