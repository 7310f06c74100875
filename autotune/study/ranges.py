"""The space that a study searches on some hardware, and its default configuration."""

from collections.abc import Mapping, Sequence
from typing import Any

from autotune.study.definition import StudyDefinition, naming
from autotune.study.parameter_entry import is_auto, parse_parameter, parse_value
from search_spaces.parameters import Choice, Config, Parameter, Value
from search_spaces.space import Space
from workloads.contract import Description
from workloads.errors import BadInput, nearest_spelling, suggest

MAX_PARAMETERS = 500
_MEASUREMENTS_PER_RUN = 40  # that must fit into `minutes` at the largest value of an "auto" range
_MOST_ESTIMATED_VALUES = 1000


class Ranges:
    """Every parameter of a study, from [parameters], [defaults] and the workload's knobs. Raises BadInput.

    Attributes:
        parameters: The range of each parameter. One that is not searched is a choice of one value.
        typed: The ranges that the study spells out, as opposed to "auto".
        conditions: When a parameter is active: its knob's condition and the study's, joined by "and".
        defaults: The value of each parameter that has one, where nothing searches it. A pin is its own default.
        baseline: The values that a winner is compared with. They are `defaults`, except that pins which are to be
            evaluated are undone: those from `tuned`, and all of them where nothing is searched.
    """

    def __init__(self, definition: StudyDefinition, description: Description) -> None:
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
                        own = self.conditions.get(name)
                        self.conditions[name] = f"({own}) and ({when})" if own else when
        self.defaults: dict[str, Value] = {name: k.default for name, k in knobs.items() if k.default is not None}
        for name in knobs.keys() & {*typed, *definition.tables["defaults"]}:
            self.defaults |= {
                other: value for other, value in (knobs[name].implies or {}).items() if other not in typed
            }
        with naming("[defaults]"):
            for name, entry in definition.tables["defaults"].items():
                if name not in knobs and name not in typed:
                    raise BadInput(f"there is no parameter {name!r}; {suggest(name, [*knobs, *typed])}")
                self.defaults[name] = parse_value(name, entry, knobs.get(name))
        unpinned = dict(self.defaults)
        self.defaults |= {name: parameter.values[0] for name, parameter in self.typed.items() if parameter.size == 1}
        self.parameters: dict[str, Parameter] = {}
        for name, knob in knobs.items():
            is_suggested = definition.search_suggested and knob.is_searched_by_default
            if is_suggested or name in typed or name not in self.defaults:
                self.parameters[name] = self.typed.get(name) or self._within_budget(name, definition)
            else:
                self.parameters[name] = Choice([self.defaults[name]])
        self.parameters |= self.typed
        for name, parameter in self.parameters.items():
            if parameter.size == 1:
                self.defaults.setdefault(name, parameter.values[0])
                if self.conditions.get(name) == "false":  # it is idle here, and may matter where the winner is used
                    del self.conditions[name]
        self.baseline = self._baseline(definition, unpinned)

    def space(self, constraints: Sequence[str]) -> Space:
        """Returns the space under `constraints` and the workload's own. Raises BadInput where nothing is left."""
        own, points = self._description.constraints, self._description.points
        try:
            space = Space(self.parameters, self.conditions, [*own, *constraints], points, self._description.equivalents)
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
        """Returns the active parameters that have no default."""
        return self.without_value(space, self.defaults)

    def without_value(self, space: Space, values: Config) -> list[str]:
        """Returns the active parameters that `values` lacks."""
        whole = {name: values.get(name, space.scales[name].value(0)) for name in self.parameters}
        return [name for name in space.active(whole) if name not in values]

    def default(self, space: Space) -> Config | None:
        """Returns the default configuration, pins included, or None. It may lie outside the searched ranges."""
        return self._config(space, self.defaults)

    def baseline_config(self, space: Space) -> Config | None:
        """Returns the configuration that a winner is compared with, or None."""
        return self._config(space, self.baseline)

    def _config(self, space: Space, values: Config) -> Config | None:
        if self.without_default(space):
            return None
        return space.active({name: values[name] for name in self.parameters if name in values})

    def _baseline(self, definition: StudyDefinition, unpinned: Mapping[str, Value]) -> dict[str, Value]:
        is_fixed = all(parameter.size == 1 for parameter in self.parameters.values())
        evaluated = set(self.typed if is_fixed else definition.tuned_parameters)
        if "devices" not in definition.tables["defaults"]:
            evaluated.discard("devices")  # both run on the same hardware
        baseline = self.defaults | {name: unpinned[name] for name in evaluated if name in unpinned}
        knobs, takes_extra = self._description.knobs, self._description.takes_extra
        if baseline != self.defaults and not (takes_extra and takes_extra(baseline)):
            return {name: value for name, value in baseline.items() if name in knobs}  # less an outside engine's own
        return baseline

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

    def _within_budget(self, name: str, definition: StudyDefinition) -> Parameter:
        """The suggested range, less the values at which one measurement would take too much of the run."""
        suggested, estimate = self._description.knobs[name].suggested, self._description.estimate_seconds
        if estimate is None or suggested.size > _MOST_ESTIMATED_VALUES:
            return suggested
        search = definition.search
        limit = min(search.trial_timeout / 4, (search.minutes or 1e9) * 60 / _MEASUREMENTS_PER_RUN)
        seconds = {value: estimate({**self.defaults, name: value}) for value in suggested.values}
        # Where even the default is slow, only what is far slower goes.
        limit = max(limit, 4 * estimate(self.defaults), min(seconds.values()))
        kept = [value for value in suggested.values if seconds[value] <= limit]
        ordered = not isinstance(suggested, Choice) or suggested.ordered
        return suggested if len(kept) == suggested.size else Choice(kept, ordered)
