"""Whether more or less of a recorded metric is better, by its name, where the file does not say."""

import re
from typing import Literal

Better = Literal["lower", "higher"]

# These take in Kernel Tuner's `objective_default_map`: time, energy, cost and loss are minimized, and fitness and the
# work per second, watt or joule are maximized.
_HIGHER = re.compile(
    r"(/|\bper )s(ec(ond)?)?\b|flops?(/| per )(w|watt|j|joule)\b"
    r"|\b([kmgtp]flops|throughput|bandwidth|speed(up)?|fitness)\b"
)
_LOWER = re.compile(r"\b((run)?time|duration|latency|seconds|energy|joules|cost|loss)\b")


def usual_direction(name: str) -> Better | None:
    """Returns None for a name that says neither, such as "score", or both, such as "time_speedup"."""
    words = name.lower().replace("_", " ")
    is_higher, is_lower = bool(_HIGHER.search(words)), bool(_LOWER.search(words))
    if is_higher == is_lower:
        return None
    return "higher" if is_higher else "lower"
