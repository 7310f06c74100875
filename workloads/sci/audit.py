"""Checks that turn a fast wrong answer into a failed trial."""

from dataclasses import dataclass, replace

import numpy as np

from workloads.errors import WrongAnswer
from workloads.sci.engines.couplings import Couplings
from workloads.sci.engines.interface import Engine
from workloads.sci.engines.memory import NETWORK_FEATURES
from workloads.sci.hamiltonian.determinants import Wavefunction, equal_rows, pack, unpack
from workloads.sci.hamiltonian.excitation_tables import NEGLIGIBLE
from workloads.sci.hamiltonian.integrals import Hamiltonian
from workloads.sci.reference import SlaterCondon
from workloads.sci.solver.pipeline import LOOSE, Pipeline
from workloads.sci.solver.sectors import aufbau
from workloads.sci.solver.stages.selection import Selection
from workloads.sci.solver.state import SolverState

_SPOT_CHECKS = 64
_SMALL_ROUND, _SMALL_ROUND_SCREENING = 64, 1e-3  # determinants, and Hartree
_ROUNDING = 1e-5  # of a score, relative; they are compared in single precision
_SAME_ENERGY = 1e-7  # Hartree
_WIDEST_GAP = 1000  # Hartree; dropping a determinant costs at most its weight times its gap


def check_kernels(engine: Engine, hamiltonian: Hamiltonian) -> None:
    """Raises WrongAnswer unless some couplings of a random determinant follow the Slater-Condon rules."""
    filling, random = hamiltonian.filling, np.random.default_rng(0)
    occupation = np.concatenate([random.permutation(filling.orbitals) < n for n in (filling.alpha, filling.beta)])
    source, cutoff, weight = map(engine.upload, (pack(occupation[None]), np.full(1, NEGLIGIBLE), np.ones(1)))
    counts = engine.count(source, cutoff)
    targets, values = map(engine.download, engine.generate(source, cutoff, weight, counts, int(counts.sum())))
    rules, ket = SlaterCondon(hamiltonian), tuple(np.flatnonzero(occupation).tolist())
    rows = random.permutation(len(values))[:_SPOT_CHECKS]
    for target, value in zip(unpack(targets[rows], filling.qubits), values[rows], strict=True):
        bra = tuple(np.flatnonzero(target).tolist())
        if len(bra) != len(ket) or not abs(rules.element(bra, ket) - value) < 1e-9:
            raise WrongAnswer(
                f"the generation kernel gives {value} between {bra} and {ket}, unlike the Slater-Condon rules"
            )


def check_eigenpair(cpu: Engine, hamiltonian: Hamiltonian, found: Wavefunction) -> None:
    """Raises WrongAnswer unless H c = E c in rows that the CPU engine computes, from the heaviest to the lightest.

    It costs the same at any size, and uses neither the trial's batches nor its matrix.
    """
    by_weight = np.argsort(-abs(found.coefficients), kind="stable")
    rows = by_weight[np.unique(np.geomspace(1, len(found), _SPOT_CHECKS).astype(int)) - 1]
    couplings = Couplings(cpu, found.determinants[rows], np.ones(len(rows)), 0.0)
    index = cpu.index(found.determinants)
    residual = (cpu.diagonal(found.determinants[rows]) + hamiltonian.core - found.energy) * found.coefficients[rows]
    for row in range(len(rows)):
        targets, elements = couplings.generate(row, row + 1)
        inside, columns = cpu.locate(index, targets)
        residual[row] += elements[inside] @ found.coefficients[columns]
    if not (norm := np.linalg.norm(residual)) < LOOSE:
        raise WrongAnswer(
            f"the energy {found.energy} is not that of its wavefunction: the CPU engine finds a residual of {norm:.2g}"
        )


def check_round(pipeline: Pipeline, on_cpu: Pipeline) -> None:
    """Raises WrongAnswer unless a small round at the pipeline's own settings is that of the CPU engine."""
    settings = replace(pipeline.settings, screening=_SMALL_ROUND_SCREENING)
    pipeline, on_cpu = replace(pipeline, settings=settings), replace(on_cpu, settings=settings)
    state, _ = on_cpu.round(on_cpu.begin(aufbau(on_cpu.hamiltonian)), _SMALL_ROUND // 4)
    # So small a space trains no network, and an untrained one would give zero on any device.
    weights = np.random.default_rng(0).standard_normal((NETWORK_FEATURES + 1, settings.width)) / settings.width**0.5
    state = pipeline.rank.gather(replace(state, network=weights))[0]  # the hosts of a team may round differently
    expected, found = (RoundResult(*one.round(state, _SMALL_ROUND)) for one in (on_cpu, pipeline))
    if fault := pipeline.rank.gather(expected.difference(found, "on the CPU engine"))[0]:
        raise fault


@dataclass(frozen=True)
class RoundResult:
    """What one round gave, for comparison with the same round at other speed settings or on another engine."""

    state: SolverState  # after it
    selection: Selection

    def difference(self, other: "RoundResult", how: str = "with other speed settings") -> WrongAnswer | None:
        """The error to raise if `other` differs by more than rounding. `how` says in words how this result was made.

        Rounding may swap determinants whose scores are close to the K-th, and do no more.
        """
        mine, theirs = self.state.rounds[-1], other.state.rounds[-1]
        if (mine.generated, mine.unique, mine.determinants) != (theirs.generated, theirs.unique, theirs.determinants):
            return WrongAnswer(
                f"the round found {theirs.unique:,} distinct determinants in {theirs.generated:,} couplings, "
                f"and {how} {mine.unique:,} in {mine.generated:,}"
            )
        both = self, other
        pooled = np.concatenate([one.selection.determinants for one in both])
        order, bounds = equal_rows(pooled)
        swapped = order[bounds[:-1][np.diff(bounds) == 1]]  # in only one of the two
        scores = np.concatenate([one.selection.scores for one in both])[swapped]
        if (scores > self.selection.scores.min() * (1 + _ROUNDING) + 1e-12).any():
            return WrongAnswer(f"the round selected {len(swapped) // 2:,} determinants that it does not {how}")
        weight = np.square(np.concatenate([one.state.current.coefficients for one in both])[swapped]).sum()
        if not abs(mine.energy - theirs.energy) < _SAME_ENERGY + weight * _WIDEST_GAP:
            return WrongAnswer(f"the round's energy is {theirs.energy}, and {how} {mine.energy}")
        return None
