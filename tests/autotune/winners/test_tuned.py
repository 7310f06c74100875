"""`tuned=` in the libraries. The studies' records are real, and their winners are chosen by the test."""

import inspect
import pickle
import warnings
from pathlib import Path

import numpy as np
import pytest
import sinter
import stim
import tomli_w

import autotune
from autotune import relay, sci, tensor_network
from autotune.controller.siblings import open_study
from autotune.records import now
from autotune.store.writer import Store
from autotune.study.binding import bind_here
from autotune.study.definition import define, read_study
from autotune.sweep.shared import imposed
from autotune.winners.tuned import with_tuned
from tests.autotune.store.examples import winner
from tests.autotune.studying import NO_WORKERS
from tests.autotune.winners.test_questions import cards
from workloads.relay import library

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def surface(noise):
    noises = dict.fromkeys(["after_clifford_depolarization", "before_measure_flip_probability"], noise)
    return stim.Circuit.generated("surface_code:rotated_memory_x", distance=3, rounds=3, **noises)


CIRCUIT, NOISIER = surface(0.02), surface(0.03)
BASIS = {"circuit": "memory.stim", "detectors": "basis"}
STRENGTHS = {"gamma_low": -0.5, "gamma_high": 0.3}
H2 = {"atom": "H 0 0 0; H 0 0 0.74", "basis": "sto-3g"}


def crown(name, problem, won, workload="relay", pinned=None):
    """Stores a study that searched the parameters in `won`, with those values as its winner."""
    ranges = dict.fromkeys(won, "auto") | (pinned or {})
    file = Path(f"{name}.toml")
    file.write_text(tomli_w.dumps({"workload": workload, "problem": problem, "parameters": ranges}))
    study = bind_here(read_study(file, {}), NO_WORKERS)
    with Store() as store:
        record = open_study(store, study, fresh=False)
        store.add_winner(winner(record, parameters=study.default | won, created=now()))


@pytest.fixture
def both():
    CIRCUIT.to_file("memory.stim")
    NOISIER.to_file("noisier.stim")
    crown("batch", BASIS, {"batch_size": 32})
    crown("strengths", BASIS, STRENGTHS)
    return ["strengths", Path("batch.toml")]


@pytest.fixture
def options(monkeypatch):
    """The keywords that the newest Decoder was made with."""
    seen, make = {}, library.Decoder.__init__

    def record(self, problem, /, **keywords):
        seen.clear()
        seen.update(keywords)
        make(self, problem, **keywords | {"devices": 1})

    monkeypatch.setattr(library.Decoder, "__init__", record)
    return seen


@pytest.fixture
def copied(cli, tmp_path_factory, monkeypatch):
    """Runs the code on a study's card in another folder, and gives its variables."""

    def run(name):
        cli("report", name)
        (code,), names = cards("report.html"), {}
        monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))
        exec(code, names)
        return names

    return run


def test_two_studies_decode_the_tuned_matrix_with_both_winners(both, options):
    syndromes = CIRCUIT.compile_detector_sampler(seed=1).sample(200)
    by_hand = relay.Decoder(CIRCUIT, detectors="basis", **STRENGTHS)
    expected = by_hand.decode(syndromes).iterations
    assert (relay.Decoder(CIRCUIT, detectors="basis").decode(syndromes).iterations != expected).any()
    for problem, studies in (CIRCUIT, both), ("memory.stim", both[::-1]):
        decoder = relay.Decoder(problem, tuned=studies)
        assert options == {"batch_size": 32, "detectors": "basis", **STRENGTHS}
        assert decoder.checks.shape[0] < CIRCUIT.num_detectors and (decoder.checks != by_hand.checks).nnz == 0
        assert (decoder.decode(syndromes).iterations == expected).all()


def test_later_studies_and_keywords_override_and_devices_are_no_more_than_there_are(both, options):
    crown("wide", {"circuit": "memory.stim"}, {"batch_size": 64}, pinned={"devices": 1})
    with Store() as store:
        (record,) = store.studies("wide")
        won = record.default | {"batch_size": 64, "devices": 4096}
        store.add_winner(winner(record, parameters=won, created=now()))
    relay.Decoder(CIRCUIT, tuned=[*both, "wide"], gamma_low=-0.1)
    cores = len(NO_WORKERS.hardware().devices)
    assert options == {"batch_size": 64, "devices": cores, "detectors": "basis", "gamma_low": -0.1, "gamma_high": 0.3}


def test_among_questions_the_one_on_this_problem_is_taken(both, options):
    crown("strengths", BASIS | {"circuit": "noisier.stim"}, {"gamma_low": -0.3})
    for circuit, gamma_low in (CIRCUIT, -0.5), (NOISIER, -0.3):
        relay.Decoder(circuit, tuned="strengths")
        assert options["gamma_low"] == gamma_low
    with pytest.raises(LookupError, match=r"none is known to be on this problem.*'circuit': 'noisier\.stim'"):
        relay.Decoder(surface(0.01), tuned="strengths")
    crown("strengths", BASIS, {"gamma_low": -0.3}, pinned={"legs": 0})
    with pytest.raises(LookupError, match=r"2 different questions.*'legs': 0"):
        relay.Decoder(CIRCUIT, tuned="strengths")


def test_a_shared_setting_applies_to_a_problem_outside_its_sweep(options):
    problem = {"code": "surface", "distance": 3, "shots": 256}
    with Store() as store:
        for noise in (0.01, 0.02):
            tables = {"workload": "relay", "problem": problem | {"noise": noise}, "parameters": {"batch_size": "auto"}}
            study = bind_here(define(tables, {}, "all", "all.toml", Path.cwd()), NO_WORKERS)
            setting = study.default | {"batch_size": 32}
            record = open_study(store, imposed(study, setting), fresh=False)
            store.add_winner(winner(record, parameters=setting, created=now()))
    relay.Decoder(CIRCUIT, tuned="all")
    assert options["batch_size"] == 32


def test_answer_parameters_from_another_problem_are_warned_of_and_speed_parameters_are_not(both):
    relay.Decoder(NOISIER, tuned="batch")
    relay.Decoder(NOISIER, tuned="strengths", **STRENGTHS)
    for problem, keywords in (NOISIER, {}), (CIRCUIT, {"detectors": "all"}):
        with pytest.warns(UserWarning, match="'strengths' sets gamma_low, gamma_high.*another problem") as caught:
            relay.Decoder(problem, tuned=both, **keywords)
        assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: relay.Decoder(CIRCUIT.detector_error_model(), tuned="strengths"), "Give the circuit"),
        (lambda: relay.Decoder(CIRCUIT, tuned={"legs": 3}), "as keywords"),
        (lambda: relay.Decoder(CIRCUIT, db="autotune.db"), "add tuned="),
        (lambda: relay.SinterSampler(tuned="strenghts"), "did you mean 'strengths'"),
        (lambda: tensor_network.contract("a,a", [1.0], [1.0], tuned="batch"), "a study of 'relay'"),
    ],
)
def test_what_cannot_be_applied_is_refused(both, call, message):
    with pytest.raises(autotune.BadInput, match=message):
        call()


def test_the_sinter_classes_take_their_winners_to_a_worker(both, options, monkeypatch):
    crown("whole", {"circuit": "memory.stim"}, STRENGTHS)
    decoder, sampler = pickle.loads(pickle.dumps([relay.SinterDecoder(tuned="whole"), relay.SinterSampler(tuned=both)]))
    Path("autotune.db").unlink()
    decoder.compile_decoder_for_dem(dem=CIRCUIT.detector_error_model(decompose_errors=True))
    assert options.items() >= STRENGTHS.items()

    made = []
    monkeypatch.setattr(library.EngineChoice, "make", lambda choice, model, device: made.append((choice, model)))
    sampler.compiled_sampler_for_task(sinter.Task(circuit=CIRCUIT))
    ((choice, model),) = made
    assert choice == library.EngineChoice.of(STRENGTHS | {"batch_size": 32}, Path.cwd())
    assert model.content_hash() == library.content_hash(CIRCUIT, "basis")


def test_the_problem_of_a_format_1_study_is_recognised(released, options, monkeypatch):
    monkeypatch.setattr("runners.hardware.devices.cpu_model", lambda: released)
    with warnings.catch_warnings(action="ignore"):  # of a later kernel version
        relay.Decoder({"code": "surface", "distance": 3, "noise": 0.02}, tuned="memory", device="cpu")
    assert options == {"batch_size": 32, "detectors": "all", "device": "cpu"}


def test_a_contraction_takes_its_winner(copied):
    Path("formula.cnf").write_text("p cnf 3 2\n1 2 0\n-2 3 0\n")
    crown("count", {"file": "formula.cnf"}, {"precision": "single", "group_size": 4096}, "tensor_network")
    network = tensor_network.network("formula.cnf")
    assert tensor_network.plan(network, tuned="count", path_seconds=0).settings.precision == "single"
    assert tensor_network.contract(network, tuned="count", path_seconds=0) == 4
    with pytest.warns(UserWarning, match="sets precision.*another problem"):
        tensor_network.contract("a,a", np.ones(2), np.ones(2), tuned="count", path_seconds=0)
    crown("whole", {"file": "formula.cnf", "path_seconds": 0}, {"layout": "operand"}, "tensor_network")
    assert copied("whole")["value"] == 4


def test_a_solve_takes_its_winner(copied):
    pytest.importorskip("pyscf")
    crown("h2", H2, {"growth": 3.0}, "sci", pinned={"selector": "perturbative"})
    hamiltonian = sci.molecule(*H2.values())
    assert sci.solve(hamiltonian, 4, tuned="h2").energy == pytest.approx(-1.137284, abs=1e-6)
    keywords = with_tuned(lambda *_, **keywords: keywords, "sci", sci.library.content_hash)
    assert keywords(hamiltonian, tuned="h2") == {"growth": 3.0, "selector": "perturbative"}
    with pytest.warns(UserWarning, match="another problem"):
        sci.solve(sci.molecule("H 0 0 0; H 0 0 0.9", "sto-3g"), 4, tuned="h2")
    assert copied("h2")["solution"].energy == pytest.approx(-1.137284, abs=1e-6)


@pytest.mark.parametrize("function", [relay.Decoder, tensor_network.contract, tensor_network.plan, sci.solve])
def test_help_shows_every_keyword_and_a_process_pool_can_take_the_function(function):
    assert {"tuned", "db", "device"} <= inspect.signature(function).parameters.keys()
    assert pickle.loads(pickle.dumps(function)) is function


def test_the_decoders_code_in_a_report_runs_from_another_folder(both, options, copied):
    copied("strengths")
    assert options.items() >= {"detectors": "basis", **STRENGTHS}.items()


def test_a_reigning_winner_that_stayed_is_applied_whole(both, options):
    """On a count it can stay in a study that does not search all that it sets."""
    crown("strengths", BASIS, {"gamma_low": -0.1})
    study = bind_here(read_study(Path("strengths.toml"), {}), NO_WORKERS)
    with Store() as store:
        record = open_study(store, study, fresh=False)
        store.add_winner(winner(record, parameters=study.default | STRENGTHS, created=now()))
    assert study.space.parameters["gamma_high"].size == 1
    relay.Decoder(CIRCUIT, tuned="strengths", devices=1.0)
    assert STRENGTHS.items() <= options.items()
