"""The orbitals that a solve works in: the given ones, or the natural orbitals of a first small solve.

Natural orbitals diagonalise the one-particle density matrix, and in them a wavefunction needs fewer determinants
(Löwdin). A small solve gives as good a density as MP2 does, and needs no closed shell, canonical orbitals or gap.
"""

import io
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from runners.rank import Rank, single_rank
from workloads.errors import BadInput
from workloads.sci.engines.choice import make_engine
from workloads.sci.hamiltonian.determinants import unpack
from workloads.sci.hamiltonian.integrals import Hamiltonian
from workloads.sci.hamiltonian.rotation import natural_rotation, rotated, self_overlap
from workloads.sci.problem import SolveOptions
from workloads.sci.settings import Settings
from workloads.sci.solver.convergence import converge
from workloads.sci.solver.pipeline import Pipeline
from workloads.sci.solver.sectors import symmetries
from workloads.sci.solver.state import saved_rotation
from workloads.support.blas_threads import one_blas_thread
from workloads.support.device_memory import usable_bytes
from workloads.support.first_rank import on_first_rank

_FIRST_SOLVE = Settings(selector="perturbative", screening=1e-4, growth=16, final_rounds=0)
_FIRST_SIZE = 1024  # determinants at least, which is also what the race of sectors may need
_SIZE_PER_STATE = 256
_MAX_PASSES = 4
# Overlaps of the heaviest determinant with its counterpart in the new orbitals.
_SETTLED, _SAME_SECTOR = 0.95, 0.5


@dataclass(frozen=True)
class Orbitals:
    """A choice of orbitals, with the meanings that `Hamiltonian` gives its fields. The default is the given ones."""

    rotation: np.ndarray | None = None
    leading: np.ndarray | None = None

    def applied_to(self, hamiltonian: Hamiltonian) -> Hamiltonian:
        return replace(rotated(hamiltonian, self.rotation), leading=self.leading)

    def are_those_of(self, hamiltonian: Hamiltonian) -> bool:
        return all(np.array_equal(array, getattr(hamiltonian, name)) for name, array in vars(self).items())

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        np.savez(file, **{name: array for name, array in vars(self).items() if array is not None})
        return file.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        return cls(**np.load(io.BytesIO(data)))


def resumed_orbitals(rank: Rank, hamiltonian: Hamiltonian, options: SolveOptions) -> Orbitals | None:
    """The orbitals of the checkpoint, or None if there is none. All ranks call it together.

    Raises BadInput if they are natural ones that the caller did not ask for.
    """
    exists = options.checkpoint is not None and Path(options.checkpoint).exists()
    if not rank.gather(exists)[0]:
        return None
    rotation = saved_rotation(Path(str(options.checkpoint)), hamiltonian.filling.orbitals)
    if rotation is not None and options.orbital_basis != "natural":
        raise BadInput(
            f"the checkpoint {options.checkpoint} was written in natural orbitals; "
            'give orbital_basis = "natural", or name another file'
        )
    return Orbitals(rotation)


def choose_orbitals(rank: Rank, hamiltonian: Hamiltonian, options: SolveOptions) -> Orbitals:
    """The orbitals of a new solve. All ranks call it together, and get the same bits.

    The first rank finds them alone, on a CPU and with fixed settings, so that neither the devices nor a parameter can
    change them: close occupations would magnify any difference in rounding.
    """
    if options.orbital_basis == "given":
        return Orbitals()
    cap_bytes = options.cap_bytes if rank.device.kind == "cpu" else None
    with one_blas_thread:
        return on_first_rank(rank, lambda: _natural_orbitals(hamiltonian, options, cap_bytes))


def _natural_orbitals(given: Hamiltonian, options: SolveOptions, cap_bytes: int | None) -> Orbitals:
    """Solves and rotates until the heaviest determinant stays as it is: Bender and Davidson's iteration.

    Hartree-Fock orbitals need one pass. Sites and other non-canonical orbitals need more, since a small solve in them
    is poor.
    """
    # The heavier double excitations should fit, or many orbitals would stay empty.
    doubles = min(given.filling.excitations, options.max_determinants) // 16
    size = max(_FIRST_SIZE, _SIZE_PER_STATE * options.states, doubles)
    first = options.model_copy(update={"max_determinants": size, "target_energy": None, "checkpoint": None})
    labels = np.column_stack([symmetries(given), given.irreps or np.zeros(given.filling.orbitals)])
    rotation = None
    for _ in range(_MAX_PASSES):
        density, heaviest = _first_solve(rotated(given, rotation), first, cap_bytes)
        step = natural_rotation(density, labels)
        rotation, overlap = step if rotation is None else rotation @ step, self_overlap(step, heaviest)
        if options.start and overlap < _SAME_SECTOR:
            raise BadInput(
                f"start = {options.start!r} has no counterpart in natural orbitals, which are far from the given "
                'ones here; leave start out, or use orbital_basis = "given"'
            )
        if overlap > _SETTLED:
            return Orbitals(rotation, heaviest)
    return Orbitals(rotation)


def _first_solve(
    hamiltonian: Hamiltonian, options: SolveOptions, cap_bytes: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """A small solve's density matrix, averaged over its states, and the lowest one's heaviest determinant."""
    from workloads.sci.density import one_particle

    alone = single_rank("cpu")
    engine = make_engine(hamiltonian, alone)
    room_bytes = usable_bytes(alone, cap_bytes, held_bytes=engine.resident_bytes)
    states = converge(Pipeline(alone, engine, hamiltonian, _FIRST_SOLVE, room_bytes), options).best_states
    occupations = unpack(states[0].determinants, hamiltonian.filling.qubits).reshape(len(states[0]), 2, -1)
    density = np.mean([one_particle(occupations, one.coefficients).sum(axis=0) for one in states], axis=0)
    return density, states[0].heaviest(hamiltonian.filling)
