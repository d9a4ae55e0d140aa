import io
import json
import sys
import threading

import adaline
import numpy as np
import pytest
import soundfile

RATE = 16_000
SINGLE_TALK, DOUBLE_TALK = slice(2 * RATE, 5 * RATE), slice(5 * RATE, 10 * RATE)


def compute_reduction_db(before, after):
    return 10 * np.log10(np.sum(np.square(before, dtype=float)) / (np.sum(np.square(after, dtype=float)) + 1e-9))


def assert_clean(call, clean):
    microphone, _, near_end = call
    assert compute_reduction_db(microphone[SINGLE_TALK], clean[SINGLE_TALK]) > 35
    assert compute_reduction_db(near_end[DOUBLE_TALK], near_end[DOUBLE_TALK] - clean[DOUBLE_TALK].astype(float)) > 15


def test_byte_stream_cancels_echo_and_preserves_near_end_speech(call):
    microphone, speaker, _ = call
    canceller, clean = adaline.EchoCanceller(RATE), b""
    for capture, render in zip(microphone.reshape(-1, 160), speaker.reshape(-1, 160)):
        canceller.play(render.tobytes())
        clean += canceller.process(capture.tobytes())
    assert_clean(call, np.frombuffer(clean, np.int16)[canceller.latency_samples :])
    stats = canceller.stats
    assert (stats.status, str(stats)) == ("cancelling", "echo found")
    assert stats.delay_ms == pytest.approx(121, abs=3)


@pytest.mark.parametrize(
    ("wrap", "unwrap"),
    [
        (bytes, lambda out: np.frombuffer(out, np.int16)),
        (bytearray, lambda out: np.frombuffer(out, np.int16)),
        (memoryview, lambda out: np.frombuffer(out, np.int16)),
        (lambda pcm: pcm.astype(">i2"), lambda out: out),
        (lambda pcm: np.repeat(pcm, 2)[::2], lambda out: out),
        (lambda pcm: np.frombuffer(b"\0" + pcm.tobytes(), np.int16, offset=1), lambda out: out),
        (lambda pcm: pcm[:, None], lambda out: out[:, 0]),
        (lambda pcm: pcm / np.float32(32768), lambda out: np.round(out * 32768)),
        (lambda pcm: pcm / 32768, lambda out: np.round(out * 32768)),
    ],
)
def test_every_form_of_audio_gives_the_same_samples(call, wrap, unwrap):
    microphone, speaker = call[0][:32_000], call[1][:32_000]
    argument = wrap(microphone)
    clean = adaline.EchoCanceller(RATE).process(argument, wrap(speaker))
    assert np.array_equal(unwrap(clean), adaline.EchoCanceller(RATE).process(microphone, speaker))
    if isinstance(argument, np.ndarray):
        assert (clean.shape, clean.dtype.name) == (argument.shape, argument.dtype.name)
        assert np.array_equal(argument, wrap(microphone))


def test_output_is_independent_of_chunk_length(call):
    microphone, stereo = call[0], np.repeat(call[1], 6).reshape(-1, 2)
    whole, chunked = (adaline.EchoCanceller(RATE, speaker_rate=3 * RATE, speaker_channels=2) for _ in range(2))
    chunks = [chunked.process(*pair) for pair in zip(np.split(microphone, 1000), np.split(stereo, 1000))]
    assert np.array_equal(whole.process(microphone, np.asfortranarray(stereo)), np.concatenate(chunks))
    assert whole.stats.echo_found


def test_batch_output_equals_single_stream_output(call):
    capture, render, _ = call

    def create_cancellers():
        return [adaline.EchoCanceller(RATE, mode=mode) for mode in ("suppress", "linear", "suppress")]

    batch, singles = create_cancellers(), create_cancellers()
    for start, end in [(0, 100), (100, 5 * RATE), (5 * RATE, 5 * RATE + 320), (5 * RATE + 320, 6 * RATE)]:
        microphones = np.stack([capture[start:end], capture[start:end] // 2, capture[start:end]])
        speakers = [render[start:end], render[start:end].tobytes(), None]
        expected = [single.process(*pair) for single, pair in zip(singles, zip(microphones, speakers))]
        assert np.array_equal(adaline.process_batch(batch, microphones, speakers), expected)
    assert [canceller.stats.echo_found for canceller in batch] == [True, True, False]
    assert adaline.process_batch(batch[:1], [bytes(320)]) == [singles[0].process(bytes(320))]
    assert adaline.process_batch([], []) == []


def test_invalid_batch_advances_no_canceller():
    first, second = adaline.EchoCanceller(RATE), adaline.EchoCanceller(RATE)
    first.queue(bytes(2 * RATE))
    chunk = bytes(320)
    for cancellers, microphones, error, message in [
        ([first, second], [chunk], ValueError, r"len\(microphones\) is 1"),
        ([first, second], [chunk, "text"], TypeError, "stream 1: .* not str"),
        ([first, first], [chunk, chunk], ValueError, "same canceller twice"),
    ]:
        with pytest.raises(error, match=message):
            adaline.process_batch(cancellers, microphones)
    assert first.queued_s == 1


def test_speech_is_detected_only_in_double_talk(call):
    canceller, detections = adaline.EchoCanceller(RATE), []
    for capture, render in zip(call[0].reshape(-1, 160), call[1].reshape(-1, 160)):
        canceller.process(capture, render)
        detections.append(canceller.speech_detected)
        assert canceller.stats.speech_detected == detections[-1]
    assert not any(detections[:490])
    assert np.mean(detections[550:950]) > 0.8


def test_recording_is_cancelled_with_a_track_offset(call):
    microphone, speaker, _ = call
    clean, stats = adaline.cancel(microphone, np.pad(speaker, (3 * RATE, 0)), RATE)
    assert_clean(call, clean)
    assert stats.delay_ms == pytest.approx(121 - 3000, abs=3)
    assert_clean(call, adaline.cancel(microphone, speaker, RATE, streaming=True)[0])
    assert adaline.cancel(speaker, microphone, RATE, streaming=True)[1].status == "swapped"
    both = adaline.cancel(np.stack([microphone, microphone], axis=1), speaker, RATE)[0]
    assert_clean(call, both[:, 1])


def test_modes_differ_and_a_saved_suppressor_is_used(call):
    def clean(**options):
        return adaline.cancel(call[0], call[1], RATE, streaming=True, **options)[0]

    assert np.array_equal(clean(model=adaline.Suppressor.load("src/echo/suppress/built-in.weights")), clean())
    assert compute_reduction_db(clean(mode="linear")[:RATE], clean()[:RATE]) > 10
    assert compute_reduction_db(clean()[SINGLE_TALK], clean(mode="denoise")[SINGLE_TALK]) > 6


@pytest.mark.parametrize("method", ["queue", "play"])
def test_whole_turn_is_accepted_in_one_call(call, method):
    canceller = adaline.EchoCanceller(RATE)
    getattr(canceller, method)(call[1])
    assert canceller.queued_s == 11
    assert_clean(call, canceller.process(call[0])[canceller.latency_samples :])
    canceller.queue(call[1])
    canceller.clear()
    assert canceller.queued_s == 0
    with pytest.raises(ValueError, match="the limit is 600 s"):
        canceller.queue(bytes(2 * 601 * RATE))


def test_a_saved_state_starts_the_next_call_warm_and_reset_forgets_it(call):
    microphone, speaker = call[0][:RATE], call[1][:RATE]
    first = adaline.EchoCanceller(RATE, mode="linear")
    cold = first.process(*call[:2])[:RATE]
    warm = adaline.EchoCanceller(RATE, mode="linear", state=first.save_state()).process(microphone, speaker)
    assert compute_reduction_db(cold, warm) > 3
    with pytest.raises(ValueError, match="sample_rate is 16000, expected 8000"):
        adaline.EchoCanceller(8000, state=first.save_state())
    first.reset()
    assert np.array_equal(first.process(microphone, speaker), cold)


def test_each_microphone_channel_is_cleaned(call):
    canceller = adaline.EchoCanceller(RATE, microphone_channels=2)
    clean = canceller.process(np.stack([call[0] // 2, call[0]], axis=1), call[1])
    assert_clean(call, clean[canceller.latency_samples :, 1])


@pytest.mark.parametrize(("encoding", "subtype"), [("mulaw", "ULAW"), ("alaw", "ALAW")])
def test_g711_output_has_the_input_encoding(call, encoding, subtype):
    layout = {"samplerate": RATE, "format": "RAW", "subtype": subtype}
    files = [io.BytesIO(), io.BytesIO()]
    for file, track in zip(files, call):
        soundfile.write(file, track, **layout)
    clean = adaline.EchoCanceller(RATE, encoding=encoding).process(*(file.getvalue() for file in files))
    clean = soundfile.read(io.BytesIO(clean), dtype="int16", channels=1, **layout)[0][320:]
    assert compute_reduction_db(call[0][SINGLE_TALK], clean[SINGLE_TALK]) > 30
    assert compute_reduction_db(call[2][DOUBLE_TALK], call[2][DOUBLE_TALK] - clean[DOUBLE_TALK].astype(float)) > 15


def test_early_echo_is_reported_and_hold_adds_latency(call):
    canceller, late = adaline.EchoCanceller(RATE), np.pad(call[1], (RATE // 5, 0))
    canceller.process(call[0][SINGLE_TALK], late[SINGLE_TALK])
    stats = canceller.stats
    assert (stats.status, stats.failures[0][2]) == ("early_echo", "early_echo")
    assert stats.early_ms == pytest.approx(79, abs=3)
    canceller.hold_microphone(stats.early_ms)
    assert canceller.latency_ms == pytest.approx(20 + stats.early_ms + 15, abs=0.1)


def test_stats_serialize_and_have_a_repr(call):
    canceller = adaline.EchoCanceller(RATE)
    canceller.process(call[0][: 6 * RATE], call[1][: 6 * RATE])
    fields = json.loads(json.dumps(canceller.stats.as_dict()))
    assert (fields["status"], fields["voice_probability"]) == ("cancelling", canceller.voice_probability)
    assert repr(canceller.stats).startswith("<Stats cancelling: delay_ms=12")
    assert "1x16000 Hz, mode=suppress: echo found" in repr(canceller)


def test_empty_input_and_nan_are_accepted():
    canceller = adaline.EchoCanceller(RATE)
    assert canceller.process(b"", b"") == b""
    assert canceller.process(np.zeros((0, 1))).shape == (0, 1)
    assert not canceller.process(np.full(800, np.nan)).any()
    assert canceller.stats.invalid_samples == 800
    assert adaline.cancel(b"", b"", RATE)[0] == b""


@pytest.mark.parametrize(
    ("action", "error", "cause"),
    [
        (lambda _: adaline.EchoCanceller(100), ValueError, "rate is 100 Hz"),
        (lambda _: adaline.EchoCanceller(RATE, speaker_channels=3), ValueError, "3 channels"),
        (lambda _: adaline.EchoCanceller(RATE, mode="loud"), ValueError, "mode: .*loud.*denoise"),
        (lambda _: adaline.EchoCanceller(RATE, encoding="gsm"), ValueError, "gsm.*mulaw"),
        (lambda _: adaline.EchoCanceller(RATE, microphone_channels=0), ValueError, "0 channels"),
        (lambda canceller: canceller.process(b"abc"), ValueError, "3 bytes"),
        (lambda canceller: canceller.process([0.0]), TypeError, "not list"),
        (lambda canceller: canceller.play("speech.wav"), TypeError, "speaker .* not str"),
        (lambda canceller: canceller.play(memoryview(np.zeros(4))), TypeError, "format d"),
        (lambda canceller: canceller.process(np.zeros(4, int)), TypeError, "samples are int"),
        (lambda canceller: canceller.process(np.zeros((160, 2))), ValueError, "has 2 channels"),
        (lambda canceller: canceller.process(np.zeros(160), np.zeros(240)), ValueError, "240 frames"),
        (lambda _: adaline.cancel(np.zeros((2, RATE)), b"", RATE), ValueError, r"\[frames, channels\]"),
        (lambda _: adaline.cancel(np.zeros((5, 0)), b"", RATE), ValueError, "0 channels"),
        (lambda _: adaline.Suppressor.load("README.md"), OSError, "README.md"),
    ],
)
def test_bad_input_names_its_cause(action, error, cause):
    with pytest.raises(error, match=cause):
        action(adaline.EchoCanceller(RATE))


@pytest.mark.parametrize(
    "work",
    [
        lambda samples: adaline.EchoCanceller(RATE).process(samples, samples),
        lambda samples: adaline.process_batch([adaline.EchoCanceller(RATE)], [samples], [samples]),
        lambda samples: adaline.cancel(samples, samples, RATE),
        lambda samples: adaline.AdaptiveFilter(2048).process(samples, samples),
        lambda samples: adaline.Predictor().process(samples),
    ],
)
def test_processing_releases_the_gil(call, work):
    samples, rounds_left, interval = call[0] / np.float32(32768), list(range(50)), sys.getswitchinterval()
    work(samples[:160])  # a first call may import, which also lets other threads run

    def repeat():
        while rounds_left:
            rounds_left.pop()
            work(samples)

    # Now only a thread that releases the GIL loses it, so this one resumes early only if the work does.
    sys.setswitchinterval(1000)
    worker = threading.Thread(target=repeat)
    worker.start()
    resumed_early = bool(rounds_left)
    rounds_left.clear()
    worker.join()
    sys.setswitchinterval(interval)
    assert resumed_early


def test_crosstalk_takes_a_track_for_each_microphone(call):
    leak = call[0] // 4 - call[2] // 4
    clean, stats = adaline.crosstalk([call[1], leak], RATE)
    assert compute_reduction_db(leak, clean[1]) > 15
    assert [[path_stats.echo_found for path_stats in track] for track in stats] == [[False], [True]]
    with pytest.raises(ValueError, match="2 to 16 microphones"):
        adaline.crosstalk([leak], RATE)


def test_denoise_removes_noise_up_to_max_attenuation(call):
    voice = call[2] / 32768
    noisy = voice + np.random.default_rng(1).normal(0, 0.01, len(voice))
    clean = adaline.denoise(noisy, RATE)
    assert clean.dtype == noisy.dtype and clean.shape == noisy.shape
    assert compute_reduction_db(noisy[SINGLE_TALK], clean[SINGLE_TALK]) > 20
    assert compute_reduction_db(noisy[DOUBLE_TALK] - voice[DOUBLE_TALK], clean[DOUBLE_TALK] - voice[DOUBLE_TALK]) > 3
    for limited in [
        adaline.denoise(noisy, RATE, max_attenuation_db=6),
        adaline.cancel(noisy, np.zeros(0), RATE, mode="denoise", max_attenuation_db=6)[0],
        adaline.EchoCanceller(RATE, mode="denoise", max_attenuation_db=6).process(noisy),
    ]:
        assert 5 < compute_reduction_db(noisy[SINGLE_TALK], limited[SINGLE_TALK]) < 6.1


def test_auto_gain_brings_quiet_speech_to_the_target_level(call):
    quiet = call[2] / 32768 / 20
    options = {"auto_gain": True, "target_level_dbfs": -26}
    for output in [
        adaline.denoise(quiet, RATE, **options),
        adaline.cancel(quiet, np.zeros(0), RATE, **options)[0],
        adaline.EchoCanceller(RATE, **options).process(quiet),
    ]:
        assert 10 * np.log10(np.mean(output[7 * RATE : 10 * RATE] ** 2)) == pytest.approx(-26, abs=3)
