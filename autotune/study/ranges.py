"""The space that a study searches on some hardware, and its default configuration."""

from collections.abc import Mapping, Sequence
from typing import Any

from autotune.study.definition import Definition, naming
from autotune.study.ranges import is_auto, parse_parameter, parse_value
from search_spaces.parameters import Choice, Config, Parameter, Value
from search_spaces.space import Space
from workloads.contract import Description
from workloads.errors import BadInput, nearest_spelling, suggest

MAX_PARAMETERS = 500
_MEASUREMENTS_PER_RUN = 40  # that must fit into `minutes` at the largest value of an "auto" range


class Ranges:
    """Every parameter of a study, before any requirement is applied."""

    def __init__(self, definition: Definition, description: Description) -> None:
        self._description = description
        knobs, typed = description.knobs, definition.tables["parameters"]
        if len(typed) > MAX_PARAMETERS:
            raise BadInput(f"[parameters] has {len(typed):,} entries, and the limit is {MAX_PARAMETERS}")
        self.conditions = {name: knob.when for name, knob in knobs.items() if knob.when}
        self.typed: dict[str, Parameter] = {}
        with naming("[parameters]"):
            self._check_names(typed)
            for name, entry in typed.items():
                if name == "devices" and name in knobs and entry == "all":
                    entry = max(knobs[name].suggested.values)
                if not is_auto(entry, knobs.get(name)):
                    self.typed[name], when = parse_parameter(name, entry, knobs.get(name))
                    if when:
                        self.conditions[name] = (
                            f"({self.conditions[name]}) and ({when})" if name in self.conditions else when
                        )
        self.defaults: dict[str, Value] = {name: k.default for name, k in knobs.items() if k.default is not None}
        with naming("[defaults]"):
            for name, entry in definition.tables["defaults"].items():
                if name not in knobs and name not in typed:
                    raise BadInput(f"there is no parameter {name!r}; {suggest(name, [*knobs, *typed])}")
                self.defaults[name] = parse_value(name, entry, knobs.get(name))
        self.defaults |= {name: parameter.values[0] for name, parameter in self.typed.items() if parameter.size == 1}
        self.parameters: dict[str, Parameter] = {}
        for name, knob in knobs.items():
            if (
                name in typed
                or name not in self.defaults
                or (definition.search_suggested and knob.is_searched_by_default)
            ):
                self.parameters[name] = self.typed.get(name) or self._within_budget(name, definition)
            else:
                self.parameters[name] = Choice([self.defaults[name]])
        self.parameters |= self.typed
        self.defaults |= {n: p.values[0] for n, p in self.parameters.items() if p.size == 1 and n not in self.defaults}

    def space(self, constraints: Sequence[str]) -> Space:
        """Raises BadInput, naming the constraint at fault, where nothing is left."""
        own, points = self._description.constraints, self._description.points
        try:
            space = Space(self.parameters, self.conditions, [*own, *constraints], points)
            if not space.is_empty():
                return space
        except ValueError as error:
            raise BadInput(f"[parameters]: {error}") from None
        if Space(self.parameters, self.conditions, (), points).is_empty():
            raise BadInput("[parameters] leave none of the workload's valid configurations; widen them")
        for text in [*own, *constraints]:
            if Space(self.parameters, self.conditions, [text], points).is_empty():
                cure = own.get(text, "widen the parameters, or relax it")
                raise BadInput(f"no configuration of [parameters] meets {text!r}; {cure}")
        raise BadInput(f"no configuration meets all of {[*own, *constraints]}; widen the parameters, or relax one")

    def without_default(self, space: Space) -> list[str]:
        return self.without_value(space, self.defaults)

    def without_value(self, space: Space, values: Config) -> list[str]:
        """The active parameters that `values` lacks."""
        whole = {name: values.get(name, space.scales[name].value(0)) for name in self.parameters}
        return [name for name in space.active(whole) if name not in values]

    def default(self, space: Space) -> Config | None:
        """Pinned values count as defaults. It may lie outside the ranges that are searched."""
        if self.without_default(space):
            return None
        return space.active({name: self.defaults[name] for name in self.parameters if name in self.defaults})

    def _check_names(self, typed: Mapping[str, Any]) -> None:
        description = self._description
        pinned = {name: knob.default for name, knob in description.knobs.items() if knob.default is not None}
        pinned |= {name: value for name, value in typed.items() if isinstance(value, Value)}
        takes_extra = description.takes_extra is not None and description.takes_extra(pinned)
        for name in typed:
            if name not in description.knobs and not takes_extra:
                raise BadInput(f"there is no parameter {name!r}; {suggest(name, description.knobs)}")
        for name in description.required:
            if name not in typed:
                cure = f"add it, or write {{{{{name}}}}} for the braces themselves"
                if nearest_spelling(name, typed):
                    cure = suggest(name, typed)
                raise BadInput(f"the problem uses {{{name}}}, which is not a parameter; {cure}")

    def _within_budget(self, name: str, definition: Definition) -> Parameter:
        """The suggested range, less the values at which one measurement would take too much of the run."""
        suggested, estimate = self._description.knobs[name].suggested, self._description.estimate_seconds
        if estimate is None or suggested.size > 1000:
            return suggested
        search = definition.search
        limit = min(search.trial_timeout / 4, (search.minutes or 1e9) * 60 / _MEASUREMENTS_PER_RUN)
        seconds = {value: estimate({**self.defaults, name: value}) for value in suggested.values}
        # Where even the default is slow, only what is far slower goes.
        limit = max(limit, 4 * estimate(self.defaults), min(seconds.values()))
        kept = [value for value in suggested.values if seconds[value] <= limit]
        ordered = not isinstance(suggested, Choice) or suggested.ordered
        return suggested if len(kept) == suggested.size else Choice(kept, ordered)
