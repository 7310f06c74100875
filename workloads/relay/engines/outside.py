"""Other people's decoders behind the `Engine` interface.

A factory is called as `factory(checks, priors, **parameters)`, and gives a function, or an object whose
`decode_batch` is that function. It takes syndromes (shots × detectors, bytes of 0 and 1), and gives corrections
(shots × mechanisms), or a dict of "corrections" and any of "converged", "iterations" and "legs".
"""

import time
from collections.abc import Callable, Generator, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix

from workloads.errors import BadInput, WrongAnswer, suggest
from workloads.relay.bits import flipped, pack, unpack
from workloads.relay.engines.interface import Decoded, Engine, Shard
from workloads.relay.inputs.model import Model
from workloads.relay.settings import Settings

Factory = Callable[..., Any]
_ANSWERS = ("corrections", "converged", "iterations", "legs")


class OutsideEngine(Engine):
    """Takes nothing on trust: a shot has converged if its correction explains its syndrome."""

    def __init__(self, model: Model, settings: Settings, factory: Factory, parameters: Mapping[str, Any]) -> None:
        super().__init__(model, settings)
        decoder = factory(csr_matrix(model.checks, dtype=np.uint8), model.priors.copy(), **parameters)
        self._decode: Any = getattr(decoder, "decode_batch", decoder)
        if not callable(self._decode):
            raise BadInput(f"the engine's factory gave a {type(decoder).__name__}; return a function of the syndromes")
        self.reported: set[str] = set()  # the answers that it gives; missing iterations and legs read as 0

    def decode(
        self, shards: Iterable[Shard], *, corrections: bool = False, stop: Callable[[], bool] | None = None
    ) -> Generator[Decoded, None, None]:
        for shard in shards:
            syndromes = unpack(shard.syndromes, self.model.num_detectors).view(np.uint8)
            began = time.perf_counter()
            answer = self._decode(syndromes)
            self.seconds += time.perf_counter() - began
            answers = self._checked(answer, len(syndromes))
            found = answers["corrections"].astype(bool)
            explained = (flipped(self.model.checks, found) == shard.syndromes).all(axis=1)
            false_claims = np.count_nonzero(answers.get("converged", explained).astype(bool) & ~explained)
            if false_claims:
                raise WrongAnswer(
                    f"the engine claims convergence on {false_claims:,} of {len(found):,} shots "
                    "whose correction does not explain the syndrome"
                )
            iterations = answers.get("iterations", np.zeros(len(found))).astype(np.int32)
            legs = answers.get("legs", np.zeros(len(found))).astype(np.int32)
            self.iterations += int(iterations.sum())
            observables = flipped(self.model.observables, found)
            yield Decoded(shard.tag, observables, pack(found) if corrections else None, explained, iterations, legs)
            if stop is not None and stop():
                return

    def _checked(self, answer: Any, shots: int) -> dict[str, NDArray[Any]]:
        given = answer if isinstance(answer, Mapping) else {"corrections": answer}
        answers = {key: np.asarray(value) for key, value in given.items()}
        for key, value in answers.items():
            if key not in _ANSWERS:
                raise BadInput(f"the engine's answer has the key {key!r}; {suggest(str(key), _ANSWERS)}")
            shape = (shots, self.model.num_mechanisms) if key == "corrections" else (shots,)
            if value.shape != shape:
                raise WrongAnswer(f"the engine's {key} have the shape {value.shape}, where {shape} is needed")
        if "corrections" not in answers:
            raise BadInput('the engine\'s answer needs the key "corrections"')
        if ((answers["corrections"] != 0) & (answers["corrections"] != 1)).any():
            raise WrongAnswer("the engine's corrections hold values other than 0 and 1; give its hard decisions")
        self.reported = set(answers)
        return answers
