"""Energies extrapolated to full CI, and their uncertainties."""

import re
from dataclasses import replace

import numpy as np
import pytest

from runners.rank import single_rank
from tests.workloads.sci.cases import N2, WATER, exact_energy, fcidump_text, random_hamiltonian, solve_here
from tests.workloads.sci.solver.test_natural_orbitals import hubbard_ring
from workloads.contract import Effort, Inputs
from workloads.sci.adapter import SciWorkload
from workloads.sci.inputs.molecules import molecule
from workloads.sci.solver.extrapolation import fit_extrapolation

SIZES, CORRECTIONS = (800, 400, 200, 100), (-0.001, -0.002, -0.004, -0.008)
ESTIMATE = ("extrapolated_energy", "extrapolation_uncertainty")
N2_FULL_CI, HUBBARD_FULL_CI = -107.65282873, -4.6035263


def test_points_on_a_line_give_its_intercept_and_slope():
    line = fit_extrapolation(SIZES, tuple(-5 - 0.9 * one for one in CORRECTIONS), CORRECTIONS)
    assert (line.energy, line.slope) == pytest.approx((-5, -0.9), abs=1e-10)
    assert 0 < line.uncertainty < 0.0005


def test_the_uncertainty_covers_a_curve():
    line = fit_extrapolation(SIZES, tuple(-5 - one + 30 * one**2 for one in CORRECTIONS), CORRECTIONS)
    assert 5e-5 < abs(line.energy + 5) < line.uncertainty


@pytest.mark.parametrize("corrections", [(-0.001, -0.001, -0.0005, 0.3), (0.002, -0.002, -0.004, -0.008)])
def test_points_out_of_order_leave_the_second_order_energy_and_all_its_doubt(corrections):
    line = fit_extrapolation(SIZES, (-5, -4.999, -4.998, -4.997), corrections)
    assert line.energy == pytest.approx(-5 + corrections[0], abs=1e-12) and line.uncertainty >= abs(corrections[0])


@pytest.mark.parametrize("size", [1, 3, 16, 64, 256])
def test_the_uncertainty_covers_full_ci_however_small_the_space(size):
    solution = solve_here(molecule(N2["atom"], "sto-3g"), size, extrapolate=True)
    line = solution.extrapolation
    assert abs(line.energy - N2_FULL_CI) < line.uncertainty
    assert size < 256 or line.uncertainty < 3e-4
    assert (line.energies[0], line.second_orders[0]) == (solution.energy, solution.second_order)


def test_a_lattice_in_few_determinants_admits_its_error():
    ring = hubbard_ring(8, 4.0)
    line = solve_here(ring, 16, extrapolate=True).extrapolation
    assert 0.1 < abs(line.energy - HUBBARD_FULL_CI) < line.uncertainty


def test_a_small_correction_after_large_ones_is_not_trusted():
    """The points of H8 with 1.8 Å bonds in STO-3G, from full CI. They lie on a line that misses it by 20 mHa."""
    energies, corrections = (0.027009, 0.083261, 0.154466, 0.270596), (-0.0052, -0.058236, -0.090272, -0.185629)
    line = fit_extrapolation(SIZES, energies, corrections)
    assert 0.02 < line.energy < line.uncertainty


@pytest.mark.long
def test_a_plateau_of_stretched_bonds_is_not_taken_for_convergence():
    chain = molecule("; ".join(f"H 0 0 {2.4 * k:.1f}" for k in range(8)), "sto-3g")
    solution, exact = solve_here(chain, 1024, extrapolate=True), solve_here(chain, 4900).energy
    assert abs(solution.extrapolation.energy - exact) < solution.extrapolation.uncertainty


def test_a_complete_space_has_nothing_to_extrapolate():
    system = random_hamiltonian(5, 2, 2)
    line = solve_here(system, extrapolate=True).extrapolation
    assert abs(line.energy - exact_energy(system)) < line.uncertainty < 1e-6
    assert solve_here(system, second_order=True).extrapolation is None


def test_each_state_has_its_own_estimate():
    from pyscf import fci

    water = molecule(WATER, "6-31g", frozen=1, orbitals=7)
    solver = fci.direct_spin1.FCI().set(nroots=3, conv_tol=1e-10, pspace_size=1225)
    exact, _ = solver.kernel(water.one_body, water.two_body, 7, (4, 4), ecore=water.core)
    solution = solve_here(replace(water, spin=None), 300, states=3, extrapolate=True)
    errors = np.array([line.energy for line in solution.extrapolations]) - exact
    assert (abs(errors) < [line.uncertainty for line in solution.extrapolations]).all()
    assert (abs(errors) < (solution.energies - exact) / 2).all()


@pytest.mark.long
def test_two_devices_give_the_same_estimate():
    system = random_hamiltonian(7, 3, 3)
    one, two = (solve_here(system, 200, extrapolate=True, devices=count).extrapolation for count in (1, 2))
    assert one.determinants == two.determinants
    assert (one.energy, one.uncertainty) == pytest.approx((two.energy, two.uncertainty), abs=1e-6)


def test_a_study_reports_the_estimate_and_its_points(tmp_path):
    system, rank = random_hamiltonian(6, 3, 3), single_rank("cpu")
    (tmp_path / "FCIDUMP").write_text(fcidump_text(system))
    problem = {"fcidump": "FCIDUMP", "max_determinants": 200}
    workload = SciWorkload(problem | {"extrapolate": True}, tmp_path)
    workload.load(rank, workload.prepare(rank))
    sample = workload.measure(rank, {}, Inputs(0, "test"), Effort(stated=True))
    estimate, uncertainty = (sample.metrics[key] for key in ESTIMATE)
    assert abs(estimate - exact_energy(system)) < uncertainty
    *_, last, end = sample.details["extrapolation"]
    assert (last["energy"], last["second_order"]) == (sample.metrics["energy"], sample.metrics["second_order"])
    assert (end["second_order"], end["fitted_line"]) == (0, estimate)
    assert sample.details["state"][0]["extrapolation_uncertainty"] == uncertainty
    plain, spelt = (SciWorkload(problem | more, tmp_path).fingerprint for more in ({}, {"extrapolate": False}))
    assert plain == spelt != workload.fingerprint


@pytest.mark.long
def test_a_run_prints_the_estimate_and_its_report_opens_with_it(cli, tmp_path):
    problem = f'atom = "{N2["atom"]}"\nbasis = "sto-3g"\nextrapolate = true\ntarget_energy = -107.65122873'
    (tmp_path / "s.toml").write_text(f'workload = "sci"\n[problem]\n{problem}\n[parameters]\ngrowth = [2, 4]')
    printed = cli("run", "s.toml").out
    estimate, uncertainty = (re.search(rf"^ +{name} +(\S+) Ha", printed, re.MULTILINE)[1] for name in ESTIMATE)
    assert abs(float(estimate) - N2_FULL_CI) < float(uncertainty) < 1e-3
    assert "target_energy=-107.65122873" in printed
    text = " ".join(re.sub("<[^>]+>", " ", (tmp_path / "s.report.html").read_text()).split())
    assert f"{estimate} Ha extrapolated energy" in text and f"{uncertainty} Ha extrapolation uncertainty" in text
