import itertools
import re
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from llvmlite import binding
from scipy.sparse import csc_array

from tests.workloads.processes import in_new_process
from tests.workloads.relay.engines.cases import (
    CASES,
    PRECISIONS,
    SHORT,
    answers,
    assert_as_specified,
    assert_same,
    random_model,
    syndromes_of,
)
from workloads.errors import BadInput
from workloads.relay.bits import pack
from workloads.relay.engines.choice import make_engine
from workloads.relay.engines.cpu import schedule
from workloads.relay.engines.cpu.vectors import Layout, Vectors
from workloads.relay.engines.interface import Shard
from workloads.relay.inputs.model import Model
from workloads.relay.settings import Settings

HOPELESS = Shard("hopeless", np.full((1, 3), 255, np.uint8))  # fires the awkward model's unused detector
AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2"}
needs_avx2 = pytest.mark.skipif(not binding.get_host_cpu_features().get("avx2"), reason="this CPU has no AVX2")


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("name", CASES)
def test_matches_the_specification(name, precision):
    model, settings = CASES[name]
    assert_as_specified("numba", model, replace(settings, precision=precision), 45)


def light_shots(model):
    """The empty syndrome, and those of up to three mechanisms, with random bits of padding."""
    random = np.random.default_rng(0)
    errors = random.permuted(np.arange(model.num_mechanisms) < np.arange(60)[:, None] % 4, axis=1)
    fired = (model.checks @ (errors ^ (model.priors > 0.5)).T.astype(int)).T % 2
    return pack(np.hstack([fired, random.integers(2, size=(60, -model.num_detectors % 8))]))


def sparse_model(degrees):
    """It has enough detectors for light shots to be tried without a sweep, and every kind of prior."""
    model = random_model(0, 387, 900, 65, degrees, noise=(1e-4, 1e-2))
    return replace(model, priors=np.where(np.arange(900) % 7, model.priors, np.resize([0, 1, 0.5, 0.8, 1e-300], 900)))


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize(
    ("degrees", "solutions", "trusted"),
    [((1, 2, 3, 2), 1, 0), ((2, 3, 3, 40), 1, 0), ((1, 2, 3, 2), 2, 0), ((1, 2, 3, 2), 2, 1)],
)
def test_light_shots_match_the_specification(degrees, solutions, trusted, precision):
    model = sparse_model(degrees)
    settings = replace(SHORT, legs=1, pre_iterations=3, leg_iterations=2, solutions=solutions, precision=precision)
    settings = replace(settings, trusted_iterations=trusted)
    engine, syndromes = make_engine("numba", model, settings), light_shots(model)
    expected = answers(make_engine("numpy", model, settings), syndromes)
    assert_same(answers(engine, syndromes), expected)
    assert engine.iterations == expected["iterations"].sum()


@pytest.mark.parametrize("precision", PRECISIONS)
def test_a_light_shot_that_one_iteration_solves_takes_no_sweep(precision, monkeypatch):
    model, settings = sparse_model((1, 2, 3, 2)), replace(SHORT, solutions=1, precision=precision)
    engine, syndromes = make_engine("numba", model, settings), light_shots(model)
    is_quick = answers(engine, syndromes)["iterations"] == 1
    assert 20 < is_quick.sum() < 60
    if precision == "float32":  # it skips the sweep for the empty syndrome alone
        is_quick = np.arange(60) % 4 == 0
    state = engine._state()
    monkeypatch.setattr(engine, "_state", lambda: state)
    answers(engine, syndromes[is_quick])
    assert not state.evidence.any()
    answers(engine, syndromes)
    assert state.evidence.any()


def test_nodes_that_would_share_a_tag_are_told_apart():
    # Mechanisms 65,536 places apart meet in the last 3,000 checks.
    size, pairs = 2**16 + 3000, 3000
    rows = np.column_stack([np.arange(size) // 8, size // 8 + np.arange(size) % 2**16]).ravel()
    checks = csc_array((np.ones(2 * size, np.uint8), rows, np.arange(0, 2 * size + 1, 2)))
    assert (np.diff(checks.tocsr().indptr) == 2).sum() == pairs
    model = Model(checks, csc_array((0, size), dtype=np.uint8), np.random.default_rng(0).uniform(0.01, 0.3, size))
    assert_as_specified("numba", model, replace(SHORT, legs=0, pre_iterations=2), 2)


def test_no_answer_depends_on_lane_shard_or_order():
    model = random_model(0, 40, 200, noise=(0.002, 0.04))
    syndromes = syndromes_of(model, 2500)
    engine = make_engine("numba", model, SHORT)
    whole = answers(engine, syndromes)
    order = np.random.default_rng(0).permutation(2500)
    pieces = answers(engine, np.asfortranarray(syndromes[order]), (1, 2, 2, 40, 77, 1500), corrections=False)
    assert_same(pieces, {field: values[order] for field, values in whole.items()})


@pytest.mark.parametrize("name", ["numba", "numpy"])
def test_stop_abandons_a_shot_midway(name):
    engine = make_engine(name, CASES["awkward"][0], Settings(legs=100_000, leg_iterations=20_000))
    assert list(engine.decode(itertools.repeat(HOPELESS), stop=lambda: engine.iterations > 0)) == []
    assert 0 < engine.iterations < 10**6


def test_a_hard_shot_holds_up_one_lane_and_shards_are_pulled_as_lanes_come_free():
    engine = make_engine("numba", CASES["awkward"][0], Settings(legs=100_000))
    easy = syndromes_of(engine.model, 4)
    easy = easy[answers(make_engine("numba", engine.model, SHORT), easy)["converged"]][:1]
    pulled = itertools.count()
    stream = engine.decode(itertools.chain([HOPELESS], (Shard(tag, easy) for tag in pulled)))
    assert "hopeless" not in [shard.tag for shard in itertools.islice(stream, 200)]
    assert next(pulled) <= 200 + engine.lanes


@pytest.mark.parametrize("name", ["numba", "numpy"])
@pytest.mark.parametrize("rows", [np.zeros((2, 2), np.uint8), np.zeros((2, 3), bool), np.zeros(3, np.uint8)])
def test_misshapen_syndromes_are_refused(name, rows):
    with pytest.raises(BadInput, match="21 detectors pack into rows of 3"):
        list(make_engine(name, *CASES["awkward"]).decode([Shard(0, rows)]))


def test_models_and_settings_share_one_compiled_kernel_per_precision():
    for model, settings in CASES.values():
        answers(make_engine("numba", model, settings), syndromes_of(model, 3))
    assert len(schedule.run.signatures) <= len(PRECISIONS)


def match_on_this_target(precisions, names):
    for precision, name in itertools.product(precisions, names):
        model, settings = CASES[name]
        assert_as_specified("numba", model, replace(settings, precision=precision), 20)


def match_with_avx2_alone(precision):
    match_on_this_target([precision], CASES)
    assert Layout.of(precision).instructions == "avx2"


@needs_avx2
@pytest.mark.parametrize(
    "precision", [pytest.param(name, marks=[pytest.mark.long] * (name != "int16")) for name in PRECISIONS]
)
def test_avx2_matches_the_specification(precision):
    in_new_process(match_with_avx2_alone, precision, **AVX2)


def match_with_the_layout_of_avx512():
    """LLVM spells the 64-byte vectors and their masks in this CPU's instructions, so that they can run here."""
    Layout.of = classmethod(lambda cls, precision: cls(precision, "avx512"))
    rounded_product = Vectors.rounded_product

    def portably(self, x, y):
        with mock.patch.object(self, "layout", Layout(self.layout.precision, "portable")):
            return rounded_product(self, x, y)

    Vectors.rounded_product = portably
    match_on_this_target(PRECISIONS, CASES)
    model = random_model(0, 12, 30)
    assert make_engine("numba", model, replace(SHORT, precision="int8")).lanes == 64
    assert_as_specified("numba", model, replace(SHORT, precision="int8"), 150)


@pytest.mark.long
def test_the_layout_of_avx512_matches_the_specification(tmp_path):
    in_new_process(match_with_the_layout_of_avx512, NUMBA_CACHE_DIR=str(tmp_path))


def count_cache_hits(hits):
    match_on_this_target(["int16"], ["awkward"])
    assert sum(schedule.run.stats.cache_hits.values()) == hits


@pytest.mark.long
@needs_avx2
def test_a_cached_kernel_is_used_on_its_own_cpu_only(tmp_path):
    for target, hits in (AVX2, 0), (AVX2, 1), ({"NUMBA_CPU_NAME": "generic"}, 0):
        in_new_process(count_cache_hits, hits, NUMBA_CACHE_DIR=str(tmp_path), **target)


def compile_for_arm():
    """The portable spelling, which a generic CPU gets and runs here, goes through LLVM's Arm back end."""
    match_on_this_target(PRECISIONS, CASES)
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    machine = binding.Target.from_triple("aarch64-unknown-linux-gnu").create_target_machine(cpu="neoverse-v2", opt=3)
    instructions = r"smin\s+v\d+\.8h", r"smin\s+v\d+\.16b", r"fadd\s+v\d+\.4s"
    for text, lanes in zip(schedule.run.inspect_llvm().values(), instructions, strict=True):
        # LLVM's x86 back end has already rewritten Numba's reference counting, which is no part of the kernel.
        module = binding.parse_assembly(text.replace("@llvm.x86.atomic.", "@reference_count."))
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        assert len(re.findall(lanes, machine.emit_assembly(module))) > 100


@pytest.mark.long
def test_the_kernel_compiles_to_neon(tmp_path):
    in_new_process(compile_for_arm, NUMBA_CPU_NAME="generic", NUMBA_CACHE_DIR=str(tmp_path))
