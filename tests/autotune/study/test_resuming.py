"""Which edits start a sibling study, and which leave it to resume."""

import functools
import importlib
import os
import subprocess
import sys
import time
from dataclasses import replace

import cloudpickle
import pytest

from autotune.controller.run import run_study
from autotune.study.binding import bind_here
from autotune.study.definition import define
from autotune.study.resuming import differences
from tests.autotune.studying import NO_WORKERS, run_here
from tests.autotune.toys import Bowl
from workloads.contract import fingerprint

WORKLOAD = """
import autotune

class Mine(autotune.Workload):
    def describe(self, hardware):
        knobs = {"x": autotune.Knob(1, autotune.Integer(1, 2))}
        return autotune.Description(knobs, {"cost": autotune.Metric("exact")}, "cost")

    def measure(self, rank, config, inputs, effort):
        from parts.inner import kernel
        return autotune.Sample({"cost": kernel.cost(config["x"]) + 1})
"""
FILES = {
    "mine.py": WORKLOAD,
    "parts/inner/kernel.py": "from . import table\ndef cost(x): return abs(x - table.BEST)\n",
    "parts/inner/table.py": "BEST = 1\n",
    "front.py": "import functools\nfrom parts.inner import kernel\n@functools.cache\ndef f(x): return kernel.cost(x)\n",
    "unrelated.py": "BEST = 1\n",
}
SCRIPT = """
import dataclasses, enum, functools, pathlib, typing
import numba, numpy as np
from random import random, shuffle
from numpy.random import rand
from autotune.study.recipe import Recipe
from autotune.study.code import code_of

NAMES = {"rows", "columns", "tiles", "blocks", ("a", frozenset("xyz"))}
DATA = np.arange(5000)

class Kind(enum.Enum):
    FAST = 1

@dataclasses.dataclass
class Options(typing.Generic[typing.TypeVar("T")]):
    tags: set
    def scaled(self): return Options(self.tags)

@numba.njit(fastmath=True)
def compiled(x): return x if x < 2 else compiled(x - 1)

def f(x, labels, options=Options({"p", "q", "r"})):
    shuffle([random(), rand()])
    return compiled(x) + DATA[x] + len(NAMES) + Kind.FAST.value + (x in {"u", "v", "w"})

recipe = Recipe.of(f, {"labels": {"k", "l", "m"}}, pathlib.Path())
print(code_of(f, recipe, recipe.make()).digest, recipe.make().fingerprint)
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A user's project, whose modules are forgotten after the test."""
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    for name in [name for name in sys.modules if name.partition(".")[0] in ("parts", "front", "mine", "wheel_of_mine")]:
        del sys.modules[name]


def definition_of(folder, workload, **tables):
    return define({"workload": workload, "parameters": {"x": [1, 2]}, **tables}, {}, "s", "s", folder)


def stored(definition):
    return run_study(definition, ":memory:", NO_WORKERS).stored.study


def changes(record, definition):
    importlib.invalidate_caches()
    return differences(record, bind_here(definition, NO_WORKERS))


def edit(file, old="1", new="2"):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))
    os.utime(file, (time.time() + 1,) * 2)  # the file system's clock may lag by a tick


def in_script(source):
    exec(source, names := {"__name__": "__main__"})
    return names["f"]


@pytest.mark.parametrize(
    "make",
    [
        lambda: "mine:Mine",
        lambda: importlib.import_module("mine").Mine,
        lambda: functools.partial(importlib.import_module("front").f),
        lambda: in_script("from parts.inner.kernel import cost\ndef f(x): return cost(x)"),
        lambda: in_script("import front\nf = lambda x: front.f(x)"),
        lambda: in_script("def f(x):\n from parts.inner import kernel\n return kernel.cost(x)"),
    ],
    ids=["named class", "class", "wrapped function", "imported name", "imported module", "import inside"],
)
def test_an_edit_to_an_imported_module_starts_a_sibling(folder, make):
    record = stored(definition := definition_of(folder, make()))
    edit(folder / "unrelated.py")
    assert changes(record, definition) == []
    edit(folder / "parts/inner/table.py")
    assert changes(record, definition) == ["the code"]


def test_an_edited_class_gives_its_own_winner(folder, cli):
    (folder / "s.toml").write_text('workload = "mine:Mine"\n[parameters]\nx = [1, 2]\n')
    assert cli("run", "s.toml", "--json")["best"]["parameters"] == {"x": 1}
    edit(folder / "mine.py", "kernel.cost(", "-kernel.cost(")
    assert cli("run", "s.toml", "--json")["best"]["parameters"] == {"x": 2}
    assert cli("run", "s.toml", "--json")["measured"] is False


def test_a_reinstalled_package_starts_a_sibling(folder, monkeypatch):
    site = folder / "site-packages"
    (site / "wheel_of_mine").mkdir(parents=True)
    (site / "wheel_of_mine/__init__.py").write_text("def f(x): return x\n")
    (site / "wheel_of_mine-0.dist-info").mkdir()
    (site / "wheel_of_mine-0.dist-info/RECORD").write_text("wheel_of_mine/_kernel.so,sha256=1,9\n")
    monkeypatch.syspath_prepend(site)
    record = stored(definition := definition_of(folder, importlib.import_module("wheel_of_mine").f))
    edit(site / "wheel_of_mine-0.dist-info/RECORD")
    assert changes(record, definition) == ["the code"]


def test_a_script_has_one_digest_in_every_process_and_place(tmp_path):
    def printed(hash_seed):
        (file := tmp_path / f"script{hash_seed}.py").write_text("# moved down\n" * hash_seed + SCRIPT)
        return subprocess.check_output([sys.executable, file], env=os.environ | {"PYTHONHASHSEED": str(hash_seed)})

    assert printed(1) == printed(2)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"tiles"', '"tile"'),
        ("np.arange(5000)", "np.arange(5000) * (np.arange(5000) != 2500)"),
        ("FAST = 1", "FAST = 2"),
        ("return Options(self.tags)", "return self"),
        ("fastmath=True", "fastmath=False"),
        ("x - 1", "x - 2"),
        ('"q"', '"s"'),
        ('"v"', '"s"'),
        ('"l"', '"s"'),
    ],
)
def test_an_edit_to_what_a_script_refers_to_changes_its_digest(capsys, old, new):
    for source in (SCRIPT, SCRIPT, SCRIPT.replace(old, new)):
        in_script(source)
    first, again, edited = capsys.readouterr().out.splitlines()
    assert first == again != edited


def test_a_tensor_counts_by_its_values(folder):
    torch = pytest.importorskip("torch")

    def over(tensor):
        return definition_of(folder, lambda x: x * len(tensor))

    record = stored(over(ones := torch.ones(9)))
    assert changes(record, over(ones.clone())) == [] and changes(record, over(2 * ones)) == ["the code"]


@pytest.mark.parametrize("command", [["bench", "{x}"], ["env", "bench", "{x}"], ["sh", "-c", "cd . && bench {x}"]])
def test_an_edited_program_on_the_path_starts_a_sibling(folder, monkeypatch, command):
    (program := folder / "parts/bench").write_text("#!/bin/sh\necho '{\"seconds\": 1}'\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}:{os.environ['PATH']}")
    definition = definition_of(folder, "command", problem={"command": command}, parameters={"x": 1})
    record = stored(definition)
    assert changes(record, definition) == []
    edit(program)
    assert changes(record, definition) == ["the code"]


def test_an_edit_to_what_a_commands_script_imports_starts_a_sibling(folder):
    definition = definition_of(folder, "command", problem={"command": [sys.executable, "front.py", "{x}"]})
    before = bind_here(definition, NO_WORKERS).identity
    edit(folder / "parts/inner/table.py")
    assert bind_here(definition, NO_WORKERS).identity["code"] != before["code"]


def test_a_new_driver_or_kernel_library_starts_a_sibling(folder):
    record = stored(definition := definition_of(folder, lambda x: x))
    study = bind_here(definition, NO_WORKERS)
    record = replace(record, environment={"driver": "550", "versions": {"numba": "0.61", "optuna": "5.0"}})

    def on(driver="550", **versions):
        devices = tuple(replace(device, driver=driver) for device in study.hardware.devices)
        return differences(record, replace(study, hardware=replace(study.hardware, devices=devices, versions=versions)))

    assert on(numba="0.61", optuna="5.1", torch="2.9") == []
    assert on("570", numba="0.61") == ["the driver (was 550, is 570)"]
    assert on(numba="0.62") == ["numba (was 0.61, is 0.62)"]


@pytest.mark.parametrize("workload", ["class", "function"])
def test_a_study_of_format_1_resumes_until_its_code_is_edited(folder, workload):
    function = in_script("import front\ndef f(x): return front.f(x)")
    record = stored(definition := definition_of(folder, function if workload == "function" else "mine:Mine"))
    identity = {part: value for part, value in record.identity.items() if part != "code"}
    if workload == "function":
        identity["problem"] = fingerprint(cloudpickle.dumps(function), "", {})
        other = definition_of(folder, in_script("import front\ndef f(x): return -front.f(x)"))
        assert changes(replace(record, identity=identity), other) == ["the code"]
    assert changes(replace(record, identity=identity), definition) == []
    edit(folder / "parts/inner/table.py")
    assert changes(replace(record, identity=identity), definition) == ["the code"]


def add_condition(monkeypatch, when):
    """Gives the parameter y of `Bowl` a condition, as a later release might."""

    def with_condition(workload, hardware):
        description = describe(workload, hardware)
        return replace(description, knobs=description.knobs | {"y": replace(description.knobs["y"], when=when)})

    describe = Bowl.describe
    monkeypatch.setattr(Bowl, "describe", with_condition)


def test_stored_trials_that_differ_in_an_inactive_parameter_are_one_finalist(tmp_path, monkeypatch, caplog):
    def run(trials):
        search = {"sampler": "grid", "trials": trials}
        parameters = {"x": [3, 0, 1], "y": [0, 1, 2]}
        return run_here(tmp_path, "Bowl", objective={"minimize": "seconds"}, parameters=parameters, search=search)

    run(6)
    add_condition(monkeypatch, "devices > 1")
    with caplog.at_level("INFO", "autotune"):
        winner = run(100).winner
    assert "y has no effect in this study" in caplog.text
    assert winner.parameters == {"x": 3, "devices": 1}
    assert sorted(each.parameters["x"] for each in winner.finalists) == [0, 1, 3]


@pytest.mark.parametrize("objective", ["cost", "seconds"])
def test_a_study_resumes_after_its_workload_has_gained_a_condition(tmp_path, monkeypatch, objective):
    def run(trials):
        search = {"sampler": "grid", "trials": trials}
        return run_here(tmp_path, "Bowl", objective={"minimize": objective}, parameters=parameters, search=search)

    parameters = {"x": [0, 1], "y": [0, 1, 2]}
    first = run(2)
    add_condition(monkeypatch, "x > 0")
    assert run(2).winner.id == first.winner.id
    later = run(100)
    assert later.stored.study.id == first.stored.study.id
    assert [(each.parameters["x"], each.parameters["y"]) for each in later.stored.trials[2:]] == [
        (1, 0),
        (1, 1),
        (1, 2),
    ]
    assert later.winner.parameters["x"] == 1 and "does not have" not in " ".join(later.winner.verdict)
