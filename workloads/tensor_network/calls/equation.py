"""The arguments of `numpy.einsum`: an equation with any letters of Unicode, or operands interleaved with lists."""

import functools
import numbers
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from workloads.errors import BadInput
from workloads.tensor_network.network import Shape, Term, checked_sizes
from workloads.tensor_network.structure import Structure, numbered

Subscripts = tuple[tuple[Term, ...], Term | None]  # of the operands, and of the output unless it is implicit


def split_einsum(arguments: Sequence[Any]) -> tuple[str | Subscripts, Sequence[Any]]:
    """Separates the positional arguments of `numpy.einsum` into an equation or subscripts, and the operands."""
    if isinstance(arguments[0], str):
        return arguments[0], arguments[1:]
    if len(arguments) < 2:
        raise BadInput(f"give an equation such as 'ab,bc->ac' or a network(...), not a {type(arguments[0]).__name__}")
    output = _sublist(arguments[-1]) if len(arguments) % 2 else None
    return (tuple(_sublist(each) for each in arguments[1::2]), output), arguments[:-1:2]


@functools.lru_cache(maxsize=256)
def einsum_structure(equation: str | Subscripts, shapes: tuple[Shape, ...]) -> Structure:
    """Returns the structure of an einsum on arrays of these `shapes`. Raises BadInput where they do not fit."""
    subscripts, output = _read_equation(equation) if isinstance(equation, str) else equation
    if len(subscripts) != len(shapes):
        raise BadInput(f"the equation has {len(subscripts)} terms, and {len(shapes)} arrays were given")
    inputs = [_expand(term, len(shape) - len(term) + 1) for term, shape in zip(subscripts, shapes, strict=True)]
    counts = Counter(index for term in inputs for index in term)
    broadcast_axes = sum(isinstance(index, tuple) for index in counts)
    if output is None:
        named: list[Any] = [index for index in counts if not isinstance(index, tuple)]
        output = (..., *sorted(index for index in named if counts[index] == 1))
    elif broadcast_axes and ... not in output:
        raise BadInput("the inputs have axes under '...', so the output needs '...' too")
    output = _expand(output, broadcast_axes)
    inputs = _detach_stretched_axes(inputs, shapes)
    checked_sizes(inputs, output, shapes)
    return numbered(inputs, output, shapes)


def _read_equation(equation: str) -> Subscripts:
    left, arrow, right = equation.replace(" ", "").partition("->")
    return tuple(map(_letters, left.split(","))), _letters(right) if arrow else None


def _letters(text: str) -> Term:
    before, dots, after = text.partition("...")
    if stray := set(before + after) & set(".->,"):
        raise BadInput(f"the term {text!r} has a stray {min(stray)!r}; write an equation such as 'ab,bc->ac'")
    return (*before, ..., *after) if dots else tuple(before)


def _sublist(given: Any) -> Term:
    items = given.tolist() if isinstance(given, np.ndarray) else given
    if isinstance(items, Sequence):
        indices = [item for item in items if item is not ...]
        if len(items) - len(indices) <= 1 and all(isinstance(i, numbers.Integral) and int(i) >= 0 for i in indices):
            return tuple(item if item is ... else int(item) for item in items)
    raise BadInput(
        "start with an equation such as 'ab,bc->ac', or use the interleaved form, in which each array is followed by "
        f"a list of integers from 0 up with at most one Ellipsis; {repr(given)[:40]} is no such list"
    )


def _expand(term: Term, broadcast_axes: int) -> Term:
    """Replaces an Ellipsis by axes that are numbered from the right: ("...", -1), ("...", -2), and so on."""
    if ... not in term:
        return term
    at = term.index(...)
    return (*term[:at], *(("...", axis) for axis in range(-broadcast_axes, 0)), *term[at + 1 :])


def _detach_stretched_axes(inputs: list[Term], shapes: Sequence[Shape]) -> list[Term]:
    """Gives an index of its own to each axis of length 1 that is broadcast against a longer one."""
    stretched: list[set[Hashable]] = []
    longer: set[Hashable] = set()
    for term, shape in zip(inputs, shapes, strict=True):
        own_longer = {index for index, size in zip(term, shape, strict=False) if size != 1}
        stretched.append(set(term) - own_longer)
        longer |= own_longer
    return [
        tuple(f"{index} of array {position}" if index in ones and index in longer else index for index in term)
        for position, (term, ones) in enumerate(zip(inputs, stretched, strict=True))
    ]
