"""Each kernel's searched parameters on a GPU, changed from the default one at a time.

The parameters are read from the workload, so one that is off by default until it has run on a GPU gets its run here.
Each configuration is measured and its answer checked as in a study, but no database or search is needed.
"""

import time
from pathlib import Path

import figures
from decoding import GENERATED
from sci_stand_ins import stand_in_file

from autotune.measuring.bench import Bench
from autotune.measuring.failure import Failure
from autotune.study.allocation import checked_launcher, take
from autotune.study.binding import bind_here
from autotune.study.definition import define
from search_spaces.parameters import Choice
from workloads.contract import Effort

SECONDS = 100  # no step of a range is begun after this; every switch is tried whatever the time
TOO_LARGE = ("infeasible", "out_of_memory")  # which is no fault of a kernel


def changes(study):
    """Returns the other values of each switch, and the values beside the default in each range.

    A switch is a choice that has no order, or whose default is off (0 or False).
    """
    switches, steps = [], []
    for name, default in study.default.items():
        parameter = study.space.parameters[name]
        values = list(parameter.values) if parameter.size > 1 else []
        if isinstance(parameter, Choice) and not (parameter.ordered and default):
            switches += [{name: value} for value in values if value != default]
        elif default in values:
            place = values.index(default)
            steps += [{name: value} for value in values[max(0, place - 1) : place + 2] if value != default]
    together = {name: value for change in switches for name, value in change.items()}
    if len(together) > 1:
        switches.append(together)
    return switches, steps


def one_at_a_time(options, workload, problem, **pinned):
    launcher = checked_launcher("local", options.device)
    pins = {f"parameters.{name}": value for name, value in (pinned | {"devices": 1}).items()}
    study = bind_here(define({"workload": workload, "problem": problem}, pins, workload, workload, Path()), launcher)
    (switches, steps), objective, faults = changes(study), study.description.objective, []
    deadline = time.monotonic() + SECONDS
    with launcher.team(take(launcher, 1)) as team:
        bench = Bench(study, team, 0, None)
        for change in [{}, *switches, *steps[: 1 if options.quick else None]]:
            row = {"change": ", ".join(f"{name} = {value}" for name, value in change.items()) or "the default"}
            config = study.runnable(study.default | change)
            if config is None:
                yield row | {"left out": "a constraint forbids it"}
            elif change in steps and time.monotonic() > deadline:
                yield row | {"left out": "no time was left"}
            else:
                try:
                    yield row | {objective: bench.sample(config, "check", 0, Effort()).metrics[objective]}
                except Failure as failure:
                    yield row | {"failed": f"{failure.cause}: {failure.error}"}
                    if not change or failure.cause not in TOO_LARGE:
                        faults.append(f"{row['change']}: {failure.error}\n{failure.output or ''}")
    if faults:
        raise SystemExit("\n".join(faults))


def relay(options):
    """The decoder's parameters, on the basis model of the generated gross circuit"""
    return one_at_a_time(options, "relay", GENERATED["gross (basis)"] | {"shots": 256 if options.quick else 2**16})


def tensor_network(options):
    """The contractor's parameters, on a generated Sycamore-like circuit"""
    rows, columns, cycles = (3, 4, 8) if options.quick else (5, 5, 12)
    problem = {"generator": "sycamore", "rows": rows, "columns": columns, "cycles": cycles, "path_seconds": 2}
    return one_at_a_time(options, "tensor_network", problem)


def sci(options):
    """Selected CI's parameters, on a round with generated integrals"""
    size = 128 if options.quick else 16_384
    problem = {"fcidump": str(stand_in_file("n2_16o_sqd")), "max_determinants": size, "scope": "round"}
    return one_at_a_time(options, "sci", problem, selector="network")


if __name__ == "__main__":
    figures.main("gpu_parameters", cpu=[], gpu=[relay, tensor_network, sci])
