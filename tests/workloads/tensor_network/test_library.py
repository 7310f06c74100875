"""What `autotune.tensor_network` offers."""

import cotengra
import numpy as np
import pytest

from autotune import tensor_network as tn
from tests.workloads.tensor_network.cases import numpy_value, random_array
from workloads.errors import BadInput


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("ab,bc->ac", [(70, 80), (80, 90)]),
        ("cb,ba", [(2, 3), (3, 4)]),
        ("aa", [(3, 3)]),
        ("aab->ba", [(3, 3, 2)]),
        ("a,b,->ba", [(2,), (3,), ()]),
        ("za,zb,zc->zabc", [(70, 61), (70, 2), (70, 3)]),
        ("...ab, ...bc -> ...ac", [(5, 1, 2, 3), (4, 3, 2)]),
        ("a...,a...", [(2, 1), (2, 5)]),
        ("ab,ab->a", [(1, 3), (4, 3)]),
    ],
)
def test_an_equation_means_what_it_does_to_numpy(equation, shapes):
    rng = np.random.default_rng(0)
    arrays = [random_array(rng, shape, position == 1) for position, shape in enumerate(shapes)]
    found, wanted = tn.contract(equation, *arrays, device="cpu"), np.einsum(equation, *arrays)
    assert found.shape == wanted.shape
    np.testing.assert_allclose(found, wanted, atol=1e-12)


@pytest.mark.parametrize(
    ("equation", "arrays", "more", "message"),
    [
        ("ab,bc", [np.eye(2)], {}, "2 terms, and 1 arrays"),
        ("ab,bc", [np.eye(2), np.eye(3)], {}, "'b' has size 3 in array 1, and 2"),
        ("abc", [np.eye(2)], {}, "needs 3 axes"),
        ("ab->c", [np.eye(2)], {}, "'c' is in no tensor"),
        ("ab-a", [np.eye(2)], {}, "stray '-'"),
        ("a", [[1.0, np.nan]], {}, "finite numbers"),
        ("a", [[1.0]], {"precison": "single"}, "did you mean 'precision'"),
        ("a", [[1.0]], {"plan": "sliced"}, "did you mean 'slice'"),
        ("a", [[1.0]], {"devices": 4, "group_size": 3}, "does not divide"),
        ("a", [[1.0]], {"device_memory": "lots"}, "not an amount of memory"),
        ("a", [[1.0]], {"path_seconds": "1m"}, "finite number of seconds"),
        ("ab,bc", [np.eye(99)] * 2, {"device_memory": "1kB"}, "need 156,816 bytes"),
    ],
)
def test_bad_arguments_are_refused(equation, arrays, more, message):
    with pytest.raises(BadInput, match=message):
        tn.contract(equation, *arrays, device="cpu", **more)


def test_a_value_beyond_a_float_warns_or_keeps_its_exponent():
    arrays = [np.array([2.0**900])] * 2
    with pytest.warns(RuntimeWarning, match="with_exponent"):
        assert tn.contract("a,a", *arrays, device="cpu") == np.inf
    assert tn.contract("a,a", *arrays, device="cpu", with_exponent=True) == (0.5, 1801)


@pytest.fixture(scope="module")
def own():
    inputs, output, shapes, sizes = cotengra.utils.rand_equation(12, 3, n_out=2, d_min=2, d_max=6, seed=1)
    arrays = tuple(np.random.default_rng(0).normal(size=shape) for shape in shapes)
    tree = cotengra.array_contract_tree(inputs, output, sizes, optimize="greedy")
    return tn.Network(tuple(map(tuple, inputs)), tuple(output), arrays), tree.slice(target_slices=4, seed=0)


def test_a_users_tree_is_used_unchanged(own, tmp_path):
    network, tree = own
    tn.save_tree(tree, tmp_path / "tree.json")
    for given in (tree, tmp_path / "tree.json"):
        planned = tn.plan(network, tree=given, device="cpu").tree
        assert (planned.pairs, planned.slices) == (tuple(map(tuple, tree.get_ssa_path())), tree.nslices)
        assert planned.multiply_adds == tree.contraction_cost()
        np.testing.assert_allclose(tn.contract(network, tree=given, device="cpu"), numpy_value(network), atol=1e-8)
    assert tn.network(tmp_path / "tree.json").size_dict.keys() == set(map(str, tree.size_dict))


def test_a_tree_of_another_network_is_refused(own):
    with pytest.raises(BadInput, match="is for another network"):
        tn.contract("ab,bc", np.eye(2), np.eye(2), tree=own[1], device="cpu")


def test_a_projection_needs_no_such_machine(own):
    plan = tn.plan(own[0], machine=tn.H100, devices=16, device_memory="80GB")
    assert plan.groups * plan.group_size == 16 and "assumed" in str(plan)
    with pytest.raises(BadInput, match="needs its memory"):
        tn.plan(own[0], machine=tn.H100)


@pytest.mark.long
def test_several_devices_start_their_own_workers(own):
    found = tn.contract(own[0], device="cpu", devices=2, plan="distribute")
    np.testing.assert_allclose(found, numpy_value(own[0]), atol=1e-8)
