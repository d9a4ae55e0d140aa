//! Measures nanoseconds per sample for each rule. `benches/filters/peers.py` compares them with other libraries.

#[path = "../tests/common/mod.rs"]
mod common;

use std::hint::black_box;
use std::time::{Duration, Instant};

use adaline::adapt::{AdaptiveFilter, Fir, Method, Rule};

/// Returns the minimum over many short runs, so that time lost to other processes does not count.
fn measure_ns_per_sample(sample_count: usize, mut run: impl FnMut()) -> f64 {
    let benchmark_start = Instant::now();
    let mut best = Duration::MAX;
    while benchmark_start.elapsed() < Duration::from_millis(300) {
        let start = Instant::now();
        run();
        best = best.min(start.elapsed());
    }
    best.as_secs_f64() * 1e9 / sample_count as f64
}

fn main() -> adaline::Result<()> {
    for taps in [11, 16, 256, 4096] {
        let step_size = 0.1 / taps as f64;
        let rules = [
            ("lms", Rule::Lms { step_size }),
            ("normalized", Rule::default()),
            (
                "leaky",
                Rule::Leaky {
                    step_size,
                    leak: 1e-5,
                },
            ),
            ("sign", Rule::Sign { step_size }),
            ("sign-sign", Rule::SignSign { step_size }),
            ("proportionate", Rule::Proportionate { step_size: 0.2 }),
            (
                "affine",
                Rule::AffineProjection {
                    step_size: 0.2,
                    order: 4,
                    regularization: None,
                },
            ),
            (
                "rls",
                Rule::Rls {
                    forgetting: 0.999,
                    regularization: None,
                },
            ),
        ];
        let methods = rules.map(|(name, rule)| (name, Method::Sample(rule)));
        for (name, method) in methods
            .into_iter()
            .chain([("block", Method::Block { step_size: None })])
        {
            let sample_count = match (name, taps) {
                ("rls", 4096) => continue,
                ("rls", 256) => 512,
                _ => 8192,
            };
            let input = common::generate_noise(sample_count, 1.0, 1);
            let desired = common::add_signals(
                &common::apply_delay(&input, 3),
                &common::generate_noise(sample_count, 0.1, 2),
            );
            let mut filter = method.build(taps)?;
            let mut output = vec![0.0; sample_count];
            // RLS does not adapt during its first samples, so they are excluded from the timing.
            filter.process(&input, &desired, &mut output)?;
            let time = measure_ns_per_sample(sample_count, || {
                filter.process(&input, &desired, &mut output).unwrap()
            });
            println!("{name}\t{taps}\tprocess\t{time:.1}");
            if let Method::Sample(rule) = method {
                let mut filter = Fir::new(taps, rule)?;
                filter.process(&input, &desired, &mut output)?;
                let time = measure_ns_per_sample(sample_count, || {
                    for (&input, &desired) in input.iter().zip(&desired) {
                        black_box(filter.adapt(input, desired).unwrap());
                    }
                });
                println!("{name}\t{taps}\tadapt\t{time:.1}");
            }
        }
    }
    Ok(())
}
