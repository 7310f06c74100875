"""`ModelShots` on a GPU, bit for bit: the host sends shot numbers, and gets back totals and the failures' records."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl
from scipy.sparse import vstack

from workloads.relay import arithmetic
from workloads.relay.engines.gpu import schedule
from workloads.relay.engines.gpu.batch import Batch, Counting
from workloads.relay.engines.gpu.engine import GpuEngine
from workloads.relay.engines.gpu.streams import Streams
from workloads.relay.engines.interface import Decoded, Engine
from workloads.relay.engines.shot_queue import BITS, ITERATIONS, LEGS, SOLUTIONS
from workloads.relay.engines.tanner_graph import likely_of, per_model
from workloads.relay.experiment import sampling
from workloads.relay.experiment.tally import ShotStream, Tally
from workloads.relay.inputs.model import Model
from workloads.relay.settings import ITERATION_BINS
from workloads.support.sizes import ceil_div

GOLDEN, LOG_TERMS = tl.constexpr(int(arithmetic.GOLDEN)), tl.constexpr(sampling.LOG_TERMS)
LOG_2, SQRT_2 = tl.constexpr(sampling.LOG_2), tl.constexpr(sampling.SQRT_2)
LANES = tl.constexpr(64)  # the shots of a program, which is one warp
OPTIONS = {"num_warps": 1, "enable_fp_fusion": False}  # a fused multiply-add would round differently


@triton.jit
def splitmix64(state):  # type: ignore[no-untyped-def]
    """Computes `arithmetic.splitmix64`, whose NumPy constants Triton cannot compile."""
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9
    state = (state ^ state >> 27) * 0x94D049BB133111EB
    return state ^ state >> 31


@triton.jit
def double(value: tl.constexpr):  # type: ignore[no-untyped-def]
    """Returns a constant in double precision. Triton would round a plain one to single in a comparison."""
    return tl.full([], value, tl.float64)


@triton.jit
def exponential(bits):  # type: ignore[no-untyped-def]
    """Returns the same exponential variate of the random `bits` as `sampling.exponential` does."""
    uniform = (((bits >> 12).to(tl.float64) + 0.5) * 2.0**-52).to(tl.int64, bitcast=True)
    fraction = (uniform & (1 << 52) - 1 | 1022 << 52).to(tl.float64, bitcast=True)
    is_small = 2 * fraction < double(SQRT_2)
    mantissa = tl.where(is_small, 2 * fraction, fraction)
    s = (mantissa - 1) / (mantissa + 1)
    series = tl.zeros_like(s)
    for term in tl.static_range(LOG_TERMS - 1, -1, -1):
        series = series * (s * s) + double(2 / (2 * term + 1))
    return -(((uniform >> 52) - 1022 - is_small.to(tl.int64)).to(tl.float64) * double(LOG_2) + s * series)


@triton.jit(do_not_specialize=["seed", "first_row", "count", "ring_rows", "row_words", "num_mechanisms"])
def sample_shots(  # type: ignore[no-untyped-def]
    queue,
    shots,
    ends,
    scale,
    guide,
    starts,
    bits,
    likely,
    seed: tl.int64,
    first_row,
    count,
    ring_rows,
    row_words,
    num_mechanisms,
):
    """Writes `count` shots into the ring `queue` from `first_row` on, as `sampling._sample_mechanisms` draws them.

    A row is words of 32 bits: the syndrome and the observables, both relative to `likely`, and the shot's number.
    """
    index = tl.program_id(0) * LANES + tl.arange(0, LANES)
    live = index < count
    row = queue.to(tl.pointer_type(tl.int32)) + ((first_row + index) % ring_rows).to(tl.int64) * row_words
    shot = tl.load(shots + index, mask=live, other=0)
    for word in range(row_words - 2):
        tl.store(row + word, tl.load(likely + word), mask=live)
    tl.store(row + row_words - 2, shot.to(tl.int32), mask=live)
    tl.store(row + row_words - 1, (shot >> 32).to(tl.int32), mask=live)
    tl.debug_barrier()  # another thread may be the one that flips this row's bits

    mixed_seed = splitmix64(seed.to(tl.int64).to(tl.uint64, bitcast=True))
    state = splitmix64(mixed_seed + shot.to(tl.uint64, bitcast=True) * GOLDEN)
    position, length, cells = tl.zeros([LANES], tl.float64), tl.load(ends + num_mechanisms), tl.load(scale)
    while tl.max(live.to(tl.int32)) != 0:
        state += GOLDEN
        position += exponential(splitmix64(state))
        live &= position < length
        end = tl.load(guide + tl.where(live, position * cells, 0).to(tl.int32), mask=live, other=0)
        reach = tl.load(ends + end)
        while tl.max((live & (reach <= position)).to(tl.int32)) != 0:
            end += (live & (reach <= position)).to(tl.int32)
            reach = tl.load(ends + end)
        start = tl.load(starts + end - 1, mask=live, other=0)
        flips = tl.load(starts + end, mask=live, other=0) - start
        for k in range(tl.max(flips)):
            bit = tl.load(bits + start + k, mask=k < flips, other=0)
            tl.atomic_xor(row + (bit >> 5), 1 << (bit & 31), mask=k < flips, sem="relaxed")
        position = reach


@per_model
def tables_of(model: Model, amplification: float, device: torch.device) -> dict[str, torch.Tensor]:
    """Returns the sampler's tables on the device. In a row, the observables start on a word of 64 bits."""
    source, assumed = sampling.ModelShots(model, amplification), likely_of(model)
    flips = vstack([model.checks, model.observables], format="csc")
    padding = -model.num_detectors % 64
    likely = [np.pad(bits, (0, -len(bits) % 8)) for bits in (assumed.detectors, assumed.observables)]
    arrays = {
        "ends": source.ends,
        "scale": np.array([source.scale]),  # as a scalar argument, it would be passed in single precision
        "guide": source.guide.astype(np.int32),
        "starts": flips.indptr.astype(np.int32),
        "bits": (flips.indices + padding * (flips.indices >= model.num_detectors)).astype(np.int32),
        "likely": np.concatenate(likely).view(np.int32),
    }
    return {name: torch.tensor(array, device=device) for name, array in arrays.items()}


class SampledFeed:
    """The `Feed` of a stream of shots from `model`'s own sampler."""

    def __init__(self, model: Model, stream: ShotStream, device: torch.device) -> None:
        self._model, self._device, self._seed, self._parts = model, device, stream.seed, iter(stream.parts)
        assert isinstance(stream.source, sampling.ModelShots)
        self._tables = tables_of(model, stream.source.amplification, device)
        self._truth_at = BITS + ceil_div(model.num_observables, 64)
        self._waiting = np.empty(0, np.int64)
        self._counters: Sequence[int] = [0] * (schedule.COUNTERS.value + ITERATION_BINS)
        self.record_words = self._truth_at + ceil_div(model.num_observables, 64) + 1
        self.counting: Counting | None = Counting(stream.counted, stream.list_all)
        self.taken = 0
        self.settled = 0
        self.exhausted = False

    def admit(self, batch: Batch, streams: Streams, count: int) -> None:
        if count <= 0 or self.exhausted:
            return
        parts, size = [self._waiting], len(self._waiting)
        while size < count and not self.exhausted:
            part = next(self._parts, None)
            self.exhausted = part is None
            if part is not None:
                parts.append(part)
                size += len(part)
        shots, self._waiting = np.split(np.concatenate(parts), [count])
        if len(shots):
            with streams.beside():
                arguments = self.arguments(batch, torch.tensor(shots, device=self._device))
                sample_shots[(ceil_div(len(shots), LANES.value),)](**arguments, **OPTIONS)
            self.taken += len(shots)

    def arguments(self, batch: Batch, shots: torch.Tensor) -> dict[str, Any]:
        """Returns the arguments of the launch of `sample_shots` that queues the shots with these numbers next."""
        return {
            **self._tables,
            "queue": batch.arguments["queue"],
            "shots": shots,
            "seed": int(np.uint64(self._seed).view(np.int64)),
            "first_row": self.taken % batch.ring_rows,
            "count": len(shots),
            "ring_rows": batch.ring_rows,
            "row_words": batch.arguments["queue_bytes"] // 4,
            "num_mechanisms": self._model.num_mechanisms,
        }

    def collect(self, batch: Batch, streams: Streams, counters: Sequence[int]) -> Iterable[Tally]:
        before, self._counters = self._counters, counters
        added = [now - then for now, then in zip(counters, before, strict=True)]
        self.settled = counters[schedule.FINISHED.value]
        if not added[schedule.COUNTED.value]:
            return []
        records = streams.pull(batch.arguments["log"], before[schedule.LOGGED.value], added[schedule.LOGGED.value])
        likely = likely_of(self._model).observables
        predicted, truth = (records.view(np.uint8)[:, 8 * at :][:, : len(likely)] for at in (BITS, self._truth_at))
        iterations, legs = (records[:, field].astype(np.int32) for field in (ITERATIONS, LEGS))
        decoded = Decoded(None, predicted ^ likely, None, records[:, SOLUTIONS] > 0, iterations, legs)
        totals = (added[each.value] for each in (schedule.COUNTED, schedule.COUNTED_ITERATIONS, schedule.COUNTED_LEGS))
        answered, total_iterations, total_legs = totals
        histogram = Counter({spent: shots for spent, shots in enumerate(added[schedule.COUNTERS.value :]) if shots})
        histogram.update(iterations[iterations >= schedule.BINS.value].tolist())
        return [
            Tally(answered, total_iterations, total_legs, histogram, records[:, -1].copy(), truth ^ likely, decoded)
        ]


def device_tallies(engine: Engine, stream: ShotStream, stop: Callable[[], bool]) -> Iterator[Tally]:
    assert isinstance(engine, GpuEngine)
    return engine.run(SampledFeed(engine.model, stream, engine.device), stop)
