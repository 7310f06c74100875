"""One flooding iteration of min-sum with memory for a vector of shots, as Numba intrinsics that emit LLVM vectors.

The check-node update of min-sum sends along each edge the smallest magnitude among the check's other incoming
messages, with the sign that would satisfy the check. That magnitude is min1, the smallest of all, except on the edge
that min1 came from, where it is min2, the second smallest. So no check-to-variable message is stored. A check keeps
min1 and min2, and `_KeptSigns` and `_KeptMessages` are two ways to keep each edge's own sign and to find min1's edge.

The update is spread over three methods of `_Iteration`:

    `update_check`       folds one variable-to-check message into the check's INCOMING minima and sign parity;
    `finish_checks`      makes the OUTGOING vectors from those minima, the parity and the syndrome;
    `check_to_variable`  rebuilds one edge's message from the OUTGOING vectors and what the edge kept.

A sweep visits each variable node once: it adds up its check-to-variable messages, updates its posterior
(`update_variable`), and sends each check the posterior less that check's own message. A pass is one run of BP from
the priors: Relay-BP's first, or one of its legs.

A lane of a vector is a shot, and a mask has a bit per lane. The precision is that of the state's arrays.
Throughout, `b` is LLVM's builder and `v` its `Vectors`. A change to the update also belongs in reference.py, which has
the same iteration in NumPy, and in the GPU's min_sum.py and packed_min_sum.py.
"""

from abc import ABC, abstractmethod
from functools import reduce
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from workloads.relay.arithmetic import GAMMA_BITS, SATURATION
from workloads.relay.engines.cpu.vectors import I8, I16, I32, I64, Layout, Vectors

PRIOR, KEY, TAG = range(3)  # a node's key seeds its memory strength, and its tag names it to its checks
FLOOR = TAG  # int8 needs no tags, and has the node's least evidence there
MIN1, MIN2, ARGMIN = range(3)
SWAP, SIGN = MIN1, ARGMIN  # int8 has these in its OUTGOING triple: min1 XOR min2, and the check's sign
# A check's vectors are two triples and its parities: a mask for the incoming signs, then one for the hard decisions.
OUTGOING, INCOMING, PARITIES, CHECK_VECTORS = 0, 3, 6, 7
UNROLLED = range(1, 10)  # degrees with code of their own; an int16 holds the sum of up to 16 messages
SCAN = 32  # hard decisions looked at in one go
PREFETCH_BYTES = 1024


class Tables(NamedTuple):
    """The Tanner graph and its priors. Variable nodes are sorted into runs of equal degree.

    An entry marked `broadcast` is copied to every lane when it is read. A narrow number is repeated to fill 32 bits.
    """

    runs: NDArray[Any]  # int64 (runs, 4): degree, first node, end node, first edge
    nodes: NDArray[Any]  # broadcast (nodes, 3): prior, key, tag; no two nodes of a check have the same tag
    edges: NDArray[Any]  # uint32 (edges,): node by node, where the edge's check starts in `checks`, in 8-byte words
    initial_minima: NDArray[Any]  # broadcast (checks, 3): min1, min2 and argmin of the priors
    mechanisms: NDArray[Any]  # the rest as in `TannerGraph`
    weights: NDArray[Any]
    observables: NDArray[Any]


class State(NamedTuple):
    """The decoder's state for the shots in the lanes."""

    evidence: NDArray[Any]  # (nodes, lanes): posterior − prior
    checks: NDArray[Any]  # (checks, CHECK_VECTORS, lanes)
    sent: NDArray[Any]  # of the last variable-to-check messages: masks (edges, 1) of the signs, or int8 (edges, lanes)
    decisions: NDArray[Any]  # masks (nodes, padded to SCAN)
    syndromes: NDArray[Any]  # masks (checks,)
    keys: NDArray[Any]  # uint16 (4, lanes): each lane's row of `leg_keys`
    lane_masks: NDArray[Any]  # int64 (lanes,): the mask of each lane alone


class _Iteration(ABC):
    """Emits the code of an iteration. A subclass says what is kept of the messages, and how they are rebuilt."""

    def __init__(self, context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any, layout: Layout) -> None:
        self.b, self.v = builder, Vectors(builder, layout)
        self.saturation = SATURATION[layout.precision]
        self.parities = ir.IntType(2 * layout.mask_bits)
        self.data, self.rows = {}, {}  # each array's address, and the length of its first axis
        for kind, value in zip(signature.args[:2], arguments, strict=False):
            for index, name in enumerate(kind.fields):
                array = context.make_array(kind[index])(context, builder, builder.extract_value(value, index))
                self.data[name], self.rows[name] = array.data, builder.extract_value(array.shape, 0)

    @abstractmethod
    def check_to_variable(self, edge: Any, check: Any) -> Any:
        """Returns the check's message along the edge. The edge's own last message has no part in it."""

    @abstractmethod
    def keep_message(self, edge: Any, check: Any, message: Any, min1: Any) -> None:
        """Keeps what `check_to_variable` will need of a variable-to-check message. `min1` is the least before it."""

    @abstractmethod
    def outgoing(self, min1: Any, min2: Any, argmin: Any, negative: Any) -> tuple[Any, Any, Any]:
        """Returns a check's OUTGOING triple, from its INCOMING one and the lanes in which its sign is negative."""

    @abstractmethod
    def next_evidence(self, message_sum: Any, before: Any, gamma: Any, may_overflow: bool) -> Any:
        """Returns the sum of the messages plus γ times the evidence `before`, clipped."""

    def sweep(self, restarted: Any, backwards: Any) -> None:
        """Loops over the runs of variable nodes of equal degree, and picks the code for each run's degree."""
        b, v = self.b, self.v
        self.continuing = b.not_(b.trunc(restarted, v.mask))  # in the other lanes, `sent` is stale
        with cgutils.for_range(b, self.rows["runs"]) as runs:
            index = b.select(backwards, b.sub(b.sub(self.rows["runs"], I64(1)), runs.index), runs.index)
            run = v.at(self.data["runs"], ir.ArrayType(I64, 4), index)
            degree, start, end, first_edge = (v.load(run, I64, field) for field in range(4))
            other, done = b.append_basic_block("other"), b.append_basic_block("done")
            switch = b.switch(degree, other)
            for fixed_degree in (*UNROLLED, None):
                block = b.append_basic_block("degree") if fixed_degree else other
                if fixed_degree:
                    switch.add_case(I64(fixed_degree), block)
                b.position_at_end(block)
                with cgutils.for_range(b, end, start) as nodes:
                    stride = I64(fixed_degree) if fixed_degree else degree
                    edge = b.add(first_edge, b.mul(b.sub(nodes.index, start), stride))
                    if fixed_degree:
                        self.unrolled_node(nodes.index, edge, fixed_degree)
                    else:
                        self.looped_node(nodes.index, edge, degree)
                b.branch(done)
            b.position_at_end(done)

    def unrolled_node(self, node: Any, first: Any, degree: int) -> None:
        """Updates one variable node of a degree known at compile time, whose messages stay in registers."""
        b, v = self.b, self.v
        self.load_node(node)
        edges = [b.add(first, I64(k)) for k in range(degree)]
        checks = [self.check_of(edge) for edge in edges]
        messages = [self.check_to_variable(edge, check) for edge, check in zip(edges, checks, strict=True)]
        posterior, decided = self.update_variable(node, reduce(v.add, messages), may_overflow=degree > 8)
        for edge, check, message in zip(edges, checks, messages, strict=True):
            self.update_check(edge, check, v.subtract(posterior, message), decided)

    def looped_node(self, node: Any, first: Any, degree: Any) -> None:
        """Updates one variable node of any degree.

        It rebuilds each message a second time, and sums int16 in 32 bits.
        """
        b, v = self.b, self.v
        self.load_node(node)
        widens = v.number == I16
        total = cgutils.alloca_once_value(b, (v.of(I32) if widens else v.numbers)(None))
        with cgutils.for_range(b, b.add(first, degree), first) as edges:
            message = self.check_to_variable(edges.index, self.check_of(edges.index))
            b.store(v.add(b.load(total), b.sext(message, v.of(I32)) if widens else message), total)
        message_sum = b.trunc(v.clip(b.load(total), 2**15 - 1), v.numbers) if widens else b.load(total)
        posterior, decided = self.update_variable(node, message_sum, may_overflow=True)
        with cgutils.for_range(b, b.add(first, degree), first) as edges:
            check = self.check_of(edges.index)
            message = self.check_to_variable(edges.index, check)
            self.update_check(edges.index, check, v.subtract(posterior, message), decided)

    def load_node(self, node: Any) -> None:
        """Makes `self.node` the node's PRIOR, KEY and TAG, each in every lane."""
        v = self.v
        row = v.at(self.data["nodes"], ir.ArrayType(I32, 3), node)
        self.node = [v.broadcast(row, field, element) for field, element in enumerate((v.number, I16, v.integer))]

    def check_at(self, index: Any) -> Any:
        """Returns the address of a check's vectors."""
        return self.v.at(self.data["checks"], ir.ArrayType(self.v.numbers, CHECK_VECTORS), index)

    def check_of(self, edge: Any) -> Any:
        """Returns the address of the vectors of an edge's check."""
        return self.v.at(self.data["checks"], I64, self.b.zext(self.v.load(self.data["edges"], I32, edge), I64))

    def parities_of(self, check: Any) -> Any:
        return self.v.at(check, self.v.numbers, PARITIES)

    def as_decisions(self, mask: Any) -> Any:
        """Returns a mask, shifted to the hard decisions' half of the PARITIES."""
        return self.b.shl(self.b.zext(mask, self.parities), self.parities(self.v.mask.width))

    def update_variable(self, node: Any, message_sum: Any, may_overflow: bool) -> tuple[Any, Any]:
        """Updates a variable node: evidence ← Σ messages + γ · evidence, with γ from `arithmetic.memory_strengths`.

        Gives the posterior, which is prior + evidence, and its hard decisions, in their half of the PARITIES.
        """
        b, v = self.b, self.v
        # γ is uniform on [low, low + width), by a multiplicative hash of the node's key with the pass's two keys.
        xor_key, multiplier, low, width = (v.load(self.data["keys"], v.of(I16), row) for row in range(4))
        uniform = b.mul(b.xor(self.node[KEY], xor_key), multiplier)
        gamma = b.add(low, v.high_product(uniform, width, signed=False))
        v.prefetch(v.at(self.data["evidence"], v.numbers, node), PREFETCH_BYTES)
        evidence = self.next_evidence(message_sum, v.load(self.data["evidence"], v.numbers, node), gamma, may_overflow)
        v.store(evidence, self.data["evidence"], node)
        posterior = v.add(self.node[PRIOR], evidence)
        if v.number == I8:  # any larger one sends the same capped messages, and this less a message fits in a byte
            posterior = v.clip(posterior, 2 * self.saturation.message)
        decided = v.signs(posterior)
        v.store(decided, self.data["decisions"], node)
        return posterior, self.as_decisions(decided)

    def update_check(self, edge: Any, check: Any, message: Any, decided: Any) -> None:
        """Folds one variable-to-check message into a check's INCOMING minima.

        Its sign and the node's hard decision go into the check's PARITIES.
        """
        b, v = self.b, self.v
        magnitude, parities = v.magnitude(message), self.parities_of(check)
        min1, min2 = (v.load(check, v.numbers, INCOMING + field) for field in (MIN1, MIN2))
        self.keep_message(edge, check, message, min1)
        v.store(
            b.xor(v.load(parities, self.parities), b.or_(b.zext(v.signs(message), self.parities), decided)), parities
        )
        v.store(v.minimum(magnitude, min1), check, INCOMING + MIN1)
        v.store(v.minimum(v.maximum(magnitude, min1), min2), check, INCOMING + MIN2)

    def finish_checks(self, restarted: Any) -> None:
        """Makes the second half of the check-node updates."""
        b, v = self.b, self.v
        restarted = b.trunc(restarted, v.mask)
        is_restarted = v.unpack(restarted)
        with cgutils.for_range(b, self.rows["checks"]) as checks:
            check, syndrome = self.check_at(checks.index), v.load(self.data["syndromes"], v.mask, checks.index)
            initial = v.at(self.data["initial_minima"], ir.ArrayType(I32, 3), checks.index)
            odd = b.and_(v.load(self.parities_of(check), v.mask), b.not_(restarted))
            v.store(self.as_decisions(syndrome), self.parities_of(check))
            min1, min2, argmin = [
                b.select(is_restarted, v.broadcast(initial, field, kind), v.load(check, v.of(kind), INCOMING + field))
                for field, kind in enumerate((v.number, v.number, v.integer))
            ]
            for field, value in enumerate(self.outgoing(min1, min2, argmin, v.unpack(b.xor(odd, syndrome)))):
                v.store(value, check, OUTGOING + field)
            for field in (MIN1, MIN2):
                v.store(v.constant(self.saturation.message), check, INCOMING + field)

    def unsatisfied(self) -> Any:
        """Returns the mask of the lanes in which the parity of some check's hard decisions is not its syndrome bit."""
        b, v = self.b, self.v
        lanes = cgutils.alloca_once_value(b, v.mask(0))
        with cgutils.for_range(b, self.rows["checks"]) as checks:
            b.store(b.or_(b.load(lanes), v.load(self.parities_of(self.check_at(checks.index)), v.mask, 1)), lanes)
        return b.zext(b.load(lanes), I64)


class _KeptSigns(_Iteration):
    """For int16 and float32: an edge keeps its message's sign, in a mask.

    A check keeps argmin, the tag of the node that sent min1, and its OUTGOING minima carry its sign.
    """

    def check_to_variable(self, edge: Any, check: Any) -> Any:
        b, v = self.b, self.v
        is_argmin = b.icmp_unsigned("==", v.load(check, v.integers, OUTGOING + ARGMIN), self.node[TAG])
        min2, min1 = (v.load(check, v.numbers, OUTGOING + field) for field in (MIN2, MIN1))
        own_sign = v.load(self.data["sent"], v.mask, edge)
        return v.negate_masked(own_sign, self.continuing, b.select(is_argmin, min2, min1))

    def keep_message(self, edge: Any, check: Any, message: Any, min1: Any) -> None:
        v = self.v
        # With no other store between a load and its blend, LLVM makes AVX2's masked store, which is slow on AMD.
        argmin = v.load(check, v.integers, INCOMING + ARGMIN)
        v.store(v.signs(message), self.data["sent"], edge)
        v.store_where(v.less(v.magnitude(message), min1), self.node[TAG], argmin, check, INCOMING + ARGMIN)

    def outgoing(self, min1: Any, min2: Any, argmin: Any, negative: Any) -> tuple[Any, Any, Any]:
        return self.v.negate_where(negative, min1), self.v.negate_where(negative, min2), argmin

    def next_evidence(self, message_sum: Any, before: Any, gamma: Any, may_overflow: bool) -> Any:
        b, v = self.b, self.v
        if v.floating:
            memory = b.fmul(before, b.fmul(b.sitofp(gamma, v.numbers), v.constant(2**-GAMMA_BITS)))
            evidence = v.add(message_sum, memory)
        else:
            memory = v.high_product(b.shl(before, v.constant(16 - GAMMA_BITS)), gamma, signed=True)
            evidence = v.elementwise("sadd.sat", message_sum, memory) if may_overflow else v.add(message_sum, memory)
        return v.clip(evidence, self.saturation.evidence)


class _KeptMessages(_Iteration):
    """For int8, in which tags could not tell a check's edges apart: an edge keeps its whole message.

    The smaller of min2 and the edge's own magnitude is min1 on the edge that min1 came from, and min2 on the others.
    An XOR with the check's SWAP turns each into the other.
    """

    def check_to_variable(self, edge: Any, check: Any) -> Any:
        b, v = self.b, self.v
        own = b.select(v.unpack(self.continuing), v.load(self.data["sent"], v.numbers, edge), self.node[PRIOR])
        swap, min2, sign = (v.load(check, v.numbers, OUTGOING + field) for field in (SWAP, MIN2, SIGN))
        return v.negate_like(b.xor(own, sign), b.xor(v.minimum(v.magnitude(own), min2), swap))

    def keep_message(self, edge: Any, check: Any, message: Any, min1: Any) -> None:
        self.v.store(message, self.data["sent"], edge)

    def outgoing(self, min1: Any, min2: Any, argmin: Any, negative: Any) -> tuple[Any, Any, Any]:
        # No message is −128 or 127, so its XOR with either is not zero.
        return self.b.xor(min1, min2), min2, self.b.select(negative, self.v.constant(-128), self.v.constant(127))

    def next_evidence(self, message_sum: Any, before: Any, gamma: Any, may_overflow: bool) -> Any:
        b, v = self.b, self.v
        memory = v.rounded_product(b.shl(b.sext(before, v.of(I16)), v.constant(15 - GAMMA_BITS, I16)), gamma)
        memory = v.maximum(v.minimum(memory, v.constant(127, I16)), v.constant(-128, I16))
        evidence = v.add(message_sum, b.trunc(memory, v.numbers))
        return v.maximum(v.minimum(evidence, v.constant(self.saturation.evidence)), self.node[FLOOR])


def _iteration(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> _Iteration:
    """Returns the emitter for an intrinsic whose first arguments are the tables and the state."""
    precision = str(signature.args[1][State._fields.index("evidence")].dtype)
    kind = _KeptMessages if precision == "int8" else _KeptSigns
    return kind(context, builder, signature, arguments, Layout.of(precision))


@intrinsic
def iterate(_: Any, tables: Any, state: Any, restarted: Any, backwards: Any) -> Any:
    """Makes one iteration, and gives the mask of the lanes whose hard decisions do not explain their syndromes.

    The lanes in the mask `restarted` begin a pass. The direction of the sweep changes no result.
    """

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        iteration = _iteration(context, builder, signature, arguments)
        iteration.finish_checks(arguments[2])
        iteration.sweep(*arguments[2:])
        return iteration.unsatisfied()

    return types.int64(tables, state, types.int64, types.boolean), emit


@intrinsic
def decided_nodes(_: Any, tables: Any, state: Any, first: Any, lane_mask: Any) -> Any:
    """Returns a bit for each of the SCAN nodes from `first`, which is set if the node is in this lane's correction."""

    def emit(context: Any, b: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        iteration = _iteration(context, b, signature, arguments)
        v, masks = iteration.v, ir.VectorType(iteration.v.mask, SCAN)
        decisions = v.load(v.at(iteration.data["decisions"], v.mask, arguments[2]), masks)
        bit = v.splat(b.trunc(arguments[3], v.mask), SCAN)
        return b.zext(b.bitcast(b.icmp_unsigned("!=", b.and_(decisions, bit), masks(None)), ir.IntType(SCAN)), I64)

    return types.int64(tables, state, types.int64, types.int64), emit
