"""The workload behind `autotune.tune(function, …)`."""

import functools
import inspect
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from runners.hardware import Hardware
from runners.meters import Meter
from runners.rank import Rank
from search_spaces.parameters import Config
from workloads.contract import Description, Effort, Inputs, Metric, Sample, Workload, fingerprint


class FunctionWorkload(Workload):
    """Calls `function(**problem, **parameters)`, which returns a number, a mapping of metrics, or anything else."""

    def __init__(self, function: Callable[..., Any], pickled: bytes, problem: Mapping[str, Any], folder: Path) -> None:
        super().__init__(problem, folder)
        self._function = function
        self._warm: Config | None = None
        self.fingerprint = fingerprint(pickled, _module_source(function), problem)

    def describe(self, hardware: Hardware) -> Description:
        return Description(
            knobs={},
            metrics={
                "value": Metric("timing", help="the number that the function returns; without one, its seconds"),
                "seconds": Metric("timing", help="of one call, after a call that warms up"),
                "peak_memory_bytes": Metric("timing", pool="max"),
            },
            objective="value",
            takes_extra=lambda pinned: True,
            extra_metrics=True,
            snippet="parameters = {best}",
        )

    def measure(self, rank: Rank, config: Config, inputs: Inputs, effort: Effort) -> Sample:
        if self._warm != config:
            self._function(**self.problem, **config)
            self._warm = config
        with Meter(rank) as meter:
            result = self._function(**self.problem, **config)
        metrics = {"seconds": meter.seconds, "peak_memory_bytes": meter.peak_memory_bytes}
        if isinstance(result, Mapping):
            metrics |= result
            return Sample({"value": next(iter(result.values())) if len(result) == 1 else metrics["seconds"]} | metrics)
        is_number = isinstance(result, int | float) or getattr(result, "ndim", None) == 0
        return Sample({"value": result if is_number else meter.seconds} | metrics)


def _module_source(function: Callable[..., Any]) -> str:
    """A pickle holds a function's code and what it closes over, but of an importable one only the name."""
    if isinstance(function, functools.partial):
        return _module_source(function.func)
    module = sys.modules.get(getattr(function, "__module__", ""))
    is_importable = getattr(module, getattr(function, "__name__", ""), None) is function
    return (
        inspect.getsource(module) if module and is_importable and inspect.isfunction(inspect.unwrap(function)) else ""
    )
