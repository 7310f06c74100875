"""Generated integrals in the shapes of three reference files, for a machine with neither the files nor PySCF.

They have the files' orbitals, electrons and order of point group, so a round is of a like size. They are no molecule,
and their figures do not compare with the files'.
"""

import functools
import sys
import tempfile
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))  # for the tests' writer of FCIDUMP files

from tests.workloads.sci.cases import fcidump_text
from workloads.sci.hamiltonian.integrals import Filling, Hamiltonian

# The orbitals, the electrons of each spin, and the irreducible representations.
SHAPES = {"n2_16o_sqd": (16, 5, 8), "h2o_ccpvdz_cdfci": (24, 5, 4), "cr2_svp_block2": (42, 24, 8)}


def stand_in(orbitals: int, pairs: int, irreps: int) -> Hamiltonian:
    """A closed shell under a gap. The repulsion is a sum of squares, and its integrals span decades as real ones do."""
    random = np.random.default_rng(0)
    p, q = np.tril_indices(orbitals)
    symmetry = (p % irreps) ^ (q % irreps)
    factors = random.standard_normal((len(p), 2 * orbitals)) * np.exp(-3 * random.random((len(p), 1)))
    two_body = factors @ factors.T / factors.shape[1] * (symmetry[:, None] == symmetry)
    levels = 0.2 * np.arange(orbitals) + 3.0 * (np.arange(orbitals) >= pairs)
    return Hamiltonian(Filling(orbitals, pairs, pairs), 0.0, np.diag(levels), two_body)


@functools.cache
def _folder() -> tempfile.TemporaryDirectory:
    return tempfile.TemporaryDirectory()  # removed when the process ends


@functools.cache
def stand_in_file(name: str) -> Path:
    """An FCIDUMP file in the shape of the reference file `name`."""
    file = Path(_folder().name) / f"{name}.fcidump"
    file.write_text(fcidump_text(stand_in(*SHAPES[name])))
    return file
