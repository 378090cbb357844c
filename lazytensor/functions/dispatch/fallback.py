"""Runs a call in NumPy, on the memory of its tensors."""

from __future__ import annotations

import contextlib
import inspect
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from ...engine.history import note_sources, steps_for
from ...ops.following import followers
from ...ops.node import graph_lock
from ...ops.origin import called, here, refuse_deferral
from ...runtime.settings import settings
from ...runtime.types import Array
from ...tensor.handle import enqueue_all
from ...tensor.layout import following, is_reordered, memory_order
from ...tensor.operands import is_foreign, is_ours, node_of
from ...tensor.striding import strided
from ...tensor.tensor import Tensor
from ...tensor.trees import leaves, mapped
from ...tensor.views import view_offset

__all__ = ["FallbackError", "FallbackWarning"]

# These write into their first argument.
_WRITERS = {"at", "copyto", "fill_diagonal", "place", "put", "put_along_axis", "putmask", "shuffle"}
# These depend on where their arguments' memory lies, or hand it to the caller's code.
_BORROWERS = {"as_strided", "byte_bounds", "isfortran", "nditer", "nested_iters"}
_BORROWERS |= {"apply_along_axis", "apply_over_axes"}


class FallbackWarning(UserWarning):
    """A function ran in NumPy, under `settings.fallback = "warn"`."""


class FallbackError(NotImplementedError):
    """A function would have run in NumPy, under `settings.fallback = "error"`."""


def call_numpy(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Evaluate the tensors among some arguments and call NumPy.

    A view of a tensor comes back as a tensor view. A new array comes back as a tensor, unless an
    argument is foreign. What shares another's memory stays NumPy's.
    """
    refuse_deferral()
    given = leaves((args, kwargs))
    kinds = set(map(type, given))
    tensors = [leaf for leaf in given if type(leaf) is Tensor] if Tensor in kinds else []
    if tensors:
        for tensor in tensors if followers else ():
            tensor._leave(f"{name_of(function)} has no lazy form, and running it in NumPy")
        _report(function)
        if kwargs.get("overwrite_input"):
            kwargs["overwrite_input"] = False
    lent = {*map(id, tensors)} if name_of(function) in _BORROWERS else set()
    answer, arrays = _run(function, args, kwargs, tensors, lent)
    # Lending may copy, so it waits until the result is known to be a view.
    shown = (_shown(leaf, arrays) for leaf in leaves(answer) if tensors)
    if viewed := {id(t) for t, array in filter(None, shown) if not array.flags.writeable} - lent:
        answer, arrays = _run(function, args, kwargs, tensors, lent | viewed)
    foreign = is_foreign(given)
    theirs = [leaf for leaf in given if isinstance(leaf, np.ndarray)]
    pin = next((t._cell.node.pin for t in tensors if t._cell.node.pin), None)
    made = []

    def receive(leaf: Any) -> Any:
        if pair := _shown(leaf, arrays):
            return _view_of(*pair, leaf)
        if foreign or not _is_numeric(leaf) or _is_shared(leaf, theirs):
            return leaf
        made.append(node := node_of(leaf))
        node.pin = pin
        return following(Tensor._of(node, isinstance(leaf, np.generic)), leaf)

    with called(name_of(function)):
        received = mapped(answer, receive)
    if made and tensors:
        note_sources(made, [tensor._node for tensor in tensors])
    elif made:
        _report(function)
    return received if made or tensors else answer


def _run(
    function: Any, args: Any, kwargs: dict[str, Any], tensors: list[Tensor], lent: set[int]
) -> tuple[Any, list[tuple[Tensor, Array]]]:
    """NumPy's answer, and the array that stood for each tensor."""
    outputs = {id(t): t for t in leaves(_outputs(function, args, kwargs)) if type(t) is Tensor}
    lent = lent | {*outputs}
    if pending := [t for t in tensors if id(t) not in lent and t._cell.node.buffer is None]:
        enqueue_all(pending, None)

    def passed(argument: Any) -> Any:
        # A list without tensors is passed as it is, since NumPy may write into it.
        if not tensors or Tensor not in map(type, leaves(argument)):
            return argument
        return mapped(argument, lambda leaf: arrays[id(leaf)] if type(leaf) is Tensor else leaf)

    sources = steps_for([t._node for t in tensors if id(t) not in lent]) if outputs else []
    for tensor in outputs.values():
        tensor._lend()
        if (loan := tensor._cell.loan) is not None:
            loan.expect(sources)
    # A write by another thread would end the loans. Their evaluation is over by now.
    with graph_lock if outputs else contextlib.nullcontext():
        arrays = {id(t): _array_for(t, id(t) in lent) for t in tensors}
        # Under jit, and of storage that is too large to compute, a loan is read-only.
        copied = [t for t in outputs.values() if t.flags.writeable > arrays[id(t)].flags.writeable]
        arrays |= {id(t): np.array(arrays[id(t)]) for t in copied}
        answer = function(*map(passed, args), **{name: passed(x) for name, x in kwargs.items()})
        for tensor in copied:
            tensor[...] = arrays[id(tensor)]
    return answer, [(t, arrays[id(t)]) for t in tensors]


def _array_for(tensor: Tensor, lend: bool) -> Any:
    if tensor._scalar:
        return tensor.numpy()[()]
    if lend:
        return tensor._lend()
    if not is_reordered(tensor):
        return tensor.numpy()
    axes = memory_order([tensor], tensor.ndim)
    packed = np.asarray(tensor.numpy().transpose(axes), order="C").transpose(np.argsort(axes))
    # This is how `call_numpy` knows a view of it from a view of a loan.
    packed.flags.writeable = False
    return packed


def _outputs(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The arguments that a function writes into."""
    if getattr(function, "__name__", "") in _WRITERS:
        return args[0] if args else kwargs
    if isinstance(function, np.ufunc):
        return args[function.nin :], kwargs.get("out")
    if len(args) > 2:
        with contextlib.suppress(TypeError, ValueError):
            return inspect.signature(function).bind(*args, **kwargs).arguments.get("out")
    return kwargs.get("out")


def _is_numeric(leaf: Any) -> bool:
    return (type(leaf) is np.ndarray or isinstance(leaf, np.generic)) and is_ours(leaf.dtype)


def _is_shared(leaf: Any, arrays: list[Array]) -> bool:
    """Whether a result is on the memory of one of some arrays, or of what is not an array."""
    owner = leaf
    while isinstance(owner, np.ndarray):
        owner = owner.base
    on_buffer = owner is not leaf and owner is not None
    return on_buffer or any(leaf is each or np.may_share_memory(leaf, each) for each in arrays)


def _shown(leaf: Any, arrays: list[tuple[Tensor, Array]]) -> tuple[Tensor, Array] | None:
    """The tensor whose memory a result is on, with the array that stood for it."""
    if not isinstance(leaf, np.ndarray):
        return None
    same = (pair for pair in arrays if pair[1] is leaf)
    sharing = (pair for pair in arrays if np.may_share_memory(pair[1], leaf))
    return next(same, None) or (None if leaf.base is None else next(sharing, None))


def _view_of(tensor: Tensor, loan: Array, view: Array) -> Any:
    """The tensor view that is where NumPy's view of a loan is, if a tensor can show that."""
    if view is loan:
        return tensor
    storage, start = tensor._on(tensor._cell), view.ctypes.data - loan.ctypes.data
    if tensor._is_lent_packed:
        storage = tensor.copy()
    else:
        start += view_offset(tensor._cell.node, tensor._stages)
    width = view.itemsize
    if not _is_numeric(view) or any(n % width for n in (storage.nbytes, start, *view.strides)):
        return view
    if view.dtype != storage.dtype:
        storage = storage.reshape(-1).view(view.dtype)
    steps = [stride // width for stride in view.strides]
    return strided(storage, start // width, view.shape, steps, view.flags.writeable)


def name_of(function: Any) -> str:
    """What messages call one of NumPy's functions."""
    owner = getattr(function, "__self__", None)
    name = str(getattr(function, "__name__", type(function).__name__))
    if name == "__getitem__":
        return next((f"{each}[...]" for each, known in vars(np).items() if known is owner), name)
    return f"{owner.__name__}.{name}" if isinstance(owner, np.ufunc) else name.lstrip("_")


def _report(function: Any) -> None:
    policy = settings.fallback
    if policy == "allow" or str(getattr(function, "__module__", "")).startswith("numpy.testing"):
        return
    name, origin = name_of(function), here()
    message = f"{name} has no lazy form, so it evaluates its arguments and runs in NumPy"
    if policy == "error":
        raise FallbackError(f"{message}: settings.fallback is 'error'")
    warnings.warn_explicit(message, FallbackWarning, origin.filename, origin.lineno)
