"""Every GPU test and benchmark, most telling first. A call ends within ten minutes, and the next one carries on.

It needs no network and no reference data. docs/benchmarks/gpu-check.md lists the steps and the packages.
"""

import argparse
import hashlib
import importlib.util
import json
import os
import re
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING

# This package is imported only in functions, after the check that it can be.
if TYPE_CHECKING:
    from runners.programs.run import ProgramResult

ROOT = Path(__file__).resolve().parents[1]
WHEELS = Path(__file__).with_name("gpu_check_wheels.txt")
LARGE_PACKAGES = {"numpy": (2, 0), "scipy": (1, 13), "numba": (0, 61), "torch": (2, 10)}  # with their oldest versions
CALL_SECONDS = 570
STEP_SECONDS = 540  # only a hang should reach this, even where every kernel has to be compiled
LEAST_SECONDS = 60  # no step is begun with less than this left
DATA = "AUTOTUNE_REFERENCE_DATA"
TWO_DEVICES = "a second device"
START_TRITON = """
from runners.rank import single_rank
from runners.worker.caches import use_local_compile_caches
from workloads.errors import require_gpu_libraries

use_local_compile_caches()
single_rank("gpu")
require_gpu_libraries()
import triton

triton.runtime.driver.active.get_current_target()  # which builds Triton's own C module
"""


@dataclass(frozen=True)
class Step:
    """One process, so that a fault of the GPU costs no other step."""

    name: str
    words: tuple[str, ...]  # after the name of Python
    needs: tuple[str, ...] = ()  # modules, DATA or TWO_DEVICES, without which it is skipped
    limit_seconds: float = STEP_SECONDS


@dataclass(frozen=True)
class Result:
    """How a step ended, and the digest of the code that it ran."""

    outcome: str
    seconds: float
    code: str


def all_steps(out: Path, rehearse: bool) -> list[Step]:
    """The steps in their order. A rehearsal runs the benchmarks on the CPU, and only collects the tests."""

    def section(script: str, name: str, *needs: str, limit_seconds: float = STEP_SECONDS) -> Step:
        where = ("--rehearse",) if rehearse else ("--device", "gpu")
        words = f"benchmarks/{script}.py", name, *where, "--out", str(out)
        return Step(f"{script}.{name}", words, needs, limit_seconds)

    # Only these files are collected: the others import a browser driver and more that a GPU node may lack.
    files = [file.relative_to(ROOT) for file in sorted(ROOT.glob("tests/**/test_*.py")) if has_gpu_tests(file)]
    # The step's limit stands in for that of each test. A line for each tells what passed before a hang.
    pytest = ("-m", "pytest", "-m", "gpu", "-rs", "--tb=short", "--timeout=0", "-p", "no:cacheprovider")
    pytest += ("--collect-only", "-q") if rehearse else ("-v",)

    def tests(folder: str) -> list[Step]:
        """Takes the files of a folder that no earlier call has taken."""
        taken = [file for file in files if file.is_relative_to(folder)]
        files[:] = [file for file in files if file not in taken]
        return [Step(str(file), (*pytest, str(file))) for file in taken]

    return [
        section("relay", "correctness", limit_seconds=240),
        section("relay", "batch_curve", limit_seconds=240),
        section("relay", "basis_curve", limit_seconds=240),
        section("gpu_parameters", "relay"),
        *tests("tests/workloads/relay"),
        section("tensor_network", "gpu_rate"),
        *tests("tests/workloads/tensor_network"),
        section("tensor_network", "gpu_speed"),
        *tests("tests/workloads/sci"),
        section("sci_network", "stages"),
        *tests("tests"),
        section("gpu_parameters", "tensor_network"),
        section("gpu_parameters", "sci"),
        section("relay", "batch_study", "sqlalchemy", "optuna", "colorlog", "tqdm"),
        section("relay", "two_devices", TWO_DEVICES),
        section("relay", "memory"),
        section("sci", "generation"),
        section("sci", "overlap"),
        section("sci", "memory"),
        section("memory_strength", "paper"),
        section("tensor_network", "gpu_values", DATA, "qiskit", "openqasm"),
        section("scaling", "sinter_rate", "sinter"),
    ]


def has_gpu_tests(file: Path) -> bool:
    return re.search(r"pytest\.mark\.gpu\b", file.read_text()) is not None


def version_of(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def require_packages() -> None:
    """Names everything that is missing at once, since a node's time is too dear to find them one by one."""
    faults = []
    for package, oldest in LARGE_PACKAGES.items():
        version = version_of(package)
        if version is None or tuple(map(int, re.findall(r"\d+", version)[:2])) < oldest:
            faults.append(
                f"{package} {oldest[0]}.{oldest[1]} or later is needed, and this Python has {version or 'none'}"
            )
    if importlib.util.find_spec("triton") is None:  # whose distribution has other names on ROCm
        faults.append("Triton is needed; it comes with a CUDA or ROCm build of torch")
    if missing := [name for name in re.findall(r"^([\w-]+)==", WHEELS.read_text(), re.M) if not version_of(name)]:
        faults.append(f"{', '.join(missing)} must be installed: {sys.executable} -m pip install --no-deps -r {WHEELS}")
    if faults:
        sys.exit("\n".join([*(f"error: {fault}" for fault in faults), "See docs/benchmarks/gpu-check.md."]))


def lacking(step: Step, devices: int) -> list[str]:
    at_hand = {DATA: bool(os.environ.get(DATA)), TWO_DEVICES: devices > 1}
    return [need for need in step.needs if not (at_hand[need] if need in at_hand else importlib.util.find_spec(need))]


def code_digest() -> str:
    digest = hashlib.sha256()
    for folder in ("autotune", "benchmarks", "runners", "search_spaces", "tests", "workloads"):
        for file in sorted((ROOT / folder).rglob("*.py")):
            digest.update(file.read_bytes())
    return digest.hexdigest()[:16]


class Progress:
    """The results so far, in a file. Those of another GPU, driver or compiler are not taken up."""

    def __init__(self, file: Path, platform: Mapping[str, object], code: str) -> None:
        self.file, self.platform, self.code = file, platform, code
        self.results: dict[str, Result] = {}
        try:
            stored = json.loads(file.read_text())
            if stored["platform"] == platform:
                self.results = {name: Result(**fields) for name, fields in stored["steps"].items()}
        except FileNotFoundError:
            pass
        except (ValueError, KeyError, TypeError, AttributeError):
            print(f"{file} cannot be read, so the check starts again", file=sys.stderr)

    def keep(self, step: Step, outcome: str, seconds: float) -> None:
        self.results[step.name] = Result(outcome, round(seconds, 1), self.code)
        steps = {name: asdict(result) for name, result in self.results.items()}
        partial = self.file.with_suffix(".partial")
        partial.write_text(json.dumps({"platform": self.platform, "steps": steps}, indent=1))
        partial.replace(self.file)

    def state(self, step: Step) -> str:
        result = self.results.get(step.name)
        if result is None:
            return "not run yet"
        return result.outcome if result.code == self.code else f"{result.outcome} before the code changed"

    def due(self, steps: Sequence[Step]) -> list[Step]:
        """Those that have not passed on this code. What has never run comes first, and what would fail again last."""

        def turn(step: Step) -> int:
            result = self.results.get(step.name)
            if result is None:
                return 0
            if result.code == self.code:
                return 3
            return 2 if result.outcome == "passed" else 1

        return sorted((step for step in steps if self.state(step) != "passed"), key=turn)


def run_python(words: Sequence[str], seconds: float) -> "ProgramResult":
    from runners.programs.run import run_program

    # It runs in ROOT, where a relative path would mean another folder.
    paths = [ROOT, *(os.path.abspath(path) for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path)]
    environment = {"PYTHONUNBUFFERED": "1", "PYTHONPATH": os.pathsep.join(map(str, paths))}
    return run_program([sys.executable, *words], environment, ROOT, timeout=seconds)


def require_toolchain() -> None:
    """Stops at what would make every step fail alike."""
    if run_python(("-c", START_TRITON), 120).status:
        sys.exit(
            "error: torch and Triton cannot start on this GPU. They need a CUDA or ROCm build of torch that suits the "
            "driver, a C compiler, and Python's headers"
        )


def run_steps(steps: Sequence[Step], progress: Progress, seconds: float) -> None:
    """A failure stops no other step. One that the end of the call interrupts has not failed, and stays due."""
    from runners.programs.run import describe_exit

    deadline = time.monotonic() + seconds
    for number, step in enumerate(steps):
        left = deadline - time.monotonic()
        if number and left < LEAST_SECONDS:
            return
        print(f"\n# {step.name}", flush=True)
        ran = run_python(step.words, min(left, step.limit_seconds))
        interrupted = ran.timed_out and number > 0 and left < step.limit_seconds
        if ran.timed_out:
            outcome = "left for the next call" if interrupted else "failed: it ran out of time"
        else:
            outcome = f"failed: it {describe_exit(ran.status)}" if ran.status else "passed"
        heading = f"# {step.name}, after {ran.seconds:.0f} s: {outcome}"
        print(heading, flush=True)
        with progress.file.with_suffix(".log").open("a") as log:
            log.write(f"{heading} ({time.ctime()}, {progress.platform['device']})\n{ran.stderr}{ran.stdout}\n")
        if not interrupted:
            progress.keep(step, outcome, ran.seconds)


def platform_of(device: str) -> dict[str, object]:
    """What a result speaks for, apart from the code."""
    from runners.errors import LaunchError
    from runners.hardware.devices import local_hardware

    try:
        hardware = local_hardware(device)
    except LaunchError as error:
        sys.exit(f"error: {error}\nWithout a GPU, the steps can be rehearsed: make gpu-check STEPS=--rehearse")
    described = {"device": hardware.device.model, "devices": len(hardware.devices), "driver": hardware.device.driver}
    return described | {name: version_of(name) for name in ("torch", "triton")} | {DATA: bool(os.environ.get(DATA))}


def print_summary(steps: Sequence[Step], skipped: Mapping[str, list[str]], progress: Progress, rehearse: bool) -> None:
    verb, width = "Rehearsed" if rehearse else "Run", max(len(step.name) for step in steps)
    print(f"\n{verb} on {progress.platform['device']}, with the output in {progress.file.with_suffix('.log')}")
    for step in steps:
        needs = skipped.get(step.name)
        state = f"skipped: it needs {', '.join(needs)}" if needs else progress.state(step)
        print(f"  {step.name:<{width}}  {state}", flush=True)


def main() -> None:
    started = time.monotonic()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", nargs="*", help="run the steps whose names begin so, even if they have passed")
    parser.add_argument("--list", action="store_true", help="print the steps' names")
    parser.add_argument("--rehearse", action="store_true", help="run the steps on the CPU, at small sizes")
    parser.add_argument("--out", type=Path, default=Path("figures"), help="the folder of the results")
    arguments = parser.parse_args()
    steps = all_steps(arguments.out.resolve(), arguments.rehearse)
    if unknown := [start for start in arguments.steps if not any(step.name.startswith(start) for step in steps)]:
        parser.error(f"no step's name begins with {', '.join(unknown)}; --list prints them")
    steps = [step for step in steps if step.name.startswith(tuple(arguments.steps) or "")]
    if arguments.list:
        print("\n".join(step.name for step in steps))
        return
    if folder := os.environ.get(DATA):
        if not os.path.isdir(folder):
            sys.exit(f"error: {DATA} names {folder}, which is no folder on this machine; correct it or unset it")
        os.environ[DATA] = os.path.abspath(folder)
    require_packages()
    sys.path.insert(0, str(ROOT))
    platform = platform_of("cpu" if arguments.rehearse else "gpu")
    if not arguments.rehearse:
        require_toolchain()
    arguments.out.mkdir(parents=True, exist_ok=True)
    file = arguments.out / ("gpu-check-rehearsal.json" if arguments.rehearse else "gpu-check.json")
    progress = Progress(file, platform, code_digest())
    skipped = {step.name: needs for step in steps if (needs := lacking(step, platform["devices"]))}
    possible = [step for step in steps if step.name not in skipped]
    if arguments.steps:  # an earlier pass must not stand for a step that this call does not reach
        for step in possible:
            progress.results.pop(step.name, None)
    run_steps(progress.due(possible), progress, CALL_SECONDS - (time.monotonic() - started))
    print_summary(steps, skipped, progress, arguments.rehearse)
    if due := progress.due(possible):
        sys.exit(f"{len(due)} of {len(possible)} steps have yet to pass. `make gpu-check` carries on with them.")
    if not possible:
        sys.exit("No step could run.")


if __name__ == "__main__":
    main()
