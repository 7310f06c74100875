"""How a product is cut into tiles that fit a core's cache, as in Goto's GEMM, and the scratch memory that they need."""

import functools
import itertools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from workloads.tensor_network.engines.interface import Axes, Axis, Product, extent, fuse, split_off

_LOOP_TILE = 1024  # elements of C
_GEMM_DEPTH, _GEMM_WIDTH, _GEMM_HEIGHT = 512, 1024, 256  # real numbers, in a tile of a step that arithmetic limits
_BLOCK_SIDE = 16  # a gather moves blocks that have this many neighbours in both the source and the tile
_RUN = 8  # real numbers in a row that are worth a vector loop
_NO_RUN = Axis(1, 0, 0, 0)


class Tiling(NamedTuple):
    """A product's tiling as `run_steps` reads it, in real numbers.

    The loops go over the tiles, and one with c = 0 sums. A looped product has two tables: a tile of C less its
    innermost run, and k. A GEMM has four: the blocks of A's tile, the elements of a block, and the same for B. In
    those, an axis's `a` is its stride in the operand, and its `b` is that in the packed tile.
    """

    sizes: list[int]  # the columns M to RUN_B of the kernel's steps
    axes: np.ndarray  # (count, 4): the loops, then the tables
    group_starts: list[int]  # of those five groups in `axes`, and their end
    scratch_reals: int  # for A's tile, B's tile, and B's as a real matrix
    table_length: int


@functools.lru_cache(maxsize=20_000)
def tile(product: Product, real_bytes: int, width: int, tile_bytes: int) -> Tiling:
    """Returns the tiling of `product` for tiles of about `tile_bytes`. An element is `width` real numbers."""
    if product.looped:
        loops, inner = split_off(product.batch, _LOOP_TILE)
        inner, run = fuse(inner), _NO_RUN
        if inner and inner[-1].extent >= 4:
            inner, run = inner[:-1], inner[-1]
        return _tiling(width, loops, (inner, fuse(product.k), (), ()), (run, run), (0, 0, 0), 0, 0)
    elements = max(tile_bytes // (real_bytes * width), 1)
    n_outer, n = split_off(product.n, _GEMM_WIDTH // width)
    by_stride = tuple(sorted(product.k, key=lambda axis: -min(axis.a, axis.b)))
    k_outer, k = split_off(by_stride, max(_GEMM_DEPTH // width, elements // extent(product.m + n)))
    k = tuple(sorted(k, key=lambda axis: -axis.a))
    height = max(elements // max(extent(n), extent(k)), min(elements, 16))
    if min(extent(n), extent(k)) * width >= 64:  # arithmetic limits the step, so taller tiles pay
        height = max(height, _GEMM_HEIGHT * tile_bytes // 2**15)
    m_outer, m = split_off(product.m, height)
    loops = product.batch + n_outer + k_outer + m_outer
    if not n_outer + k_outer and 4 * extent(n) <= extent(m):
        # B is cheap to gather again, so A is read in the order in which it lies.
        loops = tuple(sorted(loops, key=lambda axis: -axis.a))
    rows, columns = (fuse(Axis(axis.extent, axis.a, 0, 0) for axis in axes) for axes in (m, k))
    # Where A's tile is a matrix as it lies, BLAS reads it in place, provided that its stride fits in 32 bits.
    a_row = rows[0].a if rows else extent(k)
    if len(rows) > 1 or [axis.a for axis in columns] not in ([], [1]) or a_row * width >= 2**31:
        a_row = 0
    *a_tables, a_run = _blocks([(axis.extent, axis.a) for axis in m + k], width)
    *b_tables, b_run = _blocks([(axis.extent, axis.b) for axis in k + n], width)
    shape = extent(m), extent(n), extent(k)
    return _tiling(width, loops, (*a_tables, *b_tables), (a_run, b_run), shape, a_row, extent(product.n))


def _tiling(
    width: int, loops: Axes, tables: tuple[Axes, ...], runs: Axes, shape: tuple[int, ...], a_row: int, c_row: int
) -> Tiling:
    """Converts from elements to real numbers. `runs` are the innermost axes of A and B, which get no table."""
    (a_run, b_run), (m, n, k), groups = runs, shape, (fuse(loops), *tables)
    lengths = [width * size for size in (a_row, c_row, a_run.extent, b_run.extent, a_run.a, a_run.b)]
    axes = np.array([axis for group in groups for axis in group], np.int64).reshape(-1, 4) * [1, width, width, width]
    starts = [0, *itertools.accumulate(map(len, groups))]
    scratch_reals = width * k * ((0 if a_row else m) + n + width * n)
    return Tiling([*shape, *lengths], axes, starts, scratch_reals, max(map(extent, tables)))


def _blocks(axes: list[tuple[int, int]], width: int) -> tuple[Axes, Axes, Axis]:
    """Plans a cache-blocked transposition of (extent, stride) axes into a tile: its blocks, their elements, a run."""
    packed: list[Axis] = []
    stride = 1
    for size, source in axes[::-1]:
        packed.insert(0, Axis(size, source, stride, 0))
        stride *= size
    run = _NO_RUN
    last = fuse(packed)[-1] if packed else _NO_RUN
    if last.a == 1 and last.extent * width >= _RUN:
        run, packed = last, [axis for axis in packed if axis.b >= last.extent]
    by_source = tuple(sorted(packed, key=lambda axis: -axis.a))
    near = {*split_off(by_source, _BLOCK_SIDE)[1], *split_off(tuple(packed), _BLOCK_SIDE)[1]}
    return fuse(axis for axis in by_source if axis not in near), fuse(axis for axis in packed if axis in near), run


def cpu_workspace_bytes(products: Iterable[Product], real_bytes: int, width: int, tile_bytes: int) -> int:
    """Returns the memory that the CPU engine needs for `products`, beside its arena."""
    tilings = [tile(product, real_bytes, width, tile_bytes) for product in products]
    scratch = real_bytes * max(tiling.scratch_reals for tiling in tilings)
    # BLAS packs its operands once more.
    return 2 * scratch + 64 * max(tiling.table_length for tiling in tilings)
