"""Where a solve for several states starts: the lowest states among the low configurations of all symmetries.

Dense diagonalisation finds every state of those configurations, whatever symmetry the orbitals hide and however it is
excited. Their order is rough, so many more are kept than are wanted, and rounds then tell them apart.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.linalg import eigh

from workloads.errors import BadInput
from workloads.sci.hamiltonian.configurations import configuration_keys, configuration_sizes, spin_complete
from workloads.sci.hamiltonian.determinants import Wavefunction, format_determinant, pack
from workloads.sci.hamiltonian.integrals import Hamiltonian
from workloads.sci.solver.pipeline import LOOSE, Pipeline
from workloads.sci.solver.sectors import Sectors, has_irrep, low_determinants, neighbourhood, paired
from workloads.sci.solver.several_states import SeveralStates
from workloads.sci.solver.state import SolverState

_LARGEST_CONFIGURATION = 1024  # determinants
_LOW_DETERMINANTS, _LOW_DETERMINANTS_PER_STATE, _SINGLES = 512, 32, 1024
_BEAM, _LEAST_STEPS, _MOST_STEPS = 32, 3, 32  # of the search for low configurations
_SPARE_STATES = 14  # are kept, beyond twice the wanted ones
_SEARCH_SIZE, _SEARCH_SCREENING = 2048, 1e-4
_SPIN_PENALTY = 1e3  # Hartree per unit of ⟨S²⟩
_SPLITTING = 1e-6  # Hartree; a seeded perturbation, so that rounding does not choose the basis of degenerate states


def begin_several(several: SeveralStates, start: np.ndarray | None, hints: list[np.ndarray], seed: int) -> SolverState:
    """The state before the first round, in a small space. With `start`, all states have that determinant's symmetry.

    `hints` are occupations that may be low. Raises BadInput if there are fewer states than are wanted.
    """
    pipeline, wanted, hamiltonian = several.pipeline, several.wanted, several.pipeline.hamiltonian
    size = max(_LOW_DETERMINANTS, _LOW_DETERMINANTS_PER_STATE * wanted)
    configurations = _low_configurations(hamiltonian, several.sectors, start, hints, size)
    states = []
    if len(configurations):
        determinants, _ = spin_complete(configurations, hamiltonian.filling)
        states = _dense_states(pipeline, several.sectors, determinants, 2 * wanted + _SPARE_STATES)
    if len(states) < wanted:
        symmetry = "" if start is None else f" and the symmetry of start = {format_determinant(start)!r}"
        raise BadInput(f"states = {wanted}, and only {len(states)} were found with this spin{symmetry}; lower states")
    state = SolverState(
        start=configurations[0] if start is None else start,
        current=states[0],
        best=replace(states[0], energy=math.inf),
        screening=_SEARCH_SCREENING,
        network=seed,
        spin_adapted=hamiltonian.spin is not None,
        excited=tuple(states[1:]),
    )
    if len(state.current) < hamiltonian.filling.determinants:
        # With strong correlation, a state's estimate says little until determinants have been selected for it.
        size = max(_SEARCH_SIZE, 2 * len(state.current))
        state = several.round(several.round(state, size, LOOSE, doubt=math.inf), size, LOOSE)
    # This space may be larger than the solve is allowed, so it is no result.
    best = replace(state.current, energy=math.inf)
    return replace(state, best=best, best_excited=(), screening=pipeline.settings.screening, rounds=())


def _low_configurations(
    hamiltonian: Hamiltonian, sectors: Sectors, start: np.ndarray | None, hints: list[np.ndarray], size: int
) -> np.ndarray:
    """One determinant's occupations for each of the lowest configurations, the lowest first, by a beam search.

    They have about `size` determinants. The single excitations of the lowest one are added, since a state can be spread
    over many of those that are each high. With `start`, the search crosses other sectors but keeps only its own.
    """
    seeds = [*low_determinants(hamiltonian), *hints] + ([] if start is None else [start])
    arrivals = np.array([paired(hamiltonian, one, _LARGEST_CONFIGURATION) for one in seeds])
    sector = None if start is None else sectors.labels(pack(start[None]))[0]

    def inside(occupations: np.ndarray) -> np.ndarray:
        return has_irrep(hamiltonian, occupations) if sector is None else sectors.labels(pack(occupations)) == sector

    found, expanded = arrivals[:0], set[bytes]()
    for step in range(_MOST_STEPS):
        found = _lowest_of_each(hamiltonian, np.concatenate([found, arrivals]))
        own = inside(found)
        found = np.concatenate([_first(found[own], 2 * size), _first(found[~own], 2 * size)])
        own, new = inside(found), np.array([one.tobytes() not in expanded for one in found])
        enough = step >= _LEAST_STEPS and configuration_sizes(found[own]).sum() >= size
        if enough or not new.any():
            break
        beam = np.concatenate([found[new & own][:_BEAM], found[new & ~own][:_BEAM]])
        expanded.update(one.tobytes() for one in beam)
        arrivals = np.concatenate([neighbourhood(one).astype(np.uint8) for one in beam])

    near = neighbourhood(_lowest_of_each(hamiltonian, found)[0]).astype(np.uint8)
    singles = near[((near != near[0]).sum(axis=1) == 2) & inside(near)]
    chosen = _first(found[inside(found)], size), _first(_lowest_of_each(hamiltonian, singles), _SINGLES)
    return _lowest_of_each(hamiltonian, np.concatenate(chosen))


def _lowest_of_each(hamiltonian: Hamiltonian, occupations: np.ndarray) -> np.ndarray:
    """The lowest of these determinants in each configuration that is small enough, by rising energy."""
    occupations = occupations[configuration_sizes(occupations) <= _LARGEST_CONFIGURATION]
    parts = np.array_split(occupations, 1 + len(occupations) // 2**14)
    energies = np.concatenate([hamiltonian.diagonal(part) for part in parts]).round(9)
    occupations = occupations[energies.argsort(kind="stable")]
    return occupations[np.sort(np.unique(configuration_keys(occupations), axis=0, return_index=True)[1])]


def _first(occupations: np.ndarray, size: int) -> np.ndarray:
    """The first rows whose configurations have `size` determinants together, or all."""
    return occupations[: 1 + np.searchsorted(configuration_sizes(occupations).cumsum(), size)]


def _dense_states(pipeline: Pipeline, sectors: Sectors, determinants: np.ndarray, count: int) -> list[Wavefunction]:
    """The lowest `count` states of the Hamiltonian's spin among whole configurations, each within one sector."""
    labels, states = sectors.labels(determinants), []
    for sector in np.unique(labels):
        (rows,) = np.nonzero(labels == sector)
        budget = pipeline.budget(len(rows))
        with pipeline.engine.spill_buffer(budget.buffer_bytes + budget.merge_bytes) as buffer:
            matrices = pipeline.matrices(determinants[rows], pipeline.hamiltonian.spin is not None, buffer, budget)
            matrix = matrices.hamiltonian.dense()
            spin = matrices.spin.dense() if matrices.spin else np.zeros_like(matrix)
        splitting = np.diag(_SPLITTING * np.random.default_rng(0).random(len(rows)))
        _, vectors = eigh(matrix + splitting + _SPIN_PENALTY * spin, subset_by_index=(0, min(count, len(rows)) - 1))
        for vector in pipeline.rank.gather(vectors)[0].T:
            if vector @ spin @ vector < 0.5:
                energy = float(vector @ matrix @ vector) + pipeline.hamiltonian.core
                states.append(Wavefunction(determinants[rows], vector, energy).embedded(determinants, rows))
    order = pipeline.rank.gather(np.argsort([round(one.energy, 9) for one in states], kind="stable"))[0]
    return [states[k] for k in order[:count]]
