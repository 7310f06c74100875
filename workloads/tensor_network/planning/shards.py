"""Which device holds which part of a split tensor, and who sends what to whom in an exchange.

The values of a split's modes, the last running fastest, number a tensor's rows. Each device of a group holds a run of
them, so a group of any size can share any tensor that has at least as many rows.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from workloads.support.sizes import ceil_div
from workloads.tensor_network.paths.tree import Graph, Modes

_MOST_IMBALANCE = 1.13  # the fullest device's share, over the mean
_MOST_ROWS = 64  # per device


def choose_split(graph: Graph, preferred: Iterable[int], group_size: int) -> Modes:
    """Returns the first few of the `preferred` modes that share out evenly, or () where there are too few."""
    modes = sorted(preferred, key=lambda mode: graph.sizes[mode] > _MOST_ROWS)
    rows, best = 1, (float("inf"), 0)
    for count, mode in enumerate(modes, 1):
        if rows >= group_size and rows * graph.sizes[mode] > _MOST_ROWS * group_size:
            break
        rows *= graph.sizes[mode]
        if rows >= group_size:
            best = min(best, (most_rows(rows, group_size) * group_size / rows, count))
            if best[0] <= _MOST_IMBALANCE:
                break
    return tuple(sorted(modes[: best[1]]))


def most_rows(rows: int, group_size: int) -> int:
    """Returns how many of `rows` the fullest device of a group holds."""
    return ceil_div(rows, group_size)


def row_bounds(rows: int, group_size: int) -> np.ndarray:
    """Returns a block distribution of `rows`: device d holds those from bounds[d] up to bounds[d + 1]."""
    return np.arange(group_size + 1) * rows // group_size


def strides_of(graph: Graph, layout: Modes) -> dict[int, int]:
    """Returns each mode's stride in a contiguous tensor whose modes are `layout`, outermost first."""
    strides, stride = {}, 1
    for mode in layout[::-1]:
        strides[mode] = stride
        stride *= graph.sizes[mode]
    return strides


def row_offsets(graph: Graph, modes: Modes, strides: Mapping[int, int]) -> np.ndarray:
    """Returns where each value of `modes` lies in a tensor with these strides, which may lack some of them."""
    table = np.zeros(1, np.int64)
    for mode in modes:
        table = np.add.outer(table, np.arange(graph.sizes[mode]) * strides.get(mode, 0)).reshape(-1)
    return table


@dataclass(frozen=True)
class Exchange:
    """The all-to-all from a tensor split on `source` to a step split on `target`, some of whose modes it may lack.

    In round j, each device gets what its j-th row of the step needs: one block from every source row that agrees with
    that row on the modes of both splits. Blocks arrive in the order of the source rows, so nothing is unpacked.
    """

    graph: Graph
    source: Modes
    target: Modes
    group_size: int

    @cached_property
    def _keys(self) -> tuple[np.ndarray, np.ndarray]:
        """Numbers each source row and each target row by its values of the modes that both splits have."""
        shared = strides_of(self.graph, tuple(mode for mode in self.source if mode in self.target))
        return row_offsets(self.graph, self.source, shared), row_offsets(self.graph, self.target, shared)

    @cached_property
    def _bounds(self) -> tuple[np.ndarray, np.ndarray]:
        held, wanted = self._keys
        return row_bounds(len(held), self.group_size), row_bounds(len(wanted), self.group_size)

    def _wanted(self, round_: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns each device's row in this round, and its key, which is -1 for a device that has run out."""
        bounds = self._bounds[1]
        rows = bounds[:-1] + round_
        return rows, np.where(rows < bounds[1:], self._keys[1].take(rows, mode="clip"), -1)

    def route(self, device: int, round_: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Returns the source and target rows of the blocks that `device` sends, and its counts to and from each."""
        held, bounds = self._keys[0], self._bounds[0]
        rows, wanted = self._wanted(round_)
        matches = wanted[:, None] == held[bounds[device] : bounds[device + 1]]
        to, own_row = np.nonzero(matches)
        arriving = np.add.reduceat((held == wanted[device]).astype(np.int64), bounds[:-1])
        return bounds[device] + own_row, rows[to], matches.sum(axis=1), arriving

    def traffic(self) -> tuple[int, int]:
        """Returns the blocks that change device over all rounds, and the most that a device packs in one round."""
        held, bounds = self._keys[0], self._bounds[0]
        moved = packed = 0
        for round_ in range(most_rows(len(self._keys[1]), self.group_size)):
            wanted = self._wanted(round_)[1]
            demand = np.bincount(wanted[wanted >= 0], minlength=held.max() + 1)[held]
            moved += int(demand.sum() - (held == np.repeat(wanted, np.diff(bounds))).sum())
            packed = max(packed, int(np.add.reduceat(demand, bounds[:-1]).max()))
        return moved, packed
