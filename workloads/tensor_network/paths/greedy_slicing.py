"""Choosing the modes to slice, one at a time, for a tree whose order stays as it is."""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import scipy.sparse

from workloads.tensor_network.paths.tree import WRITE_COST, Graph, Tree

# Slicing stops here, far past the slices that a plan may have. To narrow a long chain, a mode of every link has to go.
LOG2_HOPELESS_SLICES = 100

_ROUNDING = 1e-9  # of a sum of logarithms
_NEGLIGIBLE_COST = 1e-6  # of the costliest step's


def modes_by_size(graph: Graph) -> list[list[int]]:
    """Returns the modes in groups of one size. Among equally good modes, the first in this order is sliced."""
    groups = defaultdict(list)
    for mode, size in enumerate(graph.sizes):
        groups[size].append(mode)
    return list(groups.values())


class SliceableTree(ABC):
    """A tree with greedy slicing, after Gray and Kourtis, "Hyper-optimized tensor network contraction".

    A subclass stores which steps hold which modes, as a table with a column for each mode.

    Attributes:
        modes: The mode of each column, or -1 for a column that only pads.
        log2_sizes: The size of each column's mode.
        sliced: The sliced columns, in the order in which they were chosen.
        log2_work: Each step's multiply-adds within one slice.
        log2_results: Each step's result elements within one slice.
    """

    modes: list[int]
    log2_sizes: np.ndarray
    sliced: list[int]
    log2_work: np.ndarray
    log2_results: np.ndarray

    @abstractmethod
    def set_sliced(self, columns: list[int]) -> None:
        """Slices exactly these columns, and measures every step again."""

    @abstractmethod
    def _sum_over_operands(self, weights: np.ndarray) -> np.ndarray:
        """Returns, for each column, the sum of the weights of the steps that have it in an operand."""

    @abstractmethod
    def _sum_over_results(self, weights: np.ndarray) -> np.ndarray:
        """Returns, for each column, the sum of the weights of the steps that have it in their result."""

    @property
    def log2_step_costs(self) -> np.ndarray:
        """Each step's multiply-adds, with the writing of its result counted as more of them."""
        return np.logaddexp2(self.log2_work, self.log2_results + math.log2(WRITE_COST))

    @property
    def log2_slices(self) -> float:
        """The number of slices."""
        return float(sum(self.log2_sizes[column] for column in self.sliced))

    @property
    def log2_cost(self) -> float:
        """The cost of all steps in all slices."""
        return float(np.logaddexp2.reduce(self.log2_step_costs) + self.log2_slices)

    @property
    def width(self) -> float:
        """The contraction width: the log₂ of the largest result's elements, rounded down a little."""
        return float(self.log2_results.max()) - _ROUNDING

    @property
    def is_hopeless(self) -> bool:
        """Whether slicing has given up on this tree, which may then be wider than was asked."""
        return self.log2_slices > LOG2_HOPELESS_SLICES

    @property
    def sliced_modes(self) -> tuple[int, ...]:
        """The modes of the sliced columns."""
        return tuple(self.modes[column] for column in self.sliced)

    def slice_to(self, width: float, avoided: int | None = None, fixed: int = 0) -> None:
        """Slices until no result is wider than `width`, and then takes back the modes that proved needless.

        Args:
            width: The log₂ of the most elements that a result may have.
            avoided: A column to slice only if no other helps.
            fixed: How many of the sliced columns, from the first, are never taken back.
        """
        while self.width > width:
            if self.is_hopeless:
                return
            prices = self._prices(width)
            if avoided is not None:
                prices[avoided] *= 1e9
            self.set_sliced([*self.sliced, int(prices.round(9).argmin())])
        for column in reversed(self.sliced[fixed:]):
            before = self.sliced
            self.set_sliced([other for other in before if other != column])
            if self.width > width:
                self.set_sliced(before)

    def _prices(self, width: float) -> np.ndarray:
        """Returns, for each column, the slicing overhead that it adds for each doubling of excess that it removes."""
        log2_costs = self.log2_step_costs
        costs = np.exp2(log2_costs - log2_costs.max())
        cost_share = self._sum_over_operands(np.where(costs > _NEGLIGIBLE_COST, costs, 0.0)) / costs.sum()
        # Steps that hold the mode are divided among the slices, and the others are repeated in each.
        log2_overhead = np.log2(cost_share + (1 - cost_share).clip(0) * np.exp2(self.log2_sizes))
        log2_overhead += 0.01 * self.log2_sizes  # Among modes with no overhead, this prefers the more useful.

        is_too_wide = self.log2_results - _ROUNDING > width
        excess = np.where(is_too_wide, np.exp2(self.log2_results - self.log2_results.max()), 0.0)
        excess_share = self._sum_over_results(excess) / excess.sum()
        excess_share[self.sliced] = 0.0
        useful_doublings = np.minimum(self.log2_sizes, max(self.width - width, 1))
        with np.errstate(divide="ignore", over="ignore"):
            return log2_overhead / (excess_share * useful_doublings)


class SparseTree(SliceableTree):
    """A tree that can be sliced but not reordered. Its memory grows with its tensors' modes, not with all modes."""

    def __init__(self, tree: Tree) -> None:
        graph = tree.graph
        self.modes = [mode for group in modes_by_size(graph) for mode in group]
        self.log2_sizes = np.log2([float(graph.sizes[mode]) for mode in self.modes])
        columns = {mode: column for column, mode in enumerate(self.modes)}
        legs = incidence([[columns[mode] for mode in modes] for modes in Tree(graph, tree.pairs).legs], len(columns))
        lefts, rights = np.array(tree.pairs).T
        self._operands = legs[lefts].maximum(legs[rights])
        self._results = legs[len(graph.inputs) :]
        self.set_sliced([columns[mode] for mode in tree.sliced])

    def set_sliced(self, columns: list[int]) -> None:
        self.sliced = columns
        log2_kept = self.log2_sizes.copy()
        log2_kept[columns] = 0.0
        self.log2_work, self.log2_results = self._operands @ log2_kept, self._results @ log2_kept

    def _sum_over_operands(self, weights: np.ndarray) -> np.ndarray:
        return weights @ self._operands

    def _sum_over_results(self, weights: np.ndarray) -> np.ndarray:
        return weights @ self._results


def incidence(rows: Sequence[Sequence[int]], columns: int) -> scipy.sparse.csr_array:
    """Returns the matrix that has a 1 in each of the columns that each row lists."""
    starts = np.cumsum([0, *map(len, rows)])
    indices = np.array([column for row in rows for column in row], np.int64)
    return scipy.sparse.csr_array((np.ones(len(indices)), indices, starts), shape=(len(rows), columns))
