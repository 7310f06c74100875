"""A confirmed result as a point of a figure: the winner's or the default's figure, and for a count its interval."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, Self

from autotune.report.view import StudyView
from autotune.wording import finite

Setting = Literal["tuned", "default"]
SETTINGS: tuple[Setting, ...] = ("tuned", "default")


@dataclass(frozen=True)
class Reading:
    """A metric's value. That of a count is its rate, with a two-sided 95% Clopper-Pearson interval."""

    value: float
    events: float | None = None  # this and the rest are a count's
    units: float | None = None
    low: float | None = None
    high: float | None = None  # with no events: the one-sided limit

    def per_round(self, rounds: int) -> Self:
        """Returns the same rates for one of so many rounds."""
        from autotune.rates import per_round

        value, low, high = (per_round(rate or 0.0, rounds) for rate in (self.value, self.low, self.high))
        return replace(self, value=value, low=low, high=high)


def confirmed_metrics(view: StudyView) -> list[str]:
    """Returns the names of the objectives, and of the count that has a certificate."""
    return list(dict.fromkeys([*view.objectives, *(attempt.count for attempt in view.attempts)]))


def confirmed_figures(view: StudyView, setting: Setting) -> Mapping[str, float]:
    """Returns the figures of the winner or the default: a certificate's, or the finals'."""
    assert view.winner
    return view.winner.metrics if setting == "tuned" else view.default_metrics


def reading(view: StudyView, metric: str, setting: Setting) -> Reading | None:
    """Returns the figure from the finals or the certificate of the view's winner, or None where they have none."""
    metrics = confirmed_figures(view, setting)
    if not view.is_count(metric):
        value = finite(metrics.get(metric))
        return None if value is None else Reading(value)
    out_of, rate = view.metric(metric)["out_of"], view.metric(metric).get("rate")
    events, units = finite(metrics.get(metric)), finite(metrics.get(out_of))
    if events is None or not units:
        return None
    from autotune.rates import interval, upper_bound  # SciPy is slow to load, and only counts need it

    if events == 0:
        # A certificate's own bound is the wider one where earlier attempts used some of the risk.
        return Reading(0, 0, units, 0, metrics.get(f"{rate}_upper", upper_bound(0, int(units))))
    low, high = interval(events, int(units), view.certificate.max_count if view.certificate else None)
    return Reading(events / units, events, units, low, high)


def estimate(view: StudyView, count: str, setting: Setting) -> Reading | None:
    """Returns the rate that `estimate_minutes` gave for a count, with its interval, or None."""
    assert view.winner
    rate = ("default_" if setting == "default" else "") + str(view.metric(count).get("rate"))
    value, low, high = (finite(view.winner.metrics.get(f"{rate}_{end}")) for end in ("estimate", "low", "high"))
    return Reading(value, low=low, high=high) if value else None
