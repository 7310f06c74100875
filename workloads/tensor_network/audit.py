"""Holds a trial's value against double precision on the same slices, and a GPU's engine against the CPU's."""

import math
import random
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from runners.rank import Rank
from workloads.contract import Answer
from workloads.errors import WrongAnswer
from workloads.support.first_rank import on_first_rank
from workloads.tensor_network.execution.executor import cpu_engine, device_engine, execute
from workloads.tensor_network.execution.fallback import trusted_value
from workloads.tensor_network.job import Job
from workloads.tensor_network.paths.factored import Factored
from workloads.tensor_network.paths.slicing import SlicedTrees
from workloads.tensor_network.planning.plan import Plan
from workloads.tensor_network.scaling import Scaled, times_power_of_two
from workloads.tensor_network.settings import Settings

_PERTURBATION = 2.0**-50  # a few roundings of a double
_LOG10_MARGIN = 2.0  # a value within 100 times its own rounding noise cannot be told from zero
_LOG10_COARSER = {"double": 0.0, "single": 29 * math.log10(2)}
_DOUBLE_TOLERANCE = 1e-9  # between two orders of the same sum in double precision, where little cancels
_ANSWER_ENTRIES = 32
_ANSWER_EXPONENT_STEP = 640  # an answer's values are scaled by 2 to a multiple of this
_CPU_CHECK_BYTES = 2**28  # beside the inputs
_CPU_CHECK_FLOPS = 2e10
_CPU_CHECK_SLICES = 64


class Audit:
    """Checks the values of one job. All ranks of a trial call it together, and rank 0 remembers the references.

    The rounding noise of a value is estimated as in Monte Carlo arithmetic: the inputs are perturbed in their last
    bits, and the network is contracted again.
    """

    def __init__(self, job: Job, tolerance: float, memory_bytes: int) -> None:
        self._job, self._tolerance, self._memory_bytes = job, tolerance, memory_bytes
        self._references: dict[object, Scaled] = {}
        self._engine_checked = False

    def relative_error(self, rank: Rank, plan: Plan, slices: Sequence[int] | None, value: Scaled) -> float:
        """Returns the relative error of `value`, the sum of `slices` or of all. It is 0 for a zero that should be zero.

        Raises WrongAnswer where the error exceeds the tolerance.
        """
        right = self._reference(rank, plan, slices, perturbed=False)
        miss, size = (value - right).log10_magnitude, right.log10_magnitude
        if miss <= size + math.log10(self._tolerance):
            return 10 ** (miss - size) if math.isfinite(size) else 0.0
        # No relative tolerance can hold for a value that is zero, and whose digits are all rounding.
        noise = self._log10_noise(rank, plan, slices)
        precision = plan.settings.precision
        if size <= noise and miss <= noise + _LOG10_COARSER[precision]:
            return 0.0
        cure = 'use precision = "double", or raise tolerance' if precision == "single" else "raise it if that is enough"
        raise WrongAnswer(
            f"the value in {precision} precision strays from the double-precision reference by "
            f"{10 ** min(miss - size, 300):.2g} of its size, and tolerance = {self._tolerance:g}; {cure}"
        )

    def answer(self, rank: Rank, plan: Plan, value: Scaled) -> Answer:
        """Returns the whole `value` as the tuner compares it, with room for the rounding of any path and slicing."""
        size = self._reference(rank, plan, None, perturbed=False).log10_magnitude
        noise = self._log10_noise(rank, plan, None) + 1
        precision = plan.settings.precision
        # The scale is coarse, so that workers whose references differ by rounding choose the same one.
        log2_size = max(size, noise) / math.log10(2)
        steps = round(log2_size / _ANSWER_EXPONENT_STEP + math.pi / 1000) if math.isfinite(log2_size) else 0
        exponent = steps * _ANSWER_EXPONENT_STEP
        entries = times_power_of_two(_sketch(value.mantissa), value.exponent - exponent)
        if size <= noise:
            noise += _LOG10_COARSER[precision]
        return Answer(
            values=[*entries.real.tolist(), *entries.imag.tolist()],
            # Each of two values in single precision may be off by the tolerance, and a sketch stretches that a little.
            tolerance=_DOUBLE_TOLERANCE if precision == "double" else 4 * self._tolerance,
            absolute_tolerance=10 ** (noise - exponent * math.log10(2)),
        )

    def check_engine(self, rank: Rank, plan: Plan) -> None:
        """On a GPU, contracts as many slices as a core manages in seconds with both engines, once for each worker.

        A trial is held against the GPU's own double precision, which this ties to the CPU. Raises WrongAnswer.
        """
        if rank.device.kind != "gpu" or self._engine_checked:
            return
        small = on_first_rank(rank, lambda: self._job.narrow_plan(plan.tree, _CPU_CHECK_BYTES, self._memory_bytes))
        affordable = max(int(_CPU_CHECK_FLOPS * small.tree.slices / small.flops), 1)
        slices = random.Random(0).sample(
            range(small.tree.slices), min(affordable, _CPU_CHECK_SLICES, small.tree.slices)
        )
        alone, network = rank.split(1), self._job.network
        right = execute(alone, small, network, slices, cpu_engine).value
        miss = (execute(alone, small, network, slices, device_engine).value - right).log10_magnitude
        agrees = miss <= right.log10_magnitude + math.log10(_DOUBLE_TOLERANCE)
        if not agrees:
            noise = execute(alone, small, _perturbed(network), slices, cpu_engine).value - right
            agrees = miss <= noise.log10_magnitude + _LOG10_MARGIN + 1
        if not all(rank.gather(agrees)):
            raise WrongAnswer(
                f"the GPU and the CPU give different values for the same {len(slices)} slice(s) in double precision; "
                "check the GPU and its driver, or choose the device cpu"
            )
        self._engine_checked = True

    def _log10_noise(self, rank: Rank, plan: Plan, slices: Sequence[int] | None) -> float:
        """Bounds, with a margin, what rounding in double precision does to the value."""
        plain, perturbed = (self._reference(rank, plan, slices, perturbed) for perturbed in (False, True))
        return (perturbed - plain).log10_magnitude + _LOG10_MARGIN

    def _reference(self, rank: Rank, plan: Plan, slices: Sequence[int] | None, perturbed: bool) -> Scaled:
        key = perturbed, None if slices is None else (plan.tree.sliced, tuple(slices))
        if (known := on_first_rank(rank, lambda: self._references.get(key))) is not None:
            return known
        job, settings = self._job, Settings(devices=rank.size)
        if slices is not None:
            job = replace(job, sliced_trees=SlicedTrees([plan.tree], keep_order=True))
        double = on_first_rank(rank, lambda: job.plan(settings, self._memory_bytes))
        if slices is not None:
            # Doubles may need more sliced modes. These come last, so each slice becomes a run of finer ones.
            finer = double.tree.slices // plan.tree.slices
            slices = [number * finer + part for number in slices for part in range(finer)]
        if perturbed:
            job = replace(job, network=_perturbed(job.network))
        contracted = execute(rank, double, job.network, slices)
        value = contracted.value
        if slices is None:
            value = trusted_value(rank, job, double, contracted, self._memory_bytes).scaled
        if rank.index == 0:
            self._references[key] = value
        return value


def _perturbed(network: Factored) -> Factored:
    rng = np.random.default_rng(0)
    leaves = []
    for leaf in network.leaves:
        factors, exact = 1 - _PERTURBATION * rng.random(leaf.mantissa.shape), leaf.exact_mantissa
        if exact is not None:
            exact = replace(exact, mantissa=exact.mantissa * factors)
        leaves.append(replace(leaf, mantissa=leaf.mantissa * factors, exact_mantissa=exact))
    return replace(network, leaves=tuple(leaves))


def _sketch(result: np.ndarray) -> np.ndarray:
    """Returns a few sums of the entries with fixed random signs (CountSketch), which preserve distances."""
    entries = result.reshape(-1)
    if len(entries) <= _ANSWER_ENTRIES:
        return entries
    signs = 2 * np.random.default_rng(0).integers(2, size=len(entries), dtype=np.int8) - 1
    return np.add.reduceat(entries * signs, np.arange(_ANSWER_ENTRIES) * len(entries) // _ANSWER_ENTRIES)
