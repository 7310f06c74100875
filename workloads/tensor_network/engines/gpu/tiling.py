"""How a product's axes are grouped for the Triton kernels, and the memory of their tables. It needs no Triton."""

import math
from collections.abc import Iterable

from workloads.tensor_network.engines.interface import LONGEST_LOOP, Axes, Product, extent, split_off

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


def gpu_workspace_bytes(products: Iterable[Product]) -> int:
    """Returns the memory that the GPU engine needs for `products`, beside its arena."""
    groups = {axes for product in products for axes in axis_groups(product).values()}
    return _RESERVE_BYTES + sum(16 * extent(half) for axes in groups for half in halves(axes))
