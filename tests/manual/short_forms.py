"""What makes a study short enough for a test, with its workload, ranges and objective left as they are."""

import json
import tomllib
from pathlib import Path

# By generator, scope or workload.
SMALLER = {
    "relay": ["problem.shots=32", "problem.rounds=2"],
    "sycamore": ["problem.rows=3", "problem.columns=3", "problem.cycles=6"],
    "ising": ["problem.rows=3", "problem.columns=3", "problem.steps=2"],
    "vertex_cover": ["problem.variables=30"],
    "surface_code": ["problem.rounds=1", 'problem.bitstring="0000 0000 1"'],
    "round": ["problem.basis=sto-3g", "problem.max_determinants=32", "train_steps=1"],
    "sci": ["problem.extrapolate=false"],
}


def shortening(study):
    """Options for `autotune run`."""
    tables = tomllib.loads(Path(study).read_text())
    problem = tables.get("problem", {})
    changes = SMALLER.get(problem.get("generator") or problem.get("scope") or tables["workload"], [])
    changes = changes + ["search.confirm_shots=64"] * ("confirm_shots" in tables.get("search", {}))
    changes += [f"sweep.{key}={json.dumps(values[:2])}" for key, values in tables.get("sweep", {}).items()]
    return ["--trials", "2", *(word for change in changes for word in ("--set", change))]
