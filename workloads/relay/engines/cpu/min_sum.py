"""One iteration for a vector of shots, as Numba intrinsics. Precision and lanes follow from the arrays' types.

No message is stored. A check is three vectors: the least size that it heard, the second least, and the tag of the node
that said the least. An edge keeps one bit per lane, the sign of what its node last said. One sweep over the nodes
reads each check's `speaking` state and builds its `hearing` state; `turn` then makes the one of the other.
"""

from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from workloads.relay.arithmetic import GAMMA_BITS, LIMITS
from workloads.relay.engines.cpu.vectors import I8, I16, I32, I64, Vectors

LEAST, SECOND, TAG = range(3)
SPEAKING, HEARING = 0, 3
UNROLLED = range(1, 10)  # degrees with code of their own; an int16 holds the sum of up to 16 messages
SCAN = 32  # decisions looked at in one go


class Tables(NamedTuple):
    """What a model looks like to the kernel. `spread` entries are 32 bits: a float32, or 16 bits twice."""

    runs: NDArray[Any]  # int64 (runs, 4): degree, first node, end node, first edge
    nodes: NDArray[Any]  # spread (nodes, 3): prior, key, tag; no two nodes of a check have the same tag
    edges: NDArray[Any]  # uint32 (edges,): the check, node by node
    openings: NDArray[Any]  # spread (checks, 3): a check that has heard only priors
    mechanisms: NDArray[Any]  # the rest as in `Graph`
    weights: NDArray[Any]
    observables: NDArray[Any]


class State(NamedTuple):
    """The shots in the lanes."""

    evidence: NDArray[Any]  # (nodes, lanes): posterior − prior
    checks: NDArray[Any]  # (checks, 6, lanes): speaking, where the sizes carry the check's sign, then hearing
    parities: NDArray[Any]  # uint64 (checks,): a mask for the signs heard, and 32 bits up one for the decisions
    signs: NDArray[Any]  # masks (edges,)
    decisions: NDArray[Any]  # masks (nodes, padded to SCAN)
    syndromes: NDArray[Any]  # masks (checks,)
    keys: NDArray[Any]  # uint16 (4, lanes): each lane's row of `leg_keys`


class _Emitter:
    """Holds the addresses of all arrays, under their fields' names."""

    def __init__(self, context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        self.b = builder
        self.data, self.rows = {}, {}
        for kind, value in zip(signature.args[:2], arguments, strict=False):
            for index, name in enumerate(kind.fields):
                array = context.make_array(kind[index])(context, builder, builder.extract_value(value, index))
                self.data[name], self.rows[name] = array.data, builder.extract_value(array.shape, 0)
        state = dict(zip(State._fields, signature.args[1], strict=True))
        precision, features = str(state["evidence"].dtype), context.codegen().magic_tuple()[2]
        self.v = Vectors(builder, state["signs"].dtype.bitwidth, precision == "float32", "+avx512bw" in features)
        self.limits = LIMITS[precision]

    def check(self, index: Any) -> Any:
        return self.v.at(self.data["checks"], ir.ArrayType(self.v.numbers, 6), index)


class _Sweep(_Emitter):
    def emit(self, restarted: Any, backwards: Any) -> None:
        b, v = self.b, self.v
        self.continuing = b.not_(b.trunc(restarted, v.mask))
        with cgutils.for_range(b, self.rows["runs"]) as runs:
            index = b.select(backwards, b.sub(b.sub(self.rows["runs"], I64(1)), runs.index), runs.index)
            run = v.at(self.data["runs"], ir.ArrayType(I64, 4), index)
            degree, start, end, first_edge = (v.load(run, I64, field) for field in range(4))
            other, done = b.append_basic_block("other"), b.append_basic_block("done")
            switch = b.switch(degree, other)
            for known in (*UNROLLED, None):
                block = b.append_basic_block("degree") if known else other
                if known:
                    switch.add_case(I64(known), block)
                b.position_at_end(block)
                with cgutils.for_range(b, end, start) as nodes:
                    edge = b.add(first_edge, b.mul(b.sub(nodes.index, start), I64(known) if known else degree))
                    if known:
                        self.unrolled_node(nodes.index, edge, known)
                    else:
                        self.looped_node(nodes.index, edge, degree)
                b.branch(done)
            b.position_at_end(done)

    def unrolled_node(self, node: Any, edge: Any, degree: int) -> None:
        b, v = self.b, self.v
        tag = self.node_field(node, 2, v.integer)
        edges = [b.add(edge, I64(k)) for k in range(degree)]
        checks = [self.check_of(edge) for edge in edges]
        messages = [self.listen(edge, check, tag) for edge, check in zip(edges, checks, strict=True)]
        heard = messages[0]
        for message in messages[1:]:
            heard = v.add(heard, message)
        posterior, decided = self.update(node, heard, may_overflow=degree > 8)
        for edge, check, message in zip(edges, checks, messages, strict=True):
            self.tell(edge, check, tag, v.subtract(posterior, message), decided)

    def looped_node(self, node: Any, first: Any, degree: Any) -> None:
        b, v = self.b, self.v
        tag = self.node_field(node, 2, v.integer)
        total = cgutils.alloca_once_value(b, (v.numbers if v.floating else v.of(I32))(None))
        with cgutils.for_range(b, b.add(first, degree), first) as edges:
            message = self.listen(edges.index, self.check_of(edges.index), tag)
            b.store(v.add(b.load(total), message if v.floating else b.sext(message, v.of(I32))), total)
        heard = b.load(total) if v.floating else b.trunc(v.clip(b.load(total), 2**15 - 1), v.numbers)
        posterior, decided = self.update(node, heard, may_overflow=True)
        with cgutils.for_range(b, b.add(first, degree), first) as edges:
            check = self.check_of(edges.index)
            self.tell(edges.index, check, tag, v.subtract(posterior, self.listen(edges.index, check, tag)), decided)

    def node_field(self, node: Any, field: int, element: ir.Type) -> Any:
        return self.v.spread(self.v.at(self.data["nodes"], ir.ArrayType(I32, 3), node), field, element)

    def check_of(self, edge: Any) -> Any:
        return self.b.zext(self.v.load(self.data["edges"], I32, edge), I64)

    def listen(self, edge: Any, index: Any, tag: Any) -> Any:
        b, v, check = self.b, self.v, self.check(index)
        own = b.icmp_unsigned("==", v.load(check, v.integers, SPEAKING + TAG), tag)
        said = b.select(own, v.load(check, v.numbers, SPEAKING + SECOND), v.load(check, v.numbers, SPEAKING + LEAST))
        return v.negate_where(v.unpack(v.load(self.data["signs"], v.mask, edge), self.continuing), said)

    def update(self, node: Any, heard: Any, may_overflow: bool) -> tuple[Any, Any]:
        """The posterior, and its decisions where `parities` wants them."""
        b, v = self.b, self.v
        mask, odd, low, width = (v.load(self.data["keys"], v.of(I16), row) for row in range(4))
        uniform = b.mul(b.xor(self.node_field(node, 1, I16), mask), odd)
        gamma = b.add(low, v.high_product(uniform, width, signed=False))
        self.prefetch(v.at(self.data["evidence"], v.numbers, node), 1024)
        before = v.load(self.data["evidence"], v.numbers, node)
        if v.floating:
            evidence = v.add(heard, b.fmul(before, b.fmul(b.sitofp(gamma, v.numbers), v.constant(2**-GAMMA_BITS))))
        else:
            kept = v.high_product(b.shl(before, v.constant(16 - GAMMA_BITS)), gamma, signed=True)
            evidence = v.elementwise("sadd.sat", heard, kept) if may_overflow else v.add(heard, kept)
        evidence = v.clip(evidence, self.limits.evidence)
        v.store(evidence, self.data["evidence"], node)
        posterior = v.add(self.node_field(node, 0, v.number), evidence)
        decided = v.pack(v.negative(posterior))
        v.store(decided, self.data["decisions"], node)
        return posterior, b.shl(b.zext(decided, I64), I64(32))

    def tell(self, edge: Any, index: Any, tag: Any, message: Any, decided: Any) -> None:
        b, v, check = self.b, self.v, self.check(index)
        sign, size = v.pack(v.negative(message)), v.size(message)
        v.store(sign, self.data["signs"], edge)
        parity = b.xor(v.load(self.data["parities"], I64, index), b.or_(b.zext(sign, I64), decided))
        v.store(parity, self.data["parities"], index)
        least, second = (v.load(check, v.numbers, HEARING + field) for field in (LEAST, SECOND))
        v.store_where(v.less(size, least), tag, check, HEARING + TAG)
        v.store(v.minimum(size, least), check, HEARING + LEAST)
        v.store(v.minimum(v.maximum(size, least), second), check, HEARING + SECOND)

    def prefetch(self, pointer: Any, ahead: int) -> None:
        self.v.call("llvm.prefetch.p0", ir.VoidType(), self.v.at(pointer, I8, ahead), I32(0), I32(3), I32(1))


class _Turn(_Emitter):
    def emit(self, restarted: Any) -> None:
        b, v = self.b, self.v
        restarted = b.trunc(restarted, v.mask)
        afresh = v.unpack(restarted)
        with cgutils.for_range(b, self.rows["checks"]) as checks:
            index = checks.index
            check, opening = self.check(index), v.at(self.data["openings"], ir.ArrayType(I32, 3), index)
            odd = b.and_(b.trunc(v.load(self.data["parities"], I64, index), v.mask), b.not_(restarted))
            negative = v.unpack(b.xor(odd, v.load(self.data["syndromes"], v.mask, index)))
            v.store(I64(0), self.data["parities"], index)
            for field in (LEAST, SECOND):
                size = b.select(afresh, v.spread(opening, field, v.number), v.load(check, v.numbers, HEARING + field))
                v.store(v.negate_where(negative, size), check, SPEAKING + field)
                v.store(v.constant(self.limits.message), check, HEARING + field)
            tag = b.select(afresh, v.spread(opening, TAG, v.integer), v.load(check, v.integers, HEARING + TAG))
            v.store(tag, check, SPEAKING + TAG)


@intrinsic
def sweep(_: Any, tables: Any, state: Any, restarted: Any, backwards: Any) -> Any:
    """Updates every node. The lanes in the mask `restarted` begin a pass. The direction changes no result."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        _Sweep(context, builder, signature, arguments).emit(*arguments[2:])

    return types.void(tables, state, types.int64, types.boolean), emit


@intrinsic
def turn(_: Any, tables: Any, state: Any, restarted: Any) -> Any:
    """Has every check speak of what it heard or, in the lanes of `restarted`, of the priors."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        _Turn(context, builder, signature, arguments).emit(arguments[2])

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
