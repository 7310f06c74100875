"""The [problem] table: whose ground state, in how many determinants, and how much of the solve is timed."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from workloads.contract import fingerprint
from workloads.errors import BadInput
from workloads.sci.hamiltonian.determinants import parse_determinant
from workloads.sci.hamiltonian.integrals import Filling, Hamiltonian
from workloads.sci.inputs.fcidump import read_fcidump
from workloads.sci.inputs.geometry import read_geometry
from workloads.sci.inputs.molecules import Molecule, MoleculeTable
from workloads.support.sizes import parse_bytes
from workloads.support.user_input import Table

MAX_DETERMINANTS = 2**31 - 1  # a position in the selected space is 32 bits wide
MAX_STATES = 100


class SolveOptions(Table):
    """What a solve is asked for, by a study or by a call."""

    max_determinants: int = Field(4096, ge=1, le=MAX_DETERMINANTS)
    target_energy: float | None = None
    second_order: bool = False
    extrapolate: bool = False
    spin: int | None = Field(None, ge=0, le=1000)
    states: int = Field(1, ge=1, le=MAX_STATES)
    start: str | None = None
    orbital_basis: Literal["given", "natural"] = "given"
    checkpoint: str | None = None
    device_memory: Any = None

    @property
    def cap_bytes(self) -> int | None:
        return None if self.device_memory is None else parse_bytes(self.device_memory)

    def check(self, filling: Filling) -> None:
        """Raises BadInput if an option does not suit these electrons and orbitals, or this machine."""
        _ = self.cap_bytes
        filling = filling.with_spin(self.spin)
        if self.states > 1 and self.target_energy is not None:
            raise BadInput(f"target_energy is for one state, and states = {self.states}; remove one of them")
        if self.states > self.max_determinants:
            raise BadInput(
                f"states = {self.states} is more than max_determinants = {self.max_determinants}, and a space has "
                "no more states than determinants; raise max_determinants or lower states"
            )
        if self.states > filling.determinants:
            raise BadInput(
                f"states = {self.states}, and {filling.alpha} α and {filling.beta} β electrons in {filling.orbitals} "
                f"orbitals have only {filling.determinants} determinants; lower states"
            )
        if self.start is not None:
            parse_determinant(self.start, filling)
        if self.checkpoint is not None and not Path(self.checkpoint).parent.is_dir():
            raise BadInput(f"the folder of checkpoint = {self.checkpoint!r} does not exist; make it")


class ProblemTable(SolveOptions, MoleculeTable):
    """The keys of [problem]."""

    fcidump: str | None = None
    atom: str | None = None
    scope: Literal["solve", "round"] = "solve"
    scaling: Literal["strong", "weak"] = "strong"  # weak: max_determinants is per device

    def determinants(self, devices: int) -> int:
        """The size of the selected space on so many devices."""
        return min(MAX_DETERMINANTS, self.max_determinants * (devices if self.scaling == "weak" else 1))


def load_system(table: ProblemTable, folder: Path) -> Hamiltonian | Molecule:
    """A file is read whole. A molecule is checked, and its integrals are left for later."""
    if table.scope == "round":
        for key in ("target_energy", "checkpoint"):
            if getattr(table, key) is not None:
                raise BadInput(f'[problem] {key} applies to a whole solve; remove it, or use scope = "solve"')
        if table.states > 1:
            raise BadInput('[problem] states applies to a whole solve; remove it, or use scope = "solve"')
    if table.fcidump is not None and table.atom is None:
        for key in MoleculeTable.model_fields:
            if key in table.model_fields_set and key != "spin":
                raise BadInput(f"[problem] {key} applies to a geometry, and an FCIDUMP has its own; remove it")
        return read_fcidump(folder / Path(table.fcidump).expanduser())
    if table.atom is None or table.fcidump is not None:
        raise BadInput(f"[problem] needs exactly one of fcidump and atom, and has {'both' if table.atom else 'none'}")
    if table.basis is None:
        raise BadInput('[problem] atom needs a basis; add, for example, basis = "6-31g"')
    atoms = read_geometry(table.atom, folder)
    return Molecule(atoms, table.basis, table.charge, table.spin or 0, table.frozen, table.orbitals)


def system_hash(system: Hamiltonian | Molecule) -> str:
    """A hash of the molecule where there is one, and otherwise of the integrals."""
    if isinstance(system, Hamiltonian) and not system.origin:
        return system.fingerprint
    return fingerprint(system.origin)


def content(table: ProblemTable, system: Hamiltonian | Molecule) -> Mapping[str, Any]:
    """What makes two problems the same, wherever their files lie and however sizes are spelt."""
    stated = table.model_dump(exclude={"fcidump", "atom", "checkpoint", *MoleculeTable.model_fields})
    for key in ("orbital_basis", "states", "extrapolate"):  # a study that was stored without these stays the same study
        if stated[key] == ProblemTable.model_fields[key].default:
            del stated[key]
    if isinstance(system, Hamiltonian) and table.spin is not None:
        stated["spin"] = table.spin
    described = system.fingerprint if isinstance(system, Hamiltonian) else repr(system)
    return stated | {"device_memory": table.cap_bytes, "system": described}
