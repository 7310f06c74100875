"""The launches that Relay-BP can make on a GPU, with tensors on the CPU: all that compiling them needs."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import torch

from workloads.relay.engines.gpu.batch import Batch
from workloads.relay.experiment import gpu_sampling
from workloads.relay.experiment.sampling import ModelShots
from workloads.relay.experiment.tally import ShotStream
from workloads.relay.inputs.model import Model
from workloads.relay.problem import ProblemTable, load_problem
from workloads.relay.settings import Settings

# Of the node updates. A model with a mechanism of very high degree takes "int16" in place of "packed".
FORMS = ("packed", "int16", "int8", "float32")
TILING = ("gpu_block_shots", "gpu_block_nodes", "gpu_warps")
CPU = torch.device("cpu")


@dataclass(frozen=True)
class Launch:
    kernel: Any
    arguments: dict[str, Any]
    options: dict[str, Any]

    @property
    def variant(self) -> tuple[Any, ...]:
        """What tells it from the launches that other settings make of the same form."""
        constants = (self.arguments[name] for name in self.kernel.arg_names if name.isupper())
        return self.kernel.__name__, *constants, self.options["num_warps"]


@cache
def _model() -> Model:
    """No kernel is specialised for its model."""
    return load_problem(ProblemTable(code="surface", distance=3, noise=0.003), Path()).model


def launches(form: str, warp_threads: int, **tiling: int) -> list[Launch]:
    """The two node updates, `advance` for the host's shots and for sampled ones, and the sampler."""
    model, settings = _model(), Settings(precision=form.replace("packed", "int16"), batch_size=1, **tiling)
    feed = gpu_sampling.SampledFeed(model, ShotStream(ModelShots(model), 0, [], 1, False, True), CPU)
    batch, sampled = (
        Batch(model, settings, CPU, feed.record_words, counting, warp_threads, may_pack=form == "packed")
        for counting in (None, feed.counting)
    )
    found = [Launch(kernel, batch.arguments, options) for kernel, _, options in batch.launches()]
    advance, _, options = sampled.launches()[-1]
    sampling = feed.arguments(sampled, torch.zeros(1, dtype=torch.int64))
    return [
        *found,
        Launch(advance, sampled.arguments, options),
        Launch(gpu_sampling.sample_shots, sampling, gpu_sampling.OPTIONS),
    ]


def every_launch(form: str, warp_threads: int) -> Iterator[Launch]:
    """Each kernel that some allowed setting compiles, once."""
    seen = set()
    for values in itertools.product(*(Settings.allowed[name].values for name in TILING)):
        for launch in launches(form, warp_threads, **dict(zip(TILING, values, strict=True))):
            if launch.variant not in seen:
                seen.add(launch.variant)
                yield launch
