"""The GEMM for steps of any size. It follows GETT (Springer and Bientinesi): operands are gathered tile by tile.

A complex product is a real one: a row of A is read as (re, im, re, im, …), and each b of B becomes
[[re, im], [-im, re]], so one `tl.dot` wastes no multiplication.
"""
# mypy: disable-error-code="no-untyped-def"

import triton
import triton.language as tl

from workloads.tensor_network.engines.gpu.bounds import extremes, record_bounds, result_scale
from workloads.tensor_network.engines.gpu.tables import VARYING, offsets


@triton.jit
def as_real_matrix(b, WIDTH: tl.constexpr):
    """Returns a tile of B for `tl.dot`. Below each row of complex numbers it puts that row times i."""
    if WIDTH == 2:
        DEPTH: tl.constexpr = b.shape[0]
        REALS: tl.constexpr = b.shape[1]
        real, imaginary = b.reshape(DEPTH, REALS // 2, 2).split()
        turned = tl.join(-imaginary, real).reshape(DEPTH, REALS)
        b = tl.join(b, turned).permute(0, 2, 1).reshape(2 * DEPTH, REALS)
    return b


@triton.jit(do_not_specialize=VARYING)
def gemm(
    arena,
    exponents,
    bounds,
    shifts,
    rows,
    a_tensor,
    b_tensor,
    c_tensor,
    first,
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
    WIDE: tl.constexpr,
    TILE_M: tl.constexpr,
    TILE_N: tl.constexpr,
    TILE_K: tl.constexpr,
    DOT: tl.constexpr,
    SPLIT_K: tl.constexpr,
):
    """A program makes one tile of C. With SPLIT_K, it adds `part_depth` terms to a tile that has been cleared.

    Unless WIDE, offsets within a tensor have 32 bits, where dividing is far cheaper. A tile that overhangs a group
    reads its last element again, so no load of an operand needs a mask.
    """
    REAL: tl.constexpr = arena.dtype.element_ty
    INDEX: tl.constexpr = tl.int64 if WIDE else tl.int32
    DEPTH: tl.constexpr = TILE_K // WIDTH
    program, across = first + tl.program_id(0), tl.arange(0, TILE_N)
    n_tiles, m_tiles = tl.cdiv(n_count.to(INDEX), TILE_N // WIDTH), tl.cdiv(m_count.to(INDEX), TILE_M)
    left = program % n_tiles * (TILE_N // WIDTH)
    program = program // n_tiles
    m = program % m_tiles * TILE_M + tl.arange(0, TILE_M)
    program = program // m_tiles
    k_start = program % parts * part_depth
    program = program // parts
    batch, row = program % batch_count, rows + 4 * (program // batch_count)

    a_start = tl.load(row) + tl.load(shifts + a_tensor) + offsets(batch_table, batch_inner, batch, 0)
    b_start = tl.load(row + 1) + tl.load(shifts + b_tensor) + offsets(batch_table, batch_inner, batch, 1)
    n, down = left + across // WIDTH, tl.arange(0, TILE_K)
    a_rows = offsets(m_table, m_inner, tl.minimum(m, m_count - 1), 0).to(INDEX) * WIDTH
    b_columns = offsets(n_table, n_inner, tl.minimum(n, n_count - 1), 1).to(INDEX) * WIDTH + across % WIDTH
    exponent, scale = result_scale(exponents, bounds, a_tensor, b_tensor, REAL)

    total = tl.zeros((TILE_M, TILE_N), REAL)
    for along in range(k_start, tl.minimum(k_start + part_depth, k_count), DEPTH):
        k = along + tl.arange(0, DEPTH)
        a_columns = offsets(k_table, k_inner, tl.minimum(along + down // WIDTH, k_count - 1), 0).to(INDEX) * WIDTH
        b_rows = offsets(k_table, k_inner, tl.minimum(k, k_count - 1), 1).to(INDEX) * WIDTH
        a = tl.load(arena + a_start * WIDTH + (a_rows[:, None] + (a_columns + down % WIDTH)[None, :]))
        b = tl.load(arena + b_start * WIDTH + (b_rows[:, None] + b_columns[None, :]))
        b = as_real_matrix(b * tl.where(k < k_count, scale, 0.0)[:, None], WIDTH)
        total = tl.dot(a, b, total, input_precision=DOT, out_dtype=REAL)

    c = arena + tl.load(row + 2) * WIDTH + (((batch * m_count + m) * n_count + left)[:, None] * WIDTH + across[None, :])
    inside = (m < m_count)[:, None] & (n < n_count)[None, :]
    if SPLIT_K:
        tl.atomic_add(c, total, mask=inside, sem="relaxed")
    else:
        if tl.load(row + 3) != 0:
            total += tl.load(c, mask=inside, other=0.0)
        tl.store(c, total, mask=inside)
        record_bounds(exponents, bounds, c_tensor, exponent, extremes(total, inside), REAL)


@triton.jit(do_not_specialize=VARYING)
def clear_result(arena, rows, first: tl.int64, count: tl.int64, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    """Before a split-K GEMM, clears the `count` real numbers of each C that is not added to."""
    program, blocks = first + tl.program_id(0), tl.cdiv(count, BLOCK)
    row, at = rows + 4 * (program // blocks), program % blocks * BLOCK + tl.arange(0, BLOCK)
    if tl.load(row + 3) == 0:
        tl.store(arena + tl.load(row + 2) * WIDTH + at, 0.0, mask=at < count)
