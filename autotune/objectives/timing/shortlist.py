"""Who goes from the search into the finals."""

import logging
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from autotune.errors import StudyFailed, Unmet
from autotune.measuring.bench import Bench, Failure
from autotune.objectives.count.table import Ledger
from autotune.objectives.objective import Heat
from autotune.objectives.timing.racing import TimingRace
from autotune.objectives.wording import floor_sentence, settings
from autotune.records import SampleRecord, TrialRecord
from autotune.study.binding import Study
from search_spaces.parameters import Config
from search_spaces.space import config_key

BEST_FEW = 4
MOST_OF_A_FRONT = 12

log = logging.getLogger("autotune")


def distinct(configs: Iterable[Config]) -> list[Config]:
    return list({config_key(config): config for config in configs}.values())


def timing_shortlist(study: Study, race: TimingRace, ranked: Sequence[TrialRecord], held: list[Config]) -> list[Config]:
    """In the order in which they are kept when time is short."""
    if len(study.goal.objectives) > 1:
        front = sorted(race.front, key=lambda trial: tuple(trial.scores))
        steps = min(len(front), MOST_OF_A_FRONT) - 1
        best = [front[round(step * (len(front) - 1) / max(steps, 1))] for step in range(steps + 1)]
    else:
        best = list(ranked[:BEST_FEW])
        # A tie goes to the fewest devices, so the best that needs fewer must get its chance to tie.
        fewest = min(study.ranks(trial.parameters) for trial in best)
        best += [t for t in ranked if t.state == "complete" and study.ranks(t.parameters) < fewest][:1]
    first, *rest = (trial.parameters for trial in best)
    return distinct([first, *held, *rest])


def promising(
    bench: Bench,
    ledger: Ledger,
    candidates: Sequence[Config],
    wanted: int,
    keep: Callable[[Sequence[SampleRecord]], None],
) -> list[Config]:
    """The first `wanted` that meet the requirements on as many search units as the certificate has."""
    terms, found, measured = ledger.terms, [], []
    rung = max(ledger.top, ledger.rung_of(terms.units))
    if terms.goal.count_requirements and rung > ledger.top:
        log.info(f"Trying the leader on {ledger.units(rung):,} search {terms.noun}, so that no certificate is wasted.")
    for config in candidates:
        heat = Heat(bench, config)
        try:
            with suppress(Failure):
                if not ledger.violation(heat, rung, hopeful=False):
                    found.append(config)
                measured.append((config, [*ledger.samples(config), *(s for s in heat.samples if s.cut_short)]))
        finally:
            keep(heat.samples)
        if len(found) == wanted:
            break
    if found:
        return found
    if not measured:
        raise StudyFailed("every finalist failed when it was measured again")
    config, samples = measured[0]
    count, units = sum(sample.metrics[terms.count] for sample in samples), sum(sample.units for sample in samples)
    floor = sum(sample.metrics.get(ledger.metric.floor or "", 0) for sample in samples)
    raise Unmet(
        f"no candidate is likely to meet {' and '.join(each.text for each in terms.goal.count_requirements)}, so no "
        f"certificate was tried. The leader ({settings(bench.study.searched(config))}) had {count:,.0f} {terms.count} "
        f"in {units:,} search {terms.noun}. {floor_sentence(terms, floor) if floor else ''}".strip()
    )
