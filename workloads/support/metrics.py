"""The metrics that every kernel reports, as `runners.meters.team_metrics` measures them."""

from workloads.contract import Metric


def common_metrics(seconds_help: str, memory_help: str) -> dict[str, Metric]:
    """Returns the metrics of time, memory and energy, given what a kernel's time and its peak memory cover."""
    return {
        "seconds": Metric("timing", help=seconds_help),
        "device_seconds": Metric("timing", help="seconds × devices"),
        "peak_memory_bytes": Metric("timing", pool="max", help=memory_help),
        "joules": Metric("timing", help="where the devices report it"),
    }
