"""What the three libraries share: their keywords, their help, and where their warnings point."""

import inspect
import sys
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import stim

import autotune
from runners.rank import SingleRank, single_rank
from tests.workloads.sci.cases import random_hamiltonian
from workloads.errors import BadInput, Infeasible
from workloads.relay.settings import Settings as RelaySettings
from workloads.sci.settings import Settings as SciSettings
from workloads.support.library_calls import Resources
from workloads.tensor_network.settings import Settings as ContractorSettings

SURFACE = {"code": "surface", "distance": 3, "noise": 0.01}
GAUGE = stim.Circuit("RX 0\nX_ERROR(0.1) 0 1\nM 0 1\nDETECTOR rec[-2]\nDETECTOR rec[-1]\nOBSERVABLE_INCLUDE(0) rec[-1]")


def decode(**keywords):
    with autotune.relay.Decoder(SURFACE, **keywords) as decoder:
        syndromes = decoder.source.compile_detector_sampler(seed=1).sample(300)
        return np.column_stack(list(vars(decoder.decode(syndromes, corrections=True)).values()))


def contract(**keywords):
    a = np.arange(1024.0).reshape(32, 32)
    return autotune.tensor_network.contract("ab,bc->ac", a, a, **keywords)


def solve(**keywords):
    return autotune.sci.solve(random_hamiltonian(4, 1, 1), 8.0, selector="perturbative", **keywords).energy


CALLS = [decode, contract, solve]


@pytest.mark.parametrize(
    ("call", "counts"),
    [(decode, {"legs": 20}), (contract, {"cpu_tile_bytes": 1000}), (solve, {"samples": 100, "seed": 3})],
)
def test_whole_floats_are_counts_and_a_roomy_cap_changes_nothing(call, counts):
    floats = {name: float(count) for name, count in counts.items()}
    assert np.array_equal(
        call(device="cpu", devices=1.0, launcher="local", device_memory=1e9, **floats), call(**counts)
    )


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"devices": 0}, "devices must be a whole number from 1"),
        ({"devices": 1.5}, "devices must be a whole number from 1"),
        ({"devices": True}, "devices must be a whole number from 1"),
        ({"launcher": None}, "launcher must be a text"),
        ({"device_memory": "lots"}, "device_memory = 'lots' is not an amount of memory"),
    ],
)
def test_a_bad_resource_is_refused_in_the_same_words(call, keywords, message):
    with pytest.raises(BadInput, match=message):
        call(**keywords)


@pytest.mark.parametrize(("call", "error"), [(decode, MemoryError), (contract, BadInput), (solve, Infeasible)])
def test_a_cap_that_nothing_fits_is_refused(call, error):
    with pytest.raises(error):
        call(device="cpu", device_memory=100)


def test_the_decoders_default_batch_shrinks_to_the_cap_and_a_stated_one_does_not():
    assert np.array_equal(decode(device="cpu", device_memory="20kB"), decode(device="cpu"))
    with pytest.raises(MemoryError, match=r"batch_size = 256 needs .* the 2e-05 GB"):
        decode(device="cpu", device_memory="20kB", batch_size=256)
    with pytest.raises(BadInput, match="manages its own memory"):
        decode(engine="theirs:make", device_memory="1GB")


def test_a_gpus_default_batch_is_the_largest_half_that_fits():
    from workloads.relay.engines.choice import EngineChoice
    from workloads.relay.experiment.batch_memory import with_fitting_batch
    from workloads.relay.inputs.dem import model_from_dem
    from workloads.relay.settings import device_bytes

    model, choice = model_from_dem(stim.DetectorErrorModel("error(0.1) D0 L0")), EngineChoice.of({}, None)
    room = device_bytes(model, replace(choice.settings, batch_size=300), corrections=True)
    assert with_fitting_batch(choice, model, True, room).settings.batch_size == 256


def test_a_team_on_other_hosts_decodes_the_same_without_shared_memory(monkeypatch):
    monkeypatch.setattr("runners.team.Team.is_on_this_host", False)
    monkeypatch.delattr("runners.team.Team.shared_array")
    assert np.array_equal(decode(device="cpu", devices=2, batch_size=32), decode(device="cpu"))


@pytest.mark.long
@pytest.mark.parametrize("call", CALLS)
def test_a_call_gives_the_same_under_mpi(call):
    pytest.importorskip("mpi4py")
    assert call(device="cpu", devices=2, launcher="mpi") == pytest.approx(call(device="cpu"), rel=1e-9)


def test_usable_memory_is_nine_tenths_of_what_is_free_up_to_the_cap(monkeypatch):
    from workloads.support.device_memory import usable_bytes

    monkeypatch.setattr("workloads.support.device_memory.free_memory_bytes", lambda rank: 1000)
    rank = single_rank("cpu")
    assert [usable_bytes(rank, cap, held_bytes=50) for cap in (None, 500, 5000)] == [950, 500, 950]
    assert [usable_bytes(rank, cap, coarse=True) for cap in (None, 501)] == [896, 501]


@pytest.mark.parametrize(
    ("public", "settings"),
    [
        (autotune.relay.Decoder, RelaySettings),
        (autotune.tensor_network.contract, ContractorSettings),
        (autotune.sci.solve, SciSettings),
    ],
)
def test_help_names_every_keyword(public, settings):
    keywords = inspect.signature(public).parameters
    for name in ("device", "devices", "launcher", "device_memory", "tuned"):
        assert name in keywords and f"\n    {name}: " in public.__doc__
    for name in settings.declared.keys() - {"devices"}:
        assert f" {name}={getattr(settings, name)!r}" in public.__doc__


def gauge_task():
    sinter = pytest.importorskip("sinter")
    return autotune.relay.SinterSampler(device="cpu").compiled_sampler_for_task(sinter.Task(circuit=GAUGE))


@pytest.mark.parametrize(
    "call",
    [
        lambda: autotune.relay.Decoder(GAUGE, device="cpu"),
        lambda: autotune.tensor_network.contract("a,a->", np.full(2, 1e200), np.full(2, 1e200), device="cpu"),
        gauge_task,
    ],
)
def test_a_warning_points_at_the_callers_line(call):
    with pytest.warns((UserWarning, RuntimeWarning)) as caught:
        call()
    assert {warning.filename for warning in caught} == {__file__}


def test_a_call_in_the_callers_process_runs_with_its_own_gpu_current(monkeypatch):
    """After torch.cuda.set_device(1), Triton would launch there, on tensors that lie on GPU 0."""
    torch, rank = mock.MagicMock(), SingleRank(replace(single_rank("cpu").device, kind="gpu"))
    monkeypatch.setitem(sys.modules, "torch", torch)
    monkeypatch.setattr("workloads.support.library_calls.single_rank", lambda _: rank)
    torch.cuda.is_initialized = lambda: True
    Resources().run(torch.work)
    assert [name.rpartition(".")[2] for name, *_ in torch.mock_calls[-3:]] == ["__enter__", "work", "__exit__"]
    torch.cuda.device.assert_called_once_with("cuda:0")
