"""Entries that lie too far apart for one exponent, against exact rational arithmetic."""

from fractions import Fraction

import numpy as np
import pytest

from runners.rank import single_rank
from tests.workloads.tensor_network.cases import MACHINE, random_network, random_plan
from tests.workloads.tensor_network.test_adapter import loaded
from workloads.errors import BadInput
from workloads.tensor_network import library
from workloads.tensor_network.execution import fallback
from workloads.tensor_network.execution.executor import device_engine, execute
from workloads.tensor_network.job import Job
from workloads.tensor_network.network import checked, einsum
from workloads.tensor_network.paths.slicing import SlicedTrees
from workloads.tensor_network.scaling import Extended
from workloads.tensor_network.settings import Settings
from workloads.tensor_network.simplify import simplify

as_fractions = np.vectorize(Fraction, otypes=[object])


def uneven_network(seed, bits):
    """Returns a network of zeros and positive entries from 2^-bits to 2^bits, and its exact value.

    Odd seeds multiply one tensor by i, which makes the arithmetic complex.
    """
    rng, shapes = np.random.default_rng(seed), random_network(seed, tensors=5, indices=6, sizes=(2, 2, 3), rank=4)
    arrays = [
        np.ldexp(rng.uniform(1, 2, each.shape), rng.integers(-bits, bits, each.shape)) * (rng.random(each.shape) < 0.9)
        for each in shapes.arrays
    ]
    exact = einsum(shapes.output, *zip(shapes.inputs, map(as_fractions, arrays), strict=True))
    return checked(shapes.inputs, shapes.output, [arrays[0] * (1j if seed % 2 else 1), *arrays[1:]]), exact


def is_right(value, exact, precision):
    """Entry by entry, however small."""
    mantissas, exponents = np.broadcast_arrays(np.abs(value.mantissa), value.exponent)
    found = [
        Fraction(m) * Fraction(2) ** int(e) if m else 0 for m, e in zip(mantissas.flat, exponents.flat, strict=True)
    ]
    scale = 10 ** (5 if precision == "single" else 13)
    return all(abs(ours - right) * scale <= right for ours, right in zip(found, exact.flat, strict=True))


def check_uneven_networks(rank, seeds, engine=device_engine):
    """Checks that no wrong value goes unflagged, and that the fallback is right. Returns the (flagged, right) seen."""
    seen = set()
    for seed in seeds:
        precision = "single" if seed % 4 < 2 else "double"
        network, exact = uneven_network(seed, [4, 30, 100, 250, 1000][seed % 5])
        settings = Settings(rank.size, precision=precision, distribute_from_bytes=8)
        factored, plan = random_plan(network, seed, settings, rank.size)
        contracted = execute(rank, plan, factored, engine=engine)
        seen.add((contracted.may_have_underflowed, is_right(contracted.value, exact, precision)))
        assert (False, False) not in seen, seed
        assert seed % 5 or not contracted.may_have_underflowed, seed
        job = Job(factored, SlicedTrees([plan.tree], keep_order=True), MACHINE)
        assert is_right(fallback.trusted_value(rank, job, plan, contracted, 2**30), exact, precision), seed
    return seen


@pytest.mark.parametrize("seeds", [range(80), pytest.param(range(80, 3000), marks=pytest.mark.long)])
def test_no_underflow_goes_unnoticed(seeds):
    assert {(True, False), (False, True)} <= check_uneven_networks(single_rank("cpu"), seeds)


@pytest.mark.long
def test_no_underflow_goes_unnoticed_on_a_team(team):
    assert {(True, False), (False, True)} <= team.run(check_uneven_networks, range(100), ranks=3)[0]


@pytest.mark.parametrize("seed", range(15))
def test_simplifying_loses_no_entry(seed):
    network, exact = uneven_network(seed, 200 * (1 + seed % 5))
    job = Job.search(simplify(network), None, 0, MACHINE)
    rank, plan = single_rank("cpu"), job.plan(Settings(), 2**30)
    assert is_right(fallback.trusted_value(rank, job, plan, execute(rank, plan, job.network), 2**30), exact, "double")


@pytest.mark.parametrize("precision", ["single", "double"])
@pytest.mark.parametrize("size", [2, 5000])
@pytest.mark.parametrize("large", [1e25, 1e170, 1.7e308])
def test_entries_far_apart_all_count(precision, size, large):
    a, options = np.resize([1 / large, large], size), {"device": "cpu", "precision": precision}
    assert library.contract("a,a->", a, a[::-1], **options) == pytest.approx(size, rel=1e-6)
    np.testing.assert_allclose(library.contract("a,->a", a, 0.75, **options), a * 0.75, rtol=1e-6)
    summed_alone = library.contract("ba,a->", np.stack([a, a]), a[::-1] * 1j, **options)
    assert summed_alone == pytest.approx(2j * size, rel=1e-6)


def test_a_result_that_needs_several_exponents_is_refused_one():
    with pytest.raises(BadInput, match="cannot be represented with one exponent"):
        library.contract("a->a", [1e-170, 1e170], device="cpu", with_exponent=True)


def test_a_network_too_large_for_extended_range_is_refused(monkeypatch):
    monkeypatch.setattr(fallback, "MAX_EXTENDED_WORK", 100)
    with pytest.raises(BadInput, match="cannot be represented"):
        library.contract("a,a", [1e-170, 1e170], [1e170, 1e-170], device="cpu")


def test_harmless_underflow_costs_no_second_contraction(monkeypatch):
    monkeypatch.delattr(Extended, "__add__")
    a = np.resize([1e-280, 1.0], 5000)
    assert library.contract("a,a", a, a, device="cpu") == 2500


@pytest.mark.parametrize("precision", ["single", "double"])
def test_a_measurement_gives_the_right_value_and_says_what_it_took(tmp_path, precision):
    np.savez(tmp_path / "n.npz", [1e-170, 1e170], [1e170, 1e-170])
    (tmp_path / "n.json").write_text('{"inputs": ["a", "a"], "output": "", "size_dict": {"a": 2}}')
    sample = loaded({"file": "n.json", "arrays": "n.npz"}, folder=tmp_path)({"precision": precision})
    assert sample.metrics["value_real"] == pytest.approx(2) == sample.answer.values[0]
    assert "second contraction" in sample.warnings[0]
