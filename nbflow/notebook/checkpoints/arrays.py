"""NumPy arrays, pickled as views of the memory that they share."""

import pickle
import sys
from array import ArrayType
from typing import Any

import numpy
from numpy.lib.stride_tricks import as_strided

from nbflow.notebook.checkpoints.instances import set_state
from nbflow.notebook.checkpoints.objects import is_a
from nbflow.store.packs import LARGE

_BUFFERS = (bytearray, ArrayType)
_PLAIN = (numpy.ndarray, numpy.recarray, numpy.matrix)


def reduce_array(array: Any) -> Any:
    root = owner_of(array)
    if isinstance(array, numpy.ma.MaskedArray) and array is not numpy.ma.masked:
        data = array.data.copy("K") if root is array else array.data  # Else it leads back here.
        return _masked, (data, array.mask, array.fill_value, array.hardmask)
    if isinstance(array, numpy.memmap) and root is array and array.filename and array.mode != "c":
        order = "C" if array.flags.c_contiguous else "F"
        mode = "r" if array.mode == "r" else "r+"
        return numpy.memmap, (array.filename, array.dtype, mode, array.offset, array.shape, order)
    kind = numpy.ndarray if type(array) is numpy.memmap else type(array)
    if kind not in _PLAIN:
        return _reduce_subclass(array, root)
    return _reduce_memory(array, root, kind)


def reduce_record(record: Any) -> Any:
    base = record.base
    if not isinstance(base, numpy.ndarray) or not record.dtype.names or record.dtype.hasobject:
        return NotImplemented
    root = owner_of(base)
    if not _in_memory_order(root).flags.c_contiguous:
        return NotImplemented
    offset = address(numpy.frombuffer(record, "u1")) - address(root)
    return _record, (root, offset, record.dtype)


def _reduce_subclass(array: Any, root: Any) -> Any:
    """NumPy's own way would drop its attributes."""
    methods = ("__reduce__", "__reduce_ex__", "__setstate__")
    if any(getattr(type(array), each) is not getattr(numpy.ndarray, each) for each in methods):
        return NotImplemented
    memory = _reduce_memory(array, root, numpy.ndarray)
    if memory is NotImplemented or len(memory) > 2:
        memory = numpy.asarray, (numpy.array(array),)
    return _as_kind, (type(array), *memory), object.__getstate__(array), None, None, set_state


def _reduce_memory(array: Any, root: Any, kind: type) -> Any:
    is_objects = array.dtype == object
    if (array.dtype.hasobject and not is_objects) or not array.nbytes:
        return NotImplemented
    layout = array.shape, array.strides, array.flags.writeable
    if (lender := lender_of(root)) is not None:
        offset = address(array) - address(bytes_of(lender))
        return _view, (lender, offset, array.dtype, kind, *layout)
    if not _in_memory_order(root).flags.c_contiguous:
        return NotImplemented
    if root is not array:
        if is_objects and root.dtype != object:
            return NotImplemented
        return _view, (root, address(array) - address(root), array.dtype, kind, *layout)
    if kind is not numpy.ndarray:
        return NotImplemented
    if is_objects:
        order = "C" if array.flags.c_contiguous else "F"
        return numpy.empty, (array.shape, object, order), array.ravel().tolist(), None, None, _fill
    return _owner, (pickle.PickleBuffer(bytes_of(array)), array.dtype, *layout)


def owner_of(array: Any) -> Any:
    """The array whose memory this one shows."""
    base = array.base
    while hasattr(base, "__array_interface__"):
        if isinstance(base, numpy.ndarray):
            array = base
        base = getattr(base, "base", None)
    return array


def lender_of(root: Any) -> Any:
    """A tensor's storage or a buffer, if that is where the array's memory is."""
    base: Any = root.base
    if is_a(base, "torch", "Tensor"):
        return base.untyped_storage()
    return base.obj if type(base) is memoryview and type(base.obj) in _BUFFERS else None


def bytes_of(memory: Any) -> Any:
    """A flat view of an array that owns its memory, or of what `lender_of` gave."""
    if isinstance(memory, numpy.ndarray):
        return _flat(memory).view("u1")
    if isinstance(memory, _BUFFERS):
        return numpy.frombuffer(memory, "u1")
    torch = sys.modules["torch"]
    return torch.empty(0, dtype=torch.uint8).set_(memory).numpy()


def address(array: Any) -> int:
    return int(array.__array_interface__["data"][0])


def _in_memory_order(array: Any) -> Any:
    axes = sorted(range(array.ndim), key=lambda axis: -array.strides[axis])
    return numpy.asarray(array).transpose(axes)


def _flat(array: Any) -> Any:
    return _in_memory_order(array).reshape(-1)


def _owner(buffer: Any, dtype: Any, shape: Any, strides: Any, writeable: bool) -> Any:
    array = numpy.ndarray(shape, dtype, buffer, strides=strides)
    if array.nbytes < LARGE:
        array = array.copy(order="K")
    array.flags.writeable = writeable
    return array


def _view(
    root: Any, offset: int, dtype: Any, kind: Any, shape: Any, strides: Any, writeable: bool
) -> Any:
    if dtype.hasobject:
        flat = _flat(root)
        view = as_strided(flat[offset // flat.itemsize :], shape, strides)
    else:
        view = numpy.ndarray(shape, dtype, bytes_of(root), offset, strides)
    if not writeable:
        view.flags.writeable = False
    return view if kind is numpy.ndarray else view.view(kind)


def _as_kind(kind: type, make: Any, arguments: tuple[Any, ...]) -> Any:
    return make(*arguments).view(kind)


def _record(root: Any, offset: int, dtype: Any) -> Any:
    return numpy.ndarray((), dtype, bytes_of(root), offset)[()]


def _fill(array: Any, items: list[Any]) -> None:
    array[...] = numpy.fromiter(items, object, len(items)).reshape(array.shape)


def _masked(data: Any, mask: Any, fill_value: Any, is_hard: bool) -> Any:
    return numpy.ma.MaskedArray(data, mask, fill_value=fill_value, hard_mask=is_hard)
