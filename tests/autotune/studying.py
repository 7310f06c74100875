"""Running studies of the toy workloads: in this process, or as the real command."""

import contextlib
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from unittest import mock

import tomli_w

from autotune.controller.run import run_study
from autotune.store.writer import Store
from autotune.study.definition import define
from autotune.sweep.run import run_sweep
from runners.hardware import Device
from runners.launch.launcher import Launcher
from runners.rank import single_rank

AUTOTUNE = str(Path(sys.executable).with_name("autotune"))
TOYS = Path(__file__).with_name("toys.py")


class _TeamOfThisProcess:
    running, starts = True, 1

    def __init__(self, devices):
        self.devices, self._rank = devices, single_rank("cpu")

    def run(self, function, *arguments, **_):
        return [function(self._rank, *arguments)]

    def interrupt(self):
        pass


class _NoWorkers(Launcher):
    def team(self, devices):
        return contextlib.nullcontext(_TeamOfThisProcess(devices))


NO_WORKERS = _NoWorkers("local", "cpu")


def gpus(count, model="NVIDIA H100"):
    """A launcher like NO_WORKERS that claims to have these GPUs."""
    launcher = _NoWorkers("local", "cpu")
    devices = tuple(Device("gpu", model, 80 << 30, index, "node", "550.54") for index in range(count))
    launcher.hardware = lambda: replace(NO_WORKERS.hardware(), devices=devices)
    return launcher


@contextlib.contextmanager
def simulated_clock():
    """Time passes only while something sleeps, and then at once. It is for studies that run in this process."""
    sleeps = [0.0]
    with (
        mock.patch("time.monotonic", lambda: sleeps[-1]),
        mock.patch("time.sleep", lambda s: sleeps.append(sleeps[-1] + s)),
    ):
        yield


def run_here(folder, workload, db=None, fresh=False, launcher=NO_WORKERS, **tables):
    """The whole controller, with the workload called in this process: for statistics that need many studies.

    `db` may be an open Store, so that several runs can share a database in memory.
    """
    definition = define({"workload": f"tests.autotune.toys:{workload}", **tables}, {}, "toy", "toy.toml", folder)
    if isinstance(db, Store):
        with mock.patch("autotune.controller.run.Store", contextlib.nullcontext):
            return run_study(definition, db, launcher, fresh)
    return run_study(definition, db or folder / "autotune.db", launcher, fresh)


def sweep_here(folder, workload, name="toy", changes=None, fresh=False, launcher=NO_WORKERS, **tables):
    """`run_here` for a study with a [sweep] table."""
    tables = {"workload": f"tests.autotune.toys:{workload}", **tables}
    definition = define(tables, changes or {}, name, f"{name}.toml", folder)
    return run_sweep(definition, folder / "autotune.db", launcher, fresh)


def write_study(folder, workload, name="toy", **tables):
    shutil.copy(TOYS, folder)
    (folder / f"{name}.toml").write_text(tomli_w.dumps({"workload": f"toys:{workload}", **tables}))
    return f"{name}.toml"


def start(folder, *words):
    return subprocess.Popen([AUTOTUNE, *words], cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def calls(folder):
    """What Bowl has logged, a list of words for each call."""
    log = folder / "calls.log"
    return [line.split() for line in log.read_text().splitlines()] if log.exists() else []
