import numpy as np
import pytest
from scipy.stats import multivariate_normal

from autotune.search.bandit import WINDOW, Bandit
from autotune.search.models.features import Features
from autotune.search.models.gaussian_process import GaussianProcess
from autotune.search.models.observations import Observations
from autotune.search.outcome import TrialOutcome
from search_spaces.parameters import Choice, Real
from search_spaces.space import Space


def shares(bandit, trials, improves=lambda name: False):
    names = []
    for _ in range(trials):
        names.append(name := bandit.preference()[0])
        bandit.record(name, improves(name))
    return {name: names.count(name) / trials for name in "ab"}


def test_the_bandit_keeps_the_shares_until_a_technique_improves():
    bandit = Bandit({"a": 4, "b": 1})
    assert shares(bandit, 200)["a"] == pytest.approx(0.8, abs=0.03)
    assert shares(bandit, WINDOW, lambda name: name == "b")["b"] > 0.7
    shares(bandit, 2 * WINDOW)
    assert shares(bandit, 200)["a"] == pytest.approx(0.8, abs=0.05)


def test_the_bandit_prefers_the_more_recent_success_and_the_less_busy():
    bandit = Bandit({"a": 1, "b": 1})
    for name, improved in [("a", True), ("a", False), ("b", False), ("b", True)]:
        bandit.record(name, improved)
    assert bandit.preference() == ["b", "a"]
    assert bandit.preference(pending="bbb") == ["a", "b"]


def test_failures_rank_below_missed_requirements_and_those_below_the_rest():
    observations = Observations(1, 0)
    for outcome in [
        TrialOutcome(),
        TrialOutcome([1], 0.5),
        TrialOutcome([2], 0.1),
        TrialOutcome([9]),
        TrialOutcome([3]),
        TrialOutcome([3]),
    ]:
        observations.add(np.empty(0), outcome)
    assert list(observations.ranks(np.ones(1))) == [5, 4, 3, 2, 0.5, 0.5]
    assert [bool(observations.improved(trial)) for trial in range(6)] == [False, True, True, True, True, False]


def test_the_gaussian_process_agrees_with_the_textbook_formulas():
    coordinates = Space({"x": Real(0, 1), "kind": Choice([*"abc"])}).coordinates
    rng, features = np.random.default_rng(0), Features(coordinates)
    points, elsewhere = coordinates.uniform(rng, 30), coordinates.uniform(rng, 5)
    values = np.sin(5 * points[:, 0]) + points[:, 1] + rng.normal(0, 0.1, 30)
    process = GaussianProcess(features)

    def textbook(logs):
        """The likelihood at its best mean and variance, and the prediction."""
        rows, weights = features(np.vstack([points, elsewhere])).astype(float), np.exp(logs)
        kernel = np.exp(-((rows[:, None] - rows[:30]) ** 2) @ weights[features.groups])
        inverse = np.linalg.inv(noisy := kernel[:30] + weights[-1] * np.eye(30))
        residuals = values - (mean := (inverse @ values).sum() / inverse.sum())
        variance, cross = residuals @ inverse @ residuals / 30, kernel[30:]
        deviation = np.sqrt(variance * (1 - np.diag(cross @ inverse @ cross.T)))
        return (
            multivariate_normal(cov=variance * noisy).logpdf(residuals),
            mean + cross @ inverse @ residuals,
            deviation,
        )

    logs, steps = process._theta, 1e-4 * np.eye(3)
    gradient = process._log_likelihood_gradient(process._condition(features(points), values))
    assert np.allclose(process.predict(elsewhere), textbook(logs)[1:], atol=1e-3)
    assert np.allclose(gradient, [(textbook(logs + h)[0] - textbook(logs - h)[0]) / 2e-4 for h in steps], atol=1e-2)
