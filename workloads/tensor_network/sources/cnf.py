"""Model counting: DIMACS CNF files and random formulas."""

import itertools
import random
import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from workloads.errors import BadInput
from workloads.support.user_input import read_text
from workloads.tensor_network.network import MAX_TENSORS, Network, from_tensors

_HEADER = re.compile(r"p\s+cnf\s+(\d{1,9})\s+(\d{1,9})", re.IGNORECASE)
_LITERAL = re.compile(r"[-+]?\d{1,10}")


@dataclass(frozen=True)
class Formula:
    variables: int
    clauses: Sequence[Sequence[int]]


def read_cnf(path: Path) -> Formula:
    header = None
    clauses: list[list[int]] = []
    clause: list[int] = []
    where = f"{path} line 1"
    for number, line in enumerate(map(str.strip, read_text(path).split("\n")), 1):
        if line.startswith("%"):  # SATLIB's end mark
            break
        if not line or line[0] in "cC":
            continue
        where = f"{path} line {number}"
        if header is None:
            if not (header := _HEADER.fullmatch(line)):
                raise BadInput(f"{where}: expected the header 'p cnf VARIABLES CLAUSES', not {line[:40]!r}")
            if int(header[2]) > MAX_TENSORS:
                raise BadInput(f"{where}: {int(header[2]):,} clauses are declared, and the limit is {MAX_TENSORS:,}")
            continue
        for word in line.split():
            if not _LITERAL.fullmatch(word) or abs(literal := int(word)) > int(header[1]):
                raise BadInput(f"{where}: {word[:40]!r} is not a literal of the {header[1]} declared variables")
            if literal:
                clause.append(literal)
            else:
                clauses.append(clause)
                clause = []
        if len(clauses) > int(header[2]):
            raise BadInput(f"{where}: there are more clauses than the {header[2]} declared; correct the header")
    if header is None:
        raise BadInput(f"{where}: the header 'p cnf VARIABLES CLAUSES' is missing")
    if clause:
        raise BadInput(f"{where}: the last clause does not end with 0; is the file cut short?")
    if len(clauses) < int(header[2]):
        raise BadInput(f"{where}: the file ends after {len(clauses)} of {header[2]} clauses; is it cut short?")
    return Formula(int(header[1]), clauses)


def vertex_covers(variables: int, seed: int) -> Formula:
    """The vertex covers of a random graph of degree 3: a ring and a random matching."""
    order = random.Random(seed).sample(range(1, variables + 1), variables)
    ring = [(vertex, vertex % variables + 1) for vertex in range(1, variables + 1)]
    return Formula(variables, ring + list(zip(order[::2], order[1::2], strict=False)))


def counting_network(formula: Formula) -> Network:
    """A variable is an index. A clause is 1 except where all its literals are false; a long one is a chain."""
    tensors: list[tuple[Sequence[Hashable], np.ndarray]] = []
    used: set[int] = set()
    links = itertools.count(formula.variables + 1)
    for clause in formula.clauses:
        literals = sorted(distinct := set(clause), key=abs)
        if any(-literal in distinct for literal in literals):
            continue
        used.update(map(abs, literals))
        for start in range(len(literals) - 3):
            # The link stands for (first or second), and takes their place in the clause.
            first, second, link = literals[start], literals[start + 1], next(links)
            either = _satisfied([first, second])
            tensors.append(((abs(first), abs(second), link), np.stack([1 - either, either], axis=-1)))
            literals[start + 1] = link
        tensors.append(([abs(literal) for literal in literals[-3:]], _satisfied(literals[-3:])))
    return from_tensors(tensors, exponent=formula.variables - len(used))


def _satisfied(literals: Sequence[int]) -> np.ndarray:
    tensor = np.ones((2,) * len(literals))
    tensor[tuple(int(literal < 0) for literal in literals)] = 0
    return tensor
