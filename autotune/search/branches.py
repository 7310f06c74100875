"""Which points would repeat a trial, where trials ask for different parameters and nothing declares the conditions."""

import math
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from search_spaces.coordinates import is_in, keys

Columns = tuple[int, ...]  # a branch: the parameters that a trial asked for

_CHANCE = 0.05  # below it, an order of trials is put down to an edit


class Branches:
    """The trials of an Optuna study, grouped by the parameters that they asked for.

    A point repeats a trial if it agrees with it in all that the trial asked for.
    That stops holding when the objective is edited to ask for more. The trials of a branch are dropped once a later
    trial agrees with one of them and asks on. They are doubted if they all came before every trial that asked for more,
    and Fisher's exact test finds that order unlikely: a condition would have mixed the two kinds. A doubt that was
    wrong costs one repeat, and ends with it.
    """

    def __init__(self) -> None:
        self._finished: dict[Columns, set[bytes]] = {}
        self._running: dict[Columns, set[bytes]] = defaultdict(set)
        # For each branch that has not recurred since a trial asked for more: its values in those trials.
        self._asked_on: dict[Columns, set[bytes]] = {}

    def finish(self, point: np.ndarray) -> bool:
        """Records a trial that has ended, and returns whether that frees points which were taken for repeats."""
        asked, frees = _asked(point), False
        if any(set(asked) < set(other) for other in self._finished):
            self._asked_on.pop(asked, None)
        else:
            self._asked_on.setdefault(asked, set())
        for shorter in [other for other in self._finished if set(other) < set(asked)]:
            values, was_doubted = _key(point, shorter), self._is_doubted(shorter)
            if values in self._finished[shorter]:
                del self._finished[shorter]
                self._asked_on.pop(shorter, None)
                frees = True
            elif shorter in self._asked_on:
                self._asked_on[shorter].add(values)
                frees |= self._is_doubted(shorter) and not was_doubted
        self._finished.setdefault(asked, set()).add(_key(point, asked))
        return frees

    def set_running(self, points: Iterable[np.ndarray]) -> None:
        """Replaces the points of the running trials. One that may still ask for more parameters is left out."""
        self._running.clear()
        for point in points:
            asked = _asked(point)
            if asked in self._finished or len(asked) == len(point):
                self._running[asked].add(_key(point, asked))

    def repeats(self, points: np.ndarray) -> np.ndarray:
        """Returns, for each point, whether it would repeat a trial."""
        repeats = np.zeros(len(points), dtype=bool)
        for asked, taken in (*self._finished.items(), *self._running.items()):
            if not self._is_doubted(asked):
                repeats |= is_in(points[:, asked], taken)
        return repeats

    def _is_doubted(self, asked: Columns) -> bool:
        if not self._asked_on.get(asked):
            return False
        earlier, later = len(self._finished[asked]), len(self._asked_on[asked])
        return math.comb(earlier + later, earlier) >= 1 / _CHANCE


def _asked(point: np.ndarray) -> Columns:
    return tuple(np.flatnonzero(~np.isnan(point)).tolist())


def _key(point: np.ndarray, columns: Columns) -> bytes:
    return keys(point[None, columns])[0]
