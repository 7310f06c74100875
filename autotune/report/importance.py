"""Which parameters matter: an analysis of variance of the trials' ranks.

A search crowds around its best point, so even an idle parameter goes with good scores. Each parameter is therefore
credited only with what an additive model loses without it, less what as many columns of noise would have explained.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from search_spaces.parameters import Config

MAX_RANGES = 8  # that a numeric parameter is cut into
MAX_CHOICES = 16  # that are told apart; the rarer ones count as one
MIN_SPARE_TRIALS = 6  # beyond the model's columns


@dataclass(frozen=True)
class Importance:
    """How much of the trials' ranking each parameter explains."""

    shares: Mapping[str, float]  # of the ranks' variance
    explained: float  # by all the parameters together


def importance(configs: Sequence[Config], scores: Sequence[float], names: Sequence[str]) -> Importance | None:
    """Returns the importance of the parameters `names`, or None where the trials are too few or all alike."""
    count = len(scores)
    _, which, ties = np.unique(scores, return_inverse=True, return_counts=True)
    if len(ties) < 2:
        return None
    ranks = (np.cumsum(ties) - ties / 2)[which]  # equal scores share their mean rank
    ranks -= ranks.mean()
    ranges = int(np.clip(count // (2 * len(names)), 2, MAX_RANGES))
    columns = [_indicators([config.get(name) for config in configs], ranges) for name in names]
    owner = np.repeat(np.arange(len(names)), [block.shape[1] for block in columns])
    design = np.hstack(columns)
    gram, moments, total = design.T @ design, design.T @ ranks, ranks @ ranks

    def fit(kept: np.ndarray) -> tuple[float, int]:
        """The sum of squares that these columns explain, and their degrees of freedom."""
        weights, _, freedom, _ = np.linalg.lstsq(gram[np.ix_(kept, kept)], moments[kept], rcond=1e-10)
        return float(weights @ moments[kept]), int(freedom)

    explained, freedom = fit(owner >= 0)
    if freedom == 0 or count - 1 - freedom < MIN_SPARE_TRIALS:
        return None
    noise = (total - explained) / (count - 1 - freedom)
    shares = {}
    for index, name in enumerate(names):
        without, left = fit(owner != index)
        shares[name] = max(0.0, float((explained - without - (freedom - left) * noise) / total))
    return Importance(shares, max(0.0, float((explained - freedom * noise) / total)))


def _indicators(values: Sequence[object], ranges: int) -> np.ndarray:
    """Returns one-hot columns, centred on the trials where the parameter is active, so its condition keeps credit."""
    active = np.array([value is not None for value in values])
    given = [value for value in values if value is not None]
    if not given:
        return np.zeros((len(values), 0))
    if any(isinstance(value, str) for value in given):
        _, groups, sizes = np.unique([str(value) for value in given], return_inverse=True, return_counts=True)
        rank_by_size = np.argsort(np.argsort(-sizes))
        groups = np.minimum(rank_by_size[groups], MAX_CHOICES - 1)
    else:
        distinct, groups = np.unique(np.array(given, dtype=float), return_inverse=True)
        groups = groups * min(ranges, len(distinct)) // len(distinct)
    members = np.eye(groups.max() + 1)[groups]
    columns = np.zeros((len(values), members.shape[1]))
    columns[active] = members - members.mean(axis=0)
    return columns
