"""What ranks a round's candidates."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from runners.rank import Rank
from workloads.sci.engines.interface import Engine
from workloads.sci.engines.spill_buffer import Arrays
from workloads.sci.hamiltonian.determinants import Array, Wavefunction
from workloads.sci.hamiltonian.integrals import Hamiltonian
from workloads.sci.settings import Settings
from workloads.sci.solver import collectives
from workloads.sci.solver.matrix import SelectedSpace
from workloads.sci.solver.selection import Amplitudes, Selection, first_order, select
from workloads.sci.solver.state import SolverState


@dataclass
class Selector:
    """The perturbative selector, for one round. All ranks call its methods together."""

    rank: Rank
    engine: Engine
    hamiltonian: Hamiltonian
    settings: Settings
    state: SolverState  # before the round
    batch: int

    def amplitudes(self, source: Wavefunction) -> Amplitudes:
        """What estimates the coefficients of the candidates that are coupled to `source`."""
        return first_order(self.engine, source.energy - self.hamiltonian.core)

    def select(self, source: Wavefunction, batches: Iterable[Arrays], size: int) -> Selection:
        """The best `size` of the source's determinants and the candidates."""
        return select(self.rank, self.engine, source, batches, self.amplitudes(source), size)

    def learn(self, result: Wavefunction, space: SelectedSpace, operator: Callable[[Array], Array]) -> np.ndarray | int:
        """What the next round needs as `SolverState.network`, given the eigenvector in the selected space."""
        return self.state.network


@dataclass
class NetworkSelector(Selector):
    """Ranks by a neural network."""

    def __post_init__(self) -> None:
        from workloads.sci.solver.network import Backflow

        filling, state = self.hamiltonian.filling, self.state
        self._network = Backflow(filling, state.start, self.settings.width, self.engine.device, state.network)

    def amplitudes(self, source: Wavefunction) -> Amplitudes:
        own = source.determinants[collectives.own_slice(self.rank, len(source))]
        psi = self._network.amplitudes(self.engine.upload(own), self.batch)
        norm = float(collectives.all_reduce(self.rank, psi[None] @ psi)[0]) ** 0.5
        return lambda determinants, sums: abs(self._network.amplitudes(determinants, self.batch)) / norm

    def learn(self, result: Wavefunction, space: SelectedSpace, operator: Callable[[Array], Array]) -> np.ndarray | int:
        self._network.train(space, operator, self.settings.train_steps, self.settings.learning_rate, self.batch)
        return self._network.save()


SELECTORS = {"perturbative": Selector, "network": NetworkSelector}
