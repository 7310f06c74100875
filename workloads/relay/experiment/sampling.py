"""Seeded streams of shots. A shot depends on the seed and its own number alone, however the stream is cut up."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import stim
from numpy.typing import NDArray
from scipy.sparse import vstack

from workloads.relay.arithmetic import GOLDEN, splitmix64
from workloads.relay.bits import pack, unpack
from workloads.relay.inputs.model import Model
from workloads.relay.inputs.scaling import amplified, amplified_circuit
from workloads.relay.problem import Problem
from workloads.support.jit import cached_njit
from workloads.support.sizes import ceil_div

CHUNK_SHOTS = 256  # Stim's shots depend on how many are asked for, so it is always asked for this many
LOG_TERMS = 11  # of the series in `exponential`; the next is below 2⁻⁶⁰ of the sum
LOG_2, SQRT_2 = 0.6931471805599453, 1.4142135623730951


@dataclass(frozen=True)
class Shots:
    """A row per shot, packed as Stim packs bits."""

    syndromes: NDArray[np.uint8]
    observables: NDArray[np.uint8]


class ShotSource(Protocol):
    """Where a memory experiment's shots come from."""

    def sample(self, seed: int, shots: NDArray[np.int64]) -> Shots:
        """Returns the shots with these increasing numbers, from the stream of a 64-bit `seed`."""


def shot_source(problem: Problem, amplification: float = 1.0) -> ShotSource:
    """Returns the model's own sampler where the model is exact, and Stim's simulation of the circuit elsewhere.

    The shots have `amplification` times the problem's noise.
    """
    if problem.exact:
        return ModelShots(problem.model, amplification)
    return CircuitShots(amplified_circuit(problem.source, amplification), problem.kept)


class ModelShots:
    """Jumps from one mechanism that fires to the next, so a shot costs its few errors and not the model's size.

    Mechanism `j` owns a stretch of length -log(1 - p_j) on a line. An exponential step from the end of the last
    stretch that fired lands in the next one that fires, as in a Poisson process. A guide table (Chen and Asau's
    indexed search) finds that stretch in constant expected time. gpu_sampling.py draws the same shots on a GPU.
    """

    def __init__(self, model: Model, amplification: float = 1.0) -> None:
        self.amplification, priors = amplification, amplified(model.priors, amplification)
        self._syndrome_bytes = ceil_div(model.num_detectors, 8)
        self._row_bytes = self._syndrome_bytes + ceil_div(model.num_observables, 8)
        flips = vstack([model.checks, model.observables], format="csc")
        padding = 8 * self._syndrome_bytes - model.num_detectors
        self._bits = (flips.indices + padding * (flips.indices >= model.num_detectors)).astype(np.uint32)
        self._starts = flips.indptr.astype(np.uint32)
        with np.errstate(divide="ignore"):
            lengths = np.minimum(-np.log1p(-priors), 40.0)  # longer than any step: p = 1 always fires
        self.ends = np.concatenate([[0.0], np.cumsum(lengths)])
        self.scale = len(lengths) / max(self.ends[-1], 1e-200)
        # For each of as many equal cells as there are mechanisms: the first stretch that can reach into it.
        cells = (self.ends * self.scale).astype(np.int64)
        self.guide = np.searchsorted(cells, np.arange(len(lengths) + 2)).astype(np.uint32)

    def sample(self, seed: int, shots: NDArray[np.int64]) -> Shots:
        rows = np.zeros((len(shots), self._row_bytes), np.uint8)
        _sample_mechanisms(np.uint64(seed), shots, self.ends, self.guide, self.scale, self._starts, self._bits, rows)
        return Shots(np.ascontiguousarray(rows[:, : self._syndrome_bytes]), rows[:, self._syndrome_bytes :].copy())


class CircuitShots:
    """Stim's own simulation, for a circuit whose model only approximates it. It depends on Stim's version and CPU."""

    def __init__(self, circuit: stim.Circuit, kept: NDArray[np.intp] | None) -> None:
        self._circuit, self._kept = circuit, kept
        self._last = ((0, 0), self._simulate(0, 0))

    def sample(self, seed: int, shots: NDArray[np.int64]) -> Shots:
        like = self._last[1]
        out = Shots(*(np.empty((len(shots), rows.shape[1]), np.uint8) for rows in (like.syndromes, like.observables)))
        for chunk in np.unique(shots // CHUNK_SHOTS).tolist():
            if self._last[0] != (seed, chunk):
                self._last = ((seed, chunk), self._simulate(seed, chunk))
            here = slice(*np.searchsorted(shots, [chunk * CHUNK_SHOTS, (chunk + 1) * CHUNK_SHOTS]))
            out.syndromes[here] = self._last[1].syndromes[shots[here] % CHUNK_SHOTS]
            out.observables[here] = self._last[1].observables[shots[here] % CHUNK_SHOTS]
        return out

    def _simulate(self, seed: int, chunk: int) -> Shots:
        mixed = int(np.random.SeedSequence([seed, chunk]).generate_state(1, np.uint64)[0])
        sampler = self._circuit.compile_detector_sampler(seed=mixed)
        syndromes, observables = sampler.sample(CHUNK_SHOTS, separate_observables=True, bit_packed=True)
        if self._kept is not None:
            syndromes = pack(unpack(syndromes, self._circuit.num_detectors)[:, self._kept])
        return Shots(syndromes, observables)


_splitmix64 = cached_njit(inline="always")(splitmix64)


@cached_njit(inline="always")
def exponential(bits: np.uint64) -> float:
    """Returns −log(u), for the u in (0, 1) that the top 52 of the random `bits` give.

    Libraries' logarithms differ in the last bit, and +, × and ÷ do not, so every CPU and GPU gets this same number.
    With u = m · 2ᵉ and m within √2 of 1, log(m) = 2 artanh(s) for s = (m − 1) / (m + 1), whose series is short.
    """
    uniform = np.float64(((bits >> np.uint64(12)) + 0.5) * 2.0**-52).view(np.int64)
    fraction, exponent = np.int64(uniform & (1 << 52) - 1 | 1022 << 52).view(np.float64), (uniform >> 52) - 1022
    is_small = 2 * fraction < SQRT_2
    mantissa = 2 * fraction if is_small else fraction
    s = (mantissa - 1) / (mantissa + 1)
    series = 0.0
    for term in range(LOG_TERMS - 1, -1, -1):
        series = series * (s * s) + 2 / (2 * term + 1)
    return float(-((exponent - is_small) * LOG_2 + s * series))


@cached_njit(nogil=True)
def _sample_mechanisms(
    seed: np.uint64,
    shots: NDArray[np.int64],
    ends: NDArray[np.float64],
    guide: NDArray[np.uint32],
    scale: float,
    starts: NDArray[np.uint32],
    bits: NDArray[np.uint32],
    rows: NDArray[np.uint8],
) -> None:
    """Samples a row for each shot.

    Mechanism `j` owns [ends[j], ends[j + 1]) and flips bits[starts[j] : starts[j + 1]].
    """
    for row in range(len(shots)):
        state = _splitmix64(_splitmix64(seed) + np.uint64(shots[row]) * GOLDEN)
        state += GOLDEN
        position, step = 0.0, exponential(_splitmix64(state))
        while True:
            position += step
            state += GOLDEN
            step = exponential(_splitmix64(state))  # the next one, which the CPU works out while it flips bits
            if position >= ends[-1]:
                break
            end = np.int64(guide[int(position * scale)])
            while ends[end] <= position:
                end += 1
            for edge in range(starts[end - 1], starts[end]):
                rows[row, bits[edge] >> 3] ^= 1 << (bits[edge] & 7)
            position = ends[end]
