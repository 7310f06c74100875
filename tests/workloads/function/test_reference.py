"""A function's setup and reference."""

import dataclasses
import threading
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import autotune
from autotune.store.writer import Store
from autotune.study.binding import bind_here
from autotune.study.definition import define
from runners.launch.launcher import Launcher
from runners.rank import single_rank
from workloads.errors import BadInput, WrongAnswer
from workloads.function.adapter import FunctionWorkload

NAN, INF = float("nan"), float("inf")


def measure(function, problem=None, config=None, **table):
    return FunctionWorkload(function, problem or {}, Path(), table).measure(
        single_rank("cpu"), config or {}, None, None
    )


@dataclasses.dataclass
class Pair:
    values: np.ndarray
    label: str


@pytest.mark.parametrize(
    ("expected", "right", "wrong"),
    [
        (1.0, 1 + 1e-10, 1 + 1e-8),
        (1e-30, 1e-30 + 1e-40, 0.0),
        (np.float32(1), 1.00001, 1.001),
        (np.ones(2, np.float16), [1, 1.005], [1, 1.1]),
        (np.complex64(1j), 1.00001j, -1j),
        (np.full(2, 0.1), np.full(2, 0.1 + 1e-12), np.full(2, 0.1, np.float32)),
        (10**18, 10**18, 10**18 + 1),
        (10**30, 10**30, 10**30 + 1),
        ([NAN, 1.0], [NAN, 1.0], [1.0, NAN]),
        (1.0, 1, NAN),
        ([INF, 1.0], [INF, 1 + 1e-12], [-INF, 1.0]),
        ([1e12, 1.0, 1.0], [1e12 + 1, 1.0, 1.0], [1e12, 1.0, 2.0]),
        ([0.0, 1.0], [1e-12, 1.0], [1e-6, 1.0]),
        (np.ones(3), (1, 1, 1), 1.0),
        (np.ones((3, 1)), [[1], [1], [1]], np.ones(3)),
        ((np.ones(2), 3, "a"), [np.ones(2), 3, "a"], (np.ones(2), 3, "b")),
        ((np.ones(2), 3), (np.ones(2), 3), (np.ones(2),)),
        ({"a": 1, "b": {2}}, {"b": {2}, "a": 1}, {"a": 1}),
        (Pair(np.ones(2), "a"), Pair(np.ones(2), "a"), Pair(np.zeros(2), "a")),
        (np.eye(2), scipy.sparse.eye(2), 2 * scipy.sparse.eye(2)),
        (scipy.sparse.eye(10**4), scipy.sparse.eye(10**4).tocsc(), scipy.sparse.eye(10**4, k=1)),
        (0, 0, None),
        (1.0, 1.0, object()),
    ],
)
def test_what_matches_the_reference(expected, right, wrong):
    assert "value" not in measure(lambda: right, reference=lambda: expected).metrics
    with pytest.raises(WrongAnswer):
        measure(lambda: wrong, reference=lambda: expected)


def test_tolerances_follow_the_inputs_and_can_be_set():
    def setup():
        return np.random.default_rng(0).random(10_000, np.float32)

    measure(lambda x: float(np.cumsum(x)[-1]), setup=setup, reference=lambda x: x.sum(dtype=float))
    with pytest.raises(WrongAnswer, match="raise tolerance from 1e-12"):
        measure(lambda x: float(np.cumsum(x)[-1]), setup=setup, reference=lambda x: x.sum(dtype=float), tolerance=1e-12)
    measure(lambda: 1.01, reference=lambda: 1.0, tolerance=0.01)
    measure(lambda: 1e-15, reference=lambda: 0.0, absolute_tolerance=1e-12)


def add_into(x, out, scale):
    out += scale * x


def add_in_place(x, out):
    out += 2 * x


@pytest.mark.parametrize(
    "reference",
    [
        lambda x: 2 * x,
        lambda other: 2 * other,
        lambda x, out: out + 2 * x,
        lambda x, n: {"out": 2 * x[:n]},
        add_in_place,
    ],
)
@pytest.mark.parametrize("scale", [0, 3])
def test_an_output_argument_is_checked_and_never_holds_an_earlier_result(reference, scale):
    def unseeded(n):
        return np.random.default_rng().random(n), np.zeros(n)

    workload = FunctionWorkload(add_into, {"n": 5}, Path(), {"setup": unseeded, "reference": reference})
    for _ in range(2):
        workload.measure(single_rank("cpu"), {"scale": 2}, None, None)
    with pytest.raises(WrongAnswer):
        workload.measure(single_rank("cpu"), {"scale": scale}, None, None)


def test_a_kernel_that_works_in_place_always_gets_what_setup_made_once():
    made, seen = [], []

    def setup(n):
        made.append(buffer := np.arange(2 * n)[::-1].copy())
        return {"view": buffer[::2], "buffer": buffer, "items": [3, 1, 2], "lock": threading.Lock()}

    def sort(view, buffer, items, lock):
        seen.append((view.tolist(), view.strides, np.shares_memory(view, buffer), list(items)))
        view.sort()
        items.sort()

    def reference(view, items):
        return {"view": np.sort(view), "items": sorted(items)}

    sample = measure(sort, {"n": 2}, setup=setup, reference=reference)
    assert seen == [([3, 1], (16,), True, [3, 1, 2])] * 2 and len(made) == 1
    assert "lock cannot be copied" in sample.warnings[0]


def test_the_problems_own_arrays_are_put_back_too():
    assert measure(lambda x: np.add(x, 1, out=x)[0], {"x": np.zeros(1)}).metrics["value"] == 1


def test_keys_that_the_reference_lacks_are_metrics():
    metrics = measure(lambda: {"sum": 3, "seconds": 7}, reference=lambda: {"sum": 3}).metrics
    assert metrics["seconds"] == 7 and "sum" not in metrics


def test_tensors():
    torch = pytest.importorskip("torch")

    def setup():
        weights = torch.ones(3, dtype=torch.bfloat16, requires_grad=True)
        return 2 * weights, torch.ones(1).expand(3), torch.zeros(3), torch.tensor(1.0)

    def kernel(x, ones, out, step, error):
        out += x.detach() * ones * step + error
        step += 1

    table = {"setup": setup, "reference": lambda x: {"out": x}}
    measure(kernel, config={"error": 0.01}, **table)
    with pytest.raises(WrongAnswer, match=r"out\[0\] is 3.0 where the reference has 2.0, the first of 3"):
        measure(kernel, config={"error": 1}, **table)


@pytest.mark.parametrize(
    ("problem", "table", "message"),
    [
        ({"m": 1}, {"setup": lambda n=1: n}, "the function and setup take no argument 'm'"),
        ({}, {"setup": lambda tile: 1}, "setup needs 'tile'"),
        ({}, {"setup": np.ones(3)}, "pass the function without calling it"),
        ({}, {"setup": lambda: {"xs": 1}}, "did you mean 'x'"),
        ({}, {"setup": lambda: (1, 2)}, "tile is a parameter"),
        ({}, {"setup": lambda: (1, 2, 3)}, "setup returns 3 by position"),
        ({"x": 1}, {"reference": lambda x, tile: 1}, "reference needs 'tile'"),
        ({"x": 1}, {"reference": lambda x: None}, "returns nothing and changes no input"),
        ({"x": 1}, {"reference": lambda: object()}, "cannot be compared"),
        ({"x": 1}, {"tolerance": 0.1}, "add reference"),
        ({"x": 1}, {"reference": int, "tolerance": -1}, "greater than or equal to 0"),
        ({"x": 1}, {"referense": int}, "did you mean 'reference'"),
    ],
)
def test_bad_input(problem, table, message):
    with pytest.raises(BadInput, match=message):
        measure(lambda x, tile: x, problem, {"tile": 1}, **table)


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"workload": "replay", "function": {"setup": "a:b"}}, "for a workload that is a function"),
        ({"workload": "a:b", "setup": "a:b"}, r"belongs under \[function\]"),
        ({"workload": lambda: 1, "function": {"reference": lambda: 1}, "objective": {"minimize": "value"}}, "result"),
    ],
)
def test_a_faulty_study(tables, message):
    with pytest.raises(BadInput, match=message):
        bind_here(define(tables, {}, "s", "s", Path()), Launcher(device="cpu"))


def test_an_edit_to_the_setup_the_reference_or_the_tolerance_is_another_study(tmp_path):
    def identity(setup="lambda: 1", reference="lambda x: x", **table):
        names = {"__name__": "__main__"}
        table |= {"setup": eval(setup, names), "reference": eval(reference, names)}
        tables = {"workload": eval("lambda x: x", names), "function": table}
        return str(bind_here(define(tables, {}, "s", "s", tmp_path), Launcher(device="cpu")).identity)

    edited = [identity(), identity(setup="lambda: 2"), identity(reference="lambda x: +x"), identity(tolerance=0)]
    assert identity() == edited[0] and len(set(edited)) == 4


def test_a_file_is_another_study_after_an_edit_to_its_references_module_or_with_another_function(tmp_path):
    def identity(reference, function="f"):
        (tmp_path / "kernels.py").write_text("f = g = lambda: 1")
        (tmp_path / "answers.py").write_text(f"right = lambda: {reference}")
        tables = {"workload": f"kernels:{function}", "function": {"reference": "answers:right"}}
        return bind_here(define(tables, {}, "s", "s", tmp_path), Launcher(device="cpu")).identity

    assert identity(2) != identity(1) == identity(1) != identity(1, "g")


KERNELS = """
import os
import numpy as np

def numbers(n):
    return np.arange(n)

def total(x, step):
    return x[::step].sum() + ("BROKEN" in os.environ)

def right(x):
    return sum(x)
"""


def test_a_study_from_python_rejects_wrong_answers_and_is_checked_from_a_file(cli, tmp_path, monkeypatch):
    (tmp_path / "kernels.py").write_text(KERNELS)
    exec(KERNELS, script := {"__name__": "__main__"})
    arguments = {"problem": {"n": 100}, "setup": script["numbers"], "reference": script["right"]}
    result = autotune.tune(script["total"], {"step": [1, 50]}, device="cpu", **arguments)
    assert result["best"]["parameters"] == {"step": 1} and "value" not in result["best"]["metrics"]
    with Store(None) as store:
        assert {trial.cause for trial in store.trials(store.studies("total")[0].id)} == {None, "wrong_answer"}

    study = (
        'workload = "kernels:total"\nproblem.n = 100\nparameters.step = [1, 50]\nfunction.setup = "kernels:numbers"\n'
    )
    (tmp_path / "total.toml").write_text(study)
    assert "add [function] reference" in cli("check", "total.toml", status=2).err
    (tmp_path / "total.toml").write_text(study + 'function.reference = "kernels:right"')
    monkeypatch.setenv("BROKEN", "1")
    assert "answers wrongly: the result is 4951 where" in cli("check", "total.toml", status=3).out
