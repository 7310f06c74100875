"""Users' own check matrices: in Python, in files, and as CSS codes."""

import itertools
import pickle

import numpy as np
import pytest
from scipy import sparse

from autotune.relay import Decoder
from workloads.errors import BadInput
from workloads.relay.adapter import RelayWorkload
from workloads.relay.description import snippet
from workloads.relay.inputs.matrix_files import read_matrix
from workloads.relay.library import content_hash
from workloads.relay.problem import ProblemTable, load_problem

HAMMING = np.array([[1, 0, 1, 0, 1, 0, 1], [0, 1, 1, 0, 0, 1, 1], [0, 0, 0, 1, 1, 1, 1]])
PRIORS = np.linspace(0.01, 0.07, 7)
SIZES, WEIGHTS = "7 3\n3 4\n", "1 1 2 1 2 2 3\n4 4 4\n"
COLUMNS, ROWS = "1 0 0\n2 0 0\n1 2 0\n3 0 0\n1 3 0\n2 3 0\n1 2 3\n", "1 3 5 7\n2 3 6 7\n4 5 6 7\n"
ALIST = SIZES + WEIGHTS + COLUMNS + ROWS
ROWS_FIRST = "3 7\n4 3\n4 4 4\n1 1 2 1 2 2 3\n" + ROWS + COLUMNS
STEANE = {"x_checks": "h.alist", "z_checks": "h.npz", "noise": 0.03}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "h.alist").write_text(ALIST)
    sparse.save_npz(tmp_path / "h.npz", sparse.csr_matrix(HAMMING))
    np.savez(tmp_path / "all.npz", h=HAMMING, p=PRIORS, logical=np.ones((1, 7)), odd=np.eye(7)[[6]], tall=HAMMING.T)
    np.savetxt(tmp_path / "p.txt", PRIORS, header="priors")
    return tmp_path


def test_corrections_have_the_given_columns_even_equal_empty_or_impossible_ones():
    checks, priors = [[1, 1, 0, 0, 0], [0, 0, 0, 1, 1]], [0.01, 0.2, 0.1, 0, 0.1]
    decoder = Decoder.from_matrices(sparse.coo_array(checks), priors, [[0, 1, 0, 0, 0]], device="cpu")
    result = decoder.decode([[1, 0], [0, 1]], corrections=True)
    assert result.corrections.tolist() == [[0, 1, 0, 0, 0], [0, 0, 0, 0, 1]]
    assert result.observables.tolist() == [[1], [0]]
    assert (decoder.source.num_detectors, decoder.source.num_errors) == (2, 5)


def test_a_decoders_own_matrices_decode_its_kept_detectors_alike():
    table = {"code": "surface", "distance": 3, "noise": 0.01, "detectors": "basis"}
    whole = Decoder(table, device="cpu")
    part = Decoder.from_matrices(whole.checks, whole.priors, whole.observables, device="cpu")
    syndromes = whole.source.compile_detector_sampler(seed=0).sample(200)
    expected = whole.decode(syndromes, corrections=True).corrections
    assert expected.any() and len(whole.kept_detectors) == 16 < whole.num_detectors
    assert np.array_equal(part.decode(syndromes[:, whole.kept_detectors], corrections=True).corrections, expected)
    assert content_hash(part.source) == content_hash(table)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((2 * HAMMING, 0.1), "checks holds 2 in row 0, column 0"),
        ((sparse.coo_array(([1, 1], ([0, 0], [1, 1]))), 0.1), "holds 2 in row 0, column 1"),
        (([[1, np.nan]], 0.1), "holds nan"),
        (([[1, 0], [1]], 0.1), "different lengths"),
        (("h.npz", 0.1), "real numbers"),
        ((HAMMING[0], 0.1), r"shape \(7,\)"),
        ((sparse.coo_array((1, 2**40)), 0.1), "limit is 4,194,304"),
        ((HAMMING.T, PRIORS), "transpose checks"),
        ((HAMMING, 4.6), "log-likelihood"),
        ((HAMMING, np.nan), "holds nan"),
        ((HAMMING, 0.1, np.ones((7, 1))), "observables has the shape .* transpose it"),
    ],
)
def test_bad_matrices_are_refused(arguments, message):
    with pytest.raises(BadInput, match=message):
        Decoder.from_matrices(*arguments)


@pytest.mark.parametrize(
    ("text", "order"),
    [
        (ALIST, None),
        (ALIST.replace(" 0", "").replace(" ", "\t"), None),
        ("\ufeff# Hamming\r\n% [7, 4]\r\n" + ALIST.replace("\n", " \r\n\r\n"), "columns"),
        (ROWS_FIRST, "rows"),
    ],
)
def test_an_alist_is_read_as_programs_write_it(tmp_path, text, order):
    (tmp_path / "h").write_bytes(text.encode())
    assert np.array_equal(read_matrix(tmp_path / "h", order).toarray(), HAMMING)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ROWS_FIRST, 'add alist_order = "rows" for 3 rows of 7 columns'),
        ("", "must begin with"),
        ("4000000 4000000\n1 1\n", "must begin with"),
        (SIZES + WEIGHTS + COLUMNS, "add up to 24, and it lists 12"),
        (ALIST.replace("4 5 6 7", "4 5 6 9"), "different matrices"),
        (ALIST.replace("4 5 6 7", "4 5 6 nan"), "holds nan"),
        ("Hamming\n" + ALIST, "line 1"),
    ],
)
def test_a_bad_alist_is_refused(tmp_path, text, message):
    (tmp_path / "h.alist").write_text(text)
    with pytest.raises(BadInput, match=rf"h\.alist.*{message}"):
        read_matrix(tmp_path / "h.alist")


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr", "dia"])
def test_every_form_that_scipy_saves_is_read(tmp_path, form):
    sparse.save_npz(tmp_path / "h.npz", sparse.coo_array(HAMMING.astype(bool)).asformat(form))
    assert np.array_equal(read_matrix(tmp_path / "h.npz").toarray(), HAMMING)


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_nothing_is_unpickled_and_damage_is_refused(folder):
    np.savez(folder / "object.npz", np.array([Touches(folder / "unpickled")]))
    (folder / "pickle.npy").write_bytes(pickle.dumps(Touches(folder / "unpickled")))
    (folder / "cut.npz").write_bytes((folder / "h.npz").read_bytes()[:-40])
    (folder / "empty.npz").touch()
    np.savez(folder / "outside.npz", format="csr", shape=[1, 2], data=[1], indices=[10**8], indptr=[0, 1])
    for name in ("object.npz", "pickle.npy", "cut.npz", "empty.npz", "outside.npz"):
        with pytest.raises(BadInput, match=f"{name} cannot be read"):
            read_matrix(folder / name)
    assert not (folder / "unpickled").exists()


def test_files_of_one_model_are_one_problem_and_a_snippet_finds_them(folder):
    tables = [
        {"checks": checks, "priors": priors, "observables": "all.npz:logical", "noise_scale": 2}
        for checks, priors in [("h.alist", "p.txt"), ("h.npz", "all.npz:p"), ("all.npz:h", "p.txt")]
    ]
    workloads = [RelayWorkload(table, folder) for table in tables]
    assert len({each.fingerprint for each in workloads}) == 1
    assert workloads[0].content_hash == content_hash((HAMMING, 2 * PRIORS, np.ones((1, 7))))
    names = {}
    exec(snippet(ProblemTable(**tables[1]), folder).replace("{best}", "{'device': 'cpu'}"), names)
    assert np.array_equal(names["decoder"].priors, 2 * PRIORS) and names["predicted"].shape == (1000, 1)


@pytest.mark.parametrize(("basis", "rows"), [("x", [0, 1, 2]), ("z", [3, 4, 5])])
def test_the_steane_code_gets_its_logical_operator_and_two_thirds_of_the_noise(folder, basis, rows):
    problem = load_problem(ProblemTable(**STEANE, basis=basis, detectors="basis"), folder)
    checks, (logical,) = problem.model.checks.toarray(), problem.model.observables.toarray()
    assert problem.kept.tolist() == rows and not problem.warnings
    assert sorted(checks.T.tolist()) == sorted(HAMMING.T.tolist())
    assert problem.model.priors == pytest.approx([0.02] * 7)
    for error in map(np.array, itertools.product((0, 1), repeat=7)):
        if not (checks @ error % 2).any():  # the stabilizers have even weight, and the logical operators odd
            assert logical @ error % 2 == error.sum() % 2
    assert load_problem(ProblemTable(**STEANE, basis=basis), folder).model.checks.shape == (6, 21)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (STEANE | {"z_checks": "all.npz:odd"}, "do not commute: row . of .*h.alist and row 0 of"),
        (STEANE | {"z_checks": "all.npz:tall"}, "a column for each qubit"),
        (STEANE | {"z_checks": None}, "needs both"),
        (STEANE | {"noise": None}, "error rate"),
        (STEANE | {"priors": "p.txt"}, "priors goes with checks"),
        ({"checks": "h.npz"}, "exactly one of priors"),
        ({"checks": "all.npz", "noise": 0.1}, "name one, as in 'all.npz:h'"),
        ({"checks": "all.npz:logicl", "noise": 0.1}, "did you mean 'logical'"),
        ({"checks": "hh.npz", "noise": 0.1}, "did you mean 'h.npz'"),
        ({"checks": "h.npz", "priors": "h.alist"}, "a probability for each column"),
        ({"checks": "h.npz", "priors": "p.txt", "noise_scale": 20}, "past 1"),
    ],
)
def test_a_bad_table_of_matrices_says_what_to_change(folder, table, message):
    with pytest.raises(BadInput, match=message):
        RelayWorkload(table, folder)
