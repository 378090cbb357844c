"""NumPy's other names and submodules, as ours."""

from __future__ import annotations

import functools
import importlib.util
import inspect
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import numpy as np

from ...tensor.callers import needs_ndarrays
from .fallback import call_numpy, name_of

LAZY_FORMS: dict[Any, Any] = {}
"""Our public function for each of NumPy's that has a lazy form."""

# The functions of these need a tensor's own memory, or a true ndarray. Other submodules are
# NumPy's own, since they take tensors as they take any array.
_MIRRORED = ("numpy.lib", "numpy.testing")
# These take only a true ndarray for writing, or are used through their brackets.
_ALSO_FORWARDED = (np.nditer, np.r_, np.c_)
# These look at their caller's variables.
_NEVER_FORWARDED = ("bmat", "measure", "rundocs", "runstring")


def ufunc_class(ours: object) -> type:
    """What `isinstance` sees of our ufunc. A compiled library needs NumPy's to give ndarrays."""
    return type(ours) if needs_ndarrays(sys._getframe(1).f_back) else np.ufunc


class Forwarded:
    """One of NumPy's functions, or index tricks such as `r_`, called through `call_numpy`."""

    def __init__(self, function: Any) -> None:
        self._function = function
        functools.update_wrapper(self, function, updated=())

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return ufunc_class(self) if isinstance(self._function, np.ufunc) else Forwarded

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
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
        return f"<forwarded to NumPy: {name_of(self._function)}>"


def as_ufunc(public: Callable[..., Any], ufunc: np.ufunc) -> Any:
    """A lazy form that is no row of the table, with the class and members of NumPy's ufunc."""
    members = {
        "__call__": staticmethod(public),
        "__reduce__": lambda self: (forwarded, (ufunc,)),
        "__repr__": lambda self: f"<lazy ufunc {ufunc.__name__!r}>",
    }
    return functools.update_wrapper(type("Ufunc", (Forwarded,), members)(ufunc), public, updated=())


def forwarded(found: Any) -> Any:
    """One of NumPy's functions or modules as ours. Anything else is left as it is."""
    if isinstance(found, ModuleType):
        return _mirror(found) if found.__name__.startswith(_MIRRORED) else found
    if inspect.isroutine(found) or isinstance(found, np.ufunc):
        plain = found.__name__ in _NEVER_FORWARDED
        return found if plain else LAZY_FORMS.get(found) or Forwarded(found)
    return Forwarded(found) if any(found is each for each in _ALSO_FORWARDED) else found


def forwarder(module: str) -> Callable[[str], Any]:
    """A module's `__getattr__`, which finds other public names in this NumPy module."""

    @functools.cache
    def find(name: str) -> Any:
        source = importlib.import_module(module)
        if name.startswith("_") or not hasattr(source, name):
            raise AttributeError(f"module {_our_name(module)!r} has no attribute {name!r}")
        return forwarded(getattr(source, name))

    return find


def numpy_module(ours: str) -> ModuleType:
    """NumPy's module that one of ours stands for."""
    _, dot, rest = ours.partition(".")
    return importlib.import_module(f"numpy{dot}{rest}")


def _our_name(module: str) -> str:
    return "lazytensor" + module.removeprefix("numpy")


@functools.cache
def _mirror(source: ModuleType) -> ModuleType:
    mirror = ModuleType(_our_name(source.__name__), source.__doc__)
    vars(mirror).update(__getattr__=forwarder(source.__name__), __dir__=source.__dir__, __path__=[])
    vars(mirror)["__all__"] = getattr(source, "__all__", [n for n in dir(source) if n[0] != "_"])
    return mirror


class Submodules:
    """Imports `lazytensor.ma` and the like, which are NumPy's submodules, on first use."""

    def __init__(self, own: set[str]) -> None:
        self._names = {*np.__all__, "matlib", "version"} - own

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        package, _, rest = name.partition(".")
        if package != "lazytensor" or rest.partition(".")[0] not in self._names:
            return None
        return importlib.util.find_spec(f"numpy.{rest}") and ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = forwarded(numpy_module(module.__name__))
