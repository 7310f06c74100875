"""One round is the same whatever its batches, its memory, its ranks and their launcher."""

import tracemalloc
from dataclasses import replace
from functools import cache
from unittest import mock

import numpy as np
import pytest

from runners.launch.launcher import Launcher
from runners.rank import single_rank
from tests.workloads.sci.cases import (
    cpu_pipeline,
    random_hamiltonian,
    random_network,
    solve_here,
    tuples,
    with_exchange,
)
from tests.workloads.sci.solver.test_selector import chain, converged
from workloads.errors import Infeasible
from workloads.sci.audit import RoundResult
from workloads.sci.problem import SolveOptions
from workloads.sci.reference import SlaterCondon
from workloads.sci.solver.convergence import converge
from workloads.sci.solver.saved_round import SavedRound
from workloads.sci.solver.sectors import aufbau
from workloads.sci.solver.stages.selector import NetworkSelector

SYSTEMS = {"one word": (12, 3, 2, 0, None), "two words": (42, 3, 2, 0, (*range(4), *range(20, 24), *range(38, 42)))}
CAPPED = {"selector": "perturbative", "cap_bytes": 3_000_000}
ONE_QUICK = ["one word", pytest.param("two words", marks=pytest.mark.long)]
SIZE = 300


@cache
def system(name):
    return random_hamiltonian(*SYSTEMS[name], strength=0.02)


@cache
def state_of(name):
    """Its screening is coarse, so that a network has something to learn from it."""
    pipeline = cpu_pipeline(system(name), selector="perturbative")
    state = pipeline.round(pipeline.round(pipeline.begin(aufbau(system(name))), 100)[0], 250)[0]
    return replace(state, screening=3e-4, network=random_network())


def one_round(rank, name, state, settings):
    """Random integrals have little to teach, so the network is made to correct and to train all the same."""
    pipeline = cpu_pipeline(system(name), rank, **{"train_steps": 2, **settings})
    with (
        mock.patch.object(NetworkSelector, "_trust", return_value=1.0),
        mock.patch("workloads.sci.solver.stages.selector._IDLE_CORRECTION", 0),
    ):
        return pipeline.round(state, SIZE)


def own_share(rank, name, source, settings):
    pipeline = cpu_pipeline(system(name), rank, selector="perturbative", **settings)
    budget = pipeline.budget(len(source))
    with pipeline.engine.spill_buffer(budget.buffer_bytes) as buffer:
        batches = list(buffer.stream(pipeline.candidates(source, 0.0, buffer, budget).batches))
    return [np.concatenate(arrays) for arrays in zip(*batches, strict=True)]


def check_same_round(found, expected):
    np.testing.assert_array_equal(found[1].determinants, expected[1].determinants)
    assert found[0].current.energy == pytest.approx(expected[0].current.energy, abs=1e-10)
    np.testing.assert_allclose(found[0].network, expected[0].network, atol=1e-6)


@cache
def coupled_by_the_rules(name):
    hamiltonian, source = system(name), state_of(name).current
    source = replace(source, determinants=source.determinants[:12], coefficients=source.coefficients[:12])
    rules, sums = SlaterCondon(hamiltonian), {}
    for one, coefficient in zip(tuples(hamiltonian.filling, source.determinants), source.coefficients, strict=True):
        for target, element in rules.couplings(one, 1e-10).items():
            sums[target] = sums.get(target, 0) + element * coefficient
    return source, sums


@pytest.mark.parametrize(
    ("name", "selector"),
    [
        ("one word", "network"),
        ("one word", "perturbative"),
        pytest.param("two words", "perturbative", marks=pytest.mark.long),
        pytest.param("two words", "network", marks=pytest.mark.long),
    ],
)
def test_batch_sizes_change_nothing(name, selector):
    rank, state = single_rank("cpu"), state_of(name)
    expected = one_round(rank, name, state, {"selector": selector})
    for batches in ((1, 211, 1), (7, 10**6, 33), (10**6, 256, 10**6)):
        settings = dict(zip(("generate_batch", "infer_batch", "energy_batch"), batches, strict=True))
        check_same_round(one_round(rank, name, state, {"selector": selector, "tile": 8, **settings}), expected)


@pytest.mark.parametrize("name", ONE_QUICK)
def test_spilling_changes_nothing(name):
    rank, state, settings = single_rank("cpu"), replace(state_of(name), screening=1e-5), {"selector": "perturbative"}
    resident = cpu_pipeline(system(name), **settings).budget(SIZE).resident_bytes
    found = one_round(rank, name, state, settings | {"cap_bytes": resident + 400_000, "infer_batch": 64})
    check_same_round(found, one_round(rank, name, state, settings))
    assert found[0].rounds[-1].spilled_bytes > 400_000


@pytest.mark.parametrize("selector", ["network", "perturbative"])
def test_default_batches_fit_where_the_space_takes_most_of_the_cap(selector):
    pipeline = cpu_pipeline(system("one word"), selector=selector)
    tight = replace(pipeline, cap_bytes=10**7 + pipeline.budget(10**5).resident_bytes)
    budget = tight.budget(10**5)
    batches, costs, couplings = tight.batches(budget), tight.costs, pipeline.hamiltonian.filling.excitations
    assert budget.resident_bytes > 0.75 * budget.cap_bytes and batches.generate_batch > 1
    budget.admit("generate_batch", 2, batches.generate_batch * couplings, costs.sorted_coupling)
    budget.admit("infer_batch", 2, batches.infer_batch, costs.inferred)
    budget.admit("energy_batch", 2, batches.energy_batch * couplings, costs.located_coupling)


def test_a_round_allocates_no_more_than_its_cap():
    """NumPy reports its arrays to tracemalloc."""
    hamiltonian, cap_bytes, found = random_hamiltonian(16, 3, 3, strength=0.01), 8_000_000, []
    whole = dict.fromkeys(("generate_batch", "infer_batch", "energy_batch"), 2**30)
    pipelines = [
        cpu_pipeline(hamiltonian, selector="perturbative", **more) for more in (whole, {"cap_bytes": cap_bytes})
    ]
    state, _ = pipelines[0].round(pipelines[0].begin(aufbau(hamiltonian)), 1000)
    for pipeline in pipelines:
        tracemalloc.start()
        energy = pipeline.round(state, 1000)[0].current.energy
        found.append((energy, tracemalloc.get_traced_memory()[1] + pipeline.engine.resident_bytes))
        tracemalloc.stop()
    (expected, unstreamed_bytes), (energy, peak_bytes) = found
    assert peak_bytes <= cap_bytes <= unstreamed_bytes / 4
    assert energy == pytest.approx(expected, abs=1e-10)


def test_the_audit_tells_rounding_from_a_wrong_round():
    after, selection = one_round(single_rank("cpu"), "one word", state_of("one word"), {"selector": "perturbative"})
    outcome, order = RoundResult(after, selection), selection.scores.argsort()

    def swapping(row):
        determinants = selection.determinants.copy()
        determinants[row] = 0
        return replace(outcome, selection=replace(selection, determinants=determinants))

    def recording(**changes):
        return replace(outcome, state=replace(after, rounds=(replace(after.rounds[-1], **changes),)))

    assert outcome.difference(outcome) is None
    assert outcome.difference(swapping(order[0])) is None
    assert "selected 1 determinants" in str(outcome.difference(swapping(order[-2])))
    assert "energy" in str(outcome.difference(recording(energy=after.current.energy + 1e-5)))
    assert "energy" in str(outcome.difference(replace(recording(energy=0.0), selection=swapping(order[0]).selection)))
    assert "distinct" in str(outcome.difference(recording(unique=1)))


@pytest.fixture(
    scope="module",
    params=[("local", 2), *(pytest.param((name, 4), marks=pytest.mark.long) for name in ("local", "mpi"))],
    ids=str,
)
def team(request):
    for name in SYSTEMS:  # so that the workers find the kernels compiled
        state_of(name)
    launcher = Launcher(request.param[0], "cpu")
    with launcher.team(launcher.take(request.param[1])) as team:
        yield team


@pytest.mark.parametrize("name", ONE_QUICK)
def test_ranks_share_the_unique_set_evenly(team, name):
    source, expected = coupled_by_the_rules(name)
    for ranks in range(1, len(team.devices) + 1):
        shares = team.run(own_share, name, source, {"generate_batch": 2}, ranks=ranks)
        determinants, sums = map(np.concatenate, zip(*shares, strict=True))
        found = dict(zip(tuples(system(name).filling, determinants), sums, strict=True))
        assert len(determinants) == len(expected)
        assert found == pytest.approx(expected, abs=1e-12)
        assert max(len(share[0]) for share in shares) < 1.2 * len(expected) / ranks


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("one word", {"selector": "network"}),
        ("two words", CAPPED),
        pytest.param("one word", CAPPED, marks=pytest.mark.long),
        pytest.param("two words", {"selector": "network"}, marks=pytest.mark.long),
    ],
)
def test_ranks_find_the_round_and_the_network_of_one(team, name, settings):
    arguments = name, state_of(name), settings
    expected = one_round(single_rank("cpu"), *arguments)
    for ranks in range(2, len(team.devices) + 1):
        for found in team.run(one_round, *arguments, ranks=ranks):
            check_same_round(found, expected)


def round_of(rank, hamiltonian, state, selector):
    return cpu_pipeline(hamiltonian, rank, selector=selector).round(state, len(state.current))


def test_ranks_agree_on_a_trained_correction(team):
    arguments = chain(), converged(selector="network")
    expected, plain = (round_of(single_rank("cpu"), *arguments, one) for one in ("network", "perturbative"))
    assert not np.array_equal(expected[1].determinants, plain[1].determinants)
    for found in team.run(round_of, *arguments, "network"):
        check_same_round(found, expected)


def saved_network(rank, state, held):
    """Only the first rank has seen a trial before."""
    saved = SavedRound(state)
    pipeline = cpu_pipeline(system("one word"), rank, selector="network")
    if rank.index == 0:
        saved._networks[pipeline.settings.width] = held
    return saved.state_for(pipeline, len(state.current)).network


def test_ranks_that_join_a_study_take_its_network(team):
    state = state_of("one word")
    for network in team.run(saved_network, state, state.network):
        np.testing.assert_array_equal(network, state.network)


def first_rounds(rank, selector):
    hamiltonian = random_hamiltonian(2, 1, 0)
    pipeline = cpu_pipeline(hamiltonian, rank, selector=selector, train_steps=2)
    return pipeline.round(pipeline.round(pipeline.begin(aufbau(hamiltonian)), 1)[0], 8)[0].current.energy


@pytest.mark.parametrize("selector", ["network", "perturbative"])
def test_ranks_may_outnumber_the_determinants(team, selector):
    for energy in team.run(first_rounds, selector):
        assert energy == pytest.approx(first_rounds(single_rank("cpu"), selector))


def singlet(rank, size, settings):
    hamiltonian = with_exchange(random_hamiltonian(6, 2, 2), 0.4).with_spin(0)
    state = converge(cpu_pipeline(hamiltonian, rank, train_steps=2, **settings), SolveOptions(max_determinants=size))
    assert state.spin_adapted
    return state.best


@pytest.mark.parametrize(("size", "selector"), [(1, "perturbative"), (60, "perturbative"), (60, "network")])
def test_ranks_and_batches_find_the_same_spin_adapted_state(team, size, selector):
    expected = singlet(single_rank("cpu"), size, {"selector": selector, "final_rounds": 1})
    for found in team.run(singlet, size, {"selector": selector, "final_rounds": 1, "energy_batch": 7}):
        np.testing.assert_array_equal(found.determinants, expected.determinants)
        assert found.energy == pytest.approx(expected.energy, abs=1e-9)


def test_a_batch_that_does_not_fit_costs_no_worker(team):
    settings = {"selector": "perturbative", "cap_bytes": 10**6, "generate_batch": 100}
    with pytest.raises(Infeasible, match="lower generate_batch"):
        team.run(one_round, "one word", state_of("one word"), settings, expected=(Infeasible,))
    assert team.running


@pytest.mark.long
def test_the_library_solves_on_several_devices(tmp_path):
    hamiltonian = random_hamiltonian(7, 2, 2)
    alone = solve_here(hamiltonian, 200, second_order=True)
    shared = solve_here(hamiltonian, 200, second_order=True, devices=2, checkpoint=tmp_path / "state")
    assert (shared.energy, shared.second_order) == pytest.approx((alone.energy, alone.second_order), abs=1e-8)
    assert solve_here(hamiltonian, 200, checkpoint=tmp_path / "state").rounds == shared.rounds
