"""How a long computation says how far it has come, to whoever listens. With no listener, that costs next to nothing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    """So many of a computation's steps are done. `noun` says what they are, such as "slices"."""

    done: float
    total: float
    noun: str
    detail: str = ""


Listener = Callable[[Progress], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def report_progress(done: float, total: float, noun: str, detail: str = "") -> None:
    """Tells this thread's listener, if there is one. In a library's workers, the first rank's reaches the caller."""
    if listener := _listener.get():
        listener(Progress(done, total, noun, detail))


def current_listener() -> Listener | None:
    """Returns this thread's listener, or None."""
    return _listener.get()


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    """Gives `listener` the progress that this thread reports within the block."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
