"""Every GPU test and benchmark, in ten minutes and with no network. Each step's output is kept with the figures."""

import argparse
import os
import sys
import time
from pathlib import Path

from runners.errors import LaunchError
from runners.hardware.devices import device_model
from runners.programs.run import run_program

ROOT = Path(__file__).resolve().parents[1]
LIMIT_SECONDS = 570
# Each step's share of the time. What a step leaves over goes to those after it.
SHARES = {"tests": 5, "relay": 7, "tensor_network": 3, "sci": 3, "memory_strength": 1, "scaling": 1}


def words_of(step: str, out: Path) -> list[str]:
    if step == "tests":
        # Only these are collected: the others import a browser driver and more that a GPU node may lack.
        files = [str(file) for file in sorted(ROOT.glob("tests/**/test_*.py")) if "mark.gpu" in file.read_text()]
        # A line per test tells what passed even if the step is cut off. A missing package costs only its own file.
        return [sys.executable, "-m", "pytest", "-v", "-rs", "--continue-on-collection-errors", "-m", "gpu", *files]
    return [sys.executable, f"benchmarks/{step}.py", "--device", "gpu", "--out", str(out)]


def run_steps(steps: list[str], out: Path) -> dict[str, str]:
    """A step that fails or overruns does not stop the others."""
    deadline, outcomes = time.monotonic() + LIMIT_SECONDS, {}
    for index, step in enumerate(steps):
        seconds = (deadline - time.monotonic()) * SHARES[step] / sum(SHARES[later] for later in steps[index:])
        ran = run_program(words_of(step, out), {"PYTHONUNBUFFERED": "1"}, ROOT, timeout=seconds, echo=False)
        (out / f"{step}.log").write_text(ran.stdout + ran.stderr)
        outcomes[step] = f"cut off after {seconds:.0f} s" if ran.timed_out else "failed" if ran.status else "passed"
        print(f"\n# {step}: {outcomes[step]}\n{ran.stdout}{ran.stderr[-3000:] if ran.status else ''}", flush=True)
    return outcomes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", nargs="*", help=f"of: {', '.join(SHARES)}. Fewer steps get more time each.")
    parser.add_argument("--out", type=Path, default=Path("figures"))
    arguments = parser.parse_args()
    if unknown := set(arguments.steps) - set(SHARES):
        parser.error(f"no such step: {', '.join(unknown)}")
    if folder := os.environ.get("AUTOTUNE_REFERENCE_DATA"):
        if not os.path.isdir(folder):
            sys.exit(f"AUTOTUNE_REFERENCE_DATA names {folder}, which is no folder on this machine")
        os.environ["AUTOTUNE_REFERENCE_DATA"] = os.path.abspath(folder)
    elif arguments.steps != ["tests"]:
        sys.exit("set AUTOTUNE_REFERENCE_DATA to the folder of public reference files; only `tests` runs without it")
    try:
        model = device_model("gpu")
    except LaunchError as error:
        sys.exit(f"error: {error}")
    arguments.out.mkdir(parents=True, exist_ok=True)
    outcomes = run_steps(arguments.steps or list(SHARES), arguments.out.resolve())
    print(f"\n{model}: " + "; ".join(f"{step} {outcome}" for step, outcome in outcomes.items()))
    sys.exit(set(outcomes.values()) != {"passed"})


if __name__ == "__main__":
    main()
