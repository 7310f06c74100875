"""The neural quantum state: a neural network backflow (NNBF), trained on the selected space's variational energy."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch.nn.functional import linear, silu

from workloads.errors import Infeasible
from workloads.sci.hamiltonian.determinants import Array
from workloads.sci.hamiltonian.integrals import Filling
from workloads.sci.solver import collectives
from workloads.sci.solver.matrix import SelectedSpace
from workloads.sci.solver.slater import slater

_BETA1, _BETA2 = 0.9, 0.95  # Adam's decay rates
_WARM_UP_STEPS = 5
_GAIN = 10  # of the exponent: amplitudes span decades, and Adam moves a weight by about the learning rate a step


class Backflow:
    """ψ(x) = exp(g·x) det Φα(x)[occupied α] det Φβ(x)[occupied β], where two hidden layers give the orbitals Φ.

    The factor in front learns what it costs to empty or fill each orbital. That carries over to determinants outside
    the space, which are the ones to be ranked.

    The weights are one flat vector, so that the ranks sum a gradient in one call. All is in double precision, which
    keeps the selection the same for every batch size.
    """

    def __init__(self, filling: Filling, start: np.ndarray, width: int, device: str, saved: np.ndarray | int) -> None:
        """`start` is the first determinant's occupations. `saved` is from `save`, or the seed of a new network."""
        self._filling = filling
        outputs = filling.orbitals * filling.electrons
        self._shapes = [(width, filling.qubits), (width,), (width, width), (width,), (outputs, width), (outputs,)]
        self._shapes.append((filling.qubits,))
        self._start = torch.tensor(start, dtype=torch.float64, device=device)
        qubits = torch.arange(filling.qubits, device=device)
        self._word, self._bit = qubits // 64, qubits % 64
        weights = saved if isinstance(saved, np.ndarray) else self._initial(start, np.random.default_rng(saved))
        self._weights = torch.tensor(weights, device=device)

    def _initial(self, start: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Random weights whose state is close to the first determinant alone."""
        width = self._shapes[0][0]
        scales = [0.2, 0.04, width**-0.5, 0.1, 0.1 * width**-0.5, 0.0, 0.0]
        parts = [scale * random.standard_normal(shape) for scale, shape in zip(scales, self._shapes, strict=True)]
        unit = np.eye(self._filling.orbitals)
        parts[5] = np.concatenate([unit[:, spin > 0].ravel() for spin in start.reshape(2, -1)])
        return np.concatenate([part.ravel() for part in parts])

    def save(self) -> np.ndarray:
        """The weights, on the host."""
        return self._weights.cpu().numpy()

    def _amplitudes(self, weights: torch.Tensor, determinants: Array) -> torch.Tensor:
        filling = self._filling
        parts = weights.split([math.prod(shape) for shape in self._shapes])
        w1, b1, w2, b2, w3, b3, g = (part.view(shape) for part, shape in zip(parts, self._shapes, strict=True))
        occupations = (torch.as_tensor(determinants)[:, self._word] >> self._bit) & 1
        changes = occupations - self._start
        hidden = silu(linear(silu(linear(changes, w1, b1)), w2, b2))
        amplitudes = torch.exp(changes @ (_GAIN * g))
        sizes = [filling.orbitals * filling.alpha, filling.orbitals * filling.beta]
        for spin, w, b in zip(occupations.chunk(2, 1), w3.split(sizes), b3.split(sizes), strict=True):
            if len(b):
                amplitudes = amplitudes * slater(linear(hidden, w, b).unflatten(1, (filling.orbitals, -1)), spin)
        return amplitudes

    def amplitudes(self, determinants: Array, batch: int) -> Array:
        """ψ of each determinant, signed and not normalised, computed `batch` at a time."""
        with torch.no_grad():
            parts = [self._amplitudes(self._weights, part) for part in torch.as_tensor(determinants).split(batch)]
        return collectives.like(determinants, torch.cat(parts))

    def train(
        self, space: SelectedSpace, operator: Callable[[Array], Array], steps: int, learning_rate: float, batch: int
    ) -> None:
        """Adam on ⟨ψ|H|ψ⟩ / ⟨ψ|ψ⟩ within the space, where `operator` applies H. Each rank differentiates its own rows.

        The rate rises at first, since the space is new, and falls to nothing over the second half of the steps: what is
        left of Adam's jitter would hide the small amplitudes.
        """
        first_moment, second_moment = torch.zeros_like(self._weights), torch.zeros_like(self._weights)
        batches = torch.as_tensor(space.own_determinants).split(batch)
        for step in range(steps):
            weights = self._weights.detach().requires_grad_()
            # Only the first batch keeps its graph; the others are run again when their turn comes.
            with torch.no_grad():
                later = [self._amplitudes(weights, part) for part in batches[1:]]
            first = self._amplitudes(weights, batches[0])
            psi = collectives.like(space.own_determinants, torch.cat([first.detach(), *later]))
            h_psi = operator(psi)
            norm, energy = space.dots(space.engine.xp.stack([psi, h_psi]), psi).tolist()
            if not (0 < norm < math.inf and math.isfinite(energy)):
                raise Infeasible(f"the network's training diverged at learning_rate = {learning_rate:g}; lower it")
            # ∂E/∂ψ = 2 (Hψ - Eψ) / ⟨ψ|ψ⟩, which backpropagation carries to the weights.
            psi_gradients = torch.as_tensor(2 / norm * (h_psi - energy / norm * psi)).split(batch)
            (gradient,) = torch.autograd.grad(first, weights, psi_gradients[0])
            for part, psi_gradient in zip(batches[1:], psi_gradients[1:], strict=True):
                gradient += torch.autograd.grad(self._amplitudes(weights, part), weights, psi_gradient)[0]
            gradient = collectives.all_reduce(space.rank, gradient)
            first_moment.lerp_(gradient, 1 - _BETA1)
            second_moment.lerp_(gradient * gradient, 1 - _BETA2)
            denominator = (second_moment / (1 - _BETA2 ** (step + 1))).sqrt_().add_(1e-8)
            rate = learning_rate * min(1, (step + 1) / _WARM_UP_STEPS, 2 - 2 * step / steps)
            self._weights.addcdiv_(first_moment, denominator, value=-rate / (1 - _BETA1 ** (step + 1)))
