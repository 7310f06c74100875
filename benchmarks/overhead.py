"""What a trial costs the controller. docs/benchmarks/tuner.md gives the method."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import figures

from autotune.controller.run import run_study
from autotune.study.definition import define
from runners.launch.launcher import Launcher
from workloads.contract import Description, Metric, Sample, Workload

WINDOW = 100


class Instant(Workload):
    """Noisy like a timing, so that trials are raced, and done at once."""

    def describe(self, hardware):
        return Description({}, {"seconds": Metric("timing")}, "seconds", takes_extra=lambda pinned: True)

    def measure(self, rank, config, inputs, effort):
        return Sample({"seconds": (1 + sum(config.values()) / 1e4) * (1 + inputs.entropy % 100 / 1e3)})


def per_trial(options):
    """The controller's CPU seconds per trial, with a real worker and a SQLite file"""
    marks = (WINDOW + 1,) if options.quick else (400, 2000)  # from 256 trials on, the bandit's models stop growing
    return [row for sampler in ("random", "bandit") for row in _per_trial(sampler, marks)]


def _per_trial(sampler, marks):
    clock = {}
    tables = {
        "workload": Instant,
        "parameters": {name: {"low": 0, "high": 9999} for name in "abc"},
        "search": {"sampler": sampler, "trials": marks[-1]},
    }
    with tempfile.TemporaryDirectory() as folder:
        run_study(
            define(tables, {}, "overhead", "overhead", Path(folder)),
            Path(folder, "study.db"),
            Launcher("local", "cpu"),
            progress=lambda _, done, __: clock.update({done: time.process_time()}),
        )
    return [
        {"sampler": sampler, "at trial": mark, "CPU seconds a trial": (clock[mark] - clock[mark - WINDOW]) / WINDOW}
        for mark in marks
    ]


def start_up(options):
    """Wall seconds of `autotune --help`"""

    def seconds(*words):
        began = time.perf_counter()
        subprocess.run([sys.executable, *words], check=True, capture_output=True)
        return time.perf_counter() - began

    turns = [(seconds("-m", "autotune", "--help"), seconds("-c", "")) for _ in range(3 if options.quick else 11)]
    ours, bare = map(statistics.median, zip(*turns, strict=True))
    return [{"autotune --help": ours, "Python alone": bare}]


if __name__ == "__main__":
    figures.main("overhead", [per_trial, start_up])
