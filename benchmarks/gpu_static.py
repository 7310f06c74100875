"""What the GPU kernels' machine code shows without a GPU: registers, spills, and instructions for a unit of work.

A ceiling is an estimate: the rate at which the inner loops' instructions could be issued, with no wait for memory.
"""

import itertools
import re
from collections.abc import Sequence
from typing import Any

import contraction_ceiling as contraction
import numpy as np
import relay_launches
import sci_launches
from figures import Options, Rows, main
from machine_code import TARGETS, MachineCode, compile_launch

from autotune import tensor_network as tn
from workloads.sci.settings import TILES
from workloads.tensor_network.engines.interface import ProductCall

SHOWN_TARGETS = ("sm_90", "gfx942")
DTYPES = ("complex64", "complex128", "float32", "float64")
LAUNCH_SECONDS = 2e-6  # assumed, between two kernels of a graph


def resources(target: str, kernel: str, code: MachineCode) -> dict[str, Any]:
    """The columns with which every section's rows begin."""
    return {"target": target, "kernel": kernel, "registers": code.registers, "spilled bytes": code.spill_bytes}


def most_resources(codes: Sequence[MachineCode]) -> dict[str, Any]:
    return {"registers": max(c.registers for c in codes), "spilled bytes": max(c.spill_bytes for c in codes)}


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
            rows.append({"target": name, "form": form, "kernels": len(codes)} | most_resources(codes))
    return rows


def tensor_network(options: Options) -> Rows:
    """The contractor at its default settings, on single steps of m × n × k complex numbers."""
    steps = {
        "2²² × 8 × 8": contraction.step((2,) * 22, (2,) * 3, (2,) * 3),
        "2²¹ × 16 × 16": contraction.step((2,) * 21, (2,) * 4, (2,) * 4),
        "2¹³ × 2¹¹ × 2¹¹": contraction.step((2,) * 13, (2,) * 11, (2,) * 11),
        "3⁸ × 5⁵ × 7⁴": contraction.step((3,) * 8, (5,) * 5, (7,) * 4),
        "2²⁴ × 1 × 2": contraction.step((2,) * 24, (), (2,)),
    }
    rows = []
    for name, dtype in itertools.product(SHOWN_TARGETS, DTYPES[: 1 if options.quick else 2]):
        engine = contraction.engine_for(dtype)
        for label, product in list(steps.items())[: 1 if options.quick else None]:
            call = ProductCall(product, (0, 1, 2), np.zeros((1, 4), np.int64))
            (launch,) = engine.launches.of(call)
            bound = contraction.step_bound(engine, call, np.dtype(dtype).itemsize, name)
            (code,), teraflops = bound.kernels, 8 * product.multiply_adds / 1e12
            loop = [code.instructions[at] for at in contraction.main_loop(code)]
            rows.append(
                resources(name, f"{launch.kernel.__name__}, {dtype}", code)
                | {"step": label, "instructions a multiply-add": len(loop) / contraction.multiply_adds(loop)}
                | {"estimated TFLOP/s: by instructions": teraflops / bound.issue_seconds}
                | {"by bandwidth": teraflops / bound.memory_seconds}
            )
    return rows


def sycamore(options: Options) -> Rows:
    """The contractor's estimated ceiling on one amplitude of Sycamore m10, summed over the steps of its own plan."""
    if options.quick:
        network = tn.network(generator="sycamore", rows=3, columns=3, cycles=4)
    else:
        network = tn.network(options.data / "tn" / "qsim" / "circuit_n53_m10_s0_e0_pABCDCDAB.qsim")
    rows = []
    for name, precision in itertools.product(SHOWN_TARGETS, ("single", "double")[: 1 if options.quick else None]):
        plan = tn.plan(network, machine=tn.H100, device_memory="72GB", precision=precision)
        bounds = contraction.plan_bounds(plan, name)
        codes, seconds = [code for bound in bounds for code in bound.kernels], sum(bound.seconds for bound in bounds)
        rows.append(
            {"target": name, "precision": precision, "GFLOP": plan.flops / 1e9, "launches": len(codes)}
            | most_resources(codes)
            | {"estimated ceiling, TFLOP/s": plan.flops / seconds / 1e12}
            | {"with 2 µs a launch": plan.flops / (seconds + LAUNCH_SECONDS * len(codes)) / 1e12}
            | {"by bandwidth alone": plan.flops / sum(bound.memory_seconds for bound in bounds) / 1e12}
        )
    return rows


def tensor_network_settings(options: Options) -> Rows:
    """The contractor's kernels at every searched tile, on each kind of step: the most that any of them takes."""
    rows = []
    for name, dtype in itertools.product(SHOWN_TARGETS, DTYPES[: 1 if options.quick else None]):
        made = (launch for awkward in (True, False) for launch in contraction.searched_launches(dtype, awkward))
        distinct = {
            contraction.variant(launch): launch for launch in itertools.islice(made, 1 if options.quick else None)
        }
        codes = [contraction.compiled(launch, name) for launch in distinct.values()]
        rows.append({"target": name, "numbers": dtype, "kernels": len(codes)} | most_resources(codes))
    return rows


def sci(options: Options) -> Rows:
    """Selected CI at its default tile, on determinants of two words."""
    rows = []
    for name, launch in itertools.product(
        SHOWN_TARGETS, sci_launches.launches(42, TILES["gpu"])[: 2 if options.quick else None]
    ):
        code = compile_launch(*launch, TARGETS[name])
        rows.append(resources(name, sci_launches.label(launch), code))
        if work := sci_launches.inner_work(launch, code):
            unit, loop, units = work
            ceiling = TARGETS[name].ceiling(TARGETS[name].cycles(loop) / units)
            rows[-1] |= {
                "unit": unit,
                "instructions a unit": len(loop) / units,
                "estimated ceiling, G/s": round(ceiling / 1e9),
            }
    return rows


def sci_settings(options: Options) -> Rows:
    """Selected CI's kernels at every searched tile, for one, two and four words: the most that any of them takes."""
    cases = list(itertools.product((4, 42, 100), (32, 64, 128, 256, 512)))[: 1 if options.quick else None]
    made = {sci_launches.variant(launch): launch for case in cases for launch in sci_launches.launches(*case)}
    rows = []
    for name in SHOWN_TARGETS:
        codes = [
            compile_launch(*launch, TARGETS[name]) for launch in list(made.values())[: 2 if options.quick else None]
        ]
        rows.append({"target": name, "kernels": len(codes)} | most_resources(codes))
    return rows


if __name__ == "__main__":
    main(
        "gpu_static", cpu=[relay, relay_settings, tensor_network, sycamore, tensor_network_settings, sci, sci_settings]
    )
