"""The network that `src/denoise/network.rs` runs. Tensors are [frame, clip, ...]."""

import torch
from stft import BIN_COUNT
from torch import Tensor, nn
from torch.nn.functional import pad, relu

LANES = 16
BAND_WIDTHS = (3, 7)
BANDS = LANES * len(BAND_WIDTHS)
CHANNELS = 32
BLOCKS = 2
SUMMARY_CHANNELS = 8
FULL_BAND_UNITS = 64
BIN_FEATURES = 6
BIN_OUTPUTS = 6
MEAN_SMOOTHING = 0.02


def compute_fast_log2(values: Tensor) -> Tensor:
    return values.view(torch.int32).float() / (1 << 23) - 127


def delay_frames(spectra: Tensor) -> Tensor:
    """Returns the previous frame, advanced by the phase of each bin's center frequency."""
    signs = 1 - 2 * (torch.arange(BIN_COUNT, device=spectra.device) % 2)
    return pad(spectra[:-1], (0, 0, 0, 0, 1, 0)) * signs


def compute_running_mean(values: Tensor) -> Tensor:
    """An exponential mean over frames, corrected for its zero initial value."""
    frames = torch.arange(len(values), device=values.device)
    weights = ((1 - MEAN_SMOOTHING) ** (frames[:, None] - frames).clamp(min=0)).tril()
    return torch.tensordot(weights / weights.sum(1, keepdim=True), values, 1)


def extract_features(spectra: Tensor) -> Tensor:
    """Returns [frame, clip, bin, feature]. No feature depends on the signal's level."""
    power = spectra.real.square() + spectra.imag.square()
    frame_power = power.mean(-1, keepdim=True) + 1e-12
    power = power + 1e-6 * frame_power
    levels = compute_fast_log2(power)
    features = [
        (levels - compute_running_mean(compute_fast_log2(frame_power))) / 8 + 0.5,
        (levels - compute_running_mean(levels)) / 4,
    ]
    for neighbor in (delay_frames(spectra), pad(spectra[..., :-1], (1, 0))):
        product = spectra * neighbor.conj()
        scale = (power * (power + 2 * (neighbor.real.square() + neighbor.imag.square())) + 1e-30).rsqrt() * 2
        features += [product.real * scale, product.imag * scale]
    return torch.stack(features, -1).clamp(-4, 4)


def stack_taps(spectra: Tensor) -> Tensor:
    """Returns the filter's inputs: each frame and the two before it."""
    previous = delay_frames(spectra)
    return torch.stack([spectra, previous, delay_frames(previous)], -1)


def stack_neighbors(values: Tensor) -> Tensor:
    """Concatenates the channels of the band below, the band itself and the band above."""
    padded = pad(values, (0, 0, 1, 1))
    return torch.cat([padded[..., :-2, :], values, padded[..., 2:, :]], -1)


def run_gru(gru: nn.GRU, inputs: Tensor, state: Tensor) -> Tensor:
    """Returns the state after each frame, and leaves the last in `state`."""
    with torch.autocast(inputs.device.type, enabled=False):
        outputs, last = gru(inputs.float().flatten(1, -2), state.flatten(0, -2)[None].clone())
    state.copy_(last.detach().view_as(state))
    return outputs.view_as(inputs)


class FullBandBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.squeeze = nn.Linear(CHANNELS, SUMMARY_CHANNELS)
        self.gather = nn.Linear(SUMMARY_CHANNELS * BANDS, FULL_BAND_UNITS)
        self.gru = nn.GRU(FULL_BAND_UNITS, FULL_BAND_UNITS)
        self.scatter = nn.Linear(FULL_BAND_UNITS, SUMMARY_CHANNELS * BANDS)
        self.expand = nn.Linear(SUMMARY_CHANNELS, CHANNELS)

    def forward(self, values: Tensor, state: Tensor) -> Tensor:
        # Rust keeps the 16 bands of a section adjacent.
        summary = self.squeeze(values).unflatten(2, (-1, LANES)).mT.flatten(2)
        context = self.scatter(run_gru(self.gru, relu(self.gather(summary)), state))
        return values + self.expand(context.unflatten(2, (-1, SUMMARY_CHANNELS, LANES)).mT.flatten(2, 3))


class DualPathBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.gru = nn.GRU(CHANNELS, CHANNELS)
        self.across = nn.Linear(BANDS, BANDS, bias=False)
        self.hidden = nn.Linear(CHANNELS, CHANNELS)
        self.output = nn.Linear(2 * CHANNELS, CHANNELS)

    def forward(self, values: Tensor, state: Tensor) -> Tensor:
        recurrent = run_gru(self.gru, values, state).to(values.dtype)
        hidden = relu(self.hidden(values) + self.across(recurrent.mT).mT)
        return values + self.output(torch.cat([recurrent, hidden], -1))


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.inputs = nn.ModuleList(nn.Linear(width * BIN_FEATURES, CHANNELS) for width in BAND_WIDTHS)
        self.encoder = nn.Linear(3 * CHANNELS, CHANNELS)
        self.blocks = nn.ModuleList(DualPathBlock() for _ in range(BLOCKS))
        self.full_band = FullBandBlock()
        self.decoder = nn.Linear(3 * CHANNELS, CHANNELS)
        self.skip = nn.Linear(CHANNELS, CHANNELS)
        self.outputs = nn.ModuleList(nn.Linear(CHANNELS, width * BIN_OUTPUTS) for width in BAND_WIDTHS)
        for layer in self.outputs:
            layer.weight.data *= 0.1
            layer.bias.data *= 0

    def create_states(self, clip_count: int) -> list[Tensor]:
        block_states = [torch.zeros(clip_count, BANDS, CHANNELS) for _ in self.blocks]
        return [torch.zeros(clip_count, FULL_BAND_UNITS), *block_states]

    def forward(self, features: Tensor, taps: Tensor, states: list[Tensor]) -> Tensor:
        """Returns the filtered spectra, and advances `states`."""
        sections = zip(self.inputs, features.split([LANES * width for width in BAND_WIDTHS], 2), strict=True)
        embedded = relu(torch.cat([layer(bins.reshape(*bins.shape[:2], LANES, -1)) for layer, bins in sections], 2))
        values = relu(self.encoder(stack_neighbors(embedded)))
        for block, state in zip([self.full_band, *self.blocks], states, strict=True):
            values = block(values, state)
        values = relu(self.decoder(stack_neighbors(values)) + self.skip(embedded))

        sections = zip(self.outputs, values.split(LANES, 2), strict=True)
        outputs = torch.cat([layer(bands).flatten(2) for layer, bands in sections], 2)
        outputs = outputs.float().unflatten(2, (BIN_COUNT, BIN_OUTPUTS))
        coefficients = torch.cat([torch.ones_like(outputs[..., :1]), outputs[..., 1:].tanh()], -1)
        return (torch.view_as_complex(coefficients.unflatten(-1, (-1, 2))) * taps).sum(-1) * outputs[..., 0].sigmoid()
