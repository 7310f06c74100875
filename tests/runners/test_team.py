"""What a team does, under every launcher."""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from runners.launch.launcher import Launcher
from runners.shared_memory import unshared


@pytest.fixture(scope="module", params=["local", "mpi", pytest.param("mpiexec -n 3", marks=pytest.mark.long)])
def team(request):
    launcher = Launcher(request.param, "cpu")
    with launcher.team(launcher.take(3)) as team:
        yield team


def claim_below(rank, count):
    mine = []
    while (shard := rank.claim()) < count:
        mine.append(shard)
    return mine


def test_workers_start_light_with_one_thread_each(team):
    def look(rank):
        return {"torch", "numpy"} & set(sys.modules), os.environ["OMP_NUM_THREADS"], sys.flags.safe_path

    assert team.run(look) == [(set(), "1", True)] * 3


def test_results_come_in_rank_order_from_workers_that_stay(team):
    found = team.run(lambda rank, word: (rank.index, rank.size, rank.device, word), "hello")
    assert found == [(index, 3, device, "hello") for index, device in enumerate(team.devices)]
    workers = team.run(lambda rank: os.getpid())
    assert len({*workers, os.getpid()}) == 4
    assert team.run(lambda rank: os.getpid(), ranks=2) == workers[:2]


@pytest.mark.parametrize("ranks", [3, 2, 1, 3])
def test_each_call_hands_out_every_shard_once(team, ranks):
    shards = team.run(claim_below, 500, ranks=ranks)
    assert sorted(shard for mine in shards for shard in mine) == list(range(500))


def test_gather_spans_the_ranks_of_the_call(team):
    assert (
        team.run(lambda rank: [rank.gather(rank.index + step) for step in (0, 10)]) == [[[0, 1, 2], [10, 11, 12]]] * 3
    )
    assert team.run(lambda rank: rank.gather(rank.size), ranks=2) == [[2, 2]] * 2


def test_groups_gather_and_claim_on_their_own(team):
    def in_groups(rank):
        rank.claim()
        group = rank.split(2)
        return group.index, group.gather(rank.index), claim_below(group, 20), rank.gather(None)

    indices, members, shards, _ = zip(*team.run(in_groups), strict=True)
    assert (indices, members) == ((0, 1, 0), ([0, 1], [0, 1], [2]))
    assert sorted(shards[0] + shards[1]) == shards[2] == list(range(20))


def test_large_arguments_and_results_pass(team):
    data = os.urandom(5 << 20)
    assert team.run(lambda rank, data: data[rank.index :], data) == [data, data[1:], data[2:]]


def test_shared_arrays_and_their_views_are_one_memory(team):
    def write(rank, whole, column, copy):
        whole[rank.index, 0] += rank.index
        column[rank.index] = copy[0, 0] = 10 + rank.index

    array = team.shared_array((3, 2), "int16")
    array[:, 0] = 5
    team.run(write, array, array[::-1, 1], array.copy())
    assert array.tolist() == [[5, 12], [6, 11], [7, 10]]
    assert team.run(lambda rank, nothing: nothing.shape, team.shared_array((0, 4), bool)) == [(0, 4)] * 3


@pytest.mark.parametrize("size", [8, 2 << 20])
def test_an_unshared_array_keeps_its_values_and_no_descriptor(team, size):
    team.start()
    descriptors = psutil.Process().num_fds()
    array = team.shared_array(size, "u1")
    team.run(lambda rank, array: array.fill(7), array, ranks=1)
    kept = unshared(array)
    assert psutil.Process().num_fds() <= descriptors
    team.run(lambda rank, array: array.fill(0), kept, ranks=1)
    assert (kept == 7).all()


def test_what_workers_print_stays_out_of_the_controllers_output(team, capfd):
    team.close()
    team.run(lambda rank: (print("x" * 200_000), os.write(2, b"\xff noise")))
    team.close()
    assert capfd.readouterr() == ("", "")


def test_idle_and_waiting_ranks_use_no_cpu(team):
    def wait(rank):
        start = time.process_time()
        time.sleep(0.5 if rank.index == 0 else 0)
        rank.gather(None)
        return time.process_time() - start

    idle = psutil.Process(team.run(lambda rank: os.getpid())[2])
    times = [process.cpu_times() for process in (idle, idle.parent())]
    assert max(team.run(wait, ranks=2)) < 0.05
    for process, before in zip((idle, idle.parent()), times, strict=True):
        assert sum(process.cpu_times()[:2]) - sum(before[:2]) < 0.05


def test_no_port_is_open_and_the_secret_is_on_no_command_line(team):
    worker = psutil.Process(team.run(lambda rank: os.getpid())[0])
    ticket = worker.environ()["OMPI_AUTOTUNE_TICKET"]  # as it was at the start
    assert not any(ticket in word for p in psutil.Process().children(recursive=True) for word in p.cmdline())
    assert b'"port": null' in bytes.fromhex(ticket)
    assert team.run(lambda rank: "OMPI_AUTOTUNE_TICKET" in os.environ) == [False] * 3


@pytest.mark.parametrize("name", ["local", "mpi", "mpiexec -n 2"])
def test_teams_on_disjoint_devices_run_side_by_side(name):
    def meet(rank, flags):
        flags[rank.device.index] = 1
        while not flags.all():
            time.sleep(0.01)
        return rank.index, rank.size, rank.device.index

    launcher = Launcher(name, "cpu")
    devices = launcher.take(2)
    with launcher.team(devices[:1]) as first, launcher.team(devices[1:]) as second, ThreadPoolExecutor() as threads:
        flags = first.shared_array(2, int)
        found = threads.map(lambda team: team.run(meet, flags, timeout=60), (first, second))
        assert list(found) == [[(0, 1, 0)], [(0, 1, 1)]]


def test_a_working_folder_with_our_names_in_it_breaks_nothing(tmp_path, monkeypatch):
    for name in ("runners.py", "workloads.py", "cloudpickle.py"):
        (tmp_path / name).write_text("raise SystemExit('shadowed')")
    (tmp_path / "neighbour.py").write_text("ANSWER = 42")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", ["", *sys.path])
    launcher = Launcher(device="cpu")
    with launcher.team(launcher.take(1)) as team:
        assert team.run(lambda rank: __import__("workloads") and __import__("neighbour").ANSWER) == [42]
