"""The points that a report's curves lack: the winner with one parameter changed, where no trial had those settings."""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from autotune.errors import StudyFailed
from autotune.measuring.bench import Bench
from autotune.measuring.failure import Failure, OutOfTime
from autotune.measuring.measurement import SEARCH_STREAM, Measurement, StoreSamples
from autotune.measuring.pooling import pool, standard_errors
from autotune.records import CurvePoint, StudyRecord, Winner
from autotune.store.writer import Store
from autotune.study.binding import Study
from autotune.study.goal import unmet
from autotune.wording import assignments, counted
from search_spaces.parameters import Config, Value
from search_spaces.scales import Scale
from search_spaces.space import config_key
from workloads.contract import Effort
from workloads.errors import BadInput

MOST_VALUES = 16  # of a parameter whose curve gets them all
SPACED_VALUES = 9  # of one that has more
REPEATS = 3  # of a timing
SEARCH_SHARE = 0.5  # no sample starts once the points have taken this share of the time that the trials took

log = logging.getLogger("autotune")


def with_curve_points(winner: Winner, record: StudyRecord, bench: Bench, store: Store, deadline: float) -> Winner:
    """Measures the missing points for as long as there is time, and returns `winner` as it is then stored.

    They are not trials: they do not count against `trials`, the search is not told of them, and they cannot win. The
    winner is stored before this starts, so a run that is stopped here loses only the points.

    Args:
        winner: The winner that this run has stored.
        record: Its study.
        bench: Where to measure.
        store: The database.
        deadline: The end of the run's `minutes`, on the monotonic clock.
    """
    wanted = _curve_configs(bench.study, record, winner.parameters)
    if not wanted:
        return winner
    results = store.stored_results(record.id)
    tried = {config_key(trial.parameters) for trial in results.trials if trial.was_tried}
    earlier = {config_key(point.parameters): point for each in results.winners for point in each.curve_points}
    untried = {key: config for config in wanted if (key := config_key(config)) not in tried}
    points = [earlier[key] for key in untried if key in earlier]
    if missing := [config for key, config in untried.items() if key not in earlier]:
        searched = sum(sample.wall_seconds for sample in store.samples(record.id) if sample.trial is not None)
        points += _measured(missing, bench, partial(store.add_samples, record.id), SEARCH_SHARE * searched, deadline)
    if points:
        winner = replace(winner, curve_points=points)
        store.add_curve_points(winner)
    return winner


def _curve_configs(study: Study, record: StudyRecord, winner: Config) -> list[Config]:
    """The configurations on the curves through `winner`. The nearest to it come first, so that any curve gets some."""
    if study.goal.minimizes_count:  # its trials are not timed
        return []
    # A point gets no check of its answer's quality, so it could not be known to meet such a requirement.
    unchecked = study.searched_answer_parameters if study.guard or study.goal.count else []
    by_distance: list[tuple[int, Config]] = []
    for name in dict.fromkeys(chart["x"] for chart in record.charts if chart["kind"] in ("curve", "speedup")):
        parameter = study.space.parameters.get(name)
        if parameter is None or name not in winner or winner[name] not in parameter or name in unchecked:
            continue
        values = _curve_values(Scale(parameter), winner[name])
        own = values.index(winner[name])
        for place, value in enumerate(values):
            config = study.runnable({**winner, name: value})
            if config is not None and config in study.space and value != winner[name]:
                is_base = name == "devices" and place == 0  # of every speed-up
                by_distance.append((0 if is_base else abs(place - own), config))
    return [config for _, config in sorted(by_distance, key=lambda pair: pair[0])]


def _curve_values(scale: Scale, own: Value) -> list[Value]:
    """All of a parameter's values, or else `own` among some that are evenly spaced on its scale."""
    if scale.parameter.size <= MOST_VALUES:
        return list(scale.parameter.values)
    spaced = {float(scale.position_at(step / (SPACED_VALUES - 1))) for step in range(SPACED_VALUES)}
    return [scale.value(position) for position in sorted(spaced | {scale.position(own)})]


def _measured(
    configs: Sequence[Config], bench: Bench, keep: StoreSamples, seconds: float, deadline: float
) -> list[CurvePoint]:
    """Measures on the trials' own inputs. A sample that is under way at the end may take `seconds` more."""
    goal, points = bench.study.goal, []
    last_start = min(time.monotonic() + seconds, deadline)
    deadline = min(last_start + max(seconds, 1.0), deadline)

    def has_time(measurement: Measurement) -> bool:
        restart = 0.0 if bench.team.running else bench.load_seconds
        if measurement.samples:
            return time.monotonic() + measurement.samples[-1].wall_seconds < deadline
        return time.monotonic() + restart < last_start

    if time.monotonic() < last_start:
        log.info(f"Measuring up to {counted(len(configs), 'more setting')} near the winner, for the report's curves.")
    for config in configs:
        measurement = Measurement(bench, config, deadline)
        try:
            with suppress(OutOfTime, StudyFailed):
                while len(measurement.samples) < REPEATS and has_time(measurement):
                    measurement.take(SEARCH_STREAM, len(measurement.samples), Effort())
        except Failure as failure:
            if not failure.killed and failure.cause != "interrupted":
                points.append(CurvePoint(config, cause=failure.cause))
            continue
        except BadInput as error:  # it would end the run, which has its winner
            log.warning(f"the curves lack the point {assignments(bench.study.searched(config))}: {error}")
            continue
        if not (samples := measurement.samples):
            break
        keep(samples)
        metrics = pool(samples, goal)
        violation = sum(unmet(goal.other_requirements, config, metrics).values())
        points.append(CurvePoint(config, metrics, standard_errors(samples, goal), violation))
    return points
