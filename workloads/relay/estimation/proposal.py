"""Shots with planted faults, which fail far more often than true ones, and their exact likelihood ratio.

A component (a, k) of the proposal adds `a` independent faults to a true shot, and then `k` linked ones, each a step of
the walk in faults.py from its parent. The links form a uniformly random forest. Decoders fail on clusters of faults,
so a link makes a failure likelier than more noise does. For a set of n faults, of which r = n − k are roots,

    proposal ÷ truth  =  r! / ((r − a)! · mean_faultsᵃ)  ×  forests(k) · k! · n / (r · nᵏ)

Component (0, 0) is the true noise. Every proposal holds some of it, so no set is impossible, and weights are bounded.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import gammaln, logsumexp, softmax

from workloads.relay.estimation.faults import FaultModel, Floats, Links, Sets

COUNTS = np.unique([*range(9), *np.rint(8 * 1.25 ** np.arange(21))]).astype(np.int64)  # the values of a and of k
_TRUE_SHARE = 0.04
# The sets that have not been seen yet are mostly lighter or less connected than those that have. So a fitted
# component passes these shares on to others, which lie so many places away in `COUNTS`.
_SPREAD = {(0, 0): 0.35, (0, -1): 0.25, (1, -1): 0.1, (-1, 0): 0.25, (1, 0): 0.05}
_NEGLIGIBLE = 1e-3  # a smaller share is dropped, since every component costs time in the likelihood ratio


@dataclass(frozen=True)
class Proposal:
    """A mixture of components. `shares[i, j]` is the probability of a = COUNTS[i] and k = COUNTS[j]."""

    faults: FaultModel
    shares: Floats

    @classmethod
    def of(cls, faults: FaultModel, planted: Floats) -> Self:
        """Returns the true noise, mixed with the components that have a root in the proportions `planted`."""
        shares = np.where((planted > _NEGLIGIBLE * planted.sum()) & (COUNTS[:, None] > 0), planted, 0.0)
        if shares.any():
            shares *= (1 - _TRUE_SHARE) / shares.sum()
        shares[0, 0] = 1 - shares.sum()
        return cls(faults, shares)

    @classmethod
    def planting(cls, faults: FaultModel, least: int, most: int) -> Self:
        """Plants from `least` to `most` faults, any number of them linked. With 0 and 0, it is the true noise."""
        planted = COUNTS[:, None] + COUNTS
        return cls.of(faults, ((least <= planted) & (planted <= most)).astype(np.float64))

    @classmethod
    def fitted(cls, faults: FaultModel, sets: Sets, importance: Floats) -> Self:
        """Takes a step of the cross-entropy method: each set credits the components that would draw it."""
        size = len(COUNTS)
        rows, columns = np.nonzero((COUNTS[:, None] > 0) & (COUNTS[:, None] + COUNTS <= sets.shape[1]))
        logs = _log_ratios(faults, sets, faults.links(sets), COUNTS[rows], COUNTS[columns])
        drawn = np.isfinite(logs).any(axis=1)  # no component draws the empty set
        planted = np.zeros((size, size))
        planted[rows, columns] = importance[drawn] @ softmax(logs[drawn], axis=1) if drawn.any() else 0
        for _ in range(2):
            padded = np.pad(planted, 1)
            moved = [share * np.roll(padded, step, (0, 1)) for step, share in _SPREAD.items()]
            planted = np.sum(moved, axis=0)[1:-1, 1:-1]
        return cls.of(faults, planted)

    def draw(self, rng: Generator, count: int) -> Sets:
        """Draws `count` independent sets."""
        rows, columns = np.divmod(rng.choice(self.shares.size, count, p=self.shares.ravel()), len(COUNTS))
        roots, links = rng.poisson(self.faults.mean_faults, count) + COUNTS[rows], COUNTS[columns]
        sets = self.faults.draw(rng, roots, (roots + links).max())
        for link, parents in enumerate(_random_forests(rng, roots, links).T):
            growing = np.flatnonzero(link < links)
            sets[growing, roots[growing] + link] = self.faults.neighbours(rng, sets[growing, parents[growing]])
        return sets

    def log_ratios(self, sets: Sets, links: Links | None = None) -> Floats:
        """Returns the log of how many times likelier each set is under this proposal than under the true noise."""
        rows, columns = np.nonzero(self.shares)
        if not rows.any():
            return np.zeros(len(sets))
        logs = _log_ratios(self.faults, sets, links or self.faults.links(sets), COUNTS[rows], COUNTS[columns])
        return np.asarray(logsumexp(logs + np.log(self.shares[rows, columns]), axis=1))


def _log_ratios(faults: FaultModel, sets: Sets, links: Links, a: NDArray[np.int64], k: NDArray[np.int64]) -> Floats:
    """Evaluates the logarithm of this module's formula, for sets × components."""
    sizes = faults.sizes(sets)[:, None]
    roots, n = np.maximum(sizes - k, 1), np.maximum(sizes, 1)
    of_roots = gammaln(roots + 1) - gammaln(np.maximum(roots - a, 0) + 1) - a * np.log(faults.mean_faults)
    forests = links.log_forests[:, np.minimum(k, sets.shape[1] - 1)]
    of_links = forests + gammaln(k + 1) - (k - 1) * np.log(n) - np.log(roots)
    return np.where(sizes >= a + k, of_roots + of_links, -np.inf)


def _random_forests(rng: Generator, roots: NDArray[np.int64], links: NDArray[np.int64]) -> NDArray[np.int64]:
    """Draws, for each set, the parent of each linked fault, in breadth-first order after the roots.

    Every link picks any of the faults as its parent, and a set is drawn again unless each parent comes before its
    child. By the ballot theorem, roots / (roots + links) of the draws succeed.
    """
    order = np.arange(links.max())
    parents, left = np.zeros((len(roots), len(order)), np.int64), np.flatnonzero(links)
    while len(left):
        sizes, is_link = (roots + links)[left, None], order < links[left, None]
        drawn = (rng.random((len(left), len(order))) * sizes).astype(np.int64)
        parents[left] = np.sort(np.where(is_link, drawn, sizes), axis=1)
        left = left[(is_link & (parents[left] >= roots[left, None] + order)).any(axis=1)]
    return parents
