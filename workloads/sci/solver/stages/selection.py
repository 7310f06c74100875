"""Stage 2 of a round: the running top K, over the candidates that stream past and over the ranks."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from runners.rank import Rank
from workloads.sci.engines.interface import Engine
from workloads.sci.engines.spill_buffer import Arrays
from workloads.sci.hamiltonian.configurations import configuration_sizes, group_by_configuration, spin_complete
from workloads.sci.hamiltonian.determinants import Array, Wavefunction
from workloads.sci.hamiltonian.integrals import Filling
from workloads.sci.solver.stages import collectives
from workloads.support.sizes import ceil_div


@dataclass(frozen=True)
class Selection:
    """The selected determinants in ascending order, and the scores that they were ranked by, on the host."""

    determinants: np.ndarray
    scores: np.ndarray
    capacity: int  # their number, and any room that was too small for another whole configuration


class TopK:
    """The largest scores so far; of equal ones, those of the lowest determinants.

    Scores are compared in single precision. Those that symmetry makes equal are then equal whatever the order of
    the sums behind them, so that the choice among them does not depend on batches or ranks.
    """

    def __init__(self, engine: Engine, size: int, determinants: Array, scores: Array) -> None:
        self._engine, self._size, self._rows = engine, size, 0
        self._parts: list[tuple[Array, Array]] = []
        self._floor = 0.0  # no score below it can enter
        self.add(determinants, scores)

    def add(self, determinants: Array, scores: Array) -> None:
        """Offers more determinants, none of which was offered before."""
        xp = self._engine.xp
        rounded = xp.asarray(scores, dtype=xp.float32)
        (entering,) = xp.where(rounded >= self._floor)
        self._parts.append((self._engine.take(determinants, entering), rounded[entering]))
        self._rows += len(entering)
        if self._rows > 2 * self._size:
            self.best()

    def best(self) -> tuple[Array, Array]:
        """The top K so far, in no order. The others are dropped."""
        engine, xp = self._engine, self._engine.xp
        determinants, scores = engine.concatenate(self._parts)
        if len(scores) > self._size:
            self._floor = engine.kth_largest(scores, self._size)
            (above,), (tied,) = xp.where(scores > self._floor), xp.where(scores == self._floor)
            tied = tied[engine.argsort(engine.take(determinants, tied))]
            kept = xp.concatenate([above, tied[: self._size - len(above)]])
            determinants, scores = engine.take(determinants, kept), scores[kept]
        self._parts, self._rows = [(determinants, scores)], len(scores)
        return determinants, scores


def outside(
    engine: Engine, source: Wavefunction, batches: Iterable[Arrays], held_sums: Array | None = None
) -> Iterator[tuple[Array, Array]]:
    """The batches of candidates, without those that are in the source already. Their sums go to `held_sums`."""
    index = engine.index(engine.upload(source.determinants))
    for determinants, sums in batches:
        held, positions = engine.locate(index, determinants)
        if held_sums is not None:
            held_sums[positions] = sums[held]
        new = engine.xp.ones_like(sums, dtype=engine.xp.bool)
        new[held] = False
        (rows,) = engine.xp.where(new)
        yield engine.take(determinants, rows), sums[rows]


def two_level(sums: Array, gaps: Array) -> Array:
    """The first-order Epstein-Nesbet amplitude |Σ H c| / (H_aa - E), by which CIPSI-like methods select.

    It is taken from the exact two-level system, so that it stays below 1 as the gap closes.
    """
    gaps = gaps.clip(min=1e-12)
    return 2 * abs(sums) / (gaps + (gaps * gaps + 4 * sums * sums) ** 0.5)


def best_of_team(rank: Rank, engine: Engine, scored: Iterable[Arrays], size: int) -> tuple[Array, Array]:
    """The top `size` of all the ranks' batches of determinants and scores, in the same order on every rank."""
    batches = iter(scored)
    top = TopK(engine, size, *next(batches))
    for batch in batches:
        top.add(*batch)
    determinants, found = top.best()
    if rank.size > 1:
        # Each rank's share of K bounds the team's K-th from below, so that only about K determinants need to travel.
        share = ceil_div(size, rank.size)
        floor = min(rank.gather(engine.kth_largest(found, share) if len(found) >= share else 0.0))
        (entering,) = engine.xp.where(found >= floor)
        counts, own = rank.gather(len(entering)), (engine.take(determinants, entering), found[entering])
        pooled = (collectives.all_gather(rank, rows, counts) for rows in own)
        determinants, found = TopK(engine, size, *pooled).best()
    return determinants, found


def sorted_selection(engine: Engine, determinants: Array, scores: Array) -> Selection:
    """The selection of these determinants, which are on the device."""
    order = engine.argsort(determinants)
    return Selection(engine.download(engine.take(determinants, order)), engine.download(scores[order]), len(order))


def merged(selections: Sequence[Selection], size: int) -> Selection:
    """The top `size` of all the selections' determinants, by the sum of their squared scores."""
    determinants = np.concatenate([one.determinants for one in selections])
    order = np.lexsort(determinants.T[::-1])
    determinants, scores = determinants[order], np.concatenate([one.scores for one in selections])[order]
    (firsts,) = np.nonzero(np.append(True, (determinants[1:] != determinants[:-1]).any(axis=1)))
    scores = np.sqrt(np.add.reduceat(np.square(scores, dtype=float), firsts)).astype(np.float32)
    kept = np.sort(np.argsort(-scores, kind="stable")[:size])
    return Selection(determinants[firsts[kept]], scores[kept], len(kept))


def whole_configurations(selection: Selection, filling: Filling, size: int) -> Selection:
    """The best spin-complete space of at most `size` determinants, from the configurations that `selection` touches.

    It is the greedy solution of a knapsack problem: configurations enter by falling mean squared score, and one
    that does not fit is passed over. The first always enters, since the next eigensolver starts from it.
    """
    occupations, groups = group_by_configuration(selection.determinants, filling)
    sizes = configuration_sizes(occupations)
    weights = np.bincount(groups, np.square(selection.scores, dtype=float))
    scores = np.sqrt(weights / sizes).astype(np.float32)
    waiting = np.argsort(-scores, kind="stable")
    room = size = max(size, int(sizes[waiting[0]]))
    taken = []
    while len(waiting):
        fitting = np.searchsorted(sizes[waiting].cumsum(), room, side="right")
        taken.append(waiting[:fitting])
        room -= int(sizes[waiting[:fitting]].sum())
        waiting = waiting[fitting:][sizes[waiting[fitting:]] <= room]
    chosen = np.concatenate(taken)
    determinants, origins = spin_complete(occupations[chosen], filling)
    order = np.lexsort(determinants.T[::-1])
    capacity = size if len(chosen) < len(sizes) else len(determinants)
    return Selection(determinants[order], scores[chosen][origins][order], capacity)
