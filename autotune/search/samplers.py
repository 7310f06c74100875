"""What `sampler` in a study's [search] table may be. Checking its form loads no Optuna."""

import inspect
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workloads.errors import BadInput, require_extra, suggest
from workloads.support.user_code import load_object

if TYPE_CHECKING:
    from optuna.samplers import BaseSampler

_OPTUNA_CLASSES = {
    "gp": "GPSampler",
    "tpe": "TPESampler",
    "cmaes": "CmaEsSampler",
    "nsga2": "NSGAIISampler",
    "random": "RandomSampler",
}
_PACKAGES = {"gp": "torch", "cmaes": "cmaes"}  # each is brought by the extra that has the sampler's name

SAMPLERS = ("bandit", *_OPTUNA_CLASSES, "grid")


def checked_sampler(sampler: Any) -> Any:
    """Returns `sampler` if it is one of `SAMPLERS`, a "module:factory" or an Optuna sampler. Raises BadInput."""
    if isinstance(sampler, str):
        if sampler not in SAMPLERS and ":" not in sampler:
            raise BadInput(f"it is not known; {suggest(sampler, [*SAMPLERS, 'module:factory'])}")
    elif not _is_sampler(sampler):
        raise BadInput(f'it should be one of {", ".join(SAMPLERS)}, a "module:factory", or an Optuna sampler object')
    return sampler


def may_be_bandit(sampler: Any) -> bool:
    """Returns False for the names of the other samplers. An object or a factory may give a `BanditSampler` too."""
    return sampler == "bandit" or sampler not in SAMPLERS


def sampler_name(sampler: Any) -> str:
    """Returns the proposer's name of a sampler's trials: its own, or that of its factory or class."""
    return sampler.rpartition(":")[2] if isinstance(sampler, str) else type(sampler).__name__


def sampler_reference(sampler: Any) -> str:
    """Returns a sampler as a study file would name it. An object goes by its class."""
    return sampler if isinstance(sampler, str) else f"{type(sampler).__module__}:{type(sampler).__name__}"


def optuna_sampler(sampler: Any, seed: int, objectives: int, folder: Path) -> "BaseSampler":
    """Makes any sampler but "bandit" and "grid". A factory's module is looked for in `folder`. Raises BadInput."""
    import optuna

    if not isinstance(checked_sampler(sampler), str):
        return sampler
    if sampler == "cmaes" and objectives > 1:
        raise BadInput('it takes one objective; use "bandit" or "nsga2" for several')
    if sampler in _PACKAGES:
        require_extra(sampler, _PACKAGES[sampler])
    if sampler in _OPTUNA_CLASSES:
        return getattr(optuna.samplers, _OPTUNA_CLASSES[sampler])(seed=seed)
    factory = load_object(sampler, folder)
    if not callable(factory):
        raise BadInput("it cannot be called; name a class, or a function that returns an Optuna sampler")
    made = factory(seed=seed) if "seed" in inspect.signature(factory).parameters else factory()
    if not _is_sampler(made):
        raise BadInput(f"it returned {made!r:.80}; return an instance of optuna.samplers.BaseSampler")
    return made


def _is_sampler(value: Any) -> bool:
    samplers = sys.modules.get("optuna.samplers")  # whoever holds a sampler has loaded it
    return samplers is not None and isinstance(value, samplers.BaseSampler)
