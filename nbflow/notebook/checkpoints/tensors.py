"""PyTorch's tensors, with their gradients, as views of the storage that they share."""

import ctypes
import pickle
from importlib import import_module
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


def reduce_storage(storage: Any) -> Any:
    if storage.device.type != "cpu":
        return NotImplemented
    # Not through NumPy, after which a storage can never be resized.
    memory: Any = (ctypes.c_ubyte * storage.nbytes()).from_address(storage.data_ptr())
    memory.owner = storage
    return _storage, (pickle.PickleBuffer(memory),)


def _storage(data: Any) -> Any:
    torch = import_module("torch")
    if not len(data):
        return torch.UntypedStorage()
    return torch.frombuffer(data, dtype=torch.uint8).clone().untyped_storage()


def _tensor(kind: Any, dtype: Any, storage: Any, place: tuple[Any, ...]) -> Any:
    torch = import_module("torch")
    tensor = torch.empty(0, dtype=dtype).set_(storage, *place)
    return tensor if kind is torch.Tensor else kind(tensor, requires_grad=False)
