//! Draws one panel with plotters.

use plotters::coord::Shift;
use plotters::coord::ranged1d::Ranged;
use plotters::prelude::*;

use super::axis::Axis;
use super::grid::{Grid, Point};
use super::panel::{Background, Panel, Series, Stroke};

pub(super) type DrawResult<B, T = ()> =
    Result<T, DrawingAreaErrorKind<<B as DrawingBackend>::ErrorType>>;
type Chart<'a, B> = ChartContext<'a, B, Cartesian2d<Axis, Axis>>;

/// Okabe and Ito's colour-blind-safe palette.
const PALETTE: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
];
const TEXT_COLOUR: RGBColor = RGBColor(40, 40, 40);
const GRID_COLOUR: RGBColor = RGBColor(228, 228, 228);
const CONTOUR_COLOUR: RGBColor = RGBColor(160, 160, 160);

/// Renders with this number of backend pixels per output pixel.
#[derive(Clone, Copy)]
pub(super) struct Renderer(pub u32);

impl Renderer {
    pub fn create_font(self, size: u32) -> TextStyle<'static> {
        ("sans-serif", size * self.0)
            .into_font()
            .color(&TEXT_COLOUR)
    }

    pub fn draw_panel<B: DrawingBackend>(
        self,
        panel: &Panel,
        area: &DrawingArea<B, Shift>,
    ) -> DrawResult<B> {
        let mut area = area.margin(8 * self.0, 8 * self.0, 8 * self.0, 16 * self.0);
        if !panel.title.is_empty() {
            area = area.titled(&panel.title, self.create_font(17))?;
        }
        area = self.draw_legend(panel, &area)?;
        for background in &panel.backgrounds {
            match background {
                Background::Surface(grid) => return self.draw_surface(grid, &area),
                Background::Heat(_, scale) if panel.axis_labels.is_some() => {
                    let (rest, bar) =
                        area.split_horizontally(area.dim_in_pixel().0.saturating_sub(64 * self.0));
                    self.draw_colour_bar(
                        Axis::fit_values([scale.start, scale.end], false, 0.0),
                        &bar,
                    )?;
                    area = rest;
                }
                _ => {}
            }
        }
        let axes = [0, 1].map(|dimension| create_axis(panel, dimension));
        let mut builder = ChartBuilder::on(&area);
        if panel.axis_labels.is_some() {
            builder
                .x_label_area_size(42 * self.0)
                .y_label_area_size(66 * self.0);
        }
        let mut chart = builder
            .margin_top(6 * self.0)
            .build_cartesian_2d(axes[0].clone(), axes[1].clone())?;
        if let Some((x, y)) = &panel.axis_labels {
            let (width, height) = area.dim_in_pixel();
            (chart.configure_mesh().x_desc(x).y_desc(y))
                .x_labels((width / self.0 / 60).max(3) as usize)
                .y_labels((height / self.0 / 36).max(3) as usize)
                .max_light_lines(0)
                .set_all_tick_mark_size(4 * self.0)
                .bold_line_style(GRID_COLOUR.stroke_width(self.0))
                .axis_style(TEXT_COLOUR.stroke_width(self.0))
                .label_style(self.create_font(14))
                .axis_desc_style(self.create_font(15))
                .draw()?;
        }
        for background in &panel.backgrounds {
            self.draw_background(background, &mut chart)?;
        }
        for (series, &colour) in panel.series.iter().zip(PALETTE.iter().cycle()) {
            self.draw_series(series, colour, &axes, &mut chart)?;
        }
        Ok(())
    }

    /// Draws the legend above the chart, so that it covers no data. Returns the area below it.
    fn draw_legend<B: DrawingBackend>(
        self,
        panel: &Panel,
        area: &DrawingArea<B, Shift>,
    ) -> Result<DrawingArea<B, Shift>, DrawingAreaErrorKind<B::ErrorType>> {
        let unit = self.0 as i32;
        let font = self.create_font(14);
        let left = 66 * unit;
        let right = area.dim_in_pixel().0 as i32;
        let row = 18 * unit;
        let mut x = right;
        let mut bottom = 0;
        for (series, colour) in panel
            .series
            .iter()
            .zip(PALETTE.iter().cycle())
            .filter(|(series, _)| !series.label.is_empty())
        {
            let width = 24 * unit + area.estimate_text_size(&series.label, &font)?.0 as i32;
            if x + width > right {
                x = left;
                bottom += row;
            }
            let y = bottom - row / 2;
            match series.stroke {
                Stroke::Dots => {
                    area.draw(&Circle::new((x + 9 * unit, y), 4 * unit, colour.filled()))?
                }
                _ => area.draw(&Rectangle::new(
                    [(x, y - unit), (x + 18 * unit, y + unit)],
                    colour.filled(),
                ))?,
            }
            area.draw_text(&series.label, &font, (x + 24 * unit, y - 6 * unit))?;
            x += width + 16 * unit;
        }
        Ok(area.margin(bottom, 0, 0, 0))
    }

    fn draw_background<B: DrawingBackend>(
        self,
        background: &Background,
        chart: &mut Chart<B>,
    ) -> DrawResult<B> {
        match background {
            Background::Heat(grid, scale) => {
                let scale = Axis::fit_values([scale.start, scale.end], false, 0.0);
                self.draw_cells(grid, chart, |value| get_heat_colour(scale.normalize(value)))
            }
            Background::Regions(grid) => self.draw_cells(grid, chart, |series| {
                let RGBColor(red, green, blue) = PALETTE[series as usize % PALETTE.len()];
                let tint = |colour: u8| 255 - (255 - colour) / 4;
                RGBColor(tint(red), tint(green), tint(blue))
            }),
            Background::Contours(grid, levels) => {
                let segments = levels.iter().flat_map(|&level| grid.trace_contour(level));
                chart
                    .draw_series(
                        segments.map(|ends| {
                            PathElement::new(ends, CONTOUR_COLOUR.stroke_width(self.0))
                        }),
                    )
                    .map(drop)
            }
            Background::Surface(_) => Ok(()),
        }
    }

    fn draw_cells<B: DrawingBackend>(
        self,
        grid: &Grid,
        chart: &mut Chart<B>,
        colour: impl Fn(f64) -> RGBColor,
    ) -> DrawResult<B> {
        let (width, height) = chart.plotting_area().dim_in_pixel();
        let grid = grid.downsample((width / self.0) as usize, (height / self.0) as usize);
        for row in 0..grid.rows {
            let colours: Vec<_> = (0..grid.columns)
                .map(|column| colour(grid.value(column, row)))
                .collect();
            let mut left = 0.0;
            // One rectangle for each run of a colour keeps an SVG small.
            chart.draw_series(colours.chunk_by(PartialEq::eq).map(|run| {
                let corner = grid.to_point(left, row as f64 + 1.0);
                left += run.len() as f64;
                Rectangle::new([corner, grid.to_point(left, row as f64)], run[0].filled())
            }))?;
        }
        Ok(())
    }

    fn draw_series<B: DrawingBackend>(
        self,
        series: &Series,
        colour: RGBColor,
        axes: &[Axis; 2],
        chart: &mut Chart<B>,
    ) -> DrawResult<B> {
        let columns = f64::from(chart.plotting_area().dim_in_pixel().0);
        let is_dense = series.points.len() as f64 > columns / f64::from(self.0);
        let line = colour.stroke_width(if is_dense {
            self.0
        } else {
            (3 * self.0).div_ceil(2)
        });
        let is_visible = |axis: &Axis, value| (-1e-9..=1.0 + 1e-9).contains(&axis.normalize(value));
        if series.stroke != Stroke::Dots {
            let is_gap =
                |&(x, y): &Point| !is_visible(&axes[0], x) || !axes[1].normalize(y).is_finite();
            for run in series.points.split(is_gap) {
                let run = decimate_points(run, |x| (axes[0].normalize(x) * columns) as i64);
                if series.stroke == Stroke::Dashes {
                    chart.draw_series(DashedLineSeries::new(run, 7 * self.0, 5 * self.0, line))?;
                } else if self.0 == 1 {
                    chart.draw_series([PathElement::new(run, line)])?;
                } else {
                    // On a bitmap, plotters draws long spikes at the sharp corners of a wide path.
                    chart.draw_series(run.windows(2).map(|ends| PathElement::new(ends, line)))?;
                }
            }
        }
        let radius = self.0
            * if series.stroke == Stroke::Dots && series.points.len() < 50 {
                6
            } else {
                2
            };
        if matches!(series.stroke, Stroke::Dots | Stroke::LineAndDots) {
            let visible_points = series
                .points
                .iter()
                .filter(|&&(x, y)| is_visible(&axes[0], x) && is_visible(&axes[1], y));
            chart.draw_series(
                visible_points.map(|&point| Circle::new(point, radius, colour.filled())),
            )?;
        }
        Ok(())
    }

    fn draw_colour_bar<B: DrawingBackend>(
        self,
        scale: Axis,
        area: &DrawingArea<B, Shift>,
    ) -> DrawResult<B> {
        const STEPS: usize = 64;
        let grid = Grid::from_cells(0.0..1.0, scale.range(), (1, STEPS), |_, row| {
            row as f64 / (STEPS - 1) as f64
        });
        let mut chart = (ChartBuilder::on(area)
            .margin_left(10 * self.0)
            .margin_top(6 * self.0))
        .margin_bottom(42 * self.0)
        .right_y_label_area_size(42 * self.0)
        .build_cartesian_2d(Axis::fit_values([0.0, 1.0], false, 0.0), scale)?;
        chart
            .configure_mesh()
            .disable_mesh()
            .y_labels(6)
            .label_style(self.create_font(14))
            .draw()?;
        self.draw_cells(&grid, &mut chart, get_heat_colour)
    }

    fn draw_surface<B: DrawingBackend>(
        self,
        grid: &Grid,
        area: &DrawingArea<B, Shift>,
    ) -> DrawResult<B> {
        let create_range_axis =
            |range: &std::ops::Range<f64>| Axis::fit_values([range.start, range.end], false, 0.0);
        let x = create_range_axis(&grid.x);
        let height = Axis::fit_values(grid.values(), false, 0.0);
        let y = create_range_axis(&grid.y);
        let mut chart = ChartBuilder::on(area).build_cartesian_3d(x, height.clone(), y)?;
        chart.with_projection(|mut view| {
            view.yaw = 0.6;
            view.pitch = 0.45;
            view.scale = 0.75;
            view.into_matrix()
        });
        (chart
            .configure_axes()
            .max_light_lines(0)
            .bold_grid_style(GRID_COLOUR.stroke_width(self.0)))
        .axis_panel_style(GRID_COLOUR.mix(0.3))
        .x_labels(5)
        .y_labels(5)
        .z_labels(5)
        .label_style(self.create_font(13))
        .draw()?;
        let corner = |(column, row): (usize, usize)| {
            let (x, y) = grid.to_point(column as f64 + 0.5, row as f64 + 0.5);
            (x, grid.value(column, row), y)
        };
        // Back to front (the painter's algorithm).
        for (column, row) in
            (1..grid.rows).flat_map(|row| (1..grid.columns).rev().map(move |column| (column, row)))
        {
            let tile = [
                (column - 1, row - 1),
                (column, row - 1),
                (column, row),
                (column - 1, row),
            ]
            .map(corner);
            if tile.iter().all(|corner| corner.1.is_finite()) {
                chart.draw_series([Polygon::new(
                    tile,
                    get_heat_colour(height.normalize(tile[0].1).sqrt()),
                )])?;
                chart.draw_series([PathElement::new(&tile[..3], WHITE.mix(0.5))])?;
            }
        }
        Ok(())
    }
}

fn get_heat_colour(ratio: f64) -> RGBColor {
    if ratio.is_nan() {
        WHITE
    } else {
        ViridisRGB::get_color(ratio.clamp(0.0, 1.0))
    }
}

/// Creates the horizontal (`dimension` 0) or vertical (1) axis of `panel`.
fn create_axis(panel: &Panel, dimension: usize) -> Axis {
    let grid_range = panel.backgrounds.first().map(|background| {
        let (Background::Heat(grid, _)
        | Background::Regions(grid)
        | Background::Contours(grid, _)
        | Background::Surface(grid)) = background;
        [&grid.x, &grid.y][dimension]
    });
    let logarithmic = panel.logarithmic[dimension];
    if let Some(range) = panel.ranges[dimension].as_ref().or(grid_range) {
        return Axis::fit_values([range.start, range.end], logarithmic, 0.0);
    }
    let has_dots = panel
        .series
        .iter()
        .any(|series| matches!(series.stroke, Stroke::Dots | Stroke::LineAndDots));
    let values = panel
        .series
        .iter()
        .flat_map(|series| &series.points)
        .map(|&(x, y)| [x, y][dimension]);
    Axis::fit_values(
        values,
        logarithmic,
        if dimension == 1 || has_dots {
            0.05
        } else {
            0.0
        },
    )
}

/// Decimates each run of points in one pixel column to its first, minimum, maximum and last.
fn decimate_points(points: &[Point], column: impl Fn(f64) -> i64) -> Vec<Point> {
    let mut decimated = Vec::new();
    for run in points.chunk_by(|a, b| column(a.0) == column(b.0)) {
        let by_height = |a: &usize, b: &usize| run[*a].1.total_cmp(&run[*b].1);
        let lowest = (0..run.len()).min_by(by_height);
        let highest = (0..run.len()).max_by(by_height);
        let mut indices = [0, lowest.unwrap_or(0), highest.unwrap_or(0), run.len() - 1];
        indices.sort_unstable();
        decimated.extend(indices.map(|index| run[index]));
    }
    decimated.dedup();
    decimated
}
