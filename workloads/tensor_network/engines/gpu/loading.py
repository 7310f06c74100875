"""Copies a call's arrays into the arena and scales each, in two launches however many they are.

`blocks` has three int64 for each program: the number of its array, and its first element, and its end.
"""
# mypy: disable-error-code="no-untyped-def"

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl

from workloads.tensor_network.engines import interface
from workloads.tensor_network.engines.gpu.launches import Launch
from workloads.tensor_network.torch_tensors import as_reals

BLOCK = 1024  # elements
FIELD_OF_HALF, INFINITE_FIELD = tl.constexpr(interface.FIELD_OF_HALF), tl.constexpr(interface.INFINITE_FIELD)


class Loader:
    """The function that `Engine.compile_load` returns, for the part of the arena that is the `target`."""

    def __init__(self, target: torch.Tensor, sizes: Sequence[int]) -> None:
        starts = [0, *itertools.accumulate(sizes)]
        blocks = [
            (number, first, min(first + BLOCK, end))
            for number, (start, end) in enumerate(itertools.pairwise(starts))
            for first in range(start, end, BLOCK)
        ]
        self._target, self._blocks = target, torch.tensor(blocks, dtype=torch.int64, device=target.device)
        self._no_fields = torch.tensor([(0, interface.INFINITE_FIELD)] * len(sizes), dtype=torch.int32).to(
            target.device
        )
        self._fields = self._no_fields.clone()

    def __call__(self, arrays: Sequence[Any]) -> np.ndarray:
        try:
            source = self._joined(arrays)
        except torch.OutOfMemoryError:  # the fields of entries out of range have the host load them instead
            return np.full((len(arrays), 2), interface.INFINITE_FIELD, np.int32)
        self._fields.copy_(self._no_fields)
        for launch in self.launches(source):
            launch()
        return self._fields.cpu().numpy()

    def launches(self, source: torch.Tensor) -> list[Launch]:
        """Returns the launches that scale the joined arrays in `source`, which may be the target itself."""
        known = {"source": as_reals(source), "blocks": self._blocks, "fields": self._fields, "first": 0}
        known |= {"BLOCK": BLOCK, "WIDTH": 2 if source.is_complex() else 1}
        scaling, options = known | {"target": as_reals(self._target)}, {"num_warps": 4, "num_stages": 1}
        programs = len(self._blocks)
        return [Launch(find_fields, programs, known, options), Launch(scale_arrays, programs, scaling, options)]

    def _joined(self, arrays: Sequence[Any]) -> torch.Tensor:
        """Joins the arrays in the arena, unless they are wider than its numbers and so must be scaled first."""
        target = self._target
        wide = torch.complex128 if target.is_complex() else torch.float64
        if isinstance(arrays[0], np.ndarray):
            joined = np.concatenate(arrays, axis=None, dtype=complex if target.is_complex() else float)
            parts = [torch.from_numpy(joined)]
        else:
            parts = [array.reshape(-1) for array in arrays]
        types = {part.dtype for part in parts}
        is_narrow = target.dtype == wide or types <= {torch.float32, torch.complex64}
        source = target if is_narrow else target.new_empty(len(target), dtype=wide)
        if len(parts) == 1:
            return source.copy_(parts[0])
        return torch.cat([part.to(source.dtype) for part in parts], out=source)


@triton.jit
def _block(blocks, first, BLOCK: tl.constexpr):
    """Returns this program's array, its elements, and which of those exist."""
    row = blocks + 3 * (first + tl.program_id(0))
    at = tl.load(row + 1) + tl.arange(0, BLOCK)
    return tl.load(row), at, at < tl.load(row + 2)


@triton.jit(do_not_specialize=["first"])
def find_fields(source, blocks, fields, first: tl.int64, BLOCK: tl.constexpr, WIDTH: tl.constexpr):
    """Widens each array's largest and smallest exponent field to cover the nonzero entries of one block."""
    number, at, inside = _block(blocks, first, BLOCK)
    sizes = tl.zeros((BLOCK,), tl.int64)  # without their signs, doubles order as their bits do
    for part in tl.static_range(WIDTH):
        values = tl.load(source + at * WIDTH + part, mask=inside, other=0.0).to(tl.float64)
        sizes = tl.maximum(sizes, values.to(tl.int64, bitcast=True) & 0x7FFFFFFFFFFFFFFF)
    found = (sizes >> 52).to(tl.int32)
    tl.atomic_max(fields + 2 * number, tl.max(found), sem="relaxed")
    tl.atomic_min(fields + 2 * number + 1, tl.min(tl.where(sizes != 0, found, INFINITE_FIELD)), sem="relaxed")


@triton.jit(do_not_specialize=["first"])
def scale_arrays(source, target, blocks, fields, first: tl.int64, BLOCK: tl.constexpr, WIDTH: tl.constexpr):
    """Scales one block by its array's largest field. Each number is read and written by the same thread."""
    number, at, inside = _block(blocks, first, BLOCK)
    field = tl.maximum(2 * FIELD_OF_HALF + 1 - tl.load(fields + 2 * number), 1)
    scale = (field.to(tl.int64) << 52).to(tl.float64, bitcast=True)
    for part in tl.static_range(WIDTH):
        values = tl.load(source + at * WIDTH + part, mask=inside, other=0.0).to(tl.float64)
        tl.store(target + at * WIDTH + part, (values * scale).to(target.dtype.element_ty), mask=inside)
