//! The translation-invariant Madaline, trained on one instance of each pattern and tested under every cyclic shift.

use adaline::Result;
use adaline::plot::Figure;
use adaline::train::{RuleTwo, train_slabs};

use super::images::{embed_pattern, parse_pattern, plot_image};
use crate::demo::Outcome;

const SIDE: usize = 8;
const PATTERNS: [(&str, [&str; 4]); 6] = [
    ("box", ["####", "#..#", "#..#", "####"]),
    ("cross", ["#..#", ".##.", ".##.", "#..#"]),
    ("corner", ["#...", "#...", "#...", "####"]),
    ("zed", ["####", "..#.", ".#..", "####"]),
    ("cup", ["#..#", "#..#", "#..#", "####"]),
    ("stairs", ["#...", "##..", "###.", "####"]),
];

pub fn run() -> Result<Outcome> {
    let shapes = PATTERNS.map(|(_, rows)| parse_pattern(&rows));
    let training_images = shapes
        .each_ref()
        .map(|shape| embed_pattern(shape, SIDE, (2, 2)));
    let (madaline, training) = train_slabs(
        &training_images,
        &Vec::from_iter(0..training_images.len()),
        &RuleTwo::default(),
    )?;

    let mut report = format!(
        "Trained on one instance of each pattern; epochs: {}, restarts: {}\n",
        training.epochs(),
        training.restarts
    );
    let mut figure = Figure::new("Slabs classify a pattern under every cyclic shift")
        .columns(training_images.len())
        .panel_size(180, 195);
    for (label, (name, _)) in PATTERNS.into_iter().enumerate() {
        let code = madaline.encode(&training_images[label])?;
        let mut invariant_count = 0;
        let mut correct_count = 0;
        for shift in 0..SIDE * SIDE {
            let image = embed_pattern(&shapes[label], SIDE, (shift / SIDE, shift % SIDE));
            invariant_count += usize::from(madaline.encode(&image)? == code);
            correct_count += usize::from(madaline.classify(&image)? == label);
        }
        let votes: String = code
            .iter()
            .map(|&vote| if vote > 0.0 { '+' } else { '−' })
            .collect();
        report += &format!(
            "{name:<7} slabs vote {votes} in {invariant_count} of {} shifts; {correct_count} recognised\n",
            SIDE * SIDE
        );
        figure = figure.panel(plot_image(
            format!("trained {name} {votes}"),
            &training_images[label],
        ));
    }
    let mut rng = fastrand::Rng::with_seed(2);
    for shape in shapes.iter().cycle().take(2 * shapes.len()) {
        // Any shift except that of the training image.
        let shift = 2 * SIDE + 2 + rng.usize(1..SIDE * SIDE);
        let image = embed_pattern(shape, SIDE, (shift / SIDE % SIDE, shift % SIDE));
        figure = figure.panel(plot_image(
            format!("predicted {}", PATTERNS[madaline.classify(&image)?].0),
            &image,
        ));
    }
    Ok(Outcome { report, figure })
}
