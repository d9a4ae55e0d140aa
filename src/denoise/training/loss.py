"""The training loss. It is computed after resynthesis, on signals whose speech has unit power."""

import torch
from stft import SAMPLE_RATE
from torch import Tensor, nn

FFT_SIZE = 512
COMPRESSION_EXPONENT = 0.3
# 384 ms, as in STOI.
SEGMENT_FRAMES = 24


def create_bands(edges: Tensor, positions: Tensor) -> Tensor:
    """Returns the [bin, band] matrix that sums the bins between consecutive `edges`."""
    return ((positions[:, None] >= edges[:-1]) & (positions[:, None] < edges[1:])).float()


class Loss(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        window = torch.hann_window(FFT_SIZE)
        self.window = window / window.norm()
        frequencies = torch.fft.rfftfreq(FFT_SIZE, 1 / SAMPLE_RATE)
        self.third_octaves = create_bands(150 * 2 ** ((torch.arange(16) - 0.5) / 3), frequencies)
        self.bark_bands = create_bands(torch.linspace(1, 23, 45), 7 * torch.asinh(frequencies / 650))

    def forward(self, output: Tensor, target: Tensor) -> Tensor:
        """Returns the weighted terms."""
        output_spectra = self.compute_spectra(output)
        target_spectra = self.compute_spectra(target)
        output_power = output_spectra.square().sum(-1) + 1e-8
        target_power = target_spectra.square().sum(-1) + 1e-8

        magnitude_error = output_power ** (COMPRESSION_EXPONENT / 2) - target_power ** (COMPRESSION_EXPONENT / 2)
        exponent = (COMPRESSION_EXPONENT - 1) / 2
        complex_error = (
            output_spectra * (output_power**exponent)[..., None] - target_spectra * (target_power**exponent)[..., None]
        )
        return torch.stack(
            [
                0.7 * magnitude_error.square().mean(),
                0.6 * complex_error.square().mean(),
                0.01 * ((output - target).square().mean(1) + 1e-3).log10().mean(),
                0.3 * self.compare_envelopes(output_power, target_power),
                0.02 * self.compare_loudness(output_power, target_power),
            ]
        )

    def compute_spectra(self, signals: Tensor) -> Tensor:
        return torch.view_as_real(torch.fft.rfft(signals.unfold(1, FFT_SIZE, FFT_SIZE // 2) * self.window))

    def compare_envelopes(self, output_power: Tensor, target_power: Tensor) -> Tensor:
        """One minus the correlation of third-octave envelopes during speech (Taal et al., 2011)."""
        output, target = (
            (power @ self.third_octaves).sqrt().unfold(1, SEGMENT_FRAMES, 4) for power in (output_power, target_power)
        )
        is_active = target.square().sum(2).mean(-1)[..., None] > 3
        weights = is_active * (target.mean(-1) > 0.01)
        output = output - output.mean(-1, keepdim=True)
        target = target - target.mean(-1, keepdim=True)
        norms = (output.square().sum(-1) * target.square().sum(-1) + 1e-6).rsqrt()
        return ((1 - (output * target).sum(-1) * norms) * weights).sum() / (weights.sum() + 1)

    def compare_loudness(self, output_power: Tensor, target_power: Tensor) -> Tensor:
        """The audible difference in Bark-band loudness, with more weight on added sound (Rix et al., 2001)."""
        output, target = (1e6 * power @ self.bark_bands + 50 for power in (output_power, target_power))
        output_loudness = 0.187 * output**0.23
        target_loudness = 0.187 * target**0.23
        masked = 0.25 * torch.minimum(output_loudness, target_loudness).detach()
        disturbance = 0.5 * ((output_loudness - target_loudness).abs() - masked).relu()
        asymmetry = ((output / target).detach() ** 1.2).clamp(max=12)
        symmetric = (22 * disturbance.square().sum(-1) + 1e-4).sqrt()
        additive = (disturbance * asymmetry * (asymmetry > 3)).sum(-1)
        frames = 0.1 * symmetric + 0.031 * additive
        syllables = frames.pow(6).unfold(1, 20, 10).mean(-1) ** (1 / 6)
        return syllables.square().mean(1).sqrt().mean()
