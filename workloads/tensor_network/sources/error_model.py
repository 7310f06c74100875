"""The probability of a syndrome and observables under a Stim circuit or detector error model."""

import bisect
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import stim

from workloads.errors import BadInput
from workloads.support.user_input import read_text
from workloads.tensor_network.network import MAX_TENSORS, Network, from_tensors
from workloads.tensor_network.sources.circuit import read_bits

_MAX_CHECKS = 100_000
_MAX_NESTING = 100
_WIDEST_FOURIER_TENSOR = 16  # checks of one mechanism
# The Fourier sum's terms are as large as the likeliest syndrome's probability, and cancel down to the answer.
_FOURIER_SAFE_ODDS = 1e-7

Tensors = list[tuple[Sequence[Hashable], np.ndarray]]


@dataclass(frozen=True)
class ErrorModel:
    """Independent mechanisms. Checks are the detectors, then the observables."""

    detectors: int
    observables: int
    mechanisms: dict[tuple[int, ...], float]  # the checks that one flips: its probability


def read_error_model(path: Path) -> ErrorModel:
    lines = [line.partition("#")[0].strip() for line in read_text(path).split("\n")]
    depths = list(itertools.accumulate(line.count("{") - line.count("}") for line in lines))
    if max(depths) > _MAX_NESTING:
        raise BadInput(f"{path} nests blocks {max(depths)} deep, and the limit is {_MAX_NESTING}")
    parse: Callable[[str], Any] = stim.DetectorErrorModel if path.suffix.lower() == ".dem" else stim.Circuit

    def fault(count: int) -> str:
        try:
            parse("\n".join(lines[:count]) + "\n" + "}\n" * (depths[count - 1] if count < len(lines) else 0))
        except (ValueError, IndexError) as error:
            return str(error).split("\n")[0]
        return ""

    if fault(len(lines)):
        line = 1 + bisect.bisect_left(range(1, len(lines)), True, key=lambda count: bool(fault(count)))
        raise BadInput(f"{path} line {line}: {fault(line)}")
    try:
        return from_stim(parse("\n".join(lines) + "\n"))
    except ValueError as error:
        raise BadInput(f"{path}: {str(error).splitlines()[0]}") from None


def surface_code(distance: int, rounds: int, noise: float) -> ErrorModel:
    return from_stim(
        stim.Circuit.generated(
            "surface_code:rotated_memory_z",
            distance=distance,
            rounds=rounds,
            after_clifford_depolarization=noise,
            before_round_data_depolarization=noise,
            before_measure_flip_probability=noise,
            after_reset_flip_probability=noise,
        )
    )


def from_stim(source: stim.Circuit | stim.DetectorErrorModel) -> ErrorModel:
    detectors, observables = source.num_detectors, source.num_observables
    if not 0 < detectors + observables <= _MAX_CHECKS:
        raise BadInput(f"there are {detectors + observables:,} detectors and observables; give 1 to {_MAX_CHECKS:,}")
    model = (
        source.detector_error_model(approximate_disjoint_errors=True) if isinstance(source, stim.Circuit) else source
    )
    if model.num_errors > MAX_TENSORS:
        raise BadInput(f"there are {model.num_errors:,} error mechanisms, and the limit is {MAX_TENSORS:,}")
    mechanisms: dict[tuple[int, ...], float] = {}
    for instruction in model.flattened():
        if instruction.type == "error":
            flipped: set[int] = set()
            for target in instruction.targets_copy():
                if not target.is_separator():
                    flipped ^= {target.val + detectors * target.is_logical_observable_id()}
            checks, new = tuple(sorted(flipped)), instruction.args_copy()[0]
            old = mechanisms.get(checks, 0.0)
            mechanisms[checks] = old * (1 - new) + new * (1 - old)
    return ErrorModel(detectors, observables, {checks: p for checks, p in sorted(mechanisms.items()) if checks and p})


def probability_network(model: ErrorModel, bitstring: str | None = None, parities: str = "auto") -> Network:
    meaning = f"{model.detectors} for the detectors, then {model.observables} for the observables"
    bits = read_bits(bitstring, model.detectors + model.observables, meaning)
    odds = _explanation_odds(model, bits)
    if odds is None:
        return from_tensors([((), 0.0)])
    widest = max(map(len, model.mechanisms), default=0)
    if parities == "fourier" and widest > _WIDEST_FOURIER_TENSOR:
        raise BadInput(f'a mechanism flips {widest} checks, too many for parities = "fourier"; use "direct"')
    if parities == "fourier" or (parities == "auto" and odds > _FOURIER_SAFE_ODDS and widest <= _WIDEST_FOURIER_TENSOR):
        return from_tensors(_fourier(model, bits), exponent=-len(bits))
    return from_tensors(_direct(model, bits))


def _fourier(model: ErrorModel, bits: Sequence[int]) -> Tensors:
    """2ⁿ P(s) = Σₓ (−1)^(x·s) Πₑ (1 − pₑ + pₑ (−1)^(x·e)): one index per check, which makes the network narrow."""
    tensors: Tensors = [((check,), np.array([1.0, 1.0 - 2 * bit])) for check, bit in enumerate(bits)]
    for checks, probability in model.mechanisms.items():
        odd = np.bitwise_count(np.arange(2 ** len(checks))).reshape((2,) * len(checks)) % 2
        tensors.append((checks, 1 - 2 * probability * odd))
    return tensors


def _direct(model: ErrorModel, bits: Sequence[int]) -> Tensors:
    """One index per mechanism, and a chain of running parities per check: nothing is negative, so nothing cancels."""
    basis = np.eye(2)
    parity = np.array([basis, basis[::-1]])
    left: dict[int, int] = defaultdict(int)
    for check in itertools.chain(*model.mechanisms):
        left[check] += 1
    fresh = itertools.count(len(bits))
    running: dict[int, int] = {}
    tensors: Tensors = []
    for checks, probability in model.mechanisms.items():
        happened = next(fresh)
        tensors.append(((happened,), np.array([1 - probability, probability])))
        for check in checks:
            before, running[check] = running.get(check), next(fresh) if check in running else happened
            if before is not None:
                tensors.append(((happened, before, running[check]), parity))
            left[check] -= 1
            if not left[check]:
                tensors.append(((running[check],), basis[bits[check]]))
    return tensors


def _explanation_odds(model: ErrorModel, bits: Sequence[int]) -> float | None:
    """A lower bound on P(bits) over the largest probability of any bits. None where no errors can give these bits."""
    wanted = sum(bit << check for check, bit in enumerate(bits))
    options = []
    for checks, probability in model.mechanisms.items():
        flips = sum(1 << check for check in checks)
        if probability > 0.5:  # count from the likelier outcome
            wanted, probability = wanted ^ flips, 1 - probability
        if probability:
            options.append((flips, probability / (1 - probability)))
    # Gaussian elimination, taking first the mechanisms that flip few quiet checks, then the likely ones.
    options.sort(key=lambda option: ((option[0] & ~wanted).bit_count(), -option[0].bit_count(), -option[1]))
    pivots: dict[int, tuple[int, int]] = {}
    odds: list[float] = []

    def eliminate(flips: int, used: int) -> tuple[int, int]:
        while pivot := pivots.get(flips.bit_length()):
            flips, used = flips ^ pivot[0], used ^ pivot[1]
        return flips, used

    for flips, ratio in options:
        flips, used = eliminate(flips, 1 << len(odds))
        if flips:
            pivots[flips.bit_length()] = (flips, used)
            odds.append(ratio)
    unexplained, used = eliminate(wanted, 0)
    return None if unexplained else math.prod(ratio for at, ratio in enumerate(odds) if used >> at & 1)
