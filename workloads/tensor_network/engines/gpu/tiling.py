"""How a product is cut into tiles or panels for the GPU, and the memory that this takes. It needs no Triton."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from workloads.tensor_network.engines.interface import LONGEST_LOOP, Axes, Product, extent, split_off
from workloads.tensor_network.settings import Settings

SMALLEST_TILE = 16  # that `tl.dot` takes
SMALL_MULTIPLY_ADDS = 2**16  # such a step takes less time than its launch, so all of them share one compiled kernel
PANEL_ELEMENTS = 2**23  # of each operand, for the vendor's GEMM
VENDOR_MULTIPLY_ADDS = 2**27  # of one matrix; a smaller one does not repay its three launches
_WARP_VALUES = 32 * 32  # that a warp's registers hold of C's tile, and again of the operands' tiles
_DEEPEST_TILE = 16  # elements, each of which needs registers for its offsets
_VENDOR_BYTES = 2**28  # cuBLAS and rocBLAS keep a work space for each stream
_THIN_ELEMENTS = 32  # of one matrix of C
_RESERVE_BYTES = 24 * 2**20  # torch rounds its segments up, to 20 MiB for middling ones


def axis_groups(product: Product) -> dict[str, Axes]:
    """Returns the batch, m, n and k axes for a GEMM, or only batch and k for the loop kernel.

    A GPU loops over more steps than a CPU: all those whose matrices would leave its smallest tile nearly empty.
    """
    if extent(product.k) <= LONGEST_LOOP and extent(product.m + product.n) <= _THIN_ELEMENTS:
        return {"batch": product.batch + product.m + product.n, "k": product.k}
    return {"batch": product.batch, "m": product.m, "n": product.n, "k": product.k}


def halves(axes: Axes) -> tuple[Axes, Axes]:
    """Splits axes into outer and inner ones, so that an offset is the sum of entries from two short tables."""
    return split_off(axes, max(math.isqrt(extent(axes)), 256))


class Shape(NamedTuple):
    """The sides of a tile, in real numbers, or of a panel, in elements."""

    m: int
    n: int
    k: int


def is_binary(product: Product) -> bool:
    """Says whether a GEMM goes to the kernel for powers of two."""
    return extent(product.m + product.n + product.k).bit_count() == 1 and product.multiply_adds > SMALL_MULTIPLY_ADDS


def tile_shape(product: Product, width: int, settings: Settings) -> Shape:
    """Returns the settings' tile, fitted to a step whose elements are `width` real numbers, and to the registers.

    A tile that a thin step narrows grows taller, to keep its threads busy.
    """
    if product.multiply_adds <= SMALL_MULTIPLY_ADDS:
        return Shape(SMALLEST_TILE, SMALLEST_TILE, SMALLEST_TILE)

    def within(size: int, limit: int) -> int:
        return min(max(2 ** (size - 1).bit_length(), SMALLEST_TILE), limit)

    n = within(extent(product.n) * width, settings.gpu_tile_n)
    k = within(extent(product.k) * width, min(settings.gpu_tile_k, _DEEPEST_TILE * width))
    m = within(extent(product.m), settings.gpu_tile_m * settings.gpu_tile_n // n)
    room = result_room = _WARP_VALUES * settings.gpu_warps
    # Beside so many entries, only the deep GEMM for powers of two has registers for doubles, or for an address to each.
    if (settings.precision, width) != ("single", 2) and not (is_binary(product) and extent(product.k) * width > k):
        result_room //= 2
    while m * n > result_room or (m + n) * k > room:
        m, n = (m // 2, n) if m >= n else (m, n // 2)
    return Shape(m, n, k)


def panel_shape(product: Product, settings: Settings) -> Shape | None:
    """Returns the panels in which the vendor's GEMM makes a product, or None where it is not to."""
    m, n, k = extent(product.m), extent(product.n), extent(product.k)
    if not 0 < settings.gpu_blas_from <= min(m, n, k) or m * n * k < VENDOR_MULTIPLY_ADDS:
        return None
    depth = min(k, max(PANEL_ELEMENTS // max(m, n), math.isqrt(PANEL_ELEMENTS // 2)))
    return Shape(min(m, PANEL_ELEMENTS // depth), min(n, PANEL_ELEMENTS // depth), depth)


def gpu_workspace_bytes(products: Sequence[Product], element_bytes: int, settings: Settings) -> int:
    """Returns the memory that the GPU engine needs for `products`, beside its arena."""
    groups = {axes for product in products for axes in axis_groups(product).values()}
    needed = _RESERVE_BYTES + sum(16 * extent(half) for axes in groups for half in halves(axes))
    if any(panel_shape(product, settings) for product in products):
        needed += 2 * PANEL_ELEMENTS * element_bytes + _VENDOR_BYTES
    return needed
