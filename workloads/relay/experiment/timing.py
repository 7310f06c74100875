"""How many shots a timing decodes, and the speeds that follow from it. No batch size may win by its shots alone."""

from collections.abc import Mapping

from workloads.relay.engines.choice import EngineChoice
from workloads.relay.experiment.memory_experiment import RankCounts
from workloads.support.sizes import ceil_div

FILLS = 4  # fewer batches than this on a device give too low a throughput
_CORE_SHOTS = 1024  # are enough for each core of a team


def timing_shots(stated: int, choice: EngineChoice, devices: int) -> int:
    """Returns the shots of a timing, except on our GPU engine, whose rate steady_rate.py measures.

    Our CPU engine waits for its slowest shots once in a run, so every batch size gets the same shots. An outside engine
    waits in every call, so it gets whole batches.
    """
    if choice.is_ours:
        return max(stated, devices * min(stated, _CORE_SHOTS))
    team_batch = devices * choice.settings.batch_size
    return team_batch * max(FILLS, ceil_div(stated, team_batch))


def speed_metrics(team: list[RankCounts], timings: Mapping[str, float], edges: int | None) -> dict[str, float]:
    """Returns the metrics of speed.

    Seconds and joules are the counted shots' share, so that they compare among timings.

    Args:
        team: Every rank's counts of a whole run.
        timings: What the team's meters read.
        edges: The model's, or None where the engine does not tell its iterations.
    """
    shots, iterations = sum(each.shots for each in team), sum(each.iterations for each in team)
    metrics = dict(timings)
    if steady := [each.steady for each in team if each.steady is not None]:
        # Every batch size is credited with the iterations of the same shots, so the luck of its extra ones cancels.
        counted = sum(each.answered_iterations for each in team)
        share, seconds = counted / iterations, counted / sum(each.iterations_per_second for each in steady)
        decode_rate = sum(each.iterations_per_decode_second for each in steady)
        decode_seconds = counted / decode_rate
        metrics["saturating_shots"] = round(sum(each.saturating_iterations() for each in steady) * shots / counted)
    else:
        share = shots / (shots + sum(each.extra_shots for each in team))
        busiest = max(each.decode_seconds for each in team)
        seconds, decode_seconds, decode_rate = share * timings["seconds"], share * busiest, iterations / busiest
    metrics |= {"seconds": seconds, "device_seconds": seconds * len(team)}
    metrics |= {"shots_per_second": shots / seconds, "decode_shots_per_second": shots / decode_seconds}
    if "joules" in metrics:
        metrics["joules"] *= share
    if edges is not None:
        metrics["edge_updates_per_second"] = edges * decode_rate
    return metrics
