"""A tree whose tensors' modes are bit sets, so that it can be annealed, reconfigured and sliced quickly."""

import copy
import math

import numpy as np

from workloads.tensor_network.paths import moves
from workloads.tensor_network.paths.greedy_slicing import SliceableTree, modes_by_size
from workloads.tensor_network.paths.tree import Tree

_WORD_BITS = 64
_SETTLING_BETAS = (12, 30)  # the inverse temperatures over which the last eighth of the sweeps cools
_SWEEPS_PER_RECONFIGURATION = 8


class BitsetTree(SliceableTree):
    """Every tensor has a bit for every mode of the graph, so memory grows with their product.

    Every method is deterministic: its result depends on its arguments and on no clock. `moves` describes the arrays.

    Attributes:
        graph: The network's shape.
        words: The 64-bit words of one tensor's bit set.
    """

    def __init__(self, tree: Tree) -> None:
        self.graph = graph = tree.graph
        self.modes = []
        for group in modes_by_size(graph):
            self.modes += group + [-1] * (-len(group) % _WORD_BITS)
        self.words = len(self.modes) // _WORD_BITS
        self._word_log2_sizes = np.log2([float(graph.sizes[mode]) for mode in self.modes[::_WORD_BITS]])
        self.log2_sizes = np.repeat(self._word_log2_sizes, _WORD_BITS)
        self._children = np.array([(-1, -1)] * len(graph.inputs) + list(tree.pairs), np.int64)
        bits = {mode: bit for bit, mode in enumerate(self.modes)}
        self._legs = np.zeros((len(self._children), self.words), np.int64)
        for tensor, term in [*enumerate(graph.inputs), (-1, graph.output)]:
            bit_set = sum(1 << bits[mode] for mode in term)
            self._legs[tensor] = np.frombuffer(bit_set.to_bytes(8 * self.words, "little"), np.int64)
        moves.fill_legs(self._children, self._legs)
        self._work, self._results = np.zeros((2, len(self._children)))
        self.set_sliced([bits[mode] for mode in tree.sliced])

    @property
    def log2_work(self) -> np.ndarray:  # type: ignore[override]
        return self._work[len(self.graph.inputs) :]

    @property
    def log2_results(self) -> np.ndarray:  # type: ignore[override]
        return self._results[len(self.graph.inputs) :]

    def copy(self) -> "BitsetTree":
        """Returns a tree that can change without changing this one."""
        twin = copy.copy(self)
        twin._children, twin._legs = self._children.copy(), self._legs.copy()
        twin._work, twin._results = self._work.copy(), self._results.copy()
        return twin

    def set_sliced(self, columns: list[int]) -> None:
        self.sliced = columns
        is_kept = np.ones(len(self.modes), bool)
        is_kept[columns] = False
        self._kept = np.packbits(is_kept, bitorder="little").view(np.int64)
        moves.measure(*self._arrays)

    def anneal(self, sweeps: int, temperature: float, seed: int, width: float = math.inf) -> None:
        """Improves the tree by simulated annealing, and then by subtree reconfiguration of its costliest steps.

        Args:
            sweeps: How often a rotation is tried under every step.
            temperature: The first sweep's. The inverse temperature then rises linearly.
            seed: Of the random moves.
            width: Results whose log₂ elements exceed it are penalised.
        """
        shaping_sweeps = sweeps * 7 // 8  # The tree takes its shape here, and only settles afterwards.
        shaping = np.linspace(1 / temperature, _SETTLING_BETAS[0], shaping_sweeps)
        settling = np.linspace(*_SETTLING_BETAS, sweeps - shaping_sweeps)
        moves.anneal(*self._arrays, float(width), 1 / np.concatenate([shaping, settling]), seed)
        costliest = np.argsort(-self.log2_step_costs, kind="stable")[: sweeps // _SWEEPS_PER_RECONFIGURATION]
        moves.reconfigure(*self._arrays, float(width), len(self.graph.inputs) + costliest)

    def tree(self) -> Tree:
        """Returns the tree as it stands, with its steps in depth-first order."""
        leaves, children = len(self.graph.inputs), self._children.tolist()
        from_root, waiting = [], [len(children) - 1]
        while waiting:
            node = waiting.pop()
            if node >= leaves:
                from_root.append(node)
                waiting += children[node]
        steps = from_root[::-1]
        numbers = {node: number for number, node in enumerate([*range(leaves), *steps])}
        pairs = tuple((numbers[children[node][0]], numbers[children[node][1]]) for node in steps)
        return Tree(self.graph, pairs, self.sliced_modes)

    @property
    def _arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        return self._children, self._legs, self._kept, self._word_log2_sizes, self._work, self._results

    def _sum_over_operands(self, weights: np.ndarray) -> np.ndarray:
        steps = np.flatnonzero(weights)
        lefts, rights = self._children[len(self.graph.inputs) + steps].T
        return moves.sum_by_bit(self._legs[lefts] | self._legs[rights], weights[steps])

    def _sum_over_results(self, weights: np.ndarray) -> np.ndarray:
        return moves.sum_by_bit(self._legs[len(self.graph.inputs) :], weights)
