"""Other decoders through the same adapter, and our parameters in their words."""

import inspect
import itertools
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import stim

from autotune.relay import Decoder
from runners.hardware.devices import local_hardware
from runners.meters import Meter
from runners.rank import single_rank
from workloads.contract import Effort, Inputs
from workloads.errors import BadInput, WrongAnswer
from workloads.relay.adapter import RelayWorkload
from workloads.relay.experiment.shards import claim_shards
from workloads.relay.interop.keywords import keywords_for

WINNER = {
    "gamma0": 0.2,
    "gamma_low": -0.1,
    "gamma_high": 0.7,
    "gamma_seed": 9,
    "pre_iterations": 11,
    "leg_iterations": 7,
    "legs": 3,
    "solutions": 2,
    "batch_size": 64,
    "devices": 1,
}
DEM = "error(0.1) D0 L0\nerror(0.2) D1"
FACTORIES = """
import numpy as np

def exact(checks, priors, legs, give_up_on):
    assert checks.shape == (2, 2) and priors.tolist() == [0.1, 0.2] and legs == 4
    return lambda syndromes: syndromes * (np.arange(2) != give_up_on)

class Batched:
    def __init__(self, checks, priors, **parameters):
        self.iterations = parameters["pre_iterations"]
    def decode_batch(self, syndromes):
        return {"corrections": syndromes, "iterations": [self.iterations] * len(syndromes)}

def self_tuning(checks, priors):
    def decode(syndromes):
        print(len(syndromes))
        return syndromes
    return decode

def narrow(checks, priors): return lambda syndromes: syndromes[:, :1]
def soft(checks, priors): return lambda syndromes: syndromes + 0.1
def misspelt(checks, priors): return lambda syndromes: {"correction": syndromes}
def nothing(checks, priors): pass
"""


def measure(problem, folder, config):
    workload, rank = RelayWorkload(problem, folder), single_rank("cpu")
    workload.load(rank, b"")
    return workload.measure(rank, config, Inputs(0, "test"), Effort(stated=True))


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "model.dem").write_text(DEM)
    (tmp_path / "mine.py").write_text(FACTORIES)
    return tmp_path


def test_a_factory_gets_the_extra_parameters_and_its_corrections_are_judged(folder):
    def measured(column):
        return measure({"dem": "model.dem"}, folder, {"engine": "mine:exact", "legs": 4, "give_up_on": column}).metrics

    assert measured(-1)["failures"] == 0
    metrics = measured(1)  # its observables are right all the same
    assert metrics["failures"] == metrics["unconverged"] == pytest.approx(0.2 * 4096, rel=0.15)
    assert not {"mean_iterations", "mean_legs", "edge_updates_per_second"} & set(metrics)


def test_a_factory_may_give_an_object_and_count_its_iterations(folder, monkeypatch):
    assert measure({"dem": "model.dem"}, folder, {"engine": "mine:Batched"}).metrics["mean_iterations"] == 80
    monkeypatch.chdir(folder)
    result = Decoder("model.dem", engine="mine:Batched", pre_iterations=3, alpha=1).decode([[1, 0], [0, 1]])
    assert (result.observables.tolist(), result.iterations.tolist()) == ([[True], [False]], [3, 3])


@pytest.mark.parametrize(
    ("effort", "warm", "timed"), [(Effort(), [30], [30] * 4), (Effort(stated=True), [10, 30], [30] * 3 + [10])]
)
def test_an_outside_engine_meets_each_size_of_call_before_it_is_timed(folder, monkeypatch, capsys, effort, warm, timed):
    monkeypatch.setattr("workloads.relay.adapter.Meter", lambda rank: print("timed") or Meter(rank))
    workload, rank = RelayWorkload({"dem": "model.dem", "shots": 100}, folder), single_rank("cpu")
    workload.load(rank, b"")
    for _ in range(2):
        assert (
            workload.measure(rank, {"engine": "mine:self_tuning", "batch_size": 30}, Inputs(0, "a"), effort).units
            == 100
        )
    assert capsys.readouterr().out.split() == [str(each) for each in [*warm, "timed", *timed, "timed", *timed]]


def test_a_teams_shards_keep_their_size_for_an_outside_engine():
    rank = SimpleNamespace(size=4, claim=itertools.count().__next__)
    assert [part.stop - part.start for part in claim_shards(rank, 1000, 300, shrink=False)] == [300, 300, 300, 100]


def test_only_a_factory_takes_extra_parameters(folder):
    takes_extra = RelayWorkload({"dem": "model.dem"}, folder).describe(local_hardware("cpu")).takes_extra
    assert takes_extra({"engine": "mine:exact"}) and not takes_extra({"engine": "auto"})


@pytest.mark.parametrize(
    ("name", "error", "message"),
    [
        ("narrow", WrongAnswer, r"where \(1024, 2\) is needed"),
        ("soft", WrongAnswer, "hard decisions"),
        ("misspelt", BadInput, "did you mean 'corrections'"),
        ("nothing", BadInput, "gave a NoneType"),
        ("exakt", BadInput, "did you mean 'exact'"),
    ],
)
def test_a_faulty_factory_is_told_its_fault(folder, name, error, message):
    with pytest.raises(error, match=message):
        measure({"dem": "model.dem"}, folder, {"engine": f"mine:{name}"})


def test_relay_bp_decodes_the_same_shots_to_much_the_same_failures():
    pytest.importorskip("relay_bp")
    problem = {"code": "bb72", "noise": 0.004, "detectors": "basis", "shots": 250}
    ours, theirs = (measure(problem, Path(), {"engine": engine, "legs": 5}) for engine in ("auto", "relay-bp"))
    a, b = set(ours.events["failures"]), set(theirs.events["failures"])
    assert len(a & b) > len(a | b) / 2 > 5
    assert theirs.metrics["mean_iterations"] == pytest.approx(ours.metrics["mean_iterations"], rel=0.2)


def test_keywords_say_that_trusted_iterations_do_not_carry_over():
    with pytest.warns(UserWarning, match="seek 2 solutions on every shot"):
        assert keywords_for("pelagos", WINNER | {"trusted_iterations": 20}) == keywords_for("pelagos", WINNER)


def test_another_decoder_refuses_trusted_iterations():
    with pytest.raises(BadInput, match="'relay-bp' has no trusted_iterations"):
        Decoder({"code": "bb72", "noise": 0.001}, engine="relay-bp", solutions=3, trusted_iterations=5)


@pytest.mark.parametrize("change", [{}, {"solutions": 1}, {"legs": 0}, {"gamma_low": 0.7}])
def test_relay_bp_means_the_same_by_passes_and_solutions(change):
    """An empty syndrome is solved by every pass's first iteration, and an impossible one by none."""
    relay_bp = pytest.importorskip("relay_bp")
    assert set(keywords_for("relay-bp", WINNER)) <= set(inspect.signature(relay_bp.RelayDecoderF32).parameters)
    dem = stim.DetectorErrorModel("error(0.1) D0 D1\nerror(0.2) D1 D2\nerror(0.1) D0 D2")
    ours, theirs = (
        Decoder(dem, engine=name, **WINNER | change).decode([[0, 0, 0], [1, 0, 0]]) for name in ("auto", "relay-bp")
    )
    assert np.array_equal(ours.converged, theirs.converged)
    assert np.array_equal(ours.iterations, theirs.iterations)


def test_each_dialect_puts_every_value_under_its_own_name():
    shared = {"gamma0": 0.2, "pre_iter": 11, "num_sets": 3, "set_max_iter": 7, "stop_nconv": 2, "seed": 9}
    assert keywords_for("pelagos", WINNER) == shared | {"gamma_dist_interval": (-0.1, 0.7), "algo": "relay"}
    cudaq = keywords_for("cudaq", WINNER)
    assert cudaq["srelay_config"] == {"pre_iter": 11, "num_sets": 3, "stopping_criterion": "NConv", "stop_nconv": 2}
    assert [cudaq[key] for key in ("gamma0", "gamma_dist", "max_iterations", "bp_seed")] == [0.2, [-0.1, 0.7], 7, 9]
