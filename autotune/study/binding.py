"""A definition, bound to its workload and to the hardware at hand."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from autotune.measuring.recipe import Recipe
from autotune.study.allocation import environment
from autotune.study.definition import Definition, naming
from autotune.study.goal import Goal
from autotune.study.identity import identity
from autotune.study.space import Ranges
from runners.hardware import Hardware
from runners.launch.launcher import Launcher
from search_spaces.parameters import Config, Parameter, to_table
from search_spaces.space import Space
from workloads.contract import Description, Workload
from workloads.errors import BadInput


@dataclass(frozen=True)
class Study:
    definition: Definition
    recipe: Recipe
    workload: Workload
    hardware: Hardware
    description: Description
    ranges: Ranges
    space: Space
    default: Config | None  # None too where it breaks a constraint, so that it never runs
    goal: Goal

    @cached_property
    def identity(self) -> dict[str, str]:
        return identity(self.definition, self.recipe, self.workload, self.hardware, self.ranges, self.goal)

    @property
    def environment(self) -> dict[str, Any]:
        return environment(self.hardware)

    @property
    def tables(self) -> dict[str, Any]:
        """The definition as JSON values, such that running it again gives this study."""
        tables = {name: table for name, table in self.definition.tables.items() if table}
        if not isinstance(tables["workload"], str):
            tables["workload"] = self.recipe.name
        if not self.definition.search_suggested:
            tables.setdefault("parameters", {})
        elif "parameters" in tables:
            searched = [name for name, knob in self.description.knobs.items() if knob.searched]
            tables["parameters"] = dict.fromkeys(searched, "auto") | tables["parameters"]
        return json.loads(json.dumps(tables, default=_as_typed))

    def searched(self, config: Config) -> dict[str, Any]:
        """The part of `config` that the search chose; all of it where nothing is searched."""
        parameters = self.space.parameters
        return {name: value for name, value in config.items() if parameters[name].size > 1} or dict(config)

    def ranks(self, config: Config) -> int:
        return self.description.ranks or (int(config.get("devices", 1)) if "devices" in self.description.knobs else 1)

    @property
    def team_size(self) -> int:
        if self.description.ranks or "devices" not in self.description.knobs:
            return self.ranks({})
        return max(self.ranks(self.default or {}), *map(int, self.space.parameters["devices"].values))


def bind_here(definition: Definition, launcher: Launcher) -> Study:
    with naming(definition.origin):
        recipe = Recipe.of(definition.tables["workload"], definition.tables["problem"], definition.folder)
        workload = recipe.make()
    return bind(definition, recipe, workload, launcher.hardware())


def bind(definition: Definition, recipe: Recipe, workload: Workload, hardware: Hardware) -> Study:
    with naming(definition.origin):
        share = max(1, len(hardware.devices) // definition.search.parallel)
        description = workload.describe(replace(hardware, devices=hardware.devices[:share]))
        ranges = Ranges(definition, description)
        with naming("[objective]"):
            goal = Goal(definition.objective, description, ranges.parameters)
        if definition.search.confirm_shots and goal.count is None:
            raise BadInput(
                "[search] confirm_shots needs a count, such as failures, in [objective]; add one or remove it"
            )
        space = ranges.space(goal.constraints)
        if definition.search.sampler == "grid" and space.size_bound == float("inf"):
            raise BadInput('[search] sampler = "grid" cannot walk a continuous range; give every range a step')
        if definition.tables["defaults"] and (lacking := ranges.without_default(space)):
            raise BadInput(f"[defaults] lacks {', '.join(lacking)}; a baseline names every searched parameter")
        default = ranges.default(space)
        usable = default if default is not None and not space.violation(default) else None
    return Study(definition, recipe, workload, hardware, description, ranges, space, usable, goal)


def _as_typed(value: Any) -> Any:
    if not isinstance(value, Parameter):
        return list(value) if isinstance(value, range) else dict(value) if isinstance(value, Mapping) else str(value)
    table = {key: field for key, field in to_table(value).items() if field is not None}
    kind = table.pop("kind")
    return table | {"power_of_two": True} if kind == "power_of_two" else table
