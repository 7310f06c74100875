"""A call's arrays, which may be NumPy's or torch's, and the type and place of its result."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from workloads.errors import BadInput
from workloads.tensor_network.network import Shape, as_array
from workloads.tensor_network.torch_tensors import is_tensor, on_host


class Operands(NamedTuple):
    """Checked operands. Whether their entries are finite is found when they are loaded."""

    arrays: Sequence[Any]  # NumPy arrays, unless `gpu` is set
    dtype: np.dtype  # of the result; for a float that NumPy lacks, a wider one
    torch_dtype: Any = None  # with `torch_device`, set where the result is a torch tensor
    torch_device: Any = None
    gpu: str | None = None  # where the arrays are torch tensors on this GPU

    @property
    def shapes(self) -> tuple[Shape, ...]:
        return tuple([array.shape for array in self.arrays])

    def on_host(self) -> "Operands":
        """Returns the same operands as NumPy arrays."""
        return self._replace(arrays=[on_host(array) for array in self.arrays], gpu=None) if self.gpu else self

    def as_result(self, array: np.ndarray, keep_type: bool = False) -> Any:
        """Returns a new array as the caller expects it: a NumPy array or scalar, or a tensor on their device."""
        if self.torch_device is None:
            return array[()]
        import torch

        tensor = torch.from_numpy(np.asarray(array, order="C"))
        return tensor.to(self.torch_device, None if keep_type else self.torch_dtype)


def read_operands(operands: Sequence[Any]) -> Operands:
    """Checks the types of a user's operands. If any is a torch tensor, so is the result. Raises BadInput."""
    if {*map(type, operands)} == {np.ndarray}:
        dtype = _result_type(frozenset([array.dtype for array in operands]))
        if dtype is not None:
            return Operands(operands, dtype)
    if any(map(is_tensor, operands)):
        return _read_tensors(operands)
    arrays = [as_array(operand, position) for position, operand in enumerate(operands)]
    return Operands(arrays, np.result_type(bool, *{array.dtype for array in arrays}))


@functools.lru_cache(maxsize=256)
def _result_type(types: frozenset[np.dtype]) -> np.dtype | None:
    """Returns NumPy's type for a product of these, or None if `as_array` would refuse one."""
    are_numbers = all(each.kind in "biufc" and np.can_cast(each, np.complex128) for each in types)
    return np.result_type(bool, *types) if are_numbers else None


def is_gpu(device: Any) -> bool:
    """Says whether our kernels can run on a device of torch's, which calls AMD's GPUs "cuda" too."""
    return device.type == "cuda"


def _read_tensors(operands: Sequence[Any]) -> Operands:
    import torch

    tensors = [_as_tensor(operand, position) for position, operand in enumerate(operands)]
    devices = {tensor.device for tensor in tensors}
    others = sorted(str(device) for device in devices if device.type != "cpu")
    if len(others) > 1:
        raise BadInput(f"the tensors are on {' and '.join(others)}; move them to one device")
    device = torch.device(others[0] if others else "cpu")
    types = sorted({tensor.dtype for tensor in tensors}, key=str)
    try:
        torch_dtype = functools.reduce(torch.promote_types, types)
        dtype = on_host(torch.empty(0, dtype=torch_dtype, device="cpu")).dtype
    except (RuntimeError, TypeError):
        raise BadInput(f"torch has no type for a product of {', '.join(map(str, types))}; convert them") from None
    if is_gpu(device):
        return Operands([tensor.detach().to(device) for tensor in tensors], dtype, torch_dtype, device, str(device))
    return Operands([as_array(tensor, position) for position, tensor in enumerate(tensors)], dtype, torch_dtype, device)


def _as_tensor(operand: Any, position: int) -> Any:
    import torch

    if not isinstance(operand, torch.Tensor):
        array = as_array(operand, position)
        return torch.from_numpy(array.astype(array.dtype.newbyteorder("="), order="C"))
    wants_gradient = operand.requires_grad and torch.is_grad_enabled()
    if wants_gradient or torch.autograd.forward_ad.unpack_dual(operand).tangent is not None:
        raise BadInput(
            f"array {position} {'has requires_grad set' if wants_gradient else 'is a dual tensor'}, and the contractor "
            "computes no gradients; pass tensor.detach(), or call it under torch.no_grad()"
        )
    if operand.layout != torch.strided:
        raise BadInput(f"array {position} has the layout {operand.layout}; pass tensor.to_dense()")
    return operand
