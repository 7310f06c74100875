"""What the database costs: a trial beside Optuna's own storage, a long study, and `autotune.best`."""

import copy
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import optuna

sys.path.insert(0, str(Path(__file__).parents[1]))  # for the tests' example records

import autotune
from autotune.records import StudyRecord
from autotune.store import rows
from autotune.store.merging import merge
from autotune.store.reader import Reader
from autotune.store.writer import Store
from autotune.winners import sources
from autotune.winners.promotion import current_entries
from autotune.winners.winners_file import entry_json
from benchmarks.figures import Options, Rows, main
from runners.hardware.devices import device_model
from tests.autotune.store import examples

TIMED_TRIALS = 40


def cpu_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def in_a_new_process(call: str) -> dict[str, float]:
    """The median seconds of five processes that import autotune and make one call."""
    cpu, wall = [], []
    for _ in range(5):
        before, start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
        subprocess.run([sys.executable, "-W", "ignore", "-c", f"import autotune; {call}"], check=True)
        wall.append(time.perf_counter() - start)
        cpu.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)
    return {"CPU seconds": statistics.median(cpu), "wall seconds": statistics.median(wall)}


def grow(store: Store, study: StudyRecord, count: int) -> None:
    with store.database.writing() as connection:
        numbers = range(rows.next_number(connection, study.id), count)
        rows.add_trials(connection, study, {str(n): examples.trial(n, n) for n in numbers})
        rows.add_samples(connection, study.id, [examples.sample(n, n) for n in numbers])


def trial(options: Options) -> Rows:
    """CPU milliseconds to store a trial of three parameters in a SQLite file"""

    def with_optuna() -> None:
        asked = peer.ask()
        asked.suggest_int("batch_size", 64, 4096, log=True)
        asked.suggest_float("gamma_low", -0.5, 0.5)
        asked.suggest_categorical("precision", ["int16"])
        peer.tell(asked, 100.0)

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    counts, study = (200,) if options.quick else (200, 2000, 10_000), examples.study()
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        peer = optuna.create_study(storage=f"sqlite:///{folder}/optuna.db", sampler=optuna.samplers.RandomSampler(0))
        work: dict[str, Callable[[], object]] = {"Optuna's ask and tell, in a new study": with_optuna}
        for count in counts:
            store = stack.enter_context(Store(Path(folder, f"{count}.db")))
            stack.enter_context(store.claim("gross", "gross"))
            store.add_study(study)
            grow(store, study, count)
            work[f"ours, at trial {count:,}"] = partial(examples.run_trial, store, study, 1)
        # In turns, so that a busy machine weighs on all alike.
        rounds = [[cpu_seconds(each) for each in work.values()] for _ in range(TIMED_TRIALS)]
    medians = map(statistics.median, zip(*rounds, strict=True))
    return [{"storage": name, "CPU ms": 1e3 * seconds} for name, seconds in zip(work, medians, strict=True)]


def long_study(options: Options) -> Rows:
    """Seconds to use a long study in a SQLite file"""
    count = 500 if options.quick else 10_000
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "source.db"), Path(folder, "target.db")
        study = examples.fill(source, device=device_model())
        with Store(source) as store:
            grow(store, study, count)
        with Reader(source) as reader:
            timed = {"read every trial": cpu_seconds(lambda: reader.results(study.id))}
        timed["merge it"] = cpu_seconds(lambda: merge([source], target))
        timed["merge it again"] = cpu_seconds(lambda: merge([source], target))
        found = [{"trials": count, "task": task, "CPU seconds": seconds} for task, seconds in timed.items()]

        medians = in_a_new_process(f"autotune.best('gross', db='{source}')")
    return [*found, {"trials": count, "task": "autotune.best in a new process", **medians}]


def winners_file(options: Options) -> Rows:
    """Seconds for a lookup in a winners file, in a new process"""
    count, problem = 20 if options.quick else 1000, {"code": "surface", "distance": 3, "noise": 0.003, "shots": 256}
    with tempfile.TemporaryDirectory() as folder:
        db, file = Path(folder, "autotune.db"), Path(folder, "winners.json")
        autotune.tune({"workload": "relay", "problem": problem}, {"batch_size": [16, 32]}, db=db, device="cpu")
        (entry,) = (entry_json(each, {}) for each in current_entries(*sources.for_showing(db, None)))
        entries = [copy.deepcopy(entry) for _ in range(count)]  # of one name, so that a lookup must weigh them all
        for number, each in enumerate(entries, 1):
            each["source"]["definition"]["problem"]["noise"] = number / 10**5
        file.write_text(json.dumps(entries, indent=2))
        calls = {
            "an exact lookup": f"autotune.best('relay', where={{'noise': 0.0001}}, db='{file}')",
            "the nearest problem": f"autotune.best('relay', where={{'noise': 0.000104}}, db='{file}', nearest=True)",
        }
        about = {"winners": count, "MB": file.stat().st_size / 1e6}
        return [about | {"task": task} | in_a_new_process(call) for task, call in calls.items()]


if __name__ == "__main__":
    main("store", [trial, long_study, winners_file])
