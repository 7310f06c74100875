import os
import time

import numpy as np
import pytest

from runners import meters
from runners.launch.launcher import Launcher
from runners.meters import Meter, added_memory_bytes, free_memory_bytes, other_gpu_users, team_metrics
from runners.rank import single_rank

MB = 1 << 20


def fill(rank):
    np.ones(200 * MB, np.uint8)  # an earlier peak, which must not count
    with Meter(rank) as meter:
        np.ones((rank.index + 1) * 40 * MB, np.uint8)
        time.sleep(0.1 * rank.index)
    return meter.seconds, meter.added_memory_bytes, added_memory_bytes(rank, meter), team_metrics(rank, meter)


def test_a_team_is_as_slow_and_as_large_as_its_worst_rank():
    launcher = Launcher(device="cpu")
    with launcher.team(launcher.take(2)) as team:
        seconds, own, added, metrics = zip(*team.run(fill), strict=True)
    assert own == pytest.approx((40 * MB, 80 * MB), rel=0.1)
    assert added == (own[1], own[1])
    assert metrics[0] == metrics[1]
    assert metrics[0].keys() == {"seconds", "device_seconds", "peak_memory_bytes"}
    assert 0.1 <= metrics[0]["seconds"] == max(seconds) == metrics[0]["device_seconds"] / 2
    assert 80 * MB < metrics[0]["peak_memory_bytes"] < 200 * MB


def test_a_core_gets_its_share_of_the_free_memory():
    rank = single_rank("cpu")
    assert 0 < free_memory_bytes(rank) <= rank.device.memory_bytes


@pytest.mark.parametrize(("board", "counted"), [({"watts": 500}, True), ({}, False)])
def test_joules_are_reported_where_the_gpu_counts_them(nvidia_node, monkeypatch, board, counted):
    nvidia_node(board)
    monkeypatch.setattr(meters, "SHORTEST_ENERGY_SECONDS", 0.01)
    rank, start = single_rank("gpu"), time.perf_counter()
    with Meter(rank) as meter:
        time.sleep(0.02)
    metrics = team_metrics(rank, meter)
    assert ("joules" in metrics) == counted
    if counted:
        assert 500 * meter.seconds - 0.002 <= metrics["joules"] <= 500 * (time.perf_counter() - start)


def test_another_process_on_the_gpu_is_noticed(nvidia_node):
    nvidia_node({"pids": [os.getpid()]})
    assert other_gpu_users(single_rank("gpu")) is None
    nvidia_node({"pids": [os.getpid(), 1]})
    assert "another process is using GPU 0" in other_gpu_users(single_rank("gpu"))
    assert other_gpu_users(single_rank("cpu")) is None
