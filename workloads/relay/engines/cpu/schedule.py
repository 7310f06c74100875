"""The relay on a CPU: the compiled loop that loads shots into lanes, iterates, ends passes and logs the answers.

Each lane runs its own shot through its own legs. A pass ends when the hard decision explains the syndrome or the
iterations run out, and a shot ends after its last leg or its last solution. Records are as in shot_queue.py.
"""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
from numba import njit
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from workloads.relay.engines.cpu.min_sum import SCAN, State, Tables, decided_nodes, finish_checks, sweep
from workloads.relay.engines.shot_queue import BITS, ITERATIONS, LEGS, SOLUTIONS, TICKET
from workloads.support.jit import cached_njit

PASS_AGE, WEIGHT = range(2)  # a lane's iterations in this pass, and the weight of its best solution
FREE = -1  # the ticket of a lane without a shot

Array = NDArray[Any]


@njit(inline="always")
def _load_shot(state: State, record: Array, lane: int, syndrome: Array, ticket: int) -> None:
    """Starts a shot in `lane`, from its packed syndrome."""
    masks = state.syndromes
    for check in range(len(masks)):
        fired = (syndrome[check >> 3] >> (check & 7)) & 1
        masks[check] = (masks[check] & ~(1 << lane)) | (fired << lane)
    record[TICKET] = ticket
    record[SOLUTIONS] = record[ITERATIONS] = record[LEGS] = 0


@njit(inline="always")
def _read_correction(tables: Tables, state: State, lane: int, bits: Array) -> int:
    """Writes a lane's hard decision into `bits` as a record has it, and gives its weight."""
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
    text = b"".join((Path(__file__).parent / name).read_bytes() for name in others)
    sources = int(hashlib.sha256(text).hexdigest()[:15], 16)

    @cached_njit(nogil=True, error_model="numpy")
    def run(
        tables: Tables,
        state: State,
        records: Array,
        progress: Array,
        leg_keys: Array,
        limits: tuple[int, int, int],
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
        pre_iterations, leg_iterations, solutions = limits
        taken = logged = spent = 0
        for count in range(sweeps):
            live = restarted = 0
            for lane in range(len(records)):
                if records[lane, TICKET] == FREE and taken < len(queue):
                    _load_shot(state, records[lane], lane, queue[taken], ticket + taken)
                    taken += 1
                live += records[lane, TICKET] != FREE
                restarted |= (progress[lane, PASS_AGE] == 0) << lane
                for row in range(4):  # γ = 0 in a shot's first iteration forgets the lane's last shot
                    state.keys[row, lane] = leg_keys[records[lane, LEGS], row] if records[lane, ITERATIONS] else 0
            if live < min_live:
                break
            finish_checks(tables, state, restarted)  # type: ignore[call-arg]
            sweep(tables, state, restarted, count & 1 == 1)  # type: ignore[call-arg]
            spent += live
            unsolved = 0  # the lanes in which the parity of some check's hard decisions is not its syndrome bit
            for check in range(len(state.syndromes)):
                unsolved |= (np.int64(state.parities[check]) >> 32) ^ state.syndromes[check]

            for lane in range(len(records)):
                if records[lane, TICKET] == FREE:
                    continue
                records[lane, ITERATIONS] += 1
                progress[lane, PASS_AGE] += 1
                solved = (unsolved >> lane) & 1 == 0
                allowed = leg_iterations if records[lane, LEGS] else pre_iterations
                if not solved and progress[lane, PASS_AGE] < allowed:
                    continue
                record, log_entry = records[lane], log[logged]
                is_last_leg = record[LEGS] == len(leg_keys) - 1
                if solved or (is_last_leg and not record[SOLUTIONS]):  # a shot with no solution gets its last guess
                    weight = _read_correction(tables, state, lane, log_entry[BITS:])
                    if not record[SOLUTIONS] or weight < progress[lane, WEIGHT]:
                        progress[lane, WEIGHT] = weight
                        for word in range(BITS, len(record)):
                            record[word] = log_entry[word]
                    record[SOLUTIONS] += solved
                progress[lane, PASS_AGE] = 0
                if is_last_leg or record[SOLUTIONS] == solutions:
                    for word in range(len(record)):
                        log_entry[word] = record[word]
                    logged += 1
                    record[TICKET] = FREE
                else:
                    record[LEGS] += 1
        return taken, logged, spent

    return run


run = _compile()
