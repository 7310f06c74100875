"""One flooding iteration of min-sum with memory on a GPU, NVIDIA or AMD. `schedule.advance` follows it.

The check-node update of min-sum sends along each edge the smallest magnitude among the check's other incoming
messages, with the sign that would satisfy the check. That magnitude is min1, the smallest of all, except on the edge
that min1 came from, where it is min2, the second smallest. So no message is stored. `update_check_nodes` keeps, for
each check, min1 and min2 (both with the check's sign), argmin (the low 16 bits of the place of min1's edge) and the
sign of each edge's variable-to-check message. `check_to_variable` rebuilds a message from those, and
`update_variable_nodes` adds the messages into the posteriors. reference.py has the same iteration in NumPy, and
packed_min_sum.py has the faster form that most int16 models take.

A `node` is a variable node. A `place` numbers the edges check by check, with each check padded to whole bytes of
`signs`. A slot holds one shot. Every array of state is (tiles, rows, SHOTS): shots are the contiguous axis, and the
rows that a tile's programs gather from lie together, so they stay in the L2 cache. All offsets into state have 64
bits. The grid is (blocks of rows, tiles): on one axis, a large batch would pass AMD's limit of 2³² threads.
"""

import triton
import triton.language as tl

# The rows of `slots`, which are int16. CONTINUING masks a byte of signs: a pass starts with none set.
# A slot that is neither free nor live holds the ticket of a shot that has not arrived.
STATUS, CONTINUING, UNSOLVED, KEYS, SLOT_ROWS = map(tl.constexpr, (0, 1, 2, 3, 7))  # KEYS takes four rows
FREE, WAITING, LIVE = map(tl.constexpr, range(3))


@triton.jit
def widen(x):  # type: ignore[no-untyped-def]
    """Returns integer state as int32, in which it is worked on, and floats as they are."""
    return x if x.dtype == tl.float32 else x.to(tl.int32)


@triton.jit
def saturate(x):  # type: ignore[no-untyped-def]
    """Clips to what 8 bits hold."""
    return tl.minimum(tl.maximum(x, -128), 127)


@triton.jit
def check_to_variable(min1, min2, argmin, signs, place):  # type: ignore[no-untyped-def]
    """Returns a check's message along the edge at `place`.

    Its sign leaves out that edge's own, a bit of the byte `signs`.
    """
    message = tl.where(argmin == place.to(tl.int16), min2, min1)
    return tl.where(signs & (1 << (place & 7)) != 0, -message, message)


@triton.jit
def next_evidence(message_sum, before, key, mask, odd, low, width, CAP, INT8: tl.constexpr):  # type: ignore[no-untyped-def]
    """Returns Σ messages + γ · evidence, with γ from a node's key and a leg's as in `arithmetic.memory_strengths`."""
    uniform = (key ^ mask) * odd & 0xFFFF
    gamma = low + (uniform * (width & 0xFFFF) >> 16 & 0xFFFF)
    if INT8:
        memory = saturate(before * gamma + 2**13 >> 14)
    elif before.dtype == tl.int32:
        memory = before * gamma >> 14
    else:
        memory = before * (gamma.to(tl.float32) * 2.0**-14)
    return tl.minimum(tl.maximum(message_sum + memory, -CAP), CAP)


@triton.jit(do_not_specialize=["num_nodes", "num_checks", "num_bytes"])
def update_variable_nodes(  # type: ignore[no-untyped-def]
    slots,
    evidence,
    min1,
    min2,
    argmin,
    signs,
    node_starts,
    node_keys,
    edge_checks,
    edge_places,
    num_nodes,
    num_checks,
    num_bytes,
    SHOTS: tl.constexpr,
    NODES: tl.constexpr,
    MAX_EVIDENCE: tl.constexpr,
):
    """Updates the variable nodes: evidence ← Σ check-to-variable messages + γ · evidence.

    The evidence is the posterior less the prior.
    """
    INT8: tl.constexpr = evidence.dtype.element_ty == tl.int8
    tile = tl.program_id(1).to(tl.int64)
    shot = tl.arange(0, SHOTS)[None, :]
    slots += tile * SLOT_ROWS * SHOTS + shot
    if tl.max(tl.load(slots + STATUS * SHOTS)) == LIVE:
        node = tl.program_id(0) * NODES + tl.arange(0, NODES)[:, None]
        in_range = node < num_nodes
        start = tl.load(node_starts + node, mask=in_range, other=0)
        degree = tl.load(node_starts + node + 1, mask=in_range, other=0) - start
        continuing = widen(tl.load(slots + CONTINUING * SHOTS))
        address = evidence + (tile * num_nodes + node) * SHOTS + shot
        before = widen(tl.load(address, mask=in_range, other=0))
        message_sum = tl.zeros_like(before)
        for k in range(tl.max(degree)):
            present = k < degree
            place = tl.load(edge_places + start + k, mask=present, other=0)
            at = (tile * num_checks + tl.load(edge_checks + start + k, mask=present, other=0)) * SHOTS + shot
            message_sum += check_to_variable(
                widen(tl.load(min1 + at, mask=present, other=0)),
                widen(tl.load(min2 + at, mask=present, other=0)),
                tl.load(argmin + at),
                tl.load(signs + (tile * num_bytes + (place >> 3)) * SHOTS + shot).to(tl.int32) & continuing,
                place,
            )
            if INT8:
                message_sum = saturate(message_sum)
        key = tl.load(node_keys + node, mask=in_range, other=0)
        mask, odd = widen(tl.load(slots + KEYS * SHOTS)), widen(tl.load(slots + (KEYS + 1) * SHOTS))
        low, width = widen(tl.load(slots + (KEYS + 2) * SHOTS)), widen(tl.load(slots + (KEYS + 3) * SHOTS))
        after = next_evidence(message_sum, before, key, mask, odd, low, width, MAX_EVIDENCE, INT8)
        tl.store(address, after.to(evidence.dtype.element_ty), mask=in_range)


@triton.jit(do_not_specialize=["num_nodes", "num_checks", "num_bytes"])
def update_check_nodes(  # type: ignore[no-untyped-def]
    slots,
    evidence,
    min1,
    min2,
    argmin,
    signs,
    syndromes,
    check_starts,
    place_nodes,
    place_priors,
    num_nodes,
    num_checks,
    num_bytes,
    SHOTS: tl.constexpr,
    NODES: tl.constexpr,
    MAX_MESSAGE: tl.constexpr,
    IMPOSSIBLE: tl.constexpr,
):
    """Updates the check nodes, which get new minima and signs from the variable-to-check messages.

    Each of those is the node's posterior less this check's last message to it. The kernel also marks as UNSOLVED the
    shots whose hard decisions do not satisfy a check. Padding has the prior of an impossible mechanism, which changes
    nothing.
    """
    tile = tl.program_id(1).to(tl.int64)
    shot = tl.arange(0, SHOTS)[None, :]
    slots += tile * SLOT_ROWS * SHOTS + shot
    if tl.max(tl.load(slots + STATUS * SHOTS)) == LIVE:
        check = tl.program_id(0) * NODES + tl.arange(0, NODES)[:, None]
        in_range = check < num_checks
        start = tl.load(check_starts + check, mask=in_range, other=0)
        length = tl.load(check_starts + check + 1, mask=in_range, other=0) - start
        continuing = widen(tl.load(slots + CONTINUING * SHOTS))
        at = (tile * num_checks + check) * SHOTS + shot
        old_min1 = widen(tl.load(min1 + at, mask=in_range, other=0))
        old_min2 = widen(tl.load(min2 + at, mask=in_range, other=0))
        old_argmin = tl.load(argmin + at, mask=in_range, other=0)
        syndrome = tl.load(syndromes + at, mask=in_range, other=0).to(tl.int32)
        new_min1 = tl.zeros_like(old_min1) + MAX_MESSAGE
        new_min2 = new_min1
        new_argmin = tl.zeros_like(syndrome)
        parity = syndrome
        unsatisfied = syndrome << 31  # the parity of the hard decisions builds up in the sign bit
        columns = evidence + tile * num_nodes * SHOTS + shot
        for k in range(tl.max(length)):
            present = k < length
            byte = signs + (tile * num_bytes + start + k) * SHOTS + shot
            old_signs = tl.load(byte, mask=present, other=0).to(tl.int32) & continuing
            new_signs = tl.zeros_like(old_signs)
            for bit in tl.static_range(8):
                place = (start + k) * 8 + bit
                node = tl.load(place_nodes + place, mask=present, other=0).to(tl.int64)
                prior = widen(tl.load(place_priors + place, mask=present, other=IMPOSSIBLE))
                posterior = prior + widen(tl.load(columns + node * SHOTS))
                unsatisfied ^= posterior.to(tl.int32, bitcast=True)
                message = posterior - check_to_variable(old_min1, old_min2, old_argmin, old_signs, place)
                new_signs |= tl.where(message < 0, 1 << bit, 0)
                magnitude = tl.abs(message)
                new_argmin = tl.where(magnitude < new_min1, place, new_argmin)
                new_min2 = tl.minimum(new_min2, tl.maximum(new_min1, magnitude))
                new_min1 = tl.minimum(new_min1, magnitude)
            tl.store(byte, new_signs.to(tl.uint8), mask=present)
            parity ^= new_signs
        for fold in tl.static_range(3):  # the parity of the byte ends up in its lowest bit
            parity ^= parity >> (4 >> fold)
        number = min1.dtype.element_ty
        tl.store(min1 + at, tl.where(parity & 1 != 0, -new_min1, new_min1).to(number), mask=in_range)
        tl.store(min2 + at, tl.where(parity & 1 != 0, -new_min2, new_min2).to(number), mask=in_range)
        tl.store(argmin + at, new_argmin.to(tl.int16), mask=in_range)
        tl.store(slots + UNSOLVED * SHOTS, 1, mask=tl.min(unsatisfied, axis=0, keep_dims=True) < 0)
