//! The Rust side of `chunks.ts`: CPU microseconds per 20 ms chunk of the sample call, in `f32`.

use std::hint::black_box;

use adaline::{EchoCanceller, Encoding};
use cpu_time::ProcessTime;

const RATE: u32 = 16_000;
const CHUNK_SAMPLES: usize = 320;
const WAV_HEADER_BYTES: usize = 44;
const CALL_COUNT: usize = 10;

fn read_sample(name: &str) -> Vec<f32> {
    let path = format!("{}/../samples/{name}.wav", env!("CARGO_MANIFEST_DIR"));
    let bytes = &std::fs::read(path).unwrap()[WAV_HEADER_BYTES..];
    let mut samples = vec![0.0; bytes.len() / 2];
    Encoding::I16.decode(bytes, &mut samples);
    samples
}

fn main() {
    let microphone = read_sample("mic");
    let speaker = read_sample("speaker");
    let mut total_s = 0.0;
    for _ in 0..CALL_COUNT {
        let mut canceller = EchoCanceller::new(RATE).unwrap();
        let mut output = microphone.clone();
        let start = ProcessTime::now();
        for (capture, render) in output
            .chunks_mut(CHUNK_SAMPLES)
            .zip(speaker.chunks(CHUNK_SAMPLES))
        {
            canceller.play(render);
            canceller.process(black_box(capture));
        }
        total_s += start.elapsed().as_secs_f64();
    }
    let chunk_count = CALL_COUNT * microphone.len().div_ceil(CHUNK_SAMPLES);
    println!("{}", 1e6 * total_s / chunk_count as f64);
}
