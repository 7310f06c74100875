"""Integrals from a geometry, through PySCF."""

import hashlib
import math
import os
import re
import warnings
import zipfile
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from runners.worker.caches import cache_folder, write_cache_file
from workloads.errors import BadInput, require_extra
from workloads.sci.hamiltonian.integrals import Filling, Hamiltonian
from workloads.sci.inputs.geometry import Atom, read_geometry
from workloads.support.user_input import Table, parse_table

_LEAST_1S = 0.8  # STO-3G has 0.93 or more, and the largest valence sets 0.76


class MoleculeTable(Table):
    """The keys of [problem] that go with a geometry."""

    basis: str | None = None
    charge: int = Field(0, ge=-1000, le=1000)
    spin: int | None = Field(None, ge=0, le=1000)
    frozen: int = Field(0, ge=0)
    orbitals: int | None = Field(None, ge=1)


def molecule(
    atom: str | os.PathLike[str],
    basis: str,
    *,
    charge: int = 0,
    spin: int = 0,
    frozen: int = 0,
    orbitals: int | None = None,
) -> Hamiltonian:
    """Computes a molecule's Hamiltonian in Hartree-Fock orbitals with PySCF, or reads it from the cache under TMPDIR.

    Args:
        atom: A geometry in Ångström, such as "H 0 0 0; H 0 0 0.74", or the path of an .xyz file.
        basis: A name that PySCF knows, such as "cc-pvdz". It brings its core potential, if it has one.
        charge: The total charge.
        spin: The total spin as 2S, in which `solve` will end. Above 0, the orbitals are those of ROHF.
        frozen: How many of the lowest orbitals stay doubly occupied.
        orbitals: How many after those are correlated. By default, all.

    Returns:
        The Hamiltonian of the correlated orbitals.

    Raises:
        BadInput: The geometry cannot be read, the basis is unknown, or the counts do not go together.
    """
    asked = {"basis": basis, "charge": charge, "spin": spin, "frozen": frozen, "orbitals": orbitals}
    table = parse_table(MoleculeTable, {key: np.array(value).tolist() for key, value in asked.items()}, "")
    atoms = read_geometry(atom, Path())
    return Molecule(atoms, basis, table.charge, table.spin or 0, table.frozen, table.orbitals).hamiltonian()


@dataclass(frozen=True)
class Molecule:
    """A geometry with its basis and active space. Making one raises BadInput if it is impossible, and runs no SCF."""

    atoms: tuple[Atom, ...]
    basis: str
    charge: int
    spin: int
    frozen: int
    orbitals: int | None

    def __post_init__(self) -> None:
        require_extra("pyscf", "pyscf")
        _ = self.filling

    @property
    def origin(self) -> str:
        """The text by which this molecule's Hamiltonian is known, whatever signs Hartree-Fock gives its orbitals."""
        return repr(self)

    @cached_property
    def filling(self) -> Filling:
        built = self._built
        if not 0 <= self.frozen <= min(built.nelec) or 2 * self.frozen == built.nelectron:
            raise BadInput(
                f"frozen = {self.frozen} does not go with {min(built.nelec)} doubly occupied orbitals; "
                "freeze no more than those, and leave an electron"
            )
        available = built.nao - self.frozen
        if self.orbitals is not None and self.orbitals > available:
            raise BadInput(
                f"orbitals = {self.orbitals}, but {self.basis} gives {available} that are not frozen; lower it"
            )
        electrons = built.nelectron - 2 * self.frozen
        orbitals = available if self.orbitals is None else self.orbitals
        return Filling.of(orbitals, electrons, self.spin, "check charge, spin, basis, frozen and orbitals")

    @cached_property
    def _built(self) -> Any:
        """PySCF's `Mole`."""
        from pyscf import gto
        from pyscf.data.elements import ELEMENTS

        atoms = []
        for symbol, position in self.atoms:
            element = ELEMENTS[int(symbol)] if symbol.isdecimal() and int(symbol) < len(ELEMENTS) else symbol
            if element not in ELEMENTS[1:]:  # the first is PySCF's ghost atom
                raise BadInput(f"atom: {symbol!r} is not a chemical element; write its symbol or atomic number")
            atoms.append((element, position))
        elements = sorted({symbol for symbol, _ in atoms})
        basis = {element: self._shells(element) for element in elements}
        cores = {element: core for element in elements if (core := self._core_potential(element))}
        for element in elements:
            if element not in cores and _share_of_1s(element, basis[element]) < _LEAST_1S:
                raise BadInput(
                    f"basis = {self.basis!r} lacks the core of {element}: it is made for a pseudopotential or a "
                    "relativistic Hamiltonian that is not applied here; name one such as 'def2-svp'"
                )
        in_cores = sum(cores[element][0] for element, _ in atoms if element in cores)
        electrons = sum(ELEMENTS.index(element) for element, _ in atoms) - in_cores - self.charge
        if electrons < 1 or not 0 <= self.spin <= electrons or (electrons - self.spin) % 2:
            raise BadInput(
                f"charge = {self.charge} leaves {electrons} electrons, which cannot have spin = {self.spin}; "
                "spin is 2S, the number of unpaired electrons"
            )
        # Symmetry-adapted orbitals make most integrals vanish, and the wavefunction more compact.
        group = "D2h" if len(atoms) == 1 else True
        return gto.M(atom=atoms, basis=basis, ecp=cores, charge=self.charge, spin=self.spin, symmetry=group, verbose=0)

    def _shells(self, element: str) -> Any:
        from pyscf import gto

        unknown = BadInput(f"basis = {self.basis!r} is not known to PySCF for {element}; name one such as 'cc-pvdz'")
        if not re.fullmatch(r"[\w+*(),@ -]{1,60}", self.basis):  # PySCF would take other text as a file, or evaluate it
            raise unknown
        try:
            with warnings.catch_warnings(action="ignore"):  # its advice to install another package
                return gto.format_basis({element: self.basis})[element]
        except (RuntimeError, LookupError, ValueError, OSError, AssertionError):
            raise unknown from None

    def _core_potential(self, element: str) -> Any:
        """A basis such as def2-SVP leaves out a heavy atom's core, and is wrong without its potential."""
        from pyscf import gto

        try:
            with warnings.catch_warnings(action="ignore"):
                return gto.basis.load_ecp(re.sub(r"(?i)^unc-?|@.*", "", self.basis), element)
        except (RuntimeError, LookupError, OSError, TypeError):
            return None

    def hamiltonian(self) -> Hamiltonian:
        """The integrals. They are computed once on each machine, and then read from the cache."""
        import pyscf

        name = hashlib.sha256(f"{self!r} {pyscf.__version__}".encode()).hexdigest()
        path = cache_folder("integrals") / f"{name}.npz"
        try:
            integrals = Hamiltonian.from_bytes(path.read_bytes())
        except (OSError, EOFError, ValueError, LookupError, zipfile.BadZipFile):  # it is missing or damaged
            data = self._computed().to_bytes()
            write_cache_file(path, data)
            integrals = Hamiltonian.from_bytes(data)
        return replace(integrals, origin=self.origin, spin=self.spin)

    def _computed(self) -> Hamiltonian:
        from pyscf import ao2mo, mcscf, scf

        field = scf.RHF(self._built)
        field.chkfile = None
        field.run()
        if not field.converged:
            field = field.newton().run(field.make_rdm1())
        filling = self.filling
        if field.mo_coeff.shape[1] < self.frozen + filling.orbitals:
            raise BadInput(
                f"{self.basis} is linearly dependent here; set orbitals = {field.mo_coeff.shape[1] - self.frozen}"
            )
        active = mcscf.casci.CASCI(field, filling.orbitals, (filling.alpha, filling.beta), ncore=self.frozen)
        one_body, core = active.get_h1eff()
        pairs = math.comb(filling.orbitals + 1, 2)
        two_body = np.reshape(ao2mo.restore(4, active.get_h2eff(), filling.orbitals), (pairs, pairs))
        return Hamiltonian(filling, float(core), (one_body + one_body.T) / 2, (two_body + two_body.T) / 2)


def _share_of_1s(element: str, shells: Any) -> float:
    """The energy of one electron on the bare nucleus in this basis, over the exact one."""
    from pyscf import gto, scf

    atom = gto.M(atom=[(element, (0, 0, 0))], basis={element: shells}, spin=None, verbose=0)
    orthonormal = scf.addons.canonical_orth_(atom.intor("int1e_ovlp"))
    energies = np.linalg.eigvalsh(orthonormal.T @ scf.hf.get_hcore(atom) @ orthonormal)
    return float(-2 * energies[0] / atom.atom_charge(0) ** 2)
