"""One flooding iteration of min-sum with memory for a vector of shots, as Numba intrinsics that emit LLVM vectors.

The check-node update of min-sum sends along each edge the smallest magnitude among the check's other incoming
messages, with the sign that would satisfy the check. That magnitude is min1, the smallest of all, except on the edge
that min1 came from, where it is min2, the second smallest. So no message is stored: a check keeps min1, min2 and
argmin (the tag of the variable node that sent min1), and an edge keeps the sign of its last variable-to-check message.

The update is spread over three places:

    `_Sweep.update_check`       folds one variable-to-check message into the check's INCOMING minima and sign parity;
    `_FinishChecks.emit`        signs those minima by the parity and the syndrome, and makes them the OUTGOING ones;
    `_Sweep.check_to_variable`  rebuilds one edge's message from the OUTGOING minima and the edge's own sign.

A sweep visits each variable node once: it adds up its check-to-variable messages, updates its posterior
(`_Sweep.update_variable`), and sends each check the posterior less that check's own message. A pass is one run of BP
from the priors: Relay-BP's first, or one of its legs.

A lane of a vector is a shot, and a mask has a bit per lane. Precision and lanes follow from the arrays' types.
Throughout, `b` is LLVM's builder and `v` its `Vectors`. A change to the update also belongs in reference.py, which has
the same iteration in NumPy, and in the GPU's min_sum.py and packed_min_sum.py.
"""

from functools import reduce
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from workloads.relay.arithmetic import GAMMA_BITS, SATURATION
from workloads.relay.engines.cpu.vectors import I16, I32, I64, Vectors

PRIOR, KEY, TAG = range(3)  # a node's key seeds its memory strength, and its tag names it to its checks
MIN1, MIN2, ARGMIN = range(3)
OUTGOING, INCOMING = 0, 3  # where each triple starts in a check's six vectors
UNROLLED = range(1, 10)  # degrees with code of their own; an int16 holds the sum of up to 16 messages
SCAN = 32  # hard decisions looked at in one go
PREFETCH_BYTES = 1024


class Tables(NamedTuple):
    """The Tanner graph and its priors. Variable nodes are sorted into runs of equal degree.

    An entry marked `broadcast` is copied to every lane when it is read. It has 32 bits: a float32, or 16 bits twice.
    """

    runs: NDArray[Any]  # int64 (runs, 4): degree, first node, end node, first edge
    nodes: NDArray[Any]  # broadcast (nodes, 3): prior, key, tag; no two nodes of a check have the same tag
    edges: NDArray[Any]  # uint32 (edges,): the check, node by node
    initial_minima: NDArray[Any]  # broadcast (checks, 3): min1, min2 and argmin of the priors
    mechanisms: NDArray[Any]  # the rest as in `TannerGraph`
    weights: NDArray[Any]
    observables: NDArray[Any]


class State(NamedTuple):
    """The decoder's state for the shots in the lanes."""

    evidence: NDArray[Any]  # (nodes, lanes): posterior − prior
    checks: NDArray[Any]  # (checks, 6, lanes): OUTGOING, whose minima carry the check's sign, then INCOMING
    parities: NDArray[Any]  # uint64 (checks,): a mask for the incoming signs, and 32 bits up one for the decisions
    signs: NDArray[Any]  # masks (edges,): where the last variable-to-check message was negative
    decisions: NDArray[Any]  # masks (nodes, padded to SCAN)
    syndromes: NDArray[Any]  # masks (checks,)
    keys: NDArray[Any]  # uint16 (4, lanes): each lane's row of `leg_keys`


class _Emitter:
    """Holds the addresses of all arrays, under their fields' names."""

    def __init__(self, context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        self.b = builder
        self.data, self.rows = {}, {}  # each array's address, and the length of its first axis
        for kind, value in zip(signature.args[:2], arguments, strict=False):
            for index, name in enumerate(kind.fields):
                array = context.make_array(kind[index])(context, builder, builder.extract_value(value, index))
                self.data[name], self.rows[name] = array.data, builder.extract_value(array.shape, 0)
        state = dict(zip(State._fields, signature.args[1], strict=True))
        precision, cpu_features = str(state["evidence"].dtype), context.codegen().magic_tuple()[2]
        self.v = Vectors(builder, state["signs"].dtype.bitwidth, precision == "float32", "+avx512bw" in cpu_features)
        self.saturation = SATURATION[precision]

    def check(self, index: Any) -> Any:
        """The address of a check's six vectors."""
        return self.v.at(self.data["checks"], ir.ArrayType(self.v.numbers, 6), index)


class _Sweep(_Emitter):
    """Emits the code of `sweep`: the variable-node updates, and the first half of the check-node updates."""

    def emit(self, restarted: Any, backwards: Any) -> None:
        """Loops over the runs of variable nodes of equal degree, and picks the code for each run's degree."""
        b, v = self.b, self.v
        self.continuing = b.not_(b.trunc(restarted, v.mask))  # in the other lanes, the stored signs are stale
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

    def unrolled_node(self, node: Any, edge: Any, degree: int) -> None:
        """One variable node of a degree known at compile time, whose messages stay in registers."""
        b, v = self.b, self.v
        tag = self.node_field(node, TAG, v.integer)
        edges = [b.add(edge, I64(k)) for k in range(degree)]
        checks = [self.check_of(edge) for edge in edges]
        messages = [self.check_to_variable(edge, check, tag) for edge, check in zip(edges, checks, strict=True)]
        posterior, decided = self.update_variable(node, reduce(v.add, messages), may_overflow=degree > 8)
        for edge, check, message in zip(edges, checks, messages, strict=True):
            self.update_check(edge, check, tag, v.subtract(posterior, message), decided)

    def looped_node(self, node: Any, first: Any, degree: Any) -> None:
        """One variable node of any degree. It sums in 32 bits, and rebuilds each message a second time."""
        b, v = self.b, self.v
        tag = self.node_field(node, TAG, v.integer)
        total = cgutils.alloca_once_value(b, (v.numbers if v.floating else v.of(I32))(None))
        with cgutils.for_range(b, b.add(first, degree), first) as edges:
            message = self.check_to_variable(edges.index, self.check_of(edges.index), tag)
            b.store(v.add(b.load(total), message if v.floating else b.sext(message, v.of(I32))), total)
        message_sum = b.load(total) if v.floating else b.trunc(v.clip(b.load(total), 2**15 - 1), v.numbers)
        posterior, decided = self.update_variable(node, message_sum, may_overflow=True)
        with cgutils.for_range(b, b.add(first, degree), first) as edges:
            check = self.check_of(edges.index)
            message = self.check_to_variable(edges.index, check, tag)
            self.update_check(edges.index, check, tag, v.subtract(posterior, message), decided)

    def node_field(self, node: Any, field: int, element: ir.Type) -> Any:
        """The node's PRIOR, KEY or TAG, in every lane."""
        return self.v.broadcast(self.v.at(self.data["nodes"], ir.ArrayType(I32, 3), node), field, element)

    def check_of(self, edge: Any) -> Any:
        return self.b.zext(self.v.load(self.data["edges"], I32, edge), I64)

    def check_to_variable(self, edge: Any, index: Any, tag: Any) -> Any:
        """The message of check `index` to the node with this `tag`. Its sign leaves out the node's own last sign."""
        b, v, check = self.b, self.v, self.check(index)
        is_argmin = b.icmp_unsigned("==", v.load(check, v.integers, OUTGOING + ARGMIN), tag)
        min2, min1 = (v.load(check, v.numbers, OUTGOING + field) for field in (MIN2, MIN1))
        message = b.select(is_argmin, min2, min1)
        return v.negate_where(v.unpack(v.load(self.data["signs"], v.mask, edge), self.continuing), message)

    def update_variable(self, node: Any, message_sum: Any, may_overflow: bool) -> tuple[Any, Any]:
        """The variable-node update: evidence ← Σ messages + γ · evidence, with γ as in `arithmetic.memory_strengths`.

        Gives the posterior, which is prior + evidence, and its hard decisions, shifted to their half of `parities`.
        """
        b, v = self.b, self.v
        # γ is uniform on [low, low + width), by a multiplicative hash of the node's key with the pass's two keys.
        xor_key, multiplier, low, width = (v.load(self.data["keys"], v.of(I16), row) for row in range(4))
        uniform = b.mul(b.xor(self.node_field(node, KEY, I16), xor_key), multiplier)
        gamma = b.add(low, v.high_product(uniform, width, signed=False))
        v.prefetch(v.at(self.data["evidence"], v.numbers, node), PREFETCH_BYTES)
        before = v.load(self.data["evidence"], v.numbers, node)
        if v.floating:
            memory = b.fmul(before, b.fmul(b.sitofp(gamma, v.numbers), v.constant(2**-GAMMA_BITS)))
            evidence = v.add(message_sum, memory)
        else:
            memory = v.high_product(b.shl(before, v.constant(16 - GAMMA_BITS)), gamma, signed=True)
            evidence = v.elementwise("sadd.sat", message_sum, memory) if may_overflow else v.add(message_sum, memory)
        evidence = v.clip(evidence, self.saturation.evidence)
        v.store(evidence, self.data["evidence"], node)
        posterior = v.add(self.node_field(node, PRIOR, v.number), evidence)
        decided = v.pack(v.negative(posterior))
        v.store(decided, self.data["decisions"], node)
        return posterior, b.shl(b.zext(decided, I64), I64(32))

    def update_check(self, edge: Any, index: Any, tag: Any, message: Any, decided: Any) -> None:
        """Folds one variable-to-check message into the INCOMING min1, min2 and argmin of check `index`.

        Its sign and the node's hard decision go into the check's two parities.
        """
        b, v, check = self.b, self.v, self.check(index)
        sign, magnitude = v.pack(v.negative(message)), v.magnitude(message)
        v.store(sign, self.data["signs"], edge)
        parity = b.xor(v.load(self.data["parities"], I64, index), b.or_(b.zext(sign, I64), decided))
        v.store(parity, self.data["parities"], index)
        min1, min2 = (v.load(check, v.numbers, INCOMING + field) for field in (MIN1, MIN2))
        v.store_where(v.less(magnitude, min1), tag, check, INCOMING + ARGMIN)
        v.store(v.minimum(magnitude, min1), check, INCOMING + MIN1)
        v.store(v.minimum(v.maximum(magnitude, min1), min2), check, INCOMING + MIN2)


class _FinishChecks(_Emitter):
    """Emits the code of `finish_checks`: the second half of the check-node updates."""

    def emit(self, restarted: Any) -> None:
        b, v = self.b, self.v
        restarted = b.trunc(restarted, v.mask)
        is_restarted = v.unpack(restarted)
        with cgutils.for_range(b, self.rows["checks"]) as checks:
            index = checks.index
            check, initial = self.check(index), v.at(self.data["initial_minima"], ir.ArrayType(I32, 3), index)
            odd = b.and_(b.trunc(v.load(self.data["parities"], I64, index), v.mask), b.not_(restarted))
            negative = v.unpack(b.xor(odd, v.load(self.data["syndromes"], v.mask, index)))
            v.store(I64(0), self.data["parities"], index)
            for field in (MIN1, MIN2):
                of_priors, incoming = v.broadcast(initial, field, v.number), v.load(check, v.numbers, INCOMING + field)
                v.store(v.negate_where(negative, b.select(is_restarted, of_priors, incoming)), check, OUTGOING + field)
                v.store(v.constant(self.saturation.message), check, INCOMING + field)
            of_priors, incoming = v.broadcast(initial, ARGMIN, v.integer), v.load(check, v.integers, INCOMING + ARGMIN)
            v.store(b.select(is_restarted, of_priors, incoming), check, OUTGOING + ARGMIN)


@intrinsic
def sweep(_: Any, tables: Any, state: Any, restarted: Any, backwards: Any) -> Any:
    """Updates every variable node. The lanes in the mask `restarted` begin a pass. The direction changes no result."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        _Sweep(context, builder, signature, arguments).emit(*arguments[2:])

    return types.void(tables, state, types.int64, types.boolean), emit


@intrinsic
def finish_checks(_: Any, tables: Any, state: Any, restarted: Any) -> Any:
    """Makes every check's INCOMING minima its OUTGOING ones. The lanes of `restarted` take those of the priors."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        _FinishChecks(context, builder, signature, arguments).emit(arguments[2])

    return types.void(tables, state, types.int64), emit


@intrinsic
def decided_nodes(_: Any, tables: Any, state: Any, first: Any, lane: Any) -> Any:
    """A bit for each of the SCAN nodes from `first`: is it in this lane's correction?"""

    def emit(context: Any, b: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        emitter = _Emitter(context, b, signature, arguments)
        v, masks = emitter.v, ir.VectorType(emitter.v.mask, SCAN)
        decisions = v.load(v.at(emitter.data["decisions"], v.mask, arguments[2]), masks)
        bit = v.splat(b.trunc(b.shl(I64(1), arguments[3]), v.mask), SCAN)
        return b.zext(b.bitcast(b.icmp_unsigned("!=", b.and_(decisions, bit), masks(None)), ir.IntType(SCAN)), I64)

    return types.int64(tables, state, types.int64, types.int64), emit
