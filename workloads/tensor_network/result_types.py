"""Gives the value of a contraction, which is made in floating point, the type that `numpy.einsum` would."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from workloads.errors import BadInput
from workloads.support.library_calls import warn_caller
from workloads.tensor_network.scaling import Extended, Scaled
from workloads.tensor_network.structure import Structure
from workloads.tensor_network.torch_tensors import scale_in_place

_ORDINARY_EXPONENT = 1000  # 2 to this power is a normal double
_EXACT_BELOW = 2.0**53  # doubles hold every integer up to here


def as_floats(value: Scaled | Extended, dtype: np.dtype) -> np.ndarray:
    """Returns `value` in a floating-point `dtype`. It warns if an entry overflows, or if all of them underflow."""
    if isinstance(value, Scaled) and abs(value.exponent) < _ORDINARY_EXPONENT:
        return _ordinary_floats(value, dtype)
    with np.errstate(over="ignore", under="ignore"):
        array = value.array.astype(dtype, copy=False)
        largest = np.abs(array).max()
    if not _range_of(dtype)[0] <= largest < math.inf and value.mantissa.any():
        _warn_of_range(value.scaled.log10_magnitude, dtype)
    return array


def _ordinary_floats(value: Scaled, dtype: np.dtype) -> np.ndarray:
    """Does `as_floats` in fewer calls of NumPy, which are most of the time of a small contraction."""
    mantissa, scale, (least, most) = value.mantissa, 2.0**value.exponent, _range_of(dtype)
    largest = float(np.maximum.reduce(abs(mantissa), None)) if mantissa.ndim else abs(mantissa.item())
    if largest and not least <= largest * scale <= most:
        _warn_of_range(value.log10_magnitude, dtype)
    with np.errstate(all="ignore"):
        return np.multiply(mantissa, scale, out=np.empty(mantissa.shape, dtype))


@functools.cache
def _range_of(dtype: np.dtype) -> tuple[float, float]:
    return float(np.finfo(dtype).smallest_normal), float(np.finfo(dtype).max)


def as_float_tensor(mantissa: Any, exponent: int, dtype: Any) -> Any:
    """Does `as_floats` for a torch tensor of doubles × 2^exponent, which it may change, and a `dtype` of torch."""
    import torch

    if largest := float(mantissa.abs().max()):
        floats, log2_largest = torch.finfo(dtype), math.log2(largest) + exponent
        if not math.log2(floats.smallest_normal) <= log2_largest <= math.log2(floats.max):
            _warn_of_range(log2_largest * math.log10(2), dtype)
    return scale_in_place(mantissa, exponent).to(dtype)


def _warn_of_range(log10_magnitude: float, dtype: Any) -> None:
    size = f"the result is about 10^{log10_magnitude:.0f}"
    warn_caller(f"{size}, which cannot be represented in {dtype}; pass with_exponent=True to contract", RuntimeWarning)


def as_mantissa_and_exponent(value: Scaled | Extended) -> tuple[np.ndarray, int]:
    """Returns `value` under one exponent. Raises BadInput where its smallest entries would be lost."""
    unit = value.scaled.normalized()
    if isinstance(value, Extended) and value.mantissa[abs(unit.mantissa) < np.finfo(float).smallest_normal].any():
        raise BadInput(
            "the result cannot be represented with one exponent, since its entries lie over 2^1022 apart; "
            "contract its entries one by one, or leave out with_exponent"
        )
    return unit.mantissa[()], unit.exponent


def as_integers(
    structure: Structure,
    arrays: Sequence[np.ndarray],
    dtype: np.dtype,
    contract: Callable[[Sequence[np.ndarray]], Scaled | Extended],
) -> np.ndarray:
    """Returns the exact result for `arrays` of integers or booleans, given how to `contract` in double precision.

    Raises BadInput where the result does not fit its type, and NumPy would wrap it round.
    """
    value = contract(arrays)
    if dtype.kind == "b":
        return np.asarray(value.mantissa != 0)
    estimate = sum_of_magnitudes = value.array
    if any(array.min() < 0 for array in arrays):
        sum_of_magnitudes = contract([np.asarray(np.abs(array, dtype=float)) for array in arrays]).array
    if sum_of_magnitudes.max() < _EXACT_BELOW:
        result = estimate.astype(np.int64)
    else:
        result = _modulo_2_to_the_64(structure, arrays).astype(f"{dtype.kind}8")
    narrowed = result.astype(dtype)
    if (narrowed != result).any() or (abs(estimate - result) >= 2.0**63).any():
        raise BadInput(f"the sums overflow {dtype}; convert the arrays to a wider integer type, or to float")
    return narrowed


def _modulo_2_to_the_64(structure: Structure, arrays: Sequence[np.ndarray]) -> np.ndarray:
    import cotengra

    operands = [array.astype(np.uint64) for array in arrays]
    with np.errstate(over="ignore"):
        return np.asarray(cotengra.array_contract(operands, structure.inputs, structure.output, optimize="greedy"))
