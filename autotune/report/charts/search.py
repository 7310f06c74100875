"""How the search went: its progress, what mattered, who proposed, and the trade between objectives."""

from collections import Counter
from collections.abc import Mapping
from itertools import combinations

from autotune.records import TrialRecord
from autotune.report.blocks import Figure, Row
from autotune.report.charts import plot
from autotune.report.importance import importance
from autotune.report.readings import SETTINGS, confirmed_figures
from autotune.report.view import StudyView
from autotune.wording import counted, number, settings, words

CONFIRMED = {"tuned": "winner, confirmed", "default": "default, confirmed"}
ENOUGH_EVENTS = 400  # for a rate with a standard error of 5%, however few its units
LEAST_SHARE = 0.005  # a bar of less would read 0%


def best_so_far(view: StudyView) -> list[Figure]:
    """Returns a figure for each objective, of every trial's value and the best up to it."""
    names = map(view.raced, view.objectives)
    return [figure for index, name in enumerate(names) for figure in _progress(view, name, index)]


def parameter_importance(view: StudyView) -> list[Figure]:
    """Returns a figure of how much each searched parameter matters, where the trials can tell."""
    objective = view.raced(view.objective)
    scored = [trial for trial in view.measured if trial.scores and objective in trial.metrics]
    if len(view.searched) < 2:
        return []
    found = importance([t.parameters for t in scored], [t.scores[0] for t in scored], view.searched)
    if found is None or max(found.shares.values()) < LEAST_SHARE:
        return []
    ranked = sorted(found.shares, key=found.shares.__getitem__, reverse=True)
    shares = [found.shares[name] for name in ranked]
    hover = [f"{name}: {share:.0%}" for name, share in zip(ranked, shares, strict=True)]
    bars = plot.trace("", shares, ranked, hover, type="bar", orientation="h", marker={"color": plot.color(0)})
    layout = {
        "xaxis": plot.axis("share of the variation", tickformat=".0%", range=[0, max(0.1, 1.05 * shares[0])]),
        "yaxis": plot.axis("", ranked, autorange="reversed"),
    }
    note = (
        f"What only this parameter explains of the ranking of {counted(len(scored), 'trial')} by {objective}. "
        f"Together they explain {found.explained:.0%}; the rest is noise and interaction."
    )
    rows = [plot.row([name, found.shares[name]], plot.place("", None, name)) for name in ranked]
    return [Figure("Parameter importance", [bars], layout, ["parameter", "share"], rows, note)]


def proposer_shares(view: StudyView) -> list[Figure]:
    """Returns a figure of each search technique's share of the trials and of the new bests."""
    proposed = Counter(trial.proposer for trial in view.trials)
    if not view.measured or len(proposed.keys() - {"default"}) < 2:
        return []
    improved = Counter(trial.proposer for trial in _new_bests(view)[1:])
    names = [name for name, _ in proposed.most_common()]
    traces = []
    for index, (what, counts) in enumerate({"trials": proposed, "new bests": improved}.items()):
        if total := counts.total():
            shares = [counts[name] / total for name in names]
            hover = [f"{name}: {counts[name]:,} of {total:,} {what}" for name in names]
            marker = {"color": plot.color(index)}
            traces.append(plot.trace(what, shares, names, hover, type="bar", orientation="h", marker=marker))
    layout = {
        "xaxis": plot.axis("share", tickformat=".0%"),
        "yaxis": plot.axis("", names, autorange="reversed"),
        "showlegend": True,
    }
    rows: list[Row] = []
    for name in names:
        places = plot.place("trials", None, name, "trials"), plot.place("new bests", None, name, "new_bests")
        rows.append(plot.row([name, proposed[name], improved[name]], *places))
    note = "Which technique proposed the trials, and which found a new best."
    return [Figure("Shares of the search", traces, layout, ["proposer", "trials", "new_bests"], rows, note)]


def pareto_fronts(view: StudyView) -> list[Figure]:
    """Returns a figure for each pair of objectives."""
    return [figure for pair in combinations(view.objectives, 2) for figure in _front(view, *pair)]


def _new_bests(view: StudyView, index: int = 0) -> list[TrialRecord]:
    """The trials that led the search on one objective when they finished."""
    bests: list[TrialRecord] = []
    for trial in view.eligible:
        if trial.scores and (not bests or trial.scores[index] < bests[-1].scores[index]):
            bests.append(trial)
    return bests


def _levels(view: StudyView, metric: str) -> dict[str, float]:
    """The figures to draw as level lines, by name: the confirmed ones, or else the default's trial if it was whole.

    The default is the first trial, which gets the fewest units, so its own rate can be far from the truth.
    """
    out_of = view.metric(metric).get("out_of") if view.is_count(metric) else None
    most_units = max(trial.metrics.get(out_of, 0) for trial in view.measured) if out_of else 0

    def level(figures: Mapping[str, float]) -> float | None:
        is_small = out_of and figures.get(out_of, 0) < most_units and figures.get(metric, 0) < ENOUGH_EVENTS
        return None if is_small else view.comparable(figures, metric)

    if view.winner:
        found = {CONFIRMED[setting]: level(confirmed_figures(view, setting)) for setting in SETTINGS}
        if view.winner.parameters == view.study.default:
            found = {CONFIRMED["default"]: found[CONFIRMED["tuned"]]}
        if found[CONFIRMED["default"]] is not None and (view.finalists or view.attempts):
            return {name: value for name, value in found.items() if value is not None}
    whole = [trial for trial in view.measured if trial.parameters == view.study.default and trial.state == "complete"]
    return {"default": value} if whole and (value := level(whole[-1].metrics)) is not None else {}


def _progress(view: StudyView, metric: str, index: int) -> list[Figure]:
    values = view.comparable_by_trial(metric)
    if len(values) < 2:
        return []
    title = view.comparable_name(metric)
    levels = _levels(view, metric)
    heights = [*values.values(), *levels.values()]
    up, zero = plot.axis(title, heights, log=None), 0.0
    if view.is_count(metric):
        up, zero = plot.rate_axis(title, heights)
    groups: dict[str, list[TrialRecord]] = {"complete": [], "pruned": [], "misses a requirement": []}
    rows: list[Row] = []
    steps: list[tuple[int, float]] = []
    leaders = {trial.number for trial in _new_bests(view, index)}
    for trial in view.measured:
        if (value := values.get(trial.number)) is not None:
            group = "misses a requirement" if trial.violation > 0 else trial.state
            groups[group].append(trial)
            if trial.number in leaders:
                steps.append((trial.number, value))
            best = steps[-1][1] if steps else None
            places = [plot.place(group, trial.number, value or zero, title)]
            if best is not None:
                places.append(plot.place("best so far", trial.number, best or zero, "best_so_far"))
            rows.append(plot.row([trial.number, group, value, best], *places))
    traces = []
    styles = (plot.color(0), "circle"), ("muted", "circle-open"), (plot.color(4), "x")
    for (name, trials), (color, symbol) in zip(groups.items(), styles, strict=True):
        if shown := plot.thinned(trials):
            x, y = [trial.number for trial in shown], [values[trial.number] for trial in shown]
            hover = [view.describe(trial, [metric]) for trial in shown]
            traces.append(plot.dots(name, x, y, hover, color=color, symbol=symbol, size=6 if len(values) < 500 else 3))
    last = max(values)
    for name, height in levels.items():
        level = plot.reference(name, [min(values), last], [height] * 2)
        level_color = plot.WINNER_MARKER["color"] if name == CONFIRMED["tuned"] else "muted"
        traces.append({**level, "line": {**level["line"], "color": level_color}})
    if steps:
        line = {"shape": "hv", "color": plot.color(1), "width": 2}
        numbers, bests = zip(*steps, (last, steps[-1][1]), strict=True)  # the last step runs on to the last trial
        traces.append(plot.trace("best so far", numbers, bests, mode="lines", line=line))
    traces = [{**trace, "y": [y or zero for y in trace["y"]]} for trace in traces]
    layout = {"xaxis": plot.axis("trial", dtick=1 if last < 10 else None), "yaxis": up}
    heading = "Best so far" if len(view.objectives) == 1 else f"Best so far: {words(title)}"
    note = f"{'Lower' if view.sign(metric) > 0 else 'Higher'} is better. The dots are the search's own measurements."
    if CONFIRMED["tuned"] in levels:
        note += (
            " The best of them is partly luck, so read the gain from the dotted lines: on new inputs the winner had "
            f"{number(levels[CONFIRMED['tuned']], 3)} and the default {number(levels[CONFIRMED['default']], 3)}."
        )
    if view.is_count(metric):
        note += (
            f" The solid line follows the leader, and can rise: later trials get more {view.metric(metric)['out_of']}."
        )
    note += view.amplification_note + plot.thinning_note(*groups.values())
    return [Figure(heading, traces, layout, ["trial", "state", title, "best_so_far"], rows, note)]


def _front(view: StudyView, first: str, second: str) -> list[Figure]:
    points = []
    for trial in view.measured:
        x, y = view.comparable(trial.metrics, first), view.comparable(trial.metrics, second)
        if x is not None and y is not None and not trial.violation > 0:
            points.append((x, y, trial))
    if not points:
        return []
    sign_x, sign_y = view.sign(first), view.sign(second)
    front: list[tuple[float, float, TrialRecord]] = []
    beaten: list[tuple[float, float, TrialRecord]] = []
    # In order of x, a point is non-dominated if its y beats that of the last point on the front, or it is equal to it.
    for x, y, trial in sorted(points, key=lambda point: (sign_x * point[0], sign_y * point[1])):
        non_dominated = not front or sign_y * y < sign_y * front[-1][1] or (x, y) == front[-1][:2]
        if non_dominated and trial.state == "complete":
            front.append((x, y, trial))
        else:
            beaten.append((x, y, trial))
    traces = []
    for name, group, color, size in (("other trials", beaten, "muted", 5), ("front", front, plot.color(0), 9)):
        if shown := plot.thinned(group):
            hover = [view.describe(trial, [first, second]) for *_, trial in shown]
            traces.append(plot.dots(name, [p[0] for p in shown], [p[1] for p in shown], hover, color=color, size=size))
    if front:
        traces[-1] |= {"mode": "lines+markers", "line": {"shape": "hv", "color": plot.color(0), "width": 1}}
    rows: list[Row] = [plot.row([f"trial {t.number}", x, y, True], plot.place("front", x, y)) for x, y, t in front]
    rows += [plot.row([f"trial {t.number}", x, y, False], plot.place("other trials", x, y)) for x, y, t in beaten]
    if confirmed := [finalist for finalist in view.finalists if finalist.role in ("winner", "front")]:
        xs, ys = ([view.comparable(f.metrics, metric) for f in confirmed] for metric in (first, second))
        hover = [settings(finalist.parameters, view.searched, "\n") for finalist in confirmed]
        stars = plot.dots("measured again in the finals", xs, ys, hover, symbol="star", size=11, color=plot.color(1))
        traces.append(stars)
        rows += [
            plot.row(["finalist", x, y, True], plot.place(stars["series"], x, y)) for x, y in zip(xs, ys, strict=True)
        ]
    names = view.comparable_name(first), view.comparable_name(second)
    layout = {
        "xaxis": plot.axis(names[0], [point[0] for point in points], log=None),
        "yaxis": plot.axis(names[1], [point[1] for point in points], log=None),
    }
    corner = f"{'bottom' if sign_y > 0 else 'top'} {'left' if sign_x > 0 else 'right'}"
    note = f"No complete trial beats a point of the front on both. Better is to the {corner}."
    title = "Pareto front" if len(view.objectives) == 2 else f"Pareto front: {' and '.join(map(words, names))}"
    note += plot.thinning_note(beaten, front)
    return [Figure(title, traces, layout, ["point", *names, "on_front"], rows, note)]
