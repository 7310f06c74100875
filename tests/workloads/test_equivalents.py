"""No trial is spent on a configuration that is the same run as another."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import stim

import autotune
from autotune.search.outcome import TrialOutcome
from autotune.search.session import Search
from autotune.study.binding import bind
from autotune.study.definition import define
from autotune.study.recipe import Recipe
from runners.launch.launcher import Launcher
from workloads.registry import find_workload
from workloads.tensor_network.settings import Settings


def tried(workload, parameters, sampler="grid", devices=4, **problem):
    """Every configuration that a study of the workload's example would measure, on so many cores."""
    problem = {**find_workload(workload, Path()).example, **problem}
    definition = define({"workload": workload, "problem": problem, "parameters": parameters}, {}, "s", "s", Path())
    recipe, hardware = Recipe.of(workload, problem, Path()), Launcher("local", "cpu").hardware()
    study = bind(definition, recipe, recipe.make(), replace(hardware, devices=[hardware.device] * devices))
    search, configs = Search(study.space, sampler, 0, 1, study.default), []
    for proposal in iter(search.ask, None):
        search.tell(proposal.config, TrialOutcome([len(configs) % 5]), proposal.proposer)
        configs.append(proposal.config)
    return configs


@pytest.mark.parametrize("sampler", ["grid", "bandit"])
@pytest.mark.parametrize("plans", [["slice", "distribute", "auto"], ["auto"]])
def test_the_contractor_tries_each_way_to_share_the_work_once(sampler, plans):
    parameters = {"devices": [1, 2, 4], "plan": plans, "group_size": "auto", "overlap_chunks": [2, 8]}
    runs = [
        (each.devices, tuple(each.group_sizes), each.overlap_chunks if max(each.group_sizes) > 1 else 0)
        for each in map(Settings.of, tried("tensor_network", parameters, sampler))
    ]
    shared = [(2, (2,)), (2, (1, 2)), (4, (2,)), (4, (4,)), (4, (1, 2, 4))]
    expected = [(devices, (1,), 0) for devices in (1, 2, 4)] + [(*way, chunks) for way in shared for chunks in (2, 8)]
    assert sorted(runs) == sorted(expected)


@pytest.mark.parametrize(
    ("conditional", "expected"),
    [
        ({"group_size": {"values": [0, 4], "when": "devices == 4"}}, {((2,), 8), ((1, 2), 8)}),
        (
            {"group_size": 2, "overlap_chunks": {"values": [2, 4], "when": "plan == 'distribute'"}},
            {((2,), 2), ((2,), 4), ((2,), 8)},
        ),
    ],
)
def test_a_studys_own_condition_does_not_make_different_runs_equivalent(conditional, expected):
    tiles = {"cpu_tile_bytes": [2**10, 2**11]}  # without the default, which would run first
    configs = tried("tensor_network", {"devices": 2, "plan": ["distribute", "auto"], **tiles, **conditional})
    assert {(tuple(each.group_sizes), each.overlap_chunks) for each in map(Settings.of, configs)} == expected


@pytest.mark.parametrize(
    ("workload", "parameters", "problem", "count"),
    [
        ("tensor_network", {"gpu_warps": [2, 4, 8], "precision": "single", "gpu_dot": ["ieee", "tf32x3"]}, {}, 1),
        ("sci", {"devices": [1, 2], "samples": [64, 256, 1024]}, {}, 1 + 3),
        ("sci", {"train_steps": [0, 50], "learning_rate": [0.001, 0.005], "prefetch": [1, 2]}, {}, 1 + 2),
        ("sci", {"growth": [2, 3], "final_rounds": [0, 8]}, {"scope": "solve"}, 4),
        ("sci", {"growth": [2, 3], "final_rounds": [0, 8]}, {"scope": "round"}, 1),
        ("relay", {"legs": [0, 50], "gamma_low": [-0.24, 0.66], "gamma_seed": [0, 1], "solutions": [1, 2]}, {}, 1 + 6),
    ],
)
def test_a_parameter_without_effect_is_not_searched(workload, parameters, problem, count):
    assert len(tried(workload, parameters, **problem)) == count


def test_a_value_that_is_pinned_for_use_elsewhere_stays():
    (config,) = tried("sci", {"growth": 3}, scope="round")
    assert config["growth"] == 3


@pytest.mark.parametrize(
    ("kept", "idle"),
    [
        ({"legs": 0}, {"gamma_low": 0.1, "gamma_high": 0.2, "gamma_seed": 5, "leg_iterations": 3, "solutions": 4}),
        ({"legs": 3, "gamma_low": 0.3, "gamma_high": 0.3}, {"gamma_seed": 5}),
    ],
)
def test_what_the_decoder_calls_idle_changes_no_answer(kept, idle):
    circuit = stim.Circuit.generated(
        "surface_code:rotated_memory_z", distance=3, rounds=2, after_clifford_depolarization=0.03
    )
    syndromes, decoded = circuit.compile_detector_sampler(seed=1).sample(12), []
    for parameters in (kept, kept | idle):
        with autotune.relay.Decoder(circuit, engine="numpy", device="cpu", pre_iterations=2, **parameters) as decoder:
            decoded.append(decoder.decode(syndromes))
    assert decoded[0].iterations.max() >= 2 + kept["legs"]  # some shots went beyond the first pass
    assert np.array_equal(decoded[0].iterations, decoded[1].iterations)
    assert np.array_equal(decoded[0].observables, decoded[1].observables)
