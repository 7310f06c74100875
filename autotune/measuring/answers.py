"""The check that speed parameters leave a workload's answer as it is."""

import math
from collections.abc import Callable, Hashable

from autotune.measuring.failure import Failure
from autotune.study.binding import Study
from search_spaces.parameters import Config
from search_spaces.space import config_key
from workloads.contract import Answer, Effort, Inputs


class AnswerCheck:
    """Compares the answers of configurations that differ only in speed parameters, on the same inputs.

    The right answer is the reference's: the same configuration with the default's speed parameters. Candidates mostly
    share their inputs with the default, so the reference is seldom measured for the check alone.
    """

    def __init__(self, study: Study) -> None:
        self._study = study
        self._seen: dict[Hashable, tuple[Config, Answer]] = {}  # by answer parameters and inputs
        self._verified: set[Hashable] = set()  # configurations that have matched their reference
        self._wrong: dict[Hashable, str] = {}  # configurations that were found out later, with the reason
        self._unmeasurable: set[Hashable] = set()

    def refuse_if_wrong(self, config: Config) -> None:
        if reason := self._wrong.get(config_key(config)):
            raise Failure("wrong_answer", reason)

    def note_failure(self, config: Config) -> None:
        """A configuration that has failed is not waited for again as a reference."""
        self._unmeasurable.add(config_key(config))

    def is_unchecked(self, config: Config) -> bool:
        """Whether a trial that passed may still have a wrong answer, since its reference was not measured for it."""
        reference = self._study.with_default_speed(config)
        return reference not in (None, config, self._study.default) and config_key(config) not in self._verified

    def check(
        self,
        config: Config,
        inputs: Inputs,
        effort: Effort,
        answer: Answer,
        answer_of: Callable[[Config], Answer | None],
        is_finalist: bool,
    ) -> None:
        """Raises Failure if `answer` is wrong. `answer_of` measures another configuration on the same inputs.

        A trial whose answer parameters are not the default's is compared only with what has been measured anyway.
        Once it is a finalist, its reference is measured for it.
        """
        study = self._study
        key = config_key(study.answer_parameters(config)), inputs, effort.units, effort.stated
        reference = study.with_default_speed(config)
        earlier_config, earlier = self._seen.setdefault(key, (config, answer))
        difference = _difference(answer, earlier)
        if earlier_config == config:
            if difference:
                raise Failure("wrong_answer", f"it gave two answers on the same inputs: {difference}")
        elif config == reference:
            self._seen[key] = config, answer
            if difference:
                self._wrong[config_key(earlier_config)] = _not_the_defaults(difference)
        if config == reference:
            return

        right = earlier if earlier_config == reference else None
        is_due = config_key(config) not in self._verified and (is_finalist or reference == study.default)
        if right is None and reference is not None and (difference or is_due):
            right = self._reference_answer(reference, answer_of)
            if right is not None:
                self._seen[key] = reference, right
                if earlier_difference := _difference(earlier, right):
                    self._wrong[config_key(earlier_config)] = _not_the_defaults(earlier_difference)
        if right is None:
            if difference:
                raise Failure("wrong_answer", f"its answer changes with its speed parameters: {difference}")
        elif difference := _difference(answer, right):
            raise Failure("wrong_answer", _not_the_defaults(difference))
        else:
            self._verified.add(config_key(config))

    def _reference_answer(self, reference: Config, answer_of: Callable[[Config], Answer | None]) -> Answer | None:
        if config_key(reference) in self._unmeasurable:
            return None
        try:
            return answer_of(reference)
        except Failure as failure:
            if failure.cause == "interrupted":
                raise
            return None


def _not_the_defaults(difference: str) -> str:
    return f"it differs from the default only in speed parameters, yet gave another answer: {difference}"


def _difference(first: Answer, second: Answer) -> str | None:
    """Says how two answers differ, or gives None where they agree."""
    if first.digest != second.digest:
        return "the digests differ"
    if len(first.values) != len(second.values):
        return f"one has {len(first.values):,} values and the other {len(second.values):,}"
    # NaN and infinity have no distance, so they must stand in the same places.
    pairs = [(a, b) for a, b in zip(first.values, second.values, strict=True) if math.isfinite(a) or str(a) != str(b)]
    ours, theirs = [a for a, _ in pairs], [b for _, b in pairs]
    distance, size = math.dist(ours, theirs), max(math.hypot(*ours), math.hypot(*theirs))
    allowed = max(first.tolerance * size, first.absolute_tolerance)
    if math.isfinite(distance) and distance <= allowed:
        return None
    return f"the values lie {distance:.3g} apart, and {allowed:.3g} is allowed"
