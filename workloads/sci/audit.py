"""Checks that turn a fast wrong answer into a failed trial."""

from dataclasses import dataclass

import numpy as np

from workloads.errors import WrongAnswer
from workloads.sci.determinants import pack, unpack
from workloads.sci.engine import Engine
from workloads.sci.hamiltonian import Hamiltonian
from workloads.sci.reference import SlaterCondon
from workloads.sci.selection import Selection
from workloads.sci.state import State
from workloads.sci.tables import NEGLIGIBLE

_SPOT_CHECKS = 64
_ROUNDING = 1e-5  # of an amplitude, relative; they are compared in single precision
_SAME_ENERGY = 1e-7  # Hartree
_WIDEST_GAP = 1000  # Hartree; dropping a determinant costs at most its weight times its gap


def check_kernels(engine: Engine, hamiltonian: Hamiltonian) -> None:
    """Some couplings of a random determinant, against the Slater-Condon rules."""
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


@dataclass(frozen=True)
class Outcome:
    """Of one round."""

    state: State  # after it
    selection: Selection

    def difference(self, other: "Outcome") -> WrongAnswer | None:
        """Speed settings may swap determinants whose amplitudes are within rounding of the K-th, and do no more."""
        mine, theirs = self.state.rounds[-1], other.state.rounds[-1]
        if (mine.generated, mine.unique, mine.determinants) != (theirs.generated, theirs.unique, theirs.determinants):
            return WrongAnswer(
                f"the round found {theirs.unique:,} distinct determinants in {theirs.generated:,} couplings, "
                f"and with other speed settings {mine.unique:,} in {mine.generated:,}"
            )
        both = self, other
        pooled = np.concatenate([one.selection.determinants for one in both])
        order = np.lexsort(pooled.T)
        twins = (pooled[order[1:]] == pooled[order[:-1]]).all(axis=1)
        swapped = order[~(np.append(twins, False) | np.append(False, twins))]
        amplitudes = np.concatenate([one.selection.amplitudes for one in both])[swapped]
        if (amplitudes > self.selection.amplitudes.min() * (1 + _ROUNDING) + 1e-12).any():
            return WrongAnswer(
                f"the round selected {len(swapped) // 2:,} determinants that other speed settings did not"
            )
        weight = np.square(np.concatenate([one.state.current.coefficients for one in both])[swapped]).sum()
        if not abs(mine.energy - theirs.energy) < _SAME_ENERGY + weight * _WIDEST_GAP:
            return WrongAnswer(f"the round's energy is {theirs.energy}, and with other speed settings {mine.energy}")
        return None
