"""Sets of faults: drawing them, what they flip, and which of them share a detector.

A shot is a Poisson process, in which mechanism `j` comes up −log(1 − p_j) times on average, and fires if it comes up
at all. So a set may hold a mechanism twice, and the second one does nothing. For a mechanism above probability 1/2,
the fault is that it does not fire. A batch of sets is an array with a row for each, padded with `FaultModel.none`.
"""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.sparse import coo_array, csc_array, csr_array, diags_array, hstack
from scipy.sparse.csgraph import connected_components

from workloads.relay.arithmetic import likely
from workloads.relay.bits import flipped
from workloads.relay.inputs.model import Model
from workloads.support.sizes import ceil_div

Sets: TypeAlias = NDArray[np.int64]
Floats: TypeAlias = NDArray[np.float64]

_DENSE_ENTRIES = 2**22  # of the Laplacians that are held at once


@dataclass(frozen=True)
class Links:
    """How the faults of each set hang together. Both arrays have the shape of the sets.

    Attributes:
        attraction: For each fault `j`, the sum of K(i, j) over the set's other faults. It is 0 for an isolated one.
        log_forests: In column `k`, the logarithm of the sum of Π K(parent, child) over the rooted forests with `k`
            links that span the set.
    """

    attraction: Floats
    log_forests: Floats


class FaultModel:
    """A model's mechanisms as a Poisson process, and a random walk among those that share a detector.

    A step of the walk goes from fault `i` to one of its detectors, and on to a mechanism `j` of that detector in
    proportion to its rate. Its probability is written K(i, j) · rate(j).

    Attributes:
        none: The number that pads a set.
        mean_faults: The sum of the rates.
        degrees: The detectors of each mechanism. Those that have none share an imaginary one.
    """

    def __init__(self, model: Model) -> None:
        self.none = model.num_mechanisms
        rates = -np.log1p(-np.minimum(model.priors, 1 - model.priors))
        self._cumulative_rates = np.cumsum(rates)
        self.mean_faults = float(rates.sum())

        undetected = np.diff(model.checks.indptr) == 0
        detectors = csr_array(hstack([model.checks.T, csr_array(undetected[:, None])]), dtype=np.float64)
        detector_rates = np.maximum(rates @ detectors, np.finfo(float).tiny)
        self._choices = csr_array(diags_array(1 / detector_rates) @ detectors.T @ diags_array(rates))
        self._choices.eliminate_zeros()
        self._cumulative_choices = np.concatenate([[0.0], np.cumsum(self._choices.data)])
        self._detectors = _with_empty_row(csr_array(detectors @ diags_array(detector_rates**-0.5)))
        self.degrees = np.maximum(np.diff(self._detectors.indptr), 1)

        self._syndrome_bytes = ceil_div(model.num_detectors, 8)
        padding = csr_array((self.none, -model.num_detectors % 8))  # so that the observables start on a byte
        self._flips = _with_empty_row(csr_array(hstack([model.checks.T, padding, model.observables.T])))
        self._likely_flips = flipped(csc_array(self._flips[:-1].T), likely(model)[None])

    def draw(self, rng: Generator, counts: NDArray[np.int64], width: int = 0) -> Sets:
        """Draws sets of `counts` independent faults, padded to at least `width`."""
        sets = np.full((len(counts), max(counts.max(initial=1), width)), self.none)
        places = rng.random(counts.sum()) * self._cumulative_rates[-1]
        sets[np.arange(sets.shape[1]) < counts[:, None]] = np.searchsorted(self._cumulative_rates, places, "right")
        return sets

    def neighbours(self, rng: Generator, faults: NDArray[np.int64]) -> NDArray[np.int64]:
        """Takes one step of the walk from each of `faults`. Padding stays as it is."""
        found, is_fault = faults.copy(), faults != self.none
        faults = faults[is_fault]
        detectors = self._detectors.indices[self._detectors.indptr[faults] + rng.integers(self.degrees[faults])]
        first, end = self._choices.indptr[detectors], self._choices.indptr[detectors + 1]
        places = self._cumulative_choices[first] + rng.random(len(faults))
        chosen = np.searchsorted(self._cumulative_choices, places, "right") - 1
        found[is_fault] = self._choices.indices[np.minimum(chosen, end - 1)]
        return found

    def sizes(self, sets: Sets) -> NDArray[np.int64]:
        """Counts the faults in each set, repeated ones included."""
        return np.asarray(np.count_nonzero(sets != self.none, axis=1))

    def distinct(self, sets: Sets) -> Sets:
        """Returns the sets with padding in place of each repeated fault."""
        sets = np.sort(sets, axis=1)
        sets[:, 1:][sets[:, 1:] == sets[:, :-1]] = self.none
        return sets

    def weights(self, sets: Sets) -> NDArray[np.int64]:
        """Counts the different faults in each set."""
        return self.sizes(self.distinct(sets))

    def stacked(self, batches: list[Sets]) -> Sets:
        """Joins several batches into one."""
        width = max(sets.shape[1] for sets in batches)
        return np.concatenate(
            [np.pad(sets, ((0, 0), (0, width - sets.shape[1])), constant_values=self.none) for sets in batches]
        )

    def flips(self, sets: Sets) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
        """Returns each set's syndrome and observables, packed."""
        slots, entries = _entries(self._flips, self.distinct(sets).ravel())
        bits, rows = self._flips.indices[entries], np.tile(self._likely_flips, (len(sets), 1))
        places = slots // sets.shape[1] * rows.shape[1] + (bits >> 3)
        np.bitwise_xor.at(rows.reshape(-1), places, (1 << (bits & 7)).astype(np.uint8))
        return np.ascontiguousarray(rows[:, : self._syndrome_bytes]), rows[:, self._syndrome_bytes :]

    def links(self, sets: Sets) -> Links:
        """Counts each set's forests by the matrix-forest theorem.

        The sum over the forests with `k` links is the `k`-th elementary symmetric polynomial of the eigenvalues of the
        Laplacian of K. Since the walk is reversible, that Laplacian is similar to a symmetric matrix.
        """
        count, width = sets.shape
        if count > 1 and count * width**2 > _DENSE_ENTRIES:
            first, second = map(self.links, np.array_split(sets, 2))
            attraction = np.concatenate([first.attraction, second.attraction])
            return Links(attraction, np.concatenate([first.log_forests, second.log_forests]))
        shared = self._shared_detectors(sets)
        degrees = self.degrees[sets.ravel()]
        attraction = np.bincount(shared.col, shared.data / degrees[shared.row], sets.size).reshape(sets.shape)
        laplacians = np.zeros((sets.size, width))
        laplacians[shared.row, shared.col % width] = -shared.data / np.sqrt(degrees[shared.row] * degrees[shared.col])
        laplacians[np.arange(sets.size), np.arange(sets.size) % width] = attraction.ravel()
        eigenvalues = np.linalg.eigvalsh(laplacians.reshape(count, width, width))[:, ::-1]

        # Each connected component has one eigenvalue of zero, which rounding would leave slightly off.
        first_of_component = np.unique(connected_components(shared, directed=False)[1], return_index=True)[1]
        ranks = width - np.bincount(first_of_component // width, minlength=count)
        is_positive = (np.arange(width) < ranks[:, None]) & (eigenvalues > 0)
        logs = np.log(eigenvalues, out=np.full(sets.shape, -np.inf), where=is_positive)
        log_forests = np.full(sets.shape, -np.inf)
        log_forests[:, 0] = 0
        for k in range(ranks.max(initial=0)):
            log_forests[:, 1 : k + 2] = np.logaddexp(log_forests[:, 1 : k + 2], log_forests[:, : k + 1] + logs[:, [k]])
        return Links(attraction.astype(np.float64), log_forests)

    def _shared_detectors(self, sets: Sets) -> coo_array:
        """Returns, for any two places of one set, the sum of 1 / rate over the detectors that both faults flip."""
        slots, entries = _entries(self._detectors, sets.ravel())
        keys = slots // sets.shape[1] * self._detectors.shape[1] + self._detectors.indices[entries]
        columns = np.unique(keys, return_inverse=True)[1]
        incidence = csr_array((self._detectors.data[entries], (slots, columns)), shape=(sets.size, len(keys) + 1))
        shared = (incidence @ incidence.T).tocoo()
        apart = shared.row != shared.col
        return coo_array((shared.data[apart], (shared.row[apart], shared.col[apart])), shape=shared.shape)


def _with_empty_row(matrix: csr_array) -> csr_array:
    matrix.resize((matrix.shape[0] + 1, matrix.shape[1]))
    return matrix


def _entries(matrix: csr_array, rows: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Returns, for each stored entry of these rows, its row's place in `rows` and its place in the matrix's data."""
    starts = matrix.indptr[rows]
    lengths = matrix.indptr[rows + 1] - starts
    places = np.repeat(np.arange(len(rows)), lengths)
    return places, np.arange(len(places)) + (starts - np.cumsum(lengths) + lengths)[places]
