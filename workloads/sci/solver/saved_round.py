"""The state from which `scope = "round"` times one round, so that every trial does the same work."""

from dataclasses import replace
from typing import Self

import numpy as np

from workloads.sci.problem import SolveOptions
from workloads.sci.settings import Settings
from workloads.sci.solver.convergence import converge
from workloads.sci.solver.pipeline import LOOSE, Pipeline
from workloads.sci.solver.state import SolverState
from workloads.support.first_rank import on_first_rank

_MAKER = Settings(growth=4, final_rounds=0)


class SavedRound:
    """A wavefunction that perturbation theory grew to size. A network is trained on it when a trial first needs one."""

    def __init__(self, state: SolverState) -> None:
        self._state = state
        self._sized = {len(state.current): state}
        self._networks: dict[int, np.ndarray | int] = {}

    @classmethod
    def make(cls, pipeline: Pipeline, options: SolveOptions) -> Self:
        maker = replace(pipeline, settings=_MAKER)
        with maker.engine.capped(maker.cap_bytes):
            return cls(converge(maker, options))

    def to_bytes(self) -> bytes:
        return self._state.to_bytes()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        return cls(SolverState.from_bytes(data))

    def state_for(self, pipeline: Pipeline, size: int) -> SolverState:
        """The saved state with `size` determinants, as weak scaling needs, and a network of the pipeline's width."""
        settings, gather = pipeline.settings, pipeline.rank.gather
        maker = replace(pipeline, settings=_MAKER)
        if not all(gather(size in self._sized)):
            self._sized[size] = maker.round(self._state, size, LOOSE)[0]
        state = replace(self._sized[size], screening=settings.screening, rounds=())
        if settings.selector != "network":
            return state
        if not all(gather(settings.width in self._networks)):
            # A fit on other ranks would differ by its rounding, so a rank that joins takes the first one's.
            network = on_first_rank(pipeline.rank, lambda: self._networks.get(settings.width))
            if network is None:
                trainer = replace(maker, settings=replace(_MAKER, selector="network", width=settings.width))
                network = trainer.round(self._state, len(self._state.current), LOOSE)[0].network
            self._networks[settings.width] = network
        return replace(state, network=self._networks[settings.width])
