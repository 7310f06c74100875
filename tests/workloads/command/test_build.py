"""A command's build, with a real C compiler."""

import errno
import fcntl
import json
import os
import shutil
import sys
from pathlib import Path

import pytest
import tomli_w

from autotune.study.scratch import new_scratch
from runners import meters
from runners.rank import single_rank
from tests.runners.conftest import fake_vendors, nvidia_node  # noqa: F401
from workloads.command.adapter import CommandWorkload
from workloads.contract import Effort, Inputs
from workloads.errors import BadInput, ProgramFailed

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")

# It reports the tile that it was compiled with, and fails if that is not the one that it is run for.
SOURCE = r"""
int printf(const char *, ...), atoi(const char *);
#if TILE == 13
#error unlucky tile
#endif
int main(int count, char **words) {
    printf("{\"seconds\": %d}\n", TILE);
    return atoi(words[1]) != TILE;
}
"""
COUNTING = ["./counting-cc", "-DTILE={tile}", "k.c", "-o"]


@pytest.fixture(autouse=True)
def sources(tmp_path):
    (tmp_path / "k.c").write_text(SOURCE)
    (tmp_path / "counting-cc").write_text('#!/bin/sh\necho $1 >> compiled\necho "key $TOKEN" >&2\nexec cc "$@"\n')
    (tmp_path / "counting-cc").chmod(0o755)
    (tmp_path / "Makefile").write_text("k: k.c\n\t./counting-cc -DTILE=$(TILE) k.c -o k\n")


def compiled(folder):
    return sorted(int(line.removeprefix("-DTILE=")) for line in (folder / "compiled").read_text().split())


def worker(folder, build, command, scratch="scratch", **keys):
    workload = CommandWorkload({"build": build, "command": command, "warm_up": False, **keys}, folder)
    workload.scratch_folder = folder / f".{scratch}"
    return workload


def sample(workload, tile, device="cpu", **config):
    return workload.measure(single_rank(device), {"tile": tile, **config}, Inputs(0, "s"), Effort())


@pytest.mark.parametrize(
    ("build", "program"),
    [
        ([*COUNTING, "{build_dir}/k"], "{build_dir}/k"),
        ([*COUNTING, "k"], "./k"),
        pytest.param([*COUNTING, "k{tile}"], "./k{tile}", marks=pytest.mark.long),
        pytest.param(["make", "TILE={tile}"], "./k", marks=pytest.mark.skipif(not shutil.which("make"), reason="make")),
    ],
)
def test_each_configuration_is_compiled_once_and_runs_its_own_binary(tmp_path, build, program):
    fingerprints = set()
    for tile in (1, 2, 1, 1, 2):
        restarted = worker(tmp_path, build, [program, "{tile}"])
        measured = sample(restarted, tile)
        assert measured.metrics["seconds"] == tile and not measured.warnings
        fingerprints.add(restarted.fingerprint)
    assert compiled(tmp_path) == [1, 2] and len(fingerprints) == 1
    if "k.c" in build:
        (tmp_path / "k.c").write_text(SOURCE + "\n")
        assert worker(tmp_path, build, [program, "{tile}"]).fingerprint not in fingerprints


def test_builds_need_no_locks_on_the_studys_file_system(tmp_path, monkeypatch):
    def flock(file, how, real=fcntl.flock):
        if Path(file.name).is_relative_to(tmp_path):
            raise OSError(errno.ENOSYS, "no locks here")
        real(file, how)

    monkeypatch.setattr(fcntl, "flock", flock)
    workload = worker(tmp_path, ["sh", "-c", "echo $0 >> compiled", "{tile}", "{build_dir}"], ["ls", "{build_dir}"])
    for _ in range(2):
        sample(workload, 1)
    assert compiled(tmp_path) == [1]


def test_a_parameter_that_the_build_never_sees_costs_no_build(tmp_path):
    workload = worker(tmp_path, [*COUNTING, "{build_dir}/k"], ["{build_dir}/k", "{tile}", "{threads}"])
    assert [sample(workload, 3, threads=threads).metrics["seconds"] for threads in (1, 2)] == [3, 3]
    assert compiled(tmp_path) == [3]


@pytest.mark.parametrize("place", ["figure.json", "../figure.json"])
def test_an_output_that_cannot_be_put_back_is_built_again(tmp_path, place):
    (tmp_path / "inner").mkdir()
    build = ["sh", "-c", f"""echo '{{"seconds":' $0 '}}' > {place}""", "{tile}"]
    workload = worker(tmp_path, build, ["sh", "-c", f"cat {place}"], cwd="inner")
    samples = [sample(workload, tile) for tile in (1, 2, 1)]
    assert [each.metrics["seconds"] for each in samples] == [1, 2, 1]
    assert "runs again at each change" in samples[-1].warnings[0]


def test_two_runs_in_one_folder_keep_their_binaries_apart(tmp_path):
    first, second = (worker(tmp_path, [*COUNTING, "k"], ["./k", "{tile}"], scratch) for scratch in "ab")
    turns = [(first, 1), (second, 2), (first, 1)]
    assert [sample(*turn).metrics["seconds"] for turn in turns] == [1, 2, 1]


def test_a_failed_build_leaves_no_binary_to_run(tmp_path):
    workload = worker(tmp_path, [*COUNTING, "k"], ["./k", "{tile}"])
    sample(workload, 1)
    for _ in range(2):
        with pytest.raises(ProgramFailed, match=r"the build exited with status 1: .*unlucky tile"):
            sample(workload, 13)
    assert sample(workload, 1).metrics["seconds"] == 1


@pytest.mark.parametrize(
    ("output", "parallel"),
    [("{build_dir}/k", 1), *(pytest.param(name, 2, marks=pytest.mark.long) for name in ("{build_dir}/k", "./k"))],
)
def test_a_run_compiles_each_configuration_once_and_cleans_up(cli, tmp_path, output, parallel):
    if parallel > len(os.sched_getaffinity(0)):
        pytest.skip("needs two cores")
    # The first run of one configuration kills its worker, whose successor must find the builds.
    script = 'test $1 = 3 && mkdir killed && kill -9 $(cut -d" " -f4 /proc/$PPID/stat); exec "$0" $1'
    problem = {"build": [*COUNTING, output], "command": ["sh", "-c", script, output, "{tile}"], "warm_up": False}
    tables = {"problem": problem | {"env": {"TOKEN": "hunter2-hunter2"}}, "search": {"parallel": parallel}}
    tables |= {"workload": "command", "parameters": {"tile": [1, 2, 3, 13]}, "defaults": {"tile": 2}}
    (tmp_path / "s.toml").write_text(tomli_w.dumps(tables))
    result = cli("run", "s.toml", "--json")
    assert result["best"]["parameters"] == {"tile": 1} and compiled(tmp_path) == [1, 2, 3, 13]
    errors = {trial["parameters"]["tile"]: trial["error"] for trial in result["trials"] if trial["state"] == "failed"}
    assert "unlucky tile" in errors[13] and errors.keys() <= {3, 13} and (tmp_path / "killed").exists()
    assert "hunter2" not in json.dumps(result) and b"hunter2" not in (tmp_path / "autotune.db").read_bytes()
    assert not list(tmp_path.glob(".autotune-scratch*"))


def test_the_builds_of_a_killed_run_are_removed_by_the_next(tmp_path):
    alive = new_scratch(tmp_path)
    dead = alive.with_name(alive.name.replace(f"-{os.getpid()}-", f"-{2**22 + 1}-"))
    for folder in (alive, dead):
        folder.mkdir()
    new_scratch(tmp_path)
    assert alive.exists() and not dead.exists()


@pytest.mark.parametrize(
    ("build", "program", "message"),
    [
        ("cc k.c", "./k", "build is a list of words"),
        ([], "./k", "at least 1 item"),
        (["cc k.c"], "./k", "each word of the build"),
        (["cc", "-DSEED={seed}"], "./k", "cannot have {seed}"),
        (["cc", "-o", "kernel-k"], "kernel-k", "write ./kernel-k"),
    ],
)
def test_a_faulty_build_is_bad_input(tmp_path, build, program, message):
    with pytest.raises(BadInput, match=message):
        worker(tmp_path, build, [program])


def test_joules_cover_the_command_and_not_its_build(tmp_path, nvidia_node, monkeypatch):  # noqa: F811
    nvidia_node({"watts": 500})
    monkeypatch.setattr(meters, "SHORTEST_ENERGY_SECONDS", 0.01)
    # The stand-in's counter follows the clock, which the build reads as it ends.
    stamp = [sys.executable, "-S", "-c", "import time; time.sleep(0.3); print(time.time(), file=open('built', 'w'))"]
    metrics = sample(worker(tmp_path, stamp, ["sleep", "0.0{tile}"]), 5, "gpu").metrics
    (tmp_path / "ended").touch()
    since_build = (tmp_path / "ended").stat().st_mtime - float((tmp_path / "built").read_text())
    assert 500 * metrics["seconds"] <= metrics["joules"] <= 500 * (since_build + 0.02)


@pytest.mark.long
def test_the_example_runs(cli):
    result = cli("run", Path(__file__).parents[3] / "examples" / "unrolled_sum.toml", "--json")
    assert result["best"]["metrics"]["total"] == 1000 * sum(i % 7 for i in range(4096))
