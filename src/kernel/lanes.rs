//! Vectors of 16 `f32` lanes with arithmetic operators, so that a kernel reads like its equation.
//! [`F32x16`] and [`Complex32x16`] are storage; [`Lanes`] and [`ComplexLanes`] are the same values in registers.

use std::ops::{Add, AddAssign, Div, Mul, Sub};

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut, must_cast_ref};
use num_complex::Complex32;
use pulp::Simd;

use super::flush::NEGLIGIBLE;

/// Lanes in an [`F32x16`]: one cache line, and one AVX-512 register.
pub const LANES: usize = 16;

/// A vector of 16 `f32` values, aligned to a cache line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct F32x16(pub [f32; LANES]);

impl F32x16 {
    /// Moves each lane up by one. The first lane becomes the last lane of `below`.
    #[inline(always)]
    pub(crate) fn shift_up(&self, below: &Self) -> Self {
        let mut shifted = Self([below.0[LANES - 1]; LANES]);
        shifted.0[1..].copy_from_slice(&self.0[..LANES - 1]);
        shifted
    }

    /// Moves each lane down by one. The last lane becomes the first lane of `above`.
    #[inline(always)]
    pub(crate) fn shift_down(&self, above: &Self) -> Self {
        let mut shifted = Self([above.0[0]; LANES]);
        shifted.0[..LANES - 1].copy_from_slice(&self.0[1..]);
        shifted
    }
}

/// A vector of 16 consecutive bins of a spectrum, in split-complex layout.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Complex32x16 {
    /// Real parts.
    pub re: F32x16,
    /// Imaginary parts.
    pub im: F32x16,
}

impl Complex32x16 {
    /// Returns one `bin` of `spectrum`.
    #[inline]
    pub(crate) fn get(spectrum: &[Self], bin: usize) -> Complex32 {
        let Self { re, im } = &spectrum[bin / LANES];
        Complex32::new(re.0[bin % LANES], im.0[bin % LANES])
    }

    /// Sets one `bin` of `spectrum` to `value`.
    #[inline]
    pub(crate) fn set(spectrum: &mut [Self], bin: usize, value: Complex32) {
        let Self { re, im } = &mut spectrum[bin / LANES];
        re.0[bin % LANES] = value.re;
        im.0[bin % LANES] = value.im;
    }
}

/// An [`F32x16`] in the registers of instruction set `S`.
#[derive(Clone, Copy)]
pub(crate) struct Lanes<S> {
    simd: S,
    vector: F32x16,
}

/// A [`Complex32x16`] in the registers of instruction set `S`.
#[derive(Clone, Copy)]
pub(crate) struct ComplexLanes<S> {
    pub re: Lanes<S>,
    pub im: Lanes<S>,
}

/// Loads vectors from memory into registers.
pub(crate) trait Load: Simd {
    #[inline(always)]
    fn load(self, vector: &F32x16) -> Lanes<Self> {
        Lanes {
            simd: self,
            vector: *vector,
        }
    }

    #[inline(always)]
    fn load_unaligned(self, values: &[f32; LANES]) -> Lanes<Self> {
        self.load(&F32x16(*values))
    }

    #[inline(always)]
    fn load_integers(self, values: &[i16; LANES]) -> Lanes<Self> {
        let mut vector = F32x16::default();
        for (lane, &value) in vector.0.iter_mut().zip(values) {
            *lane = value.into();
        }
        self.load(&vector)
    }

    #[inline(always)]
    fn splat(self, value: f32) -> Lanes<Self> {
        let mut vector = F32x16::default();
        for register in cast_slice_mut::<_, Self::f32s>(&mut vector.0) {
            *register = self.splat_f32s(value);
        }
        self.load(&vector)
    }

    #[inline(always)]
    fn load_complex(self, bins: &Complex32x16) -> ComplexLanes<Self> {
        ComplexLanes {
            re: self.load(&bins.re),
            im: self.load(&bins.im),
        }
    }

    #[inline(always)]
    fn load_interleaved(self, values: &[Complex32; LANES]) -> ComplexLanes<Self> {
        // Adding 0.0 forces full-register loads; without it the compiler loads individual elements.
        let [low, high] = must_cast_ref::<_, [[f32; LANES]; 2]>(values);
        let halves = [
            (self.load_unaligned(low) + 0.0).vector,
            (self.load_unaligned(high) + 0.0).vector,
        ];
        let mut bins = Complex32x16::default();
        for (lane, [re, im]) in must_cast_ref::<_, [[f32; 2]; LANES]>(&halves)
            .iter()
            .enumerate()
        {
            bins.re.0[lane] = *re;
            bins.im.0[lane] = *im;
        }
        self.load_complex(&bins)
    }

    #[inline(always)]
    fn complex_zero(self) -> ComplexLanes<Self> {
        ComplexLanes {
            re: self.splat(0.0),
            im: self.splat(0.0),
        }
    }
}

impl<S: Simd> Load for S {}

/// Applies one of pulp's operations to each register of the operands.
macro_rules! map_registers {
    ($operation:ident, $first:expr $(, $other:expr)*) => {{
        let mut result = $first;
        let registers = cast_slice_mut::<_, S::f32s>(&mut result.vector.0);
        #[allow(clippy::needless_range_loop)]
        for i in 0..registers.len() {
            registers[i] = $first.simd.$operation(registers[i] $(, cast_slice(&$other.vector.0)[i])*);
        }
        result
    }};
}

macro_rules! impl_operator {
    ($name:ident, $method:ident, $operation:ident) => {
        impl<S: Simd> $name for Lanes<S> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                map_registers!($operation, self, other)
            }
        }
        impl<S: Simd> $name<f32> for Lanes<S> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: f32) -> Self {
                self.$method(self.simd.splat(other))
            }
        }
    };
}
impl_operator!(Add, add, add_f32s);
impl_operator!(Sub, sub, sub_f32s);
impl_operator!(Mul, mul, mul_f32s);
impl_operator!(Div, div, div_f32s);

impl<S: Simd> AddAssign for Lanes<S> {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl<S: Simd> Lanes<S> {
    /// Converts the registers to the storage type.
    #[inline(always)]
    pub fn store(self) -> F32x16 {
        self.vector
    }

    /// `self + a·b`
    #[inline(always)]
    pub fn add_product(self, a: Self, b: Self) -> Self {
        map_registers!(mul_add_e_f32s, a, b, self)
    }

    /// `self − a·b`
    #[inline(always)]
    pub fn sub_product(self, a: Self, b: Self) -> Self {
        map_registers!(negate_mul_add_e_f32s, a, b, self)
    }

    /// Linear interpolation: `self + coefficient·(other − self)`.
    #[inline(always)]
    pub fn lerp(self, other: Self, coefficient: f32) -> Self {
        self.add_product(other - self, self.simd.splat(coefficient))
    }

    /// One step of exponential smoothing, `self + coefficient·(target − self)`, flushed to zero.
    #[inline(always)]
    pub fn smooth(self, target: Self, coefficient: f32) -> Self {
        self.lerp(target, coefficient).flush_to_zero()
    }

    /// Zeroes each lane whose magnitude is below [`NEGLIGIBLE`].
    #[inline(always)]
    pub fn flush_to_zero(mut self) -> Self {
        let simd = self.simd;
        let threshold = simd.splat_f32s(NEGLIGIBLE);
        let zero = simd.splat_f32s(0.0);
        for register in cast_slice_mut::<_, S::f32s>(&mut self.vector.0) {
            *register = simd.select_f32s(
                simd.less_than_f32s(simd.abs_f32s(*register), threshold),
                zero,
                *register,
            );
        }
        self
    }

    #[inline(always)]
    pub fn max(self, other: Self) -> Self {
        map_registers!(max_f32s, self, other)
    }

    #[inline(always)]
    pub fn min(self, other: Self) -> Self {
        map_registers!(min_f32s, self, other)
    }

    #[inline(always)]
    pub fn sqrt(self) -> Self {
        map_registers!(sqrt_f32s, self)
    }

    #[inline(always)]
    pub fn clamp(self, min: f32, max: f32) -> Self {
        self.max(self.simd.splat(min)).min(self.simd.splat(max))
    }

    /// Approximates the base-2 logarithm of positive values from their bit patterns, with an error below 0.09.
    #[inline(always)]
    pub fn fast_log2(self) -> Self {
        let mut bits = self;
        for value in &mut bits.vector.0 {
            *value = value.to_bits() as i32 as f32;
        }
        self.simd
            .splat(-127.0)
            .add_product(bits, self.simd.splat(1.0 / (1 << 23) as f32))
    }

    /// Returns the sums of adjacent lanes of `self`, followed by those of `other`.
    #[inline(always)]
    pub fn add_adjacent(self, other: Self) -> Self {
        let vectors = [self.vector, other.vector];
        let pairs = self.simd.load_interleaved(must_cast_ref(&vectors));
        pairs.re + pairs.im
    }

    #[inline(always)]
    pub fn sum(self) -> f32 {
        let registers = cast_slice::<_, S::f32s>(&self.vector.0);
        let mut total = registers[0];
        for &register in &registers[1..] {
            total = self.simd.add_f32s(total, register);
        }
        self.simd.reduce_sum_f32s(total)
    }
}

impl<S: Simd> ComplexLanes<S> {
    #[inline(always)]
    pub fn store(self) -> Complex32x16 {
        Complex32x16 {
            re: self.re.vector,
            im: self.im.vector,
        }
    }

    #[inline(always)]
    pub fn interleaved(self) -> [Complex32; LANES] {
        let mut values = [Complex32::ZERO; LANES];
        for (lane, value) in values.iter_mut().enumerate() {
            *value = Complex32::new(self.re.vector.0[lane], self.im.vector.0[lane]);
        }
        values
    }

    /// Reverses the order of the lanes.
    #[inline(always)]
    pub fn reversed(self) -> Self {
        let mut reversed = self;
        for lane in 0..LANES {
            reversed.re.vector.0[lane] = self.re.vector.0[LANES - 1 - lane];
            reversed.im.vector.0[lane] = self.im.vector.0[LANES - 1 - lane];
        }
        reversed
    }

    #[inline(always)]
    pub fn flush_to_zero(self) -> Self {
        Self {
            re: self.re.flush_to_zero(),
            im: self.im.flush_to_zero(),
        }
    }

    #[inline(always)]
    pub fn conj(self) -> Self {
        Self {
            re: self.re,
            im: self.im * -1.0,
        }
    }

    /// `|self|²`
    #[inline(always)]
    pub fn power(self) -> Lanes<S> {
        self.dot(self)
    }

    /// The phase transform: `self / √(|self|² + power_floor)`.
    #[inline(always)]
    pub fn whiten(self, power_floor: f32) -> Self {
        self * (self.re.simd.splat(1.0) / (self.power() + power_floor).sqrt())
    }

    /// The real part of `conj(self)·other`.
    #[inline(always)]
    pub fn dot(self, other: Self) -> Lanes<S> {
        (self.re * other.re).add_product(self.im, other.im)
    }

    /// The imaginary part of `conj(self)·other`.
    #[inline(always)]
    pub fn cross(self, other: Self) -> Lanes<S> {
        (self.re * other.im).sub_product(self.im, other.re)
    }

    /// `self + a·b`
    #[inline(always)]
    pub fn add_product(self, a: Self, b: Self) -> Self {
        Self {
            re: self.re.add_product(a.re, b.re).sub_product(a.im, b.im),
            im: self.im.add_product(a.re, b.im).add_product(a.im, b.re),
        }
    }

    /// `self + conj(a)·b`
    #[inline(always)]
    pub fn add_correlation(self, a: Self, b: Self) -> Self {
        Self {
            re: self.re.add_product(a.re, b.re).add_product(a.im, b.im),
            im: self.im.add_product(a.re, b.im).sub_product(a.im, b.re),
        }
    }

    /// `self + a·gain`
    #[inline(always)]
    pub fn add_scaled(self, a: Self, gain: Lanes<S>) -> Self {
        Self {
            re: self.re.add_product(a.re, gain),
            im: self.im.add_product(a.im, gain),
        }
    }
}

impl<S: Simd> Add for ComplexLanes<S> {
    type Output = Self;
    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self {
            re: self.re + other.re,
            im: self.im + other.im,
        }
    }
}

impl<S: Simd> Sub for ComplexLanes<S> {
    type Output = Self;
    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self {
            re: self.re - other.re,
            im: self.im - other.im,
        }
    }
}

/// Scales by a real gain: one `f32`, or one for each lane.
impl<S: Simd, Gain: Copy> Mul<Gain> for ComplexLanes<S>
where
    Lanes<S>: Mul<Gain, Output = Lanes<S>>,
{
    type Output = Self;
    #[inline(always)]
    fn mul(self, gain: Gain) -> Self {
        Self {
            re: self.re * gain,
            im: self.im * gain,
        }
    }
}
