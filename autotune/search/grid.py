"""Grid search, as an Optuna sampler that knows a study's conditions and constraints."""

from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution
from optuna.samplers import RandomSampler
from optuna.study import Study
from optuna.trial import FrozenTrial

from autotune.search.declared_space import DeclaredSpace
from workloads.errors import BadInput


class Grid(RandomSampler):
    """Every valid configuration, in order. A continuous range raises BadInput."""

    def __init__(self, declared: DeclaredSpace) -> None:
        super().__init__(seed=0)
        self._declared, space = declared, declared.space
        for name, scale in space.scales.items():
            if scale.continuous and space.points is None:
                raise BadInput(f'sampler = "grid" needs a finite space; give {name} a step, or list its values')
        self._points = (declared.coordinates.points([config])[0] for config in space.walk())

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        return self._declared.distributions

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        point = next(point for point in self._points if point in self._declared)
        return self._declared.params(point, np.random.default_rng(trial.number))
