"""Databases from real, short runs of the `autotune` command."""

import itertools
import random
import subprocess
import tomllib
from pathlib import Path

import tomli_w

import studies
from autotune.controller.run import run_study
from autotune.store.merging import merge
from autotune.store.reader import Reader
from autotune.study.definition import define
from tests.autotune.studying import AUTOTUNE, NO_WORKERS

MODELS = (
    "NVIDIA A100-SXM4-80GB",
    "NVIDIA H100 80GB HBM3",
    "NVIDIA GH200 480GB",
    "NVIDIA GeForce RTX 4090",
    "NVIDIA RTX 6000 Ada Generation",
    "AMD Instinct MI250X",
    "AMD Instinct MI300X",
    "AMD Radeon PRO W7800",
)
KERNEL_SPACE = {
    "block_size_x": (16, 32, 64, 128, 160, 256),
    "block_size_y": (1, 4, 16),
    "tile_size_x": (1, 2, 4),
    "tile_size_y": (1, 2),
    "use_shared_memory": (0, 1),
    "layout": ("rows", "rows_padded"),
}


def quickstart(folder):
    """The shipped quickstart on fewer shots: a timing against batch size and device count."""
    return _run(folder, "quickstart", "quickstart", {"problem.shots": 4096})


def strengths(folder):
    """Memory strengths, raced on failures and certified."""
    changes = {"problem.noise": 0.004, "problem.shots": 2048, "search.trials": 20, "search.confirm_shots": 4096}
    return _run(folder, "strengths", "relay_laptop", {**changes, "parameters.devices": 1})


def sweep(folder):
    """One pinned setting beside the default, at three noise levels and two numbers of rounds."""
    changes = {"problem.code": "bb72", "sweep": {"rounds": [2, 3], "noise": [0.003, 0.004, 0.005]}}
    changes |= {"parameters.devices": 1, "search.confirm_shots": 1024, "search.max_failures": 20}
    return _run(folder, "sweep", "relay_failure_rates", changes)


def merged(folder, models=MODELS):
    """A made-up kernel's table, replayed into a database for each of `models`, and those merged.

    Exactly the trials with block_size_x ≥ 256 and tile_size_x ≥ 4 fail.
    """
    parts = []
    for index, model in enumerate(models):
        draw, lines = random.Random(index), [",".join([*KERNEL_SPACE, "time_ms"])]
        for values in itertools.product(*KERNEL_SPACE.values()):
            block, rows, tile = values[:3]
            time_ms = (1 + abs(block * rows / (32 << index % 4) - 1) ** 0.5) / tile + draw.random()
            lines.append(",".join([*map(str, values), "" if block >= 256 and tile >= 4 else f"{time_ms:.6f}"]))
        (folder / "kernel.csv").write_text("\n".join(lines))
        tables = {"workload": "replay", "problem": {"table": "kernel.csv", "device": model}}
        tables["search"] = {"trials": 40, "sampler": "random", "seed": index}
        parts.append(str(folder / f"part-{index}.db"))
        run_study(define(tables, {}, "kernel", "kernel.toml", folder), parts[-1], NO_WORKERS, False)
    merge(parts, str(folder / "merge.db"))
    return folder / "merge.db"


def pair(folder):
    """The merge of two models, for tests that must be quick."""
    return merged(folder, MODELS[-2:])


RUNS = {"quickstart": quickstart, "strengths": strengths, "sweep": sweep, "merge": merged, "pair": pair}


def results_of(db):
    """Every study of a database, the oldest first."""
    with Reader(str(db)) as reader:
        return [reader.results(study.id) for study in sorted(reader.studies(), key=lambda study: study.created)]


def _run(folder, name, shipped, changes):
    tables = tomllib.loads(Path(studies.__file__).with_name(f"{shipped}.toml").read_text())
    for key, value in changes.items():
        table, _, inner = key.partition(".")
        tables[table] = {**tables[table], inner: value} if inner else value
    (folder / f"{name}.toml").write_text(tomli_w.dumps(tables))
    command = [AUTOTUNE, "run", f"{name}.toml", "--db", f"{name}.db", "--device", "cpu"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return folder / f"{name}.db"
