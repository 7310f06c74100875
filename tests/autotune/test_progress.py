"""Progress of runs and of library calls, as a log file gets it."""

import logging
import re

import numpy as np
import pytest
import stim

import autotune
from runners.progress import report_progress
from tests.autotune.studying import NO_WORKERS
from tests.workloads.sci.cases import random_hamiltonian, solve_here
from workloads.support.library_calls import Resources


@pytest.fixture(autouse=True)
def every_line(monkeypatch):
    monkeypatch.setattr("autotune.progress.LINE_SECONDS", -1)


def test_tune_counts_only_the_trials_that_differ(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)  # the toy logs its calls beside the study
    monkeypatch.setattr("autotune.tuning.checked_launcher", lambda *_: NO_WORKERS)
    logger = logging.getLogger("autotune")
    before = logger.level, logger.propagate, list(logger.handlers)
    with autotune.show_progress(), autotune.show_progress():
        print("mine")
        for active_at in (6, 0):
            parameters = {"x": 6, "y": {"values": [0, 2], "when": f"x == {active_at}"}}
            autotune.tune({"workload": "tests.autotune.toys:Bowl", "parameters": parameters}, db=":memory:")
    out, err = capsys.readouterr()
    assert out == "mine\n" and "2 of 2 trials; best so far: cost 1, at y=2" in err
    assert re.findall(r"\d+ of \d+ trials", err) == [f"{n} of {of} trials" for of in (2, 1) for n in range(of + 1)]
    assert (logger.level, logger.propagate, logger.handlers) == before


def test_the_first_workers_progress_reaches_the_caller_unless_the_team_is_timed(capsys):
    def work(rank):
        report_progress(rank.index + 1, 7, "steps")

    with Resources("cpu").team() as team:
        team.run(work)
        with autotune.show_progress():
            team.reports_progress = False
            team.run(work)
            assert capsys.readouterr().err == ""
            team.reports_progress = True
            team.run(work)
    assert capsys.readouterr().err == "1 of 7 steps\n"


def test_the_decoder_reports_its_shots_and_its_estimate_only_when_asked(capsys):
    decoder = autotune.relay.Decoder.from_matrices([[1, 1, 0], [0, 1, 1]], 0.1, engine="numpy", batch_size=4)
    decoder.decode(np.ones((12, 2), bool))
    assert capsys.readouterr().err == ""
    with autotune.show_progress():
        decoder.decode(np.ones((12, 2), bool))
        assert capsys.readouterr().err.splitlines() == [f"{done} of 12 shots" for done in (0, 4, 8)]
        problem = stim.DetectorErrorModel("error(0.1) D0 L0\nerror(0.1) D0")
        autotune.relay.estimate(problem, seconds=0.05, engine="numpy")
    assert "seconds of estimating" in capsys.readouterr().err


def test_a_solve_reports_each_round_with_its_energy(capsys):
    with autotune.show_progress():
        solution = solve_here(random_hamiltonian(4, 2, 2), 36)
    lines = capsys.readouterr().err.splitlines()
    assert lines[-1].endswith(f" of 36 determinants, round {len(solution.rounds)}, {solution.energy:.6f} Ha")


def test_a_contraction_reports_its_slices(capsys):
    arrays = np.ones((4, 128, 128))
    options = {"device": "cpu", "device_memory": 800_000}
    slices = autotune.tensor_network.plan("ab,bc,cd,da->", *arrays, **options).tree.slices
    with autotune.show_progress():
        assert autotune.tensor_network.contract("ab,bc,cd,da->", *arrays, **options) == 128**4
    assert slices > 1 and f"{slices - 1} of {slices} slices" in capsys.readouterr().err
