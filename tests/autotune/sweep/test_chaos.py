"""A sweep's controller and workers are killed at seeded random moments."""

import contextlib
import random
import time

import psutil
import pytest

from autotune.store.reader import Reader
from tests.autotune.studying import calls, start, write_study
from tests.runners.processes import is_alive, wait_until, wait_until_gone

SIZES, KILLS = [1, 2, 4, 8, 16, 32, 64, 128], 12


@pytest.mark.long
@pytest.mark.parametrize("shared", [False, True])
def test_every_problems_trials_are_present_once(cli, tmp_path, shared):
    rng, tiles = random.Random(shared), [2**n for n in range(9)]
    tables = {"problem": {"sleep": 0.01}, "sweep": {"size": SIZES}, "objective": {"minimize": "seconds"}}
    study = write_study(tmp_path, "Tiled", search={"sampler": "random", "shared": shared}, **tables)
    family, kills, controller = [], 0, start(tmp_path, "run", study)
    while kills < KILLS:
        wanted = len(calls(tmp_path)) + rng.randrange(1, 70)
        if kills % 5 == 4:  # the others fall into searches, finals and the change from one problem to the next
            time.sleep(rng.uniform(0, 2))
        else:
            wait_until(lambda wanted=wanted, run=controller: len(calls(tmp_path)) >= wanted or run.poll() is not None)
            time.sleep(rng.uniform(0, 0.05))
        if controller.poll() is not None:
            break
        kills += 1
        children = [child for child in psutil.Process(controller.pid).children(recursive=True) if is_alive(child)]
        family += children
        if children and kills % 4 == 0:
            with contextlib.suppress(psutil.NoSuchProcess):
                rng.choice(children).kill()
            continue
        with controller:
            controller.kill()
        controller = start(tmp_path, "run", study)
    _, errors = controller.communicate(timeout=600)
    assert kills >= KILLS // 2 and "Traceback" not in errors, errors
    result = cli("run", study, "--json")

    def measured(trials):
        return sorted(trial["parameters"]["tile"] for trial in trials if trial["state"] != "failed")

    winners = [problem["best"]["parameters"]["tile"] for problem in result["problems"]]
    if shared:
        assert measured(result["trials"]) == tiles and set(winners) in ({8}, {16})
        assert [measured(problem["trials"]) for problem in result["problems"]] == [[winners[0]]] * len(SIZES)
    else:
        assert [measured(problem["trials"]) for problem in result["problems"]] == [tiles] * len(SIZES)
        assert winners == SIZES
    with Reader(tmp_path / "autotune.db") as reader:
        assert len(reader.studies("toy")) == len(SIZES)  # no problem was started anew
    wait_until_gone(family)
