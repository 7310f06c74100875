"""How the Triton kernels find an element of a strided operand.

The arena is seen as real numbers, WIDTH to an element. A group of axes (batch, m, n or k) is a table of int64 pairs,
the offsets in A and B: first of its `inner` fastest elements, then of the rest. `rows` has four int64 for each product:
the offsets of A, B and C, and 1 to add to C.
"""
# mypy: disable-error-code="no-untyped-def"

import triton
import triton.language as tl

# Triton would compile a kernel again for each of these arguments that is 1 or a multiple of 16.
VARYING = ["a_tensor", "b_tensor", "c_tensor", "first", "count", "parts", "part_depth", "program_tiles"]
VARYING += ["start", "top", "left", "height", "length", "row_inner", "column_inner"]
VARYING += [f"{group}_{name}" for group in ("batch", "m", "n", "k") for name in ("inner", "count", "shift")]


@triton.jit
def offsets(table, inner, index, SIDE: tl.constexpr):
    """Returns the offsets of elements `index` of a group of axes, in A for SIDE 0 and in B for SIDE 1."""
    return tl.load(table + 2 * (index % inner) + SIDE) + tl.load(table + 2 * (inner + index // inner) + SIDE)


@triton.jit
def binary_offsets(table, shift, index, SIDE: tl.constexpr):
    """Returns what `offsets` does where `inner` is 2^shift, without dividing."""
    inner = 1 << shift
    return tl.load(table + 2 * (index & (inner - 1)) + SIDE) + tl.load(table + 2 * (inner + (index >> shift)) + SIDE)
