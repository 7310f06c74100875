"""The small case on which the library checks the GPU engine, the first time that it meets a kind of device."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy.sparse import hstack

from runners.rank import Rank
from workloads.relay import KERNEL_VERSION
from workloads.relay.audit import AUDIT_SHOTS, audit_gpu
from workloads.relay.engines.choice import EngineChoice
from workloads.relay.inputs.model import Model
from workloads.relay.problem import ProblemTable, load_problem
from workloads.relay.settings import KERNEL_PARAMETERS, Settings
from workloads.support.first_use import check_at_first_use

# The noise and the short passes send many shots into further legs, and leave some unsolved.
_PROBLEM = ProblemTable(code="surface", distance=3, noise=0.02)
_DECODING = Settings(pre_iterations=8, leg_iterations=6, legs=3, solutions=2, trusted_iterations=1, batch_size=600)


def check_gpu(rank: Rank, choice: EngineChoice) -> None:
    """Raises WrongAnswer if our GPU engine decodes a small code otherwise than the CPU engine does.

    It runs the kernels that `choice` will run, so they are compiled only once. All ranks call it together.
    """
    if choice.is_ours:
        launch = {key: getattr(choice.settings, key) for key in KERNEL_PARAMETERS}
        kernel = {"name": "relay", "version": KERNEL_VERSION, **launch}
        check_at_first_use(rank, kernel, partial(_compare, settings=replace(_DECODING, **launch)))


def _compare(gpu: Rank, settings: Settings) -> None:
    from workloads.relay.experiment.sampling import ModelShots  # which loads Numba

    model = load_problem(_PROBLEM, Path()).model
    for each in (model, _with_a_wide_mechanism(model)) if settings.precision == "int16" else (model,):
        audit_gpu(each, settings, gpu.torch_device, ModelShots(each).sample(0, np.arange(AUDIT_SHOTS)).syndromes)


def _with_a_wide_mechanism(model: Model) -> Model:
    """Adds a mechanism that flips everything. That is too wide for the packed kernels, so the plain ones run."""
    checks, observables = (
        hstack([rows, np.ones((rows.shape[0], 1))], "csc", rows.dtype) for rows in (model.checks, model.observables)
    )
    return Model(checks, observables, np.append(model.priors, 0.05))
