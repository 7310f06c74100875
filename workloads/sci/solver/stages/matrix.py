"""Stage 3 of a round: operators within the selected space, as sparse matrices whose rows are spread over the ranks."""

import numpy as np

from runners.rank import Rank
from workloads.sci.engines.couplings import Couplings
from workloads.sci.engines.interface import Engine
from workloads.sci.engines.memory import Budget, Costs
from workloads.sci.engines.spill_buffer import Buffered, SpillBuffer
from workloads.sci.hamiltonian.determinants import Array
from workloads.sci.solver.stages import collectives


class SelectedSpace:
    """The selected determinants on a device, and this rank's rows among them. A vector is this rank's slice."""

    def __init__(self, rank: Rank, engine: Engine, determinants: np.ndarray) -> None:
        self.rank, self.engine, self.on_host = rank, engine, determinants
        self.rows = collectives.own_slice(rank, len(determinants))
        on_device = engine.upload(determinants)
        self.own_determinants = on_device[self.rows]
        self.index = engine.index(on_device)

    def whole(self, vector: Array) -> Array:
        """The slices of all ranks, joined."""
        return collectives.all_gather(self.rank, vector, collectives.slice_lengths(self.rank, len(self.on_host)))

    def dots(self, vectors: Array, vector: Array) -> np.ndarray:
        """The inner products of each row of `vectors` with `vector`, over the team."""
        return self.engine.download(collectives.all_reduce(self.rank, vectors @ vector))

    def norm(self, vector: Array) -> float:
        return float(self.dots(vector[None], vector)[0]) ** 0.5


class SparseMatrix:
    """A diagonal, and the rest in blocks of compressed sparse rows (CSR) that wait in a spill buffer."""

    def __init__(self, space: SelectedSpace, buffer: SpillBuffer) -> None:
        self.space, self._buffer = space, buffer
        self.diagonal = space.engine.zeros(len(space.own_determinants))
        self._rows: list[slice] = []
        self._blocks: list[Buffered] = []

    def add_block(self, rows: slice, row_starts: Array, targets: Array, elements: Array) -> None:
        """Row k couples to the determinants `targets` from row_starts[k] on. Those outside the space are dropped.

        The columns are looked up as each block is made, so that no index of all couplings ever exists.
        """
        engine = self.space.engine
        inside, columns = engine.locate(self.space.index, targets)
        self._keep(rows, engine.xp.searchsorted(inside, row_starts), columns, elements[inside])

    def _keep(self, rows: slice, offsets: Array, columns: Array, elements: Array) -> None:
        self._rows.append(rows)
        self._blocks.append(self._buffer.put(offsets, columns, elements))

    def __matmul__(self, vector: Array) -> Array:
        whole, product = self.space.whole(vector), self.diagonal * vector
        for rows, (offsets, columns, values) in zip(self._rows, self._buffer.stream(self._blocks), strict=True):
            product[rows] += self.space.engine.multiply(offsets, columns, values, whole)
        return product

    def dense(self) -> np.ndarray:
        """All of a small matrix, on every rank's host."""
        space, engine = self.space, self.space.engine
        units = engine.upload(np.eye(len(space.on_host))[space.rows].T)
        return engine.download(space.whole(engine.xp.stack([self @ unit for unit in units], 1)))


class HamiltonianMatrix(SparseMatrix):
    """H without the core energy, built `batch` rows at a time. `generated` counts the couplings that the team made."""

    def __init__(self, space: SelectedSpace, buffer: SpillBuffer, *, costs: Costs, batch: int, budget: Budget) -> None:
        super().__init__(space, buffer)
        engine, count = space.engine, len(self.diagonal)
        search = engine.row_search(space.on_host, space.rows, batch, 2 * budget.merge_bytes)
        sources = space.on_host[:0] if search else space.on_host[space.rows]  # each rank may go its own way
        couplings = Couplings(engine, sources, np.ones(len(sources)), 0.0)
        totals, largest = zip(*space.rank.gather((couplings.total, couplings.largest(batch))), strict=True)
        budget.admit("energy_batch", batch, max(largest), costs.located_coupling)
        self.generated = sum(totals)
        for start in range(0, count, batch):
            end = min(start + batch, count)
            self.diagonal[start:end] = engine.diagonal(space.own_determinants[start:end])
            if search:
                self._keep(slice(start, end), *search.block(space.rows.start + start, space.rows.start + end))
            else:
                row_starts = engine.upload(couplings.offsets[start : end + 1] - couplings.offsets[start])
                self.add_block(slice(start, end), row_starts, *couplings.generate(start, end))
