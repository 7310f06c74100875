"""Graphs that the tests of paths share, and cotengra's view of a tree."""

import random

import cotengra

from workloads.tensor_network.library import network
from workloads.tensor_network.paths.factored import factor
from workloads.tensor_network.paths.tree import Graph


def circuit_graph(**keys):
    return factor(network(generator="sycamore", rows=3, columns=6, cycles=24, **keys)).graph


def graph_of_edges(tensors, edges, size, seed=None):
    """Each edge is a mode that joins the tensors that it lists. A seed shuffles the tensors."""
    terms = [[] for _ in range(tensors)]
    for mode, edge in enumerate(edges):
        for tensor in edge:
            terms[tensor].append(mode)
    if seed is not None:
        random.Random(seed).shuffle(terms)
    return Graph(tuple(map(tuple, terms)), (), (size,) * len(edges))


def strip(tensors, seed=None):
    """Each tensor is joined to the next and to the fourth after it, so a sweep along it holds five modes."""
    edges = [(tensor, tensor + step) for step in (1, 4) for tensor in range(tensors - step)]
    return graph_of_edges(tensors, edges, 3, seed)


def cotengras_tree(tree):
    graph = tree.graph
    sizes = dict(enumerate(graph.sizes))
    theirs = cotengra.ContractionTree.from_path(graph.inputs, graph.output, sizes, ssa_path=tree.pairs)
    for mode in tree.sliced:
        theirs.remove_ind_(mode)
    return theirs
