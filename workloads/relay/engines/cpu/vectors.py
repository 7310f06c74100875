"""Vectors of shots in LLVM's intermediate form. One lane is one shot; a mask has a bit per lane."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.registry import cpu_target

I1, I8, I16, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 16, 32, 64))
FLOAT = ir.FloatType()


@dataclass(frozen=True)
class Layout:
    """How shots of one precision lie in the vectors and masks of the CPU that Numba compiles for."""

    precision: str
    instructions: str  # "avx512", "avx2" or "portable"

    @classmethod
    def of(cls, precision: str) -> Self:
        features = cpu_target.target_context.codegen().magic_tuple()[2]
        if "+avx512bw" in features:
            return cls(precision, "avx512")
        return cls(precision, "avx2" if "+avx2" in features else "portable")

    @property
    def vector_bytes(self) -> int:
        """A vector is one register with AVX-512 or AVX2, and two on Arm."""
        return 64 if self.instructions == "avx512" else 32

    @property
    def lanes(self) -> int:
        return self.vector_bytes // np.dtype(self.precision).itemsize

    @property
    def lane_bits(self) -> range:
        """Each lane's bit in a mask. The other bits mean nothing.

        AVX2 gathers the sign bits of bytes, but not those of 16-bit numbers, so those lanes take every other bit.
        """
        return range(1, 32, 2) if (self.instructions, self.precision) == ("avx2", "int16") else range(self.lanes)

    @property
    def mask_bits(self) -> int:
        """A narrower mask would save memory, but one edge's load would wait for the store of the edge before."""
        return max(32, self.lanes)


class Vectors:
    """Emits operations that mean the same on any CPU. Only the best way to spell a mask or a sign differs."""

    def __init__(self, builder: ir.IRBuilder, layout: Layout) -> None:
        self.builder = builder
        self.layout = layout
        self.lanes = layout.lanes
        self.floating = layout.precision == "float32"
        self.integer = ir.IntType(8 * layout.vector_bytes // self.lanes)  # as wide as a number
        self.number = FLOAT if self.floating else self.integer
        self.mask = ir.IntType(layout.mask_bits)
        self.numbers, self.integers = self.of(self.number), self.of(self.integer)
        self._has_byte_masks = layout.lane_bits.step == 2

    def of(self, element: ir.Type) -> ir.VectorType:
        """Returns the type with one `element` in each lane."""
        return ir.VectorType(element, self.lanes)

    def constant(self, value: float, element: ir.Type | None = None) -> ir.Constant:
        element = element or self.number
        return ir.Constant(self.of(element), [element(value)] * self.lanes)

    def at(self, pointer: Any, kind: ir.Type, index: Any = 0) -> Any:
        """Returns the address of element `index`, taking `pointer` as an array of `kind`."""
        index = I64(index) if isinstance(index, int) else index
        return self.builder.gep(self.builder.bitcast(pointer, kind.as_pointer()), [index], source_etype=kind)

    def load(self, pointer: Any, kind: ir.Type, index: Any = 0) -> Any:
        return self.builder.load(self.at(pointer, kind, index), typ=kind, align=1)

    def store(self, value: Any, pointer: Any, index: Any = 0) -> None:
        self.builder.store(value, self.at(pointer, value.type, index), align=1)

    def store_where(self, where: Any, value: Any, before: Any, pointer: Any, index: int) -> None:
        """Stores some lanes of `value` over a vector that holds `before`."""
        if self.layout.instructions == "avx512":
            name = f"llvm.masked.store.{self._suffix(value.type)}.p0"
            self.call(name, ir.VoidType(), value, self.at(pointer, value.type, index), I32(1), where)
        else:
            self.store(self.builder.select(where, value, before), pointer, index)

    def splat(self, scalar: Any, count: int | None = None) -> Any:
        """Returns a vector of `count` copies of `scalar`; by default, one for each lane."""
        count = count or self.lanes
        one = self.builder.insert_element(ir.VectorType(scalar.type, count)(ir.Undefined), scalar, I32(0))
        return self.builder.shuffle_vector(one, one, ir.VectorType(I32, count)(None))

    def broadcast(self, pointer: Any, index: int, element: ir.Type) -> Any:
        """Returns a 32-bit table entry in every lane.

        A narrow number is repeated in its entry, which spares x86 a shuffle.
        """
        count = self.lanes if element == FLOAT else self.lanes * element.width // 32
        return self.builder.bitcast(self.splat(self.load(pointer, I32, index), count), self.of(element))

    def signs(self, x: Any) -> Any:
        """Returns the mask of the lanes whose sign bit is set. No posterior or variable-to-check message is ever −0."""
        b = self.builder
        kind = ir.VectorType(I8, 32) if self._has_byte_masks else self.integers
        negative = b.icmp_signed("<", b.bitcast(x, kind), kind(None))
        return b.zext(b.bitcast(negative, ir.IntType(kind.count)), self.mask)

    def unpack(self, mask: Any, among: Any = None) -> Any:
        """Returns the lanes set in `mask`, and in `among` if it is given, as a vector of booleans."""
        b = self.builder
        if self.layout.instructions == "avx512":
            where = b.bitcast(b.trunc(mask, ir.IntType(self.lanes)), self.of(I1))
            return where if among is None else b.and_(where, self.unpack(among))
        return b.icmp_unsigned("==", self._own_bits(mask, among), self._own_bits(self.mask(-1)))

    def _own_bits(self, mask: Any, among: Any = None) -> Any:
        """Returns in each lane, a power of two if the lane is set in `mask` and in `among`, and otherwise 0."""
        b, places = self.builder, self.layout.lane_bits
        if places[-1] >= self.integer.width:  # a lane is too narrow for the mask, and takes the byte with its own bit
            copies = b.bitcast(self.splat(mask, 8), ir.VectorType(I8, 32))
            order = [byte // 16 * 16 + byte // 8 for byte in range(32)]
            spread = b.bitcast(self._shuffle(copies, copies, order), self.integers)
            bits = self.integers([self.integer(1 << place % 8) for place in places])
        else:
            spread = self.splat(b.trunc(mask, self.integer))
            bits = self.integers([self.integer(1 << place) for place in places])
        return b.and_(spread, bits if among is None else self._own_bits(among))

    def add(self, x: Any, y: Any) -> Any:
        """Returns the sum, which saturates in 8 bits."""
        if x.type.element == I8:
            return self.elementwise("sadd.sat", x, y)
        return self.builder.fadd(x, y) if self.floating else self.builder.add(x, y)

    def subtract(self, x: Any, y: Any) -> Any:
        return self.builder.fsub(x, y) if self.floating else self.builder.sub(x, y)

    def less(self, x: Any, y: Any) -> Any:
        return (self.builder.fcmp_ordered if self.floating else self.builder.icmp_signed)("<", x, y)

    def minimum(self, x: Any, y: Any) -> Any:
        return self.builder.select(self.less(x, y), x, y) if self.floating else self.elementwise("smin", x, y)

    def maximum(self, x: Any, y: Any) -> Any:
        return self.builder.select(self.less(y, x), x, y) if self.floating else self.elementwise("smax", x, y)

    def clip(self, x: Any, limit: int) -> Any:
        element = x.type.element
        return self.maximum(self.minimum(x, self.constant(limit, element)), self.constant(-limit, element))

    def magnitude(self, x: Any) -> Any:
        return self.elementwise("fabs", x) if self.floating else self.elementwise("abs", x, I1(0))

    def negate_where(self, where: Any, x: Any) -> Any:
        return self.builder.select(where, self.builder.fneg(x) if self.floating else self.builder.neg(x), x)

    def negate_masked(self, mask: Any, among: Any, x: Any) -> Any:
        """Returns `x`, negated in the lanes that are set in both masks."""
        if self._has_byte_masks:  # a lane's own bit is worth at least 2
            return self.negate_like(self.builder.sub(self.constant(1), self._own_bits(mask, among)), x)
        return self.negate_where(self.unpack(mask, among), x)

    def negate_like(self, nonzero: Any, x: Any) -> Any:
        """Returns the integers `x`, negated in the lanes where `nonzero` is negative."""
        if self.layout.instructions == "avx2":  # it has one instruction for this, which LLVM does not find
            return self.call(f"llvm.x86.avx2.psign.{'b' if self.integer == I8 else 'w'}", self.numbers, x, nonzero)
        return self.negate_where(self.less(nonzero, self.constant(0)), x)

    def high_product(self, x: Any, y: Any, signed: bool) -> Any:
        """Returns the upper halves of 16-bit products: one instruction on x86."""
        b = self.builder
        widen = b.sext if signed else b.zext
        product = b.mul(widen(x, self.of(I32)), widen(y, self.of(I32)))
        return b.trunc(b.lshr(product, self.constant(16, I32)), self.of(I16))

    def rounded_product(self, x: Any, y: Any) -> Any:
        """Returns x · y / 2¹⁵, rounded to the nearest, for 16-bit numbers that fill two vectors.

        `x` has at most 14 bits.
        """
        b, one = self.builder, self.constant(1, I16)
        if self.layout.instructions == "portable":
            return b.ashr(b.add(self.high_product(b.shl(x, self.constant(2, I16)), y, signed=True), one), one)
        name = "llvm.x86." + {"avx2": "avx2.pmul.hr.sw", "avx512": "avx512.pmul.hr.sw.512"}[self.layout.instructions]
        lanes, half = range(self.lanes), self.lanes // 2
        halves = [
            self.call(name, ir.VectorType(I16, half), self._shuffle(x, x, part), self._shuffle(y, y, part))
            for part in (lanes[:half], lanes[half:])
        ]
        return self._shuffle(halves[0], halves[1], lanes)

    def _shuffle(self, x: Any, y: Any, order: Sequence[int]) -> Any:
        """Returns these elements of `x` followed by `y`."""
        return self.builder.shuffle_vector(x, y, ir.VectorType(I32, len(order))([I32(index) for index in order]))

    def prefetch(self, pointer: Any, bytes_ahead: int) -> None:
        self.call("llvm.prefetch.p0", ir.VoidType(), self.at(pointer, I8, bytes_ahead), I32(0), I32(3), I32(1))

    def elementwise(self, name: str, x: Any, *more: Any) -> Any:
        return self.call(f"llvm.{name}.{self._suffix(x.type)}", x.type, x, *more)

    def call(self, name: str, result: ir.Type, *arguments: Any) -> Any:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, signature, name), arguments)

    def _suffix(self, kind: ir.VectorType) -> str:
        return f"v{kind.count}{kind.element.intrinsic_name}"
