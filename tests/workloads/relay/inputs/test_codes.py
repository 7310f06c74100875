"""Bivariate bicycle codes by their polynomials, against published parameters."""

import pytest

from workloads.errors import BadInput
from workloads.relay.inputs.polynomials import parse_polynomial
from workloads.relay.problem import ProblemTable, load_problem, read_problem
from workloads.support.user_input import parse_table

GROSS = {"code": "bicycle", "torus": (12, 6), "a": "x^3 + y + y^2", "b": "y^3 + x + x^2", "rounds": 2}


def generated(**table):
    return load_problem(parse_table(ProblemTable, {"noise": 0.003} | table, "[problem]"), None)


@pytest.mark.parametrize(
    "text",
    [
        "1 + x^3 + x*y^4",
        "1+x**3+x*y**4",
        " I + X^3 + X Y^4 ",
        "1 + x³ + xy⁴",
        "1 + x³ + x·y⁻²",
        r"$1 + x^{3} + x \cdot y^{-2}$",
        "x^0 + x^(15) + y^−2 x",
        "1 + x3 + xy4",
        "1\u00a0+ x ^ 3 +\nx y^2 y^2",
    ],
)
def test_a_polynomial_is_read_as_people_write_it(text):
    assert parse_polynomial(text, (12, 6), "a") == ((0, 0), (3, 0), (1, 4))


@pytest.mark.parametrize("text", ["", "x +", "x - 1", "x−1", "x^", "x^1 2", "x^2.5", "2x", "x*2", "x^{2", "z", "x, y"])
def test_what_is_no_polynomial_is_refused(text):
    with pytest.raises(BadInput, match="has the term"):
        parse_polynomial(text, (12, 6), "a")


def test_the_gross_codes_polynomials_give_its_circuit():
    assert generated(**GROSS).source == generated(code="gross", rounds=2).source


@pytest.mark.parametrize("basis", "xz")
@pytest.mark.parametrize(
    ("torus", "a", "b", "logical_qubits"),
    [
        ([15, 3], "x^9 + y + y^2", "1 + x^2 + x^7", 8),  # Bravyi et al.'s [[90, 8, 10]]
        ([3, 3], "1 + x", "1 + y", 2),  # the toric code
        ([23, 1], "1 + x^5 + x^8 + x^12", "1 + x + x^5 + x^7", 2),  # Panteleev and Kalachev's [[46, 2, 9]]
        ([7, 1], "1 + x + x^3", "1 + x^2 + x^3 + x^4", 6),  # both are multiples of 1 + x + x³
    ],
)
def test_any_number_of_terms_gives_a_deterministic_memory(torus, a, b, logical_qubits, basis):
    problem = generated(code="bicycle", torus=torus, a=a, b=b, rounds=2, basis=basis, detectors="basis")
    assert not problem.warnings
    assert problem.model.num_observables == logical_qubits
    assert problem.model.num_detectors == 3 * torus[0] * torus[1]
    assert problem.model.checks.sum(axis=0).all()  # no fault flips an observable unseen


def test_the_z_memory_has_the_size_and_the_total_noise_of_ibms(reference_data):
    ours, theirs = generated(code="bb72", basis="z").model, read_problem(reference_data / "qec/bb72_Z_p003.stim").model
    assert (ours.checks.shape, ours.num_edges) == (theirs.checks.shape, theirs.num_edges)
    assert ours.priors.sum() == pytest.approx(theirs.priors.sum(), rel=1e-3)  # idle noise lies a little differently


def test_a_surface_code_takes_a_basis():
    named = generated(code="surface_code:rotated_memory_z", distance=3)
    assert generated(code="surface", distance=3, basis="Z").source == named.source


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"a": "x^3 + y + y^7"}, r"terms y and y\^7, which cancel"),
        ({"torus": [5, 5]}, "no logical qubit"),
        ({"torus": [1000, 1000]}, "limit is 10,000"),
        ({"torus": [12]}, "at least 2"),
        ({"torus": [12, 0]}, "greater than 0"),
        ({"b": None}, "needs torus, a and b"),
        ({"rounds": None}, "needs rounds"),
        ({"code": "gross"}, "takes no torus"),
        ({"code": "bicycles"}, "did you mean 'bicycle'"),
        ({"noise_scale": 2}, "set noise"),
    ],
)
def test_a_bad_code_says_what_to_change(change, message):
    with pytest.raises(BadInput, match=message):
        generated(**GROSS | change)
