"""Ordinary and odd error models, each against the exact distribution of its errors."""

import collections
import itertools
import math

import numpy as np
import pytest
import stim
from scipy.stats import binomtest

from autotune.relay import Decoder
from runners.rank import single_rank
from workloads.contract import Effort, Inputs
from workloads.relay.adapter import RelayWorkload
from workloads.relay.bits import unpack
from workloads.relay.experiment.sampling import ModelShots
from workloads.relay.inputs.dem import model_from_dem


def with_observables(count):
    return f"error(0.1) D0 L{count - 1}\nerror(0.02) D0 L0\nerror(0.2) D1 L{count // 2}\nerror(0.03) D1"


# Each with the number of mechanisms that it should have.
CASES = {
    "repeat": ("error(0.1) D0 L0\nrepeat 2 {\n repeat 2 {\n error(0.02) D0 D1\n shift_detectors 1\n}\n}", 5),
    "repeat without a shift": ("repeat 3 {\n error(0.05) D0 L0\n}\nerror(0.1) D0", 2),
    "shift": ("error(0.1) D0\nshift_detectors(1, 2) 3\nerror(0.2) D0 L0\ndetector(1, 2) D1", 2),
    "separator": ("error(0.1) D0 D1 ^ D2 L0\nerror(0.2) D0\nerror(0.05) D2", 3),
    "cancels across a separator": ("error(0.1) D0 D1 L0 ^ D1 D2 L0 L1\nerror(0.2) D1 L0", 2),
    "named twice": ("error(0.1) D0 D0 D1 L0\nerror(0.2) D0 L1 L1\nerror(0.3) D1 D1", 2),
    "duplicates outweigh a rival": ("error(0.1) D0 L0\nerror(0.15) D0\nerror(0.1) L0 D0", 2),
    "same detectors, other observables": ("error(0.1) D0 D1\nerror(0.3) D0 D1 L0", 2),
    "no detector": ("error(0.1) L0\nerror(0.2) D0 L1", 2),
    "no detector, likely": ("error(0.9) L0\nerror(0.2) D0", 2),
    "no detectors at all": ("error(0.25) L0", 1),
    "p = 0": ("error(0) D0 L0\nerror(0.1) D0", 1),
    "p = 0.5": ("error(0.5) D0 L0\nerror(0.1) D0 D1", 2),
    "p above 0.5": ("error(0.8) D0 L0\nerror(0.6) D0\nerror(0.1) D1", 3),
    "p = 1": ("error(1) D0 L0\nerror(0.1) D0", 2),
    "certain twice": ("error(1) D0 L0\nerror(1) D0 L0\nerror(0.1) D0", 1),
    "tiny p": ("error(1e-30) D0 L0\nerror(1e-30) D0 L0\nerror(0.1) D1", 2),
    "unused detector": ("error(0.1) D0 L0\nerror(0.1) D2\ndetector D4", 2),
    "check of degree one": ("error(0.1) D0 D1 L0\nerror(0.3) D1", 2),
    "13 detectors": ("error(0.1) D7 D8 L0\nerror(0.1) D12\nerror(0.2) D0 D12", 3),
    "no observables": ("error(0.1) D0\nerror(0.1) D0 D1", 2),
    "unused observable": ("error(0.1) D0 L0\nlogical_observable L9", 1),
    "no noise": ("detector D0\ndetector D1\nlogical_observable L0", 0),
    "tags": ("error[D7 #(repeat 9 {](0.1) D0 L0  # D5\ndetector[error(1) D0] D1", 1),
    **{f"{count} observables": (with_observables(count), 3 + (count > 1)) for count in (1, 32, 33, 64, 65)},
}
cases = pytest.mark.parametrize(("text", "mechanisms"), CASES.values(), ids=CASES)


def outcomes(errors):
    """The chance of each (detectors, observables), as sets, over every subset of the errors."""
    chances = collections.defaultdict(float)
    for fired in itertools.product([False, True], repeat=len(errors)):
        detectors, observables = frozenset(), frozenset()
        for _, flips, logical in itertools.compress(errors, fired):
            detectors, observables = detectors ^ flips, observables ^ logical
        chances[detectors, observables] += math.prod(
            p if on else 1 - p for (p, *_), on in zip(errors, fired, strict=True)
        )
    return {outcome: chance for outcome, chance in chances.items() if chance}


def true_outcomes(dem):
    def odd(targets):
        return frozenset(value for value, n in collections.Counter(t.val for t in targets).items() if n % 2)

    errors = [(error.args_copy()[0], error.targets_copy()) for error in dem.flattened() if error.type == "error"]
    return outcomes(
        [
            (
                p,
                odd(t for t in targets if t.is_relative_detector_id()),
                odd(t for t in targets if t.is_logical_observable_id()),
            )
            for p, targets in errors
        ]
    )


def likeliest(truth):
    return {detectors: observables for (detectors, observables), _ in sorted(truth.items(), key=lambda item: item[1])}


def ones(row):
    return frozenset(np.flatnonzero(row).tolist())


@cases
def test_the_matrices_give_the_same_distribution(text, mechanisms):
    dem = stim.DetectorErrorModel(text)
    model = model_from_dem(dem)
    columns = zip(
        model.priors, map(ones, model.checks.toarray().T), map(ones, model.observables.toarray().T), strict=True
    )
    assert outcomes(list(columns)) == pytest.approx(true_outcomes(dem), rel=1e-9, abs=0)
    assert (model.num_detectors, model.num_observables) == (dem.num_detectors, dem.num_observables)
    assert model.num_mechanisms == mechanisms


@cases
def test_shots_follow_that_distribution(text, mechanisms):
    dem = stim.DetectorErrorModel(text)
    shots = ModelShots(model_from_dem(dem)).sample(1, np.arange(5000))
    syndromes, observables = unpack(shots.syndromes, dem.num_detectors), unpack(shots.observables, dem.num_observables)
    seen = collections.Counter(zip(map(ones, syndromes), map(ones, observables), strict=True))
    truth = true_outcomes(dem)
    assert seen.keys() <= truth.keys()
    assert min(binomtest(seen[outcome], 5000, min(p, 1)).pvalue for outcome, p in truth.items()) > 1e-5


@cases
def test_every_possible_syndrome_gets_its_likeliest_observables(text, mechanisms):
    dem = stim.DetectorErrorModel(text)
    best = likeliest(true_outcomes(dem))
    syndromes = np.array([[detector in fired for detector in range(dem.num_detectors)] for fired in best], bool)
    result = Decoder(dem, device="cpu").decode(syndromes)
    assert result.converged.all()
    assert list(map(ones, result.observables)) == list(best.values())


@cases
def test_a_measurement_fails_at_the_exact_rate(text, mechanisms, tmp_path):
    truth = true_outcomes(stim.DetectorErrorModel(text))
    best = likeliest(truth)
    rate = sum(p for (detectors, observables), p in truth.items() if observables != best[detectors])
    (tmp_path / "model.dem").write_text(text)
    workload, rank = RelayWorkload({"dem": "model.dem", "shots": 5000}, tmp_path), single_rank("cpu")
    workload.load(rank, b"")
    metrics = workload.measure(rank, {}, Inputs(0, "test"), Effort(stated=True)).metrics
    assert binomtest(metrics["failures"], 5000, rate).pvalue > 1e-4
    assert metrics["unconverged"] == 0


def test_an_impossible_syndrome_does_not_converge():
    result = Decoder(stim.DetectorErrorModel(CASES["unused detector"][0]), legs=2).decode([[1, 1, 0, 0, 0]])
    assert (result.converged[0], result.legs[0], result.iterations[0]) == (False, 2, 80 + 2 * 60)


def test_columns_keep_the_order_of_the_errors():
    model = model_from_dem(stim.DetectorErrorModel("error(0.3) D2\nerror(0.1) D0\nerror(0.5) D2\nerror(0.2) D1"))
    assert model.checks.indices.tolist() == [2, 0, 1]
    assert model.priors.tolist() == [0.5, 0.1, 0.2]
