import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from tests.workloads.relay.engines.cases import CASES, SHORT, answers, model_of, random_model, syndromes_of
from workloads.relay import arithmetic
from workloads.relay.engines.choice import make_engine
from workloads.relay.settings import Settings


def decode(model, settings, syndromes):
    found = answers(make_engine("numpy", model, settings), syndromes)
    return found | {"bits": unpack(found["corrections"], model.num_mechanisms)}


def unpack(rows, count):
    return np.unpackbits(rows, axis=1, count=count, bitorder="little").astype(int)


def gammas(settings, mechanisms):
    keys = arithmetic.mechanism_keys(mechanisms)
    return np.array([arithmetic.memory_strengths(keys, leg) for leg in arithmetic.leg_keys(settings)]) / 2**14


def textbook(model, settings, syndrome):
    """Relay-BP as it is published: unscaled float64 ratios, and every message from the other edges' messages."""
    checks, prior = model.checks.toarray().astype(bool), np.log((1 - model.priors) / model.priors)
    edges = list(zip(*checks.nonzero(), strict=True))
    posterior, spent = prior, 0
    for leg, gamma in enumerate(gammas(settings, len(prior))):
        up = checks * prior
        for _ in range(settings.leg_iterations if leg else settings.pre_iterations):
            down = np.zeros_like(up)
            for c, m in edges:
                others = up[c, checks[c] & (np.arange(len(prior)) != m)]
                down[c, m] = (-1) ** (syndrome[c] + (others < 0).sum()) * np.abs(others).min()
            posterior = (1 - gamma) * prior + gamma * posterior + down.sum(axis=0)
            up = checks * (posterior - down)
            spent += 1
            if (checks @ (posterior < 0).astype(int) % 2 == syndrome).all():
                return (posterior < 0).tolist(), spent, leg
    return (posterior < 0).tolist(), spent, leg


def test_float32_follows_the_published_algorithm():
    model, settings = random_model(0, 12, 36), replace(SHORT, solutions=1, precision="float32")
    syndromes = syndromes_of(model, 30)
    found = decode(model, settings, syndromes)
    ours = list(zip(found["bits"].astype(bool).tolist(), found["iterations"], found["legs"], strict=True))
    assert ours == [textbook(model, settings, syndrome) for syndrome in unpack(syndromes, 12)]
    assert found["legs"].max() > 1


TREE_ENDS = [(0.1, 0.02), (0.9, 0.3), (0, 0.2), (1, 0.2), (0.5, 0.03)]


def tree(ends):
    """A model with no cycle, all its syndromes, and the most likely correction of each."""
    checks = np.array([[1, 1, 0, 0, 0, 0], [0, 1, 1, 0, 0, 0], [0, 0, 1, 1, 0, 0], [0, 0, 0, 0, 1, 0]])
    priors = np.array([ends[0], 0.07, 0.6, ends[1], 1e-9, 0.8])
    errors = np.array(list(itertools.product((0, 1), repeat=6)))
    chances, caused = np.where(errors, priors, 1 - priors).prod(axis=1), errors @ checks.T % 2
    syndromes = np.unique(caused, axis=0)
    best = [errors[np.argmax(chances * (caused == syndrome).all(axis=1))] for syndrome in syndromes]
    return model_of(checks, np.eye(6), priors), np.packbits(syndromes, axis=1, bitorder="little"), np.array(best)


@pytest.mark.parametrize("precision", ["int16", "float32"])
@pytest.mark.parametrize("ends", TREE_ENDS)
def test_a_tree_gets_its_most_likely_correction(precision, ends):
    model, syndromes, best = tree(ends)
    found = decode(model, Settings(gamma0=0, legs=0, precision=precision), syndromes)
    assert found["converged"].all()
    np.testing.assert_array_equal(found["bits"], best)


@pytest.mark.parametrize("ends", TREE_ENDS)
def test_in_int8_a_tree_gets_a_correction_that_is_as_likely_in_whole_steps(ends):
    """Two corrections can tie once the priors are rounded, and then it takes a leg to choose one."""
    model, syndromes, best = tree(ends)
    found = decode(model, Settings(gamma0=0, pre_iterations=8, leg_iterations=8, precision="int8"), syndromes)
    assert found["converged"].all()
    steps = arithmetic.priors(model, "int8") * np.where(model.priors > 0.5, -1, 1)
    np.testing.assert_array_equal(found["bits"] @ steps, best @ steps)


@pytest.mark.parametrize("name", CASES)
def test_answers_are_consistent_with_the_matrices(name):
    model, settings = CASES[name]
    syndromes = syndromes_of(model, 10)
    with np.errstate(over="raise", invalid="raise"):
        found = decode(model, replace(settings, precision="float32"), syndromes)
    explained = unpack(syndromes, model.num_detectors) == (model.checks @ found["bits"].T).T % 2
    np.testing.assert_array_equal(found["converged"], explained.all(axis=1))
    flipped = (model.observables @ found["bits"].T).T % 2
    np.testing.assert_array_equal(unpack(found["observables"], model.num_observables), flipped)
    assert not found["bits"][:, model.priors == 0].any()
    assert found["bits"][:, model.priors == 1].all()
    assert (found["legs"][~found["converged"]] == settings.legs).all()


def test_more_solutions_give_lighter_corrections():
    model = random_model(0, 12, 60)
    syndromes = syndromes_of(model, 30)
    one, five = (decode(model, replace(SHORT, legs=12, leg_iterations=10, solutions=n), syndromes) for n in (1, 5))
    saved = (one["bits"] - five["bits"]) @ np.log((1 - model.priors) / model.priors)
    assert saved.min() >= 0
    assert saved.max() > 0


@pytest.mark.parametrize("trusted", [2, 8])
def test_a_quick_solution_is_the_answer_and_slower_shots_seek_all_theirs(trusted):
    model, settings = random_model(0, 12, 60), replace(SHORT, legs=12, leg_iterations=10, solutions=5)
    syndromes = syndromes_of(model, 30)
    one, five = (decode(model, replace(settings, solutions=n), syndromes) for n in (1, 5))
    mixed = decode(model, replace(settings, trusted_iterations=trusted), syndromes)
    is_quick = one["converged"] & (one["iterations"] <= trusted)
    assert is_quick.any() and not is_quick.all()
    for name in ("bits", "iterations", "legs"):
        assert (mixed[name][is_quick] == one[name][is_quick]).all()
        assert (mixed[name][~is_quick] == five[name][~is_quick]).all()


def test_memory_strengths_are_uniform_and_unrelated():
    settings = Settings(gamma0=0.125, gamma_low=-0.25, gamma_high=0.75, legs=200)
    first, *rest = gammas(settings, 5000)
    legs = np.array(rest)
    assert (first == 0.125).all()
    assert legs.min() >= -0.25
    assert legs.max() <= 0.75
    for draws in (*legs[:3], *legs.T[:3]):
        assert stats.kstest(draws, stats.uniform(-0.25, 1).cdf).pvalue > 1e-3
    other_seed = gammas(replace(settings, gamma_seed=1), 5000)[1:]
    for rows in (np.vstack([legs, other_seed]), legs.T[:400]):
        correlations = np.corrcoef(rows)[np.triu_indices(len(rows), 1)]
        assert np.std(correlations) < 1.2 / np.sqrt(rows.shape[1])
    np.testing.assert_array_equal(gammas(replace(settings, legs=3), 10)[1:], legs[:3, :10])


@pytest.mark.parametrize(
    ("probabilities", "steps"),
    [
        ([0.1, 0.01], [13, 28]),
        ([1e-8, 1e-10], [22, 28]),  # large priors keep their proportions
        ([1e-3, 1e-5, 1e-300], [14, 23, 41]),  # and a very rare mechanism leaves the others their resolution
        ([0.5, 1e-3, 0], [1, 28, 2**14 - 1]),
    ],
)
def test_int8_scales_its_priors_to_the_model(probabilities, steps):
    model = model_of(np.eye(len(steps)), np.eye(len(steps)), probabilities)
    assert arithmetic.priors(model, "int8").tolist() == steps
