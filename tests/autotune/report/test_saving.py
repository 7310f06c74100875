"""What the page's buttons save, and the same data from `autotune report --format charts`."""

import csv
import re
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

from autotune.report.blocks import Figure
from autotune.report.data_files import write_data
from autotune.report.page import contents_of
from tests.autotune.report import examples
from tests.autotune.report.real_runs import MODELS, results_of

SVG = "{http://www.w3.org/2000/svg}"


def read(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def values(rows):
    """JavaScript writes 1 and 1e-7 for Python's 1.0 and 1e-07."""
    return [[float(cell) if re.fullmatch(r"-?[\d.]+(e[-+]?\d+)?", cell) else cell for cell in row] for row in rows]


def drawn(svg, kind):
    return [node for node in ElementTree.fromstring(svg).iter() if kind in node.get("class", "").split()]


def legend(svg):
    return ["".join(node.itertext()) for node in drawn(svg, "legendtext")]


def zoom(shown, title, corner, opposite):
    """Drags between two places, given as shares of the plot from its top left, and gives the axes' new ranges."""
    area = shown.card(title).locator(".nsewdrag").first
    area.scroll_into_view_if_needed()
    box = area.bounding_box()
    for (x, y), button in ((corner, shown.page.mouse.down), (opposite, shown.page.mouse.up)):
        shown.page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"], steps=2)
        button()
    shown.page.wait_for_function("plot => !plot.layout.xaxis.autorange", arg=plot(shown, title).element_handle())
    return plot(shown, title).evaluate("""({layout}) => [layout.xaxis, layout.yaxis].map(
        ({range, type}) => range.map((end) => (type === "log" ? 10 ** end : end)))""")


def hide(shown, title, series):
    entry = shown.card(title).locator(".legend .traces").filter(has_text=series)
    entry.locator(".legendtoggle").click()
    shown.page.wait_for_function("entry => entry.style.opacity < 1", arg=entry.element_handle())


def plot(shown, title):
    return shown.card(title).locator(".plot")


@pytest.mark.long
def test_saved_files_have_the_zoom_the_hidden_series_the_filter_and_the_order(visit, real, tmp_path):
    results = results_of(real("pair"))[-1]
    times = {trial.number: trial.metrics["time_ms"] for trial in results.trials if trial.metrics}
    shown, chart = visit([results]), "Best so far"
    whole = shown.saved_rows(chart)
    files = {path.name: path for path in write_data([results], tmp_path / "data")}
    assert values(whole) == values(read(files[shown.file_names[0]]))

    (left, right), (low, high) = zoom(shown, chart, (0.2, 0.6), (0.7, 0.95))
    hide(shown, chart, "best so far")
    shown.page.emulate_media(color_scheme="dark")  # which draws the chart again
    shown.settle()
    inside = [[n, "complete", time] for n, time in times.items() if left <= n <= right and low <= time <= high]
    assert 2 < len(inside) < sum(left <= number <= right for number in times)
    assert values(shown.saved_rows(chart)) == [["trial", "state", "time_ms"], *inside]
    svg = shown.saved(chart, "svg")
    assert legend(svg) == ["complete"]
    assert sum(node.get("display") != "none" for node in drawn(svg, "point")) == len(inside)
    ticks = [float(label) for tick in drawn(svg, "xtick") for label in tick.itertext()]
    assert left <= min(ticks) < max(ticks) <= right

    table = shown.card("Every trial")
    table.get_by_role("button", name="time_ms").dblclick()
    for state in ("failed", "complete"):
        table.get_by_label("Filter state").fill(state)
        numbers = [int(row[0]) for row in shown.saved_rows("Every trial")[1:]]
    assert len(times) > 25, "more than a page"
    assert numbers == sorted(times, key=times.get, reverse=True)
    assert [name.removeprefix("kernel-amd-radeon-pro-w7800-") for name in shown.file_names] == [
        "best-so-far.csv",
        "best-so-far.zoomed.csv",
        "best-so-far.zoomed.svg",
        "every-trial.filtered.csv",
        "every-trial.filtered-2.csv",
    ]


@pytest.mark.long
def test_a_sweeps_figure_is_saved_without_its_hidden_curve_and_within_its_zoom(visit, real):
    shown, chart = visit(real("sweep")), "Failure rate per round against noise"
    header, *whole = shown.saved_rows(chart)
    hide(shown, chart, "rounds = 2, default")
    zoom(shown, chart, (0.3, 0.5), (0.99, 0.5))
    setting, rounds, noise = map(header.index, ("setting", "rounds", "noise"))
    kept = [row for row in whole if (row[rounds], row[setting]) != ("2", "default") and row[noise] != "0.003"]
    assert shown.saved_rows(chart) == [header, *kept] and len(kept) == 6
    assert legend(shown.saved(chart, "svg")) == ["rounds = 2, tuned", "rounds = 3, tuned", "rounds = 3, default"]


@pytest.mark.long
def test_a_curve_of_several_models_is_saved_without_the_hidden_one(visit):
    shown = visit([examples.batches(), examples.batches("Model B", 2500, 256)])
    chart = "Throughput against batch size"
    header, *whole = shown.saved_rows(chart)
    hide(shown, chart, re.compile("^Model B$"))
    value = header.index("value")
    assert [row for row in shown.saved_rows(chart)[1:] if row[value]] == [
        row for row in whole if row[value] and row[0] == "Model A"
    ]


@pytest.mark.parametrize(
    "source",
    ["examples", *(pytest.param(name, marks=pytest.mark.long) for name in ("quickstart", "strengths", "sweep"))],
)
def test_every_row_of_a_figure_lies_on_a_point_that_it_draws(real, source):
    made_up = [examples.batches(), examples.batches("Model B"), examples.scaling(), examples.stages()]
    studies = (
        [*made_up, *examples.noise_sweep(), examples.markup()] if source == "examples" else results_of(real(source))
    )
    figures = [block for block in contents_of(studies).data.values() if isinstance(block, Figure)]
    assert figures
    for figure in figures:
        points = [(t["series"], x, y) for t in figure.traces for x, y in zip(t["x"], t["y"], strict=True)]
        for row in figure.rows:
            assert getattr(row, "places", None), (figure.title, row)
            series, x, y, _ = row.places[0]
            assert any(p[0] == series and x in (None, p[1]) and y in (None, p[2]) for p in points), (figure.title, row)


@pytest.mark.long
def test_the_command_writes_each_charts_data_and_replaces_only_its_own_files(cli, real):
    command = "report", "--db", real("pair"), "--format", "charts"
    files = list(map(Path, cli(*command).out.splitlines()))
    assert sorted(files) == sorted(Path("report-data").glob("*.csv"))
    for results in results_of(real("pair")):
        model = results.study.device.lower().replace(" ", "-")
        (file,) = (file for file in files if file.name.endswith(f"{model}-best-so-far.csv"))
        assert [float(row[2]) for row in read(file)[1:]] == [t.metrics["time_ms"] for t in results.trials if t.metrics]
    header, *rows = read(Path("report-data/kernel-overview-best-settings-per-device-model.csv"))
    assert sorted(row[header.index("hardware")] for row in rows) == sorted(MODELS[-2:])

    Path("report-data/notes.csv").write_text("mine")
    cli(*command)
    files[0].unlink()
    files[-1].write_text("edited")
    assert f"{files[-1]}: it is a file that autotune did not write" in cli(*command, status=2).err
    assert (files[-1].read_text(), Path("report-data/notes.csv").read_text()) == ("edited", "mine")
    assert not files[0].exists()
    assert "not a folder" in cli(*command, "-o", "report-data/notes.csv", status=2).err


def test_data_files_follow_a_running_study_and_leave_links_alone(tmp_path):
    whole = examples.batches()
    write_data([replace(whole, trials=whole.trials[:3], winners=[])], tmp_path)
    (trials,) = (path for path in write_data([whole], tmp_path) if "every-trial" in path.name)
    assert len(read(trials)) == 1 + len(whole.trials)
    trials.unlink()
    trials.symlink_to("nowhere")
    with pytest.raises(FileExistsError):
        write_data([whole], tmp_path)
    assert not (tmp_path / "nowhere").exists()


def test_users_text_stays_text_in_data_files_and_their_names(tmp_path):
    script, link, formula, comment = examples.MARKUP
    names = ["../up", "-rf", "Up", "up", "up-2", "量" * 200, "量" * 201, "$(…)"]
    studies = [examples.batches() for _ in names]
    studies = [replace(each, study=replace(each.study, id=n, name=n)) for each, n in zip(studies, names, strict=True)]
    studies.append(examples.markup())
    files = write_data(studies, tmp_path / "data")
    assert sorted(files) == sorted(tmp_path.rglob("*.csv"))
    assert all(re.fullmatch(r"\w[\w-]*\.csv", file.name) and file.name.islower() for file in files)
    trials = [file for file in files if "every-trial" in file.name]
    assert len(trials) == len(studies)
    header, *rows = read(next(file for file in trials if "script" in file.name))
    assert header[2:4] == [link, f"'{formula}"]
    assert [row[2:4] for row in rows[:2]] == [["-1.5", script], ["-0.5", link]]
    assert [row[3] for row in rows[2:]] == [f"'{formula}", comment, "'-1+2"]
