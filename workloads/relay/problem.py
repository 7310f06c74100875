"""A decoding problem, and the [problem] table that names one."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np
import stim
from numpy.typing import NDArray
from pydantic import Field

from workloads.errors import BadInput, suggest
from workloads.relay.inputs.circuit import basis_detectors, model_from_circuit
from workloads.relay.inputs.codes import BICYCLES, SURFACES, bicycle_circuit
from workloads.relay.inputs.dem import keep_detectors, model_from_dem
from workloads.relay.inputs.model import Model
from workloads.support.stim_circuits import count_gauges, surface_circuit
from workloads.support.stim_formats import check_limits, read_circuit, read_dem, read_stim
from workloads.support.user_input import Table

Source: TypeAlias = stim.Circuit | stim.DetectorErrorModel


class ProblemTable(Table):
    """A study's [problem], as docs/relay.md describes it."""

    circuit: str | None = None
    dem: str | None = None
    code: str | None = None
    noise: float | None = Field(default=None, ge=0, le=0.5)
    distance: int | None = Field(default=None, ge=2, le=101)
    rounds: int | None = Field(default=None, ge=1, le=10**9)
    detectors: Literal["all", "basis"] = "all"
    shots: int = Field(default=4096, ge=1, le=10**12)


@dataclass(frozen=True, eq=False)
class Problem:
    """A circuit or a detector error model, and which of its detectors are decoded.

    Making one checks it quickly, and raises BadInput. The matrices are worked out when they are first asked for.
    """

    source: Source
    detectors: str = "all"
    name: str = "the problem"  # in messages
    rounds: int | None = None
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
            return model_from_dem(self.source, self.name), True
        model, exact = model_from_circuit(self.source, self.name)
        return model if self.kept is None else keep_detectors(model, self.kept), exact


def check_detectors(detectors: str) -> None:
    """Raises BadInput unless `detectors` is "all" or "basis"."""
    if detectors not in ("all", "basis"):
        raise BadInput(f"detectors = {detectors!r} is not known; {suggest(str(detectors), ('all', 'basis'))}")


def read_problem(path: Path, detectors: str = "all") -> Problem:
    """A file that ends in .dem is an error model, and any other a circuit."""
    return Problem(read_stim(path), detectors, str(path))


def load_problem(table: ProblemTable, folder: Path) -> Problem:
    """The problem that `table` names, with files relative to `folder`.

    Raises:
        BadInput: The keys do not go together, or the file cannot be read.
    """
    given = [key for key in ("circuit", "dem", "code") if getattr(table, key) is not None]
    if len(given) != 1:
        raise BadInput(f"[problem] needs exactly one of circuit, dem and code, and has {' and '.join(given) or 'none'}")
    if table.code is not None:
        return _generate(table, table.code)
    for key in ("noise", "distance"):
        if getattr(table, key) is not None:
            raise BadInput(f"[problem] {key} applies to a generated code, and a {given[0]} has its own; remove it")
    path = folder / Path(getattr(table, given[0])).expanduser()
    source = read_dem(path) if table.dem is not None else read_circuit(path)
    return Problem(source, table.detectors, str(path), table.rounds)


def _generate(table: ProblemTable, code: str) -> Problem:
    if code not in BICYCLES and code not in SURFACES:
        raise BadInput(f"[problem] code = {code!r} is not known; {suggest(code, [*BICYCLES, *SURFACES])}")
    if table.noise is None:
        raise BadInput(f"[problem] code = {code!r} needs its error rate; add, for example, noise = 0.003")
    if code in BICYCLES:
        bicycle = BICYCLES[code]
        if table.distance not in (None, bicycle.distance):
            raise BadInput(f"[problem] the {code} code has distance {bicycle.distance}; remove distance")
        rounds = table.rounds or bicycle.distance
        circuit = bicycle_circuit(bicycle, rounds, table.noise)
    elif table.distance is None:
        raise BadInput(f"[problem] code = {code!r} needs its size; add, for example, distance = 7")
    else:
        rounds = table.rounds or table.distance
        circuit = surface_circuit(SURFACES[code], table.distance, rounds, table.noise)
    return Problem(circuit, table.detectors, f"the {code} circuit", rounds)
