"""Einsum equations, as NumPy reads them, with any letters of Unicode."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from workloads.errors import BadInput
from workloads.tensor_network.network import Network, Term, checked


def from_equation(equation: str, arrays: Sequence[ArrayLike]) -> Network:
    left, arrow, right = equation.replace(" ", "").partition("->")
    texts = left.split(",")
    if len(texts) != len(arrays):
        raise BadInput(f"the equation has {len(texts)} terms, and {len(arrays)} arrays were given")
    inputs = [_term(text, np.ndim(array) - len(text) + 3) for text, array in zip(texts, arrays, strict=True)]
    counts = Counter(index for term in inputs for index in term)
    broadcast = sum(isinstance(index, int) for index in counts)
    if not arrow:
        right = "..." + "".join(sorted(index for index in counts if isinstance(index, str) and counts[index] == 1))
    elif broadcast and "..." not in right:
        raise BadInput("the inputs have axes under '...', so the output needs '...' too")
    # An axis of length 1 stretches to match the others of its index.
    axes = [list(zip(term, np.shape(array), strict=False)) for term, array in zip(inputs, arrays, strict=True)]
    long = {index for pairs in axes for index, size in pairs if size != 1}
    for position, pairs in enumerate(axes):
        if len(pairs) == len(inputs[position]):
            inputs[position] = tuple(
                f"{index} of array {position}" if size == 1 and index in long else index for index, size in pairs
            )
    return checked(inputs, _term(right, broadcast), arrays)


def _term(text: str, broadcast: int) -> Term:
    """The axes under "..." are numbered from the right: -1, -2, and so on."""
    before, dots, after = text.partition("...")
    if stray := set(before + after) & set(".->,"):
        raise BadInput(f"the term {text!r} has a stray {min(stray)!r}; write an equation such as 'ab,bc->ac'")
    return (*before, *(range(-broadcast, 0) if dots else ()), *after)
