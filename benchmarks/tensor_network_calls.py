"""The contractor's library in repeated use, beside cotengra and quimb. tensor_network.py runs these sections."""

import functools
import itertools
import math
import statistics
import tempfile
import time
import timeit
from pathlib import Path
from unittest import mock

import cotengra
import numpy as np
import tomli_w
from tensor_network_peer import TorchSteps, searched_tree
from threadpoolctl import threadpool_limits

import autotune
from autotune import tensor_network as tn
from workloads.tensor_network.inputs.circuit import lattice_bonds
from workloads.tensor_network.paths import search

STUDIED = {
    "Sycamore-like, 4 × 5, 12 cycles": {"generator": "sycamore", "rows": 4, "columns": 5, "cycles": 12},
    "Ising, 5 × 4, 6 steps": {"generator": "ising", "rows": 5, "columns": 4, "steps": 6},
}
SMALL_TENSORS = (3, 6, 10, 20, 40)
MPS_FILE = "tn/networks/mps_mpo_L100_chi64_D5.json"
EQUAL_WITHIN = 1e-9


def difference(ours, theirs):
    """Returns the largest difference, relative to the largest entry. Unequal values end the run."""
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    found = float(abs(ours - theirs).max() / abs(theirs).max())
    if not found < EQUAL_WITHIN:
        raise SystemExit(f"our value differs from the peer's by {found:.2g} of its size")
    return found


def median_seconds(contenders, clock, rounds, least_seconds=0.02):
    """Each one's median time for a call. They take turns, in runs of at least `least_seconds`, after a first call."""
    timers = {name: timeit.Timer(run, timer=clock) for name, run in contenders.items()}
    for run in contenders.values():
        run()
    counts = {name: math.ceil(least_seconds / timer.timeit(1)) for name, timer in timers.items()}
    turns = [{name: timer.timeit(counts[name]) / counts[name] for name, timer in timers.items()} for _ in range(rounds)]
    return {name: statistics.median(turn[name] for turn in turns) for name in contenders}


def repeated(options):
    """A repeated call with a winner's settings, beside its study's seconds"""
    problems = list(STUDIED.items())[: 1 if options.quick else None]
    for (name, problem), devices in itertools.product(problems, (1, 2)):
        network = tn.network(**problem)
        with tempfile.TemporaryDirectory() as folder:
            study, db = Path(folder, "repeated.toml"), f"{folder}/study.db"
            tables = {
                "problem": problem,
                "parameters": {"devices": devices, "cpu_tile_bytes": "auto", "layout": "auto"},
                "search": {"trials": 2 if options.quick else 6},
            }
            study.write_text(tomli_w.dumps({"workload": "tensor_network", **tables}))
            best = autotune.tune(study, db=db, device="cpu")["best"]
            time.sleep(1)  # the winner of a database that has only just been written is not kept between calls
            keywords = {"tuned": study, "db": db, "device": "cpu"}
            with tn.compile(network, **keywords) as contraction:
                calls = {
                    "compile": functools.partial(contraction, *network.arrays),
                    "contract": functools.partial(tn.contract, network, device="cpu", **best["parameters"]),
                    "contract, tuned=": functools.partial(tn.contract, network, **keywords),
                }
                seconds = median_seconds(calls, time.perf_counter, 2 if options.quick else 9)
                used, value = contraction.plan.settings.devices, contraction()
            tn.clear_cache()
        metrics = best["metrics"]
        row = {"network": name, "devices": used, "the study's seconds": metrics["seconds"]}
        row |= {f"{call} ÷ study": each / metrics["seconds"] for call, each in seconds.items()}
        yield row | {"difference": difference(value, complex(metrics["value_real"], metrics["value_imag"]))}


def beside_an_expression(name, equation, arrays, expression, rounds):
    with tn.compile(equation, *arrays, device="cpu") as contraction:
        calls = {
            "cotengra": functools.partial(expression, *arrays),
            "compile": functools.partial(contraction, *arrays),
            "contract": functools.partial(tn.contract, equation, *arrays, device="cpu"),
        }
        seconds = median_seconds(calls, time.thread_time, rounds)
        row = {"network": name, "cotengra, ms": 1e3 * seconds["cotengra"], "compile, ms": 1e3 * seconds["compile"]}
        row |= {f"{call}: × cotengra": seconds["cotengra"] / seconds[call] for call in ("compile", "contract")}
        return row | {"difference": difference(calls["compile"](), calls["cotengra"]())}


def small(options):
    """A repeated call with new arrays, beside a cotengra expression"""
    import torch

    torch.set_num_threads(1)
    rng, rounds = np.random.default_rng(0), 3 if options.quick else 15
    with threadpool_limits(1):
        for tensors in SMALL_TENSORS:
            inputs, output, shapes, _ = cotengra.utils.rand_equation(tensors, 3, n_out=1, d_min=2, d_max=4, seed=1)
            equation = cotengra.utils.inputs_output_to_eq(inputs, output)
            expression = cotengra.einsum_expression(equation, *shapes, optimize="auto")
            arrays = [rng.normal(size=shape) for shape in shapes]
            yield beside_an_expression(f"{tensors} random tensors, on NumPy", equation, arrays, expression, rounds)
        if options.has_data:
            network = tn.network(options.data / MPS_FILE)
            tree, steps = searched_tree(network), TorchSteps("cpu")
            expression = tree.get_contractor(implementation=(steps.einsum, steps.tensordot))
            tensors = [torch.from_numpy(array) for array in network.arrays]
            yield beside_an_expression("MPS and MPO, bond 64, on torch", tree.get_eq(), tensors, expression, rounds)


def random_gates(rows, columns, layers):
    """Layers of random one-qubit rotations, each followed by CZ on one of the grid's four sets of bonds."""
    rng, bonds = np.random.default_rng(0), lattice_bonds(rows, columns)
    for layer in range(layers + 1):
        yield from (("u", rng.uniform(0, 2 * np.pi, 3).tolist(), [qubit]) for qubit in range(rows * columns))
        if layer < layers:
            yield from (("cz", [], list(bond)) for bond in bonds[(0, 2, 1, 3)[layer % 4]])


def qaoa_gates(edges, qubits, layers):
    yield from (("h", [], [qubit]) for qubit in range(qubits))
    for layer in range(1, layers + 1):
        yield from (("rzz", [0.3 * layer], list(edge)) for edge in edges)
        yield from (("rx", [1.1 / layer], [qubit]) for qubit in range(qubits))


def both_circuits(qubits, gates):
    """The same gates as a circuit of Qiskit's, for us, and as one of quimb's."""
    import qiskit
    import quimb.tensor

    ours, theirs = qiskit.QuantumCircuit(qubits), quimb.tensor.Circuit(qubits)
    for name, angles, targets in gates:
        getattr(ours, name)(*angles, *targets)
        theirs.apply_gate("U3" if name == "u" else name.upper(), *angles, *targets)
    return ours, theirs


def timed(function, *arguments, **keywords):
    """Returns the CPU time of all this process's threads, and the result."""
    start = time.process_time()
    result = function(*arguments, **keywords)
    return time.process_time() - start, result


def circuits(options):
    """Many amplitudes and a QAOA energy, beside Qiskit's state vector and quimb"""
    import quimb
    from qiskit.quantum_info import Statevector

    rng, z = np.random.default_rng(1), quimb.pauli("Z")
    # In this process, so that its time is counted. It searches once for each structure.
    optimizer = cotengra.ReusableHyperOptimizer(max_time=1 if options.quick else 10, parallel=False, progbar=False)

    def bitstrings(count, qubits):
        return ["".join(map(str, row)) for row in rng.integers(2, size=(count, qubits))]

    def their_amplitudes(circuit, texts):
        return [circuit.amplitude(text, optimize=optimizer) for text in texts]

    def their_energy(circuit, edges):
        return sum(circuit.local_expectation(z & z, edge, optimize="greedy") for edge in edges).real

    def row(name, ours, theirs, peer):
        return {"job": name, "seconds": ours[0], "peer": peer, "the peer's seconds": theirs[0]} | {
            "× the peer": theirs[0] / ours[0],
            "difference": difference(ours[1], theirs[1]),
        }

    # Path caches start empty. Another circuit has both libraries load their code and compile their kernels.
    with tempfile.TemporaryDirectory() as cache, threadpool_limits(1), paths_cached_in(Path(cache)):
        tn.amplitudes(both_circuits(25, random_gates(5, 5, 10))[0], bitstrings(50, 25), device="cpu")
        their_energy(both_circuits(4, random_gates(2, 2, 3))[1], [(0, 1)])

        (ours, _), texts = both_circuits(12, random_gates(3, 4, 20)), bitstrings(1000, 12)
        state = timed(lambda: Statevector(ours).data[[int(text[::-1], 2) for text in texts]])
        yield row("1,000 amplitudes, 12 qubits", timed(tn.amplitudes, ours, texts, device="cpu"), state, "Qiskit")

        (ours, theirs), texts = both_circuits(30, random_gates(5, 6, 12)), bitstrings(5 if options.quick else 50, 30)
        found = timed(tn.amplitudes, ours, texts, device="cpu")
        searching = timed(their_amplitudes, theirs, bitstrings(1, 30))[0]
        peer = timed(their_amplitudes, theirs, texts)
        yield row(f"{len(texts)} amplitudes, 30 qubits", found, peer, "quimb") | {"the peer's search": searching}

        edges = cubic_graph(40)
        ours, theirs = both_circuits(40, qaoa_gates(edges, 40, layers=1 if options.quick else 2))
        found = timed(tn.expectation, ours, {f"Z{a} Z{b}": 1.0 for a, b in edges}, device="cpu")
        yield row("a QAOA energy, 40 qubits", found, timed(their_energy, theirs, edges), "quimb")


def cubic_graph(vertices):
    """A ring with a random perfect matching."""
    rng = np.random.default_rng(0)
    ring = {tuple(sorted((vertex, (vertex + 1) % vertices))) for vertex in range(vertices)}
    while True:
        matching = {tuple(sorted(pair)) for pair in rng.permutation(vertices).reshape(-1, 2).tolist()}
        if ring.isdisjoint(matching):
            return sorted(ring | matching)


def paths_cached_in(folder):
    return mock.patch.object(search, "cache_folder", return_value=folder)
