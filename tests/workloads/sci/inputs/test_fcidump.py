"""FCIDUMP files, as programs and people write them."""

import re

import numpy as np
import pytest

from tests.workloads.sci.cases import (
    CHEMICAL_ACCURACY,
    fcidump_text,
    random_hamiltonian,
    reference_entries,
    solve_here,
)
from workloads.errors import BadInput
from workloads.sci.inputs.fcidump import read_fcidump

SYSTEM = random_hamiltonian(3, 2, 1)
CLEAN = fcidump_text(SYSTEM)
BODY = CLEAN.split("&END\n")[1]


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "FCIDUMP").write_bytes(text.encode())
        return read_fcidump(tmp_path / "FCIDUMP")

    return read


DIALECTS = {
    "clean": CLEAN,
    "Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "lower case on one line": "&fci norb=3 nelec=3 ms2=1 &end\n" + BODY,
    "a slash and a repeat count": " &FCI NORB= 3,NELEC=3,\n MS2=1,ORBSYM=3*1,\n ISYM=1\n /\n" + BODY,
    "dollars": "$FCI NORB=3,NELEC=3,MS2=1\n$END\n" + BODY,
    "other keys": "&FCI NORB=3,NELEC=3,MS2=1,UHF=.FALSE.,PNTGRP=C2V,SYMLZ=0,0,0\n&END\n" + BODY,
    "labels that are no list of irreps": CLEAN.replace("MS2=1", "MS2=1,ORBSYM(1,1)=1,ORBSYM(1,2)=2,ORBSYM(1,3)=1"),
    "a title and comments": "water, 3 orbitals\n" + CLEAN.replace("&END", "! a/b\n&END") + "# the end\n",
    "tabs and blank lines": CLEAN.replace(" ", "\t").replace("\n", "\n\n"),
    "no last line end": CLEAN.rstrip(),
    "Fortran exponents": re.sub(r"(?m)^(-?\d\S*)", lambda value: f"{float(value[0]):.17E}".replace("E", "D"), CLEAN),
    "every line twice": CLEAN + BODY,
    "orbital energies": CLEAN + "-0.5 1 0 0 0\n",
}


@pytest.mark.parametrize("name", DIALECTS)
def test_every_dialect_gives_the_same_integrals(read, name):
    assert read(DIALECTS[name]).fingerprint == SYSTEM.fingerprint


FAULTS = {
    "no header": (BODY, "no header"),
    "empty": ("", "no header"),
    "no NORB": (CLEAN.replace("NORB=3,", ""), "no NORB"),
    "the spin by another name": (CLEAN.replace("NELEC=3,MS2=1", "NELEC=2,SPIN=2"), "SPIN and no MS2"),
    "a fraction": (CLEAN.replace("NELEC=3", "NELEC=3.5"), "NELEC = 3.5"),
    "an impossible spin": (CLEAN.replace("MS2=1", "MS2=2"), "3 electrons cannot have a spin"),
    "too many electrons": (CLEAN.replace("NELEC=3", "NELEC=7"), "do not fit in 3 orbitals"),
    "too many orbitals": (CLEAN.replace("NORB=3", "NORB=100000"), "from 1 to 128"),
    "a huge repeat count": (CLEAN.replace("MS2=1", "MS2=1,ORBSYM=999999999*1"), "repeat count"),
    "an index above NORB": (CLEAN.replace("NORB=3", "NORB=2"), r"line \d+ .*above NORB = 2"),
    "orbitals counted from 0": (CLEAN + "0.5 0 1 1 1\n", "count from 1"),
    "not a number": (CLEAN + "nan 1 1 1 1\n", "not finite"),
    "a decimal comma": (CLEAN.replace("1.25", "1,25"), r"line 30 \('1,25"),
    "a sixth column": (CLEAN.replace("1.25", "1.25 0.5"), "line 30"),
    "lines that disagree": (CLEAN + "9.0 1 2 0 0\n", "another value"),
    "complex orbitals without a flag": (CLEAN + f"{SYSTEM.two_body[1, 1] + 1e-3} 1 2 2 1\n", "another value"),
    "pairs that disagree": (CLEAN + f"{SYSTEM.two_body[2, 0] + 0.1} 1 1 2 2\n", "another value"),
    "unrestricted": (CLEAN.replace("MS2=1", "MS2=1,UHF=.TRUE."), "unrestricted"),
    "spin blocks": (CLEAN + "0.0 0 0 0 0\n", "unrestricted"),
    "complex": (CLEAN.replace("1.25", "(1.25,0.0)"), "complex"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_named(read, name):
    text, cause = FAULTS[name]
    with pytest.raises(BadInput, match=f"FCIDUMP: .*{cause}"):
        read(text)


def test_pyscfs_own_file_in_a_diffuse_basis_has_its_energy(tmp_path):
    from pyscf import ao2mo, fci, gto, scf
    from pyscf.tools import fcidump

    field = scf.RHF(gto.M(atom="; ".join(f"H 0 0 {0.7 * k}" for k in range(8)), basis="6-311++g", verbose=0)).run()
    orbitals = field.mo_coeff[:, [0, 1, *np.argsort(abs(field.mo_coeff).max(axis=0))[-3:]]]  # the worst conditioned
    one_body, two_body = (
        orbitals.T @ field.get_hcore() @ orbitals,
        ao2mo.full(field.mol.intor("int2e", aosym="s8"), orbitals),
    )
    fcidump.from_integrals(tmp_path / "FCIDUMP", one_body, two_body, 5, 4)
    exact, _ = fci.direct_spin1.kernel(one_body, (two_body + two_body.T) / 2, 5, 4)
    assert solve_here(read_fcidump(tmp_path / "FCIDUMP")).energy == pytest.approx(exact, abs=1e-8)


def test_the_two_orders_of_a_pair_of_pairs_are_averaged(read):
    expected = SYSTEM.two_body.copy()
    expected[[0, 2], [2, 0]] += 1e-4
    np.testing.assert_allclose(read(CLEAN + f"{SYSTEM.two_body[2, 0] + 2e-4} 1 1 2 2\n").two_body, expected, atol=1e-15)


def test_a_file_cut_anywhere_is_refused_as_truncated(read):
    for length in range(1, len(CLEAN) - 1, 3):
        with pytest.raises(BadInput, match="truncated"):
            read(CLEAN[:length])


def test_public_files_are_read_or_refused_for_the_listed_reason(reference_data):
    for entry in reference_entries(reference_data, "fcidump"):
        path = reference_data / "sci" / entry["file"]
        if "refuse" in entry:
            with pytest.raises(BadInput, match=rf"fcidump: .*{entry['refuse'].split()[0]}"):
                read_fcidump(path)
        else:
            assert read_fcidump(path).first_orbitals_energy == pytest.approx(entry["e_hf"], abs=1e-8), path


@pytest.mark.parametrize(
    ("selector", "lattice"),
    [
        ("perturbative", False),
        pytest.param("perturbative", True, marks=pytest.mark.long),
        pytest.param("network", False, marks=pytest.mark.long),
        pytest.param("network", True, marks=pytest.mark.long),
    ],
)
@pytest.mark.timeout(900)
def test_public_files_reach_their_ground_states(reference_data, selector, lattice):
    for entry in reference_entries(reference_data, "fcidump"):
        if "e_fci" in entry and ("hubbard" in entry["file"]) == lattice:
            size = 2**16 if lattice else 2048  # a lattice has no dominant determinant
            solution = solve_here(read_fcidump(reference_data / "sci" / entry["file"]), size, selector=selector)
            assert -1e-9 < solution.energy - entry["e_fci"] < CHEMICAL_ACCURACY, entry["file"]
            assert solution.spin_squared == pytest.approx(entry["s2"], abs=0.01), entry["file"]


def test_files_ordered_by_symmetry_start_no_higher_than_hartree_fock(reference_data):
    entries = [entry for entry in reference_entries(reference_data, "fcidump") if "e_scf" in entry]
    energies = [solve_here(read_fcidump(reference_data / "sci" / entry["file"]), 1).energy for entry in entries]
    assert len(entries) == 2
    np.testing.assert_array_less(energies, [entry["e_scf"] + 1e-8 for entry in entries])
