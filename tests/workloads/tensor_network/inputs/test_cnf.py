"""Weighted model counts against exact enumeration, and the forms of weights and projections in files."""

import itertools
import math
import random
from fractions import Fraction

import pytest

from workloads.errors import BadInput
from workloads.tensor_network.adapter import TensorNetworkWorkload
from workloads.tensor_network.library import contract, network

CLAUSES = "1 2 0\n-2 3 0\n"


@pytest.fixture
def count(tmp_path):
    def of_text(text, name="f.cnf", **options):
        (tmp_path / name).write_bytes(text.encode())
        source = network(tmp_path / name)
        mantissa, exponent = contract(source, device="cpu", path_seconds=0, with_exponent=True, **options)
        return Fraction(float(mantissa)) * Fraction(2) ** exponent

    return of_text


def enumerated(clauses, weights):
    total = 0
    for model in itertools.product(*((variable, -variable) for variable in range(1, len(weights) // 2 + 1))):
        if all(set(clause) & set(model) for clause in clauses):
            total += math.prod(Fraction(weights[literal]) for literal in model)
    return total


def check_random_formulas(count, seeds):
    for seed in seeds:
        rng = random.Random(seed)
        variables, orders = rng.randint(3, 9), rng.choice([1, 15, 100, 300, 900])
        literals = [sign * variable for variable in range(1, variables + 1) for sign in (1, -1)]
        clauses = [rng.sample(literals, rng.choice([1, 2, 3, 3, 3, 3, 5])) for _ in range(2 * variables)]
        weights = {literal: f"{rng.randint(0, 40)}e{rng.randint(-orders, orders)}" for literal in literals}
        text = f"p cnf {variables} {len(clauses)}\n"
        text += "".join(f"c p weight {literal} {weight} 0\n" for literal, weight in weights.items())
        text += "".join(f"{' '.join(map(str, clause))} 0\n" for clause in clauses)
        wanted = enumerated(clauses, weights)
        for precision, digits in [("double", 12), ("single", 5)]:
            assert abs(count(text, precision=precision) - wanted) <= wanted / 10**digits, (seed, precision)


def test_counts_with_weights_of_any_size(count):
    check_random_formulas(count, range(20))


@pytest.mark.long
def test_many_more_counts(count):
    check_random_formulas(count, range(20, 1000))


@pytest.mark.parametrize("precision", ["single", "double"])
@pytest.mark.parametrize("spokes", [200, 1150])
def test_a_variable_that_frees_many_others(count, precision, spokes):
    clauses = [
        f"{1 if other % 2 else -1} {other} 0\n" for other in sorted(range(2, 2 * spokes + 2), key=lambda v: v % 2)
    ]
    assert count(f"p cnf {2 * spokes + 1} {2 * spokes}\n" + "".join(clauses), precision=precision) == 2 ** (spokes + 1)
    # The one model in which the hub is false is all that remains.
    star = "".join(f"1 {other} 0\n" for other in range(2, spokes + 2))
    assert (
        count(f"p cnf {spokes + 2} {spokes + 2}\n{star}-1 {spokes + 2} 0\n-1 -{spokes + 2} 0\n", precision=precision)
        == 2
    )


@pytest.mark.parametrize(
    ("text", "weights"),
    [
        ("c t wmc\np cnf 3 2\nc p weight 1 0.3 0\nc p weight -1 2 0\n", (0.3, 2, 1, 1, 1, 1)),
        ("c p weight -2 1/4 0\np cnf 3 2\nc  p\tweight 3 -2E0 0\nc p weight -3 .5 0\n", (1, 1, 0.75, 0.25, -2, 0.5)),
        ("p cnf 3 2\nc p weight 1 0.6\nc p weight -1 3\n", (0.6, 3, 1, 1, 1, 1)),
        ("p cnf 3 2\nw 1 0.3\nw\t2\t-1\nw 3 1\n", (0.3, 0.7, 1, 1, 1, 0)),
        ("p cnf 3 2\nw 1 0.3\nw -1 4\n", (0.3, 4, 1, 1, 1, 1)),
        ("p wcnf 3 2\nw 1 0.3 0\nw -3 1.5 0\n", (0.3, 1, 1, 1, 1, 1.5)),
        ("c weights 1 2 3 4 5 0.5\np cnf 3 2\n", (1, 2, 3, 4, 5, 0.5)),
        ("c t pwmc\np cnf 3 2\nc p show 1 2 0\nc p show 3 0\nc p weight 1 0.25 0\n", (0.25, 0.75, 1, 1, 1, 1)),
        ("c independent of weights\nc ind support unknown\nc weights are 1\np cnf 3 2\nc ind 1 2 3 0\n", (1,) * 6),
    ],
)
@pytest.mark.parametrize("line_end", ["\n", " \r\n"])
def test_each_form_of_weights(count, text, weights, line_end):
    wanted = enumerated([(1, 2), (-2, 3)], dict(zip((1, -1, 2, -2, 3, -3), weights, strict=True)))
    name = "f.wcnf" if "wcnf" in text else "f.cnf"
    assert float(count((text + CLAUSES).replace("\n", line_end), name)) == pytest.approx(float(wanted), rel=1e-12)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("p cnf 3 2\nc p show 1 3 0\n", "line 2: .*projection onto 2 of its 3"),
        ("c ind 1 0\nc ind 1 4 5 0\np cnf 3 2\n", "line 1: .*projection onto 1 of"),
        ("p pcnf 3 2 1\nvp 2 0\n", "line 2: .*projection"),
        ("p cnf 3 2\nc p show 0\n", "projection onto 0"),
        ("c t pmc\np cnf 3 2\n", "projection onto 0"),
        ("p wcnf 3 2 9\n", "MaxSAT"),
        ("p wcnf 3 2\n", "MaxSAT"),
        ("c t mc\np cnf 3 2\nc p weight 1 0.5 0\n", "unweighted"),
        ("p cnf 3 2\nc p weight 1 2 0\n", "line 2: literal 1 has a weight and -1 has none"),
        ("p cnf 3 2\nw 1 0.3 0\n", "line 2: literal 1 has a weight and -1 has none"),
        ("p cnf 3 2\nw 1 0.3\n", "variable 2 has no weights; add 'w 2 0.5'"),
        ("c weights 1 2\np cnf 3 2\n", "variable 2 has no weights"),
        ("p cnf 3 2\nc p weight 4 0.5 0\n", "line 2: a weight for 4"),
        ("p cnf 3 2\nc p weight 1 0.5 0\nc p weight 1 0.6 0\n", "line 3: literal 1 has another weight"),
        ("p cnf 3 2\nc p weight 1 0,5 0\n", "line 2: '0,5' is no weight"),
        ("p cnf 3 2\nc p weight 1 1/0 0\n", "is no weight"),
        ("p cnf 3 2\nc p weight 1 1e99999999 0\n", "is no weight"),
        ("p cnf 3 2\nc p weight 1 0.5 0.5 0\n", "one real weight"),
    ],
)
def test_what_cannot_be_counted_is_refused_by_name(count, text, message):
    with pytest.raises(BadInput, match=message):
        count(text + CLAUSES)


def test_a_file_that_ends_inside_a_weight_is_refused(count):
    with pytest.raises(BadInput, match=r"line 4: .*cut short"):
        count(f"p cnf 3 2\n{CLAUSES}c p weight 1 0.2")


def test_a_study_is_known_by_its_smallest_weights(tmp_path):
    fingerprints = set()
    for weight in ("1e-20", "3e-20"):
        (tmp_path / "f.cnf").write_text(f"p cnf 3 2\nc p weight 1 {weight} 0\n{CLAUSES}")
        fingerprints.add(TensorNetworkWorkload({"file": "f.cnf"}, tmp_path).fingerprint)
    assert len(fingerprints) == 2
