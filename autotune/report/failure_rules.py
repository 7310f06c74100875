"""Rules on the parameters that set failed trials apart, such as "block ≥ 256 and tile ≥ 4".

A rule is a conjunction of conditions that no working trial meets. Rules are found by sequential covering with a beam
search (Clark and Niblett's CN2). Some rule fits almost any few failures, so each must pass a permutation test: the same
search, on as many failures dealt at random, must seldom do as well.
"""

import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from autotune.wording import finite, literal
from search_spaces.parameters import Config, Value

MOST_CONDITIONS = 3
MOST_RULES = 3
BEAM = 8
THRESHOLDS = 12  # that are tried on each side of a numeric parameter
PERMUTATIONS = 399
LEVEL = 0.05


@dataclass(frozen=True)
class Rule:
    """Conditions on the parameters, with the number of failed trials that meet them and no earlier rule."""

    text: str
    failures: int


@dataclass(frozen=True)
class _Condition:
    name: str
    relation: Literal["≥", "≤", "="]
    value: Value
    trials: int  # bit i is set if trial i meets it


def failure_rules(failed: Sequence[Config], worked: Sequence[Config], names: Sequence[str]) -> list[Rule]:
    """Returns the rules on the parameters `names` that chance does not explain, the one with most failures first."""
    rules: list[Rule] = []
    while len(failed) > 1 and worked and len(rules) < MOST_RULES:
        table, failures = _Table([*failed, *worked], names), range(len(failed))
        conditions, covered = table.best_rule(failures, MOST_CONDITIONS, 2)
        if not conditions or table.is_chance(len(failed), len(conditions), covered.bit_count()):
            break
        inside = [failed[index] for index in failures if covered >> index & 1]
        rules.append(Rule(_text(conditions, inside, names), len(inside)))
        failed = [failed[index] for index in failures if not covered >> index & 1]
    return rules


class _Table:
    """Trials' settings, with each set of trials held as the bits of an integer."""

    def __init__(self, configs: Sequence[Config], names: Sequence[str]) -> None:
        self._configs = configs
        self._conditions: dict[str, dict[Value, list[_Condition]]] = {}  # by parameter and value
        for name in names:
            having: dict[Value, int] = defaultdict(int)
            for index, config in enumerate(configs):
                if name in config:
                    having[config[name]] |= 1 << index
            if any(finite(value) is None for value in having):
                self._conditions[name] = {value: [_Condition(name, "=", value, having[value])] for value in having}
                continue
            self._conditions[name], below, active = {}, 0, sum(having.values())
            for value in sorted(having):
                at_least, below = active & ~below, below | having[value]
                self._conditions[name][value] = [
                    _Condition(name, "≥", value, at_least),
                    _Condition(name, "≤", value, below),
                ]

    def best_rule(self, failures: Sequence[int], length: int, least: int) -> tuple[tuple[_Condition, ...], int]:
        """Returns the shortest of the rules that cover most `failures`, and its trials.

        It has no conditions if none of at most `length` covers `least` failures.
        """
        failed, everyone = sum(1 << index for index in failures), (1 << len(self._configs)) - 1
        working = len(self._configs) - len(failures)
        conditions = [each for each in self._candidates(failures) if (each.trials & failed).bit_count() >= least]
        best: tuple[tuple[_Condition, ...], int] = (), 0
        beam: dict[int, tuple[_Condition, ...]] = {everyone: ()}

        def relative_accuracy(trials: int) -> float:
            return (trials & failed).bit_count() / len(failures) - (trials & ~failed).bit_count() / working

        for _ in range(length):
            longer: dict[int, tuple[_Condition, ...]] = {}
            for trials, rule in beam.items():
                for condition in conditions:
                    narrower = trials & condition.trials
                    if narrower == trials or (narrower & failed).bit_count() < least:
                        continue
                    if narrower & ~failed:
                        longer.setdefault(narrower, (*rule, condition))
                    else:
                        best, least = ((*rule, condition), narrower), narrower.bit_count() + 1
            # Those that still cover every failure always go on, so a rule that fits exactly is never missed.
            ranked = sorted(longer, key=relative_accuracy, reverse=True)
            beam = {each: longer[each] for place, each in enumerate(ranked) if place < BEAM or each & failed == failed}
        return best

    def is_chance(self, failures: int, length: int, covered: int) -> bool:
        """Whether failures dealt at random often have as good a rule. It stops early, as Besag and Clifford's does."""
        draw, as_good = random.Random(0), 0
        for _ in range(PERMUTATIONS):
            conditions, _ = self.best_rule(draw.sample(range(len(self._configs)), failures), length, covered)
            as_good += bool(conditions)
            if (as_good + 1) / (PERMUTATIONS + 1) > LEVEL:
                return True
        return False

    def _candidates(self, failures: Iterable[int]) -> Iterator[_Condition]:
        """A threshold that no failure lies on covers no more failures than the next one that does."""
        configs = [self._configs[index] for index in failures]
        for name, by_value in self._conditions.items():
            values = list(dict.fromkeys(config[name] for config in configs if name in config))
            if len(values) > THRESHOLDS and by_value[values[0]][0].relation != "=":
                values.sort()
                values = [values[step * (len(values) - 1) // (THRESHOLDS - 1)] for step in range(THRESHOLDS)]
            for value in values:
                yield from by_value[value]


def _text(conditions: Sequence[_Condition], inside: Sequence[Config], names: Sequence[str]) -> str:
    """Each threshold is drawn in to the failures that the rule covers, since nothing is known beyond them."""
    parts = []
    for name in names:
        if not (relations := {each.relation for each in conditions if each.name == name}):
            continue
        values = sorted(config[name] for config in inside) if "=" not in relations else [inside[0][name]]
        low, high = literal(values[0]), literal(values[-1])
        if relations == {"≥"}:
            parts.append(f"{name} ≥ {low}")
        elif relations == {"≤"}:
            parts.append(f"{name} ≤ {high}")
        else:
            parts.append(f"{name} = {low}" if low == high else f"{low} ≤ {name} ≤ {high}")
    return " and ".join(parts)
