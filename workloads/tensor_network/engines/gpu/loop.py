"""The kernel for steps too thin for a GEMM, in which every element of C is a short sum."""
# mypy: disable-error-code="no-untyped-def"

import triton
import triton.language as tl

from workloads.tensor_network.engines.gpu.bounds import extremes, record_bounds, result_scale
from workloads.tensor_network.engines.gpu.tables import VARYING, binary_offsets, offsets


@triton.jit(do_not_specialize=VARYING)
def loop(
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
    batch_shift,
    batch_count,
    k_table,
    k_count,
    WIDTH: tl.constexpr,
    WIDE: tl.constexpr,
    BINARY: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """A program makes BLOCK elements of C. The batch is all of C's axes, and with BINARY a power of two."""
    REAL: tl.constexpr = arena.dtype.element_ty
    INDEX: tl.constexpr = tl.int64 if WIDE else tl.int32
    program, blocks = first + tl.program_id(0), tl.cdiv(batch_count.to(INDEX), BLOCK)
    row, at = rows + 4 * (program // blocks), program % blocks * BLOCK + tl.arange(0, BLOCK)
    batch, part = tl.minimum(at, batch_count - 1), tl.arange(0, WIDTH)[None, :]
    if BINARY:
        in_a, in_b = (
            binary_offsets(batch_table, batch_shift, batch, 0),
            binary_offsets(batch_table, batch_shift, batch, 1),
        )
    else:
        in_a, in_b = offsets(batch_table, batch_inner, batch, 0), offsets(batch_table, batch_inner, batch, 1)
    in_a, in_b = in_a.to(INDEX)[:, None] * WIDTH + part, in_b.to(INDEX)[:, None] * WIDTH + part
    a_start, b_start = tl.load(row) + tl.load(shifts + a_tensor), tl.load(row + 1) + tl.load(shifts + b_tensor)
    c, inside = arena + tl.load(row + 2) * WIDTH + (at[:, None] * WIDTH + part), (at < batch_count)[:, None]
    exponent, scale = result_scale(exponents, bounds, a_tensor, b_tensor, REAL)
    total = tl.zeros((BLOCK, WIDTH), REAL)
    if tl.load(row + 3) != 0:
        total += tl.load(c, mask=inside, other=0.0)
    for k in range(k_count):  # so short a sum lies whole in the first half of its table
        a = tl.load(arena + (a_start + tl.load(k_table + 2 * k)) * WIDTH + in_a)
        b = tl.load(arena + (b_start + tl.load(k_table + 2 * k + 1)) * WIDTH + in_b) * scale
        if WIDTH == 2:
            a_real, a_imaginary = a.split()
            b_real, b_imaginary = b.split()
            total += a_real[:, None] * b
            total += a_imaginary[:, None] * tl.join(-b_imaginary, b_real)
        else:
            total += a * b
    tl.store(c, total, mask=inside)
    record_bounds(exponents, bounds, c_tensor, exponent, extremes(total, inside), REAL)
