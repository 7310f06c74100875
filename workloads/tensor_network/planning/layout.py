"""GEMM-oriented mode order: where each mode of a result lies, given where those of its operands do."""

from collections.abc import Callable, Iterable, Mapping

from workloads.tensor_network.engines.interface import LONGEST_LOOP, Axes, Axis, Product
from workloads.tensor_network.paths.tree import Graph, Modes
from workloads.tensor_network.planning.shards import strides_of

_SMALLEST_GEMM = 256  # multiply-adds
_NEAR = 256  # the modes within this many elements of A stay innermost, so that a tile uses whole cache lines


def arrange(
    graph: Graph,
    a: Mapping[int, int],
    b: Mapping[int, int],
    kept: frozenset[int],
    order: Callable[[Iterable[int]], list[int]],
) -> tuple[Modes, Product]:
    """Returns the result's modes, outermost first, and the product that makes it from operands of strides `a`, `b`.

    The result has the `kept` modes, and `order` sorts those that are free to lie anywhere. With those contracted last
    outermost, each later step finds its summed modes innermost, which is [retained | reduced] as far as a GEMM's [m |
    n] result allows.
    """
    a_modes, b_modes = (sorted(strides, key=strides.__getitem__, reverse=True) for strides in (a, b))
    batch = [mode for mode in a_modes if mode in b and mode in kept]
    m = [mode for mode in a_modes if mode not in b]
    n = order(mode for mode in b_modes if mode not in a)
    k = [mode for mode in a_modes if mode not in kept]

    def near_last(modes: list[int], between: list[int]) -> list[int]:
        return order([mode for mode in modes if a[mode] >= _NEAR] + between) + [at for at in modes if a[at] < _NEAR]

    depth, reuse = graph.size(k), graph.size(n + k)
    if depth <= LONGEST_LOOP and (reuse <= 2 or reuse * graph.size(m) < _SMALLEST_GEMM):
        batch, m, n = near_last([mode for mode in a_modes if mode in kept], n), [], []
    else:
        m = near_last(m, [])
    layout = (*batch, *m, *n)
    c = strides_of(graph, layout)

    def axes(modes: list[int]) -> Axes:
        return tuple(Axis(graph.sizes[mode], a.get(mode, 0), b.get(mode, 0), c.get(mode, 0)) for mode in modes)

    return layout, Product(axes(batch), axes(m), axes(n), axes(k))


def copying(graph: Graph, strides: Mapping[int, int], modes: Modes) -> Product:
    """Returns the product that packs `modes` of a tensor, by multiplying it with the number 1."""
    packed = strides_of(graph, modes)
    return Product(tuple(Axis(graph.sizes[mode], strides[mode], 0, packed[mode]) for mode in modes), (), (), ())
