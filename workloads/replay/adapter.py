"""The replay workload."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from runners.hardware import Hardware
from runners.rank import Rank
from search_spaces.parameters import Config
from workloads.contract import Description, Effort, Inputs, Knob, Metric, Sample, Workload, fingerprint
from workloads.errors import BadInput, Infeasible
from workloads.replay import KERNEL_VERSION
from workloads.replay.direction import usual_direction
from workloads.replay.problem import ProblemTable, read_recording
from workloads.support.user_input import parse_table


class ReplayWorkload(Workload):
    """Looks times up in a recorded table: CSV, a Kernel Tuner cache or T4 results."""

    kernel_version = KERNEL_VERSION

    def __init__(self, problem: Mapping[str, Any], folder: Path) -> None:
        super().__init__(problem, folder)
        table = parse_table(ProblemTable, problem, "[problem]")
        recording = read_recording(folder / Path(table.table).expanduser(), table.metrics, table.decimal)
        self._recording = recording
        self._device = table.device or recording.device
        names = sorted(recording.parameters)
        # Of the content alone: the same table in another format or order resumes the same study.
        rows = (([row.config[name] for name in names], sorted(row.metrics.items())) for row in recording.rows.values())
        self.fingerprint = fingerprint(names, "\n".join(sorted(map(repr, rows))).encode())

    def describe(self, hardware: Hardware) -> Description:
        recording = self._recording
        return Description(
            knobs={
                name: Knob(None, values, searched=True, help="a column of the table")
                for name, values in recording.parameters.items()
            },
            metrics={
                name: Metric("exact", recording.directions.get(name) or usual_direction(name), help="as recorded")
                for name in recording.metrics
            },
            objective=recording.metrics[0],
            points=[row.config for row in recording.rows.values()],
            ranks=1,  # whatever a column called devices says
            device=self._device,
        )

    def measure(self, rank: Rank, config: Config, inputs: Inputs, effort: Effort) -> Sample:
        if (row := self._recording.find(config)) is None:
            shown = ", ".join(f"{name} = {value!r}" for name, value in config.items())
            raise BadInput(f"the table has no row with {shown}; choose one that it has")
        if not row.metrics:
            reason = f": {row.failure}" if row.failure else ""
            raise Infeasible(f"it failed when it was recorded ({row.place}{reason})")
        return Sample(row.metrics)
