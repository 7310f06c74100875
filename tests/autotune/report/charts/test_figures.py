from dataclasses import replace

import pytest
from scipy.stats import binomtest

from autotune.records import CurvePoint
from autotune.report.charts import declared, search
from autotune.report.charts.sweep import sweeps
from autotune.report.overview import overview
from autotune.report.view import views_of
from search_spaces.parameters import Choice, Integer, to_table
from tests.autotune.report import examples
from workloads.contract import Chart


def view(results):
    return views_of([results])[0]


def records(block, **where):
    rows = [dict(zip(block.columns, row, strict=True)) for row in block.rows]
    return [row for row in rows if where.items() <= row.items()]


def column(block, name, **where):
    return [row[name] for row in records(block, **where)]


def drawn(figure, name):
    return [(x, y) for t in figure.traces if t["name"] == name for x, y in zip(t["x"], t["y"], strict=True)]


def renamed(results, **fields):
    fields.setdefault("id", f"{results.study.id}/{fields}")
    return replace(results, study=replace(results.study, **fields))


def test_a_curve_marks_its_knee_and_the_sizes_that_did_not_fit():
    (figure,) = declared.of_study(view(examples.batches(half=32, fits=4096)))
    # 512/544 is 0.9485 of 4096/4128, and 1024/1056 is 0.977.
    assert drawn(figure, "knee") == [(1024, pytest.approx(1000 * 1024 / 1056))]
    assert [x for x, _ in drawn(figure, "out of memory")] == [8192, 16384, 32768]
    assert figure.traces[0]["error_y"]["array"] == pytest.approx([y / 50 for y in figure.traces[0]["y"]])


def test_each_device_model_has_its_own_curve_and_its_own_winner():
    slow, fast = examples.batches(), examples.batches("Model B", peak=3000, fits=1024)
    abandoned = renamed(examples.without_winner("unfinished"), created=examples.LATER, id="newer")
    table, figure = overview(views_of([slow, fast, abandoned]))[1].blocks
    assert drawn(figure, "Model A") == [(2**n, pytest.approx(1000 * 2**n / (2**n + 64))) for n in range(4, 14)]
    assert drawn(figure, "Model B") == [(2**n, pytest.approx(3000 * 2**n / (2**n + 64))) for n in range(4, 11)]
    assert [(row["hardware"], round(row["shots_per_second"]), row["batch_size"]) for row in records(table)] == [
        ("Model A", 992, 8192),
        ("Model B", 2824, 1024),
    ]


def test_different_problems_are_not_drawn_as_rival_device_models():
    other = renamed(examples.batches("Model B"), problem_hash="another")
    (table,) = overview(views_of([examples.batches(), other]))[1].blocks
    assert sorted(column(table, "study")) == ["batches (problem another)", "batches (problem hash of )"]


def test_speedup_follows_amdahl_whichever_way_the_metric_points():
    speedup, efficiency = declared.of_study(view(examples.scaling()))
    amdahl = [1 / (0.1 + 0.9 / times) for times in (1, 2, 4, 8)]
    assert [y for _, y in drawn(speedup, "seconds")] == pytest.approx(amdahl)
    assert drawn(speedup, "inner per second") == drawn(speedup, "ideal") == [(2, 1), (4, 2), (8, 4), (16, 8)]
    assert drawn(efficiency, "seconds")[-1] == (16, pytest.approx(amdahl[-1] / 8))
    assert column(speedup, "standard_error", metric="seconds")[-1] == pytest.approx(amdahl[-1] * 0.03 * 2**0.5)


@pytest.mark.parametrize("best", [0, 2])
def test_a_parameter_without_effect_on_one_device_leaves_each_of_its_lines_that_base(best):
    whole = examples.scaling()
    timed = [({"devices": 1}, 12), *(({"devices": n, "plan": "slice"}, 12 / n) for n in (2, 4))]
    timed += [({"devices": n, "plan": "distribute"}, 16 / n) for n in (2, 4)]
    trials = [examples.trial(n, config, {"seconds": seconds}, seconds) for n, (config, seconds) in enumerate(timed)]
    results = replace(whole, trials=trials, winners=[replace(whole.winners[0], parameters=timed[best][0])])
    space = {"devices": to_table(Integer(1, 4)), "plan": to_table(Choice(["slice", "distribute"]))}
    chart = vars(Chart("speedup", "Speed-up", "devices", ["seconds"]))
    speedup, _ = declared.of_study(view(renamed(results, space=space, charts=[chart])))
    assert drawn(speedup, "plan = slice") == [(1, 1), (2, 2), (4, 4)]
    assert drawn(speedup, "plan = distribute") == [(1, 1), (2, 1.5), (4, 3)]


def test_a_curve_says_when_it_has_not_levelled_off_and_when_a_later_point_beats_the_winner():
    whole = examples.batches(half=10**6, fits=10**6)
    (winner,) = whole.winners
    assert "may rise further" in declared.of_study(view(whole))[0].note
    for other in (examples.batches(half=32, fits=10**6), examples.batches(half=10**6, fits=1024)):
        assert "may rise further" not in declared.of_study(view(other))[0].note
    rate = winner.metrics["shots_per_second"]
    for factor in (0.9, 1.5):
        point = CurvePoint({**winner.parameters, "batch_size": 2**20}, {"shots_per_second": factor * rate})
        (figure,) = declared.of_study(view(replace(whole, winners=[replace(winner, curve_points=[point])])))
        assert ("could not win" in figure.note) == (factor > 1)


def test_counts_are_compared_as_rates():
    whole = examples.memory()
    few, many = ({"gamma_low": low, "gamma_high": 0.5, "gamma0": 0.1} for low in (-0.5, -0.1))
    trials = [
        examples.trial(0, few, {"failures": 5, "shots": 100}, 0.05),
        examples.trial(1, many, {"failures": 20, "shots": 10_000}, 0.002),
    ]
    study = view(replace(whole, trials=trials))
    (plane,), (progress,) = declared.of_study(study), search.best_so_far(study)
    assert column(plane, "failure_rate", state="complete") == column(progress, "best_so_far") == [0.05, 0.002]
    assert records(plane, point="second paper")[0]["gamma_high"] == 0.815
    assert drawn(plane, "first paper") == [(-0.24, 0.66)]


def test_an_early_lucky_zero_does_not_stay_the_best_so_far():
    whole = examples.memory()
    first, second = (trial.parameters for trial in whole.trials[:2])
    trials = [
        examples.trial(0, first, {"failures": 0, "shots": 100}, 0.0),
        examples.trial(1, second, {"failures": 1, "shots": 10_000}, -0.5),
    ]
    (figure,) = search.best_so_far(view(replace(whole, trials=trials)))
    assert column(figure, "best_so_far") == [0, 1e-4]


def test_only_a_complete_trial_that_meets_the_requirements_is_a_best_so_far():
    whole = examples.batches()
    first, second, third, fourth = whole.trials[:4]
    trials = [first, replace(second, violation=2.0), replace(third, state="pruned"), fourth]
    (figure,) = search.best_so_far(view(replace(whole, trials=trials)))
    assert column(figure, "best_so_far") == pytest.approx([200, 200, 200, 1000 * 128 / 192])


@pytest.mark.parametrize("direction", ["minimize", "maximize"])
def test_the_front_is_what_brute_force_finds(direction):
    whole = renamed(examples.stages(), objectives={"seconds": direction, "peak_memory_bytes": "minimize"})
    sign = 1 if direction == "minimize" else -1
    costs = [(sign * t.metrics["seconds"], t.metrics["peak_memory_bytes"]) for t in whole.trials]
    unbeaten = {n for n, a in enumerate(costs) if not any(b != a and b[0] <= a[0] and b[1] <= a[1] for b in costs)}
    (figure,) = search.pareto_fronts(view(whole))
    assert set(column(figure, "point", on_front=True)) - {"finalist"} == {f"trial {n}" for n in unbeaten}


def test_shares_count_proposals_and_new_bests():
    (figure,) = search.proposer_shares(view(examples.batches()))
    assert figure.rows == [["surrogate", 5, 5], ["neighbours", 3, 2], ["evolution", 3, 2], ["default", 1, 0]]


def test_charts_with_nothing_to_draw_are_left_out():
    titles = [block.title for block in declared.of_study(view(examples.stages()))]
    assert titles == ["Predicted and measured", "Energy by round", "Steps"]
    pinned = vars(Chart("curve", "Against legs", "legs", ["shots_per_second"]))
    assert declared.of_study(view(renamed(examples.batches(), charts=[pinned]))) == []


@pytest.mark.parametrize("rows", [None, "text", 3, [1, 2], [{"round": None, "energy": "low"}], {"round": [1]}])
def test_details_that_are_not_rows_of_numbers_draw_nothing(rows):
    whole = examples.stages()
    assert declared.of_study(view(replace(whole, winners=[replace(whole.winners[0], details={"rounds": rows})]))) == []


def test_a_sweep_draws_zeros_as_upper_limits_and_the_rest_with_exact_intervals():
    (figure,) = sweeps(views_of([*examples.noise_sweep(), examples.stages()]))
    assert figure.title == "Failure rate against noise"
    assert "triangle" in figure.note and "triangle" not in sweeps(views_of(examples.noise_sweep()[2:]))[0].note
    assert column(figure, "failures", setting="tuned") == [0, 0, 10, 900]
    assert column(figure, "failures", setting="default") == [0, 12, 150, 2500]
    (measured,) = records(figure, setting="default", noise=0.002)
    assert (measured["low"], measured["high"]) == pytest.approx(tuple(binomtest(12, 100_000).proportion_ci()))
    limits = [t for t in figure.traces if t["marker"]["symbol"].startswith("triangle-down")]
    one_sided = binomtest(0, 100_000, alternative="less").proportion_ci().high
    assert [(t["x"], t["y"]) for t in limits] == [
        ([0.001, 0.002], [3.69e-5] * 2),
        ([0.001], [pytest.approx(one_sided)]),
    ]


def test_a_sweep_draws_an_estimate_apart_from_what_was_counted():
    low, *rest = examples.noise_sweep()
    added = {"failure_rate_estimate": 2e-8, "failure_rate_low": 1e-8, "failure_rate_high": 5e-8}
    winner = replace(low.winners[-1], metrics={**low.winners[-1].metrics, **added})
    (figure,) = sweeps(views_of([replace(low, winners=[winner]), *rest]))
    assert drawn(figure, "tuned, estimated") == [(0.001, 2e-8)] and drawn(figure, "default, estimated") == []
    assert column(figure, "high", setting="tuned, estimated") == [5e-8] and "diamond" in figure.note


def test_a_sweep_keeps_codes_device_models_and_rival_studies_apart():
    def on(code, noise, **fields):
        return renamed(
            examples.memory(noise, 5, count=3), definition={"problem": {"code": code, "noise": noise}}, **fields
        )

    def curves(*studies):
        return [[t["name"] for t in figure.traces if "tuned" in t["name"]] for figure in sweeps(views_of(studies))]

    pair = on("a", 0.1), on("a", 0.2)
    assert curves(*pair, on("b", 0.1), on("b", 0.2)) == [["code = a, tuned", "code = b, tuned"]]
    assert curves(*pair, on("a", 0.1, name="rival"), on("a", 0.2, name="rival")) == [["memory, tuned", "rival, tuned"]]
    assert curves(on("a", 0.1, name="low"), on("a", 0.2, name="high")) == [["tuned"]]
    assert curves(on("a", 0.1), on("a", 0.2, device="Model B")) == []
    assert curves(on("a", 0.1), on("b", 0.2)) == []


def test_a_sweep_joins_neither_device_counts_nor_goals():
    def on(size, **fields):
        return renamed(examples.scaling(), definition={"problem": {"size": size}}, **fields)

    assert len(sweeps(views_of([on(1), on(2)]))) == 1
    assert sweeps(views_of([on(1), on(2, device_count=8)])) == []
    assert sweeps(views_of([on(1), on(2, require=["seconds < 3"])])) == []


def test_cores_are_not_called_processors():
    cores = renamed(examples.batches("Xeon"), device_count=2, environment={"host_cpu": "Xeon", "driver": ""})
    assert view(cores).hardware == "2 cores of Xeon"


def raced(prefix=""):
    """The default is lucky on 256 shots, ten good trials differ by a tenth each, and ten are a hundred times worse."""
    whole = examples.memory(count=21)
    counts = [(1, 256), *((100 + 10 * n, 10_000) for n in range(10)), *((200, 256) for _ in range(10))]
    trials = []
    for trial, (failures, shots) in zip(whole.trials, counts, strict=True):
        figures = {f"{prefix}failures": failures, f"{prefix}shots": shots, f"{prefix}effort": 7 + trial.number}
        figures |= {"amplified_multiple": 4} if prefix else {}
        trials.append(replace(trial, metrics=figures, state="complete"))
    metrics = {**whole.study.metrics, "failures": {**whole.study.metrics["failures"], "tie_breaker": "effort"}}
    return renamed(
        replace(whole, trials=trials), metrics=metrics, charts=[{**whole.study.charts[0], "color": "effort"}]
    )


def test_a_plane_shows_failures_on_a_scale_that_the_good_trials_fill():
    failures, effort = declared.of_study(view(raced()))
    assert (failures.title, effort.title) == ("Memory strengths: failures", "Memory strengths: effort")
    marker = next(trace["marker"] for trace in failures.traces if trace["name"] == "trials")
    assert sorted(set(marker["color"])) == pytest.approx([0.01 + 0.001 * n for n in range(10)])
    labels = marker["colorbar"]["ticktext"]
    assert (labels[0], labels[-1]) == ("≤ 0.01", "≥ 0.019")


def test_amplified_failures_are_called_so_and_get_no_line_from_true_ones():
    study = view(raced("amplified_"))
    (failures, _), (progress,) = declared.of_study(study), search.best_so_far(study)
    assert failures.title == "Memory strengths: amplified failures" and "4 times the noise" in failures.note
    assert not [trace for trace in progress.traces if "default" in trace["name"]]


def test_the_defaults_line_comes_from_the_certificate_and_never_from_a_small_trial():
    (confirmed,), (unfinished,) = (search.best_so_far(view(each)) for each in (raced(), replace(raced(), winners=[])))
    assert {y for _, y in drawn(confirmed, "default, confirmed")} == {31 / 100_000}
    assert not [trace for trace in unfinished.traces if "default" in trace["name"]]


def test_bars_that_are_all_zero_are_not_drawn():
    whole = examples.stages()
    details = {"plan": [{"part": "compute", "predicted": 0, "measured": 0}]}
    assert declared.of_study(view(replace(whole, winners=[replace(whole.winners[0], details=details)]))) == []
    space = {"a": to_table(Integer(0, 3)), "b": to_table(Integer(0, 3))}
    trials = [
        examples.trial(4 * a + b, {"a": a, "b": b}, {"seconds": 1}, (a + b) % 4) for a in range(4) for b in range(4)
    ]
    assert search.parameter_importance(view(renamed(replace(whole, trials=trials), space=space))) == []
