"""Geometries and their integrals."""

import pytest

from tests.workloads.sci.cases import WATER, solve_here
from workloads.errors import BadInput
from workloads.sci.inputs.fcidump import read_fcidump
from workloads.sci.inputs.geometry import read_geometry
from workloads.sci.inputs.molecules import Molecule, molecule

LINES = WATER.replace("; ", "\n")


@pytest.mark.parametrize(
    ("atom", "basis", "more"),
    [
        (WATER, "sto-3g", {}),
        (WATER, "6-31g", {"frozen": 2, "orbitals": 6}),
        (WATER, "sto-3g", {"charge": 1, "spin": 1, "frozen": 1}),
        ("O 0 0 0; O 0 0 1.2075", "sto-3g", {"spin": 2, "frozen": 2}),
        ("H 0 0 0", "cc-pvdz", {"spin": 1}),
    ],
)
def test_a_molecule_has_the_energies_of_pyscf(atom, basis, more):
    from pyscf import gto, mcscf, scf

    hamiltonian = molecule(atom, basis, **more)
    filling = hamiltonian.filling
    field = scf.RHF(gto.M(atom=atom, basis=basis, charge=more.get("charge", 0), spin=more.get("spin", 0), verbose=0))
    exact = mcscf.CASCI(field.run(), filling.orbitals, (filling.alpha, filling.beta)).run()
    assert hamiltonian.first_orbitals_energy == pytest.approx(field.e_tot, abs=1e-7)
    assert solve_here(hamiltonian, 10**4).energy == pytest.approx(exact.e_tot, abs=1e-6)


@pytest.mark.parametrize("basis", ["def2-svp", "unc-def2-svp", "def2-svp@3s3p1d"])
def test_a_basis_brings_its_core_potential(tmp_path, basis):
    assert Molecule(read_geometry("I 0 0 0", tmp_path), basis, 0, 1, 0, None).filling.electrons == 25


@pytest.mark.parametrize("kept", [0, 3, 200, -1])
def test_a_cut_cache_of_integrals_is_rebuilt(tmp_path, monkeypatch, kept):
    monkeypatch.setattr("workloads.sci.inputs.molecules.cache_folder", lambda name: tmp_path)
    energy = molecule("H 0 0 0; H 0 0 0.74", "sto-3g").first_orbitals_energy
    (cached,) = tmp_path.iterdir()
    whole = cached.read_bytes()
    cached.write_bytes(whole[:kept])
    assert molecule("H 0 0 0; H 0 0 0.74", "sto-3g").first_orbitals_energy == pytest.approx(energy, abs=1e-10)
    assert len(cached.read_bytes()) == len(whole)


def test_a_cache_that_cannot_be_written_costs_only_its_entry(tmp_path, monkeypatch):
    monkeypatch.setattr("workloads.sci.inputs.molecules.cache_folder", lambda name: tmp_path / "absent")
    assert molecule("H 0 0 0; H 0 0 0.74", "sto-3g").first_orbitals_energy == pytest.approx(-1.116759, abs=1e-6)


def test_whole_coordinates_may_come_with_charges(tmp_path):
    (tmp_path / "chain.xyz").write_text("3\n\nH 0 0 0 0.1\nH 1 0 0 -0.2\nH 2.0 0 0 0.1\n")
    assert read_geometry("chain.xyz", tmp_path) == (("H", (0, 0, 0)), ("H", (1, 0, 0)), ("H", (2, 0, 0)))


def test_a_trailer_and_a_diffuse_basis_have_their_right_energies(reference_data):
    hydrogen = molecule(reference_data / "faults/trailer.xyz", "sto-3g")
    assert solve_here(hydrogen).energy == pytest.approx(-1.13728383, abs=1e-8)
    diffuse = read_fcidump(reference_data / "faults/pyscf_diffuse.fcidump")
    assert solve_here(diffuse).energy == pytest.approx(-3.16452166, abs=1e-8)


def test_integrals_are_computed_once(monkeypatch):
    first = molecule(WATER, "sto-3g")
    monkeypatch.delattr(Molecule, "_computed")
    assert molecule(LINES.lower(), "sto-3g").fingerprint == first.fingerprint


@pytest.mark.parametrize(
    "text",
    [
        f"3\nwater\n{LINES}\n",
        f"\ufeff 3\r\n\r\n{LINES}\n\n".replace("\nH", "\r\nH"),
        f"3\n3\n{LINES.replace(' ', ', ')}",
        "3\nwith charges\n" + "".join(f"{line}\t0.1\n" for line in LINES.lower().splitlines()),
        LINES,
        f"3\ngdb 3\t799.5\n{LINES}\n1671.4\t3803.6\t3907.6\nO\tO\nInChI=1S/H2O/h1H2\n".replace("0.1173", "1.173*^-1"),
        f"3\n\n{LINES}\n\n# optimised\n$end\n",
        f"3\nwith its bonds and its cell\n{LINES}\n\n1 2 1.0 3 1.0\n2\n3\n10 0 0 0\n",
    ],
)
def test_every_form_of_an_xyz_file_gives_the_same_atoms(tmp_path, text):
    (tmp_path / "water.XYZ").write_bytes(text.encode())
    assert read_geometry("water.XYZ", tmp_path) == read_geometry(WATER, tmp_path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"4\n\n{LINES}", "announces 4 atoms"),
        (f"2\n\n{LINES}", "line 5 holds another"),
        (f"4\n\n{LINES}\n1671.4 3803.6 3907.6", "line 6 .* is not an element"),
        (f"3\n\n{LINES}\nunits bohr", "line 6 speaks of Bohr"),
        (f"3\n{LINES}", "lacks the comment line"),
        (f"3\n\n{LINES}\n" * 2, "more than one geometry"),
        (f"3\n\n{LINES.replace('.', ',')}", "line 3"),
        ("", "0 atoms"),
        (f"3\nwater, in Bohr\n{LINES}", "line 2 speaks of Bohr"),
        ("2\nfrom GAMESS\nO 8.0 0 0 0\nH 1.0 0 0 0.97", "may be a charge"),
        ("2\nfrom Gaussian\nO -1 0 0 0\nH 0 0 0 0.97", "or a flag"),
        ("1\n\n8 0 0 0\n1 0 0 0.97", "line 4 holds another"),
        ("O 0 0 0 0\nH 0 0 0.97 0", "line 1"),
    ],
)
def test_a_faulty_xyz_file_is_refused(tmp_path, text, cause):
    (tmp_path / "water.xyz").write_text(text)
    with pytest.raises(BadInput, match=cause):
        read_geometry("water.xyz", tmp_path)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"atom": "H 0 0 0; H 0 0 0.01"}, "overlap"),
        ({"atom": "Xx 0 0 0"}, "not a chemical element"),
        ({"atom": "H 0 0 0; H 0 0 1+1"}, "entry 2"),
        ({"atom": "H 0 0 0; H 0 0 nan"}, "entry 2"),
        ({"atom": WATER.replace(";", "")}, "entry 1"),
        ({"atom": "O 8.0 0 0 0; O 8.0 0 0 1.2"}, "entry 1"),
        ({"basis": "gth-dzvp"}, "lacks the core of O"),
        ({"basis": "ccecp-cc-pvdz"}, "lacks the core of O"),
        ({"atom": "missing.xyz"}, "does not exist"),
        ({"basis": "sto-99g"}, "not known"),
        ({"basis": "H S\n1 1"}, "not known"),
        ({"spin": 1}, "10 electrons, which cannot have spin = 1"),
        ({"charge": 10}, "leaves 0 electrons"),
        ({"charge": -6}, "do not fit"),
        ({"charge": 0.5}, "charge"),
        ({"frozen": 5}, "leave an electron"),
        ({"frozen": "1"}, "frozen"),
        ({"orbitals": 8}, "gives 7"),
    ],
)
def test_an_impossible_molecule_is_refused(changes, cause):
    with pytest.raises(BadInput, match=cause):
        molecule(**{"atom": WATER, "basis": "sto-3g", **changes})
