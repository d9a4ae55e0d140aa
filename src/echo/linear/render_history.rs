//! The filter input: recent render spectra, aligned to each echo path and pre-emphasized.

use std::f32::consts::PI;
use std::ops::Range;

use crate::dsp::{DelayLine, Fft, History};
use crate::echo::linear::nonlinearity::Nonlinearity;
use crate::echo::linear::pre_emphasis::PreEmphasis;
use crate::echo::path::delay::{EchoPathDelay, MAX_PATHS};
use crate::echo::render::delay_buffer::RenderDelayBuffer;
use crate::kernel::{Complex32x16, F32x16, LANES, Load, vectorized};

/// The direction of time in which blocks are processed.
#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Forward,
    /// Both signals are time-reversed, so a new render block enters at the filter's last partition.
    Backward,
}

/// An input is one render channel of one echo path. Inputs are ordered by path, then by channel.
pub struct RenderHistory {
    /// For each input, one spectrum per partition.
    spectra: Vec<History<Complex32x16>>,
    /// For each input, the latest frame and the sample before it.
    frames: Vec<DelayLine>,
    channel_count: usize,
    path_count: usize,
    row_count: usize,
    direction: Direction,
    pre_emphasis: PreEmphasis,
    /// Applied to the first input only.
    nonlinearity: Nonlinearity,
    undistorted_frame: DelayLine,
}

impl RenderHistory {
    /// Keeps `row_count` spectra of `vector_count` vectors for each input.
    pub fn new(
        channel_count: usize,
        row_count: usize,
        vector_count: usize,
        block_size: usize,
        direction: Direction,
    ) -> Self {
        let input_count = MAX_PATHS * channel_count;
        Self {
            spectra: vec![History::new(row_count, vector_count); input_count],
            frames: vec![DelayLine::new(2 * block_size + 1); input_count],
            channel_count,
            path_count: 0,
            row_count,
            direction,
            pre_emphasis: PreEmphasis::new(block_size),
            nonlinearity: Nonlinearity::default(),
            undistorted_frame: DelayLine::new(2 * block_size + 1),
        }
    }

    /// The inputs of the paths that were last read.
    pub fn spectra(&self) -> &[History<Complex32x16>] {
        &self.spectra[..self.path_count * self.channel_count]
    }

    pub fn direction(&self) -> Direction {
        self.direction
    }

    pub fn pre_emphasis(&self) -> PreEmphasis {
        self.pre_emphasis
    }

    pub fn nonlinearity(&self) -> Nonlinearity {
        self.nonlinearity
    }

    pub fn set_nonlinearity(&mut self, nonlinearity: Nonlinearity) {
        self.nonlinearity = nonlinearity;
    }

    /// The latest frame of the first input, before the nonlinearity.
    pub fn undistorted_frame(&self) -> &[f32] {
        self.undistorted_frame.as_slice()
    }

    /// Returns the indices of the inputs of `path`.
    pub fn get_input_range(&self, path: usize) -> Range<usize> {
        path * self.channel_count..(path + 1) * self.channel_count
    }

    /// Appends the render block that is aligned with the newest capture block.
    pub fn push_block(
        &mut self,
        render: &RenderDelayBuffer,
        paths: &[EchoPathDelay],
        fft: &mut Fft,
    ) {
        self.read_block(render, paths, 0.0, 0, fft);
    }

    /// Rereads every row, with each delay increased by `delta_samples`.
    pub fn reload(
        &mut self,
        render: &RenderDelayBuffer,
        paths: &[EchoPathDelay],
        delta_samples: f64,
        fft: &mut Fft,
    ) {
        for age_blocks in (0..self.row_count + 2).rev() {
            self.read_block(render, paths, delta_samples, age_blocks, fft);
        }
    }

    /// Delays row `p` of `path` by a small `delay_blocks + p·drift`, by rotating its phases.
    pub fn rotate_phases(&mut self, path: usize, delay_blocks: f32, drift: f32) {
        let range = self.get_input_range(path);
        let inputs = &mut self.spectra[range];
        let row_count = self.row_count;
        vectorized!(|simd| {
            let lanes = simd.load(&F32x16(std::array::from_fn(|lane| lane as f32)));
            for input in inputs {
                for row in 0..row_count {
                    let half_angle_per_bin = 0.5 * PI * (delay_blocks + row as f32 * drift);
                    for (vector, bins) in input.row_mut(row).iter_mut().enumerate() {
                        // (1 − jθ/2) / (1 + jθ/2) approximates e^(−jθ) with exactly unit magnitude.
                        let half_angle = (lanes + (vector * LANES) as f32) * half_angle_per_bin;
                        let scale =
                            simd.splat(2.0) / simd.splat(1.0).add_product(half_angle, half_angle);
                        let rotation = simd.load_complex(&Complex32x16 {
                            re: (scale - 1.0).store(),
                            im: (scale * half_angle).store(),
                        });
                        *bins = simd
                            .complex_zero()
                            .add_correlation(rotation, simd.load_complex(bins))
                            .store();
                    }
                }
            }
        })
    }

    fn read_block(
        &mut self,
        render: &RenderDelayBuffer,
        paths: &[EchoPathDelay],
        delta_samples: f64,
        age_blocks: usize,
        fft: &mut Fft,
    ) {
        self.path_count = paths.len();
        for input in 0..self.path_count * self.channel_count {
            let mut position = paths[input / self.channel_count].read_position();
            position.delay += delta_samples;
            let frame = &mut self.frames[input];
            let block = frame.advance(fft.block());
            render.read_aligned(input % self.channel_count, position, age_blocks, block);
            if input == 0 {
                self.undistorted_frame.extend(block);
                self.nonlinearity.apply(block);
            }
            self.pre_emphasis.apply(frame.as_slice(), fft.samples());
            fft.transform(match self.direction {
                Direction::Forward => self.spectra[input].advance(),
                Direction::Backward => self.spectra[input].advance_in_reverse(),
            });
        }
    }
}
