import itertools
from dataclasses import replace
from unittest import mock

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
TILING = ("gpu_block_shots", "gpu_block_nodes", "gpu_warps")


def interpret_small_models():
    model = awkward_model(9, 16, degrees=(0, 1, 2, 3, 2))
    expected = assert_as_specified("triton", model, replace(TINY, batch_size=3), 5)
    assert 0 < expected["converged"].sum() < 5
    trusting = assert_as_specified("triton", model, replace(TINY, batch_size=5, trusted_iterations=2), 5)
    assert trusting["iterations"].sum() < expected["iterations"].sum()
    # One slot and six shots take both rings round.
    quick = replace(TINY, batch_size=1, solutions=1, legs=0, pre_iterations=1)
    assert_as_specified("triton", random_model(0, 3, 5, degrees=(1, 2)), quick, 6, corrections=False)
    for name in ("nothing", "no mechanisms", "no detectors"):
        assert_as_specified("triton", CASES[name][0], replace(quick, batch_size=2), 2)
    saturating = replace(TINY, batch_size=2, gamma0=1.99, legs=1, precision="int8")
    assert_as_specified("triton", random_model(6, 10, 8, degrees=(3, 9)), saturating, 2)
    interpret_empty_shards_under_another_default_device()
    interpret_a_compaction()
    interpret_packed_and_plain_kernels()


def interpret_empty_shards_under_another_default_device():
    """They are answered as any other. "meta" stands in for a GPU, where no buffer for the host may lie."""
    import torch

    engine = make_engine("triton", random_model(0, 3, 5, degrees=(1, 2)), replace(TINY, batch_size=1))
    with torch.device("meta"):
        found = list(engine.decode(Shard(tag, np.zeros((0, 1), np.uint8)) for tag in "ab"))
    assert [(each.tag, len(each.converged)) for each in found] == [("a", 0), ("b", 0)]


def interpret_a_compaction():
    """It also has several tiles, float32, and graphs, which keep the arguments of their capture."""
    from triton.runtime.interpreter import GridExecutor

    from workloads.relay.engines.gpu.batch import Batch
    from workloads.support import gpu_graphs

    widths, compact, replays = [], Batch.compact, []

    def capture(launch, device):
        calls = []
        with mock.patch.object(GridExecutor, "__call__", lambda *call, **options: calls.append((call, options))):
            launch()
        grid = calls[-1][0][0].grid
        return lambda: (replays.append(grid), [GridExecutor.__call__(*call, **options) for call, options in calls])

    Batch.compact = lambda batch, width: (widths.append((batch.width, width)), compact(batch, width))
    gpu_graphs.capture = capture
    # Tiles of two shots are no choice of users', but interpreting 64 slots takes minutes.
    settings = replace(TINY, batch_size=5, solutions=1, pre_iterations=24, legs=1, precision="float32", gpu_graphs=True)
    object.__setattr__(settings, "gpu_block_shots", 2)
    assert_as_specified("triton", random_model(0, 6, 5, degrees=(2,)), settings, 5)
    assert widths == [(5, 2)] and set(replays) == {(5,), (2,)}


def interpret_packed_and_plain_kernels():
    """Both start from one random state, in which many numbers are at their limits or tie, and must end in the same."""
    import torch

    from workloads.relay.engines.gpu import min_sum
    from workloads.relay.engines.gpu.batch import Batch

    random, model = np.random.default_rng(0), awkward_model(19, 20, 1, degrees=(0, 1, 2, 3, 14, 15, 5))
    assert np.diff(model.checks.indptr).max() == 16
    settings = Settings(batch_size=256, gpu_block_shots=128, gpu_block_nodes=8)
    packed, plain = (Batch(model, settings, torch.device("cpu"), 8, may_pack=may) for may in (True, False))
    assert packed.packed and not plain.packed
    state = packed.arguments

    def magnitudes(name, limit):
        shape = state[name].shape
        kinds = [random.integers(limit + 1, size=shape), random.integers(3, size=shape), limit]
        return np.choose(random.choice(3, size=(shape[0], 1, shape[2]), p=[0.5, 0.2, 0.3]), kinds)

    def signs_of(name):
        return np.where(random.random(state[name].shape) < random.choice([0, 0.5, 1], state[name].shape[2]), -1, 1)

    starts = 8 * state["check_starts"].numpy()[:, None]
    slots = random.integers(-(2**15), 2**15, state["slots"].shape)
    slots[:, min_sum.STATUS.value], slots[:, min_sum.UNSOLVED.value] = min_sum.LIVE.value, 0
    slots[:, min_sum.CONTINUING.value] = random.choice([0, 255], slots[:, 0].shape)
    min1, min2 = np.sort([magnitudes("min1", 2047), magnitudes("min2", 2047)], axis=0) * signs_of("min1")
    start = {
        "slots": slots,
        "evidence": magnitudes("evidence", 8191) * signs_of("evidence"),
        "min1": min1,
        "min2": min2,
        "argmin": random.integers(starts[:-1], starts[1:] + 1, state["argmin"].shape),
        "signs": random.integers(256, size=state["signs"].shape),
        "syndromes": random.integers(2, size=state["syndromes"].shape) * random.integers(2, size=slots.shape[2]),
    }
    for step in (0, 1):
        for batch in (packed, plain):
            for name, values in start.items():
                batch.arguments[name].copy_(torch.from_numpy(values))
            kernel, grid, _ = batch.launches()[step]
            kernel[grid](*(batch.arguments[name] for name in kernel.arg_names))
            batch.arguments["argmin"][batch.arguments["min1"] == batch.arguments["min2"]] = 0  # a tie has no argmin
        for name in start:
            assert torch.equal(state[name], plain.arguments[name]), name
    assert 0 < state["slots"][:, min_sum.UNSOLVED.value].float().mean() < 1


def interpret_case(name, precision):
    model, settings = CASES[name]
    assert_as_specified("triton", model, replace(settings, precision=precision, batch_size=3, gpu_block_nodes=32), 5)


def test_interpreted_kernels_match_the_specification():
    in_new_process(interpret_small_models, TRITON_INTERPRET="1")


@pytest.mark.long
@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("name", CASES)
def test_interpreted_kernels_match_on_every_case(name, precision):
    in_new_process(interpret_case, name, precision, TRITON_INTERPRET="1")


@pytest.mark.parametrize(("device", "message"), [("cpu", "needs a GPU"), ("cuda:0", "CUDA or ROCm build")])
def test_a_device_that_torch_cannot_use_is_refused(monkeypatch, device, message):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    with pytest.raises(BadInput, match=message):
        make_engine("triton", *CASES["awkward"], device)


@pytest.mark.parametrize("warp_threads", [32, 64])
@pytest.mark.parametrize("precision", PRECISIONS)
def test_every_launch_keeps_within_both_vendors_limits(precision, warp_threads):
    import torch

    from workloads.relay.engines.gpu.batch import Batch

    model, unallocated = random_model(0, 4, 70_000, 1, degrees=(1,)), torch.device("meta")
    for values in itertools.product(*(Settings.allowed[name].values for name in TILING)):
        settings = Settings(batch_size=2**20, precision=precision, **dict(zip(TILING, values, strict=True)))
        batch = Batch(model, settings, unallocated, 8, warp_threads=warp_threads)
        for _, (across, *down), options in batch.launches():
            assert across * options["num_warps"] * warp_threads < 2**32 and max(down, default=0) < 2**16
        words = batch.arguments["SHOTS"] * batch.arguments["NODES"] // (2 if precision == "int16" else 1)
        assert 1 <= max(warp_threads, words) / (warp_threads * batch.launches()[0][2]["num_warps"]) <= 4
    with pytest.raises(Infeasible, match="batch_size of 4,194,240 or less"):
        Batch(model, Settings(batch_size=2**22), unallocated, 8)


def test_only_a_graph_whose_sums_fit_half_a_word_is_packed():
    from workloads.relay.engines.gpu.batch import is_packed

    narrow, wide = (random_model(0, 20, 3, degrees=(degree,)) for degree in (16, 17))
    assert is_packed(narrow, "int16") and not is_packed(wide, "int16") and not is_packed(narrow, "float32")
    assert [is_packed(random_model(0, 1, size, degrees=(1,)), "int16") for size in (2**15, 2**15 + 1)] == [True, False]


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
@pytest.mark.parametrize("size, pick", [(7, 0), (500, 1), (4096, -1)])  # the last two replay graphs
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
