//! Both sigmoid activations and their derivatives.

use adaline::Result;
use adaline::network::Activation;
use adaline::plot::{Figure, Panel};

use crate::demo::Outcome;

const BETAS: [f32; 4] = [0.5, 1.0, 2.0, 4.0];

pub fn run() -> Result<Outcome> {
    let sums: Vec<f32> = (-150..=150).map(|n| n as f32 / 50.0).collect();
    let to_points = |values: &[f32]| -> Vec<_> {
        sums.iter()
            .zip(values)
            .map(|(&x, &y)| (x.into(), y.into()))
            .collect()
    };
    let mut figure = Figure::new("A larger β makes a sigmoid steeper, over a narrower range")
        .columns(2)
        .panel_size(520, 340);
    let mut report = format!(
        "{:<24}{}\n",
        "Maximum slope, for β =",
        BETAS.map(|beta| format!("{beta:>6}")).concat()
    );
    for (name, derivative_name, activations) in [
        (
            "tanh(βx)",
            "β(1 − y²)",
            BETAS.map(|beta| Activation::Tanh { beta }),
        ),
        (
            "1/(1 + e^(−2βx))",
            "2βy(1 − y)",
            BETAS.map(|beta| Activation::Logistic { beta }),
        ),
    ] {
        let mut function_panel = Panel::new(format!("y = {name}")).axes("x", "y");
        let mut derivative_panel =
            Panel::new(format!("dy/dx = {derivative_name}")).axes("x", "dy/dx");
        report += &format!("{name:<24}");
        for (activation, beta) in activations.into_iter().zip(BETAS) {
            let mut outputs = sums.clone();
            let mut derivatives = vec![1.0; sums.len()];
            activation.apply(&mut outputs);
            activation.backward(&outputs, &mut derivatives);
            function_panel = function_panel.line(format!("β = {beta}"), to_points(&outputs));
            derivative_panel =
                derivative_panel.line(format!("β = {beta}"), to_points(&derivatives));
            report += &format!("{:>6.2}", derivatives.into_iter().fold(0.0, f32::max));
        }
        report.push('\n');
        figure = figure.panel(function_panel).panel(derivative_panel);
    }
    Ok(Outcome { report, figure })
}
