"""One allocation for all tensors: the order of steps that keeps few alive, and an offset for each."""

from collections.abc import Hashable, Mapping
from typing import TypeVar

import numpy as np

from workloads.tensor_network.paths.tree import Tree

Name = TypeVar("Name", bound=Hashable)

_ALIGNMENT = 16  # elements


def execution_order(tree: Tree) -> list[int]:
    """Returns the results in Sethi-Ullman order: depth first, and first the operand that needs more spare memory."""
    leaves = len(tree.graph.inputs)
    held = [0] * leaves + tree.elements[leaves:]
    peaks, ordered = [0] * leaves, []
    for result, pair in enumerate(tree.pairs, leaves):
        first, second = sorted(pair, key=lambda tensor: held[tensor] - peaks[tensor])
        peaks.append(max(peaks[first], held[first] + max(peaks[second], held[second] + held[result])))
        ordered.append((first, second))
    backwards, waiting = [], [len(held) - 1]
    while waiting:
        if (tensor := waiting.pop()) >= leaves:
            backwards.append(tensor)
            waiting += ordered[tensor - leaves]
    return backwards[::-1]


def place(buffers: Mapping[Name, tuple[int, int, int]], start: int) -> tuple[dict[Name, int], int]:
    """Returns offsets from `start` on for buffers of (elements, first step, last step), and the arena's end.

    The method is first-fit decreasing: the largest goes first, each into the lowest gap that is free for all its life.
    """
    names = sorted(buffers, key=lambda name: -buffers[name][0])
    firsts, lasts = (np.array([buffers[name][column] for name in names]) for column in (1, 2))
    spans: list[tuple[int, int]] = []
    for count, name in enumerate(names):
        size, first, last = buffers[name]
        alignment = _ALIGNMENT if size >= 16 * _ALIGNMENT else 1
        offset = start + -start % alignment
        alive = np.flatnonzero((firsts[:count] <= last) & (lasts[:count] >= first)).tolist()
        for low, high in sorted(spans[other] for other in alive):
            if offset + size <= low:
                break
            offset = max(offset, high + -high % alignment)
        spans.append((offset, offset + size))
    return {name: span[0] for name, span in zip(names, spans, strict=True)}, max(high for _, high in spans)
