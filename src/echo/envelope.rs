//! Band envelopes of the render signal and of a signal that may hold its echo. Their correlation gives
//! a delay only to within a block, but it survives what destroys the phase: drift, a codec, or movement.

use std::ops::Range;

use crate::dsp::DelayLine;
use crate::echo::render::delay_buffer::MAX_DELAY_BLOCKS;
use crate::echo::search_band::get_band;
use crate::kernel::{Complex32x16, F32x16, LANES, Load, vectorized};

/// Unrelated speech stays below this correlation: at every lag over a second, or at one lag over 200 ms.
pub const MIN_CORRELATION: f32 = 0.1;

/// Computes the change of the spectral shape in 16 bands of 200 Hz, in log₂ of power, limited to ±1.
#[derive(Default)]
struct EnvelopeFilter {
    mean_log_power: F32x16,
}

impl EnvelopeFilter {
    fn process(&mut self, spectrum: &[Complex32x16]) -> F32x16 {
        let [first, second, third, fourth] = get_band(spectrum);
        vectorized!(|simd| {
            let low = simd
                .load_complex(first)
                .power()
                .add_adjacent(simd.load_complex(second).power());
            let high = simd
                .load_complex(third)
                .power()
                .add_adjacent(simd.load_complex(fourth).power());
            let log_power = (low.add_adjacent(high) + 1e-9).fast_log2();
            let mean = simd.load(&self.mean_log_power).lerp(log_power, 0.5);
            self.mean_log_power = mean.store();
            let change = log_power - mean;
            // Unrelated signals often start together, which raises all bands at once.
            (change - change.sum() / LANES as f32)
                .clamp(-1.0, 1.0)
                .store()
        })
    }
}

pub struct EnvelopePair {
    render_filter: EnvelopeFilter,
    signal_filter: EnvelopeFilter,
    render: DelayLine<F32x16>,
    signal: DelayLine<F32x16>,
}

impl EnvelopePair {
    /// Stores `frame_count` frames of the signal, and the render frames that can be their source.
    pub fn new(frame_count: usize) -> Self {
        Self {
            render_filter: EnvelopeFilter::default(),
            signal_filter: EnvelopeFilter::default(),
            render: DelayLine::new(MAX_DELAY_BLOCKS + frame_count),
            signal: DelayLine::new(frame_count),
        }
    }

    pub fn push_frame(&mut self, render: &[Complex32x16], signal: &[Complex32x16]) {
        self.render.advance(1)[0] = self.render_filter.process(render);
        self.signal.advance(1)[0] = self.signal_filter.process(signal);
    }

    /// Passes `consume` the correlation at each of `lags`, over the `N` frames that end `age` frames ago.
    #[inline(always)]
    pub fn correlate<const N: usize>(
        &self,
        lags: Range<usize>,
        age: usize,
        mut consume: impl FnMut(usize, f32),
    ) {
        let signal = &self.signal.latest(age + N)[..N];
        let windows = self
            .render
            .as_slice()
            .array_windows::<N>()
            .rev()
            .skip(age + lags.start);
        vectorized!(|simd| for (lag, render) in lags.zip(windows) {
            let mut sum = simd.splat(0.0);
            for (render, signal) in render.iter().zip(signal) {
                sum = sum.add_product(simd.load(render), simd.load(signal));
            }
            consume(lag, sum.sum() * (1.0 / (N * LANES) as f32));
        })
    }
}
