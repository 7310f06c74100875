"""The tuned problem that is nearest in size to one that has no winner."""

import json
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from autotune.winners.promotion import Entry

Sizes = Mapping[str, Any]  # by a question's whole keys, such as "problem.noise": a number, or a list of numbers


def is_size(value: Any) -> bool:
    """Returns whether `value` is a number, or a list of numbers such as a shape."""
    numbers = _as_list(value)
    return bool(numbers) and all(type(number) in (int, float) and math.isfinite(number) for number in numbers)


def sizes_of(entry: Entry, wanted: Sizes) -> dict[str, Any]:
    """Returns what the entry's question states for the keys of `wanted`."""
    return {key: json.loads(entry.question.stated.get(key, "null")) for key in wanted}


def distance(entry: Entry, wanted: Sizes) -> float:
    """Returns the Euclidean distance between the logarithms of the sizes, so that half is as far as double.

    It is infinite where there is no ratio: the entry lacks a key, or has another sign, or only one of the two is zero.
    """
    squares = 0.0
    for key, value in wanted.items():
        stated, numbers = _numbers(entry.question.stated.get(key, "null")), _as_list(value)
        if len(stated) != len(numbers):
            return math.inf
        for theirs, ours in zip(stated, numbers, strict=True):
            if theirs != ours:
                squares += math.log(theirs / ours) ** 2 if theirs * ours > 0 else math.inf
    return round(math.sqrt(squares), 9)  # so that rounding breaks no tie


def nearest_entries(entries: Sequence[Entry], wanted: Sizes) -> list[Entry]:
    """Keeps, for each name, goal and device model, the entries whose problem is nearest to `wanted`.

    Of two that are equally far, the larger is kept, since what fitted its memory fits a smaller problem's too.
    """
    groups: dict[object, list[Entry]] = defaultdict(list)
    for entry in entries:
        goal = tuple(term for term in entry.question.terms if not term[0].startswith("problem."))
        groups[entry.question.name, goal, entry.winner.device].append(entry)
    kept = []
    for group in groups.values():
        distances = [distance(entry, wanted) for entry in group]
        least = min(distances)
        closest = [entry for entry, far in zip(group, distances, strict=True) if far == least]
        largest = max(list(map(_as_list, sizes_of(entry, wanted).values())) for entry in closest)
        kept += [entry for entry in closest if list(map(_as_list, sizes_of(entry, wanted).values())) == largest]
    return kept


@lru_cache(maxsize=4096)
def _numbers(text: str) -> tuple[float, ...]:
    """Returns the numbers of a size that a question states as `text`, and none for any other value."""
    value = json.loads(text)
    return tuple(_as_list(value)) if is_size(value) else ()


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
