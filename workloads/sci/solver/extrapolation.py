"""How far a solve is from full CI: its energy, extrapolated to where the second-order correction vanishes.

As a selected space grows, its variational energy becomes linear in its Epstein-Nesbet correction, which is how CIPSI
and heat-bath CI estimate full CI. The points here are the final space and its heaviest parts, each solved again. So
they do not depend on the rounds that led there, and are the same after a checkpoint or another start.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from workloads.errors import BadInput
from workloads.sci.hamiltonian.determinants import SAME_STATE, Wavefunction
from workloads.sci.solver.pipeline import TIGHT, Pipeline, RoundLog
from workloads.sci.solver.sectors import Sectors
from workloads.sci.solver.several_states import SeveralStates
from workloads.sci.solver.stages.selection import merged, whole_configurations
from workloads.sci.solver.state import SolverState

SECOND_ORDER_SCREENING = 1e-8
_PARTS = (2, 4, 8)  # the smaller spaces have one in so many of the determinants
_FITTED_POINTS = 3  # the last point is too far out for the line, and only tests it
# The parts of the uncertainty; see `fit_extrapolation`.
_SPREAD_FACTOR, _CORRECTION_SHARE, _LARGEST_SHARE = 2.0, 0.1, 2.0
_LARGE_CORRECTION = 0.1  # Hartree, at which all of a correction is in doubt
_DOMINANT = 0.1  # the least squared coefficient of a determinant that dominates its state
_RESOLUTION = 1e-7  # Hartree; it is above what Davidson's tolerance and the screening leave in a point


@dataclass(frozen=True)
class Extrapolation:
    """An estimate of one state's full-CI energy. It is not variational, and may lie below that. Units are Hartree.

    Attributes:
        energy: Where the fitted line meets a correction of zero.
        uncertainty: How far from `energy` full CI may lie, by an empirical rule.
        slope: Of the line, which is energy + slope × correction. It would be -1 if second order were exact.
        determinants: The size of the space at each point, the solve's own first.
        energies: The variational energy at each point.
        second_orders: The Epstein-Nesbet correction at each point.
    """

    energy: float
    uncertainty: float
    slope: float
    determinants: tuple[int, ...]
    energies: tuple[float, ...]
    second_orders: tuple[float, ...]

    def __repr__(self) -> str:
        return f"Extrapolation(energy={self.energy:.6f}, uncertainty={self.uncertainty:.2g})"


def extrapolations(pipeline: Pipeline, state: SolverState, corrections: Sequence[float]) -> tuple[Extrapolation, ...]:
    """One for each of a finished solve's states, whose own `corrections` are known. All ranks call it together."""
    states = state.best_states
    pipeline = replace(pipeline, settings=replace(pipeline.settings, selector="perturbative"))
    several = SeveralStates(pipeline, Sectors(pipeline.hamiltonian), len(states))
    points = [[(len(one), one.energy, correction)] for one, correction in zip(states, corrections, strict=True)]
    for part in _PARTS:
        smaller = _in_heaviest_part(several, state, len(state.best) // part)
        if not smaller:
            break
        # States may change places as the space shrinks.
        overlaps = np.square([[one.overlap(other) for other in smaller] for one in states])
        for own, row in zip(points, pipeline.rank.gather(overlaps)[0], strict=True):
            same = smaller[row.argmax()]
            if row.max() > SAME_STATE:
                (source,) = several.sectors.confined([same])
                own.append((len(same), same.energy, pipeline.second_order(source, SECOND_ORDER_SCREENING)))
    return tuple(
        fit_extrapolation(*zip(*own, strict=True), dominated=abs(one.coefficients).max() ** 2 >= _DOMINANT)
        for own, one in zip(points, states, strict=True)
    )


def fit_extrapolation(
    determinants: tuple[int, ...],
    energies: tuple[float, ...],
    second_orders: tuple[float, ...],
    *,
    dominated: bool = True,
) -> Extrapolation:
    """The line through the points of one state, of which the solve's own is the first.

    A fit's standard error says nothing of the curvature beyond the points, and is far too small. The uncertainty is
    an empirical sum of three parts instead:

    - Twice the most that the estimate moves with the number of points, from one to all.
    - A tenth of the correction; or all of it, where a point is missing or out of order and leaves the line untested.
    - A part that grows as the square of the second point's correction. Where that is large, perturbation theory misses
      much, and the points can lie on a line that misleads.

    A state that is not `dominated` by any determinant can rest for long on a plateau with a tiny correction. Its
    uncertainty is at least all that the energy has fallen over the points.
    """
    points = [(second_orders[0], energies[0])]
    for correction, energy in zip(second_orders[1:], energies[1:], strict=True):
        if correction < points[-1][0] < 0 and energy > points[-1][1]:
            points.append((correction, energy))
    complete = abs(second_orders[0]) < _RESOLUTION
    if complete:  # a slope would be rounding noise
        points = points[:1]
    lines = [_line(points[:count]) for count in range(1, len(points) + 1)]
    slope, estimate = lines[:_FITTED_POINTS][-1]
    spread = max(abs(other - estimate) for _, other in lines)
    share = _CORRECTION_SHARE if len(points) > len(_PARTS) else 1.0
    second = abs(points[:2][-1][0])
    higher_orders = second * min(second / _LARGE_CORRECTION, _LARGEST_SHARE)
    uncertainty = _SPREAD_FACTOR * spread + share * abs(second_orders[0]) + higher_orders + _RESOLUTION
    if not dominated and not complete:
        uncertainty = max(uncertainty, max(energies) - energies[0])
    return Extrapolation(estimate, uncertainty, slope, determinants, energies, second_orders)


def _line(points: Sequence[tuple[float, float]]) -> tuple[float, float]:
    """Slope and intercept by least squares, weighted by 1 / correction². One point gives energy + correction."""
    corrections, energies = np.transpose(points)
    if len(points) == 1:
        return -1.0, float(energies[0] + corrections[0])
    slope, intercept = np.polyfit(corrections, energies - energies[0], 1, w=1 / abs(corrections))
    return float(slope), float(energies[0] + intercept)


def _in_heaviest_part(several: SeveralStates, state: SolverState, size: int) -> Sequence[Wavefunction]:
    """The best states, solved again in their `size` heaviest determinants; or none, if those cannot hold them."""
    pipeline, states = several.pipeline, several.sectors.confined(state.best_states)
    if size < len(states):
        return ()
    selector = pipeline.selector(state, pipeline.budget(len(state.best)))
    selection = merged([selector.select(one, (), size, 0.0) for one in states], size)
    if state.spin_adapted or len(states) > 1:
        selection = whole_configurations(selection, pipeline.hamiltonian.filling, size)
    try:
        return several.solved(state, states, selection, TIGHT, RoundLog(pipeline.rank, pipeline.engine)).current_states
    except BadInput:  # whole configurations left too few states
        return ()
