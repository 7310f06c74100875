"""`autotune best`, `trials` and `merge`."""

import csv
import io
import json
import tomllib

import pytest
import typer

from autotune.cli.best import best
from autotune.cli.merge import merge
from autotune.cli.trials import trials
from autotune.store.writer import Store
from tests.autotune.store.examples import H100, contents, day, fill, parameters, run_trial, study
from tests.postgres import PASSWORD
from workloads.errors import BadInput
from workloads.relay.interop.keywords import DIALECTS, keywords_for

MI300X = "AMD Instinct MI300X"
NOISIER = {"problem_hash": "ffee0011aabb", "definition": {"problem": {"code": "gross", "noise": 0.005}}}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command in a folder of its own, and gives what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("AUTOTUNE_DB", raising=False)
    app = typer.Typer()
    for command in (best, merge, trials):
        app.command()(command)

    def run(*words):
        app(list(words), standalone_mode=False)
        return capsys.readouterr()

    return run


@pytest.fixture
def several(run):
    fill(None, xs=[1], created=day(5))
    fill(None, xs=[0, 2], created=day(6))
    fill(None, xs=[3], created=day(7), device=MI300X, identity={"device": MI300X})
    fill(None, xs=[4], created=day(8), **NOISIER)
    fill(None, "amplitude", xs=[5], workload="Mine")


def table(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


def test_best_lists_the_newest_winner_per_name_problem_and_model(run, several):
    expected = [("amplitude", H100, 5), ("gross", MI300X, 3), ("gross", H100, 2), ("gross", H100, 4)]
    found = json.loads(run("best", "--json").out)
    assert [(e["study"], e["device"], e["parameters"], e["metrics"]) for e in found] == [
        (name, device, parameters(x), {"shots_per_second": 100 + x}) for name, device, x in expected
    ]
    rows = table(run("best", "--format", "CSV").out)
    assert [(r["study"], r["device"], float(r["gamma_low"])) for r in rows] == [
        (name, device, parameters(x)["gamma_low"]) for name, device, x in expected
    ]
    lines = run("best", "gross.toml").out.splitlines()
    assert len(lines) == 4
    parts = ("--where noise=0.005", "code=gross noise=0.005", H100, "shots_per_second 104/s", "batch_size=1024")
    assert all(part in lines[3] for part in parts) and "ffee0011" not in lines[3]


def test_toml_is_plain_lines_for_one_winner_and_a_table_each_for_several(run, several):
    assert tomllib.loads(run("best", "gross", "--format", "toml", "--device-model", MI300X).out) == parameters(3)
    assert tomllib.loads(run("best", "--format", "toml").out) == {
        "amplitude": {H100: parameters(5)},
        "gross": {
            MI300X: {"--where noise=0.003": parameters(3)},
            H100: {"--where noise=0.003": parameters(2), "--where noise=0.005": parameters(4)},
        },
    }


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_dialect_is_the_keyword_arguments_of_one_relay_winner(run, several, dialect):
    words = ("best", "gross", "--format", dialect, "--problem", "ffee")
    assert eval(f"dict(\n{run(*words).out})") == keywords_for(dialect, parameters(4))
    assert json.loads(run(*words, "--json").out) == json.loads(json.dumps(keywords_for(dialect, parameters(4))))
    with pytest.raises(BadInput, match=r"2 different questions.*--where noise=0\.003; --where noise=0\.005"):
        run("best", "gross", "--format", dialect)
    with pytest.raises(BadInput, match=f"takes one winner; pick .*on 1 × {MI300X}; .*on 1 × {H100}"):
        run("best", "gross", "--format", dialect, "--where", "noise=0.003")
    with pytest.raises(BadInput, match="is for the relay workload, not Mine"):
        run("best", "amplitude", "--format", dialect)


def test_the_nearest_comes_on_request_and_is_marked_in_every_format(run, several):
    words = ("best", "amplitude", "--device-model", "NVIDIA H200")
    with pytest.raises(BadInput, match=f"only for '{H100}'.*--nearest"):
        run(*words)
    for form in ("table", "json", "csv", "toml"):
        out, err = run(*words, "--nearest", "--format", form)
        assert all(part in out for part in ("nearest", "NVIDIA H200", H100))
        assert f"the nearest is for '{H100}'" in err


def test_with_no_winner_a_list_is_empty_and_settings_are_refused(run):
    with Store() as store:
        store.add_study(study())
    out, err = run("best", "--json")
    assert json.loads(out) == json.loads(run("trials", "gross", "--json").out) == []
    assert "no confirmed winner" in err
    with pytest.raises(BadInput, match="no confirmed winner"):
        run("best", "gross", "--format", "toml")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["best", "gros"], "did you mean 'gross'"),
        (["best", "--db", "autotune.bd"], r"did you mean 'autotune\.db'"),
        (["best", "--problem", "77"], r"use one of: a1b2c3d4 \(code=gross noise=0.003\), ffee0011 \(.*=0.005\)"),
        (["best", "--json", "--format", "csv"], "exclude each other"),
        (["trials", "gross", "--device-model", "NVIDIA L4"], f"only on '{MI300X}', '{H100}'"),
        (["trials", "gross", "--sibling", "5"], "use one of: 1, 2, 3, 4"),
    ],
)
def test_a_wrong_choice_is_answered_with_the_right_ones(run, several, words, message):
    with pytest.raises(BadInput, match=message):
        run(*words)


def test_trials_shows_the_newest_sibling_and_names_the_others(run, several):
    def shown(*words):
        out, err = run("trials", "gross", "--json", *words)
        return [trial["parameters"] for trial in json.loads(out)], err

    found, err = shown()
    assert found == [parameters(4)]
    assert "newest of 4" in err
    assert f"3: {MI300X}, started 2026-01-07 12:00 UTC (differs in device)" in err
    assert shown("--device-model", MI300X.lower()) == ([parameters(3)], "")
    assert shown("--sibling", "2") == ([parameters(0), parameters(2)], "")


def test_users_text_stays_text(run):
    name, error = "[bold]=SUM(A1)[/x]\nlegs = 0", '=1+1, "[/red]"\n\x1b[2J'
    owner = fill(None, name, xs=[1])
    with Store() as store:
        run_trial(store, owner, 2, state="failed", metrics={"seconds": float("nan")}, error=error)
    assert json.loads(run("trials", name, "--json").out)[1] == {
        "number": 1,
        "state": "failed",
        "parameters": parameters(2),
        "metrics": {"seconds": None},
        "error": error,
    }
    assert table(run("trials", name, "--format", "csv").out)[1]["error"] == f"'{error}"
    header, _, failed = run("trials", name).out.splitlines()
    assert header.split() == ["number", "state", "batch_size", "gamma_low", "shots_per_second", "remark"]
    assert failed.endswith(r'=1+1, "[/red]" \x1b[2J')
    assert r"[bold]=SUM(A1)[/x]\nlegs = 0" in run("best").out
    assert tomllib.loads(run("best", "--format", "toml").out) == parameters(1)


def test_merge_says_what_it_added_and_hides_the_password(run, postgres):
    fill("a.db")
    fill("b b.db", device=MI300X)
    server = postgres.new_database()
    first, second = (run("merge", "a.db", "b b.db", "-o", server).out for _ in range(2))
    assert "studies: 2, trials: 6, samples: 6, winners: 2" in first
    assert "already has everything" in second
    assert PASSWORD[:4] not in first + second
    assert contents(server) == contents("a.db") | contents("b b.db")
