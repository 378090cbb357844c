"""`jit`: records a function's graph once, and replays it."""

from __future__ import annotations

import functools
import inspect
import threading
from collections.abc import Callable, Hashable, Iterable
from typing import Any, ParamSpec, TypeVar, overload

from ..functions.random.generator import Generator
from ..runtime.errors import TraceError
from ..tensor import tracing
from ..tensor.tensor import Tensor
from .recording import Recording, bindings
from .signature import filled, flatten

P = ParamSpec("P")
R = TypeVar("R")
Static = str | int | Iterable[str | int]

_MOST_RECORDINGS = 128


@overload
def jit(function: Callable[P, R], *, static: Static = ()) -> Callable[P, R]: ...
@overload
def jit(*, static: Static = ()) -> Callable[[Callable[P, R]], Callable[P, R]]: ...
def jit(function: Any = None, *, static: Static = ()) -> Any:
    """A faster version of a function on tensors, which starts its work as soon as it is called.

    The function runs once for each signature of shapes and dtypes, and later calls replay its
    graph, writes and random draws included. Arguments and results may nest in tuples, lists and
    dicts. Floats and NumPy scalars stay variable, unless `static` lists the argument by name or
    position; any other Python value is part of the signature. Captured Python values are frozen.
    """
    if function is None:
        return functools.partial(jit, static=static)
    if not callable(function):
        raise TypeError(f"jit: expected a function, not {type(function).__name__}")
    recordings = _Recordings(function, _static_arguments(function, static))

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        return recordings.call(args, kwargs)

    return call


def _static_arguments(function: Any, static: Static) -> set[str | int]:
    """The static arguments, each by name and, if it has one, by position."""
    listed = {static} if isinstance(static, str | int) else set(static)
    if not listed:
        return listed
    parameters = inspect.signature(function).parameters.values()
    kinds = {parameter.kind for parameter in parameters}
    spellings: list[set[str | int]] = [
        {p.name, k} if p.kind <= p.POSITIONAL_OR_KEYWORD else {p.name}
        for k, p in enumerate(parameters)
    ]
    for each in listed.difference(*spellings):
        variadic = (
            inspect.Parameter.VAR_KEYWORD
            if isinstance(each, str)
            else inspect.Parameter.VAR_POSITIONAL
        )
        if variadic not in kinds:
            raise ValueError(f"jit: static= lists {each!r}, and the function has no such argument")
    return listed.union(*(names for names in spellings if names & listed))


class _Recordings:
    def __init__(self, function: Callable[..., Any], static: set[str | int]) -> None:
        self._function = function
        self._static = static
        self._recordings: dict[Hashable, Recording] = {}
        self._bindings: list[tuple[Callable[[], Any], Any]] = []
        """The variables that held tensors or generators at the last trace, with those."""
        self._tracing = threading.RLock()

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if tracing.current.get() is not None:
            return self._function(*args, **kwargs)
        leaves: list[Any] = []
        key: list[Hashable] = [len(args), *kwargs]
        for position, value in enumerate(args):
            flatten(value, position in self._static, leaves, key)
        for name in kwargs:
            flatten(kwargs[name], name in self._static, leaves, key)
        for read, value in self._bindings:
            if read() is not value:
                self._recordings.clear()
        try:
            recording = self._recordings.get(signature := tuple(key))
        except TypeError as error:
            raise TypeError(
                "jit: an argument must be an array, a hashable value, or a tuple, list or dict of "
                f"those ({error})"
            ) from None
        if recording is not None and recording.is_pure:
            return recording.replay(leaves)
        if recording is None or recording.is_stale():
            with self._tracing:
                recording = self._record(args, kwargs, leaves)
                if len(self._recordings) >= _MOST_RECORDINGS:
                    del self._recordings[next(iter(self._recordings))]
                self._recordings[signature] = recording
        if recording.is_confused_by(leaves):
            return self._function(*args, **kwargs)
        return recording.replay(leaves)

    def _record(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], leaves: list[Any]
    ) -> Recording:
        def call(stand_ins: list[Any]) -> Any:
            given = iter(stand_ins)
            positional = [filled(value, k in self._static, given) for k, value in enumerate(args)]
            named = {k: filled(value, k in self._static, given) for k, value in kwargs.items()}
            return self._function(*positional, **named)

        found = ((read, read()) for read in bindings(self._function))
        self._bindings = [pair for pair in found if isinstance(pair[1], Tensor | Generator)]
        recording = Recording(call, leaves)
        if any(read() is not value for read, value in self._bindings):
            raise TraceError(
                "jit: the function rebinds a captured tensor, which a replay would not do: "
                "return the new value, or write into the tensor"
            )
        return Recording(call, leaves, recording.escaped) if recording.escaped else recording
