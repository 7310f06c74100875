"""The workload behind `autotune.tune(function, …)`."""

import inspect
from collections.abc import Callable, Mapping
from numbers import Real
from pathlib import Path
from typing import Any

from runners.hardware import Hardware
from runners.meters import Meter
from runners.rank import Rank
from search_spaces.parameters import Config
from workloads.contract import Description, Effort, Inputs, Metric, Sample, Workload
from workloads.errors import BadInput, suggest


class FunctionWorkload(Workload):
    """Calls `function(**problem, **parameters)`, which returns a number, a mapping of metrics, or anything else."""

    def __init__(self, function: Callable[..., Any], problem: Mapping[str, Any], folder: Path) -> None:
        super().__init__(problem, folder)
        _check_keywords(function, problem)
        self._function = function
        self._warmed_up: Config | None = None

    def describe(self, hardware: Hardware) -> Description:
        return Description(
            knobs={},
            metrics={
                "value": Metric("timing", help="the number that the function returns; without one, its seconds"),
                "seconds": Metric("timing", help="of one call, after a call that warms up"),
                "peak_memory_bytes": Metric("timing", pool="max"),
            },
            objective="value",
            fallback_objective="seconds",  # the number may be what the function computes, and not what it costs
            takes_extra=lambda pinned: True,
            extra_metrics=True,
            snippet="parameters = {best}",
        )

    def measure(self, rank: Rank, config: Config, inputs: Inputs, effort: Effort) -> Sample:
        if self._warmed_up != config:
            self._function(**self.problem, **config)
            self._warmed_up = config
        with Meter(rank) as meter:
            result = self._function(**self.problem, **config)
        metrics = {"seconds": meter.seconds, "peak_memory_bytes": meter.peak_memory_bytes}
        if isinstance(result, Mapping):
            metrics |= result
            result = next(iter(result.values())) if len(result) == 1 else None
        if getattr(result, "ndim", None) == 0:  # a scalar of NumPy or torch
            result = result.item()
        value: Any = result if isinstance(result, Real) else metrics["seconds"]
        return Sample({"value": value} | metrics)


def _check_keywords(function: Callable[..., Any], problem: Mapping[str, Any]) -> None:
    """Raises BadInput for a key of the problem that `function` does not take."""
    try:
        accepted = inspect.signature(function).parameters
    except ValueError:  # compiled code may have no signature
        return
    if not any(each.kind is each.VAR_KEYWORD for each in accepted.values()):
        for key in problem:
            if key not in accepted:
                raise BadInput(f"the function takes no argument {key!r}; {suggest(key, accepted)}")
