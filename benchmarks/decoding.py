"""The relay workload's measurements, with no study around them."""

from pathlib import Path

from workloads.contract import Effort, Inputs
from workloads.relay.adapter import RelayWorkload

STATED = Effort(stated=True)
_workloads = {}


def problem_file(options, name, **more):
    path = options.data / "qec" / name
    return {"dem" if path.suffix == ".dem" else "circuit": str(path), **more}


def measure(rank, problem, config, effort=STATED, seed=0):
    """On one rank of a team, or on a single rank. No study uses this stream of shots."""
    key = str(problem)
    if key not in _workloads:
        _workloads[key] = RelayWorkload(problem, Path())
        _workloads[key].load(rank, b"")
    return _workloads[key].measure(rank, config, Inputs(seed, "benchmark"), effort)


def paired(first, second):
    """Two samples of the same shots: the failures of each alone."""
    ours, theirs = set(first.events["failures"]), set(second.events["failures"])
    return len(ours - theirs), len(theirs - ours)
