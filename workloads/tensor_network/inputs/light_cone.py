"""The network of an expectation value ⟨0|U† O U|0⟩, without the gates that cancel against their inverses."""

import functools
from collections.abc import Sequence

import numpy as np

from workloads.tensor_network.inputs.circuit import Circuit, Gate, Wires
from workloads.tensor_network.inputs.observable import Observable, Paulis
from workloads.tensor_network.inputs.qsim import GATES
from workloads.tensor_network.network import Network, from_tensors

_TERM = "term"


class LightCones:
    """A circuit, prepared for finding the backward light cones of many observables."""

    def __init__(self, circuit: Circuit) -> None:
        # A global phase cancels too.
        self._gates = _with_diagonal_runs_fused([gate for gate in circuit.gates if gate.qubits])
        self._flipped = [_flipped_qubits(gate) for gate in self._gates]

    def network(self, observable: Observable) -> Network:
        """Returns the network of the expectation value. Several terms share the union of their cones."""
        cone, gates = self._cone(list(observable))
        if not cone:
            return from_tensors([((), sum(observable.values(), 0j))])
        wires = Wires(cone)
        for gate in reversed(gates):
            wires.apply(gate)
        letters = [dict(paulis) for paulis in observable]
        for qubit in sorted(set().union(*letters)):
            matrices = np.array([GATES[each.get(qubit, "id1")][1]() for each in letters], complex)
            if len(letters) == 1:
                wires.apply(Gate((qubit,), matrices[0]))
            else:
                wires.apply_one_of(matrices, qubit, _TERM)
        for gate in gates:
            wires.apply(Gate(gate.qubits, gate.matrix.conj().T))
        weights = np.array(list(observable.values()))
        wires.tensors.append(((_TERM,), weights) if len(letters) > 1 else ((), weights[0]))
        return wires.closed([0] * len(cone))

    def _cone(self, terms: Sequence[Paulis]) -> tuple[list[int], list[Gate]]:
        """Returns the qubits and the gates, last first, that the terms' values depend on.

        Going backwards, the observable spreads over the qubits of each gate that it meets. A gate commutes with it,
        and cancels, if on every qubit that they share both commute with Z. So a layer of diagonal gates widens the cone
        by one step, in whatever order its gates come.
        """
        reached = {qubit for paulis in terms for qubit, _ in paulis}
        flipped = {qubit for paulis in terms for qubit, name in paulis if name != "z"}
        gates = []
        for gate, its_flipped in zip(reversed(self._gates), reversed(self._flipped), strict=True):
            if not (flipped.isdisjoint(gate.qubits) and reached.isdisjoint(its_flipped)):
                gates.append(gate)
                reached.update(gate.qubits)
                flipped.update(its_flipped)
        return sorted(reached), gates


def _flipped_qubits(gate: Gate) -> tuple[int, ...]:
    """Returns the qubits on which a gate does not commute with Z, which leaves out its controls."""
    rows, columns = np.nonzero(gate.cleaned_matrix)
    changed = int(np.bitwise_or.reduce(rows ^ columns))
    return tuple(qubit for place, qubit in enumerate(reversed(gate.qubits)) if changed >> place & 1)


def _with_diagonal_runs_fused(gates: Sequence[Gate]) -> list[Gate]:
    """Replaces two gates on one pair, with the one-qubit gates between them, by their product where that is diagonal.

    Compilers write a ZZ rotation as CX, RZ and CX, which do not commute one by one as their product does.
    """
    kept: dict[int, Gate] = {}
    runs: dict[int, list[int]] = {}  # for each qubit: its last two-qubit gate, and its one-qubit gates since
    for position, gate in enumerate(gates):
        kept[position] = gate
        if len(gate.qubits) == 1:
            runs.get(gate.qubits[0], []).append(position)
            continue
        earlier = [runs.pop(qubit, None) for qubit in gate.qubits]
        if len(gate.qubits) > 2:
            continue
        if earlier[0] and earlier[1] and earlier[0][0] == earlier[1][0]:
            run = sorted({*earlier[0], *earlier[1]})
            matrices = [_on_pair(kept[each], gate.qubits) for each in run]
            product = Gate(gate.qubits, functools.reduce(np.matmul, reversed(matrices), gate.matrix))
            if not _flipped_qubits(product):
                kept[position] = product
                for each in run:
                    del kept[each]
        runs |= {qubit: [position] for qubit in gate.qubits}
    return list(kept.values())


def _on_pair(gate: Gate, pair: tuple[int, ...]) -> np.ndarray:
    """Returns the 4 × 4 matrix of a gate on one or both of the qubits in `pair`."""
    if len(gate.qubits) == 1:
        return np.kron(gate.matrix, np.eye(2)) if gate.qubits[0] == pair[0] else np.kron(np.eye(2), gate.matrix)
    return gate.matrix if gate.qubits == pair else gate.matrix[np.ix_([0, 2, 1, 3], [0, 2, 1, 3])]
