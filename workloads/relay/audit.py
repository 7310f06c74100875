"""The guard against an engine that is fast because it is wrong."""

import numpy as np
from numpy.typing import NDArray

from workloads.errors import WrongAnswer
from workloads.relay.bits import flipped, unpack
from workloads.relay.engine import Engine, Shard


def check_claims(claimed: NDArray[np.bool_], explained: NDArray[np.bool_]) -> None:
    if false := int(np.count_nonzero(claimed & ~explained)):
        raise WrongAnswer(
            f"the engine claims convergence on {false:,} of {len(claimed):,} shots "
            "whose correction does not explain the syndrome"
        )


def audit(engine: Engine, syndromes: NDArray[np.uint8]) -> None:
    """Checks an engine's answers against its own corrections, which a study otherwise never fetches."""
    model = engine.model
    (full,) = engine.decode([Shard(0, syndromes)], corrections=True)
    (brief,) = engine.decode([Shard(0, syndromes)])
    assert full.corrections is not None
    corrections = unpack(full.corrections, model.num_mechanisms)
    check_claims(brief.converged, (flipped(model.checks, corrections) == syndromes).all(axis=1))
    if not np.array_equal(flipped(model.observables, corrections), brief.observables):
        raise WrongAnswer("the engine predicts other observables than its corrections flip")
