"""The cost model: how long a device takes to multiply, and a group of them to communicate."""

from dataclasses import dataclass


def flops_of(multiply_adds: int, is_complex: bool) -> int:
    """Returns the real operations in so many multiply-adds: 2 in a real one, and 8 in a complex one."""
    return multiply_adds * (8 if is_complex else 2)


@dataclass(frozen=True)
class Machine:
    """The rates of the cost model. They are per device, and those of links are in one direction.

    Attributes:
        name: How a printed plan calls the device.
        kind: "cpu" or "gpu".
        single_flops_per_second: The rate of a large GEMM in single precision.
        double_flops_per_second: The same in double precision.
        memory_bytes_per_second: The bandwidth of the device's memory.
        step_seconds: The time to start one kernel.
        link_bytes_per_second: The bandwidth between devices inside a node.
        network_bytes_per_second: The bandwidth between nodes.
        latency_seconds: The time of an empty collective.
        devices_per_node: How many devices the inner links join.
    """

    name: str
    kind: str
    single_flops_per_second: float
    double_flops_per_second: float
    memory_bytes_per_second: float
    step_seconds: float
    link_bytes_per_second: float
    network_bytes_per_second: float
    latency_seconds: float
    devices_per_node: int

    def compute_seconds(self, precision: str, flops: float, touched_bytes: float, launches: int = 1) -> float:
        """Returns a step's time: its `launches`, its `flops` in `precision`, and its `touched_bytes`, in turn."""
        rate = self.single_flops_per_second if precision == "single" else self.double_flops_per_second
        return launches * self.step_seconds + flops / rate + touched_bytes / self.memory_bytes_per_second

    def transfer_seconds(self, group_size: int, sent_bytes: float, collectives: int = 1) -> float:
        """Returns the α-β model's time for `collectives` in which each of `group_size` devices sends `sent_bytes`."""
        far = max(group_size - self.devices_per_node, 0) / max(group_size - 1, 1)
        slowest = max((1 - far) / self.link_bytes_per_second, far / self.network_bytes_per_second)
        return collectives * self.latency_seconds + sent_bytes * slowest

    def hidden_seconds(self, compute: float, transfer: float, pieces: int) -> float:
        """Returns what overlapping `compute` and `transfer` in `pieces` saves: 0 on a core, which does both."""
        return min(compute, transfer) * (1 - 1 / pieces) if self.kind == "gpu" else 0.0


# Assumed: under three quarters of what our GEMM's machine code allows (benchmarks/gpu_static.py), 80% of HBM3's
# 3.35 TB/s, NVLink's 450 GB/s, and 400 Gb/s of InfiniBand each.
H100 = Machine("NVIDIA H100 80GB (assumed rates)", "gpu", 30e12, 20e12, 2.68e12, 20e-6, 450e9, 50e9, 30e-6, 8)
