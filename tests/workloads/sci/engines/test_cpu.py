"""The CPU engine, against the Slater-Condon rules, PySCF and NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.workloads.sci.cases import (
    WIDE,
    check_against_pyscf,
    check_compaction,
    check_generation,
    check_lookup,
    random_hamiltonian,
)
from workloads.sci.engines.cpu.engine import CpuEngine
from workloads.sci.hamiltonian.determinants import from_sort_keys, pack, to_sort_keys, unpack
from workloads.sci.settings import Settings
from workloads.sci.solver.stages.selection import TopK

ANY_ENGINE = CpuEngine(random_hamiltonian(2, 1, 1))


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=pytest.mark.long if name == "all 128 bits" else ()) for name in WIDE]
)
def test_couplings_across_word_boundaries_match_slater_condon_and_pyscf(name):
    orbitals, active = WIDE[name]
    hamiltonian = random_hamiltonian(orbitals, 3, 2, active=active)
    assert check_generation(CpuEngine(hamiltonian), hamiltonian, 12, active) > 500
    check_against_pyscf(CpuEngine(hamiltonian), hamiltonian, 12, active)


@pytest.mark.parametrize("tile", [1, 4, 64, 1024])
def test_every_tile_gives_the_same_couplings(tile):
    hamiltonian = random_hamiltonian(5, 2, 2)
    assert check_generation(CpuEngine(hamiltonian).with_settings(Settings(tile=tile)), hamiltonian, 70) > 1000


def test_rows_of_several_blocks():
    hamiltonian = random_hamiltonian(13, 1, 1)  # an α-β row has 144 entries
    assert check_generation(CpuEngine(hamiltonian), hamiltonian, 10) > 1000


@pytest.mark.parametrize("filling", [(1, 1, 0), (1, 1, 1), (4, 1, 0), (4, 0, 2), (4, 4, 1), (4, 4, 4)])
def test_empty_and_full_shells(filling):
    hamiltonian = random_hamiltonian(*filling)
    check_generation(CpuEngine(hamiltonian), hamiltonian, 6)


@pytest.mark.parametrize(("words", "clash"), [(1, False), (2, False), (2, True), (3, True)])
@pytest.mark.parametrize("rows", [1, 300, 40_000])
def test_compaction_and_lookup_match_numpy(words, clash, rows):
    check_compaction(ANY_ENGINE, words, rows, clash)
    check_lookup(ANY_ENGINE, words, rows)


@given(st.integers(1, 256), st.integers(0, 2**32))
def test_packing_and_scrambling_lose_nothing(qubits, seed):
    occupations = np.random.default_rng(seed).integers(2, size=(5, qubits))
    np.testing.assert_array_equal(unpack(from_sort_keys(to_sort_keys(pack(occupations))), qubits), occupations)


@given(st.integers(1, 60), st.integers(1, 50), st.integers(0, 2**32))
def test_the_running_top_breaks_ties_by_determinant_whatever_the_batch(size, batch, seed):
    random = np.random.default_rng(seed)
    determinants, amplitudes = random.permutation(50)[:, None] - 25, random.integers(4, size=50) / 4
    top = TopK(ANY_ENGINE, size, determinants[:0], amplitudes[:0])
    for start in range(0, 50, batch):
        top.add(determinants[start : start + batch], amplitudes[start : start + batch])
    expected = determinants[np.lexsort((determinants[:, 0], -amplitudes))[:size], 0]
    assert sorted(top.best()[0][:, 0]) == sorted(expected)
