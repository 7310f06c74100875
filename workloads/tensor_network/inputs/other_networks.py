"""The networks of quimb and cotengra. Neither is imported: whoever has such an object has loaded its library."""

import math
import sys
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

from workloads.errors import BadInput
from workloads.tensor_network.network import Network


def is_quimb_network(source: Any) -> bool:
    """Says whether `source` is a `TensorNetwork` or a `Tensor` of quimb's."""
    quimb = sys.modules.get("quimb.tensor")
    return quimb is not None and isinstance(source, quimb.TensorNetwork | quimb.Tensor)


def is_cotengra_network(source: Any) -> bool:
    """Says whether `source` has terms and sizes but no arrays, as cotengra's trees and generated contractions do."""
    return not isinstance(source, Network) and all(hasattr(source, name) for name in ("inputs", "output", "size_dict"))


def is_cotengra_tree(source: Any) -> bool:
    """Says whether `source` is a `ContractionTree`, which brings its path."""
    return hasattr(source, "get_ssa_path")


def _tensors(source: Any) -> Sequence[Any]:
    return getattr(source, "tensors", [source])


def _appearances(source: Any) -> Counter[Hashable]:
    return Counter(index for tensor in _tensors(source) for index in tensor.inds)


def outer_indices(source: Any) -> list[Hashable]:
    """Returns the indices that occur once in a network of quimb's, in the order in which they occur."""
    return [index for index, count in _appearances(source).items() if count == 1]


def from_quimb(source: Any, output: Sequence[Hashable] | None) -> Network:
    """Returns a network of quimb's, with its arrays unchecked and its `exponent`, which is a power of ten.

    Args:
        source: A `TensorNetwork` or a `Tensor`.
        output: The open indices. By default the `outer_indices`, as in quimb.

    Raises:
        BadInput: Hyper-indices leave the output in doubt, or the exponent is not finite.
    """
    inputs, arrays = tuple(each.inds for each in _tensors(source)), [each.data for each in _tensors(source)]
    if output is None:
        output = outer_indices(source)
        if output and max(_appearances(source).values()) > 2:
            raise BadInput(
                "the network has an index on more than two tensors, so its open indices are in doubt; name them with "
                "output=, which is () for none"
            )
    log2_factor = float(getattr(source, "exponent", 0.0)) * math.log2(10)
    if not math.isfinite(log2_factor):
        raise BadInput(f"the network's exponent is {source.exponent}; it should be a finite number")
    exponent = math.ceil(log2_factor)
    if arrays and exponent != log2_factor:
        arrays[0] = arrays[0] * 2.0 ** (log2_factor - exponent)
    return Network(inputs, tuple(output), tuple(arrays), exponent)
