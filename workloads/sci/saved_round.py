"""The state from which `scope = "round"` times one round, so that every trial does the same work."""

from dataclasses import replace
from typing import Self

from workloads.sci.pipeline import LOOSE, Pipeline
from workloads.sci.problem import Goal
from workloads.sci.settings import Settings
from workloads.sci.solve import converge
from workloads.sci.state import State

_MAKER = Settings(selector="perturbative", growth=4, final_rounds=0)
_FITTING_STEPS = 100


class SavedRound:
    """A wavefunction that perturbation theory grew to size, and a network of the default width fitted to it."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._sized = {len(state.current): state}
        self._networks = {_MAKER.width: state.network}

    @classmethod
    def make(cls, pipeline: Pipeline, goal: Goal) -> Self:
        maker = replace(pipeline, settings=_MAKER)
        with maker.engine.capped(maker.cap_bytes):
            return cls(maker.train(converge(maker, goal), _FITTING_STEPS))

    def to_bytes(self) -> bytes:
        return self._state.to_bytes()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        return cls(State.from_bytes(data))

    def state_for(self, pipeline: Pipeline, size: int) -> State:
        """With a wavefunction of `size` determinants, as weak scaling needs, and a network of the pipeline's width."""
        settings, maker = pipeline.settings, replace(pipeline, settings=_MAKER)
        if not all(pipeline.rank.gather(size in self._sized)):
            self._sized[size] = maker.round(self._state, size, LOOSE)[0]
        alone = pipeline.rank.split(1)
        if settings.width not in self._networks:
            # Each rank fits its own copy. Adam magnifies rounding, so a team's would depend on the team's size.
            fitter = replace(maker, rank=alone, settings=replace(_MAKER, width=settings.width))
            self._networks[settings.width] = fitter.train(replace(self._state, network=0), _FITTING_STEPS).network
        return replace(
            self._sized[size], network=self._networks[settings.width], screening=settings.screening, rounds=()
        )
