"""`contract` against `numpy.einsum`, in values, shapes and types."""

import numpy as np
import pytest

from workloads.errors import BadInput
from workloads.tensor_network import library

TYPES = ["?", "i1", "u2", "i4", ">i4", "i8", "u8", "f2", "f4", "f8", "c8", "c16"]


def contract(*arguments, **options):
    return library.contract(*arguments, device="cpu", path_seconds=0, **options)


def assert_as_numpy(*arguments, **options):
    found, wanted = contract(*arguments, **options), np.einsum(*arguments)
    assert (type(found), found.shape, found.dtype) == (type(wanted), wanted.shape, wanted.dtype.newbyteorder("="))
    np.testing.assert_array_equal(found, wanted)


def random_call(seed):
    """In the interleaved form. The entries are so small and few that every type holds every sum exactly."""
    rng = np.random.default_rng(seed)
    sizes, types = rng.choice([0, 1, 2, 3], 4, p=[0.05, 0.15, 0.5, 0.3]), rng.choice(TYPES, rng.integers(1, 3))
    arguments, used = [], set()
    for _ in range(rng.integers(1, 4)):
        term, stretched = rng.choice(4, rng.integers(4)).tolist(), rng.integers(12)
        shape = [1 if index == stretched else sizes[index] for index in term]
        used.update(term)
        if seed % 3 == 0:
            term, shape = [..., *term], [*[1, 2][rng.integers(3) :], *shape]
        dtype = np.dtype(rng.choice(types))
        array = rng.integers(-1 if dtype.kind in "ifc" else 0, 2, shape) * (1j if dtype.kind == "c" else 1)
        arguments += [np.asarray(array).astype(dtype), term]
    if seed % 2:
        arguments.append([..., *rng.permutation(sorted(used))[: rng.integers(4)].tolist()])
    return arguments


def as_equation(arguments):
    def letters(term):
        return "".join("..." if index is ... else "bZaA"[index] for index in term)

    equation = ",".join(map(letters, arguments[1::2])) + (f"->{letters(arguments[-1])}" if len(arguments) % 2 else "")
    return equation, *arguments[:-1:2]


@pytest.mark.parametrize("seeds", [range(80), pytest.param(range(80, 3000), marks=pytest.mark.long)])
def test_any_call_gives_what_numpy_does(seeds):
    for seed in seeds:
        assert_as_numpy(*random_call(seed))
        assert_as_numpy(*as_equation(random_call(seed)))


@pytest.mark.parametrize("precision", ["single", "double"])
def test_integers_are_exact_beyond_the_digits_of_a_float(precision):
    rng = np.random.default_rng(0)
    a, b = rng.integers(-(2**27), 2**27, (2, 70, 70))
    assert_as_numpy("ab,bc->ac", a, b, precision=precision)
    assert_as_numpy("ab,bc->ac", a >> 12, b >> 12, precision=precision)
    assert_as_numpy("...a,...a->...", a[:1], b, precision=precision)
    assert_as_numpy("a->", np.array([2**62 + 1, -(2**62)]), precision=precision)
    assert_as_numpy("a,->a", np.array([2**64 - 1], np.uint64), True, precision=precision)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("a,a", np.full(2, 100, np.int8), np.ones(2, np.int8)), "overflow int8"),
        (("a,a", [2**32], [2**32]), "overflow int64"),
        (("a,a", [2**31], [2**32]), "overflow int64"),
        (("a", [2**70]), "of type object"),
        (("a", [[1], [2, 3]]), "array 0 cannot be converted"),
        (("aa", np.ones((1, 3))), "'a' has size 3"),
        (("ab,b", np.ones((2, 0)), np.ones(3)), "'b' has size 3"),
        ((np.ones(2), ["a"]), "interleaved form"),
        ((np.ones(2), np.ones(2)), "start with an equation"),
        ((np.ones(2),), "give an equation"),
    ],
)
def test_what_numpy_would_wrap_round_or_refuse_is_refused_by_name(arguments, message):
    with pytest.raises(BadInput, match=message):
        contract(*arguments)


@pytest.mark.skipif(np.finfo(np.longdouble).nmant == 52, reason="a long double is a double here")
def test_long_doubles_are_not_rounded_in_silence():
    with pytest.raises(BadInput, match="wider than double"):
        contract("a", np.ones(2, np.longdouble))


def test_a_result_beyond_its_type_warns():
    for entry, wanted in [(1e30, np.inf), (1e-30, 0)]:
        with pytest.warns(RuntimeWarning, match="cannot be represented in float32"):
            assert contract("a,a", *np.full((2, 1), entry, np.float32)) == wanted
