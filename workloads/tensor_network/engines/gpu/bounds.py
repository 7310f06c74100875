"""What all the Triton kernels do for block floating point: scale the operands, and record the result's bounds."""
# mypy: disable-error-code="no-untyped-def"

import triton
import triton.language as tl

from workloads.tensor_network.engines import interface
from workloads.tensor_network.engines.gpu.tables import VARYING

LARGEST, SMALLEST = tl.constexpr(interface.LARGEST), tl.constexpr(interface.SMALLEST)
SMALLEST_NONZERO, UNBOUNDED = tl.constexpr(interface.SMALLEST_NONZERO), tl.constexpr(interface.UNBOUNDED)
LOWEST_SINGLE_SHIFT, LOWEST_DOUBLE_SHIFT = (tl.constexpr(interface.LOWEST_SHIFT[size]) for size in (4, 8))
HIGHEST = tl.constexpr(0x7FFFFFFF)  # of all magnitudes


@triton.jit
def result_scale(exponents, bounds, a_tensor, b_tensor, REAL: tl.constexpr):
    """Returns the result's exponent, and the power of two that brings the operands' product to it."""
    exponent = tl.load(bounds + 3 * a_tensor + LARGEST) + tl.load(bounds + 3 * b_tensor + LARGEST)
    shift = tl.load(exponents + a_tensor) + tl.load(exponents + b_tensor) - exponent
    if REAL.is_fp64():
        scale = (tl.maximum(shift + 1023, 0).to(tl.int64) << 52).to(tl.float64, bitcast=True)
    else:
        scale = (tl.maximum(shift + 127, 0) << 23).to(tl.float32, bitcast=True)
    return exponent, scale


@triton.jit
def extremes(values, inside):
    """Returns the largest, the smallest nonzero and the smallest magnitude of those `values` that are `inside`.

    A magnitude is the upper 32 bits of a float without its sign, and these order as the floats do. `inside` may be
    None for all.
    """
    if values.dtype.is_fp64():
        magnitudes = (values.to(tl.int64, bitcast=True) >> 32).to(tl.int32) & HIGHEST
    else:
        magnitudes = values.to(tl.int32, bitcast=True) & HIGHEST
    largest = tl.max(magnitudes if inside is None else tl.where(inside, magnitudes, 0))
    if inside is not None:
        magnitudes = tl.where(inside, magnitudes, HIGHEST)
    # Less one and without a sign, zero is the largest number of all.
    below = tl.min((magnitudes - 1).to(tl.uint32, bitcast=True))
    return largest, tl.minimum(below, HIGHEST - 1).to(tl.int32) + 1, tl.min(magnitudes)


@triton.jit
def record_bounds(exponents, bounds, c_tensor, exponent, found, REAL: tl.constexpr):
    """Stores C's exponent, and widens its bounds to cover the `extremes` that were `found`."""
    FRACTION_BITS: tl.constexpr = 20 if REAL.is_fp64() else 23
    BIAS: tl.constexpr = 1023 if REAL.is_fp64() else 127
    LOWEST_SHIFT: tl.constexpr = LOWEST_DOUBLE_SHIFT if REAL.is_fp64() else LOWEST_SINGLE_SHIFT
    largest, smallest_nonzero, smallest = found
    high = exponent + tl.maximum((largest >> FRACTION_BITS) - BIAS + 1, LOWEST_SHIFT)
    low = tl.where(largest != 0, BIAS - (smallest_nonzero >> FRACTION_BITS) - exponent, -UNBOUNDED)
    tl.store(exponents + c_tensor, exponent)
    own = bounds + 3 * c_tensor
    tl.atomic_max(own + LARGEST, high, sem="relaxed")
    tl.atomic_max(own + SMALLEST_NONZERO, low, sem="relaxed")
    tl.atomic_max(own + SMALLEST, tl.where((smallest >> FRACTION_BITS) != 0, low, UNBOUNDED), sem="relaxed")


@triton.jit(do_not_specialize=VARYING)
def bound_result(
    arena,
    exponents,
    bounds,
    rows,
    a_tensor,
    b_tensor,
    c_tensor,
    first: tl.int64,
    count: tl.int64,
    BLOCK: tl.constexpr,
    WIDTH: tl.constexpr,
):
    """Sets the bounds of a C of `count` real numbers that split-K or the vendor's GEMM has made."""
    REAL: tl.constexpr = arena.dtype.element_ty
    program, blocks = first + tl.program_id(0), tl.cdiv(count, BLOCK)
    row, at = rows + 4 * (program // blocks), program % blocks * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(arena + tl.load(row + 2) * WIDTH + tl.minimum(at, count - 1))
    exponent, _ = result_scale(exponents, bounds, a_tensor, b_tensor, REAL)
    record_bounds(exponents, bounds, c_tensor, exponent, extremes(values, None), REAL)
