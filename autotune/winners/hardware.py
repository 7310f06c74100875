"""The hardware that a winner is wanted for, and how well the hardware of a study suits it."""

import os
import re
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Self

from autotune.records import Winner
from autotune.store.errors import NotFound
from runners.errors import LaunchError
from runners.hardware import devices as discovery
from workloads.errors import BadInput


@dataclass(frozen=True)
class Target:
    """The device model, and the number of devices, that settings are wanted for."""

    model: str
    is_gpu: bool | None = None  # None where only the model's name is known
    count: int | None = None  # None where it is not known

    @classmethod
    def of(cls, device: str, count: int | None = None) -> Self:
        """The target that a user names.

        Args:
            device: "auto", "cpu" or "gpu" for this machine's, or a model's whole name.
            count: The number of devices. By default, as many of that model as this process may use, if it has any.

        Raises:
            NotFound: A GPU is asked for, and this machine has none.
            BadInput: `device` is no text, or `count` is not a whole number from 1.
        """
        if not isinstance(device, str):
            raise BadInput(f'device must be "auto", "cpu", "gpu" or the name of a model, not {device!r}')
        if count is not None:
            from workloads.support.settings import DEVICES, checked_value

            count = checked_value("devices", count, DEVICES)
        if device.lower() not in ("auto", "cpu", "gpu"):
            models = [gpu.model for gpu in discovery.visible_gpus()]
            models += [core.model for core in discovery.local_devices("cpu")]
            return cls(device, None, count or sum(map(cls(device).is_model, models)) or None)
        try:
            here = discovery.local_devices(device.lower())
        except LaunchError as error:
            raise NotFound(f"{error}; give the model's name instead") from None
        first = here[0]
        return cls(first.model, first.kind == "gpu", count or sum(each.model == first.model for each in here))

    def is_model(self, model: str) -> bool:
        """Never by a part of the name: an "NVIDIA H200" is not an "NVIDIA H200 NVL"."""
        return model.casefold().split() == self.model.casefold().split()

    def likeness(self, winner: Winner) -> tuple[bool, bool, int, float]:
        """Orders winners' models by kind, then maker, then family (H100 and H200), then the whole name."""
        ours, theirs = self.model.casefold(), winner.device.casefold()
        return (
            self.is_gpu == bool(winner.environment.get("driver")),  # only GPUs have one
            ours.split()[:1] == theirs.split()[:1],
            len(os.path.commonprefix([_designation(ours), _designation(theirs)])),  # noqa: RUF071 (not paths)
            SequenceMatcher(None, ours, theirs).ratio(),
        )


def _designation(model: str) -> str:
    """The first word with a digit in it."""
    return next((word for word in re.split(r"\W+", model) if re.search(r"\d", word)), "")
