"""A CSS code from its two check matrices: its logical operators, and its memory under code-capacity noise."""

from collections.abc import Iterable, Sequence

import numpy as np
import stim
from scipy.sparse import csc_array

from workloads.errors import BadInput

MAX_QUBITS = 10_000  # finding the logical operators takes time cubic in this, at worst

Supports = Sequence[Sequence[int]]  # the qubits of each operator


def code_capacity_circuit(
    x_checks: csc_array, z_checks: csc_array, basis: str, noise: float, names: Sequence[str]
) -> stim.Circuit:
    """Returns a memory in `basis` whose qubits are each depolarized once at rate `noise`, between perfect checks.

    Its detectors are the rows of `x_checks` and then those of `z_checks`.

    Raises:
        BadInput: The matrices, which messages call `names`, are no CSS code with a logical qubit, or are too large.
    """
    _check_css(x_checks, z_checks, names)
    qubits = x_checks.shape[1]
    supports = {"x": x_checks.tolil().rows.tolist(), "z": z_checks.tolil().rows.tolist()}
    other = "z" if basis == "x" else "x"
    logicals = logical_supports(supports[basis], supports[other], qubits)
    if not logicals:
        raise BadInput(f"the checks of {names[0]} and {names[1]} leave no logical qubit; check both matrices")
    operators = [(pauli, support) for pauli in "xz" for support in supports[pauli]]
    checks = len(operators)
    operators += [(basis, support) for support in logicals]
    measure = [
        "MPP " + "*".join(f"{pauli.upper()}{qubit}" for qubit in support) if support else "MPAD 0"
        for pauli, support in operators
    ]
    lines = [*measure, f"DEPOLARIZE1({noise}) {' '.join(map(str, range(qubits)))}", *measure]
    for index in range(len(operators)):
        kind = "DETECTOR" if index < checks else f"OBSERVABLE_INCLUDE({index - checks})"
        lines.append(f"{kind} rec[{index - len(operators)}] rec[{index - 2 * len(operators)}]")
    return stim.Circuit("\n".join(lines))


def logical_supports(stabilizers: Supports, opposite_checks: Supports, qubits: int) -> list[list[int]]:
    """Returns operators of the `stabilizers`' kind, independent of them, that commute with the `opposite_checks`.

    It is Gaussian elimination over GF(2), with Python's integers as vectors.
    """

    def reduced(vector: int, basis: dict[int, int]) -> int:
        while vector and vector.bit_length() in basis:
            vector ^= basis[vector.bit_length()]
        if vector:
            basis[vector.bit_length()] = vector
        return vector

    syndromes = [0] * qubits
    for check, support in enumerate(opposite_checks):
        for qubit in support:
            syndromes[qubit] |= 1 << check
    # A qubit's syndrome sits above its own bit, so a vector that is left with low bits only has no syndrome.
    seen: dict[int, int] = {}
    for qubit, syndrome in enumerate(syndromes):
        reduced(syndrome << qubits | 1 << qubit, seen)
    span: dict[int, int] = {}
    for support in stabilizers:
        reduced(sum(1 << qubit for qubit in support), span)
    logicals = [vector for top, vector in seen.items() if top <= qubits and reduced(vector, span)]
    return [list(_set_bits(vector)) for vector in logicals]


def _set_bits(vector: int) -> Iterable[int]:
    return (place for place, digit in enumerate(reversed(f"{vector:b}")) if digit == "1")


def _check_css(x_checks: csc_array, z_checks: csc_array, names: Sequence[str]) -> None:
    x_name, z_name = names
    if x_checks.shape[1] != z_checks.shape[1]:
        raise BadInput(
            f"{x_name} has the shape {x_checks.shape} and {z_name} has {z_checks.shape}; "
            "both need a column for each qubit"
        )
    if max(*x_checks.shape, *z_checks.shape) > MAX_QUBITS:
        raise BadInput(
            f"{x_name} and {z_name} have the shapes {x_checks.shape} and {z_checks.shape}, and logical operators are "
            f"derived for at most {MAX_QUBITS:,} qubits or checks of a kind; give checks and observables instead"
        )
    overlaps = (x_checks @ z_checks.T).tocoo()  # bytes that overflow keep their parity
    odd = np.flatnonzero(overlaps.data & 1)
    if len(odd):
        raise BadInput(
            f"the checks do not commute: row {overlaps.row[odd[0]]} of {x_name} and row {overlaps.col[odd[0]]} of "
            f"{z_name}, counted from 0, share an odd number of qubits (such pairs: {len(odd):,}); "
            "check that both matrices are of one code, with its qubits in one order"
        )
