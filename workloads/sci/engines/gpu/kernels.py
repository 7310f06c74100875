"""The Triton kernels, for NVIDIA and AMD GPUs.

Determinants are rows of WORDS int64s, and the tables are `ExcitationTables`. Offsets into arrays that grow with
a batch have 64 bits.
"""

import triton
import triton.language as tl


@triton.jit
def _bit(x, word):  # type: ignore[no-untyped-def]
    """This word of the string in which only spin orbital x is occupied."""
    return (x >> 6 == word).to(tl.int64) << (x & 63).to(tl.int64)


@triton.jit
def _below(x, word):  # type: ignore[no-untyped-def]
    """This word of the string in which all spin orbitals below x are occupied."""
    return _bit(x, word) - (x >> 6 >= word).to(tl.int64)


@triton.jit
def _occupied(source, x):  # type: ignore[no-untyped-def]
    return (tl.load(source + (x >> 6)) >> (x & 63).to(tl.int64)) & 1


@triton.jit
def _emit(source, i, j, a, b, value, kept, at, targets, values, WORDS: tl.constexpr):  # type: ignore[no-untyped-def]
    """Writes the kept excitations i, j → a, b from `at` on, without gaps. In a single, j and b are equal and cancel."""
    places = at + tl.cumsum(kept.to(tl.int32), 0) - 1
    crossed = tl.zeros(a.shape, tl.int64)
    for w in tl.static_range(WORDS):
        word = tl.load(source + w)
        crossed ^= word & (_below(i, w) ^ _below(j, w) ^ _below(a, w) ^ _below(b, w))
        tl.store(targets + places * WORDS + w, word ^ _bit(i, w) ^ _bit(j, w) ^ _bit(a, w) ^ _bit(b, w), kept)
    for fold in tl.static_range(6):  # leaves the parity in the lowest bit
        crossed ^= crossed >> (32 >> fold)
    tl.store(values + places, tl.where(crossed & 1 != 0, -value, value), kept)


@triton.jit(do_not_specialize=["electrons", "sources"])
def list_electrons(sources, occupied, electrons, WORDS: tl.constexpr):  # type: ignore[no-untyped-def]
    """occupied[s] ← the spin orbitals of source s, ascending. One program for each source."""
    s, x = tl.program_id(0).to(tl.int64), tl.arange(0, 64)
    at = s * electrons
    for w in tl.static_range(WORDS):
        bits = _occupied(sources + s * WORDS, 64 * w + x).to(tl.int32)
        tl.store(occupied + at + tl.cumsum(bits, 0) - 1, (64 * w + x).to(tl.uint8), bits != 0)
        at += tl.sum(bits)


# Batches are slices that start anywhere, and a kernel is not compiled again for each alignment.
@triton.jit(do_not_specialize=["qubits", "electrons", "sources", "cutoffs", "weights", "cursors"])
def generate_couplings(  # type: ignore[no-untyped-def]
    single_rows,
    single_targets,
    single_values,
    single_fields,
    double_rows,
    double_targets,
    double_values,
    sources,
    occupied,
    cutoffs,
    weights,
    cursors,
    targets,
    values,
    qubits,
    electrons,
    WORDS: tl.constexpr,
    TILE: tl.constexpr,
    WRITE: tl.constexpr,
):
    """Program (s, k) has the excitations of source s whose lowest hole is its k-th electron; a lane has a table entry.

    The first pass stores the number above the source's cutoff in cursors[s, k]. The second, given the prefix sums of
    those, writes them from cursors[s, k] on, so no two programs meet and nothing is atomic.
    """
    program = tl.program_id(0).to(tl.int64)
    s, k = program // electrons, (program % electrons).to(tl.int32)
    source, holes, lanes = sources + s * WORDS, occupied + s * electrons, tl.arange(0, TILE)
    i, cutoff, weight = tl.load(holes + k).to(tl.int32), tl.load(cutoffs + s), tl.load(weights + s)
    at = tl.load(cursors + program) if WRITE else program * 0

    start, end = tl.load(single_rows + i), tl.load(single_rows + i + 1)
    while start < end:
        entries = start + lanes
        a = tl.load(single_targets + entries, entries < end, 0).to(tl.int32)
        allowed = (entries < end) & (_occupied(source, a) == 0)
        value = tl.load(single_values + entries, allowed, 0.0)
        m = k * 0
        while m < electrons:  # in a fixed order, so that both passes round alike
            value += tl.load(single_fields + entries * qubits + tl.load(holes + m).to(tl.int32), allowed, 0.0)
            m += 1
        kept = allowed & (tl.abs(value) > cutoff)
        if WRITE:
            _emit(source, i, i, a, i, value * weight, kept, at, targets, values, WORDS)
        at += tl.sum(kept.to(tl.int32))
        start += TILE

    m = k + 1
    while m < electrons:
        j = tl.load(holes + m).to(tl.int32)
        start, end = tl.load(double_rows + i * qubits + j), tl.load(double_rows + i * qubits + j + 1)
        # A row falls in magnitude, so it is left at the first tile that starts at or below the cutoff.
        while tl.abs(tl.load(double_values + start, start < end, 0.0)) > cutoff:
            entries = start + lanes
            value = tl.load(double_values + entries, entries < end, 0.0)
            large = tl.abs(value) > cutoff
            a = tl.load(double_targets + 2 * entries, large, 0).to(tl.int32)
            b = tl.load(double_targets + 2 * entries + 1, large, 0).to(tl.int32)
            kept = large & ((_occupied(source, a) | _occupied(source, b)) == 0)
            if WRITE:
                _emit(source, i, j, a, b, value * weight, kept, at, targets, values, WORDS)
            at += tl.sum(kept.to(tl.int32))
            start += TILE
        m += 1
    if not WRITE:
        tl.store(cursors + program, at)


@triton.jit(do_not_specialize=["size", "steps", "count", "asked"])
def search(space, asked, places, size, steps, count, WORDS: tl.constexpr, BLOCK: tl.constexpr):  # type: ignore[no-untyped-def]
    """places ← where each asked determinant stands in the sorted `space`, or -1. `steps` halvings cover `size` rows."""
    rows = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    mine = asked + tl.minimum(rows, count - 1) * WORDS
    last = tl.zeros([BLOCK], tl.int64)  # the last row of the space that is not above the asked one
    while steps > 0:
        steps -= 1
        probe = tl.minimum(last + (1 << steps), size - 1)
        not_above = probe >= 0
        for w in tl.static_range(WORDS - 1, -1, -1):
            theirs, ours = tl.load(space + probe * WORDS + w), tl.load(mine + w)
            not_above = (theirs < ours) | ((theirs == ours) & not_above)
        last = tl.where(not_above, probe, last)
    equal = last >= 0
    for w in tl.static_range(WORDS):
        equal &= tl.load(space + last * WORDS + w) == tl.load(mine + w)
    tl.store(places + rows, tl.where(equal, last, -1).to(tl.int32), rows < count)


@triton.jit(do_not_specialize=["count", "offsets", "columns", "weights", "vector"])
def sum_rows(  # type: ignore[no-untyped-def]
    offsets, columns, weights, vector, out, count, ROWS: tl.constexpr, LANES: tl.constexpr, WEIGHTED: tl.constexpr
):
    """Compressed sparse rows times a vector, with LANES lanes to a row. Unless WEIGHTED, every entry is 1.

    Unlike atomic additions, it rounds the same way in every run.
    """
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    start, end = tl.load(offsets + rows, rows < count, 0), tl.load(offsets + rows + 1, rows < count, 0)
    entries = start[:, None] + tl.arange(0, LANES)[None, :]
    total, left = tl.zeros([ROWS, LANES], tl.float64), tl.max(end - start)
    while left > 0:
        inside = entries < end[:, None]
        term = tl.load(vector + tl.load(columns + entries, inside, 0), inside, 0.0)
        if WEIGHTED:
            term *= tl.load(weights + entries, inside, 0.0)
        total += term
        entries += LANES
        left -= LANES
    tl.store(out + rows, tl.sum(total, 1), rows < count)


@triton.jit(do_not_specialize=["table", "rows", "count"])
def take_rows(table, rows, out, count, WORDS: tl.constexpr, BLOCK: tl.constexpr):  # type: ignore[no-untyped-def]
    """out ← table[rows], with a lane for each of the `count` words."""
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    row = tl.load(rows + at // WORDS, at < count, 0).to(tl.int64)
    tl.store(out + at, tl.load(table + row * WORDS + at % WORDS), at < count)
