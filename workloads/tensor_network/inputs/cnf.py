"""Model counting: DIMACS CNF files, with or without weights, and random formulas."""

import itertools
import random
import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from workloads.errors import BadInput
from workloads.support.user_input import read_text
from workloads.tensor_network.inputs.cnf_weights import Weight, WeightLines, weight_vectors
from workloads.tensor_network.network import MAX_TENSORS, Network, from_tensors

_HEADER = re.compile(r"p\s+(w?p?cnf|pwcnf)\s+(\d{1,9})\s+(\d{1,9})(\s+\d+)?", re.IGNORECASE)
_LITERAL = re.compile(r"[-+]?\d{1,10}")
_PROJECTION = re.compile(r"(?:c\s*p\s+show|vp|c\s*ind(?=[-\d\s]*$))\b(.*)", re.IGNORECASE)
_TASK = re.compile(r"c\s+t\s+(p?w?mc|wpmc)", re.IGNORECASE)


@dataclass(frozen=True)
class Formula:
    """A formula in conjunctive normal form. A literal is a variable's number from 1 up, or the negative of that."""

    variables: int
    clauses: Sequence[Sequence[int]]
    weights: Mapping[int, tuple[Weight, Weight]] = field(default_factory=dict)  # of false and of true; else (1, 1)


def read_cnf(path: Path) -> Formula:
    """Reads a DIMACS file. Raises BadInput, with the line, for one that is damaged or asks for a projected count."""
    header = task = None
    clauses: list[list[int]] = []
    clause: list[int] = []
    weight_lines = WeightLines()
    projections: list[tuple[str, list[str]]] = []
    where, ended = f"{path} line 1", False
    lines = read_text(path).split("\n")
    for number, line in enumerate(map(str.strip, lines), 1):
        here = f"{path} line {number}"
        ended = ended or line.startswith("%")  # SATLIB's end mark
        if weight_lines.read(line, here, may_be_cut=number == len(lines)):
            continue
        if projection := _PROJECTION.fullmatch(line):
            projections.append((here, projection[1].split()))
        elif declared := _TASK.fullmatch(line):
            task = declared[1].lower()
        elif line and line[0] not in "cC" and not ended:
            where = here
            if header is None:
                header = _read_header(line, where)
                continue
            for word in line.split():
                if not _LITERAL.fullmatch(word) or abs(int(word)) > int(header[2]):
                    raise BadInput(f"{where}: {word[:40]!r} is not a literal of the {header[2]} declared variables")
                if int(word):
                    clause.append(int(word))
                else:
                    clauses.append(clause)
                    clause = []
            if len(clauses) > int(header[3]):
                raise BadInput(f"{where}: there are more clauses than the {header[3]} declared; correct the header")
    if header is None:
        raise BadInput(f"{where}: the header 'p cnf VARIABLES CLAUSES' is missing")
    if clause:
        raise BadInput(f"{where}: the last clause does not end with 0; is the file cut short?")
    if len(clauses) < int(header[3]):
        raise BadInput(f"{where}: the file ends after {len(clauses)} of {header[3]} clauses; is it cut short?")
    kind, variables = header[1].lower(), int(header[2])
    if projections or "p" in kind + (task or ""):
        _check_projection(projections or [(str(path), [])], variables)
    weights = weight_lines.weights(variables, has_weighted_header="w" in kind)
    if "w" in kind and not weights:
        raise BadInput(f"{path} is a '{kind}' file with no 'w' lines; clause weights, as in MaxSAT, cannot be counted")
    if weights and task in ("mc", "pmc"):
        raise BadInput(f"{path} has weights, but 'c t {task}' asks for an unweighted count; remove one or the other")
    return Formula(variables, clauses, weights)


def _read_header(line: str, where: str) -> re.Match[str]:
    header = _HEADER.fullmatch(line)
    if header is None or (header[4] and header[1].lower() == "cnf"):
        raise BadInput(f"{where}: expected the header 'p cnf VARIABLES CLAUSES', not {line[:40]!r}")
    if header[4] and header[1].lower() == "wcnf":
        raise BadInput(f"{where}: this is the header of a MaxSAT file, whose clause weights cannot be counted")
    if int(header[3]) > MAX_TENSORS:
        raise BadInput(f"{where}: {int(header[3]):,} clauses are declared, and the limit is {MAX_TENSORS:,}")
    return header


def _check_projection(lines: list[tuple[str, list[str]]], variables: int) -> None:
    """Refuses a projection unless it is onto all the variables. Any other is no sum of products of the clauses."""
    shown = {int(word) for _, words in lines for word in words if _LITERAL.fullmatch(word)}
    count = sum(1 <= variable <= variables for variable in shown)
    if count < variables:
        raise BadInput(
            f"{lines[0][0]}: the file asks for a projection onto {count} of its {variables} variables, and projected "
            "counts are not supported; to count over all variables, remove its 'c p show', 'c ind' or 'vp' lines, "
            "and the 'p' of a 'c t pmc' or 'pcnf'"
        )


def vertex_covers(variables: int, seed: int) -> Formula:
    """Returns the formula of the vertex covers of a random graph of degree 3: a ring and a random matching."""
    order = random.Random(seed).sample(range(1, variables + 1), variables)
    ring = [(vertex, vertex % variables + 1) for vertex in range(1, variables + 1)]
    return Formula(variables, ring + list(zip(order[::2], order[1::2], strict=False)))


def counting_network(formula: Formula) -> Network:
    """Returns the network whose value is the sum, over the models, of the product of their literals' weights.

    A variable is an index, and its weights are a vector. A clause is a tensor that is 1 except where all its literals
    are false. A long clause is a chain of these, by the Tseitin transformation.
    """
    tensors: list[tuple[Sequence[Hashable], np.ndarray]] = []
    used = set(formula.weights)
    links = itertools.count(formula.variables + 1)
    for clause in formula.clauses:
        distinct = set(clause)
        if any(-literal in distinct for literal in distinct):
            continue
        literals = sorted(distinct, key=abs)
        used.update(map(abs, literals))
        for start in range(len(literals) - 3):
            # The link stands for (first or second), and takes their place in the clause.
            first, second, link = literals[start], literals[start + 1], next(links)
            either = _satisfied([first, second])
            tensors.append(((abs(first), abs(second), link), np.stack([1 - either, either], axis=-1)))
            literals[start + 1] = link
        tensors.append(([abs(literal) for literal in literals[-3:]], _satisfied(literals[-3:])))
    exponent = formula.variables - len(used)
    for variable, pair in sorted(formula.weights.items()):
        vectors, shift = weight_vectors(*pair)
        tensors += [((variable,), vector) for vector in vectors]
        exponent += shift
        if len(tensors) > 4 * MAX_TENSORS:
            raise BadInput(f"the clauses and weights make over {4 * MAX_TENSORS:,} tensors, which is the limit")
    return from_tensors(tensors, exponent)


def _satisfied(literals: Sequence[int]) -> np.ndarray:
    tensor = np.ones((2,) * len(literals))
    tensor[tuple(int(literal < 0) for literal in literals)] = 0
    return tensor
