"""Gives a forked child its own locks and workers. It has none of its parent's threads, and must not use its sockets."""

import os
import weakref
from typing import Protocol


class Resettable(Protocol):
    def reset_after_fork(self) -> None: ...


_LIVING: "weakref.WeakSet[Resettable]" = weakref.WeakSet()


def reset_in_children(owner: Resettable) -> None:
    """Has `owner.reset_after_fork` called in each child that is forked while it lives."""
    _LIVING.add(owner)


def _reset_all() -> None:
    for owner in list(_LIVING):
        owner.reset_after_fork()


os.register_at_fork(after_in_child=_reset_all)
