"""Points as the models see them: vectors whose distance says how differently two configurations may behave.

Each parameter gives up to three groups of columns, each scaled so that two random values lie 1 apart on average:
its order, its identity (one-hot: neighbouring sizes often behave nothing alike), and whether it is a power of two
(hardware favours those). A model learns how much each group matters. An inactive parameter sits at the centre.
"""

from collections.abc import Iterator
from numbers import Integral

import numpy as np

from search_spaces.coordinates import Coordinates
from search_spaces.parameters import Real
from search_spaces.scales import Scale

_MAX_TABULATED = 4096  # values of an ordered parameter
_MAX_IDENTITIES = 32  # columns
# The prior weight of each group of a parameter.
_ORDER_WEIGHT, _IDENTITY_WEIGHT, _POWER_OF_TWO_WEIGHT = 0.7, 0.2, 0.3


class Features:
    """The encoding of one space's points. Calling it on points returns a float32 matrix with a row for each.

    Attributes:
        groups: The group of each column.
        prior_weights: How much each group is taken to matter before any trial.
    """

    def __init__(self, coordinates: Coordinates) -> None:
        self.coordinates = coordinates
        self._tables: dict[int, np.ndarray] = {}  # a row per position, and a last one for "inactive"
        widths, weights = [], []
        for column in coordinates.movable:
            scale = coordinates.scales[column]
            if scale.ordered and scale.parameter.size > _MAX_TABULATED:
                widths.append(1)
                weights.append(1.0)
                continue
            groups = [(_standardised(group), weight) for group, weight in _groups(scale) if np.ptp(group)]
            table = np.hstack([group for group, _ in groups])
            self._tables[column] = np.vstack([table, np.zeros(table.shape[1])]).astype(np.float32)
            widths += [group.shape[1] for group, _ in groups]
            weights += [weight for _, weight in groups]
        self.groups = np.repeat(np.arange(len(widths)), widths)
        self.prior_weights = np.array(weights) / max(len(coordinates.movable), 1)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        blank = np.isnan(points)
        rows = np.where(blank, -1, np.clip(points, 0, 2**53)).astype(np.intp)
        blocks = []
        for column in self.coordinates.movable:
            if column in self._tables:
                blocks.append(self._tables[column].take(rows[:, column], axis=0))
            else:
                centred = (self.coordinates.scales[column].fraction(points[:, column]) - 0.5) * 6**0.5
                blocks.append(np.where(blank[:, column], 0, centred)[:, None])
        return np.concatenate(blocks, axis=1, dtype=np.float32)


def _groups(scale: Scale) -> Iterator[tuple[np.ndarray, float]]:
    values = scale.parameter.values
    count = len(values)
    order = scale.fraction(np.arange(count, dtype=float))[:, None]
    if count == 2:
        yield order, 1.0
        return
    if count <= _MAX_IDENTITIES and not isinstance(scale.parameter, Real):  # a real number's steps are alike
        yield np.eye(count), _IDENTITY_WEIGHT if scale.ordered else 1.0
    elif not scale.ordered:  # random codes are nearly equidistant too
        yield np.random.default_rng(0).standard_normal((count, _MAX_IDENTITIES)), 1.0
    if not scale.ordered:
        return
    if all(isinstance(value, Integral) and value > 0 for value in values):
        sizes = np.array(values, dtype=float)[:, None]
        # Sizes act through their ratios as much as through their differences.
        if (np.diff(sizes, axis=0) > 0).all():
            order = _standardised(order) + _standardised(np.log(sizes / sizes[0]))
        yield (np.frexp(sizes)[0] == 0.5).astype(float), _POWER_OF_TWO_WEIGHT
    yield order, _ORDER_WEIGHT


def _standardised(group: np.ndarray) -> np.ndarray:
    return (group - group.mean(axis=0)) / np.sqrt(2 * group.var(axis=0).sum())
