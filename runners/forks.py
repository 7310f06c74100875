"""Resetting objects in a forked child, which has none of its parent's threads and must not use its sockets."""

import os
import weakref
from typing import Protocol


class Resettable(Protocol):
    """An object that holds locks, threads or connections."""

    def reset_after_fork(self) -> None:
        """Gives up, in a forked child, what belongs to the parent."""


_LIVING: "weakref.WeakSet[Resettable]" = weakref.WeakSet()


def reset_in_children(owner: Resettable) -> None:
    """Has `owner.reset_after_fork` called in each child that is forked while it lives."""
    _LIVING.add(owner)


def _reset_all() -> None:
    for owner in list(_LIVING):
        owner.reset_after_fork()


os.register_at_fork(after_in_child=_reset_all)
