"""From a checked call to its result, in the type and on the device that the caller expects."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from workloads.tensor_network.calls.arguments import Call
from workloads.tensor_network.calls.operands import Operands
from workloads.tensor_network.calls.request import Options, Request
from workloads.tensor_network.network import Network, as_doubles
from workloads.tensor_network.result_types import as_float_tensor, as_floats, as_integers, as_mantissa_and_exponent
from workloads.tensor_network.scaling import Extended, Scaled
from workloads.tensor_network.simplify import is_worth_simplifying, simplify
from workloads.tensor_network.structure import structure_of
from workloads.tensor_network.torch_tensors import is_tensor, scale_in_place

Contract = Callable[[Request, Sequence[Any], int], Scaled | Extended]  # takes the arrays and their exponent


def request_of(call: Call, options: Options, with_exponent: bool = False) -> tuple[Request, Operands]:
    """Returns what a call asks of the devices, and its operands where those take them.

    Tensors stay on their GPU, unless they are integers or the call names other devices.
    """
    operands = call.operands
    is_exact = operands.dtype.kind in "biu" and not with_exponent
    if operands.gpu and (is_exact or not options.resources.is_alone or options.resources.device == "cpu"):
        operands = operands.on_host()
    options = options.in_double_precision if is_exact else options
    return Request(call.structure, operands.dtype.kind == "c", call.tree, options, operands.gpu), operands


def simplified(request: Request, arrays: Sequence[Any], exponent: int) -> tuple[Request, Sequence[Any], int]:
    """Returns the same contraction in a smaller structure, where the values of its arrays make that worth while."""
    structure, given = request.structure, request.options.given_plan
    if request.tree or request.gpu:
        return request, arrays, exponent
    is_wanted = given.tree.graph != structure.graph if given else is_worth_simplifying(structure, arrays)
    if not is_wanted:
        return request, arrays, exponent
    network = simplify(Network(structure.inputs, structure.output, as_doubles(arrays), exponent))
    return request._replace(structure=structure_of(network)), network.arrays, network.exponent


def evaluate(call: Call, options: Options, with_exponent: bool, contract: Contract) -> Any:
    """Returns what `contract` of the library does, given how to `contract` a request."""
    request, operands = request_of(call, options, with_exponent)
    structure = call.structure
    if structure.is_empty:
        zeros = np.zeros([structure.size_dict[index] for index in structure.output], operands.dtype)
        return (operands.as_result(zeros.astype(float), True), 0) if with_exponent else operands.as_result(zeros)
    if operands.dtype.kind in "biu" and not with_exponent:
        exact = as_integers(structure, operands.arrays, operands.dtype, lambda arrays: contract(request, arrays, 0))
        return operands.as_result(exact)
    value = contract(request, operands.arrays, call.exponent)
    if operands.gpu and isinstance(value, Scaled) and is_tensor(value.mantissa):
        return _from_device(value.mantissa, value.exponent, operands, with_exponent)
    if with_exponent:
        mantissa, exponent = as_mantissa_and_exponent(value)
        return operands.as_result(np.asarray(mantissa), keep_type=True), exponent
    if operands.torch_dtype is not None and operands.torch_dtype.itemsize < operands.dtype.itemsize:
        scaled = value.scaled  # the result's range is that of the 16-bit type, and not of the one that stands for it
        mantissa = operands.as_result(np.asarray(scaled.mantissa), keep_type=True)
        return as_float_tensor(mantissa, scaled.exponent, operands.torch_dtype)
    return operands.as_result(as_floats(value, operands.dtype))


def _from_device(mantissa: Any, exponent: int, operands: Operands, with_exponent: bool) -> Any:
    if not with_exponent:
        return as_float_tensor(mantissa, exponent, operands.torch_dtype)
    shift = math.frexp(float(mantissa.abs().max()))[1]
    return scale_in_place(mantissa, -shift), exponent + shift
