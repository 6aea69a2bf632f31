"""What differs between NumPy, PyTorch and CuPy. One is used only if the user's code imported it."""

import contextlib
import ctypes
import gc
import random
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

_M_PERTURB = -6
# NumPy and glibc each keep 7 freed blocks of every size up to this, and hand them out as they are.
_LARGEST_CACHED, _CACHED_BLOCKS = 1032, 14
_ON_HOST = ("numpy", "cpu")
_NUMBERS = (bool, int, float, complex, np.number, np.bool_)


def _is(value: object, module: str, kind: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), kind, ()))


def to_host(value: Any) -> tuple[NDArray[Any], str] | None:
    """A copy of its numbers, and the name of their type. None if it is not made of numbers."""
    if _is(value, "torch", "Tensor"):
        name = str(value.dtype).removeprefix("torch.")
        tensor = value.detach().cpu()
        if tensor.layout is not sys.modules["torch"].strided:
            tensor = tensor.to_dense()
        if name.startswith(("bfloat", "float8")):  # NumPy has no such types.
            tensor = tensor.float()
        return np.array(tensor.numpy(force=True)), name
    if _is(value, "cupy", "ndarray"):
        array = value.get()
    elif isinstance(value, _NUMBERS) or hasattr(value, "__array__") or is_list_of_numbers(value):
        array = np.asarray(value).copy()
    else:
        return None
    name = array.dtype.name
    if name.startswith(("bfloat", "float8")):
        array = array.astype(np.float32)
    return (array, name) if array.dtype.kind in "biufc" else None


def is_plain(value: object) -> bool:
    """Whether reading it runs none of the user's code, and waits for nothing but its device."""
    tensors = ("torch", "Tensor"), ("torch.nn", "Parameter"), ("cupy", "ndarray")
    if any(type(value) is getattr(sys.modules.get(module), kind, None) for module, kind in tensors):
        return True
    return isinstance(value, (np.ndarray, str, bytes, *_NUMBERS)) or value is None


def is_list_of_numbers(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(each, _NUMBERS) for each in value)


def overwrite(value: Any, numbers: NDArray[Any]) -> bool:
    """Puts what `to_host` gave back, in place. False if `value` can't be written to."""
    if _is(value, "torch", "Tensor") and value.layout is sys.modules["torch"].strided:
        torch = sys.modules["torch"]
        with torch.inference_mode(value.is_inference()):
            value.detach().copy_(torch.from_numpy(numbers))
    elif _is(value, "cupy", "ndarray"):
        value[...] = sys.modules["cupy"].asarray(numbers)
    elif isinstance(value, np.ndarray) and value.flags.writeable:
        value[...] = numbers
    elif isinstance(value, list):
        value[:] = numbers.tolist()
    else:
        return False
    return True


def seed_generators(seed: int) -> None:
    """For inputs that draw on a library's global generator."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)


def block(value: Any) -> tuple[str, int] | None:
    """Which allocator holds an array's memory, and how many bytes."""
    if _is(value, "torch", "Tensor") and value.layout is sys.modules["torch"].strided:
        return str(value.device), value.nbytes
    if _is(value, "cupy", "ndarray"):
        return "cupy", value.nbytes
    return ("numpy", value.nbytes) if isinstance(value, np.ndarray) else None


def poison(freed: Sequence[tuple[str, int]], draw: int) -> None:
    """Fills blocks like these with junk, and frees them again.

    An allocator hands back the block that was last freed. A function that left part of an `empty`
    output unwritten would find the last right answer there. The first draw's junk reads as NaN or
    -1, either of which may be right, so others have another.
    """
    held, byte = [], 0x5A if draw else 0xFF
    small = [each for each in freed if each[0] in _ON_HOST and each[1] <= _LARGEST_CACHED]
    for allocator, size in [*freed, *small * _CACHED_BLOCKS]:
        if allocator in ("numpy", "cupy"):
            held.append(sys.modules[allocator].full(size, byte, np.uint8))
        else:
            torch = sys.modules["torch"]
            held.append(torch.full((size,), byte, dtype=torch.uint8, device=allocator))


@contextlib.contextmanager
def junk_in_new_memory(outputs: Sequence[tuple[str, int]]) -> Iterator[None]:
    """If `outputs` are on the host, whose allocator may hand out any block that was ever freed.

    So they may be, if none are known yet.
    """
    mallopt = getattr(ctypes.CDLL(None), "mallopt", None)
    if not mallopt or (outputs and not any(allocator in _ON_HOST for allocator, _ in outputs)):
        yield
        return
    mallopt(_M_PERTURB, 0xA5)
    try:
        yield
    finally:
        mallopt(_M_PERTURB, 0)


def release_cached_memory() -> None:
    """So that what one candidate's allocator kept is not charged to the next."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    on_gpu = torch is not None and torch.cuda.is_initialized()
    if on_gpu or cupy:
        gc.collect()
    if torch and on_gpu:
        torch.cuda.empty_cache()
    if cupy:
        with contextlib.suppress(RuntimeError):  # It was imported where there is no GPU.
            cupy.get_default_memory_pool().free_all_blocks()
