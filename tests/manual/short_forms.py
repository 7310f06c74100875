"""What makes a study short enough for a test, with its workload, parameters and objective left as they are."""

import tomllib
from pathlib import Path

SMALLER = {
    "relay": {"shots": 32, "rounds": 2},
    "tensor_network": {},
    "sci": {},
}


def shortening(study):
    """Options for `autotune run`."""
    tables = tomllib.loads(Path(study).read_text())
    changes = {f"problem.{key}": value for key, value in SMALLER.get(tables["workload"], {}).items()}
    if "confirm_shots" in tables.get("search", {}):
        changes["search.confirm_shots"] = 64
    return ["--trials", "2", *(word for key, value in changes.items() for word in ("--set", f"{key}={value}"))]
