"""Determinants that a quantum computer sampled, in the forms that qiskit-addon-sqd takes.

A bitstring is written as Qiskit writes it, with qubit 0 on the right. Qubit p is the α electron of orbital p, and qubit
p + orbitals the β one. A CI string is a whole number whose bit p is orbital p of one spin.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from workloads.errors import BadInput
from workloads.sci.hamiltonian.determinants import pack, unpack
from workloads.sci.hamiltonian.integrals import Hamiltonian

_FORMS = (
    'give a determinant such as "22ab00", an earlier Solution, or samples: a dict of counts, a BitArray, a matrix of '
    "bools with a row for each (alone, or in a tuple with their probabilities), a tuple of α and β CI strings, or an "
    "SCIState"
)
_PAIRS_PER_PLACE = 16  # of α and β strings that are looked at, for each determinant that the space can hold
_CHUNK = 2**14


def read_samples(samples: Any, hamiltonian: Hamiltonian, limit: int) -> tuple[np.ndarray, np.ndarray]:
    """The distinct determinants and their shares of the samples, the most frequent first, and then the lowest.

    CI strings stand for all their pairs. Where those are far more than `limit`, only the lower ones are made.
    Raises BadInput if `samples` has none of the forms, or does not fit the Hamiltonian's electrons and orbitals.
    """
    counts = None
    if isinstance(samples, Mapping):
        occupations, counts = _from_matrix(list(samples), hamiltonian), _counts(samples.values())
    elif hasattr(samples, "num_bits") and hasattr(samples, "array"):  # Qiskit's BitArray, of big-endian bytes
        bits = np.unpackbits(samples.array, axis=-1)[..., -samples.num_bits :]
        occupations = _from_matrix(bits.reshape(-1, samples.num_bits), hamiltonian)
    elif hasattr(samples, "ci_strs_a") and hasattr(samples, "amplitudes"):  # qiskit-addon-sqd's SCIState
        occupations, counts = _from_amplitudes(samples, hamiltonian, _PAIRS_PER_PLACE * limit)
    elif isinstance(samples, tuple) and len(samples) == 2 and getattr(samples[0], "ndim", 0) == 2:
        occupations, counts = _from_matrix(samples[0], hamiltonian), _counts(np.ravel(samples[1]))
        if len(counts) != len(occupations):
            raise BadInput(
                f"start has {len(occupations):,} bitstrings and {len(counts):,} probabilities; give one each"
            )
    elif isinstance(samples, tuple) and len(samples) == 2 and all(map(_is_ci_strings, samples)):
        occupations = _from_ci_strings(samples, hamiltonian, _PAIRS_PER_PLACE * limit)
    else:
        occupations = _from_matrix(samples, hamiltonian)
    determinants, copies = np.unique(pack(occupations), axis=0, return_inverse=True)
    weights = np.bincount(copies.ravel(), counts)
    chunks = np.array_split(determinants, 1 + len(determinants) // _CHUNK)
    energies = np.concatenate([hamiltonian.diagonal(unpack(chunk, hamiltonian.filling.qubits)) for chunk in chunks])
    order = np.lexsort([energies.round(9), -weights])
    return determinants[order], weights[order] / weights.sum()


def _counts(values: Iterable[Any]) -> np.ndarray:
    counts = np.array([value if isinstance(value, int | float | np.number) else np.nan for value in values])
    if not (np.isfinite(counts).all() and (counts >= 0).all() and counts.any()):
        raise BadInput("the values of start must be counts or probabilities: numbers from 0, and not all 0")
    return counts.astype(float)


def _from_matrix(rows: Any, hamiltonian: Hamiltonian) -> np.ndarray:
    """Occupations from rows of bits, or from texts of them."""
    filling = hamiltonian.filling
    if not isinstance(rows, Sequence | np.ndarray) or isinstance(rows, bytes) or getattr(rows, "ndim", 1) == 0:
        raise BadInput(f"start cannot be a {type(rows).__name__}; {_FORMS}")
    if not len(rows):
        raise BadInput("start has no samples; give at least one, or leave it out")
    if not isinstance(rows, np.ndarray) or rows.ndim == 1:
        rows = [
            np.frombuffer(row.replace(" ", "").encode(), np.uint8) - ord("0") if isinstance(row, str) else row
            for row in rows
        ]
        if any(np.ndim(row) != 1 for row in rows):
            raise BadInput(f"start must have a whole bitstring for each sample, not a single value; {_FORMS}")
    elif rows.ndim != 2:
        raise BadInput(f"start has the shape {rows.shape}; {_FORMS}")
    for length in {rows.shape[1]} if isinstance(rows, np.ndarray) else set(map(len, rows)):
        if length != filling.qubits:
            raise BadInput(
                f"start has a bitstring of {length} bits, and these {filling.orbitals} orbitals need {filling.qubits}; "
                "sample the same active space, and leave out any other qubits"
            )
    bits = np.asarray(rows)
    if not ((bits == 0) | (bits == 1)).all():
        raise BadInput(f"the bitstrings of start may hold only 0 and 1; {_FORMS}")
    occupations = bits[:, ::-1].astype(np.uint8)
    electrons = occupations.reshape(len(bits), 2, -1).sum(axis=2)
    (wrong,) = np.nonzero((electrons != (filling.alpha, filling.beta)).any(axis=1))
    if len(wrong):
        example, (alpha, beta) = "".join(map(str, occupations[wrong[0], ::-1])), electrons[wrong[0]]
        cure = "drop or repair those, as qiskit-addon-sqd's postselect_by_hamming_right_and_left and "
        cure += "recover_configurations do"
        if len(wrong) == len(bits):
            cure = "check the charge, the spin and the order of the bits, which have α on the right and β on the left"
        raise BadInput(
            f"{len(wrong):,} of the {len(bits):,} bitstrings of start have the wrong electron count: {example} has "
            f"{alpha} α and {beta} β electrons, and the problem {filling.alpha} and {filling.beta}; {cure}"
        )
    return occupations


def _from_amplitudes(state: Any, hamiltonian: Hamiltonian, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The occupations and weights of the `most` heaviest pairs of an `SCIState`'s α and β strings."""
    filling, weights = hamiltonian.filling, np.square(abs(np.asarray(state.amplitudes)))
    alphas = _strings(state.ci_strs_a, "α", filling.alpha, filling.orbitals)
    betas = _strings(state.ci_strs_b, "β", filling.beta, filling.orbitals)
    rows, columns = np.unravel_index(np.argsort(-weights, axis=None, kind="stable")[:most], weights.shape)
    return np.hstack([alphas[rows], betas[columns]]), _counts(weights[rows, columns])


def _is_ci_strings(strings: Any) -> bool:
    if not isinstance(strings, Sequence | np.ndarray) or getattr(strings, "ndim", 1) != 1:
        return False
    return all(isinstance(one, int | np.integer) and not isinstance(one, bool) for one in strings)


def _from_ci_strings(pair: tuple[Any, Any], hamiltonian: Hamiltonian, most: int) -> np.ndarray:
    """Occupations of at most `most` pairs: those where the product of the strings' ranks in energy is least."""
    filling = hamiltonian.filling
    alphas = _strings(sorted(set(pair[0])), "α", filling.alpha, filling.orbitals)
    betas = _strings(sorted(set(pair[1])), "β", filling.beta, filling.orbitals)
    for _ in range(2):  # each spin's strings are ranked beside the other's best
        energies = hamiltonian.diagonal(np.hstack([alphas, np.broadcast_to(betas[0], alphas.shape)]))
        alphas = alphas[energies.round(9).argsort(kind="stable")]
        energies = hamiltonian.diagonal(np.hstack([np.broadcast_to(alphas[0], betas.shape), betas]))
        betas = betas[energies.round(9).argsort(kind="stable")]
    bound = len(alphas) * len(betas)
    while (partners := np.minimum(bound // np.arange(1, len(alphas) + 1), len(betas))).sum() > most:
        bound = bound * 7 // 8
    columns = np.concatenate([np.arange(count) for count in partners])
    return np.hstack([np.repeat(alphas, partners, axis=0), betas[columns]])


def _strings(strings: Any, spin: str, electrons: int, orbitals: int) -> np.ndarray:
    """The occupations of one spin's CI strings."""
    numbers = list(map(int, strings))
    if not numbers:
        raise BadInput(f"start has no {spin} strings; give at least one")
    for number in numbers:
        if not 0 <= number < 2**orbitals:
            raise BadInput(
                f"the {spin} string {number} of start does not fit {orbitals} orbitals; sample the same active space"
            )
        if number.bit_count() != electrons:
            raise BadInput(
                f"the {spin} string {number} of start has the wrong electron count: {number.bit_count()}, and the "
                f"problem has {electrons}; give the α strings first, and check the charge and the spin"
            )
    return np.array([[number >> orbital & 1 for orbital in range(orbitals)] for number in numbers], np.uint8)
