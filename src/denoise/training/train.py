"""Trains the denoiser on local directories of audio files, on a CUDA device if there is one. See docs/denoiser.md."""

import argparse
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from loss import Loss
from mixtures import Mixer, draw_flags, read_directory
from optimizer import Optimizer
from stft import synthesize
from torch import Tensor
from weight_file import load_arrays, save_arrays

from network import Network, extract_features, stack_taps

BATCHES_PER_MIX = 6
WARMUP_STEPS = 50
# The learning rate falls linearly to zero over this last fraction of the time.
DECAY_FRACTION = 0.7
SAVE_INTERVAL_S = 30


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, contents in [("speech", "clean speech"), ("noise", "noise")]:
        parser.add_argument(
            f"--{name}",
            type=Path,
            nargs="+",
            required=True,
            help=f"directories of {contents}, with equal weights; repeat one to raise its weight",
        )
    parser.add_argument("--rooms", type=Path, required=True, help="a directory of room impulse responses")
    parser.add_argument("-o", "--output", type=Path, required=True, help="the weight file to write")
    parser.add_argument("--minutes", type=float, required=True, help="the duration of training")
    parser.add_argument("--fine-tune", type=Path, help="a weight file to start from")
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--chunk-frames", type=int, default=300, help="the frames that gradients reach back, from 50")
    parser.add_argument("--learning-rate", type=float, default=4e-3)
    return parser.parse_args()


def read_groups(directories: list[Path]) -> list[tuple[float, list[Tensor]]]:
    return [(directories.count(directory), read_directory(directory)) for directory in dict.fromkeys(directories)]


def generate_batches(mixer: Mixer, batch_size: int, chunk_frames: int, states: list[Tensor]) -> Iterator[list[Tensor]]:
    """Yields features, taps and clean spectra, and sets `states` to those after the clips' previous chunk.

    Half of the clips start from zero states, and half from those of an unrelated clip.
    """
    clip_count = batch_size * BATCHES_PER_MIX
    clip_states = [torch.zeros(clip_count, *state.shape[1:]) for state in states]
    while True:
        noisy, clean = mixer.draw_mixtures(clip_count)
        tensors = [extract_features(noisy), stack_taps(noisy), clean]
        keeps_state = draw_flags(clip_count, 0.5)
        for clip_state in clip_states:
            clip_state.view(clip_count, -1).mul_(keeps_state)
        for start in range(0, len(clean) - chunk_frames + 1, chunk_frames):
            for first_clip in range(0, clip_count, batch_size):
                clips = slice(first_clip, first_clip + batch_size)
                for state, clip_state in zip(states, clip_states, strict=True):
                    state.copy_(clip_state[clips])
                yield [tensor[start : start + chunk_frames, clips] for tensor in tensors]
                for state, clip_state in zip(states, clip_states, strict=True):
                    clip_state[clips] = state


def capture_graph(function: Callable[[], None]) -> Callable[[], None]:
    """A step is about a thousand small kernels, which a CUDA graph launches at once."""
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        function()
        function()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        function()
    return graph.replay


def main() -> None:
    arguments = parse_arguments()
    corpora = (read_groups(arguments.speech), read_groups(arguments.noise), read_directory(arguments.rooms))
    has_cuda = torch.cuda.is_available()
    if has_cuda:
        torch.set_default_device("cuda")
        torch.set_float32_matmul_precision("high")
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    mixer = Mixer(*corpora, synthetic_clip_count=32 * arguments.batch_size)
    network = Network()
    if arguments.fine_tune:
        network.load_state_dict(load_arrays(arguments.fine_tune))
    loss = Loss()
    optimizer = Optimizer(network)
    states = network.create_states(arguments.batch_size)
    batches = generate_batches(mixer, arguments.batch_size, arguments.chunk_frames, states)
    features, taps, clean = inputs = [tensor.contiguous().clone() for tensor in next(batches)]
    mean_terms = torch.zeros(5)

    def run_step() -> None:
        with torch.autocast("cuda", torch.bfloat16, enabled=has_cuda, cache_enabled=False):
            output = network(features, taps, states)
        terms = loss(synthesize(output), synthesize(clean))
        optimizer.step(terms.sum())
        mean_terms.lerp_(terms.detach().nan_to_num(), 0.003)

    run_fast_step = capture_graph(run_step) if has_cuda else run_step
    start_time = save_time = time.monotonic()
    for step, batch in enumerate(batches, 1):
        progress = (time.monotonic() - start_time) / (60 * arguments.minutes)
        if progress >= 1 or time.monotonic() > save_time + SAVE_INTERVAL_S:
            save_time = time.monotonic()
            save_arrays(arguments.output, "denoiser", network.state_dict())
            print(f"step {step}, loss terms", *(f"{term:.4f}" for term in mean_terms.tolist()), flush=True)
        if progress >= 1:
            break
        schedule = min(step / WARMUP_STEPS, 1, (1 - progress) / DECAY_FRACTION)
        optimizer.learning_rate.fill_(arguments.learning_rate * schedule)
        for destination, source in zip(inputs, batch, strict=True):
            destination.copy_(source)
        run_fast_step()


if __name__ == "__main__":
    main()
