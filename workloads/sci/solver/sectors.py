"""Where to start. Selection never leaves the symmetry sector of its first determinant, so low ones are compared."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import xor

import numpy as np
from scipy.sparse.csgraph import connected_components

from workloads.errors import BadInput
from workloads.sci.hamiltonian.configurations import configuration_sizes
from workloads.sci.hamiltonian.determinants import Wavefunction, format_determinant, pack
from workloads.sci.hamiltonian.integrals import Hamiltonian, pair_index
from workloads.sci.solver.pipeline import LOOSE, Pipeline

_MAX_STARTS = 12
_BROKEN = 1e-7  # Hartree: a smaller integral does not count as breaking a symmetry
_RACE_SIZES = (1, 16, 64, 256, 1024)
_RACE_EXCITATIONS = 2**24  # of one space, which bounds the race's cost on large problems
_RACE_SCREENING = 1e-4


class Sectors:
    """Tells the symmetry sector of a determinant: its parity under each symmetry of the integrals."""

    def __init__(self, hamiltonian: Hamiltonian) -> None:
        self._masks = pack(np.tile(symmetries(hamiltonian).T, 2))
        self._codes = np.random.default_rng(0).integers(1, 2**62, len(self._masks))

    def labels(self, determinants: np.ndarray) -> np.ndarray:
        """A number for each determinant, which those of one sector share. It is a hash of the parities."""
        labels = np.zeros(len(determinants), np.int64)
        for mask, code in zip(self._masks, self._codes, strict=True):
            folded = np.bitwise_xor.reduce(determinants & mask, axis=1)
            labels ^= code * (np.bitwise_count(folded.view(np.uint64)) & 1)
        return labels

    def of(self, state: Wavefunction) -> int:
        """The label of a state that lies in one sector."""
        return int(self.labels(state.determinants[[abs(state.coefficients).argmax()]])[0])

    def confined(self, states: Sequence[Wavefunction]) -> list[Wavefunction]:
        """States that share their determinants, each with only those of its own sector."""
        labels = self.labels(states[0].determinants)
        rows = [labels == self.of(one) for one in states]
        return [
            Wavefunction(one.determinants[own], one.coefficients[own], one.energy)
            for one, own in zip(states, rows, strict=True)
        ]


def choose_start(
    pipeline: Pipeline, max_determinants: int, hints: Sequence[np.ndarray] = (), *, spin_adapted: bool = False
) -> np.ndarray:
    """The occupations of the start whose sector has the lowest energy, by small solves with second-order corrections.

    A sector drops out once it trails by more than half of the corrections, which are the measure of what is unknown.
    `hints` are more occupations to try.
    """
    if pipeline.hamiltonian.leading is not None and not spin_adapted:
        return pipeline.hamiltonian.leading
    hints = [one for one in hints if has_irrep(pipeline.hamiltonian, one)]
    starts = list({one.tobytes(): one for one in [*low_determinants(pipeline.hamiltonian), *hints]}.values())
    if spin_adapted:
        largest_configuration = min(max_determinants, _RACE_SIZES[-1])
        distinct = {paired(pipeline.hamiltonian, start, largest_configuration).tobytes(): None for start in starts}
        starts = [np.frombuffer(start, np.uint8) for start in distinct]
        starts.sort(key=lambda start: pipeline.hamiltonian.diagonal(start).round(9))
    if max_determinants == 1:
        return starts[0]
    settings = replace(pipeline.settings, selector="perturbative", screening=_RACE_SCREENING)
    racer = replace(pipeline, settings=settings)
    largest = min(max_determinants, _RACE_EXCITATIONS // max(1, pipeline.hamiltonian.filling.excitations))
    states = [racer.begin(start, spin_adapted=spin_adapted) for start in starts]
    for size in _RACE_SIZES:
        if len(states) == 1 or size > max(largest, _RACE_SIZES[1]):
            break
        if size > 1:
            states = [racer.round(state, size, LOOSE)[0] for state in states]
        corrections = np.array([racer.second_order(state.current, state.screening, damped=True) for state in states])
        estimates = (corrections + [state.current.energy for state in states]).round(7)
        leader = estimates.argmin()
        doubt = 1.0 if size == 1 else 0.5  # a lone determinant's correction is the roughest
        margins = doubt * np.maximum(-corrections, -corrections[leader]) + 1e-3
        states = [states[k] for k in estimates.argsort(kind="stable") if estimates[k] - estimates[leader] <= margins[k]]
    return states[0].start


def low_determinants(hamiltonian: Hamiltonian) -> list[np.ndarray]:
    """The lowest determinant of each of the lowest classes, by descent; the first is the lowest of all.

    A class is a parity under each symmetry of the integrals, with the fewest open shells or with more. The second part
    tells a singlet from a triplet, and catches most symmetries that the orbitals hide.
    Raises BadInput if none has the Hamiltonian's `irrep`.
    """
    filling, n = hamiltonian.filling, hamiltonian.filling.orbitals
    parities = np.tile(symmetries(hamiltonian), (2, 1))
    # A random sum of its parities names a class.
    codes = np.random.default_rng(0).integers(1, 2**40, parities.shape[1] + 1)

    lowest: dict[int, tuple[float, bytes]] = {}
    seen: set[bytes] = set()
    waiting = [filling.first_orbitals.tobytes(), aufbau(hamiltonian).tobytes()]
    while waiting:
        for occupation in waiting:
            seen.add(occupation)
            near = neighbourhood(np.frombuffer(occupation, np.uint8))
            energies = hamiltonian.diagonal(near).round(9)
            more_open = (near[:, :n] != near[:, n:]).sum(axis=1) > abs(filling.alpha - filling.beta)
            classes = np.column_stack([(near @ parities).astype(int) & 1, more_open]) @ codes
            order = energies.argsort(kind="stable")
            for row in order[np.unique(classes[order], return_index=True)[1]]:
                if energies[row] < lowest.get(classes[row], (math.inf,))[0]:
                    lowest[classes[row]] = (energies[row], near[row].astype(np.uint8).tobytes())
        ranked = [occupation for _, occupation in sorted(lowest.values())]
        leaders = [one for one in ranked if has_irrep(hamiltonian, np.frombuffer(one, np.uint8))][:_MAX_STARTS]
        # The way to an irrep leads through the others.
        explored = [*ranked[:_MAX_STARTS], *leaders] if leaders else ranked
        waiting = [occupation for occupation in dict.fromkeys(explored) if occupation not in seen]
    if not leaders:
        raise BadInput("no determinant of these orbitals and electrons has the irrep asked for; choose another")
    return [np.frombuffer(occupation, np.uint8) for occupation in leaders]


def aufbau(hamiltonian: Hamiltonian) -> np.ndarray:
    """The aufbau determinant: each electron in turn takes the orbital that is lowest in the field of the others."""
    filling, (field, repulsion), n = hamiltonian.filling, hamiltonian.diagonal_form, hamiltonian.filling.orbitals
    occupation = np.zeros(2 * n)
    for electron in range(max(filling.alpha, filling.beta)):
        for spin, count in enumerate((filling.alpha, filling.beta)):
            if electron < count:
                cost = np.where(occupation > 0, np.inf, field + repulsion @ occupation)
                occupation[spin * n + cost[spin * n : spin * n + n].argmin()] = 1
    return occupation.astype(np.uint8)


def irrep(hamiltonian: Hamiltonian, start: np.ndarray) -> int:
    """The irreducible representation of a determinant. ORBSYM's labels, less one, multiply by exclusive or."""
    return 1 + reduce(xor, (np.tile(hamiltonian.irreps, 2)[start > 0] - 1).tolist())


def has_irrep(hamiltonian: Hamiltonian, occupations: np.ndarray) -> np.ndarray:
    """Whether each row of `occupations` has the Hamiltonian's `irrep`. All do where it has none."""
    if hamiltonian.irrep is None:
        return np.full(occupations.shape[:-1], True)
    labels = (occupations > 0) * (np.tile(hamiltonian.irreps, 2) - 1)
    return np.bitwise_xor.reduce(labels, axis=-1) + 1 == hamiltonian.irrep


def sector_name(hamiltonian: Hamiltonian, start: np.ndarray) -> str:
    """Words for the sector of the determinant `start`, as the report shows them."""
    if not hamiltonian.irreps:
        return f"that of the determinant {format_determinant(start)}"
    return f"irrep {irrep(hamiltonian, start)}, that of the determinant {format_determinant(start)}"


def paired(hamiltonian: Hamiltonian, start: np.ndarray, limit: int) -> np.ndarray:
    """`start`, with open shells paired up at the least cost until its configuration has at most `limit` members."""
    while (size := configuration_sizes(start)) > limit:
        near = neighbourhood(start)
        smaller = near[configuration_sizes(near) < size]
        if (same_irrep := has_irrep(hamiltonian, smaller)).any():
            smaller = smaller[same_irrep]
        start = smaller[hamiltonian.diagonal(smaller).round(9).argmin()].astype(np.uint8)
    return start


def neighbourhood(occupation: np.ndarray) -> np.ndarray:
    """The determinant itself, and all that move one electron or one closed pair."""
    n = len(occupation) // 2
    alpha, beta = occupation.reshape(2, n) > 0
    unit, none = np.eye(n), np.zeros((n, n))
    moves = [np.zeros((1, 2 * n))]
    for full, empty, change in (
        (alpha, ~alpha, np.hstack([unit, none])),
        (beta, ~beta, np.hstack([none, unit])),
        (alpha & beta, ~alpha & ~beta, np.hstack([unit, unit])),
    ):
        moves.append((change[empty][None] - change[full][:, None]).reshape(-1, 2 * n))
    return occupation + np.concatenate(moves)


def symmetries(hamiltonian: Hamiltonian) -> np.ndarray:
    """(orbitals, symmetries) of zeros and ones: the sets of orbitals whose electron count keeps its parity under H.

    They come from the integrals, since ORBSYM is often missing or all ones. An integral (pq|rs) demands that its four
    orbitals' labels cancel; elimination over GF(2) leaves the most general labels that do.
    """
    n = hamiltonian.filling.orbitals
    p, q = np.tril_indices(n)
    # Pairs of orbitals that an integral links have the same parity. Pair 0 is an orbital with itself, and so is even.
    links = abs(hamiltonian.two_body) > _BROKEN
    links[0, pair_index(n)[abs(hamiltonian.one_body) > _BROKEN]] = True
    _, groups = connected_components(links, directed=False)
    leaders = np.unique(groups, return_index=True)[1][groups]
    labels = [1 << orbital for orbital in range(n)]
    for a, b, c, d in zip(p.tolist(), q.tolist(), p[leaders].tolist(), q[leaders].tolist(), strict=True):
        if rest := labels[a] ^ labels[b] ^ labels[c] ^ labels[d]:
            labels = [label ^ rest if label & rest & -rest else label for label in labels]
    bits = np.array([[label >> bit & 1 for bit in range(n)] for label in labels], dtype=float)
    return bits[:, bits.any(axis=0)]
