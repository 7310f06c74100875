"""The arguments of `numpy.einsum`: an equation with any letters of Unicode, or operands interleaved with lists."""

import numbers
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from workloads.errors import BadInput
from workloads.tensor_network.network import Network, Term, as_array, checked, checked_sizes, from_tensors


@dataclass(frozen=True, eq=False)
class Einsum:
    """A call of `numpy.einsum`, and the shape and type of what it would return."""

    network: Network  # in doubles; the number 0 where an operand is empty
    operands: Sequence[np.ndarray]  # in their own types
    shape: tuple[int, ...]
    dtype: np.dtype


def read_einsum(arguments: Sequence[Any]) -> Einsum:
    """Reads the positional arguments of `numpy.einsum`. Raises BadInput where they do not fit together."""
    is_equation = isinstance(arguments[0], str)
    operands, subscripts, output = _split_equation(arguments) if is_equation else _split_interleaved(arguments)
    arrays = [as_array(operand, position) for position, operand in enumerate(operands)]
    inputs = [_expand(term, array.ndim - len(term) + 1) for term, array in zip(subscripts, arrays, strict=True)]
    counts = Counter(index for term in inputs for index in term)
    broadcast_axes = sum(isinstance(index, tuple) for index in counts)
    if output is None:
        named: list[Any] = [index for index in counts if not isinstance(index, tuple)]
        output = (..., *sorted(index for index in named if counts[index] == 1))
    elif broadcast_axes and ... not in output:
        raise BadInput("the inputs have axes under '...', so the output needs '...' too")
    output = _expand(output, broadcast_axes)
    inputs = _detach_stretched_axes(inputs, arrays)
    sizes = checked_sizes(inputs, output, arrays)
    network = checked(inputs, output, arrays) if all(sizes.values()) else from_tensors([((), 0.0)])
    dtype = np.result_type(*{array.dtype for array in arrays})
    return Einsum(network, arrays, tuple(sizes[index] for index in output), dtype)


def _split_equation(arguments: Sequence[Any]) -> tuple[Sequence[Any], list[Term], Term | None]:
    """Returns the operands, their subscripts, and those of the output unless it is implicit."""
    equation, *operands = arguments
    left, arrow, right = equation.replace(" ", "").partition("->")
    texts = left.split(",")
    if len(texts) != len(operands):
        raise BadInput(f"the equation has {len(texts)} terms, and {len(operands)} arrays were given")
    return operands, [_letters(text) for text in texts], _letters(right) if arrow else None


def _letters(text: str) -> Term:
    before, dots, after = text.partition("...")
    if stray := set(before + after) & set(".->,"):
        raise BadInput(f"the term {text!r} has a stray {min(stray)!r}; write an equation such as 'ab,bc->ac'")
    return (*before, ..., *after) if dots else tuple(before)


def _split_interleaved(arguments: Sequence[Any]) -> tuple[Sequence[Any], list[Term], Term | None]:
    """Returns the same for the form `operand, [0, 1], operand, [1, 2], [0, 2]`."""
    if len(arguments) < 2:
        raise BadInput(f"give an equation such as 'ab,bc->ac' or a network(...), not a {type(arguments[0]).__name__}")
    output = _sublist(arguments[-1]) if len(arguments) % 2 else None
    return arguments[:-1:2], [_sublist(each) for each in arguments[1::2]], output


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


def _detach_stretched_axes(inputs: list[Term], arrays: list[np.ndarray]) -> list[Term]:
    """An axis of length 1 stretches to match its index in other arrays, so it gets an index of its own."""
    stretched: list[set[Hashable]] = []
    longer: set[Hashable] = set()
    for term, array in zip(inputs, arrays, strict=True):
        own_longer = {index for index, size in zip(term, array.shape, strict=False) if size != 1}
        stretched.append(set(term) - own_longer)
        longer |= own_longer
    return [
        tuple(f"{index} of array {position}" if index in ones and index in longer else index for index in term)
        for position, (term, ones) in enumerate(zip(inputs, stretched, strict=True))
    ]
