"""The decoder as a library."""

import os
import weakref
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import numpy as np
import stim
from numpy.typing import ArrayLike, NDArray

from runners.launcher import Launcher
from runners.rank import Rank
from runners.solo import solo_rank
from workloads.errors import BadInput
from workloads.relay.bits import pack, unpack
from workloads.relay.engine import Engine, Shard
from workloads.relay.engine_choice import EngineChoice, check_engine
from workloads.relay.model import Model
from workloads.relay.problem import Problem, read_problem
from workloads.relay.shards import claim_shards, shard_shots


@dataclass(frozen=True)
class Result:
    """A row per shot. A shot that did not converge has the decoder's last guess."""

    observables: NDArray[Any]  # shots × observables: the predicted flips
    corrections: NDArray[Any] | None  # shots × mechanisms, if asked for: the columns of `Decoder.checks`
    converged: NDArray[np.bool_]  # the correction explains the syndrome
    iterations: NDArray[np.int32]  # over all passes
    legs: NDArray[np.int32]  # after the first pass


class Decoder:
    """Relay-BP for one detector error model, circuit, or file of either. It takes a winner's parameters as they are.

    No answer depends on `batch_size` or `devices`. With several devices it keeps a process on each until `close`.
    `detectors="basis"` decodes a circuit's syndromes from the detectors of its memory basis alone.
    """

    def __init__(
        self,
        problem: stim.DetectorErrorModel | stim.Circuit | str | os.PathLike[str],
        /,
        *,
        detectors: str = "all",
        device: str = "auto",
        devices: int = 1,
        **parameters: Any,
    ) -> None:
        if isinstance(devices, bool) or not isinstance(devices, Integral) or devices < 1:
            raise BadInput(f"devices must be a whole number from 1, not {devices!r}")
        self._choice = EngineChoice.of(parameters, Path.cwd())
        check_engine(self._choice.name, on_gpu=device == "gpu")
        if device == "auto" and self._choice.needs_cpu:
            device = "cpu"
        read = _problem(problem, detectors)
        self._model, self._kept, self.num_detectors = read.model, read.kept, int(read.source.num_detectors)
        self.checks, self.observables, self.priors = read.model.checks, read.model.observables, read.model.priors
        self._team = None
        if devices == 1:
            self._rank = solo_rank(device)
            self._engine = self._choice.make(self._model, self._rank.torch_device)
        else:
            launcher = Launcher("local", device)
            self._team = launcher.team(launcher.take(int(devices)))
            weakref.finalize(self, self._team.close)

    def decode(self, syndromes: ArrayLike, *, corrections: bool = False, bit_packed: bool = False) -> Result:
        """`syndromes` has a row per shot: booleans, or with `bit_packed` Stim's packed bytes. So has the result."""
        rows, model = self._packed(syndromes, bit_packed), self._model
        empty = np.empty if self._team is None else self._team.shared_array
        shots, widths = len(rows), (-(-model.num_observables // 8), -(-model.num_mechanisms // 8))
        result = Result(
            empty((shots, widths[0]), np.uint8),
            empty((shots, widths[1]), np.uint8) if corrections else None,
            *(empty(shots, kind) for kind in (np.bool_, np.int32, np.int32)),
        )
        if self._team is None:
            _decode(self._rank, self._engine, self._choice, rows, result)
        else:
            shared = empty(rows.shape, np.uint8)
            shared[:] = rows
            if not self._team.running:
                self._start()
            self._team.run(_decode_share, self._choice, shared, result, expected=(BadInput, MemoryError))
        if bit_packed:
            return result
        found = None if result.corrections is None else unpack(result.corrections, model.num_mechanisms)
        return replace(result, observables=unpack(result.observables, model.num_observables), corrections=found)

    def close(self) -> None:
        """Ends the workers. The next `decode` starts them again."""
        if self._team is not None:
            self._team.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start(self) -> None:
        assert self._team is not None
        try:
            self._team.run(_load, self._choice, self._model, expected=(BadInput, MemoryError))
        except BaseException:
            self._team.close()  # or the next call would take them for loaded
            raise

    def _packed(self, syndromes: ArrayLike, bit_packed: bool) -> NDArray[np.uint8]:
        rows, count = np.asarray(syndromes), self.num_detectors
        packed_width = -(-count // 8)
        width = packed_width if bit_packed else count
        if rows.ndim != 2 or rows.shape[1] != width:
            cure = ""
            if rows.ndim == 1:
                cure = "; for one shot, pass syndrome[None]"
            elif rows.shape[1:] == (count if bit_packed else packed_width,):
                cure = f"; these look like rows for bit_packed={not bit_packed}"
            raise BadInput(f"syndromes of {count} detectors need the shape (shots, {width}), not {rows.shape}{cure}")
        if bit_packed:
            if rows.dtype != np.uint8:
                raise BadInput(f"bit-packed syndromes must be uint8, not {rows.dtype}")
            if count % 8 and (rows[:, -1] >> count % 8).any():
                raise BadInput(f"bits past detector {count - 1} are set; pack with bitorder='little', as Stim does")
            return rows if self._kept is None else pack(unpack(rows, count)[:, self._kept])
        if rows.dtype.kind not in "biu":
            raise BadInput(f"syndromes must be booleans or the integers 0 and 1, not {rows.dtype}")
        if rows.dtype.kind != "b" and rows.size and (rows.min() < 0 or rows.max() > 1):
            raise BadInput("syndromes hold values other than 0 and 1; for packed bytes, pass bit_packed=True")
        return pack(rows if self._kept is None else rows[:, self._kept])


def _problem(given: object, detectors: str) -> Problem:
    if isinstance(given, str | os.PathLike):
        return read_problem(Path(given), detectors)
    if isinstance(given, stim.Circuit | stim.DetectorErrorModel):
        return Problem(given, detectors, f"this {type(given).__name__}")
    raise BadInput(f"a Decoder needs a stim.DetectorErrorModel, a stim.Circuit or a path, not a {type(given).__name__}")


def _decode(rank: Rank, engine: Engine, choice: EngineChoice, syndromes: NDArray[np.uint8], result: Result) -> None:
    size = shard_shots(choice, rank.device.kind == "gpu")
    shards = (Shard(part.start, syndromes[part]) for part in claim_shards(rank, len(syndromes), size))
    for decoded in engine.decode(shards, corrections=result.corrections is not None):
        assert isinstance(decoded.tag, int)
        part = slice(decoded.tag, decoded.tag + len(decoded.converged))
        for name, out in vars(result).items():
            if out is not None:
                out[part] = getattr(decoded, name)


_worker_engine: Engine | None = None  # a worker serves one Decoder


def _load(rank: Rank, choice: EngineChoice, model: Model) -> None:
    global _worker_engine
    _worker_engine = choice.make(model, rank.torch_device)


def _decode_share(rank: Rank, choice: EngineChoice, syndromes: NDArray[np.uint8], result: Result) -> None:
    assert _worker_engine is not None
    _decode(rank, _worker_engine, choice, syndromes, result)
