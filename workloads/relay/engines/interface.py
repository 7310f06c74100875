"""What every decoding engine offers: a stream of syndrome shards in, a stream of answers out."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Hashable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from workloads.errors import BadInput
from workloads.relay.inputs.model import Model
from workloads.relay.settings import Settings
from workloads.support.sizes import ceil_div


@dataclass(frozen=True)
class Shard:
    """Some shots. Bits are packed as Stim packs them: bit `i` of a row is bit `i % 8` of byte `i // 8`."""

    tag: Hashable
    syndromes: NDArray[np.uint8]  # shots × ⌈detectors / 8⌉; left unchanged by the caller until the shard is answered


@dataclass(frozen=True)
class Decoded:
    """One shard's answers, a row per shot. A shot that did not converge gets its last hard decision."""

    tag: Hashable
    observables: NDArray[np.uint8]  # shots × ⌈observables / 8⌉
    corrections: NDArray[np.uint8] | None  # shots × ⌈mechanisms / 8⌉, if asked for
    converged: NDArray[np.bool_]  # the correction explains the syndrome
    iterations: NDArray[np.int32]  # over all passes; at least 1
    legs: NDArray[np.int32]  # begun after the first pass


def check_shard(shard: Shard, model: Model) -> None:
    """Raises BadInput unless the shard's rows are the model's packed syndromes. The kernels check no bounds."""
    rows, width = shard.syndromes, ceil_div(model.num_detectors, 8)
    if rows.dtype != np.uint8 or rows.shape[1:] != (width,):
        raise BadInput(
            f"{model.num_detectors} detectors pack into rows of {width} uint8, not {rows.dtype} of shape {rows.shape}"
        )


class Engine(ABC):
    """Decodes one model on one device. Making another for the same `Model` object is cheap: tables are shared.

    `seconds` and `iterations` run on over an engine's life, and are current whenever it yields or calls `stop`.
    """

    def __init__(self, model: Model, settings: Settings) -> None:
        self.model = model
        self.settings = settings
        self.seconds = 0.0  # spent decoding: neither waiting for shards nor in the caller's hands
        self.iterations = 0  # spent on all shots, the unfinished ones included

    @abstractmethod
    def decode(
        self, shards: Iterable[Shard], *, corrections: bool = False, stop: Callable[[], bool] | None = None
    ) -> Generator[Decoded, None, None]:
        """Yields each shard's answers once its last shot is done, so not always in the order given.

        Shards are pulled only as there is room for their shots. `stop` is called many times a second; when it gives
        True, the stream ends and the unfinished shards are dropped, as they are when the generator is closed.
        The first shot decoded in a process compiles the kernels or loads them from the cache.

        Raises:
            BadInput: A shard's rows are not this model's packed syndromes.
        """
