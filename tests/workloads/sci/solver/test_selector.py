"""The selectors' ranking, and the network that corrects it."""

import json
import shutil
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from tests.workloads.sci.cases import cpu_pipeline, exact_energy, random_hamiltonian, random_network, solve_here, tuples
from workloads.sci.engines.memory import NETWORK_FEATURES
from workloads.sci.inputs.molecules import molecule
from workloads.sci.library import solve
from workloads.sci.problem import SolveOptions
from workloads.sci.reference import SlaterCondon
from workloads.sci.settings import Settings
from workloads.sci.solver.convergence import converge
from workloads.sci.solver.sectors import aufbau
from workloads.sci.solver.stages.network import Examples, Network, loss_gradient, restored, trained
from workloads.sci.solver.stages.selector import NetworkSelector

SIZE, COARSE = 1500, 4e-4


@cache
def chain():
    """A real molecule, since what screening drops from random integrals has no sign to learn."""
    return molecule("; ".join(f"H 0 0 {place}" for place in range(10)), "sto-3g")


@cache
def converged(**settings):
    pipeline = cpu_pipeline(chain(), screening=COARSE, **settings)
    return converge(pipeline, SolveOptions(max_determinants=SIZE, start="2222200000"))


def examples(count, law, seed):
    random = np.random.default_rng(seed)
    features = np.column_stack([random.uniform(-2, 2, (count, NETWORK_FEATURES - 1)), np.ones(count)])
    return Examples(features, law(features) + 0.05 * random.standard_normal(count))


def test_determinants_are_ranked_by_their_energy():
    hamiltonian = random_hamiltonian(6, 2, 2, strength=0.02)
    pipeline, rules = cpu_pipeline(hamiltonian, screening=0.0), SlaterCondon(hamiltonian)
    state, _ = pipeline.round(pipeline.begin(aufbau(hamiltonian)), 12)
    held = dict(zip(tuples(hamiltonian.filling, state.current.determinants), state.current.coefficients, strict=True))
    energies, amplitudes = {}, {}
    for one in {*held, *(target for source in held for target in rules.couplings(source, 1e-10))}:
        gap = rules.matrix([one])[0, 0] - state.current.energy
        coupling = sum(rules.element(one, source) * c for source, c in held.items())
        lower = np.linalg.eigh([[0, coupling], [coupling, gap]])[1][:, 0]
        amplitudes[one] = abs(held[one] if one in held else lower[1] / lower[0])
        energies[one] = amplitudes[one] ** 2 * max(gap, 0.1)
    by_energy, by_amplitude = ({*sorted(values, key=values.get)[-30:]} for values in (energies, amplitudes))
    assert {*tuples(hamiltonian.filling, pipeline.round(state, 30)[1].determinants)} == by_energy != by_amplitude


def test_an_untrained_network_is_the_perturbative_selector():
    found, expected = converged(train_steps=0), converged()
    np.testing.assert_array_equal(found.best.determinants, expected.best.determinants)
    assert [one.energy for one in found.rounds] == [one.energy for one in expected.rounds]


def test_a_trained_network_makes_up_for_coarse_screening():
    assert converged(selector="network").best.energy < converged().best.energy - 2e-5


def test_batches_change_nothing_in_a_whole_solve_with_training():
    found, expected = converged(selector="network", infer_batch=37, generate_batch=11), converged(selector="network")
    np.testing.assert_array_equal(found.best.determinants, expected.best.determinants)
    np.testing.assert_allclose(found.network, expected.network, atol=1e-7)


def test_the_network_is_not_trained_where_screening_drops_nothing():
    state = replace(converged(), screening=1e-9)
    after, _ = cpu_pipeline(chain(), selector="network").round(state, SIZE)
    np.testing.assert_array_equal(after.network, restored(0, NETWORK_FEATURES, Settings.width))


def test_what_coarse_screening_taught_is_not_applied_under_a_fine_one():
    state = replace(converged(selector="network"), screening=1e-7)
    assert abs(state.network[-1]).max() > 1e-3
    plain, learned = (cpu_pipeline(chain(), selector=one).round(state, SIZE)[1] for one in ("perturbative", "network"))
    np.testing.assert_array_equal(learned.scores, plain.scores)


def test_a_correction_spares_the_members_of_the_space_and_is_bounded(monkeypatch):
    monkeypatch.setattr(NetworkSelector, "_trust", lambda *_: 1.0)
    state = replace(converged(), screening=1e-6, network=30 * random_network())
    plain = cpu_pipeline(chain()).round(state, 2 * SIZE)[1]
    corrected = cpu_pipeline(chain(), selector="network").round(state, SIZE)[1]
    first_order = dict(zip(plain.determinants[:, 0].tolist(), plain.scores, strict=True))
    finite = np.isfinite(corrected.scores)
    factors = corrected.scores[finite] / [first_order[one] for one in corrected.determinants[finite, 0].tolist()]
    is_member = np.isin(corrected.determinants[finite, 0], state.current.determinants)
    assert (factors[is_member] == 1).all() and 1.2 < factors.max() < np.e + 1e-6


@pytest.mark.long
def test_the_network_trains_on_several_states():
    settings = {"start": "2222200000", "states": 2, "screening": COARSE, "final_rounds": 1}
    plain, learned = (solve_here(chain(), SIZE, selector=name, **settings) for name in ("perturbative", "network"))
    assert learned.energies.sum() != plain.energies.sum()
    assert learned.energies == pytest.approx(plain.energies, abs=5e-3)
    assert learned.spins_squared == pytest.approx(0, abs=1e-6)


def test_single_precision_gives_the_outputs_of_double_in_any_batch():
    weights, features = 8 * random_network(512), 3 * examples(300, lambda rows: 0, 0).features
    rounded = [(part.clip(-4, 4) * grid).round() / grid for part, grid in ((features, 64), (weights[:-1], 256))]
    expected, network = np.maximum(rounded[0] @ rounded[1], 0) @ weights[-1], Network(weights)
    for batch in (1, 7, 300):
        found = np.concatenate([network(features[start : start + batch]) for start in range(0, 300, batch)])
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-11)


@pytest.mark.long
def test_the_gradient_is_that_of_torch():
    torch = pytest.importorskip("torch")
    some, weights = examples(50, lambda rows: rows[:, 0], 0), torch.tensor(random_network(8), requires_grad=True)
    outputs = torch.relu(torch.tensor(some.features) @ weights[:-1]) @ weights[-1]
    torch.nn.functional.huber_loss(outputs, torch.tensor(some.targets), delta=0.3).backward()
    np.testing.assert_allclose(loss_gradient(weights.detach().numpy(), some), weights.grad.numpy(), atol=1e-12)


@pytest.mark.parametrize(("slope", "rate", "largest_error"), [(0.3, 0.005, 0.08), (0, 0.005, 0.015), (0, 1, 0.015)])
def test_training_learns_a_law_and_neither_noise_nor_a_wild_step(slope, rate, largest_error):
    def law(rows):
        return slope * abs(rows[:, 0])

    weights = trained(restored(0, NETWORK_FEATURES, 64), examples(200, law, 1), examples(70, law, 2), 200, rate)
    features = examples(500, law, 3).features
    assert np.mean((Network(weights)(features) - law(features)) ** 2) ** 0.5 < largest_error


def test_a_parameter_of_the_network_implies_it():
    assert Settings.of({}).selector == Settings.of({"width": 8, "selector": "perturbative"}).selector == "perturbative"
    assert {Settings.of({name: 1}).selector for name in ("width", "learning_rate", "train_steps")} == {"network"}


@pytest.mark.parametrize("name", ["format_1_network", "format_2_network"])
@pytest.mark.parametrize("asked", [{}, {"selector": "network"}, {"width": 8, "learning_rate": 0.01, "train_steps": 5}])
def test_a_checkpoint_of_the_earlier_default_selector_resumes_with_any(tmp_path, name, asked):
    """Versions whose default was a backflow network wrote these, in 24 determinants and with that network's weights."""
    path, hamiltonian = (
        shutil.copy(Path(__file__).with_name(f"{name}.checkpoint"), tmp_path),
        random_hamiltonian(5, 2, 2),
    )
    with np.load(path) as saved:
        energies = [one["energy"] for one in json.loads(saved["plain"].item())["rounds"]]
    with pytest.warns(RuntimeWarning, match="⟨S²⟩"):
        finished = solve(hamiltonian, 24, device="cpu", checkpoint=path, **asked)
    assert finished.energy == min(energies)
    grown = solve(hamiltonian, 100, device="cpu", checkpoint=path, **asked)
    assert [one.energy for one in grown.rounds[: len(energies)]] == energies
    assert grown.energy == pytest.approx(exact_energy(hamiltonian), abs=1e-8)
