//! Plots render any data, including degenerate data.
#![cfg(feature = "plot")]

use adaline::plot::{Figure, Grid, Panel};

/// The ratio of the rendered pixels that are close to `colour`.
fn measure_colour_ratio(figure: &Figure, colour: [u8; 3]) -> f64 {
    let mut reader = png::Decoder::new(std::io::Cursor::new(figure.to_png().unwrap()))
        .read_info()
        .unwrap();
    let mut bytes = vec![0; reader.output_buffer_size().unwrap()];
    reader.next_frame(&mut bytes).unwrap();
    let is_close = |pixel: &&[u8]| pixel.iter().zip(colour).all(|(a, b)| a.abs_diff(b) < 12);
    bytes.chunks(3).filter(is_close).count() as f64 / (bytes.len() / 3) as f64
}

#[test]
fn a_long_signal_keeps_its_envelope_in_a_small_file() {
    let tone = (0..500_000).map(f64::from).map(|n| (n, n.sin()));
    let figure = Figure::new("").panel(Panel::new("").line("", tone));
    assert!(measure_colour_ratio(&figure, [0, 114, 178]) > 0.75);
    assert!(figure.to_svg().unwrap().len() < 50_000);
}

#[test]
fn a_heat_map_colours_cells_by_value() {
    let grid = Grid::from_cells(0.0..1.0, 0.0..1.0, (4000, 2), |column, _| {
        f64::from(column >= 1000)
    });
    let figure = Figure::new("").panel(Panel::new("").heat_map(grid, 0.0..1.0));
    let low = measure_colour_ratio(&figure, [68, 1, 84]);
    let high = measure_colour_ratio(&figure, [254, 232, 37]);
    assert!((high / low - 3.0).abs() < 0.1, "{low} {high}");
}

#[test]
fn renders_empty_constant_and_non_finite_data() {
    let extreme = [f64::NAN, 1.0, f64::INFINITY, 0.0, -1e308, 1e308];
    for values in [
        &[][..],
        &[0.0],
        &[5.0, 5.0],
        &[1e-320, 0.0],
        &[1e20, 1e20 + 2e4],
        &extreme,
    ] {
        let points = || {
            values
                .iter()
                .enumerate()
                .map(|(n, &value)| (n as f64, value))
        };
        let panel = Panel::new("")
            .axes("x", "y")
            .line("a", points())
            .dashed("b", points())
            .scatter("c", points());
        let figure = Figure::new("title")
            .panel(panel.clone())
            .panel(panel.log_y())
            .panel_size(300, 200);
        assert!(measure_colour_ratio(&figure, [255; 3]) < 0.99, "{values:?}");
    }
}

#[test]
fn escapes_text_in_an_svg() {
    let svg = Figure::new("<b>&")
        .panel(Panel::new("").line("</text>", [(0.0, 1.0)]))
        .to_svg()
        .unwrap();
    assert!(svg.contains("&lt;b&gt;&amp;") && svg.contains("&lt;/text&gt;"));
}

#[test]
fn rejects_an_unsupported_extension() {
    let error = Figure::new("").save("plot.jpg").unwrap_err().to_string();
    assert_eq!(
        error,
        "plot.jpg: the name of a plot must end in .png or .svg"
    );
}
