"""Walks from a function to the outside objects that its code can reach, and guards them."""

from __future__ import annotations

import _random
import functools
import gc
import operator
import pickle
import sys
import types
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ..functions.random.sources import Source
from ..runtime.settings import settings
from ..tensor.cell import Cell
from ..tensor.handle import Handle
from .bytecode import REFLECTIVE, names_in
from .guards import ABSENT, Guards
from .purity import are_constants, is_generator, is_inert, is_pure, is_python_class, package_of

_MOST_PLACES = 100_000
_ARRAY_SHARE = 8
# With one of these, code can use a generator and leave it in the state that it found.
_RESEEDING = {"seed", "state", "get_state", "set_state"}
_CONTAINERS = dict, list, deque, set, frozenset, tuple
_BASES = {object, OrderedDict, defaultdict, types.SimpleNamespace, np.ndarray, *_CONTAINERS}
# Its state shows only through its methods, and a trace notices when those are called.
_BASES.add(_random.Random)
# What these do depends only on the objects that they refer to.
_WRAPPERS: set[type] = {types.MethodType, types.MappingProxyType, property, slice, staticmethod}
_WRAPPERS |= {
    classmethod,
    operator.itemgetter,
    type({}.keys()),
    type({}.values()),
    type({}.items()),
}
_BOUND = types.BuiltinFunctionType, types.MethodWrapperType
_MEMO = type(functools.cache(len))


class _Space(NamedTuple):
    """The attributes of an instance, a class or a module."""

    owner: Any
    entries: Any
    whole: bool


class Reach:
    """Bytecode says which names a function uses, but not on what: each is tried on every object."""

    def __init__(self) -> None:
        self.guards = Guards()
        self.is_opaque = False
        """Whether something has been met whose state can't be guarded."""
        self.objects: dict[int, Any] = {}
        self.codes: set[types.CodeType] = set()
        """The code of the functions that have been reached, or that running code defines."""
        self.cells: Counter[Cell] = Counter()
        """In how many ways each tensor's storage has been reached."""
        self._names: set[str] = set()
        self._spaces: list[_Space] = []
        self._generators: list[tuple[Any, bytes]] = []
        self._tallies: list[tuple[tuple[int, str], Any]] = []
        self._waiting: list[Any] = []

    def has_changed(self) -> bool:
        """Whether anything has changed since it was reached."""
        if self._generators and self._names & _RESEEDING:
            return True
        for place, value in self._tallies:
            if place in self.guards.places or (type(value) is not int and self._is_used(value)):
                return True
        drawn = any(pickle.dumps(each) != state for each, state in self._generators)
        return drawn or not self.guards.hold()

    def _is_used(self, tally: Any) -> bool:
        """Whether a container is reached in another way too, or has been given arrays to keep."""
        return id(tally) in self.objects or not are_constants(tally)

    def owners(self) -> list[Any]:
        """The objects, variables and dicts of attributes in which a function can store things."""
        found = [*self.objects.values(), *(place.owner for place in self.guards.places.values())]
        found += [value for _, value in self._tallies]
        return list({id(each): each for each in found}.values())

    def add(self, values: Iterable[Any]) -> None:
        self._waiting += values
        while self._waiting and not self.is_opaque:
            value = self._waiting.pop()
            if issubclass(type(value), Handle):
                self.cells[value._cell] += 1
            if id(value) not in self.objects and value is not ABSENT:
                self.objects[id(value)] = value
                self._visit(value, type(value))

    def enter(self, code: types.CodeType, variables: dict[str, Any]) -> None:
        """Take in some code that is about to run, with its globals."""
        # Its closure belongs to a function that came from somewhere unknown.
        self.is_opaque |= bool(code.co_freevars) and code not in self.codes
        self.codes.update(each for each in code.co_consts if type(each) is types.CodeType)
        names = names_in(code)
        for name in names.variables:
            self._variable(
                variables, name, name in names.tallies, dict.get, variables, name, ABSENT
            )
        for name in names.modules:
            spellings = name, name.partition(".")[0], f"{variables.get('__package__')}.{name}"
            self._waiting += [sys.modules.get(each.rstrip(".")) for each in spellings]
        if "globals" in names.attributes:
            self._space(variables, variables)
        self._names |= (new := names.attributes - self._names)
        for space in self._spaces if new else ():
            self._look(space, new)
        self.add(())

    def _variable(self, owner: Any, name: str, is_tally: bool, read: Any, *arguments: Any) -> None:
        """A count of traces is left unguarded, so that it counts traces."""
        value = read(*arguments) if is_tally else None
        if type(value) is int or (isinstance(value, list | dict) and are_constants(value)):
            self._tallies.append(((id(owner), name), value))
        else:
            self._waiting.append(self.guards.place(owner, name, read, *arguments))

    def _visit(self, value: Any, kind: type) -> None:
        if issubclass(kind, Handle):
            for name in ("_cell", "_stages"):
                self.guards.place(value, name, getattr, value, name)
        elif kind is types.FunctionType:
            self._function(value)
        elif kind in _BOUND:
            if not isinstance(value.__self__, types.ModuleType):
                self._waiting.append(value.__self__)
        elif issubclass(kind, Source) and package_of(kind) == "lazytensor":
            # It tells the trace of its draws, whose stream depends on this alone.
            self._attributes(value, "_unseeded")
        elif is_generator(kind):
            self._generators.append((value, pickle.dumps(value)))
        elif is_inert(value):
            pass
        elif kind in _WRAPPERS:
            self._waiting += gc.get_referents(value)
        elif kind is functools.partial:
            self.is_opaque |= type(value.func) in _BOUND and not is_pure(value.func)
            self._waiting += value.func, value.args, value.keywords
        elif kind is _MEMO:
            # Its cache has what it returns, which its callers may have changed since.
            self._waiting += [each for each in gc.get_referents(value) if type(each) is not object]
        elif issubclass(kind, type):
            self._space(value, vars(value))
            self._waiting += value.__bases__
        elif issubclass(kind, types.ModuleType):
            self._space(value, vars(value))
        elif all(base in _BASES or is_python_class(base) for base in kind.__mro__):
            self._instance(value, kind)
        else:
            self.is_opaque = True

    def _function(self, function: Any) -> None:
        if package_of(function.__globals__) in ("lazytensor", "numpy"):
            # A transform's result has the user's functions: those of `custom_vjp` may change.
            self._waiting.append(getattr(function, "__wrapped__", None))
            if "defvjp" in vars(function):
                self._attributes(function, "rules")
            return
        self.codes.add(function.__code__)
        code = function.__code__
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            self._variable(cell, "cell_contents", name in names_in(code).tallies, _contents, cell)
        given = [name for name in ("__defaults__", "__kwdefaults__") if getattr(function, name)]
        self._attributes(function, *given)
        self._space(function, vars(function))

    def _instance(self, value: Any, kind: type) -> None:
        if issubclass(kind, np.ndarray):
            large = value.nbytes > settings.memory_limit // _ARRAY_SHARE
            self.is_opaque |= large or value.dtype.hasobject
            if not self.is_opaque:
                self.guards.array(value)
        elif issubclass(kind, _CONTAINERS):
            self._container(value)
        if kind in _BASES and kind is not types.SimpleNamespace:
            return
        self._waiting.append(self.guards.place(value, "__class__", type, value))
        # Our methods and NumPy's are not watched as they run, so they may read anything.
        whole = package_of(kind) in ("lazytensor", "numpy")
        if kind.__dictoffset__:
            self._space(value, self.guards.place(value, "__dict__", vars, value), whole)
        slots = {
            name: slot
            for base in filter(is_python_class, kind.__mro__)
            for name, slot in vars(base).items()
            if type(slot) is types.MemberDescriptorType
        }
        if slots:
            self._space(value, slots, whole)

    def _container(self, value: Any) -> None:
        if self.guards.cost + len(value) > _MOST_PLACES:
            self.is_opaque = True
        elif isinstance(value, list | deque):
            self.guards.measure(len, value)
            read, place = operator.getitem, self.guards.place
            self._waiting += [place(value, k, read, value, k) for k in range(len(value))]
        else:
            self._waiting += (keys := tuple(value))
            if isinstance(value, dict | set):
                self.guards.measure(tuple, value)
            for key in keys if isinstance(value, dict) else ():
                self._item(value, key)

    def _space(self, owner: Any, entries: Any, whole: bool = False) -> None:
        self.guards.measure(len, entries)
        self._spaces.append(space := _Space(owner, entries, whole))
        self._look(space, self._names)
        if isinstance(owner, type):
            # Operators, calls and constructors run methods without naming them.
            methods = [k for k in entries if k[:2] == "__" and callable(entries[k])]
            self._look(space, set(methods))

    def _look(self, space: _Space, names: set[str]) -> None:
        owner, entries, whole = space
        found = entries.keys() & names
        if (whole or self._names & REFLECTIVE) and not _is_library(owner):
            found |= {name for name in entries if not str(name).startswith("__")}
        for name in found:
            if type(entries[name]) is types.MemberDescriptorType and not isinstance(owner, type):
                self._attributes(owner, name)
            elif type(entries) is dict:
                self._item(entries, name)
            else:
                self._waiting.append(self.guards.place(owner, name, entries.get, name, ABSENT))

    def _item(self, mapping: dict[Any, Any], key: Any) -> None:
        self._waiting.append(self.guards.place(mapping, key, dict.get, mapping, key, ABSENT))

    def _attributes(self, owner: Any, *names: str) -> None:
        self._waiting += [self.guards.place(owner, n, getattr, owner, n, ABSENT) for n in names]


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return ABSENT


def _is_library(owner: Any) -> bool:
    """Whether this is a module whose functions are judged as they are called."""
    known = "numpy", *sys.stdlib_module_names
    return isinstance(owner, types.ModuleType) and package_of(vars(owner)) in known
