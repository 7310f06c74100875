"""Whole solves, against dense diagonalisation and published energies."""

import signal
import subprocess
import sys
import time
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.workloads.sci.cases import (
    CHEMICAL_ACCURACY,
    WIDE,
    all_determinants,
    exact_energy,
    fcidump_text,
    random_hamiltonian,
    reference_entries,
    solve_here,
)
from workloads.errors import BadInput
from workloads.sci.inputs.fcidump import read_fcidump
from workloads.sci.inputs.molecules import molecule
from workloads.sci.reference import SlaterCondon
from workloads.sci.solver.state import Checkpoint

SMALL, LARGER = random_hamiltonian(5, 2, 2), random_hamiltonian(8, 2, 1)


def occupied(solution):
    return [tuple(np.flatnonzero(row).tolist()) for row in solution.occupations]


@given(st.integers(1, 4), st.integers(1, 4), st.integers(0, 4), st.integers(0, 999))
def test_the_whole_space_gives_the_exact_energy(orbitals, alpha, beta, seed):
    hamiltonian = random_hamiltonian(orbitals, min(alpha, orbitals), min(beta, orbitals), seed)
    assert solve_here(hamiltonian, 1000).energy == pytest.approx(exact_energy(hamiltonian), abs=1e-8)


QUICK_WIDE = ("bits 63 and 64 of 84", "network")


@pytest.mark.parametrize(
    ("name", "selector"),
    [
        pytest.param(*case, marks=() if case == QUICK_WIDE else pytest.mark.long)
        for case in product(list(WIDE)[1:], ["network", "perturbative"])
    ],
)
def test_several_words_give_the_exact_energy(name, selector):
    orbitals, active = WIDE[name]
    hamiltonian = random_hamiltonian(orbitals, 2, 1, active=active)
    start = "".join({active[0]: "2", active[1]: "a"}.get(orbital, "0") for orbital in range(orbitals))
    solution = solve_here(hamiltonian, 1000, selector=selector, start=start, train_steps=2)
    assert solution.energy == pytest.approx(exact_energy(hamiltonian, active), abs=1e-8)


@pytest.mark.parametrize("selector", ["network", "perturbative"])
def test_a_part_of_the_space_gives_its_own_eigenpair_and_correction(selector):
    solution, rules = solve_here(SMALL, 20, selector=selector, second_order=True, train_steps=5), SlaterCondon(SMALL)
    space, vector = occupied(solution), solution.coefficients
    energies, vectors = np.linalg.eigh(rules.matrix(space))
    assert len(set(space)) == 20
    assert solution.energy == pytest.approx(energies[0], abs=1e-9)
    assert abs(vector @ vectors[:, 0]) == pytest.approx(1)
    terms = [
        (vector @ [rules.element(other, one) for one in space]) ** 2 / (solution.energy - rules.element(other, other))
        for other in set(all_determinants(SMALL.filling)) - set(space)
    ]
    assert solution.second_order == pytest.approx(sum(terms), abs=1e-7)


def test_a_start_fixes_the_sector_and_without_one_the_lowest_wins():
    oxygen = replace(molecule("O 0 0 0; O 0 0 1.2075", "sto-3g", frozen=2), spin=None)  # as from an FCIDUMP
    closed, lowest = solve_here(oxygen, start="2222 2200"), solve_here(oxygen)
    assert "22222200" in closed.sector
    assert (closed.spin_squared, lowest.spin_squared) == pytest.approx((0, 2), abs=1e-6)
    assert lowest.energy < closed.energy - 0.01


def test_a_solve_stops_at_its_target():
    whole = solve_here(LARGER, 224)
    early = solve_here(LARGER, 224, target_energy=whole.rounds[0].energy + 1e-4)
    assert len(early.rounds) == 1 < len(whole.rounds)


# The determinants that each molecule gets, and whether the case is quick.
MOLECULES = {
    "lih_sto3g": (16, False),
    "h2o_sto3g": (32, False),
    "o2_triplet_sto3g": (48, False),
    "n2_sto3g": (256, True),
    "n2_sto3g_stretched": (256, False),
    "c2_sto3g": (512, False),
    "h2o_631g": (6144, False),
    "h10_chain_sto3g": (10_240, False),
    "n2_631g_frozen2": (2**15, False),
}


def test_no_reference_molecule_is_left_out(reference_data):
    assert {entry["name"] for entry in reference_entries(reference_data, "molecules")} == set(MOLECULES)


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if quick else pytest.mark.long) for name, (_, quick) in MOLECULES.items()]
)
def test_the_network_reaches_chemical_accuracy(reference_data, name):
    (entry,) = (entry for entry in reference_entries(reference_data, "molecules") if entry["name"] == name)
    hamiltonian = molecule(entry["atom"], entry["basis"], spin=entry["spin"], frozen=entry["frozen"])
    size = MOLECULES[name][0]
    target = entry["e_fci"] + CHEMICAL_ACCURACY if size > 2**14 else None
    trained = solve_here(hamiltonian, size, selector="network", target_energy=target)
    assert -1e-8 < trained.energy - entry["e_fci"] < CHEMICAL_ACCURACY
    assert trained.spin_squared == pytest.approx(entry["spin"] / 2 * (entry["spin"] / 2 + 1), abs=0.01)


@pytest.mark.parametrize("selector", ["network", "perturbative"])
def test_an_interrupted_solve_resumes_to_the_same_answer(tmp_path, monkeypatch, selector):
    asked, write = {"selector": selector, "train_steps": 5, "growth": 1.2}, Checkpoint.write
    whole = solve_here(LARGER, 150, **asked)

    def write_and_stop(checkpoint, state):
        write(checkpoint, state)
        raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "write", write_and_stop)
    for _ in whole.rounds:
        with pytest.raises(KeyboardInterrupt):
            solve_here(LARGER, 150, checkpoint=tmp_path / "state", **asked)
    resumed = solve_here(LARGER, 150, checkpoint=tmp_path / "state", **asked)
    assert len(whole.rounds) > 3
    assert [one.energy for one in resumed.rounds] == pytest.approx([one.energy for one in whole.rounds], abs=1e-12)
    assert occupied(resumed) == occupied(whole)


@pytest.mark.long
def test_a_killed_process_leaves_a_checkpoint_that_resumes(tmp_path):
    (tmp_path / "FCIDUMP").write_text(fcidump_text(random_hamiltonian(9, 2, 2)))
    asked = {"selector": "perturbative", "device": "cpu", "growth": 1.1, "checkpoint": str(tmp_path / "state")}
    code = f"from autotune.sci import *; solve(read_fcidump('FCIDUMP'), 1000, **{asked})"
    with subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path) as process:
        while not (tmp_path / "state").exists() and process.poll() is None:
            time.sleep(0.002)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    hamiltonian = read_fcidump(tmp_path / "FCIDUMP")
    resumed, whole = solve_here(hamiltonian, 1000, **asked), solve_here(hamiltonian, 1000, growth=1.1)
    assert resumed.energy == pytest.approx(whole.energy, abs=1e-10)


def test_a_checkpoint_grows_further_and_serves_no_other_problem(tmp_path):
    path = tmp_path / "state"
    first, second = (solve_here(LARGER, size, checkpoint=path) for size in (40, 224))
    assert second.rounds[: len(first.rounds)] == first.rounds
    assert second.energy == pytest.approx(exact_energy(LARGER), abs=1e-8)
    with pytest.raises(BadInput, match="above max_determinants"):
        solve_here(LARGER, 40, checkpoint=path)
    rounded = replace(LARGER, two_body=LARGER.two_body * (1 + 1e-12))
    assert solve_here(rounded, 224, checkpoint=path).rounds == second.rounds
    with pytest.raises(BadInput, match="other integrals"):
        solve_here(replace(LARGER, two_body=LARGER.two_body * 1.001), 224, checkpoint=path)
    for damaged in (path.read_bytes()[:-100], b"", b"my notes"):
        path.write_bytes(damaged)
        with pytest.raises(BadInput, match="not a checkpoint"):
            solve_here(LARGER, 224, checkpoint=path)
        assert path.read_bytes() == damaged
