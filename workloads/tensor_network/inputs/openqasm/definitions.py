"""Gate definitions and modifiers: how large a call is, and the gates that it expands to."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import openqasm
import scipy.linalg
from openqasm import ast

from workloads.errors import BadInput
from workloads.tensor_network.inputs.circuit import Gate
from workloads.tensor_network.inputs.openqasm.expressions import Scope
from workloads.tensor_network.inputs.openqasm.standard_gates import StandardGate

MAX_NESTING = 200
MAX_CONTROLLED_QUBITS = 8  # of a gate with its controls, which becomes one dense matrix


@dataclass(frozen=True, slots=True)
class Size:
    """What a call or a definition expands to. It is known without expanding anything.

    Attributes:
        gates: The matrices that result.
        statements: The calls and barriers that are visited on the way, whether or not they leave a matrix.
        depth: The deepest nesting of definitions.
        is_idle: Whether it does nothing but wait.
    """

    gates: int = 0
    statements: int = 0
    depth: int = 0
    is_idle: bool = True

    def __add__(self, other: "Size") -> "Size":
        depth, is_idle = max(self.depth, other.depth), self.is_idle and other.is_idle
        return Size(self.gates + other.gates, self.statements + other.statements, depth, is_idle)


@dataclass(frozen=True, eq=False)
class Definition:
    """A file's own gate.

    Attributes:
        parameters: The names of its angles.
        qubits: The number of its operands.
        body: Each call with the positions of its operands among the gate's. It is None for an opaque gate.
        size: Of the body.
        scope: The constants that the body may use.
        resets: The positions of the operands that it resets first, which no gate may have acted on.
        unused: The positions of the angles that the body never reads.
    """

    parameters: tuple[str, ...]
    qubits: int
    body: "Sequence[tuple[GateUse, tuple[int, ...]]] | None"
    size: Size
    scope: Scope
    resets: frozenset[int] = frozenset()
    unused: frozenset[int] = frozenset()

    @property
    def angles(self) -> int:
        """The number of its parameters."""
        return len(self.parameters)


@dataclass(frozen=True, slots=True)
class Modifier:
    """`inv`, `pow`, `ctrl` or `negctrl`.

    Attributes:
        kind: Which of them.
        count: The control qubits, or the whole power of a file's own gate.
        exponent: The power of a standard gate, which may be any expression.
    """

    kind: ast.GateModifierKind
    count: int = 1
    exponent: ast.Expression | None = None

    @property
    def controls(self) -> int:
        """The operands that it takes for itself."""
        return self.count if self.kind.value in ("ctrl", "negctrl") else 0


@dataclass(frozen=True, eq=False, slots=True)
class GateUse:
    """A gate with its modifiers, outermost first, and the expressions of its angles."""

    name: str
    gate: StandardGate | Definition
    modifiers: tuple[Modifier, ...]
    angles: Sequence[ast.Expression]

    @property
    def qubits(self) -> int:
        """The number of its operands: the controls, and then the gate's own."""
        return self.gate.qubits + sum(modifier.controls for modifier in self.modifiers)

    @property
    def size(self) -> Size:
        """What one application expands to."""
        if isinstance(self.gate, StandardGate):
            return Size(int(self.gate.matrix is not None), 1, 0, self.gate.is_idle)
        repeats = 1
        for modifier in self.modifiers:
            if modifier.kind is ast.GateModifierKind.POW:
                repeats *= max(abs(modifier.count), 1)  # the body is expanded once even for the power 0
        body = self.gate.size
        return Size(repeats * body.gates, 1 + repeats * body.statements, 1 + body.depth, body.is_idle)

    @property
    def names(self) -> set[str]:
        """The names that its angles and exponents read."""
        expressions = [*self.angles, *(modifier.exponent for modifier in self.modifiers if modifier.exponent)]
        return {node.name for each in expressions for node in openqasm.walk(each) if isinstance(node, ast.Identifier)}

    def bound(self, scope: Scope) -> "GateUse":
        """Returns this call with numbers in place of its expressions, so that it no longer needs `scope`."""
        modifiers = tuple(
            Modifier(each.kind, exponent=ast.FloatLiteral(scope.real(each.exponent))) if each.exponent else each
            for each in self.modifiers
        )
        return GateUse(self.name, self.gate, modifiers, [ast.FloatLiteral(scope.real(angle)) for angle in self.angles])


def read_modifier(modifier: ast.GateModifier, gate: StandardGate | Definition, scope: Scope) -> Modifier:
    """Works out as much of a modifier of `gate` as the size of its call depends on.

    Raises:
        BadInput: A number of controls, or the power of a file's own gate, is not a constant whole number.
    """
    if modifier.argument is None:
        return Modifier(modifier.kind)
    if modifier.kind is not ast.GateModifierKind.POW:
        controls = scope.integer(modifier.argument)
        if controls < 1:
            raise BadInput(f"`{modifier.kind.value}` needs at least one control qubit, not {controls}")
        return Modifier(modifier.kind, controls)
    if isinstance(gate, StandardGate):
        return Modifier(modifier.kind, exponent=modifier.argument)
    power = scope.real(modifier.argument)
    if not power.is_integer():
        raise BadInput(f"`pow` of a file's own gate needs a whole power, not {power}; define that power as a gate")
    return Modifier(modifier.kind, int(power))


def expand(call: GateUse, qubits: tuple[int, ...], scope: Scope) -> list[Gate]:
    """Expands one application of a gate.

    Args:
        call: The gate, with its modifiers and angles.
        qubits: The circuit's qubits that it acts on, controls first.
        scope: Gives the names in its angles their values.

    Returns:
        The matrices, in the order in which they act.

    Raises:
        BadInput: An angle has no finite value, a gate is opaque, or a controlled gate is too wide.
    """
    angles = [scope.real(angle) for angle in call.angles]
    gate = call.gate
    controls = len(qubits) - gate.qubits
    targets = qubits[controls:]
    gates: list[Gate] = []
    if isinstance(gate, StandardGate):
        if gate.matrix is not None:
            gates.append(Gate(targets[::-1], gate.matrix(*angles)))  # a Gate's first qubit is the most significant
    elif gate.body is None:
        raise BadInput(f"the gate {call.name!r} is opaque, so its matrix is unknown; define it")
    else:
        inside = gate.scope.nested(dict(zip(gate.parameters, angles, strict=True)))
        for inner, positions in gate.body:
            gates += expand(inner, tuple(targets[position] for position in positions), inside)
    for modifier in reversed(call.modifiers):
        gates = _modified(gates, modifier, qubits[controls - modifier.controls : controls], scope)
        controls -= modifier.controls
    return gates


def _modified(gates: list[Gate], modifier: Modifier, controls: tuple[int, ...], scope: Scope) -> list[Gate]:
    if controls:
        return [_controlled(gate, controls, modifier.kind is ast.GateModifierKind.CTRL) for gate in gates]
    if modifier.exponent is not None:
        return [Gate(gate.qubits, _principal_power(gate.matrix, scope.real(modifier.exponent))) for gate in gates]
    if modifier.kind is ast.GateModifierKind.INV or modifier.count < 0:
        gates = [Gate(gate.qubits, gate.matrix.conj().T) for gate in reversed(gates)]
    return gates * abs(modifier.count) if gates else []


def _controlled(gate: Gate, controls: tuple[int, ...], on_ones: bool) -> Gate:
    """Returns the gate that acts only where the controls are all 1, or else all 0."""
    qubits = controls + gate.qubits
    if len(qubits) > MAX_CONTROLLED_QUBITS:
        raise BadInput(
            f"a gate acts on {len(qubits)} qubits with its controls, and the limit is {MAX_CONTROLLED_QUBITS}; "
            "decompose it"
        )
    matrix = np.eye(2 ** len(qubits), dtype=complex)
    block = slice(-len(gate.matrix), None) if on_ones else slice(len(gate.matrix))
    matrix[block, block] = gate.matrix
    return Gate(qubits, matrix)


def _principal_power(unitary: np.ndarray, exponent: float) -> np.ndarray:
    """Raises each eigenvalue to the power, with its phase taken in (−π, π] as the specification asks."""
    # A unitary's Schur form is diagonal, and its Schur vectors stay orthonormal where eigenvalues repeat.
    diagonal, vectors = scipy.linalg.schur(unitary, output="complex")
    phases = np.angle(diagonal.diagonal())
    phases[phases < 1e-12 - np.pi] = np.pi  # rounding can put the eigenvalue −1 on either side of the cut
    return (vectors * np.exp(1j * exponent * phases)) @ vectors.conj().T
