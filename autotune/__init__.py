"""An autotuner for quantum HPC kernels. The names in `__all__` are the whole public interface.

`tune` runs a study, and `best` looks its winner up. `relay`, `tensor_network` and `sci` are the three kernels as
libraries. To tune a kernel of your own, pass `tune` a function or a subclass of `Workload`. `BanditSampler` brings the
search to any Optuna study. Within `show_progress`, long calls show how far they have come.

Each name is imported when it is first used, so that a job which only looks a winner up starts quickly.
"""

import importlib
import importlib.util
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from autotune import relay, sci, tensor_network
    from autotune.contract_test import check_workload
    from autotune.progress import show_progress
    from autotune.search.sampler import BanditSampler
    from autotune.tuning import tune
    from autotune.winners.lookup import best
    from runners.hardware import Hardware
    from runners.rank import Rank
    from search_spaces.parameters import Choice, Integer, PowerOfTwo, Real
    from workloads.contract import (
        Answer,
        Chart,
        Description,
        Effort,
        Guard,
        Inputs,
        Knob,
        Mark,
        Metric,
        Sample,
        Workload,
    )
    from workloads.errors import BadInput, Infeasible, WrongAnswer

__all__ = [
    "Answer",
    "BadInput",
    "BanditSampler",
    "Chart",
    "Choice",
    "Description",
    "Effort",
    "Guard",
    "Hardware",
    "Infeasible",
    "Inputs",
    "Integer",
    "Knob",
    "Mark",
    "Metric",
    "PowerOfTwo",
    "Rank",
    "Real",
    "Sample",
    "Workload",
    "WrongAnswer",
    "best",
    "check_workload",
    "relay",
    "sci",
    "show_progress",
    "tensor_network",
    "tune",
]

_NAMES_BY_MODULE = {
    "autotune.contract_test": "check_workload",
    "autotune.winners.lookup": "best",
    "autotune.progress": "show_progress",
    "autotune.search.sampler": "BanditSampler",
    "autotune.tuning": "tune",
    "runners.hardware": "Hardware",
    "runners.rank": "Rank",
    "search_spaces.parameters": "Choice Integer PowerOfTwo Real",
    "workloads.contract": "Answer Chart Description Effort Guard Inputs Knob Mark Metric Sample Workload",
    "workloads.errors": "BadInput Infeasible WrongAnswer",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'autotune' has no attribute {name!r}")
    for module, names in _NAMES_BY_MODULE.items():
        if name in names.split():
            return getattr(importlib.import_module(module), name)
    return importlib.import_module(f"autotune.{name}")


def __dir__() -> list[str]:
    return list(__all__)


def _refuse_shadows() -> None:
    """Our other packages have common names, and a script's own folder comes first on Python's path."""
    for name in ("runners", "search_spaces", "workloads"):
        spec = importlib.util.find_spec(name)
        if spec and spec.origin and Path(spec.origin).resolve().parent.parent != Path(__file__).resolve().parent.parent:
            raise ImportError(f"{spec.origin} hides qhpc-autotune's package {name!r}; rename it, or run python -P")


_refuse_shadows()
