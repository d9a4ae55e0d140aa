//! XOR is not linearly separable, so one Adaline cannot learn it. Two hidden units can.

use adaline::network::{Model, select_class};
use adaline::plot::{Figure, Grid, Panel};
use adaline::train::{Backprop, Examples, LeastSquares, RuleTwo, StopReason};
use adaline::{Result, Weights};

use crate::demo::Outcome;

const GRID_SIZE: usize = 300;

pub fn run() -> Result<Outcome> {
    let corners = Weights::from_slice(4, 2, &[-1.0, -1.0, 1.0, 1.0, -1.0, 1.0, 1.0, -1.0])?;
    let examples = Examples::classes(corners.clone(), vec![0, 0, 1, 1], 2)?;
    let adaline = LeastSquares::default().train(&examples, |_| {})?;
    let madaline = RuleTwo {
        hidden: vec![2],
        ..RuleTwo::default()
    }
    .train(&examples, |_| {})?;
    let backprop = Backprop {
        hidden: vec![2],
        ..Backprop::default()
    }
    .train(&examples, |_| {})?;

    let get_coordinate = |cell: usize| 4.0 * (cell as f64 + 0.5) / GRID_SIZE as f64 - 2.0;
    let plane = Weights::from_fn(GRID_SIZE * GRID_SIZE, 2, |cell, axis| {
        get_coordinate([cell % GRID_SIZE, cell / GRID_SIZE][axis])
    });
    let corner = |row| (corners.row(row)[0], corners.row(row)[1]);
    let mut report = String::new();
    let mut figure = Figure::new("No single line separates exclusive-or, but a hidden layer does")
        .columns(3)
        .panel_size(460, 440);
    for (name, model, training) in [
        ("One Adaline", Model::Adaline(adaline.0), adaline.1),
        ("Madaline", Model::Madaline(madaline.0), madaline.1),
        ("Backprop", Model::Backprop(backprop.0), backprop.1),
    ] {
        let result = format!(
            "{name}: {}",
            examples.score(&model.compute_outputs(&corners)?)?
        );
        report += &match training.stopped_by {
            StopReason::Solved => format!("{result}, at its minimum MSE\n"),
            _ => {
                format!(
                    "{result}, with 2 hidden units; epochs: {}, restarts: {}\n",
                    training.epochs(),
                    training.restarts
                )
            }
        };
        // The Adaline's optimal weights are all zero, and rounding error must not appear as a decision boundary.
        let outputs = model
            .compute_outputs(&plane)?
            .map(|output| if output.abs() < 1e-12 { 0.0 } else { output });
        let class = |column, row| select_class(outputs.row(row * GRID_SIZE + column)) as f64;
        let panel = Panel::new(result)
            .axes("x₁", "x₂")
            .regions(Grid::from_cells(
                -2.0..2.0,
                -2.0..2.0,
                (GRID_SIZE, GRID_SIZE),
                class,
            ));
        figure = figure.panel(
            panel
                .scatter("same", [0, 1].map(corner))
                .scatter("different", [2, 3].map(corner)),
        );
    }
    Ok(Outcome { report, figure })
}
