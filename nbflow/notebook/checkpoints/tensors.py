"""PyTorch's tensors, with their gradients, as views of the storage that they share."""

import ctypes
import gc
import pickle
import warnings
from collections.abc import Callable
from functools import lru_cache
from importlib import import_module
from types import FrameType, FunctionType, ModuleType
from typing import Any

from nbflow.notebook.checkpoints.definitions import set_attributes


def reduce_tensor(tensor: Any) -> Any:
    torch = import_module("torch")
    is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout is torch.strided
    if not is_plain or not tensor.is_cpu or tensor.is_quantized or tensor.is_nested:
        return NotImplemented
    if tensor.is_conj() or tensor.is_neg():
        return NotImplemented
    place = tensor.storage_offset(), tuple(tensor.shape), tensor.stride()
    # A result's history is lost, so `backward` must fail, and not seem to reach the weights.
    gradient = (
        {"requires_grad": tensor.requires_grad, "grad": tensor.grad} if tensor.is_leaf else {}
    )
    made_from = type(tensor), tensor.dtype, tensor.untyped_storage(), place
    return _tensor, made_from, gradient | vars(tensor), None, None, set_attributes


@lru_cache(4096)
def is_storage(kind: type) -> bool:
    return (kind.__module__, kind.__name__) == ("torch.storage", "UntypedStorage")


def reduce_storage(storage: Any, arrays: Callable[[], list[Any]]) -> Any:
    """`arrays` are those that may have lent it their memory, as `torch.from_numpy` has them do."""
    from nbflow.notebook.checkpoints.arrays import address

    if storage.device.type != "cpu":
        return NotImplemented
    for array in () if storage.resizable() else arrays():
        start = storage.data_ptr() - address(array)
        if 0 <= start < start + storage.nbytes() <= array.nbytes:
            return _borrowed_storage, (array, start, storage.nbytes())
    # Not through NumPy, after which a storage can never be resized.
    memory: Any = (ctypes.c_ubyte * storage.nbytes()).from_address(storage.data_ptr())
    memory.owner = storage
    return _storage, (pickle.PickleBuffer(memory),)


def arrays_in(namespace: dict[str, Any]) -> list[Any]:
    """The NumPy arrays with memory of their own that the variables lead to."""
    from nbflow.notebook.checkpoints.arrays import lender_of, owner_of

    ndarray, seen = import_module("numpy").ndarray, {id(namespace)}
    found: dict[int, Any] = {}
    level = [value for name, value in namespace.items() if name not in ("Out", "_oh")]
    while fresh := {id(each): each for each in level if id(each) not in seen}:
        seen.update(fresh)
        owners = (owner_of(each) for each in fresh.values() if issubclass(type(each), ndarray))
        found |= {id(each): each for each in owners if lender_of(each) is None}
        level = gc.get_referents(*(each for each in fresh.values() if _is_data(type(each))))  # type: ignore[arg-type]
    return list(found.values())


@lru_cache(4096)
def _is_data(kind: type) -> bool:
    is_code = issubclass(kind, type | ModuleType | FunctionType | FrameType)
    return not is_code and not str(kind.__module__).startswith(("IPython", "ipykernel", "nbflow"))


def _borrowed_storage(array: Any, start: int, size: int) -> Any:
    from nbflow.notebook.checkpoints.arrays import bytes_of

    with warnings.catch_warnings(action="ignore"):  # About an array that is read-only.
        tensor = import_module("torch").from_numpy(bytes_of(array)[start : start + size])
    return tensor.untyped_storage()


def _storage(data: Any) -> Any:
    torch = import_module("torch")
    if not len(data):
        return torch.UntypedStorage()
    return torch.frombuffer(data, dtype=torch.uint8).clone().untyped_storage()


def _tensor(kind: Any, dtype: Any, storage: Any, place: tuple[Any, ...]) -> Any:
    torch = import_module("torch")
    tensor = torch.empty(0, dtype=dtype).set_(storage, *place)
    return tensor if kind is torch.Tensor else kind(tensor, requires_grad=False)
