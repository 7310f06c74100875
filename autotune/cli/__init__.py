"""The command line. Each command is a module here, which loads nothing heavy until it runs."""

import io
import signal
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from types import FrameType
from typing import TextIO, cast

import typer

from autotune.cli import best, check, devices, measure, merge, new, report, retire, run, studies, trials, workloads
from autotune.cli.streams import TolerantStream
from autotune.errors import Stopped, StudyFailed, Unmet
from autotune.store.errors import StoreError
from runners.errors import LaunchError
from workloads.errors import BadInput

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)
CLEANUP_SECONDS = 10
_STATUSES = {BadInput: 2, Unmet: 3, StudyFailed: 1, StoreError: 1, LaunchError: 1}

app = typer.Typer(
    help="Find the fastest correct settings of a kernel on this hardware, and prove the winner.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for module in (run, measure, best, check, studies, trials, report, retire, merge, new, workloads, devices):
    name = module.__name__.rpartition(".")[2]  # each module has a function of its own name
    app.command()(getattr(module, name))


def main() -> None:
    """Runs the command line, and exits with one of the statuses in docs/commands.md."""
    _stop_on_signals()
    # A stream that was closed before the start is None.
    output, errors = (TolerantStream(stream or io.StringIO()) for stream in (sys.stdout, sys.stderr))
    with redirect_stdout(cast(TextIO, output)), redirect_stderr(cast(TextIO, errors)):
        status = _run_command()
        output.flush()
        if output.error and not isinstance(output.error, BrokenPipeError):  # `head` closes a pipe on purpose
            cure = "; the results are stored, and the same command prints them again" if _is_run() else ""
            print(f"error: standard output cannot be written: {output.error.strerror}{cure}", file=sys.stderr)
            status = status or 1
    sys.exit(status)


def _run_command() -> int | str | None:
    try:
        app(prog_name="autotune")
    except SystemExit as ending:
        return ending.code
    except Stopped as stop:
        resumes = "; the same command resumes" if _is_run() else ""
        print(f"Stopped by {signal.Signals(stop.signal_number).name}{resumes}.", file=sys.stderr)
        return 128 + stop.signal_number
    except tuple(_STATUSES) as error:
        print(f"error: {error}", file=sys.stderr)
        return next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
    return 0


def _is_run() -> bool:
    return sys.argv[1:2] == ["run"]


def _stop_on_signals() -> None:
    stopped = -float("inf")

    def stop(number: int, frame: FrameType | None) -> None:
        nonlocal stopped
        if time.monotonic() - stopped > CLEANUP_SECONDS:  # a second signal must not cut the cleaning up short
            stopped = time.monotonic()
            raise Stopped(number)

    for number in STOP_SIGNALS:
        signal.signal(number, stop)
