"""The models of the objective that the techniques choose by."""

from dataclasses import dataclass
from typing import Self

from autotune.search.models.features import Features
from autotune.search.models.gaussian_process import GaussianProcess
from autotune.search.models.observations import Warping
from search_spaces.coordinates import Coordinates


@dataclass(frozen=True)
class Surrogate:
    """A Gaussian process, with what it is fitted to and how it values a point.

    Attributes:
        process: The model.
        warping: How its targets are made.
        margin: Expected improvement's exploration margin ξ, in targets.
    """

    process: GaussianProcess
    warping: Warping
    margin: float

    @classmethod
    def adaptive(cls, features: Features) -> Self:
        """Returns a model that learns how rugged each parameter is, and magnifies the differences near the best."""
        return cls(GaussianProcess(features), Warping(rank_share=0.5, negligible=0.1), margin=0.35)

    @classmethod
    def smooth(cls, coordinates: Coordinates) -> Self:
        """Returns a model of the broad trends. It does not favour the values tried, so it looks between and beyond."""
        process = GaussianProcess(Features(coordinates, smooth=True))
        return cls(process, Warping(rank_share=0, negligible=1), margin=0)
