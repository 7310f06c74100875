"""Whole estimates, on a clock that counts iterations, and the library's call."""

import numpy as np
import pytest
import stim

import autotune
from tests.workloads.relay.estimation.enumerated import KEYWORDS, estimated, failing_sets, ladder
from workloads.errors import BadInput
from workloads.relay.estimation import estimator


@pytest.mark.parametrize("method", ["importance sampling", "splitting"])
@pytest.mark.parametrize("odd", [False, True])
def test_a_rate_beyond_counting_is_found_with_its_weights_and_its_lightest_set(method, odd):
    model = ladder(1e-5, odd)
    truth, found = failing_sets(model), estimated(model, 120_000, method=method)
    assert truth.sum() < 1e-7 and found.method == method and found.replicates_agree
    assert truth.sum() / 2 < found.low <= truth.sum() <= found.high < 2 * truth.sum()
    shares = np.bincount(np.bitwise_count(np.arange(len(truth))), truth) / truth.sum()
    assert [found.weights.get(weight, 0) for weight in range(len(shares))] == pytest.approx(shares, abs=0.1)
    assert truth[sum(1 << fault for fault in found.lightest)] > 0
    assert len(found.lightest) <= np.flatnonzero(shares > 0.001)[0]
    assert "estimated at" in str(found) and "disagree" not in str(found)


def test_common_failures_are_counted_and_rare_ones_are_not():
    found = estimated(ladder(0.1), 100_000)
    assert found.method == "counting" and found.low <= failing_sets(ladder(0.1)).sum() <= found.high
    assert estimated(ladder(1e-4), 60_000).method == "importance sampling"


def test_a_heavy_tail_in_the_pilot_leads_to_splitting(monkeypatch):
    monkeypatch.setattr(estimator, "_HEAVY_TAIL", -1)
    monkeypatch.setattr(estimator, "_FAILURES_TO_SPLIT", 1)
    assert estimated(ladder(1e-4), 60_000).method == "splitting"


def test_it_ends_once_the_rate_is_known_well_enough():
    found = estimated(ladder(0.2), 10**12)
    assert 10_000 <= found.effective_replicates < 15_000


@pytest.mark.parametrize("method", ["auto", "splitting"])
@pytest.mark.parametrize("iterations", [1, 100, 1000])
def test_too_little_work_gives_a_wide_interval_and_says_so(method, iterations):
    for seed in range(3):
        found = estimated(ladder(1e-4), iterations, seed, method)
        assert found.low <= found.rate <= found.high and found.high > failing_sets(ladder(1e-4)).sum()
        assert found.method == "counting" or found.replicates_agree or "disagree" in str(found)


@pytest.mark.long
def test_two_devices_give_one_estimate():
    model = ladder(1e-3)
    for method in ("auto", "splitting"):
        found = autotune.relay.estimate(model, seconds=4, method=method, devices=2, device="cpu", **KEYWORDS)
        assert found.low / 2 < failing_sets(model).sum() < 2 * found.high


def never_corrects(checks, priors):
    return lambda syndromes: np.zeros((len(syndromes), len(priors)), np.uint8)


def test_another_decoder_is_estimated_as_it_is():
    problem = stim.DetectorErrorModel("error(0.2) D0 L0\nerror(0.1) D1")
    found = autotune.relay.estimate(problem, seconds=600, engine=f"{__name__}:never_corrects")
    assert found.rate == pytest.approx(1 - 0.8 * 0.9, rel=0.05) and len(found.lightest) == 1


DISJOINT = stim.Circuit(
    "E(0.3) X0\nELSE_CORRELATED_ERROR(0.25) X0 X1\nM 0 1\nOBSERVABLE_INCLUDE(0) rec[-2]\nDETECTOR rec[-1]"
)


def test_a_circuit_whose_model_is_approximate_is_counted_on_its_own_shots():
    found = autotune.relay.estimate(DISJOINT, seconds=600, device="cpu")
    assert found.method == "counting" and found.rate == pytest.approx(0.3, rel=0.05) and found.lightest is None


def test_disagreeing_replicates_warn(monkeypatch):
    few = estimator.Estimate(6e-9, 1e-9, 9e-8, "splitting", 12, 2.5, 1000, {3: 1.0}, (1, 2, 3))
    monkeypatch.setattr("workloads.relay.library.estimate_rate", lambda *_: few)
    with pytest.warns(UserWarning, match="replicates disagree"):
        autotune.relay.estimate(ladder(1e-4), seconds=1, device="cpu")


@pytest.mark.parametrize(
    ("problem", "keywords", "message"),
    [
        (ladder(0.1), {"seconds": 0}, "seconds must be a number from"),
        (ladder(0.1), {"seconds": float("nan")}, "seconds must be a number from"),
        (ladder(0.1), {"seed": -1}, "seed must be a whole number"),
        (ladder(0.1), {"method": "split"}, "splitting"),
        (ladder(0.1), {"leggs": 3}, "legs"),
        (ladder(0.1), {"db": "autotune.db"}, "add tuned="),
        (stim.DetectorErrorModel("error(0.1) D0"), {}, "has no observables"),
        (DISJOINT, {"method": "splitting"}, "disjoint errors"),
    ],
)
def test_bad_input_is_refused_with_its_cause(problem, keywords, message):
    with pytest.raises(BadInput, match=message):
        autotune.relay.estimate(problem, **{"seconds": 1} | keywords)
