"""Workers and the controller are killed at seeded random moments."""

import contextlib
import random
import time
from pathlib import Path

import psutil
import pytest

from tests.autotune.studying import calls, start, write_study
from tests.autotune.toys import cost
from tests.runners.processes import is_alive, wait_until, wait_until_gone


@pytest.mark.parametrize(
    ("kills", "launcher"),
    [
        (4, "local"),
        pytest.param(50, "local", marks=pytest.mark.long),
        pytest.param(50, "mpi", marks=pytest.mark.long),
    ],
)
def test_no_finished_trial_is_lost_or_repeated(cli, tmp_path, kills, launcher):
    rng, width = random.Random(kills), 8 + 4 * kills
    parameters = {"x": {"low": 0, "high": width - 1}, "y": "auto", "devices": 2}
    study = write_study(tmp_path, "Bowl", problem={"sleep": 0.02}, parameters=parameters, search={"sampler": "random"})
    words = ["run", study, "--trials", "10000", "--launcher", launcher]
    segments, family, finished = set(Path("/dev/shm").iterdir()), [], []
    controller = start(tmp_path, *words)
    for kill in range(kills):
        seen = len(calls(tmp_path))
        if kill < 2 or rng.random() < 0.8:  # the others fall into start-up and recovery
            wait_until(lambda seen=seen: len(calls(tmp_path)) > seen + 3)
        time.sleep(rng.uniform(0, 0.1) if len(calls(tmp_path)) > seen else rng.uniform(0, 1.5))
        assert controller.poll() is None, controller.stderr.read()
        children = [child for child in psutil.Process(controller.pid).children(recursive=True) if is_alive(child)]
        family += children
        if children and kill % 2 == 0:
            with contextlib.suppress(psutil.NoSuchProcess):
                rng.choice(children).kill()
            continue
        with controller:
            controller.kill()
        finished += [trial for trial in cli("trials", study, "--json") if trial["state"] == "complete"]
        controller = start(tmp_path, *words)
    assert controller.communicate(timeout=250) and controller.returncode == 0
    result = cli(*words, "--json")

    complete = [trial for trial in result["trials"] if trial["state"] == "complete"]
    measured = sorted((t["parameters"]["x"], t["parameters"]["y"], t["metrics"]["cost"]) for t in complete)
    assert measured == [(x, y, cost(x, y)) for x in range(width) for y in range(4)]
    assert finished and all(result["trials"][trial["number"]] == trial for trial in finished)
    assert result["best"]["parameters"] == {"x": 6, "y": 2, "devices": 2}
    wait_until_gone(family)
    wait_until(lambda: set(Path("/dev/shm").iterdir()) <= segments)
