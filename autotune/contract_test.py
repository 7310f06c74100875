"""The test that every workload must pass, built-in or not."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from autotune.measuring.bench import Bench
from autotune.measuring.failure import Failure
from autotune.records import SampleRecord
from autotune.study.allocation import checked_launcher, take
from autotune.study.binding import Study, bind_here
from autotune.study.definition import define
from search_spaces.parameters import Config
from workloads.contract import Effort, Workload
from workloads.registry import find_workload
from workloads.support.metrics import quantile

_UNITS = 64
_AMPLIFICATION = 2.0


def check_workload(
    workload: type[Workload] | str,
    problem: Mapping[str, Any] | None = None,
    parameters: Mapping[str, Any] | None = None,
    *,
    folder: Path | str = ".",
    device: str = "auto",
    launcher: str = "local",
) -> None:
    """Tests that a workload keeps the `Workload` contract, by measuring one configuration on real workers.

    It checks that the description is consistent and repeatable, that samples hold what it declares, and that equal
    inputs give equal figures, timings aside, also in new workers. Nothing is stored.

    Args:
        workload: The class, or its name as a study file gives it.
        problem: The [problem] table. Default: the class's `example`.
        parameters: Values that replace those of the default configuration.
        folder: Where relative paths start.
        device: "cpu", "gpu", or "auto" for the GPUs if there are any.
        launcher: How workers start, as for `autotune.tune`.

    Raises:
        AssertionError: The workload breaks the contract. The message says how.
        BadInput: An argument is faulty.
        Exception: A measurement failed. The message gives the workload's own error.
    """
    folder = Path(folder).absolute()
    kind = find_workload(workload, folder) if isinstance(workload, str) else workload
    tables = {"workload": workload, "problem": dict((kind.example or {}) if problem is None else problem)}
    changes = {f"parameters.{name}": value for name, value in (parameters or {}).items()}
    allocation = checked_launcher(launcher, device)
    study = bind_here(define(tables, changes, kind.__name__, kind.__name__, folder), allocation)
    _check_description(study)
    config = study.default
    if config is None:
        raise AssertionError("there is no valid default configuration; give one as `parameters`")
    with allocation.team(take(allocation, study.ranks(config))) as team:
        bench = Bench(study, team, 0, None)
        first = bench.sample(config, "check", 0, Effort(stated=True))
        _check_sample(study, first)
        _expect(study.description.objective in first.metrics, "a sample lacks the objective, or it is not finite")
        _check_sample(study, bench.sample(config, "check", 1, Effort()))
        team.close()  # new workers get what was prepared, as after a fault or a resume
        try:
            _check_same(study, first, bench.sample(config, "check", 0, Effort(stated=True)), "on equal inputs")
            if any(metric.kind == "count" for metric in study.description.metrics.values()):
                _check_counts(bench, config)
        except Failure as failure:
            _expect(failure.cause != "wrong_answer", failure.error)
            raise


def _check_description(study: Study) -> None:
    description, again = study.description, study.recipe.make()
    _expect(again.fingerprint == study.workload.fingerprint, "the fingerprint differs between two equal problems")
    tuned = {name: (knob.default, knob.suggested) for name, knob in description.knobs.items()}
    later = {name: (knob.default, knob.suggested) for name, knob in again.describe(study.hardware).knobs.items()}
    _expect(tuned == later, "describe() gives other knobs when it is asked again")
    for name, knob in description.knobs.items():
        if knob.allowed is not None and knob.default is not None:
            _expect(knob.default in knob.allowed, f"the default of {name} is not among its allowed values")
    for name, metric in description.metrics.items():
        for other in filter(None, (metric.out_of, metric.tie_breaker, metric.floor)):
            _expect(other in description.metrics, f"the metric {name} names {other}, which is not declared")
        _expect(metric.kind == "count" or not metric.amplified_by, f"the metric {name} is amplified, but is no count")
    guarded = description.guard.metric if description.guard else None
    for other in filter(None, (description.fallback_objective, guarded)):
        _expect(other in description.metrics, f"the description names the metric {other}, which is not declared")
    for chart in description.charts:
        json.dumps(asdict(chart))
        if chart.kind in ("curve", "speedup", "plane"):
            _expect(chart.x in description.knobs, f"the chart {chart.title!r} names no knob as its x")


def _check_sample(study: Study, sample: SampleRecord) -> None:
    declared = study.description.metrics
    undeclared = [name for name in sample.metrics if name not in declared and not study.description.extra_metrics]
    _expect(not undeclared, f"a sample has the undeclared metrics {undeclared}")
    _expect(sample.units >= 1 and not sample.cut_short, "a sample has no units, or was cut short unasked")
    for name, metric in declared.items():
        if metric.kind == "count" and name in sample.metrics:
            _expect(0 <= sample.metrics[name] <= sample.units, f"the count {name} lies outside 0 to the sample's units")
        if metric.quantile and name in sample.metrics:
            key, share = metric.quantile
            histogram = sample.histograms[key]
            _expect(sum(units for _, units in histogram) == sample.units, f"the histogram {key} misses some units")
            _expect(sample.metrics[name] == quantile(histogram, share), f"{name} is not the quantile of its histogram")
        if name in sample.events:
            events = set(sample.events[name])
            _expect(len(events) == sample.metrics.get(name), f"the events of {name} do not add up to it")
            _expect(events <= set(range(sample.units)), f"an event of {name} is not one of the sample's units")


def _check_same(study: Study, first: SampleRecord, second: SampleRecord, when: str) -> None:
    for name, metric in study.description.metrics.items():
        # A sum is work done, which reuse saves; memory belongs to the process.
        if metric.kind != "timing" and metric.pool == "mean" and name in first.metrics:
            one, other = first.metrics[name], second.metrics.get(name, math.nan)
            _expect(math.isclose(one, other, rel_tol=1e-6), f"{name} is no timing, but is {one} and {other} {when}")
    _expect(first.events == second.events, f"the events differ {when}")


def _check_counts(bench: Bench, config: Config) -> None:
    plain = bench.sample(config, "check", 2, Effort(units=_UNITS))
    _expect(plain.units == _UNITS, f"{_UNITS} units were asked for, and {plain.units} measured")
    _check_sample(bench.study, plain)
    for _ in range(2):
        reused = bench.sample(config, "check", 2, Effort(units=_UNITS, reuse=True))
        _check_same(bench.study, plain, reused, "with reuse")
    if any(metric.amplified_by for metric in bench.study.description.metrics.values()):
        # The same stream, so that work which is remembered without its amplification shows.
        plain, reused = (
            bench.sample(config, "check", 2, Effort(units=_UNITS, reuse=reuse), amplification=_AMPLIFICATION)
            for reuse in (False, True)
        )
        _check_sample(bench.study, plain)
        _check_same(bench.study, plain, reused, "with reuse on amplified inputs")


def _expect(condition: bool, breach: str) -> None:
    if not condition:
        raise AssertionError(breach)
