"""The tensor_network workload."""

import math
import time
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from runners.hardware import Hardware
from runners.rank import Rank
from search_spaces.parameters import Config
from workloads.contract import Description, Effort, Inputs, Sample, Workload
from workloads.errors import BadInput, Infeasible, require_extra
from workloads.support.device_memory import usable_bytes
from workloads.tensor_network import KERNEL_VERSION
from workloads.tensor_network.description import describe
from workloads.tensor_network.network import Network
from workloads.tensor_network.planning.machine import flops_of
from workloads.tensor_network.problem import read_problem
from workloads.tensor_network.scaling import Scaled
from workloads.tensor_network.settings import SMALLEST_TILE_BYTES, Settings
from workloads.tensor_network.simplify import is_worth_simplifying, simplify
from workloads.tensor_network.structure import structure_of

if TYPE_CHECKING:
    from workloads.tensor_network.planning.plan import Plan

# Jobs that are predicted to take longer are timed on a sample of their slices, unless the problem says otherwise.
_SEARCHED_WHOLE_SECONDS, _STATED_WHOLE_SECONDS = 10.0, 600.0


class TensorNetworkWorkload(Workload):
    """Exact contraction of a tensor network, sliced or distributed over devices."""

    kernel_version = KERNEL_VERSION
    effort_keys = ("path_seconds", "sample_above_seconds")
    example: ClassVar[Mapping[str, Any]] = {"generator": "sycamore", "rows": 4, "columns": 5, "cycles": 10}

    def __init__(self, problem: Mapping[str, Any], folder: Path) -> None:
        super().__init__(problem, folder)
        require_extra("tensor-network", "cotengra", "torch")
        self._problem = read_problem(problem, folder)
        self.fingerprint = self._problem.fingerprint
        self.content_hash = self._problem.network.content_hash

    @cached_property
    def _network(self) -> Network:
        """What the devices contract, as in a call of the library."""
        network = self._problem.network
        is_simplified = self._problem.tree is None and is_worth_simplifying(structure_of(network), network.arrays)
        return simplify(network) if is_simplified else network

    def describe(self, hardware: Hardware) -> Description:
        return describe(hardware, self._problem)

    def prepare(self, rank: Rank) -> bytes:
        """Calibrates the cost model and searches the path. Rank 0 returns both, to be kept with the study."""
        # Here and below, imports that load Numba wait until a worker needs them.
        from workloads.tensor_network.job import Job
        from workloads.tensor_network.planning.calibration import calibrate

        problem, machine = self._problem, calibrate(rank)
        if rank.index:
            return b""
        return Job.search(self._network, problem.tree, problem.path_seconds, machine).to_bytes()

    def load(self, rank: Rank, prepared: bytes) -> None:
        """Restores the job and warms up the engine. Raises BadInput if no configuration fits in memory."""
        from workloads.support.first_rank import on_first_rank
        from workloads.tensor_network.audit import Audit
        from workloads.tensor_network.execution.new_arrays import warm_up_loading
        from workloads.tensor_network.execution.underflow import load_compiled_bound
        from workloads.tensor_network.job import Job
        from workloads.tensor_network.planning.calibration import warm_up

        problem = self._problem
        self._job = job = Job.restore(self._network, problem.tree, prepared)
        warm_up(rank)
        warm_up_loading(rank)
        load_compiled_bound()
        self._memory_bytes = usable_bytes(rank, problem.device_memory, coarse=True)
        self._audit = Audit(job, problem.tolerance, self._memory_bytes)
        self._last_plan: Plan | None = None

        def check_that_anything_fits() -> None:
            try:
                job.plan(Settings(devices=rank.size), self._memory_bytes)
            except Infeasible as refusal:
                leanest = Settings(rank.size, precision="single", cpu_tile_bytes=SMALLEST_TILE_BYTES)
                try:
                    job.plan(leanest, self._memory_bytes)
                except Infeasible:
                    raise BadInput(str(refusal)) from None

        on_first_rank(rank, check_that_anything_fits)

    def measure(self, rank: Rank, config: Config, inputs: Inputs, effort: Effort) -> Sample:
        """Plans, times and audits one contraction. Raises Infeasible, WrongAnswer or MemoryError."""
        from workloads.support.first_rank import on_first_rank
        from workloads.tensor_network.execution.fallback import trusted_value
        from workloads.tensor_network.execution.timing import sample_slices, time_plan

        settings = Settings.of({**config, "devices": rank.size})
        plan = on_first_rank(rank, lambda: self._plan(settings, effort))
        default_limit = _STATED_WHOLE_SECONDS if effort.stated else _SEARCHED_WHOLE_SECONDS
        limit = self._problem.sample_above_seconds or default_limit
        slices = sample_slices(plan, limit, inputs.seed)
        contracted, timed = time_plan(rank, plan, self._network, self._job.network, slices)
        value = contracted.value
        if contracted.may_have_underflowed and slices is None:
            # The library would contract again too, so that is part of the time.
            start = time.perf_counter()
            value = trusted_value(rank, self._job, plan, contracted, self._memory_bytes).scaled
            timed["seconds"] += time.perf_counter() - start
            timed["device_seconds"] = timed["seconds"] * rank.size
        seconds = timed["seconds"]
        counts = {"flops": plan.flops, "communicated_bytes": plan.communicated_bytes}
        if slices is None:
            flops = flops_of(contracted.multiply_adds, plan.is_complex)
            counts = {"flops": flops, "communicated_bytes": contracted.communicated_bytes}
            values, warnings = _value_metrics(value)
        else:
            values = {}
            warnings = [
                f"A plan that is predicted to take over {limit:g} s is timed on a sample of its slices: its times are "
                "extrapolated, and it reports no value. To run it whole, raise sample_above_seconds in [problem]."
            ]
        if contracted.may_have_underflowed:
            warnings.append(
                f"The entries of a tensor lie too far apart for {settings.precision} precision, so the value takes a "
                "second contraction in a wider range. The time of a whole run includes it; that of a sample does not."
            )
        self._audit.check_engine(rank, plan)
        answer = None
        # A long job that is measured once, in double precision, is not run again to be its own reference.
        is_long = effort.stated and plan.seconds > _SEARCHED_WHOLE_SECONDS
        if settings.precision == "single" or not is_long:
            values["relative_error"] = self._audit.relative_error(rank, plan, slices, value)
        if slices is None and not is_long:
            answer = self._audit.answer(rank, plan, value)
        metrics = {
            **values,
            **counts,
            **timed,
            "flops_per_second": counts["flops"] / seconds,
            "slices": plan.tree.slices,
            "timed_slices": plan.tree.slices if slices is None else len(slices),
            "devices_per_slice": plan.group_size,
            "predicted_seconds": plan.seconds,
            "predicted_memory_bytes": plan.peak_memory_bytes,
        }
        waited = metrics["communication_seconds"]
        phases = [
            {"phase": "compute", "predicted": plan.compute_seconds, "measured": max(seconds - waited, 0.0)},
            {"phase": "communication", "predicted": plan.communication_seconds, "measured": waited},
        ]
        return Sample(metrics, details={"phases": phases, "plan": plan.rows()}, warnings=warnings, answer=answer)

    def _plan(self, settings: Settings, effort: Effort) -> "Plan":
        """Returns the plan for `settings`. The last one is kept, since a timing is repeated."""
        if self._last_plan is None or self._last_plan.settings != settings:
            try:
                self._last_plan = self._job.plan(settings, self._memory_bytes)
            except Infeasible as refusal:
                if effort.stated:  # there is no other configuration to try
                    raise BadInput(str(refusal)) from None
                raise
        return self._last_plan


def _value_metrics(value: Scaled) -> tuple[dict[str, float], list[str]]:
    """Returns the metrics of a value, and any warning. Open indices give the sum of the entries, and their norm."""
    magnitude = value.log10_magnitude
    if math.isfinite(magnitude) and abs(magnitude) > 300:
        return {"log10_magnitude": magnitude}, ["The value is beyond a float's range; see log10_magnitude."]
    total = complex(np.sum(value.array))
    metrics = {"value_real": total.real, "value_imag": total.imag}
    return metrics | ({"log10_magnitude": magnitude} if math.isfinite(magnitude) else {}), []
