"""One device's part in a call of the library, in the caller's own process or in a worker."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runners.progress import report_progress
from runners.rank import Rank
from workloads.relay.bits import flipped, pack, unpack
from workloads.relay.engines.choice import EngineChoice
from workloads.relay.engines.interface import Decoded, Shard
from workloads.relay.estimation.fault_decoder import FaultDecoder
from workloads.relay.experiment.batch_memory import check_room, with_fitting_batch
from workloads.relay.experiment.shards import claim_shards, shard_shots
from workloads.relay.first_use import check_gpu
from workloads.relay.inputs.model import Model
from workloads.support.device_memory import usable_bytes


@dataclass(frozen=True)
class Result:
    """What `Decoder.decode` found, with a row per shot. A shot that did not converge has the decoder's last guess.

    Attributes:
        observables: The predicted flips, shots × observables.
        corrections: Shots × mechanisms, in the order of the columns of `Decoder.checks`. None unless asked for.
        converged: Whether the correction explains the syndrome.
        iterations: The iterations of all passes together.
        legs: The legs begun after the first pass.
    """

    observables: NDArray[Any]
    corrections: NDArray[Any] | None
    converged: NDArray[np.bool_]
    iterations: NDArray[np.int32]
    legs: NDArray[np.int32]


@dataclass
class DeviceDecoder:
    """A decoder on one device. All that can be done per shard is done here, and not by the caller alone."""

    choice: EngineChoice
    model: Model
    kept: NDArray[np.intp] | None
    num_detectors: int
    cap_bytes: int | None
    is_batch_stated: bool  # otherwise it shrinks to fit

    def load(self, rank: Rank) -> None:
        """Checks a GPU's engine, fits the batch to the device's memory, and makes the engine."""
        check_gpu(rank, self.choice)
        on_gpu = rank.device.kind == "gpu"
        is_ours_on_gpu = on_gpu and self.choice.is_ours
        self._room = usable_bytes(rank, self.cap_bytes) if is_ours_on_gpu else self.cap_bytes or math.inf
        if not self.is_batch_stated:
            self.choice = with_fitting_batch(self.choice, self.model, on_gpu, self._room)
        self._engine = self.choice.make(self.model, rank.torch_device)

    def decode(self, rank: Rank, syndromes: NDArray[np.uint8], corrections: bool) -> Iterator[Decoded]:
        """Yields the shards that this rank claims, each tagged with its first row."""
        on_gpu = rank.device.kind == "gpu"
        check_room(self.choice, self.model, on_gpu, len(syndromes), self._room, corrections)
        parts = claim_shards(rank, len(syndromes), shard_shots(self.choice, on_gpu), shrink=self.choice.is_ours)

        def shards() -> Iterator[Shard]:
            for part in parts:
                report_progress(part.start, len(syndromes), "shots")
                yield Shard(part.start, self._kept_detectors(syndromes[part]))

        return self._engine.decode(shards(), corrections=corrections)

    def fault_decoder(self, rank: Rank) -> FaultDecoder:
        """Returns this device's part in an estimate, with its kernels compiled."""
        on_gpu = rank.device.kind == "gpu"
        check_room(self.choice, self.model, on_gpu, self.choice.settings.batch_size, self._room, corrections=False)
        list(self._engine.decode([Shard(0, flipped(self.model.checks, np.eye(1, self.model.num_mechanisms) > 0))]))
        return FaultDecoder(self._engine, shard_shots(self.choice, on_gpu))

    def _kept_detectors(self, rows: NDArray[np.uint8]) -> NDArray[np.uint8]:
        return rows if self.kept is None else pack(unpack(rows, self.num_detectors).take(self.kept, axis=1))


def store_answers(shards: Iterable[Decoded], result: Result) -> None:
    """Writes each shard's answers into `result`, from the row that is its tag."""
    for decoded in shards:
        assert isinstance(decoded.tag, int)
        for name, out in vars(result).items():
            if out is not None:
                rows = getattr(decoded, name)
                rows = rows if rows.dtype == out.dtype else unpack(rows, out.shape[1])
                out[decoded.tag : decoded.tag + len(rows)] = rows


_worker_decoder: DeviceDecoder | None = None  # a worker serves one Decoder


def load_in_worker(rank: Rank, decoder: DeviceDecoder) -> None:
    """Loads `decoder`, and keeps it for this worker's later calls."""
    global _worker_decoder
    decoder.load(rank)
    _worker_decoder = decoder


def decode_in_worker(
    rank: Rank, syndromes: NDArray[np.uint8], corrections: bool, shared: Result | None
) -> list[Decoded]:
    """Writes this worker's answers into the `shared` result, or returns them where there is none."""
    assert _worker_decoder is not None
    decoded = _worker_decoder.decode(rank, syndromes, corrections)
    if shared is None:
        return list(decoded)
    store_answers(decoded, shared)
    return []
