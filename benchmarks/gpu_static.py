"""What the GPU kernels' machine code shows without a GPU: registers, spills, and instructions for a unit of work.

A ceiling is an estimate: the rate at which the inner loops' instructions could be issued, with no wait for memory.
"""

import re
from typing import Any

import relay_launches
from figures import Options, Rows, main
from machine_code import TARGETS, MachineCode, compile_launch

SHOWN_TARGETS = ("sm_90", "gfx942")


def resources(target: str, kernel: str, code: MachineCode) -> dict[str, Any]:
    """The columns with which every section's rows begin."""
    return {"target": target, "kernel": kernel, "registers": code.registers, "spilled bytes": code.spill_bytes}


def relay(options: Options) -> Rows:
    """Relay-BP at its default launch settings: an edge update is one pass through each of the two inner loops."""
    edges_in_loop = {"update_variable_nodes": 1, "update_check_nodes": 8}
    rows = []
    for form in relay_launches.FORMS[: 1 if options.quick else None]:
        for name in SHOWN_TARGETS:
            target, instructions, cycles = TARGETS[name], 0.0, 0.0
            for launch in relay_launches.launches(form, target.warp_threads):
                code = compile_launch(launch.kernel, launch.arguments, launch.options, target)
                kernel = launch.kernel.__name__
                sampled = " of sampled shots" if kernel == "advance" and launch.arguments["SAMPLED"] else ""
                rows.append(resources(name, f"{kernel}{sampled}, {form}", code))
                if kernel in edges_in_loop:
                    (loop,) = code.inner_loops
                    nodes = launch.arguments["SHOTS"] * launch.arguments["NODES"] / code.threads
                    updates = edges_in_loop[kernel] * nodes
                    if kernel == "update_variable_nodes":  # the compiler may unroll this loop, of six loads an edge
                        updates *= sum(bool(re.match(r"LDG|\w+_load", each)) for each in loop) // 6
                    rows[-1]["instructions an edge"] = len(loop) / updates
                    rows[-1]["outside the loop, a node"] = (len(code.instructions) - len(loop)) / nodes
                    instructions += len(loop) / updates
                    cycles += target.cycles(loop) / updates
            ceiling = {"estimated ceiling, G edge updates/s": round(target.ceiling(cycles) / 1e9), "on": target.model}
            rows.append({"target": name, "kernel": f"both, {form}", "instructions an edge": instructions} | ceiling)
    return rows


def relay_settings(options: Options) -> Rows:
    """Relay-BP's kernels at every allowed launch setting: the most that any of them takes."""
    rows = []
    for form in relay_launches.FORMS[: 1 if options.quick else None]:
        for name in SHOWN_TARGETS:
            target = TARGETS[name]
            tried = list(relay_launches.every_launch(form, target.warp_threads))[: 2 if options.quick else None]
            codes = [compile_launch(each.kernel, each.arguments, each.options, target) for each in tried]
            most = {"registers": max(c.registers for c in codes), "spilled bytes": max(c.spill_bytes for c in codes)}
            rows.append({"target": name, "form": form, "kernels": len(codes)} | most)
    return rows


if __name__ == "__main__":
    main("gpu_static", cpu=[relay, relay_settings])
