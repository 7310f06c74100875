"""What `run`, `best`, `check`, `measure` and `trials` print for a reader."""

import io
import re
import shutil
from contextlib import redirect_stdout
from dataclasses import asdict, replace
from pathlib import Path

import pytest

from autotune.cli.printing import NumberText, print_paragraph, print_table
from autotune.cli.side_by_side import SideBySide
from autotune.cli.winner_summary import print_summary
from autotune.records import Finalist
from autotune.report.summary import summary
from autotune.report.view import views_of
from tests.autotune.report import examples
from tests.autotune.studying import NO_WORKERS, write_study
from workloads.contract import Metric


@pytest.fixture(autouse=True)
def no_workers(monkeypatch):
    monkeypatch.setattr("autotune.study.allocation.checked_launcher", lambda *_: NO_WORKERS)


def rows(text):
    """The cells of each line after its first, by that one."""
    lines = [re.split(r"\s{2,}", line.strip()) for line in text.splitlines()]
    return {first: rest for first, *rest in lines}


def test_a_run_and_best_show_the_winner_beside_the_default_with_code_that_runs(cli, tmp_path):
    ran = cli("run", write_study(tmp_path, "Bowl")).out
    table = rows(ran)
    assert (table["winner"], table["x"], table["y"], table["cost"]) == (
        ["default"],
        ["6", "0"],
        ["2", "0"],
        ["1", "41"],
    )
    assert "The winner is 41.00× as good as the default in cost." in table
    shown = cli("best", "toy").out
    assert ran.startswith(shown)
    names = {}
    exec(shown.partition("To apply it:")[2], names)
    assert names["parameters"] == {"x": 6, "y": 2, "devices": 1}


def test_a_count_stands_with_its_total_and_its_rate_in_every_command(cli, tmp_path):
    tables = {"problem": {"rates": [0.1, 0.01]}, "objective": {"minimize": "failure_rate"}}
    study = write_study(tmp_path, "Coin", **tables)
    ran, result = cli("run", study).out, cli("run", study, "--json")
    metrics = result["best"]["metrics"]
    shots, counts = metrics["shots"], [metrics["failures"], metrics["default_failures"]]
    table = rows(ran)
    assert table["failures"] == [f"{count:,} in {shots:,} shots" for count in counts]
    assert list(map(float, table["failure_rate"])) == pytest.approx([count / shots for count in counts], rel=0.05)
    both, only_default, only_winner = map(int, ran.partition("only the winner")[2].split()[:3])
    assert [both + only_winner, both + only_default] == counts
    assert "The winner has fewer failures than the default (exact sign test, p < 0.0001)." in table

    Path("winners.json").write_text(cli("best", "--format", "json").out)
    assert f"failures {counts[0]} in {shots:,} shots ({table['failure_rate'][0]})" in cli("best").out
    assert cli("best", "--db", "winners.json").out == cli("best").out
    assert rows(cli("check", study).out)["failures"][1] == table["failures"][0]
    assert re.search(r"failures +\d+ in [\d,]+ shots \(\d\.\de-\d\)", cli("measure", study).out)
    listed = rows(cli("trials", study).out)
    for trial in result["trials"]:
        failures, units, rate = (float(text.replace(",", "")) for text in listed[str(trial["number"])][2:])
        assert (failures, units) == (trial["metrics"]["failures"], trial["metrics"]["shots"])
        assert rate == pytest.approx(failures / units, rel=0.05)


@pytest.mark.parametrize(("ours", "theirs", "pairs"), [(500, 300, (300, 18, 2, 1)), (300, 500, (300, 19, 2, 1))])
def test_the_pairs_are_those_of_the_shots_that_both_had(ours, theirs, pairs):
    results = examples.memory()
    metrics = {"failures": 20, "shots": ours, "default_failures": 20, "default_shots": theirs}
    metrics |= {"only_default_failures": 2, "only_winner_failures": 1}
    assert SideBySide(results.study, replace(results.winners[0], metrics=metrics)).pairs == pairs


def test_energies_have_their_microhartrees_and_close_figures_are_told_apart(capsys):
    metrics = {"energy": asdict(Metric("exact", unit="Ha", shown=True)), "value": asdict(Metric("exact"))}
    record = replace(examples.batches().study, metrics=metrics, objectives={"value": "minimize"})
    best = examples.trial(1, {"batch_size": 32, "legs": 50}, {"value": 1.000012, "energy": -107.6512287}, 0)
    default = Finalist(record.default, {"value": 1.000034, "energy": -107.6512}, "beaten", is_default=True)
    print_summary(SideBySide(record, examples.winner(record, best, finalists=[default])), None)
    table = rows(capsys.readouterr().out)
    assert table["energy"] == ["-107.651229 Ha", "-107.651200 Ha"] and table["value"] == ["1.00001", "1.00003"]
    assert "legs" not in table


@pytest.mark.parametrize(("default", "lead", "outcome"), [(-107.5, 1, "better"), (-107.7, -1, "worse")])
def test_a_figure_without_a_ratio_is_compared_by_its_difference_in_the_terminal_and_the_report(default, lead, outcome):
    results = examples.batches()
    record = replace(results.study, metrics={"energy": asdict(Metric("exact"))}, objectives={"energy": "minimize"})
    best = examples.trial(1, {"batch_size": 32, "legs": 50}, {"energy": -107.6}, 0)
    trials = [examples.trial(0, record.default, {"energy": default}, 1), best]
    winner = examples.winner(record, best, finalists=[])
    sides = SideBySide(record, winner, trials)
    assert (sides.lead, sides.outcome) == (lead, outcome)
    (view,) = views_of([replace(results, study=record, trials=trials, winners=[winner])])
    assert summary(view).tiles[0].detail == f"default: {default:.6f}"


def test_a_fixed_parameter_is_no_choice_just_because_the_default_lacks_it(cli, tmp_path):
    for values, shown in (([2], None), ([1, 2], ["2", "inactive"])):
        parameters = {"x": [0, 6], "y": {"values": values, "when": "x == 6"}}
        table = rows(cli("run", write_study(tmp_path, "Bowl", parameters=parameters), "--db", ":memory:").out)
        assert (table["x"], table.get("y")) == (["6", "0"], shown)


def test_a_cpu_shows_no_gpu_parameters(cli, tmp_path):
    (tmp_path / "chain.toml").write_text(
        'workload = "tensor_network"\nproblem = { generator = "sycamore", rows = 2, columns = 2, cycles = 1 }\n'
        "parameters = {}"
    )
    measured = cli("measure", "chain.toml").out
    assert "cpu_tile_bytes" in measured and "gpu_" not in measured
    assert "gpu_tile_m" in cli("measure", "chain.toml", "--json")["parameters"]


def test_a_function_that_returns_nothing_is_shown_in_seconds(cli):
    Path("idle.py").write_text("def idle(n):\n    pass\n")
    Path("idle.toml").write_text('workload = "idle:idle"\nparameters = { n = [1] }\ndefaults = { n = 1 }')
    for command in ("run", "measure", "trials"):
        shown = cli(command, "idle.toml").out
        assert "seconds" in shown and re.search(r"\d [µm]s", shown) and not re.search(r"(?m)^ *value ", shown)


def test_trials_lists_only_what_varies_and_folds_it_on_a_narrow_terminal(cli, tmp_path, monkeypatch):
    parameters = {"x": [5, 6], "y": {"values": [2], "when": "x == 6"}}
    cli("run", write_study(tmp_path, "Bowl", parameters=parameters), "--json")
    assert rows(cli("trials", "toy").out)["number"] == ["state", "x", "cost"]
    monkeypatch.setattr("autotune.cli.printing._width", lambda: 24)
    lines = cli("trials", "toy").out.splitlines()
    assert max(map(len, lines)) <= 24 and sorted(lines[2::2]) == ["    settings: x=5", "    settings: x=6"]


def test_an_old_databases_verdicts_are_shown(cli):
    shutil.copy(Path(__file__).parents[1] / "store" / "format-1.db", "autotune.db")
    for entry in cli("best", "--json"):
        where = [f"--where={key}={value}" for key, value in entry["where"].items()]
        shown = cli("best", entry["study"], "--device-model", entry["device"], *where).out
        assert entry["evidence"]["verdict"] and all(sentence in shown for sentence in entry["evidence"]["verdict"])


def test_a_command_without_nearest_does_not_advise_it(cli):
    shutil.copy(Path(__file__).parents[1] / "store" / "format-1.db", "autotune.db")
    asked = "toy", "--device-model", "NVIDIA H100"
    assert "--nearest" in cli("best", *asked, status=2).err
    assert cli("retire", *asked, status=2).err.rstrip().endswith("run the study on that device")


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_terminal_gets_lines_that_fit_and_a_pipe_one_line_a_row(monkeypatch, is_terminal):
    monkeypatch.setenv("COLUMNS", "40")
    remark, screen = "a remark that is far too long to stand beside the other columns", io.StringIO()
    screen.isatty = lambda: is_terminal
    with redirect_stdout(screen):
        print_table([{"n": 1, "time": NumberText("5 s"), "empty": None, "remark": remark}, {"n": 10, "time": None}])
        print_paragraph(remark, "- ")
    lines = screen.getvalue().splitlines()
    assert " ".join(screen.getvalue().split()).count(remark) == 2 and "empty" not in lines[0]
    assert lines[1].startswith(" 1   5 s")
    assert max(map(len, lines)) <= 40 if is_terminal else len(lines) == 4
