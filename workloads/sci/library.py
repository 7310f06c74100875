"""The solver as a library."""

import os
import warnings
from numbers import Integral
from typing import Any

import numpy as np

from runners.launch.launcher import Launcher
from runners.rank import Rank, single_rank
from workloads.errors import BadInput, Infeasible, require_extra
from workloads.sci.engines.choice import make_engine, usable_bytes
from workloads.sci.hamiltonian.integrals import Hamiltonian
from workloads.sci.problem import Goal, system_hash
from workloads.sci.settings import Settings
from workloads.sci.solver.convergence import Solution, conclude, converge, spin_warnings
from workloads.sci.solver.pipeline import Pipeline
from workloads.support.user_input import parse_table


def solve(
    hamiltonian: Hamiltonian,
    /,
    max_determinants: int = 4096,
    *,
    target_energy: float | None = None,
    second_order: bool = False,
    spin: int | None = None,
    start: str | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    device_memory: int | str | None = None,
    seed: int = 0,
    device: str = "auto",
    devices: int = 1,
    launcher: str = "local",
    **parameters: Any,
) -> Solution:
    """The ground state in at most `max_determinants`. It takes a winner's parameters as they are.

    It stops early at `target_energy`. `start`, such as "22ab00", picks the first determinant, and so the sector;
    without it the low sectors race. `checkpoint` is written after each round, and resumed from where it exists. One
    device works in this process, and several in a process each. Raises Infeasible where a batch does not fit
    `device_memory`.
    """
    _check_hamiltonian(hamiltonian)
    for name, value, least in (("devices", devices, 1), ("seed", seed, 0)):
        if isinstance(value, bool) or not isinstance(value, Integral) or value < least:
            raise BadInput(f"{name} must be a whole number from {least}, not {value!r}")
    asked = {
        "max_determinants": max_determinants,
        "target_energy": target_energy,
        "second_order": second_order,
        "spin": spin,
        "start": start,
        "checkpoint": None if checkpoint is None else os.path.abspath(checkpoint),
        "device_memory": device_memory,
    }
    goal = parse_table(
        Goal, {key: one.item() if isinstance(one, np.generic) else one for key, one in asked.items()}, ""
    )
    goal.check(hamiltonian.filling)
    hamiltonian = hamiltonian.with_spin(goal.spin)
    settings = Settings.of(parameters)
    if settings.selector == "network" or devices > 1:
        require_extra("sci", "torch")
    if devices == 1 and launcher == "local":
        solution = _solve(single_rank(device), hamiltonian, settings, goal, int(seed))
    else:
        starter = Launcher(launcher, device)
        with starter.team(starter.take(int(devices))) as team:
            expected = (BadInput, Infeasible, MemoryError)
            solution = team.run(_solve, hamiltonian, settings, goal, int(seed), expected=expected)[0]
    for message in spin_warnings(hamiltonian, solution):
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return solution


def content_hash(hamiltonian: Hamiltonian) -> str:
    """The `Workload.content_hash` of any study of this Hamiltonian, whatever the size of its selected space.

    Raises BadInput if `hamiltonian` is not a `Hamiltonian`.
    """
    _check_hamiltonian(hamiltonian)
    return system_hash(hamiltonian)


def _check_hamiltonian(hamiltonian: object) -> None:
    if not isinstance(hamiltonian, Hamiltonian):
        raise BadInput(f"solve needs a Hamiltonian from read_fcidump or molecule, not a {type(hamiltonian).__name__}")


def _solve(rank: Rank, hamiltonian: Hamiltonian, settings: Settings, goal: Goal, seed: int) -> Solution:
    engine = make_engine(hamiltonian, rank)
    pipeline = Pipeline(rank, engine.tuned(settings), hamiltonian, settings, usable_bytes(rank, goal.cap_bytes, engine))
    with pipeline.engine.capped(pipeline.cap_bytes):
        return conclude(pipeline, goal, converge(pipeline, goal, seed))
