"""Cutting a run of shots into shards, which the ranks of a team take as they come free."""

import itertools
from collections.abc import Iterator

from runners.rank import Rank
from workloads.relay.engines.choice import EngineChoice

_SMALLEST = 16
_GPU_SMALLEST, _GPU_LARGEST = 64, 4096


def shard_shots(choice: EngineChoice, on_gpu: bool) -> int:
    """Returns the shots of a shard: a whole batch, except for our GPU engine.

    That fills its batch from several shards, so that sampling one overlaps with decoding the others.
    """
    batch = choice.settings.batch_size
    if on_gpu and choice.is_ours:
        return min(batch, max(_GPU_SMALLEST, batch // 4), _GPU_LARGEST)
    return batch


def claim_shards(rank: Rank, shots: int, size: int, shrink: bool = True) -> Iterator[slice]:
    """Yields this rank's part of `shots`, in shards of `size` and what is left over.

    With `shrink`, a team's last shards get smaller (guided self-scheduling), so that its ranks finish together. An
    outside engine goes without, since it may tune itself anew for each size.
    """
    shrink = shrink and rank.size > 1
    whole = max(0, shots // size - (2 * rank.size if shrink else 0))
    bounds = [whole * size]
    while left := shots - bounds[-1]:
        share = left // (2 * rank.size) if shrink else left
        bounds.append(bounds[-1] + min(size, left, max(_SMALLEST, share)))
    for index in itertools.count() if rank.size == 1 else iter(rank.claim, None):
        if index < whole:
            yield slice(index * size, (index + 1) * size)
        elif index - whole + 1 < len(bounds):
            yield slice(bounds[index - whole], bounds[index - whole + 1])
        else:
            return
