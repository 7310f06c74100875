"""Whether a batch of shots fits a device, which is asked before anything is allocated."""

from dataclasses import replace

from workloads.relay.engines.choice import EngineChoice
from workloads.relay.inputs.model import Model
from workloads.relay.settings import device_bytes


def check_room(choice: EngineChoice, model: Model, on_gpu: bool, shots: int, room: float, corrections: bool) -> None:
    """Raises MemoryError unless a batch fits in `room` bytes. On a CPU, a batch holds no more than all `shots`."""
    if (needed := _needed_bytes(choice, model, on_gpu, shots, corrections)) > room:
        raise MemoryError(
            f"batch_size = {choice.settings.batch_size:,} needs {needed / 1e9:.3g} GB, which does not fit "
            f"the {room / 1e9:.3g} GB that may be used on a device; use a smaller one"
        )


def with_fitting_batch(choice: EngineChoice, model: Model, on_gpu: bool, room: float) -> EngineChoice:
    """Returns `choice` with its batch halved until it fits in `room` bytes with corrections, or has one shot."""
    size = choice.settings.batch_size
    while size > 1 and _needed_bytes(choice, model, on_gpu, size, corrections=True) > room:
        size //= 2
        choice = replace(choice, settings=replace(choice.settings, batch_size=size))
    return choice


def _needed_bytes(choice: EngineChoice, model: Model, on_gpu: bool, shots: int, corrections: bool) -> int:
    if on_gpu:  # what another decoder takes there is not known
        return device_bytes(model, choice.settings, corrections) if choice.is_ours else 0
    unpacked = 3 * model.num_mechanisms + model.num_detectors if corrections or not choice.is_ours else 0
    return min(shots, choice.settings.batch_size) * (model.num_detectors // 4 + model.num_observables + unpacked + 256)
