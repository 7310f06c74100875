"""The contractor as a library."""

import functools
from collections.abc import Hashable, Sequence
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np
import stim

from runners.progress import report_progress
from workloads.errors import BadInput, suggest
from workloads.support.library_calls import with_keywords_help
from workloads.tensor_network.calls import batches
from workloads.tensor_network.calls.arguments import read_call
from workloads.tensor_network.calls.contraction import Contraction
from workloads.tensor_network.calls.evaluation import evaluate, request_of, simplified
from workloads.tensor_network.calls.kept import KEPT
from workloads.tensor_network.calls.request import Options, Request, read_options, saved_plan
from workloads.tensor_network.calls.single_use import forget_rough_costs, value_of
from workloads.tensor_network.inputs import error_model
from workloads.tensor_network.inputs.bitstrings import read_many
from workloads.tensor_network.inputs.circuit import BITS_MEANING, Circuit, amplitude_network
from workloads.tensor_network.inputs.light_cone import LightCones
from workloads.tensor_network.inputs.observable import read_observable
from workloads.tensor_network.inputs.other_networks import is_cotengra_network, is_quimb_network, outer_indices
from workloads.tensor_network.inputs.qiskit_circuit import from_qiskit, is_qiskit_circuit
from workloads.tensor_network.network import Network
from workloads.tensor_network.planning.machine import Machine
from workloads.tensor_network.planning.plan import Plan
from workloads.tensor_network.problem import (
    CONTRACT_KEYS,
    PARITIES,
    PATH_SECONDS,
    RUN_KEYS,
    Source,
    as_stated,
    read_problem,
    read_source,
)
from workloads.tensor_network.result_types import as_floats
from workloads.tensor_network.scaling import Extended, Scaled
from workloads.tensor_network.settings import Settings
from workloads.tensor_network.simplify import simplify


def network(file: Any = None, **problem: Any) -> Network:
    """Builds the network of a file, a circuit or a generator.

    Args:
        file: The path of a circuit, an error model, a CNF formula or a JSON network; or a Qiskit circuit, or a Stim
            circuit or error model. Leave it out for a `generator`.
        **problem: The other keys of a study's [problem] table, such as `generator`, `bitstring` or `observable`.

    Returns:
        The network, simplified unless it comes from a JSON file.

    Raises:
        BadInput: The file cannot be read, or a key is unknown, out of range or has no effect on this source.
    """
    if misplaced := [key for key in RUN_KEYS if key in problem]:
        raise BadInput(f"{misplaced[0]} is no part of a network; contract and plan take {', '.join(CONTRACT_KEYS)}")
    if is_quimb_network(file) or is_cotengra_network(file):
        raise BadInput("that is a network already; pass it to contract, compile or plan as it is")
    source = None if file is None or isinstance(file, str | PathLike) else _read_source(file)
    table = {"file": None if source else file, **problem}
    table = {key: fspath(value) if isinstance(value, PathLike) else value for key, value in table.items()}
    return read_problem({key: value for key, value in table.items() if value is not None}, Path.cwd(), source).network


@with_keywords_help(Settings)
def contract(
    source: Any,
    /,
    *arrays: Any,
    output: Sequence[Hashable] | None = None,
    tree: Any = None,
    path_seconds: float = PATH_SECONDS,
    with_exponent: bool = False,
    **keywords: Any,
) -> Any:
    """Contracts a network, or evaluates the arguments of `numpy.einsum`.

    The plan, its memory and any workers are kept for the next call of the same structure, until `clear_cache`.

    Args:
        source: An equation such as "ab,bc->ac", the first array of NumPy's interleaved form, a `Network`, a
            `TensorNetwork` of quimb's, or a `ContractionTree` of cotengra's.
        *arrays: The rest of einsum's arguments, or arrays that replace those of the network and its exponent. They may
            be torch tensors that need no gradient.
        output: The open indices of a network, in place of its own.
        tree: A cotengra tree or the path of a saved one, to use in place of a searched path.
        path_seconds: The most CPU time for the path search.
        with_exponent: Whether to return (mantissa, exponent), for a value that no float could hold.
        {keywords}

    Returns:
        For torch tensors, a tensor of their type on their device. Otherwise a NumPy array or scalar, of the type that
        `numpy.einsum` gives, or in double precision for a `Network`. With `with_exponent`, a mantissa in double
        precision and an integer, for the value mantissa × 2^exponent.

    Raises:
        BadInput: The arguments do not fit together or in memory, or the result cannot be represented.
        LaunchError: A device is missing, or the workers cannot be started.
        WorkerFailure: A worker died during the call.
        WrongAnswer: The GPU engine differs from the CPU engine in its first check on this kind of GPU.

    Warns:
        RuntimeWarning: The result is beyond the range of its floating-point type.
    """
    call, options = read_call(source, arrays, output, tree), read_options(path_seconds, keywords)
    return evaluate(call, options, with_exponent, _contract_with_kept)


def _contract_with_kept(request: Request, arrays: Sequence[Any], exponent: int) -> Scaled | Extended:
    return KEPT.contract(*simplified(request, arrays, exponent))


def clear_cache() -> None:
    """Frees the plans and the memory that `contract` and the other functions have kept, and ends their workers.

    Raises nothing where nothing is kept. A contraction from `compile` keeps its own until it is closed.
    """
    KEPT.clear()
    forget_rough_costs()
    saved_plan.cache_clear()


def compile(
    source: Any,
    /,
    *arrays: Any,
    output: Sequence[Hashable] | None = None,
    tree: Any = None,
    path_seconds: float = PATH_SECONDS,
    **keywords: Any,
) -> Contraction:
    """Plans a contraction, allocates its memory and starts its workers, for many calls with new arrays.

    >>> with compile("ab,bc->ac", a, b) as product:
    ...     results = [product(each, b) for each in batch]

    Args:
        source, *arrays, output, tree, path_seconds, device, devices, launcher, device_memory, **keywords: As for
            `contract`. Only the shapes and types of the arrays enter the plan, and a cotengra tree needs none. `plan`
            may also be a `Plan` or the file of a saved one, which brings its tree and its parameters.

    Returns:
        A `Contraction`, which keeps all that until `close`.

    Raises:
        BadInput: The arguments do not fit together, or no plan fits in memory.
        LaunchError: A device is missing, or the workers cannot be started.
    """
    has_arrays = bool(arrays) or not is_cotengra_network(source)
    call = read_call(source, arrays if has_arrays else _placeholders(source), output, tree)
    outer = outer_indices(source) if output is None and is_quimb_network(source) else ()
    return Contraction(call, read_options(path_seconds, keywords), has_arrays, output, outer)


def _placeholders(source: Any) -> list[np.ndarray]:
    """Returns arrays of ones that take no memory, for a network of cotengra's."""
    return [np.broadcast_to(1.0, [source.size_dict[index] for index in term]) for term in source.inputs]


def plan(
    source: Any,
    /,
    *arrays: Any,
    output: Sequence[Hashable] | None = None,
    tree: Any = None,
    path_seconds: float = PATH_SECONDS,
    machine: Machine | None = None,
    **keywords: Any,
) -> Plan:
    """Plans a contraction without running it.

    Args:
        source, *arrays, output, tree, path_seconds, device, devices, launcher, device_memory, **keywords: As for
            `compile`.
        machine: The rates of another machine, such as `H100`, to project the plan for. No device is then touched,
            and `device_memory` is needed.

    Returns:
        The plan that `contract` would run, with its predicted time, operations, traffic and memory.

    Raises:
        BadInput: The arguments do not fit together, or no plan fits in memory.
        LaunchError: A device is missing, or the workers cannot be started.
    """
    call = read_call(
        source, _placeholders(source) if is_cotengra_network(source) and not arrays else arrays, output, tree
    )
    if call.structure.is_empty:
        raise BadInput("an array has an axis of length 0, which leaves nothing to plan")
    request, operands = request_of(call, read_options(path_seconds, keywords))
    request = simplified(request, operands.arrays, call.exponent)[0]
    if machine is None:
        return KEPT.plan(request).plan
    if (memory_bytes := request.options.resources.device_memory) is None:
        raise BadInput('a plan for another machine needs its memory; add, for example, device_memory="80GB"')
    return request.planned_for(machine, memory_bytes).plan


def amplitudes(circuit: Any, bitstrings: Any, *, path_seconds: float = PATH_SECONDS, **keywords: Any) -> Any:
    """Computes ⟨bitstring|U|0…0⟩ for many bitstrings, and contracts only once what they share.

    >>> amplitudes("bell.qasm", ["00", "01", "11"])
    array([0.70710678+0.j, 0.        +0.j, 0.70710678+0.j])

    Args:
        circuit: An OpenQASM or qsim file, or a Qiskit circuit. An error model gives its `probabilities`.
        bitstrings: Texts with qubit 0 leftmost, the reverse of Qiskit's labels; or rows of zeros and ones. A `*` leaves
            a qubit open, in the same place in each.
        path_seconds, device, devices, launcher, device_memory, **keywords: As for `contract`.

    Returns:
        A complex array with an axis for the bitstrings, unless they are a single text, and one for each `*`.

    Raises:
        BadInput: The circuit is not unitary or does not fit in memory, or a bitstring does not suit it.
    """
    return _values(_read_source(circuit), bitstrings, "auto", _read_options(path_seconds, keywords))


def probabilities(
    source: Any, bitstrings: Any, *, parities: str = "auto", path_seconds: float = PATH_SECONDS, **keywords: Any
) -> Any:
    """Computes the probabilities of many syndromes or outcomes, and contracts only once what they share.

    Args:
        source: A Stim circuit or detector error model, or its file; or a circuit as for `amplitudes`.
        bitstrings: As for `amplitudes`. An error model's have its detectors, then its observables.
        parities: For an error model, "fourier", "direct", or "auto" for the first wherever it keeps enough digits.
        path_seconds, device, devices, launcher, device_memory, **keywords: As for `contract`.

    Returns:
        A real array with an axis for the bitstrings, unless they are a single text, and one for each `*`.

    Raises:
        BadInput: The source cannot be read or does not fit in memory, or a bitstring does not suit it.
    """
    if parities not in PARITIES:
        raise BadInput(f"parities cannot be {parities!r}; {suggest(str(parities), PARITIES)}")
    read = _read_source(source)
    values = _values(read, bitstrings, parities, _read_options(path_seconds, keywords))
    if not isinstance(read, Circuit) or not values.size:
        return values.real
    unit = Scaled(np.asarray(values)).normalized()  # so that a square below a float's range is noticed
    return as_floats(Scaled(np.asarray(abs(unit.mantissa) ** 2), 2 * unit.exponent), np.dtype(float))[()]


def expectation(circuit: Any, observable: Any, *, path_seconds: float = PATH_SECONDS, **keywords: Any) -> Any:
    """Computes ⟨0…0|U† O U|0…0⟩, each term of O on the gates of its own light cone.

    >>> expectation("bell.qasm", {"Z0 Z1": 0.5, "X0 X1": 2.0})
    2.5

    Args:
        circuit: An OpenQASM or qsim file, or a Qiskit circuit.
        observable: Paulis such as "Z0 Z1", a mapping of those to weights, or a `SparsePauliOp` or `Pauli` of Qiskit's.
        path_seconds: The most CPU time for the path search of each term.
        device, devices, launcher, device_memory, **keywords: As for `contract`.

    Returns:
        A float, or a complex number if some weight is not real.

    Raises:
        BadInput: The circuit is not unitary or does not fit in memory, or the observable does not suit it.
    """
    read, options = _read_circuit(circuit), _read_options(path_seconds, keywords)
    terms, cones, total = read_observable(observable, read.qubits), LightCones(read), 0j
    for done, (paulis, weight) in enumerate(terms.items()):
        report_progress(done, len(terms), "terms")
        total += weight * float(value_of(simplify(cones.network({paulis: 1 + 0j})), options).real)
    return total if any(weight.imag for weight in terms.values()) else total.real


def content_hash(source: Any, /, *arrays: Any) -> str:
    """Returns the hash by which a study of this contraction is known: the `content_hash` of its workload.

    `source` and `arrays` are those of `contract`. Raises BadInput where `contract` would refuse them.
    """
    if is_cotengra_network(source) and not arrays:
        arrays = tuple(_placeholders(source))
    output = outer_indices(source) if is_quimb_network(source) else None
    return read_call(source, arrays, output).as_network().content_hash


def bitstrings_hash(source: Any = None, bitstrings: Any = None) -> str:
    """Returns the hash of a study of this source: on these bitstrings if they are one text, or else on all zeros.

    Arguments that a call gives by keyword are missing here, and the hash is then that of no study.
    """
    if source is None:
        return ""
    return network(source, bitstring=bitstrings if isinstance(bitstrings, str) else None).content_hash


def observable_hash(circuit: Any = None, observable: Any = None) -> str:
    """Returns the hash of a study of this expectation value, or "" where the call names `observable` by keyword."""
    if observable is None:
        return ""
    read = _read_circuit(circuit)
    return as_stated(LightCones(read).network(read_observable(observable, read.qubits))).content_hash


def _read_source(source: Any) -> Source:
    if isinstance(source, str | PathLike):
        return read_source(Path(source).expanduser())
    if is_qiskit_circuit(source):
        return from_qiskit(source)
    if isinstance(source, stim.Circuit | stim.DetectorErrorModel):
        return error_model.from_stim(source)
    cure = "; a network has its bits fixed already, so pass it to contract" if isinstance(source, Network) else ""
    kind = f"{type(source).__module__}.{type(source).__name__}"
    raise BadInput(f"give a file, a Qiskit circuit, or a Stim circuit or error model, not a {kind}{cure}")


def _read_circuit(circuit: Any) -> Circuit:
    read = _read_source(circuit)
    if not isinstance(read, Circuit):
        raise BadInput("an error model has no expectation values; use probabilities")
    return read


def _read_options(path_seconds: float, keywords: dict[str, Any]) -> Options:
    """Reads the keywords of a call that builds its own networks."""
    options = read_options(path_seconds, keywords)
    if options.given_plan:
        raise BadInput("a saved plan is for one network, and this call builds its own; pass it to compile or contract")
    return options


def _values(source: Source, bitstrings: Any, parities: str, options: Options) -> Any:
    is_circuit, is_single = isinstance(source, Circuit), isinstance(bitstrings, str)
    length, meaning = (
        (source.qubits, BITS_MEANING) if isinstance(source, Circuit) else (source.checks, source.bits_meaning)
    )
    bits = read_many([bitstrings] if is_single else bitstrings, length, meaning)
    if not len(bits):
        return np.zeros(0, complex if is_circuit else float)
    if isinstance(source, Circuit):
        values = batches.values(functools.partial(amplitude_network, source), bits, options)
    else:
        values = batches.syndrome_probabilities(source, bits, parities, options)
    return values[0] if is_single else values
