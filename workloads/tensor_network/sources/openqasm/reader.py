"""OpenQASM 2, as Qiskit reads it with its legacy gates."""

import bisect
import cmath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from workloads.errors import BadInput, require_extra
from workloads.support.user_input import read_text
from workloads.tensor_network.network import MAX_TENSORS
from workloads.tensor_network.sources.circuit import MAX_QUBITS, Circuit, Gate

_MAX_NESTING = 200
_WIDEST_MATRIX = 5  # qubits


class _Refused(BadInput):
    """The circuit's instruction number `position` has no place in an amplitude."""

    def __init__(self, message: str, position: int) -> None:
        super().__init__(message)
        self.position = position


def read_qasm(path: Path) -> Circuit:
    require_extra("tensor-network", "qiskit")
    from qiskit.qasm2 import QASM2ParseError

    text = re.sub(r"//.*", "", read_text(path))
    declared = sum(float(size) for size in re.findall(r"\b[qc]reg\s+\w+\s*\[\s*(\d+)", text))
    if declared > 2 * MAX_QUBITS:
        raise BadInput(f"{path} declares {declared:,.0f} bits and qubits, and the limit is {2 * MAX_QUBITS:,}")
    try:
        parsed = _parse(text, path)
    except QASM2ParseError as error:
        found = re.match(r"<input>:(\d+),\d+: (.*)", error.message, re.DOTALL)
        raise BadInput(f"{path} line {found[1]}: {found[2]}" if found else f"{path}: {error.message}") from None
    except RecursionError:
        raise BadInput(f"{path} has an expression nested too deeply; simplify it") from None
    if not parsed.num_qubits:
        raise BadInput(f"{path} declares no qubits; is the file cut short?")
    try:
        return Circuit(parsed.num_qubits, _gates(parsed))
    except _Refused as refused:
        raise BadInput(f"{path} line {_line_of(refused.position, text, path)}: {refused}") from None


def _parse(text: str, path: Path) -> Any:
    from qiskit import qasm2

    return qasm2.loads(
        text,
        include_path=(path.parent,),
        custom_instructions=qasm2.LEGACY_CUSTOM_INSTRUCTIONS,
        custom_classical=qasm2.LEGACY_CUSTOM_CLASSICAL,
    )


def _line_of(position: int, text: str, path: Path) -> int:
    """Qiskit keeps no line numbers, so this looks for the shortest start of the file that holds the instruction."""
    ends = [found.end() for found in re.finditer(r"\{[^}]*\}|;", text)]
    statement = bisect.bisect_right(ends, position, key=lambda end: len(_parse(text[:end], path).data))
    return text.count("\n", 0, ends[statement]) + 1


def _gates(parsed: Any) -> list[Gate]:
    numbers = {qubit: number for number, qubit in enumerate(parsed.qubits)}
    measured: dict[int, int] = {}
    gates: list[Gate] = []
    for position, instruction in enumerate(parsed.data):
        name, qubits = instruction.name, tuple(numbers[qubit] for qubit in instruction.qubits)
        if name in ("reset", "if_else") or getattr(instruction.operation, "condition", None):
            word = "reset" if name == "reset" else "if"
            raise _Refused(f"`{word}` is not unitary, so the circuit has no amplitude; remove it", position)
        if name == "measure":
            measured.setdefault(qubits[0], position)
        elif name != "barrier":
            if early := measured.keys() & qubits:
                message = f"qubit {min(early)} is measured here and used again; measure only at the end of the circuit"
                raise _Refused(message, measured[min(early)])
            for gate in _expand(instruction.operation, qubits, position, 0):
                gates.append(gate)
                if len(gates) > MAX_TENSORS:
                    raise _Refused(f"the circuit passes the limit of {MAX_TENSORS:,} gates", position)
    return gates


def _expand(operation: Any, qubits: tuple[int, ...], position: int, depth: int) -> Iterator[Gate]:
    if operation.name in ("barrier", "delay"):
        return
    if depth > _MAX_NESTING:
        raise _Refused(f"gates are defined more than {_MAX_NESTING} deep", position)
    if not all(cmath.isfinite(float(angle)) for angle in operation.params):
        raise _Refused(f"{operation.name} has an angle that is not finite", position)
    built_in = operation.base_class.__module__.startswith("qiskit.circuit.library")
    if built_in and len(qubits) <= _WIDEST_MATRIX and hasattr(operation, "__array__"):
        yield Gate(qubits[::-1], operation.to_matrix())  # Qiskit's first qubit is the least significant
        return
    try:
        body = operation.definition
    except (ArithmeticError, ValueError) as error:
        raise _Refused(f"an angle inside {operation.name} cannot be worked out: {error}", position) from None
    if body is None:
        raise _Refused(f"the gate {operation.name!r} is opaque, so its matrix is unknown; define it", position)
    if body.global_phase:
        yield Gate((), np.array([[cmath.exp(1j * float(body.global_phase))]]))
    numbers = dict(zip(body.qubits, qubits, strict=True))
    for inner in body.data:
        yield from _expand(inner.operation, tuple(numbers[qubit] for qubit in inner.qubits), position, depth + 1)
