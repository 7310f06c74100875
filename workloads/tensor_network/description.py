"""The adapter's account of what can be tuned, and of what comes back."""

from dataclasses import replace

from runners.hardware import Hardware
from search_spaces.parameters import Choice, Config
from workloads.contract import Chart, Description, Guard, Metric
from workloads.support.metrics import common_metrics
from workloads.support.settings import devices_knob, idle
from workloads.tensor_network.problem import Problem
from workloads.tensor_network.settings import Settings

_STEP_COLUMNS = ("result_elements", "split", "collectives", "flops", "communicated_bytes")
_CHARTS = (
    Chart("bars", "Compute and communication", "phase", ("predicted", "measured"), source="phases", unit="seconds"),
    Chart("speedup", "Speed-up against devices", "devices", ("seconds",)),
    Chart("table", "The plan", "step", (*_STEP_COLUMNS, "compute_seconds", "communication_seconds"), source="plan"),
)
_METRICS = {
    "value_real": Metric("exact", help="the value; with open indices, the sum of the result's entries"),
    "value_imag": Metric("exact", help="its imaginary part"),
    "log10_magnitude": Metric("exact", help="of the value, or of the result's norm; it never overflows"),
    "relative_error": Metric("timing", pool="max", help="against double precision on the same slices", shown=True),
    "flops": Metric("exact", help="real operations over all devices: 2 to a multiply-add, 8 to a complex one"),
    "communicated_bytes": Metric("exact", help="of tensors, from one device to another"),
    "slices": Metric("exact", help="of the plan"),
    "timed_slices": Metric("exact", help="fewer than slices where a sample was timed"),
    "devices_per_slice": Metric("exact", help="the group size of the plan"),
    "predicted_seconds": Metric("exact", help="by the calibrated cost model"),
    "predicted_memory_bytes": Metric("exact", help="per device"),
    "communication_seconds": Metric("timing", help="spent packing and waiting, on the mean device"),
    "flops_per_second": Metric("timing", "higher", help="over all devices"),
    **common_metrics(
        "of a repeated call, without path search and planning", "what the contraction adds to the fullest device"
    ),
}


def describe(hardware: Hardware, problem: Problem) -> Description:
    """Returns what a study of `problem` can tune on `hardware`."""
    count, knobs = len(hardware.devices), Settings.knobs(hardware)
    groups = Choice([0, *(size for size in range(1, count + 1) if count % size == 0)], ordered=True)
    other_kind = "cpu_" if hardware.device.kind == "gpu" else "gpu_"
    knobs |= {name: idle(knob) for name, knob in knobs.items() if name.startswith(other_kind)}
    return Description(
        knobs=knobs | {"devices": devices_knob(hardware), "group_size": replace(knobs["group_size"], suggested=groups)},
        metrics=_METRICS,
        objective="seconds",
        constraints={"group_size == 0 or devices % group_size == 0": "choose a group_size that divides devices"},
        charts=_CHARTS,
        snippet=_snippet(problem),
        guard=Guard("relative_error", f"a value within tolerance = {problem.tolerance:g}", enough=problem.tolerance),
        equivalents=_equivalents,
    )


def _equivalents(config: Config) -> list[Config]:
    """Returns the configurations that are the same run. Groups of one are "slice", and one of all is "distribute"."""
    sizes = {"slice": 1, "distribute": config["devices"]}
    if config.get("plan") in sizes:
        return [{**config, "plan": "auto", "group_size": sizes[str(config["plan"])]}]
    rest = {name: value for name, value in config.items() if name != "group_size"}
    return [{**rest, "plan": plan} for plan, size in sizes.items() if size == config.get("group_size")]


def _snippet(problem: Problem) -> str:
    """Returns Python that builds the study's network and contracts it with the winner."""
    source = ", ".join(f"{key}={value!r}" for key, value in problem.network_keywords.items())
    options = "".join(f"{key}={value!r}, " for key, value in problem.contract_keywords.items())
    return (
        "import autotune\n\n"
        f"network = autotune.tensor_network.network({source})\n"
        "parameters = {best}\n"
        f"with autotune.tensor_network.compile(network, {options}**parameters) as contraction:\n"
        "    value = contraction()"
    )
