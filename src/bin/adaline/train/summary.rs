//! The text report and the learning curve of `adaline train`.

use adaline::io::table::Schema;
use adaline::network::{Model, Output};
use adaline::plot::{Figure, Panel};
use adaline::train::{Report, StopReason};

/// Longer lists are truncated.
const MAX_LISTED: usize = 12;

pub fn format_list(items: &[impl AsRef<str>]) -> String {
    let listed: Vec<String> = items
        .iter()
        .take(MAX_LISTED)
        .map(|item| escape_name(item.as_ref()))
        .collect();
    listed.join(", ")
        + if items.len() > MAX_LISTED {
            ", …"
        } else {
            ""
        }
}

fn escape_name(text: &str) -> String {
    if text.is_empty() || text.contains(char::is_control) {
        format!("{text:?}")
    } else {
        text.into()
    }
}

fn format_count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn describe_data(schema: &Schema, rows: usize) -> String {
    let target = match schema.classes() {
        [] => "a number".into(),
        classes => format!("one of {} classes: {}", classes.len(), format_list(classes)),
    };
    let inputs = format_count(schema.input_names().len(), "input");
    let name = escape_name(schema.target_name());
    format!(
        "{}, {inputs}; {name} is {target}",
        format_count(rows, "row")
    )
}

pub fn describe_training(model: &Model, method: &str, report: &Report) -> String {
    let mut line = format!("Trained {} by {method}", model.kind());
    if let Some(step_size) = report.step_size {
        line += &format!(" at step size {step_size:.3e}");
    }
    let criterion = match report.stopped_by {
        StopReason::Solved => return line,
        StopReason::Error => "the error reached its threshold",
        StopReason::Gradient => "the gradient norm reached its threshold",
        StopReason::Epochs => "the epoch limit",
        StopReason::Plateau => "the error reached a plateau",
    };
    line += &format!(
        " for {}, until {criterion}",
        format_count(report.epochs(), "epoch")
    );
    if !matches!(model, Model::Adaline(_)) {
        line += &format!("; {}", format_count(report.restarts, "restart"));
    }
    line
}

/// The weights of a single Adaline, if they fit on a screen.
pub fn format_weights(model: &Model, names: &[String]) -> Vec<String> {
    let Model::Adaline(layer) = model else {
        return Vec::new();
    };
    if layer.biases().len() > 1 || names.len() > 2 * MAX_LISTED {
        return Vec::new();
    }
    let names: Vec<String> = names
        .iter()
        .map(|name| escape_name(name))
        .chain(["(bias)".into()])
        .collect();
    let width = names
        .iter()
        .map(|name| name.chars().count())
        .max()
        .unwrap_or(0)
        .min(40);
    let values = layer.weights().row(0).iter().chain(layer.biases());
    names
        .iter()
        .zip(values)
        .map(|(name, value)| format!("  {name:<width$}  {value:+?}"))
        .collect()
}

pub fn plot_learning_curve(model: &Model, method: &str, report: &Report) -> Figure {
    let measure = match model {
        Model::Madaline(_) => "misclassification rate",
        Model::Backprop(network) if network.design().output == Output::Softmax => "cross-entropy",
        _ => "mean squared error",
    };
    let points = report
        .errors
        .iter()
        .enumerate()
        .map(|(epoch, &error)| (epoch as f64, error));
    let panel =
        Panel::new(format!("Learning curve: {} by {method}", model.kind())).axes("epoch", measure);
    let panel = if report.errors.iter().all(|&error| error > 0.0) {
        panel.log_y()
    } else {
        panel
    };
    let panel = if report.epochs() < 50 {
        panel.path("", points)
    } else {
        panel.line("", points)
    };
    Figure::new("").panel(panel).panel_size(800, 480)
}
