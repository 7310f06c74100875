"""A tree in the form that can be annealed, reconfigured and sliced."""

import copy
import math
from collections import defaultdict

import numpy as np

from workloads.tensor_network.paths import moves
from workloads.tensor_network.paths.tree import Tree


class WorkingTree:
    """Every method is deterministic: its result depends on its arguments and on no clock."""

    def __init__(self, tree: Tree) -> None:
        self.graph = graph = tree.graph
        by_size = defaultdict(list)
        for mode, size in enumerate(graph.sizes):
            by_size[size].append(mode)
        self.modes: list[int] = []  # at each bit; -1 pads a word
        for modes in by_size.values():
            self.modes += modes + [-1] * (-len(modes) % 64)
        bits = {mode: bit for bit, mode in enumerate(self.modes)}
        self.weights = np.log2([float(graph.sizes[mode]) for mode in self.modes[::64]])
        self.children = np.array([(-1, -1)] * len(graph.inputs) + list(tree.pairs), np.int64)
        words = b"".join(
            sum(1 << bits[mode] for mode in modes).to_bytes(len(self.modes) // 8, "little")
            for modes in Tree(graph, tree.pairs).legs
        )
        self.legs = np.frombuffer(words, np.int64).reshape(len(self.children), len(self.weights)).copy()
        self.involved, self.results = np.zeros((2, len(self.children)))
        self.steps = slice(len(graph.inputs), None)
        self.set_sliced([bits[mode] for mode in tree.sliced])

    def copy(self) -> "WorkingTree":
        twin = copy.copy(self)
        twin.children, twin.legs = self.children.copy(), self.legs.copy()
        twin.involved, twin.results = self.involved.copy(), self.results.copy()
        return twin

    def set_sliced(self, bits: list[int]) -> None:
        self.sliced = bits
        kept = np.ones(len(self.modes), bool)
        kept[bits] = False
        self.kept = np.packbits(kept, bitorder="little").view(np.int64)
        moves.measure(*self._arrays)

    @property
    def _arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        return self.children, self.legs, self.kept, self.weights, self.involved, self.results

    @property
    def _log2_costs(self) -> np.ndarray:
        return np.logaddexp2(self.involved[self.steps], self.results[self.steps] + math.log2(moves.WRITE_COST))

    @property
    def log2_cost(self) -> float:
        """Of all slices: multiply-adds, with memory traffic counted as more of them."""
        return float(np.logaddexp2.reduce(self._log2_costs) + sum(self.weights[bit // 64] for bit in self.sliced))

    @property
    def width(self) -> float:
        return float(self.results[self.steps].max()) - 1e-9

    def anneal(self, sweeps: int, heat: float, seed: int, width: float = math.inf) -> None:
        """Cools from `heat`, and ends by reconfiguring the costliest steps."""
        warm = sweeps * 7 // 8  # the tree takes its shape here, and only settles afterwards
        heats = 1 / np.concatenate([np.linspace(1 / heat, 12, warm), np.linspace(12, 30, sweeps - warm)])
        moves.anneal(*self._arrays, float(width), heats, seed)
        costliest = self.steps.start + np.argsort(-self._log2_costs, kind="stable")[: sweeps // 8]
        moves.reconfigure(*self._arrays, float(width), costliest)

    def slice_to(self, width: float, barred: int = -1, fixed: int = 0) -> None:
        """Slices until no result is wider than `width`, then takes back needless modes after the first `fixed`."""
        self._slice_more(width, barred)
        for bit in self.sliced[fixed:][::-1]:
            before = self.sliced
            self.set_sliced([other for other in before if other != bit])
            if self.width > width:
                self.set_sliced(before)

    def _slice_more(self, width: float, barred: int = -1) -> None:
        """Each time takes the mode that repeats the least work for the excess that it removes."""
        while self.width > width:
            costs = np.exp2(self._log2_costs - self._log2_costs.max())
            costly = self.steps.start + np.flatnonzero(costs > 1e-6)
            wide = self.steps.start + np.flatnonzero(self.results[self.steps] - 1e-9 > width)
            left, right = self.children[costly].T
            share = costs[costly - self.steps.start] @ self._bits(self.legs[left] | self.legs[right]) / costs.sum()
            excess = np.exp2(self.results[wide] - self.results.max())
            relief = excess @ self._bits(self.legs[wide]) / excess.sum()
            doublings = np.repeat(self.weights, 64)
            growth = np.log2(share + (1 - share).clip(0) * np.exp2(doublings)) + 0.01 * doublings
            with np.errstate(divide="ignore"):
                price = growth / (relief * np.minimum(doublings, max(self.width - width, 1)))
            if barred >= 0:
                price[barred] *= 1e9
            self.set_sliced([*self.sliced, int(price.round(9).argmin())])

    def _bits(self, words: np.ndarray) -> np.ndarray:
        return np.unpackbits((words & self.kept).view(np.uint8), axis=1, bitorder="little")

    def tree(self) -> Tree:
        leaves, children = self.steps.start, self.children.tolist()
        downwards, waiting = [], [len(children) - 1]
        while waiting:
            if (node := waiting.pop()) >= leaves:
                downwards.append(node)
                waiting += children[node]
        numbers = {node: number for number, node in enumerate([*range(leaves), *downwards[::-1]])}
        pairs = tuple((numbers[children[node][0]], numbers[children[node][1]]) for node in downwards[::-1])
        return Tree(self.graph, pairs, tuple(self.modes[bit] for bit in self.sliced))
