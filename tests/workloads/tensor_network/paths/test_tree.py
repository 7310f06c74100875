"""Trees' costs, and trees in files."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.workloads.tensor_network.cases import random_network
from workloads.errors import BadInput
from workloads.tensor_network.library import contract, plan
from workloads.tensor_network.paths.bitset_tree import BitsetTree
from workloads.tensor_network.paths.factored import factor
from workloads.tensor_network.paths.large_graphs import banded_sweep, greedy_tree
from workloads.tensor_network.paths.tree import Tree

# As version 0.1.0 saved it.
SAVED = (
    '{"inputs": [["a", "b"], ["b", "c"], ["c", "d"], ["d", "e"]], "output": ["a", "e"], "size_dict": '
    '{"a": 2, "b": 3, "c": 4, "d": 2, "e": 3}, "ssa_path": [[1, 2], [0, 4], [3, 5]], "sliced": ["c"]}'
)
MATRICES = [np.random.default_rng(0).normal(size=shape) for shape in [(2, 3), (3, 4), (4, 2), (2, 3)]]


@given(st.integers(0, 10**6), st.sampled_from([banded_sweep, greedy_tree]))
def test_a_result_keeps_the_modes_that_are_both_inside_and_outside_it(seed, build):
    graph = factor(random_network(seed, tensors=9)).graph
    tree = Tree(graph, build(graph).pairs, tuple(range(len(graph.sizes)))[: seed % 3])
    leaves = set(range(len(graph.inputs)))

    def modes(tensors):
        return {mode for tensor in tensors for mode in graph.inputs[tensor]} - set(tree.sliced)

    inside = [{leaf} for leaf in sorted(leaves)]
    for left, right in tree.pairs:
        inside.append(inside[left] | inside[right])
    legs = [modes(tensors) & (modes(leaves - tensors) | set(graph.output)) for tensors in inside]
    assert inside[-1] == leaves and len(tree.pairs) == len(leaves) - 1
    assert tree.legs == legs and tree.elements == [graph.size(each) for each in legs]
    assert tree.multiply_adds == tree.slices * sum(graph.size(legs[left] | legs[right]) for left, right in tree.pairs)
    assert BitsetTree(tree).log2_cost == pytest.approx(tree.log2_cost)


def test_a_saved_tree_opens_unchanged(tmp_path):
    (tmp_path / "tree.json").write_text(SAVED)
    options = {"tree": tmp_path / "tree.json", "device": "cpu"}
    tree = plan("ij,jk,kl,lm", *MATRICES, **options).tree
    assert (tree.pairs, tree.slices) == (((1, 2), (0, 4), (3, 5)), 4)
    np.testing.assert_allclose(contract("ij,jk,kl,lm", *MATRICES, **options), np.linalg.multi_dot(MATRICES))


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        (", [3, 5]", "", "should list 3 pairs"),
        ("[3, 5]", "[3, 4]", r"\[3, 4\] in ssa_path is not a pair"),
        ("[3, 5]", "[3, [5]]", "is not a pair"),
        ('["c"]}', '["z"]}', "slices 'z'"),
        ('["b", "c"]', '["c", "b"]', "for another network"),
    ],
)
def test_a_wrong_tree_is_refused(tmp_path, right, wrong, message):
    (tmp_path / "tree.json").write_text(SAVED.replace(right, wrong))
    with pytest.raises(BadInput, match=f"tree.json.*{message}"):
        plan("ij,jk,kl,lm", *MATRICES, tree=tmp_path / "tree.json", device="cpu")
