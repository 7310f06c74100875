"""The Triton kernels: a GEMM that gathers its operands tile by tile, and a loop for thin steps.

The GEMM follows GETT (Springer and Bientinesi): no operand is transposed whole.

The arena is seen as real numbers, WIDTH to an element. A complex product is a real one: a row of A is read as
(re, im, re, im, …), and each b of B becomes [[re, im], [-im, re]], so one `tl.dot` wastes no multiplication.

A group of axes (batch, m, n or k) is a table of int64 pairs, the offsets in A and B: first of its `inner` fastest
elements, then of the rest. `rows` has four int64 per product: the offsets of A, B and C, and 1 to add to C.
"""
# mypy: disable-error-code="no-untyped-def"

import triton
import triton.language as tl

from workloads.tensor_network.engines import interface

LARGEST, SMALLEST = tl.constexpr(interface.LARGEST), tl.constexpr(interface.SMALLEST)
SMALLEST_NONZERO, UNBOUNDED = tl.constexpr(interface.SMALLEST_NONZERO), tl.constexpr(interface.UNBOUNDED)

# Triton would compile again for each of these that is 1 or a multiple of 16.
_VARYING = ["a_tensor", "b_tensor", "c_tensor", "a_shift", "b_shift", "first", "count", "parts", "part_depth"]
_VARYING += [f"{group}_{name}" for group in ("batch", "m", "n", "k") for name in ("inner", "count")]


@triton.jit
def _offsets(table, inner, index, valid, SIDE: tl.constexpr):
    """Returns the offsets of elements `index` of a group of axes, in A for SIDE 0 and in B for SIDE 1."""
    near = tl.load(table + 2 * (index % inner) + SIDE, mask=valid, other=0)
    return near + tl.load(table + 2 * (inner + index // inner) + SIDE, mask=valid, other=0)


@triton.jit
def _scale(exponents, bounds, a_tensor, b_tensor, DOUBLE: tl.constexpr):
    """Returns the result's exponent, and the power of two that brings the operands' product to it."""
    exponent = tl.load(bounds + 3 * a_tensor + LARGEST) + tl.load(bounds + 3 * b_tensor + LARGEST)
    shift = tl.load(exponents + a_tensor) + tl.load(exponents + b_tensor) - exponent
    if DOUBLE:
        scale = (tl.maximum(shift + 1023, 0).to(tl.int64) << 52).to(tl.float64, bitcast=True)
    else:
        scale = (tl.maximum(shift + 127, 0) << 23).to(tl.float32, bitcast=True)
    return exponent, scale


@triton.jit
def _record_bounds(
    exponents, bounds, c_tensor, exponent, values, inside, DOUBLE: tl.constexpr, LOWEST_SHIFT: tl.constexpr
):
    """Stores C's exponent, and widens its bounds to cover those `values` that are `inside` it."""
    FRACTION_BITS: tl.constexpr = 20 if DOUBLE else 23
    BIAS: tl.constexpr = 1023 if DOUBLE else 127
    # The upper 32 bits of floats without their sign order as the floats do.
    if DOUBLE:
        magnitudes = (values.to(tl.int64, bitcast=True) >> 32).to(tl.int32) & 0x7FFFFFFF
    else:
        magnitudes = values.to(tl.int32, bitcast=True) & 0x7FFFFFFF
    largest = tl.max(tl.where(inside, magnitudes, 0))
    smallest_nonzero = tl.min(tl.where(inside & (magnitudes != 0), magnitudes, 0x7FFFFFFF))
    smallest = tl.min(tl.where(inside, magnitudes, 0x7FFFFFFF))
    high = exponent + tl.maximum((largest >> FRACTION_BITS) - BIAS + 1, LOWEST_SHIFT)
    low = tl.where(largest != 0, BIAS - (smallest_nonzero >> FRACTION_BITS) - exponent, -UNBOUNDED)
    tl.store(exponents + c_tensor, exponent)
    own = bounds + 3 * c_tensor
    tl.atomic_max(own + LARGEST, high, sem="relaxed")
    tl.atomic_max(own + SMALLEST_NONZERO, low, sem="relaxed")
    tl.atomic_max(own + SMALLEST, tl.where((smallest >> FRACTION_BITS) != 0, low, UNBOUNDED), sem="relaxed")


@triton.jit(do_not_specialize=_VARYING)
def gemm(
    arena,
    exponents,
    bounds,
    rows,
    a_tensor,
    b_tensor,
    c_tensor,
    a_shift: tl.int64,
    b_shift: tl.int64,
    first: tl.int64,
    batch_table,
    batch_inner,
    batch_count,
    m_table,
    m_inner,
    m_count,
    n_table,
    n_inner,
    n_count,
    k_table,
    k_inner,
    k_count,
    parts,
    part_depth,
    WIDTH: tl.constexpr,
    DOUBLE: tl.constexpr,
    LOWEST_SHIFT: tl.constexpr,
    WIDE: tl.constexpr,
    TILE_M: tl.constexpr,
    TILE_N: tl.constexpr,
    TILE_K: tl.constexpr,
    DOT: tl.constexpr,
    SPLIT_K: tl.constexpr,
):
    """A program makes one tile of C. With SPLIT_K, it adds `part_depth` of the sum to a tile that has been cleared.

    Unless WIDE, the elements of a group are numbered in 32 bits, where dividing is far cheaper.
    """
    INDEX: tl.constexpr = tl.int64 if WIDE else tl.int32
    program = first + tl.program_id(0)
    n_reals, k_reals = n_count.to(INDEX) * WIDTH, k_count.to(INDEX) * WIDTH
    n_tiles, m_tiles = tl.cdiv(n_reals, TILE_N), tl.cdiv(m_count, TILE_M)
    n = (program % n_tiles).to(INDEX) * TILE_N + tl.arange(0, TILE_N)
    program = program // n_tiles
    m = (program % m_tiles).to(INDEX) * TILE_M + tl.arange(0, TILE_M)
    program = program // m_tiles
    start = (program % parts).to(INDEX) * part_depth.to(INDEX)
    program = program // parts
    batch, row = program % batch_count, rows + 4 * (program // batch_count)

    in_m, in_n = m < m_count, n < n_reals
    a_start = tl.load(row) + a_shift + _offsets(batch_table, batch_inner, batch, batch >= 0, 0)
    b_start = tl.load(row + 1) + b_shift + _offsets(batch_table, batch_inner, batch, batch >= 0, 1)
    a_rows = arena + (a_start + _offsets(m_table, m_inner, m, in_m, 0)) * WIDTH
    b_columns = arena + (b_start + _offsets(n_table, n_inner, n // WIDTH, in_n, 1)) * WIDTH
    exponent, scale = _scale(exponents, bounds, a_tensor, b_tensor, DOUBLE)
    # A tile starts at an even number, so which entries are imaginary parts is the same in all of them.
    k_part, n_part = tl.arange(0, TILE_K) % WIDTH, tl.arange(0, TILE_N) % WIDTH
    b_columns = b_columns[None, :] + (k_part[:, None] ^ n_part[None, :])
    factors = tl.where(k_part[:, None] > n_part[None, :], -scale, scale)

    total = tl.zeros((TILE_M, TILE_N), arena.dtype.element_ty)
    for along in range(start, tl.minimum(start + part_depth.to(INDEX), k_reals), TILE_K):
        k = along + tl.arange(0, TILE_K)
        in_k = k < k_reals
        in_a = _offsets(k_table, k_inner, k // WIDTH, in_k, 0) * WIDTH + k_part
        in_b = _offsets(k_table, k_inner, k // WIDTH, in_k, 1) * WIDTH
        a = tl.load(a_rows[:, None] + in_a[None, :], mask=in_m[:, None] & in_k[None, :], other=0.0)
        b = tl.load(b_columns + in_b[:, None], mask=in_k[:, None] & in_n[None, :], other=0.0)
        total = tl.dot(a, b * factors, total, input_precision=DOT, out_dtype=arena.dtype.element_ty)

    c = arena + tl.load(row + 2) * WIDTH + ((batch * m_count + m) * n_reals)[:, None] + n[None, :]
    inside = in_m[:, None] & in_n[None, :]
    if SPLIT_K:
        tl.atomic_add(c, total, mask=inside, sem="relaxed")
    else:
        if tl.load(row + 3) != 0:
            total += tl.load(c, mask=inside, other=0.0)
        tl.store(c, total, mask=inside)
        _record_bounds(exponents, bounds, c_tensor, exponent, total, inside, DOUBLE, LOWEST_SHIFT)


@triton.jit(do_not_specialize=_VARYING)
def around_split_k(
    arena,
    exponents,
    bounds,
    rows,
    a_tensor,
    b_tensor,
    c_tensor,
    first: tl.int64,
    count: tl.int64,
    WIDTH: tl.constexpr,
    DOUBLE: tl.constexpr,
    LOWEST_SHIFT: tl.constexpr,
    BLOCK: tl.constexpr,
    CLEAR: tl.constexpr,
):
    """Before a split-K GEMM, clears the `count` elements of each C that is not added to. After it, sets C's bounds."""
    program, blocks = first + tl.program_id(0), tl.cdiv(count * WIDTH, BLOCK)
    row, at = rows + 4 * (program // blocks), program % blocks * BLOCK + tl.arange(0, BLOCK)
    c, inside = arena + tl.load(row + 2) * WIDTH + at, at < count * WIDTH
    if CLEAR:
        if tl.load(row + 3) == 0:
            tl.store(c, 0.0, mask=inside)
    else:
        exponent, _ = _scale(exponents, bounds, a_tensor, b_tensor, DOUBLE)
        values = tl.load(c, mask=inside, other=0.0)
        _record_bounds(exponents, bounds, c_tensor, exponent, values, inside, DOUBLE, LOWEST_SHIFT)


@triton.jit(do_not_specialize=_VARYING)
def loop(
    arena,
    exponents,
    bounds,
    rows,
    a_tensor,
    b_tensor,
    c_tensor,
    a_shift: tl.int64,
    b_shift: tl.int64,
    first: tl.int64,
    batch_table,
    batch_inner,
    batch_count,
    k_table,
    k_inner,
    k_count,
    WIDTH: tl.constexpr,
    DOUBLE: tl.constexpr,
    LOWEST_SHIFT: tl.constexpr,
    WIDE: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """A program makes BLOCK real numbers of C, each a short sum. The batch is all of C's axes."""
    INDEX: tl.constexpr = tl.int64 if WIDE else tl.int32
    program, reals = first + tl.program_id(0), batch_count.to(INDEX) * WIDTH
    blocks = tl.cdiv(reals, BLOCK)
    row, at = rows + 4 * (program // blocks), (program % blocks).to(INDEX) * BLOCK + tl.arange(0, BLOCK)
    inside, part = at < reals, tl.arange(0, BLOCK) % WIDTH
    a = arena + (tl.load(row) + a_shift + _offsets(batch_table, batch_inner, at // WIDTH, inside, 0)) * WIDTH
    b = arena + (tl.load(row + 1) + b_shift + _offsets(batch_table, batch_inner, at // WIDTH, inside, 1)) * WIDTH
    c = arena + tl.load(row + 2) * WIDTH + at
    exponent, scale = _scale(exponents, bounds, a_tensor, b_tensor, DOUBLE)
    total = tl.zeros((BLOCK,), arena.dtype.element_ty)
    if tl.load(row + 3) != 0:
        total += tl.load(c, mask=inside, other=0.0)
    for k in range(k_count):
        x = a + _offsets(k_table, k_inner, k, k_count > 0, 0) * WIDTH
        y = b + _offsets(k_table, k_inner, k, k_count > 0, 1) * WIDTH
        total += tl.load(x + part, mask=inside, other=0.0) * (tl.load(y, mask=inside, other=0.0) * scale)
        if WIDTH == 2:
            imaginary = tl.load(y + 1, mask=inside, other=0.0) * tl.where(part == 0, -scale, scale)
            total += tl.load(x + (1 - part), mask=inside, other=0.0) * imaginary
    tl.store(c, total, mask=inside)
    _record_bounds(exponents, bounds, c_tensor, exponent, total, inside, DOUBLE, LOWEST_SHIFT)
