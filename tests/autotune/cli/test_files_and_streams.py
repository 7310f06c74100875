"""A command replaces no file of the user's, and loses nothing when its output cannot be written."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.autotune.store.examples import fill
from tests.autotune.studying import AUTOTUNE, write_study


def test_a_run_leaves_other_files_alone_and_replaces_its_own_report(cli, tmp_path):
    study = write_study(tmp_path, "Bowl", parameters={"x": [0, 6]})
    Path("toy.report.html").write_text("<!doctype html><title>My notes on the autotune report</title>")
    Path("toy.report-2.html").symlink_to("toy.toml")
    Path("toy.report-3.html").symlink_to("nowhere")
    before = {name: Path(name).read_bytes() for name in ("toy.report.html", "toy.toml")}
    for _ in range(2):
        printed = cli("run", study)
        assert printed.err.splitlines()[0].endswith(f"it goes to {tmp_path / 'toy.report-4.html'}")
        assert printed.out.endswith(f"Report: {tmp_path / 'toy.report-4.html'}\n")
    assert {name: Path(name).read_bytes() for name in before} == before
    assert not Path("nowhere").exists()


def test_a_report_replaces_another_programs_page_only_where_it_is_named(cli):
    fill(None)
    Path("report.html").write_text("<!doctype html><title>Tests</title>")
    assert "not a report of autotune" in cli("report", status=2).err
    assert "Tests" in Path("report.html").read_text()
    cli("report", "-o", "report.html")
    cli("report")


def test_a_closed_pipe_costs_neither_the_run_nor_its_report(tmp_path):
    study = write_study(tmp_path, "Bowl", parameters={"x": [0, 6]})
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as pipe:
        command = [AUTOTUNE, "run", study, "--json", "--db", "autotune.db"]
        assert subprocess.run(command, cwd=tmp_path, stdout=pipe, stderr=pipe).returncode == 0
    assert "Confirmed winner" in (tmp_path / "toy.report.html").read_text()


@pytest.mark.parametrize("words", [["--help"], ["new", "quickstart"]])
@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_full_disk_on_standard_output_is_one_message(words, unbuffered):
    with open("/dev/full", "wb") as full:
        env = os.environ | {"PYTHONUNBUFFERED": unbuffered}
        ran = subprocess.run([AUTOTUNE, *words], stdout=full, stderr=subprocess.PIPE, text=True, env=env)
    assert (ran.returncode, ran.stderr) == (1, "error: standard output cannot be written: No space left on device\n")
