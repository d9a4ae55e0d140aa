//! The content of one chart. It is rendered later, when its size is known.

use std::ops::Range;

use super::grid::{Grid, Point};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Stroke {
    Line,
    Dashes,
    Dots,
    LineAndDots,
}

#[derive(Clone, Debug)]
pub(super) struct Series {
    pub label: String,
    pub stroke: Stroke,
    pub points: Vec<Point>,
}

#[derive(Clone, Debug)]
pub(super) enum Background {
    Heat(Grid, Range<f64>),
    Regions(Grid),
    Contours(Grid, Vec<f64>),
    Surface(Grid),
}

/// One chart. Series take the palette's colours in order, and those with a label appear in the legend.
/// A point that is not finite leaves a gap.
#[derive(Clone, Debug, Default)]
pub struct Panel {
    pub(super) title: String,
    pub(super) axis_labels: Option<(String, String)>,
    pub(super) ranges: [Option<Range<f64>>; 2],
    pub(super) logarithmic: [bool; 2],
    pub(super) backgrounds: Vec<Background>,
    pub(super) series: Vec<Series>,
}

impl Panel {
    /// Creates an empty chart. It has no axes until they are [labelled](Self::axes).
    pub fn new(title: impl Into<String>) -> Self {
        Self {
            title: title.into(),
            ..Self::default()
        }
    }

    /// Shows the axes with the labels `x` and `y`, which may be empty.
    pub fn axes(mut self, x: impl Into<String>, y: impl Into<String>) -> Self {
        self.axis_labels = Some((x.into(), y.into()));
        self
    }

    /// Fixes the horizontal range, which otherwise fits the data.
    pub fn x_range(mut self, range: Range<f64>) -> Self {
        self.ranges[0] = Some(range);
        self
    }

    /// Fixes the vertical range, which otherwise fits the data.
    pub fn y_range(mut self, range: Range<f64>) -> Self {
        self.ranges[1] = Some(range);
        self
    }

    /// Makes the horizontal axis logarithmic.
    pub fn log_x(mut self) -> Self {
        self.logarithmic[0] = true;
        self
    }

    /// Makes the vertical axis logarithmic.
    pub fn log_y(mut self) -> Self {
        self.logarithmic[1] = true;
        self
    }

    /// Adds a line. It may have millions of points: it is decimated to the extremes of each pixel column.
    pub fn line(self, label: impl Into<String>, points: impl IntoIterator<Item = Point>) -> Self {
        self.add_series(label.into(), Stroke::Line, points.into_iter().collect())
    }

    /// Adds a dashed line.
    pub fn dashed(self, label: impl Into<String>, points: impl IntoIterator<Item = Point>) -> Self {
        self.add_series(label.into(), Stroke::Dashes, points.into_iter().collect())
    }

    /// Adds a marker at each point.
    pub fn scatter(
        self,
        label: impl Into<String>,
        points: impl IntoIterator<Item = Point>,
    ) -> Self {
        self.add_series(label.into(), Stroke::Dots, points.into_iter().collect())
    }

    /// Adds a line with a small marker at each point.
    pub fn path(self, label: impl Into<String>, points: impl IntoIterator<Item = Point>) -> Self {
        self.add_series(
            label.into(),
            Stroke::LineAndDots,
            points.into_iter().collect(),
        )
    }

    fn add_series(mut self, label: String, stroke: Stroke, points: Vec<Point>) -> Self {
        self.series.push(Series {
            label,
            stroke,
            points,
        });
        self
    }

    /// Adds a heat map whose colour map spans `scale`. A panel with axes also gets a colour bar.
    pub fn heat_map(self, grid: Grid, scale: Range<f64>) -> Self {
        self.add_background(Background::Heat(grid, scale))
    }

    /// Shades each cell with the colour of the series whose zero-based index is the cell's value.
    pub fn regions(self, grid: Grid) -> Self {
        self.add_background(Background::Regions(grid))
    }

    /// Adds the contour lines of `grid` at `levels`.
    pub fn contours(self, grid: Grid, levels: impl IntoIterator<Item = f64>) -> Self {
        self.add_background(Background::Contours(grid, levels.into_iter().collect()))
    }

    /// Shows `grid` as a 3-D surface, which replaces all other content.
    pub fn surface(self, grid: Grid) -> Self {
        self.add_background(Background::Surface(grid))
    }

    fn add_background(mut self, background: Background) -> Self {
        self.backgrounds.push(background);
        self
    }
}
