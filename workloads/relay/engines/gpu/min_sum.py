"""One iteration on a GPU, NVIDIA or AMD: `update_nodes`, then `update_checks`. `gpu_advance` ends it.

A slot holds one shot. Every array of state is (tiles, rows, SHOTS): shots are the contiguous axis, and the rows that
a tile's programs gather from lie together, so they stay in the L2 cache. All offsets into state have 64 bits.
The grid is (blocks of rows, tiles): on one axis, a large batch would pass AMD's limit of 2³² threads.

No message is stored. A check keeps the least size that it heard and the second least, both with the check's sign; the
low 16 bits of the `place` of the least; and a bit per edge, the sign that it heard there. Places number the edges check
by check, each check padded to whole bytes of `signs`. int16 state is worked on as int32.
"""

import triton
import triton.language as tl

# The rows of `slots`. A slot that is neither free nor live holds the ticket of a shot that has not arrived.
STATUS, AGE, UNSOLVED, KEYS, SLOT_ROWS = map(tl.constexpr, (0, 1, 2, 3, 7))
FREE, WAITING, LIVE = map(tl.constexpr, range(3))


@triton.jit
def widen(x):  # type: ignore[no-untyped-def]
    return x.to(tl.int32) if x.dtype == tl.int16 else x


@triton.jit
def said(least, second, least_place, signs, place):  # type: ignore[no-untyped-def]
    """A check's message along the edge at `place`, given the byte of signs that holds that edge's."""
    message = tl.where(least_place == place.to(tl.int16), second, least)
    return tl.where(signs & (1 << (place & 7)) != 0, -message, message)


@triton.jit(do_not_specialize=["num_nodes", "num_checks", "num_bytes"])
def update_nodes(  # type: ignore[no-untyped-def]
    slots,
    evidence,
    least,
    second,
    least_place,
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
    """evidence ← what the checks say + γ · evidence."""
    tile = tl.program_id(1).to(tl.int64)
    shot = tl.arange(0, SHOTS)[None, :]
    slots += tile * SLOT_ROWS * SHOTS + shot
    if tl.max(tl.load(slots + STATUS * SHOTS)) == LIVE:
        node = tl.program_id(0) * NODES + tl.arange(0, NODES)[:, None]
        real = node < num_nodes
        start = tl.load(node_starts + node, mask=real, other=0)
        degree = tl.load(node_starts + node + 1, mask=real, other=0) - start
        continuing = tl.where(tl.load(slots + AGE * SHOTS) == 0, 0, 255)  # a pass opens with every sign positive
        own = evidence + (tile * num_nodes + node) * SHOTS + shot
        before = widen(tl.load(own, mask=real, other=0))
        heard = tl.zeros_like(before)
        for k in range(tl.max(degree)):
            there = k < degree
            place = tl.load(edge_places + start + k, mask=there, other=0)
            at = (tile * num_checks + tl.load(edge_checks + start + k, mask=there, other=0)) * SHOTS + shot
            heard += said(
                widen(tl.load(least + at, mask=there, other=0)),
                widen(tl.load(second + at, mask=there, other=0)),
                tl.load(least_place + at),
                tl.load(signs + (tile * num_bytes + (place >> 3)) * SHOTS + shot).to(tl.int32) & continuing,
                place,
            )
        key = tl.load(node_keys + node, mask=real, other=0)
        uniform = (key ^ tl.load(slots + KEYS * SHOTS)) * tl.load(slots + (KEYS + 1) * SHOTS) & 0xFFFF
        gamma = tl.load(slots + (KEYS + 2) * SHOTS) + (uniform * tl.load(slots + (KEYS + 3) * SHOTS) >> 16 & 0xFFFF)
        kept = before * gamma >> 14 if before.dtype == tl.int32 else before * (gamma.to(tl.float32) * 2.0**-14)
        after = tl.minimum(tl.maximum(heard + kept, -MAX_EVIDENCE), MAX_EVIDENCE)
        tl.store(own, after.to(evidence.dtype.element_ty), mask=real)


@triton.jit(do_not_specialize=["num_nodes", "num_checks", "num_bytes"])
def update_checks(  # type: ignore[no-untyped-def]
    slots,
    evidence,
    least,
    second,
    least_place,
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
    """Each check hears its nodes' posteriors less its own last word, and marks the shots that do not satisfy it.

    Padding has the prior of an impossible mechanism, which changes nothing.
    """
    tile = tl.program_id(1).to(tl.int64)
    shot = tl.arange(0, SHOTS)[None, :]
    slots += tile * SLOT_ROWS * SHOTS + shot
    if tl.max(tl.load(slots + STATUS * SHOTS)) == LIVE:
        check = tl.program_id(0) * NODES + tl.arange(0, NODES)[:, None]
        real = check < num_checks
        start = tl.load(check_starts + check, mask=real, other=0)
        length = tl.load(check_starts + check + 1, mask=real, other=0) - start
        continuing = tl.where(tl.load(slots + AGE * SHOTS) == 0, 0, 255)
        at = (tile * num_checks + check) * SHOTS + shot
        old_least = widen(tl.load(least + at, mask=real, other=0))
        old_second = widen(tl.load(second + at, mask=real, other=0))
        old_place = tl.load(least_place + at, mask=real, other=0)
        syndrome = tl.load(syndromes + at, mask=real, other=0).to(tl.int32)
        new_least = tl.zeros_like(old_least) + MAX_MESSAGE
        new_second = new_least
        new_place = tl.zeros_like(syndrome)
        odd = syndrome
        unsatisfied = syndrome << 31  # in the sign bit
        columns = evidence + tile * num_nodes * SHOTS + shot
        for k in range(tl.max(length)):
            there = k < length
            byte = signs + (tile * num_bytes + start + k) * SHOTS + shot
            old_signs = tl.load(byte, mask=there, other=0).to(tl.int32) & continuing
            new_signs = tl.zeros_like(old_signs)
            for bit in tl.static_range(8):
                place = (start + k) * 8 + bit
                node = tl.load(place_nodes + place, mask=there, other=0).to(tl.int64)
                prior = widen(tl.load(place_priors + place, mask=there, other=IMPOSSIBLE))
                posterior = prior + widen(tl.load(columns + node * SHOTS))
                unsatisfied ^= posterior.to(tl.int32, bitcast=True)
                message = posterior - said(old_least, old_second, old_place, old_signs, place)
                new_signs |= tl.where(message < 0, 1 << bit, 0)
                size = tl.abs(message)
                new_place = tl.where(size < new_least, place, new_place)
                new_second = tl.minimum(new_second, tl.maximum(new_least, size))
                new_least = tl.minimum(new_least, size)
            tl.store(byte, new_signs.to(tl.uint8), mask=there)
            odd ^= new_signs
        for fold in tl.static_range(3):
            odd ^= odd >> (4 >> fold)
        number = least.dtype.element_ty
        tl.store(least + at, tl.where(odd & 1 != 0, -new_least, new_least).to(number), mask=real)
        tl.store(second + at, tl.where(odd & 1 != 0, -new_second, new_second).to(number), mask=real)
        tl.store(least_place + at, new_place.to(tl.int16), mask=real)
        tl.store(slots + UNSOLVED * SHOTS, 1, mask=tl.min(unsatisfied, axis=0, keep_dims=True) < 0)
