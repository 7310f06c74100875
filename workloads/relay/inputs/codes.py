"""Memory experiments that need no file: bivariate bicycle codes, and Stim's surface codes."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import stim
from numpy.typing import NDArray

from workloads.errors import BadInput
from workloads.relay.inputs.css import logical_supports
from workloads.relay.inputs.polynomials import Monomial


@dataclass(frozen=True)
class Bicycle:
    """The bivariate bicycle code with checks [A | B] and [Bᵀ | Aᵀ] on a torus. The terms' order is the gates'."""

    torus: tuple[int, int]
    a: tuple[Monomial, ...]
    b: tuple[Monomial, ...]
    distance: int | None = None


BICYCLES = {
    "bb72": Bicycle((6, 6), ((3, 0), (0, 1), (0, 2)), ((0, 3), (1, 0), (2, 0)), 6),
    "gross": Bicycle((12, 6), ((3, 0), (0, 1), (0, 2)), ((0, 3), (1, 0), (2, 0)), 12),
    "two_gross": Bicycle((12, 12), ((3, 0), (0, 2), (0, 7)), ((0, 3), (1, 0), (2, 0)), 18),
}
SURFACES = {"surface": "surface_code:rotated_memory_x"} | {
    task: task
    for task in (f"surface_code:{form}_memory_{basis}" for form in ("rotated", "unrotated") for basis in "xz")
}


def bicycle_circuit(code: Bicycle, rounds: int, noise: float, basis: str = "x") -> stim.Circuit:
    """Returns a memory in `basis` whose resets, CNOTs, check measurements and idle steps each fail at rate `noise`.

    The last readout of the data is perfect. Qubits are the left data, the right data, the X checks and the Z checks.

    Raises:
        BadInput: The code has no logical qubit.
    """
    half = code.torus[0] * code.torus[1]
    data, x_checks, z_checks = range(2 * half), range(2 * half, 3 * half), range(3 * half, 4 * half)
    x_neighbours = np.concatenate([_shifts(code, code.a, 1), half + _shifts(code, code.b, 1)])  # terms × checks
    z_neighbours = np.concatenate([_shifts(code, code.b, -1), half + _shifts(code, code.a, -1)])
    kept, opposite = (x_neighbours, z_neighbours) if basis == "x" else (z_neighbours, x_neighbours)
    logicals = logical_supports(kept.T.tolist(), opposite.T.tolist(), len(data))
    if not logicals:
        raise BadInput(
            f"these polynomials give no logical qubit where x^{code.torus[0]} = y^{code.torus[1]} = 1; "
            "check them, and the order of the torus's sides"
        )

    def on(qubits: Iterable[int], *gates: str) -> list[str]:
        targets = " ".join(map(str, qubits))
        return [f"{gate} {targets}" for gate in gates]

    def records(kind: str, offsets: Iterable[int]) -> str:
        return " ".join([kind, *(f"rec[{offset}]" for offset in offsets)])

    cycle = on(x_checks, "RX", f"Z_ERROR({noise})") + on(z_checks, "R", f"X_ERROR({noise})")
    for x_step, z_step in zip(*_cnot_order(len(code.a), len(code.b)), strict=True):
        pairs = [] if x_step is None else list(zip(x_checks, x_neighbours[x_step], strict=True))
        pairs += [] if z_step is None else list(zip(z_neighbours[z_step], z_checks, strict=True))
        cycle += [*on((qubit for pair in pairs for qubit in pair), "CX", f"DEPOLARIZE2({noise})"), "TICK"]
    cycle += on(z_checks, f"M({noise})") + on(x_checks, f"MX({noise})")

    reset, flip, readout_gate = ("RX", "Z_ERROR", "MX") if basis == "x" else ("R", "X_ERROR", "M")
    known = range(-half, 0) if basis == "x" else range(-2 * half, -half)  # the records of the basis's checks in a cycle
    first = on(data, reset, f"{flip}({noise})") + cycle + [records("DETECTOR", [back]) for back in known]
    later = on(data, f"DEPOLARIZE1({noise})") * 2 + cycle  # a data qubit rests for two of a round's steps
    later += [records("DETECTOR", [back, back - 2 * half]) for back in range(-2 * half, 0)]
    last = on(data, f"DEPOLARIZE1({noise})", readout_gate)
    last += [records("DETECTOR", np.append(back, kept[:, check]) - 2 * half) for check, back in enumerate(known)]
    for index, support in enumerate(logicals):
        last.append(records(f"OBSERVABLE_INCLUDE({index})", [qubit - 2 * half for qubit in support]))
    first_round, later_round, readout = (stim.Circuit("\n".join(lines)) for lines in (first, later, last))
    return first_round + later_round * (rounds - 1) + readout


def _cnot_order(a_terms: int, b_terms: int) -> tuple[list[int | None], list[int | None]]:
    """Returns the neighbour that an X check and a Z check meet in each layer: for 3 + 3 terms, Bravyi et al.'s.

    An X check's neighbours are the terms of A and then of B, and a Z check's are those of B and then of A. X checks
    take A's odd terms before B and its even terms after, and Z checks do the reverse. So on the two qubits that a pair
    of terms makes them share, the same check comes first, and the measurements commute.
    """
    odd, even, wait = range(1, a_terms, 2), range(0, a_terms, 2), [None] * (a_terms % 2)
    x_middle = [1, 0, 2] if b_terms == 3 else range(b_terms)
    x_order = [*wait, *odd, *(a_terms + term for term in x_middle), *even]
    z_order = [*(b_terms + term for term in even), *range(b_terms), *(b_terms + term for term in odd), *wait]
    return x_order, z_order


def _shifts(code: Bicycle, terms: Iterable[Monomial], sign: int) -> NDArray[np.int64]:
    """Returns, for each term, where it moves each site of the torus."""
    sites = np.arange(code.torus[0] * code.torus[1]).reshape(code.torus)
    return np.array([np.roll(sites, (-sign * x, -sign * y), axis=(0, 1)).ravel() for x, y in terms])
