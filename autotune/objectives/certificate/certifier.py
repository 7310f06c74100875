"""Foreseeing whether a candidate would pass a certificate, and giving the winner one."""

import logging
from collections.abc import Sequence

from autotune.errors import StudyFailed, Unmet
from autotune.measuring.count_table import CountTable
from autotune.measuring.failure import Failure
from autotune.measuring.measurement import Measurement
from autotune.measuring.pooling import pool, total_units
from autotune.objectives.certificate.attempt import attempt_samples, complete_attempt, open_attempt
from autotune.objectives.certificate.plan import CertificatePlan, passed_attempt
from autotune.objectives.finals import Decision, Finals
from autotune.records import Attempt, SampleRecord
from autotune.study.binding import Study
from autotune.study.definition import naming
from autotune.wording import assignments, count_text, duration
from search_spaces.parameters import Config

log = logging.getLogger("autotune")


class Certifier:
    """Screens candidates on search inputs for the requirements on a count, and certifies the winner on new ones."""

    def __init__(self, study: Study, attempt: int, stored: Sequence[SampleRecord]) -> None:
        self._study, self._requirements = study, study.goal.count_requirements
        self.plan = CertificatePlan.of(study, attempt)
        self.table = CountTable(study, self.plan.count, stored)
        self._told_duration = False

    def check(self) -> None:
        """Raises BadInput if the certificate is too small to show what is required."""
        with naming(self._study.definition.origin):
            self.plan.check()

    def announce(self) -> None:
        self.check()
        plan = self.plan
        sentence = f"The winner will be certified at {plan.confidence} on {plan.units:,} new {plan.noun}"
        if plan.max_count:
            sentence += f", or until {plan.max_count:,} {plan.count}"
        if plan.needed_units > 1:
            sentence += f"; the bound needs at least {plan.needed_units:,}"
        log.info(f"{sentence}.")

    def announce_duration(self, config: Config) -> None:
        """Says, after the first trial that shows a pace, how long certifying will take."""
        pace = self.table.seconds_per_unit(config)
        if pace and not self._told_duration and not self.plan.max_count:
            self._told_duration = True
            passes = 3 if self._requirements else 2  # the winner, the default, and a rehearsal
            log.info(f"At the first trial's speed, certifying takes {duration(passes * pace * self.plan.units)}.")

    def first_look(self, measurement: Measurement) -> float:
        """How far a certificate would miss, if the lowest rung already leaves no hope; otherwise 0."""
        return self.violation(measurement, 0, hopeful=True)

    def violation(self, measurement: Measurement, rung: int, *, hopeful: bool = False) -> float:
        """How far a certificate looks set to miss, after at most `rung`. It stops where there is no hope left."""
        if not self._requirements:
            return 0.0
        for each in range(rung + 1):
            hopeless = self.plan.hopeless_count(measurement.config, self.table.units(each))
            totals = self.table.reach(measurement, each, {self.plan.count: hopeless})
            if totals.cut_short or totals.count >= hopeless or (each == rung and not hopeful):
                return self.plan.foreseen(measurement.config, totals.count, totals.units, hopeful=False)
        return 0.0

    def is_promising(self, finals: Finals, config: Config) -> bool:
        """Whether it meets the requirements on as many search units as the certificate has."""
        try:
            return not self.violation(finals.measurement(config), self._rehearsal_rung)
        except Failure:
            return False

    def screen(self, finals: Finals, candidates: Sequence[Config], wanted: int) -> list[Config]:
        """The first `wanted` that are promising, so that no attempt is wasted. Raises Unmet or StudyFailed."""
        if self._requirements and self._rehearsal_rung > self.table.top:
            size = f"{self.table.units(self._rehearsal_rung):,} search {self.plan.noun}"
            log.info(f"Trying the leader on {size}, so that no certificate is wasted.")
        failed = [attempt.parameters for attempt in finals.attempts() if attempt.state == "failed"]
        untried_first = sorted(candidates, key=lambda config: config in failed)
        found: list[Config] = []
        for config in untried_first:
            if len(found) < wanted and self.is_promising(finals, config):
                found.append(config)
        if not found:
            raise self._why_none(finals, untried_first)
        return found

    def certify(
        self, finals: Finals, config: Config, attempt: Attempt | None = None, *, default_may_win: bool = False
    ) -> Decision:
        """Gives `config` a certificate, or finishes `attempt`. Raises Unmet if it fails."""
        # A certificate that was passed still stands. Another would only cost confidence.
        attempt = attempt or passed_attempt(self._study, finals.attempts(), config)
        attempt = attempt or open_attempt(finals, self.plan, self.table, config)
        if attempt.state == "running":
            attempt = complete_attempt(finals, attempt, default_may_win=default_may_win)
        if attempt.state == "failed":
            raise Unmet(f"the certificate failed. {' '.join(attempt.verdict)}")
        details = attempt_samples(finals, self.plan, attempt, attempt.parameters)[-1].details
        return Decision(attempt.parameters, attempt.metrics, attempt.verdict, [], details)

    @property
    def _rehearsal_rung(self) -> int:
        return max(self.table.top, self.table.rung_of(self.plan.units))

    def _why_none(self, finals: Finals, candidates: Sequence[Config]) -> Exception:
        plan, stored = self.plan, finals.store.samples(finals.record.id, self.table.stream)
        for config in candidates:
            by_part = {sample.part: sample for sample in stored if sample.parameters == config}
            if by_part:
                samples = list(by_part.values())
                metrics = pool(samples, plan.goal)
                seen = count_text(metrics[plan.count], total_units(samples), f"search {plan.noun}")
                sentences = [
                    f"no candidate is likely to meet {' and '.join(each.text for each in self._requirements)}, so no "
                    f"certificate was tried. The leader ({assignments(self._study.searched(config))}) had "
                    f"these {plan.count}: {seen}.",
                    *plan.floor_sentences(metrics),
                ]
                return Unmet(" ".join(sentences))
        return StudyFailed("every finalist failed when it was measured again")
