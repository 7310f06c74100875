"""One round: generate and de-duplicate, infer and select, then solve in the selected space and train."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from runners.rank import Rank
from workloads.sci.engines.interface import Engine
from workloads.sci.engines.memory import Batches, Budget, Costs
from workloads.sci.engines.spill_buffer import Shelf
from workloads.sci.hamiltonian.configurations import spin_complete
from workloads.sci.hamiltonian.determinants import Array, Wavefunction, pack
from workloads.sci.hamiltonian.excitation_tables import NEGLIGIBLE
from workloads.sci.hamiltonian.integrals import Hamiltonian
from workloads.sci.settings import Settings
from workloads.sci.solver import collectives
from workloads.sci.solver.davidson import lowest_eigenpair
from workloads.sci.solver.deduplication import Candidates, coupled_set
from workloads.sci.solver.matrix import HamiltonianMatrix, Space
from workloads.sci.solver.selection import Amplitudes, Selection, first_order, outside, select, whole_configurations
from workloads.sci.solver.spin import SpinMatrix
from workloads.sci.solver.state import Round, State

if TYPE_CHECKING:
    from workloads.sci.solver.network import Backflow

TIGHT, LOOSE = 1e-5, 2e-3  # of Davidson's residual; the energy is off by its square over the gap
_SPIN_PENALTY = 0.1  # Hartree per unit of ⟨S²⟩, in the network's training
_SPARE_CANDIDATES = 2  # per place in the space, below which the screening is too coarse


@dataclass(frozen=True)
class Pipeline:
    """All ranks call its methods together, and get the same answers."""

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
        costs = self.costs
        return Budget(self.cap_bytes, self.engine.resident_bytes + costs.network + determinants * costs.selected)

    def begin(self, start: np.ndarray, seed: int = 0, *, spin_adapted: bool = False) -> State:
        """The state before the first round: the determinant `start` alone or, if spin-adapted, its configuration."""
        first = Wavefunction(pack(start[None]), np.ones(1), float(self.hamiltonian.diagonal(start)))
        if spin_adapted:
            determinants, _ = spin_complete(start[None], self.hamiltonian.filling)
            budget = self.budget(len(determinants))
            with self.engine.shelf(budget.shelf_bytes + budget.merge_bytes) as shelf:
                first = self._lowest_state(self._matrices(determinants, True, shelf, budget), first, TIGHT)
        return State(start, first, first, self.settings.screening, seed, spin_adapted=spin_adapted)

    def round(
        self, state: State, size: int, tolerance: float = TIGHT, target_energy: float | None = None
    ) -> tuple[State, Selection]:
        """Moves to the best `size` determinants among the current ones and those coupled to them.

        It leaves the network as it is where no round will follow: at the target, and in the whole space.
        """
        budget, clock = self.budget(max(size, len(state.current))), _Clock(self.engine)
        network, screening, couplings = self._network(state), state.screening, 0
        kernel_seconds = self.engine.generation_seconds()
        while True:
            with self.engine.shelf(budget.shelf_bytes) as shelf:
                with clock.stage("generate"):
                    candidates = self.candidates(state.current, screening, shelf, budget)
                couplings += candidates.generated
                if screening and sum(candidates.unique) < (_SPARE_CANDIDATES * size if len(state.current) > 1 else 1):
                    screening = screening / 8 if screening > NEGLIGIBLE else 0.0
                    continue
                with clock.stage("infer"):
                    amplitudes = self._amplitudes(state.current, network, budget)
                    batches = shelf.stream(candidates.items)
                    selection = select(self.rank, self.engine, state.current, batches, amplitudes, size)
                    candidates.items.clear()
                    if state.spin_adapted:
                        selection = whole_configurations(selection, self.hamiltonian.filling, size)
                break
        with self.engine.shelf(budget.shelf_bytes + budget.merge_bytes) as matrix_shelf:
            with clock.stage("energy"):
                matrices = self._matrices(selection.determinants, state.spin_adapted, matrix_shelf, budget)
                current = self._lowest_state(matrices, state.current, tolerance)
            reached = target_energy is not None and current.energy <= target_energy
            done = reached or len(current) == self.hamiltonian.filling.determinants
            with clock.stage("train"):
                saved = self._trained(network, matrices, budget) if network and not done else state.network

        clock.seconds["kernel_seconds"] = self.engine.generation_seconds() - kernel_seconds
        seconds, spills = zip(
            *self.rank.gather((clock.seconds, shelf.spilled_bytes + matrix_shelf.spilled_bytes)), strict=True
        )
        record = Round(
            determinants=len(current),
            energy=current.energy,
            generated=candidates.generated,
            unique=sum(candidates.unique),
            imbalance=max(candidates.unique) * self.rank.size / sum(candidates.unique)
            if any(candidates.unique)
            else 1.0,
            couplings=couplings + matrices.hamiltonian.generated,
            spilled_bytes=sum(spills),
            capacity=selection.capacity,
            spin_adapted=state.spin_adapted,
            **{stage: max(own[stage] for own in seconds) for stage in clock.seconds},
        )
        best = current if current.energy <= state.best.energy + 1e-12 else state.best
        return State(
            state.start, current, best, screening, saved, (*state.rounds, record), state.spin_adapted
        ), selection

    def candidates(self, source: Wavefunction, screening: float, shelf: Shelf, budget: Budget) -> Candidates:
        costs, batches = self.costs, self.batches(budget)
        found = coupled_set(
            self.rank, self.engine, source, screening, shelf, costs=costs, batches=batches, budget=budget
        )
        largest = min(batches.infer_batch, max(*found.unique, len(source)))
        budget.admit("infer_batch", batches.infer_batch, largest, costs.inferred)
        return found

    def train(self, state: State, steps: int) -> State:
        """Fits the network to the current space, without selecting."""
        trainer = replace(self, settings=replace(self.settings, selector="network", train_steps=steps))
        budget, network = trainer.budget(len(state.current)), trainer._network(state)
        assert network
        with self.engine.shelf(budget.shelf_bytes + budget.merge_bytes) as shelf:
            matrices = trainer._matrices(state.current.determinants, state.spin_adapted, shelf, budget)
            return replace(state, network=trainer._trained(network, matrices, budget))

    def second_order(self, source: Wavefunction, screening: float, *, damped: bool = False) -> float:
        """The Epstein-Nesbet correction. `damped` treats each term as a two-level system, which cannot diverge."""
        engine, budget = self.engine, self.budget(len(source))
        energy, total = source.energy - self.hamiltonian.core, engine.zeros(1)
        with engine.shelf(budget.shelf_bytes) as shelf:
            items = self.candidates(source, screening, shelf, budget).items
            for determinants, sums in outside(engine, source, shelf.stream(items)):
                if damped:
                    total -= abs(sums) @ first_order(engine, energy)(determinants, sums)
                else:
                    gaps = engine.diagonal(determinants) - energy
                    total -= sums @ (sums / (gaps + 1e-12 * (abs(gaps) < 1e-13)))
        return float(collectives.all_reduce(self.rank, total)[0])

    def _network(self, state: State) -> "Backflow | None":
        if self.settings.selector != "network":
            return None
        from workloads.sci.solver.network import Backflow

        return Backflow(self.hamiltonian.filling, state.start, self.settings.width, self.engine.device, state.network)

    def _amplitudes(self, source: Wavefunction, network: "Backflow | None", budget: Budget) -> Amplitudes:
        if not network:
            return first_order(self.engine, source.energy - self.hamiltonian.core)
        batch, mine = (
            self.batches(budget).infer_batch,
            source.determinants[collectives.own_slice(self.rank, len(source))],
        )
        psi = network.amplitudes(self.engine.upload(mine), batch)
        norm = float(collectives.all_reduce(self.rank, psi[None] @ psi)[0]) ** 0.5
        return lambda determinants, sums: abs(network.amplitudes(determinants, batch)) / norm

    def _matrices(self, determinants: np.ndarray, spin_adapted: bool, shelf: Shelf, budget: Budget) -> "_Matrices":
        space, batch = Space(self.rank, self.engine, determinants), self.batches(budget).energy_batch
        hamiltonian = HamiltonianMatrix(space, shelf, costs=self.costs, batch=batch, budget=budget)
        spin = SpinMatrix(space, shelf, costs=self.costs, batch=batch, budget=budget) if spin_adapted else None
        return _Matrices(hamiltonian, spin)

    def _lowest_state(self, matrices: "_Matrices", previous: Wavefunction, tolerance: float) -> Wavefunction:
        """The lowest eigenvector, from the part of `previous` that lies in the matrices' space."""
        engine, space = self.engine, matrices.hamiltonian.space
        rows, positions = engine.locate(space.index, engine.upload(previous.determinants))
        guess = engine.zeros(len(space.on_host))
        guess[positions] = engine.upload(previous.coefficients)[rows]
        energy, vector = lowest_eigenpair(matrices.hamiltonian, guess[space.rows], tolerance, matrices.project)
        return Wavefunction(space.on_host, engine.download(space.whole(vector)), energy + self.hamiltonian.core)

    def _trained(self, network: "Backflow", matrices: "_Matrices", budget: Budget) -> np.ndarray:
        steps, rate, batch = self.settings.train_steps, self.settings.learning_rate, self.batches(budget).infer_batch
        network.train(matrices.hamiltonian.space, matrices.penalised, steps, rate, batch)
        return network.save()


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


class _Clock:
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
