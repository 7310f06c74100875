import math

import pytest

import autotune
from autotune import BadInput
from autotune.errors import Unmet
from autotune.store.reader import Reader
from autotune.study.definition import define
from autotune.sweep.joint_workload import _common_knob
from autotune.sweep.run import run_sweep
from tests.autotune.studying import NO_WORKERS, calls, sweep_here

SHARED = {"shared": True, "sampler": "grid"}


def looked_up(folder, size):
    return autotune.best("toy", where={"size": size}, db=folder / "autotune.db")["tile"]


@pytest.mark.parametrize("objective", [pytest.param("cost", marks=pytest.mark.long), "seconds"])
def test_the_geometric_mean_decides_and_the_run_says_where_it_loses(tmp_path, objective):
    """The sum of the costs would choose 256, where the costs are largest."""
    sizes, weights = [1, 16, 256], {"1": 0.25, "16": 3, "256": 1}
    tables = {"problem": {"weights": weights}, "sweep": {"size": sizes}, "objective": {"minimize": objective}}

    def gains(tile):
        weighted = [(weights[str(size)], size) for size in sizes]
        return [(1 + w * math.log2(size)) / (1 + w * abs(math.log2(tile / size))) for w, size in weighted]

    assert max((2**n for n in range(9)), key=lambda tile: math.prod(gains(tile))) == 16
    sweep_here(tmp_path, "Tiled", sweep={"size": [256]}, search={"sampler": "grid"}, **without(tables, "sweep"))
    assert looked_up(tmp_path, 256) == 256

    result = sweep_here(tmp_path, "Tiled", search=SHARED, **tables).json()
    assert result["best"]["parameters"]["tile"] == 16 and len(result["trials"]) == 9
    assert [looked_up(tmp_path, size) for size in sizes] == [16] * 3
    assert autotune.best("toy", db=tmp_path / "autotune.db")["tile"] == 16
    found = [each["best"]["finalists"][0]["speedup"][0] for each in result["problems"]]
    assert found == pytest.approx(gains(16), rel=0.03)
    assert result["best"]["finalists"][0]["speedup"][0] == pytest.approx(math.prod(gains(16)) ** (1 / 3), rel=0.03)
    (losses,) = [sentence for sentence in result["best"]["verdict"] if "loses" in sentence]
    assert losses.startswith("It loses to the default at size=1 (0.") and losses.count("size") == 1

    before = len(calls(tmp_path))
    assert not sweep_here(tmp_path, "Tiled", search=SHARED, **tables).measured and len(calls(tmp_path)) == before


def without(tables, name):
    return {key: table for key, table in tables.items() if key != name}


def test_every_problem_must_meet_the_requirements(tmp_path):
    tables = {"sweep": {"size": [8, 16, 64]}, "search": SHARED}
    result = sweep_here(tmp_path, "Tiled", objective={"require": "memory <= 256"}, **tables)
    assert result.shared_winner.parameters["tile"] == 4 and result.ending is None
    assert isinstance(sweep_here(tmp_path, "Tiled", objective={"require": "memory < 64"}, **tables).ending, Unmet)


def test_a_problem_that_cannot_run_is_left_out(tmp_path):
    tables = {"problem": {"broken": 2, "infeasible": True}, "sweep": {"size": [8, 2, 0]}, "search": SHARED}
    result = sweep_here(tmp_path, "Tiled", **tables)
    assert looked_up(tmp_path, 8) == 8 and "no winner for 2 of 3 problems. size=2: too wide" in str(result.ending)


def test_a_figure_with_no_ratio_is_refused(tmp_path):
    with pytest.raises(BadInput, match="compares ratios, and cost is -1 at scale=-1"):
        sweep_here(tmp_path, "Tiled", problem={"size": 1}, sweep={"scale": [1, -1]}, search=SHARED)


def test_counts_are_pooled_and_certified_on_each_problem(tmp_path):
    rates = [[0.2, 0.02, 0.1], [0.004, 0.04, 0.004]]
    result = sweep_here(tmp_path, "Coin", sweep={"rates": rates}, search=SHARED)
    assert [each.result.winner.parameters for each in result.problems] == [{"k": 1}] * 2
    for each, own in zip(result.problems, rates, strict=True):
        assert each.result.winner.metrics["failure_rate"] == pytest.approx(own[1], rel=0.4)
    assert "It loses to the default at rates=[0.004, 0.04, 0.004] (" in " ".join(result.shared_winner.verdict)


def test_a_problems_percentile_is_that_of_all_its_shots_and_no_mean_over_samples(tmp_path):
    tables = {
        "workload": "relay",
        "problem": {"code": "surface", "distance": 3, "shots": 1024},
        "sweep": {"noise": [0.005, 0.01]},
        "parameters": {"legs": [3]},
        "objective": {"minimize": "failures", "require": "p999_iterations <= 1000"},
        "search": SHARED,
    }
    run_sweep(define(tables, {}, "tail", "tail.toml", tmp_path), tmp_path / "autotune.db", NO_WORKERS, False)
    with Reader(tmp_path / "autotune.db") as reader:
        (joint,) = (study for study in reader.studies() if study.name.endswith("(shared)"))
        (trial,) = reader.trials(joint.id)
        samples = [sample for sample in reader.samples(joint.id) if sample.trial == trial.number]
    rows = [row for sample in samples for row in sample.histograms["iterations_of_2"]]
    iterations = sorted(value for value, shots in rows for _ in range(int(shots)))
    assert len(samples) > 1 and len(iterations) == 1024
    assert trial.metrics["p999_iterations_of_2"] == iterations[-2]


@pytest.mark.parametrize(("conditions", "when"), [(["false", None], None), (["a > 1", "b"], "(a > 1) or (b)")])
def test_a_parameter_is_searched_where_it_matters_to_any_problem(conditions, when):
    knobs = [autotune.Knob(1, autotune.Integer(1, 4), when=condition) for condition in conditions]
    assert _common_knob(knobs).when == when
