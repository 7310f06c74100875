"""One- and two-particle density matrices of a sparse wavefunction, with no search for pairs of determinants.

⟨bra|p† r† s q|ket⟩ is a sum over the determinants K with two electrons fewer, of ⟨bra|p† r†|K⟩⟨K|s q|ket⟩. So every
determinant gives up each pair of its electrons in turn, and those that leave the same K meet in a hash table. They are
taken one group at a time, such as all with the same β string, which keeps the table small. The time is linear in the
determinants and in the pairs of them that couple. `reference.density_matrices` is the specification.

`occupations` are zeros and ones of shape (determinants, 2, orbitals), with no determinant twice. Matrices are real,
and in PySCF's order.
"""

from typing import Any, NamedTuple

import numpy as np

from workloads.sci.hamiltonian.determinants import GOLDEN, equal_rows, pack
from workloads.support.jit import cached_njit

_kernel: Any = cached_njit(nogil=True, error_model="numpy")


def density_matrix(
    occupations: np.ndarray,
    coefficients: np.ndarray,
    rotation: np.ndarray,
    particles: int,
    *,
    by_spin: bool,
    bra: np.ndarray | None = None,
) -> np.ndarray:
    """The spin blocks of `one_particle` or `two_particle`, or their sum over all spins, in other orbitals.

    The orbitals of `occupations` are the columns of `rotation` in those.
    """
    blocks = (one_particle if particles == 1 else two_particle)(occupations, coefficients, bra)
    if not by_spin:
        beta_alpha = blocks[1].transpose(2, 3, 0, 1) if particles == 2 else 0
        blocks = blocks.sum(axis=0, keepdims=True) + beta_alpha
    for _ in range(2 * particles):
        blocks = np.tensordot(blocks, rotation, axes=(1, 1))
    return blocks if by_spin else blocks[0]


def one_particle(occupations: np.ndarray, coefficients: np.ndarray, bra: np.ndarray | None = None) -> np.ndarray:
    """[σ, p, q] is ⟨q†σ pσ⟩, for α and then β. `bra` is another state's coefficients, for transition matrices."""
    alpha, beta = occupations[:, 0], occupations[:, 1]
    pairs = ((beta, alpha), (alpha, beta))
    return np.array([_overlaps(_by_string(kept), moved, 1, coefficients, bra).T for kept, moved in pairs])


def two_particle(occupations: np.ndarray, coefficients: np.ndarray, bra: np.ndarray | None = None) -> np.ndarray:
    """[στ, p, q, r, s] is ⟨p†σ r†τ sτ qσ⟩, for αα, αβ and then ββ. `bra` is as in `one_particle`."""
    alpha, beta, n = occupations[:, 0], occupations[:, 1], occupations.shape[2]
    matrices = np.empty((3, n, n, n, n))
    for block, kept, moved in ((0, beta, alpha), (2, alpha, beta)):
        ordered = _overlaps(_by_string(kept), moved, 2, coefficients, bra).reshape(n, n, n, n)  # p < r and q < s
        ordered = ordered - ordered.transpose(1, 0, 2, 3)
        np.subtract(ordered.transpose(0, 2, 1, 3), ordered.transpose(0, 3, 1, 2), out=matrices[block])
    matrices[1] = _overlaps(_by_ionised_string(alpha), beta, 1, coefficients, bra).reshape(n, n, n, n).swapaxes(1, 2)
    return matrices


class _Groups(NamedTuple):
    """Sets of determinants that may leave the same K. A group consists of runs, each with one string of one spin."""

    order: np.ndarray  # the determinants, sorted by that string
    bounds: np.ndarray  # group g has the runs from bounds[g] to bounds[g + 1]
    starts: np.ndarray  # of each run, in `order`
    ends: np.ndarray
    orbitals: np.ndarray  # that the run's string has given up an electron from
    signs: np.ndarray  # of doing so
    choices: int  # of that orbital; 1 where the strings are kept whole


def _by_string(strings: np.ndarray) -> _Groups:
    """One group for each distinct row of `strings`."""
    order, bounds = equal_rows(pack(strings))
    runs = len(bounds) - 1
    return _Groups(order, np.arange(runs + 1), bounds[:-1], bounds[1:], np.zeros(runs, np.int64), np.ones(runs), 1)


def _by_ionised_string(strings: np.ndarray) -> _Groups:
    """One group for each string that is left when a row of `strings` loses an electron."""
    whole, n = _by_string(strings), strings.shape[1]
    distinct = strings[whole.order[whole.starts]]
    runs, orbitals = np.nonzero(distinct)
    signs = 1.0 - 2 * (np.arange(len(runs)) % max(1, int(distinct[0].sum())) & 1)
    order, bounds = equal_rows(pack(distinct)[runs] ^ pack(np.eye(n))[orbitals])
    runs = runs[order]
    return _Groups(whole.order, bounds, whole.starts[runs], whole.ends[runs], orbitals[order], signs[order], n)


def _overlaps(
    groups: _Groups, strings: np.ndarray, removed: int, ket: np.ndarray, bra: np.ndarray | None
) -> np.ndarray:
    """[x, y] is the overlap of `bra` without the electrons x and `ket` without the electrons y.

    Those are `removed` electrons from `strings`, after any that `groups` took. An index has their orbitals in base n.
    """
    strings, n = strings[groups.order], strings.shape[1]
    electrons = int(strings[0].sum())
    ways = electrons if removed == 1 else electrons * (electrons - 1) // 2
    entries = ways * np.diff(np.concatenate([[0], np.cumsum(groups.ends - groups.starts)])[groups.bounds])
    packed, bits = pack(strings), pack(np.eye(n))

    def triangle(later: np.ndarray, earlier: np.ndarray) -> np.ndarray:
        sums = np.zeros((groups.choices * n**removed,) * 2)
        if entries.any():
            left, right = (np.asarray(vector, np.float64)[groups.order] for vector in (later, earlier))
            _accumulate(*groups[1:-1], entries, packed, bits, removed == 2, left, right, sums)
        return sums

    if bra is not None:
        return triangle(bra, ket) + triangle(ket, bra).T
    half = triangle(ket, ket)
    return half + half.T


@_kernel
def _accumulate(
    bounds: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    run_orbitals: np.ndarray,
    run_signs: np.ndarray,
    entries: np.ndarray,
    strings: np.ndarray,
    bits: np.ndarray,
    in_pairs: bool,
    left: np.ndarray,
    right: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Adds left × right to `sums` for each entry and each earlier one with its K, and half for the entry itself.

    An entry is a determinant without some electrons, and group g has entries[g] of them. The table holds the latest
    entry for each K, and `previous` chains it to the earlier ones. bits[p] is the string with only p occupied.
    """
    n, words = bits.shape
    most = entries.max()
    table = np.empty(4 * most, np.int64)
    keys, values = np.empty((most, words), np.int64), np.empty(most)
    columns, previous = np.empty(most, np.int32), np.empty(most, np.int64)
    occupied = np.empty(n + 1, np.int64)
    for group in range(len(entries)):
        width = 1
        while 1 << width < 2 * entries[group]:
            width += 1
        mask, entry = (1 << width) - 1, 0
        table[: mask + 1] = -1
        for run in range(bounds[group], bounds[group + 1]):
            for row in range(starts[run], ends[run]):
                electrons = 0
                for p in range(n):
                    occupied[electrons] = p
                    electrons += (strings[row, p >> 6] >> (p & 63)) & 1
                for j in range(electrons):
                    for i in range(j if in_pairs else 1):
                        p, q = occupied[i] if in_pairs else run_orbitals[run], occupied[j]
                        mixed = 0
                        for word in range(words):
                            key = strings[row, word] ^ bits[q, word] ^ (bits[p, word] if in_pairs else 0)
                            keys[entry, word] = key
                            mixed = (mixed ^ key ^ (key >> 32)) * GOLDEN
                        slot = (mixed >> (64 - width)) & mask
                        while table[slot] >= 0:
                            difference = 0
                            for word in range(words):
                                difference |= keys[table[slot], word] ^ keys[entry, word]
                            if not difference:
                                break
                            slot = (slot + 1) & mask
                        sign, column = run_signs[run] * (1 - 2 * ((i + j) & 1)), p * n + q
                        other = previous[entry] = table[slot]
                        table[slot] = entry
                        columns[entry], values[entry] = column, sign * right[row]
                        weight = sign * left[row]
                        sums[column, column] += 0.5 * weight * values[entry]
                        while other >= 0:
                            sums[column, columns[other]] += weight * values[other]
                            other = previous[other]
                        entry += 1
