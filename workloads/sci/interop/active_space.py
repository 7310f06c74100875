"""PySCF's description of an active space, as a `Hamiltonian`: its electrons, its integrals and its point group.

PySCF's irreps multiply by exclusive or, in their last decimal digit. The digits before it tell apart those irreps of a
linear molecule that are one in D2h or C2v.
"""

import math
from typing import Any

import numpy as np
from pyscf import symm

from workloads.errors import BadInput, suggest
from workloads.sci.hamiltonian.integrals import Filling, Hamiltonian, pair_index

LINEAR_GROUPS = ("Dooh", "Coov")
_ASYMMETRY = 1e-6  # Hartree: so much is put down to rounding
_BROKEN_SYMMETRY = 1e-4  # Hartree: an integral that the point group forbids may be so large
_SUBGROUP = 'build the molecule with symmetry_subgroup = "D2h" or "C2v"'


def filling_of(norb: int, nelec: Any, projection: int | None = None) -> Filling:
    """`nelec` is a number of electrons, or those of each spin. `projection`, if given, is the excess of α over β."""
    counts = np.atleast_1d(nelec)
    if counts.shape not in ((1,), (2,)) or counts.dtype.kind not in "iu":
        raise BadInput(f"nelec must be a whole number of electrons, or a pair of α and β ones, not {nelec!r}")
    if not counts.any():
        raise BadInput("the active space has no electrons; give it at least one")
    if projection is None:
        projection = counts[0] - counts[1] if len(counts) == 2 else counts[0] % 2
    return Filling.of(int(norb), int(counts.sum()), int(projection), "check the active space and fcisolver.spin")


def hamiltonian_of(h1e: Any, eri: Any, filling: Filling, ecore: float, orbsym: np.ndarray | None) -> Hamiltonian:
    """`eri` may be in full, or packed fourfold or eightfold. Integrals that `orbsym` forbids become exactly zero."""
    n, h1e = filling.orbitals, np.asarray(h1e)
    if h1e.shape == (2, n, n):
        raise BadInput("FCISolver takes no unrestricted integrals, as UCASCI and UCASSCF give; start from RHF or ROHF")
    if np.iscomplexobj(h1e) or np.iscomplexobj(eri):
        raise BadInput("FCISolver takes no complex integrals; use real orbitals")
    if h1e.shape != (n, n):
        raise BadInput(f"h1e has the shape {h1e.shape}, and {n} orbitals need {(n, n)}")
    one_body, two_body = h1e.astype(float), _fourfold(np.asarray(eri, float), n)
    if not (np.isfinite(one_body).all() and np.isfinite(two_body).all() and math.isfinite(ecore)):
        raise BadInput("the integrals are not all finite; check the orbitals")
    if abs(one_body - one_body.T).max() > _ASYMMETRY:
        raise BadInput("h1e is not symmetric; FCISolver needs a Hermitian Hamiltonian in real orbitals")
    one_body, two_body = (one_body + one_body.T) / 2, (two_body + two_body.T) / 2
    if orbsym is None:
        return Hamiltonian(filling, float(ecore), one_body, two_body)
    if orbsym.shape != (n,):
        raise BadInput(f"orbsym has {orbsym.size} irreps for {n} orbitals; give a new active space a new FCISolver")
    irreps = orbsym % 10
    for integrals, labels in ((one_body, irreps), (two_body, (irreps[:, None] ^ irreps)[np.tril_indices(n)])):
        forbidden = labels[:, None] != labels
        if (largest := abs(integrals[forbidden]).max(initial=0)) > _BROKEN_SYMMETRY:
            raise BadInput(
                f"the orbitals do not have the symmetries of fcisolver.orbsym = {orbsym.tolist()}, which forbid an "
                f"integral of {largest:.2g}; after changing or sorting the active orbitals, have PySCF label them "
                "again: mc.fcisolver.orbsym, mc.mo_coeff = None, numpy.array(mc.mo_coeff)"
            )
        integrals[forbidden] = 0
    return Hamiltonian(filling, float(ecore), one_body, two_body, tuple((irreps + 1).tolist()))


def _fourfold(eri: np.ndarray, n: int) -> np.ndarray:
    pairs = n * (n + 1) // 2
    if eri.size == pairs**2:
        return eri.reshape(pairs, pairs)
    if eri.size == pairs * (pairs + 1) // 2:
        return eri.ravel()[pair_index(pairs)]
    if eri.size != n**4:
        raise BadInput(f"eri has the shape {eri.shape}, which is none of PySCF's packings for {n} orbitals")
    eri, (p, q) = eri.reshape(n, n, n, n), np.tril_indices(n)
    packed = eri[p, q][:, p, q]
    if max(abs(eri[q, p][:, p, q] - packed).max(), abs(eri[p, q][:, q, p] - packed).max()) > _ASYMMETRY:
        raise BadInput("in eri, (pq|rs) differs from (qp|rs); give integrals of real orbitals, in chemists' order")
    return packed


def irrep_id(wfnsym: int | str, group: str | None) -> int:
    """PySCF's number for the irrep `wfnsym` of the point `group`."""
    if not isinstance(wfnsym, str):
        return int(wfnsym)
    if group is None:
        raise BadInput(f"wfnsym = {wfnsym!r} needs the molecule's point group; make the solver as FCISolver(mol)")
    try:
        return int(symm.irrep_name2id(group, wfnsym))
    except (KeyError, ValueError, symm.PointGroupSymmetryError):
        known = symm.param.IRREP_ID_TABLE.get(group)
        cure = suggest(wfnsym, known) if known else "write it as in mol.irrep_name"
        raise BadInput(f"wfnsym = {wfnsym!r} is no irrep of {group}; {cure}") from None


def determinant_irrep(occupation: np.ndarray, orbsym: np.ndarray, group: str | None) -> int:
    """The irrep that PySCF gives to a determinant with this `occupation`, of shape (2, orbitals)."""
    open_shells = orbsym[occupation.sum(axis=0) == 1]
    irrep = int(np.bitwise_xor.reduce(open_shells % 10))
    return irrep + 10 * (abs(int(_momenta(open_shells).sum())) // 2) if group in LINEAR_GROUPS else irrep


def check_momentum(hamiltonian: Hamiltonian, orbsym: np.ndarray, irrep: int, one: np.ndarray, two: np.ndarray) -> None:
    """Raises BadInput unless a linear molecule's state, with these density matrices, has the Λ of `irrep`.

    Determinants of real orbitals tell only the irreps of D2h or C2v apart, where Σ⁺ and Δ, for one, are the same.
    """
    momenta, by_energy = _momenta(orbsym), hamiltonian.one_body.diagonal().argsort(kind="stable")
    generator = np.zeros(one.shape)  # of rotations about the axis: i L_z
    for label in np.unique(orbsym[momenta != 0]):
        own, partners = (by_energy[orbsym[by_energy] == each] for each in (label, label ^ 1))
        if len(own) != len(partners):
            raise BadInput(f"the active space has only one orbital of a degenerate pair; {_SUBGROUP}")
        generator[own, partners] = momenta[own]
    found = math.sqrt(abs(np.vdot(generator @ generator, one) + np.vdot(generator, np.tensordot(two, generator))))
    if round(found) != (wanted := abs(_momenta(np.array([irrep]))[0])):
        raise BadInput(
            f"wfnsym asks for Λ = {wanted}, and a state with Λ = {found:.1f} is among the lowest of that irrep in the "
            f"largest abelian subgroup, which is all that FCISolver can keep to; {_SUBGROUP}, and raise nroots"
        )


def _momenta(irreps: np.ndarray) -> np.ndarray:
    """The angular momentum about the axis of each of a linear molecule's irreps, negative for a y component."""
    return np.array([symm.basis.linearmole_irrep2momentum(irrep) for irrep in irreps], dtype=int)
