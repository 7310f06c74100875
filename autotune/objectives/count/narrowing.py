"""Choosing the challenger after an amplified search: the field halves, the multiple falls and the size doubles."""

import logging
import time
from collections.abc import Hashable, Sequence
from contextlib import suppress

from autotune.measuring.count_table import CountTable
from autotune.measuring.failure import Failure
from autotune.objectives.count.amplification import ENOUGH_EVENTS, MULTIPLES, times
from autotune.objectives.count.halving import hopeless_count
from autotune.objectives.finals import Finals, distinct
from search_spaces.parameters import Config
from search_spaces.space import config_key

FIELDS = (8, 4, 2)  # the candidates of each round
TIME_SHARE = 0.25  # of the time that is left; the paired test gets the rest

log = logging.getLogger("autotune")


def narrowed(finals: Finals, searched: CountTable, ranked: Sequence[Config], reached: int) -> list[Config]:
    """Orders the candidates that are no incumbents, by their events in all the rounds so far.

    One that is two standard errors behind in a round drops out, whatever it won at higher multiples.

    Args:
        finals: Where to measure, and until when.
        searched: The search's table, on which the first round is held.
        ranked: The candidates, in the search's order.
        reached: The search's highest rung. The first round is no smaller, however short the time.
    """
    order = field = [config for config in ranked if config not in finals.incumbents]
    events: dict[Hashable, float] = {}
    table, end = searched, time.monotonic() + TIME_SHARE * (finals.deadline - time.monotonic())
    for size in FIELDS:
        field = field[:size]
        if len(field) < 2:
            break
        counts = _round(finals, searched, table, field, end, reached if table is searched else 0)
        if not counts:
            break
        fewest = min(counts.values())
        for key, count in counts.items():
            events[key] = events.get(key, 0.0) + count
        field = [config for config in field if counts.get(config_key(config), float("inf")) <= hopeless_count(fewest)]
        field.sort(key=lambda config: events[config_key(config)])
        order = [*field, *(config for config in order if config not in field)]
        table = _next_table(finals, table, lowers=fewest >= 2 * ENOUGH_EVENTS)
    return distinct([*order, *ranked])


def _round(
    finals: Finals, searched: CountTable, table: CountTable, field: Sequence[Config], end: float, least_rung: int
) -> dict[Hashable, float]:
    """The counts on as many units as there is time for, of those that were measured to the end."""

    def fits(configs: Sequence[Config], rung: int) -> bool:
        """Returns whether there is time, going by the pace at the search's multiple, which is the slowest."""
        units = table.units(rung)
        seconds = sum(searched.seconds_per_unit(each) * max(0, units - table.widest(each).units) for each in configs)
        return seconds <= max(0.0, end - time.monotonic())

    rung = max([least_rung, *(rung for rung in range(table.top + 1) if fits(field, rung))])
    if not fits(field[:2], rung):
        return {}
    noun = finals.study.goal.unit_noun(table.count)
    log.info(f"Racing the best {len(field)} on {table.units(rung):,} {noun} at {times(table, table.amplification)}.")
    counts: dict[Hashable, float] = {}
    for config in field:
        if fits([config], rung):
            limits = {table.count: hopeless_count(min(counts.values()))} if counts else None
            with suppress(Failure):
                totals = table.reach(finals.measurement(config), rung, limits)
                if not totals.cut_short:
                    counts[config_key(config)] = totals.count
    return counts


def _next_table(finals: Finals, table: CountTable, *, lowers: bool) -> CountTable:
    """Twice the units, at the next lower multiple if that `lowers`. True inputs are left to the paired test."""
    multiple = table.amplification
    if lowers:
        multiple = max((each for each in MULTIPLES if 1 < each < multiple), default=multiple)
    stored = finals.store.samples(finals.record.id)
    return CountTable(finals.study, table.count, stored, amplification=multiple, units=2 * table.units(table.top))
