"""The GPU engine: in Triton's interpreter, compiled for three architectures, and on a real GPU."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from runners.meters import Meter
from runners.rank import single_rank
from tests.workloads.processes import in_new_process
from tests.workloads.sci.cases import (
    WIDE,
    all_determinants,
    check_against_pyscf,
    check_compaction,
    check_generation,
    check_lookup,
    cpu_pipeline,
    exact_energy,
    random_hamiltonian,
    random_network,
    with_exchange,
)
from workloads.sci.audit import RoundResult
from workloads.sci.library import solve
from workloads.sci.problem import SolveOptions
from workloads.sci.reference import SlaterCondon
from workloads.sci.settings import Settings
from workloads.sci.solver.convergence import converge
from workloads.sci.solver.saved_round import SavedRound
from workloads.sci.solver.sectors import Sectors, aufbau
from workloads.sci.solver.several_states import SeveralStates
from workloads.sci.solver.solution import conclude
from workloads.sci.solver.stages.spin import spin_squared
from workloads.sci.solver.starts import read_guess

pytest.importorskip("triton")


def gpu_engine(hamiltonian, device, **settings):
    from workloads.sci.engines.gpu.engine import GpuEngine

    return GpuEngine(hamiltonian, device).with_settings(Settings(**settings))


def on_gpu_engine(pipeline, device):
    rank = pipeline.rank if device == "cpu" else single_rank("gpu")
    engine = gpu_engine(pipeline.hamiltonian, device).with_settings(pipeline.settings)
    return replace(pipeline, rank=rank, engine=engine)


def check_kernels(device, names, sources, tiles, rows):
    for (orbitals, active), tile in zip(map(WIDE.get, names), itertools.cycle(tiles)):
        hamiltonian = random_hamiltonian(orbitals, 2, 2, active=active)
        assert check_generation(gpu_engine(hamiltonian, device, tile=tile), hamiltonian, sources, active) > 100
    engine = gpu_engine(random_hamiltonian(2, 1, 1), device)
    for words, clash in ((1, False), (2, False), (3, True)):
        for size in (1, rows):
            check_compaction(engine, words, size, clash)
            check_lookup(engine, words, size)
    random = np.random.default_rng(0)
    for words, count in itertools.product((1, 2, 4), (0, 700)):
        table, picked = random.integers(-(2**63), 2**63, (9, words)), random.integers(8, size=count)
        taken = engine.take(engine.upload(table)[1:], engine.upload(picked))
        np.testing.assert_array_equal(engine.download(taken), table[1:][picked])


def interpret_a_round():
    """With the network, and with no room in the spill buffer, so that every stage streams."""
    from workloads.sci.engines.gpu import engine as gpu
    from workloads.sci.engines.memory import Budget

    gpu._MAX_PROGRAMS = 6  # three sources to a launch
    Budget.buffer_bytes = property(lambda budget: 0)
    hamiltonian = random_hamiltonian(3, 1, 1)
    cpu = cpu_pipeline(hamiltonian, selector="network", generate_batch=2, infer_batch=4, energy_batch=4)
    state, _ = cpu.round(cpu.begin(aufbau(hamiltonian)), 3)
    state = replace(state, network=random_network())
    (expected, chosen), (found, selection) = (one.round(state, 5) for one in (cpu, on_gpu_engine(cpu, "cpu")))
    np.testing.assert_array_equal(selection.determinants, chosen.determinants)
    assert found.current.energy == pytest.approx(expected.current.energy, abs=1e-10)
    np.testing.assert_allclose(found.network, expected.network, atol=1e-7)
    assert found.rounds[-1].spilled_bytes > 0


def check_a_spin_adapted_round(device):
    """Four open shells, whose triplets and quintet lie below the singlets."""
    hamiltonian = with_exchange(random_hamiltonian(4, 2, 2), 0.6).with_spin(0)
    cpu = cpu_pipeline(hamiltonian, selector="perturbative", energy_batch=5)
    state = cpu.begin(np.array([1, 1, 0, 0, 0, 0, 1, 1], np.uint8), spin_adapted=True)
    gpu = on_gpu_engine(cpu, device)
    (expected, chosen), (found, selection) = (one.round(state, 8) for one in (cpu, gpu))
    np.testing.assert_array_equal(selection.determinants, chosen.determinants)
    assert found.current.energy == pytest.approx(expected.current.energy, abs=1e-10)
    assert spin_squared(gpu.engine, hamiltonian.filling, found.current) == pytest.approx(0, abs=1e-12)


def check_several_states(device):
    hamiltonian = random_hamiltonian(3, 1, 1)
    whole = converge(on_gpu_engine(cpu_pipeline(hamiltonian), device), SolveOptions(states=2))
    cpu = cpu_pipeline(hamiltonian, screening=0)
    small = converge(cpu, SolveOptions(max_determinants=4, states=2))
    grown = SeveralStates(on_gpu_engine(cpu, device), Sectors(hamiltonian), 2).round(small, 9, 1e-5)
    exact = np.linalg.eigvalsh(SlaterCondon(hamiltonian).matrix(all_determinants(hamiltonian.filling)))
    for state in (whole, grown):
        np.testing.assert_allclose([one.energy for one in state.best_states], exact[:2], rtol=0, atol=1e-8)


def check_a_started_and_extrapolated_solve(device):
    """Some of its 16 determinants are left out, so that there is a correction to extrapolate."""
    hamiltonian, options = random_hamiltonian(4, 1, 1), SolveOptions(max_determinants=8, extrapolate=True)
    cpu, guess = cpu_pipeline(hamiltonian, final_rounds=0), read_guess(solve(hamiltonian, 3), hamiltonian, 8, 1)
    expected, found = (
        conclude(one, options, converge(one, options, 0, guess)).extrapolation
        for one in (cpu, on_gpu_engine(cpu, device))
    )
    assert found.determinants == expected.determinants and len(found.determinants) > 2
    np.testing.assert_allclose(found.energies, expected.energies, rtol=0, atol=1e-8)
    np.testing.assert_allclose(found.second_orders, expected.second_orders, rtol=0, atol=1e-6)
    assert abs(found.energy - exact_energy(hamiltonian)) < found.uncertainty


def interpret_kernels(names, rows=300):
    check_kernels("cpu", names, 2, (16, 64), rows)
    for orbitals, active in map(WIDE.get, names):
        hamiltonian = random_hamiltonian(orbitals, 3, 2, active=active)
        check_against_pyscf(gpu_engine(hamiltonian, "cpu"), hamiltonian, 1, active)


def interpret_everything():
    interpret_kernels(["bits 63 and 64 of 84"], 90)  # its α orbitals 31 and 32 are active too
    interpret_a_round()


def compile_for(tiles, orbitals):
    from benchmarks.machine_code import TARGETS, compile_launch
    from benchmarks.sci_launches import launches

    made = [launch for tile in tiles for launch in launches(orbitals, tile)]
    kernels = {"list_electrons", "generate_couplings", "search", "sum_rows"}
    assert {launch.kernel.__name__ for launch in made} == kernels | ({"take_rows"} if 32 < orbitals <= 64 else set())
    for target, launch in itertools.product(TARGETS.values(), made):
        assert compile_launch(*launch, target).spill_bytes == 0


def test_interpreted_kernels_and_a_round_match_the_specification():
    in_new_process(interpret_everything, TRITON_INTERPRET="1")


@pytest.mark.long
def test_interpreted_kernels_across_every_boundary():
    in_new_process(interpret_kernels, list(WIDE), TRITON_INTERPRET="1")


@pytest.mark.long
def test_an_interpreted_round_keeps_its_spin():
    in_new_process(check_a_spin_adapted_round, "cpu", TRITON_INTERPRET="1")


@pytest.mark.gpu
def test_a_round_on_a_gpu_keeps_its_spin():
    check_a_spin_adapted_round("cuda:0")


@pytest.mark.long
def test_interpreted_kernels_find_several_states():
    in_new_process(check_several_states, "cpu", TRITON_INTERPRET="1")


@pytest.mark.gpu
def test_a_gpu_finds_several_states():
    check_several_states("cuda:0")


@pytest.mark.long
def test_interpreted_kernels_take_a_start_and_extrapolate():
    in_new_process(check_a_started_and_extrapolated_solve, "cpu", TRITON_INTERPRET="1")


@pytest.mark.gpu
def test_a_gpu_takes_a_start_and_extrapolates():
    check_a_started_and_extrapolated_solve("cuda:0")


def test_kernels_compile_for_nvidia_and_amd_without_spills():
    compile_for([64], 42)


@pytest.mark.long
@pytest.mark.parametrize("orbitals", [4, 66])
def test_kernels_compile_with_other_tiles_and_words(orbitals):
    compile_for([1, 1024], orbitals)


def check_spill_buffer(device, depth, length):
    import torch

    from workloads.sci.engines.gpu.spill_buffer import CopyStreams, PinnedBuffer

    streams, fetched = CopyStreams(device), []
    fetch = streams.fetch
    streams.fetch = lambda sent: fetched.append(sent) or fetch(sent)
    with PinnedBuffer(2 * 8 * length, streams, depth) as buffer:
        items = [buffer.put(torch.full((length,), number, device=device).cumsum(0)) for number in range(12)]
        assert buffer.spilled_bytes == 10 * 8 * length
        sums = []
        for number, (array,) in enumerate(buffer.stream(items)):
            assert len(fetched) == min(10, max(0, number - 1 + depth))
            sums.append(array.sort().values.sum())
    assert torch.stack(sums).tolist() == [number * length * (length + 1) // 2 for number in range(12)]


@pytest.mark.parametrize("depth", [0, 1, 3])
def test_a_spill_buffer_fetches_as_far_ahead_as_asked(depth):
    check_spill_buffer("cpu", depth, 5)


@pytest.mark.parametrize(("depth", "fetches"), [(0, 4), (1, 8)])
def test_a_spill_buffer_fetches_the_next_group_before_this_one_is_used(depth, fetches):
    import torch

    from workloads.sci.engines.gpu.spill_buffer import CopyStreams, PinnedBuffer

    streams, fetched = CopyStreams("cpu"), []
    streams.fetch = lambda sent: fetched.append(sent) or sent
    with PinnedBuffer(0, streams, depth) as buffer:
        pieces = buffer.stream([buffer.put(torch.tensor([number])) for number in range(12)], together=4)
        assert [int(array) for (array,) in itertools.islice(pieces, 4)] == [0, 1, 2, 3]
        assert len(fetched) == fetches


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda:0", marks=pytest.mark.gpu)])
def test_a_spill_buffer_gives_back_some_rows_of_a_spill(device):
    import torch

    from workloads.sci.engines.gpu.spill_buffer import CopyStreams, PinnedBuffer

    keys, values = torch.arange(20, device=device).view(10, 2), torch.arange(10.0, device=device)
    with PinnedBuffer(0, CopyStreams(device), 1) as buffer:
        ((found_keys, found_values),) = buffer.stream([buffer.rows(buffer.spill(keys, values), 3, 7)])
        assert found_keys.equal(keys[3:7]) and found_values.equal(values[3:7])


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda:0", marks=pytest.mark.gpu)])
def test_a_spill_buffer_turns_to_a_file_before_it_crowds_the_host(device, monkeypatch):
    import torch

    from workloads.sci.engines.gpu import spill_buffer

    streams, pinned = spill_buffer.CopyStreams(device), []
    send = streams.send
    streams.send = lambda arrays: pinned.append(arrays) or send(arrays)
    # Each spill pins blocks of 256 and 64 bytes. A quarter of the job's 4,000 must stay free, and 2,000 are at first.
    monkeypatch.setattr(spill_buffer, "_CHECKED_BYTES", 1)
    monkeypatch.setattr("runners.hardware.cgroups.memory_limit_bytes", lambda: 4000)
    monkeypatch.setattr("runners.hardware.cgroups.memory_left_bytes", lambda: 2000 - 320 * len(pinned))
    keys, values = torch.arange(120, device=device).view(6, 10, 2), torch.arange(60.0, device=device).view(6, 10)
    with spill_buffer.PinnedBuffer(0, streams, 2) as buffer:
        items = [buffer.put(*pair) for pair in zip(keys, values, strict=True)]
        assert len(pinned) == 3 and buffer.spilled_bytes == keys.nbytes + values.nbytes
        found_keys, found_values = map(torch.stack, zip(*buffer.stream(items), strict=True))
        assert found_keys.equal(keys) and found_values.equal(values)
        some_keys = [part for part, _ in buffer.stream(buffer.rows(item, 3, 7) for item in items)]
        assert torch.stack(some_keys).equal(keys[:, 3:7])


@pytest.mark.gpu
def test_a_gpu_matches_the_specification():
    check_kernels("cuda:0", WIDE, 40, (32, 512), 100_000)


@pytest.mark.gpu
@pytest.mark.parametrize("depth", [0, 1, 3])
def test_copies_on_other_streams_arrive_whole(depth):
    """Arrays large enough that a missing wait would show."""
    check_spill_buffer("cuda:0", depth, 2**23)


@pytest.mark.gpu
def test_a_gpu_solves_to_the_exact_energy():
    hamiltonian = random_hamiltonian(6, 3, 2)
    solution = solve(hamiltonian, 300, device="gpu", train_steps=5, second_order=True)
    assert solution.energy == pytest.approx(exact_energy(hamiltonian), abs=1e-8)


@pytest.mark.gpu
@pytest.mark.parametrize(("selector", "size", "spills"), [("network", 64, False), ("perturbative", 2048, True)])
def test_a_capped_gpu_finds_the_round_of_a_cpu(selector, size, spills):
    hamiltonian, cap_bytes = random_hamiltonian(20, 4, 4, strength=0.01), 2**29
    cpu = cpu_pipeline(hamiltonian, selector=selector, screening=1e-6, train_steps=2)
    state = SavedRound.make(cpu, SolveOptions(max_determinants=size)).state_for(cpu, size)
    expected, chosen = cpu.round(state, size)
    gpu = on_gpu_engine(replace(cpu, cap_bytes=cap_bytes), "cuda:0")
    with gpu.engine.capped(cap_bytes), Meter(gpu.rank) as meter:
        found, selection = gpu.round(state, size)
    assert RoundResult(expected, chosen).difference(RoundResult(found, selection)) is None
    assert (found.rounds[-1].spilled_bytes > 0) == spills
    assert meter.added_memory_bytes <= cap_bytes
