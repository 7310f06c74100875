"""What a run or a library call says on standard error while it works."""

import logging
import math
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from typing import TYPE_CHECKING, Self

import rich.progress
from rich.console import Console
from rich.table import Column

from autotune.records import TrialRecord, as_raced
from autotune.wording import assignments, metric_text, printable, words
from runners.progress import Progress, current_listener, listening

if TYPE_CHECKING:
    from autotune.study.binding import Study

LINE_SECONDS = 10.0  # between two lines of progress in a log file
_MOST_TRIALS = 10**6  # a larger total says nothing


@contextmanager
def show_progress() -> Iterator[None]:
    """Shows on standard error how far the calls in a `with` block have come, those of this thread.

    A terminal gets a bar that vanishes at the end. A log file or a notebook gets a line every ten seconds. It covers
    `tune`, `sci.solve`, the calls of `tensor_network`, `relay.estimate` and `relay.Decoder.decode`, on any number of
    devices. Raises nothing of its own.

    Returns:
        A context manager.

    Example:
        >>> with autotune.show_progress():
        ...     solution = autotune.sci.solve(hamiltonian, 1_000_000)
    """
    with ExitStack() as exits:
        if current_bar() is None:  # a terminal has room for one
            exits.enter_context(ProgressBar())
        yield


def current_bar() -> "ProgressBar | None":
    """Returns the bar that is open in this thread, or None."""
    listener = current_listener()
    return listener if isinstance(listener, ProgressBar) else None


class ProgressBar(logging.Handler):
    """A bar on a terminal, and a line now and then elsewhere. It shows kernels' progress and the tuner's log."""

    def __init__(self) -> None:
        super().__init__()
        description = rich.progress.TextColumn("{task.description}", markup=False, table_column=Column())
        self._bar = rich.progress.Progress(
            rich.progress.BarColumn(20),
            rich.progress.TimeElapsedColumn(),
            description,
            console=Console(stderr=True),
            transient=True,
            refresh_per_second=2,
            redirect_stdout=sys.stdout.isatty(),  # so that a print goes above the bar, and a file keeps its own
        )
        self._task = self._bar.add_task("starting", total=None)
        self._live = sys.stderr.isatty()
        self._last_line = time.monotonic()
        self._exits = ExitStack()
        self._problems: tuple[int, int, str] | None = None
        self._said: set[str] = set()

    def __enter__(self) -> Self:
        if self._live:
            self._exits.enter_context(self._bar)
        self._exits.enter_context(listening(self))
        for logger in map(logging.getLogger, ("autotune", "runners")):
            self._exits.callback(logger.setLevel, logger.level)
            self._exits.callback(setattr, logger, "propagate", logger.propagate)
            self._exits.callback(logger.removeHandler, self)
            logger.setLevel(logging.DEBUG if logger.name == "autotune" else logging.WARNING)
            logger.propagate = False
            logger.addHandler(self)
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

    def __call__(self, progress: Progress) -> None:
        """Shows what a kernel reports."""
        text = f"{progress.done:,.0f} of {progress.total:,.0f} {progress.noun}"
        self._update(f"{text}, {progress.detail}" if progress.detail else text, progress.done, progress.total)

    def emit(self, record: logging.LogRecord) -> None:
        """Prints a log record. One at the level DEBUG only replaces the text beside the bar.

        So does a remark that a sweep has already made of an earlier problem.
        """
        is_repeat = self._problems and record.levelno == logging.INFO and record.getMessage() in self._said
        if record.levelno == logging.DEBUG or is_repeat:
            self._update(record.getMessage(), 0, None)
        else:
            prefix = "warning: " if record.levelno >= logging.WARNING else ""
            print(printable(prefix + record.getMessage()), file=sys.stderr)
            self._said.add(record.getMessage())

    def show(self, study: "Study", done: int, best: TrialRecord | None) -> None:
        """Shows how many trials are `done`, and the `best` one so far."""
        total = max(done, min(study.definition.trials or math.inf, study.space.size))
        text = f"{done:,} trials" if total > _MOST_TRIALS else f"{done:,} of {total:,} trials"
        if best is not None:
            text += f"; best so far: {_figures(study, best)}, at {assignments(study.searched(best.parameters))}"
        self._update(text, done, None if total > _MOST_TRIALS else total)

    def show_problem(self, done: int, total: int, label: str) -> None:
        """From now on the bar spans a sweep, of whose problems `done` are over and the one called `label` runs."""
        self._problems = done, total, label
        self._update("starting", 0, None)

    def end_sweep(self) -> None:
        """Frees the bar for what comes after a sweep."""
        self._problems = None

    def _update(self, text: str, done: float, total: float | None) -> None:
        if self._problems:
            over, count, label = self._problems
            text = f"problem {over + 1:,} of {count:,} ({label}): {text}"
            done, total = over + (done / total if total else 0), count
        if self._live:
            # Rich stops the clock of a task that is complete, though more work may follow.
            share = min(done / total, 0.999) if total else 0
            self._bar.update(self._task, description=printable(text), completed=share, total=1 if total else None)
        elif time.monotonic() - self._last_line > LINE_SECONDS:
            self._last_line = time.monotonic()
            print(printable(text), file=sys.stderr)


def _figures(study: "Study", trial: TrialRecord) -> str:
    """Writes a trial's objectives and its count, as in "failures 5 in 256 shots (2.0e-2)"."""
    goal, figures = study.goal, []
    names = [name for name in goal.objectives if goal.metric(name).kind != "count"]
    for name in [*names, *([goal.count] if goal.count else [])]:
        raced, declared = as_raced(name, trial.metrics), asdict(goal.metric(name))
        if declared["out_of"]:
            declared["out_of"] = as_raced(declared["out_of"], trial.metrics)
        if raced in trial.metrics:
            figures.append(f"{words(raced)} {metric_text(raced, trial.metrics, declared)}")
    return " and ".join(figures)
