"""A round for several states, which share one selected space.

Each state lies in one symmetry sector and ranks that sector's candidates, and the space goes to the determinants with
the largest weight summed over the states. A state that nothing is selected for falls behind and is never found. So more
states are followed than are wanted, each until its second-order estimate shows that it is not among the lowest.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from workloads.errors import BadInput
from workloads.sci.engines.memory import Budget
from workloads.sci.hamiltonian.determinants import Wavefunction
from workloads.sci.solver.pipeline import TIGHT, Pipeline, RoundLog, finer_screening
from workloads.sci.solver.sectors import Sectors
from workloads.sci.solver.stages.selection import Selection, merged, whole_configurations
from workloads.sci.solver.stages.selector import Selector
from workloads.sci.solver.state import SolverState

# A state is followed while it trails the last wanted one by less than this share of a correction, and these Hartree.
DOUBT, _LEAST_MARGIN = 0.5, 1e-3
_DEGENERATE = 0.05  # states whose estimates differ by less than this share of a correction count as degenerate
_HELD = 1e3  # the score that keeps a wanted state's heaviest determinant in the space


@dataclass(frozen=True)
class _Proposal:
    """The determinants that one state would select."""

    source: Wavefunction  # within its sector
    sector: int
    selection: Selection
    correction: float  # of second order; 0 where no state is to be dropped
    generated: int
    unique: np.ndarray  # on each rank

    @property
    def estimate(self) -> float:
        return self.source.energy + self.correction


@dataclass(frozen=True)
class SeveralStates:
    """The stages of a round for the `wanted` lowest states. All ranks call its methods together."""

    pipeline: Pipeline
    sectors: Sectors
    wanted: int

    def round(self, state: SolverState, size: int, tolerance: float, doubt: float = DOUBT) -> SolverState:
        """Moves to the best `size` determinants for the states that may still be among the lowest.

        An estimate may be wrong by `doubt` times its correction: with 0 only the wanted states are kept, and with
        infinity all. Raises Infeasible if a batch does not fit, and BadInput if the states do not fit in `size`.
        """
        pipeline, log = self.pipeline, RoundLog(self.pipeline.rank, self.pipeline.engine)
        budget, screening = pipeline.budget(max(size, len(state.current))), state.screening
        sources = self.sectors.confined(state.current_states)
        judged = len(sources) > self.wanted and doubt < math.inf
        selector = pipeline.selector(state, budget)
        while True:  # until the screening leaves enough
            proposals = [self._propose(selector, source, size, screening, judged, budget, log) for source in sources]
            if judged:
                state = replace(state, rival_gap=self._rival_gap(proposals))
                proposals = self._contenders(proposals, doubt)
            unique = _distinct_candidates(proposals)
            finer = finer_screening(screening, int(unique.sum()), size)
            if finer == screening:
                break
            screening = finer
        with log.stage("infer"):
            selection = merged([one.selection for one in proposals] + _held(proposals[: self.wanted]), size)
            selection = whole_configurations(selection, pipeline.hamiltonian.filling, size)
        if len(selection.determinants) > size:
            raise self._too_few_determinants(size)
        log.generated, log.unique = sum(one.generated for one in proposals), unique.tolist()
        if selection.capacity < size:  # the sectors are exhausted, so this round may be the last
            tolerance = TIGHT
        if len(selection.determinants) == pipeline.hamiltonian.filling.determinants and doubt:
            state = replace(state, rival_gap=None)  # the states that were in doubt become exact
        with log.stage("train"):
            state = replace(state, screening=screening, network=selector.learn())
        return self.solved(state, [one.source for one in proposals], selection, tolerance, log)

    def solved(
        self,
        state: SolverState,
        previous: Sequence[Wavefunction],
        selection: Selection,
        tolerance: float,
        log: RoundLog,
        spare: int = 0,
    ) -> SolverState:
        """The state after a round that selected `selection`, with a record of that round.

        Each sector is solved on its own, for as many states as `previous` has in it and `spare` more. The wanted ones
        come first in `previous`. Raises BadInput if the selection is too small to hold those.
        """
        pipeline, determinants = self.pipeline, selection.determinants
        labels, sectors = self.sectors.labels(determinants), [self.sectors.of(one) for one in previous]
        found = []
        for sector in dict.fromkeys(sectors):
            (rows,) = np.nonzero(labels == sector)
            guesses = [one for one, label in zip(previous, sectors, strict=True) if label == sector]
            count, lowest = min(len(guesses) + spare, len(rows)), []
            if count:
                budget = pipeline.budget(len(rows), count)
                with pipeline.engine.spill_buffer(budget.buffer_bytes + budget.merge_bytes) as buffer:
                    with log.stage("energy"):
                        matrices = pipeline.matrices(determinants[rows], state.spin_adapted, buffer, budget)
                        guesses = guesses[:count] + guesses[:1] * (count - len(guesses))
                        lowest = pipeline.lowest_states(matrices, guesses, tolerance, stir=self.wanted > 1)
                    log.couplings += matrices.hamiltonian.generated
                    log.spilled_bytes += buffer.spilled_bytes
            if len(lowest) < sectors[: self.wanted].count(sector):
                raise self._too_few_determinants(selection.capacity)
            found += [one.embedded(determinants, rows) for one in lowest]
        order = pipeline.rank.gather(np.argsort([round(one.energy, 9) for one in found], kind="stable"))[0]
        current = [found[k] for k in order]
        energy = _mean_energy(current[: self.wanted])
        best = current[: self.wanted] if energy <= _mean_energy(state.best_states) + 1e-12 else state.best_states
        record = log.record(len(determinants), energy, selection.capacity, state.spin_adapted)
        state = replace(state, current=current[0], excited=tuple(current[1:]), rounds=(*state.rounds, record))
        return replace(state, best=best[0], best_excited=tuple(best[1:]))

    def _propose(
        self,
        selector: Selector,
        source: Wavefunction,
        size: int,
        screening: float,
        judged: bool,
        budget: Budget,
        log: RoundLog,
    ) -> _Proposal:
        pipeline, engine, sector = self.pipeline, self.pipeline.engine, self.sectors.of(source)
        with engine.spill_buffer(budget.buffer_bytes) as buffer:
            with log.stage("generate"):
                candidates = pipeline.candidates(source, screening, buffer, budget)
            with log.stage("infer"):
                selection = selector.select(source, buffer.stream(candidates.batches), size, screening)
                correction = 0.0
                if judged:
                    correction = pipeline.correction(source, buffer.stream(candidates.batches), damped=True)
        log.couplings += candidates.generated
        log.spilled_bytes += buffer.spilled_bytes
        inside = self.sectors.labels(selection.determinants) == sector  # rounding in the integrals lets others in
        selection = Selection(selection.determinants[inside], selection.scores[inside], int(inside.sum()))
        return _Proposal(source, sector, selection, correction, candidates.generated, np.array(candidates.unique))

    def _contenders(self, proposals: list[_Proposal], doubt: float) -> list[_Proposal]:
        """Those whose state may be among the wanted ones, by rising estimate. `proposals` rise in energy."""
        corrections = np.array([one.correction for one in proposals])
        estimates = np.round([one.estimate for one in proposals], 7)
        order = estimates.argsort(kind="stable")
        last = order[self.wanted - 1]
        kept = np.isin(np.arange(len(order)), order[: self.wanted])
        if doubt:
            kept |= estimates - estimates[last] <= doubt * np.maximum(-corrections, -corrections[last]) + _LEAST_MARGIN
        # Davidson's method finds a state only together with all below it in its sector.
        sectors = np.array([one.sector for one in proposals])
        chosen = [k for k in order.tolist() if kept[k:][sectors[k:] == sectors[k]].any()]
        return [proposals[k] for k in self.pipeline.rank.gather(chosen)[0]]

    def _rival_gap(self, proposals: list[_Proposal]) -> float | None:
        """How far above the last wanted state the first other one is estimated that may truly be over 1 mHa lower.

        A degenerate partner does not count, since either of the two is a right answer.
        """
        ranked = sorted(proposals, key=lambda one: one.estimate)
        last, gaps = ranked[self.wanted - 1], []
        for one in ranked[self.wanted :]:
            unknown = -min(one.correction, last.correction)
            gap, unlike = one.estimate - last.estimate, abs(one.correction - last.correction)
            partner = gap < _DEGENERATE * unknown and unlike < 2 * _DEGENERATE * unknown
            if not partner and gap < DOUBT * unknown - _LEAST_MARGIN:
                gaps.append(gap)
        return self.pipeline.rank.gather(min(gaps, default=None))[0]

    def _too_few_determinants(self, size: int) -> BadInput:
        return BadInput(
            f"states = {self.wanted} do not fit in {size:,} determinants, since each needs all the spin arrangements "
            "of its open shells; raise max_determinants or lower states"
        )


def _held(proposals: Sequence[_Proposal]) -> list[Selection]:
    """A determinant of its own for each state, the heaviest that is left, with a score that no candidate has."""
    held: dict[bytes, Selection] = {}
    for source in (one.source for one in proposals):
        for row in np.argsort(-abs(source.coefficients).astype(np.float32), kind="stable")[: len(proposals)]:
            determinant = source.determinants[[row]]
            if determinant.tobytes() not in held:
                held[determinant.tobytes()] = Selection(determinant, np.array([_HELD]), 1)
                break
    return list(held.values())


def _distinct_candidates(proposals: Sequence[_Proposal]) -> np.ndarray:
    """A lower bound on each rank's distinct candidates: the most that one state has, summed over the sectors."""
    most = {one.sector: one.unique for one in sorted(proposals, key=lambda one: one.unique.sum())}
    return np.sum(list(most.values()), axis=0)


def _mean_energy(states: Sequence[Wavefunction]) -> float:
    return sum(one.energy for one in states) / len(states)
