"""The numbers that every engine must agree on, bit for bit: priors, limits and memory strengths.

Min-sum does not depend on the unit of its messages, so `int16` and `float32` count in steps of 1/32 of a
log-likelihood ratio (finer where every prior is weak). `int16` rounds to whole steps, and its limits are such that no
sum overflows. `int8` has no range to spare, so its step follows the model's priors, and its sums saturate.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workloads.relay.inputs.model import Model
from workloads.relay.settings import Settings

GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # SplitMix64's increment
GAMMA_BITS = 14  # a memory strength is a whole number of 2⁻¹⁴ths


@dataclass(frozen=True)
class Saturation:
    """Where one precision's numbers are clipped, in steps."""

    message: int  # the largest magnitude of a check-to-variable message
    evidence: int  # and a posterior stays this close to its prior
    impossible: int  # the prior of a mechanism that never happens: no evidence outweighs it


SATURATION = {
    "int8": Saturation(42, 2**7 - 1, 2**14 - 1),  # three messages fit in a byte
    "int16": Saturation(2**11 - 1, 2**13 - 1, 2**14 - 1),
    "float32": Saturation(2**19, 2**21, 2**22),
}
# With the evidence capped at under three times the largest prior, hard shots take a tenth to a third more iterations.
INT8_PRIOR_STEPS = 28


def likely(model: Model) -> NDArray[np.bool_]:
    """Marks the mechanisms above probability 1/2. The decoder looks for their absence, so priors are positive."""
    return np.asarray(model.priors > 0.5)


def log_ratios(model: Model) -> NDArray[np.float64]:
    """Returns each mechanism's log-likelihood ratio |log((1 − p) / p)|, which is infinite where p is 0 or 1."""
    with np.errstate(divide="ignore"):
        return np.asarray(np.abs(np.log1p(-model.priors) - np.log(model.priors)))


def priors(model: Model, precision: str) -> NDArray[Any]:
    """Returns the log-likelihood ratios in steps, as float32 or int16.

    Each is at least one step, since an incoming zero makes all of a check's other messages zero. Each is below the
    largest message, so that a check of degree one can overrule it.
    """
    ratios, limits = log_ratios(model), SATURATION[precision]
    possible = np.isfinite(ratios)
    steps = ratios * _steps_per_unit(ratios[possible], precision)
    steps = np.clip(steps if precision == "float32" else np.rint(steps), 1, limits.message - 1)
    return np.where(possible, steps, limits.impossible).astype(np.float32 if precision == "float32" else np.int16)


def _steps_per_unit(ratios: NDArray[np.float64], precision: str) -> float:
    """Returns the steps in a log-likelihood ratio of 1, for a model with these finite ratios."""
    largest = ratios.max(initial=1e-6)
    if precision == "int8":  # a few mechanisms that are far rarer than the rest must not take the others' resolution
        return float(INT8_PRIOR_STEPS / min(largest, max(12, 2 * ratios.min(initial=largest))))
    return float(256 / min(largest, 8))


def weights(model: Model) -> NDArray[np.int64]:
    """Returns each mechanism's weight in a correction: its log-likelihood ratio, in integers so that sums are exact."""
    return np.rint(np.minimum(log_ratios(model), 1024) * 2**20).astype(np.int64)


def mechanism_keys(count: int) -> NDArray[np.int64]:
    """Returns a fixed, pseudo-random 16-bit key for each mechanism, from which `memory_strengths` draws."""
    return (_random_bits(np.arange(count, dtype=np.uint64)) >> np.uint64(48)).astype(np.int64)


def leg_keys(settings: Settings) -> NDArray[np.int64]:
    """Returns a row per pass, from the first: two 16-bit keys, the lowest strength and the interval's width."""
    bits = _random_bits(np.arange(settings.legs + 1, dtype=np.uint64) + np.uint64(settings.gamma_seed << 32 | 1 << 31))
    first, low, high = (round(g * 2**GAMMA_BITS) for g in (settings.gamma0, settings.gamma_low, settings.gamma_high))
    keys = np.empty((settings.legs + 1, 4), np.int64)
    keys[:, 0], keys[:, 1] = bits >> np.uint64(48), bits & np.uint64(0xFFFF) | np.uint64(1)
    keys[:, 2:] = low, high - low
    keys[0, 2:] = first, 0
    return keys


def memory_strengths(mechanisms: NDArray[np.int64], leg: NDArray[np.int64]) -> NDArray[np.int64]:
    """Returns Relay-BP's disordered memory strengths, as γ · 2¹⁴, from the keys of some mechanisms and of one pass.

    A multiplicative hash makes them uniform on the pass's interval. Its four 16-bit operations cost less than a load.
    """
    mask, odd, low, width = leg
    uniform = (mechanisms ^ mask) * odd & 0xFFFF
    return np.asarray(low + (uniform * width >> 16))


def splitmix64(state: Any) -> Any:
    """Applies SplitMix64's output function to one uint64 or an array. The sampler compiles it with Numba."""
    state = (state ^ state >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ state >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return state ^ state >> np.uint64(31)


def _random_bits(positions: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Returns the SplitMix64 generator's outputs at these positions."""
    return np.asarray(splitmix64((positions + np.uint64(1)) * GOLDEN))
