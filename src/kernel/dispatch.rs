//! Run-time SIMD dispatch: detects the instruction set once per process,
//! and compiles a kernel for each instruction set.

use std::sync::LazyLock;

use pulp::Arch;

/// `ADALINE_SIMD=scalar` or `avx2` overrides the detection, so that one machine can test and benchmark each path.
static ARCH: LazyLock<Arch> = LazyLock::new(|| match std::env::var("ADALINE_SIMD").as_deref() {
    Ok("scalar") => Arch::Scalar,
    #[cfg(target_arch = "x86_64")]
    Ok("avx2") => pulp::x86::V3::try_new().map_or(Arch::Scalar, Arch::V3),
    _ => Arch::new(),
});

/// Returns the selected instruction set. The first call may allocate, so constructors of real-time objects call it.
#[inline]
pub(crate) fn arch() -> Arch {
    *ARCH
}

/// Returns the name of the instruction set that the kernels run on.
pub fn instruction_set() -> &'static str {
    match arch() {
        #[cfg(target_arch = "x86_64")]
        Arch::V4(_) => "avx512",
        #[cfg(target_arch = "x86_64")]
        Arch::V3(_) => "avx2",
        #[cfg(target_arch = "aarch64")]
        Arch::Neon(_) => "neon",
        _ => "scalar",
    }
}

/// `vectorized!(|simd| body)` compiles `body` for each instruction set and runs the selected version.
///
/// `simd` is a [`pulp::Simd`]. The body captures by move. Every function it calls must be `#[inline(always)]`,
/// or that function is compiled without the target features.
macro_rules! vectorized {
    (|$simd:pat_param| $body:expr) => {
        match $crate::kernel::arch() {
            #[cfg(target_arch = "x86_64")]
            pulp::Arch::V4(token) => $crate::kernel::vectorized!(token, $simd, $body),
            #[cfg(target_arch = "x86_64")]
            pulp::Arch::V3(token) => $crate::kernel::vectorized!(token, $simd, $body),
            #[cfg(target_arch = "aarch64")]
            pulp::Arch::Neon(token) => $crate::kernel::vectorized!(token, $simd, $body),
            _ => {
                let token = pulp::Scalar;
                $crate::kernel::vectorized!(token, $simd, $body)
            }
        }
    };
    ($token:ident, $simd:pat_param, $body:expr) => {
        pulp::Simd::vectorize(
            $token,
            $crate::kernel::once(
                #[inline(always)]
                move || {
                    let $simd = $token;
                    $body
                },
            ),
        )
    };
}
pub(crate) use vectorized;

/// Restricts a closure to `FnOnce`. An `Fn` or `FnMut` closure is called through a shim, which is not inlined when the
/// body is large, and the body is then compiled without the target features.
#[inline(always)]
pub(crate) fn once<T, F: FnOnce() -> T>(closure: F) -> F {
    closure
}
