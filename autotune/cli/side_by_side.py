"""A winner's figures beside the default's, read from its records: which ones matter, and how they are written."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from autotune.cli.printing import NumberText
from autotune.records import StudyRecord, TrialRecord, Winner
from autotune.report.against_default import chosen_parameters, default_figures
from autotune.wording import count_text, gain_text, is_rate, metric_text, plain_name, rate_text, words

_ALPHA = 0.05  # as in `autotune.rates`, which would load SciPy
_DIGITS = (4, 6, 8, 10)  # the first of these that tells two figures apart

Figures = Mapping[str, float]


@dataclass(frozen=True)
class SideBySide:
    """A stored winner and its study. The `trials` give the default's exact figures, for which no finals are held."""

    study: StudyRecord
    winner: Winner
    trials: Sequence[TrialRecord] = ()

    @property
    def is_default(self) -> bool:
        return self.winner.parameters == self.study.default

    @property
    def objectives(self) -> list[str]:
        """The metrics that decided, with a count in place of its rate."""
        return _with_counts(self.study, self.directions)

    @property
    def directions(self) -> dict[str, str]:
        """Whether each objective was minimized or maximized."""
        asked = self.winner.objectives or self.study.objectives
        return {plain_name(name, self.winner.metrics): direction for name, direction in asked.items()}

    @property
    def count(self) -> str | None:
        """The count that has a certificate."""
        return next((name for name in self.named if self._is_count(name)), None)

    @cached_property
    def named(self) -> list[str]:
        """The objectives, and then the metrics of the requirements."""
        return [name for name in named_metrics(self.study, self.objectives) if name in self.winner.metrics]

    @property
    def shown(self) -> list[str]:
        """The metrics that matter. A study of a count holds no fair timings unless it names them."""
        names, is_counted = list(self.named), self._is_count(self.objectives[0])
        if self.count:
            names.append(self.declared(self.count).get("tie_breaker") or self.count)
        for name, declared in self.study.metrics.items():
            if declared.get("shown") and not (is_counted and declared["kind"] == "timing"):
                names.append(name)
        return [name for name in dict.fromkeys(names) if name in self.winner.metrics]

    @cached_property
    def default_metrics(self) -> Figures:
        """The default's figures from the measurements that confirmed the winner. A certificate's come first."""
        return default_figures(self.study, self.winner, self.trials)

    @cached_property
    def chosen(self) -> dict[str, Any]:
        """The winner's parameters that were searched, or that differ from the default's."""
        return chosen_parameters(self.study, self.winner)

    @property
    def noun(self) -> str:
        """What the certified count is out of, such as "shots"."""
        return self.declared(self.count or "").get("out_of") or "units"

    @property
    def pairs(self) -> tuple[float, float, float, float] | None:
        """The certificate's common units, and on them the events of both, of the default alone, and of the winner."""
        own, default, count, noun = self.winner.metrics, self.default_metrics, self.count, self.noun
        if self.is_default or count is None or f"only_winner_{count}" not in own or noun not in own:
            return None
        only_default, only_winner = own[f"only_default_{count}"], own[f"only_winner_{count}"]
        if own[noun] <= default[noun]:  # all the events of the one that stopped first are on common units
            return own[noun], own[count] - only_winner, only_default, only_winner
        return default[noun], default[count] - only_default, only_default, only_winner

    @property
    def lead(self) -> int:
        """1 where the winner is shown to beat the default on the first objective, -1 for the reverse, or else 0."""
        if self._is_count(self.objectives[0]) and (pairs := self.pairs):
            if self.winner.metrics["paired_p_value"] > _ALPHA:
                return 0
            return 1 if pairs[3] < pairs[2] else -1
        if self.winner.gain is None:
            return self._lead_by_difference or 0
        _, low, high = self.winner.gain
        return (low > 1) - (high < 1)

    @property
    def _lead_by_difference(self) -> int | None:
        """The lead in a figure that has no ratio, such as an energy. It is None where the records do not show one."""
        name, direction = next(iter(self.directions.items()))
        role = next((each.role for each in self.winner.finalists if each.is_default), None)
        if self._is_count(self.objectives[0]) or name not in self.default_metrics:
            return None
        if role == "tie":
            return 0
        if role != "beaten" and self.declared(name).get("kind") != "exact":
            return None
        ahead = (self.winner.metrics[name] - self.default_metrics[name]) * (1 if direction == "maximize" else -1)
        return (ahead > 0) - (ahead < 0)

    @property
    def outcome(self) -> str:
        """How the winner compares with the default, in a few words."""
        if self.is_default:
            return "is the default"
        is_paired = self._is_count(self.objectives[0]) and self.pairs
        if self.winner.gain and not is_paired:
            return gain_text(self.winner.gain)
        return ("a tie", "better", "worse")[self.lead] if is_paired or self._lead_by_difference is not None else ""

    def declared(self, name: str) -> Mapping[str, Any]:
        return self.study.metrics.get(name, {})

    def brief(self, name: str, metrics: Figures) -> NumberText:
        """Writes a figure for a row of a list, whose column says what a count is out of."""
        out_of = self.declared(name).get("out_of", "")
        if self._is_count(name) and name in metrics and out_of in metrics:
            return NumberText(count_text(metrics[name], metrics[out_of]))
        return NumberText(metric_text(name, metrics, self.declared(name)))

    def title(self, name: str) -> str:
        """Returns the heading of a column of `brief` figures."""
        out_of = self.declared(name).get("out_of")
        return f"{name} in {out_of} (rate)" if self._is_count(name) and out_of else name

    def rows(self, names: Sequence[str], columns: Mapping[str, Figures]) -> list[dict[str, str]]:
        """Returns a row for each metric, with its figure from each of the `columns`. A count's rate gets a row too."""
        rows = []
        for name in names:
            declared = self.declared(name)
            if self._is_count(name) and (out_of := declared.get("out_of")):
                counted = {title: each for title, each in columns.items() if name in each and each.get(out_of)}
                counts = {
                    title: f"{each[name]:,.0f} in {each[out_of]:,.0f} {out_of}" for title, each in counted.items()
                }
                rates = {title: rate_text(each[name] / each[out_of]) for title, each in counted.items()}
                rows += [{"": name, **counts}, {"": declared.get("rate") or f"{words(name)}, rate", **rates}]
            else:
                texts = self.distinct_texts(name, list(columns.values()))
                rows.append({"": name, **dict(zip(columns, texts, strict=True))})
        return rows

    def distinct_texts(self, name: str, figures: Sequence[Figures]) -> list[str]:
        """Writes a metric of several configurations. An objective gets as many digits as tell them apart."""
        values = {each.get(name) for each in figures}
        for digits in _DIGITS if name in self.named else _DIGITS[:1]:
            texts = [metric_text(name, each, self.declared(name), digits) for each in figures]
            if len(set(texts)) == len(values):
                break
        return texts

    def estimates(self, metrics: Figures) -> dict[str, str]:
        """Returns the estimates of rates among `metrics`, each with its interval."""
        found = {}
        for rate in dict.fromkeys(declared.get("rate") for declared in self.study.metrics.values()):
            if f"{rate}_estimate" in metrics:
                value, low, high = (rate_text(metrics[f"{rate}_{end}"]) for end in ("estimate", "low", "high"))
                found[f"{rate}_estimate"] = f"{value} ({low} to {high})"
        return found

    def _is_count(self, name: str) -> bool:
        return self.declared(name).get("kind") == "count"


def named_metrics(study: StudyRecord, objectives: Iterable[str]) -> list[str]:
    """Returns the `objectives` and the metrics in the study's requirements, with a count in place of its rate."""
    required = re.findall(r"\b[A-Za-z_]\w*", " ".join(study.require))
    return _with_counts(study, [*objectives, *(name for name in required if name not in study.space)])


def _with_counts(study: StudyRecord, names: Iterable[str]) -> list[str]:
    counts = {name: each for name, each in study.metrics.items() if not is_rate(name, each)}
    behind = (next((count for count, each in counts.items() if is_rate(name, each)), name) for name in names)
    return list(dict.fromkeys(behind))
