"""Stage 1: the distinct determinants coupled to a wavefunction, spread over the ranks by regular sampling.

Each batch is sorted where it was made, cut at the splitters, and sent to the ranks that own its pieces. An owner merges
what it gets, so no rank ever holds more than a batch and its own share of the set.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from runners.rank import Rank
from workloads.sci.engines.couplings import Couplings
from workloads.sci.engines.interface import Engine
from workloads.sci.engines.memory import MAX_BATCH_COUPLINGS, Batches, Budget, Costs
from workloads.sci.engines.spill_buffer import Item, Shelf, Spilled
from workloads.sci.hamiltonian.determinants import Array, Wavefunction, scramble, unscramble
from workloads.sci.solver import collectives

_PILOT_COUPLINGS = 2**14  # that a rank sorts to draw its samples
_SMALLEST_MERGE = 2**20  # rows; fewer are not worth a merge before the last
_LOWEST, _END = -(2**63), 2**63


@dataclass(frozen=True)
class Candidates:
    """This rank's share of the set, on the shelf in batches of determinants and their Σ H c over the sources."""

    items: list[Item]
    unique: list[int]  # on each rank
    generated: int  # over the team, duplicates included


def coupled_set(
    rank: Rank,
    engine: Engine,
    source: Wavefunction,
    screening: float,
    shelf: Shelf,
    *,
    costs: Costs,
    batches: Batches,
    budget: Budget,
) -> Candidates:
    mine = slice(rank.index, None, rank.size)  # dealt like cards, since the heavy sources stand together
    couplings = Couplings(engine, source.determinants[mine], source.coefficients[mine], screening)
    totals, largest = zip(*rank.gather((couplings.total, couplings.largest(batches.generate_batch))), strict=True)
    budget.admit("generate_batch", batches.generate_batch, max(largest), costs.sorted_coupling)
    merge_rows = max(1, min(budget.merge_bytes // costs.sorted_coupling, MAX_BATCH_COUPLINGS // 2))

    edges = [_LOWEST, *_splitters(rank, engine, couplings, costs.settings.samples, merge_rows), _END]
    runs = _Runs(engine, shelf, edges[rank.index], edges[rank.index + 1], sum(totals), merge_rows)
    for start, end in couplings.bounds(batches.generate_batch, padded_to=-(-len(source) // rank.size)):
        keys, values = _sorted_batch(engine, couplings, start, end)
        if rank.size > 1:
            keys, values = collectives.all_to_all(rank, (keys, values), np.diff(_cuts(engine, keys, edges)).tolist())
        runs.add(keys, values)

    items, unique = [], 0
    for keys, values in _rebatched(engine, runs.merged(), batches.infer_batch):
        items.append(shelf.put(unscramble(keys), values))
        unique += len(values)
    return Candidates(items, rank.gather(unique), sum(totals))


def _sorted_batch(engine: Engine, couplings: Couplings, start: int, end: int) -> tuple[Array, Array]:
    determinants, values = couplings.generate(start, end)
    return engine.compact(scramble(determinants), values)


def _splitters(rank: Rank, engine: Engine, couplings: Couplings, samples: int, limit_rows: int) -> list[int]:
    """The first words of the keys at which each rank's share ends, from evenly spaced samples of a sorted pilot."""
    if rank.size == 1:
        return []
    sources = np.searchsorted(couplings.offsets, min(_PILOT_COUPLINGS, limit_rows), side="right") - 1
    keys, _ = _sorted_batch(engine, couplings, 0, min(max(1, int(sources)), len(couplings)))
    count = min(samples, len(keys))
    # Each rank samples at another phase of the stride, so that together they do not repeat the same few quantiles.
    places = (np.arange(count) + (rank.index + 0.5) / rank.size) * len(keys) / max(1, count)
    offered = engine.download(keys[engine.upload(places.astype(np.int64)), 0])
    pooled = np.sort(np.concatenate(rank.gather(offered)))
    if len(pooled) < rank.size:
        return _even_edges(_LOWEST, _END, rank.size)[1:-1]
    return pooled[np.arange(1, rank.size) * len(pooled) // rank.size].tolist()


def _even_edges(low: int, high: int, parts: int) -> list[int]:
    return [low + (high - low) * part // parts for part in range(parts + 1)]


def _cuts(engine: Engine, keys: Array, edges: list[int]) -> list[int]:
    """The rows of sorted keys at which the ranges between `edges` begin and end."""
    inner = engine.upload(np.array(edges[1:-1], dtype=np.int64))
    return [0, *engine.xp.searchsorted(keys[:, :1].ravel(), inner).tolist(), len(keys)]


class _Runs:
    """Merges the keys from `low` up to `high`, never many more than `limit_rows` at a time.

    When the distinct keys outgrow that, they are spilled as a sorted run. The runs come back in narrower ranges, each
    of which fits even if none of the team's `total` couplings is a duplicate.
    """

    def __init__(self, engine: Engine, shelf: Shelf, low: int, high: int, total: int, limit_rows: int) -> None:
        self._engine, self._shelf, self._limit_rows = engine, shelf, limit_rows
        self._edges = _even_edges(low, high, 1 + int(1.1 * total * (high - low) / 2**64 / limit_rows))
        self._spilled: list[tuple[Spilled, np.ndarray]] = []  # each run, and its rows at the edges
        self._pending: list[tuple[Array, Array]] = []
        self._rows = self._merged_rows = 0

    def add(self, keys: Array, values: Array) -> None:
        self._pending.append((keys, values))
        self._rows += len(keys)
        if self._rows > min(self._limit_rows, max(4 * self._merged_rows, _SMALLEST_MERGE)):
            self._pending = [self._merge()]
            self._rows = self._merged_rows = len(self._pending[0][0])
            if self._rows > self._limit_rows // 2:
                self._spill(*self._pending.pop())

    def merged(self) -> Iterator[tuple[Array, Array]]:
        if not self._spilled:
            if self._pending:
                yield self._merge()
            return
        if self._pending:
            self._spill(*self._merge())
        # One stream for all ranges, so that the next one arrives while this one is sorted.
        ranges = range(len(self._edges) - 1)
        tickets = (
            self._shelf.rows(run, *cuts[index : index + 2].tolist())
            for index in ranges
            for run, cuts in self._spilled
            if cuts[index + 1] > cuts[index]
        )
        pieces = self._shelf.stream(tickets, together=len(self._spilled))
        for count in sum((np.diff(cuts) > 0 for _, cuts in self._spilled), np.zeros(len(ranges), int)).tolist():
            if count:
                self._pending = list(islice(pieces, count))  # type: ignore[arg-type]
                yield self._merge()

    def _merge(self) -> tuple[Array, Array]:
        keys, values = map(self._engine.xp.concatenate, zip(*self._pending, strict=True))
        self._pending = []
        return self._engine.compact(keys, values)

    def _spill(self, keys: Array, values: Array) -> None:
        if len(keys):
            cuts = np.array(_cuts(self._engine, keys, self._edges), np.uint32)
            self._spilled.append((self._shelf.spill(keys, values), cuts))
        self._rows = self._merged_rows = 0


def _rebatched(engine: Engine, chunks: Iterator[tuple[Array, Array]], batch: int) -> Iterator[tuple[Array, ...]]:
    """The same rows in arrays of their own, `batch` at a time."""
    held: list[tuple[Array, Array]] = []
    missing = batch
    for keys, values in chunks:
        while len(keys):
            held.append((keys[:missing], values[:missing]))
            keys, values, missing = keys[missing:], values[missing:], missing - len(held[-1][0])
            if not missing:
                yield tuple(map(engine.xp.concatenate, zip(*held, strict=True)))
                held, missing = [], batch
    if held:
        yield tuple(map(engine.xp.concatenate, zip(*held, strict=True)))
