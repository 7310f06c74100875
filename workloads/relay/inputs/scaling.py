"""A circuit or an error model at a multiple of its noise."""

import math
from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np
import stim
from numpy.typing import ArrayLike, NDArray

from workloads.errors import BadInput

_NOISY_GATES = {name for name, gate in stim.gate_data().items() if gate.is_noisy_gate or gate.produces_measurements}

T = TypeVar("T", stim.Circuit, stim.DetectorErrorModel)


def scaled(source: T, scale: float, name: str = "the problem") -> T:
    """Returns `source` with the probabilities of each channel, noisy measurement or mechanism multiplied by `scale`.

    A model's mechanism of probability 1/2 stays as it is, since that is how Stim writes a gauge, which is no noise.

    Raises:
        BadInput: That takes a probability of `source`, which messages call `name`, past 1.
    """
    lines = _lines(source, lambda outcomes, kind: _scaled_outcomes(outcomes, scale, f"{kind} in {name}"))
    return type(source)("\n".join(lines))


def scaled_priors(priors: NDArray[np.float64], scale: float, name: str) -> NDArray[np.float64]:
    """Scales the priors of a model's mechanisms, as `scaled` does those of a detector error model."""
    is_noise = priors != 0.5
    _scaled_outcomes([float(priors[is_noise].max(initial=0))], scale, f"a column of {name}")
    return np.where(is_noise, np.minimum(1.0, priors * scale), priors)


def amplified(probabilities: ArrayLike, multiple: float) -> NDArray[np.float64]:
    """Returns the chance of an odd number of flips in `multiple` tries: about `multiple` × p, and never across 1/2.

    A flip that is more likely than not is taken to be certain, and the chance that it is missed is amplified.
    """
    given = np.asarray(probabilities, np.float64)
    if multiple == 1:
        return given
    with np.errstate(divide="ignore"):
        rare = -np.expm1(multiple * np.log1p(-2 * np.minimum(given, 1 - given))) / 2
    return np.where(given > 0.5, 1 - rare, rare)


def amplified_circuit(circuit: stim.Circuit, multiple: float) -> stim.Circuit:
    """Amplifies the chance that each noise channel acts, if it is below 1/2, and keeps the shares of its outcomes."""

    def noisier(outcomes: list[float], _: str) -> list[float]:
        total = math.fsum(outcomes)
        factor = float(amplified(total, multiple)) / total if 0 < total < 0.5 else 1.0
        return [factor * probability for probability in outcomes]

    return circuit if multiple == 1 else stim.Circuit("\n".join(_lines(circuit, noisier)))


def _scaled_outcomes(probabilities: list[float], scale: float, what: str) -> list[float]:
    """Returns the probabilities of outcomes that exclude each other, times `scale`.

    Raises BadInput if they pass 1 together.
    """
    total = math.fsum(probabilities)
    if total * scale > 1 + 1e-12:
        raise BadInput(
            f"noise_scale = {scale:g} takes {what} from a probability of {total:g} to {total * scale:g}, "
            f"which is past 1; use a scale below {1 / total:g}"
        )
    return [min(1.0, probability * scale) for probability in probabilities]


def _lines(block: T, changed: Callable[[list[float], str], list[float]]) -> Iterator[str]:
    """Yields the text with `changed` probabilities. They come from the instructions, since Stim prints six digits."""
    is_circuit = isinstance(block, stim.Circuit)
    for item in block:
        if isinstance(item, stim.CircuitRepeatBlock | stim.DemRepeatBlock):
            yield f"repeat {item.repeat_count} {{"
            yield from _lines(item.body_copy(), changed)
            yield "}"
            continue
        kind, numbers = (item.name, item.gate_args_copy()) if is_circuit else (item.type, item.args_copy())
        line = str(item)
        if numbers and (kind in _NOISY_GATES or (kind == "error" and numbers != [0.5])):
            head, _, rest = line.rpartition("(")  # a tag may hold a parenthesis, and no target does
            numbers = changed(numbers, kind)
            line = f"{head}({', '.join(map(repr, numbers))}){rest.partition(')')[2]}"
        yield line
