"""The end of an iteration on a GPU, a program per slot: end the pass, log the answer, take the next shot.

The host takes no part. Shots wait in the ring `queue` at their ticket, and records go to the ring `log` as they finish.
"""

import triton
import triton.language as tl

from workloads.relay.engines import shot_queue
from workloads.relay.engines.gpu.min_sum import AGE, FREE, KEYS, LIVE, SLOT_ROWS, STATUS, UNSOLVED, WAITING, widen

TICKET, SOLUTIONS, ITERATIONS, LEGS, BITS = map(
    tl.constexpr, (shot_queue.TICKET, shot_queue.SOLUTIONS, shot_queue.ITERATIONS, shot_queue.LEGS, shot_queue.BITS)
)
CLAIMED, LOGGED, SPENT = map(tl.constexpr, range(3))  # `counters`: tickets, records and iterations
WORDS = tl.constexpr(32)  # of a correction, packed at a time
SPAN = tl.constexpr(64 * 32)  # nodes or checks looked at a time


@triton.jit
def decided(column, priors, node, there, SHOTS: tl.constexpr):  # type: ignore[no-untyped-def]
    evidence = widen(tl.load(column + node.to(tl.int64) * SHOTS, mask=there, other=0))
    return widen(tl.load(priors + node, mask=there, other=0)) + evidence < 0


@triton.jit(
    do_not_specialize=[
        *("num_nodes", "num_checks", "observable_words", "record_words", "ring_rows"),
        *("pre_iterations", "leg_iterations", "legs", "solutions", "available"),
    ]
)
def advance(  # type: ignore[no-untyped-def]
    slots,
    evidence,
    least,
    second,
    least_place,
    syndromes,
    records,
    best_weights,
    counters,
    queue,
    log,
    leg_keys,
    node_priors,
    node_weights,
    node_observables,
    mechanism_nodes,
    opening_least,
    opening_second,
    opening_place,
    num_nodes,
    num_checks,
    observable_words,
    record_words,
    ring_rows,
    pre_iterations,
    leg_iterations,
    legs,
    solutions,
    available: tl.int64,
    SHOTS: tl.constexpr,
):
    slot = tl.program_id(0).to(tl.int64)
    tile, shot = slot // SHOTS, slot % SHOTS
    slots += tile * SLOT_ROWS * SHOTS + shot
    column = evidence + tile * num_nodes * SHOTS + shot
    record = records + slot * record_words
    span = tl.arange(0, SPAN)

    status = tl.load(slots + STATUS * SHOTS)
    age = tl.load(slots + AGE * SHOTS)
    solved = tl.load(slots + UNSOLVED * SHOTS) == 0
    ticket = tl.load(record + TICKET)
    found = tl.load(record + SOLUTIONS).to(tl.int32)
    iterations = tl.load(record + ITERATIONS).to(tl.int32)
    leg = tl.load(record + LEGS).to(tl.int32)
    best = tl.load(best_weights + slot)
    tl.debug_barrier()  # every warp has read these before one of them writes

    if status == LIVE:
        tl.atomic_add(counters + SPENT, 1, sem="relaxed")
        iterations += 1
        age += 1
        if solved | (age == tl.where(leg == 0, pre_iterations, leg_iterations)):
            age = 0
            if solved | ((leg == legs) & (found == 0)):
                weights = tl.zeros([SPAN], tl.int64)
                for first in range(0, tl.where(solutions > 1, num_nodes, 0), SPAN):
                    chosen = decided(column, node_priors, first + span, first + span < num_nodes, SHOTS)
                    weights += tl.load(node_weights + first + span, mask=chosen, other=0)
                weight = tl.sum(weights)
                if (found == 0) | (weight < best):
                    best = weight
                    for word in range(observable_words):
                        flips = tl.zeros([SPAN], tl.int64)
                        for first in range(0, num_nodes, SPAN):
                            chosen = decided(column, node_priors, first + span, first + span < num_nodes, SHOTS)
                            row = (first + span).to(tl.int64) * observable_words
                            flips ^= tl.load(node_observables + row + word, mask=chosen, other=0)
                        tl.store(record + BITS + word, tl.xor_sum(flips, axis=0))
                    correction_words = record_words - BITS - observable_words
                    for first in range(0, correction_words, WORDS):
                        words, bit = first + tl.arange(0, WORDS), tl.arange(0, 64)[None, :]
                        mechanism = words[:, None] * 64 + bit
                        node = tl.load(mechanism_nodes + mechanism, mask=mechanism < num_nodes, other=0)
                        bits = decided(column, node_priors, node, mechanism < num_nodes, SHOTS).to(tl.int64) << bit
                        tl.store(record + BITS + observable_words + words, tl.sum(bits, 1), words < correction_words)
                found += solved.to(tl.int32)
            if (leg == legs) | (found == solutions):
                entry = log + tl.atomic_add(counters + LOGGED, 1, sem="relaxed") % ring_rows * record_words
                tl.store(entry + TICKET, ticket)
                tl.store(entry + SOLUTIONS, found)
                tl.store(entry + ITERATIONS, iterations)
                tl.store(entry + LEGS, leg)
                tl.debug_barrier()  # the record's bits were written by other threads
                for first in range(BITS, record_words, SPAN):
                    inside = first + span < record_words
                    tl.store(entry + first + span, tl.load(record + first + span, mask=inside), mask=inside)
                status = FREE
            else:
                leg += 1

    if status == FREE:
        ticket = tl.atomic_add(counters + CLAIMED, 1, sem="relaxed")
        status = WAITING
    arrived = (status == WAITING) & (ticket < available)
    if arrived:
        status = LIVE
        found = 0
        iterations = 0
        leg = 0

    if (status == LIVE) & (age == 0):
        packed = queue + ticket % ring_rows * tl.cdiv(num_checks, 8)
        for first in range(0, num_checks, SPAN):
            check = first + span
            real = check < num_checks
            at = (tile * num_checks + check) * SHOTS + shot
            if arrived:
                syndrome = (tl.load(packed + (check >> 3), mask=real, other=0) >> (check & 7) & 1).to(tl.uint8)
                tl.store(syndromes + at, syndrome, mask=real)
            else:
                syndrome = tl.load(syndromes + at, mask=real, other=0)
            sign = 1 - 2 * syndrome.to(least.dtype.element_ty)
            tl.store(least + at, sign * tl.load(opening_least + check, mask=real, other=0), mask=real)
            tl.store(second + at, sign * tl.load(opening_second + check, mask=real, other=0), mask=real)
            tl.store(least_place + at, tl.load(opening_place + check, mask=real, other=0), mask=real)

    for row in tl.static_range(4):  # γ = 0 in a shot's first iteration forgets the slot's last shot
        tl.store(slots + (KEYS + row) * SHOTS, tl.where(iterations == 0, 0, tl.load(leg_keys + leg * 4 + row)))
    tl.store(slots + STATUS * SHOTS, status)
    tl.store(slots + AGE * SHOTS, age)
    tl.store(slots + UNSOLVED * SHOTS, 0)
    tl.store(record + TICKET, ticket)
    tl.store(record + SOLUTIONS, found)
    tl.store(record + ITERATIONS, iterations)
    tl.store(record + LEGS, leg)
    tl.store(best_weights + slot, best)
