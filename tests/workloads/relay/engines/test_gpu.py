import itertools
import re
from dataclasses import replace

import numpy as np
import pytest

from tests.workloads.processes import in_new_process
from tests.workloads.relay.engines.cases import (
    CASES,
    PRECISIONS,
    SHORT,
    answers,
    assert_as_specified,
    assert_same,
    awkward_model,
    random_model,
    syndromes_of,
)
from workloads.errors import BadInput, Infeasible
from workloads.relay.engines.choice import make_engine
from workloads.relay.engines.interface import Shard
from workloads.relay.settings import Settings, device_bytes

pytest.importorskip("triton")

TINY = Settings(pre_iterations=3, leg_iterations=2, legs=2, solutions=2, gpu_block_shots=32, gpu_block_nodes=32)
TARGETS = {"sm_90": ("cuda", 90, 32), "gfx942": ("hip", "gfx942", 64), "gfx950": ("hip", "gfx950", 64)}


def interpret_small_models():
    model = awkward_model(9, 16, degrees=(0, 1, 2, 3, 2))
    expected = assert_as_specified("triton", model, replace(TINY, batch_size=3), 5)
    assert 0 < expected["converged"].sum() < 5
    # One slot and six shots take both rings round.
    quick = replace(TINY, batch_size=1, solutions=1, legs=0, pre_iterations=1)
    assert_as_specified("triton", random_model(0, 3, 5, degrees=(1, 2)), quick, 6, corrections=False)
    for name in ("nothing", "no mechanisms", "no detectors"):
        assert_as_specified("triton", CASES[name][0], replace(quick, batch_size=2), 2)
    interpret_a_compaction()


def interpret_a_compaction():
    """It also has several tiles, and the other precision."""
    from workloads.relay.engines.gpu.batch import Batch

    widths, compact = [], Batch.compact
    Batch.compact = lambda batch, width: (widths.append((batch.width, width)), compact(batch, width))
    # Tiles of two shots are no choice of users', but interpreting 64 slots takes minutes.
    settings = replace(TINY, batch_size=5, solutions=1, pre_iterations=16, legs=1, precision="float32")
    object.__setattr__(settings, "gpu_block_shots", 2)
    assert_as_specified("triton", random_model(0, 6, 5, degrees=(2,)), settings, 5)
    assert widths == [(5, 2)]


def interpret_case(name, precision):
    model, settings = CASES[name]
    assert_as_specified("triton", model, replace(settings, precision=precision, batch_size=3, gpu_block_nodes=32), 5)


def compile_for(targets, launches):
    import torch
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.runtime.jit import mangle_type

    from workloads.relay.engines.gpu.batch import Batch

    for target, launch in itertools.product(targets, launches):
        batch = Batch(awkward_model(), Settings(batch_size=1, **launch), torch.device("cpu"), 8)
        for kernel, _, options in batch.launches():
            values = {name: batch.arguments[name] for name in kernel.arg_names}
            constants = {name: value for name, value in values.items() if name.isupper()}
            kinds = {
                p.name: "constexpr" if p.is_constexpr else p.annotation_type or mangle_type(values[p.name])
                for p in kernel.params
            }
            aligned = {(i,): [["tt.divisibility", 16]] for i, kind in enumerate(kinds.values()) if kind[0] == "*"}
            source = triton.compiler.ASTSource(kernel, kinds, constants, aligned)
            built = triton.compile(source, target=GPUTarget(*TARGETS[target]), options=options)
            assert built.asm["cubin" if target == "sm_90" else "hsaco"]
            # A fused multiply-add would not round as the specification does.
            assert not re.search(r"fma\.rn\.f32|v_(pk_)?fmac?_f32", built.asm["ptx" if target == "sm_90" else "amdgcn"])


def test_interpreted_kernels_match_the_specification():
    in_new_process(interpret_small_models, TRITON_INTERPRET="1")


@pytest.mark.long
@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("name", CASES)
def test_interpreted_kernels_match_on_every_case(name, precision):
    in_new_process(interpret_case, name, precision, TRITON_INTERPRET="1")


def test_kernels_compile_for_nvidia_and_amd():
    in_new_process(compile_for, list(TARGETS), [{}], TRITON_INTERPRET="0")


@pytest.mark.long
@pytest.mark.parametrize("target", TARGETS)
def test_kernels_compile_with_other_settings(target):
    launches = [
        {"precision": "float32"},
        {"gpu_block_shots": 32, "gpu_block_nodes": 1, "gpu_warps": 8},
        {"gpu_block_shots": 256, "gpu_block_nodes": 32, "gpu_warps": 4},
    ]
    in_new_process(compile_for, [target], launches, TRITON_INTERPRET="0")


@pytest.mark.parametrize(("device", "message"), [("cpu", "needs a GPU"), ("cuda:0", "CUDA or ROCm build")])
def test_a_device_that_torch_cannot_use_is_refused(monkeypatch, device, message):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    with pytest.raises(BadInput, match=message):
        make_engine("triton", *CASES["awkward"], device)


def test_every_launch_keeps_within_both_vendors_limits():
    import torch

    from workloads.relay.engines.gpu.batch import Batch

    model, unallocated = random_model(0, 4, 70_000, 1, degrees=(1,)), torch.device("meta")
    names = [name for name in Settings.allowed if name.startswith("gpu_")]
    for shots, nodes, warps in itertools.product(*(Settings.allowed[name].values for name in names)):
        settings = Settings(batch_size=2**20, **dict(zip(names, (shots, nodes, warps), strict=True)))
        launches = Batch(model, settings, unallocated, 8).launches()
        for _, (across, *down), options in launches:
            assert across * options["num_warps"] * 64 < 2**32 and max(down, default=0) < 2**16
        assert 1 <= max(64, shots * nodes) / (64 * launches[0][2]["num_warps"]) <= 16
    with pytest.raises(Infeasible, match="batch_size of 4,194,240 or less"):
        Batch(model, Settings(batch_size=2**22), unallocated, 8)


def test_device_bytes_covers_what_a_batch_allocates():
    import torch

    from workloads.relay.engines.gpu.batch import Batch
    from workloads.relay.engines.shot_queue import ShotQueue

    large = random_model(0, 100, 6000, 65)
    models = [large, *(model for model, _ in CASES.values())]
    for model, precision, size, corrections in itertools.product(models, PRECISIONS, (1, 1025), (False, True)):
        settings = Settings(precision=precision, batch_size=size)
        record_words = ShotQueue(model, [], corrections).record_words
        tensors = Batch(model, settings, torch.device("cpu"), record_words).arguments.values()
        used = sum(tensor.nbytes for tensor in tensors if isinstance(tensor, torch.Tensor))
        assert used <= device_bytes(model, settings, corrections)
        if model is large and size > 1:
            assert used > 0.9 * device_bytes(model, settings, corrections)


@pytest.mark.gpu
@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("name", CASES)
def test_a_gpu_matches_the_specification(name, precision):
    model, settings = CASES[name]
    assert_as_specified("triton", model, replace(settings, precision=precision, batch_size=70), 150, "cuda:0")


@pytest.mark.gpu
@pytest.mark.parametrize("size, pick", [(7, 0), (500, 1), (4096, -1)])
def test_batch_and_launch_settings_change_no_answer(size, pick):
    """Thousands of shots of very unequal length: races, rings and compaction would show."""
    model = random_model(0, 300, 3000, 65, noise=(0.001, 0.012))
    launch = {name: each.values[pick] for name, each in Settings.allowed.items() if name.startswith("gpu_")}
    settings = Settings(legs=3, batch_size=size, **launch)
    syndromes = syndromes_of(model, 6 * size + 50)
    found = answers(make_engine("triton", model, settings, "cuda:0"), syndromes, range(0, len(syndromes), 333))
    assert_same(found, answers(make_engine("numba", model, settings), syndromes))


@pytest.mark.gpu
def test_offsets_pass_31_bits():
    import torch

    model = random_model(0, 200, 33_000, noise=(1e-5, 4e-4))
    settings = replace(SHORT, batch_size=2**16 + 64)
    assert model.num_mechanisms * settings.batch_size > 2**31
    syndromes = syndromes_of(model, 64)
    expected = answers(make_engine("numba", model, settings), syndromes, corrections=False)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    engine = make_engine("triton", model, settings, "cuda:0")
    found = answers(engine, np.tile(syndromes, (1025, 1)), corrections=False)
    assert_same(found, {field: np.concatenate([values] * 1025) for field, values in expected.items()})
    assert torch.cuda.max_memory_allocated() - before <= device_bytes(model, settings)


@pytest.mark.gpu
def test_a_gpu_stops_when_told():
    model = awkward_model()
    engine = make_engine("triton", model, Settings(legs=100_000), "cuda:0")
    endless = itertools.repeat(Shard(0, np.full((100, 3), 255, np.uint8)))
    assert list(engine.decode(endless, stop=lambda: engine.iterations > 0)) == []
    assert 0 < engine.iterations <= 3 * 8 * engine.settings.batch_size
