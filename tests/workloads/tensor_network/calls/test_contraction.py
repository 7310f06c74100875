"""`compile`, saved plans, and what `contract` keeps between calls."""

import json
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import psutil
import pytest
import threadpoolctl

from autotune import tensor_network as tn
from runners.errors import WorkerFailure
from tests.workloads.tensor_network.cases import numpy_value, random_array, random_network
from tests.workloads.tensor_network.execution.test_underflow import is_right, uneven_network
from workloads.errors import BadInput
from workloads.tensor_network.calls import kept, resident
from workloads.tensor_network.calls import workers as remote
from workloads.tensor_network.calls.kept import KEPT
from workloads.tensor_network.execution.executor import Executor
from workloads.tensor_network.job import Job
from workloads.tensor_network.scaling import Extended

CHAIN = "ab,bc,cd->da"
CPU = {"device": "cpu", "path_seconds": 0}


def chain(seed, size=6, is_complex=False):
    return list(random_array(np.random.default_rng(seed), (3, size, size), is_complex))


def assert_chain(function, arrays):
    np.testing.assert_allclose(function(*arrays), np.einsum(CHAIN, *arrays, optimize=True), atol=1e-9)


def contract_chain(*arrays, **options):
    return tn.contract(CHAIN, *arrays, **CPU, **options)


@pytest.fixture
def made(monkeypatch):
    """Lists each plan and each arena that is made, from an empty cache on."""
    tn.clear_cache()
    events, plan = [], Job.plan
    monkeypatch.setattr(Job, "plan", lambda *given: events.append("plan") or plan(*given))
    monkeypatch.setattr(resident, "Executor", lambda *given: events.append("arena") or Executor(*given))
    return events


@pytest.mark.parametrize("precision", ["single", "double"])
def test_any_network_takes_new_arrays_of_any_scale_and_order(precision):
    for seed in range(25):
        network, rng = random_network(seed, tensors=1 + seed % 7), np.random.default_rng(seed)
        with tn.compile(replace(network, arrays=[0 * a for a in network.arrays]), precision=precision, **CPU) as run:
            for scale in (1.0, 1e-40, 1e40):
                arrays = [scale * random_array(rng, a.shape[::-1], a.dtype.kind == "c") for a in network.arrays]
                arrays = [np.asarray(array).T for array in arrays]
                wanted = numpy_value(replace(network, arrays=arrays))
                tolerance = (2e-4 if precision == "single" else 1e-11) * abs(wanted).max()
                np.testing.assert_allclose(run(*arrays), wanted, rtol=0, atol=tolerance)
            assert not run().any()


@pytest.mark.parametrize("precision", ["single", "double"])
def test_no_underflow_in_new_arrays_goes_unnoticed(precision):
    for seed in range(20):
        network, exact = uneven_network(seed, [4, 30, 60, 100][seed % 4])
        with tn.compile(network, precision=precision, **CPU) as run:
            for _ in range(2):
                mantissa, exponent = run(*network.arrays, with_exponent=True)
                assert is_right(Extended.of(np.asarray(mantissa), exponent), exact, precision), seed


def test_entries_at_the_ends_of_the_range_count():
    with tn.compile("a,a", np.ones(2), np.ones(2), **CPU) as dot:
        assert dot(np.array([5e-324, 0]), np.array([2.0**1023, 1])) == 2.0**-51
        assert dot(np.array([1e-170, 1e170]), np.array([1e170, 1e-170])) == pytest.approx(2)
        assert dot(np.ones(2), np.ones(2)) == 2


def test_a_compiled_contraction_plans_and_allocates_once(made):
    with tn.compile(CHAIN, *chain(0, 32), device_memory="40kB", cpu_tile_bytes=512, **CPU) as run:
        assert made == ["plan", "arena"] and run.plan.tree.slices > 1
        for seed in range(3):
            assert_chain(run, chain(seed, 32))
    assert made == ["plan", "arena"]
    with pytest.raises(BadInput, match="is closed"):
        run(*chain(0, 32))


def test_other_types_than_the_compiled_ones_are_right_too():
    with tn.compile(CHAIN, *chain(0), **CPU) as run:
        assert_chain(run, chain(1, is_complex=True))
        assert_chain(run, chain(2))
        large = [(array * 2**18).astype(int) for array in chain(3)]
        np.testing.assert_array_equal(run(*large), np.einsum(CHAIN, *large), strict=True)
        assert run(*(array.astype("f4") for array in chain(4))).dtype == np.float32


def test_the_arrays_of_a_read_network_give_its_value():
    network = tn.network(generator="sycamore", rows=2, columns=3)
    with tn.compile(network, **CPU) as run:
        assert run(*network.arrays) == run() == pytest.approx(numpy_value(network))
        assert run(replace(network, exponent=3)) == 8 * run()
        with pytest.raises(BadInput, match="another structure"):
            run(tn.network(generator="sycamore", rows=3, columns=3))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        (chain(0)[:2], "takes 3 arrays, and 2 were given"),
        ([*chain(0)[:2], np.eye(5)], r"array 2 has shape \(5, 5\), and the contraction was compiled for \(6, 6\)"),
        ([*chain(0)[:2], np.full((6, 6), np.nan)], "array 2, of type float64, holds something other than finite"),
        ([*chain(0)[:2], np.full((6, 6), "a")], "array 2, of type <U1"),
    ],
)
def test_wrong_arrays_are_named_and_cost_one_call(arrays, message):
    with tn.compile(CHAIN, *chain(0), **CPU) as run:
        with pytest.raises(BadInput, match=message):
            run(*arrays)
        assert_chain(run, chain(1))


@pytest.mark.parametrize("with_exponent", [False, True])
def test_a_result_shares_no_memory_with_the_next_or_with_its_operand(with_exponent):
    for function in (lambda *a, **k: tn.contract("a->a", *a, **CPU, **k), tn.compile("a->a", np.ones(2), **CPU)):
        operand = np.array([0.5, 0.75])
        first = function(operand, with_exponent=with_exponent)
        function(np.array([0.625, 0.5]), with_exponent=with_exponent)
        operand[:] = 0
        assert (first[0] if with_exponent else first).tolist() == [0.5, 0.75]


def test_contract_reuses_a_structure_under_any_names(made):
    for seed, equation in enumerate([CHAIN, CHAIN, "xy,yz,zw->wx"]):
        assert_chain(lambda *arrays, equation=equation: tn.contract(equation, *arrays, **CPU), chain(seed))
    assert made == ["plan", "arena"]
    tn.clear_cache()
    assert KEPT.kept_bytes == 0
    assert_chain(contract_chain, chain(0))
    assert made == ["plan", "arena"] * 2


def test_contract_uses_the_zeros_of_each_call_and_of_no_other():
    dense, diagonal = chain(0, 64), [np.diag(array[0]) for array in chain(1, 64)]
    assert tn.plan("ab,bc,ca", *diagonal, **CPU).flops < tn.plan("ab,bc,ca", *dense, **CPU).flops / 100
    for arrays in (diagonal, dense, diagonal):
        assert_chain(contract_chain, arrays)


def test_what_contract_keeps_is_bounded(made, monkeypatch):
    monkeypatch.setattr(kept, "MOST_KEPT_BYTES", 300_000)
    monkeypatch.setattr(kept, "MOST_KEPT_PLANS", 8)
    for size in range(30, 40):
        assert_chain(contract_chain, chain(0, size))
        assert 0 < KEPT.kept_bytes <= 300_000
    for size, wanted in [
        (39, []),
        (32, ["arena"]),
        (30, ["plan", "arena"]),
        (128, ["plan", "arena"]),
        (128, ["arena"]),
    ]:
        made.clear()
        assert_chain(contract_chain, chain(1, size))
        assert made == wanted and KEPT.kept_bytes <= 300_000
    contract_chain(*chain(0), device_memory=20_000)
    assert KEPT.kept_bytes <= 20_000


def test_threads_get_their_own_results_and_leave_blas_as_it_was():
    def work(seed):
        for turn in range(10):
            for function in (run, contract_chain):
                assert_chain(function, chain(100 * seed + turn, 48))

    with tn.compile(CHAIN, *chain(0, 48), **CPU) as run, threadpoolctl.threadpool_limits(2, "blas"):
        before = threadpoolctl.threadpool_info()
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(4)))
        assert threadpoolctl.threadpool_info() == before


def assert_passes_in_a_fork(function):
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    child.join(120)
    child.kill()
    assert child.exitcode == 0


def test_a_child_that_is_forked_during_a_call_can_call_too():
    with tn.compile(CHAIN, *chain(0), **CPU) as run, run._lock, KEPT._lock:
        assert_passes_in_a_fork(lambda: [assert_chain(function, chain(1)) for function in (run, contract_chain)])


def test_a_saved_plan_runs_again_with_no_search(made, tmp_path):
    file, arrays = tmp_path / "plan.json", chain(0, 32, is_complex=True)
    plan = tn.compile(CHAIN, *arrays, device_memory="70kB", cpu_tile_bytes=512, **CPU).plan
    plan.save(file)
    made.clear()
    for given in (file, str(file), tn.load_plan(file)):
        with tn.compile(CHAIN, *arrays, plan=given, device="cpu") as run:
            assert (run.plan.steps, run.plan.offsets, run.plan.settings) == (plan.steps, plan.offsets, plan.settings)
            assert_chain(run, chain(1, 32, is_complex=True))
    assert "plan" not in made and plan.tree.slices > 1
    assert tn.plan(CHAIN, *arrays, plan=file, precision="single", device="cpu").settings.precision == "single"
    with pytest.raises(BadInput, match="for another network"):
        tn.contract(CHAIN, *chain(0), plan=file, device="cpu")


def test_contract_keeps_the_plan_of_a_file_until_that_changes(made, tmp_path):
    file = tmp_path / "plan.json"
    for size in (6, 8):
        tn.plan(CHAIN, *chain(0, size), **CPU).save(file)
        made.clear()
        for seed in range(3):
            assert_chain(lambda *arrays: contract_chain(*arrays, plan=file), chain(seed, size))
        assert made == ["arena"]


@pytest.mark.parametrize("is_complex", [False, True])
def test_a_plan_without_the_newer_keys_loads(tmp_path, is_complex):
    plan = tn.plan(CHAIN, *chain(0, 32, is_complex), machine=tn.H100, devices=2, device_memory="1GB")
    plan.save(file := tmp_path / "plan.json")
    content = json.loads(file.read_text())
    del content["is_complex"], content["memory_bytes"]
    file.write_text(json.dumps(content))
    assert tn.load_plan(file).summary() == plan.summary()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"pairs": [[', '"pairs": [[9'),
        ('"sliced": [', '"sliced": [99'),
        ('"kind"', '"sort"'),
        ('"sizes": [', '"sizes": [0, '),
    ],
)
def test_a_damaged_plan_is_refused(tmp_path, old, new):
    tn.plan(CHAIN, *chain(0), **CPU).save(file := tmp_path / "plan.json")
    file.write_text(file.read_text().replace(old, new))
    with pytest.raises(BadInput, match=r"plan\.json is a damaged plan"):
        tn.load_plan(file)


def worker_id(workers):
    return workers.run(lambda rank: rank.gather(os.getpid())[1])


def assert_ends(process_id):
    deadline = time.monotonic() + 20
    while psutil.pid_exists(process_id):
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.long
@pytest.mark.parametrize("plan", ["slice", "distribute"])
def test_workers_stay_and_a_dead_one_costs_one_call(plan, monkeypatch):
    with tn.compile(CHAIN, *chain(0, 128), devices=2, plan=plan, distribute_from_bytes=64, **CPU) as run:
        first = worker_id(run._workers)
        assert_chain(run, chain(1, 128))
        with pytest.raises(BadInput, match="array 0, of type float64"):
            run(np.full((128, 128), np.inf), *chain(1, 128)[1:])
        if plan == "slice":
            assert_passes_in_a_fork(lambda: [assert_chain(run, chain(2, 128)), run.close()])
        assert_chain(run, chain(3, 128))
        assert worker_id(run._workers) == first
        with monkeypatch.context() as patch, pytest.raises(WorkerFailure):
            patch.setattr(remote, "contract_on", lambda *_: os.kill(os.getpid(), signal.SIGKILL))
            run(*chain(4, 128))
        assert_chain(run, chain(5, 128))
        second = worker_id(run._workers)
    assert second != first
    assert_ends(second)


@pytest.mark.long
def test_contract_keeps_one_team_for_all_structures():
    assert_chain(lambda *arrays: contract_chain(*arrays, devices=2), chain(0))
    first = worker_id(KEPT._workers)
    for size in (7, 6):
        assert_chain(lambda *arrays: contract_chain(*arrays, devices=2), chain(1, size))
    assert worker_id(KEPT._workers) == first
    tn.clear_cache()
    assert_ends(first)


OWNER = """
import os, sys
from runners.launch.launcher import Launcher
launcher = Launcher("local", "cpu")
team = launcher.team(launcher.take(1))
print(team.run(lambda rank: os.getpid())[0], flush=True)
if os.fork():
    os._exit(0)
sys.stdin.read()
"""


def test_no_worker_outlives_its_owner_though_a_forked_child_does():
    with subprocess.Popen([sys.executable, "-c", OWNER], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as owner:
        assert_ends(int(owner.stdout.readline()))
