"""A running error bound (Wilkinson) on what underflow has done to a slice.

A tensor has one exponent, so a product of entries far below the largest can underflow. Mostly that is harmless. It is
not where a later step multiplies the large entries by zero, or by numbers smaller still.

The engines report bounds on each tensor's entries. These show which steps could underflow, and how much later steps
could magnify the error. An error that is below the rounding of every entry of a tensor is dropped there.
"""

import math

import numpy as np

from workloads.support.jit import cached_njit
from workloads.tensor_network.engines.interface import LARGEST, SMALLEST, SMALLEST_NONZERO
from workloads.tensor_network.planning.plan import Plan


class UnderflowBound:
    """The error bound for the slices of one plan.

    Attributes:
        digits: The number of bits in a mantissa of its precision.
        leaf_lows: The `lowest_exponent` of each leaf, which whoever loads the leaves sets.
    """

    def __init__(self, plan: Plan) -> None:
        floats = np.finfo(np.float32 if plan.settings.precision == "single" else np.float64)
        self.digits, self._normal_exponent = floats.nmant + 1, floats.minexp
        self.leaf_lows = np.zeros(len(plan.tree.graph.inputs))
        self._steps = np.array([(*step.operands, step.result) for step in plan.steps])
        # The bounds of a sum over devices are those of its terms.
        summed_over_devices = {step.result for step in plan.steps if step.choice.finish}
        legs, terms = plan.tree.legs, []
        for left, right, result in self._steps.tolist():
            count = plan.tree.graph.size(legs[left] - legs[result]) * (2 if plan.is_complex else 1)
            terms.append(count * plan.group_size ** len(summed_over_devices & {left, right}))
        self._log2_terms = np.log2(np.array(terms, np.float64))

    def log2_error(self, bounds: np.ndarray) -> float:
        """Bounds the absolute error in the result of the slice that left these `bounds`. It is -inf for none."""
        return _propagate(self._steps, self._log2_terms, self.leaf_lows, bounds, self._normal_exponent, self.digits)


def load_compiled_bound() -> None:
    """Has Numba compile or load the bound's code now, so that no timing pays for it."""
    _propagate(np.array([[0, 1, 2]]), np.zeros(1), np.zeros(2), np.zeros((3, 3), np.int32), 0, 0)


@cached_njit(nogil=True)
def _propagate(
    steps: np.ndarray,
    log2_terms: np.ndarray,
    leaf_lows: np.ndarray,
    bounds: np.ndarray,
    normal_exponent: int,
    digits: int,
) -> float:
    """Returns the root's error. All quantities are log₂, so + stands for a product, and `logaddexp2` for a sum."""
    errors, lows, exponents = np.empty(len(bounds)), np.empty(len(bounds)), np.zeros(len(bounds))
    for leaf, low in enumerate(leaf_lows):
        lows[leaf] = low
        errors[leaf] = normal_exponent if low < normal_exponent else -math.inf
    for step in range(len(steps)):
        left, right, result = steps[step, 0], steps[step, 1], steps[step, 2]
        left_high, right_high = bounds[left, LARGEST], bounds[right, LARGEST]
        exponents[result], lows[result] = left_high + right_high, -bounds[result, SMALLEST_NONZERO]
        # The right operand is scaled first, and the left one, whose stored entries may exceed 1, magnifies its loss.
        loss = normal_exponent + exponents[result] + max(left_high - exponents[left], 0)
        error = loss if lows[left] + lows[right] < loss + digits else -math.inf
        if max(errors[left], errors[right]) > -math.inf:
            from_left = errors[left] + np.logaddexp2(float(right_high), errors[right])
            error = np.logaddexp2(error, np.logaddexp2(from_left, errors[right] + left_high))
        error += log2_terms[step]
        errors[result] = -math.inf if error + digits <= -bounds[result, SMALLEST] else error
    return errors[steps[-1, 2]]
