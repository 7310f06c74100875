"""Measuring one configuration, with no search and no store."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from autotune.controller.pinning import bind_tuned
from autotune.errors import StudyFailed, Unmet
from autotune.measuring.bench import Bench
from autotune.measuring.failure import Failure
from autotune.measuring.pooling import pool
from autotune.rates import ALPHA
from autotune.store.location import Db
from autotune.study.allocation import take
from autotune.study.binding import Study
from autotune.study.definition import StudyDefinition
from runners.launch.launcher import Launcher
from search_spaces.parameters import Config
from workloads.contract import Effort
from workloads.errors import BadInput


@dataclass(frozen=True)
class Measured:
    """One configuration of a study, and its figures."""

    study: Study
    parameters: Config
    metrics: Mapping[str, float]

    def json(self) -> dict[str, Any]:
        return {"parameters": dict(self.parameters), "metrics": dict(self.metrics), "device": self.study.device_model}


def measure_study(definition: StudyDefinition, launcher: Launcher, db: Db = None) -> Measured:
    """Measures the default configuration on exactly the stated problem."""
    study = bind_tuned(definition, db, launcher.hardware())
    if (config := study.ranges.default(study.space)) is None:
        lacking = study.ranges.without_default(study.space)
        raise BadInput(
            f"{definition.origin}: there is no default for {', '.join(lacking)}; "
            f"give each a value, as in --set {lacking[0]}={study.space.scales[lacking[0]].value(0)}"
        )
    for constraint in study.space.constraints:
        if constraint.names <= config.keys() and not constraint.holds(config):
            cure = study.description.constraints.get(constraint.text, "choose other values with --set")
            raise BadInput(f"{definition.origin}: the configuration misses {constraint.text!r}; {cure}")
    with launcher.team(take(launcher, study.ranks(config))) as team:
        bench = Bench(study, team, definition.search.seed, None)
        bench.ready()
        bench.warn_of_other_gpu_users()
        try:
            sample = bench.sample(config, "measure", 0, Effort(stated=True))
        except Failure as failure:
            raise (Unmet if failure.cause == "infeasible" else StudyFailed)(str(failure)) from None
    return Measured(study, config, pool([sample], study.goal, ALPHA))
