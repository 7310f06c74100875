"""Quantum circuits, and the network of one amplitude."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from workloads.errors import BadInput
from workloads.tensor_network.network import Network, from_tensors

MAX_QUBITS = 100_000


@dataclass(frozen=True, eq=False)
class Gate:
    """A matrix on some qubits. The first is the most significant bit of its rows and columns; none makes it a phase."""

    qubits: tuple[int, ...]
    matrix: np.ndarray


@dataclass(frozen=True, eq=False)
class Circuit:
    """The number of qubits, and the gates in the order in which they act."""

    qubits: int
    gates: Sequence[Gate]


def read_bits(bitstring: str | None, length: int, meaning: str) -> list[int]:
    """Reads the `bitstring` key of a problem.

    Args:
        bitstring: Zeros and ones, which spaces and underscores may group. None means all zeros.
        length: How many bits it must have.
        meaning: What the bits stand for, for the message about a wrong length.

    Returns:
        The bits, from left to right.

    Raises:
        BadInput: It has other characters, or another length.
    """
    bits = "0" * length if bitstring is None else "".join(bitstring.replace("_", " ").split())
    if stray := set(bits) - {"0", "1"}:
        raise BadInput(f"bitstring holds {min(stray)!r}; write only 0 and 1")
    if len(bits) != length:
        raise BadInput(f"bitstring has {len(bits)} bits, and needs {length}: {meaning}")
    return [int(bit) for bit in bits]


def amplitude_network(circuit: Circuit, bitstring: str | None = None) -> Network:
    """Returns the closed network of the amplitude ⟨bitstring|U|0…0⟩.

    A diagonal gate keeps its qubits' indices, which then join more than two tensors. Any other gate starts new ones.

    Args:
        circuit: The unitary U.
        bitstring: One bit for each qubit, with qubit 0 leftmost. None means all zeros.

    Raises:
        BadInput: `bitstring` is not that.
    """
    bits = read_bits(bitstring, circuit.qubits, "one for each qubit, with qubit 0 leftmost")
    basis = np.eye(2, dtype=complex)
    wires = list(range(circuit.qubits))  # each qubit's latest index
    new_indices = itertools.count(circuit.qubits)
    tensors: list[tuple[tuple[int, ...], np.ndarray]] = [((wire,), basis[0]) for wire in wires]
    for gate in circuit.gates:
        # cos(π/2) is not 0 in floating point, and simplification looks for exact zeros.
        matrix = np.where(np.abs(gate.matrix) < 3e-16, 0j, gate.matrix)
        before = tuple(wires[qubit] for qubit in gate.qubits)
        if np.count_nonzero(matrix) == np.count_nonzero(matrix.diagonal()):
            tensors.append((before, matrix.diagonal().reshape((2,) * len(before))))
            continue
        for qubit in gate.qubits:
            wires[qubit] = next(new_indices)
        after = tuple(wires[qubit] for qubit in gate.qubits)
        tensors.append((after + before, matrix.reshape((2, 2) * len(before))))
    return from_tensors(tensors + [((wire,), basis[bit]) for wire, bit in zip(wires, bits, strict=True)])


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
