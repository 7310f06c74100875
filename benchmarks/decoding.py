"""The relay workload's measurements, with no study around them."""

from pathlib import Path

from runners.launch.launcher import Launcher
from workloads.contract import Effort, Inputs
from workloads.relay.adapter import RelayWorkload

STATED = Effort(stated=True)
# A GPU's sections generate their circuits, so that they need no files.
GENERATED = {
    "gross": {"code": "gross", "noise": 0.003},
    "gross (basis)": {"code": "gross", "noise": 0.003, "detectors": "basis"},
    "two-gross": {"code": "two_gross", "noise": 0.003},
    "two-gross (basis)": {"code": "two_gross", "noise": 0.003, "detectors": "basis"},
    "gross, p = 0.001 (basis)": {"code": "gross", "noise": 0.001, "detectors": "basis"},
    "bb72, p = 0.0005 (basis)": {"code": "bb72", "noise": 0.0005, "detectors": "basis"},
    "bb72, p = 1e-6 (basis)": {"code": "bb72", "noise": 1e-6, "detectors": "basis"},
}
# The published memory strengths for the two-gross code. The decoder's defaults are those for the gross code.
TWO_GROSS = {"gamma0": 0.125, "gamma_low": -0.161, "gamma_high": 0.815}
_workloads = {}


def problem_file(options, name, **more):
    path = options.data / "qec" / name
    return {"dem" if path.suffix == ".dem" else "circuit": str(path), **more}


def named_problem(options, file, generated):
    """A name and a problem: the `generated` one in a GPU's section, and otherwise the reference `file`."""
    if not options.for_gpu:
        return file, problem_file(options, file)
    if options.quick:
        generated += " (basis)"
    return f"{generated}, generated", GENERATED[generated]


def measure(rank, problem, config, effort=STATED, seed=0):
    """Takes one sample, as a rank of a team or as a single rank. No study uses this stream of shots."""
    key = str(problem)
    if key not in _workloads:
        _workloads[key] = RelayWorkload(problem, Path())
        _workloads[key].load(rank, b"")
    return _workloads[key].measure(rank, config, Inputs(seed, "benchmark"), effort)


def paired(first, second):
    """Returns how many shots only the first sample failed, and how many only the second."""
    ours, theirs = set(first.events["failures"]), set(second.events["failures"])
    return len(ours - theirs), len(theirs - ours)


def two_device_team(options):
    """A team on two devices, or on the one that there is."""
    launcher = Launcher("local", options.device)
    return launcher.team(launcher.hardware().devices[:2])
