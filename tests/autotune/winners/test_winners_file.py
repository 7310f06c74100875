"""The winners file gives what its database gives."""

import json
import math
import os
import subprocess
import sys
from pathlib import Path

import pytest

import autotune
from autotune.winners import where, winners_file
from autotune.winners.hardware import Target
from autotune.winners.tuned import with_tuned
from tests.autotune.store.examples import H100, day, fill, parameters
from workloads.errors import BadInput


@pytest.fixture
def exported(cli):
    for x, noise in enumerate([0.001, 0.003], 1):
        fill(None, xs=[x], definition={"problem": {"code": "gross", "noise": noise}})
    fill(None, "other", xs=[4], device_count=8)
    Path("winners.json").write_text(cli("best", "--format", "json").out)
    return Path("winners.json")


def look_up(db="winners.json", **options):
    return autotune.best("gross", where={"noise": 0.003}, db=db, device=H100, **options)


def test_every_listing_is_the_databases(cli, exported):
    for form in ("table", "json", "csv", "toml"):
        assert cli("best", "--format", form, "--db", exported).out == cli("best", "--format", form).out
    assert json.loads(exported.read_text())[0]["evidence"]["speedup"] == [1.5, 1.4, 1.6]
    assert look_up() == parameters(2)
    with pytest.raises(LookupError, match="2 different questions"):
        autotune.best("gross", db=exported, device=H100)
    with pytest.raises(LookupError, match=r"no study named 'gros'.*gross"):
        autotune.best("gros", db=exported)


def test_a_lookup_loads_no_database_library(exported):
    code = f"import autotune, sys; autotune.best('other', db='winners.json', device={H100!r}); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"sqlite3", "sqlalchemy", "psycopg", "optuna", "numpy"} & set(loaded)


def test_a_released_database_exports_its_questions_and_no_secret(cli, released):
    Path("winners.json").write_text(cli("best", "--format", "json").out)
    assert "5ecret" not in Path("winners.json").read_text()
    for study in ("memory.toml", "job.toml"):
        assert autotune.best(study, db="winners.json", device=released) == autotune.best(study, device=released)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_windows_saved_reads_the_same(exported, encoding):
    Path("Saved.JSON").write_text(exported.read_text(), encoding=encoding, newline="\r\n")
    assert look_up("Saved.JSON") == parameters(2)


def test_an_infinite_limit_keeps_its_own_winner(cli):
    fill(None, xs=[1], definition={"problem": {"code": "gross", "cutoff": math.inf}})
    fill(None, xs=[2], definition={"problem": {"code": "gross"}})
    Path("winners.json").write_text(cli("best", "--format", "json").out)
    for cutoff, x in (math.inf, 1), (None, 2):
        assert autotune.best("gross", where={"cutoff": cutoff}, db="winners.json", device=H100) == parameters(x)


def test_of_two_entries_for_a_question_the_later_confirmed_wins(exported):
    entries = json.loads(exported.read_text())
    newer = entries[1] | {"parameters": parameters(6), "evidence": entries[1]["evidence"] | {"confirmed": day(20)}}
    exported.write_text(json.dumps([newer, *entries]))
    assert look_up() == parameters(6)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: "", "not valid JSON"),
        (lambda text: text.replace("{", "<<<<<<< HEAD\n{", 1), "not valid JSON.*line 2"),
        (lambda text: "[" * 10**5, "not valid JSON"),
        (lambda text: '{"best": 1}', "is no winners file"),
        (lambda text: text.replace('"source"', '"x"'), "entry 1 .*lacks an object under .source"),
        (lambda text: text.replace('"device_count": 1', '"device_count": "1"'), "whole number under .device_count"),
        (lambda text: text.replace('"parameters": {', '"parameters": {"x": null, "y": [],'), "other than numbers"),
        (lambda text: text.replace('"rounds": null', '"rounds": "six"'), "whole number under .rounds"),
        (lambda text: text.replace('"file_format": 1', '"file_format": 2'), "newer format 2"),
    ],
)
def test_a_damaged_file_is_refused_with_the_cause(exported, damage, cause):
    exported.write_text(damage(exported.read_text()))
    with pytest.raises(BadInput, match=cause):
        look_up()


def test_the_listing_of_many_questions_takes_a_look_at_each_and_not_at_every_pair(cli, exported, monkeypatch):
    text = json.dumps(json.loads(exported.read_text())[0])
    exported.write_text(f"[{','.join(text.replace('0.001', str(number / 1000)) for number in range(1, 51))}]")
    looks, agrees = [], where._agrees
    monkeypatch.setattr(where, "_agrees", lambda entry, terms: looks.append(entry) or agrees(entry, terms))
    listed = cli("best", "--db", exported, "--json")
    assert [each["where"] for each in listed] == [{"noise": number / 1000} for number in range(1, 51)]
    assert len(looks) <= 50


def test_only_lookups_take_it_and_a_database_may_have_its_name(cli, exported):
    before = exported.read_bytes()
    assert "A winners file serves only" in cli("merge", "autotune.db", "-o", exported, status=2).err
    assert "write the file again" in cli("retire", "other", "--db", exported, status=2).err
    assert exported.read_bytes() == before
    cli("merge", "autotune.db", "-o", "results.json")
    assert look_up("results.json") == parameters(2)


def test_repeated_calls_read_their_winner_once_and_again_after_a_change(exported, monkeypatch):
    reads, read = [], winners_file.read_entries
    monkeypatch.setattr(winners_file, "read_entries", lambda location: reads.append(1) or read(location))
    monkeypatch.setattr(Target, "of", lambda *_: Target(H100))
    call = with_tuned(lambda **keywords: keywords["batch_size"], "relay", lambda: "")
    os.utime(exported, (1, 1))
    assert [call(tuned="other", db=exported) for _ in range(3)] == [1024] * 3
    assert len(reads) == 1
    exported.write_text(exported.read_text().replace('"batch_size": 1024', '"batch_size": 2048'))
    assert call(tuned="other", db=exported) == 2048
    os.utime(exported, (2, 2))
    assert call(tuned="other", db=exported) == 2048
