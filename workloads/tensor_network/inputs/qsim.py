"""qsim's circuit files and gates, global phases included, and Sycamore-like random circuits."""

import cmath
import inspect
import math
import random
from collections.abc import Callable
from pathlib import Path

import numpy as np

from workloads.errors import BadInput, suggest
from workloads.support.user_input import read_text
from workloads.tensor_network.inputs.circuit import MAX_QUBITS, Circuit, Gate, lattice_bonds
from workloads.tensor_network.network import MAX_TENSORS


def _rxy(axis: float, angle: float) -> np.ndarray:
    cos, sin = math.cos(angle / 2), math.sin(angle / 2)
    return np.array([[cos, -1j * sin * cmath.exp(-1j * axis)], [-1j * sin * cmath.exp(1j * axis), cos]])


def _fsim(theta: float, phi: float) -> np.ndarray:
    cos, sin = math.cos(theta), -1j * math.sin(theta)
    return np.array([[1, 0, 0, 0], [0, cos, sin, 0], [0, sin, cos, 0], [0, 0, 0, cmath.exp(-1j * phi)]])


# name: (qubits, the matrix as a function of the angles)
GATES: dict[str, tuple[int, Callable[..., np.ndarray]]] = {
    "p": (0, lambda angle: np.array([[cmath.exp(1j * angle)]])),
    "id1": (1, lambda: np.eye(2)),
    "h": (1, lambda: np.array([[1, 1], [1, -1]]) / math.sqrt(2)),
    "s": (1, lambda: np.diag([1, 1j])),
    "t": (1, lambda: np.diag([1, cmath.exp(0.25j * math.pi)])),
    "x": (1, lambda: np.array([[0, 1], [1, 0]])),
    "y": (1, lambda: np.array([[0, -1j], [1j, 0]])),
    "z": (1, lambda: np.diag([1, -1])),
    "x_1_2": (1, lambda: np.array([[1 + 1j, 1 - 1j], [1 - 1j, 1 + 1j]]) / 2),
    "y_1_2": (1, lambda: np.array([[1 + 1j, -1 - 1j], [1 + 1j, 1 + 1j]]) / 2),
    "hz_1_2": (1, lambda: np.array([[1 + 1j, -1j * math.sqrt(2)], [math.sqrt(2), 1 + 1j]]) / 2),
    "rx": (1, lambda angle: _rxy(0, angle)),
    "ry": (1, lambda angle: _rxy(math.pi / 2, angle)),
    "rz": (1, lambda angle: np.diag([cmath.exp(-0.5j * angle), cmath.exp(0.5j * angle)])),
    "rxy": (1, _rxy),
    "id2": (2, lambda: np.eye(4)),
    "cz": (2, lambda: np.diag([1, 1, 1, -1])),
    "cnot": (2, lambda: np.eye(4)[[0, 1, 3, 2]]),
    "cx": (2, lambda: np.eye(4)[[0, 1, 3, 2]]),
    "sw": (2, lambda: np.eye(4)[[0, 2, 1, 3]]),
    "is": (2, lambda: _fsim(-math.pi / 2, 0)),
    "fs": (2, _fsim),
    "cp": (2, lambda angle: _fsim(0, angle)),
}
_ANGLES = {name: len(inspect.signature(matrix).parameters) for name, (_, matrix) in GATES.items()}


def read_qsim(path: Path) -> Circuit:
    """Reads a qsim or GRCS circuit. Raises BadInput, with the line, for one that is damaged or measures early."""
    split_lines = (line.partition("#")[0].lower().split() for line in read_text(path).split("\n"))
    lines = [(number, words) for number, words in enumerate(split_lines, 1) if words]
    if not lines or len(lines[0][1]) != 1 or not 0 < _whole_number(lines[0][1][0]) <= MAX_QUBITS:
        where = f"{path} line {lines[0][0] if lines else 1}"
        raise BadInput(f"{where}: a qsim file starts with its number of qubits, from 1 to {MAX_QUBITS:,}")
    if len(lines) > MAX_TENSORS:
        raise BadInput(f"{path} has {len(lines) - 1:,} gates, and the limit is {MAX_TENSORS:,}")
    qubits = int(lines[0][1][0])
    gates = []
    measured: dict[int, int] = {}
    times = [0] * qubits
    for number, words in lines[1:]:
        try:
            time = _whole_number(words[0])
            if len(words) < 3 or time < 0:
                raise BadInput("expected a time, a gate and its qubits; is the file cut short?")
            if words[1] == "m":
                measured |= dict.fromkeys(_qubits(words[2:], qubits), number)
                continue
            gate = _gate(words[1], words[2:], qubits)
            for qubit in gate.qubits:
                if qubit in measured:
                    raise BadInput(f"qubit {qubit} was measured on line {measured[qubit]}; measure only at the end")
                if time < times[qubit]:
                    raise BadInput(f"time {time} comes after time {times[qubit]} on qubit {qubit}; sort the gates")
                times[qubit] = time
            gates.append(gate)
        except BadInput as error:
            raise BadInput(f"{path} line {number}: {error}") from None
    return Circuit(qubits, gates)


def _whole_number(word: str) -> int:
    """Returns the number that `word` spells, or -1."""
    return int(word) if word.isdecimal() and len(word) < 19 else -1


def _qubits(words: list[str], qubits: int) -> tuple[int, ...]:
    numbers = tuple(map(_whole_number, words))
    if not all(0 <= number < qubits for number in numbers) or len(set(numbers)) < len(numbers):
        raise BadInput(f"{' '.join(words)!r} should be distinct qubits from 0 to {qubits - 1}")
    return numbers


def _gate(name: str, words: list[str], qubits: int) -> Gate:
    controls: list[str] = []
    if name == "c":
        controls = words[: next((at for at, word in enumerate(words) if _whole_number(word) < 0), len(words) - 1)]
        name, *words = words[len(controls) :]
    if name not in GATES:
        raise BadInput(f"unknown gate {name!r}; {suggest(name, GATES)}")
    if len(controls) > 6:
        raise BadInput(f"the gate has {len(controls)} controls, and the limit is 6")
    targets, matrix = GATES[name]
    if len(words) != targets + _ANGLES[name]:
        raise BadInput(f"{name} takes {targets} qubit(s) and {_ANGLES[name]} angle(s); is the file cut short?")
    try:
        angles = [float(word) for word in words[targets:]]
    except ValueError:
        angles = [math.nan]
    if not all(map(math.isfinite, angles)):
        raise BadInput(f"{' '.join(words[targets:])!r} should be angles in radians, such as 1.57")
    whole = np.eye(2 ** (len(controls) + targets), dtype=complex)
    whole[-(2**targets) :, -(2**targets) :] = matrix(*angles)
    return Gate(_qubits(controls + words[:targets], qubits), whole)


def sycamore_like(rows: int, columns: int, cycles: int, seed: int) -> Circuit:
    """Returns a random circuit on a grid, in the manner of the Sycamore experiment.

    Random √X, √Y and √W, never the same twice running, stand between layers of fSim(π/2, π/6) in the order ABCDCDAB.
    """
    rng = random.Random(seed)
    bonds = lattice_bonds(rows, columns)
    roots = [GATES[name][1]() for name in ("x_1_2", "y_1_2", "hz_1_2")]
    choices = [rng.randrange(3) for _ in range(rows * columns)]
    gates = []
    for cycle in range(cycles + 1):
        choices = [(choice + rng.randrange(1, 3)) % 3 for choice in choices]
        gates += [Gate((qubit,), roots[choice]) for qubit, choice in enumerate(choices)]
        if cycle < cycles:
            gates += [Gate(bond, _fsim(math.pi / 2, math.pi / 6)) for bond in bonds[int("01232301"[cycle % 8])]]
    return Circuit(rows * columns, gates)
