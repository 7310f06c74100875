import itertools
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from runners.launch.launcher import Launcher
from runners.rank import single_rank
from tests.workloads.processes import in_new_process
from tests.workloads.tensor_network.calls.test_users_objects import interpret_tensors
from tests.workloads.tensor_network.cases import (
    MACHINE,
    SHAPES,
    assert_plan_gives,
    assert_product_as_specified,
    numpy_value,
    random_network,
    random_plan,
    scrambled_product,
)
from tests.workloads.tensor_network.execution.test_underflow import check_uneven_networks
from workloads.errors import BadInput, Infeasible
from workloads.tensor_network.engines.choice import make_engine
from workloads.tensor_network.engines.gpu.tiling import gpu_workspace_bytes, tile_shape
from workloads.tensor_network.engines.interface import ProductCall
from workloads.tensor_network.network import checked
from workloads.tensor_network.paths.factored import factor
from workloads.tensor_network.paths.tree import Tree
from workloads.tensor_network.planning.distribution import StepModel
from workloads.tensor_network.planning.machine import H100
from workloads.tensor_network.planning.planner import plan_tree
from workloads.tensor_network.settings import Settings

pytest.importorskip("triton")

DTYPES = ("float32", "float64", "complex64", "complex128")
GPU = "workloads.tensor_network.engines.gpu"
KERNELS = ("loop", "gemm", "binary_gemm", "clear_result", "bound_result", "pack")
TILE_NAMES = ("gpu_tile_m", "gpu_tile_n", "gpu_tile_k", "gpu_warps")
THIN = ((), (2,) * 19, (2,) * 3, (2,) * 3)  # as most of a circuit's large steps are
# Taller than a tile and shallow; batched and deep; smaller than a tile in every direction.
BINARY_SHAPES = [
    ((), (2,) * 7, (2,) * 3, (2,) * 2),
    ((3,), (2,) * 3, (2,) * 3, (2,) * 5),
    ((), (2,) * 3, (2,) * 3, (2,)),
]
SPLIT_SHAPES = [((), (), (), (3, 5, 7)), ((), (2,) * 2, (), (2,) * 7)]
SHARED_BYTES = {"sm_90": 227 * 1024, "gfx942": 64 * 1024, "gfx950": 160 * 1024}


def engine_for(torch_device, **tiles):
    from workloads.tensor_network.engines.gpu.engine import GpuEngine

    def make(elements, tensors, dtype):
        settings = Settings(precision="single" if dtype in ("float32", "complex64") else "double", **tiles)
        return GpuEngine(elements, tensors, dtype, settings, torch_device)

    return make


def engine_of_plan(rank, plan, device="cpu"):
    dtype = np.dtype(f"{'c' if plan.is_complex else 'f'}{plan.settings.element_bytes(plan.is_complex)}")
    return engine_for(device, gpu_graphs=plan.settings.gpu_graphs)(plan.arena_elements, len(plan.tree.legs) + 2, dtype)


def test_a_gpu_that_torch_cannot_use_is_refused(monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    with pytest.raises(BadInput, match="CUDA or ROCm build"):
        make_engine(SimpleNamespace(device=SimpleNamespace(kind="gpu"), torch_device="cuda:0"), 1, 1, False, Settings())


def record_launches(patch):
    """Returns a list that gets each kernel's name and constants, and each call of the vendor's GEMM."""
    from workloads.tensor_network.engines.gpu.launches import Launch, Launches

    made, of = [], Launches.of

    def recorded(launches, call):
        for each in of(launches, call):
            made.append(
                {"name": each.kernel.__name__, **each.arguments} if isinstance(each, Launch) else {"name": "vendor"}
            )
            yield each

    patch.setattr(Launches, "of", recorded)
    return made


def shrink_limits(patch):
    """Sends small steps down the paths of large ones."""
    patch.setattr(f"{GPU}.tiling.SMALL_MULTIPLY_ADDS", 0)
    patch.setattr(f"{GPU}.tiling.VENDOR_MULTIPLY_ADDS", 0)
    patch.setattr(f"{GPU}.tiling.PANEL_ELEMENTS", 128)
    patch.setattr(f"{GPU}.launches.PLENTY_OF_PROGRAMS", 2)
    patch.setattr(f"{GPU}.launches.PART_DEPTH", 32)
    patch.setattr(f"{GPU}.engine.SHORTEST_GRAPH", 1)


def check_products(device, dtypes, seeds):
    with pytest.MonkeyPatch.context() as patch:
        shrink_limits(patch)
        made, small = record_launches(patch), engine_for(device, gpu_tile_m=32, gpu_tile_n=32)
        shapes = [shape for name, shape in SHAPES.items() if name not in ("dot", "deep")] + SPLIT_SHAPES
        for seed, (dtype, shape) in enumerate(itertools.product(dtypes, shapes)):
            assert_product_as_specified(small, shape, dtype, seed)
        for seed, shape in itertools.product(seeds, BINARY_SHAPES):
            assert_product_as_specified(small, shape, dtypes[seed % len(dtypes)], seed)
        for seed, dtype in enumerate(dtypes, 1):
            assert_product_as_specified(
                engine_for(device, gpu_blas_from=9), ((2,), (5, 4), (3, 3), (3, 3)), dtype, seed
            )
        # As a step with more than 2³¹ elements would run.
        patch.setattr(f"{GPU}.launches.MOST_PROGRAMS", 3)
        patch.setattr(f"{GPU}.launches.LONGEST_32_BIT_TENSOR", 0)
        for shape in (SHAPES["batched"], SHAPES["long batch"], BINARY_SHAPES[1]):
            assert_product_as_specified(engine_for(device), shape, dtypes[0])
    assert {each["name"] for each in made} == {*KERNELS, "vendor"}
    binary = [each for each in made if each["name"] == "binary_gemm"]
    for name in ("SHALLOW", "SPLIT_K", "ADDING", "ALONG_M", "WIDE"):
        assert {each[name] for each in binary} == {False, True}, name
    assert {(each["ALONG_M"], each["A_RUN"] > each["WIDTH"]) for each in binary} >= {(False, True), (True, True)}
    assert any(each["program_tiles"] > 1 for each in binary)


def check_graphs(device):
    """A replay runs the launches as they were when it was captured, and must still see each slice."""
    from workloads.support import gpu_graphs
    from workloads.tensor_network.engines.gpu import launches

    def frozen(work, _):
        recorded = []
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(
                launches.Launch, "__call__", lambda own: recorded.append(replace(own, arguments={**own.arguments}))
            )
            work()
        return lambda: [launch() for launch in recorded]

    def counted(work, device, capture=frozen if device == "cpu" else gpu_graphs.capture):
        replay = capture(work, device)
        return lambda: replays.append(replay())

    replays, arrays = [], [*np.random.default_rng(0).normal(size=(2, 3, 3, 3)), np.eye(3)]
    network = checked([tuple("abs"), tuple("bcs"), tuple("cd")], tuple("ad"), arrays)
    factored = factor(network)
    tree = Tree(factored.graph, ((0, 1), (3, 2)), factored.modes["s"])
    plan = plan_tree(StepModel(tree, False, 1, Settings(gpu_graphs=True), MACHINE, 2**30))
    with pytest.MonkeyPatch.context() as patch:
        shrink_limits(patch)
        patch.setattr(gpu_graphs, "capture", counted)
        assert_plan_gives(numpy_value(network), factored, plan, engine=partial(engine_of_plan, device=device))
    assert len(replays) == 2  # of three slices


def test_no_graph_holds_a_call_of_the_vendors_gemm(monkeypatch):
    """hipBLASLt cannot make a stream's handle in a capture, and torch frees a stream's work space with any graph."""
    from workloads.tensor_network.engines.gpu.launches import Launch
    from workloads.tensor_network.engines.gpu.vendor_gemm import PanelProduct

    engine, made = engine_for("cpu", gpu_graphs=True)(1, 3, np.dtype("float64")), []
    ours, vendors = Launch(None, 0, {}, {}), PanelProduct(None, None, None, False)
    monkeypatch.setattr(engine.launches, "of", lambda _: [*[ours] * 4, *[vendors] * 4, ours, vendors, *[ours] * 5])
    monkeypatch.setattr(Launch, "__call__", lambda _: made.append("k"))
    monkeypatch.setattr(PanelProduct, "__call__", lambda _: made.append("v"))
    monkeypatch.setattr(
        "workloads.support.gpu_graphs.capture", lambda work, _: lambda: (made.append("["), work(), made.append("]"))
    )
    run = engine.compile([None])
    run()
    run()
    assert "".join(made) == "kkkkvvvvkvkkkkk" + "[kkkk]vvvvkv[kkkkk]"


def interpret_networks(rank, seeds):
    for seed in seeds:
        network = random_network(seed, tensors=4, indices=7, sizes=(2, 2, 3))
        settings = Settings(rank.size, precision=Settings.allowed["precision"].values[seed // 2 % 2], overlap_chunks=2)
        assert_plan_gives(numpy_value(network), *random_plan(network, seed, settings, rank.size), rank, engine_of_plan)


def interpret_everything(dtypes, seeds):
    check_products("cpu", dtypes, range(2 * len(seeds)))
    check_graphs("cpu")
    interpret_networks(single_rank("cpu"), seeds)
    interpret_tensors(seeds[-1:])
    assert (True, False) in check_uneven_networks(single_rank("cpu"), range(2 * len(seeds)), engine_of_plan)


def compile_for(targets, cases):
    from benchmarks import machine_code
    from workloads.tensor_network.engines.gpu.launches import Launch

    for shape, dtype, parameters in cases:
        product = scrambled_product(shape, np.random.default_rng(0))[0]
        launches = engine_for("cpu", **parameters)(2**24, 3, np.dtype(dtype)).launches
        made = launches.of(ProductCall(product, (0, 1, 2), np.zeros((1, 4), np.int64)))
        kinds = {(each.kernel, each.arguments.get("SIDE")): each for each in made if isinstance(each, Launch)}
        for target, launch in itertools.product(targets, kinds.values()):
            code = machine_code.compile_launch(
                launch.kernel, launch.arguments, launch.options, machine_code.TARGETS[target]
            )
            assert code.spill_bytes == 0 and code.shared_bytes <= SHARED_BYTES[target], (
                target,
                shape,
                dtype,
                parameters,
            )
            if shape == THIN and target == "sm_90":
                moves = {each.split()[0] for each in code.inner_loops[0] if each.startswith(("LDG.", "LDGSTS", "STG"))}
                assert "STG.E.128" in moves and not {"LDG.E", "LDGSTS.E", "STG.E"} & moves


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


def test_kernels_compile_for_nvidia_and_amd_without_spills():
    cases = [(THIN, "complex64", {}), (SHAPES["deep"], "complex128", {}), (SHAPES["scalars"], "float32", {})]
    in_new_process(compile_for, list(SHARED_BYTES), cases, TRITON_INTERPRET="0")


@pytest.mark.long
@pytest.mark.parametrize("target", SHARED_BYTES)
def test_kernels_compile_without_spills_on_other_steps_and_settings(target):
    large, odd = ((), (2,) * 14, (2,) * 9, (2,) * 8), ((3,), (3,) * 6, (5,) * 3, (7,) * 3)
    wide, deep = ((), (2,) * 31, (2,) * 3, (2,) * 3), ((), (2,) * 6, (2,) * 6, (2,) * 16)
    cases = [(shape, dtype, {}) for shape in (large, odd, wide, deep, ((2,) * 31, (), (), ())) for dtype in DTYPES]
    cases += [(((), (2,) * 9, (2,) * 9, (2,) * 9), dtype, {"gpu_blas_from": 128}) for dtype in DTYPES[1:3]]
    cases += [
        (large, "complex64", dict(zip(TILE_NAMES, tile, strict=True))) for tile in [(256, 128, 64, 2), (128, 64, 32, 8)]
    ]
    if target == "sm_90":
        cases.append((large, "complex64", {"gpu_dot": "tf32x3"}))
    in_new_process(compile_for, [target], cases, TRITON_INTERPRET="0")


@pytest.mark.long
@pytest.mark.parametrize(("dtype", "precision"), [("complex64", "single"), ("complex128", "double")])
def test_the_machine_code_allows_the_rates_that_are_assumed_for_an_h100(dtype, precision, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[4] / "benchmarks")
    import contraction_ceiling as ceiling

    def bound(product):
        call = ProductCall(product, (0, 1, 2), np.zeros((1, 4), np.int64))
        return ceiling.step_bound(ceiling.engine_for(dtype), call, np.dtype(dtype).itemsize, "sm_90")

    large, thin = ceiling.step((2,) * 13, (2,) * 11, (2,) * 11), bound(ceiling.step((2,) * 22, (2,) * 3, (2,) * 3))
    assert getattr(H100, f"{precision}_flops_per_second") < 0.75 * 8 * large.multiply_adds / bound(large).seconds
    assert thin.issue_seconds < thin.memory_seconds


def test_every_tile_that_was_ever_allowed_shrinks_to_fit_the_registers():
    product = scrambled_product(((), (2,) * 12, (2,) * 10, (2,) * 10), np.random.default_rng(0))[0]
    for values in itertools.product([32, 64, 128, 256], [16, 32, 64, 128], [16, 32, 64], [2, 4, 8]):
        m, n, k = tile_shape(product, 2, Settings(**dict(zip(TILE_NAMES, values, strict=True))))
        assert min(m, n, k) >= 16 and max(m * n, (m + n) * k) <= 32 * 32 * values[3]
        assert m <= values[0] and n <= values[1] and k <= values[2]
    assert tile_shape(product, 2, Settings()) == (64, 64, 32)


def test_a_plan_reckons_with_the_panels_of_the_vendors_gemm():
    shapes = [((), (2,) * 12, (2,) * n, (2,) * 10) for n in (10, 6)]
    square, thin = ([scrambled_product(shape, np.random.default_rng(0))[0]] for shape in shapes)
    ours, vendors = Settings(), Settings(gpu_blas_from=128)
    assert gpu_workspace_bytes(thin, 16, vendors) == gpu_workspace_bytes(thin, 16, ours)
    panels = engine_for("cpu")(1, 3, np.dtype("complex128")).launches._panels
    assert gpu_workspace_bytes(square, 16, vendors) >= gpu_workspace_bytes(square, 16, ours) + panels.nbytes


def test_the_vendors_gemm_is_never_used_in_tf32(monkeypatch):
    import torch

    shrink_limits(monkeypatch)
    product = scrambled_product(((), (2,) * 3, (2,) * 3, (2,) * 3), np.random.default_rng(0))[0]

    def vendor_calls(dtype):
        launches = engine_for("cpu", gpu_blas_from=8)(64, 3, np.dtype(dtype)).launches
        return [
            each
            for each in launches.of(ProductCall(product, (0, 1, 2), np.zeros((1, 4), int)))
            if hasattr(each, "adding")
        ]

    (planned_before,) = vendor_calls("complex64")
    torch.set_float32_matmul_precision("high")
    try:
        assert not vendor_calls("complex64") and vendor_calls("complex128")
        with pytest.raises(Infeasible, match="TF32"):
            planned_before()
    finally:
        torch.set_float32_matmul_precision("highest")
    assert vendor_calls("complex64")


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", DTYPES)
def test_a_gpu_matches_the_specification(dtype):
    large = [((2,), (2,) * 11, (3, 2, 2, 2, 2, 2), (2,) * 7), ((), (2,), (3,), (2,) * 17), THIN]
    for shape in [*SHAPES.values(), *large, ((), (2,) * 11, (2,) * 7, (2,) * 7)]:
        assert_product_as_specified(engine_for("cuda:0"), shape, dtype)


@pytest.mark.gpu
def test_a_gpu_takes_every_path_of_the_kernels():
    check_products("cuda:0", ["complex64", "float64"], range(6))


@pytest.mark.gpu
def test_a_gpu_replays_a_graph_on_each_slice():
    check_graphs("cuda:0")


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
    engine.compile([ProductCall(product, (0, 1, 2), np.array([[start, 0, start + 4 * rows, 0]]))])()
    assert all(bool((c[:, column] == a[:, 3 - column]).all()) for column in range(4))
