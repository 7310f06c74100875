"""The Numba kernels: generation of couplings, sorting, hash lookup, the diagonal, sparse products and determinants.

`words` is a tuple as long as a determinant, which makes that length a constant of the compiled code. Indices in the
inner loops are unsigned, which spares Numba's test for negative ones.
"""

from typing import Any

import numba
import numpy as np
from numba import njit
from numba.cpython.unsafe import numbers
from numba.extending import intrinsic

from workloads.sci.hamiltonian.determinants import GOLDEN
from workloads.sci.hamiltonian.excitation_tables import ExcitationTables
from workloads.support.jit import cached_njit

Words = tuple[int, ...]
_ONE = np.uint64(1)
_ALL = np.uint64(2**64 - 1)
# Numba's own annotations describe these as Python sees them, not as compiled code does.
uint64: Any = numba.uint64
trailing_zeros: Any = numbers.trailing_zeros
_kernel: Any = cached_njit(nogil=True, error_model="numpy")


popcount: Any = intrinsic(
    lambda context, word: (word(word), lambda context, builder, signature, arguments: builder.ctpop(arguments[0]))
)


@_kernel
def generate_couplings(
    words: Words,
    tables: ExcitationTables,
    block_rows: np.ndarray,
    blocks: np.ndarray,
    bits: np.ndarray,
    tile: int,
    sources: np.ndarray,
    cutoffs: np.ndarray,
    weights: np.ndarray,
    cursors: np.ndarray,
    targets: np.ndarray,
    values: np.ndarray,
) -> None:
    """Advances each source's cursor by its couplings above its cutoff, and writes them there if `values` has room.

    A `tile` of at most 64 sources walks the tables together, so that a row is fetched once for all that use it. A row
    of doubles is cut into blocks of 64 entries. Bit e of blocks[block, x] says that entry e fills spin orbital x, so
    one OR per electron finds all that the Pauli principle forbids. That is done once for the tile's usual occupations,
    and each source amends it for the few in which it differs. bits[x] is the string with only x occupied.
    """
    single_rows, single_targets, single_values, single_fields, double_rows, double_targets, double_values = tables
    qubits, write = len(bits), len(values) > 0
    occupied = np.empty((tile, qubits + 1), np.uint8)
    signs = np.empty((tile, qubits))
    occupants = np.empty(qubits, np.uint64)  # bit s: the tile's source s has an electron here
    usual = np.empty(qubits + 1, np.uint8)  # where most of the tile's sources have an electron
    # A source's holes and particles, relative to those usual occupations.
    holes, particles = np.empty((tile, qubits + 1), np.uint8), np.empty((tile, qubits + 1), np.uint8)
    hole_counts, particle_counts = np.empty(tile, np.uint64), np.empty(tile, np.uint64)
    rest = np.empty(len(words), np.int64)
    electrons = 0
    for first in range(0, len(sources), tile):
        for x in range(qubits):
            occupants[x] = 0
        members = min(tile, len(sources) - first)
        for member in range(members):
            electrons = 0
            for x in range(qubits):
                bit = (sources[uint64(first + member), uint64(x >> 6)] >> (x & 63)) & 1
                signs[member, x] = 1 - 2 * (electrons & 1)
                occupied[member, uint64(electrons)] = x
                occupants[x] |= uint64(bit << member)
                electrons += bit
            hole_counts[member] = particle_counts[member] = 0
        usual_count = uint64(0)
        for x in range(qubits):
            active, lists, lengths = occupants[x], particles, particle_counts
            if 2 * np.int64(popcount(active)) > members:
                active, lists, lengths = ~active & (_ALL >> uint64(64 - members)), holes, hole_counts
                usual[usual_count] = x
                usual_count += _ONE
            while active:
                s = trailing_zeros(active)
                active &= active - _ONE
                lists[s, lengths[s]] = x
                lengths[s] += _ONE

        for i in range(uint64(qubits)):
            # The singles i → a. `active` has a bit for each source that is still to be visited.
            for entry in range(uint64(single_rows[i]), uint64(single_rows[i + _ONE])):
                a = single_targets[entry]
                active = occupants[i] & ~occupants[a]
                while active:
                    s = trailing_zeros(active)
                    active &= active - _ONE
                    source, value = uint64(first) + s, single_values[entry]
                    for k in range(electrons):
                        value += single_fields[entry, occupied[s, k]]
                    if abs(value) > cutoffs[source]:
                        at = cursors[source]
                        cursors[source] += _ONE
                        if write:
                            values[at] = value * weights[source] * signs[s, i] * signs[s, a]
                            for w in range(len(words)):
                                targets[at, w] = sources[source, w] ^ bits[i, w] ^ bits[a, w]

            # The doubles i, j → a, b. A row falls in magnitude, so a source leaves it at its cutoff.
            for j in range(i + _ONE, uint64(qubits)):
                row = i * uint64(qubits) + j
                start, end, block = uint64(double_rows[row]), uint64(double_rows[row + _ONE]), uint64(block_rows[row])
                unfinished = occupants[i] & occupants[j]
                while unfinished and start < end:
                    length = min(end - start, uint64(64))
                    largest, smallest = abs(double_values[start]), abs(double_values[start + length - _ONE])
                    once = twice = uint64(0)  # the entries that fill at least one usual place, and two
                    for place in range(usual_count):
                        filling = blocks[block, usual[place]]
                        twice |= once & filling
                        once |= filling
                    active = unfinished
                    while active:
                        s = trailing_zeros(active)
                        active &= active - _ONE
                        source = uint64(first) + s
                        cutoff, last = cutoffs[source], length - _ONE
                        if smallest <= cutoff:  # a binary search for the last entry above it
                            unfinished ^= _ONE << s
                            if largest <= cutoff:
                                continue
                            last, step = uint64(0), uint64(32)
                            while step:
                                probe = min(last + step, length - _ONE)
                                last += step * uint64(abs(double_values[start + probe]) > cutoff)
                                step >>= _ONE
                        forbidden, doubly = once, twice
                        for place in range(hole_counts[s]):
                            others = ~blocks[block, holes[s, place]]
                            forbidden &= others | doubly
                            doubly &= others
                        for place in range(particle_counts[s]):
                            forbidden |= blocks[block, particles[s, place]]
                        for w in range(len(words)):
                            rest[w] = sources[source, w] ^ bits[i, w] ^ bits[j, w]
                        allowed = ~forbidden & (_ALL >> (uint64(63) - last))
                        at = cursors[source]
                        cursors[source] += popcount(allowed)
                        factor = weights[source] * signs[s, i] * signs[s, j]
                        while write and allowed:
                            entry = start + trailing_zeros(allowed)
                            allowed &= allowed - _ONE
                            a, b = double_targets[entry, 0], double_targets[entry, 1]
                            values[at] = double_values[entry] * factor * signs[s, a] * signs[s, b]
                            for w in range(len(words)):
                                targets[at, w] = rest[w] ^ bits[a, w] ^ bits[b, w]
                            at += _ONE
                    start += length
                    block += _ONE


@_kernel
def counting_sort(
    words: Words, keys: np.ndarray, values: np.ndarray, out_keys: np.ndarray, out_values: np.ndarray, ends: np.ndarray
) -> None:
    """A stable counting sort on the keys' leading bits, into at most len(ends) buckets. `ends` starts as zeros."""
    low = high = keys[0, 0]
    for row in range(len(keys)):
        low, high = min(low, keys[row, 0]), max(high, keys[row, 0])
    span, shift = uint64(high) - uint64(low), uint64(0)
    while span >> shift >= uint64(len(ends)):
        shift += _ONE
    for row in range(len(keys)):
        ends[(uint64(keys[row, 0]) - uint64(low)) >> shift] += 1
    total = 0
    for bucket in range(len(ends)):
        ends[bucket], total = total, total + ends[bucket]
    for row in range(len(keys)):
        home = (uint64(keys[row, 0]) - uint64(low)) >> shift
        to = ends[home]
        ends[home] += 1
        out_values[to] = values[row]
        for w in range(len(words)):
            out_keys[to, w] = keys[row, w]


@_kernel
def insertion_sort(
    words: Words, keys: np.ndarray, values: np.ndarray, out_keys: np.ndarray, out_values: np.ndarray
) -> Any:
    """An insertion sort of almost sorted keys that sums the values of equal ones. Gives the number of rows written."""
    size = uint64(0)
    for row in range(len(keys)):
        at, order = size, 1
        while at:
            order = 0
            for w in range(len(words)):
                if order == 0:
                    new, old = keys[row, w], out_keys[at - _ONE, w]
                    order = int(new > old) - int(new < old)
            if order >= 0:
                break
            at -= _ONE
        if order == 0:
            out_values[at - _ONE] += values[row]
            continue
        hole = size
        while hole > at:
            out_values[hole] = out_values[hole - _ONE]
            for w in range(len(words)):
                out_keys[hole, w] = out_keys[hole - _ONE, w]
            hole -= _ONE
        out_values[at] = values[row]
        for w in range(len(words)):
            out_keys[at, w] = keys[row, w]
        size += _ONE
    return np.int64(size)


@njit(inline="always")
def _hash(words: Words, determinants: np.ndarray, row: int) -> int:
    """Fibonacci hashing of a determinant: the leading bits are the well mixed ones."""
    mixed = 0
    for w in range(len(words)):
        mixed = (mixed ^ (mixed >> 29) ^ determinants[row, w]) * GOLDEN
    return uint64(mixed)


@_kernel
def build_index(words: Words, space: np.ndarray, slots: np.ndarray, marks: np.ndarray, shift: int) -> None:
    """Fills a hash table of positions with linear probing, and a Bloom filter with one hash function in front of it.

    `slots` starts as -1. `marks` has a byte for each slot, whose bit is chosen by the next three bits of the hash.
    """
    for row in range(len(space)):
        fine = _hash(words, space, row) >> uint64(shift)
        slot = fine >> uint64(3)
        marks[slot] |= 1 << (fine & uint64(7))
        while slots[slot] >= 0:
            slot = (slot + _ONE) & uint64(len(slots) - 1)
        slots[slot] = row


@_kernel
def locate(
    words: Words,
    space: np.ndarray,
    slots: np.ndarray,
    marks: np.ndarray,
    shift: int,
    determinants: np.ndarray,
    rows: np.ndarray,
    positions: np.ndarray,
) -> int:
    """Writes which `rows` of `determinants` are in the space, and at which `positions`. Gives their number."""
    maybe_count = uint64(0)
    for row in range(len(determinants)):  # most are absent, and this loop drops them without a branch
        fine = _hash(words, determinants, row) >> uint64(shift)
        rows[maybe_count] = row
        maybe_count += (uint64(marks[fine >> uint64(3)]) >> (fine & uint64(7))) & _ONE
    found = 0
    for maybe in range(maybe_count):
        asked = rows[maybe]
        slot = _hash(words, determinants, asked) >> uint64(shift + 3)
        while slots[slot] >= 0:
            position, difference = uint64(slots[slot]), 0
            for w in range(len(words)):
                difference |= space[position, w] ^ determinants[asked, w]
            if difference == 0:
                rows[uint64(found)], positions[uint64(found)] = asked, position
                found += 1
                break
            slot = (slot + _ONE) & uint64(len(slots) - 1)
    return found


@_kernel
def diagonal(determinants: np.ndarray, field: np.ndarray, repulsion: np.ndarray, out: np.ndarray) -> None:
    """out[d] is ⟨D|H|D⟩ less the core energy, from `Hamiltonian.diagonal_form`."""
    occupied = np.empty(len(field), np.uint8)
    for row in range(len(determinants)):
        electrons, energy = 0, 0.0
        for w in range(determinants.shape[1]):
            word = uint64(determinants[row, w])
            while word:
                x = uint64(64 * w) + trailing_zeros(word)
                word &= word - _ONE
                added = field[x]
                for k in range(electrons):
                    added += repulsion[x, occupied[k]]
                energy += added
                occupied[uint64(electrons)] = x
                electrons += 1
        out[row] = energy


@cached_njit(nogil=True, fastmath={"reassoc", "contract"})
def multiply(offsets: np.ndarray, columns: np.ndarray, values: np.ndarray, vector: np.ndarray, out: np.ndarray) -> None:
    """A block of compressed sparse rows, times a vector."""
    for row in range(len(out)):
        total = 0.0
        for entry in range(uint64(offsets[row]), uint64(offsets[row + 1])):
            total += values[entry] * vector[columns[entry]]
        out[row] = total
