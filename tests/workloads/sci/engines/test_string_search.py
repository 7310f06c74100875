"""The CPU's search for couplings within a space, against the Slater-Condon rules."""

import tracemalloc

import numpy as np
import pytest
from scipy.sparse import csr_array

from tests.workloads.sci.cases import WIDE, all_determinants, random_hamiltonian, strings
from workloads.sci.engines.cpu.engine import CpuEngine
from workloads.sci.engines.cpu.string_search import StringSearch
from workloads.sci.hamiltonian.determinants import pack
from workloads.sci.reference import SlaterCondon


@pytest.mark.parametrize(
    ("filling", "active"),
    [
        *(((orbitals, 3, 2), active) for orbitals, active in map(WIDE.get, ("bits 31 and 32", "bits 63 and 64 of 84"))),
        pytest.param((66, 3, 2), WIDE["three words"][1], marks=pytest.mark.long),
        ((32, 2, 2), (0, 1, 2, 30, 31)),
        *((filling, None) for filling in [(6, 3, 3), (1, 1, 1), (5, 2, 0), (4, 0, 1), (4, 4, 2)]),
    ],
)
def test_rows_follow_the_slater_condon_rules(filling, active):
    hamiltonian = random_hamiltonian(*filling, active=active)
    whole = all_determinants(hamiltonian.filling, active)
    space = [whole[k] for k in np.random.default_rng(0).permutation(len(whole))[:70]]
    search, size = StringSearch(hamiltonian, strings(hamiltonian.filling, space), 40, 2**30), len(space)
    blocks = [search.block(start, min(start + 40, size)) for start in range(0, size, 40)]
    found = np.vstack([csr_array(block[::-1], (len(block[0]) - 1, size)).toarray() for block in blocks])
    expected = SlaterCondon(hamiltonian).matrix(space)
    np.testing.assert_allclose(found, expected - np.diag(expected.diagonal()), atol=1e-12)


def test_a_search_keeps_to_its_room_or_leaves_the_rows_to_generation():
    hamiltonian, random = random_hamiltonian(16, 6, 6), np.random.default_rng(0)
    space = np.unique(pack((random.random((2000, 2, 16)).argsort(axis=2) < 6).reshape(2000, -1)), axis=0)
    engine, rows, searched = CpuEngine(hamiltonian), slice(0, len(space)), []
    engine.row_search(space, rows, 16, 2**30).block(0, 1)  # compiling allocates too
    for room_bytes in np.geomspace(2e5, 1e7, 12).astype(int).tolist():
        tracemalloc.start()
        search = engine.row_search(space, rows, 16, room_bytes)
        searched.append(search is not None and len(search.block(0, 16)[0]) == 17)
        assert tracemalloc.get_traced_memory()[1] <= room_bytes
        tracemalloc.stop()
    assert searched[-1] and not searched[0]
