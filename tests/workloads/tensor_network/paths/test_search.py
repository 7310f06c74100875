"""The path search and its cache."""

import json

import cotengra
import pytest

from tests.workloads.tensor_network.paths.graphs import circuit_graph, graph_of_edges
from workloads.tensor_network.paths import search
from workloads.tensor_network.paths.cache import read_cached, write_cached


@pytest.fixture(scope="module")
def graph():
    return circuit_graph()


def test_the_path_beats_cotengras_greedy_one(graph, empty_cache):
    greedy = cotengra.array_contract_tree(graph.inputs, graph.output, dict(enumerate(graph.sizes)), optimize="greedy")
    assert search.find_trees(graph, 0.0)[0].multiply_adds < greedy.contraction_cost() / 2


def test_a_path_is_cached_by_content_and_searched_again_only_for_longer(graph, empty_cache, monkeypatch):
    first = search.find_trees(graph, 0.01)
    with monkeypatch.context() as patch:
        patch.delattr(search, "_search_whole")
        assert search.find_trees(circuit_graph(bitstring="01" * 9), 0.01) == first
    [file] = empty_cache.iterdir()
    write_cached(file, first, 0.0)
    search.find_trees(graph, 0.05)
    after = read_cached(file, graph)
    assert after.seconds >= 0.05 and after.trees[0].log2_cost <= first[0].log2_cost + 1e-9


def test_a_damaged_cache_file_is_rebuilt(graph, empty_cache):
    wanted = search.find_trees(graph, 0.0)
    [file] = empty_cache.iterdir()
    whole = file.read_bytes()
    other_shapes = [None, [[], 9], [[[[[0, 1]], []]], 9], [[[wanted[0].pairs, [10**6]]], 9], [[7], 9]]
    cut_or_overwritten = [b"", whole[: len(whole) // 2], bytes(len(whole)), b"\xff" + whole]
    for damaged in cut_or_overwritten + [json.dumps(shape).encode() for shape in other_shapes]:
        file.write_bytes(damaged)
        assert search.find_trees(graph, 0.0) == wanted
        assert read_cached(file, graph).trees == wanted


def test_a_cache_that_cannot_be_written_costs_only_its_entry(graph, empty_cache):
    wanted = search.find_trees(graph, 0.0)
    [file] = empty_cache.iterdir()
    file.unlink()
    file.mkdir()
    assert search.find_trees(graph, 0.0) == wanted
    assert list(empty_cache.iterdir()) == [file]


def test_a_graph_that_would_hold_cotengra_past_the_time_starts_from_a_quick_tree(empty_cache, monkeypatch):
    graph = graph_of_edges(300, [range(first, first + 12) for first in range(289)], 2, seed=0)
    monkeypatch.setattr(search, "_load_libraries", lambda: None)
    monkeypatch.delattr(search, "_random_greedy_tree")
    assert search.find_trees(graph, 0.0)[0].largest <= 2**12
