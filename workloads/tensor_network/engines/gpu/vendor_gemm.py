"""What a large step needs to run on cuBLAS or rocBLAS: panels of its operands are packed, and torch multiplies them."""
# mypy: disable-error-code="no-untyped-def"

from dataclasses import dataclass

import torch
import triton
import triton.language as tl

from workloads.errors import Infeasible
from workloads.tensor_network.engines.gpu.bounds import result_scale
from workloads.tensor_network.engines.gpu.tables import VARYING, offsets


def is_exact(dtype: torch.dtype) -> bool:
    """Says whether torch multiplies in the full precision of `dtype`. A program may have told it to round to TF32."""
    return dtype.to_real() == torch.float64 or torch.backends.cuda.matmul.fp32_precision != "tf32"


@dataclass(frozen=True, eq=False)
class PanelProduct:
    """One call of the vendor's GEMM, which writes or adds to a block of C in place."""

    a: torch.Tensor
    b: torch.Tensor
    c: torch.Tensor
    adding: bool

    def __call__(self) -> None:
        if not is_exact(self.c.dtype):
            raise Infeasible(
                "torch was switched to TF32 during the contraction; switch it back, or set gpu_blas_from = 0"
            )
        self.c.addmm_(self.a, self.b, beta=int(self.adding))


@triton.jit(do_not_specialize=VARYING)
def pack(
    arena,
    exponents,
    bounds,
    shifts,
    panel,
    a_tensor,
    b_tensor,
    first,
    start: tl.int64,
    row_table,
    row_inner,
    top: tl.int64,
    height,
    column_table,
    column_inner,
    left: tl.int64,
    length,
    WIDTH: tl.constexpr,
    SIDE: tl.constexpr,
    TILE: tl.constexpr,
):
    """Copies `height` × `length` elements from (`top`, `left`) on into `panel`: of A for SIDE 0, or of B, scaled."""
    program, tiles = first + tl.program_id(0), tl.cdiv(length, TILE)
    row, across = program // tiles * TILE + tl.arange(0, TILE), tl.arange(0, TILE * WIDTH)
    column, part = program % tiles * TILE + across // WIDTH, across % WIDTH
    rows = offsets(row_table, row_inner, top + tl.minimum(row, height - 1), SIDE)
    columns = offsets(column_table, column_inner, left + tl.minimum(column, length - 1), SIDE)
    start += tl.load(shifts + (b_tensor if SIDE else a_tensor))
    values = tl.load(arena + (start + rows[:, None] + columns[None, :]) * WIDTH + part[None, :])
    if SIDE:
        values *= result_scale(exponents, bounds, a_tensor, b_tensor, arena.dtype.element_ty)[1]
    places = panel + (row[:, None] * length + column[None, :]) * WIDTH + part[None, :]
    tl.store(places, values, mask=(row < height)[:, None] & (column < length)[None, :])
