"""The end of an iteration on a GPU, a program per slot: end the pass, log the answer, take the next shot.

The host takes no part. Shots wait in the ring `queue` at their ticket, and records go to the ring `log` as they finish.

Where shots are SAMPLED on the device, a row of `queue` ends in the shot's true observables and its number, which take
the correction's place in the record. Such shots are counted here, and only failures and slow shots go to the log.
"""

import triton
import triton.language as tl

from workloads.relay.engines import shot_queue
from workloads.relay.engines.gpu.min_sum import (
    CONTINUING,
    FREE,
    KEYS,
    LIVE,
    SLOT_ROWS,
    STATUS,
    UNSOLVED,
    WAITING,
    widen,
)
from workloads.relay.settings import ITERATION_BINS

TICKET, SOLUTIONS, ITERATIONS, LEGS, BITS = map(
    tl.constexpr, (shot_queue.TICKET, shot_queue.SOLUTIONS, shot_queue.ITERATIONS, shot_queue.LEGS, shot_queue.BITS)
)
# Of `counters`, the host sets the first three: the tickets that have a shot, and the two fields of `batch.Counting`.
AVAILABLE, COUNT_BELOW, LOG_ALL = map(tl.constexpr, range(3))
CLAIMED, LOGGED, SPENT = map(tl.constexpr, range(3, 6))  # tickets, records and iterations
# Of sampled shots: all that have finished, those that are counted, and the latter's iterations and legs.
FINISHED, COUNTED, COUNTED_ITERATIONS, COUNTED_LEGS, COUNTERS = map(tl.constexpr, range(6, 11))
BINS = tl.constexpr(ITERATION_BINS)  # of the counted shots' histogram of iterations, which follows the counters
WORDS = tl.constexpr(32)  # of a correction, packed at a time
SPAN = tl.constexpr(64 * 32)  # nodes or checks looked at a time


@triton.jit
def hard_decision(column, priors, node, present, SHOTS: tl.constexpr):  # type: ignore[no-untyped-def]
    """Returns whether each node's posterior is negative, in the shot whose evidence starts at `column`."""
    evidence = widen(tl.load(column + node.to(tl.int64) * SHOTS, mask=present, other=0))
    return widen(tl.load(priors + node, mask=present, other=0)) + evidence < 0


@triton.jit
def count_shot(record, counters, found, iterations, leg, observable_words):  # type: ignore[no-untyped-def]
    """Adds a finished, sampled shot to the counters, and tells whether its record is to be logged."""
    predicted, truth = record + BITS, record + BITS + observable_words
    failed = found == 0
    for word in range(observable_words):
        failed |= tl.load(predicted + word) != tl.load(truth + word)
    is_counted = tl.load(truth + observable_words) < tl.load(counters + COUNT_BELOW)
    tl.atomic_add(counters + FINISHED, 1, sem="relaxed")
    tl.atomic_add(counters + COUNTED, 1, mask=is_counted, sem="relaxed")
    tl.atomic_add(counters + COUNTED_ITERATIONS, iterations.to(tl.int64), mask=is_counted, sem="relaxed")
    tl.atomic_add(counters + COUNTED_LEGS, leg.to(tl.int64), mask=is_counted, sem="relaxed")
    tl.atomic_add(counters + COUNTERS + iterations, 1, mask=is_counted & (iterations < BINS), sem="relaxed")
    return is_counted & (failed | (iterations >= BINS) | (tl.load(counters + LOG_ALL) != 0))


@triton.jit(
    do_not_specialize=[
        *("num_nodes", "num_checks", "observable_words", "record_words", "ring_rows", "queue_bytes"),
        *("pre_iterations", "leg_iterations", "legs", "solutions", "trusted_iterations"),
    ]
)
def advance(  # type: ignore[no-untyped-def]
    slots,
    evidence,
    min1,
    min2,
    argmin,
    syndromes,
    records,
    best_weights,
    pass_ages,
    counters,
    queue,
    log,
    leg_keys,
    node_priors,
    node_weights,
    node_observables,
    mechanism_nodes,
    initial_min1,
    initial_min2,
    initial_argmin,
    num_nodes,
    num_checks,
    observable_words,
    record_words,
    ring_rows,
    queue_bytes,
    pre_iterations,
    leg_iterations,
    legs,
    solutions,
    trusted_iterations,
    SHOTS: tl.constexpr,
    SAMPLED: tl.constexpr,
):
    """Advances one slot: ends its pass if due, keeps its lightest solution, and starts the next leg or shot."""
    slot = tl.program_id(0).to(tl.int64)
    tile, shot = slot // SHOTS, slot % SHOTS
    slots += tile * SLOT_ROWS * SHOTS + shot
    column = evidence + tile * num_nodes * SHOTS + shot
    record = records + slot * record_words
    span = tl.arange(0, SPAN)

    status = widen(tl.load(slots + STATUS * SHOTS))
    pass_age = tl.load(pass_ages + slot)  # the iterations of the current pass
    solved = tl.load(slots + UNSOLVED * SHOTS) == 0
    ticket = tl.load(record + TICKET)
    found = tl.load(record + SOLUTIONS).to(tl.int32)
    iterations = tl.load(record + ITERATIONS).to(tl.int32)
    leg = tl.load(record + LEGS).to(tl.int32)
    best_weight = tl.load(best_weights + slot)
    tl.debug_barrier()  # every warp has read these before one of them writes

    if status == LIVE:
        tl.atomic_add(counters + SPENT, 1, sem="relaxed")
        iterations += 1
        pass_age += 1
        if solved | (pass_age == tl.where(leg == 0, pre_iterations, leg_iterations)):
            pass_age = 0
            if solved | ((leg == legs) & (found == 0)):
                weights = tl.zeros([SPAN], tl.int64)
                for first in range(0, tl.where(solutions > 1, num_nodes, 0), SPAN):
                    chosen = hard_decision(column, node_priors, first + span, first + span < num_nodes, SHOTS)
                    weights += tl.load(node_weights + first + span, mask=chosen, other=0)
                weight = tl.sum(weights)
                if (found == 0) | (weight < best_weight):
                    best_weight = weight
                    for word in range(observable_words):
                        flips = tl.zeros([SPAN], tl.int64)
                        for first in range(0, num_nodes, SPAN):
                            chosen = hard_decision(column, node_priors, first + span, first + span < num_nodes, SHOTS)
                            row = (first + span).to(tl.int64) * observable_words
                            flips ^= tl.load(node_observables + row + word, mask=chosen, other=0)
                        tl.store(record + BITS + word, tl.xor_sum(flips, axis=0))
                    correction_words = 0 if SAMPLED else record_words - BITS - observable_words
                    for first in range(0, correction_words, WORDS):
                        words, bit = first + tl.arange(0, WORDS), tl.arange(0, 64)[None, :]
                        mechanism = words[:, None] * 64 + bit
                        node = tl.load(mechanism_nodes + mechanism, mask=mechanism < num_nodes, other=0)
                        in_correction = hard_decision(column, node_priors, node, mechanism < num_nodes, SHOTS)
                        bits = in_correction.to(tl.int64) << bit
                        tl.store(record + BITS + observable_words + words, tl.sum(bits, 1), words < correction_words)
                found += solved.to(tl.int32)
            if (leg == legs) | (found == solutions) | (solved & (iterations <= trusted_iterations)):
                tl.debug_barrier()  # the record's bits were written by other threads
                if count_shot(record, counters, found, iterations, leg, observable_words) if SAMPLED else True:
                    entry = log + tl.atomic_add(counters + LOGGED, 1, sem="relaxed") % ring_rows * record_words
                    tl.store(entry + TICKET, ticket)
                    tl.store(entry + SOLUTIONS, found)
                    tl.store(entry + ITERATIONS, iterations)
                    tl.store(entry + LEGS, leg)
                    for first in range(BITS, record_words, SPAN):
                        inside = first + span < record_words
                        tl.store(entry + first + span, tl.load(record + first + span, mask=inside), mask=inside)
                status = FREE
            else:
                leg += 1

    if status == FREE:
        ticket = tl.atomic_add(counters + CLAIMED, 1, sem="relaxed")
        status = WAITING
    arrived = (status == WAITING) & (ticket < tl.load(counters + AVAILABLE))
    packed = queue + ticket % ring_rows * queue_bytes
    if arrived:
        status = LIVE
        found = 0
        iterations = 0
        leg = 0
        if SAMPLED:
            tl.debug_barrier()  # every warp has finished with the last shot's truth
            truth = (packed + tl.cdiv(num_checks, 64) * 8).to(tl.pointer_type(tl.int64))
            for word in range(observable_words + 1):
                tl.store(record + BITS + observable_words + word, tl.load(truth + word))

    if (status == LIVE) & (pass_age == 0):  # a pass begins: the messages are reset to the priors
        for first in range(0, num_checks, SPAN):
            check = first + span
            in_range = check < num_checks
            at = (tile * num_checks + check) * SHOTS + shot
            if arrived:
                syndrome = (tl.load(packed + (check >> 3), mask=in_range, other=0) >> (check & 7) & 1).to(tl.uint8)
                tl.store(syndromes + at, syndrome, mask=in_range)
            else:
                syndrome = tl.load(syndromes + at, mask=in_range, other=0)
            sign = 1 - 2 * syndrome.to(min1.dtype.element_ty)
            tl.store(min1 + at, sign * tl.load(initial_min1 + check, mask=in_range, other=0), mask=in_range)
            tl.store(min2 + at, sign * tl.load(initial_min2 + check, mask=in_range, other=0), mask=in_range)
            tl.store(argmin + at, tl.load(initial_argmin + check, mask=in_range, other=0), mask=in_range)

    for row in tl.static_range(4):  # γ = 0 in a shot's first iteration forgets the slot's last shot
        tl.store(slots + (KEYS + row) * SHOTS, tl.where(iterations == 0, 0, tl.load(leg_keys + leg * 4 + row)))
    tl.store(slots + STATUS * SHOTS, status)
    tl.store(slots + CONTINUING * SHOTS, tl.where(pass_age == 0, 0, 255))
    tl.store(slots + UNSOLVED * SHOTS, 0)
    tl.store(record + TICKET, ticket)
    tl.store(record + SOLUTIONS, found)
    tl.store(record + ITERATIONS, iterations)
    tl.store(record + LEGS, leg)
    tl.store(best_weights + slot, best_weight)
    tl.store(pass_ages + slot, pass_age)
