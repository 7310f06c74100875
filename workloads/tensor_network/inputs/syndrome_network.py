"""The network of the probability of a syndrome and observables, under an error model."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from workloads.errors import BadInput
from workloads.tensor_network.inputs.bitstrings import OPEN, read_bits
from workloads.tensor_network.inputs.error_model import Channel, ErrorModel, Symptom
from workloads.tensor_network.network import Network, from_tensors

_WIDEST_FOURIER_TENSOR = 16  # checks of one mechanism or channel
# The Fourier sum's terms are as large as the likeliest syndrome's probability, and cancel down to the answer.
FOURIER_SAFE_ODDS = 1e-7
_MOST_TRIED_OPEN_BITS = 6  # with more, the odds of each of their values take too long to find

Tensors = list[tuple[Sequence[Hashable], np.ndarray]]


def probability_network(model: ErrorModel, bitstring: str | None = None, parities: str = "auto") -> Network:
    """Returns the network whose value is the probability that the checks read `bitstring`.

    Args:
        model: The errors.
        bitstring: The detectors, then the observables. All zeros by default. Each `*` becomes an open index.
        parities: "fourier", "direct", or "auto" for the first unless its cancellations would cost too many digits.

    Raises:
        BadInput: The bitstring does not fit the model, or "fourier" would need too large a tensor.
    """
    model, bits = _given_heralds(model, read_bits(bitstring, model.checks, model.bits_meaning))
    output = [_open_index(check) for check, bit in enumerate(bits) if bit == OPEN]
    is_safe = False
    if not output:
        odds = _explanation_odds(model, bits)
        if odds is None:
            return from_tensors([((), 0.0)])
        is_safe = odds > FOURIER_SAFE_ODDS
    elif not all(model.channels):  # no outcome of some channel agrees with its herald
        return from_tensors([((index,), np.zeros(2)) for index in output], output=output)
    elif parities == "auto" and len(output) <= _MOST_TRIED_OPEN_BITS:
        completions = itertools.product(*([0, 1] if bit == OPEN else [bit] for bit in bits))
        is_safe = all((_explanation_odds(model, each) or 0.0) > FOURIER_SAFE_ODDS for each in completions)
    if parities == "fourier" and not has_fourier_form(model):
        raise BadInput(f'a mechanism flips {_widest(model)} checks, too many for parities = "fourier"; use "direct"')
    if parities == "fourier" or (parities == "auto" and is_safe and has_fourier_form(model)):
        return from_tensors(_fourier(model, bits), -len(bits), output)
    return from_tensors(_direct(model, bits), output=output)


def has_fourier_form(model: ErrorModel) -> bool:
    """Says whether the tensors of the Fourier sum are small enough to make."""
    return _widest(model) <= _WIDEST_FOURIER_TENSOR


def fourier_magnitudes(model: ErrorModel) -> Network:
    """Returns the network of the sum of the Fourier terms' magnitudes, which scales any syndrome's rounding error."""
    return from_tensors([(term, abs(array)) for term, array in _fourier(model, [0] * model.checks)], -model.checks)


def _widest(model: ErrorModel) -> int:
    return max(map(len, [*model.mechanisms, *map(_support, model.channels)]), default=0)


def _open_index(check: int) -> Hashable:
    return f"check {check}"


def _support(channel: Channel) -> Symptom:
    return tuple(sorted(set().union(*channel)))


def _as_channels(mechanisms: dict[Symptom, float]) -> list[Channel]:
    return [{(): 1 - p, checks: p} if p < 1 else {checks: p} for checks, p in mechanisms.items()]


def _given_heralds(model: ErrorModel, bits: Sequence[int]) -> tuple[ErrorModel, list[int]]:
    """Conditions the model on each check that only one channel flips, such as a herald. The probability stays.

    The channel keeps the outcomes that agree with that check's bit, and the check becomes a zero that nothing flips.
    However rare the heralds are, they then cause no cancellation in the Fourier sum.
    """
    if not model.channels:
        return model, list(bits)
    degrees = Counter(itertools.chain(*model.mechanisms, *map(_support, model.channels)))
    settled = {check for check, degree in degrees.items() if degree == 1 and bits[check] != OPEN}
    heralded = {checks: p for checks, p in model.mechanisms.items() if settled.intersection(checks)}
    others = {checks: p for checks, p in model.mechanisms.items() if checks not in heralded}
    remaining, channels = list(bits), []
    for channel in (*model.channels, *_as_channels(heralded)):
        heralds = settled.intersection(_support(channel))
        raised = {check for check in heralds if bits[check]}
        agreeing = [symptom for symptom in channel if heralds.intersection(symptom) == raised]
        channels.append({tuple(sorted(set(symptom) - heralds)): channel[symptom] for symptom in agreeing})
        for check in heralds:
            remaining[check] = 0
    return ErrorModel(model.detectors, model.observables, others, channels), remaining


def _reading(check: int, bit: int, index: int, rows: np.ndarray) -> tuple[Sequence[Hashable], np.ndarray]:
    """Returns the tensor that gives `index` the row for a check's bit, or both rows if that is open."""
    return ((_open_index(check), index), rows) if bit == OPEN else ((index,), rows[bit])


def _fourier(model: ErrorModel, bits: Sequence[int]) -> Tensors:
    """Returns the tensors of 2ⁿ P(s) = Σₓ (−1)^(x·s) Πₑ (1 − pₑ + pₑ (−1)^(x·e)).

    An index per check makes it narrow.
    """
    signs = np.array([[1.0, 1.0], [1.0, -1.0]])
    tensors: Tensors = [_reading(check, bit, check, signs) for check, bit in enumerate(bits)]
    for checks, probability in model.mechanisms.items():
        odd = np.bitwise_count(np.arange(2 ** len(checks))).reshape((2,) * len(checks)) % 2
        tensors.append((checks, 1 - 2 * probability * odd))
    for channel in model.channels:  # its factor is the sum over its outcomes e of pₑ (−1)^(x·e)
        checks = _support(channel)
        x, factor = np.arange(2 ** len(checks)), np.zeros(2 ** len(checks))
        for symptom, probability in channel.items():
            e = sum(1 << place for place, check in enumerate(reversed(checks)) if check in symptom)
            factor += np.where(np.bitwise_count(x & e) % 2, -probability, probability)
        tensors.append((checks, factor.reshape((2,) * len(checks))))
    return tensors


def _direct(model: ErrorModel, bits: Sequence[int]) -> Tensors:
    """Returns tensors with no negative entry: an index per mechanism or channel, and running parities per check."""
    basis = np.eye(2)
    parity = np.array([basis, basis[::-1]])
    left = Counter(itertools.chain(*model.mechanisms, *map(_support, model.channels)))
    fresh = itertools.count(len(bits))
    running: dict[int, int] = {}
    tensors: Tensors = []

    def add_to_parity(check: int, flip: int) -> None:
        if check in running:
            before, running[check] = running[check], next(fresh)
            tensors.append(((flip, before, running[check]), parity))
        else:
            running[check] = flip
        left[check] -= 1
        if not left[check]:
            tensors.append(_reading(check, bits[check], running[check], basis))

    for checks, probability in model.mechanisms.items():
        happened = next(fresh)
        tensors.append(((happened,), np.array([1 - probability, probability])))
        for check in checks:
            add_to_parity(check, happened)
    for channel in model.channels:
        outcome = next(fresh)
        tensors.append(((outcome,), np.array(list(channel.values()))))
        for check in _support(channel):
            flip = next(fresh)
            tensors.append(((outcome, flip), basis[[int(check in symptom) for symptom in channel]]))
            add_to_parity(check, flip)
    for check, bit in enumerate(bits):
        if bit and check not in running:  # nothing flips it
            zero = next(fresh)
            tensors += [((zero,), basis[0]), _reading(check, bit, zero, basis)]
    return tensors


def _explanation_odds(model: ErrorModel, bits: Sequence[int]) -> float | None:
    """Returns the probability of one set of errors that gives `bits`, over that of the likeliest set of errors.

    It is None where no errors can give these bits, and 0 where the set that is found is not a possible one.
    """
    if not all(model.channels):
        return None
    wanted = sum(bit << check for check, bit in enumerate(bits))
    # Each channel starts from its likeliest outcome. For a change of outcome: what that flips, and its odds.
    changes: list[dict[int, float]] = []
    for channel in (*_as_channels(model.mechanisms), *model.channels):
        outcomes = {sum(1 << check for check in symptom): p for symptom, p in channel.items()}
        likeliest = max(outcomes, key=outcomes.__getitem__)
        wanted ^= likeliest
        changes.append({flips ^ likeliest: p / outcomes[likeliest] for flips, p in outcomes.items()})
    options = [(flips, odds, owner) for owner, change in enumerate(changes) for flips, odds in change.items() if flips]

    # Gaussian elimination, taking first the changes that flip few quiet checks, then the likely ones.
    options.sort(key=lambda option: ((option[0] & ~wanted).bit_count(), -option[0].bit_count(), -option[1]))
    pivots: dict[int, tuple[int, int]] = {}
    independent: list[tuple[int, int]] = []

    def eliminate(flips: int, used: int) -> tuple[int, int]:
        while pivot := pivots.get(flips.bit_length()):
            flips, used = flips ^ pivot[0], used ^ pivot[1]
        return flips, used

    for flips, _, owner in options:
        reduced, used = eliminate(flips, 1 << len(independent))
        if reduced:
            pivots[reduced.bit_length()] = (reduced, used)
            independent.append((flips, owner))
    unexplained, used = eliminate(wanted, 0)
    if unexplained:
        return None
    chosen: dict[int, int] = defaultdict(int)  # several changes of one channel must add up to a single one
    for place, (flips, owner) in enumerate(independent):
        if used >> place & 1:
            chosen[owner] ^= flips
    return math.prod(changes[owner].get(flips, 0.0) for owner, flips in chosen.items())
