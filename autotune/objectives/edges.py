"""Whether a winner lies at the edge of a range, so that a wider one might hold a better."""

from autotune.objectives.finals import Decision
from autotune.study.binding import Study
from autotune.wording import assignments
from search_spaces.parameters import Choice, Config, Parameter, Real

_NEAR = 0.02  # of a continuous range, whose very end is seldom drawn


def edge_sentences(study: Study, decision: Decision) -> list[str]:
    """Names each parameter whose winning value ends its range, where the workload would allow a wider one.

    A parameter is left out if the winner ties with another value of it, since the edge then gained nothing.
    """
    if study.description.points is not None:
        return []
    ties = [finalist.parameters for finalist in decision.finalists if finalist.role == "tie"]
    sentences = []
    for name, value in decision.parameters.items():
        searched, knob = study.space.parameters[name], study.description.knobs.get(name)
        ends = _ends(searched)
        if ends is None or value not in searched or any(tie.get(name, value) != value for tie in ties):
            continue
        allowed = _ends(knob.allowed) if knob and knob.allowed else None
        if knob and name == "devices":  # the hardware limits it
            allowed = _ends(knob.suggested)
        if knob and knob.allowed and allowed is None:
            continue
        low, high = ends
        near = _NEAR * (high - low) if isinstance(searched, Real) and searched.step is None else 0
        if isinstance(searched, Real) and searched.log and near:
            lowest, highest = low * (high / low) ** _NEAR, high / (high / low) ** _NEAR
        else:
            lowest, highest = low + near, high - near
        if float(value) <= lowest and (allowed is None or allowed[0] < low):
            sentences.append(_sentence({name: value}, "lower"))
        elif float(value) >= highest and (allowed is None or allowed[1] > high):
            sentences.append(_sentence({name: value}, "upper"))
    return sentences


def _sentence(setting: Config, side: str) -> str:
    return f"{assignments(setting)} is at the {side} edge of its range, so a wider range may hold a better value."


def _ends(parameter: Parameter) -> tuple[float, float] | None:
    """The least and the greatest value of a range. A list counts as a range if it has three numbers or more."""
    if not isinstance(parameter, Choice):
        return (parameter.low, parameter.high) if parameter.size > 1 else None
    numbers = [float(value) for value in parameter.values if type(value) in (int, float)]
    return (min(numbers), max(numbers)) if len(numbers) == parameter.size >= 3 else None
