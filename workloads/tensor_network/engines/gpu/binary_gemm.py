"""The GEMM for steps whose m, n and k are powers of two, as those of circuits, error models and formulas are.

Each bit of an index then adds its own stride, so all tiles of an operand have one pattern of offsets. A program looks
the pattern up once, and moves from tile to tile by a single number.
"""
# mypy: disable-error-code="no-untyped-def"

import triton
import triton.language as tl

from workloads.tensor_network.engines.gpu.bounds import HIGHEST, extremes, record_bounds, result_scale
from workloads.tensor_network.engines.gpu.gemm import as_real_matrix
from workloads.tensor_network.engines.gpu.tables import VARYING, binary_offsets, offsets


@triton.jit
def _aligned(offset, RUN: tl.constexpr):
    """Returns `offset`, which is a multiple of RUN, in a form that shows the compiler so."""
    return offset // RUN * RUN


@triton.jit
def _pattern(outer, inner, SIDE: tl.constexpr, WIDTH: tl.constexpr, SHAPE: tl.constexpr, RUN: tl.constexpr):
    """Returns the offsets in a tile of SHAPE real numbers, whose rows consist of contiguous runs of RUN.

    `outer` and `inner` are the groups of its rows and columns, as (table, shift, count). One that is shorter than the
    tile repeats itself, so that no load needs a mask.
    """
    row, column = tl.arange(0, SHAPE[0]), tl.arange(0, SHAPE[1])
    rows = binary_offsets(outer[0], outer[1], row & (outer[2] - 1), SIDE)
    runs = binary_offsets(inner[0], inner[1], (column // RUN * (RUN // WIDTH)) & (inner[2] - 1), SIDE)
    return _aligned(rows * WIDTH, RUN)[:, None] + (_aligned(runs * WIDTH, RUN) + column % RUN)[None, :]


@triton.jit
def _load_a(pointers, WIDTH: tl.constexpr, ALONG_M: tl.constexpr):
    """Returns a tile of A with a row for each m. With ALONG_M, the pointers have a row for each k."""
    a = tl.load(pointers)
    if ALONG_M:
        DEPTH: tl.constexpr = a.shape[0]
        ROWS: tl.constexpr = a.shape[1] // WIDTH
        a = a.reshape(DEPTH, ROWS, WIDTH).permute(1, 0, 2).reshape(ROWS, DEPTH * WIDTH)
    return a


@triton.jit(do_not_specialize=VARYING)
def binary_gemm(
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
    m_shift,
    m_count,
    n_table,
    n_shift,
    n_count,
    k_table,
    k_shift,
    k_count,
    parts,
    program_tiles,
    WIDTH: tl.constexpr,
    WIDE: tl.constexpr,
    TILE_M: tl.constexpr,
    TILE_N: tl.constexpr,
    TILE_K: tl.constexpr,
    DOT: tl.constexpr,
    SPLIT_K: tl.constexpr,
    ADDING: tl.constexpr,
    SHALLOW: tl.constexpr,
    A_RUN: tl.constexpr,
    ALONG_M: tl.constexpr,
    C_RUN: tl.constexpr,
):
    """A program makes one tile of C. With SPLIT_K, it adds one of `parts` of the sum to a tile that has been cleared.

    SHALLOW: the sum is one tile deep, so a program loads B once and makes `program_tiles` tiles, one below another.
    ADDING: some of the `rows` add to C.
    A_RUN, C_RUN: the real numbers in one load and store, which lie along k in A, or with ALONG_M along m.
    WIDE: offsets within a tile need 64 bits.
    """
    REAL: tl.constexpr = arena.dtype.element_ty
    INDEX: tl.constexpr = tl.int64 if WIDE else tl.int32
    DEPTH: tl.constexpr = TILE_K // WIDTH
    program = first + tl.program_id(0)
    n_tiles, m_strips = tl.cdiv(n_count, TILE_N // WIDTH), tl.cdiv(m_count, TILE_M * program_tiles)
    n = program % n_tiles * (TILE_N // WIDTH)
    program = program // n_tiles
    m = program % m_strips * program_tiles * TILE_M
    program = program // m_strips
    k_start, k_end = 0, k_count
    if SPLIT_K:
        k_start = program % parts * (k_count // parts)
        k_end = k_start + k_count // parts
        program = program // parts
    batch, row = program % batch_count, rows + 4 * (program // batch_count)

    a_start = tl.load(row) + tl.load(shifts + a_tensor) + offsets(batch_table, batch_inner, batch, 0)
    b_start = tl.load(row + 1) + tl.load(shifts + b_tensor) + offsets(batch_table, batch_inner, batch, 1)
    b_start += binary_offsets(n_table, n_shift, n, 1)
    c_start = tl.load(row + 2) + batch.to(tl.int64) * m_count * n_count + n
    exponent, scale = result_scale(exponents, bounds, a_tensor, b_tensor, REAL)

    m_axes, n_axes, k_axes = (m_table, m_shift, m_count), (n_table, n_shift, n_count), (k_table, k_shift, k_count)
    if ALONG_M:
        in_a = _pattern(k_axes, m_axes, 0, WIDTH, (DEPTH, TILE_M * WIDTH), A_RUN).to(INDEX)
    else:
        in_a = _pattern(m_axes, k_axes, 0, WIDTH, (TILE_M, TILE_K), A_RUN).to(INDEX)
    in_b = _pattern(k_axes, n_axes, 1, WIDTH, (DEPTH, TILE_N), WIDTH).to(INDEX)
    down, across, n_reals = tl.arange(0, TILE_M), tl.arange(0, TILE_N), _aligned(n_count.to(INDEX) * WIDTH, C_RUN)
    in_c, inside = down[:, None] * n_reals + across[None, :], (down < m_count)[:, None] & (across < n_reals)[None, :]

    if SHALLOW:
        scales = tl.where(tl.arange(0, DEPTH) < k_count, scale, 0.0)  # the repeats of a short sum add nothing
        whole_b = as_real_matrix(tl.load(arena + b_start * WIDTH + in_b) * scales[:, None], WIDTH)
    largest, smallest_nonzero, smallest = 0, HIGHEST, HIGHEST
    for tile in range(program_tiles if SHALLOW else 1):  # around a long sum, a loop would spill registers
        top = m + tile * TILE_M
        a_rows = a_start + binary_offsets(m_table, m_shift, top, 0)
        total = tl.zeros((TILE_M, TILE_N), REAL)
        if SHALLOW:
            a = _load_a(arena + _aligned(a_rows * WIDTH, A_RUN) + in_a, WIDTH, ALONG_M)
            total = tl.dot(a, whole_b, total, input_precision=DOT, out_dtype=REAL)
        else:
            for k in range(k_start, k_end, DEPTH):
                a_tile = (a_rows + binary_offsets(k_table, k_shift, k, 0)) * WIDTH
                b_tile = (b_start + binary_offsets(k_table, k_shift, k, 1)) * WIDTH
                a = _load_a(arena + _aligned(a_tile, A_RUN) + in_a, WIDTH, ALONG_M)
                b = as_real_matrix(tl.load(arena + b_tile + in_b) * scale, WIDTH)
                total = tl.dot(a, b, total, input_precision=DOT, out_dtype=REAL)
        c = arena + _aligned((c_start + top.to(tl.int64) * n_count) * WIDTH, C_RUN) + in_c
        if SPLIT_K:
            tl.atomic_add(c, total, mask=inside, sem="relaxed")
        else:
            if ADDING and tl.load(row + 3) != 0:
                total += tl.load(c, mask=inside, other=0.0)
            tl.store(c, total, mask=inside)
            # Unless C was added, what lies outside it repeats what lies inside.
            high, low_nonzero, low = extremes(total, inside if ADDING else None)
            largest, smallest = tl.maximum(largest, high), tl.minimum(smallest, low)
            smallest_nonzero = tl.minimum(smallest_nonzero, low_nonzero)
    if not SPLIT_K:
        record_bounds(exponents, bounds, c_tensor, exponent, (largest, smallest_nonzero, smallest), REAL)
