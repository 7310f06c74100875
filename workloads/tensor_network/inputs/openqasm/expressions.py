"""The values of angles, sizes and indices."""

import math
import operator
from collections import ChainMap
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import openqasm
from openqasm import ast

from workloads.errors import BadInput, suggest

Number = int | float

_CONSTANTS = {"pi": math.pi, "π": math.pi, "tau": math.tau, "τ": math.tau, "euler": math.e, "ℇ": math.e}
_FUNCTIONS: Mapping[str, Callable[[float], float]] = {
    "sin": math.sin,
    "cos": math.cos,
    "tan": math.tan,
    "asin": math.asin,
    "acos": math.acos,
    "atan": math.atan,
    "arcsin": math.asin,
    "arccos": math.acos,
    "arctan": math.atan,
    "exp": math.exp,
    "ln": math.log,
    "log": math.log,
    "sqrt": math.sqrt,
    "floor": math.floor,
    "ceiling": math.ceil,
}
_OPERATORS: Mapping[str, Callable[[Number, Number], Number]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "%": operator.mod,
    "**": math.pow,
}
_LARGEST_INTEGER = 2**53  # larger ones become floats, so that repeated products cannot fill the memory


@dataclass(frozen=True)
class Scope:
    """The classical names that an expression may use.

    Attributes:
        version: Of OpenQASM. Only version 3 divides integers as integers.
        values: The file's own names, which hide constants such as pi. None stands for a value that is not known
            before the circuit runs, such as an input's or a measured bit's.
    """

    version: int
    values: ChainMap[str, Number | None]

    def nested(self, values: Mapping[str, Number | None]) -> "Scope":
        """Returns a scope inside this one, which starts with `values`."""
        return Scope(self.version, self.values.new_child(dict(values)))

    def real(self, expression: ast.Node) -> float:
        """Returns the finite value of an angle or an exponent, or raises BadInput."""
        return float(self._checked(expression, as_integer=False))

    def integer(self, expression: ast.Node) -> int:
        """Returns the value of a size, an index or a count, or raises BadInput."""
        value = self._checked(expression, as_integer=True)
        if value != int(value):
            raise BadInput(f"{value} should be a whole number")
        return int(value)

    def _checked(self, expression: ast.Node, as_integer: bool) -> Number:
        try:
            value = self._evaluate(expression, as_integer)
            if math.isfinite(value):
                return value
        except BadInput:
            raise
        except (ArithmeticError, ValueError) as error:
            raise BadInput(f"{_spelling(expression)} cannot be worked out: {error}") from None
        raise BadInput(f"{_spelling(expression)} is not finite")

    def _evaluate(self, expression: ast.Node, as_integer: bool) -> Number:
        match expression:
            case ast.IntegerLiteral(value=value) | ast.FloatLiteral(value=value):
                return value
            case ast.Identifier(name=name):
                return self._look_up(name)
            case ast.UnaryExpression(op=ast.UnaryOperator.NEGATE, operand=operand):
                return -self._evaluate(operand, as_integer)
            case ast.BinaryExpression(op=op, lhs=lhs, rhs=rhs) if op.value in _OPERATORS:
                left, right = self._evaluate(lhs, as_integer), self._evaluate(rhs, as_integer)
                return self._combine(op.value, left, right, as_integer)
            case ast.FunctionCall(name=ast.Identifier(name=name), arguments=[argument]):
                if name not in _FUNCTIONS:
                    raise BadInput(f"the function {name!r} is not known; {suggest(name, _FUNCTIONS)}")
                return float(_FUNCTIONS[name](self._evaluate(argument, as_integer)))
            case ast.Cast(type=ast.FloatType(), operand=operand):
                return float(self._evaluate(operand, as_integer))
        raise BadInput(f"{_spelling(expression)} is not arithmetic on real numbers; write its value")

    def _look_up(self, name: str) -> Number:
        if name in self.values:
            value = self.values[name]
            if value is None:
                raise BadInput(f"{name!r} has no value as a float or an integer; bind it before exporting the circuit")
            return value
        if name not in _CONSTANTS:
            raise BadInput(f"{name!r} is not defined; {suggest(name, [*self.values, 'pi'])}")
        return _CONSTANTS[name]

    def _combine(self, sign: str, left: Number, right: Number, as_integer: bool) -> Number:
        if sign in ("/", "%") and self.version == 3 and isinstance(left, int) and isinstance(right, int):
            if sign == "/" and left % right and not as_integer:
                # The specification and Qiskit read 1/2 as 0, where Cirq and most authors mean 0.5.
                raise BadInput(
                    f"{left}/{right} divides integers, which readers round differently; write {left}.0/{right}"
                )
            if left % right and min(left, right) < 0:
                raise BadInput(f"readers differ on {left}{sign}{right} among integers; keep both sides positive")
            return left // right if sign == "/" else left % right
        value = _OPERATORS[sign](left, right)
        if abs(value) > _LARGEST_INTEGER:
            return float(value)
        if sign == "**" and isinstance(left, int) and isinstance(right, int) and right >= 0:
            return int(value)
        return value


def _spelling(expression: ast.Node) -> str:
    return f"`{openqasm.dumps(expression)[:80]}`"
