"""Paths of graphs with thousands of tensors."""

import gc
import itertools
import random
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest

from tests.workloads.tensor_network.cases import MACHINE
from tests.workloads.tensor_network.paths.graphs import circuit_graph, graph_of_edges, strip
from workloads.errors import Infeasible
from workloads.tensor_network.library import contract
from workloads.tensor_network.network import Network
from workloads.tensor_network.paths import large_graphs, search
from workloads.tensor_network.paths.bitset_tree import BitsetTree
from workloads.tensor_network.paths.slicing import SlicedTrees
from workloads.tensor_network.paths.tree import Tree, checked_pairs, sweep_pairs
from workloads.tensor_network.planning.planner import make_plan
from workloads.tensor_network.settings import Settings


@pytest.fixture
def all_large(monkeypatch, empty_cache):
    monkeypatch.setattr(large_graphs, "_MOST_BITS", 0)


def test_narrow_graphs_get_narrow_trees_in_whatever_order_they_come(all_large):
    assert search.find_trees(strip(1000, seed=1), 0.0)[0].largest <= 3**7  # with no time for annealing
    binary_tree = graph_of_edges(1023, [((node - 1) // 2, node) for node in range(1, 1023)], 7, seed=1)
    assert search.find_trees(binary_tree, 0.0)[0].largest <= 7**3  # the size of an input


@pytest.mark.parametrize("seed", range(4))
def test_the_banded_sweep_takes_separate_strips_in_turn_and_each_from_an_end(seed):
    edges = [(first + k, first + k + step) for first in (0, 300, 600) for step in (1, 4) for k in range(300 - step)]
    assert large_graphs.banded_sweep(graph_of_edges(900, edges, 3, seed)).largest <= 3**7


def test_annealing_subtrees_gives_ever_cheaper_trees():
    graph = circuit_graph()
    trees = [Tree(graph, sweep_pairs(range(len(graph.inputs)), len(graph.inputs)))]
    for seed in range(4):
        trees.append(large_graphs.anneal_subtrees(trees[-1], seed, lambda: False))
        checked_pairs([list(pair) for pair in trees[-1].pairs], len(graph.inputs))
    assert all(after.log2_cost <= before.log2_cost for before, after in itertools.pairwise(trees))
    assert trees[-1].log2_cost < trees[0].log2_cost - 1


def test_the_search_stops_within_a_pass_when_its_time_is_spent(all_large, monkeypatch):
    runs, anneal = [], BitsetTree.anneal
    monkeypatch.setattr(BitsetTree, "anneal", lambda *arguments: runs.append(anneal(*arguments)))
    monkeypatch.setattr(search, "time", SimpleNamespace(thread_time=lambda: len(runs) / 64))
    search.find_trees(strip(2000), 3 / 64)
    assert len(runs) == 1 + 3  # the run that compiles, and 3 of the first pass's 16 subtrees


def test_a_wide_graph_is_refused_for_its_memory(all_large):
    rng = random.Random(0)
    graph = graph_of_edges(1500, [rng.sample(range(1500), 2) for _ in range(3000)], 2)
    with pytest.raises(Infeasible, match=r"largest tensor needs 2\^\d+ bytes"):
        make_plan(SlicedTrees(search.find_trees(graph, 1000.0)), False, Settings(), MACHINE, 2**36)


@pytest.mark.parametrize("tensors", [2400, pytest.param(search.MAX_SEARCHED_TENSORS, marks=pytest.mark.long)])
def test_memory_grows_linearly_with_a_chain(all_large, tensors):
    def peak_bytes(graph):
        gc.collect()  # Empties the free lists, whose objects would go uncounted.
        tracemalloc.start()
        try:
            assert search.find_trees(graph, 0.0)[0].legs
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    search.find_trees(strip(100, seed=0), 0.0)  # loads the libraries
    quarter, whole = peak_bytes(strip(tensors // 4, seed=0)), peak_bytes(strip(tensors, seed=0))
    assert whole < 6 * quarter and whole < 10_000 * tensors


@pytest.mark.parametrize("length", [100, pytest.param(10_000, marks=pytest.mark.long)])
def test_the_overlap_of_two_shuffled_matrix_product_states(all_large, length):
    rng = np.random.default_rng(0)
    isometries = np.linalg.qr(rng.normal(size=(length, 3 * 8, 8)))[0].reshape(length, 8, 3, 8)
    kets, bras = isometries, isometries + 1e-4 * rng.normal(size=isometries.shape)
    wanted = np.eye(8)
    for ket, bra in zip(kets, bras, strict=True):
        wanted = np.tensordot(np.tensordot(wanted, ket, (0, 0)), bra, ((0, 1), (0, 1)))
    tensors = [
        (((side, site) if site else "start", site, (side, site + 1)), arrays[site])
        for side, arrays in (("ket", kets), ("bra", bras))
        for site in range(length)
    ]
    random.Random(0).shuffle(tensors)
    terms, arrays = zip(*tensors, strict=True)
    found = contract(Network(terms, (("ket", length), ("bra", length)), arrays), device="cpu", path_seconds=0.1)
    np.testing.assert_allclose(found, wanted, atol=1e-9)
