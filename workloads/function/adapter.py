"""The workload behind `autotune.tune(function, …)` and `workload = "module:function"`."""

from collections.abc import Callable, Mapping
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any

from runners.hardware import Hardware
from runners.meters import Meter
from runners.rank import Rank
from search_spaces.parameters import Config
from workloads.contract import Description, Effort, Inputs, Metric, Sample, Workload
from workloads.errors import BadInput
from workloads.function.arguments import Arguments, refuse_unknown, refuse_unsupplied
from workloads.function.arrays import waiter
from workloads.function.reference import Reference
from workloads.function.table import HELPERS, FunctionTable
from workloads.support.user_code import load_object
from workloads.support.user_input import parse_table


class FunctionWorkload(Workload):
    """A Python function of the problem's keys, of the inputs that `setup` makes, and of the parameters."""

    def __init__(
        self,
        function: Callable[..., Any],
        problem: Mapping[str, Any],
        folder: Path,
        table: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(problem, folder)
        given = parse_table(FunctionTable, table or {}, "[function]")
        helpers = {
            role: _function(role, named, folder) for role in HELPERS if (named := getattr(given, role)) is not None
        }
        self._function, self._table = function, given.model_copy(update=helpers)
        stray = given.model_fields_set - set(HELPERS)
        if stray and "reference" not in helpers:
            raise BadInput(
                f"{min(stray)} says how close a result must be to the reference's; add reference, or remove it"
            )
        takers = {"the function": function}
        if "setup" in helpers:
            takers["setup"] = helpers["setup"]
        refuse_unknown(problem, takers)
        if "setup" in helpers:
            refuse_unsupplied(helpers["setup"], problem)
        self._warmed_up: Config | None = None

    def describe(self, hardware: Hardware) -> Description:
        is_checked = self._table.reference is not None
        unusable = "with a reference, what the function returns is its result; tune seconds" if is_checked else None
        return Description(
            knobs={},
            metrics={
                "value": Metric(
                    "timing", unusable=unusable, help="the number that the function returns; without one, its seconds"
                ),
                "seconds": Metric("timing", help="of one call, after a call that warms up"),
                "peak_memory_bytes": Metric("timing", pool="max"),
                "joules": Metric("timing", help="of one call of 0.5 s or more, where the device reports it"),
            },
            objective="seconds" if is_checked else "value",
            # Without a reference, the number may still be what the function computes, and not what it costs.
            fallback_objective=None if is_checked else "seconds",
            takes_extra=lambda pinned: True,
            extra_metrics=True,
            snippet="parameters = {best}",
        )

    def load(self, rank: Rank, prepared: bytes) -> None:
        """Runs `setup` and the reference, so that a fault in them is not laid to a configuration."""
        _ = self._arguments, self._reference

    def measure(self, rank: Rank, config: Config, inputs: Inputs, effort: Effort) -> Sample:
        if twice := config.keys() & set(self._arguments.call.names):
            raise BadInput(
                f"{min(twice)} is a parameter, and also takes an input that setup returns; "
                "put the inputs first among the function's arguments, or return a mapping of keywords"
            )
        if self._warmed_up != config:
            self._call(rank, config)
            self._warmed_up = config
        return Sample(self._call(rank, config), warnings=self._arguments.warnings)

    @cached_property
    def _arguments(self) -> Arguments:
        return Arguments.of(self._function, self._table.setup, self.problem)

    @cached_property
    def _reference(self) -> Reference | None:
        return None if self._table.reference is None else Reference(self._table, self._arguments)

    def _call(self, rank: Rank, config: Config) -> dict[str, Any]:
        """Times one call, checks its result, and returns its metrics."""
        reference = self._reference  # before the inputs are put back, since it may change them
        values = self._arguments.fresh()
        positional, keywords = self._arguments.call.arguments(values)
        keywords |= config
        wait = waiter(with_torch=rank.device.kind != "gpu")  # on a GPU, the meter waits for torch
        wait(values)
        with Meter(rank) as meter:
            result = self._function(*positional, **keywords)
            wait(result)
        metrics = {"seconds": meter.seconds, "peak_memory_bytes": meter.peak_memory_bytes}
        if meter.joules is not None:
            metrics["joules"] = meter.joules
        if self._warmed_up != config:
            waiter()(result)  # the first call may have loaded a library
        if reference:
            return metrics | reference.check(result, values)
        if isinstance(result, Mapping):
            metrics |= result
            result = next(iter(result.values())) if len(result) == 1 else None
        if getattr(result, "ndim", None) == 0:  # a scalar of NumPy or torch
            result = result.item()
        return {"value": result if isinstance(result, Real) else metrics["seconds"]} | metrics


def _function(role: str, given: Any, folder: Path) -> Callable[..., Any]:
    found = load_object(given, folder) if isinstance(given, str) else given
    if not callable(found):
        raise BadInput(
            f'{role} should be a function or "module:function", and has the type {type(found).__name__}; '
            "pass the function without calling it, or wrap a value in a lambda"
        )
    return found
