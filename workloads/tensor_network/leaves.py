"""The input tensors of a contraction, as the engines take them."""

import math
from dataclasses import dataclass

import numpy as np

from workloads.tensor_network.network import Term, einsum
from workloads.tensor_network.scaling import SAFE_SPREAD_BITS, Extended, Scaled, exponent_range, times_power_of_two


@dataclass(frozen=True, eq=False)
class Leaf(Scaled):
    """A flat tensor whose mantissa has moduli below 1."""

    lowest_exponent: int = 0  # no nonzero entry of the exact mantissa is below 2 to this power
    exact_mantissa: Extended | None = None  # where `mantissa` may have lost the smallest entries


def make_leaf(array: np.ndarray, term: Term = (), kept: Term = ()) -> Leaf:
    """Returns the leaf of an `array` over the indices `term`, summed over those that are not `kept`."""
    low, high = exponent_range(array)
    if high - low <= SAFE_SPREAD_BITS:
        mantissa = times_power_of_two(array, -high) if high else array
        if kept == term:
            return Leaf(mantissa.reshape(-1), high, low - high)
        summed = make_leaf(einsum(kept, (term, mantissa)))
        return Leaf(summed.mantissa, summed.exponent + high, summed.lowest_exponent)
    diagonal = einsum(tuple(dict.fromkeys(kept + term)), (term, array))
    rows = diagonal.reshape(math.prod(diagonal.shape[: len(kept)]), -1)
    exact = (Extended.of(rows) @ Extended.of(np.ones((rows.shape[1], 1)))).reshape([-1])
    unit = exact.scaled.normalized()
    lowest = int(exact.exponent.min(where=exact.mantissa != 0, initial=unit.exponent)) - 1 - unit.exponent
    return Leaf(unit.mantissa, unit.exponent, lowest, Extended.of(exact.mantissa, exact.exponent - unit.exponent))
