"""The solver as a library."""

import os
from typing import Any, Literal

import numpy as np

from runners.rank import Rank
from workloads.errors import BadInput, require_extra
from workloads.sci.engines.choice import make_engine
from workloads.sci.first_use import check_gpu
from workloads.sci.hamiltonian.integrals import Hamiltonian
from workloads.sci.problem import SolveOptions, system_hash
from workloads.sci.settings import Settings
from workloads.sci.solver.convergence import converge
from workloads.sci.solver.natural_orbitals import choose_orbitals, resumed_orbitals
from workloads.sci.solver.pipeline import Pipeline
from workloads.sci.solver.solution import Solution, conclude, state_warnings
from workloads.sci.solver.starts import Guess, read_guess, split_start
from workloads.support.device_memory import usable_bytes
from workloads.support.library_calls import Resources, warn_caller, with_keywords_help
from workloads.support.user_input import parse_table, whole


@with_keywords_help(Settings)
def solve(
    hamiltonian: Hamiltonian,
    /,
    max_determinants: int = 4096,
    *,
    target_energy: float | None = None,
    second_order: bool = False,
    extrapolate: bool = False,
    spin: int | None = None,
    states: int = 1,
    start: Any = None,
    orbital_basis: Literal["given", "natural"] = "given",
    checkpoint: str | os.PathLike[str] | None = None,
    seed: int = 0,
    **keywords: Any,
) -> Solution:
    """Finds the lowest state of a Hamiltonian, or the lowest few, by selected CI.

    Args:
        hamiltonian: From `read_fcidump` or `molecule`.
        max_determinants: The most determinants in the selected space.
        target_energy: The solve stops once its energy is at or below this, in Hartree.
        second_order: Whether to compute the Epstein-Nesbet correction too.
        extrapolate: Whether to estimate full CI from that correction, in `Solution.extrapolation`.
        spin: The total spin, as 2S. By default a molecule has its own, and an FCIDUMP that of its lowest state.
        states: How many of the lowest states to find, over all symmetries unless `start` is a determinant.
        start: A determinant, such as "22ab00", which fixes the symmetry sector. Or determinants to begin with, which
            do not: an earlier `Solution`, or samples in one of qiskit-addon-sqd's forms, such as a dict of counts, a
            matrix of bools or a tuple of α and β CI strings. Or both, as in ("22ab00", earlier).
        orbital_basis: With "natural", the solve works in the natural orbitals of a first small solve, and needs fewer
            determinants. `Solution.occupations` are then in those orbitals, and `Solution.rotation` gives them.
        checkpoint: A file that is replaced after each round, and resumed from if it exists.
        seed: Of the network's first weights.
        {keywords}

    Returns:
        The lowest states that a round found, with their variational energies.

    Raises:
        BadInput: An argument is wrong, or the checkpoint is damaged or belongs to another problem.
        Infeasible: The space or a batch does not fit `device_memory`.
        LaunchError: A device is missing, or the workers cannot be started.
        WrongAnswer: The GPU engine differs from the CPU engine in its first check on this kind of GPU.

    Warns:
        RuntimeWarning: No spin was asked for, and ⟨S²⟩ is not that of the FCIDUMP's MS2. Or a further state was too
            close to the last of `states` to be ruled out.
    """
    _check_hamiltonian(hamiltonian)
    resources, seed = Resources.taken_from(keywords), whole(seed)
    if type(seed) is not int or seed < 0:
        raise BadInput(f"seed must be a whole number from 0, not {seed!r}")
    determinant, start = split_start(start)
    asked = {
        "max_determinants": max_determinants,
        "target_energy": target_energy,
        "second_order": second_order,
        "extrapolate": extrapolate,
        "spin": spin,
        "states": states,
        "start": determinant,
        "orbital_basis": orbital_basis,
        "checkpoint": None if checkpoint is None else os.path.abspath(checkpoint),
        "device_memory": resources.device_memory,
    }
    plain = {key: value.item() if isinstance(value, np.generic) else value for key, value in asked.items()}
    options = parse_table(SolveOptions, plain, "")
    options.check(hamiltonian.filling)
    hamiltonian = hamiltonian.with_spin(options.spin)
    guess = None if start is None else read_guess(start, hamiltonian, options.max_determinants, options.states)
    settings = Settings.of(keywords)
    if resources.devices > 1:
        require_extra("sci", "torch")
    solution = resources.run(_solve, hamiltonian, settings, options, seed, guess)
    for message in state_warnings(hamiltonian, solution):
        warn_caller(message, RuntimeWarning)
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


def _solve(
    rank: Rank, hamiltonian: Hamiltonian, settings: Settings, options: SolveOptions, seed: int, guess: Guess | None
) -> Solution:
    check_gpu(rank)
    orbitals = resumed_orbitals(rank, hamiltonian, options) or choose_orbitals(rank, hamiltonian, options)
    hamiltonian = orbitals.applied_to(hamiltonian)
    engine = make_engine(hamiltonian, rank).with_settings(settings)
    cap_bytes = usable_bytes(rank, options.cap_bytes, held_bytes=engine.resident_bytes)
    pipeline = Pipeline(rank, engine, hamiltonian, settings, cap_bytes)
    with pipeline.engine.capped(pipeline.cap_bytes):
        return conclude(pipeline, options, converge(pipeline, options, seed, guess))
