"""A failure-rate sweep from the command line: its table, its report and its exports."""

import csv
import io
import re
import subprocess
import sys
from pathlib import Path

import pytest
from scipy.stats import binomtest

from autotune.report.charts.sweep import sweeps
from autotune.report.page import render
from autotune.report.view import views_of
from autotune.store.reader import Reader
from tests.autotune.studying import NO_WORKERS, write_study

NOISES = [0.001, 0.01, 0.1]


@pytest.fixture
def study(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("autotune.study.allocation.checked_launcher", lambda *_: NO_WORKERS)
    tables = {
        "sweep": {"distance": [2, 5], "noise": NOISES},
        "parameters": {"k": 1},
        "search": {"confirm_shots": 3000, "max_failures": 20, "sampler": "grid"},
    }
    return write_study(tmp_path, "Threshold", **tables)


def test_the_figure_is_per_round_on_log_axes_and_its_data_leaves_as_csv(cli, study):
    header, *table = cli("run", study).out.split("\n\n")[1].splitlines()
    assert re.split(r"\s{2,}", header.strip())[:4] == ["distance", "noise", "failures in shots (rate)", "default"]
    assert [len(re.findall(r"\d in \d", row)) for row in table] == [2] * 6
    rows = list(csv.DictReader(io.StringIO(cli("report", study, "--format", "csv").out)))
    assert [(row["distance"], row["noise"], row["setting"], row["k"]) for row in rows] == [
        (distance, str(noise), *side)
        for distance in "25"
        for noise in NOISES
        for side in (("tuned", "1"), ("default", "0"))
    ]
    for row in rows:
        failures, shots, rounds = int(float(row["failures"])), int(row["shots"]), int(row["distance"])
        assert float(row["failure_rate_per_round"]) == pytest.approx(1 - (1 - failures / shots) ** (1 / rounds))
        exact = binomtest(failures, shots, alternative="two-sided" if failures else "less").proportion_ci()
        assert float(row["failure_rate_high"]) == pytest.approx(exact.high)
        assert float(row["failure_rate_low"]) <= exact.low + 1e-12 and (shots == 3000 or failures >= 20)

    with Reader() as reader:
        results = [reader.results(each.id) for each in reader.studies()]
    figure = next(each for each in sweeps(views_of(results)) if each.title == "Failure rate per round against noise")
    assert figure.layout["xaxis"]["type"] == figure.layout["yaxis"]["type"] == "log"
    names = {f"distance = {distance}, {setting}" for distance in (2, 5) for setting in ("tuned", "default")}
    assert {trace["name"] for trace in figure.traces} == names
    drawn = sorted(y for trace in figure.traces for y in trace["y"])
    bounds = [
        row["failure_rate_per_round_high" if float(row["failures"]) == 0 else "failure_rate_per_round"] for row in rows
    ]
    assert drawn == pytest.approx(sorted(map(float, bounds))) and any(float(row["failures"]) == 0 for row in rows)
    page = render(results)
    assert "<title>toy · autotune report" in page and page.index(figure.title) < page.index(">Problems<")

    assert [row["problem"] for row in cli("trials", study, "--json")][1] == {"distance": 2, "noise": 0.01}
    assert "--set problem.distance=2 --set problem.noise=0.001" in cli("measure", study, status=2).err
    assert "is not a CSV file" in cli("report", "--format", "csv", "-o", "autotune.db", status=2).err


def test_sinter_reads_the_export(cli, study):
    sinter = pytest.importorskip("sinter")
    problems = cli("run", study, "--json", "--set", "problem.distance=2")["problems"]
    cli("report", "toy", "--format", "sinter", "-o", "stats.csv")
    stats = {
        (each.json_metadata["noise"], each.decoder): each for each in sinter.read_stats_from_csv_files("stats.csv")
    }
    assert len(stats) == 6
    for problem in problems:
        metrics, noise = problem["best"]["metrics"], problem["problem"]["noise"]
        tuned, default = stats[noise, "toy:tuned"], stats[noise, "toy:default"]
        assert (tuned.errors, tuned.shots, tuned.json_metadata["rounds"]) == (metrics["failures"], metrics["shots"], 2)
        assert (default.errors, default.shots) == (
            metrics["default_failures"],
            metrics.get("default_shots", tuned.shots),
        )


@pytest.mark.long
def test_sinter_plots_the_export(cli, study):
    pytest.importorskip("sinter")
    cli("run", study)
    cli("report", study, "--format", "sinter", "-o", "stats.csv")
    words = ["--in", "stats.csv", "--x_func", "m.noise", "--failure_units_per_shot_func", "m.rounds", "--out", "f.svg"]
    words += ["--failure_unit_name", "round", "--group_func", 'f"d={m.distance} {m.setting}"']
    subprocess.run([Path(sys.executable).with_name("sinter"), "plot", *words], check=True)
    assert all(f"d={d} {setting}" in Path("f.svg").read_text() for d in (2, 5) for setting in ("tuned", "default"))
