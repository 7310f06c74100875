"""Neural selected CI: `solve(read_fcidump("FCIDUMP"), 100_000, **autotune.best("n2")).energy`."""

from workloads.sci.hamiltonian.integrals import Hamiltonian
from workloads.sci.inputs.fcidump import read_fcidump
from workloads.sci.inputs.molecules import molecule
from workloads.sci.library import solve
from workloads.sci.solver.convergence import Solution
from workloads.sci.solver.state import Round

__all__ = ["Hamiltonian", "Round", "Solution", "molecule", "read_fcidump", "solve"]
