"""Circuits, generated codes and files as people save them."""

import numpy as np
import pytest
import stim
from scipy.stats import fisher_exact

from autotune.relay import Decoder
from workloads.errors import BadInput
from workloads.relay.adapter import RelayWorkload
from workloads.relay.experiment.sampling import shot_source
from workloads.relay.problem import Problem, ProblemTable, load_problem, read_problem

CIRCUIT = "R 0 1\nX_ERROR(0.1) 0 1\nM 0 1\nDETECTOR rec[-1] rec[-2]\nOBSERVABLE_INCLUDE(0) rec[-1]\n"
DEM = "error(0.1) D0 L0\nrepeat 2 {\n    error(0.2) D0 D1\n    shift_detectors 1\n}\n"


def sizes(model):
    return model.num_detectors, model.num_mechanisms, model.num_edges, model.num_observables


def generated(code, **more):
    return load_problem(ProblemTable(code=code, noise=0.003, **more), None)


def long(*values):
    return pytest.param(*values, marks=pytest.mark.long)


@pytest.mark.parametrize(
    ("name", "published"),
    [
        ("bb18_X_p003.stim", (54, 1818, 8874, 4)),
        ("bb72_X_p003.stim", (432, 16200, 91188, 12)),
        ("bb72_Z_p003.stim", (432, 16164, 91116, 12)),
        ("bb72_X_p003_basis.dem", (252, 2232, 7776, 12)),
        ("gross_X_p003_basis.dem", (936, 8784, 30672, 12)),
        ("gross_XZ_p003.stim", (1872, 71280, 419904, 24)),
        ("two_gross_X_p003_basis.dem", (2736, 26208, 91584, 12)),
        long("gross_X_p003.stim", (1728, 67824, 391464, 12)),
        long("gross_X_p005.stim", (1728, 67824, 391464, 12)),
        long("two_gross_X_p003.stim", (5184, 206496, 1201104, 12)),
        long("two_gross_XZ_p003.stim", (5472, 213408, 1257984, 24)),
    ],
)
def test_matrices_have_the_published_sizes(reference_data, name, published):
    assert sizes(read_problem(reference_data / "qec" / name).model) == published


@pytest.mark.parametrize(
    ("name", "published"),
    [("surface7_X_p003.stim", (336, 5881, 18141, 1)), ("color5_X_p001.stim", (90, 3299, 13676, 1))],
)
def test_mechanisms_that_stim_repeats_around_a_loop_are_merged(reference_data, name, published):
    """The published sizes count them twice. Stim merges them too, once it has no loops to keep."""

    def counted(dem):
        errors = [error.targets_copy() for error in dem.flattened() if error.type == "error"]
        edges = sum(target.is_relative_detector_id() for targets in errors for target in targets)
        return dem.num_detectors, len(errors), edges, dem.num_observables

    problem = read_problem(reference_data / "qec" / name)
    assert counted(problem.source.detector_error_model()) == published
    flat = problem.source.detector_error_model(flatten_loops=True)
    assert sizes(problem.model) == counted(flat)
    assert np.sort(problem.model.priors) == pytest.approx(sorted(e.args_copy()[0] for e in flat if e.type == "error"))


@pytest.mark.parametrize("code", ["bb72", "gross", long("two_gross")])
def test_the_basis_gives_the_reference_model(reference_data, code):
    ours = read_problem(reference_data / "qec" / f"{code}_X_p003.stim", "basis").model
    theirs = read_problem(reference_data / "qec" / f"{code}_X_p003_basis.dem").model
    assert (ours.checks != theirs.checks).nnz == (ours.observables != theirs.observables).nnz == 0
    assert ours.priors == pytest.approx(theirs.priors, rel=1e-12)


@pytest.mark.parametrize("basis", "xz")
def test_the_basis_of_a_surface_code_is_the_checks_that_start_out_known(basis):
    problem = generated(f"surface_code:rotated_memory_{basis}", distance=3, detectors="basis")
    places = problem.source.get_detector_coordinates()
    known = {(x, y) for x, y, time in places.values() if time == 0}
    assert problem.kept.tolist() == [index for index, (x, y, _) in places.items() if (x, y) in known]


def test_observables_in_both_bases_keep_both(reference_data):
    assert len(read_problem(reference_data / "qec" / "gross_XZ_p003.stim", "basis").kept) == 1872


@pytest.mark.parametrize(
    ("code", "published"),
    [
        ("bb72", (432, 16200, 91188, 12)),
        ("gross", (1728, 67824, 391464, 12)),
        long("two_gross", (5184, 206496, 1201104, 12)),
    ],
)
def test_generated_circuits_have_the_reference_sizes(code, published):
    assert sizes(generated(code).model) == published


@pytest.mark.parametrize("shots", [600, long(40000)])
def test_the_generated_gross_circuit_decodes_like_the_reference(reference_data, shots):
    """At a noise where failures are common."""
    ours = load_problem(ProblemTable(code="gross", noise=0.005), None).source
    failures, iterations = [], []
    for circuit in (ours, stim.Circuit.from_file(reference_data / "qec" / "gross_X_p005.stim")):
        syndromes, truth = circuit.compile_detector_sampler(seed=1).sample(shots, separate_observables=True)
        result = Decoder(circuit, detectors="basis", legs=2).decode(syndromes)
        failures.append(int(((result.observables != truth).any(axis=1) | ~result.converged).sum()))
        iterations.append(result.iterations)
    assert 0.02 * shots < failures[0] < 0.6 * shots
    assert fisher_exact([[count, shots - count] for count in failures]).pvalue > 1e-4
    assert abs(iterations[0].mean() - iterations[1].mean()) < 4 * np.sqrt(2 * iterations[1].var() / shots)


def test_one_round_is_a_memory_experiment_too():
    assert generated("bb72", rounds=1).model.num_detectors == 72


def test_disjoint_errors_are_approximated_for_decoding_and_sampled_exactly():
    problem = Problem(
        stim.Circuit("E(0.3) X0\nELSE_CORRELATED_ERROR(0.4) X1\nM 0 1\nDETECTOR rec[-2]\nDETECTOR rec[-1]")
    )
    assert problem.model.priors == pytest.approx([0.3, 0.7 * 0.4])
    seen = np.bincount(shot_source(problem).sample(0, np.arange(4000)).syndromes[:, 0], minlength=4)
    assert seen[3] == 0  # the model would have both errors in 8% of the shots
    assert seen[:3] / 4000 == pytest.approx([0.42, 0.3, 0.28], abs=0.04)


@pytest.mark.parametrize(("key", "text"), [("circuit", CIRCUIT), ("dem", DEM)])
@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "# Pêlagos {\n\n" + text.replace("\n", "  \n\n").rstrip(),
        lambda text: text.replace(" ", "\t"),
        lambda text: text.replace("error", "ERROR").replace("DETECTOR", "detector"),
    ],
)
def test_the_fingerprint_is_of_the_content(tmp_path, key, text, save):
    for name, content in {"clean": text, "é saved": save(text), "other": text.replace("0.1", "0.11")}.items():
        (tmp_path / name).write_bytes(content.encode())
    clean, saved, other = (RelayWorkload({key: name}, tmp_path).fingerprint for name in ("clean", "é saved", "other"))
    assert clean == saved != other


@pytest.mark.parametrize(
    ("key", "text", "message"),
    [
        ("dem", "repeat 1000000000 {\nerror(0.1) D0\nshift_detectors 1\n}", "too large for memory"),
        ("dem", "repeat 4294967296 {\nrepeat 4294967296 {\nerror(0.1) D0\n}\n}", "too large for memory"),
        ("dem", "repeat[x] 1000000000{ # }\nshift_detectors 0\n}", "too large for memory"),
        ("circuit", "REPEAT 1000000000 {\nM(0.1) 0\nDETECTOR rec[-1]\n}", "too large for memory"),
        ("circuit", "REPEAT 1 {\n" * 100_000, "more than 32 deep"),
        ("dem", "error(0.1) D4000000000", "4,000,000,001 detectors"),
        ("circuit", "M 0\nOBSERVABLE_INCLUDE(1000000000) rec[-1]", "observables, and the limit"),
        ("dem", "error(0.1) D0\nerror(1.5) D1", "line 2"),
        ("dem", "error(0,1) D0", "line 1"),
        ("circuit", "My circuit\n" + CIRCUIT, "line 1 .'My circuit'"),
        ("circuit", "M\u00a00\n", "line 1"),
        ("circuit", "REPEAT 2 {\nM 0\n", "Unterminated"),
        ("circuit", DEM, "give it as `dem`"),
        ("dem", CIRCUIT, "give it as `circuit`"),
        ("dem", "# nothing\n", "no instructions"),
        ("dem", "error(0.1) D0\n\0error(0.1) D1", "NUL"),
        ("circuit", "H 0\nM 0\nDETECTOR rec[-1]", "non-deterministic"),
        ("circuit", "M 0\nDETECTOR rec[-2]", "no detector error model"),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_file_is_refused_by_name(tmp_path, key, text, message):
    (tmp_path / "given").write_text(text)
    with pytest.raises(BadInput, match=f"given.*{message}"):
        RelayWorkload({key: "given"}, tmp_path)


@pytest.mark.parametrize(
    ("problem", "message"),
    [
        ({}, "exactly one of circuit, dem, code, checks and x_checks"),
        ({"dem": "model.dem", "code": "gross"}, "has dem and code"),
        ({"dem": "modle.dem"}, "did you mean 'model.dem'"),
        ({"dem": "model.dem", "noise": 0.1}, "remove it"),
        ({"dem": "model.dem", "detectors": "basis"}, "needs a circuit"),
        ({"dem": "model.dem", "detectors": "bassis"}, "did you mean 'basis'"),
        ({"dem": "model.dem", "shot": 5}, "did you mean 'shots'"),
        ({"dem": "model.dem", "shots": 0}, "shots = 0"),
        ({"code": "two-gross", "noise": 0.001}, "did you mean 'two_gross'"),
        ({"code": "gross"}, "noise = 0.003"),
        ({"code": "gross", "noise": "0.003"}, "valid number"),
        ({"code": "gross", "noise": 0.001, "distance": 5}, "has distance 12"),
        ({"code": "surface", "noise": 0.001}, "distance = 7"),
        ({"code": "gross", "noise": 0.001, "rounds": 10**9}, "fewer rounds"),
    ],
)
def test_a_bad_table_says_what_to_change(tmp_path, problem, message):
    (tmp_path / "model.dem").write_text(DEM)
    with pytest.raises(BadInput, match=message):
        RelayWorkload(problem, tmp_path)
