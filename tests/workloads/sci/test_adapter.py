"""The workload, through the command line and on real workers."""

import shutil
import subprocess
import sys

import pytest
import tomli_w

import autotune
from autotune.study.definition import read_study
from autotune.study.ranges import Ranges
from runners.hardware import Hardware
from runners.rank import single_rank
from tests.workloads.sci.cases import (
    N2,
    WATER,
    cpu_pipeline,
    exact_energy,
    fcidump_text,
    random_hamiltonian,
    with_exchange,
)
from workloads.contract import Effort, Inputs
from workloads.errors import WrongAnswer
from workloads.sci.adapter import SciWorkload
from workloads.sci.audit import check_round
from workloads.sci.engines.cpu.engine import CpuEngine
from workloads.sci.library import content_hash

SYSTEM = random_hamiltonian(6, 2, 1)
FILE = {"fcidump": "FCIDUMP"}
PERTURBATIVE = {"selector": "perturbative"}
STATED = Inputs(0, "test"), Effort(stated=True)


@pytest.fixture
def study(tmp_path):
    (tmp_path / "FCIDUMP").write_text(fcidump_text(SYSTEM))

    def write(problem, parameters=PERTURBATIVE, **tables):
        text = tomli_w.dumps({"workload": "sci", "problem": problem, "parameters": parameters, **tables})
        (tmp_path / "study.toml").write_text(text)
        return "study.toml"

    return write


def loaded(problem, folder):
    workload, rank = SciWorkload(problem, folder), single_rank("cpu")
    workload.load(rank, workload.prepare(rank))
    return workload, rank


def test_a_file_is_solved_where_pyscf_is_not_installed(study, tmp_path):
    study(FILE)
    code = (
        "import sys; sys.modules['pyscf'] = None; from autotune import sci\n"
        "print(sci.solve(sci.read_fcidump('FCIDUMP'), selector='perturbative', device='cpu').energy)\n"
        "sci.molecule('H 0 0 0; H 0 0 1', 'sto-3g')"
    )
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert float(done.stdout) == pytest.approx(exact_energy(SYSTEM), abs=1e-8)
    assert "pyscf is not installed" in done.stderr


def test_measure_reports_the_energy_and_the_stages(tmp_path):
    problem = {**N2, "max_determinants": 200, "second_order": True, "checkpoint": "state"}
    workload, rank = loaded(problem, tmp_path)
    metrics = workload.measure(rank, PERTURBATIVE, *STATED).metrics
    exact = -107.65282873
    assert 0 < metrics["energy"] - exact < 1e-3
    assert abs(metrics["energy"] + metrics["second_order"] - exact) < 0.2 * (metrics["energy"] - exact)
    assert metrics["determinants"] == 200 and 0.5 < metrics["redundancy"] < 1 and metrics["imbalance"] == 1
    assert 0 < sum(metrics[f"{stage}_seconds"] for stage in ("generate", "infer", "energy")) < metrics["seconds"]
    assert (tmp_path / "state").exists()


def test_a_winner_of_rounds_goes_into_the_library(cli, study, tmp_path):
    problem = {**FILE, "max_determinants": 40, "scope": "round"}
    searched = {"generate_batch": [1, 64], "energy_batch": [3, 64], **PERTURBATIVE}
    result = cli("run", study(problem, searched, search={"trials": 3}), "--device", "cpu", "--json")
    energies = [trial["metrics"]["energy"] for trial in result["trials"]]
    assert len(energies) == 3 and max(energies) - min(energies) < 1e-9
    solution = autotune.sci.solve(SYSTEM, 90, device="cpu", **autotune.best("study"))
    assert solution.energy == pytest.approx(exact_energy(SYSTEM), abs=1e-8)


@pytest.mark.long
def test_weak_scaling_grows_the_space_with_the_devices(cli, study):
    problem = {**FILE, "max_determinants": 20, "scope": "round", "scaling": "weak"}
    found = cli("measure", study(problem, {**PERTURBATIVE, "devices": 2}), "--device", "cpu", "--json")
    assert found["metrics"]["determinants"] == 40


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ({"growth": "auto"}, {"selector": "perturbative", "width": None}),
        ({"width": "auto"}, {"selector": "network", "width": 64}),
        ({"learning_rate": 0.01}, {"selector": "network", "learning_rate": 0.01}),
        ({"width": "auto", "selector": "auto"}, {"selector": "perturbative", "width": None}),
        ({"width": "auto", **PERTURBATIVE}, {"selector": "perturbative", "width": None}),
    ],
)
def test_a_study_that_names_a_parameter_of_the_network_uses_it(study, tmp_path, parameters, expected):
    definition = read_study(tmp_path / study(FILE, parameters), {})
    ranges = Ranges(definition, described(SciWorkload(FILE, tmp_path)))
    default = ranges.default(ranges.space([]))
    assert {name: default.get(name) for name in expected} == expected


def test_a_wrong_kernel_and_a_round_that_depends_on_its_batches_fail(study, tmp_path, monkeypatch):
    study(FILE)
    workload, rank = loaded({**FILE, "max_determinants": 40, "scope": "round"}, tmp_path)
    workload.measure(rank, PERTURBATIVE, *STATED)
    generate = CpuEngine.generate

    def too_large(*arguments):
        targets, values = generate(*arguments)
        return targets, 1.001 * values

    monkeypatch.setattr(CpuEngine, "generate", too_large)
    with pytest.raises(WrongAnswer, match="other speed settings"):
        workload.measure(rank, {**PERTURBATIVE, "energy_batch": 5}, *STATED)
    with pytest.raises(WrongAnswer, match="Slater-Condon"):
        workload.measure(rank, {**PERTURBATIVE, "tile": 8}, *STATED)


def described(workload):
    return workload.describe(Hardware((single_rank("cpu").device,), "a CPU", 1, 2**33))


def test_speed_parameters_keep_the_answer_and_answer_parameters_are_guarded(study, tmp_path):
    study(FILE)
    workload, rank = loaded({**FILE, "max_determinants": 40, "target_energy": -9.0}, tmp_path)
    description = described(workload)
    assert {name for name, knob in description.knobs.items() if knob.changes_answer} == {
        *("selector", "screening", "growth", "final_rounds", "width", "learning_rate", "train_steps")
    }
    assert (description.guard.metric, description.guard.margin, description.guard.enough) == ("energy", 1e-4, -9.0)
    default, rebatched, coarse = (
        workload.measure(rank, {"train_steps": 3, **config}, *STATED).answer
        for config in ({}, {"generate_batch": 3, "infer_batch": 7, "energy_batch": 5}, {"final_rounds": 0})
    )
    assert abs(rebatched.values[0] - default.values[0]) < default.absolute_tolerance
    assert abs(coarse.values[0] - default.values[0]) > default.absolute_tolerance


@pytest.mark.parametrize("scope", ["solve", "round"])
def test_spin_selects_the_state_of_a_file(tmp_path, scope):
    (tmp_path / "FCIDUMP").write_text(fcidump_text(with_exchange(SYSTEM, 0.5)))
    problems = [{**FILE, "scope": scope, "max_determinants": 50, **spin} for spin in ({}, {"spin": 1}, {"spin": 3})]
    workloads = [loaded(problem, tmp_path) for problem in problems]
    samples = [workload.measure(rank, PERTURBATIVE, *STATED) for workload, rank in workloads]
    assert [sample.metrics["spin_squared"] for sample in samples] == pytest.approx([3.75, 0.75, 3.75], abs=0.05)
    assert ["give spin" in "".join(sample.warnings) for sample in samples] == [True, False, False]
    assert len({workload.fingerprint for workload, _ in workloads}) == 3


def test_a_solve_whose_matrix_is_wrong_fails(study, tmp_path, monkeypatch):
    study(FILE)
    workload, rank = loaded({**FILE, "max_determinants": 40}, tmp_path)
    multiply = CpuEngine.multiply
    monkeypatch.setattr(CpuEngine, "multiply", lambda *arguments: 1.5 * multiply(*arguments))
    with pytest.raises(WrongAnswer, match="not that of its wavefunction"):
        workload.measure(rank, PERTURBATIVE, *STATED)


def test_a_device_whose_round_is_not_that_of_the_cpu_engine_fails():
    device, on_cpu = cpu_pipeline(SYSTEM, energy_batch=5, **PERTURBATIVE), cpu_pipeline(SYSTEM)
    check_round(device, on_cpu)
    multiply = device.engine.multiply
    device.engine.multiply = lambda *arguments: 1.01 * multiply(*arguments)
    with pytest.raises(WrongAnswer, match="on the CPU engine"):
        check_round(device, on_cpu)


@pytest.mark.parametrize("system", [{**FILE, "spin": 3}, {"atom": "h4.xyz", "basis": "sto-3g", "spin": 2}])
def test_the_snippet_solves_the_study_from_any_folder(study, tmp_path, monkeypatch, system):
    study(FILE)
    (tmp_path / "h4.xyz").write_text("H 0 0 0\nH 0 0 0.8\nH 0 0 1.7\nH 0 0 2.7\n")
    workload, rank = loaded({**system, "max_determinants": 12}, tmp_path)
    monkeypatch.chdir(tmp_path.parent)
    names = {}
    exec(described(workload).snippet.replace("{best}", repr({**PERTURBATIVE, "device": "cpu"})), names)
    assert names["solution"].energy == pytest.approx(workload.measure(rank, PERTURBATIVE, *STATED).metrics["energy"])
    assert content_hash(names["hamiltonian"]) == workload.content_hash != content_hash(random_hamiltonian(6, 2, 1, 1))


def test_a_problem_is_known_by_its_content(study, tmp_path):
    study(FILE)
    shutil.copy(tmp_path / "FCIDUMP", tmp_path / "copy")
    (tmp_path / "other").write_text(fcidump_text(random_hamiltonian(6, 2, 1, seed=1)))
    first, copy, other = (SciWorkload({"fcidump": name}, tmp_path).fingerprint for name in ("FCIDUMP", "copy", "other"))
    assert first == copy != other


@pytest.mark.parametrize(
    ("problem", "cause"),
    [
        ({"fcidump": "cut"}, "truncated"),
        ({"fcidump": "small"}, "above NORB"),
        ({"fcidump": "FCIDUMB"}, "did you mean 'FCIDUMP'"),
        ({**N2, "charge": 1}, "cannot have spin"),
        ({**N2, "basis": "sto-99g"}, "sto-99g"),
        ({**N2, "atom": "N 0 0 0; N 0 0 0"}, "overlap"),
        ({"atom": WATER}, "needs a basis"),
        ({}, "exactly one"),
        ({**FILE, "spin": 2}, "3 electrons cannot have a spin"),
        ({**FILE, "charge": 1}, "an FCIDUMP has its own"),
        ({**FILE, "scope": "rounds"}, "did you mean 'round'"),
        ({**FILE, "scope": "round", "checkpoint": "state"}, "whole solve"),
        ({**FILE, "max_determinants": 0}, "max_determinants"),
        pytest.param({**FILE, "checkpoint": "cut"}, "not a checkpoint", marks=pytest.mark.long),
    ],
)
def test_bad_input_gets_exit_2_and_its_cause(cli, study, tmp_path, problem, cause):
    (tmp_path / "cut").write_text(fcidump_text(SYSTEM)[:2000])
    (tmp_path / "small").write_text(fcidump_text(SYSTEM).replace("NORB=6", "NORB=5"))
    assert cause in " ".join(cli("measure", study(problem), "--device", "cpu", status=2).err.split())


@pytest.mark.parametrize("selector", ["perturbative", "network"])
@pytest.mark.long
def test_a_round_of_four_times_the_cap_stays_under_it(cli, study, selector):
    """Memory is the worker's resident set, as the operating system counts it."""
    cap_bytes, whole = 20_000_000, dict.fromkeys(("generate_batch", "infer_batch", "energy_batch"), 2**30)
    problem = {**N2, "basis": "cc-pvdz", "frozen": 2, "max_determinants": 1500, "scope": "round"}
    settings = {"selector": selector, "screening": 1e-6, "train_steps": 2}
    unstreamed, capped = (
        cli("measure", study(*tables), "--device", "cpu", "--json")["metrics"]
        for tables in ((problem, settings | whole), (problem | {"device_memory": cap_bytes}, settings))
    )
    assert capped["peak_memory_bytes"] <= cap_bytes <= unstreamed["peak_memory_bytes"] / 4
    assert capped["spilled_bytes"] > 0 == unstreamed["spilled_bytes"]
    assert capped["energy"] == pytest.approx(unstreamed["energy"], abs=1e-9)


@pytest.mark.long
def test_a_round_runs_on_84_qubits(cli, study, reference_data):
    problem = {"fcidump": str(reference_data / "sci/fcidump/cr2_svp_block2.fcidump"), "max_determinants": 200}
    found = cli("measure", study(problem | {"scope": "round"}, {"screening": 1e-3}), "--device", "cpu", "--json")
    assert -2086.51 < found["metrics"]["energy"] < -2085.54  # between the published energy and Hartree-Fock's


@pytest.mark.gpu
def test_a_gpu_keeps_the_contract_without_pyscf(study, tmp_path):
    study(FILE)
    autotune.check_workload("sci", {**FILE, "max_determinants": 40}, folder=tmp_path, device="gpu")
