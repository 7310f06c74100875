"""Tuning for the fewest events, such as logical failures."""

import logging
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from autotune.errors import StudyFailed, Unmet
from autotune.measuring.bench import Bench
from autotune.measuring.count_table import CountTable
from autotune.measuring.failure import Failure, OutOfTime
from autotune.measuring.measurement import SEARCH_STREAM, Measurement, StoreSamples
from autotune.measuring.pooling import pool, standard_errors, timings
from autotune.objectives.certificate.certifier import Certifier
from autotune.objectives.certificate.other_requirements import missed_requirements
from autotune.objectives.count.amplification import amplified_metrics, can_amplify, least_amplified, race_table
from autotune.objectives.count.comparison import PairedComparison
from autotune.objectives.count.halving import SuccessiveHalving, hopeless_count
from autotune.objectives.count.narrowing import narrowed
from autotune.objectives.finals import Decision, Finals, distinct
from autotune.objectives.objective import Objective, TrialResult
from autotune.records import MULTIPLE, Attempt, SampleRecord, TrialRecord
from autotune.study.binding import Study
from autotune.study.goal import unmet
from autotune.wording import assignments
from search_spaces.parameters import Config
from workloads.contract import Effort

# While a candidate may still end this many events ahead of the leader, its tie-breaker cannot drop it. The search
# asks for a lead of two standard errors, to save work. The last choice reopens those trials, and asks for one.
LEAD_IN_SEARCH = 4
LEAD_AT_THE_END = 2
# Events cost far more at the low multiples of the finals than in the search, and without them no challenger can win.
AMPLIFIED_FINALS_SHARE = 2 / 3

log = logging.getLogger("autotune")


class CountObjective(Objective):
    """Races trials by successive halving, and confirms the winner by a paired test and a certificate.

    A trial's score is the leader's plus its gap to the leader, so that scores from all rungs compare.
    All of a study's trials race on the same inputs: true ones, or amplified ones of the multiple that its first trial
    chose. Requirements are always judged on true inputs.
    """

    spacing = 0.05
    certifier: Certifier

    def __init__(self, study: Study, certifier: Certifier, stored: Sequence[SampleRecord], store: StoreSamples) -> None:
        self._study, self._goal, self.certifier, self._stored, self._store = study, study.goal, certifier, stored, store
        self._true = self._table = certifier.table  # the second is the one that trials race on
        self._has_chosen_inputs, self._choosing_inputs = not can_amplify(study), threading.Lock()
        self._prunes = study.definition.search.prunes
        self._leaders: list[TrialRecord] = []  # each better than the one before
        self._finished = 0

    def catch_up(self, bench: Bench, deadline: float) -> None:
        while self._leaders:
            try:
                leader = Measurement(bench, self._leaders[-1].parameters, deadline, store=self._store)
                self._table.reach(leader, self._highest_rung())
                return
            except Failure as failure:
                if failure.cause == "interrupted":
                    raise
                self._leaders.pop()

    def measure(self, measurement: Measurement) -> TrialResult:
        with self._choosing_inputs:
            if not self._has_chosen_inputs:
                self._race_on(self._chosen_inputs(measurement))
        leader = self._leaders[-1] if self._leaders else None
        if self._is_amplified and self._misses_a_requirement_early(measurement):
            return self._result(measurement, leader.scores[0] if leader else 0.0, pruned=True)
        if leader is None:
            self._table.reach(measurement, self._highest_rung())
            return self._result(measurement, 0.0, pruned=False)
        gap, pruned = self._halving.climb(
            measurement, leader.parameters, self._highest_rung(), prunes=self._prunes, lead=LEAD_IN_SEARCH
        )
        return self._result(measurement, leader.scores[0] + gap, pruned=pruned)

    def observe(self, trial: TrialRecord, samples: Sequence[SampleRecord]) -> None:
        self._has_chosen_inputs = True  # a resumed study races on where it began, whatever its sampler is now
        if MULTIPLE in trial.metrics and not self._is_amplified:
            self._race_on(race_table(self._study, self.certifier.plan, trial.metrics[MULTIPLE], self._stored))
        self._finished += 1
        leads = not self._leaders or trial.scores[0] < self._leaders[-1].scores[0]
        if leads and trial.state == "complete" and not trial.violation:
            self._leaders.append(trial)

    def closing_seconds(self) -> tuple[float, float]:
        """About four configurations are brought up to the stated size, and three then meet in the finals."""
        if not self._leaders:
            return 0.0, 0.0
        pace, stated = self._table.seconds_per_unit(self._leaders[-1].parameters), self._table.units(self._table.top)
        return 0.0, pace * (4 * stated + 3 * max(stated, self.certifier.plan.units))

    def confirm(self, finals: Finals, ranked: Sequence[TrialRecord]) -> Decision:
        if self._goal.other_requirements and (self._goal.is_timed or self._is_amplified):
            # Only whole trials were timed, or checked on as many true inputs as they raced on.
            ranked = [trial for trial in ranked if trial.state == "complete"] or ranked
        ranking = [trial.parameters for trial in ranked]
        if self._is_amplified:
            ranking = narrowed(finals, self._table, ranking, self._highest_rung())
            with suppress(Failure):  # for its pace, by which the finals and the certificate are cut into parts
                self._true.reach(finals.measurement(ranking[0]), self._true.top)
        else:
            ranking = self._ranking(finals, ranking)
        incumbents = [config for config in finals.incumbents if self._meets_other_requirements(finals, config)]
        ranking = self._from_first_qualified(finals, ranking, incumbents)
        # An incumbent that leads the search has been tuned on those inputs too, but it needs no evidence.
        comparison = PairedComparison(finals, self.certifier.plan, ranking[0], incumbents, self._table)
        comparison.run(self._true)
        disqualified = comparison.disqualify()
        preference = comparison.preference()
        if not preference and disqualified:
            raise Unmet(f"no finalist meets the requirements. {' '.join(comparison.failures())}")
        if not preference:
            raise StudyFailed(f"every finalist failed when it was measured again. {comparison.failures()[0]}")
        candidates = [config for config in distinct([*preference, *ranking]) if config not in disqualified]
        (chosen,) = self.certifier.screen(finals, candidates, 1)
        default_may_win = finals.study.default in incumbents and finals.study.default not in disqualified
        decision = self.certifier.certify(finals, chosen, default_may_win=default_may_win)
        facts = [*decision.verdict, *comparison.verdict(decision.parameters)]
        if len(ranking) > 1 and decision.parameters == ranking[0]:
            facts += comparison.lack_of_challenger(ranking[0], self._table.widest(ranking[0]).count)
        return replace(decision, verdict=facts, finalists=comparison.finalists(decision.parameters))

    def resume(self, finals: Finals, attempt: Attempt) -> Decision:
        may_win = attempt.default is not None and self._meets_other_requirements(finals, attempt.default)
        return self.certifier.certify(finals, attempt.parameters, attempt, default_may_win=may_win)

    @property
    def _halving(self) -> SuccessiveHalving:
        return SuccessiveHalving(self._table)

    @property
    def _is_amplified(self) -> bool:
        return self._table is not self._true

    def _race_on(self, table: CountTable) -> None:
        self._table, self._has_chosen_inputs = table, True
        if self._is_amplified:
            self.finals_share = AMPLIFIED_FINALS_SHARE

    def _chosen_inputs(self, first: Measurement) -> CountTable:
        """The default's events choose the multiple, or the `first` trial's where there is no default that runs."""
        study, plan = self._study, self.certifier.plan
        if study.default not in (None, first.config):
            pilot = replace(first, config=study.default, trial=None, store=self._store, samples=[])
            try:
                return least_amplified(study, plan, self._true, pilot, self._stored)
            except Failure as failure:
                if failure.cause == "interrupted":
                    raise
        return least_amplified(study, plan, self._true, first, self._stored)

    def _misses_a_requirement_early(self, measurement: Measurement) -> bool:
        """True inputs are the cheaper ones, so they come first. One that has many events there is left to the race."""
        if not self._goal.other_requirements:
            return False
        true, config = self._true, measurement.config
        fewest = min((totals.count for _, totals in true.all_at(true.top)), default=0)
        if true.reach(measurement, true.top, {true.count: hopeless_count(fewest)}).cut_short:
            return False
        return bool(missed_requirements(self._study, config, true.samples(config)))

    def _ranking(self, finals: Finals, configs: list[Config]) -> list[Config]:
        """Every trial meets the last leader, up to the stated size, since it may have lost to an earlier one by luck.

        Where the certificate is larger than that size, the best two get as many inputs again.
        """
        if len(configs) == 1:
            return configs
        table, leader = self._table, None
        log.info(f"Choosing the challenger on {table.units(table.top):,} search {self.certifier.plan.noun}.")
        with suppress(OutOfTime):
            for config in configs:
                measurement = finals.measurement(config, finals.deadline)
                with suppress(Failure):
                    if leader is None:
                        table.reach(measurement, table.top)
                        leader = config
                    else:
                        self._halving.climb(measurement, leader, table.top, prunes=True, lead=LEAD_AT_THE_END)
                        leader = self._halving.best_first([leader, config], table.top)[0]
        ranking = distinct([*self._halving.best_first(configs, table.top), *configs])
        if self.certifier.plan.units > table.units(table.top) and len(ranking) > 1:
            with suppress(OutOfTime, Failure):
                for config in ranking[:2]:
                    table.reach(finals.measurement(config, finals.deadline), table.top + 1)
                ranking[:2] = self._halving.best_first(ranking[:2], table.top + 1)
        return ranking

    def _from_first_qualified(self, finals: Finals, ranking: list[Config], incumbents: list[Config]) -> list[Config]:
        """Drops leaders until one meets the requirements at the stated size, since early trials had fewer units."""
        if not self._goal.other_requirements:
            return ranking
        reasons = []
        while ranking:
            config, *rest = ranking
            with suppress(Failure):  # the finals will meet it again, and report it
                self._true.reach(finals.measurement(config), self._true.top)
            if not (missed := missed_requirements(self._study, config, self._true.samples(config))):
                return ranking
            reasons.append(f"({assignments(self._study.searched(config))}) misses {' and '.join(missed)}")
            # The others were cut off as soon as they trailed that leader, so they race again among themselves.
            ranking = self._ranking(finals, rest) if rest and not self._is_amplified else rest
        if not incumbents:
            size = f"{self._true.units(self._true.top):,} search {self.certifier.plan.noun}"
            raise Unmet(f"no trial meets the requirements on {size}. The leader {reasons[0]}.")
        return incumbents

    def _result(self, measurement: Measurement, score: float, *, pruned: bool) -> TrialResult:
        def samples(table: CountTable) -> list[SampleRecord]:
            abandoned = [each for each in measurement.samples if each.cut_short and each.stream == table.stream]
            return [*table.samples(measurement.config), *abandoned]

        true = self._true
        if self._is_amplified and self._goal.other_requirements and not pruned:
            true.reach(measurement, true.rung_of(self._table.units(self._table.top)))
        metrics = pool(true.samples(measurement.config) if self._is_amplified else samples(true), self._goal)
        timed = []
        if self._goal.is_timed:  # a requirement on speed, for which only whole timings count
            if not pruned:
                timed = [measurement.take(SEARCH_STREAM, part, Effort()) for part in range(3)]
            metrics = {name: value for name, value in metrics.items() if name not in timings(metrics, self._goal)}
            metrics |= timings(pool(timed, self._goal), self._goal)
        violation = sum(unmet(self._goal.other_requirements, measurement.config, metrics).values())
        if self._is_amplified:
            metrics |= amplified_metrics(self._study, self._table, samples(self._table))
        return TrialResult([score], metrics, pruned, violation, standard_errors(timed, self._goal))

    def _meets_other_requirements(self, finals: Finals, config: Config) -> bool:
        if not self._goal.other_requirements:
            return True
        measurement = finals.measurement(config)
        try:
            self._true.reach(measurement, self._true.top)
            return not self._result(measurement, 0.0, pruned=False).violation
        except Failure:
            return False

    def _highest_rung(self) -> int:
        """It rises with the number of trials, since the early ones are mostly poor, and poor ones are slow."""
        if not self._prunes:
            return self._table.top
        rung = (self._finished + 1).bit_length() - 1
        return min(self._table.top, max(0, rung - 1) if self._is_amplified else rung)  # its rungs are larger
