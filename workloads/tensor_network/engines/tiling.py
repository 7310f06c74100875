"""How a product is cut into tiles that fit a core's cache, and the scratch memory that the kernels need."""

import functools
import math
from collections.abc import Iterable
from dataclasses import dataclass

from workloads.tensor_network.engines.interface import LONGEST_LOOP, Axes, Axis, Product, extent, fuse, split_off

_LOOP_TILE = 1024  # elements of C
_GEMM_DEPTH, _GEMM_WIDTH, _GEMM_HEIGHT = 512, 1024, 256  # real numbers, in a tile of a step that arithmetic limits
_BLOCK_SIDE = 16  # a gather moves blocks that have this many neighbours in both the source and the tile
_RUN = 8  # real numbers in a row that are worth a vector loop
_GPU_THIN = 32  # elements of one matrix of C
_GPU_RESERVE_BYTES = 24 * 2**20  # torch rounds its segments up, to 20 MiB for middling ones


@dataclass(frozen=True)
class Tiling:
    """A looped product uses two `tables`: a tile of C less its last `run`, and k.

    A GEMM uses four: the blocks of A's tile, the elements of a block, and the same for B. In these an axis's `a` is its
    stride in the operand, and its `b` that in the packed tile.
    """

    loops: Axes  # over the tiles, in elements of A, B and C. One with c = 0 sums.
    tables: tuple[Axes, ...]
    runs: tuple[Axis, Axis] = (Axis(1, 0, 0, 0), Axis(1, 0, 0, 0))  # innermost axes, which get no table
    shape: tuple[int, int, int] = (0, 0, 0)  # of a GEMM's tile: m, n, k
    a_row: int = 0  # the stride of A's rows where its tile is a matrix as it lies; 0 where it is gathered
    c_row: int = 0

    def scratch_reals(self, width: int) -> int:
        """A's tile, B's, and B's as a real matrix. `width` is 2 for complex numbers."""
        m, n, k = self.shape
        return width * k * ((0 if self.a_row else m) + n + width * n)

    @property
    def table_length(self) -> int:
        return max(map(extent, self.tables))


@functools.lru_cache(maxsize=20_000)
def tile(product: Product, real_bytes: int, width: int, tile_bytes: int) -> Tiling:
    if product.looped:
        loops, inner = split_off(product.batch, _LOOP_TILE)
        inner = fuse(inner)
        if inner and inner[-1].extent >= 4:
            return Tiling(fuse(loops), (inner[:-1], fuse(product.k)), (inner[-1], inner[-1]))
        return Tiling(fuse(loops), (inner, fuse(product.k)))
    elements = max(tile_bytes // (real_bytes * width), 1)
    n_outer, n = split_off(product.n, _GEMM_WIDTH // width)
    by_stride = tuple(sorted(product.k, key=lambda axis: -min(axis.a, axis.b)))
    k_outer, k = split_off(by_stride, max(_GEMM_DEPTH // width, elements // extent(product.m + n)))
    k = tuple(sorted(k, key=lambda axis: -axis.a))
    heavy = min(extent(n), extent(k)) * width >= 64
    height = max(elements // max(extent(n), extent(k)), min(elements, 16), _GEMM_HEIGHT * heavy * tile_bytes // 2**15)
    m_outer, m = split_off(product.m, height)
    loops = product.batch + n_outer + k_outer + m_outer
    if not n_outer + k_outer and 4 * extent(n) <= extent(m):
        # B is cheap to gather again, so A is read in the order in which it lies.
        loops = tuple(sorted(loops, key=lambda axis: -axis.a))
    rows, columns = (fuse(Axis(axis.extent, axis.a, 0, 0) for axis in axes) for axes in (m, k))
    a_row = 0
    if len(rows) <= 1 and [axis.a for axis in columns] in ([], [1]):
        a_row = rows[0].a if rows else extent(k)
    *a_tables, a_run = _blocks([(axis.extent, axis.a) for axis in m + k], width)
    *b_tables, b_run = _blocks([(axis.extent, axis.b) for axis in k + n], width)
    shape = extent(m), extent(n), extent(k)
    a_row *= a_row * width < 2**31  # BLAS counts in 32 bits
    return Tiling(fuse(loops), (*a_tables, *b_tables), (a_run, b_run), shape, a_row, extent(product.n))


def _blocks(axes: list[tuple[int, int]], width: int) -> tuple[Axes, Axes, Axis]:
    """A cache-blocked permutation from (extent, stride) into a contiguous tile: blocks, elements, and a run of them."""
    packed: list[Axis] = []
    stride = 1
    for size, source in axes[::-1]:
        packed.insert(0, Axis(size, source, stride, 0))
        stride *= size
    run = Axis(1, 0, 0, 0)
    if packed and (last := fuse(packed)[-1]).a == 1 and last.extent * width >= _RUN:
        run, packed = last, [axis for axis in packed if axis.b >= last.extent]
    by_source = tuple(sorted(packed, key=lambda axis: -axis.a))
    near = {*split_off(by_source, _BLOCK_SIDE)[1], *split_off(tuple(packed), _BLOCK_SIDE)[1]}
    return fuse(axis for axis in by_source if axis not in near), fuse(axis for axis in packed if axis in near), run


def gpu_groups(product: Product) -> dict[str, Axes]:
    """A GPU loops over more steps than a CPU: all those whose matrices would leave its smallest tile nearly empty."""
    if extent(product.k) <= LONGEST_LOOP and extent(product.m + product.n) <= _GPU_THIN:
        return {"batch": product.batch + product.m + product.n, "k": product.k}
    return {"batch": product.batch, "m": product.m, "n": product.n, "k": product.k}


def halves(axes: Axes) -> tuple[Axes, Axes]:
    """On a GPU, an offset is the sum of entries from two short tables."""
    return split_off(axes, max(math.isqrt(extent(axes)), 256))


def workspace_bytes(products: Iterable[Product], device: str, real_bytes: int, width: int, tile_bytes: int) -> int:
    """What the kernels need beside the arena."""
    if device == "gpu":
        groups = {axes for product in products for axes in gpu_groups(product).values()}
        return _GPU_RESERVE_BYTES + sum(16 * extent(half) for axes in groups for half in halves(axes))
    tilings = [tile(product, real_bytes, width, tile_bytes) for product in products]
    scratch = real_bytes * max(tiling.scratch_reals(width) for tiling in tilings)
    # BLAS packs its operands once more.
    return 2 * scratch + 64 * max(tiling.table_length for tiling in tilings)
