"""Vectors of shots in LLVM's intermediate form. One lane is one shot; a mask has a bit per lane."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

I1, I8, I16, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 16, 32, 64))
FLOAT = ir.FloatType()


class Vectors:
    """Emits operations that mean the same on any CPU. Only the best way to spell a mask differs."""

    def __init__(self, builder: ir.IRBuilder, lanes: int, floating: bool, mask_registers: bool) -> None:
        self.builder = builder
        self.lanes = lanes
        self.floating = floating
        self.mask_registers = mask_registers
        self.number = FLOAT if floating else I16
        self.integer = I32 if floating else I16  # as wide as a number
        self.mask = ir.IntType(lanes)
        self.numbers, self.integers = self.of(self.number), self.of(self.integer)
        self.add = builder.fadd if floating else builder.add
        self.subtract = builder.fsub if floating else builder.sub

    def of(self, element: ir.Type) -> ir.VectorType:
        """The type with one `element` in each lane."""
        return ir.VectorType(element, self.lanes)

    def constant(self, value: float, element: ir.Type | None = None) -> ir.Constant:
        element = element or self.number
        return ir.Constant(self.of(element), [element(value)] * self.lanes)

    def at(self, pointer: Any, kind: ir.Type, index: Any = 0) -> Any:
        """The address of element `index`, taking `pointer` as an array of `kind`."""
        index = I64(index) if isinstance(index, int) else index
        return self.builder.gep(self.builder.bitcast(pointer, kind.as_pointer()), [index], source_etype=kind)

    def load(self, pointer: Any, kind: ir.Type, index: Any = 0) -> Any:
        return self.builder.load(self.at(pointer, kind, index), typ=kind, align=1)

    def store(self, value: Any, pointer: Any, index: Any = 0) -> None:
        self.builder.store(value, self.at(pointer, value.type, index), align=1)

    def store_where(self, where: Any, value: Any, pointer: Any, index: int) -> None:
        if self.mask_registers:
            name = f"llvm.masked.store.{self._suffix(value.type)}.p0"
            self.call(name, ir.VoidType(), value, self.at(pointer, value.type, index), I32(1), where)
        else:
            self.store(self.builder.select(where, value, self.load(pointer, value.type, index)), pointer, index)

    def splat(self, scalar: Any, count: int | None = None) -> Any:
        """A vector of `count` copies of `scalar`; by default, one for each lane."""
        count = count or self.lanes
        one = self.builder.insert_element(ir.VectorType(scalar.type, count)(ir.Undefined), scalar, I32(0))
        return self.builder.shuffle_vector(one, one, ir.VectorType(I32, count)(None))

    def broadcast(self, pointer: Any, index: int, element: ir.Type) -> Any:
        """A 32-bit table entry in every lane. A 16-bit one is stored twice, which spares x86 a shuffle."""
        count = self.lanes // 2 if element == I16 else self.lanes
        return self.builder.bitcast(self.splat(self.load(pointer, I32, index), count), self.of(element))

    def pack(self, where: Any) -> Any:
        """A vector of booleans as a mask."""
        return self.builder.bitcast(where, self.mask)

    def unpack(self, mask: Any, among: Any = None) -> Any:
        """The lanes set in `mask`, and in `among` if it is given."""
        b = self.builder
        if self.mask_registers or self.lanes > self.integer.width:
            where = b.bitcast(mask, self.of(I1))
            return where if among is None else b.and_(where, b.bitcast(among, self.of(I1)))
        bits = ir.Constant(self.integers, [self.integer(1 << lane) for lane in range(self.lanes)])
        wanted = bits if among is None else b.and_(bits, self.splat(b.zext(among, self.integer)))
        return b.icmp_unsigned("==", b.and_(self.splat(b.zext(mask, self.integer)), wanted), bits)

    def less(self, x: Any, y: Any) -> Any:
        return (self.builder.fcmp_ordered if self.floating else self.builder.icmp_signed)("<", x, y)

    def negative(self, x: Any) -> Any:
        """The lanes whose sign bit is set. No posterior or variable-to-check message is ever −0."""
        return self.builder.icmp_signed("<", self.builder.bitcast(x, self.integers), self.integers(None))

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

    def high_product(self, x: Any, y: Any, signed: bool) -> Any:
        """The upper halves of 16-bit products: one instruction on x86."""
        b = self.builder
        widen = b.sext if signed else b.zext
        product = b.mul(widen(x, self.of(I32)), widen(y, self.of(I32)))
        return b.trunc(b.lshr(product, self.constant(16, I32)), self.of(I16))

    def prefetch(self, pointer: Any, bytes_ahead: int) -> None:
        self.call("llvm.prefetch.p0", ir.VoidType(), self.at(pointer, I8, bytes_ahead), I32(0), I32(3), I32(1))

    def elementwise(self, name: str, x: Any, *more: Any) -> Any:
        return self.call(f"llvm.{name}.{self._suffix(x.type)}", x.type, x, *more)

    def call(self, name: str, result: ir.Type, *arguments: Any) -> Any:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, signature, name), arguments)

    def _suffix(self, kind: ir.VectorType) -> str:
        return f"v{kind.count}{kind.element.intrinsic_name}"
