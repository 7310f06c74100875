"""Judging the requirements that are not on the certified count, such as one on iterations, on a count's samples."""

from collections.abc import Sequence

from autotune.measuring.pooling import pool, total_units
from autotune.records import SampleRecord
from autotune.study.binding import Study
from autotune.study.goal import unmet
from search_spaces.parameters import Config


def missed_requirements(study: Study, config: Config, samples: Sequence[SampleRecord]) -> list[str]:
    """Returns each of the goal's `other_requirements` that the samples miss, with the figures that miss it.

    Timings are left to their own rounds. Totals are scaled to the stated size, at which the search judged them. Fewer
    units than that overrule nothing.
    """
    goal, stated, units = study.goal, study.description.units, total_units(samples)
    if not goal.other_requirements or units < stated:
        return []
    totals = {name for name, metric in goal.metrics.items() if metric.kind == "count" or metric.pool == "sum"}
    totals |= {metric.out_of for metric in goal.metrics.values() if metric.out_of}
    metrics = {
        name: value * stated / units if name in totals else value
        for name, value in pool(samples, goal).items()
        if goal.metric(name).kind != "timing"
    }
    return [
        f"{each.text} ({goal.figures(sorted(each.names), metrics)})"
        for each in goal.other_requirements
        if unmet([each], config, metrics)
    ]
