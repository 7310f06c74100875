"""The arrays of NumPy, torch, CuPy, JAX and Numba CUDA, and waiting for their work. None of those is imported here."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np


def is_array(value: Any) -> bool:
    """Returns whether `value` is a dense array of one of the five libraries."""
    if _is_a(value, "torch", "Tensor"):
        return bool(value.layout == sys.modules["torch"].strided)
    return (
        isinstance(value, np.ndarray)
        or _is_a(value, "cupy", "ndarray")
        or _is_a(value, "jax", "Array")
        or hasattr(value, "copy_to_host")
    )


def on_host(array: Any) -> np.ndarray:
    """Returns an array's values, perhaps in its own memory. A float type that NumPy lacks becomes float32."""
    if _is_a(array, "torch", "Tensor"):
        tensor = array.detach().cpu().resolve_conj().resolve_neg()
        return tensor.float().numpy() if _is_foreign_float(tensor) else tensor.numpy()
    if _is_a(array, "cupy", "ndarray"):
        array = array.get()
    elif hasattr(array, "copy_to_host"):
        array = array.copy_to_host()
    return np.asarray(array, np.float32 if _is_foreign_float(array) else None)


def dtype_name(array: Any) -> str:
    """Returns a name such as "bfloat16", whichever library holds the array."""
    return str(array.dtype).removeprefix("torch.")


def restorer(array: Any) -> Callable[[], Any]:
    """Saves an array's values. Returns a function that gives the array with those values again.

    They are written back in place where that is possible, so that strides, alignment and views of one buffer stay.
    """
    if isinstance(array, np.ndarray) and not array.flags.writeable:
        return lambda: array
    if _is_a(array, "jax", "Array"):
        return array.copy  # it is immutable, but a call that is donated its buffer deletes it
    if _is_a(array, "torch", "Tensor"):
        saved = array.detach().to("cpu", copy=True)
        # Torch refuses to write to an expanded tensor, so one entry stands for those that share its memory.
        distinct = tuple(slice(None) if stride else slice(1) for stride in array.stride())
    else:
        saved = array.copy_to_host() if hasattr(array, "copy_to_host") else array.copy()

    def restored() -> Any:
        if _is_a(array, "torch", "Tensor"):
            with sys.modules["torch"].inference_mode(array.is_inference()):
                array.detach()[distinct].copy_(saved[distinct])
        elif hasattr(array, "copy_to_device"):
            array.copy_to_device(saved)
        else:
            array[...] = saved
        return array

    return restored


def waiter(with_torch: bool = True) -> Callable[[Any], None]:
    """Returns a function that takes a call's result, and waits for the work that the loaded libraries have queued.

    What to wait for is settled here, so that asking takes none of the time that is measured.
    """
    torch, cupy, numba_cuda, jax = map(sys.modules.get, ("torch", "cupy", "numba.cuda", "jax"))
    waits = []
    if with_torch and torch and torch.cuda.is_initialized():
        waits.append(torch.cuda.synchronize)
    if cupy and cupy.cuda.is_available():
        waits.append(cupy.cuda.runtime.deviceSynchronize)
    if numba_cuda and numba_cuda.is_available():
        waits.append(numba_cuda.synchronize)

    def wait(result: Any) -> None:
        if jax:  # it dispatches asynchronously on a CPU too, and waits for arrays and not for a device
            jax.block_until_ready(result)
        for each in waits:
            each()

    return wait


def _is_a(value: Any, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _is_foreign_float(array: Any) -> bool:
    return dtype_name(array).startswith(("bfloat", "float8"))
