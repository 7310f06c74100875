"""Neural selected CI: `solve(read_fcidump("FCIDUMP"), 100_000, **autotune.best("n2")).energy`."""

from workloads.sci.fcidump import read_fcidump
from workloads.sci.hamiltonian import Hamiltonian
from workloads.sci.library import solve
from workloads.sci.molecules import molecule
from workloads.sci.solve import Solution
from workloads.sci.state import Round

__all__ = ["Hamiltonian", "Round", "Solution", "molecule", "read_fcidump", "solve"]
