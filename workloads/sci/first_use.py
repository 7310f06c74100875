"""The small case on which the library checks the GPU engine, the first time that it meets a kind of device."""

import numpy as np

from runners.rank import Rank, single_rank
from workloads.sci import KERNEL_VERSION
from workloads.sci.audit import check_kernels, check_round
from workloads.sci.engines.choice import make_engine
from workloads.sci.hamiltonian.integrals import Filling, Hamiltonian
from workloads.sci.settings import Settings
from workloads.sci.solver.pipeline import Pipeline
from workloads.support.device_memory import usable_bytes
from workloads.support.first_use import check_at_first_use

_FILLING = Filling(orbitals=8, alpha=3, beta=3)


def check_gpu(rank: Rank) -> None:
    """Raises WrongAnswer if a small round on the GPU differs from the CPU's. All ranks call it together."""
    check_at_first_use(rank, {"name": "sci", "version": KERNEL_VERSION}, _compare)


def _compare(gpu: Rank) -> None:
    hamiltonian, settings = _random_hamiltonian(), Settings(selector="network")  # which covers the other too
    on_gpu, on_cpu = (
        Pipeline(rank, make_engine(hamiltonian, rank), hamiltonian, settings, usable_bytes(rank))
        for rank in (gpu, single_rank("cpu"))
    )
    check_kernels(on_gpu.engine, hamiltonian)
    check_round(on_gpu, on_cpu)


def _random_hamiltonian() -> Hamiltonian:
    """Rising orbital energies, and weak random integrals with no symmetry, so that every excitation couples."""
    random, orbitals = np.random.default_rng(0), _FILLING.orbitals
    one, two = (0.02 * random.standard_normal((size, size)) for size in (orbitals, orbitals * (orbitals + 1) // 2))
    return Hamiltonian(_FILLING, 0.0, one + one.T + np.diag(0.4 * np.arange(orbitals)), two + two.T)
