"""DLPack and the CUDA array interface, both ways, through NumPy's and CuPy's implementations."""

from __future__ import annotations

import weakref
from typing import Any

import numpy as np

from ..engine.evaluation import choose_target
from ..functions.arguments import bfloat16_type
from ..functions.arrays.creation import asarray
from ..ops.graph import pending
from ..ops.movement import AxisView
from ..ops.node import Op, graph_lock
from ..runtime import selector
from ..runtime.platform import Platform
from ..runtime.types import DType
from ..tensor.devices import Device, pin_of, pinned
from ..tensor.intake import borrow, snapshot
from ..tensor.tensor import Tensor
from ..tensor.views import Mapping
from . import capsules
from .capsules import BFLOAT, CPU, CUDA, CUDA_HOST, CUDA_MANAGED, UNSIGNED
from .lending import exported, home, obstacle
from .strided import Strided

# A consumer of the CUDA array interface holds the tensor alone, which a write moves to new memory.
_interfaced: dict[int, dict[int, Any]] = {}


def dlpack_device(tensor: Tensor) -> tuple[int, int]:
    """Where a tensor is exported from. It is evaluated, as that decides where it is."""
    platform = home(tensor)
    return (CPU, 0) if platform.ordinal is None else (CUDA, platform.ordinal)


def to_dlpack(
    tensor: Tensor,
    *,
    stream: Any,
    max_version: tuple[int, int] | None,
    dl_device: tuple[int, int] | None,
    copy: bool | None,
) -> Any:
    """A writable capsule, on the tensor's own memory wherever the consumer can use that."""
    source = home(tensor)
    target = source if dl_device is None else _platform_of(dl_device)
    if target.memory == "host" and stream not in (None, -1):
        raise ValueError(f"__dlpack__: host memory has no streams, but stream is {stream!r}")
    reason = obstacle(tensor) if target is source else f"it is on {source}, not {target}"
    if reason and copy is False:
        raise BufferError(f"__dlpack__: copy=False, but the tensor needs a copy: {reason}")
    strided = None if copy or reason else Strided.of_view(tensor)
    # JAX, which names no version, refuses an array with gaps.
    if strided and max_version is None and copy is None and strided.dense_order() is None:
        strided = None
    array = _exported(tensor, target, strided)
    options = {} if target.memory == "host" else {"stream": stream}
    capsule = target.inside(lambda: array.__dlpack__(max_version=max_version, **options))
    if tensor.dtype.kind == "V":
        capsules.retype(capsule, UNSIGNED, BFLOAT)
    if strided is None:
        capsules.mark_copied(capsule)
    return capsule


def cuda_array_interface(tensor: Tensor) -> dict[str, Any]:
    """The interface of a tensor on a CUDA device. Libraries probe for it, so others have none."""
    if tensor.dtype.kind == "V":
        raise AttributeError("__cuda_array_interface__ can't describe bfloat16: use DLPack")
    if not _involves_cuda(tensor._cell.node) or (platform := home(tensor)).name != "cuda":
        raise AttributeError("only a tensor on a CUDA device has __cuda_array_interface__")
    array = _exported(tensor, platform, None if obstacle(tensor) else Strided.of_view(tensor))
    if id(tensor) not in _interfaced:
        weakref.finalize(tensor, _interfaced.pop, id(tensor))
    _interfaced.setdefault(id(tensor), {})[array.data.ptr] = array
    # PyTorch would not wait for a stream that the interface named.
    platform.synchronize()
    return {key: value for key, value in array.__cuda_array_interface__.items() if key != "stream"}


def from_dlpack(x: Any, /, *, device: Device, copy: bool | None) -> Tensor:
    """A tensor on another library's memory."""
    if isinstance(x, Tensor):
        return asarray(x, device=device, copy=copy)
    if not hasattr(x, "__dlpack__"):
        raise AttributeError(f"from_dlpack: a {type(x).__name__} has no __dlpack__: use asarray")
    pin = None if device is None else pin_of(device)
    if pin and copy is False and selector.named(pin).memory != _memory_of(x):
        raise ValueError(f"from_dlpack: copy=False, but the array is not on {device}")
    node = _imported(x, borrowed=not copy)
    transposed = type(node) is AxisView and node.size == node.inputs[0].size
    storage = node.inputs[0] if transposed else node
    if storage.buffer is not None and pin and selector.named(pin).memory == _memory_of(x):
        storage.pin = pin
    tensor = Tensor._of(pinned(storage, device))
    return tensor._view(Mapping(AxisView, node.axes)) if transposed else tensor  # type: ignore[attr-defined]


def device_source(source: Any, copy: bool | None) -> Op | None:
    """A node for a GPU library's array, on its device: a snapshot, unless `copy` is false."""
    if type(source).__module__.startswith("pyopencl"):
        from pyopencl.array import Array

        from . import opencl

        return opencl.node_on(source, copy is False) if isinstance(source, Array) else None
    if hasattr(source, "__dlpack__"):
        return _imported(source, copy is False)
    if not hasattr(source, "__cuda_array_interface__"):
        return None
    selector.named("cuda")
    from . import cuda

    return cuda.node_on(cuda.from_interface(source), None, copy is False)


def _platform_of(dl_device: tuple[int, int]) -> Platform:
    kind, ordinal = map(int, dl_device)
    found = selector.usable(f"cuda:{ordinal}") if kind == CUDA else None
    if found is None and (kind, ordinal) != (CPU, 0):
        raise BufferError(f"__dlpack__: can't export to the DLPack device {(kind, ordinal)}")
    return found or selector.named("host")


def _memory_of(producer: Any) -> str:
    kind, ordinal = map(int, producer.__dlpack_device__())
    if kind not in (CPU, CUDA_HOST, CUDA, CUDA_MANAGED):
        raise BufferError(
            f"from_dlpack: the DLPack device type {kind} is neither the host nor CUDA: "
            "move the array to the CPU first"
        )
    return "host" if kind in (CPU, CUDA_HOST) else selector.named(f"cuda:{ordinal}").memory


def _involves_cuda(node: Op) -> bool:
    """Whether a node is on a CUDA device or is headed there, without evaluating it."""
    if node.pin or (node.buffer is None and selector.requested()):
        return getattr(choose_target([node], None), "name", None) == "cuda"
    with graph_lock:
        return any(each.buffer and each.buffer.platform.name == "cuda" for each in pending([node]))


def _exported(tensor: Tensor, platform: Platform, strided: Strided | None) -> Any:
    """A NumPy or CuPy array: this part of the tensor's storage, or else a copy of its values."""
    data = exported(tensor, platform, strided is not None)
    strided = strided or Strided.whole(tensor.shape)
    if platform.memory != "host":
        from . import cuda

        return cuda.view(data, strided)
    bits = data.view(np.uint16) if data.dtype.kind == "V" else data
    strides = [stride * bits.itemsize for stride in strided.strides]
    return np.ndarray(strided.shape, bits.dtype, bits, strided.start * bits.itemsize, strides)


def _imported(producer: Any, borrowed: bool) -> Op:
    if _memory_of(producer) == "host":
        if type(producer) is np.ndarray:
            array = producer.view()
        else:
            ready, dtype = _requested(producer, None)
            array = np.from_dlpack(ready) if dtype is None else np.from_dlpack(ready).view(dtype)
        return borrow(array) if borrowed else snapshot(array)
    import cupy

    from . import cuda

    ready, dtype = _requested(producer, cuda.LEGACY_STREAM)
    return cuda.node_on(cupy.from_dlpack(ready), dtype, borrowed)


def _requested(producer: Any, stream: int | None) -> tuple[capsules.Ready, DType | None]:
    """A producer's capsule. One of bfloat16 comes as uint16, along with the true dtype.

    This runs in the caller's own context, where the producer knows which stream it is using.
    """
    try:
        capsule = producer.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:
        capsule = producer.__dlpack__(stream=stream)
    dtype = np.dtype(bfloat16_type()) if capsules.retype(capsule, BFLOAT, UNSIGNED) else None
    return capsules.Ready(capsule, producer.__dlpack_device__()), dtype
