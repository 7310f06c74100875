"""What `solve` refuses, and what it warns of."""

import pytest

import autotune
from tests.workloads.sci.cases import fcidump_text, random_hamiltonian, solve_here, with_exchange
from workloads.errors import BadInput, Infeasible

SMALL, LARGER = random_hamiltonian(5, 2, 2), random_hamiltonian(8, 2, 1)


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"max_determinants": 0}, "max_determinants"),
        ({"infer_btach": 4}, "did you mean 'infer_batch'"),
        ({"selector": "netwrok"}, "did you mean 'network'"),
        ({"growth": 1}, "from 1.1"),
        ({"tile": 3}, "power of two"),
        ({"devices": 0}, "devices"),
        ({"spin": 1}, "4 electrons cannot have a spin"),
        ({"spin": -2}, "spin"),
        ({"spin": 2, "start": "22000"}, "3 α and 1 β"),
        ({"spin": 0, "start": "aabb0", "max_determinants": 1}, "needs 6 determinants"),
        ({"start": "22200"}, "2 α and 2 β"),
        ({"device_memory": "lots"}, "not an amount of memory"),
        ({"checkpoint": "no/such/folder/state"}, "does not exist"),
    ],
)
def test_a_bad_argument_is_named(asked, cause):
    with pytest.raises(BadInput, match=cause):
        solve_here(SMALL, **asked)


def test_too_little_memory_is_refused_with_its_cure():
    with pytest.raises(Infeasible, match="lower max_determinants"):
        solve_here(LARGER, 224, device_memory="50kB")
    with pytest.raises(Infeasible, match="lower energy_batch"):
        solve_here(LARGER, 224, device_memory="1MB", energy_batch=224)


def test_the_warning_of_another_spin_points_at_the_callers_line(tmp_path):
    (tmp_path / "FCIDUMP").write_text(fcidump_text(with_exchange(random_hamiltonian(6, 2, 1), 0.5)))
    with pytest.warns(RuntimeWarning, match="give spin") as caught:
        autotune.sci.solve(autotune.sci.read_fcidump(tmp_path / "FCIDUMP"), 50, selector="perturbative", device="cpu")
    assert [warning.filename for warning in caught] == [__file__]
