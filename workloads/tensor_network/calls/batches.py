"""The values of many bitstrings, with what they share contracted once.

The bits on which they differ are left open in one network. Each such index is then either kept in the result, as in
the correlated batches of Pan and Zhang, or tied to one index that numbers the bitstrings. The path search sees that
index like any other, so it makes the parts that do not depend on it only once.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from runners.progress import report_progress
from workloads.errors import BadInput
from workloads.support.sizes import ceil_div
from workloads.tensor_network.calls.request import Options
from workloads.tensor_network.calls.single_use import rough_cost, value_of
from workloads.tensor_network.inputs import error_model, syndrome_network
from workloads.tensor_network.inputs.bitstrings import OPEN, as_bitstring
from workloads.tensor_network.network import MAX_ELEMENTS, Network
from workloads.tensor_network.simplify import simplify

NetworkOf = Callable[[str], Network]  # builds the network of a bitstring, whose `*` are its open indices in order

_MOST_ROWS = 2048  # bitstrings in one contraction
_MOST_RESULT_BITS = 24  # log₂ of the elements of one contraction's result, unless the bitstrings' own `*` need more
_ROOMY_ELEMENTS = 2**22  # a batch with a larger tensor is cut, since its rows gain no more speed from each other
_FEWEST_ROWS = 8
_CUTTING_LOSS = 1.5  # the most by which cutting may raise the estimated time
_SECONDS_PER_BUILT_TENSOR = 1e-4  # roughly, to build a network and simplify it
_NEGLIGIBLE_SECONDS = 0.05  # no other way is sought for a job that is this short
_MERGED_SHARE = 0.6  # a bit stays open if no more than this share of the bitstrings remains distinct without it
_SINGLE_SAFE_ODDS = 1e-3  # a Fourier sum that cancels further leaves single precision under 4 digits
_ROW = "row"


def values(network_of: NetworkOf, bits: np.ndarray, options: Options) -> np.ndarray:
    """Returns the value of each row of `bits`, with an axis for each OPEN column. There is at least one row."""
    stars = int((bits[0] == OPEN).sum())
    if len(bits) << stars > MAX_ELEMENTS:
        raise BadInput(
            f"{len(bits):,} bitstring(s) with {stars} open bits have over {MAX_ELEMENTS:,} values; write fewer *"
        )
    distinct, places = _distinct_rows(bits)
    batch = _best_batch(network_of, distinct, options) if len(distinct) > 1 else None
    if batch:
        return batch.values(options)[places]
    found: list[np.ndarray] = []
    for row in distinct:
        report_progress(len(found), len(distinct), "bitstrings")
        found.append(value_of(simplify(network_of(as_bitstring(row))), options))
    return np.stack(found)[places]


def syndrome_probabilities(
    model: error_model.ErrorModel, bits: np.ndarray, parities: str, options: Options
) -> np.ndarray:
    """Returns the probability of each row of `bits`. Under "auto", those that cancellation spoils are made again."""

    def probabilities(rows: np.ndarray, parities: str) -> np.ndarray:
        return values(lambda bitstring: syndrome_network.probability_network(model, bitstring, parities), rows, options)

    if parities != "auto" or not syndrome_network.has_fourier_form(model):
        return probabilities(bits, parities)
    found = probabilities(bits, "fourier")
    least = found.reshape(len(bits), -1).min(axis=1)
    is_single = options.settings.precision == "single"
    safe_odds = _SINGLE_SAFE_ODDS if is_single else syndrome_network.FOURIER_SAFE_ODDS
    if least.min() <= safe_odds:  # the terms' magnitudes add up to at most 1
        magnitudes = value_of(simplify(syndrome_network.fourier_magnitudes(model)), options)
        is_rare = least <= safe_odds * magnitudes
        if is_rare.any() and is_single:
            found[is_rare] = syndrome_probabilities(model, bits[is_rare], "auto", options.in_double_precision)
        elif is_rare.any():
            found[is_rare] = probabilities(bits[is_rare], "auto")
    return found


@dataclass(frozen=True, eq=False)
class _Batch:
    """One way to contract distinct bitstrings together."""

    shared: Network  # simplified, with an open index for each column of `bits`
    bits: np.ndarray  # the columns on which the bitstrings differ or are OPEN
    is_tied: np.ndarray  # for each column: whether it is tied to the number of the row, or else stays in the result
    rows: np.ndarray  # the distinct rows of the tied columns
    places: np.ndarray  # each bitstring's place among those
    size: int  # the rows of one contraction

    @classmethod
    def of(cls, shared: Network, bits: np.ndarray, is_tied: np.ndarray, options: Options) -> "_Batch":
        rows, places = _distinct_rows(bits[:, is_tied])
        most = min(_MOST_ROWS, 2 ** max(_MOST_RESULT_BITS - int((~is_tied).sum()), 0))
        if cap_bytes := options.resources.device_memory:  # the tensors that tie the columns may take an eighth
            most = min(most, max(cap_bytes // (8 * 32 * max(int(is_tied.sum()), 1)), 1))
        batch = cls(shared, bits, is_tied, rows, places, _even_size(len(rows), most))
        fewer = max(batch.size * _ROOMY_ELEMENTS // rough_cost(batch.network(0)).largest, _FEWEST_ROWS)
        if 2 * fewer > batch.size:
            return batch
        cut = replace(batch, size=_even_size(len(rows), fewer))
        return cut if cut.seconds <= _CUTTING_LOSS * batch.seconds else batch

    @property
    def starts(self) -> range:
        return range(0, len(self.rows), self.size)

    @property
    def seconds(self) -> float:
        return len(self.starts) * rough_cost(self.network(0)).seconds

    def network(self, start: int) -> Network:
        """Returns the network of the rows from `start` on. The last is filled up with the first rows again."""
        if not self.is_tied.any():
            return self.shared
        shared, chosen = self.shared, self.rows.take(range(start, start + self.size), axis=0, mode="wrap")
        tied = [index for index, is_tied in zip(shared.output, self.is_tied, strict=True) if is_tied]
        return replace(
            shared,
            inputs=(*shared.inputs, *((_ROW, index) for index in tied)),
            output=(_ROW, *(index for index in shared.output if index not in tied)),
            arrays=(*shared.arrays, *np.eye(2)[chosen.T]),
        )

    def values(self, options: Options) -> np.ndarray:
        kept = self.bits[:, ~self.is_tied]
        is_star = kept[0] == OPEN
        order = [0, *(1 + np.argsort(is_star, kind="stable"))]  # the row, the bits to look up, and then the stars
        shape = (len(self.bits), *[2] * int(is_star.sum()))
        found = np.empty(shape, complex if self.shared.is_complex else float)
        for done, start in enumerate(self.starts):
            report_progress(done, len(self.starts), "batches of bitstrings")
            value = value_of(self.network(start), options, len(self.starts)).reshape(-1, *[2] * len(is_star))
            here = np.flatnonzero((start <= self.places) & (self.places < start + self.size))
            found[here] = value.transpose(order)[self.places[here] - start, *kept[here][:, ~is_star].T]
        return found


def _best_batch(network_of: NetworkOf, distinct: np.ndarray, options: Options) -> _Batch | None:
    """Returns the way that is estimated to be fastest, or None if that is to contract each bitstring alone.

    Fixed bits let some networks collapse, such as that of a Fourier transform, which open ones do not.
    """
    is_varying = (distinct != distinct[0]).any(axis=0)
    pattern = np.where(is_varying, OPEN, distinct[0])
    written = network_of(as_bitstring(pattern))
    shared, bits, is_varying = simplify(written), distinct[:, pattern == OPEN], is_varying[pattern == OPEN]
    batches = []
    if bits.shape[1] <= _MOST_RESULT_BITS:
        batches.append(_Batch.of(shared, bits, np.zeros_like(is_varying), options))
    if not batches or batches[0].seconds > _NEGLIGIBLE_SECONDS:
        batches.append(_Batch.of(shared, bits, _tied_columns(bits, is_varying), options))
    best = min(batches, key=lambda batch: batch.seconds)
    building_seconds = _SECONDS_PER_BUILT_TENSOR * len(written.inputs)
    if best.seconds <= max(len(distinct) * building_seconds, _NEGLIGIBLE_SECONDS):
        return best
    alone_seconds = building_seconds + rough_cost(simplify(network_of(as_bitstring(distinct[0])))).seconds
    return best if best.seconds <= len(distinct) * alone_seconds else None


def _even_size(rows: int, most: int) -> int:
    """Returns the size of equal pieces of about `most` rows. It has small prime factors, to be sliced and tiled."""
    size = math.ceil(rows / math.ceil(rows / most))
    step = 2 ** max(size.bit_length() - 3, 0)
    return ceil_div(size, step) * step


def _tied_columns(bits: np.ndarray, is_varying: np.ndarray) -> np.ndarray:
    """Returns the varying columns, less those in which the bitstrings take both values with all else equal."""
    is_tied, count = is_varying.copy(), len(bits)
    # Sums of random words tell rows apart without sorting them. A collision could only make the choice less apt.
    words = np.random.default_rng(0).integers(2**63, size=[bits.shape[1]]).astype(np.uint64)
    hashes = sum(words[column] * bits[:, column] for column in np.flatnonzero(is_varying))
    for column in np.flatnonzero(is_varying):
        without = hashes - words[column] * bits[:, column]
        remaining = len(np.unique(without))
        if remaining <= _MERGED_SHARE * count and (~is_tied).sum() < _MOST_RESULT_BITS:
            is_tied[column], count, hashes = False, remaining, without
    return is_tied


def _distinct_rows(bits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the distinct rows, and the place of each row among them."""
    if not bits.shape[1]:
        return bits[:1], np.zeros(len(bits), int)
    as_bytes = np.ascontiguousarray(bits).view(f"V{bits.shape[1]}").reshape(-1)
    _, firsts, places = np.unique(as_bytes, return_index=True, return_inverse=True)
    return bits[firsts], places
