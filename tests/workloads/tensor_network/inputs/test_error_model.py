"""Syndrome probabilities of Stim circuits, against enumeration of every outcome of their noise."""

import itertools
import math
import random
from collections import defaultdict

import pytest
import stim

from workloads.errors import BadInput
from workloads.tensor_network.inputs.error_model import from_stim
from workloads.tensor_network.inputs.syndrome_network import probability_network
from workloads.tensor_network.library import contract, network


def value(source):
    return contract(source, device="cpu", path_seconds=0.1)


def probability(text, bits, parities="auto"):
    return value(probability_network(from_stim(stim.Circuit(text)), bits, parities))


def random_channel(kind, rng):
    """The channel's text, and its outcomes as (probability, noiseless gates)."""
    a, b = rng.sample(range(3), 2)
    if kind == "chain":
        p, q, r = (rng.uniform(0.1, 0.9) for _ in range(3))
        text = f"E({p}) X{a} Z{b}\nELSE_CORRELATED_ERROR({q}) Y{b}\nELSE_CORRELATED_ERROR({r}) Z{a}"
        outcomes = [(p, f"X {a}\nZ {b}"), ((1 - p) * q, f"Y {b}"), ((1 - p) * (1 - q) * r, f"Z {a}")]
    elif kind == "X_ERROR":
        text, outcomes = f"X_ERROR[1](0.2) {a}", [(0.2, f"X {a}")]  # a user's tag must not pass for a probe's
    elif kind == "HERALDED_ERASE":
        text, outcomes = f"{kind}(0.3) {a}", [(0.075, f"MPAD 1\n{pauli} {a}") for pauli in "IXYZ"]
    else:
        targets, gates = {
            "PAULI_CHANNEL_1": (a, [f"{pauli} {a}" for pauli in "XYZ"]),
            "PAULI_CHANNEL_2": (f"{a} {b}", [f"{p} {a}\n{q} {b}" for p in "IXYZ" for q in "IXYZ"][1:]),
            "HERALDED_PAULI_CHANNEL_1": (a, [f"MPAD 1\n{pauli} {a}" for pauli in "IXYZ"]),
        }[kind]
        chosen = rng.sample(gates, 3)
        outcomes = [(rng.uniform(0.01, 0.3) if gate in chosen else 0, gate) for gate in gates]
        text = f"{kind}({', '.join(str(p) for p, _ in outcomes)}) {targets}"
    nothing = 1 - sum(p for p, _ in outcomes), "MPAD 0" if kind.startswith("HERALDED") else ""
    return text, [outcome for outcome in (*outcomes, nothing) if outcome[0]]


KINDS = ["chain", "X_ERROR", "HERALDED_ERASE", "PAULI_CHANNEL_1", "PAULI_CHANNEL_2", "HERALDED_PAULI_CHANNEL_1"]


@pytest.mark.parametrize("parities", ["auto", "fourier", "direct"])
@pytest.mark.parametrize("seed", [*range(6), *(pytest.param(n, marks=pytest.mark.long) for n in range(6, 60))])
def test_disjoint_errors_are_exact(seed, parities):
    rng = random.Random(seed)
    channels = [random_channel(kind, rng) for kind in (KINDS[seed % 6], *rng.choices(KINDS, k=2))]
    layers = ["H 0\nCX 0 1", "S 1\nCX 1 2\nH 2", "CZ 0 2\nSQRT_X 0"]
    undo = stim.Circuit("\n".join(layers)).inverse()

    def written(noise):
        return "\n".join([*itertools.chain(*zip(layers, noise, strict=True)), str(undo), "M 0 1 2"])

    noisy = written([text for text, _ in channels])
    count = stim.Circuit(noisy).num_measurements
    noisy += "".join(f"\nDETECTOR rec[{-back}]" for back in range(count, 1, -1)) + "\nOBSERVABLE_INCLUDE(0) rec[-1]"
    wanted = defaultdict(float)
    for outcomes in itertools.product(*(outcomes for _, outcomes in channels)):
        record = stim.Circuit(written([gates for _, gates in outcomes])).reference_sample()
        wanted["".join(str(int(bit)) for bit in record)] += math.prod(p for p, _ in outcomes)
    for bits in map("".join, itertools.product("01", repeat=count)):
        rounding = 1e-15 if parities == "fourier" else 0
        assert probability(noisy, bits, parities) == pytest.approx(wanted[bits], rel=1e-10, abs=rounding), bits


def test_an_erasure_never_flips_a_qubit_without_its_herald():
    text = "HERALDED_ERASE(0.9) 0\nDETECTOR rec[-1]\nM 0\nDETECTOR rec[-1]"
    found = [probability(text, bits) for bits in ("00", "01", "10", "11")]
    assert found == pytest.approx([0.1, 0, 0.45, 0.45], rel=1e-12, abs=0)


def test_rare_heralds_in_a_loop_keep_their_digits():
    text = "REPEAT 12 {\nHERALDED_ERASE(1e-6) 0 1\nDETECTOR rec[-2]\nDETECTOR rec[-1]\n}\nM 0\nDETECTOR rec[-1]"
    for parities in ("auto", "fourier", "direct"):
        assert probability(text, "1" * 25, parities) == pytest.approx(1e-144 / 2, rel=1e-10, abs=0)


def test_a_channel_that_always_errs_never_leaves_a_quiet_syndrome():
    text = "H 0\nCX 0 1\nPAULI_CHANNEL_1(0.1, 0.2, 0.7) 0\nCX 0 1\nH 0\nM 0 1\nDETECTOR rec[-2]\nDETECTOR rec[-1]"
    found = [probability(text, bits) for bits in ("00", "01", "11", "10")]
    assert found == pytest.approx([0, 0.1, 0.2, 0.7], rel=1e-12, abs=0)


@pytest.mark.parametrize("noise", ["X_ERROR(0.2)", "HERALDED_ERASE(0.4)"])
def test_gauge_detectors_are_fair_coins_that_keep_their_correlations(noise):
    text = f"H 0\nCX 0 1\n{noise} 1\nM 0 1\nDETECTOR rec[-2]\nDETECTOR rec[-1]"
    assert [probability(text, bits) for bits in ("00", "01", "10", "11")] == pytest.approx([0.4, 0.1, 0.1, 0.4])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("m.stim", "X_ERROR[cz#2 {](0.3) 0 # a } remark [\nM 0\nDETECTOR[#] rec[-1]"),
        ("m.stim", "REPEAT[round#1] 1 {\nE[#](0.3) X0\nELSE_CORRELATED_ERROR[0](0.5) Z0\n}\nM 0\nDETECTOR rec[-1]"),
        ("m.dem", "repeat[#{] 1 {\nerror[cz#2](0.3) D0\n}"),
    ],
)
def test_a_tag_may_hold_anything(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert value(network(tmp_path / name)) == pytest.approx(0.7)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("m.dem", "repeat 1000000000000 {\nshift_detectors 0\n}\nerror(0.1) D0", "too large for memory"),
        ("m.stim", "X_ERROR(0.1) 0\nM 0\nDETECTOR rec[-1]\n\0X_ERROR(0.1) 0", "NUL"),
        ("m.stim", "error(0.1) D0", "ends in .dem"),
        ("m.stim", "H 0\nM 0\nOBSERVABLE_INCLUDE(0) rec[-1]", "non-deterministic observables"),
    ],
)
def test_files_are_refused_as_the_decoder_refuses_them(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(BadInput, match=f"{name}.*{message}"):
        network(tmp_path / name)
