"""Points as the models see them: vectors whose distance says how differently two configurations may behave.

Each parameter gives up to three groups of columns, each scaled so that two random values lie 1 apart on average:
its order, its identity (one-hot: neighbouring sizes often behave nothing alike), and whether it is a power of two
(hardware favours those). A model learns how much each group matters. An inactive parameter sits at the centre.

The smooth encoding keeps only the order of an ordered parameter.
"""

from collections.abc import Iterator
from enum import IntEnum
from numbers import Integral

import numpy as np

from search_spaces.coordinates import Coordinates
from search_spaces.parameters import Real
from search_spaces.scales import Scale

_MAX_TABULATED = 4096  # values of an ordered parameter
_MAX_IDENTITIES = 32  # columns
_ORDER_WEIGHT, _IDENTITY_WEIGHT, _POWER_OF_TWO_WEIGHT = 0.7, 0.18, 0.2  # the prior weights of a parameter's groups


class Aspect(IntEnum):
    """What a group of columns encodes."""

    CHOICE = 0  # which of two values, or of unordered ones
    ORDER = 1
    IDENTITY = 2
    POWER_OF_TWO = 3


_SMOOTH_ASPECTS = (Aspect.CHOICE, Aspect.ORDER)


class Features:
    """The encoding of one space's points. Calling it on points returns a float32 matrix with a row for each.

    Args:
        coordinates: The space.
        smooth: Whether to use the smooth encoding.

    Attributes:
        groups: The group of each column.
        aspects: What each group encodes.
        prior_weights: How much each group is taken to matter before any trial.
    """

    def __init__(self, coordinates: Coordinates, smooth: bool = False) -> None:
        self.coordinates = coordinates
        self._tables: dict[int, np.ndarray] = {}  # a row per position, and a last one for "inactive"
        widths, aspects, weights = [], [], []
        for column in coordinates.movable:
            scale = coordinates.scales[column]
            if scale.ordered and scale.parameter.size > _MAX_TABULATED:
                widths.append(1)
                aspects.append(Aspect.ORDER)
                weights.append(1.0)
                continue
            groups = [(group, aspect, weight) for group, aspect, weight in _groups(scale) if np.ptp(group)]
            if smooth:
                groups = [(group, aspect, 1.0) for group, aspect, _ in groups if aspect in _SMOOTH_ASPECTS]
            table = np.hstack([_standardised(group) for group, _, _ in groups])
            self._tables[column] = np.vstack([table, np.zeros(table.shape[1])]).astype(np.float32)
            widths += [group.shape[1] for group, _, _ in groups]
            aspects += [aspect for _, aspect, _ in groups]
            weights += [weight for _, _, weight in groups]
        self.groups = np.repeat(np.arange(len(widths)), widths)
        self.aspects = np.array(aspects)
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


def _groups(scale: Scale) -> Iterator[tuple[np.ndarray, Aspect, float]]:
    values = scale.parameter.values
    count = len(values)
    order = scale.fraction(np.arange(count, dtype=float))[:, None]
    if count == 2:
        yield order, Aspect.CHOICE, 1.0
        return
    if not scale.ordered:
        # Random codes are nearly equidistant too.
        few = count <= _MAX_IDENTITIES
        codes = np.eye(count) if few else np.random.default_rng(0).standard_normal((count, _MAX_IDENTITIES))
        yield codes, Aspect.CHOICE, 1.0
        return
    if count <= _MAX_IDENTITIES and not isinstance(scale.parameter, Real):  # a real number's steps are alike
        yield np.eye(count), Aspect.IDENTITY, _IDENTITY_WEIGHT
    if all(isinstance(value, Integral) and value > 0 for value in values):
        sizes = np.array(values, dtype=float)[:, None]
        # Sizes act through their ratios as much as through their differences.
        if (np.diff(sizes, axis=0) > 0).all():
            order = _standardised(order) + _standardised(np.log(sizes / sizes[0]))
        yield (np.frexp(sizes)[0] == 0.5).astype(float), Aspect.POWER_OF_TWO, _POWER_OF_TWO_WEIGHT
    yield order, Aspect.ORDER, _ORDER_WEIGHT


def _standardised(group: np.ndarray) -> np.ndarray:
    return (group - group.mean(axis=0)) / np.sqrt(2 * group.var(axis=0).sum())
