"""Sampling and counting on the GPU, against the host: in Triton's interpreter, and on a GPU where there is one."""

from collections import Counter
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest

from runners.rank import single_rank
from tests.workloads.processes import in_new_process
from tests.workloads.relay.engines.cases import CASES, awkward_model, random_model
from workloads.errors import WrongAnswer
from workloads.relay.audit import audit_gpu_sampling
from workloads.relay.engines.choice import make_engine
from workloads.relay.engines.tanner_graph import likely_of
from workloads.relay.experiment.memory_experiment import Experiment, digest
from workloads.relay.experiment.sampling import ModelShots
from workloads.relay.experiment.tally import ShotStream, host_tallies
from workloads.relay.settings import Settings, device_bytes

pytest.importorskip("triton")

QUICK = Settings(pre_iterations=2, leg_iterations=1, legs=1, gpu_block_shots=32, gpu_block_nodes=32, gpu_sampling=True)


def assert_same_shots(model, count, device):
    """The shots are amplified and pass the end of the ring, and their numbers and their seed have high bits."""
    import torch

    from workloads.relay.engines.gpu.batch import Batch
    from workloads.relay.engines.gpu.streams import Streams
    from workloads.relay.experiment.gpu_sampling import SampledFeed

    device, seed, shots = torch.device(device), 2**64 - 5, np.arange(count) * 3**19
    source, settings = ModelShots(model, 1.5), replace(QUICK, batch_size=count // 3)
    feed = SampledFeed(model, ShotStream(source, seed, np.split(shots, [1, 9]), 0, False, True), device)
    batch = Batch(model, settings, device, feed.record_words, feed.counting)
    batch.arguments["queue"].fill_(255)
    tensors = [each for each in (*batch.arguments.values(), *feed._tables.values()) if torch.is_tensor(each)]
    assert sum(tensor.nbytes for tensor in tensors) <= device_bytes(model, settings)
    feed.taken = first = batch.ring_rows - 3
    batch.arguments["queue"].cpu()  # waits for the fill
    for part in (5, count):
        feed.admit(batch, Streams(device), part)
    assert feed.exhausted and feed.taken == first + count

    rows = np.roll(batch.arguments["queue"].cpu().numpy(), -first, axis=0)
    assert (rows[count:] == 255).all()
    expected, likely, at = source.sample(seed, shots), likely_of(model), -(-model.num_detectors // 64) * 8
    assert np.array_equal(rows[:count, : len(likely.detectors)] ^ likely.detectors, expected.syndromes)
    truth = rows[:count, at : at + len(likely.observables)] ^ likely.observables
    assert np.array_equal(truth, expected.observables)
    assert np.array_equal(rows[:count].view(np.int64)[:, -1], shots)


def assert_same_counts(model, settings, shots, device):
    """With and without the first-pass cache, which needs a record of every shot. The last two shots are extra."""
    for caches in (False, True):
        found = []
        for name in ("numba", "triton"):
            engine, cache = make_engine(name, model, settings, device), np.zeros(shots + 2, np.int32)
            experiment = Experiment(
                single_rank("cpu"), engine, ModelShots(model), 3, cache if caches else None,
                counted=shots, on_device=name == "triton",
            )  # fmt: skip
            (counts,) = experiment.run([slice(0, 3), slice(3, shots + 2)])
            numbers = {name: value for name, value in vars(counts).items() if isinstance(value, int)}
            events = [sorted(each) for each in (counts.failed, counts.unconverged, counts.wrong_observables)]
            found.append((numbers, events, counts.histogram, digest([counts]), list(cache)))
        assert found[0] == found[1]
        assert 0 < len(counts.unconverged) < len(counts.failed) < counts.answered == shots
        assert counts.legs and cache.any() == caches and not cache[shots:].any()


def interpret_sampling():
    import torch
    import triton
    import triton.language as tl

    from workloads.relay.experiment import gpu_sampling, sampling

    @triton.jit
    def steps(bits, out):
        at = tl.arange(0, 1024)
        tl.store(out + at, gpu_sampling.exponential(tl.load(bits + at).to(tl.uint64, bitcast=True)))

    globals().update(tl=tl, gpu_sampling=gpu_sampling)  # where the interpreter looks for them
    random = np.random.default_rng(0)
    bits = random.integers(2**64, size=512, dtype=np.uint64) >> random.integers(64, size=512, dtype=np.uint64)
    bits, out = np.concatenate([bits, ~bits]), torch.zeros(1024, dtype=torch.float64)
    steps[(1,)](torch.from_numpy(bits.view(np.int64)), out)
    assert out.tolist() == [sampling.exponential(each) for each in bits]

    assert_same_shots(awkward_model(66, 12, 65, degrees=(0, 1, 5)), 70, "cpu")


def interpret_counting():
    for name in ("nothing", "no mechanisms", "no detectors"):
        assert_same_shots(CASES[name][0], 12, "cpu")
    from workloads.relay.engines.gpu import schedule

    schedule.BINS = type(schedule.BINS)(2)  # so that some shots lie beyond the device's histogram
    assert_same_counts(random_model(1, 4, 7, 2, (1, 2), (0.1, 0.6)), replace(QUICK, batch_size=2), 8, "cpu")


def test_the_interpreter_samples_as_the_host_does():
    in_new_process(interpret_sampling, TRITON_INTERPRET="1")


@pytest.mark.long
def test_the_interpreter_counts_as_the_host_does():
    in_new_process(interpret_counting, TRITON_INTERPRET="1")


@pytest.mark.parametrize("fault", [None, "other shots", "a lost total", "a lost histogram"])
def test_the_audit_finds_a_device_that_samples_or_counts_wrongly(fault, monkeypatch):
    def device_tallies(engine, stream, stop):
        for tally in host_tallies(engine, replace(stream, seed=int(fault == "other shots")), stop):
            lost = {"a lost total": {"legs": 0}, "a lost histogram": {"histogram": Counter()}}
            yield replace(tally, **lost.get(fault, {}))

    monkeypatch.setattr("workloads.relay.experiment.gpu_sampling.device_tallies", device_tallies)
    monkeypatch.setattr("workloads.relay.audit.make_engine", lambda _, *given: make_engine("numba", *given[:2]))
    model = random_model(0, 30, 90)
    with pytest.raises(WrongAnswer, match="gpu_sampling") if fault else nullcontext():
        audit_gpu_sampling(model, replace(QUICK, batch_size=100), "cuda:0", ModelShots(model))


@pytest.mark.gpu
def test_a_gpu_samples_and_counts_as_the_host_does():
    assert_same_shots(awkward_model(300, 2000), 30_000, "cuda:0")
    model = random_model(0, 300, 3000, 65, degrees=(1, 2, 3, 4), noise=(0.001, 0.006))
    assert_same_counts(model, Settings(legs=3, batch_size=500, gpu_sampling=True), 5000, "cuda:0")
