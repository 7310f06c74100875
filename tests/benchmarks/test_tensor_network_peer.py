"""cotengra as our peer. A GPU limits the dimensions of torch's copies and a CPU does not, so that is imposed here."""

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from autotune import tensor_network as tn
from benchmarks.tensor_network_peer import TorchSteps, contraction, cotengra_slicing, searched_tree
from workloads.tensor_network.paths.factored import factor
from workloads.tensor_network.paths.search import find_trees
from workloads.tensor_network.paths.slicing import SlicedTrees

COPIES_AND_ELEMENTWISE = {torch.ops.aten.clone, torch.ops.aten.copy_, torch.ops.aten.mul}


class AtMost(TorchDispatchMode):
    """Refuses what has too many dimensions after neighbours are joined, as TensorIterator joins them."""

    def __init__(self, dimensions):
        super().__init__()
        self.dimensions = dimensions

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        result = function(*arguments, **(keywords or {}))
        if function.overloadpacket in COPIES_AND_ELEMENTWISE:
            tensors = [each.expand_as(result) for each in (result, *arguments) if torch.is_tensor(each)]
            axes = sorted((axis for axis, size in enumerate(result.shape) if size > 1), key=result.stride)
            strides = np.array([[tensor.stride(axis) for tensor in tensors] for axis in axes]).reshape(-1, len(tensors))
            sizes = np.array([result.shape[axis] for axis in axes])[:, None]
            if 1 + ((strides * sizes)[:-1] != strides[1:]).any(axis=1).sum() > self.dimensions:
                raise RuntimeError("tensor has too many dims")
        return result


def test_a_step_of_twenty_scrambled_indices_keeps_within_rocms_limit():
    random = np.random.default_rng(0)
    a, b = random.normal(size=(2,) * 20), random.normal(size=(2,) * 10)
    axes = [17, 3, 11, 7, 19, 1, 13, 5, 15, 9], list(range(10))
    tensors = torch.from_numpy(a), torch.from_numpy(b)
    with AtMost(16):
        with pytest.raises(RuntimeError, match="too many dims"):
            torch.tensordot(*tensors, axes)
        found = TorchSteps("cpu", 16).tensordot(*tensors, axes)
    np.testing.assert_allclose(found.numpy(), np.tensordot(a, b, axes), atol=1e-10)


@pytest.mark.parametrize(
    "problem",
    [{"generator": "sycamore", "rows": 3, "columns": 4, "cycles": 8}, {"generator": "vertex_cover", "variables": 60}],
    ids=["a circuit", "hyper-indices"],
)
def test_a_network_keeps_its_value_under_a_low_limit(problem):
    network, steps = tn.network(**problem), TorchSteps("cpu", 4)
    tree, dtype = searched_tree(network, 0.05), np.dtype(complex)
    with AtMost(4):
        found = contraction(tree, network, dtype, steps)()
    assert steps.too_wide
    np.testing.assert_allclose(found, contraction(tree, network, dtype)(), rtol=1e-10)


def test_cotengra_slices_a_sliced_tree_further_until_it_fits():
    pytest.importorskip("cotengrust")
    network = tn.network(generator="sycamore", rows=3, columns=4, cycles=10)
    trees = SlicedTrees(find_trees(factor(network).graph, 0.05), keep_order=True)
    start = next(trees.within(trees.whole.largest // 2))
    limit = start.largest  # the search is timed, so its tree varies
    roomy, tight = (cotengra_slicing(start, network, elements, "flops") for elements in (2**20, limit))
    assert 1 < start.slices == roomy.nslices < tight.nslices
    assert tight.max_size() < limit
    dtype = np.dtype(complex)
    whole = contraction(searched_tree(network, 0.05), network, dtype)()
    np.testing.assert_allclose(contraction(tight, network, dtype)(), whole, rtol=1e-10)
