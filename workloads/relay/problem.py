"""A decoding problem, and the [problem] table that names one."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np
import stim
from numpy.typing import NDArray
from pydantic import Field, PositiveInt

from workloads.errors import BadInput, suggest
from workloads.relay.inputs.circuit import basis_detectors, model_from_circuit
from workloads.relay.inputs.codes import BICYCLES, SURFACES, Bicycle, bicycle_circuit
from workloads.relay.inputs.css import MAX_QUBITS, code_capacity_circuit
from workloads.relay.inputs.dem import keep_detectors, model_from_dem
from workloads.relay.inputs.matrices import dem_from_model, model_from_matrices
from workloads.relay.inputs.matrix_files import read_matrix, read_priors
from workloads.relay.inputs.model import Model
from workloads.relay.inputs.polynomials import parse_polynomial
from workloads.relay.inputs.scaling import scaled, scaled_priors
from workloads.support.stim_circuits import count_gauges, surface_circuit
from workloads.support.stim_formats import check_limits, read_circuit, read_dem, read_stim
from workloads.support.user_input import Table

Source: TypeAlias = stim.Circuit | stim.DetectorErrorModel

_POLYNOMIAL_KEYS = ("torus", "a", "b")
_FILE_KEYS = ("circuit", "dem", "checks", "observables", "priors", "x_checks", "z_checks")
# Each key that names a problem, with the keys that may go with it besides those that every problem takes.
_COMPANIONS = {
    "circuit": ("noise_scale", "rounds"),
    "dem": ("noise_scale", "rounds"),
    "code": ("noise", "distance", "rounds", "basis", *_POLYNOMIAL_KEYS),
    "checks": ("observables", "priors", "noise", "noise_scale", "rounds", "alist_order"),
    "x_checks": ("z_checks", "noise", "basis", "alist_order"),
}


class ProblemTable(Table):
    """A study's [problem], as docs/relay.md describes it."""

    circuit: str | None = None
    dem: str | None = None
    code: str | None = None
    torus: list[PositiveInt] | None = Field(default=None, min_length=2, max_length=2, strict=False)
    a: str | None = None
    b: str | None = None
    checks: str | None = None
    observables: str | None = None
    priors: str | None = None
    x_checks: str | None = None
    z_checks: str | None = None
    alist_order: Literal["columns", "rows"] | None = None
    basis: Literal["x", "z", "X", "Z"] | None = None
    noise: float | None = Field(default=None, ge=0, le=0.5)
    noise_scale: float | None = Field(default=None, gt=0)
    distance: int | None = Field(default=None, ge=2, le=101)
    rounds: int | None = Field(default=None, ge=1, le=10**9)
    detectors: Literal["all", "basis"] = "all"
    shots: int = Field(default=4096, ge=1, le=10**12)

    @property
    def memory_basis(self) -> str:
        return (self.basis or "x").lower()

    def paths(self, folder: Path) -> dict[str, Path]:
        """Returns the files that the table names, by key."""
        given = self.model_dump(exclude_none=True)
        return {key: folder / Path(given[key]).expanduser() for key in _FILE_KEYS if key in given}


@dataclass(frozen=True, eq=False)
class Problem:
    """A circuit or a detector error model, and which of its detectors are decoded.

    Making one checks it quickly, and raises BadInput. The matrices are worked out when they are first asked for.
    """

    source: Source
    detectors: str = "all"
    name: str = "the problem"  # in messages
    rounds: int | None = None
    matrices: Model | None = None  # where the user gave them, and `source` was written from them
    gauges: int = field(init=False, default=0)  # the random bits in the detectors of the noiseless circuit

    def __post_init__(self) -> None:
        check_detectors(self.detectors)
        check_limits(self.source, self.name)
        if self.detectors == "basis" and not self.is_circuit:
            raise BadInput(
                f'detectors = "basis" needs a circuit, and {self.name} is an error model, which does not say '
                'which basis a detector has; give the circuit, or use "all"'
            )
        if self.detectors == "basis" and not self.source.num_observables:
            raise BadInput(f'{self.name} has no observables, so it has no memory basis; use detectors = "all"')
        if self.is_circuit:
            object.__setattr__(self, "gauges", count_gauges(self.source, self.name))

    @property
    def is_circuit(self) -> bool:
        return isinstance(self.source, stim.Circuit)

    @property
    def kept(self) -> NDArray[np.intp] | None:
        """The source's detectors that the model has; None for all of them."""
        return self._basis[0] if self.detectors == "basis" else None

    @property
    def warnings(self) -> list[str]:
        """What is decoded rightly, but may not be what the user meant."""
        warnings = []
        if self.gauges:
            warnings.append(
                f"{self.name} has non-deterministic detectors (random bits: {self.gauges:,}), which are decoded as "
                "gauge detectors; if it should have none, `stim analyze_errors` shows them"
            )
        if self.detectors == "basis" and not self._basis[1]:
            warnings.append(
                f'detectors = "basis" keeps every detector of {self.name} that an error can flip: it has no single '
                "memory basis (it is not CSS, or has observables in both bases), or no detectors in another; "
                'use detectors = "all"'
            )
        return warnings

    @property
    def model(self) -> Model:
        """The matrices that are decoded."""
        return self._analysis[0]

    @property
    def exact(self) -> bool:
        """Whether the model's shots are distributed exactly as the source's are."""
        return self._analysis[1]

    @cached_property
    def _basis(self) -> tuple[NDArray[np.intp], bool]:
        return basis_detectors(self.source, self.name)

    @cached_property
    def _analysis(self) -> tuple[Model, bool]:
        if not self.is_circuit:
            return self.matrices or model_from_dem(self.source, self.name), True
        model, exact = model_from_circuit(self.source, self.name)
        return model if self.kept is None else keep_detectors(model, self.kept), exact


def check_detectors(detectors: str) -> None:
    """Raises BadInput unless `detectors` is "all" or "basis"."""
    if detectors not in ("all", "basis"):
        raise BadInput(f"detectors = {detectors!r} is not known; {suggest(str(detectors), ('all', 'basis'))}")


def read_problem(path: Path, detectors: str = "all") -> Problem:
    """Reads a problem from a file. One that ends in .dem is an error model, and any other a circuit."""
    return Problem(read_stim(path), detectors, str(path))


def matrix_problem(
    model: Model, detectors: str = "all", name: str = "this model", rounds: int | None = None
) -> Problem:
    """Returns the problem of decoding exactly the columns of `model`."""
    return Problem(dem_from_model(model), detectors, name, rounds, model)


def load_problem(table: ProblemTable, folder: Path) -> Problem:
    """Returns the problem that `table` names, with files relative to `folder`.

    Raises:
        BadInput: The keys do not go together, or a file cannot be read.
    """
    kind, paths = _kind(table), table.paths(folder)
    if kind == "code":
        return _generate(table, str(table.code))
    if kind == "checks":
        return _read_matrices(table, paths)
    if kind == "x_checks":
        return _read_css_code(table, paths)
    path = paths[kind]
    source = read_dem(path) if kind == "dem" else read_circuit(path)
    if table.noise_scale is not None:
        source = scaled(source, table.noise_scale, str(path))
    return Problem(source, table.detectors, str(path), table.rounds)


def _kind(table: ProblemTable) -> str:
    """Returns the key that names the problem. Raises BadInput where another key would have no effect beside it."""
    given = table.model_dump(exclude_none=True)
    if ("x_checks" in given) != ("z_checks" in given):
        raise BadInput("[problem] a CSS code needs both x_checks and z_checks; give a single matrix as checks")
    kinds = [key for key in _COMPANIONS if key in given]
    if len(kinds) != 1:
        raise BadInput(
            "[problem] needs exactly one of circuit, dem, code, checks and x_checks, "
            f"and has {' and '.join(kinds) or 'none'}"
        )
    (kind,) = kinds
    for key in given:
        takers = [other for other, companions in _COMPANIONS.items() if key in companions]
        if takers and kind not in takers:
            swap = {"noise": ", or write noise_scale", "noise_scale": ", and set noise"}.get(key, "")
            raise BadInput(f"[problem] {key} goes with {' or '.join(takers)}, and not with {kind}; remove it{swap}")
    return kind


def _read_matrices(table: ProblemTable, paths: Mapping[str, Path]) -> Problem:
    if (table.priors is None) == (table.noise is None):
        raise BadInput(
            "[problem] checks needs exactly one of priors, a file with each column's probability, "
            "and noise, one probability for all columns"
        )
    checks = read_matrix(paths["checks"], table.alist_order)
    priors = read_priors(paths["priors"]) if "priors" in paths else table.noise
    observables = read_matrix(paths["observables"], table.alist_order) if "observables" in paths else None
    names = [str(paths.get(key, key)) for key in ("checks", "priors", "observables")]
    model = model_from_matrices(checks, priors, observables, names)
    if table.noise_scale is not None:
        model = replace(model, priors=scaled_priors(model.priors, table.noise_scale, names[0]))
    return matrix_problem(model, table.detectors, names[0], table.rounds)


def _read_css_code(table: ProblemTable, paths: Mapping[str, Path]) -> Problem:
    if table.noise is None:
        raise BadInput("[problem] a CSS code needs its qubits' error rate; add, for example, noise = 0.03")
    files = paths["x_checks"], paths["z_checks"]
    x_checks, z_checks = (read_matrix(path, table.alist_order) for path in files)
    circuit = code_capacity_circuit(x_checks, z_checks, table.memory_basis, table.noise, [str(path) for path in files])
    return Problem(circuit, table.detectors, f"the code of {files[0]} and {files[1]}")


def _generate(table: ProblemTable, code: str) -> Problem:
    known = [*BICYCLES, "bicycle", *SURFACES]
    if code not in known:
        raise BadInput(f"[problem] code = {code!r} is not known; {suggest(code, known)}")
    for key in _POLYNOMIAL_KEYS:
        if code != "bicycle" and getattr(table, key) is not None:
            raise BadInput(f'[problem] the {code} code takes no {key}; remove it, or write code = "bicycle"')
    if table.noise is None:
        raise BadInput(f"[problem] code = {code!r} needs its error rate; add, for example, noise = 0.003")
    if code not in SURFACES:
        bicycle = BICYCLES.get(code) or _bicycle(table)
        if table.distance not in (None, bicycle.distance):
            raise BadInput(f"[problem] the {code} code has distance {bicycle.distance}; remove distance")
        rounds = table.rounds or bicycle.distance
        if rounds is None:
            raise BadInput(
                "[problem] this code's distance is not known, so it needs rounds; add, for example, rounds = 12"
            )
        circuit = bicycle_circuit(bicycle, rounds, table.noise, table.memory_basis)
    elif table.distance is None:
        raise BadInput(f"[problem] code = {code!r} needs its size; add, for example, distance = 7")
    elif code != "surface" and table.basis and not code.endswith(table.memory_basis):
        raise BadInput(f"[problem] code = {code!r} is a memory in the other basis; remove basis")
    else:
        rounds = table.rounds or table.distance
        task = SURFACES[code].removesuffix("x") + table.memory_basis if code == "surface" else code
        circuit = surface_circuit(task, table.distance, rounds, table.noise)
    return Problem(circuit, table.detectors, f"the {code} circuit", rounds)


def _bicycle(table: ProblemTable) -> Bicycle:
    if table.torus is None or table.a is None or table.b is None:
        raise BadInput(
            '[problem] code = "bicycle" needs torus, a and b; '
            'the gross code has torus = [12, 6], a = "x^3 + y + y^2" and b = "y^3 + x + x^2"'
        )
    torus = table.torus[0], table.torus[1]
    if (qubits := 2 * torus[0] * torus[1]) > MAX_QUBITS:
        raise BadInput(f"[problem] torus = {table.torus} gives {qubits:,} data qubits, and the limit is {MAX_QUBITS:,}")
    a, b = parse_polynomial(table.a, torus, "[problem] a"), parse_polynomial(table.b, torus, "[problem] b")
    return Bicycle(torus, a, b, table.distance)
