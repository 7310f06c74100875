"""`make gpu-check`: its order, its resumption, and that the packages which it lists are enough."""

import os
import re
import subprocess
import sys
import sysconfig
import tomllib
import venv
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from benchmarks import gpu_check
from benchmarks.gpu_check import ROOT, WHEELS, Progress, Step, all_steps, run_steps

PINS = dict(re.findall(r"^([\w-]+)==(.*)", WHEELS.read_text(), re.MULTILINE))
PLATFORM = {"device": "H100", "driver": "570"}
HANG = "import time; time.sleep(600)"


def step(name, code="", **more):
    return Step(name, ("-S", "-c", f"print('this is {name}'); {code}"), **more)


def names(steps):
    return [each.name for each in steps]


@pytest.fixture
def progress(tmp_path):
    """Opens the results as a new call would."""
    return lambda code="old", platform=PLATFORM: Progress(tmp_path / "check.json", platform, code)


def test_a_failure_or_a_hang_stops_no_other_step(progress, tmp_path):
    steps = [step("fails", "raise SystemExit(3)"), step("hangs", HANG, limit_seconds=0.2), step("passes")]
    run_steps(steps, progress(), 600)
    states = ["failed: it exited with status 3", "failed: it ran out of time", "passed"]
    assert list(map(progress().state, steps)) == states
    assert names(progress().due(steps)) == ["fails", "hangs"]
    assert "this is fails" in (tmp_path / "check.log").read_text()


def test_the_next_call_takes_up_what_the_end_of_a_call_left(progress, monkeypatch):
    steps = [step("first"), step("slow", HANG), step("last")]
    run_steps(steps, progress(), gpu_check.LEAST_SECONDS)
    assert names(progress().due(steps)) == ["slow", "last"]
    monkeypatch.setattr(gpu_check, "LEAST_SECONDS", 0)
    run_steps(steps, progress(), 2)
    assert list(map(progress().state, steps[1:])) == ["not run yet"] * 2
    # A step that has had a whole call must not hold up the rest for ever.
    run_steps(steps[1:], progress(), 0.2)
    assert names(progress().due(steps[1:])) == ["last", "slow"]


def test_a_pass_speaks_only_for_its_code_and_its_gpu(progress, tmp_path):
    steps = passed, failed, failed_again, _ = [step(name) for name in ("passed", "failed", "failed again", "new")]
    progress().keep(passed, "passed", 1)
    progress().keep(failed, "failed", 1)
    progress("new").keep(failed_again, "failed", 1)
    assert names(progress("new").due(steps)) == ["new", "failed", "passed", "failed again"]
    assert progress(platform=PLATFORM | {"driver": "580"}).due(steps) == steps
    (tmp_path / "check.json").write_text("[")
    assert progress().due(steps) == steps


def test_the_decoder_comes_first_and_every_file_of_gpu_tests_runs_once():
    found = names(all_steps(Path("out"), rehearse=False))
    assert found[:2] == ["relay.correctness", "relay.batch_curve"]
    marked = [file for file in ROOT.glob("tests/**/test_*.py") if re.search(r"mark\.gpu", file.read_text())]
    assert sorted(ROOT / name for name in found if name.startswith("tests/")) == sorted(marked) != []


def test_every_missing_package_is_named_at_once(monkeypatch):
    versions = {"numpy": "1.26.4", "stim": None, "psutil": None}
    monkeypatch.setattr(gpu_check, "version_of", lambda name: versions.get(name, "99.0+rocm7"))
    with pytest.raises(SystemExit, match=r"numpy 2.0 or later.* has 1.26.4(?s:.*)psutil, stim must be installed"):
        gpu_check.require_packages()


def test_the_wheels_suit_the_package_and_are_in_the_manual():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    oldest = {name: ".".join(map(str, version)) for name, version in gpu_check.LARGE_PACKAGES.items()}
    for requirement in map(Requirement, sum(project["optional-dependencies"].values(), project["dependencies"])):
        version = (PINS | oldest).get(requirement.name)
        assert version is None or version in requirement.specifier, requirement
    page = (ROOT / "docs/benchmarks/gpu-check.md").read_text()
    assert [name for name in PINS if f"`{name}`" not in page] == []


def with_dependencies(packages):
    found, waiting = {}, list(packages)
    while waiting:
        if (name := canonicalize_name(waiting.pop())) not in found:
            found[name] = metadata.distribution(name)
            needed = map(Requirement, found[name].requires or ())
            waiting += [each.name for each in needed if not each.marker or each.marker.evaluate({"extra": ""})]
    return found


@pytest.mark.long
def test_every_step_can_be_rehearsed_with_the_listed_packages_alone(tmp_path):
    large = with_dependencies([*gpu_check.LARGE_PACKAGES, "triton"])
    listed = with_dependencies(PINS)
    assert listed.keys() <= large.keys() | PINS.keys()
    venv.create(tmp_path / "venv", symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": tmp_path / "venv"}))
    tops = {file.parts[0]: each for each in (large | listed).values() for file in each.files}
    for top in tops.keys() - {"..", "__pycache__"}:
        (site / top).symlink_to(tops[top].locate_file(top))
    environment = {name: value for name, value in os.environ.items() if name not in (gpu_check.DATA, "PYTHONPATH")}
    python = tmp_path / "venv/bin" / Path(sys.executable).name
    words = ["make", "gpu-check", f"PYTHON={python}", f"OUT={tmp_path}", "STEPS=--rehearse"]
    while (ran := subprocess.run(words, cwd=ROOT, env=environment, capture_output=True, text=True)).returncode:
        assert "not run yet" in ran.stdout and "failed" not in ran.stdout, ran.stdout + ran.stderr
    assert re.search(r"relay.batch_study +skipped: it needs sqlalchemy", ran.stdout)


def test_a_torch_that_cannot_start_is_reported_before_any_step(monkeypatch, tmp_path, capfd):
    (tmp_path / "torch.py").write_text("class cuda: is_available = bool\n__version__ = '2.10.0+cpu'")
    (tmp_path / "triton.py").write_text("__version__ = '3.6.0'")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", f".:{ROOT / 'tests/runners/fakes'}")
    monkeypatch.setenv("FAKE_NVML", '[{"name": "H100", "uuid": "GPU-a", "memory": 1, "bus": 1}]')
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    with pytest.raises(SystemExit, match="cannot start on this GPU"):
        gpu_check.require_toolchain()
    assert "torch 2.10.0+cpu cannot use this GPU" in capfd.readouterr().err
