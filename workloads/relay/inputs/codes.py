"""Memory experiments that need no file: bivariate bicycle codes, and Stim's surface codes."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import stim
from numpy.typing import NDArray

Monomial = tuple[int, int]  # the powers of x and y


@dataclass(frozen=True)
class Bicycle:
    """The bivariate bicycle code with checks [A | B] and [Bᵀ | Aᵀ] on a torus. The terms' order is the gates'."""

    torus: tuple[int, int]
    a: tuple[Monomial, Monomial, Monomial]
    b: tuple[Monomial, Monomial, Monomial]
    distance: int


BICYCLES = {
    "bb72": Bicycle((6, 6), ((3, 0), (0, 1), (0, 2)), ((0, 3), (1, 0), (2, 0)), 6),
    "gross": Bicycle((12, 6), ((3, 0), (0, 1), (0, 2)), ((0, 3), (1, 0), (2, 0)), 12),
    "two_gross": Bicycle((12, 12), ((3, 0), (0, 2), (0, 7)), ((0, 3), (1, 0), (2, 0)), 18),
}
SURFACES = {"surface": "surface_code:rotated_memory_x"} | {
    task: task
    for task in (f"surface_code:{form}_memory_{basis}" for form in ("rotated", "unrotated") for basis in "xz")
}

# The depth-7 cycle of Bravyi et al.: which of its six neighbours a check meets in each layer of CNOTs.
_X_ORDER = (None, 1, 4, 3, 5, 0, 2)
_Z_ORDER = (3, 5, 0, 1, 2, 4, None)


def bicycle_circuit(code: Bicycle, rounds: int, noise: float) -> stim.Circuit:
    """An X memory in which every reset, CNOT, check measurement and idle step fails with probability `noise`.

    The last readout of the data is perfect. Qubits are the left data, the right data, the X checks and the Z checks.
    """
    half = code.torus[0] * code.torus[1]
    data, x_checks, z_checks = range(2 * half), range(2 * half, 3 * half), range(3 * half, 4 * half)
    x_neighbours = np.concatenate([_shifts(code, code.a, 1), half + _shifts(code, code.b, 1)])  # 6 × checks
    z_neighbours = np.concatenate([_shifts(code, code.b, -1), half + _shifts(code, code.a, -1)])

    def on(qubits: Iterable[int], *gates: str) -> list[str]:
        targets = " ".join(map(str, qubits))
        return [f"{gate} {targets}" for gate in gates]

    def records(kind: str, offsets: Iterable[int]) -> str:
        return " ".join([kind, *(f"rec[{offset}]" for offset in offsets)])

    cycle = on(x_checks, "RX", f"Z_ERROR({noise})") + on(z_checks, "R", f"X_ERROR({noise})")
    for x_step, z_step in zip(_X_ORDER, _Z_ORDER, strict=True):
        pairs = [] if x_step is None else list(zip(x_checks, x_neighbours[x_step], strict=True))
        pairs += [] if z_step is None else list(zip(z_neighbours[z_step], z_checks, strict=True))
        cycle += [*on((qubit for pair in pairs for qubit in pair), "CX", f"DEPOLARIZE2({noise})"), "TICK"]
    cycle += on(z_checks, f"M({noise})") + on(x_checks, f"MX({noise})")

    first = on(data, "RX", f"Z_ERROR({noise})") + cycle + [records("DETECTOR", [back]) for back in range(-half, 0)]
    later = on(data, f"DEPOLARIZE1({noise})") * 2 + cycle  # a data qubit rests for two of a round's eight steps
    later += [records("DETECTOR", [back, back - 2 * half]) for back in range(-2 * half, 0)]
    last = on(data, f"DEPOLARIZE1({noise})", "MX")
    last += [records("DETECTOR", [check - 3 * half, *(x_neighbours[:, check] - 2 * half)]) for check in range(half)]
    for index, support in enumerate(_logical_supports(x_neighbours, z_neighbours)):
        last.append(records(f"OBSERVABLE_INCLUDE({index})", [qubit - 2 * half for qubit in support]))
    first_round, later_round, readout = (stim.Circuit("\n".join(lines)) for lines in (first, later, last))
    return first_round + later_round * (rounds - 1) + readout


def _shifts(code: Bicycle, terms: Iterable[Monomial], sign: int) -> NDArray[np.int64]:
    """For each term, where it moves each site of the torus."""
    sites = np.arange(code.torus[0] * code.torus[1]).reshape(code.torus)
    return np.array([np.roll(sites, (-sign * x, -sign * y), axis=(0, 1)).ravel() for x, y in terms])


def _logical_supports(x_neighbours: NDArray[np.int64], z_neighbours: NDArray[np.int64]) -> list[list[int]]:
    """X operators that commute with the Z checks and are independent of the X checks. Vectors are Python integers."""
    qubits = 2 * x_neighbours.shape[1]

    def reduced(vector: int, basis: dict[int, int]) -> int:
        while vector and vector.bit_length() in basis:
            vector ^= basis[vector.bit_length()]
        if vector:
            basis[vector.bit_length()] = vector
        return vector

    # A qubit's syndrome sits above its own bit, so a vector that is left with low bits only has no syndrome.
    seen: dict[int, int] = {}
    for qubit in range(qubits):
        syndrome = sum(1 << int(check) for check in np.nonzero(z_neighbours == qubit)[1])
        reduced(syndrome << qubits | 1 << qubit, seen)
    span: dict[int, int] = {}
    for support in x_neighbours.T.tolist():
        reduced(sum(1 << qubit for qubit in support), span)
    logicals = [vector for top, vector in seen.items() if top <= qubits and reduced(vector, span)]
    return [[qubit for qubit in range(qubits) if vector >> qubit & 1] for vector in logicals]
