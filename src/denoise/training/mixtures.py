"""Random mixtures of speech and noise, made on the training device."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import soundfile
import torch
from stft import BIN_COUNT, SAMPLE_RATE, analyze
from torch import Tensor
from torch.fft import irfft, rfft
from torch.nn.functional import interpolate, pad

CLIP_SAMPLES = 9 * SAMPLE_RATE
# Playback speeds. Each gives an FFT size with small factors.
SPEECH_SPEEDS = (5 / 6, 8 / 9, 14 / 15, 1, 1, 1, 16 / 15, 10 / 9)
NOISE_SPEEDS = (2 / 3, 5 / 6, 8 / 9, 1, 1, 10 / 9, 4 / 3, 5 / 3)
AUDIO_SUFFIXES = {".flac", ".mp3", ".ogg", ".opus", ".wav"}


def draw_uniform(count: int, low: float, high: float) -> Tensor:
    return low + (high - low) * torch.rand(count, 1)


def draw_flags(count: int, probability: float) -> Tensor:
    return torch.rand(count, 1) < probability


def draw_curves(count: int, knot_count: int, length: int) -> Tensor:
    """Returns piecewise linear curves through standard normal knots."""
    knots = torch.randn(count, 1, knot_count)
    return interpolate(knots, length, mode="linear", align_corners=True)[:, 0]


def db_to_amplitude(level_db: Tensor) -> Tensor:
    return torch.exp(level_db * 0.11512925)


def normalize(signals: Tensor) -> Tensor:
    return signals * (signals.square().mean(-1, keepdim=True) + 1e-12).rsqrt()


def read_directory(directory: Path) -> list[Tensor]:
    """Reads the first channel of each audio file, at 16 kHz and unit power."""

    def read_file(path: Path) -> Tensor:
        samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
        signal = torch.from_numpy(samples[:, 0].copy())
        if rate != SAMPLE_RATE:
            length = len(signal) * SAMPLE_RATE // rate
            # Zero padding gives an FFT size with small factors.
            seconds = 1 << (len(signal) // rate).bit_length()
            signal = irfft(rfft(signal, seconds * rate), seconds * SAMPLE_RATE)[:length]
        return normalize(signal - signal.mean())

    paths = sorted(path for path in directory.rglob("*") if path.suffix.lower() in AUDIO_SUFFIXES)
    if not paths:
        raise SystemExit(f"{directory} has no audio files")
    with ThreadPoolExecutor(torch.get_num_threads()) as executor:
        return list(executor.map(read_file, paths))


class Corpus:
    """Signals in weighted groups. Within a group, the weight is the root of the duration."""

    def __init__(self, groups: list[tuple[float, list[Tensor]]]) -> None:
        signals = [signal for _, group in groups for signal in group]
        self.samples = torch.cat([signal.to(torch.get_default_device()) for signal in signals])
        self.lengths = torch.tensor([len(signal) for signal in signals])
        self.starts = self.lengths.cumsum(0) - self.lengths
        roots = self.lengths.sqrt().split([len(group) for _, group in groups])
        self.weights = torch.cat([weight * root / root.sum() for (weight, _), root in zip(groups, roots, strict=True)])

    def draw_excerpts(self, count: int, length: int) -> Tensor:
        """A signal that ends within the excerpt is repeated."""
        indices = torch.multinomial(self.weights, count, replacement=True)[:, None]
        offsets = torch.randint(1 << 30, (count, 1)) + torch.arange(length)
        return self.samples[self.starts[indices] + offsets % self.lengths[indices]]

    def draw_spectra(self, count: int, speeds: tuple[float, ...]) -> Tensor:
        """Returns the DFTs of `count` clips, each resampled to one of `speeds`."""
        spectra = []
        for speed in speeds:
            spectrum = rfft(self.draw_excerpts(-(-count // len(speeds)), round(CLIP_SAMPLES * speed)))
            spectra.append(pad(spectrum, (0, CLIP_SAMPLES // 2 + 1 - spectrum.shape[1])))
        return torch.cat(spectra)[torch.randperm(count)]


def draw_equalizers(count: int, deviation_db: float) -> Tensor:
    """Returns smooth random magnitude responses, with more detail at low frequencies."""
    positions = (torch.linspace(0, 1, CLIP_SAMPLES // 2 + 1).sqrt() * 1023).long()
    tilts = torch.randn(count, 1) * torch.linspace(-1, 1, 1024)
    shapes = draw_curves(count, 6, 1024) + 0.5 * draw_curves(count, 24, 1024) + tilts
    return db_to_amplitude(shapes * draw_uniform(count, 0, deviation_db))[:, positions]


def generate_colored_noise(count: int) -> Tensor:
    frequencies = torch.linspace(0, SAMPLE_RATE / 2, CLIP_SAMPLES // 2 + 1)
    exponents = draw_uniform(count, -1.2, 0.3) * draw_flags(count, 0.75)
    return normalize(irfft(rfft(torch.randn(count, CLIP_SAMPLES)) * (frequencies + 50) ** exponents))


def generate_tones(count: int) -> Tensor:
    """Hum, motors and beeps: harmonic series with a steady or slowly varying frequency."""
    vibrato = draw_curves(count, 8, CLIP_SAMPLES) * draw_uniform(count, 0, 0.04) * draw_flags(count, 0.4)
    frequencies = 45 * 60 ** draw_uniform(count, 0, 1).square() * (1 + vibrato)
    phases = (frequencies.double() / SAMPLE_RATE).cumsum(1).frac().float() * 2 * torch.pi
    slopes = draw_uniform(count, -2, 0)
    tones = torch.zeros(count, CLIP_SAMPLES)
    for harmonic in range(1, 31):
        amplitudes = harmonic**slopes * torch.randn(count, 1) * (frequencies * harmonic < 7900)
        tones += amplitudes * torch.sin(harmonic * phases + draw_uniform(count, 0, 7))
    gates = (draw_curves(count, 30, CLIP_SAMPLES) * 50).sigmoid()
    tones = normalize(torch.where(draw_flags(count, 0.25), tones * gates, tones))
    return tones + generate_colored_noise(count) * db_to_amplitude(draw_uniform(count, -35, 0))


def generate_impacts(count: int) -> Tensor:
    """Clicks, knocks and clinks: sparse impulses through decaying noise and resonances."""
    times = torch.arange(SAMPLE_RATE // 2) / SAMPLE_RATE
    impacts = torch.zeros(count, CLIP_SAMPLES)
    for _ in range(4):
        decays = 0.003 * 40 ** draw_uniform(count, 0, 1)
        responses = torch.randn(count, len(times)) * torch.exp(-times / decays * 3)
        ringing = draw_uniform(count, 0, 2) * draw_flags(count, 0.6)
        for _ in range(6):
            modes = torch.sin(2 * torch.pi * draw_uniform(count, 150, 7800) * times)
            responses += ringing * torch.randn(count, 1) * modes * torch.exp(-times / decays)
        rates = 0.2 * 20 ** draw_uniform(count, 0, 1) / SAMPLE_RATE
        impulses = (torch.rand(count, CLIP_SAMPLES) < rates) * torch.randn(count, CLIP_SAMPLES)
        spectra = rfft(impulses) * rfft(normalize(responses), CLIP_SAMPLES)
        impacts += irfft(spectra * draw_equalizers(count, 12))
    return normalize(impacts) + generate_colored_noise(count) * db_to_amplitude(draw_uniform(count, -40, -5))


class Mixer:
    def __init__(
        self,
        speech: list[tuple[float, list[Tensor]]],
        noise: list[tuple[float, list[Tensor]]],
        rooms: list[Tensor],
        synthetic_clip_count: int,
    ) -> None:
        self.speech = Corpus(speech)
        rooms = [room[room.abs().argmax() :][:SAMPLE_RATE] for room in rooms]
        rooms = [pad(room / room[0], (0, SAMPLE_RATE - len(room))) for room in rooms]
        self.rooms = torch.stack(rooms).to(torch.get_default_device())
        # Recorded noise has 55% of the weight.
        total_weight = sum(weight for weight, _ in noise)
        groups = [(0.55 * weight / total_weight, signals) for weight, signals in noise]
        for weight, generate in [
            (0.15, self.generate_babble),
            (0.12, generate_colored_noise),
            (0.12, generate_impacts),
            (0.06, generate_tones),
        ]:
            groups.append((weight, list(normalize(generate(synthetic_clip_count)))))
        self.noise = Corpus(groups)

    def draw_rooms(self, count: int, probability: float, min_tail_db: float) -> Tensor:
        """Returns transfer functions. With `1 - probability`, one is anechoic."""
        responses = self.rooms[torch.randint(len(self.rooms), (count,))]
        decays = torch.exp(-torch.linspace(0, 1, SAMPLE_RATE) * draw_uniform(count, 0, 10))
        responses *= decays * db_to_amplitude(draw_uniform(count, min_tail_db, 0)) * draw_flags(count, probability)
        responses[:, 0] = 1
        return rfft(responses, CLIP_SAMPLES)

    def generate_babble(self, count: int) -> Tensor:
        talker_counts = draw_uniform(count, 4, 20)
        babble = torch.zeros(count, CLIP_SAMPLES)
        for talker in range(20):
            spectra = self.speech.draw_spectra(count, SPEECH_SPEEDS) * self.draw_rooms(count, 0.9, -3)
            gains = db_to_amplitude(draw_uniform(count, -8, 0)) * (talker < talker_counts)
            babble += normalize(irfft(spectra)) * gains
        return babble

    def draw_speech(self, count: int) -> Tensor:
        spectra = self.speech.draw_spectra(count, SPEECH_SPEEDS)
        speech = normalize(irfft(spectra * draw_equalizers(count, 5) * self.draw_rooms(count, 0.25, -18)))
        gains = db_to_amplitude(draw_curves(count, 5, CLIP_SAMPLES) * draw_uniform(count, 0, 4))
        times = torch.arange(CLIP_SAMPLES) / SAMPLE_RATE
        pause_distances = (times - draw_uniform(count, 0, 9)).abs() - 8 * draw_uniform(count, 0, 1) ** 3
        return speech * gains * torch.where(draw_flags(count, 0.3), (pause_distances * 50).clamp(0, 1), 1)

    def draw_noise(self, count: int) -> Tensor:
        noise = torch.zeros(count, CLIP_SAMPLES)
        for gains in [1, db_to_amplitude(draw_uniform(count, -15, 3)) * draw_flags(count, 0.55)]:
            spectra = self.noise.draw_spectra(count, NOISE_SPEEDS) * draw_equalizers(count, 9)
            modulation_db = draw_curves(count, 12, CLIP_SAMPLES) * draw_uniform(count, 0, 7) * draw_flags(count, 0.3)
            noise += normalize(irfft(spectra)) * gains * db_to_amplitude(modulation_db)
        return normalize(irfft(rfft(noise) * self.draw_rooms(count, 0.3, -10)))

    def draw_mixtures(self, count: int) -> tuple[Tensor, Tensor]:
        """Returns the noisy and the clean STFTs. Speech has about unit power."""
        snr_db = torch.where(draw_flags(count, 0.85), draw_uniform(count, -5, 20), draw_uniform(count, 20, 60))
        speech = analyze(self.draw_speech(count))
        noise = analyze(self.draw_noise(count) * db_to_amplitude(-snr_db))

        # Telephone-band speech, in wideband or narrowband noise.
        bins = torch.arange(BIN_COUNT)
        passbands = (bins - draw_uniform(count, 1, 7)).mul(2).sigmoid()
        passbands = passbands * (draw_uniform(count, 66, 80) - bins).sigmoid()
        speech = speech * torch.where(draw_flags(count, 0.08), passbands, 1)
        # A lower sample rate, or the anti-aliasing filter of a resampler.
        cutoffs = torch.where(draw_flags(count, 0.55), 80, draw_uniform(count, 80, 160))
        lowpasses = (cutoffs - draw_uniform(count, -3, 7) - bins).mul(2).sigmoid() * (bins <= cutoffs)
        gains = torch.where(draw_flags(count, 0.27), lowpasses, 1)
        # A mute switch, a noise gate or the echo suppressor.
        gates = (draw_curves(count, 14, len(speech)) * 30 + 20).sigmoid()
        gates = torch.lerp(gates, torch.ones(()), db_to_amplitude(draw_uniform(count, -100, -10)))
        gains = gains * torch.where(draw_flags(count, 0.06), gates, 1).T[..., None]
        return (speech + noise) * gains, speech * gains
