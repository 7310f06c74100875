"""The [problem] table: which network, to what tolerance, in how much memory."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, get_args

from pydantic import Field

from workloads.contract import fingerprint
from workloads.errors import BadInput
from workloads.support.sizes import parse_bytes
from workloads.support.user_input import Table, parse_table
from workloads.tensor_network.inputs import cnf, dynamics, error_model, network_file, qsim, syndrome_network
from workloads.tensor_network.inputs.circuit import Circuit, amplitude_network
from workloads.tensor_network.inputs.light_cone import LightCones
from workloads.tensor_network.inputs.observable import read_observable
from workloads.tensor_network.inputs.openqasm.reader import read_qasm
from workloads.tensor_network.network import MAX_TENSORS, Network, check_output
from workloads.tensor_network.paths.tree_file import GivenTree, read_tree
from workloads.tensor_network.scaling import exponent_range, times_power_of_two
from workloads.tensor_network.simplify import simplify

Parities = Literal["auto", "fourier", "direct"]

PARITIES = get_args(Parities)
PATH_SECONDS = 30.0
CONTRACT_KEYS = ("tree", "device_memory", "path_seconds")  # the keys of [problem] that `contract` takes
RUN_KEYS = (*CONTRACT_KEYS, "tolerance", "sample_above_seconds")  # those that are no part of the network

_FORMATS = {".qasm": "qasm", ".qsim": "qsim", ".stim": "stim", ".dem": "stim", ".cnf": "cnf", ".dimacs": "cnf"}
_FORMATS |= {".wcnf": "cnf", ".pcnf": "cnf", ".json": "json", ".txt": "qsim", "": "qsim"}
_MOST_ARRAY_EXPONENT = 900  # of the entries of an array that takes a share of its network's exponent
_ALWAYS = {"file", "generator", *RUN_KEYS}
_KEYS = {
    "qasm": ("bitstring", "observable"),
    "qsim": ("bitstring", "observable"),
    "stim": ("bitstring", "parities"),
    "cnf": (),
    "json": ("arrays", "seed"),
    "sycamore": ("rows", "columns", "cycles", "seed", "bitstring", "observable"),
    "surface_code": ("distance", "rounds", "noise", "bitstring", "parities"),
    "vertex_cover": ("variables", "seed"),
    "ising": ("rows", "columns", "steps", "time_step", "coupling", "field", "observable"),
}


class ProblemTable(Table):
    """The keys of [problem], with their defaults and limits."""

    file: str | None = None
    generator: Literal["sycamore", "surface_code", "vertex_cover", "ising"] | None = None
    bitstring: str | None = None
    arrays: str | None = None
    tree: str | None = None
    tolerance: float = Field(1e-4, gt=0)
    device_memory: int | float | str | None = None
    path_seconds: float = Field(PATH_SECONDS, ge=0)
    sample_above_seconds: float | None = Field(None, gt=0)
    seed: int = Field(0, ge=0)
    rows: int = Field(4, ge=1, le=300)
    columns: int = Field(4, ge=1, le=300)
    cycles: int = Field(8, ge=0)
    distance: int = Field(3, ge=2, le=25)
    rounds: int = Field(2, ge=1, le=1000)
    noise: float = Field(0.01, ge=0, le=0.5)
    parities: Parities = "auto"
    variables: int = Field(100, ge=3, le=100_000)
    steps: int = Field(4, ge=0)
    time_step: float = 0.25
    coupling: float = 1.0
    field: float = 1.0
    observable: str | dict[str, float] | None = None


@dataclass(frozen=True, eq=False)
class Problem:
    """A checked [problem] table, with its network built."""

    network: Network  # a JSON network as it is written, and any other simplified
    tree: GivenTree | None
    tolerance: float
    device_memory: int | None
    path_seconds: float
    sample_above_seconds: float | None
    fingerprint: str
    network_keywords: dict[str, Any]  # the table as the library's `network` takes it, from any folder
    contract_keywords: dict[str, Any]  # the rest of it that `contract` takes


Source = Circuit | error_model.ErrorModel  # what has a value for each bitstring
_KIND_OF_SOURCE: dict[type, str] = {Circuit: "qasm", error_model.ErrorModel: "stim"}


def read_source(path: Path) -> Source:
    """Reads a circuit or an error model, by the end of its name. Raises BadInput for any other file."""
    match _format_of(path):
        case "qasm":
            return read_qasm(path)
        case "qsim":
            return qsim.read_qsim(path)
        case "stim":
            return error_model.read_error_model(path)
    raise BadInput(f"{path} is neither a circuit nor an error model; read it with network, and use contract")


def _format_of(path: Path) -> str:
    if path.suffix.lower() not in _FORMATS:
        raise BadInput(f"{path} is of no known format; its name should end in one of {' '.join(_FORMATS).strip()}")
    return _FORMATS[path.suffix.lower()]


def read_problem(problem: Mapping[str, Any], folder: Path, source: Source | None = None) -> Problem:
    """Checks a [problem] table whose paths are relative to `folder`, and builds its network. Raises BadInput.

    A `source` that has been read already takes the place of `file`.
    """
    if isinstance(problem.get("bitstring"), int):
        raise BadInput('[problem] bitstring is a number, which loses its leading zeros; quote it: bitstring = "0110"')
    table = parse_table(ProblemTable, problem, "[problem]")
    if [table.file, table.generator, source].count(None) != 2:
        raise BadInput("[problem] needs either file, or generator (sycamore, surface_code, vertex_cover or ising)")
    path = folder / Path(table.file or "").expanduser()
    kind = _KIND_OF_SOURCE.get(type(source)) or table.generator or _format_of(path)
    if unused := sorted(table.model_fields_set - _ALWAYS - set(_KEYS[kind])):
        takes = ", ".join(_KEYS[kind]) or "no keys of its own"
        raise BadInput(f"[problem] {unused[0]} has no effect on {table.file or kind}, which takes {takes}; remove it")
    if table.bitstring is not None and table.observable is not None:
        raise BadInput("[problem] has both bitstring, for an amplitude, and observable, for an expectation; remove one")
    memory = None if table.device_memory is None else parse_bytes(table.device_memory)
    written = _network_of_source(source, table) if source else _network(kind, table, path, folder)
    check_output(written.output, written.size_dict)
    network = written if kind == "json" else as_stated(written)
    tree = None if table.tree is None else read_tree(folder / Path(table.tree).expanduser(), network)
    # Computed arrays differ between machines in their last bits, so they are rounded; a file's arrays are not.
    content = [(array if kind in ("json", "cnf") else array.round(10) + 0.0).tobytes() for array in written.arrays]
    stated = table.model_dump(include={"noise", "tolerance", "path_seconds", "sample_above_seconds"})
    identity = fingerprint(written.inputs, written.output, written.exponent, b"".join(content), tree, memory, stated)
    keywords = {key: value for key, value in problem.items() if value is not None}
    for key in keywords.keys() & {"file", "arrays", "tree"}:
        keywords[key] = str((folder / Path(keywords[key]).expanduser()).absolute())
    return Problem(
        network,
        tree,
        table.tolerance,
        memory,
        table.path_seconds,
        table.sample_above_seconds,
        identity,
        network_keywords={key: value for key, value in keywords.items() if key not in RUN_KEYS},
        contract_keywords={key: value for key, value in keywords.items() if key in CONTRACT_KEYS},
    )


def as_stated(written: Network) -> Network:
    """Returns a network that we have built as a study and `network` have it: simplified.

    The exponent is shared out where the arrays can hold it, so that they alone give the value to any contractor.
    """
    network = simplify(written)
    share, extra = divmod(network.exponent, len(network.arrays))
    if any(abs(bound + share) > _MOST_ARRAY_EXPONENT for array in network.arrays for bound in exponent_range(array)):
        return network
    arrays = (times_power_of_two(array, share + (position < extra)) for position, array in enumerate(network.arrays))
    return replace(network, arrays=tuple(arrays), exponent=0)


def _network_of_source(source: Source, table: ProblemTable) -> Network:
    if isinstance(source, error_model.ErrorModel):
        return syndrome_network.probability_network(source, table.bitstring, table.parities)
    if table.observable is None:
        return amplitude_network(source, table.bitstring)
    return LightCones(source).network(read_observable(table.observable, source.qubits))


def _network(kind: str, table: ProblemTable, path: Path, folder: Path) -> Network:
    gates = table.rows * table.columns * {"sycamore": 2 * table.cycles, "ising": 6 * table.steps}.get(kind, 0)
    if gates > MAX_TENSORS:
        raise BadInput(f"[problem] asks for about {gates:,} gates, and the limit is {MAX_TENSORS:,}")
    match kind:
        case "qasm" | "qsim" | "stim":
            return _network_of_source(read_source(path), table)
        case "sycamore":
            return _network_of_source(qsim.sycamore_like(table.rows, table.columns, table.cycles, table.seed), table)
        case "surface_code":
            return _network_of_source(error_model.surface_code(table.distance, table.rounds, table.noise), table)
        case "cnf":
            return cnf.counting_network(cnf.read_cnf(path))
        case "vertex_cover":
            return cnf.counting_network(cnf.vertex_covers(table.variables, table.seed))
        case "ising":
            if isinstance(table.observable, dict):
                raise BadInput('[problem] observable is a sum, and ising takes one product of Paulis, such as "X0 Z1"')
            angles = table.coupling * table.time_step, table.field * table.time_step
            return dynamics.ising_network(table.rows, table.columns, table.steps, *angles, table.observable)
    arrays = None if table.arrays is None else folder / Path(table.arrays).expanduser()
    return network_file.read_network(path, arrays, table.seed)
