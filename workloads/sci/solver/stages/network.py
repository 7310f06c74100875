"""The network that corrects first-order amplitudes: a perceptron with one hidden layer, and its regression.

It is written for an engine's array module, with its gradient by hand, since importing torch takes longer than a small
solve. Its weights are one matrix with a column for each hidden neuron: a row for each feature, then the output's row.
"""

from dataclasses import dataclass
from types import ModuleType

import numpy as np

from workloads.sci.hamiltonian.determinants import Array

# Features and first-layer weights are rounded to these grids, and held within ±_LIMIT. Every product and sum of that
# layer is then exact in single precision, and in a GPU's TF32, so no batch size or device changes a bit of it.
_FEATURE_GRID, _WEIGHT_GRID, _LIMIT = 64, 256, 4
_INITIAL_SCALE = 0.3
_BETA1, _BETA2 = 0.9, 0.95  # Adam's decay rates
_HUBER = 0.3  # larger errors count linearly, since a sum that nearly cancels has a wild logarithm
_CHECK_STEPS = 10  # between two looks at the validation loss


@dataclass(frozen=True)
class Examples:
    """Rows of features, and the value that the network should give for each, on the host."""

    features: np.ndarray
    targets: np.ndarray

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, rows: np.ndarray) -> "Examples":
        return Examples(self.features[rows], self.targets[rows])


def restored(saved: np.ndarray | int, features: int, width: int) -> np.ndarray:
    """The weights `saved`, or new ones whose output is zero if that is a seed or a network of another shape."""
    if np.shape(saved) == (features + 1, width):
        return np.asarray(saved)
    random = np.random.default_rng(saved if isinstance(saved, int) else 0)
    return np.vstack([_INITIAL_SCALE * random.standard_normal((features, width)), np.zeros(width)])


class Network:
    """Inference on one device."""

    def __init__(self, weights: np.ndarray, xp: ModuleType = np, device: str = "cpu") -> None:
        self._xp = xp
        self._hidden = xp.asarray(_on_grid(weights[:-1], _WEIGHT_GRID), dtype=xp.float32, device=device)
        self._output = xp.asarray(weights[-1].copy(), device=device)

    def __call__(self, features: Array) -> Array:
        """The output for each row of `features`. Only its last sum is rounded, and that in double precision."""
        xp = self._xp
        hidden = xp.asarray(_on_grid(features, _FEATURE_GRID), dtype=xp.float32) @ self._hidden
        return xp.asarray(hidden.clip(min=0), dtype=xp.float64) @ self._output


def trained(weights: np.ndarray, training: Examples, validation: Examples, steps: int, rate: float) -> np.ndarray:
    """The weights after full-batch Adam on the Huber loss, for at most `steps`, with early stopping on `validation`.

    The output is then shrunk by the least-squares factor on `validation`, so that a network which has learned nothing
    that holds there gives zero.
    """
    best, least_loss = weights, _loss(weights, validation)
    first_moment, second_moment = np.zeros_like(weights), np.zeros_like(weights)
    for step in range(1, steps + 1):
        gradient = loss_gradient(weights, training)
        first_moment += (1 - _BETA1) * (gradient - first_moment)
        second_moment += (1 - _BETA2) * (gradient**2 - second_moment)
        scale = np.sqrt(second_moment / (1 - _BETA2**step)) + 1e-8
        weights = weights - rate / (1 - _BETA1**step) * first_moment / scale
        if step % _CHECK_STEPS == 0 or step == steps:
            loss = _loss(weights, validation)
            if not loss < least_loss:
                break
            best, least_loss = weights, loss
    return scaled(best, shrinkage(best, validation))


def shrinkage(weights: np.ndarray, examples: Examples) -> float:
    """The factor from 0 to 1 by which the network's output fits `examples` best, by least squares."""
    outputs = Network(weights)(examples.features)
    return float(np.clip(outputs @ examples.targets / (outputs @ outputs + 1e-12), 0, 1))


def scaled(weights: np.ndarray, factor: float) -> np.ndarray:
    """The weights of the network whose output is `factor` times as large."""
    return np.vstack([weights[:-1], factor * weights[-1]])


def loss_gradient(weights: np.ndarray, examples: Examples) -> np.ndarray:
    """The gradient of the mean Huber loss, by backpropagation through the network without its rounding."""
    hidden = np.maximum(examples.features @ weights[:-1], 0)
    slopes = (hidden @ weights[-1] - examples.targets).clip(-_HUBER, _HUBER) / len(examples)
    return np.vstack([(examples.features.T * slopes) @ (hidden > 0) * weights[-1], slopes @ hidden])


def _loss(weights: np.ndarray, examples: Examples) -> float:
    errors = abs(Network(weights)(examples.features) - examples.targets)
    quadratic = errors.clip(max=_HUBER)
    return float(np.mean(quadratic * (errors - quadratic / 2)))


def _on_grid(values: Array, grid: int) -> Array:
    return (values.clip(-_LIMIT, _LIMIT) * grid).round() / grid
