"""FCISolver inside PySCF, beside PySCF's own solver."""

import functools
import io
import pickle
import warnings

import numpy as np
import pytest

import autotune
from tests.workloads.sci.cases import N2, WATER
from workloads.errors import BadInput

pytest.importorskip("pyscf")
from pyscf import ao2mo, fci, gto, lib, mcscf, mrpt, scf, solvent

O2, CH2 = "O 0 0 0; O 0 0 1.21", "C 0 0 0; H 0 0.99 0.42; H 0 -0.99 0.42"


@pytest.fixture(autouse=True)
def one_thread():
    with lib.with_omp_threads(1):
        yield


@functools.cache
def mean_field(atom, basis="sto-3g", **more):
    return scf.RHF(gto.M(atom=atom, basis=basis, verbose=0, **more)).run(conv_tol=1e-11)


def solver(mol=None, size=4096, **options):
    return autotune.sci.FCISolver(mol, size, **{"device": "cpu", **options})


def both(kind, field, orbitals, electrons, size=4096, **options):
    """Our calculation and PySCF's, which have not run."""
    ours, theirs = kind(field, orbitals, electrons), kind(field, orbitals, electrons)
    ours.fcisolver = solver(field.mol, size, **options)
    theirs.fcisolver.conv_tol = 1e-12
    return ours, theirs


def dense_energy(mc, vector):
    """What PySCF makes of one of our vectors, in the calculation's present orbitals."""
    one_body, core = mc.get_h1eff()
    return core + fci.direct_spin1.energy(one_body, mc.get_h2eff(), vector.dense(), mc.ncas, mc.nelecas)


@pytest.mark.parametrize("method", ["mc1step", pytest.param("mc2step", marks=pytest.mark.long)])
def test_casscf_and_its_nuclear_gradient_are_pyscfs_in_a_complete_space(method):
    ours, theirs = both(mcscf.CASSCF, mean_field(N2["atom"]), 6, 6)
    for mc in (ours, theirs):
        getattr(mc.set(conv_tol=1e-9), method)()
    assert ours.converged and ours.e_tot == pytest.approx(theirs.e_tot, abs=1e-8)
    np.testing.assert_allclose(ours.Gradients().kernel(), theirs.Gradients().kernel(), atol=2e-5)


def test_casscf_converges_in_an_incomplete_space_and_its_vector_has_that_energy(tmp_path):
    ours, theirs = both(mcscf.CASSCF, mean_field(WATER, "6-31g"), 8, 8, size=200)
    energies = []
    ours.set(
        natorb=True, chkfile=str(tmp_path / "chk"), chk_ci=True, callback=lambda now: energies.append(now["e_tot"])
    )
    ours.kernel()
    assert ours.converged and len(ours.ci.state.coefficients) == 200 and np.diff(energies).max() < 1e-6
    assert 1e-5 < ours.e_tot - theirs.casci(ours.mo_coeff)[0] < 2e-3
    assert dense_energy(ours, ours.ci) == pytest.approx(ours.e_tot, abs=1e-9)
    one = ours.fcisolver.make_rdm1(ours.ci, 8, 8)
    np.testing.assert_allclose(one, np.diag(one.diagonal()), atol=1e-9)

    resumed, _ = both(mcscf.CASSCF, ours._scf, 8, 8, size=200)
    resumed.update_from_chk(ours.chkfile)
    energy, _, vector = resumed.casci(resumed.mo_coeff)
    assert energy == pytest.approx(ours.e_tot, abs=1e-9) and len(resumed.fcisolver.solution.rounds) == 1
    assert np.array_equal(pickle.loads(pickle.dumps(vector)).dense(), vector.dense())


def test_every_answer_about_sparse_roots_in_natural_orbitals_is_that_of_their_dense_vectors():
    mc, _ = both(mcscf.CASCI, mean_field(CH2, spin=2), 6, (4, 2), size=60, nroots=2)
    mc.kernel()
    ours, peer, shape = mc.fcisolver, fci.direct_spin1.FCISolver(), (6, (4, 2))
    assert abs(mc.ci[0].state.rotation - np.eye(6)).max() > 1e-3
    dense = [vector.dense() for vector in mc.ci]
    np.testing.assert_allclose([dense_energy(mc, vector) for vector in mc.ci], mc.e_tot, atol=1e-9, rtol=0)
    one_body, core = mc.get_h1eff()
    assert core + ours.energy(one_body, mc.get_h2eff(), mc.ci[1], *shape) == pytest.approx(mc.e_tot[1], abs=1e-9)

    def flat(result):
        return np.concatenate([flat(each) for each in result]) if isinstance(result, tuple) else np.ravel(result)

    for name in ("make_rdm1", "make_rdm2", "make_rdm12", "make_rdm1s", "make_rdm12s", "spin_square"):
        expected = flat(getattr(peer, name)(dense[1], *shape))
        for vector in (mc.ci[1], dense[1]):
            np.testing.assert_allclose(flat(getattr(ours, name)(vector, *shape)), expected, atol=1e-10, err_msg=name)
    for name in ("trans_rdm1", "trans_rdm1s", "trans_rdm12"):
        found, expected = getattr(ours, name)(*mc.ci, *shape), getattr(peer, name)(*dense, *shape)
        np.testing.assert_allclose(flat(found), flat(expected), atol=1e-10, err_msg=name)
    assert ours.large_ci(mc.ci[1], *shape, 0.02) == [
        (pytest.approx(value), *strings) for value, *strings in peer.large_ci(dense[1], *shape, 0.02)
    ]


@pytest.mark.long
def test_large_coefficients_are_found_where_the_strings_are_too_many_to_try():
    mc, _ = both(mcscf.CASCI, mean_field(WATER, "6-31g"), 13, 10, size=100, spin=0)
    mc.natorb = mc.sorting_mo_energy = True
    mc.kernel()
    expected = fci.addons.large_ci(mc.ci.dense(), 13, (5, 5), 0.03)
    found = mc.fcisolver.large_ci(mc.ci, 13, 10, 0.03)
    assert len(expected) > 3
    assert {row[1:]: row[0] for row in found} == pytest.approx({row[1:]: row[0] for row in expected})


@pytest.mark.parametrize(("electrons", "ss"), [((4, 4), 0), ((4, 4), None), ((4, 4), 2), ((4, 4), 6), ((3, 5), 2)])
def test_fix_spin_gives_the_lowest_state_of_that_spin_in_pyscfs_projection(electrons, ss):
    mc, _ = both(mcscf.CASCI, mean_field(O2, spin=2), 6, electrons)
    mc.fix_spin_(ss=ss).kernel()
    one_body, core = mc.get_h1eff()
    energies, vectors = fci.direct_spin1.FCISolver().kernel(one_body, mc.get_h2eff(), 6, electrons, nroots=60)
    spins = np.array([fci.spin_square(vector, 6, electrons)[0] for vector in vectors])
    assert mc.e_tot == pytest.approx(core + energies[abs(spins - (ss or 0)) < 1e-6][0], abs=1e-8)
    assert fci.spin_square(mc.ci.dense(), 6, electrons)[0] == pytest.approx(ss or 0, abs=1e-7)
    assert dense_energy(mc, mc.ci) == pytest.approx(mc.e_tot, abs=1e-8)
    assert [np.trace(one) for one in mc.fcisolver.make_rdm1s(mc.ci, 6, electrons)] == pytest.approx(electrons)


def test_a_last_vector_of_another_spin_size_or_geometry_does_not_spoil_the_next_result():
    mc, _ = both(mcscf.CASCI, mean_field(N2["atom"]), 8, 10, size=40, spin=0)
    small = mc.kernel()[0]
    mc.fcisolver.max_determinants = 150
    assert mc.kernel()[0] < small - 1e-3
    scanner = mc.as_scanner()
    scanned = scanner("N 0 0 0; N 0 0 1.6")
    fresh, _ = both(mcscf.CASCI, scanner._scf, 8, 10, size=150, spin=0)  # the same choice of degenerate orbitals
    assert scanned <= fresh.kernel()[0] + 1e-8
    del fresh.fcisolver.options["spin"]
    fci.addons.fix_spin_(fresh.fcisolver, ss=2)
    fresh.kernel()
    assert fresh.fcisolver.spin_square(fresh.ci, 8, 10) == pytest.approx((2, 3), abs=2e-3)


def test_casscf_warns_once_of_another_spin_and_names_pyscfs_cure():
    mc, _ = both(mcscf.CASSCF, mean_field(CH2), 2, 2, start="ab")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        mc.kernel()
    assert mc.fcisolver.spin_square(mc.ci, 2, 2) == pytest.approx((2, 3))
    assert [each.category for each in caught] == [RuntimeWarning] and "fix_spin_" in str(caught[0].message)


def test_a_correction_is_computed_once_and_for_the_space_that_is_kept(monkeypatch):
    ours, theirs = both(mcscf.CASCI, mean_field(WATER, "6-31g"), 8, 8, size=30, spin=0)
    ours.kernel()
    asked, solve = [], ours.fcisolver._solve

    def spy(*arguments, **options):
        asked.append(options.get("second_order", False))
        return solve(*arguments, **options)

    monkeypatch.setattr(type(ours.fcisolver), "_solve", staticmethod(spy))
    ours.fcisolver.set(max_determinants=200).options.update(second_order=True)
    error, solution = ours.kernel()[0] - theirs.kernel()[0], ours.fcisolver.solution
    assert asked == [False, True] and dense_energy(ours, ours.ci) == pytest.approx(solution.energy, abs=1e-9)
    assert error > 1e-6 and solution.second_order == pytest.approx(-error, rel=0.2)


@pytest.mark.long
def test_gradients_along_a_curve_are_the_slopes_of_an_incomplete_spaces_energy():
    field = mean_field(N2["atom"], "6-31g", symmetry=True, symmetry_subgroup="D2h")
    mc, _ = both(mcscf.CASSCF, field, 8, 10, size=120)
    scanner, step = mc.fix_spin_(ss=0).set(conv_tol=1e-9).Gradients().as_scanner(), 1e-4
    for length in (1.1, 1.6):
        (first, force), (second, next_force) = (scanner(f"N 0 0 0; N 0 0 {length + more}") for more in (0, step))
        assert scanner.converged
        slope = (second - first) / step * lib.param.BOHR
        assert (force[1, 2] + next_force[1, 2]) / 2 == pytest.approx(slope, abs=1e-4)
        exact = mcscf.CASCI(scanner.base._scf, 8, 10).fix_spin_(ss=0).kernel(scanner.base.mo_coeff)[0]
        assert 1e-6 < second - exact < 5e-3


@pytest.mark.long
def test_a_state_average_converges_in_an_incomplete_space_and_resumes_from_its_chkfile(tmp_path):
    def average():
        pair = both(mcscf.CASSCF, mean_field(WATER, "6-31g"), 8, 8, size=300)
        return [mc.fix_spin_(ss=0).state_average_((0.5, 0.5)) for mc in pair]

    (ours, theirs), (resumed, _) = average(), average()
    ours.run(natorb=True, chkfile=str(tmp_path / "chk"), chk_ci=True)
    assert ours.converged and [dense_energy(ours, each) for each in ours.ci] == pytest.approx(ours.e_states, abs=1e-9)
    assert 1e-6 < ours.e_tot - theirs.casci(ours.mo_coeff)[0] < 5e-3
    resumed.update_from_chk(ours.chkfile)
    assert resumed.casci(resumed.mo_coeff, resumed.ci)[0] == pytest.approx(ours.e_tot, abs=1e-9)
    theirs.set(mo_coeff=ours.mo_coeff, ci=[each.dense() for each in ours.ci])
    np.testing.assert_allclose(ours.Gradients().kernel(), theirs.Gradients().kernel(), atol=1e-8)
    with pytest.raises(BadInput, match="needs a dense"):
        ours.Gradients().kernel(state=0)


@pytest.mark.parametrize("wfnsym", [None, "A2", "B1"])
@pytest.mark.parametrize("nroots", [1, 3])
def test_wfnsym_chooses_the_irrep(wfnsym, nroots):
    ours, theirs = both(mcscf.CASCI, mean_field(WATER, symmetry=True), 6, 8, spin=0)
    theirs.fix_spin_(ss=0, shift=1)
    for mc in (ours, theirs):
        mc.fcisolver.set(wfnsym=wfnsym, nroots=nroots)
    np.testing.assert_allclose(ours.kernel()[0], theirs.kernel()[0], atol=1e-7, rtol=0)


def test_an_irrep_of_a_subgroup_holds_the_states_of_all_the_finer_ones():
    field = mean_field(N2["atom"], symmetry=True, symmetry_subgroup="C2v")
    ours, _ = both(mcscf.CASCI, field, 6, 6, nroots=4)
    ours.kernel()
    one_body, core = ours.get_h1eff()
    energies, vectors = fci.direct_spin1.FCISolver().kernel(one_body, ours.get_h2eff(), 6, 6, nroots=60)
    orbsym = ours.fcisolver.orbsym
    weights = [
        np.linalg.norm(fci.addons.symmetrize_wfn(each, 6, 6, orbsym, 0).ravel() @ each.ravel()) for each in vectors
    ]
    symmetric = [energy for energy, weight in zip(energies, weights, strict=True) if weight > 0.7]
    np.testing.assert_allclose(ours.e_tot, core + np.array(symmetric[:4]), atol=1e-7, rtol=0)


def test_a_linear_molecules_state_has_the_angular_momentum_of_wfnsym_or_is_refused():
    ours, theirs = both(mcscf.CASCI, mean_field(O2, spin=2, symmetry=True), 6, (4, 4))
    for mc in (ours, theirs):
        mc.fix_spin_(ss=0).wfnsym = "E2gx"
    assert ours.kernel()[0] == pytest.approx(theirs.kernel()[0], abs=1e-7)
    ours.wfnsym = "A1g"
    with pytest.raises(BadInput, match=r"Λ = 0, and a state with Λ = 2\.0 .* symmetry_subgroup"):
        ours.kernel()


def mixed(mc):
    solvers = [mc.fcisolver.copy().set(spin=spin) for spin in (0, 2)]
    return mc.state_average_mix_([fci.addons.fix_spin_(each) for each in solvers], (0.5, 0.5))


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda mc: mc.fix_spin_(ss=0, shift=1).state_average_((0.5, 0.5)), id="average"),
        pytest.param(lambda mc: mc.state_specific_(1), id="specific", marks=pytest.mark.long),
        pytest.param(mixed, id="mixed", marks=pytest.mark.long),
        pytest.param(lambda mc: mc.density_fit(), id="density fitting", marks=pytest.mark.long),
    ],
)
def test_pyscfs_variants_of_casscf_agree_and_can_be_logged_and_analysed(change, tmp_path):
    ours, theirs = map(change, both(mcscf.CASSCF, mean_field("Li 0 0 0; H 0 0 1.6"), 2, 2))
    ours.set(natorb=True, verbose=4, stdout=io.StringIO(), chkfile=str(tmp_path / "chk"), chk_ci=True)
    assert ours.kernel()[0] == pytest.approx(theirs.kernel()[0], abs=1e-6) and ours.converged
    np.testing.assert_allclose(ours.analyze(), theirs.analyze(), atol=2e-3)
    assert "Largest CI components" in ours.stdout.getvalue()


@pytest.mark.long
def test_casci_in_a_solvent_is_pyscfs():
    ours, theirs = (solvent.ddCOSMO(mc) for mc in both(mcscf.CASCI, mean_field("Li 0 0 0; H 0 0 1.6"), 2, 2))
    for mc in (ours, theirs):
        mc.with_solvent.set(lebedev_order=7, lmax=2).grids.level = 0
    assert ours.kernel()[0] == pytest.approx(theirs.kernel()[0], abs=1e-7)


def test_orbitals_that_pyscf_has_sorted_are_refused_until_they_are_labelled_again():
    mc, _ = both(mcscf.CASCI, mean_field(WATER, symmetry=True), 6, 8)
    energy = mc.set(natorb=True, sorting_mo_energy=True).kernel()[0]
    with pytest.raises(BadInput, match="label them again"):
        mc.kernel()
    mc.fcisolver.orbsym, mc.mo_coeff = None, np.array(mc.mo_coeff)
    assert mc.kernel()[0] == pytest.approx(energy, abs=1e-8)


def test_integrals_may_be_packed_in_any_way():
    mc, _ = both(mcscf.CASCI, mean_field(WATER), 5, 6)
    one_body, two_body = mc.get_h1eff()[0], mc.get_h2eff()
    expected = fci.direct_spin1.kernel(one_body, two_body, 5, 5)[0]
    for packing, electrons in ((1, 5), (4, (3, 2)), (8, np.array([2, 3]))):
        ours = solver().run(one_body, ao2mo.restore(packing, two_body, 5), 5, electrons)
        assert (ours.e_tot, ours.solution.spin_squared) == pytest.approx((expected, 0.75), abs=1e-8)


def test_what_needs_a_dense_vector_is_refused_by_name_and_works_after_the_cure():
    ours, theirs = both(mcscf.CASCI, mean_field(WATER), 4, 4)
    ours.kernel()
    with pytest.raises(BadInput, match=r"NEVPT2 needs a dense .* mc\.ci\.dense\(\)"):
        mrpt.NEVPT(ours).kernel()
    with pytest.raises(BadInput, match="take its dense"):
        np.dot(ours.ci.ravel(), ours.ci.ravel())
    with pytest.raises(BadInput, match="take its dense"):
        mcscf.spin_square(ours)
    with pytest.raises(BadInput, match="newton"):
        both(mcscf.CASSCF, ours._scf, 4, 4)[0].newton().kernel()
    ours.fcisolver, ours.ci = fci.FCI(ours.mol), ours.ci.dense()
    assert mrpt.NEVPT(ours).kernel() == pytest.approx(mrpt.NEVPT(theirs.run()).kernel(), abs=1e-6)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda mc: mc.fix_spin_(ss=1), "no S"),
        (lambda mc: mc.fix_spin_(ss=0.75), "4 electrons cannot have a spin"),
        (lambda mc: mc.fix_spin_(ss=0).set(nelecas=(3, 1)), "3 α and 1 β electrons cannot"),
        (lambda mc: mc.fix_spin_(ss=0).fcisolver.options.update(spin=2), "give only one"),
        (lambda mc: mc.fcisolver.set(wfnsym="B3"), "no irrep of C2v"),
        (lambda mc: mc.fcisolver.set(orbsym=[0, 1, 2, 3]), "do not have the symmetries"),
        (lambda mc: mc.fcisolver.set(orbsym=[0, 0]), "2 irreps for 4 orbitals"),
        (lambda mc: mc.fcisolver.set(nroots=30), "nroots|states"),
        (lambda mc: mc.fcisolver.set(nroots=0), "nroots must be"),
        (lambda mc: solver().kernel(np.eye(2), np.zeros(6), 2, 0), "no electrons"),
        (lambda mc: mc.fcisolver.options.update(screning=0), "did you mean 'screening'"),
        (lambda mc: mc.fcisolver.options.update(start="2ab0", spin=0), "wfnsym .* start"),
        (lambda mc: solver(1000), "then max_determinants"),
        (lambda mc: solver(checkpoint="state"), "chk_ci"),
        (lambda mc: solver(wfnsym=0).kernel(np.eye(2), np.zeros(6), 2, 2), "symmetry = True"),
        (lambda mc: solver().kernel(np.ones((2, 2, 2)), np.zeros((3, 3, 3)), 2, 2), "unrestricted"),
        (lambda mc: solver().kernel(np.eye(2) * 1j, np.zeros(6), 2, 2), "complex"),
        (lambda mc: solver().kernel(np.tri(2), np.zeros(6), 2, 2), "not symmetric"),
        (lambda mc: solver().kernel(np.eye(2), np.eye(4).reshape(2, 2, 2, 2), 2, 2), "chemists' order"),
        (lambda mc: solver().kernel(np.eye(2), np.zeros(7), 2, 2), "packings"),
        (lambda mc: solver().kernel(np.eye(2), np.zeros(6), 2, 6), "do not fit"),
        (lambda mc: solver().set(orbsym=[0, 0], wfnsym=1).kernel(np.eye(2), np.zeros(6), 2, 2), "no determinant"),
    ],
)
def test_bad_input_is_named(spoil, cause):
    mc, _ = both(mcscf.CASCI, mean_field(WATER, symmetry=True), 4, 4)
    with pytest.raises(BadInput, match=cause):
        spoil(mc)
        mc.kernel()
