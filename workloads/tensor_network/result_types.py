"""Gives the value of a contraction, which is made in floating point, the type that `numpy.einsum` would."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from workloads.errors import BadInput
from workloads.support.library_calls import warn_caller
from workloads.tensor_network.inputs.equation import Einsum
from workloads.tensor_network.network import Network
from workloads.tensor_network.scaling import Extended, Scaled

_EXACT_BELOW = 2.0**53  # doubles hold every integer up to here


def as_floats(value: Scaled | Extended, dtype: np.dtype) -> np.ndarray:
    """Returns `value` in a floating-point `dtype`. It warns if an entry overflows, or if all of them underflow."""
    with np.errstate(over="ignore", under="ignore"):
        array = value.array.astype(dtype, copy=False)
        largest = np.abs(array).max()
    if not np.finfo(dtype).smallest_normal <= largest < math.inf and value.mantissa.any():
        size = f"the result is about 10^{value.scaled.log10_magnitude:.0f}"
        message = f"{size}, which cannot be represented in {dtype}; pass with_exponent=True"
        warn_caller(message, RuntimeWarning)
    return array


def as_mantissa_and_exponent(value: Scaled | Extended) -> tuple[np.ndarray, int]:
    """Returns `value` under one exponent. Raises BadInput where its smallest entries would be lost."""
    unit = value.scaled.normalized()
    if isinstance(value, Extended) and value.mantissa[abs(unit.mantissa) < np.finfo(float).smallest_normal].any():
        raise BadInput(
            "the result cannot be represented with one exponent, since its entries lie over 2^1022 apart; "
            "contract its entries one by one, or leave out with_exponent"
        )
    return unit.mantissa[()], unit.exponent


def as_integers(call: Einsum, contract: Callable[[Network], Scaled | Extended]) -> np.ndarray:
    """Returns the exact result of a `call` on integers or booleans, given how to `contract` in double precision.

    Raises BadInput where the result does not fit its type, and NumPy would wrap it round.
    """
    network, value = call.network, contract(call.network)
    if call.dtype.kind == "b":
        return np.asarray(value.mantissa != 0)
    estimate = sum_of_magnitudes = value.array
    if any(array.min() < 0 for array in network.arrays):
        sum_of_magnitudes = contract(replace(network, arrays=tuple(map(np.abs, network.arrays)))).array
    if sum_of_magnitudes.max() < _EXACT_BELOW:
        result = estimate.astype(np.int64)
    else:
        result = _modulo_2_to_the_64(call).astype(f"{call.dtype.kind}8")
    narrowed = result.astype(call.dtype)
    if (narrowed != result).any() or (abs(estimate - result) >= 2.0**63).any():
        raise BadInput(f"the sums overflow {call.dtype}; convert the arrays to a wider integer type, or to float")
    return narrowed


def _modulo_2_to_the_64(call: Einsum) -> np.ndarray:
    import cotengra

    network, operands = call.network, [operand.astype(np.uint64) for operand in call.operands]
    with np.errstate(over="ignore"):
        return np.asarray(cotengra.array_contract(operands, network.inputs, network.output, optimize="greedy"))
