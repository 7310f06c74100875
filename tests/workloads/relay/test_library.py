"""The library, as a user calls it."""

import sys

import numpy as np
import psutil
import pytest
import stim
from scipy.sparse import csr_array

from autotune.relay import Decoder, keywords_for
from runners.errors import LaunchError
from runners.hardware import Device
from runners.hardware.devices import local_devices
from runners.rank import SingleRank
from workloads.errors import BadInput
from workloads.relay.bits import pack
from workloads.support.stim_circuits import surface_circuit

CIRCUIT = surface_circuit("surface_code:rotated_memory_z", 3, 4, 0.006)
DEM = CIRCUIT.detector_error_model(decompose_errors=True)
SYNDROMES, TRUTH = CIRCUIT.compile_detector_sampler(seed=0).sample(700, separate_observables=True)


def same(first, second):
    return all(np.array_equal(a, b) for a, b in zip(vars(first).values(), vars(second).values(), strict=True))


@pytest.fixture(scope="module")
def decoder():
    return Decoder(DEM, device="cpu")


@pytest.fixture(scope="module")
def result(decoder):
    return decoder.decode(SYNDROMES, corrections=True)


def test_corrections_explain_the_syndromes_and_predict_the_observables(decoder, result):
    corrections = result.corrections.astype(int)
    assert np.array_equal((corrections @ decoder.checks.T % 2 == SYNDROMES).all(axis=1), result.converged)
    assert np.array_equal(corrections @ decoder.observables.T % 2, result.observables)
    assert (result.observables != TRUTH).sum() < TRUTH.sum() / 2
    assert result.converged.mean() > 0.95
    assert np.array_equal(result.legs > 0, result.iterations > 80)


def test_every_form_of_the_syndromes_gives_the_same(decoder, result):
    for syndromes in (SYNDROMES.astype(np.int64), np.asfortranarray(SYNDROMES), SYNDROMES.tolist()):
        assert same(decoder.decode(syndromes, corrections=True), result)
    packed = decoder.decode(np.asfortranarray(pack(SYNDROMES)), bit_packed=True, corrections=True)
    assert np.array_equal(packed.corrections, pack(result.corrections))
    assert np.array_equal(packed.observables, pack(result.observables))
    assert decoder.decode(SYNDROMES).corrections is None
    assert decoder.decode(SYNDROMES[:0]).observables.shape == (0, 1)


def test_it_reads_files_and_takes_a_winner_from_a_gpu(result, tmp_path):
    DEM.to_file(tmp_path / "model.dem")
    winner = {"batch_size": 7, "devices": 1.0, "legs": 5e1, "engine": "auto", "gpu_warps": 8, "precision": "int16"}
    assert same(Decoder(tmp_path / "model.dem", **winner).decode(SYNDROMES, corrections=True), result)


def test_the_basis_is_picked_out_of_whole_syndromes():
    decoder = Decoder(CIRCUIT, detectors="basis")
    assert decoder.checks.shape[0] == 20 < decoder.num_detectors
    predicted = decoder.decode(SYNDROMES).observables
    assert (predicted != TRUTH).sum() < TRUTH.sum() / 2
    assert np.array_equal(decoder.decode(pack(SYNDROMES), bit_packed=True).observables, predicted)


def test_two_devices_give_the_same_from_workers_that_last(result):
    def children():
        return {child for child in psutil.Process().children() if child.status() != psutil.STATUS_ZOMBIE}

    before = children()
    with Decoder(DEM, device="cpu", devices=2, batch_size=50) as decoder:
        first = decoder.decode(SYNDROMES, corrections=True)
        workers = children() - before
        descriptors = psutil.Process().num_fds()
        kept = [decoder.decode(syndromes) for syndromes in (SYNDROMES[:0], SYNDROMES[::-1])]
        assert psutil.Process().num_fds() <= descriptors
        assert kept[0].observables.shape == (0, 1)
        assert np.array_equal(kept[1].iterations, result.iterations[::-1])
        assert children() - before == workers and len(workers) == 2
    assert children() <= before
    assert same(first, result)


@pytest.mark.gpu
def test_all_gpus_give_what_a_cpu_gives(result):
    with Decoder(DEM, device="gpu", devices=len(local_devices("gpu")), batch_size=128) as decoder:
        assert same(decoder.decode(SYNDROMES, corrections=True), result)


@pytest.mark.parametrize(
    ("syndromes", "packed", "message"),
    [
        (SYNDROMES[0], False, r"syndrome\[None\]"),
        (SYNDROMES[:, 1:], False, r"\(shots, 32\), not \(700, 31\)"),
        (pack(SYNDROMES), False, "bit_packed=True"),
        (SYNDROMES, True, "bit_packed=False"),
        (pack(SYNDROMES).astype(int), True, "must be uint8"),
        (SYNDROMES * 0.5, False, "not float64"),
        (SYNDROMES * -1, False, "other than 0 and 1"),
        ((SYNDROMES, TRUTH), False, "pass the first"),
        (np.hstack([SYNDROMES, TRUTH]), False, "separate_observables=True"),
        (SYNDROMES.T, False, r"syndromes\.T"),
        (csr_array(SYNDROMES), False, "toarray"),
    ],
    ids=range(11),
)
def test_wrong_syndromes_are_refused(decoder, syndromes, packed, message):
    with pytest.raises(BadInput, match=message):
        decoder.decode(syndromes, bit_packed=packed)


def test_bytes_packed_from_the_other_end_are_refused():
    with pytest.raises(BadInput, match="bitorder='little'"):
        Decoder(stim.DetectorErrorModel("error(0.1) D0 D2")).decode(np.packbits([[1, 0, 1]], axis=1), bit_packed=True)


@pytest.mark.parametrize(
    ("problem", "parameters", "message"),
    [
        (DEM, {"gama0": 0.1}, "did you mean 'gamma0'"),
        (DEM, {"gamma_low": 0.9}, "swap them"),
        (DEM, {"engine": "tritom"}, "did you mean 'triton'"),
        (DEM, {"devices": 0}, "devices must be"),
        (DEM, {"detectors": "basis"}, "needs a circuit"),
        (np.eye(3), {}, "not a ndarray"),
        (stim.DetectorErrorModel("error(0.1) D0\nshift_detectors 1") * 10**9, {}, "too large for memory"),
        (str(DEM), {}, r"DetectorErrorModel\(text\)"),
    ],
    ids=range(8),
)
def test_wrong_arguments_are_refused(problem, parameters, message):
    with pytest.raises(BadInput, match=message):
        Decoder(problem, **parameters)


def test_a_model_under_another_name_is_told_its_ending(tmp_path):
    DEM.to_file(tmp_path / "model.txt")
    with pytest.raises(BadInput, match=r"ends in \.dem"):
        Decoder(tmp_path / "model.txt")


def test_priors_cannot_be_changed_behind_the_engine(decoder):
    with pytest.raises(ValueError, match="read-only"):
        decoder.priors[0] = 0.4


def test_keywords_leave_out_a_factorys_parameters_but_no_misspelt_one():
    winner = {"gamma0": 0.3, "devices": 2, "engine": "mine:make", "data_type": "float16"}
    assert keywords_for("relay-bp", winner)["gamma0"] == 0.3
    with pytest.raises(BadInput, match="did you mean 'gamma0'"):
        keywords_for("relay-bp", {"gama0": 0.3})


def test_a_gpu_without_torch_points_to_the_cpu(monkeypatch):
    monkeypatch.setattr("workloads.relay.library.single_rank", lambda _: SingleRank(Device("gpu", "H100", 80 << 30)))
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(BadInput, match=r"pip install.*choose the device cpu"):
        Decoder(DEM)


def test_asking_for_a_missing_gpu_is_an_error(monkeypatch):
    monkeypatch.setattr("runners.hardware.devices.visible_gpus", list)
    with pytest.raises(LaunchError, match="a GPU was asked for"):
        Decoder(DEM, device="gpu")
