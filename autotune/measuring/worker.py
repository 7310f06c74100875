"""What the tuner runs inside each worker."""

import gc
import json
import math
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from autotune.study.recipe import Recipe
from runners.rank import Rank
from search_spaces.parameters import Config
from workloads.contract import Answer, Effort, Inputs, Sample, Workload

_workload: Workload | None = None  # a worker serves one study at a time


def make(rank: Rank, recipe: Recipe) -> str:
    global _workload
    _workload = None  # the last problem of a sweep gives its memory back first
    if rank.device.kind == "gpu":  # tensors in a cycle of references would keep theirs
        gc.collect()
    _workload = recipe.make()
    return _workload.fingerprint


def prepare(rank: Rank) -> bytes:
    assert _workload is not None
    prepared = _workload.prepare(rank)
    return prepared if rank.index == 0 else b""


def load(rank: Rank, prepared: bytes) -> None:
    assert _workload is not None
    _workload.load(rank, prepared)


def measure(rank: Rank, config: Config, inputs: Inputs, effort: Effort) -> Sample | None:
    assert _workload is not None
    sample = _workload.measure(rank, config, inputs, effort)
    return plain_sample(sample) if rank.index == 0 else None


def plain_sample(sample: Sample) -> Sample:
    """Returns the sample in Python's own numbers, so that the controller reads it without the workload's libraries."""
    if not isinstance(sample, Sample):
        raise TypeError(f"measure() must return an autotune.Sample, not {type(sample).__name__}")
    return replace(
        sample,
        metrics={str(name): _number(value) for name, value in sample.metrics.items()},
        units=int(sample.units),
        events={name: [int(unit) for unit in units] for name, units in sample.events.items()},
        histograms={
            name: {_number(value): int(units) for value, units in histogram.items()}
            for name, histogram in sample.histograms.items()
        },
        details=json.loads(json.dumps(dict(sample.details), default=lambda value: value.tolist())),
        warnings=list(sample.warnings),
        answer=None if sample.answer is None else _plain_answer(sample.answer),
    )


def _plain_answer(answer: Answer) -> Answer:
    if not isinstance(answer, Answer):
        raise TypeError(f"a Sample's answer must be an autotune.Answer, not {type(answer).__name__}")
    values = np.ravel(answer.values)
    if np.iscomplexobj(values):
        values = np.concatenate([values.real, values.imag])
    tolerances = float(answer.tolerance), float(answer.absolute_tolerance)
    return Answer(str(answer.digest), values.astype(float).tolist(), *tolerances)


def _number(value: Any) -> float:
    value = value.item() if getattr(value, "ndim", None) == 0 else value
    if isinstance(value, Integral):
        return int(value) if abs(int(value)) < 1e308 else math.inf
    return float(value) if isinstance(value, Real) else math.nan
