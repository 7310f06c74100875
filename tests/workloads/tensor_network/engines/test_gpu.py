import itertools
from types import SimpleNamespace

import numpy as np
import pytest

from runners.launch.launcher import Launcher
from runners.rank import single_rank
from tests.workloads.processes import in_new_process
from tests.workloads.tensor_network.cases import (
    SHAPES,
    assert_plan_gives,
    assert_product_as_specified,
    numpy_value,
    random_network,
    random_plan,
    scrambled_product,
)
from tests.workloads.tensor_network.execution.test_underflow import check_uneven_networks
from workloads.errors import BadInput
from workloads.tensor_network.engines.choice import make_engine
from workloads.tensor_network.engines.interface import Call
from workloads.tensor_network.settings import Settings

pytest.importorskip("triton")

DTYPES = ("float32", "float64", "complex64", "complex128")
TARGETS = {"sm_90": ("cuda", 90, 32), "gfx942": ("hip", "gfx942", 64), "gfx950": ("hip", "gfx950", 64)}
SHARED_BYTES = {"sm_90": 227 * 1024, "gfx942": 64 * 1024, "gfx950": 160 * 1024}


def engine_for(torch_device, **tiles):
    from workloads.tensor_network.engines.gpu.engine import GpuEngine

    def make(elements, tensors, dtype):
        settings = Settings(precision="single" if dtype in ("float32", "complex64") else "double", **tiles)
        return GpuEngine(elements, tensors, dtype, settings, torch_device)

    return make


def interpreted(rank, plan):
    dtype = np.dtype(f"{'c' if plan.is_complex else 'f'}{plan.settings.element_bytes(plan.is_complex)}")
    return engine_for("cpu")(plan.arena_elements, len(plan.tree.legs) + 2, dtype)


def test_a_gpu_that_torch_cannot_use_is_refused(monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    with pytest.raises(BadInput, match="CUDA or ROCm build"):
        make_engine(SimpleNamespace(device=SimpleNamespace(kind="gpu"), torch_device="cuda:0"), 1, 1, False, Settings())


def interpret_products(dtypes):
    for seed, (dtype, name) in enumerate(itertools.product(dtypes, SHAPES)):
        assert_product_as_specified(engine_for("cpu", gpu_tile_m=32, gpu_tile_n=16), SHAPES[name], dtype, seed)
    # As a step with more than 2³¹ elements would run.
    from workloads.tensor_network.engines.gpu import engine as gpu

    gpu.MOST_PROGRAMS, gpu.LONGEST_32_BIT_GROUP = 3, 0
    for name in ("batched", "long batch"):
        assert_product_as_specified(engine_for("cpu"), SHAPES[name], dtypes[0])


def interpret_networks(rank, seeds):
    for seed in seeds:
        network = random_network(seed, tensors=4, indices=7, sizes=(2, 2, 3))
        settings = Settings(rank.size, precision=Settings.allowed["precision"].values[seed // 2 % 2], overlap_chunks=2)
        assert_plan_gives(numpy_value(network), *random_plan(network, seed, settings, rank.size), rank, interpreted)


def interpret_everything(dtypes, seeds):
    interpret_products(dtypes)
    interpret_networks(single_rank("cpu"), seeds)
    assert (True, False) in check_uneven_networks(single_rank("cpu"), range(2 * len(seeds)), interpreted)


def compile_for(targets, cases):
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.runtime.jit import mangle_type

    for target, (shape, dtype, tiles) in itertools.product(targets, cases):
        product = scrambled_product(shape, np.random.default_rng(0))[0]
        engine = engine_for("cpu", **tiles)(1, 3, np.dtype(dtype))
        for launch in engine.launches(Call(product, (0, 1, 2), np.zeros((1, 4), np.int64))):
            values = launch.arguments
            assert values.keys() == set(launch.kernel.arg_names)
            constants = {name: value for name, value in values.items() if name.isupper()}
            kinds = {
                p.name: "constexpr" if p.is_constexpr else p.annotation_type or mangle_type(values[p.name])
                for p in launch.kernel.params
            }
            aligned = {(i,): [["tt.divisibility", 16]] for i, kind in enumerate(kinds.values()) if kind[0] == "*"}
            source = triton.compiler.ASTSource(launch.kernel, kinds, constants, aligned)
            built = triton.compile(source, target=GPUTarget(*TARGETS[target]), options={"num_warps": launch.warps})
            assert built.asm["cubin" if target == "sm_90" else "hsaco"]
            assert tiles or built.metadata.shared <= SHARED_BYTES[target]


def test_interpreted_kernels_match_the_specification():
    in_new_process(interpret_everything, ["complex64", "float64"], [0, 1, 3], TRITON_INTERPRET="1")


@pytest.mark.long
def test_interpreted_kernels_match_on_more_cases():
    in_new_process(interpret_everything, ["complex128", "float32"], list(range(4, 24)), TRITON_INTERPRET="1")


@pytest.mark.long
def test_interpreted_kernels_run_a_distributed_plan(monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    launcher = Launcher("local", "cpu")
    with launcher.team(launcher.take(3)) as team:
        team.run(interpret_networks, range(8))


def test_kernels_compile_for_nvidia_and_amd():
    cases = [(SHAPES["deep"], "complex128", {}), (SHAPES["gate"], "complex64", {}), (SHAPES["scalars"], "float32", {})]
    in_new_process(compile_for, list(TARGETS), cases, TRITON_INTERPRET="0")


@pytest.mark.long
@pytest.mark.parametrize("target", TARGETS)
def test_kernels_compile_with_other_settings(target):
    large, wide = ((), (2,) * 14, (2,) * 9, (2,) * 8), ((), (2,) * 31, (2,) * 3, (2,) * 3)
    cases = [(shape, dtype, {}) for shape in (large, wide, SHAPES["deep"], ((2,) * 31, (), (), ())) for dtype in DTYPES]
    cases.append((large, "complex64", {"gpu_tile_m": 128, "gpu_tile_n": 128, "gpu_tile_k": 16, "gpu_warps": 8}))
    if target == "sm_90":
        cases.append((large, "complex64", {"gpu_dot": "tf32x3"}))
    in_new_process(compile_for, [target], cases, TRITON_INTERPRET="0")


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", DTYPES)
def test_a_gpu_matches_the_specification(dtype):
    large = [((2,), (2,) * 11, (3, 2, 2, 2, 2, 2), (2,) * 7), ((), (2,), (3,), (2,) * 17)]
    for shape in [*SHAPES.values(), *large]:
        assert_product_as_specified(engine_for("cuda:0"), shape, dtype)


@pytest.mark.gpu
def test_a_gpu_contracts_random_networks():
    for seed in range(8):
        network = random_network(seed)
        assert_plan_gives(numpy_value(network), *random_plan(network, seed, Settings()), single_rank("gpu"))
    assert (True, False) in check_uneven_networks(single_rank("gpu"), range(20))


@pytest.mark.gpu
def test_offsets_pass_31_bits():
    from workloads.tensor_network.engines.interface import Axis, Product

    rows, start = 2**29, 64
    engine = engine_for("cuda:0")(start + 8 * rows, 3, np.dtype("float32"))
    engine.write(0, np.eye(4)[::-1].reshape(-1))
    a, c = (engine.view(start + 4 * rows * at, 4 * rows).view(rows, 4) for at in (0, 1))
    a.uniform_()
    m = (Axis(2**15, 2**16, 0, 2**16), Axis(2**14, 4, 0, 4))
    product = Product((), m, (Axis(4, 0, 1, 1),), (Axis(4, 1, 4, 0),))
    engine.compile([Call(product, (0, 1, 2), np.array([[start, 0, start + 4 * rows, 0]]))])()
    assert all(bool((c[:, column] == a[:, 3 - column]).all()) for column in range(4))
