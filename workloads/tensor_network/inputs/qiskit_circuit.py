"""A Qiskit circuit as a unitary one, with the matrices and global phases of Qiskit's state vector."""

import cmath
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from workloads.errors import BadInput
from workloads.tensor_network.inputs.circuit import MAX_QUBITS, Circuit, Gate
from workloads.tensor_network.network import MAX_TENSORS

_WHOLE_QUBITS = 4  # a wider gate is replaced by its definition
_MOST_MATRIX_QUBITS = 12  # of a gate that has no exact definition
_UNITARY_TOLERANCE = 1e-4  # admits a matrix that was made in single precision


def is_qiskit_circuit(source: Any) -> bool:
    """Says whether `source` is a `QuantumCircuit`, which it can be only if the caller has loaded Qiskit."""
    qiskit = sys.modules.get("qiskit.circuit")
    return qiskit is not None and isinstance(source, qiskit.QuantumCircuit)


def from_qiskit(circuit: Any) -> Circuit:
    """Returns the gates of a `QuantumCircuit`, whose qubits keep their numbers.

    Barriers, delays, resets of fresh qubits and final measurements are left out.

    Raises:
        BadInput: It has unbound parameters, is not unitary, has an opaque gate, or passes a limit.
    """
    if circuit.num_parameters:
        names = ", ".join(parameter.name for parameter in list(circuit.parameters)[:3])
        raise BadInput(f"the circuit has unbound parameters, such as {names}; bind them with assign_parameters")
    if not 0 < circuit.num_qubits <= MAX_QUBITS:
        raise BadInput(f"the circuit has {circuit.num_qubits:,} qubits; give 1 to {MAX_QUBITS:,}")
    reader = _Reader()
    reader.read(circuit, range(circuit.num_qubits))
    return Circuit(circuit.num_qubits, reader.gates)


class _Reader:
    def __init__(self) -> None:
        self.gates: list[Gate] = []
        self._used: set[int] = set()
        self._measured: set[int] = set()

    def read(self, circuit: Any, qubits: Sequence[int]) -> None:
        """Adds a circuit or a gate's definition, whose qubits are these of the whole."""
        numbers = dict(zip(circuit.qubits, qubits, strict=True))
        if phase := float(circuit.global_phase):
            self.gates.append(Gate((), np.array([[cmath.exp(1j * phase)]])))
        for instruction in circuit.data:
            self._add(instruction.operation, tuple(numbers[qubit] for qubit in instruction.qubits))

    def _add(self, operation: Any, qubits: tuple[int, ...]) -> None:
        from qiskit import circuit

        name = operation.name
        if isinstance(operation, circuit.ControlFlowOp) or getattr(operation, "_condition", None):
            raise BadInput(f"the circuit has classical control ({name}), so it is not unitary; remove that")
        if isinstance(operation, circuit.Barrier | circuit.Delay | circuit.library.IGate):
            return
        if isinstance(operation, circuit.Measure):
            self._measured.update(qubits)
        elif isinstance(operation, circuit.Reset):
            if self._used.intersection(qubits):
                raise BadInput(f"qubit {qubits[0]} is reset after a gate, so the circuit is not unitary; remove that")
        elif (matrix := _matrix(operation)) is None:
            self.read(_definition(operation), qubits)
        elif measured := self._measured.intersection(qubits):
            raise BadInput(f"{name} acts on qubit {min(measured)} after its measurement; measure only at the end")
        elif len(self.gates) >= MAX_TENSORS:
            raise BadInput(f"the circuit has over {MAX_TENSORS:,} gates, which is the limit")
        elif not _is_unitary(matrix):
            raise BadInput(f"the matrix of {name} on qubits {list(qubits)} is not unitary; correct or remove that gate")
        else:
            self._used.update(qubits)
            self.gates.append(Gate(qubits[::-1], matrix))  # Qiskit's first qubit is the least significant


def _is_unitary(matrix: np.ndarray) -> bool:
    """Tries M†M on one vector, as in Freivalds' algorithm. Light cones rest on it, and Qiskit's check is optional."""
    probe = np.exp(1j * np.arange(len(matrix)) ** 2)
    return bool(abs((matrix @ probe).conj() @ matrix - probe.conj()).max() <= _UNITARY_TOLERANCE)


def _definition(operation: Any) -> Any:
    """Returns an operation's circuit. An evolution's own synthesis may sample its terms, even where they commute."""
    from qiskit.circuit.library import PauliEvolutionGate
    from qiskit.synthesis import LieTrotter

    return LieTrotter().synthesize(operation) if isinstance(operation, PauliEvolutionGate) else operation.definition


def _matrix(operation: Any) -> np.ndarray | None:
    """Returns an operation's matrix, or None where its definition is to be read. Raises BadInput if it has neither."""
    from qiskit.circuit.library import PauliEvolutionGate, UnitaryGate
    from qiskit.exceptions import QiskitError
    from qiskit.quantum_info import Operator

    is_evolution = isinstance(operation, PauliEvolutionGate)
    if is_evolution and _has_commuting_terms(operation):
        return None
    # The definition of an evolution is a Trotter approximation, and that of a unitary takes long to synthesise.
    needs_matrix = is_evolution or isinstance(operation, UnitaryGate)
    is_small = operation.num_qubits <= _WHOLE_QUBITS and hasattr(operation, "__array__")
    if not (needs_matrix or is_small) and getattr(operation, "definition", None) is not None:
        return None
    if operation.num_qubits > _MOST_MATRIX_QUBITS:
        raise BadInput(
            f"{operation.name} on {operation.num_qubits} qubits has no exact definition, and the limit for a matrix is "
            f"{_MOST_MATRIX_QUBITS} qubits; transpile the circuit into smaller gates"
        )
    try:
        return operation.to_matrix() if is_small else Operator(operation).data
    except QiskitError:
        raise BadInput(f"{operation.name} is opaque or not unitary, so it has no matrix; define or remove it") from None


def _has_commuting_terms(evolution: Any) -> bool:
    """Says whether a product formula is exact for this evolution."""
    operators = evolution.operator if isinstance(evolution.operator, list) else [evolution.operator]
    if not all(hasattr(operator, "paulis") for operator in operators):
        return False
    x, z = (np.concatenate([getattr(each.paulis, part) for each in operators]).astype(float) for part in "xz")
    return not any(((x @ its_z + z @ its_x) % 2).any() for its_x, its_z in zip(x, z, strict=True))
