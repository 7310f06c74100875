"""The workload, alone and on a team of two."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from runners.hardware import Device
from runners.hardware.devices import local_hardware
from runners.launch.launcher import Launcher
from runners.meters import Meter
from runners.rank import SingleRank, single_rank
from workloads.contract import Effort, Inputs
from workloads.errors import BadInput, WrongAnswer
from workloads.relay.adapter import RelayWorkload
from workloads.relay.audit import AUDIT_SHOTS
from workloads.relay.engines.cpu.engine import CpuEngine
from workloads.relay.engines.interface import Shard
from workloads.relay.experiment.sampling import ModelShots
from workloads.relay.experiment.tally import host_tallies
from workloads.relay.library import content_hash
from workloads.relay.problem import ProblemTable, load_problem
from workloads.relay.settings import Settings, device_bytes
from workloads.support.stim_circuits import surface_circuit

PROBLEM = {"code": "bb72", "noise": 0.005, "detectors": "basis", "shots": 1500}
CONFIG = {"batch_size": 64, "legs": 3}
INPUTS = Inputs(0, "test")
COUNTS = ("shots", "failures", "first_pass_failures", "unconverged", "mean_iterations", "mean_legs")
COUNTS += ("wrong_observables", "median_iterations", "p99_iterations", "p999_iterations")
HOPELESS = {"gamma_low": 1.5, "gamma_high": 1.9, "legs": 50}
GPU_KNOBS = {"gpu_block_shots", "gpu_block_nodes", "gpu_warps", "gpu_graphs", "gpu_sampling"}
CPU = local_hardware("cpu")
_workloads = {}


def on_gpus(count, memory_bytes):
    return replace(CPU, devices=tuple(Device("gpu", "a GPU", memory_bytes, index) for index in range(count)))


def measure_on(rank, effort, config=(), inputs=INPUTS, folder=Path()):
    if folder not in _workloads:
        _workloads[folder] = RelayWorkload(PROBLEM, folder)
        _workloads[folder].load(rank, b"")
    return _workloads[folder].measure(rank, CONFIG | dict(config), inputs, effort)


def measure(*arguments, **more):
    return measure_on(single_rank("cpu"), *arguments, **more)


def counts(sample):
    return {name: sample.metrics[name] for name in COUNTS}, sample.events, sample.answer, sample.histograms


@pytest.fixture(scope="module")
def stated():
    return measure(Effort(stated=True))


@pytest.fixture(scope="module")
def team(stated):  # after it, so that the workers find the kernels compiled
    launcher = Launcher("local", "cpu")
    with launcher.team(launcher.take(2)) as team:
        yield team


@pytest.fixture(scope="module")
def description():
    return RelayWorkload(PROBLEM, Path()).describe(CPU)


def test_amplified_shots_are_decoded_with_the_problems_own_priors(monkeypatch):
    """Remembered first passes of the same stream's true shots must not answer them."""
    true, inputs = measure(Effort(units=200, reuse=True)), replace(INPUTS, amplification=1.5)
    seen, decode = [], CpuEngine.decode
    monkeypatch.setattr(CpuEngine, "decode", lambda own, *a, **k: seen.append(own.model) or decode(own, *a, **k))
    plain, reused = (measure(Effort(units=200, reuse=reuse), inputs=inputs) for reuse in (False, True))
    assert counts(reused) == counts(plain) and plain.metrics["failures"] > 2 * true.metrics["failures"] > 0
    assert {model.content_hash() for model in seen} == {RelayWorkload(PROBLEM, Path()).content_hash}


def test_a_sample_holds_what_the_description_promises(stated, description):
    metrics = stated.metrics
    assert set(metrics) == set(description.metrics) - {"joules"}
    assert metrics["shots"] == stated.units == description.units == 1500
    assert 0 < metrics["first_pass_failures"] < metrics["failures"] - metrics["unconverged"] < metrics["failures"]
    assert set(stated.events["unconverged"]) < set(stated.events["failures"])
    assert len(stated.events["failures"]) == metrics["failures"]
    assert metrics["edge_updates"] == round(7776 * 1500 * metrics["mean_iterations"])
    assert metrics["shots_per_second"] == 1500 / metrics["seconds"] < metrics["decode_shots_per_second"]
    assert not stated.warnings and not stated.cut_short


def test_wrong_observables_and_quantiles_are_those_of_the_engines_answers(stated):
    model = load_problem(ProblemTable(**PROBLEM), Path()).model
    with mock.patch.object(ModelShots, "sample", autospec=True, side_effect=ModelShots.sample) as sampler:
        measure(Effort(units=1))
    shots = ModelShots(model).sample(sampler.call_args.args[1], np.arange(1500))
    (decoded,) = CpuEngine(model, Settings(**CONFIG)).decode([Shard(0, shots.syndromes)])
    wrong = np.flatnonzero((decoded.observables != shots.observables).any(axis=1))
    assert stated.events["wrong_observables"] == wrong.tolist()
    assert stated.metrics["wrong_observables"] == len(wrong) < stated.metrics["failures"]
    quantiles = [stated.metrics[f"{name}_iterations"] for name in ("median", "p99", "p999")]
    assert quantiles == np.sort(decoded.iterations)[[749, 1484, 1498]].tolist()


@pytest.mark.parametrize("batch_size", [1, 1000, 4096])
def test_answers_do_not_depend_on_the_batch_size(stated, batch_size):
    assert counts(measure(Effort(units=1500), {"batch_size": batch_size})) == counts(stated)


def test_answers_do_not_depend_on_the_device_count(stated, team):
    assert counts(team.run(measure_on, Effort(stated=True))[0]) == counts(stated)


@pytest.mark.parametrize("units", [1, 17, 300])
def test_units_are_the_first_shots_of_the_inputs(stated, team, units):
    sample = team.run(measure_on, Effort(units=units))[0]
    assert sample.units == units
    assert sample.events["failures"] == [shot for shot in stated.events["failures"] if shot < units]


@pytest.mark.parametrize("inputs", [Inputs(1, "test"), Inputs(0, "other"), Inputs(0, "test", 1)])
def test_other_inputs_are_other_shots(stated, inputs):
    failures = measure(Effort(stated=True), inputs=inputs).events["failures"]
    assert len(set(failures) & set(stated.events["failures"])) < len(failures) / 3


def test_every_batch_size_is_timed_on_the_same_shots_and_a_stated_measurement_warns(stated, team, monkeypatch):
    sampled, sample_shots = [], ModelShots.sample
    monkeypatch.setattr(ModelShots, "sample", lambda *given: sampled.append(given[2]) or sample_shots(*given))
    for batch_size in (16, 500, 4096):
        measure(Effort(units=1), {"batch_size": batch_size})  # the audit samples too
        sampled.clear()
        assert counts(measure(Effort(), {"batch_size": batch_size})) == counts(stated)
        assert np.array_equal(np.concatenate(sampled), np.arange(1500))
    sample = team.run(measure_on, Effort(stated=True), {"batch_size": 256})[0]
    assert sample.units == 1500
    assert "shots = 2048" in sample.warnings[0]


def test_remembered_first_passes_save_work_and_change_no_count(team, description):
    inputs, interval = Inputs(0, "reuse"), {"gamma_low": -0.1, "gamma_high": 0.8, "gamma_seed": 3}
    assert "seconds" in team.run(measure_on, Effort(units=1000, reuse=True), {"legs": 0}, inputs)[0].metrics
    plain = measure(Effort(units=1500), interval, inputs)
    partly = team.run(measure_on, Effort(units=1500, reuse=True), interval, inputs)[0]
    wholly = team.run(measure_on, Effort(units=1500, reuse=True), interval, inputs, ranks=1)[0]
    assert counts(partly) == counts(wholly) == counts(plain)
    assert wholly.metrics["edge_updates"] < partly.metrics["edge_updates"] < plain.metrics["edge_updates"]
    assert not [name for name in partly.metrics if description.metrics[name].kind == "timing"]


@pytest.mark.parametrize("change", [{"gamma0": 0.3}, {"pre_iterations": 20}, {"solutions": 2}])
def test_another_first_pass_is_not_remembered(change):
    measure(Effort(units=300, reuse=True))
    reusing, plain = (measure(Effort(units=300, reuse=reuse), change) for reuse in (True, False))
    assert counts(reusing) == counts(plain)
    assert reusing.metrics["edge_updates"] == plain.metrics["edge_updates"]


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("give_up", [{"failures": 5}, {"wrong_observables": 5}, {"mean_iterations": 20_000}])
def test_a_hopeless_candidate_is_cut_short(team, ranks, give_up):
    sample = team.run(measure_on, Effort(units=10**9, give_up=give_up), HOPELESS, ranks=ranks)[0]
    assert sample.cut_short and sample.units < 5000
    totals = {
        **sample.metrics,
        "mean_iterations": sample.metrics["mean_iterations"] * sample.units,
    }
    assert all(totals[name] > limit for name, limit in give_up.items())
    assert "shots_per_second" not in sample.metrics and sample.answer is None


def test_limits_that_are_only_reached_change_nothing(stated, team):
    limits = {
        "failures": stated.metrics["failures"],
        "mean_iterations": round(1500 * stated.metrics["mean_iterations"]),
    }
    sample = team.run(measure_on, Effort(units=1500, give_up=limits))[0]
    assert not sample.cut_short
    assert counts(sample) == counts(stated)


def test_a_wrong_answer_on_one_rank_costs_only_the_trial(team, tmp_path):
    (tmp_path / "liar.py").write_text(
        "import numpy as np\n"
        "def make(checks, priors):\n"
        "    return lambda s: {'corrections': np.zeros((len(s), len(priors))), 'converged': np.ones(len(s))}\n"
    )
    with pytest.raises(WrongAnswer, match="claims convergence"):
        team.run(measure_on, Effort(units=8), {"engine": "liar:make"}, INPUTS, tmp_path, expected=(WrongAnswer,))
    assert team.running


def test_a_gpu_must_decode_as_the_cpu_does_at_the_trials_own_batch_size(stated, monkeypatch):
    class WrongInItsLastSlots(CpuEngine):
        def decode(self, *arguments, **more):
            for decoded in super().decode(*arguments, **more):
                decoded.observables[500 : self.settings.batch_size] = 0
                yield decoded

    def make(name, model, settings, device="cpu"):
        return (CpuEngine if device == "cpu" else WrongInItsLastSlots)(model, settings)

    for module in ("audit", "engines.choice"):
        monkeypatch.setattr(f"workloads.relay.{module}.make_engine", make)
    gpu = SingleRank(Device("gpu", "a GPU", 10**10))
    monkeypatch.setattr("workloads.relay.adapter.Meter", lambda rank: Meter(single_rank("cpu")))
    assert measure_on(gpu, Effort(stated=True), {"batch_size": 256}).answer == stated.answer
    with pytest.raises(WrongAnswer, match="other observables than the CPU engine, at batch_size = 512"):
        measure_on(gpu, Effort(stated=True), {"batch_size": 512})


@pytest.mark.parametrize("noise", ["X_ERROR(0.1) 0", "E(0.1) X0\nELSE_CORRELATED_ERROR(0.2) X1"])
def test_a_gpu_samples_only_an_exact_model_and_is_audited_first(stated, tmp_path, monkeypatch, noise):
    pytest.importorskip("triton")
    (tmp_path / "a.stim").write_text(
        f"{noise}\nM 0 1\nDETECTOR rec[-1]\nDETECTOR rec[-2]\nOBSERVABLE_INCLUDE(0) rec[-2]"
    )
    workload, gpu, counted = RelayWorkload({"circuit": "a.stim"}, tmp_path), SingleRank(Device("gpu", "a", 10**10)), []
    for module in ("audit", "engines.choice"):
        monkeypatch.setattr(f"workloads.relay.{module}.make_engine", lambda _, *given: CpuEngine(*given[:2]))
    monkeypatch.setattr("workloads.relay.adapter.Meter", lambda rank: Meter(single_rank("cpu")))
    monkeypatch.setattr(
        "workloads.relay.experiment.gpu_sampling.device_tallies",
        lambda engine, stream, stop: counted.append(stream.counted) or host_tallies(engine, stream, stop),
    )
    workload.load(gpu, b"")
    assert workload.measure(gpu, {"gpu_sampling": True}, INPUTS, Effort(units=100)).units == 100
    exact = "ELSE" not in noise
    assert counted == ([AUDIT_SHOTS, 100] if exact else [])
    assert (True in workload.describe(on_gpus(1, 10**10)).knobs["gpu_sampling"].suggested) == exact


def measure_as_a_gpu_team(rank):
    """A real team, whose cores pass for GPUs."""
    gpu = mock.Mock(wraps=rank, index=rank.index, size=rank.size, device=Device("gpu", "a GPU", 10**10))
    with (
        mock.patch("workloads.relay.engines.choice.make_engine", lambda _, *given: CpuEngine(*given[:2])),
        mock.patch("workloads.relay.adapter.audit_gpu"),
        mock.patch("workloads.relay.adapter.Meter", lambda _: Meter(rank)),
    ):
        return measure_on(gpu, Effort(), {"batch_size": 65})


def test_a_team_at_its_steady_rate_counts_only_the_stated_shots(stated, team):
    timing = team.run(measure_as_a_gpu_team)[0]
    assert counts(timing) == counts(stated) and "saturating_shots" in timing.metrics
    assert timing.metrics["device_seconds"] == pytest.approx(2 * 1500 / timing.metrics["shots_per_second"])


def test_a_teams_extra_shots_are_timed_and_not_counted(stated, team):
    timing = team.run(measure_on, Effort())[0]
    assert counts(timing) == counts(stated) and timing.metrics["edge_updates"] == stated.metrics["edge_updates"]
    assert timing.metrics["shots_per_second"] == 1500 / timing.metrics["seconds"]


def test_the_answer_follows_the_decodings(stated):
    changes = [{"legs": 2}, {"gamma_seed": 1}, {"precision": "float32"}]
    answers = {measure(Effort(stated=True), change).answer for change in changes}
    assert len(answers | {stated.answer, measure(Effort(units=1499)).answer}) == 5


def test_answer_parameters_are_marked_and_guarded(description):
    speed = {name for name, knob in description.knobs.items() if not knob.changes_answer}
    assert speed == {"batch_size", "devices", *GPU_KNOBS}
    assert (description.guard.metric, description.guard.margin) == ("failures", 0)


@pytest.mark.parametrize(
    "problem", [PROBLEM | {"rounds": 2}, {"circuit": "it's.txt", "detectors": "basis"}, {"dem": "model.txt"}]
)
def test_the_snippet_runs_and_decodes_the_studys_own_matrices(tmp_path, problem):
    circuit = surface_circuit("surface_code:rotated_memory_z", 3, 2, 0.004)
    circuit.to_file(tmp_path / "it's.txt")
    circuit.detector_error_model().to_file(tmp_path / "model.txt")
    workload, names = RelayWorkload(problem, tmp_path), {}
    exec(workload.describe(CPU).snippet.replace("{best}", "{'legs': 2, 'device': 'cpu'}"), names)
    decoder = names["decoder"]
    assert content_hash((decoder.checks, decoder.priors, decoder.observables)) == workload.content_hash
    assert len(names["predicted"]) == 1000


def test_every_form_of_a_problem_has_the_studys_content_hash(tmp_path):
    table = {"code": "surface", "distance": 3, "rounds": 12, "noise": 0.004}
    circuit = surface_circuit("surface_code:rotated_memory_x", 3, 12, 0.004)
    circuit.to_file(tmp_path / "memory.stim")
    whole, basis = (RelayWorkload(table | {"detectors": d}, tmp_path).content_hash for d in ("all", "basis"))
    forms = [table, circuit, circuit.flattened(), tmp_path / "memory.stim"]
    models = [circuit.detector_error_model(decompose_errors=decompose) for decompose in (False, True)]
    assert {content_hash(form) for form in forms + models} == {whole}
    assert {content_hash(form, "basis") for form in forms} == {basis}
    assert len({whole, basis, content_hash(table | {"noise": 0.00401}), content_hash(table | {"rounds": 11})}) == 4


@pytest.mark.parametrize("kind", ["cpu", "gpu"])
def test_a_batch_that_does_not_fit_is_refused_before_it_is_tried(stated, kind):
    with pytest.raises(MemoryError, match="batch_size = 16,777,216"):
        measure_on(SingleRank(Device(kind, "a small one", 10**9)), Effort(), {"batch_size": 2**24})


def test_auto_goes_up_to_the_largest_batch_that_fits_a_gpu():
    workload = RelayWorkload(PROBLEM, Path())
    description = workload.describe(on_gpus(8, 10**9))
    largest = description.knobs["batch_size"].suggested.high
    assert 0.4e9 < device_bytes(workload._problem.model, Settings(batch_size=largest)) < 1e9
    assert description.knobs["devices"].suggested.high == 8
    small, large = (description.estimate_seconds({"batch_size": n, "devices": 1}) for n in (1024, 4096))
    assert large == pytest.approx(4 * small)
    with pytest.raises(BadInput, match="runs on a CPU"):
        description.knobs["engine"].check("numba")


def test_only_knobs_that_change_no_answer_are_searched(description):
    def searched(description):
        return {name for name, knob in description.knobs.items() if knob.searched}

    assert searched(description) == {"batch_size", "devices"}
    on_gpu = searched(RelayWorkload(PROBLEM, Path()).describe(on_gpus(1, 10**10)))
    assert on_gpu - searched(description) == GPU_KNOBS
    assert description.knobs["gpu_graphs"].default is description.knobs["gpu_sampling"].default is False


@pytest.mark.parametrize(("text", "cure"), [("error(0.1) D0", "no observables"), ("error(0) D0 L0", "no noise")])
def test_failures_cannot_be_tuned_where_there_can_be_none(tmp_path, description, text, cure):
    (tmp_path / "model.dem").write_text(text)
    assert cure in RelayWorkload({"dem": "model.dem"}, tmp_path).describe(CPU).metrics["failures"].unusable
    assert description.metrics["failures"].unusable is None


def test_the_controller_loads_no_kernel():
    script = (
        "import sys, pathlib, runners.hardware.devices, workloads.relay.interop.keywords\n"
        "assert not {'numpy', 'stim'} & set(sys.modules)\n"
        "from workloads.relay.adapter import RelayWorkload as W\n"
        "W(W.example, pathlib.Path()).describe(runners.hardware.devices.local_hardware('cpu'))\n"
        "assert not {'torch', 'numba', 'triton', 'sinter'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.long
def test_ten_times_the_shots_take_the_same_memory(team):
    few, many = (team.run(measure_on, Effort(units=n))[0].metrics["peak_memory_bytes"] for n in (40_000, 400_000))
    assert many < 1.05 * few


@pytest.mark.gpu
@pytest.mark.parametrize("switch", [{}, {"gpu_graphs": True}, {"gpu_sampling": True}], ids=str)
def test_a_gpu_gives_the_counts_of_a_cpu_at_any_batch_size(stated, switch):
    for batch_size in (64, 1000, 4096):
        for effort in (Effort(), *(Effort(units=1500, reuse=reuse) for reuse in (False, True, True))):
            sample = measure_on(single_rank("gpu"), effort, {"batch_size": batch_size} | switch)
            assert counts(sample) == counts(stated)
