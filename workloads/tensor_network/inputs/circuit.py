"""Quantum circuits, and the network of their amplitudes."""

import itertools
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from workloads.tensor_network.inputs.bitstrings import OPEN, read_bits
from workloads.tensor_network.network import Network, from_tensors

MAX_QUBITS = 100_000
BITS_MEANING = "one for each qubit, with qubit 0 leftmost"

_BASIS = np.eye(2, dtype=complex)


@dataclass(frozen=True, eq=False)
class Gate:
    """A matrix on some qubits. The first is the most significant bit of its rows and columns; none makes it a phase."""

    qubits: tuple[int, ...]
    matrix: np.ndarray

    @property
    def cleaned_matrix(self) -> np.ndarray:
        """The matrix with exact zeros, which simplification looks for: cos(π/2) is not 0 in floating point."""
        return np.where(np.abs(self.matrix) < 3e-16, 0j, self.matrix)


@dataclass(frozen=True, eq=False)
class Circuit:
    """The number of qubits, and the gates in the order in which they act."""

    qubits: int
    gates: Sequence[Gate]


class Wires:
    """Builds the network of gates on some qubits, which start in |0⟩.

    A diagonal gate keeps its qubits' indices, which then join more than two tensors. Any other gate starts new ones.
    """

    def __init__(self, qubits: Iterable[int]) -> None:
        self._latest = {qubit: index for index, qubit in enumerate(qubits)}
        self._new_indices = itertools.count(len(self._latest))
        self.tensors: list[tuple[tuple[Hashable, ...], np.ndarray]] = [((i,), _BASIS[0]) for i in self._latest.values()]

    def apply(self, gate: Gate) -> None:
        """Adds a gate."""
        matrix, before = gate.cleaned_matrix, tuple(self._latest[qubit] for qubit in gate.qubits)
        if np.count_nonzero(matrix) == np.count_nonzero(matrix.diagonal()):
            self.tensors.append((before, matrix.diagonal().reshape((2,) * len(before))))
            return
        after = tuple(next(self._new_indices) for _ in gate.qubits)
        self._latest.update(zip(gate.qubits, after, strict=True))
        self.tensors.append((after + before, matrix.reshape((2, 2) * len(before))))

    def apply_one_of(self, matrices: np.ndarray, qubit: int, selector: Hashable) -> None:
        """Adds the one of several 2 × 2 `matrices` that the index `selector` chooses."""
        before, self._latest[qubit] = self._latest[qubit], next(self._new_indices)
        self.tensors.append(((selector, self._latest[qubit], before), matrices))

    def closed(self, bits: Sequence[int]) -> Network:
        """Returns the network in which the qubits end in `bits`. Those that are OPEN are its output."""
        ends = list(zip(self._latest.values(), bits, strict=True))
        fixed = [((index,), _BASIS[bit]) for index, bit in ends if bit != OPEN]
        return from_tensors([*self.tensors, *fixed], output=[index for index, bit in ends if bit == OPEN])


def amplitude_network(circuit: Circuit, bitstring: str | None = None) -> Network:
    """Returns the network of the amplitude ⟨bitstring|U|0…0⟩, with an open index for each `*` in turn.

    Args:
        circuit: The unitary U.
        bitstring: One bit for each qubit, with qubit 0 leftmost. None means all zeros.

    Raises:
        BadInput: `bitstring` is not that.
    """
    bits, wires = read_bits(bitstring, circuit.qubits, BITS_MEANING), Wires(range(circuit.qubits))
    for gate in circuit.gates:
        wires.apply(gate)
    return wires.closed(bits)


def lattice_bonds(rows: int, columns: int) -> list[list[tuple[int, int]]]:
    """Returns a square lattice's bonds in four sets of disjoint ones. Sites are numbered row by row."""
    sets: list[list[tuple[int, int]]] = [[], [], [], []]
    for row, column in itertools.product(range(rows), range(columns)):
        site, parity = row * columns + column, (row + column) % 2
        if column + 1 < columns:
            sets[parity].append((site, site + 1))
        if row + 1 < rows:
            sets[2 + parity].append((site, site + columns))
    return sets
