"""The values in a command's `env` reach neither a database nor a report."""

import html
import json
import re
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import autotune
from autotune.controller.run import run_study
from autotune.records import Finalist
from autotune.store.writer import Store
from autotune.study.definition import read_study
from tests.autotune.store.examples import study, winner
from tests.autotune.studying import NO_WORKERS
from tests.autotune.winners.conftest import JOB
from workloads.command.secrets import SHORTEST_PART, scrub

TOKEN = "tok-5ecret-0123456789"


def leaks(*files):
    return [file for file in files if TOKEN[4:10].encode() in Path(file).read_bytes()]


def test_a_value_that_the_program_prints_is_neither_stored_nor_shown(cli):
    Path("job.toml").write_text(JOB)
    result = cli("run", "job.toml", "--json")
    assert [trial["error"][-22:] for trial in result["trials"] if trial["error"]] == ["refused <hidden TOKEN>"]
    assert leaks(*Path().iterdir()) == [Path("job.toml")]
    assert autotune.best("job.toml") == autotune.best("job", where={"env": {"TOKEN": TOKEN}}) == {"n": 1}

    shown = re.search(r"<h3>Study file</h3>.*?<pre>(.*?)</pre>", Path("job.report.html").read_text(), re.DOTALL)[1]
    env = tomllib.loads(html.unescape(shown))["problem"]["env"]
    assert env["N"] == "{n}" and re.fullmatch(r"<hidden \w{12}>", env["TOKEN"])
    Path("copied.toml").write_text(html.unescape(shown))
    for command in ("run", "measure"):
        assert "hides the value of TOKEN" in cli(command, "copied.toml", status=2).err


def test_an_old_database_is_reported_and_merged_without_them(cli, released):
    assert leaks("autotune.db")
    cli("report")
    cli("merge", "autotune.db", "-o", "clean.db")
    assert not leaks("report.html", "clean.db")
    assert "refused <hidden TOKEN>" in str(cli("trials", "job", "--json"))
    assert autotune.best("job.toml", device=released) == autotune.best("job.toml", db="clean.db", device=released)


def test_a_released_study_with_a_secret_resumes(released, monkeypatch):
    hardware = NO_WORKERS.hardware()
    same = tuple(replace(hardware.device, model=released, index=index) for index in range(2))
    monkeypatch.setattr(NO_WORKERS, "_hardware", replace(hardware, devices=same))
    with Store() as store:
        (earlier,) = store.studies("job")
    result = run_study(read_study(Path("job.toml"), {}), None, NO_WORKERS)
    assert (result.stored.study.id, len(result.stored.trials)) == (earlier.id, 3)


@pytest.mark.parametrize(
    ("command", "script"),
    [("run", "echo $TOKEN; echo no $TOKEN >&2; exit 1"), ("run", 'echo "{$TOKEN"'), ("measure", "echo $TOKEN; exit 1")],
)
def test_a_value_that_a_failing_program_prints_does_not_reach_the_terminal(cli, command, script):
    Path("job.toml").write_text(JOB)
    words = json.dumps(["sh", "-c", script])
    shown = cli(command, "job.toml", "--set", "n=1", "--set", f"problem.command={words}", status=1).err
    assert "<hidden TOKEN>" in shown and TOKEN[4:10] not in shown


@pytest.mark.parametrize("env", [f"TOKEN={TOKEN}", [f"TOKEN={TOKEN}"], {"TOKEN": [TOKEN]}])
def test_a_faulty_env_is_refused_without_its_values(env):
    with pytest.raises(autotune.BadInput, match=r"\[problem\] env") as refusal:
        autotune.tune({"workload": "command", "problem": {"command": ["true"], "env": env}})
    assert TOKEN not in str(refusal.value)


def test_a_finalists_error_that_was_stored_in_the_clear_is_scrubbed_too():
    owner = study(workload="command", definition={"problem": {"env": {"TOKEN": TOKEN}}})
    with Store() as store:
        store.add_study(owner)
        store.add_winner(winner(owner, finalists=[Finalist({}, {}, "failed", error=f"no {TOKEN}")]))
        assert store.results(owner.id).winners[0].finalists[0].error == "no <hidden TOKEN>"


@given(st.integers(0, 120), st.integers(0, 120))
def test_output_that_was_cut_inside_a_secret_keeps_only_a_few_of_its_characters(start, length):
    key = "-----BEGIN KEY-----\nq83vEjRWeJCrze8SNFZ4\n"
    text = f"token {TOKEN}, then\n{key}and {TOKEN} again"[start : start + length]
    kept = scrub(text, {"env": {"TOKEN": TOKEN, "KEY": key, "THREADS": 4}})
    parts = [line[i : i + SHORTEST_PART] for line in (TOKEN, *key.split("\n")) for i in range(len(line) - 7)]
    cut_at_both_ends = any(text in secret for secret in (TOKEN, key))  # no output is cut so short
    assert cut_at_both_ends or not any(part in kept for part in parts)
