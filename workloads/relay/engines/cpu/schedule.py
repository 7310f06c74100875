"""The relay on a CPU: the compiled loop that loads shots into lanes, iterates, ends passes and logs the answers.

Each lane runs its own shot through its own legs. A pass ends when the hard decision explains the syndrome or the
iterations run out, and a shot ends after its last leg or its last solution. Records are as in shot_queue.py.
"""

import hashlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from workloads.relay.engines.cpu.first_iteration import FirstIteration, solve_at_once
from workloads.relay.engines.cpu.min_sum import SCAN, State, Tables, decided_nodes, iterate
from workloads.relay.engines.shot_queue import BITS, ITERATIONS, LEGS, SOLUTIONS, TICKET
from workloads.support.jit import cached_njit

PASS_AGE, WEIGHT = range(2)  # a lane's iterations in this pass, and the weight of its best solution
FREE = -1  # the ticket of a lane without a shot

Array = NDArray[Any]


class LaneShots(NamedTuple):
    """Where the shots in the lanes have got to, and room for work on one shot."""

    records: Array  # int64 (lanes, words)
    progress: Array  # int64 (lanes, 2): PASS_AGE and WEIGHT
    fired: Array  # uint32 (checks,)
    decided: Array  # uint32 (nodes,)
    posteriors: Array  # these two are for `solve_at_once`
    parities: Array


@njit(inline="always")
def _list_fired(syndrome: Array, fired: Array) -> int:
    """Lists the checks of a packed syndrome in `fired`, and gives their number. Bits of padding are passed over."""
    count = 0
    for byte in range(len(syndrome)):
        bits = np.int64(syndrome[byte])
        while bits:
            check = 8 * byte + trailing_zeros(bits)  # type: ignore[call-arg]
            bits &= bits - 1
            if check < len(fired):
                fired[count] = check
                count += 1
    return count


@njit(inline="always")
def _list_decided(tables: Tables, state: State, lane_mask: int, decided: Array) -> int:
    """Lists the nodes of a lane's hard decision in `decided`, and gives their number."""
    count = 0
    for first in range(0, len(state.decisions), SCAN):
        bits = decided_nodes(tables, state, first, lane_mask)  # type: ignore[call-arg, var-annotated]
        while bits:
            decided[count] = first + trailing_zeros(bits)  # type: ignore[call-arg]
            bits &= bits - 1
            count += 1
    return count


@njit(inline="always")
def _write_correction(tables: Tables, nodes: Array, record: Array) -> None:
    """Writes the observables that these nodes flip into a record, and the correction if it has room for one."""
    correction = BITS + tables.observables.shape[1]
    record[BITS:] = 0
    for node in nodes:
        for word in range(BITS, correction):
            record[word] ^= tables.observables[node, word - BITS]
        if len(record) > correction:
            record[correction + (tables.mechanisms[node] >> 6)] |= 1 << (tables.mechanisms[node] & 63)


def _compile() -> Any:
    # Numba keys its cache on the CPU and on this file alone. It does hash a closure, so the other sources go in one.
    others = ("first_iteration.py", "min_sum.py", "vectors.py", "../shot_queue.py", "../../arithmetic.py")
    text = b"".join((Path(__file__).parent / name).read_bytes() for name in others)
    sources = int(hashlib.sha256(text).hexdigest()[:15], 16)

    # It allocates nothing, so `_nrt=False` can spare it an atomic reference count for each view of an array.
    @cached_njit(nogil=True, error_model="numpy", _nrt=False)
    def run(
        tables: Tables,
        first: FirstIteration,
        state: State,
        shots: LaneShots,
        leg_keys: Array,
        limits: tuple[int, int, int, int],
        queue: Array,
        ticket: int,
        log: Array,
        sweeps: int,
        min_live: int,
    ) -> tuple[int, int, int]:
        """Decodes until it has made `sweeps`, or the queue is empty and fewer than `min_live` lanes are in use.

        `ticket` is that of the queue's first shot. Gives the shots taken, the records logged and the iterations spent.
        """
        _ = sources
        pre_iterations, leg_iterations, solutions, trusted_iterations = limits
        records, progress, syndromes = shots.records, shots.progress, state.syndromes
        ends_at_once = solutions == 1 or len(leg_keys) == 1 or trusted_iterations > 0  # if the first iteration solves
        max_fired = first.max_fired if ends_at_once else -1
        taken = logged = spent = 0
        for count in range(sweeps):
            live = restarted = 0
            for lane in range(len(records)):
                record, lane_mask = records[lane], state.lane_masks[lane]
                while record[TICKET] == FREE and taken < len(queue):
                    fired = shots.fired[: _list_fired(queue[taken], shots.fired)]
                    size = -1
                    if len(fired) <= max_fired:
                        size = solve_at_once(first, shots.posteriors, shots.parities, fired, shots.decided)
                    if size >= 0:
                        entry = log[logged]
                        entry[TICKET], entry[SOLUTIONS], entry[ITERATIONS], entry[LEGS] = ticket + taken, 1, 1, 0
                        _write_correction(tables, shots.decided[:size], entry)
                        logged += 1
                        spent += 1
                    else:
                        record[TICKET], record[SOLUTIONS], record[ITERATIONS], record[LEGS] = ticket + taken, 0, 0, 0
                        for check in range(len(syndromes)):
                            syndromes[check] &= ~lane_mask
                        for check in fired:
                            syndromes[check] |= lane_mask
                    taken += 1
                live += record[TICKET] != FREE
                if progress[lane, PASS_AGE] == 0:
                    restarted |= lane_mask
                for row in range(4):  # γ = 0 in a shot's first iteration forgets the lane's last shot
                    state.keys[row, lane] = leg_keys[record[LEGS], row] if record[ITERATIONS] else 0
            if live < min_live:
                break
            unsolved = iterate(tables, state, restarted, count & 1 == 1)  # type: ignore[call-arg, var-annotated]
            spent += live

            for lane in range(len(records)):
                record, lane_mask = records[lane], state.lane_masks[lane]
                if record[TICKET] == FREE:
                    continue
                record[ITERATIONS] += 1
                progress[lane, PASS_AGE] += 1
                solved = unsolved & lane_mask == 0
                if not solved and progress[lane, PASS_AGE] < (leg_iterations if record[LEGS] else pre_iterations):
                    continue
                is_last_leg = record[LEGS] == len(leg_keys) - 1
                if solved or (is_last_leg and not record[SOLUTIONS]):  # a shot with no solution gets its last guess
                    nodes = shots.decided[: _list_decided(tables, state, lane_mask, shots.decided)]
                    weight = 0
                    for node in nodes:
                        weight += tables.weights[node]
                    if not record[SOLUTIONS] or weight < progress[lane, WEIGHT]:
                        progress[lane, WEIGHT] = weight
                        _write_correction(tables, nodes, record)
                    record[SOLUTIONS] += solved
                progress[lane, PASS_AGE] = 0
                is_trusted = solved and record[ITERATIONS] <= trusted_iterations
                if is_last_leg or is_trusted or record[SOLUTIONS] == solutions:
                    for word in range(len(record)):
                        log[logged, word] = record[word]
                    logged += 1
                    record[TICKET] = FREE
                else:
                    record[LEGS] += 1
        return taken, logged, spent

    return run


run = _compile()
