"""What ranks a round's determinants: first-order perturbation theory, alone or with a network's correction.

A determinant's score is |c| √gap, the root of the energy that it adds to the state. A determinant of the space has its
coefficient for c, and a candidate its first-order amplitude |Σ H c| / gap.

That amplitude is exact for a member of the space if the sum has all its terms. But screening drops the small ones, and
a sum of a few large terms says little about the rest. The network learns what is missing from the members, for which
both the screened sum and the true coefficient are known, and corrects the candidates by it.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from runners.rank import Rank
from workloads.sci.engines.interface import Engine
from workloads.sci.engines.memory import NETWORK_EXAMPLES, NETWORK_FEATURES
from workloads.sci.engines.spill_buffer import Arrays
from workloads.sci.hamiltonian.determinants import Array, Wavefunction, to_sort_keys, unpack
from workloads.sci.hamiltonian.integrals import Hamiltonian
from workloads.sci.settings import Settings
from workloads.sci.solver.stages import collectives
from workloads.sci.solver.stages.network import Examples, Network, restored, scaled, shrinkage, trained
from workloads.sci.solver.stages.selection import Selection, best_of_team, outside, sorted_selection, two_level
from workloads.support.first_rank import on_first_rank
from workloads.support.sizes import ceil_div

# Hartree. A heavy determinant's own energy may happen to lie near the state's, and it is no less needed for that.
_LEAST_GAP = 0.1
_SHORTLIST = 2  # per place in the space
_LARGEST_CORRECTION = 1.0  # of a score's logarithm
_IDLE_CORRECTION = 0.1  # a smaller root mean square only reorders determinants that are about as good as each other
_TRUST_STEPS = 8  # so coarse that rounding in the examples does not show in the selection
_FEWEST_EXAMPLES = 64
_TINY = 1e-30


@dataclass
class Selector:
    """The perturbative selector, for one round. All ranks call its methods together.

    Attributes:
        network: `SolverState.network` before the round.
        batch: The most determinants to score at a time.
    """

    rank: Rank
    engine: Engine
    hamiltonian: Hamiltonian
    settings: Settings
    network: np.ndarray | int
    batch: int

    def select(self, source: Wavefunction, batches: Iterable[Arrays], size: int, screening: float) -> Selection:
        """The best `size` of the source's determinants and of its candidates, which `screening` left in `batches`."""
        scored = self._scored(source, outside(self.engine, source, batches))
        return sorted_selection(self.engine, *best_of_team(self.rank, self.engine, scored, size))

    def learn(self) -> np.ndarray | int:
        """`SolverState.network` for the next round, from all the selections that this selector has made."""
        return self.network

    def weight(self, gaps: Array) -> Array:
        """What turns the coefficient of a determinant with this H_aa - E into its score."""
        return abs(gaps).clip(min=_LEAST_GAP) ** 0.5

    def _scored(self, source: Wavefunction, candidates: Iterable[Arrays]) -> Iterator[Arrays]:
        """Batches of determinants with their scores: this rank's share of the source, and then its candidates."""
        held = abs(source.coefficients)
        held[_heaviest(source)] = np.inf  # so that the next solve has something to start from
        for rows in self._own_batches(len(source)):
            determinants = self.engine.upload(source.determinants[rows])
            yield determinants, self.engine.upload(held[rows]) * self.weight(self._gaps(source, determinants))
        for determinants, sums in candidates:
            gaps = self._gaps(source, determinants)
            yield determinants, two_level(sums, gaps) * self.weight(gaps)

    def _gaps(self, source: Wavefunction, determinants: Array) -> Array:
        return self.engine.diagonal(determinants) - (source.energy - self.hamiltonian.core)

    def _own_batches(self, total: int) -> list[slice]:
        """This rank's share of `total` rows, in at least one batch."""
        own = collectives.own_slice(self.rank, total)
        starts = range(own.start, own.stop, self.batch) or [own.start]
        return [slice(start, min(start + self.batch, own.stop)) for start in starts]


@dataclass
class NetworkSelector(Selector):
    """Ranks a first-order shortlist again with the network's correction, which is zero until it is trained."""

    def __post_init__(self) -> None:
        self._weights = restored(self.network, NETWORK_FEATURES, self.settings.width)
        self._examples: list[tuple[Examples, np.ndarray]] = []  # each with the rows that are kept for validation
        orbitals, repulsion = self.hamiltonian.filling.orbitals, self.hamiltonian.diagonal_form[1]
        exchange = repulsion[:orbitals, orbitals:] - repulsion[:orbitals, :orbitals]
        self._exchange = self.engine.upload(exchange - np.diag(exchange.diagonal()))
        qubits = np.arange(2 * orbitals)
        self._words, self._bits = self.engine.upload(qubits // 64), self.engine.upload(qubits % 64)

    def select(self, source: Wavefunction, batches: Iterable[Arrays], size: int, screening: float) -> Selection:
        if not screening:  # the sums are whole
            return super().select(source, batches, size, screening)
        rank, engine, held_sums = self.rank, self.engine, self.engine.zeros(len(source))
        scored = self._scored(source, outside(engine, source, batches, held_sums))
        shortlist, scores = best_of_team(rank, engine, scored, _SHORTLIST * size)
        least_score = float(engine.kth_largest(scores, min(size, len(scores))))
        held_sums = engine.download(collectives.all_reduce(rank, held_sums))
        trust = 1.0
        if found := self._examples_of(source, held_sums, least_score, screening):
            self._examples.append(found)
            trust = self._trust(*found)
        network = Network(scaled(self._weights, rank.gather(trust)[0]), engine.xp, engine.device)
        corrected = self._corrected(network, source, shortlist, scores, screening)
        return sorted_selection(engine, *best_of_team(rank, engine, corrected, size))

    def learn(self) -> np.ndarray:
        """The first rank trains for all, since there are few examples and the hosts of a team may round differently."""
        return on_first_rank(self.rank, self._trained)

    def _trust(self, examples: Examples, kept: np.ndarray) -> float:
        """The share of the correction that holds in this round. The last one may have screened far more coarsely."""
        if len(examples) < _FEWEST_EXAMPLES:
            return 1.0
        if _is_idle(examples):
            return 0.0
        return round(_TRUST_STEPS * shrinkage(self._weights, examples[kept])) / _TRUST_STEPS

    def _corrected(
        self, network: Network, source: Wavefunction, shortlist: Array, scores: Array, screening: float
    ) -> Iterator[Arrays]:
        """This rank's share of the shortlist in batches, with the candidates' scores corrected.

        A correction is at most the distance to the shortlist's last score, in the logarithm. So nothing that was left
        off could have entered, and rounding at that edge cannot change the selection.
        """
        engine, xp = self.engine, self.engine.xp
        index = engine.index(engine.upload(source.determinants))
        last, reference = float(scores.min().clip(_TINY, 1)), self._reference(source)
        for rows in self._own_batches(len(scores)):
            determinants, found = shortlist[rows], xp.asarray(scores[rows], dtype=xp.float64)
            is_candidate = found > last
            is_candidate[engine.locate(index, determinants)[0]] = False  # a member has its true coefficient
            (new,) = xp.where(is_candidate)
            if len(new):
                candidates, estimates = engine.take(determinants, new), found[new]
                features = self._features(candidates, estimates, self._gaps(source, candidates), reference, screening)
                limits = xp.log(estimates / last).clip(max=_LARGEST_CORRECTION)
                found[new] = estimates * xp.exp(network(features).clip(-limits, limits))
            yield determinants, found

    def _reference(self, source: Wavefunction) -> Array:
        """The electrons in each orbital of the source's heaviest determinant."""
        occupations = unpack(source.determinants[[_heaviest(source)]], self.hamiltonian.filling.qubits)
        return self.engine.upload(occupations.reshape(2, -1).sum(axis=0, dtype=float))

    def _features(self, determinants: Array, scores: Array, gaps: Array, reference: Array, screening: float) -> Array:
        """The network's inputs, each scaled to about ±2. They are equal for determinants that a symmetry relates."""
        xp, orbitals, weights = self.engine.xp, len(reference), self.weight(gaps)
        occupations = xp.asarray((determinants[:, self._words] >> self._bits) & 1, dtype=xp.float64)
        alpha, beta = occupations[:, :orbitals], occupations[:, orbitals:]
        spins = alpha - beta
        columns = [
            xp.log((scores * weights / screening).clip(0.3, 150)) - 1,  # |Σ H c|, in units of the smallest term kept
            2 * xp.log(weights**2 / 2),  # the gap
            abs(alpha + beta - reference).sum(1) / 2 - 3,  # the excitation rank
            abs(spins).sum(1) / 2 - 2,  # the open shells
            (4 * ((spins @ self._exchange) * spins).sum(1) / weights**2).clip(-4, 4),  # their exchange energy
            xp.ones_like(gaps),
        ]
        return xp.stack(columns, axis=1)

    def _examples_of(
        self, source: Wavefunction, sums: np.ndarray, least_score: float, screening: float
    ) -> tuple[Examples, np.ndarray] | None:
        """On the first rank, the lighter members of the space, with the logarithm of true over first-order score.

        Only those count that their screened sum alone would have let in. The others are in the space because they were
        underestimated, and would bias the regression upwards.
        """
        engine = self.engine
        own = [engine.upload(source.determinants[rows]) for rows in self._own_batches(len(source))]
        gaps = engine.xp.concatenate([self._gaps(source, determinants) for determinants in own])
        gaps = engine.download(collectives.all_gather(self.rank, gaps, collectives.slice_lengths(self.rank, len(sums))))
        weights = self.weight(gaps)
        # In single precision, scores that symmetry makes equal fall on the same side of each cut.
        true, screened = (
            (one * weights).astype(np.float32) for one in (abs(source.coefficients), two_level(sums, gaps))
        )
        (rows,) = np.nonzero((screened > max(least_score, true.min(), _TINY)) & (gaps > _LEAST_GAP))
        if self.rank.index or not len(rows):
            return None
        rows = rows[screened[rows] <= np.median(screened[rows])]
        rows = rows[:: ceil_div(len(rows), NETWORK_EXAMPLES)]
        reference, features = self._reference(source), []
        for part in np.split(rows, range(self.batch, len(rows), self.batch)):
            determinants, scores = engine.upload(source.determinants[part]), engine.upload(screened[part].astype(float))
            found = self._features(determinants, scores, engine.upload(gaps[part]), reference, screening)
            features.append(engine.download(found))
        ratios = true[rows].clip(min=_TINY).astype(float) / screened[rows]
        examples = Examples(np.concatenate(features), np.log(ratios).clip(-_LARGEST_CORRECTION, _LARGEST_CORRECTION))
        # A hash picks a quarter for validation, so that no determinant is ever on both sides, in any round.
        return examples, to_sort_keys(source.determinants[rows])[:, 0] >> 62 == 0

    def _trained(self) -> np.ndarray:
        if sum(len(examples) for examples, _ in self._examples) < _FEWEST_EXAMPLES:
            return self._weights
        parts = [(examples.features, examples.targets, kept) for examples, kept in self._examples]
        features, targets, kept = (np.concatenate(arrays)[:: len(parts)] for arrays in zip(*parts, strict=True))
        examples, steps = Examples(features, targets), self.settings.train_steps
        if not steps or kept.all() or not kept.any() or _is_idle(examples):
            return self._weights
        return trained(self._weights, examples[~kept], examples[kept], steps, self.settings.learning_rate)


def _is_idle(examples: Examples) -> bool:
    """Whether first order is so nearly right that no correction would change the selection for the better."""
    return bool(np.mean(examples.targets**2) <= _IDLE_CORRECTION**2)


def _heaviest(source: Wavefunction) -> int:
    """The row of the largest coefficient; the first of those that are equal but for rounding."""
    return int(abs(source.coefficients).astype(np.float32).argmax())


SELECTORS = {"perturbative": Selector, "network": NetworkSelector}
