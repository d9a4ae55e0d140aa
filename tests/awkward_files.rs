//! Audio files as recorders and editors really write them. `sounds/make` generates the fixtures.
#![cfg(feature = "files")]

use std::f64::consts::TAU;
use std::fs;
use std::io::Write;

use adaline::io::audio::{self, AudioBuffer, Encoding, Format, Reader, Writer};
use fastrand::Rng;

fn load_fixture(name: &str) -> Vec<u8> {
    fs::read(format!("tests/sounds/{name}")).unwrap()
}

struct Decoded {
    audio: AudioBuffer,
    warning: Option<String>,
}

/// Reads a file whose content is `bytes`. `track_suffix` is appended to its name.
fn decode_track(bytes: &[u8], track_suffix: &str) -> adaline::Result<Decoded> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    let mut reader = Reader::open(format!("{}{track_suffix}", file.path().display()))?;
    let mut samples = Vec::new();
    let mut chunk = [0.0; 9999];
    while let count @ 1.. = reader.read(&mut chunk)? {
        samples.extend(&chunk[..count]);
    }
    let audio = AudioBuffer {
        format: reader.format(),
        samples,
    };
    Ok(Decoded {
        audio,
        warning: reader.warning(),
    })
}

#[track_caller]
fn decode(bytes: &[u8]) -> Decoded {
    decode_track(bytes, "").unwrap()
}

#[track_caller]
fn get_error_message(bytes: &[u8], track_suffix: &str) -> String {
    decode_track(bytes, track_suffix)
        .err()
        .expect("the file should be rejected")
        .to_string()
}

/// Checks that the 0.1 s from `time_s` on match the sweep at `time_s + shift_s`.
#[track_caller]
fn assert_matches_sweep(audio: &AudioBuffer, time_s: f64, shift_s: f64) {
    let rate = f64::from(audio.format.rate);
    let get_squared_error = |index: usize| {
        let t = index as f64 / rate + shift_s;
        (f64::from(audio.samples[index]) - 0.5 * (TAU * (300.0 + 200.0 * t) * t).sin()).powi(2)
    };
    let indices = (time_s * rate) as usize..((time_s + 0.1) * rate) as usize;
    let mse = indices.map(get_squared_error).sum::<f64>() / (0.1 * rate);
    assert!(mse < 0.01, "MSE {mse} at {time_s} s");
}

#[track_caller]
fn assert_warns_of_truncation(decoded: &Decoded, name: &str) {
    let warning = decoded.warning.as_deref().unwrap_or_default();
    let duration = format!("{:.3} s were read", get_duration_s(&decoded.audio));
    assert!(
        warning.contains("truncated or unfinished") && warning.ends_with(&duration),
        "{name}: {warning:?}"
    );
}

fn get_duration_s(audio: &AudioBuffer) -> f64 {
    audio.frame_count() as f64 / f64::from(audio.format.rate)
}

fn find_bytes(bytes: &[u8], pattern: &[u8]) -> usize {
    bytes
        .windows(pattern.len())
        .position(|window| window == pattern)
        .unwrap()
}

#[test]
fn each_format_is_read_completely_and_time_aligned() {
    // Without a header, the encoder's delay and padding are unknown.
    for (name, track_suffix, shift_s, durations_s) in [
        ("long-no-header.mp3", "", -1105.0 / 16e3, 3.06..3.15),
        ("long.mp2", "", -481.0 / 16e3, 3.0..3.03),
        ("sweep-384k.mp2", "", -481.0 / 48e3, 0.25..0.27),
        ("sweep-mulaw.caf", "", 0.0, 0.25..0.2501),
        ("long.aac", "", -1024.0 / 16e3, 3.06..3.08),
        ("long-joined.mp3", "", 0.0, 3.0..3.0001),
        ("long.opus", "", 0.0, 3.0..3.0001),
        ("long.webm", "", 0.0, 3.0..3.02),
        ("long-two-tracks.mkv", "#2", 0.0, 3.0..3.02),
        ("long-trimmed.mp4", "", 1.0, 2.0..2.0001),
        ("sweep.aiff", "", 0.0, 0.25..0.2501),
        ("sweep.caf", "", 0.0, 0.25..0.2501),
        ("sweep-alac.caf", "", 0.0, 0.25..0.2501),
        ("sweep.w64", "", 0.0, 0.25..0.2501),
    ] {
        let Decoded { audio, warning } = decode_track(&load_fixture(name), track_suffix).unwrap();
        let duration_s = get_duration_s(&audio);
        assert!(durations_s.contains(&duration_s), "{name}: {duration_s} s");
        assert_eq!(warning, None);
        assert_matches_sweep(&audio, 0.1, shift_s);
        assert_matches_sweep(&audio, durations_s.start - 0.11, shift_s);
    }
}

#[test]
fn an_mp2_stream_may_start_inside_a_frame() {
    let bytes = load_fixture("long.mp2");
    let audio = decode(&bytes[50..]).audio;
    assert_eq!(
        audio.frame_count(),
        decode(&bytes).audio.frame_count() - 1152
    );
    assert_matches_sweep(&audio, 1.0, (1152.0 - 481.0) / 16e3);
}

#[test]
fn an_mpeg_stream_after_unknown_bytes_needs_ten_consecutive_frames() {
    // Silent mono frames of layers 1 and 3 at 64 kbit/s and 32 kHz.
    for (header, frame_size, duration) in [
        ([0xff, 0xff, 0x28, 0xc0], 96, 384),
        ([0xff, 0xfb, 0x58, 0xc0], 288, 1152),
    ] {
        let mut frame = header.to_vec();
        frame.resize(frame_size, 0);
        let embed_frames = |count| [vec![1; 5000], frame.repeat(count), vec![1; 5000]].concat();
        assert!(get_error_message(&embed_frames(4), "").contains("supported audio file"));
        assert_eq!(decode(&embed_frames(20)).audio.frame_count(), 20 * duration);
    }
}

#[test]
fn mpeg_layer_1_frames_are_delimited() {
    // A silent mono frame at 64 kbit/s and 32 kHz.
    let mut frame = vec![0xff, 0xff, 0x28, 0xc0];
    frame.resize(96, 0);
    let Decoded { audio, warning } = decode(&frame.repeat(20));
    assert_eq!(audio.format, Format::mono(32_000));
    assert_eq!(audio.samples, [0.0; 20 * 384]);
    assert_eq!(warning, None);
}

#[test]
fn a_truncated_file_gives_every_complete_packet_and_a_warning() {
    // The frames that FFmpeg 5.1 decodes from the first 90% of the bytes, less those of an incomplete packet.
    for (name, expected_frames) in [
        ("sweep.aiff", 3597),
        ("sweep.caf", 3593),
        ("sweep.w64", 3594),
        ("long.flac", 41_472),
        ("sweep-piped.flac", 11_520),
        ("long.ogg", 35_456),
        ("long.opus", 124_680),
        ("long.mkv", 36_992),
        ("long.webm", 130_440),
        ("long-indexed.webm", 130_440),
        ("long.aac", 43_008),
        ("long-faststart.m4a", 41_984),
        ("long-fragmented.m4a", 43_008),
        ("long.mp2", 43_776 - 1152),
        ("long.mp3", 43_823 - 576),
        ("long-no-header.mp3", 46_080 - 576),
        ("sweep-adpcm.wav", 3658 - 1617),
    ] {
        let bytes = load_fixture(name);
        let complete = decode(&bytes);
        assert_eq!(complete.warning, None);
        let truncated = decode(&bytes[..bytes.len() * 9 / 10]);
        assert_eq!(truncated.audio.frame_count(), expected_frames, "{name}");
        assert!(
            complete.audio.samples.starts_with(&truncated.audio.samples),
            "{name}"
        );
        assert_warns_of_truncation(&truncated, name);
    }
}

#[test]
fn truncation_at_any_offset_gives_a_prefix_with_a_warning_or_an_error_that_names_it() {
    for name in [
        "sweep.aiff",
        "sweep.caf",
        "sweep-adpcm.wav",
        "long.flac",
        "long.ogg",
        "long.mkv",
        "long-indexed.webm",
        "long.mp3",
        "long-faststart.m4a",
    ] {
        let bytes = load_fixture(name);
        let complete = decode(&bytes).audio;
        for size in (20..bytes.len()).step_by(bytes.len() / 61) {
            match decode_track(&bytes[..size], "") {
                Ok(decoded) if decoded.audio == complete => {}
                Ok(decoded) => {
                    assert!(
                        complete.samples.starts_with(&decoded.audio.samples),
                        "{name}, {size} bytes"
                    );
                    assert_warns_of_truncation(&decoded, name);
                }
                Err(error) => {
                    let is_near_start = size < bytes.len() * 2 / 3;
                    assert!(
                        is_near_start && error.to_string().contains("truncated"),
                        "{name}, {size} bytes: {error}"
                    );
                }
            }
        }
    }
}

#[test]
fn an_unfinished_header_loses_no_samples() {
    let expected = decode(&load_fixture("sweep.aiff")).audio;
    // A recorder that last updated the size after 1,000 bytes.
    let mut stale = load_fixture("sweep.aiff");
    let size_offset = find_bytes(&stale, b"SSND") + 4;
    stale[size_offset..][..4].copy_from_slice(&1008_u32.to_be_bytes());
    stale[4..8].copy_from_slice(&(size_offset as u32 + 1004).to_be_bytes());
    for (name, bytes) in [
        ("piped AIFF", load_fixture("sweep-piped.aiff")),
        ("piped CAF", load_fixture("sweep-piped.caf")),
        ("stale AIFF", stale),
    ] {
        let decoded = decode(&bytes);
        assert!(decoded.audio == expected, "{name}");
        assert_warns_of_truncation(&decoded, name);
    }
}

#[test]
fn a_killed_matroska_recording_is_read_with_a_warning() {
    let decoded = decode(&load_fixture("sweep-killed.mkv"));
    assert_warns_of_truncation(&decoded, "sweep-killed.mkv");
    assert_matches_sweep(&decoded.audio, 0.3, 0.0);
}

#[test]
fn an_mp3_whose_xing_header_was_not_finalized_is_read_with_a_warning() {
    let mut bytes = load_fixture("long.mp3");
    let count_offset = find_bytes(&bytes, b"Info") + 8;
    bytes[count_offset..][..4].fill(0);
    let decoded = decode(&bytes);
    assert_warns_of_truncation(&decoded, "long.mp3");
    assert_matches_sweep(&decoded.audio, 2.85, 0.0);
}

#[test]
fn a_truncated_tag_after_aiff_samples_is_ignored() {
    let bytes = load_fixture("sweep.aiff");
    let decoded = decode(&[&bytes[..], b"ID3 \0\0\x01\0ID3"].concat());
    assert!(decoded.audio == decode(&bytes).audio);
    assert_eq!(decoded.warning, None);
}

#[test]
#[cfg(unix)]
fn a_wav_pipe_that_ends_early_gives_a_warning() {
    use std::os::fd::AsRawFd;

    let bytes = audio::encode_wav(Format::mono(8000), &[0.5; 800]);
    let (pipe_reader, mut pipe_writer) = std::io::pipe().unwrap();
    pipe_writer.write_all(&bytes[..bytes.len() - 800]).unwrap();
    let mut reader = Reader::open(format!("/dev/fd/{}", pipe_reader.as_raw_fd())).unwrap();
    drop(pipe_writer);
    assert_eq!(reader.read(&mut [0.0; 1000]).unwrap(), 400);
    assert!(
        reader
            .warning()
            .unwrap()
            .ends_with("declares 0.100 s, and 0.050 s were read")
    );
}

#[test]
fn a_rejection_names_its_cause() {
    let truncate_fixture = |name| {
        let bytes = load_fixture(name);
        bytes[..bytes.len() / 2].to_vec()
    };
    let mut amr = load_fixture("sweep.m4a");
    let entry_offset = find_bytes(&amr, b"mp4a");
    amr[entry_offset..][..4].copy_from_slice(b"samr");
    for (bytes, cause) in [
        (
            truncate_fixture("sweep.m4a"),
            "MP4 index (moov box) is missing",
        ),
        (
            truncate_fixture("sweep-alac.caf"),
            "CAF packet table (pakt chunk) is missing",
        ),
        (
            load_fixture("unsupported-ac3.mkv"),
            "unsupported codec: 6-channel AC-3",
        ),
        (
            load_fixture("unsupported-mp3.wav"),
            "unsupported codec: 1-channel MP3 in WAV",
        ),
        (
            load_fixture("unsupported.wma"),
            "unsupported file format: ASF (WMA)",
        ),
        (amr, "unsupported codec: AMR"),
        (
            [load_fixture("sweep.flac"), load_fixture("tones-6.flac")].concat(),
            "concatenated file 2 of 2: the format changes at 0.2 s from 1 ch at 16000 Hz (I16) to 6 ch",
        ),
        (
            [8000, 16_000]
                .map(|rate| audio::encode_wav(Format::mono(rate), &[0.5; 800]))
                .concat(),
            "from 1 ch at 8000 Hz (I16) to 1 ch at 16000 Hz",
        ),
        (
            [load_fixture("tones-3.ogg"), load_fixture("tones-4.ogg")].concat(),
            "changes at 0.4 s from 3 ch at 48000 Hz to 4 ch",
        ),
    ] {
        let message = get_error_message(&bytes, "");
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn multichannel_files_are_decoded_in_wav_channel_order() {
    let xiph_names = (3..=8)
        .flat_map(|count| ["ogg", "opus"].map(|extension| format!("tones-{count}.{extension}")));
    let other_names = [
        "tones-3.m4a",
        "tones-4-discrete.opus",
        "tones-6-alac.m4a",
        "tones-6.caf",
        "tones-6.flac",
        "tones-6.m4a",
        "tones-6.webm",
        "tones-7-alac.m4a",
        "tones-8-alac.m4a",
        "tones-8.m4a",
    ];
    for name in xiph_names.chain(other_names.map(String::from)) {
        let Decoded { audio, warning } = decode(&load_fixture(&name));
        assert!(name.starts_with(&format!("tones-{}", audio.format.channels)));
        assert_eq!(warning, None);
        // Only Matroska keeps the encoder's padding.
        let max_duration_s = if name.ends_with(".webm") { 0.42 } else { 0.4 };
        assert!(
            (0.4..=max_duration_s).contains(&get_duration_s(&audio)),
            "{name}: {} frames",
            audio.frame_count()
        );
        for channel in 0..audio.format.channels {
            let get_squared_error = |(index, &sample): (usize, &f32)| {
                let t = index as f64 / f64::from(audio.format.rate);
                let amplitude = if t >= 0.025 * channel as f64 {
                    0.4
                } else {
                    0.0
                };
                (f64::from(sample) - amplitude * (TAU * (40.0 + 15.0 * channel as f64) * t).sin())
                    .powi(2)
            };
            let frame_count = audio.format.rate as usize * 2 / 5;
            let samples = &audio.channel(channel)[..frame_count];
            let mse = samples
                .iter()
                .enumerate()
                .map(get_squared_error)
                .sum::<f64>()
                / frame_count as f64;
            // Lossy coding of the LFE channel gives up to 0.005, and exchanged channels give 0.1 or more.
            assert!(mse < 0.01, "{name}, channel {channel}: MSE {mse}");
        }
    }
}

#[test]
fn signalled_he_aac_is_decoded_at_twice_the_core_rate() {
    let mut bytes = load_fixture("long-faststart.m4a");
    // Sets the SBR flag and an output rate of 32 kHz in the sync extension of the configuration.
    let flag_offset = find_bytes(&bytes, &[0x14, 0x08, 0x56, 0xe5, 0x00]) + 4;
    bytes[flag_offset] = 0x80 | 5 << 3;
    let Decoded { audio, warning } = decode(&bytes);
    assert_eq!(audio.format.rate, 32_000);
    assert_eq!(audio.frame_count(), 96_000);
    assert_eq!(warning, None);
    // The stream has no SBR data, so the output is the upsampled core after the filter bank's delay of 962 samples.
    let core = decode(&load_fixture("long-faststart.m4a")).audio.samples;
    let decimated = audio.channel(0).into_iter().skip(962).step_by(2);
    let squared_errors = decimated
        .zip(&core)
        .map(|(actual, expected)| (actual - expected).powi(2));
    let mse = squared_errors.sum::<f32>() / core.len() as f32;
    assert!(mse < 0.003, "MSE {mse}");
}

#[test]
fn a_chained_ogg_stream_equals_its_links_concatenated() {
    for names in [
        ["long.ogg", "sweep.ogg", "long.ogg"],
        ["long.opus"; 3],
        ["tones-6.ogg", "tones-6.opus", "tones-6.ogg"],
    ] {
        let links = names.map(load_fixture);
        let expected = links
            .each_ref()
            .map(|link| decode(link).audio.samples)
            .concat();
        let Decoded { audio, warning } = decode(&links.concat());
        assert_eq!(audio.samples.len(), expected.len(), "{names:?}");
        assert!(audio.samples == expected, "{names:?}");
        assert_eq!(warning, None);
    }
    let vorbis_chain = [load_fixture("long.ogg"), load_fixture("sweep.ogg")].concat();
    assert_eq!(decode(&vorbis_chain).audio.frame_count(), 52_000);
}

#[track_caller]
fn assert_reads_all_parts(parts: &[&[u8]], name: &str) {
    let expected: Vec<Decoded> = parts.iter().map(|part| decode(part)).collect();
    let expected_samples = expected.iter().flat_map(|part| &part.audio.samples);
    let Decoded { audio, warning } = decode(&parts.concat());
    assert_eq!(audio.format, expected[0].audio.format, "{name}");
    assert!(audio.samples.iter().eq(expected_samples), "{name}");
    assert_eq!(
        warning.is_some(),
        expected.iter().any(|part| part.warning.is_some()),
        "{name}: {warning:?}"
    );
}

/// A WAV file whose size fields are the placeholders that a writer to a pipe leaves.
fn encode_streamed_wav(samples: &[f32]) -> Vec<u8> {
    let mut bytes = audio::encode_wav(Format::mono(16_000), samples);
    let size_offset = find_bytes(&bytes, b"data") + 4;
    bytes[4..8].fill(0xff);
    bytes[size_offset..][..4].fill(0xff);
    bytes
}

#[test]
fn concatenated_files_of_each_format_are_read_completely() {
    for entry in fs::read_dir("tests/sounds").unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        if name.starts_with("sweep") || (name.starts_with("long") && !name.contains("two-tracks")) {
            let bytes = load_fixture(&name);
            // Without a header between them, lossy frames are one stream with one decoder state.
            if name.ends_with(".mp2") || name.ends_with(".aac") || name.ends_with(".mp3") {
                let frame_count = decode(&bytes).audio.frame_count();
                assert_eq!(
                    decode(&bytes.repeat(3)).audio.frame_count(),
                    3 * frame_count
                );
            } else {
                assert_reads_all_parts(&[&bytes[..]; 3], &name);
            }
        }
    }
}

#[test]
fn concatenated_files_may_have_tags_placeholder_sizes_and_different_containers() {
    let flac = load_fixture("sweep.flac");
    let id3v2 = b"ID3\x03\0\0\0\0\0\x04\0\0\0\0";
    let tagged_flac = [&id3v2[..], &flac, b"TAG", &[0; 125]].concat();
    assert!(decode(&tagged_flac).audio == decode(&flac).audio);
    assert_reads_all_parts(&[&tagged_flac, &tagged_flac, &flac], "tagged FLAC");

    // The second header lies across each offset of the boundary between two search blocks.
    for frame_count in 32_695..32_735 {
        let wav = encode_streamed_wav(&vec![0.5; frame_count]);
        assert_reads_all_parts(&[&wav, &wav], "streamed WAV");
    }

    let wav = audio::encode_wav(Format::mono(16_000), &[0.5; 801]);
    let [mp3, m4a, aiff, ogg] =
        ["sweep.mp3", "sweep.m4a", "sweep.aiff", "sweep.ogg"].map(load_fixture);
    assert_reads_all_parts(&[&mp3, &wav, &m4a, &flac, &ogg, &aiff, &wav], "mixed");
}

#[test]
#[cfg(unix)]
fn concatenated_wav_files_in_a_pipe_are_rejected() {
    use std::os::fd::AsRawFd;

    let samples = [0.5; 800];
    for bytes in [
        audio::encode_wav(Format::mono(16_000), &samples),
        encode_streamed_wav(&samples),
    ] {
        let (pipe_reader, mut pipe_writer) = std::io::pipe().unwrap();
        pipe_writer.write_all(&bytes.repeat(2)).unwrap();
        let mut reader = Reader::open(format!("/dev/fd/{}", pipe_reader.as_raw_fd())).unwrap();
        drop(pipe_writer);
        let error = loop {
            match reader.read(&mut [0.0; 3]) {
                Ok(count) => assert!(count > 0, "the second file was not detected"),
                Err(error) => break error,
            }
        };
        assert!(error.to_string().contains("concatenated WAV files"));
    }
}

#[test]
fn a_file_with_two_tracks_requires_a_valid_track_number() {
    for track_suffix in ["", "#0", "#3"] {
        let message = get_error_message(&load_fixture("long-two-tracks.mkv"), track_suffix);
        assert!(
            message.contains("select an audio track") && message.contains("#2 (1 ch"),
            "{message}"
        );
    }
}

fn corrupt_fixture(name: &str) -> Vec<u8> {
    let mut bytes = load_fixture(name);
    let offset = bytes.len() * 2 / 3;
    bytes[offset..][..300].fill(0);
    bytes
}

#[test]
fn samples_after_corruption_keep_their_timing_and_the_warning_gives_the_gap() {
    for name in [
        "long.flac",
        "long.mp3",
        "long-variable.mp3",
        "long.ogg",
        "long.opus",
    ] {
        let Decoded { audio, warning } = decode(&corrupt_fixture(name));
        assert_eq!(get_duration_s(&audio), 3.0, "{name}");
        assert_matches_sweep(&audio, 2.85, 0.0);
        let warning = warning.unwrap();
        let start_s: f64 = warning.rsplit(' ').nth(3).unwrap().parse().unwrap();
        let index = ((start_s + 0.01) * f64::from(audio.format.rate)) as usize;
        assert_eq!(audio.samples[index], 0.0, "{warning}");
    }
}

#[test]
fn a_gap_of_unknown_duration_is_rejected() {
    for name in ["long-no-header.mp3", "long.aac"] {
        let message = get_error_message(&corrupt_fixture(name), "");
        assert!(
            message.contains("corrupt at") && message.contains("duration of the gap is unknown"),
            "{message}"
        );
    }
}

#[test]
fn a_short_wav_header_loses_nothing_whatever_the_next_samples_look_like() {
    let samples: Vec<f32> = (0..9000).map(|n| (n % 77) as f32 / 128.0).collect();
    for next in [
        &b"data\0\0\0\0"[..],
        b"LIST\x04\0\0\0",
        b"TAG\0",
        b"ID3\x03\0\0\0\0\0\0",
        &[0; 400],
    ] {
        let mut bytes = audio::encode_wav(Format::mono(8000), &samples);
        let start = bytes.len() - 2 * samples.len();
        bytes[start - 4..start].copy_from_slice(&2000_u32.to_le_bytes());
        bytes[start + 2000..][..next.len()].copy_from_slice(next);
        let Decoded { audio, warning } = decode(&bytes);
        assert!(audio.frame_count() == 9000 && warning.is_some(), "{next:?}");
    }
}

#[test]
fn flac_keeps_the_depth_and_every_sample() {
    let directory = tempfile::tempdir().unwrap();
    let mono_24_bit = decode(&load_fixture("sweep-24-bit.m4a")).audio;
    let path = directory.path().join("out.FLAC");
    assert_eq!(mono_24_bit.format.encoding, Encoding::I24);
    let stereo = AudioBuffer {
        format: Format {
            channels: 2,
            ..Format::mono(44_100)
        },
        ..decode(&load_fixture("sweep.w64")).audio
    };
    for expected in [&mono_24_bit, &stereo] {
        audio::write(&path, expected.format, &expected.samples).unwrap();
        assert!(
            fs::read(&path).unwrap().starts_with(b"fLaC")
                && audio::read(&path).unwrap() == *expected
        );
    }
    let error = audio::write(
        &path,
        Format {
            encoding: Encoding::F32,
            ..mono_24_bit.format
        },
        &[0.0],
    )
    .unwrap_err();
    assert!(error.to_string().contains("floating-point"));
}

#[test]
fn a_broadcast_wav_keeps_its_metadata_from_both_ends() {
    let directory = tempfile::tempdir().unwrap();
    let [input, output] = ["in.wav", "out.wav"].map(|name| directory.path().join(name));
    fs::write(
        &input,
        [
            &load_fixture("sweep-timecode.wav")[..],
            b"iXML\x03\0\0\0<a>\0",
        ]
        .concat(),
    )
    .unwrap();
    let reader = Reader::open(&input).unwrap();
    let mut writer = Writer::with_metadata(&output, reader.format(), reader.metadata()).unwrap();
    writer.write(&[0.5; 9]).unwrap();
    writer.finish().unwrap();
    assert_eq!(
        Reader::open(&output).unwrap().metadata().time_reference(),
        Some(57_600_000)
    );
    assert!(
        fs::read(&output)
            .unwrap()
            .windows(11)
            .any(|part| part == b"iXML\x03\0\0\0<a>")
    );
    assert_eq!(audio::read(&output).unwrap().samples, [0.5; 9]);
}

#[test]
fn a_fuzzed_file_gives_samples_or_a_one_line_error_in_bounded_memory() {
    let mut rng = Rng::with_seed(4);
    let names = [
        "long-joined.mp3",
        "long-variable.mp3",
        "long.aac",
        "long.opus",
        "long.webm",
        "long-trimmed.mp4",
        "sweep.w64",
        "sweep.caf",
        "sweep-timecode.wav",
        "sweep-24-bit.m4a",
        "sweep.aiff",
        "long.mp2",
        "long.mkv",
        "long-faststart.m4a",
        "long-fragmented.m4a",
        "tones-6.ogg",
        "tones-6.m4a",
        "tones-4-discrete.opus",
    ];
    for name in names.repeat(100) {
        let mut bytes = load_fixture(name);
        for _ in 0..rng.usize(1..6) {
            // Headers and indexes are at the ends.
            let size = bytes.len();
            let distance = rng.usize(..900);
            let random_byte = rng.u8(..);
            let random_offset = rng.usize(..size);
            bytes[rng
                .choice([distance, size - 1 - distance, random_offset])
                .unwrap()] = rng.choice([0, 255, random_byte]).unwrap();
        }
        bytes.truncate(rng.usize(..6 * bytes.len()));
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(&bytes).unwrap();
        let allocations = allocation_counter::measure(|| {
            let result = Reader::open(file.path()).and_then(|mut reader| {
                while reader.read(&mut [0.0; 4096])? > 0 {}
                Ok(())
            });
            assert!(
                result
                    .err()
                    .is_none_or(|error| error.to_string().lines().count() == 1),
                "{name}"
            );
        });
        assert!(
            allocations.bytes_max < 100_000_000,
            "{name}: {} bytes",
            allocations.bytes_max
        );
    }
}
