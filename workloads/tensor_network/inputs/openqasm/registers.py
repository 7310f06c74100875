"""Registers of qubits and of bits, and the operands that select from them."""

from collections.abc import Sequence

from openqasm import ast

from workloads.errors import BadInput, suggest
from workloads.tensor_network.inputs.circuit import MAX_QUBITS
from workloads.tensor_network.inputs.openqasm.expressions import Scope

# One qubit or bit, or several that a statement is broadcast over.
Selection = int | Sequence[int]


class Registers:
    """The registers of one kind, whose members are numbered in the order of their declarations.

    Attributes:
        kind: "qubit" or "bit", for messages.
        named: The members of each register and alias.
        count: The members of all registers. A physical qubit `$n` is number n, and all below it count too.
    """

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.named: dict[str, Selection] = {}
        self.count = 0
        self._is_physical = False

    def declare(self, name: str, size: int | None) -> None:
        """Adds a register of `size` members, or a single member where `size` is None."""
        if size is not None and size < 0:
            raise BadInput(f"{name!r} cannot have {size} {self.kind}s")
        first = self.count
        self._grow_to(first + (1 if size is None else size), is_physical=False)
        self.named[name] = first if size is None else range(first, self.count)

    def select(self, operand: ast.Node, scope: Scope) -> Selection:
        """Returns the members that `operand` stands for, or raises BadInput."""
        match operand:
            case ast.HardwareQubit(index=index):
                self._grow_to(index + 1, is_physical=True)
                return index
            case ast.Identifier(name=name):
                if name not in self.named:
                    cure = suggest(name, self.named) if self.named else "declare it first"
                    raise BadInput(f"{name!r} is not a register of {self.kind}s; {cure}")
                return self.named[name]
            case ast.IndexedIdentifier(name=register, indices=indices):
                selection = self.select(register, scope)
                for index in indices:
                    selection = self._indexed(selection, index, scope)
                return selection
            case ast.IndexExpression(collection=collection, index=index):
                return self._indexed(self.select(collection, scope), index, scope)
            case ast.Concatenation(lhs=lhs, rhs=rhs):
                joined = [*members(self.select(lhs, scope)), *members(self.select(rhs, scope))]
                if len(set(joined)) < len(joined):
                    raise BadInput(f"`++` joins registers that share a {self.kind}")
                return joined
        raise BadInput(f"expected {self.kind}s")

    def _grow_to(self, count: int, is_physical: bool) -> None:
        if self.count and is_physical != self._is_physical:
            raise BadInput("the circuit mixes declared qubits with physical ones such as $0; use one kind")
        if count > MAX_QUBITS:
            raise BadInput(f"the circuit has {count:,} {self.kind}s, and the limit is {MAX_QUBITS:,}")
        self.count, self._is_physical = max(self.count, count), is_physical

    def _indexed(self, selection: Selection, index: ast.Index, scope: Scope) -> Selection:
        if isinstance(selection, int):
            raise BadInput(f"a single {self.kind} takes no index")
        size = len(selection)

        def position(expression: ast.Expression) -> int:
            value = scope.integer(expression)
            lowest = -size if scope.version == 3 else 0  # version 3 counts negative indices from the end
            if not lowest <= value < size:
                raise BadInput(f"index {value} is outside a register of {size} {self.kind}(s)")
            return value % size

        match index:
            case ast.DiscreteSet(values=values):
                return [selection[position(value)] for value in values]
            case [ast.Range(start=start, end=end, step=step_expression)]:
                step = range_step(step_expression, scope)
                first, last = (0, size - 1) if step > 0 else (size - 1, 0)
                first, last = position(start) if start else first, position(end) if end else last
                return selection[first::step][: len(inclusive_range(first, last, step))]
            case [ast.Expression() as expression]:
                return selection[position(expression)]
        raise BadInput("a register takes one index")


def members(selection: Selection) -> Sequence[int]:
    """Returns the selected qubits or bits as a sequence, even if there is only one."""
    return (selection,) if isinstance(selection, int) else selection


def broadcast(selections: Sequence[Selection]) -> list[tuple[int, ...]]:
    """Returns the operands of each application of a gate: registers go in step, and single qubits repeat.

    Raises:
        BadInput: The registers differ in size, or an application would act on a qubit twice.
    """
    sizes = {len(selection) for selection in selections if not isinstance(selection, int)} or {1}
    if len(sizes) > 1:
        raise BadInput(f"the gate is applied to registers of different sizes, {min(sizes)} and {max(sizes)}")
    applications = [
        tuple(selection if isinstance(selection, int) else selection[position] for selection in selections)
        for position in range(sizes.pop())
    ]
    if any(len(set(qubits)) < len(qubits) for qubits in applications):
        raise BadInput("the gate is given the same qubit twice")
    return applications


def range_step(expression: ast.Expression | None, scope: Scope) -> int:
    """Returns the step of a range, which is 1 unless it is given."""
    step = 1 if expression is None else scope.integer(expression)
    if step == 0:
        raise BadInput("a range cannot have the step 0")
    return step


def inclusive_range(first: int, last: int, step: int) -> range:
    """Returns OpenQASM's range `first:step:last`, which includes its end."""
    return range(first, last + (1 if step > 0 else -1), step)
