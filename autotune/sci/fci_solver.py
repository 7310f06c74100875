"""PySCF's solver, taking `tuned=` too."""

from autotune.sci import solve
from autotune.winners.tuned import documented
from workloads.errors import require_extra

require_extra("pyscf", "pyscf")

from workloads.sci.interop import fci_solver as untuned  # noqa: E402


class FCISolver(untuned.FCISolver):
    __doc__ = documented(untuned.FCISolver)
    _solve = staticmethod(solve)
