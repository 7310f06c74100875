"""The decoder as a library."""

import os
import weakref
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
import stim
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csc_array, issparse

from runners.rank import Rank, single_rank
from runners.shared_memory import unshared
from runners.team import Team
from search_spaces.parameters import Choice, Integer, Real
from workloads.errors import BadInput
from workloads.relay.bits import pack
from workloads.relay.device_decoder import DeviceDecoder, Result, decode_in_worker, load_in_worker, store_answers
from workloads.relay.engines.choice import EngineChoice
from workloads.relay.estimation.estimator import estimate_rate
from workloads.relay.estimation.result import METHODS, Estimate
from workloads.relay.inputs.matrices import model_from_matrices
from workloads.relay.inputs.model import Model
from workloads.relay.problem import Problem, ProblemTable, Source, load_problem, matrix_problem, read_problem
from workloads.relay.settings import Settings
from workloads.support.library_calls import EXPECTED_ERRORS, Resources, warn_caller, with_keywords_help
from workloads.support.settings import checked_value
from workloads.support.sizes import ceil_div
from workloads.support.user_input import parse_table

ProblemLike: TypeAlias = Source | Model | str | os.PathLike[str] | Mapping[str, Any]


@with_keywords_help(Settings)
class Decoder:
    """A Relay-BP decoder for one detector error model or circuit. Its workers, if any, stay until `close`.

    Args:
        problem: A `stim.DetectorErrorModel`, a `stim.Circuit`, the path of either (a model's ends in .dem), or a
            study's [problem] table as a dict, such as `{"code": "gross", "noise": 0.003}`.
        detectors: "all" (the default), or "basis" to decode from the detectors of a circuit's memory basis alone.
            `decode` takes whole syndromes either way.
        {keywords}
            engine='auto' *: "numba", "triton", "numpy", "relay-bp", or "module:factory" for another decoder

    Attributes:
        source: The circuit or model, to sample from.
        num_detectors: The length of a syndrome.
        checks: The sparse matrix that is decoded: the kept detectors × error mechanisms.
        kept_detectors: For each row of `checks`, its detector's index in a syndrome.
        observables: The sparse matrix of observables × error mechanisms.
        priors: Each mechanism's probability.

    Raises:
        BadInput: The problem cannot be read, or a keyword is unknown or out of range.
        LaunchError: A device is missing, or the launcher cannot be used.
        WrongAnswer: The GPU engine differs from the CPU engine in its first check on this kind of GPU.

    Warns:
        UserWarning: The circuit has gauge detectors, or "basis" finds no single memory basis in it.

    Example:
        >>> with Decoder({"code": "bb72", "noise": 0.001}, detectors="basis", legs=20) as decoder:
        ...     syndromes = decoder.source.compile_detector_sampler().sample(100)
        ...     decoder.decode(syndromes).observables.shape
        (100, 12)
    """

    def __init__(self, problem: ProblemLike, /, *, detectors: str | None = None, **keywords: Any) -> None:
        resources, choice = _resources_and_engine(keywords)
        read = _problem(problem, detectors)
        for warning in read.warnings:
            warn_caller(warning)
        self.source: Source = read.source
        self.num_detectors: int = read.source.num_detectors
        self.checks: csc_array = read.model.checks
        self.kept_detectors: NDArray[np.intp] = np.arange(self.num_detectors) if read.kept is None else read.kept.copy()
        self.observables: csc_array = read.model.observables
        self.priors: NDArray[np.float64] = read.model.priors.view()
        self.priors.flags.writeable = False  # the engine would not notice a change
        self._decoder = DeviceDecoder(
            choice, read.model, read.kept, self.num_detectors, resources.device_memory, "batch_size" in keywords
        )
        self._team: Team | None = None
        if resources.is_alone:
            self._rank = single_rank(resources.device)
            self._decoder.load(self._rank)
        else:
            self._team = resources.team()
            weakref.finalize(self, self._team.close)

    @classmethod
    def from_matrices(cls, checks: Any, priors: ArrayLike, observables: Any = None, **keywords: Any) -> Self:
        """Makes a decoder of your own matrices. Its corrections have exactly their columns, in their order.

        Args:
            checks: Detectors × error mechanisms, as a dense or SciPy sparse matrix of 0 and 1.
            priors: Each mechanism's probability, or one number for all of them.
            observables: Observables × error mechanisms, or None where only the corrections are wanted.
            **keywords: As for `Decoder`.

        Returns:
            The decoder, which keeps copies of the matrices.

        Raises:
            BadInput: A matrix holds other values, a prior is no probability, or the shapes disagree.

        Example:
            >>> decoder = Decoder.from_matrices([[1, 1, 0], [0, 1, 1]], 0.1)
            >>> decoder.decode([[1, 1]], corrections=True).corrections.astype(int).tolist()
            [[0, 1, 0]]
        """
        return cls(model_from_matrices(checks, priors, observables), **keywords)

    def decode(self, syndromes: ArrayLike, *, corrections: bool = False, bit_packed: bool = False) -> Result:
        """Decodes a batch of shots.

        Args:
            syndromes: Shots × detectors, as booleans or the integers 0 and 1.
            corrections: Whether to return the corrections too, and not only the observables that they flip.
            bit_packed: Whether the syndromes are packed into bytes as Stim packs them. The result's observables and
                corrections then are too.

        Returns:
            A `Result` with a row for each shot, in the order given.

        Raises:
            BadInput: The syndromes have the wrong shape, type or values.
            MemoryError: `batch_size` shots do not fit the device, or `device_memory`.
            LaunchError: The workers cannot be started.
            WrongAnswer: An outside engine claims convergence for a correction that does not explain its syndrome.
        """
        rows = self._packed(syndromes, bit_packed)
        team = self._team
        is_shared = team is not None and team.is_on_this_host
        empty: Callable[..., NDArray[Any]] = team.shared_array if team and is_shared else np.empty

        def bits(count: int) -> NDArray[Any]:
            width, dtype = (ceil_div(count, 8), np.uint8) if bit_packed else (count, np.bool_)
            return empty((len(rows), width), dtype)

        result = Result(
            bits(self.observables.shape[0]),
            bits(len(self.priors)) if corrections else None,
            *(empty(len(rows), kind) for kind in (np.bool_, np.int32, np.int32)),
        )
        if team is None:
            store_answers(self._decoder.decode(self._rank, rows, corrections), result)
            return result
        if not team.running:
            try:
                team.run(load_in_worker, self._decoder, expected=EXPECTED_ERRORS)
            except BaseException:
                team.close()  # or the next call would take them for loaded
                raise
        if not is_shared:
            for decoded in team.run(decode_in_worker, rows, corrections, None, expected=EXPECTED_ERRORS):
                store_answers(decoded, result)
            return result
        shared = empty(rows.shape, np.uint8)
        shared[:] = rows
        team.run(decode_in_worker, shared, corrections, result, expected=EXPECTED_ERRORS)
        return replace(result, **{name: unshared(out) for name, out in vars(result).items() if out is not None})

    def close(self) -> None:
        """Ends the workers. The next `decode` starts them again."""
        if self._team is not None:
            self._team.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _packed(self, syndromes: ArrayLike, bit_packed: bool) -> NDArray[np.uint8]:
        if issparse(syndromes):
            raise BadInput("syndromes must be a dense array; pass syndromes.toarray()")
        try:
            rows, count = np.asarray(syndromes), self.num_detectors
        except ValueError:
            raise BadInput(
                "syndromes must be one array with a row per shot; of Stim's (detectors, observables), pass the first"
            ) from None
        packed_width = ceil_div(count, 8)
        width = packed_width if bit_packed else count
        if rows.ndim != 2 or rows.shape[1] != width:
            cure = ""
            if rows.ndim == 1:
                cure = "; for one shot, pass syndrome[None]"
            elif rows.shape[1:] == (count if bit_packed else packed_width,):
                cure = f"; these look like rows for bit_packed={not bit_packed}"
            elif rows.shape[1:] == (count + self.observables.shape[0],):
                cure = "; if the observables are appended, sample with separate_observables=True instead"
            elif rows.ndim == 2 and len(rows) == width:
                cure = "; if a shot is a column, pass syndromes.T"
            raise BadInput(f"syndromes of {count} detectors need the shape (shots, {width}), not {rows.shape}{cure}")
        if bit_packed:
            if rows.dtype != np.uint8:
                raise BadInput(f"bit-packed syndromes must be uint8, not {rows.dtype}")
            if count % 8 and (rows[:, -1] >> count % 8).any():
                raise BadInput(f"bits past detector {count - 1} are set; pack with bitorder='little', as Stim does")
            return rows
        if rows.dtype.kind not in "biu":
            raise BadInput(f"syndromes must be booleans or the integers 0 and 1, not {rows.dtype}")
        if rows.dtype.kind != "b" and rows.size and (rows.min() < 0 or rows.max() > 1):
            raise BadInput("syndromes hold values other than 0 and 1; for packed bytes, pass bit_packed=True")
        return pack(rows)


@with_keywords_help(Settings)
def estimate(
    problem: ProblemLike,
    /,
    *,
    seconds: float,
    seed: int = 0,
    method: str = "auto",
    detectors: str | None = None,
    **keywords: Any,
) -> Estimate:
    """Estimates the failures per shot, also where they are too rare to count.

    A failure has wrong observables, or a correction that does not explain the syndrome.

    Args:
        problem: As for `Decoder`.
        seconds: About how long to decode, once the decoder is compiled. It may end once it knows the rate to 2%.
        seed: Picks the random numbers. How many are used depends on the clock, so equal calls agree only statistically.
        method: "counting", "importance sampling", "splitting", or "auto" for the first of those that will do.
        detectors: As for `Decoder`.
        {keywords}
            engine='auto' *: as for `Decoder`

    Returns:
        An `Estimate`, whose `rate` has the 95% interval from `low` to `high`.

    Raises:
        BadInput: The problem cannot be read or has no observables, or a keyword is unknown or out of range.
        LaunchError: A device is missing, or the launcher cannot be used.
        MemoryError: `batch_size` shots do not fit the device, or `device_memory`.
        WrongAnswer: An engine has failed a check, as for `Decoder`.

    Warns:
        UserWarning: The replicates disagree, so that the interval may miss the true rate; or as for `Decoder`.

    Example:
        >>> found = estimate({"code": "bb72", "noise": 0.0001}, detectors="basis", seconds=1)
        >>> found.rate < 1e-4
        True
    """
    seconds = checked_value("seconds", seconds, Real(0.001, 10**7))
    seed = checked_value("seed", seed, Integer(0, 2**32 - 1))
    method = checked_value("method", method, Choice(["auto", *METHODS]))
    resources, choice = _resources_and_engine(keywords)
    read = _problem(problem, detectors)
    if not read.model.num_observables:
        raise BadInput(f"{read.name} has no observables, so no logical failure can be seen; add them")
    if not read.exact and method not in ("auto", "counting"):
        raise BadInput(f'{read.name} has disjoint errors, which {method} cannot draw; use method="counting"')
    for warning in read.warnings:
        warn_caller(warning)
    decoder = DeviceDecoder(
        choice, read.model, None, read.model.num_detectors, resources.device_memory, "batch_size" in keywords
    )
    found = resources.run(_estimate, decoder, read, seconds, seed, method)
    if not found.replicates_agree:
        warn_caller(str(found))
    return found


def _resources_and_engine(keywords: dict[str, Any]) -> tuple[Resources, EngineChoice]:
    resources = Resources.taken_from(keywords)
    choice = EngineChoice.of(keywords, Path.cwd())
    if resources.device_memory and not choice.is_ours:
        raise BadInput(f"engine = {choice.name!r} manages its own memory; leave out device_memory")
    return replace(resources, device=choice.device_for(resources.device)), choice


def content_hash(problem: ProblemLike | tuple[Any, ...], detectors: str | None = None) -> str:
    """Returns the `Workload.content_hash` of a study of the same decoding problem.

    It is a hash of the matrices that are decoded, so a circuit and its error model agree, decomposed or not.

    Args:
        problem: What `Decoder` takes, or the matrices `(checks, priors, observables)`.
        detectors: As for `Decoder`. Only a circuit has bases, so any other problem is hashed with all its detectors.

    Raises:
        BadInput: The problem cannot be read.
    """
    if isinstance(problem, tuple):
        problem = model_from_matrices(*problem)
    if isinstance(problem, Model):
        return problem.content_hash()
    read = _problem(problem, None)
    if detectors is not None and read.is_circuit:
        read = replace(read, detectors=detectors)
    return read.model.content_hash()


def _problem(given: object, detectors: str | None) -> Problem:
    if isinstance(given, Mapping):
        table = {**given} if detectors is None else {**given, "detectors": detectors}
        return load_problem(parse_table(ProblemTable, table, "[problem]"), Path())
    detectors = "all" if detectors is None else detectors
    if isinstance(given, str) and "\n" in given.strip():
        raise BadInput("a Decoder takes a text as a path; pass stim.DetectorErrorModel(text) or stim.Circuit(text)")
    if isinstance(given, str | os.PathLike):
        return read_problem(Path(given), detectors)
    if isinstance(given, stim.Circuit | stim.DetectorErrorModel):
        return Problem(given, detectors, f"this {type(given).__name__}")
    if isinstance(given, Model):
        return matrix_problem(given, detectors)
    raise BadInput(
        f"a Decoder needs a stim.DetectorErrorModel, a stim.Circuit or a path, not a {type(given).__name__}; "
        "for a check matrix, use Decoder.from_matrices"
    )


def _estimate(rank: Rank, decoder: DeviceDecoder, problem: Problem, seconds: float, seed: int, method: str) -> Estimate:
    decoder.load(rank)
    return estimate_rate(rank, decoder.fault_decoder(rank), problem, seconds, seed, method)
