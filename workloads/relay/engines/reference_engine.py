"""The engine "numpy", which decodes by the specification in reference.py, a shot at a time."""

import time
from collections.abc import Callable, Generator, Iterable

import numpy as np

from workloads.relay.bits import flipped, pack, unpack
from workloads.relay.engines.interface import Decoded, Engine, Shard, check_shard
from workloads.relay.reference import RelayBP


class ReferenceEngine(Engine):
    """Every other engine must give its answers, bit for bit."""

    def decode(
        self, shards: Iterable[Shard], *, corrections: bool = False, stop: Callable[[], bool] | None = None
    ) -> Generator[Decoded, None, None]:
        specification = RelayBP(self.model, self.settings)
        for shard in shards:
            check_shard(shard, self.model)
            syndromes = unpack(shard.syndromes, self.model.num_detectors)
            found = np.zeros((len(syndromes), self.model.num_mechanisms), bool)
            converged = np.zeros(len(syndromes), bool)
            iterations, legs = np.zeros((2, len(syndromes)), np.int32)
            for shot, syndrome in enumerate(syndromes):
                began = time.perf_counter()
                for answer in specification.iterate(syndrome):
                    found[shot], converged[shot], legs[shot] = answer
                    iterations[shot] += 1
                    self.iterations += 1
                    self.seconds += time.perf_counter() - began
                    if stop is not None and stop():
                        return
                    began = time.perf_counter()
            observables = flipped(self.model.observables, found)
            yield Decoded(shard.tag, observables, pack(found) if corrections else None, converged, iterations, legs)
