"""`jit`: records a function's graph once, and replays it."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any, ParamSpec, TypeVar, overload

from .repertoire import Repertoire

P = ParamSpec("P")
R = TypeVar("R")
Static = str | int | Iterable[str | int]


@overload
def jit(function: Callable[P, R], *, static: Static = ()) -> Callable[P, R]: ...
@overload
def jit(*, static: Static = ()) -> Callable[[Callable[P, R]], Callable[P, R]]: ...
def jit(function: Any = None, *, static: Static = ()) -> Any:
    """A faster version of a function on tensors, which starts its work as soon as it is called.

    The function runs once for each signature of shapes and dtypes, and later calls replay its
    graph, writes and random draws included. Arguments and results may nest in tuples, lists and
    dicts. Floats and NumPy scalars stay variable, unless `static` lists the argument by name or
    position; any other Python value is part of the signature. Whatever else the function reads
    is checked at each call, and a function that updates Python's objects runs as it is.
    """
    if function is None:
        return functools.partial(jit, static=static)
    if not callable(function):
        raise TypeError(f"jit: expected a function, not {type(function).__name__}")
    repertoire = Repertoire(function, _static_arguments(function, static))

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        return repertoire.answer(args, kwargs)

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
