"""A rank's source determinants, as a stream of batches of their couplings."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from workloads.sci.engines.interface import Engine
from workloads.sci.hamiltonian.determinants import Array
from workloads.sci.hamiltonian.excitation_tables import NEGLIGIBLE


class Couplings:
    """The singles and doubles of `sources`. They are counted first, so that each batch's size is known beforehand.

    A coupling is kept where its matrix element times the source's weight is above `screening`: the heat-bath criterion.
    Those of source k are the rows from offsets[k] up to offsets[k + 1].
    """

    def __init__(self, engine: Engine, sources: np.ndarray, weights: np.ndarray, screening: float) -> None:
        cutoffs = np.maximum(screening / np.maximum(abs(weights), 1e-100), NEGLIGIBLE)
        self._engine = engine
        self._sources, self._cutoffs, self._weights = map(engine.upload, (sources, cutoffs, weights))
        with engine.timing_generation():
            self._counts = engine.count(self._sources, self._cutoffs)
        self.offsets = np.concatenate([[0], engine.download(self._counts.sum(1)).cumsum()])
        self.total = int(self.offsets[-1])

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def bounds(self, batch: int, padded_to: int = 0) -> Iterator[tuple[int, int]]:
        """Each batch's first source and end. Empty batches follow, as if there were `padded_to` sources."""
        return pairwise(min(start, len(self)) for start in range(0, max(len(self), padded_to) + batch, batch))

    def largest(self, batch: int) -> int:
        """The couplings in the largest batch of so many sources."""
        return max((int(self.offsets[end] - self.offsets[start]) for start, end in self.bounds(batch)), default=0)

    def generate(self, start: int, end: int) -> tuple[Array, Array]:
        """The determinants coupled to the sources from `start` up to `end`, and H times their source's weight."""
        rows, total = slice(start, end), int(self.offsets[end] - self.offsets[start])
        with self._engine.timing_generation():
            return self._engine.generate(
                self._sources[rows], self._cutoffs[rows], self._weights[rows], self._counts[rows], total
            )
