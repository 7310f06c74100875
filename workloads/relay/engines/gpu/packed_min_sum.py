"""The int16 iteration of min_sum.py with two shots in each 32-bit word, which takes about half the instructions.

The state is the same, and so is every result. A `pair` is two neighbouring shots, in a word's low and high halves.
Plain integer operations work on both halves at once (SIMD within a register), so no vendor's own instruction is needed.
A half that is added to is biased, which keeps it from 0 to 2¹⁶ − 1 so that nothing carries into the other half.
"""

import triton
import triton.language as tl

from workloads.relay.engines.gpu.min_sum import CONTINUING, KEYS, LIVE, SLOT_ROWS, STATUS, UNSOLVED, next_evidence

# A graph beyond these limits takes the kernels of min_sum.py.
MAX_NODE_DEGREE = 16  # so many biased messages, of 12 bits each, add up within a half
MAX_CHECK_DEGREE = 2**15  # 15 bits of a place tell a check's edges apart

BOTH = tl.constexpr(0x0001_0001)  # a number times this stands in both halves
MESSAGE_BIAS = tl.constexpr(2**11)


@triton.jit
def pairs_of(state, tile, rows, PAIRS: tl.constexpr):  # type: ignore[no-untyped-def]
    """Returns pointers to the first row of a tile's state, a pair of shots at a time."""
    kind: tl.constexpr = tl.uint16 if state.dtype.element_ty == tl.uint8 else tl.uint32
    return state.to(tl.pointer_type(kind)) + tile * rows * PAIRS + tl.arange(0, PAIRS)[None, :]


@triton.jit
def half_of(pair, HALF: tl.constexpr):  # type: ignore[no-untyped-def]
    """Returns the signed number in the low half (0) or the high half (1)."""
    return (pair << 16 * (1 - HALF)).to(tl.int32, bitcast=True) >> 16


@triton.jit
def pair_of(low, high):  # type: ignore[no-untyped-def]
    return (low & 0xFFFF | high << 16).to(tl.uint32, bitcast=True)


@triton.jit
def spread(byte_pair):  # type: ignore[no-untyped-def]
    """Returns two bytes, each as the low byte of a half.

    The high bytes of the halves are left for the caller to mask.
    """
    word = byte_pair.to(tl.uint32)
    return word | word << 8


@triton.jit
def is_zero(pair):  # type: ignore[no-untyped-def]
    """Returns 1 in each half that is 0, for halves below 2¹⁵."""
    return (0x8000 * BOTH - pair) >> 15 & BOTH


@triton.jit
def biased_check_to_variable(min1, min2, is_argmin, negated):  # type: ignore[no-untyped-def]
    """Returns a check's message plus MESSAGE_BIAS. The last two arguments hold 0 or 1 in each half.

    In 12 bits, x XOR 2048 is 2048 + x, and x XOR 2047 is 2047 − x.
    """
    message = min1 ^ (min1 ^ min2) & is_argmin * 0xFFFF
    return ((message ^ MESSAGE_BIAS * BOTH - negated) & 0xFFF * BOTH) + negated


@triton.jit
def next_evidence_of_half(slots, biased_sum, degree, before, key, HALF: tl.constexpr, PAIRS: tl.constexpr, CAP):  # type: ignore[no-untyped-def]
    return next_evidence(
        (half_of(biased_sum, HALF) & 0xFFFF) - degree * MESSAGE_BIAS,
        half_of(before, HALF),
        key,
        half_of(tl.load(slots + KEYS * PAIRS), HALF),
        half_of(tl.load(slots + (KEYS + 1) * PAIRS), HALF),
        half_of(tl.load(slots + (KEYS + 2) * PAIRS), HALF),
        half_of(tl.load(slots + (KEYS + 3) * PAIRS), HALF),
        CAP,
        INT8=False,
    )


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
    """Updates the variable nodes as `min_sum.update_variable_nodes` does, for two shots in each word."""
    PAIRS: tl.constexpr = SHOTS // 2
    tile = tl.program_id(1).to(tl.int64)
    slots = pairs_of(slots, tile, SLOT_ROWS, PAIRS)
    min1, min2 = pairs_of(min1, tile, num_checks, PAIRS), pairs_of(min2, tile, num_checks, PAIRS)
    argmin, signs = pairs_of(argmin, tile, num_checks, PAIRS), pairs_of(signs, tile, num_bytes, PAIRS)
    if tl.max(tl.load(slots + STATUS * PAIRS) & LIVE * BOTH) != 0:
        node = tl.program_id(0) * NODES + tl.arange(0, NODES)[:, None]
        in_range = node < num_nodes
        start = tl.load(node_starts + node, mask=in_range, other=0)
        degree = tl.load(node_starts + node + 1, mask=in_range, other=0) - start
        continuing = tl.load(slots + CONTINUING * PAIRS) & BOTH
        biased_sum = tl.zeros([NODES, PAIRS], tl.uint32)
        for k in range(tl.max(degree)):
            present = k < degree
            edge = tl.where(present, start + k, 0)
            place = tl.load(edge_places + edge).to(tl.uint32)
            row = tl.load(edge_checks + edge).to(tl.int64) * PAIRS
            is_argmin = is_zero((tl.load(argmin + row) ^ (place & 0x7FFF) * BOTH) & 0x7FFF * BOTH)
            negated = spread(tl.load(signs + (place >> 3).to(tl.int64) * PAIRS)) >> (place & 7) & continuing
            message = biased_check_to_variable(tl.load(min1 + row), tl.load(min2 + row), is_argmin, negated)
            biased_sum += message * present.to(tl.uint32)
        address = pairs_of(evidence, tile, num_nodes, PAIRS) + node.to(tl.int64) * PAIRS
        before = tl.load(address, mask=in_range, other=0)
        key = tl.load(node_keys + node, mask=in_range, other=0)
        low = next_evidence_of_half(slots, biased_sum, degree, before, key, 0, PAIRS, MAX_EVIDENCE)
        high = next_evidence_of_half(slots, biased_sum, degree, before, key, 1, PAIRS, MAX_EVIDENCE)
        tl.store(address, pair_of(low, high), mask=in_range)


@triton.jit
def keep_two_least(least, second, ranked):  # type: ignore[no-untyped-def]
    magnitude = tl.abs(ranked.to(tl.int32, bitcast=True))
    return tl.minimum(least, magnitude), tl.minimum(second, tl.maximum(least, magnitude))


@triton.jit
def signed_minima(low, high, parity):  # type: ignore[no-untyped-def]
    """Returns the pair of magnitudes in two ranked messages, each negated where its half of `parity` is odd."""
    low, high = low + 0x8000 >> 16, high + 0x8000 >> 16
    return pair_of(tl.where(parity & 1 != 0, -low, low), tl.where(parity & 0x1_0000 != 0, -high, high))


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
):
    """Updates the check nodes as `min_sum.update_check_nodes` does, for two shots in each word.

    The minima are found for each shot apart, among ranked messages: message · 2¹⁶ + place. The absolute value of one is
    magnitude · 2¹⁶ ± place, so the least holds both min1 and argmin. Which edge wins a tie changes no message.
    """
    PAIRS: tl.constexpr = SHOTS // 2
    tile = tl.program_id(1).to(tl.int64)
    unsolved = slots + (tile * SLOT_ROWS + UNSOLVED) * SHOTS + 2 * tl.arange(0, PAIRS)[None, :]
    slots = pairs_of(slots, tile, SLOT_ROWS, PAIRS)
    min1, min2 = pairs_of(min1, tile, num_checks, PAIRS), pairs_of(min2, tile, num_checks, PAIRS)
    argmin, signs = pairs_of(argmin, tile, num_checks, PAIRS), pairs_of(signs, tile, num_bytes, PAIRS)
    if tl.max(tl.load(slots + STATUS * PAIRS) & LIVE * BOTH) != 0:
        check = tl.program_id(0) * NODES + tl.arange(0, NODES)[:, None]
        in_range = check < num_checks
        start = tl.load(check_starts + check, mask=in_range, other=0)
        length = tl.load(check_starts + check + 1, mask=in_range, other=0) - start
        continuing = tl.load(slots + CONTINUING * PAIRS)
        row = check.to(tl.int64) * PAIRS
        old_min1, old_min2 = tl.load(min1 + row, mask=in_range, other=0), tl.load(min2 + row, mask=in_range, other=0)
        old_argmin = tl.load(argmin + row, mask=in_range, other=0)
        argmin_bit = 1 << (old_argmin & 7) | 0x1_0000 << (old_argmin >> 16 & 7)
        parity = spread(tl.load(pairs_of(syndromes, tile, num_checks, PAIRS) + row, mask=in_range, other=0)) & BOTH
        unsatisfied = parity << 15  # the parity of the hard decisions builds up in each half's top bit
        low1 = tl.full([NODES, PAIRS], MAX_MESSAGE << 16, tl.int32)
        low2, high1, high2 = low1, low1, low1
        columns = pairs_of(evidence, tile, num_nodes, PAIRS)
        for k in range(tl.max(length)):
            present = k < length
            byte = tl.where(present, start + k, num_bytes).to(tl.int64)  # the tables end in a byte's worth of padding
            first = (byte * 8 & 0x7FFF).to(tl.uint32)
            old_signs = spread(tl.load(signs + byte * PAIRS, mask=present, other=0)) & continuing
            argmins = argmin_bit & is_zero((old_argmin ^ first * BOTH) & 0x7FF8 * BOTH) * 0xFF
            positive = tl.zeros_like(old_signs)
            for bit in tl.static_range(8):
                node = tl.load(place_nodes + byte * 8 + bit).to(tl.int64)
                prior = tl.load(place_priors + byte * 8 + bit).to(tl.uint16, bitcast=True).to(tl.uint32)
                # These two are biased by 2¹⁵, so a half's top bit is set unless it is negative.
                posterior = (tl.load(columns + node * PAIRS) ^ 0x8000 * BOTH) + prior * BOTH
                old = biased_check_to_variable(old_min1, old_min2, argmins >> bit & BOTH, old_signs >> bit & BOTH)
                message = posterior + MESSAGE_BIAS * BOTH - old
                unsatisfied ^= posterior  # eight biases cancel
                positive |= message >> 15 - bit & BOTH << bit
                unbiased_place = first + bit + 0x8000_0000
                low1, low2 = keep_two_least(low1, low2, message * 0x1_0000 + unbiased_place)
                high1, high2 = keep_two_least(high1, high2, message & 0xFFFF_0000 ^ unbiased_place)
            new_signs = positive ^ 0xFF * BOTH
            tl.store(signs + byte * PAIRS, (new_signs | new_signs >> 8).to(tl.uint16), mask=present)
            parity ^= new_signs
        for fold in tl.static_range(3):  # the parity of each byte ends up in its lowest bit
            parity ^= parity >> (4 >> fold)
        tl.store(min1 + row, signed_minima(low1, high1, parity), mask=in_range)
        tl.store(min2 + row, signed_minima(low2, high2, parity), mask=in_range)
        tl.store(argmin + row, pair_of(tl.abs(half_of(low1, 0)), tl.abs(half_of(high1, 0))), mask=in_range)
        for half in tl.static_range(2):
            tl.store(unsolved + half, 1, mask=tl.min(half_of(unsatisfied, half), axis=0, keep_dims=True) < 0)
