"""The decoder in sinter: as a `sinter.Decoder`, and as a `sinter.Sampler` that keeps a device's batch full."""

import collections
import itertools
import multiprocessing
import os
import time
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import stim
from numpy.typing import NDArray

from runners.hardware.gpu_discovery import visible_gpus
from runners.rank import single_rank
from workloads.errors import BadInput, require_extra
from workloads.relay.engines.choice import EngineChoice
from workloads.relay.engines.interface import Engine, Shard
from workloads.relay.experiment.sampling import ShotSource, shot_source
from workloads.relay.experiment.shards import shard_shots
from workloads.relay.first_use import check_gpu
from workloads.relay.inputs.dem import keep_detectors, model_from_dem
from workloads.relay.library import Decoder
from workloads.relay.problem import Problem, check_detectors
from workloads.support.library_calls import warn_caller
from workloads.support.user_input import read_text

require_extra("sinter", "sinter")

import sinter  # noqa: E402

SettingsSource = Mapping[str, Any] | str | os.PathLike[str] | None
_MAX_SETTINGS_BYTES = 2**20
_LEAST_SHARD = 64


class SinterDecoder(sinter.Decoder):
    """Relay-BP as one of sinter's `custom_decoders`, for any task.

    Sinter gives a decoder at most 1,024 shots a call and no device of its own, so this one runs on a CPU core.

    Args:
        settings: A winner's parameters, or the file that `autotune best NAME --format toml` wrote. None takes the
            defaults.

    Raises:
        BadInput: The file cannot be read, or a parameter is unknown or out of range.
    """

    def __init__(self, settings: SettingsSource = None) -> None:
        self._parameters: dict[str, Any] = _read(settings)[0] | {"devices": 1}

    def compile_decoder_for_dem(self, *, dem: stim.DetectorErrorModel) -> sinter.CompiledDecoder:
        """Sinter calls this once in each worker for each task, and gets a decoder of `dem`'s packed syndromes."""
        return _CompiledDecoder(Decoder(dem, device="cpu", **self._parameters))


class SinterSampler(sinter.Sampler):
    """One of sinter's `custom_decoders` that samples and decodes whole tuned batches, on one device per worker.

    As in a study, a shot that does not converge is an error; the custom count "unconverged" tells how many were.

    Args:
        settings: As for `SinterDecoder`.
        detectors: "all", or "basis" to decode from the detectors of the circuit's memory basis alone.
        device: "cpu", "gpu", or "auto" for a GPU where there is one.

    Raises:
        BadInput: The file cannot be read, or an argument or parameter is unknown or out of range.
    """

    def __init__(self, settings: SettingsSource = None, *, detectors: str = "all", device: str = "auto") -> None:
        check_detectors(detectors)
        self._choice, self._detectors = _read(settings)[1], detectors
        self._device = self._choice.device_for(device)

    def compiled_sampler_for_task(self, task: sinter.Task) -> sinter.CompiledSampler:
        """Sinter calls this once in each worker for each task. It raises BadInput for a task that postselects."""
        if task.postselection_mask is not None or task.postselected_observables_mask is not None:
            raise BadInput("SinterSampler does not postselect; use SinterDecoder for this task")
        problem = Problem(task.circuit, self._detectors, "the task's circuit")
        for warning in problem.warnings:
            warn_caller(warning)
        model = problem.model
        if task.detector_error_model is not None:  # it may differ from the circuit's on purpose
            model = model_from_dem(task.detector_error_model)
            model = model if problem.kept is None else keep_detectors(model, problem.kept)
        rank = single_rank(self._device)
        on_gpu = rank.device.kind == "gpu"
        if on_gpu:
            _take_one_gpu()
            check_gpu(rank, self._choice)
        engine = self._choice.make(model, rank.torch_device)
        return _CompiledSampler(engine, shot_source(problem), shard_shots(self._choice, on_gpu))


class _CompiledDecoder(sinter.CompiledDecoder):
    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder

    def decode_shots_bit_packed(self, *, bit_packed_detection_event_data: NDArray[np.uint8]) -> NDArray[np.uint8]:
        return self._decoder.decode(bit_packed_detection_event_data, bit_packed=True).observables


class _CompiledSampler(sinter.CompiledSampler):
    """One endless stream runs through the engine, so its batch never drains between calls.

    Shots are reported in the order sampled. In the order finished, the hard ones would be those left out at the end.
    """

    def __init__(self, engine: Engine, source: ShotSource, shard: int) -> None:
        self._shard = self._wanted = shard
        self._stream = self._outcomes(engine, source)
        self._ready = np.empty((2, 0), bool)

    def handles_throttling(self) -> bool:
        return True

    def sample(self, suggested_shots: int) -> sinter.AnonTaskStats:
        began, self._wanted = time.monotonic(), max(suggested_shots, 1)
        if not self._ready.size:
            self._ready = next(self._stream)
        (failed, unconverged), self._ready = self._ready[:, : self._wanted], self._ready[:, self._wanted :]
        counts = collections.Counter({"unconverged": int(unconverged.sum())} if unconverged.any() else {})
        seconds = time.monotonic() - began
        return sinter.AnonTaskStats(shots=len(failed), errors=int(failed.sum()), seconds=seconds, custom_counts=counts)

    def _outcomes(self, engine: Engine, source: ShotSource) -> Iterator[NDArray[np.bool_]]:
        """Yields, for each shard, which shots failed and which did not converge."""
        truths, finished, due = {}, {}, 0

        def shards() -> Iterator[Shard]:
            for tag in itertools.count():
                count = min(self._shard, max(self._wanted, _LEAST_SHARD))
                shots = source.sample(int.from_bytes(os.urandom(8)), np.arange(count))
                truths[tag] = shots.observables
                yield Shard(tag, shots.syndromes)

        for decoded in engine.decode(shards()):
            assert isinstance(decoded.tag, int)
            wrong = (decoded.observables != truths.pop(decoded.tag)).any(axis=1)
            finished[decoded.tag] = np.stack([wrong | ~decoded.converged, ~decoded.converged])
            while due in finished:
                yield finished.pop(due)
                due += 1


def _take_one_gpu() -> None:
    """Hides the others from a worker, as in a study: an outside engine takes the first GPU that it sees.

    Sinter tells a worker nothing of its place, but multiprocessing numbers the workers as it names them.
    """
    number = multiprocessing.current_process().name.rpartition("-")[2]
    if number.isdigit():
        gpus = visible_gpus()
        os.environ.update(gpus[int(number) % len(gpus)].mask)


def _read(settings: SettingsSource) -> tuple[dict[str, Any], EngineChoice]:
    """Reads and checks the settings, before sinter starts its workers."""
    if settings is None or isinstance(settings, Mapping):
        return dict(settings or {}), EngineChoice.of(settings or {}, Path.cwd())
    text = read_text(Path(settings), _MAX_SETTINGS_BYTES)
    try:
        parameters = tomllib.loads(text)
        if not parameters or any(isinstance(value, dict | list) for value in parameters.values()):
            raise BadInput("it should hold one winner's `key = value` lines; see `autotune best NAME --format toml`")
        return parameters, EngineChoice.of(parameters, Path.cwd())
    except (BadInput, tomllib.TOMLDecodeError, RecursionError) as error:
        raise BadInput(f"{settings}: {error}") from None
