"""Runs a list of products in one call: a GEMM that gathers its operands tile by tile, and a loop for thin steps.

The GEMM follows GETT (Springer and Bientinesi): no operand is transposed whole.

The arena is seen as real numbers, `width` to an element. A complex product is a real one: a row of A is read as
(re, im, re, im, …), and each b of B becomes [[re, im], [-im, re]].

`steps` has a row per product, with the columns below. `axes` has rows (extent, a, b, c), in real numbers; a step owns
five ranges of them from GROUPS on: its loops, and then its tables. `tables` has two rows of offsets for each table.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from workloads.support.jit import cached_njit
from workloads.tensor_network.engines.interface import LARGEST, SMALLEST, SMALLEST_NONZERO, UNBOUNDED

# The tensors' numbers; the step's rows; a tile's shape, where M = 0 marks a looped product; the row strides of A (0 if
# it is gathered) and C; the lengths of the innermost runs of A and B; and the strides along a looped product's run.
A, B, C, FIRST_ROW, LAST_ROW, M, N, K, A_ROW, C_ROW, A_RUN, B_RUN, RUN_A, RUN_B, GROUPS = range(15)

_jit = cached_njit(nogil=True, fastmath={"contract"}, error_model="numpy")
_intrinsic: Any = intrinsic  # Numba's own types would have callers pass the typing context


@_intrinsic
def _pointer(_: Any, array: Any, offset: Any) -> Any:
    """Returns a pointer into an array. Indexing one checks for no negative index, so loops over it vectorize."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        base = arguments[0]
        if isinstance(array, types.Array):
            base = context.make_array(array)(context, builder, base).data
        return builder.gep(base, [arguments[1]])

    return types.CPointer(array.dtype)(array, types.int64), generate


@_intrinsic
def _move(_: Any, target: Any, source: Any, count: Any) -> Any:
    """Copies a constant `count` of numbers with one load and one store."""
    if not isinstance(count, types.IntegerLiteral):
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(context.get_data_type(target.dtype), count.literal_value)
        to, start = (builder.bitcast(pointer, vector.as_pointer()) for pointer in arguments[:2])
        builder.store(builder.load(start, align=4, typ=vector), to, align=4)
        return context.get_dummy_value()

    return types.void(target, source, count), generate


@_intrinsic
def _call_gemm(_: Any, address: Any, letter: Any, sizes: Any, factors: Any, a: Any, b: Any, c: Any) -> Any:
    """Calls Fortran's GEMM, with `sizes` = (m, n, k, lda, ldb, ldc) and `factors` = (alpha, beta)."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        function, no_transpose, numbers, scalars, left, right, out = arguments
        m, n, k, lda, ldb, ldc = (builder.gep(numbers, [ir.IntType(64)(at)]) for at in range(6))
        beta = builder.gep(scalars, [ir.IntType(64)(1)])
        passed = [no_transpose, no_transpose, m, n, k, scalars, left, lda, right, ldb, beta, out, ldc]
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in passed])
        builder.call(builder.inttoptr(function, kind.as_pointer()), passed)
        return context.get_dummy_value()

    return types.void(address, letter, sizes, factors, a, b, c), generate


@_intrinsic
def _magnitude(_: Any, value: Any) -> Any:
    """Returns the upper 32 bits of a float without its sign. They order as the floats do, and vectorize better."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        integer, word = ir.IntType(value.bitwidth), ir.IntType(32)
        upper = builder.lshr(builder.bitcast(arguments[0], integer), integer(value.bitwidth - 32))
        return builder.and_(builder.trunc(upper, word), word(2**31 - 1))

    return types.uint32(value), generate


@_jit
def _list_offsets(axes: Any, first: int, last: int, a: Any, b: Any) -> int:
    """Lists the offsets in `a` and `b` of the elements of some axes, and returns their number."""
    a[0], b[0], count = 0, 0, 1
    for axis in range(last - 1, first - 1, -1):
        for value in range(1, axes[axis, 0]):
            for at in range(count):
                a[value * count + at] = a[at] + value * axes[axis, 1]
                b[value * count + at] = b[at] + value * axes[axis, 2]
        count *= axes[axis, 0]
    return count


@_jit
def _gather(tile: Any, operand: Any, tables: Any, length: int, blocks: int, elements: int, run: int) -> None:
    """Packs a tile of an operand, block by block, in contiguous runs of `run` real numbers."""
    sources, targets = _pointer(tables, 2 * length), _pointer(tables, 3 * length)
    for block in range(blocks):
        source, target = _pointer(operand, tables[block]), _pointer(tile, tables[length + block])
        if run == 1:
            for at in range(elements):
                target[targets[at]] = source[sources[at]]
        elif run == 2:
            for at in range(elements):
                _move(_pointer(target, targets[at]), _pointer(source, sources[at]), 2)
        else:
            for at in range(elements):
                to, start = _pointer(target, targets[at]), _pointer(source, sources[at])
                for along in range(0, run - 7, 8):
                    _move(_pointer(to, along), _pointer(start, along), 8)
                for along in range(run & ~7, run):
                    to[along] = start[along]


@_jit
def _as_real_matrix(matrix: Any, tile: Any, k: int, n: int, width: int, scale: Any) -> None:
    """Scales B's packed tile, and writes each complex entry as a 2 × 2 block. `n` counts real numbers."""
    if width == 1:
        for at in range(k * n):
            matrix[at] = tile[at] * scale
        return
    for row in range(k):
        start, upper, lower = (
            _pointer(tile, row * n),
            _pointer(matrix, 2 * row * n),
            _pointer(matrix, (2 * row + 1) * n),
        )
        for at in range(n >> 1):
            real, imaginary = start[2 * at] * scale, start[2 * at + 1] * scale
            upper[2 * at], upper[2 * at + 1], lower[2 * at], lower[2 * at + 1] = real, imaginary, -imaginary, real


@_jit
def _add_products(c: Any, a: Any, b: Any, a_at: Any, b_at: Any, count: int, step: Any, width: int, scale: Any) -> None:
    """Adds one term of a looped product's sum to a tile of `count` runs."""
    run, a_stride, b_stride = step[A_RUN], step[RUN_A], step[RUN_B]
    if width == 2:
        for at in range(count):
            to, x, y = _pointer(c, at * run), _pointer(a, a_at[at]), _pointer(b, b_at[at])
            for along in range(run >> 1):
                x_real, x_imaginary = x[along * a_stride], x[along * a_stride + 1]
                y_real, y_imaginary = y[along * b_stride] * scale, y[along * b_stride + 1] * scale
                to[2 * along] += x_real * y_real - x_imaginary * y_imaginary
                to[2 * along + 1] += x_real * y_imaginary + x_imaginary * y_real
    elif run == 1:
        for at in range(count):
            c[at] += a[a_at[at]] * (b[b_at[at]] * scale)
    else:
        for at in range(count):
            to, x, y = _pointer(c, at * run), _pointer(a, a_at[at]), _pointer(b, b_at[at])
            if a_stride == 1 and b_stride == 0:
                factor = y[0] * scale
                for along in range(run):
                    to[along] += x[along] * factor
            else:
                for along in range(run):
                    to[along] += x[along * a_stride] * (y[along * b_stride] * scale)


@_jit
def _widen(extremes: Any, matrix: Any, rows: int, columns: int, stride: int) -> None:
    """Widens `extremes`, which holds magnitudes in the order of a tensor's bounds, to cover a matrix.

    The smallest nonzero one is kept less 1, at which a zero wraps round to the largest unsigned number.
    """
    if stride == columns:
        rows, columns = 1, rows * columns
    largest, smallest_nonzero, smallest = extremes[LARGEST], extremes[SMALLEST_NONZERO], extremes[SMALLEST]
    for row in range(rows):
        values = _pointer(matrix, row * stride)
        for at in range(columns):
            magnitude = _magnitude(values[at])
            largest, smallest = max(largest, magnitude), min(smallest, magnitude)
            smallest_nonzero = min(smallest_nonzero, np.uint32(magnitude - 1))
    extremes[LARGEST], extremes[SMALLEST_NONZERO], extremes[SMALLEST] = largest, smallest_nonzero, smallest


@_jit
def _record_bounds(bounds: Any, extremes: Any, exponent: int, real_bytes: int, lowest_shift: int) -> None:
    """Widens one tensor's `bounds` to cover the `extremes` of its stored values."""
    fraction_bits, bias = (23, 127) if real_bytes == 4 else (20, 1023)
    largest, smallest_nonzero, smallest = extremes[LARGEST], extremes[SMALLEST_NONZERO] + 1, extremes[SMALLEST]
    bounds[LARGEST] = max(bounds[LARGEST], exponent + max((largest >> fraction_bits) - bias + 1, lowest_shift))
    if largest:
        bounds[SMALLEST_NONZERO] = max(bounds[SMALLEST_NONZERO], bias - (smallest_nonzero >> fraction_bits) - exponent)
    bounds[SMALLEST] = max(bounds[SMALLEST], bounds[SMALLEST_NONZERO]) if smallest >> fraction_bits else UNBOUNDED


@_jit
def run_steps(
    steps: Any,
    axes: Any,
    rows: Any,
    shifts: Any,
    exponents: Any,
    bounds: Any,
    arena: Any,
    scratch: Any,
    tables: Any,
    factors: Any,
    gemm: int,
    width: int,
    lowest_shift: int,
) -> None:
    """Makes each product of `steps` in the `arena`, and sets its result's exponent and bounds.

    `rows`, `shifts`, `exponents` and `bounds` are as the engines' interface describes them. `scratch`, `tables` and
    `factors` are work space, and `gemm` is the address of BLAS's routine.
    """
    length = tables.shape[1]
    a_tables, b_tables = _pointer(tables, 0), _pointer(tables, 4 * length)
    sizes, counts, counters = np.empty(7, np.int32), np.empty(4, np.int64), np.empty(64, np.int64)
    sizes[6] = 0x4E4E4E4E  # the letter N, in any byte order
    extremes = np.empty(3, np.uint32)
    for number in range(len(steps)):
        step = _pointer(steps, number * steps.shape[1])
        left, right, result = step[A], step[B], step[C]
        exponent = bounds[left, LARGEST] + bounds[right, LARGEST]
        factors[2] = math.ldexp(1.0, np.int32(exponents[left] + exponents[right] - exponent))  # type: ignore[arg-type]
        scale = factors[2]
        extremes[LARGEST], extremes[SMALLEST_NONZERO], extremes[SMALLEST] = 0, 2**32 - 1, 2**32 - 1
        for table in range(4):
            to = _pointer(tables, 2 * table * length)
            counts[table] = _list_offsets(
                axes, step[GROUPS + 1 + table], step[GROUPS + 2 + table], to, _pointer(to, length)
            )
        first, last = step[GROUPS], step[GROUPS + 1]
        terms = 1
        for axis in range(first, last):
            counters[axis - first] = 0
            terms += (axes[axis, 0] - 1) * (axes[axis, 3] == 0)
        m, n, k = step[M], step[N] * width, step[K] * width
        b_tile, b_matrix = _pointer(scratch, 0), _pointer(scratch, step[K] * n)
        a_tile = _pointer(b_matrix, k * n)
        sizes[0], sizes[1], sizes[2], sizes[3], sizes[4], sizes[5] = n, m, k, n, step[A_ROW] or k, step[C_ROW]
        packed_a = packed_b = -1
        for row in range(step[FIRST_ROW], step[LAST_ROW]):
            a, b = (rows[row, 0] + shifts[left]) * width, (rows[row, 1] + shifts[right]) * width
            c, term = rows[row, 2] * width, 0  # term: how far along the loops that sum
            while True:
                out = _pointer(arena, c)
                if m == 0:
                    count = counts[0] * step[A_RUN]
                    if not rows[row, 3]:
                        for at in range(count):
                            out[at] = 0
                    for at in range(counts[1]):
                        x, y = _pointer(arena, a + tables[2, at]), _pointer(arena, b + tables[3, at])
                        _add_products(out, x, y, a_tables, _pointer(tables, length), counts[0], step, width, scale)
                    _widen(_pointer(extremes, 0), out, np.int64(1), count, count)  # type: ignore[arg-type]
                else:
                    if b != packed_b:
                        _gather(b_tile, _pointer(arena, b), b_tables, length, counts[2], counts[3], step[B_RUN])
                        _as_real_matrix(b_matrix, b_tile, step[K], n, width, scale)
                    if a != packed_a and not step[A_ROW]:
                        _gather(a_tile, _pointer(arena, a), a_tables, length, counts[0], counts[1], step[A_RUN])
                    packed_a, packed_b = a, b
                    factors[1] = 1 if term or rows[row, 3] else 0
                    matrix = _pointer(arena, a) if step[A_ROW] else a_tile
                    _call_gemm(
                        gemm, _pointer(sizes, 6), _pointer(sizes, 0), _pointer(factors, 0), b_matrix, matrix, out
                    )
                    if term == terms - 1:
                        _widen(_pointer(extremes, 0), out, m, n, step[C_ROW])
                axis = last - 1  # the loops advance like an odometer
                while axis >= first:
                    move = 1 if counters[axis - first] + 1 < axes[axis, 0] else 1 - axes[axis, 0]
                    counters[axis - first] += move
                    a, b, c = a + move * axes[axis, 1], b + move * axes[axis, 2], c + move * axes[axis, 3]
                    term += move * (axes[axis, 3] == 0)
                    if move == 1:
                        break
                    axis -= 1
                if axis < first:
                    break
        exponents[result] = exponent
        _record_bounds(_pointer(bounds, 3 * result), _pointer(extremes, 0), exponent, arena.itemsize, lowest_shift)
