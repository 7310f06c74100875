"""What a reader came for: the winner, its gain, and how to apply it; or why there is none."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from autotune.records import AMPLIFIED, as_raced
from autotune.report.snippet import Catalogue, snippet
from autotune.report.view import StudyView
from autotune.wording import (
    amount,
    bound,
    counted,
    factor_text,
    finite,
    literal,
    moment,
    number,
    plain_name,
    quantity,
    rate_text,
    words,
)
from search_spaces.expression import Expression
from search_spaces.parameters import Config


@dataclass(frozen=True)
class Tile:
    """A large figure, with a label and a line of detail under it."""

    value: str
    label: str
    detail: str = ""


@dataclass(frozen=True)
class Summary:
    """The card that opens a study's report."""

    status: str
    confirmed: bool
    context: str
    goal: str
    tiles: Sequence[Tile]
    sentences: Sequence[str]
    settings: Sequence[tuple[str, str, str]]  # a searched parameter, its value, and its default
    pinned: str
    snippet: str


def summary(view: StudyView, catalogue: Catalogue | None = None) -> Summary:
    """Returns the card that opens a study's report. `catalogue` says how its winner is looked up."""
    study, winner = view.study, view.winner
    best = winner or view.leader
    parameters: Config = best.parameters if best else {}
    default = study.default or {}
    searched = [name for name in view.searched if name in parameters]
    return Summary(
        status=status(view),
        confirmed=winner is not None,
        context=" · ".join(
            [study.workload, view.hardware_used, counted(len(view.trials), "trial"), moment(view.updated)]
        ),
        goal=f"Goal: {view.goal}.",
        tiles=_tiles(view, best.metrics) if best else [],
        sentences=[*(winner.verdict if winner else _why_no_winner(view)), *_caveats(view)],
        settings=[(name, literal(parameters[name]), literal(default.get(name, ""))) for name in searched],
        pinned=", ".join(f"{name} = {literal(value)}" for name, value in parameters.items() if name not in searched),
        snippet=snippet(study, winner, catalogue) if winner else "",
    )


def status(view: StudyView) -> str:
    """Returns how far the study has come, in a few words."""
    if view.winner:
        return "Confirmed winner" + (": the default" if view.winner.parameters == view.study.default else "")
    if view.certificate_state == "failed":
        return "Certificate failed"
    if view.eligible:
        return "Best so far, not confirmed"
    if view.measured:
        return "Requirements not met" if all(trial.violation > 0 for trial in view.measured) else "Unfinished"
    if any(trial.state == "failed" and trial.cause != "interrupted" for trial in view.trials):
        return "Every trial failed"
    return "Unfinished" if view.trials else "No trials yet"


def objective_tile(view: StudyView, metrics: Mapping[str, float], name: str) -> Tile | None:
    """Returns the tile of the metric `name`, or None where `metrics` has no finite value for it."""
    if (value := finite(metrics.get(name))) is None:
        return None
    name = plain_name(name, metrics)
    metric = view.metric(name)
    if view.is_count(name) and metric["out_of"] in metrics:
        upper, confidence = metrics.get(f"{metric.get('rate')}_upper"), metrics.get("confidence")
        units = metrics[metric["out_of"]]
        rates = [rate_text(value / units)] if value and units else []
        if upper and confidence:
            rates.append(f"below {bound(upper)} at {number(100 * confidence)}%")
        label = f"{words(name)} in {number(units)} {metric['out_of'].removeprefix(AMPLIFIED)}"
        return Tile(number(value), label, f"rate {', '.join(rates)}" if rates else "")
    digits, unit = 7 if metric.get("kind") == "exact" else 4, metric.get("unit", "")
    written, label = partial(amount, name, digits=digits, unit=unit), name
    if name.rpartition("_")[2] == "seconds" and not unit and 0 < value < 1:
        written, label = partial(quantity, name, digits=digits), name.removesuffix("seconds") + "time"
    elif value >= 1e3:
        label = name.removesuffix("_bytes")
    default = finite(view.default_metrics.get(name))
    if default is None or view.best_parameters == view.study.default:
        return Tile(written(value), words(label))
    return Tile(written(value), words(label), f"default: {written(default)}")


def _tiles(view: StudyView, metrics: Mapping[str, float]) -> list[Tile]:
    certified = [attempt.count for attempt in view.attempts[-1:] if view.winner]
    names = dict.fromkeys([*view.objectives, *certified])
    tiles = [tile for name in names if (tile := objective_tile(view, metrics, as_raced(name, metrics)))]
    tiles += _requirement_tiles(view, metrics, names) + _answer_tiles(view, metrics, names)
    for name in names:
        count = finite(metrics.get(f"default_{name}"))
        if count is not None and view.best_parameters != view.study.default:
            p_value = finite(metrics.get("paired_p_value"))
            units = view.metric(name).get("out_of") or "inputs"
            own_units = finite(metrics.get(f"default_{units}"))
            where = f"in {number(own_units)}" if own_units else "on the same"
            total = own_units or finite(metrics.get(units))
            details = [f"rate {rate_text(count / total)}"] if count and total else []
            if p_value is not None:
                details.append(f"paired test: p = {number(p_value, 2)}")
            tiles.append(Tile(number(count), f"with the default, {where} {units}", "; ".join(details)))
    for metric in view.study.metrics.values():
        for prefix, whose in (("", ""), ("default_", " of the default")):
            rate = f"{prefix}{metric.get('rate')}"
            if metric.get("estimable") and f"{rate}_estimate" in metrics:
                value, least, most = (rate_text(metrics[f"{rate}_{end}"]) for end in ("estimate", "low", "high"))
                label = f"estimated {words(metric['rate'])}{whose}"
                tiles.append(Tile(value, label, f"95% interval: {least} to {most}"))
    if view.gain:
        _, low, high = view.gain
        label = "gain over the default" if low > 1 else "against the default: no clear gain"
        if high < 1:
            label = "against the default: a loss"
        tiles.append(_gain_tile(view.gain, label))
        if view.winner and view.winner.finalist and (equal := view.winner.finalist.gain_on_equal_devices):
            tiles.append(_gain_tile(equal, "against the default on as many devices"))
    if ties := [finalist for finalist in view.finalists if finalist.role == "tie"]:
        label = "other setting ties with it" if len(ties) == 1 else "other settings tie with it"
        detail = "the default among them" if any(tie.is_default for tie in ties) else ""
        tiles.append(Tile(str(len(ties)), label, detail))
    return tiles


def _gain_tile(gain: Sequence[float], label: str) -> Tile:
    estimate, low, high = map(factor_text, gain)
    return Tile(f"{estimate}×", label, f"95% interval: {low} to {high}" if gain[1] < gain[2] else "")


def _requirement_tiles(view: StudyView, metrics: Mapping[str, float], shown: Collection[str]) -> list[Tile]:
    """A tile for each metric that a requirement names, unless it is `shown` already."""
    expressions = [Expression(text) for text in view.study.require]
    tiles = []
    for name in sorted({name for each in expressions for name in each.names}.difference(shown)):
        is_rate_of_shown = any(name.startswith(view.metric(count).get("rate") or " ") for count in shown)
        if not is_rate_of_shown and (tile := objective_tile(view, metrics, name)):
            required = " and ".join(each.text for each in expressions if name in each.names)
            tiles.append(replace(tile, detail=f"required: {required}"))
    return tiles


def _answer_tiles(view: StudyView, metrics: Mapping[str, float], shown: Collection[str]) -> list[Tile]:
    """A tile for each exact metric that the workload marks as `shown`, such as an energy, unless it has one already."""
    named = {*shown, *(name for text in view.study.require for name in Expression(text).names)}
    marked = [name for name, each in view.study.metrics.items() if each.get("shown") and each["kind"] == "exact"]
    return [tile for name in marked if name not in named and (tile := objective_tile(view, metrics, name))]


def _why_no_winner(view: StudyView) -> list[str]:
    if view.certificate_state == "failed":
        return [*view.attempts[-1].verdict, "The figures here are the search's own, and hold no promise."]
    if view.leader:
        return [
            f"Trial {view.leader.number} leads the search. Its figures were picked for being the best, so they flatter "
            "it. Run the study again to confirm a winner on fresh measurements."
        ]
    if view.measured and all(trial.violation > 0 for trial in view.measured):
        nearest = min(view.measured, key=lambda trial: trial.violation)
        return [
            f"No trial met {' and '.join(view.study.require)}. Trial {nearest.number} came nearest. "
            "Widen the ranges, run more trials, or relax the requirement."
        ]
    failed = [trial for trial in view.trials if trial.state == "failed" and trial.cause != "interrupted"]
    if failed and not view.measured:
        cause, count = Counter(trial.cause for trial in failed).most_common(1)[0]
        error = next(trial.error for trial in failed if trial.cause == cause) or "no message"
        return [
            f"Nothing was measured. The commonest cause is “{words(cause or 'error')}”, in {counted(count, 'trial')}: "
            f"{error.strip()[:300]}",
            "The messages and the workers' output are under Failures.",
        ]
    return ["No trial has finished yet. Run the study again to resume it."]


def _caveats(view: StudyView) -> list[str]:
    caveats = []
    if view.winner:
        if later := sum(trial.started > view.winner.created for trial in view.trials):
            caveats.append(f"The study ran {counted(later, 'more trial')} after this winner was confirmed.")
        if view.certificate_state == "failed" and view.attempts[-1].created > view.winner.created:
            caveats.append("A later attempt at a certificate failed; see Certificate.")
    if view.certificate_state == "running":
        caveats.append("A certificate is unfinished. Run the study again to resume it.")
    return caveats
