"""One round: generate and de-duplicate, infer and select, then solve in the selected space and train."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from runners.rank import Rank
from workloads.sci.engines.interface import Engine
from workloads.sci.engines.memory import Batches, Budget, Costs
from workloads.sci.engines.spill_buffer import Arrays, SpillBuffer
from workloads.sci.hamiltonian.configurations import spin_complete
from workloads.sci.hamiltonian.determinants import Array, Wavefunction, pack
from workloads.sci.hamiltonian.excitation_tables import NEGLIGIBLE
from workloads.sci.hamiltonian.integrals import Hamiltonian
from workloads.sci.settings import Settings
from workloads.sci.solver.stages import collectives
from workloads.sci.solver.stages.davidson import lowest_eigenpairs
from workloads.sci.solver.stages.deduplication import UniqueCandidates, unique_candidates
from workloads.sci.solver.stages.matrix import HamiltonianMatrix, SelectedSpace
from workloads.sci.solver.stages.selection import Selection, outside, two_level, whole_configurations
from workloads.sci.solver.stages.selector import SELECTORS, Selector
from workloads.sci.solver.stages.spin import SpinMatrix
from workloads.sci.solver.state import Round, SolverState

TIGHT, LOOSE = 1e-5, 2e-3  # of Davidson's residual; the energy is off by its square over the gap
_STIR, _STIR_GAP = 1e-3, 0.1  # the norm of a guess's random part, and the Hartree over which that falls off
_SPARE_CANDIDATES = 2  # per place in the space, below which the screening is too coarse


@dataclass(frozen=True)
class Pipeline:
    """The stages of a round, on one rank. All ranks call its methods together, and get the same answers."""

    rank: Rank
    engine: Engine
    hamiltonian: Hamiltonian
    settings: Settings
    cap_bytes: int

    @property
    def costs(self) -> Costs:
        return Costs(self.hamiltonian.filling, self.settings)

    def batches(self, budget: Budget) -> Batches:
        return Batches.fitting(self.costs, self.rank.device.kind, budget.cap_bytes, budget.resident_bytes)

    def budget(self, determinants: int, states: int = 1) -> Budget:
        """The memory of a round with so many selected determinants, and so many states of one sector in them."""
        costs = self.costs
        each = costs.selected + (states - 1) * costs.further_state
        return Budget(self.cap_bytes, self.engine.resident_bytes + costs.network + determinants * each)

    def begin(self, start: np.ndarray, seed: int = 0, *, spin_adapted: bool = False) -> SolverState:
        """The state before the first round: the determinant `start` alone or, if spin-adapted, its configuration."""
        first = Wavefunction(pack(start[None]), np.ones(1), float(self.hamiltonian.diagonal(start)))
        if spin_adapted:
            determinants, _ = spin_complete(start[None], self.hamiltonian.filling)
            budget = self.budget(len(determinants))
            with self.engine.spill_buffer(budget.buffer_bytes + budget.merge_bytes) as buffer:
                (first,) = self.lowest_states(self.matrices(determinants, True, buffer, budget), [first], TIGHT)
        return SolverState(start, first, first, self.settings.screening, seed, spin_adapted=spin_adapted)

    def round(
        self, state: SolverState, size: int, tolerance: float = TIGHT, target_energy: float | None = None
    ) -> tuple[SolverState, Selection]:
        """Moves to the best `size` determinants among the current ones and those coupled to them.

        `tolerance` bounds Davidson's residual. The network is left as it is where no round will follow: at
        `target_energy`, and in the whole space. Raises Infeasible if a batch does not fit.
        """
        budget, log = self.budget(max(size, len(state.current))), RoundLog(self.rank, self.engine)
        selector, screening = self.selector(state, budget), state.screening
        while True:  # until the screening leaves enough
            with self.engine.spill_buffer(budget.buffer_bytes) as buffer:
                with log.stage("generate"):
                    candidates = self.candidates(state.current, screening, buffer, budget)
                log.couplings += candidates.generated
                finer = finer_screening(screening, sum(candidates.unique), size if len(state.current) > 1 else 0)
                if finer != screening:
                    screening = finer
                    continue
                with log.stage("infer"):
                    selection = selector.select(state.current, buffer.stream(candidates.batches), size, screening)
                    candidates.batches.clear()
                    if state.spin_adapted:
                        selection = whole_configurations(selection, self.hamiltonian.filling, size)
                break
        with self.engine.spill_buffer(budget.buffer_bytes + budget.merge_bytes) as matrix_buffer:
            with log.stage("energy"):
                matrices = self.matrices(selection.determinants, state.spin_adapted, matrix_buffer, budget)
                (current,) = self.lowest_states(matrices, [state.current], tolerance)
            reached = target_energy is not None and current.energy <= target_energy
            done = reached or len(current) == self.hamiltonian.filling.determinants
            with log.stage("train"):
                weights = state.network if done else selector.learn()

        log.generated, log.unique = candidates.generated, candidates.unique
        log.couplings += matrices.hamiltonian.generated
        log.spilled_bytes = buffer.spilled_bytes + matrix_buffer.spilled_bytes
        record = log.record(len(current), current.energy, selection.capacity, state.spin_adapted)
        best = current if current.energy <= state.best.energy + 1e-12 else state.best
        state = replace(state, current=current, best=best, screening=screening, network=weights)
        return replace(state, rounds=(*state.rounds, record)), selection

    def candidates(
        self, source: Wavefunction, screening: float, buffer: SpillBuffer, budget: Budget
    ) -> UniqueCandidates:
        """This rank's share of the distinct determinants coupled to `source`, left in `buffer`."""
        costs, batches = self.costs, self.batches(budget)
        rank, engine = self.rank, self.engine
        found = unique_candidates(rank, engine, source, screening, buffer, costs=costs, batches=batches, budget=budget)
        largest = min(batches.infer_batch, max(*found.unique, len(source)))
        budget.admit("infer_batch", batches.infer_batch, largest, costs.inferred)
        return found

    def second_order(self, source: Wavefunction, screening: float, *, damped: bool = False) -> float:
        """The Epstein-Nesbet correction. `damped` treats each term as a two-level system, which cannot diverge."""
        budget = self.budget(len(source))
        with self.engine.spill_buffer(budget.buffer_bytes) as buffer:
            batches = self.candidates(source, screening, buffer, budget).batches
            return self.correction(source, buffer.stream(batches), damped=damped)

    def correction(self, source: Wavefunction, batches: Iterable[Arrays], *, damped: bool) -> float:
        """`second_order`, from this rank's batches of the candidates of `source`."""
        engine = self.engine
        energy, total = source.energy - self.hamiltonian.core, engine.zeros(1)
        for determinants, sums in outside(engine, source, batches):
            gaps = engine.diagonal(determinants) - energy
            if damped:
                total -= abs(sums) @ two_level(sums, gaps)
            else:
                gaps[abs(gaps) < 1e-13] += 1e-12  # a degenerate determinant that does not couple must add nothing
                total -= sums @ (sums / gaps)
        return float(collectives.all_reduce(self.rank, total)[0])

    def selector(self, state: SolverState, budget: Budget) -> Selector:
        """What ranks determinants in the round after `state`."""
        kind, batch = SELECTORS[self.settings.selector], self.batches(budget).infer_batch
        return kind(self.rank, self.engine, self.hamiltonian, self.settings, state.network, batch)

    def matrices(self, determinants: np.ndarray, spin_adapted: bool, buffer: SpillBuffer, budget: Budget) -> "Matrices":
        """The operators within these determinants, whose blocks wait in `buffer`."""
        space, batch = SelectedSpace(self.rank, self.engine, determinants), self.batches(budget).energy_batch
        hamiltonian = HamiltonianMatrix(space, buffer, costs=self.costs, batch=batch, budget=budget)
        spin = SpinMatrix(space, buffer, costs=self.costs, batch=batch, budget=budget) if spin_adapted else None
        return Matrices(hamiltonian, spin)

    def lowest_states(
        self, matrices: "Matrices", previous: Sequence[Wavefunction], tolerance: float, *, stir: bool = False
    ) -> list[Wavefunction]:
        """The lowest eigenvectors, from the parts of `previous` that lie in the matrices' space; fewer if it has fewer.

        Davidson's method keeps any symmetry that its guesses have. `stir` adds a little of all the low determinants.
        """
        engine, space, diagonal = self.engine, matrices.hamiltonian.space, matrices.hamiltonian.diagonal
        guesses, random = engine.zeros(len(previous), len(diagonal)), np.random.default_rng(0)
        for guess, state in zip(guesses, previous, strict=True):
            rows, positions = engine.locate(space.index, engine.upload(state.determinants))
            whole = engine.zeros(len(space.on_host))
            whole[positions] = engine.upload(state.coefficients)[rows]
            guess += whole[space.rows]
            if stir:
                gaps = diagonal - float(space.whole(diagonal).min()) + _STIR_GAP
                noise = engine.upload(random.standard_normal(len(whole))[space.rows]) / gaps**2
                guess += _STIR / space.norm(noise) * noise
        energies, vectors = lowest_eigenpairs(matrices.hamiltonian, guesses, tolerance, matrices.project)
        return [
            Wavefunction(space.on_host, engine.download(space.whole(vector)), energy + self.hamiltonian.core)
            for energy, vector in zip(energies.tolist(), vectors, strict=True)
        ]


def finer_screening(screening: float, candidates: int, size: int) -> float:
    """`screening`, lowered by a step if it left too few `candidates` for a space of `size` determinants."""
    if candidates >= max(1, _SPARE_CANDIDATES * size):
        return screening
    return screening / 8 if screening > NEGLIGIBLE else 0.0


@dataclass(frozen=True)
class Matrices:
    """H within a selected space and, if the round is spin-adapted, S₋S₊."""

    hamiltonian: HamiltonianMatrix
    spin: SpinMatrix | None

    def project(self, vector: Array) -> Array:
        return self.spin.project(vector) if self.spin else vector


class RoundLog:
    """Gathers the times and counts of one round, as `Round` describes them."""

    def __init__(self, rank: Rank, engine: Engine) -> None:
        self._rank, self._engine = rank, engine
        self._seconds = {f"{name}_seconds": 0.0 for name in ("generate", "infer", "energy", "train")}
        self._earlier_kernel_seconds = engine.generation_seconds()
        self.generated = self.couplings = 0
        self.spilled_bytes = 0  # from this rank
        self.unique = [0] * rank.size  # on each rank

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Adds the enclosed work to the time of a stage."""
        start = time.perf_counter()
        yield
        self._engine.synchronize()
        self._seconds[f"{name}_seconds"] += time.perf_counter() - start

    def record(self, determinants: int, energy: float, capacity: int, spin_adapted: bool) -> Round:
        """The team's record of the round. All ranks call it together."""
        seconds = self._seconds | {"kernel_seconds": self._engine.generation_seconds() - self._earlier_kernel_seconds}
        team_seconds, unique = self._rank.gather(seconds), sum(self.unique)
        return Round(
            determinants=determinants,
            energy=energy,
            generated=self.generated,
            unique=unique,
            imbalance=max(self.unique) * self._rank.size / unique if unique else 1.0,
            couplings=self.couplings,
            spilled_bytes=sum(self._rank.gather(self.spilled_bytes)),
            capacity=capacity,
            spin_adapted=spin_adapted,
            **{stage: max(one[stage] for one in team_seconds) for stage in seconds},
        )
