"""The errors that a workload raises on purpose."""

import difflib
import importlib.util
from collections.abc import Iterable

OLDEST_TRITON = (3, 6)  # 3.2 and 3.4 have no `tl.dot` in double precision


class BadInput(ValueError):
    """The user must change something. The message names the file, the key or line, and the cure."""


class Infeasible(Exception):
    """This configuration cannot run here. It costs the trial, and the workers live on."""


class WrongAnswer(Exception):
    """This configuration ran and gave a wrong result. It costs the trial, and the workers live on."""


class ProgramFailed(Exception):
    """A program that the worker ran failed. The arguments are the reason, its output's end, and any status."""


def nearest_spelling(word: str, known: Iterable[str]) -> str | None:
    """Returns the name in `known` that `word` most likely misspells, ignoring case, or None if none is close."""
    spellings = {name.lower(): name for name in known}
    matches = difflib.get_close_matches(word.lower(), spellings, n=1)
    return spellings[matches[0]] if matches else None


def suggest(word: str, known: Iterable[str]) -> str:
    """Returns the end of a message about an unknown `word`: its nearest right spelling, or else all of them."""
    spellings = {name.lower(): name for name in known}
    if (nearest := nearest_spelling(word, spellings.values())) is not None:
        return f"did you mean {nearest!r}?"
    return f"use one of: {', '.join(spellings.values())}" if spellings else "remove it"


def require_extra(extra: str, *modules: str) -> None:
    """Raises BadInput, without importing anything, if one of the `modules` of a pip `extra` is not installed."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise BadInput(f"{module} is not installed; in the qhpc-autotune checkout, run: pip install '.[{extra}]'")


def require_gpu_libraries() -> None:
    """Raises BadInput unless torch and Triton can use this worker's GPU. It imports both, so call it in a worker."""
    try:
        require_extra("gpu", "torch", "triton")
    except BadInput as error:
        raise BadInput(f"{error} to run on a GPU, or else choose the device cpu") from None
    import torch
    import triton

    # A cluster's own torch, or a ROCm build, is often installed apart from this package's requirements.
    if tuple(int(part) for part in triton.__version__.split(".")[:2]) < OLDEST_TRITON:
        raise BadInput(
            f"the GPU kernels need Triton {OLDEST_TRITON[0]}.{OLDEST_TRITON[1]} or later, and this is "
            f"{triton.__version__}; install torch 2.10 or later, which brings it, or choose the device cpu"
        )
    if not torch.cuda.is_available():
        raise BadInput(
            f"torch {torch.__version__} cannot use this GPU; install a CUDA or ROCm build of torch that suits its "
            "driver, or choose the device cpu"
        )
