"""One round: generate and de-duplicate, infer and select, then solve in the selected space and train."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from runners.rank import Rank
from workloads.sci.engines.interface import Engine
from workloads.sci.engines.memory import Batches, Budget, Costs
from workloads.sci.engines.spill_buffer import SpillBuffer
from workloads.sci.hamiltonian.configurations import spin_complete
from workloads.sci.hamiltonian.determinants import Array, Wavefunction, pack
from workloads.sci.hamiltonian.excitation_tables import NEGLIGIBLE
from workloads.sci.hamiltonian.integrals import Hamiltonian
from workloads.sci.settings import Settings
from workloads.sci.solver import collectives
from workloads.sci.solver.davidson import lowest_eigenpair
from workloads.sci.solver.deduplication import UniqueCandidates, unique_candidates
from workloads.sci.solver.matrix import HamiltonianMatrix, SelectedSpace
from workloads.sci.solver.selection import Selection, first_order, outside, whole_configurations
from workloads.sci.solver.selector import SELECTORS, Selector
from workloads.sci.solver.spin import SpinMatrix
from workloads.sci.solver.state import Round, SolverState

TIGHT, LOOSE = 1e-5, 2e-3  # of Davidson's residual; the energy is off by its square over the gap
_SPIN_PENALTY = 0.1  # Hartree per unit of ⟨S²⟩, in the network's training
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

    def budget(self, determinants: int) -> Budget:
        """The memory of a round with so many selected determinants."""
        costs = self.costs
        return Budget(self.cap_bytes, self.engine.resident_bytes + costs.network + determinants * costs.selected)

    def begin(self, start: np.ndarray, seed: int = 0, *, spin_adapted: bool = False) -> SolverState:
        """The state before the first round: the determinant `start` alone or, if spin-adapted, its configuration."""
        first = Wavefunction(pack(start[None]), np.ones(1), float(self.hamiltonian.diagonal(start)))
        if spin_adapted:
            determinants, _ = spin_complete(start[None], self.hamiltonian.filling)
            budget = self.budget(len(determinants))
            with self.engine.spill_buffer(budget.buffer_bytes + budget.merge_bytes) as buffer:
                first = self._lowest_state(self._matrices(determinants, True, buffer, budget), first, TIGHT)
        return SolverState(start, first, first, self.settings.screening, seed, spin_adapted=spin_adapted)

    def round(
        self, state: SolverState, size: int, tolerance: float = TIGHT, target_energy: float | None = None
    ) -> tuple[SolverState, Selection]:
        """Moves to the best `size` determinants among the current ones and those coupled to them.

        `tolerance` bounds Davidson's residual. The network is left as it is where no round will follow: at
        `target_energy`, and in the whole space. Raises Infeasible if a batch does not fit.
        """
        budget, timer = self.budget(max(size, len(state.current))), _StageTimer(self.engine)
        selector, screening, couplings = self._selector(state, budget), state.screening, 0
        kernel_seconds = self.engine.generation_seconds()
        enough_candidates = _SPARE_CANDIDATES * size if len(state.current) > 1 else 1
        while True:  # until the screening leaves enough
            with self.engine.spill_buffer(budget.buffer_bytes) as buffer:
                with timer.stage("generate"):
                    candidates = self.candidates(state.current, screening, buffer, budget)
                couplings += candidates.generated
                if screening and sum(candidates.unique) < enough_candidates:
                    screening = screening / 8 if screening > NEGLIGIBLE else 0.0
                    continue
                with timer.stage("infer"):
                    selection = selector.select(state.current, buffer.stream(candidates.batches), size)
                    candidates.batches.clear()
                    if state.spin_adapted:
                        selection = whole_configurations(selection, self.hamiltonian.filling, size)
                break
        with self.engine.spill_buffer(budget.buffer_bytes + budget.merge_bytes) as matrix_buffer:
            with timer.stage("energy"):
                matrices = self._matrices(selection.determinants, state.spin_adapted, matrix_buffer, budget)
                current = self._lowest_state(matrices, state.current, tolerance)
            reached = target_energy is not None and current.energy <= target_energy
            done = reached or len(current) == self.hamiltonian.filling.determinants
            with timer.stage("train"):
                space = matrices.hamiltonian.space
                weights = state.network if done else selector.learn(current, space, matrices.penalised)

        timer.seconds["kernel_seconds"] = self.engine.generation_seconds() - kernel_seconds
        team_seconds, unique = self.rank.gather(timer.seconds), sum(candidates.unique)
        record = Round(
            determinants=len(current),
            energy=current.energy,
            generated=candidates.generated,
            unique=unique,
            imbalance=max(candidates.unique) * self.rank.size / unique if unique else 1.0,
            couplings=couplings + matrices.hamiltonian.generated,
            spilled_bytes=sum(self.rank.gather(buffer.spilled_bytes + matrix_buffer.spilled_bytes)),
            capacity=selection.capacity,
            spin_adapted=state.spin_adapted,
            **{stage: max(seconds[stage] for seconds in team_seconds) for stage in timer.seconds},
        )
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

    def train(self, state: SolverState, steps: int) -> SolverState:
        """Fits the network to the current space, without selecting."""
        trainer = replace(self, settings=replace(self.settings, selector="network", train_steps=steps))
        budget = trainer.budget(len(state.current))
        selector = trainer._selector(state, budget)
        with self.engine.spill_buffer(budget.buffer_bytes + budget.merge_bytes) as buffer:
            matrices = trainer._matrices(state.current.determinants, state.spin_adapted, buffer, budget)
            return replace(state, network=selector.learn(state.current, matrices.hamiltonian.space, matrices.penalised))

    def second_order(self, source: Wavefunction, screening: float, *, damped: bool = False) -> float:
        """The Epstein-Nesbet correction. `damped` treats each term as a two-level system, which cannot diverge."""
        engine, budget = self.engine, self.budget(len(source))
        energy, total = source.energy - self.hamiltonian.core, engine.zeros(1)
        with engine.spill_buffer(budget.buffer_bytes) as buffer:
            batches = self.candidates(source, screening, buffer, budget).batches
            for determinants, sums in outside(engine, source, buffer.stream(batches)):
                if damped:
                    total -= abs(sums) @ first_order(engine, energy)(determinants, sums)
                else:
                    gaps = engine.diagonal(determinants) - energy
                    gaps[abs(gaps) < 1e-13] += 1e-12  # a degenerate determinant that does not couple must add nothing
                    total -= sums @ (sums / gaps)
        return float(collectives.all_reduce(self.rank, total)[0])

    def _selector(self, state: SolverState, budget: Budget) -> Selector:
        batch = self.batches(budget).infer_batch
        return SELECTORS[self.settings.selector](self.rank, self.engine, self.hamiltonian, self.settings, state, batch)

    def _matrices(
        self, determinants: np.ndarray, spin_adapted: bool, buffer: SpillBuffer, budget: Budget
    ) -> "_Matrices":
        space, batch = SelectedSpace(self.rank, self.engine, determinants), self.batches(budget).energy_batch
        hamiltonian = HamiltonianMatrix(space, buffer, costs=self.costs, batch=batch, budget=budget)
        spin = SpinMatrix(space, buffer, costs=self.costs, batch=batch, budget=budget) if spin_adapted else None
        return _Matrices(hamiltonian, spin)

    def _lowest_state(self, matrices: "_Matrices", previous: Wavefunction, tolerance: float) -> Wavefunction:
        """The lowest eigenvector, from the part of `previous` that lies in the matrices' space."""
        engine, space = self.engine, matrices.hamiltonian.space
        rows, positions = engine.locate(space.index, engine.upload(previous.determinants))
        guess = engine.zeros(len(space.on_host))
        guess[positions] = engine.upload(previous.coefficients)[rows]
        energy, vector = lowest_eigenpair(matrices.hamiltonian, guess[space.rows], tolerance, matrices.project)
        return Wavefunction(space.on_host, engine.download(space.whole(vector)), energy + self.hamiltonian.core)


@dataclass(frozen=True)
class _Matrices:
    """H within a selected space and, if the round is spin-adapted, S₋S₊."""

    hamiltonian: HamiltonianMatrix
    spin: SpinMatrix | None

    def project(self, vector: Array) -> Array:
        return self.spin.project(vector) if self.spin else vector

    def penalised(self, vector: Array) -> Array:
        """H times `vector`, with a penalty that keeps the network from learning a lower state of a higher spin."""
        product = self.hamiltonian @ vector
        return product + _SPIN_PENALTY * (self.spin @ vector) if self.spin else product


class _StageTimer:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.seconds: dict[str, float] = {}

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._engine.synchronize()
        key = f"{name}_seconds"
        self.seconds[key] = self.seconds.get(key, 0.0) + time.perf_counter() - start
