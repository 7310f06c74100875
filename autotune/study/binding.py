"""A definition, bound to its workload and to the hardware at hand."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from autotune.search.samplers import sampler_reference
from autotune.study.allocation import environment
from autotune.study.code import code_of
from autotune.study.definition import StudyDefinition, naming
from autotune.study.goal import Goal
from autotune.study.ranges import Ranges
from autotune.study.recipe import Recipe, callable_name
from runners.hardware import Hardware
from runners.launch.launcher import Launcher
from search_spaces.parameters import Config, Parameter, to_table
from search_spaces.space import Space
from workloads.contract import Description, Guard, Workload, fingerprint
from workloads.errors import BadInput
from workloads.function.adapter import FunctionWorkload
from workloads.function.table import HELPERS
from workloads.support.json_values import json_value


@dataclass(frozen=True)
class Study:
    """All that a run needs to know of a study: what to measure, over which space, for what goal, and where."""

    definition: StudyDefinition
    recipe: Recipe
    workload: Workload
    hardware: Hardware
    description: Description
    ranges: Ranges
    space: Space
    default: Config | None  # None too where it breaks a constraint, so that it never runs
    goal: Goal
    is_imposed: bool = False  # its space is the one configuration that a sweep has chosen for all its problems

    @cached_property
    def identity(self) -> dict[str, str]:
        """The parts by which the study is known among the stored ones, each as a short text or a hash.

        They hold what was typed and not what "auto" became, so that another time limit resumes the same study.
        """
        tables, parsed = self.definition.tables, self.ranges.typed
        entries = tables["parameters"]
        typed = {name: to_table(parsed[name]) if name in parsed else "auto" for name in entries}
        conditions = {name: e["when"] for name, e in entries.items() if isinstance(e, dict) and e.get("when")}
        require = sorted("".join(text.split()) for text in self.goal.require)
        parts = {
            "workload": self.recipe.name,
            "device model": self.device_model,
            "device count": str(1 if self.description.device else len(self.hardware.devices)),
            "problem": self.workload.fingerprint,
            "parameters": fingerprint(typed, conditions, tables["defaults"], self.definition.search_suggested),
            "objective": fingerprint(list(self.goal.objectives.items()), require),
            "kernel version": self.workload.kernel_version,
        }
        if not self.definition.search.amplify:  # scores from true and from amplified inputs do not compare
            parts["amplification"] = "off"
        if self.definition.tuned_parameters:  # they decide the baseline
            parts["tuned parameters"] = fingerprint(sorted(self.definition.tuned_parameters))
        if self.is_imposed:
            parts["shared setting"] = fingerprint(self.space.points)
        if tolerances := {key: value for key, value in tables["function"].items() if key not in HELPERS}:
            parts["tolerance"] = fingerprint({key: float(value) for key, value in tolerances.items()})
        if code := code_of(tables["workload"], self.recipe, self.workload, tables["function"]):
            parts["code"] = code.digest
        return parts

    @property
    def environment(self) -> dict[str, Any]:
        """What every study, trial and winner records of the machine."""
        return environment(self.hardware)

    @property
    def tables(self) -> dict[str, Any]:
        """The definition as JSON values, such that running it again gives this study."""
        tables = {name: table for name, table in self.definition.tables.items() if table}
        if not isinstance(tables["workload"], str):
            tables["workload"] = self.recipe.name
        if "function" in tables:
            given = tables["function"].items()
            tables["function"] = {key: callable_name(value) if callable(value) else value for key, value in given}
        if not self.definition.search_suggested:
            tables.setdefault("parameters", {})
        elif "parameters" in tables:
            searched = [name for name, knob in self.description.knobs.items() if knob.is_searched_by_default]
            tables["parameters"] = dict.fromkeys(searched, "auto") | tables["parameters"]
        if "sampler" in tables.get("search", {}):
            tables["search"] = tables["search"] | {"sampler": sampler_reference(self.definition.search.sampler)}
        if "problem" in tables:
            tables["problem"] = json_value(tables["problem"])
        return json.loads(json.dumps(tables, default=_as_typed))

    @property
    def device_model(self) -> str:
        """The model that the figures belong to."""
        return self.description.device or self.hardware.device.model

    @property
    def evaluates(self) -> bool:
        """Whether it holds a setting fixed that the default lacks, so that the default is compared and cannot win."""
        return self.is_imposed or self.ranges.baseline != self.ranges.defaults

    def searched(self, config: Config) -> dict[str, Any]:
        """Returns the part of `config` that this search or an earlier one chose, or all of it where none did."""
        fixed = {name: each for name, each in self.space.parameters.items() if each.size == 1}
        chosen = {name: value for name, value in config.items() if name not in fixed or value not in fixed[name]}
        if not chosen and self.evaluates:
            chosen = {name: value for name, value in config.items() if value != self.ranges.baseline.get(name)}
        return chosen or self.effective(config)

    def effective(self, config: Config) -> dict[str, Any]:
        """Returns `config` without the parameters that it holds only for other hardware or problems."""
        idle = {name for name, knob in self.description.knobs.items() if knob.when == "false"}
        return {name: value for name, value in config.items() if name not in idle}

    def answer_parameters(self, config: Config) -> dict[str, Any]:
        """Returns the part of `config` that may change the answer. A parameter that has no knob may."""
        return {name: value for name, value in config.items() if self._changes_answer(name)}

    @property
    def searched_answer_parameters(self) -> list[str]:
        """The names of the answer parameters that have more than one value."""
        return [name for name, each in self.space.parameters.items() if each.size > 1 and self._changes_answer(name)]

    def with_default_speed(self, config: Config) -> Config | None:
        """The configuration that has the default's speed parameters and must give the answer of `config`.

        It is None where there is no default, or where it would break a constraint.
        """
        if self.default is None:
            return None
        reference = self.space.active({**config, **self.ranges.baseline, **self.answer_parameters(config)})
        return None if self.space.violation(reference) else reference

    def with_default_answer(self, config: Config) -> Config:
        """The configuration that has the speed parameters of `config` and must give the default's answer."""
        defaults = self.ranges.defaults
        return self.space.active({**defaults, **config, **self.answer_parameters(defaults)})

    @property
    def guard(self) -> Guard | None:
        """The workload's guard, if this study searches answer parameters and asks nothing of quality itself."""
        guard = self.description.guard
        if guard is None or not self.searched_answer_parameters or self.goal.count:
            return None
        return None if {guard.metric, *guard.alternatives} & set(self.goal.named) else guard

    def runnable(self, parameters: Config) -> Config | None:
        """Another study's configuration as one of this study, or None where this one cannot run it.

        It may lie outside the ranges that are searched. A parameter that it lacks takes its default.
        """
        known = {**self.ranges.defaults, **parameters}
        if self.ranges.without_value(self.space, known):
            return None
        config = self.space.active({name: known[name] for name in self.space.parameters if name in known})
        if config in self.space:
            return config
        for name, knob in self.description.knobs.items():
            if name in config and knob.allowed is not None and config[name] not in knob.allowed:
                return None
        if self.description.points is not None or self.space.violation(config) or self.ranks(config) > self.team_size:
            return None
        return config

    def ranks(self, config: Config) -> int:
        """Returns how many ranks measure `config`."""
        if self.description.ranks:
            return self.description.ranks
        return int(config.get("devices", 1)) if "devices" in self.description.knobs else 1

    @property
    def team_size(self) -> int:
        """The most ranks that any configuration needs, the default included."""
        if self.description.ranks or "devices" not in self.description.knobs:
            return self.ranks({})
        return max(self.ranks(self.default or {}), *map(int, self.space.parameters["devices"].values))

    def _changes_answer(self, name: str) -> bool:
        return name not in self.description.knobs or self.description.knobs[name].changes_answer


def bind_here(definition: StudyDefinition, launcher: Launcher) -> Study:
    """Makes the definition's workload, and binds both to the launcher's hardware. Raises BadInput."""
    with naming(definition.origin):
        recipe = Recipe.of_study(definition)
        workload = recipe.make()
    return bind(definition, recipe, workload, launcher.hardware())


def bind(definition: StudyDefinition, recipe: Recipe, workload: Workload, hardware: Hardware) -> Study:
    """Returns the study on `hardware`. Raises BadInput where the definition does not suit the workload."""
    with naming(definition.origin):
        share = definition.search.devices_per_trial(len(hardware.devices))
        description = workload.describe(replace(hardware, devices=hardware.devices[:share]))
        ranges = Ranges(definition, description)
        if isinstance(workload, FunctionWorkload) and (twice := recipe.problem.keys() & ranges.parameters.keys()):
            raise BadInput(f"{min(twice)} is both a key of the problem and a parameter; keep one")
        with naming("[objective]"):
            goal = Goal(definition.objective, description, ranges.parameters)
        space = ranges.space(goal.constraints)
        if definition.search.sampler == "grid" and space.size_bound == float("inf"):
            raise BadInput('[search] sampler = "grid" cannot walk a continuous range; give every range a step')
        if definition.tables["defaults"] and (lacking := ranges.without_default(space)):
            raise BadInput(f"[defaults] lacks {', '.join(lacking)}; a baseline names every searched parameter")
        default = ranges.baseline_config(space)
        if default is not None and space.violation(default):
            default = None
        study = Study(definition, recipe, workload, hardware, description, ranges, space, default, goal)
        _refuse_idle_keys(study)
    return study


def _refuse_idle_keys(study: Study) -> None:
    """Raises BadInput for a key of [search] that would have no effect in this study."""
    search, goal = study.definition.search, study.goal
    guards_count = study.guard is not None and goal.metric(study.guard.metric).kind == "count"
    if search.confirm_shots and goal.count is None and not guards_count:
        raise BadInput("[search] confirm_shots needs a count, such as failures, in [objective]; add one or remove it")
    if search.max_failures and goal.count is None:
        raise BadInput("[search] max_failures needs a count, such as failures, in [objective]; add one or remove it")
    if search.estimate_minutes:
        if not goal.estimable:
            raise BadInput("[search] estimate_minutes needs a workload that can estimate a rate; remove it")
        if reason := goal.metrics[goal.estimable[0]].unusable:
            raise BadInput(f"[search] estimate_minutes has nothing to estimate: {reason}")


def _as_typed(value: Any) -> Any:
    """Returns a value that JSON lacks in the form that a study file would give it."""
    if isinstance(value, range):
        return list(value)
    if not isinstance(value, Parameter):
        return dict(value) if isinstance(value, Mapping) else str(value)
    table = {key: field for key, field in to_table(value).items() if field is not None}
    kind = table.pop("kind")
    return table | {"power_of_two": True} if kind == "power_of_two" else table
