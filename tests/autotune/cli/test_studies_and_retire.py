"""`autotune studies` and `retire`, and how a trial that has not ended reads."""

import shutil
from pathlib import Path

import pytest

import autotune
from autotune.store.claims import key_of
from autotune.store.reader import Reader
from autotune.store.writer import Store
from tests.autotune.store.examples import H100, day, fill, parameters, python, run_trial, study
from tests.autotune.studying import run_here, sweep_here

NOISIER = {"definition": {"problem": {"code": "gross", "noise": 0.005}}}


def states(cli):
    return [each["state"] for each in cli("studies", "--json")]


def test_a_trial_runs_while_its_controller_lives(cli):
    fill(None, created=day(4))
    code = """
from autotune.store.claims import key_of

owner = study(created=day(9), definition={"search": {"trials": 5}})
with Store(sys.argv[1]) as store, store.claim(key_of(owner.name, owner.identity), "it"):
    store.add_study(owner)
    run_trial(store, owner, 0)
    print(store.start_trial(owner.id, parameters(1), "random", day(9)))
    input()
"""
    with Reader() as reader, python(code, reader.database.location.path) as controller:
        controller.stdout.readline()
        assert [(t["state"], t["error"]) for t in cli("trials", "gross", "--json")][1] == ("running", None)
        assert states(cli) == ["finished", "running"]
        assert "1 of 5 trials" in cli("studies").out
    dead = cli("trials", "gross", "--json")[1]
    assert (dead["state"], dead["error"]) == ("failed", "interrupted: its controller was killed")
    assert states(cli) == ["finished", "stopped"]


def test_a_run_claims_its_study_under_the_key_that_readers_look_for(tmp_path, monkeypatch):
    keys, claim = [], Store.claim
    monkeypatch.setattr(Store, "claim", lambda store, key, label: keys.append(key) or claim(store, key, label))
    stored = run_here(tmp_path, "Bowl", parameters={"x": [0, 1]}).stored.study
    assert keys == [key_of(stored.name, stored.identity)]


def test_studies_are_listed_with_their_questions(cli):
    fill(None)
    fill(None, created=day(5), **NOISIER)
    fill(None, created=day(6))
    with Store() as store:
        store.add_study(broken := study("broken"))
        run_trial(store, broken, 0, state="failed", cause="error")
    assert states(cli) == ["failed", "superseded", "finished", "finished"]
    second = cli("studies", "gross", "--json")[1]
    assert (second["sibling"], second["trials"], second["device"]) == (2, 3, H100)
    assert second["problem"] == {"code": "gross", "noise": 0.005}
    assert "code=gross noise=0.005" in cli("studies").out


def test_a_retired_winner_leaves_lookups_and_its_predecessor_does_not_return(cli):
    fill(None, xs=[1])
    fill(None, xs=[2], created=day(5))
    fill(None, xs=[3], created=day(6), **NOISIER)
    shutil.copy("autotune.db", "fleet.db")
    assert "has no winner for --where noise=0.004" in cli("retire", "gross", "--where", "noise=0.004", status=2).err

    assert cli("retire", "gross", "--where", "noise=0.003").out.startswith("Retired gross --where noise=0.003 on 1 ×")
    assert autotune.best("gross", device=H100) == parameters(3)
    assert states(cli) == ["retired", "retired", "finished"]
    with Reader() as reader:
        assert [winner.parameters for winner in reader.winners()] == [parameters(x) for x in (1, 2, 3)]

    cli("merge", "fleet.db", "-o", "autotune.db")
    assert "retirements: 2" in cli("merge", "autotune.db", "-o", "fleet.db").out
    for db in ("autotune.db", "fleet.db"):
        assert autotune.best("gross", device=H100, db=db) == parameters(3)
    cli("retire", "gross")
    with pytest.raises(LookupError, match="only retired winners"):
        autotune.best("gross", device=H100)


def test_a_rerun_confirms_a_winner_in_place_of_a_retired_one(cli, tmp_path):
    run_here(tmp_path, "Bowl", parameters={"x": [0, 6]})
    cli("retire", "toy")
    assert run_here(tmp_path, "Bowl", parameters={"x": [0, 6]}).measured
    assert autotune.best("toy", device="cpu")["x"] == 6


def test_the_search_of_a_shared_sweep_retires_with_its_last_problem(cli, tmp_path):
    sweep_here(tmp_path, "Clockwork", sweep={"seconds": [[2, 1], [4, 1]]}, search={"shared": True})
    cli("retire", "toy", "--where", "seconds=[2, 1]")
    assert [each["study"] for each in cli("best", "--json")] == ["toy", "toy (shared)"]
    cli("retire", "toy")
    assert cli("best", "--json") == []


@pytest.mark.parametrize(
    ("pattern", "left"),
    [("old/*.stim", ["new/d3.stim"]), ("./new/**/d?.stim", ["old/d3.stim"]), ("**/*.stim", [])],
)
def test_a_file_with_a_pattern_retires_only_the_files_that_fit_it(cli, pattern, left):
    for circuit in ("old/d3.stim", "new/d3.stim"):
        fill(None, definition={"problem": {"circuit": circuit}})
    Path("gross.toml").write_text(f'workload = "relay"\nsweep = {{ circuit = "{pattern}" }}')
    cli("retire", "gross.toml")
    assert [each["source"]["definition"]["problem"]["circuit"] for each in cli("best", "--json")] == left
