"""Small systems, their exact answers, and the checks that every engine must pass."""

import json
import warnings
from dataclasses import replace
from itertools import combinations

import numpy as np

from runners.rank import single_rank
from workloads.sci.engines.memory import NETWORK_FEATURES
from workloads.sci.hamiltonian.determinants import pack, to_sort_keys, unpack
from workloads.sci.hamiltonian.excitation_tables import NEGLIGIBLE
from workloads.sci.hamiltonian.integrals import Filling, Hamiltonian, pair_index
from workloads.sci.library import solve
from workloads.sci.reference import SlaterCondon
from workloads.sci.settings import Settings
from workloads.sci.solver.pipeline import Pipeline

CHEMICAL_ACCURACY = 1.6e-3
N2 = {"atom": "N 0 0 0; N 0 0 1.0977", "basis": "sto-3g"}
WATER = "O 0 0 0.1173; H 0 0.7572 -0.4692; H 0 -0.7572 -0.4692"


def reference_entries(folder, kind):
    return json.loads((folder / "sci" / "reference.json").read_text())[kind]


def random_hamiltonian(orbitals, alpha, beta, seed=0, active=None, strength=0.05):
    """Orbital energies that rise, and random integrals among the `active` orbitals (by default all)."""
    random = np.random.default_rng(seed)
    inside = np.isin(np.arange(orbitals), range(orbitals) if active is None else active)
    p, q = np.tril_indices(orbitals)

    def symmetric(chosen):
        matrix, rows = np.zeros((len(chosen),) * 2), np.flatnonzero(chosen)
        block = strength * random.standard_normal((len(rows),) * 2)
        matrix[np.ix_(rows, rows)] = (block + block.T) / 2
        return matrix

    one_body = symmetric(inside) + np.diag(0.4 * np.arange(orbitals))
    return Hamiltonian(Filling(orbitals, alpha, beta), 1.25, one_body, symmetric(inside[p] & inside[q]))


# Each has integrals on both sides of a boundary between bits: (orbitals, the active ones).
WIDE = {
    "bits 31 and 32": (20, (0, 10, 11, 12, 13, 19)),
    "bits 63 and 64 of 84": (42, (0, 21, 22, 31, 32, 41)),
    "all 128 bits": (64, (0, 1, 31, 32, 62, 63)),
    "three words": (66, (0, 61, 62, 63, 64, 65)),
}


def strings(filling, determinants):
    """Tuples of occupied spin orbitals, as bit strings."""
    occupations = np.zeros((len(determinants), filling.qubits), bool)
    for row, occupied in zip(occupations, determinants, strict=True):
        row[list(occupied)] = True
    return pack(occupations)


def tuples(filling, determinants):
    return [tuple(np.flatnonzero(row).tolist()) for row in unpack(determinants, filling.qubits)]


def all_determinants(filling, active=None):
    n, active = filling.orbitals, range(filling.orbitals) if active is None else active
    betas = [tuple(n + x for x in beta) for beta in combinations(active, filling.beta)]
    return [alpha + beta for alpha in combinations(active, filling.alpha) for beta in betas]


def exact_energy(hamiltonian, active=None):
    return np.linalg.eigvalsh(SlaterCondon(hamiltonian).matrix(all_determinants(hamiltonian.filling, active)))[0]


def fcidump_text(hamiltonian):
    filling, pairs = hamiltonian.filling, np.transpose(np.tril_indices(hamiltonian.filling.orbitals)) + 1
    lines = [f"&FCI NORB={filling.orbitals},NELEC={filling.electrons},MS2={filling.alpha - filling.beta},", "&END"]
    for a, b in zip(*np.nonzero(np.tril(hamiltonian.two_body)), strict=True):
        lines.append(" ".join(map(str, (hamiltonian.two_body[a, b], *pairs[a], *pairs[b]))))
    lines += [f"{hamiltonian.one_body[p - 1, q - 1]} {p} {q} 0 0" for p, q in pairs]
    return "\n".join([*lines, f"{hamiltonian.core} 0 0 0 0", ""])


def cpu_pipeline(hamiltonian, rank=None, cap_bytes=2**30, **settings):
    from workloads.sci.engines.cpu.engine import CpuEngine

    chosen = Settings.of(settings)
    return Pipeline(
        rank or single_rank("cpu"), CpuEngine(hamiltonian).with_settings(chosen), hamiltonian, chosen, cap_bytes
    )


def random_network(width=Settings.width):
    """Weights whose corrections are large enough to change a selection."""
    return np.random.default_rng(0).standard_normal((NETWORK_FEATURES + 1, width)) * 0.15


def solve_here(hamiltonian, *arguments, **more):
    """Random integrals in a part of their space seldom have a pure spin, so that warning is left to its own test."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "the solution has ⟨S²⟩")
        return solve(hamiltonian, *arguments, **{"device": "cpu", "selector": "perturbative", **more})


def with_exchange(hamiltonian, exchange):
    """Adds exchange between all orbitals and a repulsion within each, which by Hund's rule favour high spins."""
    p, q = np.tril_indices(hamiltonian.filling.orbitals)
    return replace(hamiltonian, two_body=hamiltonian.two_body + np.diag(exchange * np.where(p == q, 4, 1)))


def check_generation(engine, hamiltonian, sources, active=None):
    """Couplings and diagonals, with and without a cutoff that bites."""
    filling, rules, random = hamiltonian.filling, SlaterCondon(hamiltonian), np.random.default_rng(1)
    space = all_determinants(filling, active)
    chosen = [space[k] for k in [-1, *random.permutation(len(space) - 1)][:sources]]
    cutoffs, weights = np.resize([NEGLIGIBLE, 0.03], len(chosen)), random.standard_normal(len(chosen))
    on_device = [engine.upload(array) for array in (strings(filling, chosen), cutoffs, weights)]
    counts = engine.count(*on_device[:2])
    lengths = engine.download(counts).sum(axis=1)
    targets, values = map(engine.download, engine.generate(*on_device, counts, int(lengths.sum())))
    found = list(zip(tuples(filling, targets), values, strict=True))
    for source, cutoff, weight, end, length in zip(chosen, cutoffs, weights, lengths.cumsum(), lengths, strict=True):
        elements = {other: rules.element(other, source) for other in space if other != source}
        expected = {other: weight * value for other, value in elements.items() if abs(value) > cutoff}
        mine = dict(found[end - length : end])
        assert length == len(expected) and mine.keys() == expected.keys()
        np.testing.assert_allclose([mine[key] for key in expected], list(expected.values()), atol=1e-12)
    diagonal = engine.download(engine.diagonal(on_device[0])) + hamiltonian.core
    np.testing.assert_allclose(diagonal, [rules.element(one, one) for one in chosen], atol=1e-11)
    return len(found)


def check_against_pyscf(engine, hamiltonian, sources, active):
    """Columns of H within the `active` orbitals, signs included."""
    from pyscf.fci import cistring, direct_spin1

    filling, n, size = hamiltonian.filling, hamiltonian.filling.orbitals, len(active)
    pair, electrons = pair_index(n)[np.ix_(active, active)], (filling.alpha, filling.beta)
    integrals = hamiltonian.one_body[np.ix_(active, active)], hamiltonian.two_body[pair][:, :, pair]
    operator = direct_spin1.absorb_h1e(*integrals, size, electrons, 0.5)
    alphas, betas = (np.array(active)[cistring.gen_occslst(range(size), count)] for count in electrons)
    space = [(*alpha.tolist(), *(n + beta).tolist()) for alpha in alphas for beta in betas]
    for place in np.random.default_rng(2).permutation(len(space))[:sources]:
        unit = np.eye(1, len(space), place).reshape(len(alphas), len(betas))
        source, cutoff, weight = map(engine.upload, (strings(filling, [space[place]]), [NEGLIGIBLE], [1.0]))
        counts = engine.count(source, cutoff)
        targets, values = map(engine.download, engine.generate(source, cutoff, weight, counts, int(counts.sum())))
        column = np.zeros(len(space))
        column[[space.index(target) for target in tuples(filling, targets)]] = values
        column[place] = engine.download(engine.diagonal(source))[0]
        np.testing.assert_allclose(
            column, direct_spin1.contract_2e(operator, unit, size, electrons).ravel(), atol=1e-11
        )


def check_compaction(engine, words, rows, clash):
    """With `clash`, different keys share their first word."""
    random = np.random.default_rng(rows)
    pool = to_sort_keys(random.integers(-(2**63), 2**63, (rows // 3 + 1, words)))
    if clash:
        pool[1::2, 0] = pool[:-1:2, 0]
    keys, values = pool[random.integers(len(pool), size=rows)], random.standard_normal(rows)
    expected, inverse = np.unique(keys, axis=0, return_inverse=True)
    found, sums = map(engine.download, engine.sum_duplicates(engine.upload(keys), engine.upload(values)))
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_allclose(sums, np.bincount(inverse.ravel(), values), atol=1e-12)


def check_lookup(engine, words, size):
    random = np.random.default_rng(size)
    pool = random.choice([-(2**63), -1, 0, 2**63 - 1], (3 * size, words))
    pool[:, -1] = random.permutation(3 * size) - size  # rows are distinct, and differ late
    space, asked = pool[:size], random.permutation(3 * size)
    rows, positions = map(
        engine.download, engine.locate(engine.index(engine.upload(space)), engine.upload(pool[asked]))
    )
    np.testing.assert_array_equal(rows, np.flatnonzero(asked < size))
    np.testing.assert_array_equal(positions, asked[asked < size])
