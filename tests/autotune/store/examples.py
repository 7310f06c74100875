"""Small records to store, and a way to use them from another process."""

import subprocess
import sys
import uuid
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from autotune.records import Attempt, Finalist, SampleRecord, StudyRecord, TrialRecord, Winner
from autotune.store.reader import Reader
from autotune.store.writer import Store
from search_spaces.parameters import Choice, PowerOfTwo, Real, to_table
from workloads.relay import KERNEL_VERSION

H100 = "NVIDIA H100 80GB HBM3"
ROOT = Path(__file__).parents[3]


def day(number):
    return f"2026-01-{number:02}T12:00:00+00:00"


def study(name="gross", **changes):
    space = {"batch_size": PowerOfTwo(64, 4096), "gamma_low": Real(-0.5, 0.5), "precision": Choice(["int16"])}
    record = StudyRecord(
        id=uuid.uuid4().hex,
        name=name,
        workload="relay",
        device=H100,
        device_count=1,
        problem_hash="a1b2c3d4e5f60718",
        kernel_version=KERNEL_VERSION,
        identity={"device": H100},
        definition={"problem": {"code": "gross", "noise": 0.003}},
        space={key: to_table(parameter) for key, parameter in space.items()},
        default={"batch_size": 1024, "gamma_low": -0.24, "precision": "int16"},
        objectives={"shots_per_second": "maximize"},
        require=(),
        metrics={"shots_per_second": {"kind": "timing"}},
        charts=(),
        snippet="",
        environment={"driver": "550.54"},
        created=day(1),
    )
    return replace(record, **changes)


def parameters(x):
    return {"batch_size": 64 << x % 7, "gamma_low": -x / 2**15, "precision": "int16"}


def trial(number, x, **changes):
    record = TrialRecord(number, "complete", parameters(x), "random", day(2), day(3), {"shots_per_second": 100.0 + x})
    return replace(record, **changes)


def sample(number, x, **changes):
    metrics, events = {"shots_per_second": 100.0 + x}, {"failures": [3, 5]}
    record = SampleRecord(
        uuid.uuid4().hex, number, parameters(x), 0, "search", 0, metrics, 8, events, {}, False, day(3)
    )
    return replace(record, **changes)


def winner(owner, x=0, **changes):
    metrics = {"shots_per_second": 100.0 + x}
    finalists = (Finalist(parameters(x), metrics, "winner", gain=(1.5, 1.4, 1.6)),)
    about = (owner.id, owner.name, owner.workload, owner.device, owner.problem_hash, owner.kernel_version)
    result = (parameters(x), metrics, ("1.5 times the default",), finalists, {}, owner.environment)
    return replace(Winner(uuid.uuid4().hex, *about, *result, day(4)), **changes)


def attempt(owner):
    return Attempt(uuid.uuid4().hex, owner.id, 1, parameters(0), None, "failures", 0, 800, 8, 0.025, "running", day(4))


def run_trial(store, owner, x, **changes):
    number = store.start_trial(owner.id, changes.get("parameters", parameters(x)), "random", day(2))
    store.finish_trial(owner.id, trial(number, x, **changes), [sample(number, x)])
    return number


def fill(db, name="gross", xs=range(3), **changes):
    """A finished study whose winner is its last trial."""
    owner = study(name, **changes)
    with Store(db) as store:
        store.add_study(owner)
        for x in xs:
            run_trial(store, owner, x)
        store.add_winner(winner(owner, xs[-1], created=owner.created))
    return owner


def contents(db):
    with Reader(db) as reader:
        return {s.id: (reader.results(s.id), reader.samples(s.id), reader.prepared(s.id)) for s in reader.studies()}


@contextmanager
def python(code, *arguments):
    """Runs `code`, with this module's names, in a process that is killed at the end."""
    command = [sys.executable, "-u", "-c", f"from {__name__} import *\n{code}", *map(str, arguments)]
    with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()
