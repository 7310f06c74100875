"""A winner's parameters, sorted into the engine that they name and what that engine is given."""

import importlib.util
import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from workloads.errors import BadInput, suggest
from workloads.relay.engines.ibm import relay_bp_factory
from workloads.relay.engines.interface import Engine
from workloads.relay.engines.outside import OutsideEngine
from workloads.relay.engines.reference_engine import ReferenceEngine
from workloads.relay.inputs.model import Model
from workloads.relay.settings import ENGINES, KERNEL_PARAMETERS, Settings, is_factory
from workloads.support.engines import load_engine
from workloads.support.settings import refuse_unknown
from workloads.support.user_code import load_object

_FOR_OUTSIDE_ENGINES = tuple(key for key in Settings.allowed if key not in (*KERNEL_PARAMETERS, "trusted_iterations"))
_HOST_ONLY = ("numba", "numpy", "relay-bp")


@dataclass(frozen=True)
class EngineChoice:
    """Which engine decodes, and with what parameters."""

    name: str
    settings: Settings
    extra: Mapping[str, Any]  # for a factory
    folder: Path  # where a factory's module is looked for first

    @classmethod
    def of(cls, parameters: Mapping[str, Any], folder: Path) -> Self:
        """Checks and sorts a configuration. `devices` is the caller's business, and is passed over.

        Raises:
            BadInput: The engine or a parameter is not known, or a value is not allowed.
        """
        name = parameters.get("engine", "auto")
        check_engine(name)
        known = (*Settings.allowed, "engine", "devices")
        extra = {key: value for key, value in parameters.items() if key not in known}
        if not is_factory(name):
            refuse_unknown(extra, known)
        settings = Settings(**{key: parameters[key] for key in Settings.allowed if key in parameters})
        if settings.trusted_iterations and name not in ENGINES:
            raise BadInput(f"engine = {name!r} has no trusted_iterations; leave it out, or use one of our engines")
        return cls(name, settings, extra, folder)

    @property
    def is_ours(self) -> bool:
        """Whether it is one of this package's engines, which all give the same answers."""
        return self.name in ENGINES

    def device_for(self, device: str) -> str:
        """Returns the device to use where a call asks for `device`.

        Raises BadInput for "gpu" if the engine needs a CPU.
        """
        check_engine(self.name, on_gpu=device == "gpu")
        return "cpu" if device == "auto" and self.name in _HOST_ONLY else device

    def make(self, model: Model, torch_device: str) -> Engine:
        """Returns the engine for `model`.

        A factory gets the Relay-BP parameters that its signature takes, and the extras.
        """
        if self.is_ours:
            return make_engine(self.name, model, self.settings, torch_device)
        factory = relay_bp_factory if self.name == "relay-bp" else load_object(self.name, self.folder)
        if not callable(factory):
            raise BadInput(f"engine = {self.name!r} is a {type(factory).__name__}; name a function or a class")
        asked = inspect.signature(factory).parameters
        takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in asked.values())
        shared = {key: getattr(self.settings, key) for key in _FOR_OUTSIDE_ENGINES if takes_all or key in asked}
        return OutsideEngine(model, self.settings, factory, {**shared, **self.extra})


def make_engine(name: str, model: Model, settings: Settings, torch_device: str = "cpu") -> Engine:
    """Returns one of `ENGINES`. `auto` is `numba` on a CPU and `triton` on a GPU, and `numpy` is the specification."""
    if name == "numpy":
        return ReferenceEngine(model, settings)
    kind = "gpu" if runs_triton(name, on_gpu=torch_device != "cpu") else "cpu"
    return load_engine("workloads.relay.engines", kind, torch_device, model, settings)


def runs_triton(name: str, on_gpu: bool) -> bool:
    """Returns whether an engine's name stands for our Triton kernels on this kind of device."""
    return name == "triton" or (name == "auto" and on_gpu)


def check_engine(name: Any, on_gpu: bool = False) -> None:
    """Raises BadInput for an engine that is unknown, is not installed, or cannot run on this kind of device."""
    known = (*ENGINES, "relay-bp")
    if name not in known and not is_factory(name):
        raise BadInput(f"there is no engine {name!r}; {suggest(str(name), (*known, 'module:factory'))}")
    if name == "relay-bp" and importlib.util.find_spec("relay_bp") is None:
        raise BadInput("relay-bp is not installed; run: pip install --only-binary :all: relay-bp")
    if on_gpu and name in _HOST_ONLY:
        raise BadInput(f"engine = {name!r} runs on a CPU, and this is a GPU run; choose the device cpu")
