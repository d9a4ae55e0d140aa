"""The STFT of `src/echo/stft.rs` at 16 kHz, without its Nyquist bin."""

import torch
from torch import Tensor
from torch.nn.functional import pad

SAMPLE_RATE = 16_000
BLOCK_SIZE = 160
BIN_COUNT = 160
LOOKAHEAD = 16


def create_window(device: torch.device) -> Tensor:
    positions = torch.arange(BLOCK_SIZE, device=device) + 0.5 - LOOKAHEAD
    angles = torch.pi / 2 * (positions / (BLOCK_SIZE - LOOKAHEAD)).clamp(min=0)
    return torch.cat([angles.sin(), angles.cos()])


def analyze(signals: Tensor) -> Tensor:
    """Maps [clip, sample] to [frame, clip, bin]. Frame t ends with block t."""
    frames = pad(signals, (BLOCK_SIZE, 0)).unfold(1, 2 * BLOCK_SIZE, BLOCK_SIZE)
    spectra = torch.fft.rfft(frames * create_window(signals.device))
    return spectra[..., :BIN_COUNT].transpose(0, 1).contiguous()


def synthesize(spectra: Tensor) -> Tensor:
    """Inverts `analyze`, except for the last block, which is incomplete."""
    frames = torch.fft.irfft(spectra, 2 * BLOCK_SIZE) * create_window(spectra.device)
    blocks = frames[:-1, :, BLOCK_SIZE:] + frames[1:, :, :BLOCK_SIZE]
    return blocks.transpose(0, 1).flatten(1)
