"""The solver as a library."""

import os
import warnings
from numbers import Integral
from typing import Any

import numpy as np

from runners.launch.launcher import Launcher
from runners.rank import Rank, single_rank
from workloads.errors import BadInput, Infeasible, WrongAnswer, require_extra
from workloads.sci.engines.choice import make_engine, usable_bytes
from workloads.sci.first_use import check_gpu
from workloads.sci.hamiltonian.integrals import Hamiltonian
from workloads.sci.problem import SolveOptions, system_hash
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
    """Finds the lowest state of a Hamiltonian by selected CI.

    Args:
        hamiltonian: From `read_fcidump` or `molecule`.
        max_determinants: The most determinants in the selected space.
        target_energy: The solve stops once its energy is at or below this, in Hartree.
        second_order: Whether to compute the Epstein-Nesbet correction too.
        spin: The total spin, as 2S. By default a molecule has its own, and an FCIDUMP that of its lowest state.
        start: The first determinant, such as "22ab00", which fixes the symmetry sector. By default the lowest
            sectors are compared in small solves.
        checkpoint: A file that is replaced after each round, and resumed from if it exists.
        device_memory: The most memory to use on each device, in bytes or as "40GB". By default, what is free.
        seed: Of the network's first weights.
        device: "cpu", "gpu", or "auto" for a GPU where there is one.
        devices: How many GPUs or CPU cores. One works in this process, and several in a process each.
        launcher: What starts those processes, such as "local" or "mpi".
        **parameters: Those that change the energy are `selector` ("network" or "perturbative"), `growth`,
            `final_rounds`, `screening`, `width`, `learning_rate` and `train_steps`. Those that change only the speed
            are `generate_batch`, `infer_batch`, `energy_batch`, `prefetch`, `samples` and `tile`.

    Returns:
        The lowest wavefunction that a round found, with its variational energy.

    Raises:
        BadInput: An argument is wrong, or the checkpoint is damaged or belongs to another problem.
        Infeasible: The space or a batch does not fit `device_memory`, or the network's training diverged.
        WrongAnswer: The GPU engine differs from the CPU engine in its first check on this kind of GPU.

    Warns:
        RuntimeWarning: No spin was asked for, and ⟨S²⟩ is not that of the FCIDUMP's MS2.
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
    plain = {key: value.item() if isinstance(value, np.generic) else value for key, value in asked.items()}
    options = parse_table(SolveOptions, plain, "")
    options.check(hamiltonian.filling)
    hamiltonian = hamiltonian.with_spin(options.spin)
    settings = Settings.of(parameters)
    if settings.selector == "network" or devices > 1:
        require_extra("sci", "torch")
    if devices == 1 and launcher == "local":
        solution = _solve(single_rank(device), hamiltonian, settings, options, int(seed))
    else:
        starter = Launcher(launcher, device)
        with starter.team(starter.take(int(devices))) as team:
            expected = (BadInput, Infeasible, MemoryError, WrongAnswer)
            solution = team.run(_solve, hamiltonian, settings, options, int(seed), expected=expected)[0]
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


def _solve(rank: Rank, hamiltonian: Hamiltonian, settings: Settings, options: SolveOptions, seed: int) -> Solution:
    check_gpu(rank)
    engine = make_engine(hamiltonian, rank).with_settings(settings)
    pipeline = Pipeline(rank, engine, hamiltonian, settings, usable_bytes(rank, options.cap_bytes, engine))
    with pipeline.engine.capped(pipeline.cap_bytes):
        return conclude(pipeline, options, converge(pipeline, options, seed))
