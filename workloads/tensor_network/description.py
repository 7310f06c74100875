"""The adapter's account of what can be tuned, and of what comes back."""

from runners.hardware import Hardware
from search_spaces.parameters import Choice, Integer, Parameter, PowerOfTwo
from workloads.contract import Chart, Description, Guard, Knob, Metric
from workloads.tensor_network.problem import Problem
from workloads.tensor_network.settings import ALLOWED, Settings

_STEP_COLUMNS = ("result_elements", "split", "collectives", "flops", "communicated_bytes")
_CHARTS = (
    Chart("bars", "Compute and communication", "phase", ("predicted", "measured"), source="phases", unit="seconds"),
    Chart("speedup", "Speed-up against devices", "devices", ("seconds",)),
    Chart("table", "The plan", "step", (*_STEP_COLUMNS, "compute_seconds", "communication_seconds"), source="plan"),
)
_ANSWER_PARAMETERS = ("precision", "gpu_dot")
_METRICS = {
    "value_real": Metric("exact", help="the value; with open indices, the sum of the result's entries"),
    "value_imag": Metric("exact", help="its imaginary part"),
    "log10_magnitude": Metric("exact", help="of the value, or of the result's norm; it never overflows"),
    "relative_error": Metric("timing", pool="max", help="against double precision on the same slices"),
    "flops": Metric("exact", help="real operations over all devices: 2 to a multiply-add, 8 to a complex one"),
    "communicated_bytes": Metric("exact", help="of tensors, from one device to another"),
    "slices": Metric("exact", help="of the plan"),
    "timed_slices": Metric("exact", help="fewer than slices where a sample was timed"),
    "devices_per_slice": Metric("exact", help="the group size of the plan"),
    "predicted_seconds": Metric("exact", help="by the calibrated cost model"),
    "predicted_memory_bytes": Metric("exact", help="per device"),
    "seconds": Metric("timing", help="of the whole contraction, without path search and planning"),
    "device_seconds": Metric("timing", help="seconds × devices"),
    "communication_seconds": Metric("timing", help="spent packing and waiting, on the mean device"),
    "flops_per_second": Metric("timing", "higher", help="over all devices"),
    "peak_memory_bytes": Metric("timing", pool="max", help="what the contraction adds to the fullest device"),
    "joules": Metric("timing", help="where the devices report it"),
}


def describe(hardware: Hardware, problem: Problem) -> Description:
    """What a study of `problem` can tune on `hardware`."""
    count, on_gpu = len(hardware.devices), hardware.device.kind == "gpu"
    shared = "devices > 1 and plan != 'slice'"
    groups = Choice([0, *(size for size in range(1, count + 1) if count % size == 0)], ordered=True)
    knobs = {
        "devices": _knob("devices", "GPUs, or CPU cores", Integer(1, count)),
        "plan": _knob("plan", "slice, distribute (and slice what still does not fit), or let the planner mix them"),
        "group_size": _knob(
            "group_size", "devices to a slice; 0: the planner's choice", groups, "devices > 1 and plan == 'auto'"
        ),
        "distribute_from_bytes": _knob(
            "distribute_from_bytes", "smaller tensors stay whole on each device", PowerOfTwo(2**16, 2**28), shared
        ),
        "overlap_chunks": _knob("overlap_chunks", "pieces in which an exchange arrives", PowerOfTwo(1, 32), shared),
        "precision": _knob("precision", "a trial that strays from double by more than tolerance fails", searched=False),
        "layout": _knob("layout", "order a result's modes by when they are contracted, or as in its operands"),
    }
    tiles = {
        "cpu_tile_bytes": _knob("cpu_tile_bytes", "of a gathered tile", PowerOfTwo(2**13, 2**20), searched=not on_gpu),
        "gpu_tile_m": _knob("gpu_tile_m", "rows of a program's tile", searched=on_gpu),
        "gpu_tile_n": _knob("gpu_tile_n", "its columns, in real numbers", searched=on_gpu),
        "gpu_tile_k": _knob("gpu_tile_k", "the real numbers that it sums over at a time", searched=on_gpu),
        "gpu_warps": _knob("gpu_warps", "warps that run one program", searched=on_gpu),
        "gpu_dot": _knob("gpu_dot", "tf32x3 uses NVIDIA's tensor cores", when="precision == 'single'", searched=False),
    }
    return Description(
        knobs=knobs | tiles,
        metrics=_METRICS,
        objective="seconds",
        constraints={"group_size == 0 or devices % group_size == 0": "choose a group_size that divides devices"},
        charts=_CHARTS,
        snippet=_snippet(problem),
        guard=Guard("relative_error", f"a value within tolerance = {problem.tolerance:g}", enough=problem.tolerance),
    )


def _snippet(problem: Problem) -> str:
    """Python that builds the study's network and contracts it with the winner."""
    source = ", ".join(f"{key}={value!r}" for key, value in problem.network_keywords.items())
    options = "".join(f"{key}={value!r}, " for key, value in problem.contract_keywords.items())
    return (
        "import autotune\n\n"
        f"network = autotune.tensor_network.network({source})\n"
        f"value = autotune.tensor_network.contract(network, {options}**{{best}})"
    )


def _knob(
    name: str, text: str, suggested: Parameter | None = None, when: str | None = None, searched: bool = True
) -> Knob:
    default, allowed = getattr(Settings, name), ALLOWED[name]
    suggested = allowed if suggested is None else suggested
    return Knob(default, suggested, allowed, searched, when, help=text, changes_answer=name in _ANSWER_PARAMETERS)
