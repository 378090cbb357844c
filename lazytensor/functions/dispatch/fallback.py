"""Runs in NumPy the functions that have no lazy form."""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from ...ops.origin import called, here
from ...runtime.settings import settings
from ...runtime.types import is_supported
from ...tensor.handle import enqueue_all
from ...tensor.operands import node_of
from ...tensor.tensor import Tensor
from ..arguments import bfloat16_type

__all__ = ["FallbackError", "FallbackWarning"]

# The functions that write into their first argument, with its name.
_WRITERS = {"at": "a", "fill_diagonal": "a", "place": "arr", "put": "a", "putmask": "a"}
_WRITERS |= {"copyto": "dst", "put_along_axis": "arr", "shuffle": "x"}


class FallbackWarning(UserWarning):
    """A function ran in NumPy, under `settings.fallback = "warn"`."""


class FallbackError(NotImplementedError):
    """A function would have run in NumPy, under `settings.fallback = "error"`."""


def call_numpy(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Evaluate the tensors among some arguments, call NumPy, and turn its arrays into tensors.

    A tensor that the function writes into is lent as a copy, which is then written back.
    """
    name = _name(function)
    given = _leaves((args, kwargs))
    tensors = [leaf for leaf in given if isinstance(leaf, Tensor)]
    outputs = [leaf for leaf in _leaves(_outputs(function, args, kwargs)) if leaf is not None]
    if tensors:
        _report(name)
        enqueue_all([tensor for tensor in tensors if tensor._cell.node.buffer is None], None)
    written = [each for each in outputs if isinstance(each, Tensor)]
    copies = {id(tensor): np.array(tensor) for tensor in written}

    def lend(leaf: Any) -> Any:
        if not isinstance(leaf, Tensor):
            return leaf
        if id(leaf) in copies:
            return copies[id(leaf)]
        return leaf.numpy()[()] if leaf._scalar else leaf.numpy()

    if kwargs.get("overwrite_input"):
        kwargs["overwrite_input"] = False
    lent_args, lent_kwargs = _mapped(lend, (args, kwargs))
    with np.errstate(all="ignore") if tensors else contextlib.nullcontext():
        answer = function(*lent_args, **lent_kwargs)
    originals = {id(copies.get(id(each), each)): each for each in outputs}
    pin = next((t._cell.node.pin for t in tensors if t._cell.node.pin), None)

    def receive(leaf: Any) -> Any:
        if id(leaf) in originals:
            return originals[id(leaf)]
        if not _is_numeric(leaf):
            return leaf
        node = node_of(leaf)
        node.pin = pin
        return Tensor._of(node, isinstance(leaf, np.generic))

    if not tensors and any(map(_is_numeric, _leaves(answer))):
        _report(name)
    with called(name):
        for tensor in written:
            tensor[...] = copies[id(tensor)]
        return _mapped(receive, answer)


def _name(function: Any) -> str:
    owner = getattr(function, "__self__", None)
    name = getattr(function, "__name__", type(function).__name__)
    return f"{owner.__name__}.{name}" if isinstance(owner, np.ufunc) else str(name)


def _report(name: str) -> None:
    policy = settings.fallback
    message = f"{name} has no lazy form, so it evaluates its arguments and runs in NumPy"
    if policy == "error":
        raise FallbackError(f"{message}: settings.fallback is 'error'")
    if policy == "warn":
        origin = here()
        warnings.warn_explicit(message, FallbackWarning, origin.filename, origin.lineno)


def _is_numeric(leaf: Any) -> bool:
    return (type(leaf) is np.ndarray or isinstance(leaf, np.generic)) and is_supported(leaf.dtype)


def _outputs(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
    """The arguments that a function writes into."""
    found = [kwargs.get("out")]
    if first := _WRITERS.get(getattr(function, "__name__", "")):
        found.append(args[0] if args else kwargs.get(first))
    elif isinstance(function, np.ufunc):
        found.append(args[function.nin :])
    elif len(args) > 2:
        with contextlib.suppress(TypeError, ValueError):
            found.append(inspect.signature(function).bind(*args, **kwargs).arguments.get("out"))
    return found


def _leaves(value: Any) -> list[Any]:
    """Everything within nested lists, tuples and dictionaries."""
    found: list[Any] = []
    _mapped(found.append, value)
    return found


def _mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """Nested lists, tuples and dictionaries, with a function applied to all else in them."""
    if type(value) is dict:
        return {key: _mapped(function, item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)([_mapped(function, item) for item in value])
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(_mapped(function, item) for item in value)
    return function(value)


class Forwarded:
    """One of NumPy's functions, or index tricks such as `r_`, called through `call_numpy`."""

    def __init__(self, function: Any) -> None:
        self._function = function
        functools.update_wrapper(self, function, updated=())

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return call_numpy(self._function, *args, **kwargs)

    def __getitem__(self, key: Any) -> Any:
        return call_numpy(self._function.__getitem__, key)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return forwarded(getattr(self._function, name))

    def __reduce__(self) -> tuple[Any, ...]:
        return Forwarded, (self._function,)

    def __repr__(self) -> str:
        return f"<forwarded to NumPy: {_name(self._function)}>"


def forwarded(found: Any) -> Any:
    """A NumPy function as one that takes and returns tensors. Anything else is left as it is."""
    function = callable(found) and not isinstance(found, type)
    return Forwarded(found) if function or found is np.r_ or found is np.c_ else found


def forwarder(module: str) -> Callable[[str], Any]:
    """A module's `__getattr__`, which finds other public names in this NumPy module."""
    own = module.replace("numpy", "lazytensor")

    def find(name: str) -> Any:
        if (module, name) == ("numpy", "bfloat16"):
            return bfloat16_type()
        source = importlib.import_module(module)
        if name.startswith("_") or name in ("test", "core") or not hasattr(source, name):
            raise AttributeError(f"module {own!r} has no attribute {name!r}")
        return forwarded(getattr(source, name))

    return find
