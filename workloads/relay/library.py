"""The decoder as a library."""

import os
import warnings
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
import stim
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csc_array, issparse

from runners.launch.launcher import Launcher
from runners.rank import Rank, single_rank
from runners.shared_memory import unshared
from runners.team import Team
from workloads.errors import BadInput, Infeasible
from workloads.relay.bits import pack, unpack
from workloads.relay.engines.choice import EngineChoice, check_engine
from workloads.relay.engines.interface import Shard
from workloads.relay.experiment.shards import claim_shards, shard_shots
from workloads.relay.inputs.model import Model
from workloads.relay.problem import Problem, ProblemTable, Source, load_problem, read_problem
from workloads.support.user_input import parse_table

ProblemLike: TypeAlias = Source | str | os.PathLike[str] | Mapping[str, Any]
_EXPECTED = (BadInput, Infeasible, MemoryError)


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
        problem: ProblemLike,
        /,
        *,
        detectors: str | None = None,
        device: str = "auto",
        devices: int = 1,
        **parameters: Any,
    ) -> None:
        if isinstance(devices, bool) or not isinstance(devices, Integral) or devices < 1:
            raise BadInput(f"devices must be a whole number from 1, not {devices!r}")
        choice = EngineChoice.of(parameters, Path.cwd())
        check_engine(choice.name, on_gpu=device == "gpu")
        if device == "auto" and choice.needs_cpu:
            device = "cpu"
        read = _problem(problem, detectors)
        for warning in read.warnings:
            warnings.warn(warning, stacklevel=2)
        self.source: Source = read.source
        self.num_detectors: int = read.source.num_detectors
        self.checks: csc_array = read.model.checks
        self.observables: csc_array = read.model.observables
        self.priors: NDArray[np.float64] = read.model.priors.view()
        self.priors.flags.writeable = False  # the engine would not notice a change
        self._share: _Share = _Share(choice, read.model, read.kept, self.num_detectors)
        self._team: Team | None = None
        if devices == 1:
            self._rank: Rank = single_rank(device)
            self._share.load(self._rank)
        else:
            launcher = Launcher("local", device)
            self._team = launcher.team(launcher.take(int(devices)))
            weakref.finalize(self, self._team.close)

    def decode(self, syndromes: ArrayLike, *, corrections: bool = False, bit_packed: bool = False) -> Result:
        """`syndromes` has a row per shot: booleans, or with `bit_packed` Stim's packed bytes. So has the result."""
        rows = self._packed(syndromes, bit_packed)
        empty: Callable[..., NDArray[Any]] = np.empty if self._team is None else self._team.shared_array

        def bits(count: int) -> NDArray[Any]:
            return empty((len(rows), -(-count // 8)), np.uint8) if bit_packed else empty((len(rows), count), np.bool_)

        result = Result(
            bits(self.observables.shape[0]),
            bits(len(self.priors)) if corrections else None,
            *(empty(len(rows), kind) for kind in (np.bool_, np.int32, np.int32)),
        )
        if self._team is None:
            self._share.decode(self._rank, rows, result)
        else:
            shared = empty(rows.shape, np.uint8)
            shared[:] = rows
            if not self._team.running:
                self._start()
            self._team.run(_decode, shared, result, expected=_EXPECTED)
            result = replace(result, **{name: unshared(out) for name, out in vars(result).items() if out is not None})
        return result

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
            self._team.run(_load, self._share, expected=_EXPECTED)
        except BaseException:
            self._team.close()  # or the next call would take them for loaded
            raise

    def _packed(self, syndromes: ArrayLike, bit_packed: bool) -> NDArray[np.uint8]:
        if issparse(syndromes):
            raise BadInput("syndromes must be a dense array; pass syndromes.toarray()")
        try:
            rows, count = np.asarray(syndromes), self.num_detectors
        except ValueError:
            raise BadInput(
                "syndromes must be one array with a row per shot; of Stim's (detectors, observables), pass the first"
            ) from None
        packed_width = -(-count // 8)
        width = packed_width if bit_packed else count
        if rows.ndim != 2 or rows.shape[1] != width:
            cure = ""
            if rows.ndim == 1:
                cure = "; for one shot, pass syndrome[None]"
            elif rows.shape[1:] == (count if bit_packed else packed_width,):
                cure = f"; these look like rows for bit_packed={not bit_packed}"
            elif rows.shape[1:] == (count + self.observables.shape[0],):
                cure = "; if the observables are appended, sample with separate_observables=True instead"
            elif rows.ndim == 2 and len(rows) == width:
                cure = "; if a shot is a column, pass syndromes.T"
            raise BadInput(f"syndromes of {count} detectors need the shape (shots, {width}), not {rows.shape}{cure}")
        if bit_packed:
            if rows.dtype != np.uint8:
                raise BadInput(f"bit-packed syndromes must be uint8, not {rows.dtype}")
            if count % 8 and (rows[:, -1] >> count % 8).any():
                raise BadInput(f"bits past detector {count - 1} are set; pack with bitorder='little', as Stim does")
            return rows
        if rows.dtype.kind not in "biu":
            raise BadInput(f"syndromes must be booleans or the integers 0 and 1, not {rows.dtype}")
        if rows.dtype.kind != "b" and rows.size and (rows.min() < 0 or rows.max() > 1):
            raise BadInput("syndromes hold values other than 0 and 1; for packed bytes, pass bit_packed=True")
        return pack(rows)


def content_hash(problem: ProblemLike | tuple[Any, ...], detectors: str | None = None) -> str:
    """The `Workload.content_hash` of a study of the same decoding problem.

    It is a hash of the matrices that are decoded, so a circuit and its error model agree, decomposed or not.

    Args:
        problem: What `Decoder` takes, or the matrices `(checks, priors, observables)`.
        detectors: As for `Decoder`. Only a circuit has bases, so any other problem is hashed with all its detectors.

    Raises:
        BadInput: The problem cannot be read.
    """
    if isinstance(problem, tuple):
        checks, priors, observables = problem
        return Model(csc_array(checks), csc_array(observables), np.asarray(priors, float)).content_hash()
    read = _problem(problem, None)
    if detectors is not None and read.is_circuit:
        read = replace(read, detectors=detectors)
    return read.model.content_hash()


def _problem(given: object, detectors: str | None) -> Problem:
    if isinstance(given, Mapping):
        table = {**given} if detectors is None else {**given, "detectors": detectors}
        return load_problem(parse_table(ProblemTable, table, "[problem]"), Path())
    detectors = "all" if detectors is None else detectors
    if isinstance(given, str) and "\n" in given.strip():
        raise BadInput("a Decoder takes a text as a path; pass stim.DetectorErrorModel(text) or stim.Circuit(text)")
    if isinstance(given, str | os.PathLike):
        return read_problem(Path(given), detectors)
    if isinstance(given, stim.Circuit | stim.DetectorErrorModel):
        return Problem(given, detectors, f"this {type(given).__name__}")
    raise BadInput(f"a Decoder needs a stim.DetectorErrorModel, a stim.Circuit or a path, not a {type(given).__name__}")


@dataclass
class _Share:
    """One device's part in a call. All that can be done per shard is done here, and not by the caller alone."""

    choice: EngineChoice
    model: Model
    kept: NDArray[np.intp] | None
    num_detectors: int

    def load(self, rank: Rank) -> None:
        self._engine = self.choice.make(self.model, rank.torch_device)

    def decode(self, rank: Rank, syndromes: NDArray[np.uint8], result: Result) -> None:
        parts = claim_shards(rank, len(syndromes), shard_shots(self.choice, rank.device.kind == "gpu"))
        shards = (Shard(part.start, self._seen(syndromes[part])) for part in parts)
        for decoded in self._engine.decode(shards, corrections=result.corrections is not None):
            assert isinstance(decoded.tag, int)
            for name, out in vars(result).items():
                if out is not None:
                    rows = getattr(decoded, name)
                    rows = rows if rows.dtype == out.dtype else unpack(rows, out.shape[1])
                    out[decoded.tag : decoded.tag + len(rows)] = rows

    def _seen(self, rows: NDArray[np.uint8]) -> NDArray[np.uint8]:
        return rows if self.kept is None else pack(unpack(rows, self.num_detectors).take(self.kept, axis=1))


_worker_share: _Share | None = None  # a worker serves one Decoder


def _load(rank: Rank, share: _Share) -> None:
    global _worker_share
    share.load(rank)
    _worker_share = share


def _decode(rank: Rank, syndromes: NDArray[np.uint8], result: Result) -> None:
    assert _worker_share is not None
    _worker_share.decode(rank, syndromes, result)
