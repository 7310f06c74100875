"""Local improvements of a contraction tree, on bit sets.

`legs[t]` holds tensor t's modes as bits. All modes of a word have one size, whose log₂ is `weights[word]`; `kept`
masks out the sliced ones. `children[t]` is (-1, -1) for a leaf, and the last tensor is the root.
"""

import math
from typing import Any

import numpy as np
from numba.extending import intrinsic

from workloads.support.jit import cached_njit

WRITE_COST = 8.0  # multiply-adds that take as long as writing one element and reading it again
_OVERSIZE = 4.0  # doublings of a step's cost, for each doubling by which its result is too wide
_SUBTREE = 8  # tensors that one reconfiguration orders exactly

_intrinsic: Any = intrinsic  # Numba's own types would have callers pass the typing context


@_intrinsic
def _count_bits(_: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@cached_njit()
def _cost(involved: float, result: float, width: float) -> float:
    """Of a step, from the log₂ of its multiply-adds and of its result's elements."""
    excess = _OVERSIZE * max(result - width, 0.0)
    return math.exp2(min(involved + excess, 1000.0)) + WRITE_COST * math.exp2(min(result + excess, 1000.0))


@cached_njit()
def measure(children: Any, legs: Any, kept: Any, weights: Any, involved: Any, results: Any) -> None:
    """Fills in each step's log₂ multiply-adds and log₂ result."""
    for node in range(len(children) // 2 + 1, len(children)):
        left, right = children[node, 0], children[node, 1]
        work = size = 0.0
        for word in range(len(kept)):
            work += weights[word] * _count_bits((legs[left, word] | legs[right, word]) & kept[word])
            size += weights[word] * _count_bits(legs[node, word] & kept[word])
        involved[node], results[node] = work, size


@cached_njit()
def anneal(
    children: Any, legs: Any, kept: Any, weights: Any, involved: Any, results: Any, width: float, heats: Any, seed: int
) -> None:
    """One sweep per heat, trying ((a b) c) → ((a c) b) under every step, and judging by the log of its local cost."""
    leaves = len(children) // 2 + 1
    costs = np.empty(len(children))
    for node in range(leaves, len(children)):
        costs[node] = _cost(involved[node], results[node], width)
    state = seed
    for heat in heats:
        for top in range(leaves, len(children)):
            state = state * 6364136223846793005 + 1442695040888963407
            side, turn = (state >> 62) & 1, (state >> 61) & 1
            if children[top, side] < leaves:
                side = 1 - side
            middle, c = children[top, side], children[top, 1 - side]
            if middle < leaves:
                continue
            a, b = children[middle, turn], children[middle, 1 - turn]
            lower = size = upper = 0.0
            for word in range(len(kept)):
                joined = (legs[a, word] | legs[c, word]) & kept[word]
                result = joined & (legs[b, word] | legs[top, word])
                lower += weights[word] * _count_bits(joined)
                size += weights[word] * _count_bits(result)
                upper += weights[word] * _count_bits(result | (legs[b, word] & kept[word]))
            lower_cost, upper_cost = _cost(lower, size, width), _cost(upper, results[top], width)
            ratio = (lower_cost + upper_cost) / (costs[middle] + costs[top])
            if ratio > 1.0 and math.log(ratio) > -heat * math.log((((state >> 30) & 0xFFFFFF) + 1) / 2.0**24):
                continue
            for word in range(len(kept)):
                legs[middle, word] = (legs[a, word] | legs[c, word]) & (legs[b, word] | legs[top, word])
            children[middle, 1 - turn], children[top, 1 - side] = c, b
            involved[middle], results[middle], involved[top] = lower, size, upper
            costs[middle], costs[top] = lower_cost, upper_cost


@cached_njit()
def reconfigure(
    children: Any, legs: Any, kept: Any, weights: Any, involved: Any, results: Any, width: float, tops: Any
) -> None:
    """Under each of `tops`, opens the costliest steps and puts their operands in the best order, over all subsets."""
    leaves, words = len(children) // 2 + 1, len(kept)
    sets = np.empty((2, 1 << _SUBTREE, words), np.int64)  # a subset's modes, and those of them that it keeps
    scores = np.empty((3, 1 << _SUBTREE))  # its cost, its last step's work, and its size
    lists = np.empty((4, 1 << _SUBTREE), np.int64)
    operands, steps, halves, pending = lists[0], lists[1], lists[2], lists[3]
    for top in tops:
        operands[0], count, before = top, 1, 0.0
        while count < _SUBTREE:
            pick = -1
            for at in range(count):
                if operands[at] >= leaves and (pick < 0 or involved[operands[at]] > involved[operands[pick]]):
                    pick = at
            if pick < 0:
                break
            node = operands[pick]
            steps[count - 1] = node
            before += _cost(involved[node], results[node], width)
            operands[pick], operands[count] = children[node, 0], children[node, 1]
            count += 1
        everything = (1 << count) - 1
        for word in range(words):
            sets[0, 0, word] = 0
            for at in range(count):
                for subset in range(1 << at):
                    sets[0, subset | 1 << at, word] = sets[0, subset, word] | legs[operands[at], word]
        for subset in range(1, everything + 1):
            size = 0.0
            for word in range(words):
                sets[1, subset, word] = sets[0, subset, word] & (sets[0, everything ^ subset, word] | legs[top, word])
                size += weights[word] * _count_bits(sets[1, subset, word] & kept[word])
            half = (subset - 1) & subset
            scores[0, subset], scores[2, subset] = math.inf if half else 0.0, size
            while half > subset ^ half:
                below = scores[0, half] + scores[0, subset ^ half]
                if below < scores[0, subset]:
                    work = 0.0
                    for word in range(words):
                        joined = sets[1, half, word] | sets[1, subset ^ half, word]
                        work += weights[word] * _count_bits(joined & kept[word])
                    total = below + _cost(work, size, width)
                    if total < scores[0, subset]:
                        scores[0, subset], scores[1, subset], halves[subset] = total, work, half
                half = (half - 1) & subset
        if scores[0, everything] > before * (1 - 1e-9):
            continue
        pending[0], placed = everything, 1
        for at in range(count - 1):
            node, subset = steps[at], pending[at]
            involved[node], results[node] = scores[1, subset], scores[2, subset]
            for word in range(words):
                legs[node, word] = sets[1, subset, word]
            for side in range(2):
                half = subset ^ halves[subset] if side else halves[subset]
                if half & (half - 1):
                    children[node, side], pending[placed] = steps[placed], half
                    placed += 1
                else:
                    children[node, side] = operands[_count_bits(half - 1)]
