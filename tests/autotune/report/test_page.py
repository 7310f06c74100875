import math
import os
import subprocess
import sys
import tomllib
from dataclasses import replace

import pytest
import typer
from typer.testing import CliRunner

from autotune.cli.report import report
from autotune.report import listings
from autotune.report.failures import failures
from autotune.report.page import render, write_report
from autotune.report.summary import summary
from autotune.report.view import views_of
from autotune.store.writer import Store
from tests.autotune.report import examples
from workloads.errors import BadInput


def view(results):
    return views_of([results])[0]


@pytest.fixture
def db(tmp_path):
    path = tmp_path / "résultats 1.db"
    with Store(path) as store:
        for results in (examples.batches(), examples.scaling()):
            store.add_study(results.study)
            for trial in results.trials:
                store.start_trial(results.study.id, trial.parameters, trial.proposer, trial.started)
                store.finish_trial(results.study.id, trial)
            store.add_winner(replace(results.winners[0], id=results.study.name))
    return path


def run(*arguments):
    app = typer.Typer()
    app.command()(report)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_the_summary_has_the_winner_its_gain_the_ties_and_the_snippet():
    found = summary(view(examples.batches()))
    assert [(tile.value, tile.detail) for tile in found.tiles] == [
        ("992.2", "default: 200"),
        ("4.96×", "95% interval: 4.71 to 5.22"),
        ("1", ""),
    ]
    assert found.settings == [("batch_size", "8192", "16")]
    assert "autotune.best('batches')" in found.snippet
    assert "Model A" in found.context


def test_an_interval_that_holds_one_is_not_called_a_gain():
    whole = examples.batches()
    finalist = replace(whole.winners[0].finalists[1], gain=(1.04, 0.97, 1.11))
    found = summary(view(replace(whole, winners=[replace(whole.winners[0], finalists=[finalist])])))
    assert "no clear gain" in found.tiles[1].label


def test_zero_failures_come_with_their_shots_bound_and_the_default():
    tuned, default = summary(view(examples.memory())).tiles
    assert (tuned.value, tuned.label, tuned.detail) == ("0", "failures in 100,000 shots", "rate below 3.7e-5 at 97.5%")
    assert default.value == "31"


@pytest.mark.parametrize(
    ("kind", "status", "words"),
    [
        ("empty", "No trials yet", "Run the study again"),
        ("running", "Unfinished", "Run the study again"),
        ("unfinished", "Best so far, not confirmed", "Trial 3 leads"),
        ("unmet", "Requirements not met", "No trial met peak_memory_bytes < 1e6. Trial 3 came nearest"),
        ("failed", "Every trial failed", "“crash”, in 5 trials: rank 0 died"),
    ],
)
def test_a_study_without_a_winner_says_why_and_offers_no_snippet(kind, status, words):
    found = summary(view(examples.without_winner(kind)))
    assert (found.status, found.snippet) == (status, "")
    assert words in found.sentences[0]


def test_a_failed_certificate_is_never_hidden():
    whole = examples.memory()
    assert summary(view(replace(whole, winners=[], attempts=whole.attempts[:1]))).status == "Certificate failed"
    later = replace(whole.attempts[0], number=3, created=examples.LATER)
    assert "failed" in summary(view(replace(whole, attempts=[*whole.attempts, later]))).sentences[-1]


def test_failures_are_grouped_by_cause_with_what_they_share():
    whole = examples.batches(fits=2048)
    crash = examples.failed(12, whole.trials[0].parameters, "crash", "signal 11", "\x1b[31mred\x1b[0m")
    table, memory, crashed = failures(view(replace(whole, trials=[*whole.trials, crash])))
    assert [row[:3] for row in table.rows] == [
        ["out of memory", 4, "batch_size ≥ 4096"],
        ["crash", 1, "too few to tell"],
    ]
    assert memory.title == "Out of memory: trial 8 and 3 others like it"
    assert crashed.text == "signal 11\n\nred"


def test_the_study_file_reads_back_as_it_was_stored():
    results = examples.markup()
    study_file = listings.reproduce(view(results))[0]
    assert tomllib.loads(study_file.text) == results.study.definition
    assert "/" not in study_file.file_name


@pytest.mark.parametrize("odd", [math.nan, math.inf, -math.inf, 0, -1.0, 1e300, 5e-324])
def test_odd_figures_still_give_a_page(odd):
    def spoiled(results):
        trials = [replace(t, metrics=dict.fromkeys(t.metrics, odd)) if t.number % 2 else t for t in results.trials]
        return replace(results, trials=trials)

    page = render([spoiled(make()) for make in (examples.batches, examples.scaling, examples.memory, examples.stages)])
    data = page.split('id="blocks">')[1].split("</script>")[0]
    assert "Every trial" in data
    assert "NaN" not in data
    assert "Infinity" not in data


def test_a_failed_write_leaves_the_old_report_and_nothing_else(tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError("No space left on device")

    path = tmp_path / "report.html"
    path.write_text("old")
    monkeypatch.setattr(os, "replace", full_disk)
    with pytest.raises(OSError, match="No space"):
        write_report([examples.batches()], path)
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"report.html": "old"}


def test_the_command_reports_all_studies_or_those_named(db, tmp_path):
    before, path = db.read_bytes(), tmp_path / "new folder" / "é.html"
    assert run("--db", db, "-o", path).stdout == f"{path}\n"
    assert "<title>2 studies" in path.read_text()
    run("studies/scaling.toml", "scaling", "--db", db, "-o", path)
    assert "<title>scaling" in path.read_text()
    assert "Overview" not in path.read_text().split("<script")[0]
    assert db.read_bytes() == before


def test_the_command_refuses_what_it_cannot_or_should_not_write(db, tmp_path):
    before = db.read_bytes()
    with pytest.raises(BadInput, match="did you mean 'batches'"):
        run("batchs", "--db", db, "-o", tmp_path / "report.html")
    for output, message in ((db, "not an HTML file"), (tmp_path, "not an HTML file"), (db / "a.html", "cannot write")):
        with pytest.raises(BadInput, match=message):
            run("--db", db, "-o", output)
    assert db.read_bytes() == before


def test_a_report_loads_nothing_heavy(db, tmp_path):
    program = """
import sys, pathlib
from autotune.cli.report import report
report(None, pathlib.Path(sys.argv[1]), sys.argv[2])
heavy = {"torch", "optuna", "numba", "sklearn", "scipy", "plotly", "adapter"}
assert not [name for name in sys.modules if heavy & set(name.split("."))]
"""
    subprocess.run([sys.executable, "-c", program, tmp_path / "report.html", db], check=True)
    assert (tmp_path / "report.html").exists()
