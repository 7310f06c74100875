"""The guard against an engine that is fast because it is wrong.

The CPU engine must decode a few shots exactly as the NumPy specification does. The GPU engine must decode exactly as
the CPU engine does, with a full batch of the trial's own size. Other people's decoders are checked on every shot.
"""

from collections import Counter
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from workloads.errors import WrongAnswer
from workloads.relay.bits import flipped
from workloads.relay.engines.choice import make_engine
from workloads.relay.engines.interface import Decoded, Engine, Shard
from workloads.relay.experiment.memory_experiment import tallies
from workloads.relay.experiment.tally import ShotStream
from workloads.relay.inputs.model import Model
from workloads.relay.settings import Settings
from workloads.support.sizes import ceil_div

if TYPE_CHECKING:
    from workloads.relay.experiment.sampling import ShotSource

AUDIT_SHOTS = 61  # a prime, so that the copies of a shot that fill a batch fall on every place in a tile
_CPU_SETTINGS = Settings(pre_iterations=10, leg_iterations=4, legs=1)
_REFERENCE_EDGES = 500_000  # the specification is slow, so it decodes shots of about this many edges in all
_GPU_LEGS = 3  # at most: with hopeless memory strengths, every shot would run through all its legs on one core
_FAULTS = {
    "converged": "claims convergence, or its lack, differently",
    "observables": "predicts other observables",
    "corrections": "gives other corrections",
    "iterations": "takes other numbers of iterations",
    "legs": "takes other numbers of legs",
}


def with_extra_errors(model: Model, syndromes: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Returns the packed `syndromes`, with three more mechanisms in every other shot.

    At low noise, all the sampled syndromes may be empty, and an engine that decodes nothing gets those right.
    """
    errors = np.zeros((len(syndromes), model.num_mechanisms), bool)
    errors[::2, :3] = True
    return syndromes ^ flipped(model.checks, np.random.default_rng(0).permuted(errors, axis=1))


def audit_cpu(model: Model, precision: str, syndromes: NDArray[np.uint8]) -> None:
    """Compares the CPU engine with the specification on the heaviest of the packed `syndromes`.

    Raises:
        WrongAnswer: They differ on some shot.
    """
    heaviest_first = np.argsort(np.bitwise_count(syndromes).sum(axis=1))[::-1]
    syndromes = syndromes[heaviest_first[: 1 + _REFERENCE_EDGES // (model.num_edges + 20_000)]]
    settings = replace(_CPU_SETTINGS, precision=precision)
    expected = _decode(make_engine("numpy", model, settings), syndromes, corrections=True)
    for corrections in (False, True):
        found = _decode(make_engine("numba", model, settings), syndromes, corrections)
        _compare(found, expected, "the NumPy specification")


def audit_gpu(model: Model, settings: Settings, torch_device: str, syndromes: NDArray[np.uint8]) -> None:
    """Compares the GPU engine with the CPU engine, on enough copies of the packed `syndromes` to refill its batch.

    Corrections take memory that a trial does not need, so they are compared in a small batch.

    Raises:
        WrongAnswer: They differ on some shot.
    """
    settings = replace(settings, legs=min(settings.legs, _GPU_LEGS))
    expected = _decode(make_engine("numba", model, settings), syndromes, corrections=True)
    copies = np.tile(syndromes, (1 + ceil_div(settings.batch_size, len(syndromes)), 1))
    small = replace(settings, batch_size=min(settings.batch_size, len(syndromes)))
    for tried, shots, corrections in ((settings, copies, False), (small, syndromes, True)):
        found = _decode(make_engine("triton", model, tried, torch_device), shots, corrections)
        _compare(found, expected, f"the CPU engine, at batch_size = {tried.batch_size:,}")


def audit_gpu_sampling(model: Model, settings: Settings, torch_device: str, source: "ShotSource") -> None:
    """Compares what the GPU samples and counts with what the host does, on enough copies of some shots to refill.

    Raises:
        WrongAnswer: They differ in a total, or in some shot's true or predicted observables or iterations.
    """
    settings = replace(settings, legs=min(settings.legs, _GPU_LEGS))
    shots, copies = np.arange(AUDIT_SHOTS), 1 + ceil_div(settings.batch_size, AUDIT_SHOTS)
    on_host = ShotStream(source, 0, [shots], AUDIT_SHOTS, list_all=True, on_device=False)
    on_device = replace(on_host, parts=[shots] * copies, on_device=True)
    totals, histogram, rows = _tally(make_engine("numba", model, settings), on_host)
    found = _tally(make_engine("triton", model, settings, torch_device), on_device)
    expected = copies * totals, histogram * [1, copies], rows.repeat(copies, 0)
    if not all(map(np.array_equal, found, expected)):
        raise WrongAnswer("with gpu_sampling, the engine samples or counts other shots than the host does")


def _tally(engine: Engine, stream: ShotStream) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Returns the totals, the histogram of iterations, and a row for each listed shot in the order of the numbers."""
    found = list(tallies(engine, stream, lambda: False))
    parts = [np.column_stack([t.shots, t.truth, t.decoded.observables, t.decoded.iterations]) for t in found]
    rows = np.concatenate(parts) if parts else np.empty((0, 1))
    histogram = np.array(sorted(sum((t.histogram for t in found), Counter[int]()).items()))
    return np.sum([(t.answered, t.iterations, t.legs) for t in found], axis=0), histogram, rows[np.argsort(rows[:, 0])]


def _decode(engine: Engine, syndromes: NDArray[np.uint8], corrections: bool) -> Decoded:
    shards = list(engine.decode([Shard(0, syndromes)], corrections=corrections))
    if [len(shard.converged) for shard in shards] != [len(syndromes)]:
        raise WrongAnswer(f"the engine does not give one answer for each of {len(syndromes):,} shots")
    return shards[0]


def _compare(found: Decoded, expected: Decoded, authority: str) -> None:
    """Raises WrongAnswer unless `found` holds the shots of `expected`, once or several times over."""
    shots = np.arange(len(found.converged)) % len(expected.converged)
    for field, fault in _FAULTS.items():
        rows = getattr(found, field)
        if rows is not None and not np.array_equal(rows, getattr(expected, field)[shots]):
            raise WrongAnswer(f"the engine {fault} than {authority}")
