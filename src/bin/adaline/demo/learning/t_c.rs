//! Rumelhart, Hinton and Williams' T-C problem. Both letters have five pixels, so the pixel count does not separate
//! them.

use adaline::network::{Window, select_class};
use adaline::plot::Figure;
use adaline::train::{Backprop, Examples};
use adaline::{Result, Weights};

use super::images::{embed_pattern, parse_pattern, plot_image};
use crate::demo::Outcome;

const SIDE: usize = 10;
const UNITS: usize = 8;
const NAMES: [&str; 2] = ["T", "C"];

fn rotate_image(shape: &Weights) -> Weights {
    Weights::from_fn(shape.columns(), shape.rows(), |row, column| {
        shape.row(shape.rows() - 1 - column)[row]
    })
}

fn create_examples(images: &[(Weights, usize)]) -> Result<Examples> {
    let inputs = Weights::from_fn(images.len(), SIDE * SIDE, |image, pixel| {
        images[image].0.as_slice()[pixel].into()
    });
    Examples::classes(
        inputs,
        images.iter().map(|(_, letter)| *letter).collect(),
        NAMES.len(),
    )
}

pub fn run() -> Result<Outcome> {
    let letters = [
        parse_pattern(&["###", ".#.", ".#."]),
        parse_pattern(&["##", "#.", "##"]),
    ];
    let list_rotations = |(shape, letter)| {
        std::iter::successors(Some(shape), |shape| Some(rotate_image(shape)))
            .take(4)
            .zip([letter; 4])
    };
    let shapes: Vec<(Weights, usize)> = letters
        .into_iter()
        .zip(0..)
        .flat_map(list_rotations)
        .collect();
    let training_images: Vec<_> = shapes
        .iter()
        .map(|(shape, letter)| (embed_pattern(shape, SIDE, (3, 3)), *letter))
        .collect();
    let window = Window {
        rows: SIDE as u16,
        columns: SIDE as u16,
        side: 3,
    };
    let trainer = Backprop {
        hidden: vec![UNITS],
        window: Some(window),
        ..Backprop::default()
    };
    let (network, training) = trainer.train(&create_examples(&training_images)?, |_| {})?;

    let mut test_images = Vec::new();
    for (shape, letter) in &shapes {
        let corners = (0..=SIDE - shape.rows()).flat_map(|row_offset| {
            (0..=SIDE - shape.columns()).map(move |column_offset| (row_offset, column_offset))
        });
        test_images.extend(corners.map(|corner| (embed_pattern(shape, SIDE, corner), *letter)));
    }
    let test_set = create_examples(&test_images)?;
    let outputs = network.compute_outputs(test_set.inputs())?;
    let score = test_set.score(&outputs)?;
    let report = format!(
        "Trained {UNITS} shared 3 × 3 units on T and C in four rotations at one position; epochs: {}, restarts: {}\n\
         At every position and rotation on a {SIDE} × {SIDE} field: {score}",
        training.epochs(),
        training.restarts
    );

    let mut figure = Figure::new(format!("T or C, at every position and rotation: {score}"))
        .columns(UNITS)
        .panel_size(150, 165);
    for (image, letter) in &training_images {
        figure = figure.panel(plot_image(format!("trained {}", NAMES[*letter]), image));
    }
    let shared = network.layers().swap_remove(0);
    for unit in 0..UNITS {
        figure = figure.panel(plot_image(
            format!("weights {}", unit + 1),
            &Weights::from_slice(3, 3, shared.weights().row(unit))?,
        ));
    }
    let mut rng = fastrand::Rng::with_seed(1);
    for index in (0..2 * UNITS).map(|_| rng.usize(..test_images.len())) {
        figure = figure.panel(plot_image(
            format!("predicted {}", NAMES[select_class(outputs.row(index))]),
            &test_images[index].0,
        ));
    }
    Ok(Outcome { report, figure })
}
