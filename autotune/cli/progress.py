"""What a run says on standard error while it works."""

import logging
import sys
import time
from contextlib import ExitStack, redirect_stdout
from typing import TYPE_CHECKING, Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Column

from autotune.cli.printing import note, printable, settings
from autotune.records import TrialRecord, as_raced

if TYPE_CHECKING:
    from autotune.study.binding import Study

LINE_SECONDS = 10.0  # between two lines of progress in a log file


class ProgressBar(logging.Handler):
    """A bar on a terminal, and a line now and then elsewhere. It also keeps stray prints off standard output."""

    def __init__(self) -> None:
        super().__init__()
        description = TextColumn("{task.description}", markup=False, table_column=Column())
        columns = BarColumn(20), TimeElapsedColumn(), description
        console = Console(stderr=True)
        self._bar = Progress(*columns, console=console, transient=True, refresh_per_second=2, redirect_stdout=False)
        self._task = self._bar.add_task("starting", total=None)
        self._live = sys.stderr.isatty()
        self._last_line = time.monotonic()
        self._exits = ExitStack()
        self._problems: tuple[int, int, str] | None = None
        self._said: set[str] = set()

    def __enter__(self) -> Self:
        if self._live:
            self._exits.enter_context(self._bar)
        self._exits.enter_context(redirect_stdout(sys.stderr))
        for logger in map(logging.getLogger, ("autotune", "runners")):
            logger.setLevel(logging.DEBUG if logger.name == "autotune" else logging.WARNING)
            logger.propagate = False
            logger.addHandler(self)
            self._exits.callback(logger.removeHandler, self)
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

    def emit(self, record: logging.LogRecord) -> None:
        """Prints a log record. One at the level DEBUG only replaces the text beside the bar.

        So does a remark that a sweep has already made of an earlier problem.
        """
        is_repeat = self._problems and record.levelno == logging.INFO and record.getMessage() in self._said
        if record.levelno == logging.DEBUG or is_repeat:
            self._update(record.getMessage(), 0, None)
        else:
            prefix = "warning: " if record.levelno >= logging.WARNING else ""
            note(prefix + record.getMessage())
            self._said.add(record.getMessage())

    def show(self, study: "Study", done: int, best: TrialRecord | None) -> None:
        """Shows how many trials are `done`, and the `best` one so far."""
        total = min(study.definition.trials or float("inf"), study.space.size_bound)
        text = f"{done:,} trials" if total > 1e6 else f"{done:,}/{total:,} trials"
        if best is not None:
            count = study.goal.count
            names = [*study.goal.objectives, *([count, study.goal.metric(count).out_of] if count else [])]
            raced = [as_raced(name, best.metrics) for name in names if name]
            figures = settings({name: best.metrics[name] for name in raced if name in best.metrics})
            text += f", best so far {figures} at {settings(study.searched(best.parameters))}"
        self._update(printable(text), done, None if total > 1e6 else total)

    def show_problem(self, done: int, total: int, label: str) -> None:
        """From now on the bar spans a sweep, of whose problems `done` are over and the one called `label` runs."""
        self._problems = done, total, label
        self._update("starting", 0, None)

    def _update(self, text: str, done: float, total: float | None) -> None:
        if self._problems:
            over, count, label = self._problems
            text = f"problem {over + 1:,}/{count:,} ({printable(label)}): {text}"
            done, total = over + (done / total if total else 0), count
        self._bar.update(self._task, description=text, completed=done, total=total)
        if not self._live and time.monotonic() - self._last_line > LINE_SECONDS:
            self._last_line = time.monotonic()
            note(text)
