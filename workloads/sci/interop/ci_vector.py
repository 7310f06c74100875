"""What PySCF keeps as `mc.ci`: a sparse state, and how its determinants were chosen.

PySCF hands a solver its last vector only if that is a NumPy array, and writes only arrays to a chkfile. So a vector is
an array of one record that holds everything. Having no numbers for elements, it cannot be mistaken for a dense vector.
"""

from dataclasses import dataclass, fields
from typing import Any, NoReturn

import numpy as np

from workloads.errors import BadInput
from workloads.sci.hamiltonian.determinants import pack, unpack
from workloads.sci.interop.sparse_state import SparseState


def needs_dense(feature: str) -> BadInput:
    """The error for a `feature` of PySCF that works only on the coefficients of all determinants."""
    return BadInput(
        f"{feature} needs a dense CI vector, and FCISolver's is sparse; where it fits in memory, take its dense(), "
        "as in mc.fcisolver, mc.ci = pyscf.fci.FCI(mol), mc.ci.dense()"
    )


@dataclass(frozen=True)
class History:
    """What a later solve needs to know, to decide whether it can keep a vector's determinants."""

    question: bytes  # a hash of the electrons, the states that were asked for and the size of the space
    signature: np.ndarray  # of the integrals in the vector's own orbitals, at the last solve from the beginning
    energy: float  # the mean of the roots, when determinants were last selected


class CIVector(np.ndarray):
    """A selected-CI state. PySCF's functions that need a dense vector take its `dense()`."""

    @classmethod
    def of(cls, state: SparseState, history: History) -> "CIVector":
        parts = {
            "determinants": pack(state.occupations.reshape(len(state.coefficients), -1)),
            "coefficients": state.coefficients,
            "rotation": state.rotation,
            "lowering": state.lowering,
            **vars(history),
        }
        arrays = {name: np.asarray(part) for name, part in parts.items()}
        layout = [(name, array.dtype, array.shape) for name, array in arrays.items()]
        # With two axes, its rows are arrays too, which PySCF tests before it rotates a list of vectors.
        return np.array([[tuple(arrays.values())]], layout).view(cls)

    @classmethod
    def all_in(cls, ci: Any) -> list["CIVector"]:
        """The vectors in one vector, in a list of them, or in what a chkfile holds of either. Others are left out."""
        if isinstance(ci, list | tuple):
            return [vector for each in ci for vector in cls.all_in(each)]
        if not isinstance(ci, np.ndarray) or "determinants" not in (ci.dtype.names or ()):
            return []
        return [record.view(cls) for record in np.asarray(ci).reshape(-1, 1, 1)]

    @property
    def state(self) -> SparseState:
        """Its `occupations` and `coefficients`, in the orbitals that are the columns of its `rotation`."""
        record = np.asarray(self)[0, 0]
        n = len(record["rotation"])
        occupations = unpack(record["determinants"], 2 * n).reshape(-1, 2, n)
        return SparseState(
            occupations, record["coefficients"].copy(), record["rotation"].copy(), int(record["lowering"])
        )

    @property
    def history(self) -> History:
        return History(*(np.asarray(self)[0, 0][each.name] for each in fields(History)))

    def dense(self) -> np.ndarray:
        """PySCF's matrix of coefficients over all α and β strings, in its active orbitals.

        Raises BadInput if that would take more than 16 GiB.
        """
        return self.state.dense()

    def __repr__(self) -> str:
        return f"CIVector(determinants={self.dtype['coefficients'].shape[0]})"

    __str__ = __repr__

    def reshape(self, *_: Any, **__: Any) -> NoReturn:
        """Refused. It is the first thing that most of PySCF's functions do to a dense vector."""
        raise needs_dense("this function")

    def __array_ufunc__(self, ufunc: Any, *_: Any, **__: Any) -> NoReturn:
        raise needs_dense(f"numpy.{ufunc.__name__}")

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> NoReturn:
        raise needs_dense(f"numpy.{func.__name__}")
