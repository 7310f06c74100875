"""Stage 3: the Hamiltonian within the selected space. Each rank has a slice of its rows."""

from typing import Any

import numpy as np

from runners.rank import Rank
from workloads.sci.engines.couplings import Couplings
from workloads.sci.engines.interface import Engine
from workloads.sci.engines.memory import Budget, Costs
from workloads.sci.engines.spill_buffer import Item, Shelf
from workloads.sci.hamiltonian.determinants import Array
from workloads.sci.solver import collectives


class Matrix:
    """Blocks of `batch` sparse rows, on the shelf. Vectors are this rank's slice, and energies lack the core's.

    A block's columns are found as it is made, by looking its couplings up in the space; no index of all couplings
    ever exists.
    """

    def __init__(
        self, rank: Rank, engine: Engine, space: np.ndarray, shelf: Shelf, *, costs: Costs, batch: int, budget: Budget
    ) -> None:
        self.rank, self.engine, self.size, self._shelf = rank, engine, len(space), shelf
        self.rows = collectives.own_slice(rank, len(space))
        self._shares = collectives.shares(rank, len(space))
        couplings = Couplings(engine, space[self.rows], np.ones(self._shares[rank.index]), 0.0)
        totals, largest = zip(*rank.gather((couplings.total, couplings.largest(batch))), strict=True)
        budget.admit("energy_batch", batch, max(largest), costs.located_coupling)
        self.generated = sum(totals)

        on_device = engine.upload(space)
        self.determinants = on_device[self.rows]
        self.index = engine.index(on_device)
        self.diagonal = engine.zeros(len(couplings))
        self._bounds = list(couplings.bounds(batch))
        self._blocks = [self._block(couplings, self.index, start, end) for start, end in self._bounds]

    def _block(self, couplings: Couplings, index: Any, start: int, end: int) -> Item:
        engine = self.engine
        self.diagonal[start:end] = engine.diagonal(self.determinants[start:end])
        targets, values = couplings.generate(start, end)
        found, columns = engine.locate(index, targets)
        row_starts = engine.upload(couplings.offsets[start : end + 1] - couplings.offsets[start])
        return self._shelf.put(engine.xp.searchsorted(found, row_starts), columns, values[found])

    def __matmul__(self, vector: Array) -> Array:
        whole, product = self.whole(vector), self.diagonal * vector
        for (start, end), (offsets, columns, values) in zip(
            self._bounds, self._shelf.stream(self._blocks), strict=True
        ):
            product[start:end] += self.engine.multiply(offsets, columns, values, whole)
        return product

    def whole(self, vector: Array) -> Array:
        return collectives.joined(self.rank, vector, self._shares)

    def dots(self, vectors: Array, vector: Array) -> np.ndarray:
        """The inner products of each row of `vectors` with `vector`, over the team."""
        return self.engine.download(collectives.summed(self.rank, vectors @ vector))
