"""The few things that the contractor does with torch tensors. None loads torch unless it is given a tensor."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor

_MOVED_AXES = 7  # with the runs of other axes between them, they make the 16 dimensions that a copy may have on ROCm
_LARGEST_SHIFT = 1000  # 2 to this power is a normal double
_BEYOND_ALL_DOUBLES = 3000  # no larger shift changes the result


def is_tensor(operand: Any) -> bool:
    """Says whether `operand` is a torch tensor, which it can be only if the caller has loaded torch."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(operand, torch.Tensor)


def on_host(tensor: "Tensor") -> np.ndarray:
    """Returns a tensor's values, in place if it is on the CPU. Floats that NumPy lacks become single precision."""
    import torch

    if tensor.is_complex() and tensor.itemsize < 8:
        tensor = tensor.to(torch.complex64)
    elif tensor.is_floating_point() and tensor.itemsize < 4:
        tensor = tensor.to(torch.float32)
    return tensor.numpy(force=True)


def widened_copy(tensor: "Tensor") -> "Tensor":
    """Returns a copy in double precision, on the same device."""
    import torch

    return tensor.to(torch.complex128 if tensor.is_complex() else torch.float64, copy=True)


def as_reals(tensor: "Tensor") -> "Tensor":
    """Returns a view in which each complex entry is two real ones."""
    import torch

    return torch.view_as_real(tensor) if tensor.is_complex() else tensor


def scale_in_place(tensor: "Tensor", exponent: int) -> "Tensor":
    """Multiplies a tensor of doubles by 2^exponent, which need not be a double itself, and returns it."""
    exponent = min(max(exponent, -_BEYOND_ALL_DOUBLES), _BEYOND_ALL_DOUBLES)
    while exponent:
        shift = min(max(exponent, -_LARGEST_SHIFT), _LARGEST_SHIFT)
        as_reals(tensor).mul_(2.0**shift)
        exponent -= shift
    return tensor


def permuted_copy(tensor: "Tensor", order: Sequence[int]) -> "Tensor":
    """Returns a contiguous tensor with its axes in `order`. Each copy moves no more axes than a GPU's torch takes."""
    axes = list(range(tensor.ndim))  # where each of the present axes was at first
    for placed in range(_MOVED_AXES, len(order) + _MOVED_AXES, _MOVED_AXES):
        wanted = [*order[:placed], *(axis for axis in axes if axis not in order[:placed])]
        tensor, axes = tensor.permute([axes.index(axis) for axis in wanted]).contiguous(), wanted
    return tensor
