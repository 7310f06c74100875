"""De-duplication: the distinct determinants that H couples to a wavefunction, spread over the ranks.

This is the first stage of each round of selected CI. A source is a determinant i of the wavefunction, and a coupling is
one of its single or double excitations a, with the value H_ai c_i. Many sources reach the same determinant, so most
couplings are duplicates. They are removed by sorting, and their values are summed, which gives the numerators of
perturbation theory. The method is a distributed sample sort, as in parallel sorting by regular sampling (PSRS):

1. Determinants become sort keys: an invertible hash, so that any set of them is spread evenly over the range of keys.
2. Each rank sorts a small batch and offers evenly spaced keys from it. The quantiles of all these samples are the
   splitters, which give each rank one range of keys to own.
3. Each rank generates a batch of couplings, sorts it and sums its duplicates. It cuts the batch at the splitters, and
   an all-to-all sends each piece to its owner. So all copies of a determinant meet on one rank.
4. The owner merges the pieces and sums their duplicates, by an external merge sort where they outgrow its memory.

No rank ever holds more than a batch and its own share of the set. The sorting itself is `Engine.sum_duplicates`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from runners.rank import Rank
from workloads.sci.engines.couplings import Couplings
from workloads.sci.engines.interface import Engine
from workloads.sci.engines.memory import MAX_BATCH_COUPLINGS, Batches, Budget, Costs
from workloads.sci.engines.spill_buffer import Buffered, SpillBuffer, Spilled
from workloads.sci.hamiltonian.determinants import Array, Wavefunction, from_sort_keys, to_sort_keys
from workloads.sci.solver.stages import collectives
from workloads.support.sizes import ceil_div

_SAMPLED_COUPLINGS = 2**14  # a rank sorts about so many to draw its samples
_SMALLEST_MERGE = 2**20  # fewer rows are not worth a merge before the last
_FIRST_KEY, _END_KEY = -(2**63), 2**63  # a key is a row of int64 words, and ranges are cut on the first alone
_HEADROOM = 1.1  # a range of keys may hold somewhat more rows than its width suggests

Rows = tuple[Array, Array]  # sort keys, and a value for each


@dataclass(frozen=True)
class UniqueCandidates:
    """The de-duplicated determinants that this rank owns, and the team's counts."""

    batches: list[Buffered]  # each holds determinants, and for each its Σ H c over the sources
    unique: list[int]  # the number of distinct determinants on each rank
    generated: int  # the team's couplings, duplicates included


def unique_candidates(
    rank: Rank,
    engine: Engine,
    source: Wavefunction,
    screening: float,
    buffer: SpillBuffer,
    *,
    costs: Costs,
    batches: Batches,
    budget: Budget,
) -> UniqueCandidates:
    """The determinants to which one of `source` couples with |H c| above `screening`. All ranks call it together.

    Couplings are generated for `generate_batch` sources at a time, and the result is left in `buffer`, `infer_batch`
    determinants at a time. Raises Infeasible if a batch, at the bytes per row in `costs`, exceeds the memory `budget`.
    """
    own = slice(rank.index, None, rank.size)  # round-robin, since the sources with most couplings stand together
    couplings = Couplings(engine, source.determinants[own], source.coefficients[own], screening)
    totals, largest = zip(*rank.gather((couplings.total, couplings.largest(batches.generate_batch))), strict=True)
    budget.admit("generate_batch", batches.generate_batch, max(largest), costs.sorted_coupling)
    merge_rows = max(1, min(budget.merge_bytes // costs.sorted_coupling, MAX_BATCH_COUPLINGS // 2))

    # Rank r owns the keys from edges[r] up to edges[r + 1].
    edges = [_FIRST_KEY, *_splitters(rank, engine, couplings, costs.settings.samples, merge_rows), _END_KEY]
    sorter = _ExternalMergeSort(engine, buffer, edges[rank.index], edges[rank.index + 1], sum(totals), merge_rows)
    # A rank with fewer sources adds empty batches, since all must take part in every exchange.
    for start, end in couplings.bounds(batches.generate_batch, padded_to=ceil_div(len(source), rank.size)):
        keys, values = _sorted_batch(engine, couplings, start, end)
        if rank.size > 1:
            keys, values = collectives.all_to_all(rank, (keys, values), np.diff(_cuts(engine, keys, edges)).tolist())
        sorter.add(keys, values)

    buffered, unique = [], 0
    for keys, values in _rebatched(engine, sorter.merged(), batches.infer_batch):
        buffered.append(buffer.put(from_sort_keys(keys), values))
        unique += len(values)
    return UniqueCandidates(buffered, rank.gather(unique), sum(totals))


def _sorted_batch(engine: Engine, couplings: Couplings, start: int, end: int) -> Rows:
    """The couplings of the sources from `start` up to `end`, as distinct ascending keys with their summed values."""
    determinants, values = couplings.generate(start, end)
    return engine.sum_duplicates(to_sort_keys(determinants), values)


def _splitters(rank: Rank, engine: Engine, couplings: Couplings, samples: int, limit_rows: int) -> list[int]:
    """The keys between the ranks' ranges, from `samples` evenly spaced keys of a sorted batch on each rank."""
    if rank.size == 1:
        return []
    sources = np.searchsorted(couplings.offsets, min(_SAMPLED_COUPLINGS, limit_rows), side="right") - 1
    keys, _ = _sorted_batch(engine, couplings, 0, min(max(1, int(sources)), len(couplings)))
    count = min(samples, len(keys))
    # Each rank samples at another phase of the stride, so that together they do not repeat the same few quantiles.
    places = (np.arange(count) + (rank.index + 0.5) / rank.size) * len(keys) / max(1, count)
    offered = engine.download(keys[engine.upload(places.astype(np.int64)), 0])
    pooled = np.sort(np.concatenate(rank.gather(offered)))
    if len(pooled) < rank.size:
        return _even_edges(_FIRST_KEY, _END_KEY, rank.size)[1:-1]
    return pooled[np.arange(1, rank.size) * len(pooled) // rank.size].tolist()


def _even_edges(low: int, high: int, parts: int) -> list[int]:
    return [low + (high - low) * part // parts for part in range(parts + 1)]


def _cuts(engine: Engine, keys: Array, edges: list[int]) -> list[int]:
    """The rows of sorted keys at which the ranges between `edges` begin and end."""
    inner = engine.upload(np.array(edges[1:-1], dtype=np.int64))
    return [0, *engine.xp.searchsorted(keys[:, :1].ravel(), inner).tolist(), len(keys)]


class _ExternalMergeSort:
    """Sorts the keys from `low` up to `high` and sums their duplicates, with about `limit_rows` in memory at a time.

    Added rows are merged whenever enough have gathered. Once the distinct keys fill half of the limit, they leave the
    device as a sorted run. In the end the runs come back a narrow range of keys at a time. Since keys are evenly
    spread, the ranges can be cut beforehand so that each fits, even if none of the team's `total` rows is a duplicate.
    """

    def __init__(self, engine: Engine, buffer: SpillBuffer, low: int, high: int, total: int, limit_rows: int) -> None:
        self._engine, self._buffer, self._limit_rows = engine, buffer, limit_rows
        self._edges = _even_edges(low, high, 1 + int(_HEADROOM * total * (high - low) / 2**64 / limit_rows))
        self._runs: list[tuple[Spilled, np.ndarray]] = []  # each spilled run, and its rows at the edges
        self._pending: list[Rows] = []
        self._pending_rows = self._merged_rows = 0  # the second counts those that the last merge left

    def add(self, keys: Array, values: Array) -> None:
        """Takes more rows, in any order."""
        self._pending.append((keys, values))
        self._pending_rows += len(keys)
        # Waiting for four times as many rows keeps the cost of merging the same keys again in proportion.
        if self._pending_rows > min(self._limit_rows, max(4 * self._merged_rows, _SMALLEST_MERGE)):
            self._pending = [self._merge_pending()]
            self._pending_rows = self._merged_rows = len(self._pending[0][0])
            if self._pending_rows > self._limit_rows // 2:
                self._spill(*self._pending.pop())

    def merged(self) -> Iterator[Rows]:
        """All distinct keys with their sums, in ascending chunks."""
        if not self._runs:
            if self._pending:
                yield self._merge_pending()
            return
        if self._pending:
            self._spill(*self._merge_pending())
        # All ranges share one stream, so that the next one arrives while this one is sorted.
        ranges = range(len(self._edges) - 1)
        wanted = (
            self._buffer.rows(run, *cuts[index : index + 2].tolist())
            for index in ranges
            for run, cuts in self._runs
            if cuts[index + 1] > cuts[index]
        )
        pieces = self._buffer.stream(wanted, together=len(self._runs))
        pieces_in_range = sum((np.diff(cuts) > 0 for _, cuts in self._runs), np.zeros(len(ranges), int))
        for count in pieces_in_range[pieces_in_range > 0].tolist():
            self._pending = list(islice(pieces, count))  # type: ignore[arg-type]
            yield self._merge_pending()

    def _merge_pending(self) -> Rows:
        keys, values = self._engine.concatenate(self._pending)
        self._pending = []
        return self._engine.sum_duplicates(keys, values)

    def _spill(self, keys: Array, values: Array) -> None:
        if len(keys):
            cuts = np.array(_cuts(self._engine, keys, self._edges), np.uint32)
            self._runs.append((self._buffer.spill(keys, values), cuts))
        self._pending_rows = self._merged_rows = 0


def _rebatched(engine: Engine, chunks: Iterator[Rows], batch: int) -> Iterator[Rows]:
    """The same rows in arrays of their own, `batch` at a time."""
    held: list[Rows] = []
    missing = batch
    for keys, values in chunks:
        while len(keys):
            taken = min(missing, len(keys))
            held.append((keys[:taken], values[:taken]))
            keys, values, missing = keys[taken:], values[taken:], missing - taken
            if not missing:
                yield engine.concatenate(held)
                held, missing = [], batch
    if held:
        yield engine.concatenate(held)
