"""Local improvements of a contraction tree, compiled by Numba.

The functions share these arrays, in which a tensor is a leaf or a step's result and the last one is the root:

    children[tensor]     its two operands, or (-1, -1) for a leaf
    legs[tensor, word]   its modes, as bits
    kept[word]           the modes that are not sliced
    log2_sizes[word]     the log₂ of the size that all modes of that word have
    work[tensor]         the log₂ of its step's multiply-adds within one slice
    results[tensor]      the log₂ of its elements within one slice
"""

import math
from typing import Any

import numpy as np
from numba.extending import intrinsic

from workloads.support.jit import cached_njit
from workloads.tensor_network.paths.tree import WRITE_COST

_WIDTH_PENALTY = 4.0  # doublings of a step's cost, for each doubling by which its result is too wide
_SUBTREE_OPERANDS = 8  # that one reconfiguration orders exactly
_LOG2_LARGEST_COST = 1000.0  # keeps costs within a float's range

_intrinsic: Any = intrinsic  # Numba's own types would have callers pass the typing context


@_intrinsic
def _popcount(_: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@cached_njit()
def _step_cost(work: float, result: float, width: float) -> float:
    """Returns a step's cost from the log₂ of its multiply-adds and of its result's elements."""
    penalty = _WIDTH_PENALTY * max(result - width, 0.0)
    multiply_adds = math.exp2(min(work + penalty, _LOG2_LARGEST_COST))
    return multiply_adds + WRITE_COST * math.exp2(min(result + penalty, _LOG2_LARGEST_COST))


@cached_njit()
def fill_legs(children: Any, legs: Any) -> None:
    """Fills in the results' modes from those of the leaves and of the root. Operands precede their results."""
    leaves, root = len(children) // 2 + 1, len(children) - 1
    for node in range(leaves, root):  # first, every mode of the leaves below each result
        for word in range(legs.shape[1]):
            legs[node, word] = legs[children[node, 0], word] | legs[children[node, 1], word]
    for node in range(root, leaves - 1, -1):  # then only those that its sibling or its parent holds too
        left, right = children[node, 0], children[node, 1]
        for word in range(legs.shape[1]):
            needed = (legs[left, word] & legs[right, word]) | legs[node, word]
            legs[left, word] &= needed
            legs[right, word] &= needed


@cached_njit()
def measure(children: Any, legs: Any, kept: Any, log2_sizes: Any, work: Any, results: Any) -> None:
    """Fills in `work` and `results` for every step."""
    for node in range(len(children) // 2 + 1, len(children)):
        left, right = children[node, 0], children[node, 1]
        step_work = step_result = 0.0
        for word in range(len(kept)):
            step_work += log2_sizes[word] * _popcount((legs[left, word] | legs[right, word]) & kept[word])
            step_result += log2_sizes[word] * _popcount(legs[node, word] & kept[word])
        work[node], results[node] = step_work, step_result


@cached_njit()
def sum_by_bit(bit_sets: Any, weights: Any) -> Any:
    """Returns, for each bit, the sum of the weights of the bit sets that have it."""
    sums = np.zeros(64 * bit_sets.shape[1])
    for row in range(len(bit_sets)):
        if weights[row] == 0.0:
            continue
        for word in range(bit_sets.shape[1]):
            remaining = bit_sets[row, word]
            while remaining:
                lowest = remaining & -remaining
                sums[64 * word + _popcount(lowest - 1)] += weights[row]
                remaining ^= lowest
    return sums


@cached_njit()
def anneal(
    children: Any,
    legs: Any,
    kept: Any,
    log2_sizes: Any,
    work: Any,
    results: Any,
    width: float,
    temperatures: Any,
    seed: int,
) -> None:
    """Anneals the tree by rotations, as in Kalachev, Panteleev and Yung's multi-tensor contraction.

    Each temperature is one sweep, which tries ((a b) c) → ((a c) b) under every step. The Metropolis rule judges a
    rotation by the logarithm of the cost of the two steps that it changes.
    """
    leaves = len(children) // 2 + 1
    costs = np.empty(len(children))
    for node in range(leaves, len(children)):
        costs[node] = _step_cost(work[node], results[node], width)
    state = seed
    for temperature in temperatures:
        for top in range(leaves, len(children)):
            # One draw of a linear congruential generator picks the rotation and decides on it.
            state = state * 6364136223846793005 + 1442695040888963407
            side, turn = (state >> 62) & 1, (state >> 61) & 1
            if children[top, side] < leaves:
                side = 1 - side
            middle, c = children[top, side], children[top, 1 - side]
            if middle < leaves:
                continue
            a, b = children[middle, turn], children[middle, 1 - turn]
            middle_work = middle_result = top_work = 0.0
            for word in range(len(kept)):
                joined = (legs[a, word] | legs[c, word]) & kept[word]
                result = joined & (legs[b, word] | legs[top, word])
                middle_work += log2_sizes[word] * _popcount(joined)
                middle_result += log2_sizes[word] * _popcount(result)
                top_work += log2_sizes[word] * _popcount(result | (legs[b, word] & kept[word]))
            middle_cost = _step_cost(middle_work, middle_result, width)
            top_cost = _step_cost(top_work, results[top], width)
            ratio = (middle_cost + top_cost) / (costs[middle] + costs[top])
            if ratio > 1.0:
                uniform = (((state >> 30) & 0xFFFFFF) + 1) / 2.0**24
                if math.log(ratio) > -temperature * math.log(uniform):
                    continue
            for word in range(len(kept)):
                legs[middle, word] = (legs[a, word] | legs[c, word]) & (legs[b, word] | legs[top, word])
            children[middle, 1 - turn], children[top, 1 - side] = c, b
            work[middle], results[middle], work[top] = middle_work, middle_result, top_work
            costs[middle], costs[top] = middle_cost, top_cost


@cached_njit()
def reconfigure(
    children: Any, legs: Any, kept: Any, log2_sizes: Any, work: Any, results: Any, width: float, tops: Any
) -> None:
    """Reconfigures the subtree under each of `tops`, as cotengra does.

    It opens the costliest steps below a top until they have _SUBTREE_OPERANDS operands, and finds the best order of
    those by dynamic programming over their subsets. A subset is a bit mask over `operands`.
    """
    leaves, words, subsets = len(children) // 2 + 1, len(kept), 1 << _SUBTREE_OPERANDS
    operands = np.empty(_SUBTREE_OPERANDS, np.int64)
    steps = np.empty(_SUBTREE_OPERANDS, np.int64)  # the opened steps, whose numbers the new ones take
    step_subsets = np.empty(_SUBTREE_OPERANDS, np.int64)
    inner_modes = np.empty((subsets, words), np.int64)  # of any operand in the subset
    subset_legs = np.empty((subsets, words), np.int64)  # of the subset's result
    subset_results = np.empty(subsets)
    best_costs = np.empty(subsets)
    best_halves = np.empty(subsets, np.int64)  # one operand of the subset's last step
    best_work = np.empty(subsets)  # of that step
    for top in tops:
        operands[0], count, old_cost = top, 1, 0.0
        while count < _SUBTREE_OPERANDS:
            costliest = -1
            for at in range(count):
                if operands[at] >= leaves and (costliest < 0 or work[operands[at]] > work[operands[costliest]]):
                    costliest = at
            if costliest < 0:
                break
            node = operands[costliest]
            steps[count - 1] = node
            old_cost += _step_cost(work[node], results[node], width)
            operands[costliest], operands[count] = children[node, 0], children[node, 1]
            count += 1
        everything = (1 << count) - 1

        for word in range(words):
            inner_modes[0, word] = 0
            for at in range(count):
                for subset in range(1 << at):
                    inner_modes[subset | (1 << at), word] = inner_modes[subset, word] | legs[operands[at], word]

        for subset in range(1, everything + 1):
            result = 0.0
            for word in range(words):
                outer_modes = inner_modes[everything ^ subset, word] | legs[top, word]
                subset_legs[subset, word] = inner_modes[subset, word] & outer_modes
                result += log2_sizes[word] * _popcount(subset_legs[subset, word] & kept[word])
            subset_results[subset] = result
            half = (subset - 1) & subset  # the largest proper part; the same step gives each next one
            best_costs[subset] = math.inf if half else 0.0
            while half > subset ^ half:
                cost_below = best_costs[half] + best_costs[subset ^ half]
                if cost_below < best_costs[subset]:
                    step_work = 0.0
                    for word in range(words):
                        joined = subset_legs[half, word] | subset_legs[subset ^ half, word]
                        step_work += log2_sizes[word] * _popcount(joined & kept[word])
                    cost = cost_below + _step_cost(step_work, result, width)
                    if cost < best_costs[subset]:
                        best_costs[subset], best_work[subset], best_halves[subset] = cost, step_work, half
                half = (half - 1) & subset
        if best_costs[everything] > old_cost * (1 - 1e-9):
            continue

        step_subsets[0], placed = everything, 1
        for at in range(count - 1):
            node, subset = steps[at], step_subsets[at]
            work[node], results[node] = best_work[subset], subset_results[subset]
            for word in range(words):
                legs[node, word] = subset_legs[subset, word]
            for side in range(2):
                half = subset ^ best_halves[subset] if side else best_halves[subset]
                if _popcount(half) > 1:
                    children[node, side], step_subsets[placed] = steps[placed], half
                    placed += 1
                else:
                    children[node, side] = operands[_popcount(half - 1)]
