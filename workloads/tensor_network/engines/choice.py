"""The engine for a rank's device."""

import numpy as np

from runners.rank import Rank
from workloads.support.engines import load_engine
from workloads.tensor_network.engines.interface import Engine
from workloads.tensor_network.settings import Settings


def make_engine(rank: Rank, elements: int, tensors: int, is_complex: bool, settings: Settings) -> Engine:
    """Returns the engine of the rank's device, with an arena of `elements` for a number of `tensors`.

    Raises BadInput if a GPU's libraries are missing, and MemoryError if the arena does not fit.
    """
    dtype = np.dtype(f"{'c' if is_complex else 'f'}{settings.element_bytes(is_complex)}")
    return load_engine(
        "workloads.tensor_network.engines", rank.device.kind, rank.torch_device, elements, tensors, dtype, settings
    )
