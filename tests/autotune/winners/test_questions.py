"""A winner is served only for its own question and hardware, in Python, on the command line and in a report."""

import html
import re
import shlex
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tomli_w

import autotune
from autotune.controller.run import run_study
from autotune.report.overview import overview
from autotune.report.view import views_of
from autotune.store.reader import Reader
from autotune.study.definition import define, read_study
from autotune.winners.promotion import reigning
from tests.autotune.store.examples import H100, ROOT, day, fill, parameters
from tests.autotune.studying import NO_WORKERS

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

BOWL = {"workload": "tests.autotune.toys:Bowl", "parameters": {"x": [0, 5], "y": [0, 2]}}


@pytest.fixture(autouse=True)
def study_file(folder):
    Path("toy.toml").write_text(tomli_w.dumps(BOWL))


def run(changes=None, file="toy.toml"):
    """As `autotune run FILE --set …`. It gives the winner's parameters."""
    result = run_study(read_study(Path(file), changes or {}), None, NO_WORKERS)
    return result.winner.parameters


@pytest.mark.parametrize(
    ("changes", "where"),
    [
        ({"x": 1}, {"x": 1}),
        ({"devices": 1, "x": [0, 1]}, {"devices": 1}),
        ({"problem.noise": 0.01, "x": [0, 1]}, {"noise": 1e-2}),
        ({"problem.faults.5": "infeasible"}, {"faults": {"5": "infeasible"}}),
        ({"objective.maximize": "memory"}, {"objective": "memory"}),
        ({"objective.maximize": "cost"}, {"objective.direction": "maximize"}),
        ({"objective.require": "memory > 6"}, {"require": "memory>6"}),
    ],
)
def test_another_question_supersedes_nothing(cli, changes, where):
    real, other = run(), run(changes)
    assert real == {"x": 5, "y": 2, "devices": 1} != other
    assert autotune.best("toy.toml") == real
    assert autotune.best("toy", where=where) == other

    with pytest.raises(LookupError, match="2 different questions") as ambiguous:
        autotune.best("toy")
    calls = re.findall(r"where=\{.*?\}", str(ambiguous.value))
    assert [eval(f"autotune.best('toy', {call})") for call in calls] == [real, other]
    options = cli("best", "toy", "--format", "toml", status=2).err.rpartition("with: ")[2].split("; ")
    found = [cli("best", "toy", "--json", *shlex.split(each)) for each in options]
    assert [[row["parameters"] for row in rows] for rows in found] == [[real], [other]]
    assert [row["parameters"] for row in cli("best", "toy.toml", "--json")] == [real]
    assert [autotune.best("toy", where=row["where"]) for row in cli("best", "--json")] == [real, other]


def test_a_run_that_adds_a_question_says_how_to_look_each_up(cli):
    real = cli("run", "toy.toml", "--json")["best"]["parameters"]
    calls = re.findall(r"autotune\.best\(.*?\)", cli("run", "toy.toml", "--set", "x=1").err)
    assert [eval(call) for call in calls] == [real | {"x": 1}, real]


def test_a_study_file_never_gets_the_winner_of_a_trial_run():
    run({"x": 1})
    with pytest.raises(LookupError, match=r"no winner for the question of toy\.toml.*where=\{'x': 1\}"):
        autotune.best("toy.toml")


def test_new_ranges_and_effort_ask_the_same_question_again():
    run()
    wider = run({"x": [0, 6], "search.trials": 9})
    assert wider["x"] == 6
    assert autotune.best("toy") == autotune.best("toy.toml") == wider
    for x, shots in enumerate([64, 4096]):
        fill(None, xs=[x], definition={"problem": {"shots": shots}}, effort_keys=["shots"], created=day(x + 1))
    assert autotune.best("gross", device=H100) == parameters(1)


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"nosie": 0.003}, "did you mean 'noise'"),
        ({"noise": 0.004}, r"no winner for where=\{'noise': 0.004\}.*where=\{'noise': 0.003\}"),
        ({"noise": "0.003"}, "no winner for"),
        ({"shots": 64}, "only sets how much is measured"),
        ({"batch_size": 64}, "was searched and not pinned"),
    ],
)
def test_a_where_that_fits_nothing_is_never_ignored(where, message):
    fill(None, effort_keys=["shots"])
    with pytest.raises(LookupError, match=message):
        autotune.best("gross", where=where, device=H100)


def test_a_question_on_another_model_leaves_this_model_unambiguous():
    fill(None, xs=[1])
    fill(None, xs=[2], device="NVIDIA L4", definition={"problem": {"noise": 0.1}})
    assert autotune.best("gross", device=H100) == parameters(1)
    with pytest.raises(LookupError, match="2 different questions"):
        autotune.best("gross", device="NVIDIA H200", nearest=True)


def test_each_device_count_keeps_its_winner(cli):
    records = {count: fill(None, xs=[count], device_count=count, created=day(9 - count)) for count in (4, 1)}
    with pytest.raises(LookupError, match=r"several numbers of .*: 1, 4; .*devices="):
        autotune.best("gross", device=H100)
    for count, tuned_on in {1: 1, 2: 1, 4: 4, 8: 4}.items():
        assert autotune.best("gross", device=H100, devices=count) == parameters(tuned_on)
        assert [row["parameters"] for row in cli("best", "--devices", count, "--json")] == [parameters(tuned_on)]
    assert [row["device_count"] for row in cli("best", "--json")] == [1, 4]
    with Reader() as reader:
        assert [reigning(reader, record).study_id for record in records.values()] == [r.id for r in records.values()]
    with pytest.raises(autotune.BadInput, match="whole number"):
        autotune.best("gross", devices=0)


def test_the_reigning_winner_is_the_newest_of_the_same_question():
    first = fill(None, xs=[1], created=day(1))
    fill(None, xs=[2], created=day(2), problem_hash="edited")
    fill(None, xs=[3], created=day(3), definition={"problem": {"noise": 0.1}})
    fill(None, xs=[4], created=day(4), device="NVIDIA L4")
    with Reader() as reader:
        assert reigning(reader, first).parameters == parameters(2)
        assert reigning(reader, replace(first, id="new", objectives={"failures": "minimize"})) is None


def cards(page):
    """The code of each "Apply it" in a report."""
    found = re.findall(r"<h3>Apply it</h3>.*?<pre>(.*?)</pre>", Path(page).read_text(), re.DOTALL)
    return list(map(html.unescape, found))


def applied(code):
    names = {}
    exec(code, names)
    return names["parameters"]


def test_the_code_on_each_card_gives_that_cards_winner(cli, monkeypatch):
    snippet = {"snippet": "parameters = {best}"}
    awkward = 'it\'s "{best}" \\ <b>'
    fill("a b.db", awkward, xs=[0], created=day(1), **snippet)
    fill("a b.db", awkward, xs=[1], created=day(2), **snippet)
    fill("a b.db", awkward, xs=[2], created=day(3), device_count=4, **snippet)
    fill("a b.db", awkward, xs=[3], created=day(4), device="NVIDIA L4", **snippet)
    fill("a b.db", awkward, xs=[4], created=day(5), definition={"problem": {"code": awkward}}, **snippet)
    cli("report", "--db", "a b.db")
    codes = cards("report.html")
    monkeypatch.chdir(ROOT)
    assert sorted((applied(code) for code in codes), key=str) == sorted(map(parameters, range(5)), key=str)
    assert [applied(code) for code in codes if "superseded" in code] == [parameters(0)]
    assert [applied(code) for code in codes if "device='NVIDIA L4'" in code] == [parameters(3)]


@pytest.mark.parametrize("db", ["autotune.db", ":memory:"])
def test_the_code_in_a_runs_report_gives_that_runs_winner(cli, db):
    run()
    winner = cli("run", "toy.toml", "--set", "x=1", "--db", db, "--json")["best"]["parameters"]
    assert list(map(applied, cards("toy.report.html"))) == [winner]


def test_a_database_of_format_1_gets_its_questions_from_what_it_holds(cli, released):
    before = Path("autotune.db").read_bytes()
    with Reader() as reader:
        _, noisier, smoke, fewer_shots = reader.winners("memory")
    with pytest.raises(LookupError, match="3 different questions"):
        autotune.best("memory", device=released)
    with warnings.catch_warnings(action="ignore"):  # of a later kernel version
        assert autotune.best("memory.toml", device=released) == fewer_shots.parameters
        assert autotune.best("memory", where={"legs": 0}, device=released) == smoke.parameters
        assert autotune.best("memory", where={"noise": 0.02}, device=released) == noisier.parameters
        cli("report", "memory")
        newest = [winner.parameters for winner in (fewer_shots, smoke, noisier)]
        assert list(map(applied, cards("report.html")))[:3] == newest
    assert Path("autotune.db").read_bytes() == before


def test_a_study_file_shows_its_own_trials_and_opens_its_own_card(cli):
    real, other = run(), run({"x": 1})
    assert {trial["parameters"]["x"] for trial in cli("trials", "toy.toml", "--json")} == {0, 5}
    cli("report", "toy.toml")
    assert list(map(applied, cards("report.html"))) == [real, other]
    assert "<b>toy (x = 1)</b>" in Path("report.html").read_text()


def test_a_trial_run_stands_for_its_question_alone_in_an_overview():
    for number, (noise, pins) in enumerate([(0.1, {}), (0.2, {}), (0.2, {"legs": 0})]):
        tables = {"problem": {"noise": noise}, "parameters": pins}
        fill(None, xs=[number], created=day(number + 1), definition=tables, problem_hash=str(noise))
    fill(None, device="NVIDIA L4", definition={"problem": {"noise": 0.1}}, problem_hash="0.1")
    with Reader() as reader:
        studies, models = overview(views_of([reader.results(study.id) for study in reader.studies()]))
    table = models.blocks[0]
    place = table.columns.index("shots_per_second")
    rates = {row[0]: row[place] for row in table.rows if "L4" not in row[1]}
    assert rates == {"gross (noise = 0.1)": 100, "gross (noise = 0.2)": 101, "gross (noise = 0.2, legs = 0)": 102}
    assert [row[-2:] for row in studies.blocks[-1].rows] == [[0.1, 100], [0.2, 101]]


def run_on(problem, xs=(0, 5)):
    tables = BOWL | {"problem": problem, "parameters": {"x": list(xs)}}
    return run_study(define(tables, {}, "toy", "toy", Path.cwd()), None, NO_WORKERS)


def test_arrays_and_numpys_numbers_in_a_problem_tell_its_questions_apart():
    weights = np.zeros(5000)
    changed = np.where(np.arange(5000) == 2500, 1.0, 0.0)
    run_on({"weights": weights, "size": np.int64(4)}, [0, 5])
    run_on({"weights": changed, "size": np.int64(5)}, [0, 4])
    assert autotune.best("toy", where={"size": 4}) == autotune.best("toy", where={"weights": weights})
    assert [autotune.best("toy", where={"weights": each})["x"] for each in (weights, changed)] == [5, 4]


def test_a_problem_of_python_objects_resumes_and_new_code_in_it_asks_the_same_question():
    def problem(weight):
        return {"edges": {(0, 1): 2.0, "rest": 1}, "lock": object(), "weight": weight}

    first, again = (run_on(problem(lambda x: x)) for _ in range(2))
    edited = run_on(problem(lambda x: 2 * x))
    assert first.stored.study.id == again.stored.study.id != edited.stored.study.id
    assert autotune.best("toy") == edited.winner.parameters


def test_trials_names_the_software_in_which_siblings_differ(cli, monkeypatch):
    hardware = NO_WORKERS.hardware()
    for driver, numpy in ("550.1", "2.0"), ("560.2", "2.1"):
        devices = tuple(replace(each, driver=driver) for each in hardware.devices)
        monkeypatch.setattr(NO_WORKERS, "_hardware", replace(hardware, devices=devices, versions={"numpy": numpy}))
        run()
    assert "(differs in the driver 550.1, numpy 2.0)" in cli("trials", "toy").err
