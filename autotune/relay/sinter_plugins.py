"""The sinter classes, taking `tuned=` too. The database is read before sinter starts its workers."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import stim

from autotune.relay.tuned import decoder_keywords
from autotune.store.location import Db
from autotune.winners.tuned import Studies, Tuned, documented, refuse_idle_db
from workloads.errors import BadInput
from workloads.relay.interop import sinter_plugins as untuned

if TYPE_CHECKING:
    import sinter


class SinterDecoder(untuned.SinterDecoder):
    __doc__ = documented(untuned.SinterDecoder) + (
        '\n    detectors: "all" applies a study of one basis to the whole error model, which is otherwise refused.'
    )

    def __init__(
        self,
        settings: untuned.SettingsSource = None,
        *,
        tuned: Studies | None = None,
        db: Db = None,
        detectors: str | None = None,
    ) -> None:
        if detectors not in (None, "all"):
            raise BadInput(f"sinter gives a decoder no circuit, so detectors={detectors!r} needs SinterSampler")
        self._studies, self._given = _read(settings, tuned, db, detectors, "cpu")
        super().__init__(settings)

    def compile_decoder_for_dem(self, *, dem: stim.DetectorErrorModel) -> "sinter.CompiledDecoder":
        """Makes the decoder of one task. Sinter calls it in each worker.

        Args:
            dem: The task's detector error model.

        Returns:
            A decoder of that model's bit-packed syndromes.

        Raises:
            BadInput: The model cannot be decoded, or a study of `tuned` decoded the detectors of one basis.
            LookupError: Of a study's several questions, not exactly one is on this model.
        """
        if self._studies is None:
            return super().compile_decoder_for_dem(dem=dem)
        settings = decoder_keywords(self._studies, dem, self._given)
        del settings["detectors"]
        return untuned.SinterDecoder(settings).compile_decoder_for_dem(dem=dem)


class SinterSampler(untuned.SinterSampler):
    __doc__ = documented(untuned.SinterSampler) + "\n\nA study's `detectors` are applied with its winner."

    def __init__(
        self,
        settings: untuned.SettingsSource = None,
        *,
        tuned: Studies | None = None,
        db: Db = None,
        detectors: str | None = None,
        device: str = "auto",
    ) -> None:
        super().__init__(settings, detectors=detectors or "all", device=device)
        self._studies, self._given = _read(settings, tuned, db, detectors, device)

    def compiled_sampler_for_task(self, task: "sinter.Task") -> "sinter.CompiledSampler":
        """Makes the sampler of one task. Sinter calls it in each worker.

        Args:
            task: Its circuit is sampled. Its error model, if it has one, is what is decoded.

        Returns:
            A sampler that counts the task's shots and errors.

        Raises:
            BadInput: The task postselects, or its circuit cannot be decoded.
            LookupError: Of a study's several questions, not exactly one is on this circuit.
            WrongAnswer: The GPU engine differs from the CPU engine in its first check on this kind of GPU.
        """
        if self._studies is None:
            return super().compiled_sampler_for_task(task)
        settings = decoder_keywords(self._studies, task.circuit, self._given)
        detectors = settings.pop("detectors")
        sampler = untuned.SinterSampler(settings, detectors=detectors, device=self._device)
        return sampler.compiled_sampler_for_task(task)


def _read(
    settings: untuned.SettingsSource, tuned: Studies | None, db: Db, detectors: str | None, device: str
) -> tuple[Tuned | None, dict[str, Any]]:
    """The studies, and the keywords that override their winners."""
    refuse_idle_db(tuned, db)
    if tuned is None:
        return None, {}
    if settings is not None and not isinstance(settings, Mapping):
        raise BadInput("a file of settings would override every winner of tuned=; give one of the two")
    return Tuned(tuned, db, "relay", {"device": device}), {**(settings or {}), "detectors": detectors}
