//! Long silence leaves no denormal number in any filter state. Denormal operands are slow, and the x86 MXCSR
//! register has a sticky flag that records them.
#![cfg(target_arch = "x86_64")]

mod common;

use std::arch::asm;
use std::hint::black_box;

use adaline::EchoCanceller;
use adaline::adapt::{AdaptiveFilter, BlockFir, Fir, Rule};
use adaline::predict::Predictor;
use common::{apply_delay, convolve, generate_noise, generate_room_response, generate_speech};

const RATE: u32 = 8000;
const CHUNK_SAMPLES: usize = 80;
const SILENCE_S: usize = 300;

/// Returns whether `operation` sets the denormal operand flag.
fn detect_denormals(operation: impl FnOnce()) -> bool {
    const DENORMAL_OPERAND_FLAG: u32 = 2;
    let mut mxcsr = 0_u32;
    // SAFETY: the pointers are valid, and clearing a status flag changes no floating-point mode.
    unsafe {
        asm!("stmxcsr [{}]", in(reg) &raw mut mxcsr);
        mxcsr &= !DENORMAL_OPERAND_FLAG;
        asm!("ldmxcsr [{}]", in(reg) &raw const mxcsr);
    }
    operation();
    // SAFETY: the pointer is valid for a 4-byte write.
    unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut mxcsr) };
    mxcsr & DENORMAL_OPERAND_FLAG != 0
}

/// Adapts a processor on a call, feeds it [`SILENCE_S`] in which render, capture or both are silent, and asserts
/// that the next second has no denormal operand. The processor takes a render chunk and a capture chunk.
fn assert_no_denormals<F: FnMut(&[f32], &[f32])>(name: &str, create_processor: impl Fn() -> F) {
    for seed in 1..4 {
        let far_end = generate_speech(RATE, 4.0, seed);
        let echo = apply_delay(
            &convolve(&far_end, &generate_room_response(RATE, 0.02, seed + 1)),
            5,
        );
        let white_noise = generate_noise(RATE as usize, 0.01, seed + 2);
        let silence = vec![0.0; RATE as usize];
        for (case, render, capture) in [
            ("both silent", &silence, &silence),
            ("silent capture", &white_noise, &silence),
            ("silent render", &silence, &white_noise),
        ] {
            let mut process_chunk = create_processor();
            let mut process_signals = |render: &[f32], capture: &[f32]| {
                for (render_chunk, capture_chunk) in render
                    .chunks(CHUNK_SAMPLES)
                    .zip(capture.chunks(CHUNK_SAMPLES))
                {
                    process_chunk(render_chunk, capture_chunk);
                }
            };
            process_signals(&far_end, &echo);
            for _ in 0..SILENCE_S {
                process_signals(render, capture);
            }
            assert!(
                !detect_denormals(|| process_signals(render, capture)),
                "{name}, seed {seed}, {case}: denormal operand"
            );
        }
    }
}

fn wrap_filter(mut filter: impl AdaptiveFilter) -> impl FnMut(&[f32], &[f32]) {
    move |input, desired| {
        let mut output = [0.0; CHUNK_SAMPLES];
        filter.process(input, desired, &mut output).unwrap();
    }
}

#[test]
fn flag_detects_denormal_operand() {
    assert!(detect_denormals(|| {
        black_box(black_box(1e-40_f32) * 3.0);
    }));
}

#[test]
fn canceller_has_no_denormals_after_long_silence() {
    assert_no_denormals("EchoCanceller", || {
        let mut canceller = EchoCanceller::new(RATE).unwrap();
        move |render, capture| {
            canceller.play(render);
            canceller.process(&mut capture.to_vec());
        }
    });
}

#[test]
fn adaptive_filters_have_no_denormals_after_long_silence() {
    assert_no_denormals("BlockFir", || wrap_filter(BlockFir::new(256).unwrap()));
    let leaky_rule = Rule::Leaky {
        step_size: 0.1,
        leak: 1e-3,
    };
    for rule in [Rule::default(), leaky_rule] {
        let name = format!("Fir with {rule:?}");
        assert_no_denormals(&name, || wrap_filter(Fir::new(16, rule).unwrap()));
    }
}

#[test]
fn predictor_has_no_denormals_after_long_silence() {
    assert_no_denormals("Predictor", || {
        let mut predictor = Predictor::with_rule(1, 8, Predictor::default_rule(1, 8)).unwrap();
        move |_, capture| {
            let mut output = [0.0; CHUNK_SAMPLES];
            predictor.process(capture, &mut output).unwrap();
        }
    });
}
