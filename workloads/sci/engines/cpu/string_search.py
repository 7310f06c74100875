"""Rows of the Hamiltonian within a selected space, found by comparing its determinants.

Nearly all excitations of a determinant leave the space, so generating them and looking each one up is mostly wasted.
Here the space is sorted into runs with one α string, and again into runs with one β string, as in the fast Hamiltonian
construction of heat-bath CI. A determinant couples only to those in its own two runs, and to those whose α and β
strings are both singly excited. The latter lie in the runs of the singly excited strings of either spin, so the spin
with fewer of them is searched. `reference.SlaterCondon.matrix` is the specification.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit

from workloads.sci.engines.cpu.kernels import Words, popcount, trailing_zeros, uint64
from workloads.sci.engines.interface import RowSearch
from workloads.sci.hamiltonian.determinants import equal_rows, pack, unpack
from workloads.sci.hamiltonian.excitation_tables import NEGLIGIBLE
from workloads.sci.hamiltonian.integrals import Hamiltonian, pair_index
from workloads.support.jit import cached_njit

_ONE = np.uint64(1)
_ENTRY_BYTES = 28  # a match, and a column and an element in the scratch arrays and in their copies


class _Runs(NamedTuple):
    """The runs of one spin. A family is the strings that are equal once each has lost one of its electrons."""

    determinants: np.ndarray  # the space, run by run
    positions: np.ndarray  # of those in the space
    bounds: np.ndarray  # run r is from bounds[r] to bounds[r + 1]
    run_of: np.ndarray  # each position's run
    families: np.ndarray  # (runs, electrons)
    members: np.ndarray  # the runs of family f are from member_bounds[f] to member_bounds[f + 1]
    member_bounds: np.ndarray
    reach: np.ndarray  # of each run: the determinants whose string is a single excitation of its own


class StringSearch(RowSearch):
    """An index of `space`, which gives up to `batch` rows of H at a time, without the diagonal."""

    def __init__(self, hamiltonian: Hamiltonian, space: np.ndarray, batch: int, room_bytes: int) -> None:
        """Raises MemoryError before it would take more than `room_bytes`."""
        filling = hamiltonian.filling
        self._space, self._longest = space, min(filling.excitations, len(space))
        room_bytes -= batch * self._longest * _ENTRY_BYTES + len(space) * _sorted_bytes(space)
        self._runs = tuple(_runs(space, spin, filling.orbitals, room_bytes // 2) for spin in (0, 1))
        one_body, two_body = (
            np.ascontiguousarray(part, float) for part in (hamiltonian.one_body, hamiltonian.two_body)
        )
        self._integrals = one_body, two_body, pair_index(filling.orbitals).astype(np.uint32)
        self._scratch = np.empty(batch * self._longest, np.uint32), np.empty(batch * self._longest)

    def comparisons(self, rows: slice) -> int:
        """How many determinants are compared with those `rows`."""
        own = sum(int(np.diff(runs.bounds)[runs.run_of[rows]].sum()) for runs in self._runs)
        alpha, beta = (runs.reach[runs.run_of[rows]] for runs in self._runs)
        return own + int(np.minimum(alpha, beta).sum())

    def block(self, start: int, end: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        offsets, words = np.zeros(end - start + 1, np.int64), (0,) * self._space.shape[1]
        matches = np.empty(self._longest + 1, np.uint32)
        _search(words, self._space, start, self._runs, *self._integrals, matches, offsets, *self._scratch)
        columns, elements = (array[: offsets[-1]].copy() for array in self._scratch)
        return offsets, columns, elements


def _sorted_bytes(space: np.ndarray) -> int:
    """About what a bit string takes while it is sorted into runs or families, and afterwards."""
    return 32 * space.shape[1] + 48


def _runs(space: np.ndarray, spin: int, orbitals: int, room_bytes: int) -> _Runs:
    if room_bytes < 0:
        raise MemoryError
    strings = space & pack((np.arange(2 * orbitals) // orbitals == spin)[None])
    positions, bounds = equal_rows(strings)
    lengths, distinct = np.diff(bounds), strings[positions[bounds[:-1]]]
    if (
        len(distinct) * (2 * orbitals + unpack(distinct[:1], 2 * orbitals).sum(dtype=int) * _sorted_bytes(space))
        > room_bytes
    ):
        raise MemoryError
    run_of = np.empty(len(space), np.uint32)
    run_of[positions] = np.repeat(np.arange(len(lengths)), lengths)
    runs, electrons = np.nonzero(unpack(distinct, 2 * orbitals))
    order, member_bounds = equal_rows(distinct[runs] ^ pack(np.eye(2 * orbitals))[electrons])
    families = np.empty(len(runs), np.uint32)
    families[order] = np.repeat(np.arange(len(member_bounds) - 1), np.diff(member_bounds))
    others = np.bincount(families, lengths[runs])[families] - lengths[runs]
    positions, bounds, members, member_bounds = (
        array.astype(np.uint32) for array in (positions, bounds, runs[order], member_bounds)
    )
    by_run, reach = families.reshape(len(lengths), -1), np.bincount(runs, others, len(lengths)).astype(np.int64)
    return _Runs(space[positions], positions, bounds, run_of, by_run, members, member_bounds, reach)


@njit(inline="always")
def _distance(words: Words, first: np.ndarray, row: int, second: np.ndarray, other: int) -> Any:
    """The spin orbitals in which two determinants differ."""
    count = uint64(0)
    for w in range(len(words)):
        count += popcount(uint64(first[row, w] ^ second[other, w]))
    return count


@njit(inline="always")
def _lacking(words: Words, space: np.ndarray, row: int, other: int) -> tuple[Any, Any]:
    """The first and the last of the one or two spin orbitals that `row` fills and `other` does not."""
    first = last = uint64(64 * len(words))
    for w in range(len(words)):
        word = uint64(space[row, w] & ~space[other, w])
        if len(words) == 1 or word:
            rest = word & (word - _ONE)
            first = min(first, uint64(64 * w) + trailing_zeros(word))
            last = uint64(64 * w) + trailing_zeros(rest if rest else word)
    return first, last


@cached_njit(nogil=True, error_model="numpy")
def _search(
    words: Words,
    space: np.ndarray,
    start: int,
    both_runs: tuple[_Runs, _Runs],
    one_body: np.ndarray,
    two_body: np.ndarray,
    pair: np.ndarray,
    matches: np.ndarray,
    offsets: np.ndarray,
    columns: np.ndarray,
    elements: np.ndarray,
) -> None:
    """Writes compressed sparse rows from `start` on, as many as `offsets` has room for. Signs are the tables'."""
    n = uint64(len(one_body))
    signs, occupied = np.empty(2 * len(one_body)), np.empty(2 * len(one_body) + 1, np.uint64)
    at = uint64(0)
    for place in range(len(offsets) - 1):
        row, count = uint64(start + place), uint64(0)
        # Every determinant is written to `matches`, and only a match is kept, so that no branch is mispredicted.
        for runs in both_runs:
            determinants, positions, run = runs.determinants, runs.positions, runs.run_of[row]
            for k in range(uint64(runs.bounds[run]), uint64(runs.bounds[run + _ONE])):
                matches[count] = positions[k]
                count += uint64(_distance(words, space, row, determinants, k) - _ONE < uint64(4))
        alpha, beta = both_runs
        runs = alpha if alpha.reach[alpha.run_of[row]] <= beta.reach[beta.run_of[row]] else beta
        determinants, positions, bounds, run_of, families, members, member_bounds, _ = runs
        for electron in range(families.shape[1]):
            family = families[run_of[row], electron]
            for member in range(uint64(member_bounds[family]), uint64(member_bounds[family + _ONE])):
                run = members[member]
                if run != run_of[row]:
                    for k in range(uint64(bounds[run]), uint64(bounds[run + _ONE])):
                        matches[count] = positions[k]
                        count += uint64(_distance(words, space, row, determinants, k) == uint64(4))

        electrons = uint64(0)
        for x in range(n + n):
            signs[x], occupied[electrons] = 1.0 - 2.0 * (electrons & _ONE), x
            electrons += (uint64(space[row, x >> uint64(6)]) >> (x & uint64(63))) & _ONE
        for match in range(count):
            column = matches[match]
            i, j = _lacking(words, space, row, column)
            a, b = _lacking(words, space, column, row)
            shift, second_shift = n * uint64(i >= n), n * uint64(j >= n)
            p, q, r, s = i - shift, a - shift, j - second_shift, b - second_shift
            if i == j:
                value = one_body[p, q]
                for k in range(electrons):
                    own_shift = n * uint64(occupied[k] >= n)
                    t = occupied[k] - own_shift
                    value += two_body[pair[p, q], pair[t, t]]
                    if own_shift == shift:
                        value -= two_body[pair[p, t], pair[q, t]]
                value *= signs[i] * signs[a] * (1.0 - 2.0 * (i < a))
            else:
                value = two_body[pair[p, q], pair[r, s]]
                if shift == second_shift:
                    value -= two_body[pair[p, s], pair[r, q]]
                value *= (
                    signs[i] * signs[j] * signs[a] * signs[b] * (2.0 * ((a > i) ^ (a > j) ^ (b > i) ^ (b > j)) - 1.0)
                )
            columns[at], elements[at] = column, value
            at += uint64(abs(value) > NEGLIGIBLE)
        offsets[place + 1] = at
