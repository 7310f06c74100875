"""Stage 2: amplitudes for the candidates, and the running top K."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from runners.rank import Rank
from workloads.sci import exchange
from workloads.sci.determinants import Array, Wavefunction
from workloads.sci.engine import Engine
from workloads.sci.shelf import Arrays

Amplitudes = Callable[[Array, Array], Array]  # |ψ| of determinants, given them and their Σ H c


@dataclass(frozen=True)
class Selection:
    """On the host, in ascending order of determinant."""

    determinants: np.ndarray
    amplitudes: np.ndarray


class TopK:
    """The largest amplitudes so far; of equal ones, those of the lowest determinants.

    Amplitudes are compared in single precision. Those that symmetry makes equal are then equal whatever the order of
    the sums behind them, so that the choice among them does not depend on batches or ranks.
    """

    def __init__(self, size: int, determinants: np.ndarray, amplitudes: np.ndarray) -> None:
        self._size, self._rows = size, 0
        self._parts: list[tuple[np.ndarray, np.ndarray]] = []
        self.floor = 0.0  # no amplitude below it can enter
        self.add(determinants, amplitudes)

    def add(self, determinants: np.ndarray, amplitudes: np.ndarray) -> None:
        self._parts.append((determinants, amplitudes.astype(np.float32)))
        self._rows += len(amplitudes)
        if self._rows > 2 * self._size:
            self.best()

    def best(self) -> tuple[np.ndarray, np.ndarray]:
        determinants, amplitudes = map(np.concatenate, zip(*self._parts, strict=True))
        if len(amplitudes) > self._size:
            last = np.partition(amplitudes, -self._size)[-self._size]
            above, tied = np.flatnonzero(amplitudes > last), np.flatnonzero(amplitudes == last)
            kept = np.concatenate([above, tied[np.lexsort(determinants[tied].T)][: self._size - len(above)]])
            determinants, amplitudes, self.floor = determinants[kept], amplitudes[kept], float(last) * (1 - 1e-6)
        self._parts, self._rows = [(determinants, amplitudes)], len(amplitudes)
        return determinants, amplitudes


def outside(engine: Engine, source: Wavefunction, batches: Iterable[Arrays]) -> Iterator[tuple[Array, Array]]:
    """The batches of candidates, without those that are in the source already."""
    index = engine.index(engine.upload(source.determinants))
    for determinants, sums in batches:
        new = engine.xp.ones_like(sums, dtype=engine.xp.bool)
        new[engine.locate(index, determinants)[0]] = False
        yield determinants[new], sums[new]


def first_order(engine: Engine, electronic_energy: float) -> Amplitudes:
    """|Σ H c| / (H_aa - E), in the form of a two-level system, which stays below 1 as the gap closes."""

    def amplitudes(determinants: Array, sums: Array) -> Array:
        gaps = (engine.diagonal(determinants) - electronic_energy).clip(min=1e-12)
        return 2 * abs(sums) / (gaps + (gaps * gaps + 4 * sums * sums) ** 0.5)

    return amplitudes


def select(
    rank: Rank, engine: Engine, source: Wavefunction, batches: Iterable[Arrays], amplitudes: Amplitudes, size: int
) -> Selection:
    """The top `size` of the source's determinants, by their coefficients, and the candidates, by `amplitudes`."""
    mine = exchange.own_slice(rank, len(source))
    held = abs(source.coefficients)
    held[held.argmax()] = np.inf  # so that the next solve has something to start from
    top = TopK(size, source.determinants[mine], held[mine])
    for determinants, sums in outside(engine, source, batches):
        found = amplitudes(determinants, sums)
        entering = found >= top.floor
        top.add(engine.download(determinants[entering]), engine.download(found[entering]))
    determinants, found = top.best()
    if rank.size > 1:
        # The amplitudes alone give the team's K-th, so that only about K determinants need to travel.
        pooled = _pooled(rank, engine, found)
        entering = found >= np.partition(pooled, -size)[-size] if len(pooled) > size else found >= 0
        top = TopK(size, _pooled(rank, engine, determinants[entering]), _pooled(rank, engine, found[entering]))
        determinants, found = top.best()
    order = np.lexsort(determinants.T)
    return Selection(determinants[order], found[order])


def _pooled(rank: Rank, engine: Engine, rows: np.ndarray) -> np.ndarray:
    return engine.download(exchange.joined(rank, engine.upload(rows), rank.gather(len(rows))))
