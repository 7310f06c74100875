"""Racing on amplified inputs, where true ones give too few events to rank by: the choice of the multiple."""

import logging
from collections.abc import Mapping, Sequence

from autotune.measuring.count_table import CountTable
from autotune.measuring.measurement import Measurement
from autotune.measuring.pooling import pool
from autotune.objectives.certificate.plan import CertificatePlan
from autotune.records import AMPLIFIED, MULTIPLE, SampleRecord
from autotune.study.binding import Study
from autotune.wording import count_text

MULTIPLES = tuple(sorted(step * 2.0**power for step in (1, 1.5) for power in range(10)))  # 1, 1.5, 2, 3, 4, 6, …
ENOUGH_EVENTS = 32  # in the stated units
LEAST_STATED_UNITS = 1024  # with fewer, enough events take a rate of several per cent, where rankings change
MOST_RACE_DOUBLINGS = 3

log = logging.getLogger("autotune")


def can_amplify(study: Study) -> bool:
    """A grid is asked for to see the true curve, so it is never amplified."""
    search, count = study.definition.search, study.goal.count
    if count is None or not study.goal.minimizes_count or study.goal.metric(count).amplified_by is None:
        return False
    if study.space.size_bound == 1:  # there is nothing to rank
        return False
    return search.amplify and search.sampler != "grid" and study.description.units >= LEAST_STATED_UNITS


def race_table(study: Study, plan: CertificatePlan, multiple: float, stored: Sequence[SampleRecord]) -> CountTable:
    """The search's table at a multiple above 1. A large certificate shows that a larger race is worth its cost."""
    stated = study.description.units
    doublings = min(MOST_RACE_DOUBLINGS, max(1, plan.units // stated).bit_length() - 1)
    return CountTable(study, plan.count, stored, amplification=multiple, units=stated * 2**doublings)


def least_amplified(
    study: Study, plan: CertificatePlan, true: CountTable, pilot: Measurement, stored: Sequence[SampleRecord]
) -> CountTable:
    """The table of the least multiple at which `pilot` has enough events; the `true` one if there is no such multiple.

    Raises Failure or OutOfTime.
    """
    stated, who = study.description.units, "The default" if pilot.config == study.default else "The first trial"
    for multiple in MULTIPLES:
        table = true if multiple == 1 else race_table(study, plan, multiple, stored)
        for rung in range(table.rung_of(stated) + 1):
            totals = table.reach(pilot, rung)
            if totals.count < ENOUGH_EVENTS:
                continue
            if multiple > 1:
                log.info(
                    f"{who} has too few {plan.count} to rank by: "
                    f"{count_text(true.reach(pilot, true.top).count, stated, plan.noun)}. "
                    f"Trials race on up to {table.units(table.top):,} at "
                    f"{times(table, multiple)}, where it has {count_text(totals.count, totals.units)}, and report "
                    f"{AMPLIFIED}{plan.count}."
                )
            return table
    return true


def amplified_metrics(study: Study, table: CountTable, samples: Sequence[SampleRecord]) -> Mapping[str, float]:
    """A trial's figures on amplified inputs, under names that no true figure has. Their timings mean nothing."""
    pooled = pool(samples, study.goal)
    kept = {AMPLIFIED + name: value for name, value in pooled.items() if study.goal.metric(name).kind != "timing"}
    return {MULTIPLE: table.amplification, **kept}


def times(table: CountTable, multiple: float) -> str:
    """Writes a multiple, as in "4 times the noise"."""
    return f"{multiple:g} times the {table.metric.amplified_by}"
