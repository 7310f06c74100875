"""One contract for every transport. Each rank can compute every rank's data, so it knows the right answer."""

import pytest

from runners.launch.launcher import Launcher
from runners.rank import single_rank

DTYPES = ("float32", "complex128", "int64")
ROWS = {"even": (2, 2, 2), "uneven": (3, 0, 1), "empty": (0, 0, 0)}


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(("local", "cpu"), id="gloo"),
        pytest.param(("mpi", "cpu"), id="mpi"),
        pytest.param(("local", "gpu"), id="nccl", marks=pytest.mark.gpu),
    ],
)
def team(request):
    launcher = Launcher(*request.param)
    count = 3 if launcher.device == "cpu" else min(3, len(launcher.hardware().devices))
    if count < 2:
        pytest.skip("NCCL needs two GPUs")
    with launcher.team(launcher.take(count)) as team:
        yield team


def data(rank, owner, rows, dtype, layout):
    import torch

    generator = torch.Generator().manual_seed(owner * 100 + rows)
    real, imaginary = torch.randint(-99, 99, (2, rows, 2, 3), generator=generator).to(rank.torch_device)
    dtype = getattr(torch, dtype)
    values = (real + 1j * imaginary if dtype.is_complex else real).to(dtype)
    if layout == "transposed":
        return values.permute(2, 1, 0).contiguous().permute(2, 1, 0)
    if layout == "strided":
        return values.repeat_interleave(2, dim=2)[:, :, ::2]
    return values.conj().resolve_conj().conj() if layout == "conjugate" else values


def cases(rank):
    for dtype in DTYPES:
        for layout in ("plain", "transposed", "strided", "conjugate"):
            for counts in ROWS.values():
                yield list(counts[: rank.size]), lambda owner, rows, d=dtype, k=layout: data(rank, owner, rows, d, k)


def same(found, wanted):
    assert found.shape == wanted.shape and found.dtype == wanted.dtype
    assert (found == wanted).all(), (found, wanted)


def all_reduce(rank):
    import torch

    for counts, make in cases(rank):
        every = torch.stack([make(owner, counts[0]) for owner in range(rank.size)])
        for op in ("sum",) if every.is_complex() else ("sum", "max", "min"):
            mine = make(rank.index, counts[0])
            assert rank.collectives.all_reduce(mine, op) is mine
            same(mine, {"sum": every.sum, "max": every.amax, "min": every.amin}[op](0))
    scalar = torch.tensor(rank.index + 1.0, dtype=torch.bfloat16, device=rank.torch_device)
    assert rank.collectives.all_reduce(scalar).item() == rank.size * (rank.size + 1) / 2


def all_gather(rank):
    import torch

    for counts, make in cases(rank):
        wanted = torch.cat([make(owner, rows) for owner, rows in enumerate(counts)])
        mine, out = make(rank.index, counts[rank.index]), make(9, sum(counts))
        same(rank.collectives.all_gather(mine, counts), wanted)
        assert rank.collectives.all_gather(mine, counts, out) is out
        same(out, wanted)


def reduce_scatter(rank):
    for counts, make in cases(rank):
        wanted = sum(make(owner, sum(counts)) for owner in range(rank.size)).split(counts)[rank.index]
        mine, out = make(rank.index, sum(counts)), make(9, counts[rank.index])
        same(rank.collectives.reduce_scatter(mine, counts), wanted)
        assert rank.collectives.reduce_scatter(mine, counts, out) is out
        same(out, wanted)
        same(mine, make(rank.index, sum(counts)))
        same(rank.collectives.reduce_scatter(mine, counts, mine.split(counts)[rank.index]), wanted)


def all_to_all(rank):
    import torch

    ranks = range(rank.size)
    for counts, make in cases(rank):
        rows = [[counts[(2 * source + to) % rank.size] for to in ranks] for source in ranks]
        wanted = torch.cat([make(source, sum(rows[source])).split(rows[source])[rank.index] for source in ranks])
        sent, received = rows[rank.index], [row[rank.index] for row in rows]
        same(rank.collectives.all_to_all(make(rank.index, sum(sent)), sent, received), wanted)


def point_to_point(rank):
    for counts, make in cases(rank):
        if rank.index > 0:
            same(rank.collectives.receive(make(9, counts[0]), rank.index - 1), make(rank.index - 1, counts[0]))
        if rank.index < rank.size - 1:
            rank.collectives.send(make(rank.index, counts[0]), rank.index + 1)


def overlapping_transfers(rank):
    import torch

    ones = [1] * rank.size
    rows = [torch.full((1, 50_000), 10.0 * step + rank.index, device=rank.torch_device) for step in range(6)]
    gathers = [rank.collectives.start_all_gather(row, ones) for row in rows]
    total = rank.collectives.start_all_reduce(rows[0].clone())
    assert total.wait().unique().tolist() == [sum(range(rank.size))]
    for step, pending in reversed(list(enumerate(gathers))):
        assert pending.wait().mean(1).tolist() == [10.0 * step + owner for owner in range(rank.size)]
        assert pending.wait() is pending.wait()


CONTRACT = (all_reduce, all_gather, reduce_scatter, all_to_all, point_to_point, overlapping_transfers)


def whole_contract(rank):
    for check in CONTRACT:
        check(rank)


@pytest.mark.parametrize("check", CONTRACT)
def test_contract(team, check):
    team.run(check, timeout=240)


def test_a_subgroup_needs_nothing_of_the_idle_ranks(team):
    team.run(whole_contract, ranks=2, timeout=240)


def test_split_groups_have_collectives_of_their_own(team):
    team.run(lambda rank: whole_contract(rank.split(2)), timeout=240)


@pytest.mark.parametrize("device", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_a_single_rank_keeps_the_contract(device):
    whole_contract(single_rank(device))


def test_counts_that_do_not_fit_are_refused():
    import torch

    collectives, tensor = single_rank("cpu").collectives, torch.zeros(3, 2)
    with pytest.raises(ValueError, match=r"2 rows.*\(3, 2\)"):
        collectives.all_gather(tensor, [2])
    with pytest.raises(ValueError, match="one count each"):
        collectives.reduce_scatter(tensor, [2, 1])
    with pytest.raises(ValueError, match="`out` is"):
        collectives.all_gather(tensor, [3], torch.zeros(2, 2))
    with pytest.raises(ValueError, match="no 'max'"):
        collectives.all_reduce(tensor.cfloat(), "max")
    with pytest.raises(ValueError, match="no peer 0"):
        collectives.send(tensor, 0)


def beyond_two_gibibytes(rank):
    import torch

    count = 2**31 + 4099
    marks = torch.tensor([0, 2**30 - 1, 2**30, 2**31 - 1, 2**31, count - 1], device=rank.torch_device)
    big = torch.empty(count, dtype=torch.uint8, device=rank.torch_device)
    nothing, collectives = big[:0], rank.collectives

    def refill():
        big.fill_(1 - rank.index)[marks] = torch.arange(2, 8, dtype=torch.uint8, device=big.device) * (1 - rank.index)

    def check():
        assert big[marks].tolist() == [2, 3, 4, 5, 6, 7]
        assert sum(int(piece.sum()) for piece in big.split(1 << 24)) == count - 6 + 27
        refill()

    refill()
    collectives.receive(big, 0) if rank.index else collectives.send(big, 1)
    check()
    collectives.all_gather(nothing if rank.index else big, [count, 0], big)
    check()
    if rank.index:
        collectives.all_to_all(nothing, [0, 0], [count, 0], big)
    else:
        collectives.all_to_all(big, [0, count], [0, 0])
    check()
    collectives.all_reduce(big)
    check()
    collectives.reduce_scatter(big, [0, count], big if rank.index else None)
    check()


@pytest.mark.long
def test_more_than_two_gibibytes(team):
    team.run(beyond_two_gibibytes, ranks=2, timeout=1200)
