"""What the workload tells the tuner about answers, and how it checks them."""

import json
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import autotune
from runners.launch.launcher import Launcher
from runners.rank import SingleRank, single_rank
from tests.workloads.tensor_network.cases import MACHINE, state_vector
from tests.workloads.tensor_network.test_adapter import CIRCUIT, SINGLE, loaded
from workloads.errors import WrongAnswer
from workloads.tensor_network import library
from workloads.tensor_network.adapter import TensorNetworkWorkload
from workloads.tensor_network.audit import Audit
from workloads.tensor_network.execution.executor import cpu_engine
from workloads.tensor_network.inputs.qsim import sycamore_like
from workloads.tensor_network.job import Job
from workloads.tensor_network.settings import Settings

SMALL_TILES = {"layout": "operand", "cpu_tile_bytes": 1024}


def agree(first, second):
    size = max(math.hypot(*first.values), math.hypot(*second.values))
    return math.dist(first.values, second.values) <= first.tolerance * size + first.absolute_tolerance


def description_of(problem, folder=Path()):
    return TensorNetworkWorkload(problem, folder).describe(Launcher("local", "cpu").hardware())


def test_precision_is_guarded_and_not_searched_by_default():
    description = description_of(CIRCUIT | {"tolerance": 1e-6})
    answer_knobs = {name: knob for name, knob in description.knobs.items() if knob.changes_answer}
    assert answer_knobs.keys() == {"precision", "gpu_dot"} and not any(k.searched for k in answer_knobs.values())
    assert (description.guard.metric, description.guard.enough) == ("relative_error", 1e-6)


@pytest.mark.parametrize("precision", [{}, SINGLE])
def test_an_answer_follows_the_network_and_not_the_slicing(precision):
    whole = loaded(CIRCUIT)(precision)
    sliced = loaded(CIRCUIT | {"device_memory": "80kB"})(precision | SMALL_TILES)
    assert sliced.metrics["slices"] > whole.metrics["slices"] and agree(whole.answer, sliced.answer)
    assert not agree(whole.answer, replace(whole.answer, values=[1.01 * value for value in whole.answer.values]))


def test_answers_agree_where_every_digit_cancels(tmp_path):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 96, 96))
    b -= a * (a * b).sum() / (a * a).sum()
    np.savez(tmp_path / "n.npz", a, b.T)
    (tmp_path / "n.json").write_text(
        json.dumps({"inputs": ["ab", "ba"], "output": "", "size_dict": {"a": 96, "b": 96}})
    )
    measure = loaded({"file": "n.json", "arrays": "n.npz"}, folder=tmp_path)
    first, second = measure({}).answer, measure(SMALL_TILES).answer
    assert first.values != second.values and agree(first, second) and first.absolute_tolerance < 1e-9


def test_an_answer_beyond_a_float_still_tells_values_apart(tmp_path):
    answers = []
    for clause in ("1 2 0", "1 2 3 0"):
        (tmp_path / "f.cnf").write_text(f"p cnf 3000 1\n{clause}\n")
        answers.append(loaded({"file": "f.cnf"}, folder=tmp_path)({}).answer)
    assert answers[0].values[0] / answers[1].values[0] == pytest.approx(6 / 7) and not agree(*answers)


def test_a_sample_of_slices_has_no_answer():
    assert loaded(CIRCUIT | {"device_memory": "80kB", "sample_above_seconds": 1e-6})(SMALL_TILES).answer is None


def test_a_gpu_engine_is_held_against_the_cpus(monkeypatch):
    def idle_engine(rank, plan):
        engine = cpu_engine(rank, plan)
        engine.compile = lambda calls: lambda: None
        return engine

    job = Job.search(TensorNetworkWorkload(CIRCUIT, Path())._problem.network, None, 0.1, MACHINE)
    rank, plan = SingleRank(replace(single_rank("cpu").device, kind="gpu")), job.plan(Settings(), 2**30)
    audit = Audit(job, 1e-4, 2**30)
    monkeypatch.setattr("workloads.tensor_network.audit.device_engine", idle_engine)
    with pytest.raises(WrongAnswer, match="the GPU and the CPU"):
        audit.check_engine(rank, plan)
    monkeypatch.setattr("workloads.tensor_network.audit.device_engine", cpu_engine)
    audit.check_engine(rank, plan)


def test_the_library_knows_a_studys_problem_by_its_content(tmp_path):
    keys = {"generator": "surface_code", "bitstring": "0" * 16 + "1"}
    studied = TensorNetworkWorkload(keys | {"path_seconds": 1, "device_memory": "1GB"}, tmp_path).content_hash
    assert studied == library.content_hash(library.network(**keys))
    assert studied != library.content_hash(library.network(generator="surface_code"))
    a, b = np.random.default_rng(0).normal(size=(2, 3, 3))
    np.savez(tmp_path / "n.npz", a, b)
    (tmp_path / "n.json").write_text(json.dumps({"inputs": ["ab", "ba"], "output": "a", "size_dict": {"a": 3, "b": 3}}))
    studied = TensorNetworkWorkload({"file": "n.json", "arrays": "n.npz"}, tmp_path).content_hash
    assert studied == library.content_hash("ij,ji->i", a, np.asfortranarray(b))
    assert studied not in (library.content_hash("ij,ji->j", a, b), library.content_hash("ij,ji->i", b, a))


def test_the_snippet_rebuilds_the_problem_from_any_folder(tmp_path):
    (tmp_path / "it's.cnf").write_text("p cnf 3 1\n1 2 0\n")
    cases = [({"file": "it's.cnf", "device_memory": "1GB", "tolerance": 1e-3}, 6)]
    cases.append((CIRCUIT | {"seed": 3}, state_vector(sycamore_like(4, 4, 10, 3))[0]))
    for problem, wanted in cases:
        names = {"autotune": autotune}
        exec(description_of(problem, tmp_path).snippet.replace("{best}", "{'device': 'cpu'}"), names)
        assert names["value"] == pytest.approx(wanted)
