"""A decoding problem as matrices."""

import hashlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array, vstack


@dataclass(frozen=True, eq=False)
class Model:
    """Independent error mechanisms, and the detectors and observables that each flips.

    Every stored entry of the two matrices is a one, and none is stored twice. Models compare by identity, so tables
    derived from one can be kept for as long as it lives.
    """

    checks: csc_array  # detectors × mechanisms
    observables: csc_array  # observables × mechanisms
    priors: NDArray[np.float64]  # each mechanism's probability, from 0 to 1

    @property
    def num_detectors(self) -> int:
        return int(self.checks.shape[0])

    @property
    def num_mechanisms(self) -> int:
        return int(self.checks.shape[1])

    @property
    def num_observables(self) -> int:
        return int(self.observables.shape[0])

    @property
    def num_edges(self) -> int:
        """The edges of the Tanner graph: the ones in `checks`."""
        return int(self.checks.nnz)

    def content_hash(self) -> str:
        """Returns a hash that ignores the mechanisms' order, and the rounding with which their priors were merged."""
        flips = vstack([self.checks, self.observables], format="csc", dtype=np.uint64)
        row_keys = np.frombuffer(hashlib.shake_128().digest(8 * flips.shape[0]), "<u8")
        column_keys, priors = flips.T @ row_keys, self.priors.astype("<f4")
        order = np.lexsort((priors, column_keys))
        shape = np.array([self.num_detectors, self.num_observables], "<u8")
        parts = shape, column_keys[order].astype("<u8"), priors[order]
        return hashlib.sha256(b"".join(part.tobytes() for part in parts)).hexdigest()
