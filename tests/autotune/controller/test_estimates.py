"""`estimate_minutes` in a study."""

from dataclasses import replace

import pytest

import autotune
from autotune.controller.run import run_study
from autotune.report.page import write_report
from autotune.study.definition import define
from tests.autotune.studying import NO_WORKERS, run_here
from workloads.errors import BadInput
from workloads.relay.adapter import RelayWorkload

# Two equally likely mechanisms with one detector leave belief propagation undecided, so each flip of D0 fails.
DEM = "error(0.1) D0 L0\nerror(0.1) D0\nerror(0.2) D1\nerror(0.3) L0"
NAMES = ["failure_rate_estimate", "failure_rate_low", "failure_rate_high"]


def run(folder, minutes, objective=None, dem=DEM):
    (folder / "small.dem").write_text(dem)
    tables = {
        "workload": "relay",
        "problem": {"dem": "small.dem", "shots": 256},
        "parameters": {"legs": [0, 50], "devices": 1},
        "objective": objective or {"minimize": "mean_iterations", "require": "failure_rate < 0.9"},
        "search": {"estimate_minutes": minutes} if minutes else {},
    }
    return run_study(define(tables, {}, "small", "small.toml", folder), folder / "autotune.db", NO_WORKERS)


def test_the_winner_and_the_default_get_estimates_that_are_stored_and_shown(tmp_path):
    plain = run(tmp_path, None).winner
    assert plain.parameters["legs"] == 0 and not {*NAMES} & plain.metrics.keys()

    result = run(tmp_path, 10)  # which ends as soon as the rates are known well
    best, winner = result.json()["best"], result.winner
    assert result.measured and result.stored.winners[-1].id == winner.id
    assert plain.metrics.items() <= best["metrics"].items()
    estimate, low, high = (best["metrics"][name] for name in NAMES)
    assert low < estimate < high and estimate == pytest.approx(1 - 0.7 * 0.81 - 0.3 * 0.01, rel=0.04)
    assert best["metrics"]["default_failure_rate_high"] != high
    assert "winner's failure rate is estimated at" in best["verdict"][-2] and "lightest" in best["verdict"][-2]
    assert "default's failure rate is estimated at" in best["verdict"][-1]
    write_report([result.stored], tmp_path / "report.html", None)
    assert "estimated failure rate of the default" in (tmp_path / "report.html").read_text()

    again = run(tmp_path, 10)
    assert again.winner.id == winner.id and not again.measured
    longer = run(tmp_path, 20).winner
    assert longer.id != winner.id and len(longer.verdict) == len(winner.verdict)

    found = autotune.relay.estimate(tmp_path / "small.dem", seconds=600, tuned="small", db=tmp_path / "autotune.db")
    assert found.rate == pytest.approx(estimate, rel=0.05)


def test_an_estimate_that_fails_leaves_the_winner_as_it_is(tmp_path, monkeypatch, caplog):
    estimate = RelayWorkload._estimate
    monkeypatch.setattr(RelayWorkload, "_estimate", lambda *given: replace(estimate(*given), metrics={}))
    result = run(tmp_path, 10)
    assert result.ending is None and len(result.stored.winners) == 1
    assert "could not be estimated" in caplog.text


@pytest.mark.parametrize("name", [*NAMES, "default_failure_rate_high"])
def test_an_estimate_is_neither_an_objective_nor_a_requirement(tmp_path, name):
    for objective in ({"minimize": name}, {"minimize": "failures", "require": f"{name} < 1e-9"}):
        with pytest.raises(BadInput, match="belongs to an estimate"):
            run(tmp_path, 1, objective)


def test_a_study_with_nothing_to_estimate_is_refused(tmp_path):
    with pytest.raises(BadInput, match="needs a workload that can estimate"):
        run_here(tmp_path, "Bowl", search={"estimate_minutes": 1})
    with pytest.raises(BadInput, match="has no observables"):
        run(tmp_path, 1, {"minimize": "mean_iterations"}, "error(0.1) D0")
