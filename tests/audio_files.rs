//! The shared audio reader and writer.
#![cfg(feature = "files")]

use std::fs;
use std::io::Write;

use adaline::atomic_file::check_outputs;
use adaline::io::audio::{self, AudioBuffer, Encoding, Format, Reader, Writer};
use fastrand::Rng;

const ENCODINGS: [Encoding; 8] = {
    use Encoding::*;
    [U8, I16, I24, I32, F32, F64, MuLaw, ALaw]
};

fn read_bytes(bytes: &[u8]) -> adaline::Result<AudioBuffer> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    audio::read(file.path())
}

fn generate_ramp(length: usize) -> Vec<f32> {
    (0..length)
        .map(|n| ((n * 37 % 65_536) as f32 - 32_768.0) / 32_768.0)
        .collect()
}

/// A 44-byte header for 16-bit mono at 8 kHz, then the samples.
fn encode_minimal_wav(samples: &[f32]) -> Vec<u8> {
    let bytes = audio::encode_wav(Format::mono(8000), samples);
    let riff_bytes = (bytes.len() as u32 - 44).to_le_bytes();
    [b"RIFF", &riff_bytes[..], b"WAVE", &bytes[48..]].concat()
}

#[test]
fn every_16_bit_sample_passes_through_unchanged() {
    let bytes = encode_minimal_wav(&generate_ramp(65_536));
    let stored = bytes[44..]
        .as_chunks()
        .0
        .iter()
        .map(|&pair| f32::from(i16::from_le_bytes(pair)) / 32_768.0);
    assert!(stored.eq(generate_ramp(65_536)));
    assert_eq!(
        encode_minimal_wav(&read_bytes(&bytes).unwrap().samples),
        bytes
    );
}

#[test]
fn arbitrary_samples_survive_every_encoding_in_any_chunks() {
    let mut rng = Rng::with_seed(1);
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("audio.wav");
    for (encoding, channels) in ENCODINGS
        .into_iter()
        .flat_map(|encoding| [1, 2, 5].map(|n| (encoding, n)))
    {
        let format = Format {
            rate: rng.u32(1..200_000),
            channels,
            encoding,
        };
        let samples: Vec<f32> = (0..channels * rng.usize(1..3000))
            .map(|_| 1.9 * rng.f32() - 0.95)
            .collect();
        let mut writer = Writer::create(&path, format).unwrap();
        samples
            .chunks(rng.usize(1..500))
            .for_each(|chunk| writer.write(chunk).unwrap());
        writer.finish().unwrap();

        let mut reader = Reader::open(&path).unwrap();
        let mut decoded = Vec::<f32>::new();
        assert_eq!((reader.format(), reader.warning()), (format, None));
        while decoded.len() < samples.len() {
            let mut chunk = vec![0.0; rng.usize(channels..500)];
            let count = reader.read(&mut chunk).unwrap();
            assert!(count > 0);
            decoded.extend(&chunk[..count]);
        }
        assert_eq!(
            (decoded.len(), reader.read(&mut [0.0; 10]).unwrap()),
            (samples.len(), 0)
        );
        let step = match encoding {
            Encoding::MuLaw | Encoding::ALaw => 1.0 / 31.0,
            _ => 2.0 / 256f32.powi(encoding.bytes() as i32),
        };
        assert!(
            decoded
                .iter()
                .zip(&samples)
                .all(|(a, b)| (a - b).abs() <= step / 2.0),
            "{encoding:?}"
        );
        assert_eq!(
            read_bytes(&audio::encode_wav(format, &decoded))
                .unwrap()
                .samples,
            decoded,
            "{encoding:?}"
        );
    }
}

#[test]
fn integers_clip_and_take_nan_as_silence() {
    for encoding in [Encoding::U8, Encoding::I16, Encoding::I24, Encoding::I32] {
        let bytes = audio::encode_wav(
            Format {
                encoding,
                ..Format::mono(8000)
            },
            &[9.0, f32::NEG_INFINITY, f32::NAN],
        );
        let samples = read_bytes(&bytes).unwrap().samples;
        assert!(
            samples[0] > 0.99 && samples[1..] == [-1.0, 0.0],
            "{encoding:?}: {samples:?}"
        );
    }
}

#[test]
fn an_unfinished_recording_is_read_to_its_end() {
    let samples = generate_ramp(5000);
    for declared_size in [0, 4000, 1_000_000, u32::MAX] {
        let mut bytes = encode_minimal_wav(&samples);
        bytes[4..8].copy_from_slice(&declared_size.saturating_add(36).to_le_bytes());
        bytes[40..44].copy_from_slice(&declared_size.to_le_bytes());
        assert_eq!(
            read_bytes(&bytes).unwrap().samples,
            samples,
            "{declared_size}"
        );
    }
}

#[test]
fn trailing_tags_are_not_read_as_samples() {
    for tag in [
        &b"LIST\x04\0\0\0INFO"[..],
        b"ID3\x03\0\0\0\0\0\0",
        b"TAGa title of a song",
    ] {
        assert_eq!(
            read_bytes(&[&encode_minimal_wav(&generate_ramp(99)), tag].concat())
                .unwrap()
                .samples,
            generate_ramp(99)
        );
    }
}

#[test]
fn big_endian_files_are_read() {
    let mut bytes = encode_minimal_wav(&generate_ramp(99));
    bytes[3] = b'X';
    [4, 16, 24, 28, 40]
        .into_iter()
        .for_each(|offset| bytes[offset..offset + 4].reverse());
    [20, 22, 32, 34]
        .into_iter()
        .chain((44..bytes.len()).step_by(2))
        .for_each(|offset| bytes.swap(offset, offset + 1));
    assert_eq!(read_bytes(&bytes).unwrap().samples, generate_ramp(99));
}

#[test]
#[cfg(target_os = "linux")] // where the file is sure to be sparse
fn a_length_that_wrapped_past_4_gib_is_restored() {
    use std::io::{Seek, SeekFrom};

    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(&encode_minimal_wav(&generate_ramp(100)))
        .unwrap();
    file.seek(SeekFrom::Current(1 << 32)).unwrap();
    file.write_all(b"LIST\x04\0\0\0INFO").unwrap();
    assert_eq!(
        Reader::open(file.path()).unwrap().frames(),
        Some((1 << 31) + 100)
    );
}

#[test]
fn invalid_headers_are_rejected_with_the_cause() {
    let cases: [(usize, &[u8], &str); 6] = [
        (24, &[0; 4], "rate of 0 Hz"),
        (24, &[255; 4], "rate of 4294967295 Hz"),
        (22, &[0; 2], "0 channels"),
        (22, &[255; 2], "65535 channels"),
        (32, &[4, 0], "ambiguous"),
        (16, &[255; 4], "truncated before its first audio sample"),
    ];
    for (offset, field, cause) in cases {
        let mut bytes = encode_minimal_wav(&generate_ramp(99));
        bytes[offset..][..field.len()].copy_from_slice(field);
        let message = read_bytes(&bytes).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    for (bytes, cause) in [
        (&b""[..], "empty"),
        (&encode_minimal_wav(&[]), "no audio samples"),
        (b"a page of text", "not a WAV"),
    ] {
        let message = read_bytes(bytes).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_corrupt_file_gives_a_bounded_sample_count_or_a_one_line_error() {
    let mut rng = Rng::with_seed(2);
    for _ in 0..3000 {
        let format = Format {
            rate: 8000,
            channels: rng.usize(1..5),
            encoding: rng.choice(ENCODINGS).unwrap(),
        };
        let mut bytes = audio::encode_wav(format, &generate_ramp(60));
        for _ in 0..rng.usize(1..5) {
            let random_byte = rng.u8(..);
            bytes[rng.usize(..110)] = rng.choice([0, 1, 2, 255, random_byte]).unwrap();
        }
        bytes.truncate(rng.usize(..2 * bytes.len()));
        match read_bytes(&bytes) {
            Ok(decoded) => assert!(decoded.samples.len() <= 2 * bytes.len()),
            Err(error) => assert_eq!(error.to_string().lines().count(), 1),
        }
    }
}

#[test]
fn an_abandoned_output_leaves_the_earlier_file_and_nothing_else() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("out.wav");
    fs::write(&path, "earlier").unwrap();
    Writer::create(&path, Format::mono(8000))
        .unwrap()
        .write(&generate_ramp(200_000))
        .unwrap();
    assert_eq!(fs::read(&path).unwrap(), b"earlier");
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 1);
}

#[test]
fn a_growing_file_is_complete_after_every_write() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("out.wav");
    let mut writer = Writer::create_growing(&path, Format::mono(8000)).unwrap();
    for (count, chunk) in generate_ramp(900).chunks(300).enumerate() {
        writer.write(chunk).unwrap();
        assert_eq!(
            fs::read(&path).unwrap(),
            audio::encode_wav(Format::mono(8000), &generate_ramp(300 * (count + 1)))
        );
    }
}

#[test]
fn an_output_may_not_be_an_input_under_any_name() {
    let directory = tempfile::tempdir().unwrap();
    let [input, link, new] =
        ["in.wav", "link.wav", "new.wav"].map(|name| directory.path().join(name));
    fs::write(&input, "audio").unwrap();
    fs::hard_link(&input, &link).unwrap();
    assert!(check_outputs(&[&new], &[&input]).is_ok());
    assert!(check_outputs(&[&directory.path().join("./in.wav")], &[&input]).is_err());
    assert!(check_outputs(&[&new, &directory.path().join("./new.wav")], &[&input]).is_err());
    assert!(!cfg!(unix) || check_outputs(&[&link], &[&input]).is_err());
}

/// Each is a quarter second of `0.5·sin(2π·(300 + 900t)·t)` at 16 kHz, encoded by FFmpeg.
const COMPRESSED: [&str; 5] = [
    "sweep.flac",
    "sweep.mp3",
    "sweep.ogg",
    "sweep.m4a",
    "sweep-adpcm.wav",
];

fn load_fixture(name: &str) -> Vec<u8> {
    fs::read(format!(
        "{}/tests/sounds/{name}",
        env!("CARGO_MANIFEST_DIR")
    ))
    .unwrap()
}

#[test]
fn compressed_files_are_time_aligned_with_the_encoded_signal() {
    let sweep = |n: usize| {
        0.5 * (std::f32::consts::TAU * (300.0 + 900.0 * n as f32 / 16e3) * n as f32 / 16e3).sin()
    };
    for name in COMPRESSED {
        let decoded = read_bytes(&load_fixture(name)).unwrap();
        assert_eq!(decoded.format, Format::mono(16_000), "{name}");
        let error = (0..4000)
            .map(|n| (decoded.samples[n] - sweep(n)).powi(2))
            .sum::<f32>()
            / 4000.0;
        assert!(error < 2e-3, "{name}: {error}");
    }
}

#[test]
fn a_corrupt_compressed_file_gives_samples_or_a_one_line_error() {
    let mut rng = Rng::with_seed(3);
    for name in COMPRESSED.repeat(150) {
        let mut bytes = load_fixture(name);
        for _ in 0..rng.usize(1..6) {
            let offset = rng.usize(..bytes.len());
            bytes[offset] = rng.u8(..);
        }
        bytes.truncate(rng.usize(..4 * bytes.len()));
        match read_bytes(&bytes) {
            Ok(decoded) => assert!((1..100_000).contains(&decoded.frame_count()), "{name}"),
            Err(error) => assert_eq!(error.to_string().lines().count(), 1, "{name}"),
        }
    }
}
