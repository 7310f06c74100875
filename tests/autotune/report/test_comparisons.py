"""What a reader compares in the browser is alike: on reports of real runs, whose truth is known where they are toys."""

import csv
import io
from dataclasses import replace

import pytest

from autotune.store.merging import merge
from autotune.store.reader import Reader
from tests.autotune.studying import gpus, run_here, simulated_clock, start, write_study
from tests.autotune.toys import throughput

TRACES = "(plot) => plot._fullData.map(({name, x, y, marker}) => ({name, x: [...x], y: [...y], marker}))"
# The number of marks with some area in each chart that has been drawn.
MARKS = """() => [...document.querySelectorAll(".plot.js-plotly-plot")].map((plot) =>
    [...plot.querySelectorAll(".cartesianlayer .point")]
        .filter((mark) => mark.getBBox().width * mark.getBBox().height > 0).length)"""
SPEED_UP = "Speed-up against device count"


def traces(shown, title):
    return {trace["name"]: trace for trace in shown.card(title).locator(".plot").evaluate(TRACES)}


def legend(shown, title):
    return shown.card(title).locator(".legendtext").all_text_contents()


def has_no_empty_chart(shown):
    marks = shown.page.evaluate(MARKS)
    return len(marks) > 0 and min(marks) > 0


def run(folder, launcher, db=None, fits=1024, parameters=None, **tables):
    parameters = parameters or {"batch_size": "auto", "devices": "auto", "precision": ["single", "double"]}
    tables = {"problem": {"sleep": 1, "fits": fits}, "search": {"trials": 24, "sampler": "random"}, **tables}
    with simulated_clock():
        return run_here(folder, "Pipeline", db, launcher=launcher, parameters=parameters, **tables)


def stored(path):
    with Reader(path) as reader:
        return reader.results(reader.studies()[0].id)


@pytest.mark.long
def test_curves_hold_the_winners_settings_and_the_knee_respects_a_requirement(visit, tmp_path):
    best = run(tmp_path, gpus(4), objective={"require": "memory <= 64"}).winner.parameters
    shown = visit(tmp_path / "autotune.db")
    drawn = traces(shown, "Throughput")
    line = next(trace for trace in drawn.values() if len(trace["x"]) == 7 and trace["name"] != "other settings")
    assert line["y"] == pytest.approx([throughput(size, best["devices"]) for size in line["x"]], rel=0.01)
    assert drawn["winner"]["x"] == [best["batch_size"]]
    assert drawn["knee"]["x"] == [max(size for size in line["x"] if size <= 64 * best["devices"])]
    assert min(drawn["misses a requirement"]["x"]) > drawn["knee"]["x"][0]
    speedups = next(iter(traces(shown, SPEED_UP).values()))
    assert speedups["y"] == pytest.approx([count**0.8 for count in (1, 2, 3, 4)], rel=0.01)

    # The crosses lie wholly above the axis of throughput.
    assert drawn["out of memory"]["x"] == [2048, 4096]
    card = shown.card("Throughput")
    cross, plot = card.locator(".subplot.xy2 .point").first.bounding_box(), card.locator(".nsewdrag").first
    assert cross["y"] + cross["height"] < plot.bounding_box()["y"]

    answer = shown.page.locator(".answer").inner_text()
    assert "subject to memory <= 64" in answer and "required: memory <= 64" in answer
    assert "against the default on as many devices" in answer


@pytest.mark.long
def test_a_study_without_curve_points_never_joins_unlike_trials(visit, tmp_path):
    results = run(tmp_path, gpus(4)).stored
    shown = visit([replace(results, winners=[replace(results.winners[0], curve_points=())])])
    ratios = [trace for name, trace in traces(shown, SPEED_UP).items() if name != "winner" and "ideal" not in name]
    assert ratios
    for trace in ratios:
        assert trace["y"] == pytest.approx([(count / trace["x"][0]) ** 0.8 for count in trace["x"]], rel=0.02)


@pytest.mark.long
def test_a_merge_keeps_device_counts_and_questions_apart(visit, tmp_path):
    parameters, parts = {"batch_size": [64, 256, 1024], "devices": "all"}, []
    asked = [(gpus(8), {}), (gpus(1), {}), (gpus(1, "AMD Instinct MI300X"), {})]
    asked += [(gpus(1), {"require": "memory < 300"}), (gpus(1), {"minimize": "memory"})]
    for launcher, objective in asked:
        parts.append(tmp_path / f"part-{len(parts)}.db")
        run(tmp_path, launcher, parts[-1], parameters=parameters, objective=objective)
    merge(parts, tmp_path / "all.db")
    shown = visit(tmp_path / "all.db")
    rows = list(csv.DictReader(io.StringIO(shown.saved("Best settings per device model", "csv"))))
    assert len({(row["study"], row["hardware"]) for row in rows}) == 5
    assert "toy (maximize per second, memory < 300)" in [row["study"] for row in rows]
    drawn = traces(shown, "toy (maximize per second, no requirement): Throughput")
    for name, count in (("8 × NVIDIA H100", 8), ("1 × NVIDIA H100", 1), ("1 × AMD Instinct MI300X", 1)):
        assert drawn[name]["y"] == pytest.approx([throughput(size, count) for size in (64, 256, 1024)], rel=0.01)


@pytest.mark.long
def test_failures_name_the_conjunction_that_fails(visit, real):
    shown = visit([stored(real("merge"))])
    assert "block_size_x ≥ 256 and tile_size_x ≥ 4" in shown.card("Failures by cause").inner_text()
    assert has_no_empty_chart(shown)


@pytest.mark.long
def test_a_trial_that_ran_out_of_minutes_is_not_blamed_on_its_settings(visit, tmp_path):
    tables = {"problem": {"faults": {"3": "hang"}}, "parameters": {"x": [0, 1, 2, 3]}}
    study = write_study(tmp_path, "Bowl", search={"sampler": "grid", "minutes": 0.15}, **tables)
    start(tmp_path, "run", study, "--db", "toy.db", "--device", "cpu").communicate()
    (row,) = csv.DictReader(io.StringIO(visit(tmp_path / "toy.db").saved("Failures by cause", "csv")))
    assert (row["cause"], row["in common"]) == ("interrupted", "nothing: their settings were not the cause")
    assert "minutes were over" in row["commonest message"]


@pytest.mark.long
def test_the_quickstart_names_its_cores_and_has_a_whole_curve_through_its_winner(visit, real):
    results, shown = stored(real("quickstart")), visit(real("quickstart"))
    assert " of " + results.study.device in shown.page.locator(".context").inner_text()
    rows = list(csv.DictReader(io.StringIO(shown.saved("Throughput against batch size", "csv"))))
    held = [row for row in rows if not row["other_settings"]]
    best = results.winners[-1].parameters
    assert [int(row["batch_size"]) for row in held if "winner" in row["remark"]] == [best["batch_size"]]
    assert len(held) == len({row["batch_size"] for row in rows})
    assert {results.trials[int(row["trial"])].parameters["devices"] for row in held if row["trial"]} == {
        best["devices"]
    }
    assert has_no_empty_chart(shown)


@pytest.mark.long
def test_memory_strengths_show_failures_and_the_certificates_default(visit, real):
    results, shown = stored(real("strengths")), visit(real("strengths"))
    assert {"published: gross", "published: two-gross", "winner"} <= set(legend(shown, "Memory strengths: failures"))
    assert "failure rate" in shown.card("Memory strengths: failures").locator(".cbtitle").text_content()
    assert "trials" in traces(shown, "Memory strengths: mean iterations")
    certified, drawn = results.winners[-1].metrics, traces(shown, "Best so far")
    assert "default" not in drawn
    assert drawn["default, confirmed"]["y"][0] == pytest.approx(certified["default_failures"] / certified["shots"])
    assert has_no_empty_chart(shown)


@pytest.mark.long
def test_a_sweeps_curves_are_labelled_by_their_problems(visit, real):
    shown = visit(real("sweep"))
    assert has_no_empty_chart(shown)
    names = legend(shown, "Failure rate per round against noise")
    assert names == [f"rounds = {rounds}, {setting}" for rounds in (2, 3) for setting in ("tuned", "default")]
