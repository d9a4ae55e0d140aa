"""Runs the built-in weights in PyTorch, for the test that compares Rust's output with it. Run it from the root."""

from pathlib import Path

import soundfile
import torch
from stft import LOOKAHEAD, SAMPLE_RATE, analyze, synthesize
from weight_file import load_arrays, save_arrays

from network import Network, extract_features, stack_taps

torch.manual_seed(0)
speech = torch.from_numpy(soundfile.read("samples/voice.wav", 9600, 79_000, dtype="float32")[0])
# The network sees neither the DC remover nor the Nyquist bin, so the signal has only 100 Hz to 7.5 kHz.
spectrum = torch.fft.rfft(speech + 0.02 * torch.randn_like(speech))
frequencies = torch.fft.rfftfreq(len(speech), 1 / SAMPLE_RATE)
signal = torch.fft.irfft(spectrum * (frequencies > 100) * (frequencies < 7500)).half().float()
network = Network()
network.load_state_dict(load_arrays(Path("src/denoise/built-in.weights")))
# The canceller's frames end one lookahead before its blocks.
spectra = analyze(torch.cat([torch.zeros(LOOKAHEAD), signal])[None])
filtered = network(extract_features(spectra), stack_taps(spectra), network.create_states(1)).detach()
# The minimum gain of `denoiser.rs`, which training omits.
held_gain = 0.0
for frame, filtered_frame in zip(spectra, filtered, strict=True):
    held_gain = min(1.0, max(0.97 * held_gain, float(filtered_frame.norm() / frame.norm())))
    filtered_frame += 0.1 * held_gain * (frame - filtered_frame)
output = synthesize(filtered)
save_arrays(
    Path("tests/fixtures/denoiser-output.weights"), "signals", {"input": signal, "output": output[:, LOOKAHEAD:]}
)
