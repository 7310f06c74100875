"""What the GPU kernels' machine code shows without a GPU: registers, spills, and instructions for a unit of work.

A ceiling is an estimate: the rate at which the inner loops' instructions could be issued, with no wait for memory.
"""

from pathlib import Path
from typing import Any

import torch
from figures import Options, Rows, main
from machine_code import TARGETS, MachineCode, compile_launch

SHOWN_TARGETS = ("sm_90", "gfx942")


def resources(target: str, kernel: str, code: MachineCode) -> dict[str, Any]:
    """The columns with which every section's rows begin."""
    return {"target": target, "kernel": kernel, "registers": code.registers, "spilled bytes": code.spill_bytes}


def relay(options: Options) -> Rows:
    """Relay-BP at its default launch settings: an edge update is one pass through each of the two inner loops."""
    from workloads.relay.engines.gpu.batch import Batch
    from workloads.relay.problem import ProblemTable, load_problem
    from workloads.relay.settings import Settings

    model = load_problem(ProblemTable(code="bb72", noise=0.003, detectors="basis"), Path()).model
    edges_in_loop = {"update_variable_nodes": 1, "update_check_nodes": 8}
    rows = []
    for precision in ("int16",) if options.quick else ("int16", "float32"):
        settings = Settings(precision=precision, batch_size=1)
        batch = Batch(model, settings, torch.device("cpu"), record_words=8)
        for name in SHOWN_TARGETS:
            target, instructions, cycles = TARGETS[name], 0.0, 0.0
            for kernel, _, launch_options in batch.launches():
                code = compile_launch(kernel, batch.arguments, launch_options, target)
                rows.append(resources(name, f"{kernel.__name__}, {precision}", code))
                if kernel.__name__ in edges_in_loop:
                    (loop,) = code.inner_loops
                    tile = settings.gpu_block_shots * settings.gpu_block_nodes
                    updates = edges_in_loop[kernel.__name__] * tile / code.threads
                    rows[-1]["instructions an edge"] = len(loop) / updates
                    instructions += len(loop) / updates
                    cycles += target.cycles(loop) / updates
            ceiling = {"estimated ceiling, G edge updates/s": round(target.ceiling(cycles) / 1e9), "on": target.model}
            rows.append(
                {"target": name, "kernel": f"both, {precision}", "instructions an edge": instructions} | ceiling
            )
    return rows


if __name__ == "__main__":
    main("gpu_static", cpu=[relay])
