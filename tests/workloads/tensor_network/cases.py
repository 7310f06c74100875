"""Networks and plans that several test files share."""

import json
import math
import random

import numpy as np

from runners.rank import single_rank
from workloads.tensor_network.engines.interface import LARGEST, UNBOUNDED, ProductCall
from workloads.tensor_network.execution.executor import Executor, device_engine
from workloads.tensor_network.network import checked
from workloads.tensor_network.paths.factored import factor
from workloads.tensor_network.paths.tree import Graph, Tree
from workloads.tensor_network.planning.distribution import StepCost, StepModel
from workloads.tensor_network.planning.layout import arrange
from workloads.tensor_network.planning.machine import Machine
from workloads.tensor_network.planning.planner import plan_tree
from workloads.tensor_network.planning.shards import strides_of
from workloads.tensor_network.reference import multiply

# Links so fast that the planner distributes whatever it can.
MACHINE = Machine("a test machine", "cpu", 2e9, 1e9, 1e10, 0.0, 1e11, 1e11, 0.0, 4)
# Sizes of the modes of (batch, m, n, k).
SHAPES = {
    "scalars": ((), (), (), ()),
    "elementwise": ((3, 2, 5), (), (), ()),
    "outer": ((), (7, 3, 2), (5, 3), ()),
    "short sums": ((2, 3), (2,), (2,), (3,)),
    "gate": ((), (2,) * 7, (2, 2), (2, 2)),
    "batched": ((3,), (5, 7), (3, 3, 2), (7, 3)),
    "dot": ((), (), (), (2, 3, 5, 7, 5)),
    "deep": ((2,), (3,), (2,), (2,) * 10),
    "long batch": ((2,) * 9 + (3,), (), (), (2,)),
}


def random_array(rng, shape, is_complex):
    return rng.normal(size=shape) + 1j * rng.normal(size=shape) if is_complex else rng.normal(size=shape)


def scrambled_product(shape, rng):
    """A product whose operands hold their modes in a random order, and its operands' sizes."""
    sizes = [size for group in shape for size in group]
    numbers = iter(range(len(sizes)))
    batch, m, n, k = ([next(numbers) for _ in group] for group in shape)
    graph = Graph((), (), tuple(sizes))
    a, b = (tuple(rng.permutation(modes).tolist()) for modes in (batch + m + k, batch + n + k))
    _, product = arrange(graph, strides_of(graph, a), strides_of(graph, b), frozenset(batch + m + n), sorted)
    return product, graph.size(a), graph.size(b), graph.size(batch + m + n)


def assert_product_as_specified(new_engine, shape, dtype, seed=0):
    """Two products at once, with a shifted A and a B far from 1. Seeds vary the alignment, and whether C is added."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    product, a_size, b_size, c_size = scrambled_product(shape, rng)
    a_at, adding = (0, 0, 1, 0, 2)[seed % 5], seed % 3 != 2
    b_at, c_at = a_at + 3 * a_size, a_at + 3 * a_size + b_size
    before = random_array(rng, c_at + 2 * c_size + 1, dtype.kind == "c").astype(dtype)
    before[b_at:c_at] /= 2**10
    if seed % 2:  # the first product is zero
        before[a_at + a_size : a_at + 2 * a_size] = 0
    engine = new_engine(len(before), 3, dtype)
    engine.write(0, before)
    engine.shifts[0] = a_size
    engine.view_bounds()[3 + LARGEST] = -7
    engine.reset_bounds([2])()
    rows = np.array([[a_at, b_at, c_at, 0], [a_at + a_size, b_at, c_at + c_size, adding]])
    engine.compile([ProductCall(product, (0, 1, 2), rows)])()
    after, exponent = engine.read(0, len(before), 2)
    exact = before.astype(complex)
    wanted = np.concatenate([multiply(product, exact[a_size + at :], exact[b_at:]) for at in rows[:, 0]]) * 2**7
    wanted[c_size:] += adding * exact[c_at + c_size : -1]
    assert exponent == -7
    np.testing.assert_allclose(after[c_at:-1], wanted, rtol=0, atol=300 * np.finfo(dtype).eps * abs(wanted).max())
    assert (after[:c_at] == before[:c_at]).all() and after[-1] == before[-1]
    stored = after[c_at:-1]
    parts = abs(stored.view(stored.real.dtype))
    low, high = math.frexp(parts[parts > 0].min())[1] - 1 - 7, math.frexp(parts.max())[1] - 7
    assert engine.read_bounds()[2].tolist() == [high, -low, -low if parts.all() else UNBOUNDED]


def random_network(seed, tensors=6, indices=9, sizes=(1, 2, 2, 3, 4, 5), rank=5):
    """With hyper-indices, repeated and open indices, scalars and disconnected parts, as chance has it."""
    rng = np.random.default_rng(seed)
    size = rng.choice(sizes, indices).tolist()
    inputs = [tuple(rng.choice(indices, rng.integers(0, rank + 1)).tolist()) for _ in range(tensors)]
    output = tuple(index for index in rng.permutation(indices).tolist() if rng.random() < 0.3)
    output = tuple(index for index in output if any(index in term for term in inputs))
    arrays = [random_array(rng, [size[index] for index in term], seed % 2 and rng.random() < 0.7) for term in inputs]
    return checked(inputs, output, arrays)


def numpy_value(network):
    numbers = {index: number for number, index in enumerate(network.size_dict)}
    pairs = zip(network.arrays, network.inputs, strict=True)
    arguments = [item for array, term in pairs for item in (array, [numbers[index] for index in term])]
    return (
        np.einsum(*arguments, [numbers[index] for index in network.output], optimize="greedy") * 2.0**network.exponent
    )


def state_vector(circuit):
    """Flat, with qubit 0 the most significant."""
    state = np.zeros((2,) * circuit.qubits, complex)
    state.flat[0] = 1
    for gate in circuit.gates:
        front = range(len(gate.qubits))
        moved = np.moveaxis(state, gate.qubits, front)
        state = np.moveaxis(
            (gate.matrix @ moved.reshape(len(gate.matrix), -1)).reshape(state.shape), front, gate.qubits
        )
    return state.reshape(-1)


def reference_values(folder, large):
    """(file, bitstring, value), of the files that take seconds or of the others."""
    for entry in json.loads((folder / "tn" / "reference.json").read_text()):
        file = folder / "tn" / entry["file"]
        if file.name.startswith(("circuit_", "grcs_cz_7x7")) != large:
            continue
        yield from ((file, each["bitstring"], complex(each["re"], each["im"])) for each in entry.get("amplitudes", []))
        for each in entry.get("probabilities", []):
            for form in (file, folder / "tn" / entry["dem_file"]):
                yield form, f"{each['syndrome']}{each['observable']}", each["probability"]
        if "count" in entry:
            yield file, None, float(entry["count"])


class WhimsicalModel(StepModel):
    """Makes every way to share a step as likely to be chosen."""

    def estimate(self, result, choice):
        return StepCost(random.Random(f"{result} {choice} {self.tree.pairs}").random(), 0.0, 0.0)


def random_plan(network, seed, settings, group_size=1):
    """On a random tree with a few random modes sliced, so that no optimiser hides an awkward step."""
    rng, factored = np.random.default_rng(seed), factor(network)
    graph = factored.graph
    waiting, pairs = list(range(len(graph.inputs))), []
    while len(waiting) > 1:
        pairs.append(tuple(waiting.pop(rng.integers(len(waiting))) for _ in range(2)))
        waiting.append(len(graph.inputs) + len(pairs) - 1)
    sliced = tuple(rng.permutation(len(graph.sizes))[: rng.integers(3)].tolist())
    model = WhimsicalModel(Tree(graph, tuple(pairs), sliced), factored.is_complex, group_size, settings, MACHINE, 2**40)
    return factored, plan_tree(model)


def assert_plan_gives(wanted, factored, plan, rank=None, engine=device_engine):
    executor = Executor(rank or single_rank("cpu"), plan, factored, engine)
    outcome = executor.collect(executor.run())
    tolerance = 2e-4 if plan.settings.precision == "single" else 1e-11
    np.testing.assert_allclose(outcome.value.array, wanted, rtol=0, atol=tolerance * max(np.abs(wanted).max(), 1))
    assert outcome.value.array.shape == np.shape(wanted)
    assert (outcome.multiply_adds, outcome.communicated_bytes) == (plan.multiply_adds, plan.communicated_bytes)
