"""The compiled loop around the sweep: it fills lanes, ends passes and writes records."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
from numba import njit
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from workloads.relay.engines.cpu.min_sum import SCAN, State, Tables, decided_nodes, sweep, turn
from workloads.relay.engines.shot_queue import BITS, ITERATIONS, LEGS, SOLUTIONS, TICKET
from workloads.support.jit import cached_njit

AGE, WEIGHT = range(2)  # a lane's iterations in this pass, and the weight of its best solution
FREE = -1  # the ticket of a lane without a shot

Array = NDArray[Any]


@njit(inline="always")
def _fill(state: State, record: Array, lane: int, syndrome: Array, ticket: int) -> None:
    masks = state.syndromes
    for check in range(len(masks)):
        masks[check] = masks[check] & ~(1 << lane) | (syndrome[check >> 3] >> (check & 7) & 1) << lane
    record[TICKET] = ticket
    record[SOLUTIONS] = record[ITERATIONS] = record[LEGS] = 0


@njit(inline="always")
def _harvest(tables: Tables, state: State, lane: int, bits: Array) -> int:
    """Writes a lane's decision into `bits` as a record has it, and gives its weight."""
    observables = tables.observables.shape[1]
    weight = 0
    bits[:] = 0
    for first in range(0, len(state.decisions), SCAN):
        decided = decided_nodes(tables, state, first, lane)  # type: ignore[call-arg, var-annotated]
        while decided:
            node = first + trailing_zeros(decided)  # type: ignore[call-arg]
            decided &= decided - 1
            weight += tables.weights[node]
            for word in range(observables):
                bits[word] ^= tables.observables[node, word]
            if len(bits) > observables:
                bits[observables + (tables.mechanisms[node] >> 6)] |= 1 << (tables.mechanisms[node] & 63)
    return weight


def _compile() -> Any:
    # Numba keys its cache on the CPU and on this file alone. It does hash a closure, so the other sources go in one.
    others = ("min_sum.py", "vectors.py", "../shot_queue.py", "../../arithmetic.py")
    sources = int(
        hashlib.sha256(b"".join((Path(__file__).parent / n).read_bytes() for n in others)).hexdigest()[:15], 16
    )

    @cached_njit(nogil=True, error_model="numpy")
    def run(
        tables: Tables,
        state: State,
        records: Array,
        progress: Array,
        leg_keys: Array,
        rules: tuple[int, int, int],
        queue: Array,
        ticket: int,
        log: Array,
        sweeps: int,
        least_live: int,
    ) -> tuple[int, int, int]:
        """Decodes until it has made `sweeps`, or the queue is empty and fewer than `least_live` lanes are in use.

        `ticket` is that of the queue's first shot. Gives the shots taken, the records logged and the iterations spent.
        """
        _ = sources
        pre_iterations, leg_iterations, solutions = rules
        taken = logged = spent = 0
        for count in range(sweeps):
            live = restarted = 0
            for lane in range(len(records)):
                if records[lane, TICKET] == FREE and taken < len(queue):
                    _fill(state, records[lane], lane, queue[taken], ticket + taken)
                    taken += 1
                live += records[lane, TICKET] != FREE
                restarted |= (progress[lane, AGE] == 0) << lane
                for row in range(4):  # γ = 0 in a shot's first iteration forgets the lane's last shot
                    state.keys[row, lane] = leg_keys[records[lane, LEGS], row] if records[lane, ITERATIONS] else 0
            if live < least_live:
                break
            turn(tables, state, restarted)  # type: ignore[call-arg]
            sweep(tables, state, restarted, count & 1 == 1)  # type: ignore[call-arg]
            spent += live
            unsolved = 0
            for check in range(len(state.syndromes)):
                unsolved |= np.int64(state.parities[check]) >> 32 ^ state.syndromes[check]

            for lane in range(len(records)):
                if records[lane, TICKET] == FREE:
                    continue
                records[lane, ITERATIONS] += 1
                progress[lane, AGE] += 1
                solved = not unsolved >> lane & 1
                if not solved and progress[lane, AGE] < (leg_iterations if records[lane, LEGS] else pre_iterations):
                    continue
                record, spare = records[lane], log[logged]
                last = record[LEGS] == len(leg_keys) - 1
                if solved or (last and not record[SOLUTIONS]):
                    weight = _harvest(tables, state, lane, spare[BITS:])
                    if not record[SOLUTIONS] or weight < progress[lane, WEIGHT]:
                        progress[lane, WEIGHT] = weight
                        for word in range(BITS, len(record)):
                            record[word] = spare[word]
                    record[SOLUTIONS] += solved
                progress[lane, AGE] = 0
                if last or record[SOLUTIONS] == solutions:
                    for word in range(len(record)):
                        spare[word] = record[word]
                    logged += 1
                    record[TICKET] = FREE
                else:
                    record[LEGS] += 1
        return taken, logged, spent

    return run


run = _compile()
