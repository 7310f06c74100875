"""A certificate: a bound on the winner's rate, from new units whose number or stopping rule is fixed beforehand.

Stopping once the count reaches a limit is inverse binomial sampling. The Clopper-Pearson upper bound still covers
then, since it is no lower than the exact bound under the stagewise ordering of the outcomes.
"""

import itertools
import logging
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from autotune.errors import StudyFailed
from autotune.measuring.count_table import CountTable, Totals
from autotune.measuring.failure import Failure
from autotune.measuring.measurement import Measurement
from autotune.measuring.pooling import pool, total_units
from autotune.objectives.certificate.other_requirements import missed_requirements
from autotune.objectives.certificate.plan import CertificatePlan
from autotune.objectives.finals import Finals
from autotune.rates import ALPHA, paired_p_value, upper_bound
from autotune.records import Attempt, SampleRecord, now
from autotune.study.binding import Study
from autotune.wording import assignments, bound, count_text, counted, duration, words
from search_spaces.parameters import Config
from workloads.contract import Effort

PART_SECONDS = 10.0  # the most that a kill loses
FIRST_PART_UNITS = 64  # where a count may stop the certificate
PARTS_PER_DOUBLING = 8  # so that it runs on past that count by an eighth at most

log = logging.getLogger("autotune")


def part_size(study: Study, seconds_per_unit: Sequence[float]) -> int:
    """The units that the slowest measures in one part. A power of two, so that a rerun is likely to see the same."""
    if not any(seconds_per_unit):
        return 1
    seconds = min(PART_SECONDS, study.definition.search.trial_timeout / 10)
    return _power_of_two_below(max(1, int(seconds / max(seconds_per_unit))))


def whole_part(
    finals: Finals,
    plan: CertificatePlan,
    config: Config,
    stream: str,
    part: int,
    units: int,
    amplification: float = 1.0,
) -> SampleRecord:
    """Measures exactly `units`, with nothing remembered, and stores the sample. Raises Failure."""
    sample = Measurement(finals.bench, config).take_with_retry(stream, part, Effort(units=units), amplification)
    if sample.units != units or sample.cut_short:
        raise Failure("error", f"the workload measured {sample.units:,} {plan.noun} where {units:,} were asked for")
    finals.keep([sample])
    return sample


def open_attempt(finals: Finals, plan: CertificatePlan, table: CountTable, config: Config) -> Attempt:
    """Puts the winner and the number of units on record, before the first is measured."""
    default = None if finals.study.default == config else finals.study.default
    paces = [table.seconds_per_unit(each) or table.seconds_per_unit(config) for each in (config, default) if each]
    attempt = Attempt(
        id=uuid.uuid4().hex,
        study_id=finals.record.id,
        number=plan.number,
        parameters=config,
        default=default,
        count=plan.count,
        seed=finals.bench.seed,
        units=plan.units,
        part_units=min(plan.units, max(_power_of_two_below(table.units(0)), part_size(finals.study, paces))),
        alpha=plan.alpha,
        state="running",
        created=now(),
        max_count=plan.max_count,
    )
    finals.store.save_attempt(attempt)
    who = "the winner and the default" if default else "the winner"
    wait = duration(sum(paces) * plan.units)
    if plan.max_count:
        wait = f"each until {plan.max_count:,} {plan.count}, {wait} at most"
    log.info(f"Certificate: {plan.units:,} new {plan.noun} for {who}, {wait}.")
    return attempt


def complete_attempt(finals: Finals, attempt: Attempt, *, default_may_win: bool) -> Attempt:
    """Measures the parts that are not stored yet, and gives the ended attempt.

    With `default_may_win`, a default that the paired test shows to be better takes the winner's place. Its bound then
    has half the attempt's error, since it was chosen on the same units.
    """
    plan = CertificatePlan(
        finals.study.goal, attempt.count, attempt.number, attempt.units, attempt.alpha, attempt.max_count
    )
    try:
        ours = attempt_samples(finals, plan, attempt, attempt.parameters)
    except Failure as failure:
        verdict = [f"It could not be finished: {failure.error}"]
        finals.store.save_attempt(replace(attempt, state="failed", verdict=verdict))
        raise StudyFailed(f"the certificate could not be finished: {failure}") from None

    theirs, notes, alpha = None, [], attempt.alpha
    if attempt.default:
        try:
            theirs = attempt_samples(finals, plan, attempt, attempt.default)
        except Failure as failure:
            notes.append(f"The default could not be measured: {failure.error}")
    elif finals.study.default:
        theirs = ours
        if plan.goal.minimizes_count and finals.study.space.size > 1:  # other objectives have a verdict of their own
            notes.append(f"Nothing is shown to have fewer {words(plan.count)} than the default, so that is the winner.")

    if attempt.default and theirs and default_may_win and not finals.study.evaluates:
        winner, default = _paired(plan.count, ours, theirs)
        p_value, stricter = paired_p_value(*winner.discordant(default)), replace(plan, alpha=alpha / 2)
        is_better = default.count < winner.count and p_value <= ALPHA
        if is_better and not _missed(finals.study, stricter, attempt.default, theirs):
            challenger = assignments(finals.study.searched(attempt.parameters))
            notes.append(
                f"The default wins: {challenger} had more {words(plan.count)}, "
                f"{count_text(winner.count, winner.units, plan.noun)}; {_sign_test(p_value)}."
            )
            attempt, ours, alpha = replace(attempt, parameters=attempt.default, default=None), theirs, stricter.alpha

    metrics = pool(ours, plan.goal, alpha) | {"confidence": 1 - attempt.alpha}
    if theirs:
        metrics |= _comparison(plan, ours, theirs)
    if attempt.default and theirs:
        notes.append(_comparison_sentence(plan, metrics, theirs))
    units = total_units(ours)
    missed = _missed(finals.study, plan, attempt.parameters, ours)
    seen, *remarks = _bound_sentences(plan, metrics, units, upper_bound(metrics[plan.count], units, alpha))
    verdict = [*notes, seen, *remarks]
    if missed:
        verdict = [f"It misses {' and '.join(missed)}.", seen, *notes, *remarks]
    ended = replace(attempt, state="failed" if missed else "passed", metrics=metrics, verdict=verdict)
    finals.store.save_attempt(ended)
    return ended


def attempt_samples(finals: Finals, plan: CertificatePlan, attempt: Attempt, config: Config) -> list[SampleRecord]:
    """A configuration's samples on an attempt's units. Those that are not stored yet are measured."""
    stream = attempt.stream
    samples = [sample for sample in finals.store.samples(attempt.study_id, stream) if sample.parameters == config]
    for part, units in itertools.islice(enumerate(part_sizes(attempt)), len(samples), None):
        if attempt.max_count and sum(sample.metrics[plan.count] for sample in samples) >= attempt.max_count:
            break
        samples.append(whole_part(finals, plan, config, stream, part, units))
        log.debug(f"certificate: {total_units(samples):,} of {attempt.units:,} {plan.noun}")
    return samples


def part_sizes(attempt: Attempt) -> Iterator[int]:
    """Yields the units of each part. Where a count may stop the attempt, the parts start small and grow."""
    done = 0
    while done < attempt.units:
        size = min(attempt.part_units, attempt.units - done)
        if attempt.max_count:
            size = min(size, _power_of_two_below(max(FIRST_PART_UNITS, done // PARTS_PER_DOUBLING)))
        done += size
        yield size


def _missed(study: Study, plan: CertificatePlan, config: Config, samples: Sequence[SampleRecord]) -> list[str]:
    """The requirements that a certificate's own samples miss."""
    on_count = plan.unmet(config, Totals.of(samples, plan.count).count, total_units(samples))
    return [*on_count, *missed_requirements(study, config, samples)]


def _paired(count: str, ours: Sequence[SampleRecord], theirs: Sequence[SampleRecord]) -> tuple[Totals, Totals]:
    """The totals of the two on the parts that both have measured."""
    parts = min(len(ours), len(theirs))
    return Totals.of(ours[:parts], count), Totals.of(theirs[:parts], count)


def _comparison(
    plan: CertificatePlan, ours: Sequence[SampleRecord], theirs: Sequence[SampleRecord]
) -> dict[str, float]:
    count = plan.count
    metrics = {f"default_{count}": Totals.of(theirs, count).count}
    if plan.max_count:
        metrics[f"default_{plan.noun}"] = total_units(theirs)
    winner, default = _paired(count, ours, theirs)
    if winner.events is not None and default.events is not None:
        only_winner, only_default = winner.discordant(default)
        metrics |= {f"only_winner_{count}": only_winner, f"only_default_{count}": only_default}
        metrics["paired_p_value"] = paired_p_value(only_winner, only_default)
    return metrics


def _comparison_sentence(plan: CertificatePlan, metrics: Mapping[str, float], theirs: Sequence[SampleRecord]) -> str:
    count = words(plan.count)
    if "paired_p_value" not in metrics:
        return f"The default's {count}: {count_text(metrics[f'default_{plan.count}'], total_units(theirs), plan.noun)}."
    p_value, outcome = metrics["paired_p_value"], f"The winner has fewer {count} than the default"
    if p_value > ALPHA:
        outcome = f"No difference in {count} is shown between the winner and the default"
    elif metrics[f"only_winner_{plan.count}"] > metrics[f"only_default_{plan.count}"]:
        outcome = f"The default has fewer {count} than this setting"
    return f"{outcome} ({_sign_test(p_value)})."


def _sign_test(p_value: float) -> str:
    return "exact sign test, " + (f"p = {p_value:.2g}" if p_value >= 1e-4 else "p < 0.0001")


def _bound_sentences(plan: CertificatePlan, metrics: Mapping[str, float], units: int, upper: float) -> list[str]:
    metric, seen = plan.goal.metric(plan.count), count_text(metrics[plan.count], units, plan.noun)
    sentence = f"{words(plan.count).capitalize()}: {seen}, so with {plan.confidence} confidence the rate is below"
    sentence += f" {bound(upper)}"
    if (per_round := metrics.get(f"{metric.rate}_per_round_upper")) is not None:
        sentence += f", or {bound(per_round)} in each of {counted(metric.rounds or 1, 'round')}"
    sentences = [f"{sentence}. That holds for exactly these parameters."]
    if units < plan.units:
        sentences.append(f"It stopped at max_failures, short of {plan.units:,} {plan.noun}; the bound allows for that.")
    sentences += plan.floor_sentences(metrics)
    if plan.number > 1:
        sentences.append(f"This was attempt {plan.number}, with new {plan.noun} and a smaller share of the 5%.")
    return sentences


def _power_of_two_below(number: int) -> int:
    return 1 << (number.bit_length() - 1)
