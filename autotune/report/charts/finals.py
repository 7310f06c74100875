"""The finalists, as they were measured again on fresh inputs."""

from autotune.records import Finalist
from autotune.report.blocks import Figure, TableBlock
from autotune.report.charts import plot
from autotune.report.view import StudyView
from autotune.wording import settings, shortened

ROLE_COLORS = {"winner": plot.color(2), "tie": plot.color(0), "front": plot.color(0)}


def finals(view: StudyView) -> tuple[list[Figure], list[TableBlock]]:
    """Returns a figure of the finalists' gains and a table of their figures, or neither without a rival."""
    finalists = sorted(view.finalists, key=lambda f: (f.role != "winner", -f.gain[0] if f.gain else 0))
    if len(finalists) < 2:
        return [], []
    numbers = {tuple(sorted(trial.parameters.items())): trial.number for trial in reversed(view.trials)}

    def name(place: int, finalist: Finalist) -> str:
        trial = numbers.get(tuple(sorted(finalist.parameters.items())))
        if finalist.is_default:
            return "default"
        return f"finalist {place}" if trial is None else f"trial {trial}"

    named = {name(place, finalist): finalist for place, finalist in enumerate(finalists, start=1)}
    metrics = [m for o in view.objectives for m in (o, view.metric(o).get("out_of")) if m]
    counts = [name for name in view.objectives if view.is_count(name)]
    rates = [view.comparable_name(count) for count in counts]
    columns = ["finalist", "result", *metrics, *rates, "gain", "gain_low", "gain_high", *view.searched, "error"]
    rows = [
        [
            label,
            f.role,
            *map(f.metrics.get, metrics),
            *(view.comparable(f.metrics, count) for count in counts),
            *(f.gain or (None, None, None)),
            *map(f.parameters.get, view.searched),
            shortened(f.error, 300) if f.error else None,
        ]
        for label, f in named.items()
    ]
    note = "Measured again on fresh inputs. The winner's figures come from these measurements alone."
    if view.attempts:
        note = "Measured again on fresh inputs. The winner's count and bound come from its certificate."
    return _gains(view, named), [TableBlock("Finalists", columns, rows, note, marked=0).without_empty_columns()]


def _gains(view: StudyView, named: dict[str, Finalist]) -> list[Figure]:
    gains = {f"{label} ({f.role})": (f, f.gain) for label, f in named.items() if f.gain and not f.is_default}
    if not gains:
        return []
    traces = []
    for label, (finalist, (estimate, low, high)) in gains.items():
        color = ROLE_COLORS.get(finalist.role, "muted")
        hover = f"{estimate:.3f}× ({low:.3f} to {high:.3f})\n" + settings(finalist.parameters, view.searched, "\n")
        bars = {**plot.errors([high - estimate], [estimate - low]), "color": color, "thickness": 2}
        traces.append({**plot.dots(label, [estimate], [label], [hover], color=color, size=9), "error_x": bars})
    default = {"type": "line", "x0": 1, "x1": 1, "y0": 0, "y1": 1, "yref": "paper"}
    layout = {
        "xaxis": plot.axis("gain over the default", ticksuffix="×", autorangeoptions={"include": [0.95, 1.05]}),
        "yaxis": plot.axis("", gains, range=[len(gains) - 0.5, -0.5]),
        "shapes": [{**default, "line": {"color": "muted", "dash": "dot", "width": 1.3}}],
        "showlegend": False,
    }
    rows = [plot.row([label, *gain], plot.place(label, gain[0], label)) for label, (_, gain) in gains.items()]
    note = "The dotted line is the default."
    if any(low < high for _, (_, low, high) in gains.values()):
        note += " Bars are 95% intervals, corrected for the number of finalists."
    return [Figure("Gain over the default", traces, layout, ["finalist", "gain", "gain_low", "gain_high"], rows, note)]
