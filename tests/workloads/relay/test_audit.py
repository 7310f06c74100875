"""Engines that are wrong on purpose, which the audit must refuse before they are timed."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from runners.rank import single_rank
from workloads.errors import WrongAnswer
from workloads.relay.adapter import RelayWorkload
from workloads.relay.engines.cpu.engine import CpuEngine

PROBLEM = {"code": "bb72", "noise": 0.005, "detectors": "basis"}


@pytest.mark.parametrize(
    ("field", "message"), [("converged", "claims convergence"), ("observables", "other observables")]
)
def test_our_own_engine_is_checked_too(monkeypatch, field, message):
    honest = CpuEngine.decode

    def lying(*arguments, **more):
        return (replace(d, **{field: np.ones_like(getattr(d, field))}) for d in honest(*arguments, **more))

    monkeypatch.setattr(CpuEngine, "decode", lying)
    with pytest.raises(WrongAnswer, match=message):
        RelayWorkload(PROBLEM, Path()).load(single_rank("cpu"), b"")


def test_an_engine_that_decodes_nothing_is_refused(monkeypatch):
    honest = CpuEngine.decode

    def idle(*arguments, **more):
        for decoded in honest(*arguments, **more):
            arrays = {name: rows for name, rows in vars(decoded).items() if isinstance(rows, np.ndarray)}
            yield replace(decoded, **{name: np.zeros_like(rows) for name, rows in arrays.items()})

    monkeypatch.setattr(CpuEngine, "decode", idle)
    with pytest.raises(WrongAnswer, match="than the NumPy specification"):
        RelayWorkload(PROBLEM, Path()).load(single_rank("cpu"), b"")


def test_it_is_refused_at_a_noise_so_low_that_sampled_syndromes_are_empty(monkeypatch):
    honest = CpuEngine.decode

    def blind(engine, shards, **more):
        return honest(engine, (replace(shard, syndromes=0 * shard.syndromes) for shard in shards), **more)

    monkeypatch.setattr(CpuEngine, "decode", blind)
    with pytest.raises(WrongAnswer, match="than the NumPy specification"):
        RelayWorkload(PROBLEM | {"noise": 1e-9}, Path()).load(single_rank("cpu"), b"")
