//! A grid of panels, and its PNG and SVG output.

use std::fmt::Display;
use std::path::Path;
use std::sync::Once;

use plotters::coord::Shift;
use plotters::prelude::*;

use super::Panel;
use super::draw::{DrawResult, Renderer};
use crate::atomic_file::write_output;
use crate::{Error, Result};

/// The supersampling factor of a PNG, for antialiasing.
const OVERSAMPLING: u32 = 2;
const TITLE_PIXELS: u32 = 40;

/// A grid of panels under a title.
#[derive(Clone, Debug)]
pub struct Figure {
    title: String,
    panels: Vec<Panel>,
    columns: usize,
    panel_size: Option<(u32, u32)>,
}

fn create_render_error(cause: impl Display) -> Error {
    Error::Invalid(format!("cannot render the plot: {cause}"))
}

impl Figure {
    /// Creates a figure with one column. `title` may be empty.
    pub fn new(title: impl Into<String>) -> Self {
        Self {
            title: title.into(),
            panels: Vec::new(),
            columns: 1,
            panel_size: None,
        }
    }

    /// Adds a panel. Panels are laid out in row-major order.
    pub fn panel(mut self, panel: Panel) -> Self {
        self.panels.push(panel);
        self
    }

    /// Sets the number of panels in a row.
    pub fn columns(mut self, columns: usize) -> Self {
        self.columns = columns.max(1);
        self
    }

    /// Sets each panel's size in pixels: otherwise 1000 × 320 in one column, and 520 × 420 in several.
    pub fn panel_size(mut self, width: u32, height: u32) -> Self {
        self.panel_size = Some((width.max(1), height.max(1)));
        self
    }

    /// Fails unless `path` ends in `.png` or `.svg`. Call it before a long computation whose result is plotted.
    pub fn check_name(path: &Path) -> Result<()> {
        is_svg(path).map(drop)
    }

    /// Atomically writes a PNG or an SVG file, according to the extension of `path`.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let bytes = if is_svg(path)? {
            self.to_svg()?.into_bytes()
        } else {
            self.to_png()?
        };
        write_output(path, |output| output.write_all(&bytes))
    }

    /// Renders the figure as an SVG document.
    pub fn to_svg(&self) -> Result<String> {
        let mut svg = String::new();
        self.draw(
            SVGBackend::with_string(&mut svg, self.compute_size()).into_drawing_area(),
            Renderer(1),
        )
        .map_err(create_render_error)?;
        Ok(svg)
    }

    /// Renders the figure as the bytes of a PNG file.
    pub fn to_png(&self) -> Result<Vec<u8>> {
        let (width, height) = self.compute_size();
        let size = (width * OVERSAMPLING, height * OVERSAMPLING);
        let mut supersampled = vec![0; 3 * size.0 as usize * size.1 as usize];
        self.draw(
            BitMapBackend::with_buffer(&mut supersampled, size).into_drawing_area(),
            Renderer(OVERSAMPLING),
        )
        .map_err(create_render_error)?;

        let mut png = Vec::new();
        let mut encoder = png::Encoder::new(&mut png, width, height);
        encoder.set_color(png::ColorType::Rgb);
        let mut writer = encoder.write_header().map_err(create_render_error)?;
        writer
            .write_image_data(&downsample(supersampled.as_chunks().0, size.0 as usize))
            .map_err(create_render_error)?;
        writer.finish().map_err(create_render_error)?;
        Ok(png)
    }

    fn count_rows(&self) -> usize {
        self.panels.len().div_ceil(self.columns).max(1)
    }

    fn compute_size(&self) -> (u32, u32) {
        let (width, height) = self.panel_size.unwrap_or(if self.columns == 1 {
            (1000, 320)
        } else {
            (520, 420)
        });
        let title = if self.title.is_empty() {
            0
        } else {
            TITLE_PIXELS
        };
        (
            width * self.columns as u32,
            height * self.count_rows() as u32 + title,
        )
    }

    fn draw<B: DrawingBackend>(
        &self,
        page: DrawingArea<B, Shift>,
        renderer: Renderer,
    ) -> DrawResult<B> {
        static FONT: Once = Once::new();
        FONT.call_once(|| {
            // If this fails, drawing the first text returns the error.
            let _ = plotters::style::register_font(
                "sans-serif",
                FontStyle::Normal,
                dejavu::sans::regular(),
            );
        });
        page.fill(&WHITE)?;
        let (top, body) = page.split_vertically(if self.title.is_empty() {
            0
        } else {
            renderer.0 * TITLE_PIXELS
        });
        if !self.title.is_empty() {
            top.margin(renderer.0 * 8, 0, 0, 0)
                .titled(&self.title, renderer.create_font(22))?;
        }
        for (panel, area) in self
            .panels
            .iter()
            .zip(body.split_evenly((self.count_rows(), self.columns)))
        {
            renderer.draw_panel(panel, &area)?;
        }
        page.present()
    }
}

fn is_svg(path: &Path) -> Result<bool> {
    match path
        .extension()
        .map(|extension| extension.to_ascii_lowercase())
    {
        Some(extension) if extension == "svg" || extension == "png" => Ok(extension == "svg"),
        _ => Err(Error::file(
            path,
            "the name of a plot must end in .png or .svg",
        )),
    }
}

/// Averages each square of `OVERSAMPLING × OVERSAMPLING` pixels.
fn downsample(pixels: &[[u8; 3]], width: usize) -> Vec<u8> {
    const SIDE: usize = OVERSAMPLING as usize;
    let mut downsampled = Vec::with_capacity(3 * pixels.len() / (SIDE * SIDE));
    for band in pixels.chunks_exact(SIDE * width) {
        for left in (0..width).step_by(SIDE) {
            downsampled.extend([0, 1, 2].map(|channel| {
                let square = (0..SIDE * SIDE)
                    .map(|n| usize::from(band[n / SIDE * width + left + n % SIDE][channel]));
                (square.sum::<usize>() / (SIDE * SIDE)) as u8
            }));
        }
    }
    downsampled
}
