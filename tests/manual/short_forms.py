"""What makes a study short enough for a test, with its workload, parameters and objective left as they are."""

import tomllib
from pathlib import Path

SMALLER = {
    "relay": {"shots": 32, "rounds": 2},
    "sycamore": {"rows": 3, "columns": 3, "cycles": 6},
    "ising": {"rows": 3, "columns": 3, "steps": 2},
    "vertex_cover": {"variables": 30},
    "surface_code": {"path_seconds": 1},
    "sci": {"basis": "sto-3g", "max_determinants": 256},
}


def shortening(study):
    """Options for `autotune run`."""
    tables = tomllib.loads(Path(study).read_text())
    kind = tables.get("problem", {}).get("generator", tables["workload"])
    changes = {f"problem.{key}": value for key, value in SMALLER.get(kind, {}).items()}
    if "confirm_shots" in tables.get("search", {}):
        changes["search.confirm_shots"] = 64
    return ["--trials", "2", *(word for key, value in changes.items() for word in ("--set", f"{key}={value}"))]
