"""Selected CI: `solve(read_fcidump("FCIDUMP"), 100_000, tuned="n2").energy`."""

from typing import TYPE_CHECKING, Any

from autotune.winners.tuned import with_tuned
from workloads.sci import library
from workloads.sci.hamiltonian.integrals import Hamiltonian
from workloads.sci.inputs.fcidump import read_fcidump
from workloads.sci.inputs.molecules import molecule
from workloads.sci.solver.extrapolation import Extrapolation
from workloads.sci.solver.solution import Solution
from workloads.sci.solver.state import Round

if TYPE_CHECKING:
    from autotune.sci.fci_solver import FCISolver

__all__ = ["Extrapolation", "FCISolver", "Hamiltonian", "Round", "Solution", "molecule", "read_fcidump", "solve"]

solve = with_tuned(library.solve, "sci", lambda hamiltonian, *_: library.content_hash(hamiltonian))


def __getattr__(name: str) -> Any:
    if name != "FCISolver":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from autotune.sci.fci_solver import FCISolver  # PySCF is an extra, and slow to import

    return FCISolver
