"""The neural state: a backflow network, and its training on the variational energy of the selected space."""

import math
import os

import numpy as np
import torch
from torch.nn.functional import linear, silu

from workloads.sci import exchange
from workloads.sci.determinants import Array
from workloads.sci.hamiltonian import Filling
from workloads.sci.matrix import Matrix
from workloads.sci.slater import slater

_MOMENTUM, _MEMORY = 0.9, 0.99  # Adam's β₁ and β₂


class Backflow:
    """ψ(x) = det Φα(x)[occupied α] × det Φβ(x)[occupied β], where two hidden layers give the orbitals Φ from x.

    The weights are one flat vector, so that the ranks sum a gradient in one call. All is in double precision, which
    keeps the selection the same for every batch size.
    """

    def __init__(self, filling: Filling, start: np.ndarray, width: int, device: str, saved: np.ndarray | int) -> None:
        """`start` is the first determinant's occupations. `saved` is from `save`, or the seed of a new network."""
        self._filling = filling
        outputs = filling.orbitals * filling.electrons
        self._shapes = [(width, filling.qubits), (width,), (width, width), (width,), (outputs, width), (outputs,)]
        self._start = torch.tensor(start, dtype=torch.float64, device=device)
        qubits = torch.arange(filling.qubits, device=device)
        self._word, self._bit = qubits // 64, qubits % 64
        state = saved if isinstance(saved, np.ndarray) else self._initial(start, np.random.default_rng(saved))
        self._steps = int(state[0])
        self._weights, self._mean, self._square = torch.tensor(state[1:], device=device).view(3, -1)

    def _initial(self, start: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Close to the first determinant alone."""
        width = self._shapes[0][0]
        scales = [
            float(os.environ.get("S0", 0.5)),
            0.1,
            width**-0.5,
            0.1,
            float(os.environ.get("S1", 0.02)) * width**-0.5,
            0.0,
        ]
        parts = [scale * random.standard_normal(shape) for scale, shape in zip(scales, self._shapes, strict=True)]
        unit = np.eye(self._filling.orbitals)
        parts[-1] = np.concatenate([unit[:, spin > 0].ravel() for spin in start.reshape(2, -1)])
        weights = np.concatenate([part.ravel() for part in parts])
        return np.concatenate([[0], weights, np.zeros(2 * len(weights))])

    def save(self) -> np.ndarray:
        """The step count, the weights and Adam's moments."""
        return np.concatenate([[self._steps], torch.cat([self._weights, self._mean, self._square]).cpu().numpy()])

    def _amplitudes(self, weights: torch.Tensor, determinants: Array) -> torch.Tensor:
        filling = self._filling
        parts = weights.split([math.prod(shape) for shape in self._shapes])
        w1, b1, w2, b2, w3, b3 = (part.view(shape) for part, shape in zip(parts, self._shapes, strict=True))
        occupations = (torch.as_tensor(determinants)[:, self._word] >> self._bit) & 1
        hidden = silu(linear(silu(linear(occupations - self._start, w1, b1)), w2, b2))
        amplitudes = torch.ones_like(hidden[:, 0])
        sizes = [filling.orbitals * filling.alpha, filling.orbitals * filling.beta]
        for spin, w, b in zip(occupations.chunk(2, 1), w3.split(sizes), b3.split(sizes), strict=True):
            if len(b):
                amplitudes = amplitudes * slater(linear(hidden, w, b).unflatten(1, (filling.orbitals, -1)), spin)
        return amplitudes

    def amplitudes(self, determinants: Array, batch: int) -> Array:
        """Signed, and not normalised."""
        with torch.no_grad():
            parts = [self._amplitudes(self._weights, part) for part in torch.as_tensor(determinants).split(batch)]
        return _like(determinants, torch.cat(parts))

    def train(self, matrix: Matrix, steps: int, learning_rate: float, batch: int) -> None:
        """Adam on ⟨ψ|H|ψ⟩ / ⟨ψ|ψ⟩ within the matrix's space. Each rank differentiates its own rows."""
        batches = torch.as_tensor(matrix.determinants).split(batch)
        for step in range(steps):
            weights = self._weights.detach().requires_grad_()
            # Only the last batch keeps its graph; the others are run again when their turn comes.
            with torch.no_grad():
                earlier = [self._amplitudes(weights, part) for part in batches[:-1]]
            last = self._amplitudes(weights, batches[-1])
            psi = _like(matrix.determinants, torch.cat([*earlier, last.detach()]))
            image = matrix @ psi
            norm, energy = matrix.dots(matrix.engine.xp.stack([psi, image]), psi).tolist()
            slopes = torch.as_tensor(2 / norm * (image - energy / norm * psi)).split(batch)
            (gradient,) = torch.autograd.grad(last, weights, slopes[-1])
            for part, slope in zip(batches[:-1], slopes, strict=False):
                gradient += torch.autograd.grad(self._amplitudes(weights, part), weights, slope)[0]
            self.energy = energy / norm
            self._descend(
                exchange.summed(matrix.rank, gradient),
                learning_rate * (min(1, 2 - 2 * step / steps) if os.environ.get("DECAY") else 1),
            )

    def _descend(self, gradient: torch.Tensor, learning_rate: float) -> None:
        self._steps += 1
        self._mean.lerp_(gradient, 1 - _MOMENTUM)
        self._square.lerp_(gradient * gradient, 1 - _MEMORY)
        spread = (self._square / (1 - _MEMORY**self._steps)).sqrt_().add_(1e-8)
        self._weights.addcdiv_(self._mean, spread, value=-learning_rate / (1 - _MOMENTUM**self._steps))


def _like(array: Array, tensor: torch.Tensor) -> Array:
    return tensor.numpy() if isinstance(array, np.ndarray) else tensor
