"""The question that a study asks, and that its winner answers.

It is the study's name, workload, [problem] table as written, objective, requirements and pinned parameters. Ranges,
the content of files, code and effort are no part of it: a study that differs only in those asks the same again.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import Any

from autotune.records import StudyRecord
from workloads.support.json_values import json_value

_SCALARS = frozenset({str, int, float, bool, type(None)})


@dataclass(frozen=True)
class Question:
    """Equal questions compare and hash alike, however their tables were ordered and their numbers spelt."""

    name: str
    # Sorted pairs of a key and its value as canonical JSON. The keys are "workload", "objective",
    # "objective.direction", "require", "problem.KEY" (with more dots for an inner table) and "parameters.NAME".
    terms: tuple[tuple[str, str], ...]

    @cached_property
    def stated(self) -> dict[str, str]:
        """The terms as a mapping."""
        return dict(self.terms)

    def table(self, name: str) -> dict[str, Any]:
        """Returns what it states of "problem" or of "parameters", by key."""
        start = f"{name}."
        return {key.removeprefix(start): json.loads(text) for key, text in self.terms if key.startswith(start)}


@dataclass(frozen=True)
class Asked:
    """A stored study, with the question that it asks."""

    study: StudyRecord
    question: Question
    effort_keys: frozenset[str]  # of the problem's keys, those that the question leaves out

    @cached_property
    def fixed(self) -> dict[str, Any]:
        """The parameters that the study did not vary."""
        return fixed_values(self.study)


def asked_by(studies: Sequence[StudyRecord]) -> dict[str, Asked]:
    """Each study's question, by the study's id.

    An effort key that a workload declares only later is left out of its earlier studies' questions too.
    """
    effort_keys: dict[tuple[str, str], set[str]] = defaultdict(set)
    for study in studies:
        effort_keys[study.name, study.workload].update(study.effort_keys)
    terms_of_objectives = cache(lambda pairs: objective_terms(dict(pairs)))
    found = {}
    for study in studies:
        ignored = frozenset(effort_keys[study.name, study.workload])
        terms = table_terms(study.definition, study, ignored) | terms_of_objectives(tuple(study.objectives.items()))
        terms["workload"] = canonical(study.workload)
        found[study.id] = Asked(study, Question(study.name, tuple(sorted(terms.items()))), ignored)
    return found


def table_terms(tables: Mapping[str, Any], study: StudyRecord, effort_keys: Collection[str]) -> dict[str, str]:
    """The terms of the problem, the pins and the requirements in `tables`.

    `study` supplies what only the workload knows: which parameters it searches unasked.
    """
    problem = {key: value for key, value in tables.get("problem", {}).items() if key not in effort_keys}
    terms = dict(flattened("problem", problem))
    terms |= {f"parameters.{name}": value for name, value in pins(tables, study).items()}
    if require := tables.get("objective", {}).get("require"):
        terms["require"] = requirement_list(require)
    return {key: canonical(value) for key, value in terms.items() if value is not None}


def objective_terms(objectives: Mapping[str, str]) -> dict[str, str]:
    """The terms of `objectives`, which maps each metric to "minimize" or "maximize"."""
    return {
        "objective": canonical(one_or_list(list(objectives))),
        "objective.direction": canonical(one_or_list(list(objectives.values()))),
    }


def pins(tables: Mapping[str, Any], study: StudyRecord) -> dict[str, Any]:
    """The parameters that `tables` holds at one value. [defaults] does that to a parameter that is not searched."""
    typed, defaults = tables.get("parameters", {}), tables.get("defaults", {})
    fixed = fixed_values(study) if defaults else {}
    found = {name: value for name, value in defaults.items() if name not in typed and name in fixed}
    for name, entry in typed.items():
        values = _typed_values(entry)
        if values and all(value == values[0] for value in values) and values[0] != "auto":
            found[name] = values[0]
    return found


def fixed_values(study: StudyRecord) -> dict[str, Any]:
    """Every parameter that had one value throughout `study`, whether it was pinned or left at its default."""
    return {name: table["values"][0] for name, table in study.space.items() if len(table.get("values", ())) == 1}


def flattened(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The values in `value`, each under its dotted key."""
    if type(value) in _SCALARS or not isinstance(value, Mapping):
        yield key, value
        return
    has_text_keys = set(map(type, value)) <= {str}
    for inner_key, inner in (value if has_text_keys else json_value(value)).items():
        yield from flattened(f"{key}.{inner_key}", inner)


def requirement_list(require: Any) -> Any:
    """One requirement or several, whatever their order and spacing; None where there are none."""
    texts = require if isinstance(require, list | tuple) else [require]
    return one_or_list(sorted({"".join(str(text).split()) for text in texts})) or None


def one_or_list(values: Any) -> Any:
    """A list of one stands for that one, as in [objective]."""
    return values[0] if isinstance(values, list | tuple) and len(values) == 1 else values


def canonical(value: Any) -> str:
    """JSON that is equal for equal values: 1e3 is 1000, a tuple is a list, and a path is its text."""
    if type(value) in _SCALARS:
        return _canonical_scalar(value)
    plain = json.loads(json.dumps(json_value(value)), parse_float=_number)
    return json.dumps(plain, sort_keys=True)


@lru_cache(maxsize=1024, typed=True)  # a name's many questions repeat most of their values
def _canonical_scalar(value: str | float | None) -> str:
    return json.dumps(_number(value) if type(value) is float else value)


def _number(text: str | float) -> float | int:
    value = float(text)
    return int(value) if value.is_integer() and abs(value) < 2**53 else value


def _typed_values(entry: Any) -> list[Any]:
    """The values that an entry of [parameters] lists, or the ends of its range."""
    if isinstance(entry, list):
        return entry
    if isinstance(entry, Mapping):
        return list(entry["values"]) if "values" in entry else [entry[end] for end in ("low", "high") if end in entry]
    return [entry]
