import itertools
import random
from dataclasses import replace

import pytest

from autotune.report.failure_rules import failure_rules
from autotune.report.failures import failures
from autotune.report.summary import status
from autotune.report.view import views_of
from tests.autotune.report import examples

SPACE = {"block": (32, 64, 128, 256, 512), "tile": (1, 2, 4, 8), "layout": ("rows", "columns"), "unroll": (0, 1, 2)}


def grid(space):
    return [dict(zip(space, values, strict=True)) for values in itertools.product(*space.values())]


def rules(configs, fails):
    failed, worked = [c for c in configs if fails(c)], [c for c in configs if not fails(c)]
    return [rule.text for rule in failure_rules(failed, worked, list(dict.fromkeys(itertools.chain(*configs))))]


@pytest.mark.parametrize(
    ("fails", "expected"),
    [
        (lambda c: c["block"] >= 256 and c["tile"] >= 4, ["block ≥ 256 and tile ≥ 4"]),
        (lambda c: c["block"] <= 64, ["block ≤ 64"]),
        (lambda c: c["block"] == 128, ["block = 128"]),
        (lambda c: 2 <= c["tile"] <= 4 and c["layout"] == "rows", ["2 ≤ tile ≤ 4 and layout = rows"]),
        (
            lambda c: c["block"] >= 128 and c["tile"] >= 4 and c["unroll"] < 2,
            ["block ≥ 128 and tile ≥ 4 and unroll ≤ 1"],
        ),
        (lambda c: c["block"] >= 256 or c["tile"] == 1, ["block ≥ 256", "tile ≤ 1"]),
    ],
)
def test_the_rule_behind_the_failures_is_found(fails, expected):
    assert rules(grid(SPACE), fails) == expected


def test_a_conjunction_is_found_in_a_small_grid():
    configs = grid({"block": (128, 256, 512), "tile": (2, 4, 8)})
    assert rules(configs, lambda c: c["block"] >= 256 and c["tile"] >= 4) == ["block ≥ 256 and tile ≥ 4"]


def test_a_conjunction_is_found_in_most_samples_of_forty_trials():
    samples = [random.Random(seed).sample(grid(SPACE), 40) for seed in range(10)]
    found = [rules(each, lambda c: c["block"] >= 256 and c["tile"] >= 4) for each in samples]
    assert found.count(["block ≥ 256 and tile ≥ 4"]) >= 9


def test_a_rule_may_be_on_a_real_parameter_that_some_trials_lack():
    draw = random.Random(0)
    configs = [{"x": draw.random(), **({"y": draw.random()} if n % 3 else {})} for n in range(300)]
    least = min(config["y"] for config in configs if config.get("y", 0) > 0.7)
    assert rules(configs, lambda c: c.get("y", 0) > 0.7) == [f"y ≥ {least}"]


@pytest.mark.parametrize("studies", [60, pytest.param(1000, marks=pytest.mark.long)])
def test_failures_at_random_seldom_get_a_rule(studies):
    invented = 0
    for seed in range(studies):
        draw = random.Random(seed)
        configs = draw.sample(grid(SPACE), draw.choice([8, 20, 60]))
        count = draw.randint(2, len(configs) // 3)
        invented += bool(failure_rules(configs[:count], configs[count:], list(SPACE)))
    assert invented <= 0.05 * studies


def in_common(*added):
    whole = examples.batches(fits=2048)
    table = failures(views_of([replace(whole, trials=[*whole.trials, *added])])[0])[0]
    return {row[0]: row[2] for row in table.rows}


def test_neither_the_end_of_the_minutes_nor_a_kill_is_blamed_on_a_setting():
    large = [{"batch_size": 2**power, "legs": 50} for power in range(16, 22)]
    late = [examples.failed(20, config, "interrupted", "the run's minutes were over") for config in large]
    killed = [replace(examples.failed(30, config, "crash", "SIGKILL"), killed=True) for config in large]
    found = in_common(*late, *killed)
    assert found["interrupted"] == found["killed from outside"] == "nothing: their settings were not the cause"
    assert in_common(*(replace(trial, cause="timeout") for trial in late))["timeout"] == "batch_size ≥ 65536"


def test_a_stray_failure_does_not_hide_a_rule():
    large = [examples.failed(20, {"batch_size": 2**n, "legs": 50}, "out_of_memory", "") for n in range(16, 20)]
    stray = examples.failed(30, {"batch_size": 100, "legs": 50}, "out_of_memory", "")
    assert in_common(*large, stray) == {"out of memory": "batch_size ≥ 4096 (8 of 9)"}


def test_a_study_whose_one_trial_ran_out_of_minutes_is_unfinished():
    late = examples.failed(0, {"batch_size": 16}, "interrupted", "the run's minutes were over")
    assert status(views_of([replace(examples.without_winner("empty"), trials=[late])])[0]) == "Unfinished"
