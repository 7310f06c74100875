"""A bound on the winner's rate, from a fixed number of new units."""

import logging
import math
import uuid
from collections.abc import Sequence
from dataclasses import replace

from autotune.errors import StudyFailed
from autotune.measuring.bench import Bench, Failure
from autotune.measuring.pooling import pool, total_units
from autotune.measuring.rates import paired_p_value, upper_bound
from autotune.objectives.count.plan import Terms
from autotune.objectives.count.table import Ledger
from autotune.objectives.timing.rounds import retried
from autotune.objectives.wording import certificate_verdict, duration
from autotune.records import Attempt, SampleRecord, now
from autotune.store.writer import Store
from autotune.study.binding import Study
from search_spaces.parameters import Config
from workloads.contract import Effort

PART_SECONDS = 10.0  # the most that a kill loses

log = logging.getLogger("autotune")


def terms_of(attempt: Attempt, study: Study) -> Terms:
    return Terms(study.goal, attempt.count, attempt.number, attempt.units, attempt.alpha)


def open_attempt(store: Store, study_id: str, bench: Bench, ledger: Ledger, config: Config) -> Attempt:
    """Puts the winner and the number of units on record, before the first is measured."""
    terms, default = ledger.terms, bench.study.default
    default = None if default == config else default
    pace = [ledger.seconds_per_unit(each) or ledger.seconds_per_unit(config) for each in (config, default) if each]
    seconds = min(PART_SECONDS, bench.study.definition.search.trial_timeout / 10)
    part_units = max(ledger.units(0), int(seconds / max(pace)) if any(pace) else 0)
    attempt = Attempt(
        id=uuid.uuid4().hex,
        study_id=study_id,
        number=terms.number,
        parameters=config,
        default=default,
        count=terms.count,
        seed=bench.seed,
        units=terms.units,
        # A power of two, so that a rerun on a machine of the same speed sees the same units.
        part_units=min(terms.units, 1 << (part_units.bit_length() - 1)),
        alpha=terms.alpha,
        state="running",
        created=now(),
    )
    store.save_attempt(attempt)
    who = "the winner and the default" if default else "the winner"
    log.info(f"Certificate: {terms.units:,} new {terms.noun} for {who}, {duration(sum(pace) * terms.units)}.")
    return attempt


def complete_attempt(store: Store, bench: Bench, attempt: Attempt) -> tuple[Attempt, Sequence[SampleRecord]]:
    """Measures the parts that are not stored yet. Gives the ended attempt, and the winner's samples."""
    terms, stream = terms_of(attempt, bench.study), f"certificate-{attempt.number}"
    stored = store.samples(attempt.study_id, stream)

    def measure(config: Config, part: int) -> SampleRecord:
        units = min(attempt.part_units, attempt.units - part * attempt.part_units)
        sample = bench.sample(config, stream, part, Effort(units=units))
        if sample.units != units or sample.cut_short:
            raise Failure(
                "error", f"the workload measured {sample.units:,} {terms.noun} where {units:,} were asked for"
            )
        store.add_samples(attempt.study_id, [sample])
        return sample

    def measured(config: Config) -> list[SampleRecord]:
        samples = [sample for sample in stored if sample.parameters == config]
        for part in range(len(samples), math.ceil(attempt.units / attempt.part_units)):
            samples.append(retried(measure, config, part))
            log.debug(f"certificate: {total_units(samples):,} of {attempt.units:,} {terms.noun}")
        return samples

    try:
        ours = measured(attempt.parameters)
    except Failure as failure:
        store.save_attempt(replace(attempt, state="failed", verdict=[f"It could not be finished: {failure.error}"]))
        raise StudyFailed(f"the certificate could not be finished: {failure}") from None
    metrics = pool(ours, terms.goal, attempt.alpha) | {"confidence": 1 - attempt.alpha}
    notes = [] if attempt.default or not bench.study.default else ["The winner is the default."]
    if attempt.default:
        try:
            metrics |= _comparison(attempt.count, ours, measured(attempt.default))
        except Failure as failure:
            notes.append(f"The default could not be measured: {failure.error}")
    count = metrics[attempt.count]
    if missed := terms.unmet(attempt.parameters, count, attempt.units):
        notes.append(f"That misses {' and '.join(missed)}.")
    first, *rest = certificate_verdict(terms, metrics, upper_bound(count, attempt.units, attempt.alpha))
    ended = replace(attempt, state="failed" if missed else "passed", metrics=metrics, verdict=[first, *notes, *rest])
    store.save_attempt(ended)
    return ended, ours


def _comparison(count: str, ours: Sequence[SampleRecord], theirs: Sequence[SampleRecord]) -> dict[str, float]:
    metrics = {f"default_{count}": sum(sample.metrics[count] for sample in theirs)}
    if all(len(sample.events.get(count, ())) == sample.metrics[count] for sample in [*ours, *theirs]):
        winner, default = (
            {(s.part, unit) for s in side for unit in s.events.get(count, ())} for side in (ours, theirs)
        )
        only = len(winner - default), len(default - winner)
        metrics |= {f"only_winner_{count}": only[0], f"only_default_{count}": only[1]}
        metrics["paired_p_value"] = paired_p_value(*only)
    return metrics
