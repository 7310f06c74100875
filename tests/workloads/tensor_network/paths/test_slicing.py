"""Sliced trees."""

import itertools

import pytest

from tests.workloads.tensor_network.paths.graphs import circuit_graph, cotengras_tree, strip
from workloads.tensor_network.paths.bitset_tree import BitsetTree
from workloads.tensor_network.paths.greedy_slicing import SparseTree
from workloads.tensor_network.paths.search import find_trees
from workloads.tensor_network.paths.slicing import SlicedTrees
from workloads.tensor_network.paths.tree import Tree, sweep_pairs


@pytest.fixture(scope="module")
def starts():
    return find_trees(circuit_graph(), 0.0)


@pytest.mark.parametrize("keep_order", [False, True])
def test_sliced_trees_are_repeatable_and_cost_what_cotengra_says(starts, empty_cache, keep_order):
    ours = list(itertools.islice(SlicedTrees(starts, keep_order).within(2**40), 4))
    for file in empty_cache.iterdir():
        file.unlink()
    assert next(SlicedTrees(starts, keep_order).within(ours[-2].largest // 2)) == ours[-1]
    assert all(2 * lower.largest <= upper.largest for upper, lower in itertools.pairwise(ours))
    for tree in ours:
        theirs = cotengras_tree(tree)
        assert (theirs.contraction_cost(), theirs.max_size()) == (tree.multiply_adds, tree.largest)


def test_bit_sets_and_sparse_rows_slice_the_same_modes(starts):
    dense, sparse = BitsetTree(starts[0]), SparseTree(starts[0])
    for tree in (dense, sparse):
        tree.slice_to(10)
    assert dense.sliced_modes == sparse.sliced_modes
    assert dense.tree().largest <= 2**10 < starts[0].largest
    assert dense.log2_cost == pytest.approx(sparse.log2_cost) == dense.tree().log2_cost


@pytest.mark.parametrize("tensors", [800, 6000])
def test_slicing_gives_up_on_a_long_chain(empty_cache, tensors):
    whole = Tree(strip(tensors), sweep_pairs(range(tensors), tensors))
    *_, last = trees = list(SlicedTrees([whole]).within(whole.largest))
    assert trees == [whole, last] and 2**100 < last.slices <= 3 * 2**100
