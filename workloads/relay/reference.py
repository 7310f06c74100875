"""Relay-BP in plain NumPy, a shot at a time and a message per edge: the specification of the fast engines."""

import time
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workloads.relay import arithmetic
from workloads.relay.engines.interface import Decoded, Engine, Shard, check_shard
from workloads.relay.inputs.model import Model
from workloads.relay.settings import Settings

Bits = NDArray[np.bool_]


class ReferenceEngine(Engine):
    def __init__(self, model: Model, settings: Settings) -> None:
        super().__init__(model, settings)
        edges = model.checks.tocsr().tocoo()  # ordered by check, which is the order in which a mechanism adds up
        self._check, self._mechanism = edges.row, edges.col
        self._limits = arithmetic.LIMITS[settings.precision]
        self._type = np.int64 if settings.precision == "int16" else np.float32
        self._priors = arithmetic.priors(model, settings.precision).astype(self._type)
        self._weights = arithmetic.weights(model)
        self._likely = arithmetic.likely(model)
        self._mechanism_keys = arithmetic.mechanism_keys(model.num_mechanisms)
        self._leg_keys = arithmetic.leg_keys(settings)

    def decode(
        self, shards: Iterable[Shard], *, corrections: bool = False, stop: Callable[[], bool] | None = None
    ) -> Generator[Decoded, None, None]:
        for shard in shards:
            check_shard(shard, self.model)
            syndromes = np.unpackbits(shard.syndromes, axis=1, count=self.model.num_detectors, bitorder="little")
            found = np.zeros((len(syndromes), self.model.num_mechanisms), bool)
            converged = np.zeros(len(syndromes), bool)
            iterations, legs = np.zeros((2, len(syndromes)), np.int32)
            for shot, syndrome in enumerate(syndromes.astype(bool)):
                began = time.perf_counter()
                for answer in self._relay(syndrome ^ self._detectors(self._likely)):
                    found[shot], converged[shot], legs[shot] = answer
                    iterations[shot] += 1
                    self.iterations += 1
                    self.seconds += time.perf_counter() - began
                    if stop is not None and stop():
                        return
                    began = time.perf_counter()
            found ^= self._likely
            flipped = (self.model.observables @ found.T.astype(np.int64)).T % 2
            observables, packed = (np.packbits(bits, axis=1, bitorder="little") for bits in (flipped, found))
            yield Decoded(shard.tag, observables, packed if corrections else None, converged, iterations, legs)

    def _relay(self, syndrome: Bits) -> Iterator[tuple[Bits, bool, int]]:
        """After each iteration: the answer so far, whether it explains the syndrome, and the leg."""
        settings = self.settings
        evidence = np.zeros_like(self._priors)  # posterior − prior, so that the bias is prior + γ · evidence
        solutions: list[Bits] = []
        for leg, keys in enumerate(self._leg_keys):
            gamma = arithmetic.strengths(self._mechanism_keys, keys)
            to_checks = self._priors[self._mechanism]
            for _ in range(settings.leg_iterations if leg else settings.pre_iterations):
                to_mechanisms = self._min_sum(to_checks, syndrome)
                heard = np.zeros_like(evidence)
                np.add.at(heard, self._mechanism, to_mechanisms)
                evidence = np.clip(heard + self._scale(evidence, gamma), -self._limits.evidence, self._limits.evidence)
                posteriors = self._priors + evidence
                to_checks = posteriors[self._mechanism] - to_mechanisms
                decision = posteriors < 0
                if solved := np.array_equal(self._detectors(decision), syndrome):
                    solutions.append(decision)
                yield min(solutions, key=lambda s: self._weights[s].sum(), default=decision), bool(solutions), leg
                if solved:
                    break
            if len(solutions) == settings.solutions:
                break

    def _min_sum(self, incoming: NDArray[Any], syndrome: Bits) -> NDArray[Any]:
        """Each edge gets the least size among its check's other edges, and the sign that would satisfy the check."""
        check, sizes, negative = self._check, np.abs(incoming), incoming < 0
        least, second = np.full((2, len(syndrome)), self._limits.message, self._type)
        np.minimum.at(least, check, sizes)
        is_least = sizes == least[check]
        np.minimum.at(second, check[~is_least], sizes[~is_least])
        alone = np.bincount(check[is_least], minlength=len(syndrome)) == 1
        outgoing = np.where(is_least & alone[check], second[check], least[check])
        return np.where((syndrome ^ self._parity(negative))[check] ^ negative, -outgoing, outgoing)

    def _scale(self, evidence: NDArray[Any], gamma: NDArray[np.int64]) -> NDArray[Any]:
        if self.settings.precision == "int16":
            return np.asarray(evidence * gamma >> arithmetic.GAMMA_BITS)
        return np.asarray(evidence * (gamma / 2**arithmetic.GAMMA_BITS).astype(np.float32))

    def _detectors(self, mechanisms: Bits) -> Bits:
        return self._parity(mechanisms[self._mechanism])

    def _parity(self, edges: Bits) -> Bits:
        return np.asarray(np.bincount(self._check[edges], minlength=self.model.num_detectors) % 2 == 1)
