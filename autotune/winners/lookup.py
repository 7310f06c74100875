"""The winner for a device. Production jobs call this, so it loads no search library and no kernel."""

import os
import re
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any

from autotune.records import Winner
from autotune.store.errors import NotFound
from autotune.store.quick_reader import named_winners
from autotune.store.location import Db, locate
from runners.errors import LaunchError
from runners.hardware import devices
from workloads.registry import kernel_version


def best(
    name: str | os.PathLike[str], *, db: Db = None, device: str | None = None, nearest: bool = False
) -> dict[str, Any]:
    """The parameters of the newest winner of the study `name` on this machine's device, or LookupError.

    `device` is "cpu", "gpu" or a model's name. With `nearest`, a model without a winner gets that of the model most
    like it, and a warning. A winner measured with another driver or kernel version comes with a warning too.
    """
    study, winners = named_winners(db, name)
    target = Target.of(device or "auto")
    if (winner := target.choose(winners, nearest=nearest)) is None:
        raise target.no_winner(f"{study!r} in {locate(db).shown}", winners, "nearest=True")
    for caution in cautions(winner, target):
        warnings.warn(caution, stacklevel=2)
    return dict(winner.parameters)


@dataclass(frozen=True)
class Target:
    """The device model that settings are wanted for."""

    model: str
    is_gpu: bool | None  # None where only its name is known

    @classmethod
    def of(cls, device: str) -> "Target":
        if device.lower() not in ("auto", "cpu", "gpu"):
            return cls(device, None)
        try:
            here = devices.local_devices(device.lower())[0]
        except LaunchError as error:
            raise NotFound(f"{error}; give the model's name instead") from None
        return cls(here.model, here.kind == "gpu")

    def is_model(self, model: str) -> bool:
        """Never by a part of the name: an "NVIDIA H200" is not an "NVIDIA H200 NVL"."""
        return model.casefold().split() == self.model.casefold().split()

    def choose(self, winners: Sequence[Winner], *, nearest: bool) -> Winner | None:
        """From `winners`, oldest first."""
        own = [winner for winner in winners if self.is_model(winner.device)]
        return max(reversed(own or (winners if nearest else [])), key=self._likeness, default=None)

    def no_winner(self, what: str, winners: Sequence[Winner], option: str) -> NotFound:
        if not winners:
            return NotFound(f"{what} has no confirmed winner yet; run the study to its end")
        return NotFound(
            f"{what} has no winner for {self.model!r}, only for {listed(winner.device for winner in winners)}; "
            f"run the study on that device, or take the nearest with {option}"
        )

    def _likeness(self, winner: Winner) -> tuple[bool, bool, int, float]:
        """By kind, then maker, then family (H100 and H200, MI300X and MI355X), then the whole name."""
        ours, theirs = self.model.casefold(), winner.device.casefold()
        return (
            self.is_gpu == bool(winner.environment.get("driver")),  # only GPUs have one
            ours.split()[:1] == theirs.split()[:1],
            len(os.path.commonprefix([_designation(ours), _designation(theirs)])),  # noqa: RUF071 (not paths)
            SequenceMatcher(None, ours, theirs).ratio(),
        )


def cautions(winner: Winner, target: Target | None) -> list[str]:
    """How the winner was measured otherwise than it is about to be used."""
    found = []
    if target and not target.is_model(winner.device):
        found.append(f"{winner.name!r} has no winner for {target.model!r}; the nearest is for {winner.device!r}")
    if measured := winner.environment.get("driver"):
        driver = next((gpu.driver for gpu in devices.visible_gpus() if gpu.model == winner.device), measured)
        if driver != measured:
            found.append(
                f"{winner.name!r} was tuned with driver {measured}, and this machine has {driver}; "
                "tune again with --fresh"
            )
    if (version := kernel_version(winner.workload)) not in (None, winner.kernel_version):
        found.append(
            f"{winner.name!r} was tuned on {winner.device!r} with kernel version {winner.kernel_version} of "
            f"{winner.workload}, and this release has {version}; tune again"
        )
    return found


def listed(names: Iterable[str]) -> str:
    return ", ".join(map(repr, sorted(set(names))))


def _designation(model: str) -> str:
    """The first word with a digit in it."""
    return next((word for word in re.split(r"\W+", model) if re.search(r"\d", word)), "")
