"""What a report costs to write and to open, from a few trials to 10,000. The trials are made up."""

import random
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from figures import Options, Rows, main
from playwright.sync_api import sync_playwright

from autotune.records import StudyResults
from autotune.store import schema
from autotune.store.encoding import encode
from autotune.store.writer import Store
from search_spaces.parameters import Integer, to_table

# The tests' studies and browser. A dependency installs a `tests` package of its own, so ours has to come first.
sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.autotune.report import examples
from tests.autotune.report.browser import Visit, launch


def wide_study(trials: int, noise: float = 0.003) -> StudyResults:
    """Wider than a built-in workload's: 12 searched parameters and 20 metrics, at full precision."""
    whole, draw = examples.memory(noise, count=trials), random.Random(0)
    more = {f"knob_{index}": to_table(Integer(1, 4096)) for index in range(9)}
    widened = [
        replace(
            trial,
            parameters={**trial.parameters, **{name: draw.randint(1, 4096) for name in more}},
            metrics={**trial.metrics, **{f"metric_{index}": draw.lognormvariate(0, 5) for index in range(17)}},
        )
        for trial in whole.trials
    ]
    return replace(whole, study=replace(whole.study, space={**whole.study.space, **more}), trials=widened)


def failed_study(trials: int) -> StudyResults:
    whole = wide_study(trials)
    failed = [
        examples.failed(t.number, t.parameters, "error", f"{t.parameters} " * 3, "output\n" * 600) for t in whole.trials
    ]
    return StudyResults(whole.study, failed, [], [])


def save(studies: list[StudyResults], db: Path) -> None:
    """Stores the studies in bulk, without Optuna's copy of the trials, which a report does not read."""
    with Store(db) as store:
        for results in studies:
            owner = results.study.id
            store.add_study(results.study)
            for winner in results.winners:
                store.add_winner(replace(winner, id=owner))
            rows = [
                {"id": f"{owner}/{trial.number}", "study_id": owner, "number": trial.number, "record": encode(trial)}
                for trial in results.trials
            ]
            with store.database.writing() as connection:
                connection.execute(schema.trials.insert(), rows)


def write(db: Path, page: Path) -> dict[str, float]:
    command = [Path(sys.executable).with_name("autotune"), "report", "--db", db, "-o", page]
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    seconds, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu_seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return {"write_seconds": seconds, "write_cpu_seconds": cpu_seconds, "megabytes": page.stat().st_size / 1e6}


def read(page: Path) -> dict[str, float]:
    with sync_playwright() as playwright:
        visit = Visit(launch(playwright), page)
        opened = visit.page.evaluate("performance.now()")
        sorted_in = visit.page.evaluate("""() => {
            const table = [...document.querySelectorAll(".table")].findLast((card) => card.checkVisibility());
            const start = performance.now();
            table.querySelectorAll("th button")[2].click();
            table.offsetHeight;
            return performance.now() - start;
        }""")
        if visit.errors or visit.requests:
            raise SystemExit(f"{page} is faulty: {visit.errors + visit.requests}")
    return {"open_seconds": opened / 1000, "sort_seconds": sorted_in / 1000}


def cost(options: Options) -> Rows:
    """Writing a report with `autotune report`, and opening it in Chromium"""
    many = 1000 if options.quick else 10_000
    cases = {"40 trials": lambda: [wide_study(40)], f"{many:,} trials": lambda: [wide_study(many)]}
    if not options.quick:
        cases[f"{many:,} failed trials"] = lambda: [failed_study(many)]
        cases[f"20 studies of {many // 20} trials"] = lambda: [wide_study(many // 20, n / 1000) for n in range(1, 21)]
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for index, (name, make) in enumerate(cases.items()):
            db, page = Path(folder, f"{index}.db"), Path(folder, f"{index}.html")
            save(make(), db)
            rows.append({"database": name, **write(db, page), **(read(page) if shutil.which("chromium") else {})})
    return rows


if __name__ == "__main__":
    main("report", cpu=[cost])
