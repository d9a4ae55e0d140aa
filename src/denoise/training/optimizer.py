"""Muon (Jordan et al., 2024) for the hidden matrices and Adam for the rest, in a form that a CUDA graph can capture."""

import torch
from torch import Tensor, nn

MOMENTUM = 0.95
WEIGHT_DECAY = 0.02


def orthogonalize(matrices: Tensor) -> Tensor:
    """Five Newton-Schulz iterations on a batch of matrices."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize(matrices.mT).mT
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=3.4445)
    return matrices


class Optimizer:
    def __init__(self, network: nn.Module) -> None:
        self.parameters = list(network.parameters())
        self.learning_rate = torch.zeros(())
        self.matrices: dict[torch.Size, list[Tensor]] = {}
        others = []
        for name, parameter in network.named_parameters():
            if parameter.ndim == 2 and not name.startswith("outputs"):
                self.matrices.setdefault(parameter.shape, []).append(parameter)
            else:
                others.append(parameter)
        self.momenta = {shape: torch.zeros(len(group), *shape) for shape, group in self.matrices.items()}
        self.adam = torch.optim.Adam(
            others, self.learning_rate, betas=(0.9, 0.99), fused=True, capturable=self.learning_rate.is_cuda
        )

    @torch.no_grad()
    def step(self, loss: Tensor) -> None:
        for parameter, gradient in zip(self.parameters, torch.autograd.grad(loss, self.parameters), strict=True):
            parameter.grad = gradient.contiguous().nan_to_num(0, 0, 0)
        nn.utils.clip_grad_norm_(self.parameters, 0.3)
        self.adam.step()
        for shape, group in self.matrices.items():
            gradients = torch.stack([matrix.grad for matrix in group])
            momentum = self.momenta[shape].lerp_(gradients, 1 - MOMENTUM)
            # This scale gives the update the RMS of Adam's.
            updates = orthogonalize(gradients.lerp(momentum, MOMENTUM)) * (0.2 * max(shape) ** 0.5)
            for matrix, update in zip(group, updates, strict=True):
                matrix -= self.learning_rate * update.add(matrix, alpha=WEIGHT_DECAY)
