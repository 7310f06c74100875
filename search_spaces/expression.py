"""Conditions such as "batch_size * devices <= 4096", parsed into closures. Nothing reaches `eval`."""

import ast
import itertools
import math
import operator
import warnings
from collections.abc import Callable, Mapping
from typing import Any

MAX_CHARACTERS = 4000
MAX_DEPTH = 100
MAX_POWER_BITS = 1000

Values = Mapping[str, Any]
Term = Callable[[Values], Any]

_LEAST_VIOLATION = 1e-9  # of a strict comparison between equal sides
_GRAMMAR = (
    "numbers, quoted strings, true, false, names, + - * / // % **, comparisons, in, and, or, not, min, max and abs"
)
_CURES = {"&": "write 'and'", "|": "write 'or'", "^": "write ** for a power", "≤": "write <=", "≥": "write >="}


def _power(base: float, exponent: float) -> float:
    if base and exponent * math.log2(abs(base)) > MAX_POWER_BITS:
        raise OverflowError(f"a power is above 2**{MAX_POWER_BITS}")
    result = base**exponent
    return math.nan if isinstance(result, complex) else result


_ARITHMETIC: Mapping[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_COMPARISONS: Mapping[type, Callable[[Any, Any], bool]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.In: lambda value, values: value in values,
    ast.NotIn: lambda value, values: value not in values,
}
_OPPOSITES: dict[type, type] = {ast.Lt: ast.GtE, ast.LtE: ast.Gt, ast.Gt: ast.LtE, ast.GtE: ast.Lt, ast.NotEq: ast.Eq}
_FUNCTIONS: Mapping[str, Callable[..., Any]] = {"min": min, "max": max, "abs": abs}
_BOOLEANS = {"true": True, "false": False}


class Expression:
    """A condition on named values.

    Args:
        text: In a small part of Python's syntax: arithmetic, comparisons, `in`, `and`, `or`, `not`, min, max and abs.

    Attributes:
        names: The names that it uses.

    Raises:
        ValueError: The text is faulty. The message gives the cure.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        try:
            tree = _parse(text)
            self._term = _compile(tree, 0)
            self._distance = _compile_distance(tree)
        except (ValueError, TypeError, ArithmeticError) as fault:
            shown = text if len(str(text)) <= 200 else f"{str(text)[:200]}…"
            raise ValueError(f"{shown!r}: {fault}") from None
        self.names = _names(tree)

    def holds(self, values: Values) -> bool:
        """Returns whether `values` meet it. That is False where the arithmetic has no answer, as in 1 / 0.

        Raises:
            KeyError: The answer depends on a name that is missing.
            ValueError: It mixes text and numbers.
        """
        try:
            return bool(self._term(values))
        except ArithmeticError:
            return False
        except TypeError:
            given = ", ".join(f"{name} = {values[name]!r}" for name in sorted(self.names) if name in values)
            raise ValueError(f"{self.text!r} mixes text and numbers, with {given}; compare text by == or in") from None

    def violation(self, values: Values) -> float:
        """Returns 0 where it holds, or else how far off it is as a fraction of the limit. It raises as `holds` does."""
        if self.holds(values):
            return 0.0
        try:
            distance = self._distance(values)
        except (ArithmeticError, TypeError):
            return 1.0
        return 1.0 if math.isnan(distance) else min(max(distance, _LEAST_VIOLATION), 1e300)

    def __repr__(self) -> str:
        return f"Expression({self.text!r})"

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return Expression, (self.text,)


def _parse(text: str) -> ast.expr:
    if not isinstance(text, str):
        raise ValueError('a condition is a text, such as "batch_size <= 4096"')
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"it has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}; split it")
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(" ".join(text.strip().splitlines()), mode="eval").body
    except (RecursionError, MemoryError):
        raise ValueError(f"it nests deeper than {MAX_DEPTH}; split it") from None
    except SyntaxError as fault:
        if "decimal literal" in fault.msg:
            raise ValueError("a number cannot have a unit; write 40GB as 40e9") from None
        if "=" in text.replace("==", "").replace("<=", "").replace(">=", "").replace("!=", ""):
            raise ValueError("it cannot be read; compare with ==, !=, <= or >=") from None
        raise ValueError(f"it cannot be read ({fault.msg}); {_cure(text)}") from None
    if isinstance(tree, ast.Tuple):
        raise ValueError("it has a stray comma; write numbers as 1000.5, and join conditions with 'and'")
    if isinstance(tree, ast.BinOp | ast.Call):
        _compile(tree, 0)  # a fault inside it, such as & for "and", is the one to report
        raise ValueError("it is a number and not a condition; compare it with something")
    return tree


def _cure(text: str) -> str:
    return next((cure for sign, cure in _CURES.items() if sign in text), f"use {_GRAMMAR}")


def _names(tree: ast.AST) -> frozenset[str]:
    called = {id(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
    named = (node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and id(node) not in called)
    return frozenset(name for name in named if name.lower() not in _BOOLEANS)


def _compile(node: ast.expr, depth: int) -> Term:
    if depth > MAX_DEPTH:
        raise ValueError(f"it nests deeper than {MAX_DEPTH}; split it")
    term = _compile_node(node, lambda child: _compile(child, depth + 1))
    if _names(node):
        return term
    constant = term({})  # so that 1/0 and 9**9**9 are refused at once
    return lambda _: constant


def _compile_node(node: ast.expr, child: Callable[[ast.expr], Term]) -> Term:
    match node:
        case ast.Constant(value=bool() | int() | float() | str() as value):
            return lambda _: value
        case ast.Name(id=name) if name.lower() in _BOOLEANS:
            return lambda _: _BOOLEANS[name.lower()]
        case ast.Name(id=name):
            return operator.itemgetter(name)
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            negated = child(operand)
            return lambda values: not negated(values)
        case ast.UnaryOp(op=op, operand=operand) if type(op) in _ARITHMETIC:
            apply, signed = _ARITHMETIC[type(op)], child(operand)
            return lambda values: apply(signed(values))
        case ast.BinOp(op=op) if type(op) in _ARITHMETIC:
            apply, left, right = _ARITHMETIC[type(op)], child(node.left), child(node.right)
            # The unary plus refuses text, which * would repeat and % would format.
            return lambda values: apply(+left(values), +right(values))
        case ast.BoolOp(op=op, values=operands):
            return _join([child(operand) for operand in operands], deciding=isinstance(op, ast.Or))
        case ast.Compare(ops=ops) if all(type(op) in _COMPARISONS for op in ops):
            return _join([_compare(*comparison, child) for comparison in _split_chain(node)], deciding=False)
        case ast.Call(func=ast.Name(id=name), args=given, keywords=[]) if name in _FUNCTIONS:
            if not (len(given) == 1 if name == "abs" else len(given) >= 2):
                raise ValueError("abs takes one number, and min and max take two or more")
            function, arguments = _FUNCTIONS[name], [child(argument) for argument in given]
            return lambda values: function(*(argument(values) for argument in arguments))
    shown = ast.unparse(node)[:80]
    raise ValueError(f"{shown} is not allowed; {_cure(shown)}")


def _split_chain(chain: ast.Compare) -> list[tuple[ast.expr, type, ast.expr]]:
    sides = itertools.pairwise([chain.left, *chain.comparators])
    return [(left, type(op), right) for op, (left, right) in zip(chain.ops, sides, strict=True)]


def _compare(left: ast.expr, op: type, right: ast.expr, child: Callable[[ast.expr], Term]) -> Term:
    test, first = _COMPARISONS[op], child(left)
    if op not in (ast.In, ast.NotIn):
        second = child(right)
        return lambda values: test(first(values), second(values))
    if not isinstance(right, ast.List | ast.Tuple | ast.Set):
        raise ValueError("'in' needs a list, such as [1, 2, 4]")
    members = [child(member) for member in right.elts]
    return lambda values: test(first(values), [member(values) for member in members])


def _join(terms: list[Term], deciding: bool) -> Term:
    """Joins terms by `or` if `deciding`, else by `and`. A missing name is unknown, as in Kleene's logic."""

    def joined(values: Values) -> bool:
        missing = None
        for term in terms:
            try:
                if bool(term(values)) is deciding:
                    return deciding
            except KeyError as error:
                missing = error
        if missing:
            raise missing
        return not deciding

    return terms[0] if len(terms) == 1 else joined


def _compile_distance(node: ast.expr) -> Term:
    """Compiles how far a condition is from holding: the branch distance of search-based testing."""
    match node:
        case ast.BoolOp(op=op, values=operands):
            parts = [_compile_distance(operand) for operand in operands]
            combine = min if isinstance(op, ast.Or) else sum
            return lambda values: combine(part(values) for part in parts)
        case ast.Compare():
            gaps = [_gap(*comparison) for comparison in _split_chain(node)]
            return lambda values: sum(gap(values) for gap in gaps)
        case ast.UnaryOp(op=ast.Not(), operand=ast.Compare(left=left, ops=[op], comparators=[right])):
            if type(op) in _OPPOSITES:
                return _gap(left, _OPPOSITES[type(op)], right)
    term = _compile(node, 0)
    return lambda values: float(not term(values))


def _gap(left: ast.expr, op: type, right: ast.expr) -> Term:
    """Compiles the distance between the sides of one comparison, as a fraction of its limit; 0 where it holds."""
    holds = _compare(left, op, right, lambda side: _compile(side, 0))
    if op in (ast.In, ast.NotIn, ast.NotEq):
        return lambda values: float(not holds(values))
    if not _names(left):  # as in "4096 >= batch_size"
        left, right = right, left
    measured, limit = _compile(left, 0), _compile(right, 0)

    def gap(values: Values) -> float:
        if holds(values):
            return 0.0
        value, bound = measured(values), limit(values)
        return 1.0 if str in (type(value), type(bound)) else abs(value - bound) / (abs(bound) or 1.0)

    return gap
