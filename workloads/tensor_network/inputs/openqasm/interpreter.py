"""Running a program's statements: first they are checked and counted, and only then are their gates expanded."""

import re
from collections import ChainMap
from collections.abc import Sequence
from pathlib import Path

from openqasm import ast

from workloads.errors import BadInput, suggest
from workloads.tensor_network.inputs.circuit import Circuit, Gate
from workloads.tensor_network.inputs.openqasm.definitions import (
    MAX_NESTING,
    Definition,
    GateUse,
    Size,
    expand,
    read_modifier,
)
from workloads.tensor_network.inputs.openqasm.expressions import Number, Scope
from workloads.tensor_network.inputs.openqasm.registers import (
    Registers,
    broadcast,
    inclusive_range,
    members,
    range_step,
)
from workloads.tensor_network.inputs.openqasm.standard_gates import (
    GLOBAL_PHASE,
    LIBRARIES,
    STANDARD_GATES,
    StandardGate,
)
from workloads.tensor_network.inputs.openqasm.syntax import Location, Source, StatementBatch, unmarked
from workloads.tensor_network.network import MAX_TENSORS

MAX_STATEMENTS = 5_000_000  # once definitions and loops are expanded

_NO_EFFECT = (ast.Pragma, ast.CalibrationGrammar, ast.CalibrationBlock, ast.CalibrationDefinition)
_CLASSICAL_CONTROL = {ast.If: "if", ast.While: "while", ast.Switch: "switch"}
_NOT_READ = {
    ast.SubroutineDefinition: "`def`",
    ast.ExternDeclaration: "`extern`",
    ast.Assignment: "an assignment to a variable",
    ast.Break: "`break`",
    ast.Continue: "`continue`",
    ast.End: "`end`",
}


def interpret(path: Path) -> Circuit:
    """Returns the circuit of the program in `path`, or raises BadInput."""
    source = Source(path)
    program = _Program()
    scope = Scope(source.version, ChainMap())
    for statement, batch in source.statements():
        program.run([statement], batch, scope)
    if not program.qubits.count:
        raise BadInput(f"{path} declares no qubits; is the file cut short?")
    gates: list[Gate] = []
    for call, qubits, location in program.applications:
        with location.blamed():
            gates += expand(call, qubits, scope)
    return Circuit(program.qubits.count, gates)


class _Program:
    """What the statements so far have declared and applied.

    Gates, registers and constants are looked up apart, and the file's own gates before the standard ones, so no
    built-in name can get in the way of one that the file chose.
    """

    def __init__(self) -> None:
        self.qubits = Registers("qubit")
        self.applications: list[tuple[GateUse, tuple[int, ...], Location]] = []
        self._bits = Registers("bit")
        self._own_gates: dict[str, Definition] = {}
        self._standard_gates = dict(STANDARD_GATES)
        self._standard_gates_used: set[str] = set()
        self._touched: set[int] = set()  # the qubits that may have left |0⟩
        self._measured: dict[int, Location] = {}
        self._size = Size()
        self._iterations = 1  # of the loops around the current statement, multiplied

    def run(self, statements: Sequence[ast.Statement], batch: StatementBatch, scope: Scope) -> None:
        for statement in statements:
            with batch.locate(statement).blamed():
                self._run(statement, batch, scope)

    def _run(self, statement: ast.Statement, batch: StatementBatch, scope: Scope) -> None:
        match statement:
            case ast.GateCall() | ast.GlobalPhase():
                self._apply(statement, batch.locate(statement), scope)
            case ast.MeasureStatement(measure=ast.MeasureExpression(operand=operand), target=target):
                self._measure(operand, target, batch.locate(statement), scope)
            case ast.Reset(operand=operand):
                qubits = members(self.qubits.select(operand, scope))
                self._count(Size(statements=1), len(qubits))
                for qubit in qubits:
                    self._reset(qubit)
            case ast.Barrier(operands=operands) | ast.Delay(operands=operands) | ast.Nop(operands=operands):
                self._count(Size(statements=1))
                for operand in operands:
                    self.qubits.select(operand, scope)
            case ast.Include(filename=name):
                self._standard_gates.update(LIBRARIES[name])
            case ast.GateDefinition() | ast.OpaqueDefinition():
                self._define(statement, batch, scope)
            case ast.QubitDeclaration(name=ast.Identifier(name=name), size=size):
                self._declare_register(self.qubits, name, size, scope)
            case ast.ClassicalDeclaration() | ast.ConstDeclaration() | ast.IODeclaration():
                self._declare_classical(statement, batch.locate(statement), scope)
            case ast.AliasDeclaration(name=ast.Identifier(name=name), value=value):
                self._alias(name, value, scope)
            case ast.Assignment(target=target, value=ast.Expression()) if _register_name(target) in self._bits.named:
                pass  # No gate can depend on a bit, since conditions are refused.
            case ast.For():
                self._loop(statement, batch, scope)
            case ast.Box(body=body) | ast.Block(statements=body):
                self._block(body, batch, scope.nested({}))
            case _ if type(statement) in _CLASSICAL_CONTROL:
                word = _CLASSICAL_CONTROL[type(statement)]
                raise BadInput(f"`{word}` is not unitary, so the circuit has no amplitude; remove it")
            case _ if type(statement) in _NOT_READ:
                raise BadInput(f"{_NOT_READ[type(statement)]} is not supported; write the circuit with gates alone")
            case _ if not isinstance(statement, _NO_EFFECT):
                raise BadInput("expected a gate and its qubits, or a declaration")

    def _count(self, size: Size, times: int = 1) -> None:
        self._size += Size(times * size.gates, times * size.statements)
        if self._size.gates > MAX_TENSORS:
            raise BadInput(f"the circuit passes the limit of {MAX_TENSORS:,} gates")
        if self._size.statements > MAX_STATEMENTS:
            raise BadInput(f"the circuit passes the limit of {MAX_STATEMENTS:,} statements once it is expanded")

    def _apply(self, statement: ast.GateCall | ast.GlobalPhase, location: Location, scope: Scope) -> None:
        call = self._call(statement, scope).bound(scope)
        size = call.size
        operands = _operands(statement, call)
        applications = broadcast([self.qubits.select(operand, scope) for operand in operands])
        self._count(size, len(applications))
        for qubits in applications:
            for position in call.gate.resets:
                self._reset(qubits[position])
            if not size.is_idle:
                for qubit in qubits:
                    if qubit in self._measured:
                        raise self._measured[qubit].error(
                            f"qubit {qubit} is measured here and used again; measure only at the end of the circuit"
                        )
                self._touched.update(qubits)
            self.applications.append((call, qubits, location))

    def _call(self, statement: ast.GateCall | ast.GlobalPhase, scope: Scope) -> GateUse:
        gate: StandardGate | Definition
        if isinstance(statement, ast.GlobalPhase):
            name, gate, angles = "gphase", GLOBAL_PHASE, [statement.argument]
        else:
            name, angles = unmarked(statement.name.name), statement.arguments
            gate = self._gate(name)
        if len(angles) != gate.angles:
            raise BadInput(f"{name!r} takes {gate.angles} angle(s), and is given {len(angles)}")
        if gate.resets and statement.modifiers:
            raise BadInput(f"{name!r} resets a qubit, so it is not unitary and takes no modifier")
        if isinstance(gate, Definition) and gate.unused:
            # Qiskit binds a definition's body, and still passes it arguments such as amplitudes or a Pauli string.
            angles = [ast.FloatLiteral(0.0) if at in gate.unused else angle for at, angle in enumerate(angles)]
        return GateUse(name, gate, tuple(read_modifier(each, gate, scope) for each in statement.modifiers), angles)

    def _gate(self, name: str) -> StandardGate | Definition:
        if name in self._own_gates:
            return self._own_gates[name]
        if name in self._standard_gates:
            self._standard_gates_used.add(name)
            return self._standard_gates[name]
        library = next((library for library, gates in LIBRARIES.items() if name in gates), None)
        cure = f'include "{library}"' if library else suggest(name, [*self._standard_gates, *self._own_gates])
        raise BadInput(f"{name!r} is not a defined gate; {cure}")

    def _define(
        self, statement: ast.GateDefinition | ast.OpaqueDefinition, batch: StatementBatch, scope: Scope
    ) -> None:
        name = unmarked(statement.name.name)
        parameters = tuple(parameter.name for parameter in statement.parameters)
        positions = {qubit.name: position for position, qubit in enumerate(statement.qubits)}
        if len(set(parameters)) < len(parameters) or len(positions) < len(statement.qubits):
            raise BadInput(f"the gate {name!r} gives two of its arguments the same name")
        if name in self._own_gates:
            raise BadInput(f"the gate {name!r} is already defined")
        if isinstance(statement, ast.OpaqueDefinition):
            # `opaque delay(t) q;` gives no matrix of its own: it declares the standard gate. Qiskit numbers each delay
            # that differs from the first.
            standard = self._standard_gates.get("delay" if re.fullmatch(r"delay_\d+", name) else name)
            if standard is None or (standard.angles, standard.qubits) != (len(parameters), len(positions)):
                opaque = Size(gates=1, is_idle=False)
                self._own_gates[name] = Definition(parameters, len(positions), None, opaque, scope)
            else:
                self._standard_gates[name] = standard
            return
        if name in self._standard_gates_used:
            raise BadInput(f"the gate {name!r} is used before it is defined; move its definition up")
        self._own_gates[name] = self._definition(statement.body, parameters, positions, batch, scope)

    def _definition(
        self,
        statements: Sequence[ast.Statement],
        parameters: tuple[str, ...],
        positions: dict[str, int],
        batch: StatementBatch,
        scope: Scope,
    ) -> Definition:
        inside = scope.nested(dict.fromkeys(parameters))
        body, size = [], Size()
        resets: set[int] = set()
        touched: set[int] = set()
        names: set[str] = set()
        for inner in statements:
            with batch.locate(inner).blamed():
                if isinstance(inner, ast.GateCall | ast.GlobalPhase):
                    call = self._call(inner, inside)
                    operands = _positions(_operands(inner, call), positions)
                    reset_here = {operands[position] for position in call.gate.resets}
                    if reset_here & touched:
                        raise BadInput("`reset` after a gate is not unitary; reset only at the start")
                    if not call.size.is_idle:
                        touched.update(operands)
                    body.append((call, operands))
                    size += call.size
                    resets |= reset_here
                    names |= call.names
                elif isinstance(inner, ast.Barrier | ast.Delay):
                    size += Size(statements=1)
                else:
                    raise BadInput("a gate's definition may hold only gates, barriers and delays")
        if size.depth >= MAX_NESTING:
            raise BadInput(f"gates are defined more than {MAX_NESTING} deep")
        unused = frozenset(at for at, parameter in enumerate(parameters) if parameter not in names)
        return Definition(parameters, len(positions), body, size, scope, frozenset(resets), unused)

    def _measure(self, operand: ast.Operand, target: ast.Node | None, location: Location, scope: Scope) -> None:
        qubits = members(self.qubits.select(operand, scope))
        if target is not None:
            bits = members(self._bits.select(target, scope))
            if len(bits) != len(qubits):
                raise BadInput(f"{len(qubits)} qubit(s) are measured into {len(bits)} bit(s)")
        self._count(Size(statements=1), len(qubits))
        for qubit in qubits:
            self._measured.setdefault(qubit, location)

    def _reset(self, qubit: int) -> None:
        if qubit in self._touched:
            raise BadInput(f"`reset` of qubit {qubit} after a gate is not unitary; reset only at the start")
        self._measured.pop(qubit, None)  # Measuring |0⟩ changed nothing.

    def _check_new(self, name: str, scope: Scope) -> None:
        if name in self.qubits.named or name in self._bits.named or name in scope.values.maps[0]:
            raise BadInput(f"{name!r} is already declared")

    def _declare_register(self, registers: Registers, name: str, size: ast.Expression | None, scope: Scope) -> None:
        self._check_new(name, scope)
        registers.declare(name, None if size is None else scope.integer(size))

    def _declare_classical(
        self,
        statement: ast.ClassicalDeclaration | ast.ConstDeclaration | ast.IODeclaration,
        location: Location,
        scope: Scope,
    ) -> None:
        name = statement.name.name
        initial = None if isinstance(statement, ast.IODeclaration) else statement.init
        if isinstance(statement.type, ast.BitType):
            self._declare_register(self._bits, name, statement.type.size, scope)
            if isinstance(initial, ast.MeasureExpression):
                self._measure(initial.operand, statement.name, location, scope)
            elif isinstance(initial, ast.QuantumCall):
                raise BadInput("a calibrated measurement is not supported; write `measure`")
            return
        self._check_new(name, scope)
        value: Number | None = None
        if isinstance(initial, ast.MeasureExpression | ast.QuantumCall):
            raise BadInput(f"a measurement gives bits, so declare {name!r} as bit")
        if initial is not None and isinstance(statement.type, ast.FloatType):
            value = scope.real(initial)
        elif initial is not None and isinstance(statement.type, ast.IntType | ast.UintType):
            value = scope.integer(initial)
        scope.values[name] = value

    def _alias(self, name: str, value: ast.Expression, scope: Scope) -> None:
        self._check_new(name, scope)
        registers = self._bits if _register_name(value) in self._bits.named else self.qubits
        selection = registers.select(value, scope)
        self._count(Size(statements=1), len(members(selection)))
        registers.named[name] = selection

    def _block(self, body: Sequence[ast.Statement], batch: StatementBatch, scope: Scope) -> None:
        """Runs a block, and forgets the aliases and bits that it declared."""
        before = [(registers.named, len(registers.named)) for registers in (self.qubits, self._bits)]
        self.run(body, batch, scope)
        for named, count in before:
            while len(named) > count:
                named.popitem()

    def _loop(self, loop: ast.For, batch: StatementBatch, scope: Scope) -> None:
        values: Sequence[Number]
        is_integer = isinstance(loop.type, ast.IntType | ast.UintType)
        if not is_integer and not isinstance(loop.type, ast.FloatType):
            raise BadInput("the variable of `for` should be an int, a uint or a float")
        match loop.iterable:
            case ast.DiscreteSet(values=expressions):
                values = [scope.integer(each) if is_integer else scope.real(each) for each in expressions]
            case ast.Range(start=ast.Expression() as start, end=ast.Expression() as end, step=step):
                values = inclusive_range(scope.integer(start), scope.integer(end), range_step(step, scope))
            case _:
                raise BadInput("`for` needs a set such as {0, 2}, or a range with both ends such as [0:3]")
        outer = self._iterations
        self._iterations *= len(values[: MAX_TENSORS + 1])  # A range may be too long for len.
        if self._iterations > MAX_TENSORS:
            raise BadInput(f"the loops pass the limit of {MAX_TENSORS:,} iterations")
        self._count(Size(statements=1 + len(loop.body)), len(values))
        for value in values:
            self._block(loop.body, batch, scope.nested({loop.variable.name: value if is_integer else float(value)}))
        self._iterations = outer


def _operands(statement: ast.GateCall | ast.GlobalPhase, call: GateUse) -> Sequence[ast.Operand]:
    """Returns the operands of a call, after checking their number."""
    # A global phase may also name the qubits that it is applied to, which changes nothing.
    operands = statement.qubits[: call.qubits] if isinstance(statement, ast.GlobalPhase) else statement.qubits
    if len(operands) != call.qubits:
        raise BadInput(f"{call.name!r} takes {call.qubits} qubit(s), and is given {len(operands)}")
    return operands


def _positions(operands: Sequence[ast.Operand], arguments: dict[str, int]) -> tuple[int, ...]:
    """Returns where the operands of a call inside a definition stand among that gate's `arguments`."""
    positions = []
    for operand in operands:
        if not isinstance(operand, ast.Identifier) or operand.name not in arguments:
            raise BadInput(f"a definition may act only on its gate's own qubits: {', '.join(arguments)}")
        positions.append(arguments[operand.name])
    return broadcast(positions)[0]


def _register_name(operand: ast.Node) -> str | None:
    """Returns the name of the first register in an operand."""
    match operand:
        case ast.Identifier(name=name):
            return name
        case ast.IndexedIdentifier(name=inner) | ast.IndexExpression(collection=inner) | ast.Concatenation(lhs=inner):
            return _register_name(inner)
    return None
