//! The sample types of the adaptive filters, real or complex in single or double precision,
//! and the SIMD operations of each.

use std::fmt::Debug;
use std::ops::Neg;

use bytemuck::Pod;
use num_complex::Complex;
use num_traits::{Float, NumAssign};
use pulp::Simd;

/// `f32`, `f64`, `Complex<f32>` or `Complex<f64>`.
pub trait Sample:
    SimdSample + NumAssign + Neg<Output = Self> + Default + Debug + Send + Sync
{
    /// The type of the real and imaginary parts.
    type Real: Real;

    /// Converts `real` to a sample whose imaginary part is zero.
    fn from_real(real: Self::Real) -> Self;
    /// The real part.
    fn real(self) -> Self::Real;
    /// The complex conjugate.
    fn conjugate(self) -> Self;
    /// The squared magnitude, `|self|²`.
    #[doc(alias = "norm_sqr")]
    fn power(self) -> Self::Real;
    /// The L1 norm, `|re| + |im|`.
    #[doc(alias = "l1_norm")]
    fn size(self) -> Self::Real;
    /// The signum (−1, 0 or 1) of the real and imaginary parts.
    fn sign(self) -> Self;
    /// `self·gain`
    fn scaled(self, gain: Self::Real) -> Self;
}

/// `f32` or `f64`.
pub trait Real: Sample<Real = Self> + Float {
    /// Rounds `value` to this type.
    #[doc(alias = "from_f64")]
    fn of(value: f64) -> Self;
    /// Converts to `f64`, without loss.
    #[doc(alias = "to_f64")]
    fn wide(self) -> f64;
}

/// Operations on a SIMD register of samples. Other crates cannot name this trait, which seals [`Sample`].
pub trait SimdSample: Pod {
    type Register<S: Simd>: Pod;

    fn splat<S: Simd>(simd: S, value: Self) -> Self::Register<S>;
    /// Loads fewer `values` than a register holds, padded with zeros.
    fn load_partial<S: Simd>(simd: S, values: &[Self]) -> Self::Register<S>;
    fn store_partial<S: Simd>(simd: S, values: &mut [Self], register: Self::Register<S>);
    fn reduce_sum<S: Simd>(simd: S, register: Self::Register<S>) -> Self;
    fn simd_add<S: Simd>(
        simd: S,
        a: RegisterOf<Self, S>,
        b: RegisterOf<Self, S>,
    ) -> RegisterOf<Self, S>;
    fn simd_mul<S: Simd>(
        simd: S,
        a: RegisterOf<Self, S>,
        b: RegisterOf<Self, S>,
    ) -> RegisterOf<Self, S>;
    /// `a·b + c`
    fn simd_mul_add<S: Simd>(
        simd: S,
        a: RegisterOf<Self, S>,
        b: RegisterOf<Self, S>,
        c: RegisterOf<Self, S>,
    ) -> RegisterOf<Self, S>;
    /// `conj(a)·b + c`
    fn simd_conj_mul_add<S: Simd>(
        simd: S,
        a: RegisterOf<Self, S>,
        b: RegisterOf<Self, S>,
        c: RegisterOf<Self, S>,
    ) -> RegisterOf<Self, S>;
}

type RegisterOf<T, S> = <T as SimdSample>::Register<S>;

/// Maps each method of [`SimdSample`], in order, to one of pulp's.
macro_rules! impl_simd_sample {
    ($sample:ty, $register:ident: $splat:ident $load:ident $store:ident $reduce_sum:ident
     $simd_add:ident $simd_mul:ident $simd_mul_add:ident $simd_conj_mul_add:ident) => {
        impl SimdSample for $sample {
            type Register<S: Simd> = S::$register;

            impl_simd_sample!(splat = $splat(value: Self) -> S::$register);
            impl_simd_sample!(load_partial = $load(values: &[Self]) -> S::$register);
            impl_simd_sample!(store_partial = $store(values: &mut [Self], register: S::$register) -> ());
            impl_simd_sample!(reduce_sum = $reduce_sum(register: S::$register) -> Self);
            impl_simd_sample!(simd_add = $simd_add(a: S::$register, b: S::$register) -> S::$register);
            impl_simd_sample!(simd_mul = $simd_mul(a: S::$register, b: S::$register) -> S::$register);
            impl_simd_sample!(simd_mul_add = $simd_mul_add(a: S::$register, b: S::$register, c: S::$register) -> S::$register);
            impl_simd_sample!(simd_conj_mul_add =
                $simd_conj_mul_add(a: S::$register, b: S::$register, c: S::$register) -> S::$register);
        }
    };
    ($name:ident = $operation:ident($($argument:ident: $type:ty),*) -> $result:ty) => {
        #[inline(always)]
        fn $name<S: Simd>(simd: S, $($argument: $type),*) -> $result {
            simd.$operation($($argument),*)
        }
    };
}

impl_simd_sample!(f32, f32s: splat_f32s partial_load_f32s partial_store_f32s reduce_sum_f32s
    add_f32s mul_f32s mul_add_e_f32s mul_add_e_f32s);
impl_simd_sample!(f64, f64s: splat_f64s partial_load_f64s partial_store_f64s reduce_sum_f64s
    add_f64s mul_f64s mul_add_e_f64s mul_add_e_f64s);
impl_simd_sample!(Complex<f32>, c32s: splat_c32s partial_load_c32s partial_store_c32s reduce_sum_c32s
    add_c32s mul_e_c32s mul_add_e_c32s conj_mul_add_e_c32s);
impl_simd_sample!(Complex<f64>, c64s: splat_c64s partial_load_c64s partial_store_c64s reduce_sum_c64s
    add_c64s mul_e_c64s mul_add_e_c64s conj_mul_add_e_c64s);

/// Defines `#[inline(always)]` methods from single expressions.
macro_rules! inline_methods {
    ($($name:ident($($argument:tt)*) -> $result:ty = $body:expr;)*) => {
        $(#[inline(always)]
        fn $name($($argument)*) -> $result {
            $body
        })*
    };
}

macro_rules! impl_sample {
    ($($real:ty),*) => {$(
        impl Real for $real {
            inline_methods! {
                of(value: f64) -> Self = value as Self;
                wide(self) -> f64 = self.into();
            }
        }

        impl Sample for $real {
            type Real = Self;
            inline_methods! {
                from_real(real: Self) -> Self = real;
                real(self) -> Self = self;
                conjugate(self) -> Self = self;
                power(self) -> Self = self * self;
                size(self) -> Self = self.abs();
                sign(self) -> Self = if self == 0.0 { 0.0 } else { Self::copysign(1.0, self) };
                scaled(self, gain: Self) -> Self = self * gain;
            }
        }

        impl Sample for Complex<$real> {
            type Real = $real;
            inline_methods! {
                from_real(real: $real) -> Self = Self::new(real, 0.0);
                real(self) -> $real = self.re;
                conjugate(self) -> Self = self.conj();
                power(self) -> $real = self.norm_sqr();
                size(self) -> $real = self.l1_norm();
                sign(self) -> Self = Self::new(self.re.sign(), self.im.sign());
                scaled(self, gain: $real) -> Self = self * gain;
            }
        }
    )*};
}
impl_sample!(f32, f64);
