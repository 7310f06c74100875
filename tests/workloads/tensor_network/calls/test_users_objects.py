"""torch's tensors, and the networks of quimb and cotengra."""

import math
from dataclasses import replace

import cotengra
import numpy as np
import pytest
import torch

from autotune import tensor_network as tn
from runners.rank import SingleRank, single_rank
from tests.workloads.processes import in_new_process
from tests.workloads.tensor_network.cases import numpy_value, random_network
from workloads.errors import BadInput
from workloads.tensor_network.torch_tensors import permuted_copy

CPU = {"device": "cpu", "path_seconds": 0}
TYPES = [torch.bool, torch.int32, torch.bfloat16, torch.float16, torch.float32, torch.float64, torch.complex64]


@pytest.mark.parametrize("dtype", TYPES)
def test_tensors_give_a_tensor_of_their_type(dtype):
    a = torch.tensor([[1, 0, 2], [3, 1, 0]])
    torch.testing.assert_close(tn.contract("ab,cb->ca", a.to(dtype), a.to(dtype), **CPU), (a @ a.T).to(dtype))


def test_tensors_count_by_their_values_and_mix_with_arrays():
    x = torch.tensor([1j, 2.0])
    torch.testing.assert_close(tn.contract("a,a", x.conj(), x, **CPU), torch.tensor(5 + 0j))
    assert tn.contract("a->", x.conj().imag, **CPU) == -1
    assert tn.contract("a,a", x, np.ones(2)[::-1], **CPU).dtype == torch.complex128
    assert tn.contract("a,a", x.real, torch.tensor([1, 2]), **CPU).dtype == torch.float32
    assert tn.contract(tn.Network((("a",),), ("a",), (x,), 2), **CPU).tolist() == [4j, 8]


@pytest.mark.parametrize(("entry", "wanted"), [(300.0, math.inf), (1e-4, 0.0)])
def test_a_result_beyond_half_precision_comes_with_a_warning(entry, wanted):
    x = torch.full([2], entry, dtype=torch.float16)
    with pytest.warns(RuntimeWarning, match="cannot be represented in torch.float16"):
        assert tn.contract("a,a", x, x, **CPU) == wanted


def test_gradients_are_refused_by_name():
    x = torch.ones(2, requires_grad=True)
    with pytest.raises(BadInput, match=r"array 1 has requires_grad set, and the contractor computes no gradients"):
        tn.contract("a,a", x.detach(), x, **CPU)
    with torch.no_grad():
        assert tn.contract("a,a", x, x, **CPU) == 2
        compiled = tn.compile("a,a", x, x, **CPU)
    with pytest.raises(BadInput, match="computes no gradients"):
        compiled(x, x)
    with torch.autograd.forward_ad.dual_level(), pytest.raises(BadInput, match="is a dual tensor"):
        tn.contract("a", torch.autograd.forward_ad.make_dual(torch.ones(2), torch.ones(2)), **CPU)


def test_a_permuted_copy_of_many_axes_is_the_permutation():
    order, tensor = np.random.default_rng(0).permutation(17).tolist(), torch.arange(2**17).reshape([2] * 17)
    assert torch.equal(permuted_copy(tensor, order), tensor.permute(order))


def check_tensors_stay_on(device, seeds):
    """Nothing but exponents may reach the host, until entries too far apart need it."""
    from workloads.tensor_network.engines.gpu.engine import GpuEngine

    def on_device(array, dtype=None):
        return torch.from_numpy(np.array(array)).to(device, dtype)

    def only_integers(tensor, **options):
        assert not (tensor.numel() and (tensor.is_floating_point() or tensor.is_complex()))
        return to_numpy(tensor, **options)

    to_numpy, eye = torch.Tensor.numpy, on_device(np.eye(2))
    for precision, dtype in [("double", torch.float64), ("single", torch.float32)]:  # runs the first-use checks
        assert tn.contract("ab,ab", eye.to(dtype), eye.to(dtype), precision=precision) == 2
    for seed in seeds:
        network, precision = random_network(seed, 1 + seed % 4, 6, (2, 2, 3), 3), ("double", "single")[seed // 2 % 2]
        tensors = [on_device(array) for array in network.arrays]
        if seed % 3 == 0:
            tensors = [each.to(torch.complex64 if each.is_complex() else torch.float32) for each in tensors]
        inputs, output = network.inputs, network.output
        tree = cotengra.array_contract_tree(inputs, output, network.size_dict, optimize="greedy")
        for index in tree.output[:1] + tree.inputs[0][:1] if len(inputs) > 1 else ():
            tree = tree if index in tree.sliced_inds else tree.remove_ind(index)
        with torch.inference_mode():
            options = {"tree": tree} if len(inputs) > 1 else {}
            compiled = tn.compile(replace(network, arrays=tensors), precision=precision, gpu_graphs=True, **options)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(torch.Tensor, "numpy", only_integers)
            patch.delattr(GpuEngine, "write")
            found, (mantissa, exponent) = compiled(*tensors), compiled(-tensors[0], *tensors[1:], with_exponent=True)
        assert (found.device, found.itemsize) == (eye.device, max(each.itemsize for each in tensors))
        wanted = numpy_value(network)
        for value in (found, -mantissa * 2.0**exponent):
            np.testing.assert_allclose(value.cpu(), wanted, atol=1e-5 * abs(wanted).max())
        assert 0.5 <= mantissa.abs().max() < 1
    long = np.random.default_rng(0).normal(size=(2, 2500)) * [[1e200], [1e-190]]
    assert float(tn.contract("a,a", *on_device(long), precision="single")) == pytest.approx(long[0] @ long[1], 1e-4)
    assert tn.contract("a,a", *long) == pytest.approx(long[0] @ long[1])
    uneven = tn.contract("a,a", on_device([1e-170, 1e170]), on_device([1e170, 1e-170]))
    assert uneven.device == eye.device and float(uneven) == pytest.approx(2)
    with pytest.raises(BadInput, match="array 1, of type float64, holds something other than finite"):
        tn.contract("a,a", on_device([1.0, 2.0]), on_device([1.0, math.nan]))
    with pytest.warns(RuntimeWarning, match="cannot be represented in torch.float32"):
        assert tn.contract("a,a", *on_device([[1e30], [1e30]], torch.float32)) == math.inf


def interpret_tensors(seeds):
    class Interpreted(SingleRank):
        torch_device = "cpu"

    rank = Interpreted(replace(single_rank("cpu").device, kind="gpu"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("workloads.support.library_calls.single_rank", lambda _: rank)
        patch.setattr("workloads.tensor_network.calls.operands.is_gpu", lambda _: True)
        patch.setattr("workloads.tensor_network.calls.request._calibrated_alone", lambda _: tn.H100)
        patch.setattr("workloads.tensor_network.calls.runner.check_gpu", lambda *_: None)
        patch.setattr("torch.cuda.is_available", lambda: True)
        patch.setattr("torch.cuda.mem_get_info", lambda *_: (2**31, 2**31))
        check_tensors_stay_on("cpu", seeds)


@pytest.mark.long
def test_tensors_stay_on_an_interpreted_gpu():
    pytest.importorskip("triton")
    in_new_process(interpret_tensors, list(range(3, 15)), TRITON_INTERPRET="1")


@pytest.mark.gpu
def test_tensors_stay_on_each_gpu():
    for index in range(min(torch.cuda.device_count(), 2)):
        for precision in ("single", "double"):
            tn.contract("a,a", [1j], [1j], precision=precision)
        check_tensors_stay_on(f"cuda:{index}", range(12))


@pytest.mark.long
@pytest.mark.parametrize(("source", "target"), [("float64", "float32"), ("complex64",) * 2, ("complex128",) * 2])
def test_the_loading_kernels_compile_for_every_target(source, target):
    pytest.importorskip("triton")
    from benchmarks import machine_code
    from workloads.tensor_network.engines.gpu.loading import Loader

    joined, arena = (torch.zeros(8, dtype=getattr(torch, name)) for name in (source, target))
    for launch in Loader(arena, [3, 5]).launches(joined):
        for each in machine_code.TARGETS.values():
            assert machine_code.compile_launch(launch.kernel, launch.arguments, launch.options, each).spill_bytes == 0


def test_a_cotengra_tree_is_a_network_with_its_path():
    generated = cotengra.utils.rand_equation(8, 3, n_out=2, seed=0)
    arrays = cotengra.utils.make_arrays_from_inputs(generated.inputs, generated.size_dict, seed=0)
    tree = cotengra.array_contract_tree(generated.inputs, generated.output, generated.size_dict, optimize="greedy")
    tree = tree.slice(target_slices=2, seed=0)
    for source in (tree, generated):
        np.testing.assert_allclose(tn.contract(source, *arrays, **CPU), tree.contract(arrays))
    with tn.compile(tree, **CPU) as compiled:
        assert compiled.plan.multiply_adds == tn.plan(tree, **CPU).multiply_adds <= tree.contraction_cost()
        assert compiled.plan.tree.slices == tree.nslices
        np.testing.assert_allclose(compiled(*arrays), tree.contract(arrays))
        with pytest.raises(BadInput, match="takes 8 arrays, and 0 were given"):
            compiled()


@pytest.mark.long  # importing quimb compiles its kernels
def test_a_quimb_network_keeps_its_exponent_and_its_open_indices():
    qtn = pytest.importorskip("quimb.tensor")
    first, second = (qtn.MPS_rand_state(4, 3, dtype=complex, seed=seed) for seed in (0, 1))
    first.exponent, second.exponent = 2.5, -30.25
    wanted = [each.contract(optimize="greedy").data for each in (first, second)]
    assert np.linalg.norm(wanted[0]) == pytest.approx(10**2.5)
    np.testing.assert_allclose(tn.contract(first, **CPU), wanted[0])
    np.testing.assert_allclose(tn.contract(first, output=["k3", "k2", "k1", "k0"], **CPU), wanted[0].T)
    with tn.compile(first, **CPU) as compiled:
        np.testing.assert_allclose(compiled(second), wanted[1])
    square = qtn.Tensor(np.arange(4.0).reshape(2, 2), "ab")
    with tn.compile(square, **CPU) as compiled:
        np.testing.assert_array_equal(compiled(square.reindex({"a": "c"})), square.data)
        with pytest.raises(BadInput, match="axes in another order"):
            compiled(square.transpose(*"ba"))
    first.exponent = 1000.0
    mantissa, exponent = tn.contract(first, with_exponent=True, **CPU)
    assert math.log10(np.linalg.norm(mantissa)) + exponent * math.log10(2) == pytest.approx(1000)
    hyper = qtn.TensorNetwork([qtn.Tensor(torch.ones(2, 3), ("h", name)) for name in "abc"])
    assert tn.contract(hyper, output=["h"], **CPU).tolist() == [27, 27]
    with pytest.raises(BadInput, match="name them with output="):
        tn.contract(hyper, **CPU)
