"""A plan: everything that the executor does, and what it is predicted to cost."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from workloads.support.sizes import ceil_div
from workloads.tensor_network.engines.interface import Product
from workloads.tensor_network.paths.tree import Modes, Tree
from workloads.tensor_network.planning.distribution import SplitChoice
from workloads.tensor_network.planning.machine import Machine, flops_of
from workloads.tensor_network.settings import Settings

ONE = 0  # where the arena holds the number 1
_TABLE_STEPS = 24


@dataclass(frozen=True)
class Step:
    """One pairwise contraction in one slice. Counts are over a group's devices, and times are those of its slowest."""

    operands: tuple[int, int]
    result: int
    choice: SplitChoice
    chunk: Modes
    product: Product  # of one row and chunk
    once: bool  # the same in every slice, so it is made once and kept
    multiply_adds: int
    moved_elements: int
    compute_seconds: float
    communication_seconds: float


@dataclass(frozen=True, eq=False)
class Plan:
    """How a network will be contracted, and what that is predicted to cost. It prints as a table of its steps.

    Attributes:
        tree: The order of the contraction, and its sliced modes.
        settings: The parameters that it was made for.
        machine: The rates at which its times are predicted.
        is_complex: Whether the tensors are complex.
        group_size: The devices that share one slice. Such groups take the slices in turn.
        steps: The pairwise contractions of one slice, in their order.
        layouts: The order of each tensor's modes.
        offsets: Where each tensor lies in the arena, which has the same layout on every device.
        memory_bytes: The memory of a device, within which the steps' splits were chosen.
        arena_elements: The size of that arena.
        peak_memory_bytes: What a device needs, with its work space.
    """

    tree: Tree
    settings: Settings
    machine: Machine
    is_complex: bool
    group_size: int
    steps: Sequence[Step]
    layouts: Mapping[int, Modes]  # each tensor's modes, outermost first, which starts with its split
    offsets: Mapping[tuple[int, str], int]  # of (tensor, role): "", "gathered", "partial", "send0", "receive1", …
    memory_bytes: int
    arena_elements: int
    peak_memory_bytes: int

    @property
    def groups(self) -> int:
        """The number of groups, which work on different slices at once."""
        return self.settings.devices // self.group_size

    @property
    def rounds(self) -> int:
        """The number of slices that the busiest group takes."""
        return ceil_div(self.tree.slices, self.groups)

    def _total(self, name: str, steps: Sequence[Step]) -> Any:
        """Sums a field of `steps` over the job: times for the busiest group, and counts for all groups."""
        once, each = (1, self.rounds) if "seconds" in name else (min(self.groups, self.tree.slices), self.tree.slices)
        return sum(getattr(step, name) * (once if step.once else each) for step in steps)

    def _costs(self, steps: Sequence[Step]) -> dict[str, Any]:
        return {
            "flops": flops_of(self._total("multiply_adds", steps), self.is_complex),
            "communicated_bytes": self._total("moved_elements", steps) * self.settings.element_bytes(self.is_complex),
            "compute_seconds": self._total("compute_seconds", steps),
            "communication_seconds": self._total("communication_seconds", steps),
        }

    @property
    def multiply_adds(self) -> int:
        """The multiply-adds of all devices and slices, with the small steps that every device of a group repeats."""
        return self._total("multiply_adds", self.steps)

    @property
    def flops(self) -> int:
        """The real operations: 2 for a real multiply-add and 8 for a complex one."""
        return self._costs(self.steps)["flops"]

    @property
    def communicated_bytes(self) -> int:
        """The bytes of tensors that are sent from one device to another."""
        return self._costs(self.steps)["communicated_bytes"]

    @property
    def compute_seconds(self) -> float:
        """The predicted time of the products."""
        return self._total("compute_seconds", self.steps)

    @property
    def communication_seconds(self) -> float:
        """The predicted time of the communication that overlap does not hide."""
        return self._total("communication_seconds", self.steps)

    @property
    def seconds(self) -> float:
        """The predicted time of the whole contraction."""
        return self.compute_seconds + self.communication_seconds

    def rows(self) -> list[dict[str, Any]]:
        """Returns table rows for the costliest steps in their order, the others, and the total, over all slices."""
        by_time = sorted(self.steps, key=lambda step: -step.compute_seconds - step.communication_seconds)
        shown = {step.result for step in by_time[:_TABLE_STEPS]}
        blank = {"result_elements": "", "split": "", "collectives": ""}
        rows = [
            {
                "step": str(number),
                "result_elements": self.tree.elements[step.result],
                "split": " ".join(map(str, step.choice.split)),
                "collectives": ", ".join(filter(None, (*step.choice.fetches, step.choice.finish))),
                **self._costs([step]),
            }
            for number, step in enumerate(self.steps, 1)
            if step.result in shown
        ]
        if others := by_time[_TABLE_STEPS:]:
            rows.append({"step": f"{len(others)} others", **blank, **self._costs(others)})
        return [*rows, {"step": "total", **blank, **self._costs(self.steps)}]

    def summary(self) -> dict[str, Any]:
        """Returns the plan's devices, slices and predicted totals, by name."""
        return {
            "devices": self.settings.devices,
            "group_size": self.group_size,
            "slices": self.tree.slices,
            "predicted_seconds": self.seconds,
            "flops": self.flops,
            "communicated_bytes": self.communicated_bytes,
            "peak_memory_bytes": self.peak_memory_bytes,
        }

    def __str__(self) -> str:
        rows = self.rows()
        cells = [list(rows[0]), *([v if isinstance(v, str) else f"{v:.3g}" for v in row.values()] for row in rows)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        groups = f"{self.groups:,} group(s) of {self.group_size:,} × {self.machine.name}"
        return "\n".join(
            [
                f"{self.tree.slices:,} slice(s) on {groups}",
                *("  ".join(map(str.rjust, line, widths)) for line in cells),
                f"predicted: {self.seconds:.3g} s, and a peak of {self.peak_memory_bytes:,} bytes on each device",
            ]
        )

    def save(self, path: str | PathLike[str]) -> None:
        """Writes the plan to `path` as JSON, for `load_plan`. A step's figures are those of one slice.

        Raises OSError if the file cannot be written.
        """
        steps = [
            {**vars(step), "choice": vars(step.choice), "product": vars(step.product)}
            | {"layout": self.layouts[step.result]}
            for step in self.steps
        ]
        parts: dict[str, Any] = {"settings": self.settings, "machine": self.machine, "tree": self.tree}
        content = self.summary() | {name: dataclasses.asdict(part) for name, part in parts.items()}
        content |= {"is_complex": self.is_complex, "memory_bytes": self.memory_bytes, "steps": steps}
        Path(path).write_text(json.dumps(content))
