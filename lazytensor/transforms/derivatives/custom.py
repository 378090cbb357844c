"""The ways in which a program steers its own derivative."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, Protocol, TypeVar, cast

import numpy as np

from ...ops.following import followers
from ...ops.node import Op, next_serial
from ...ops.pointwise import cast as converted
from ...tensor.layout import following
from ...tensor.operands import node_of
from ...tensor.promotion import NUMBERS, WeakFloat
from ...tensor.tensor import Tensor, result
from .. import nests
from ..building import is_inexact, packed, unpacked, zeros
from ..marks import Custom, Stop
from .tape import Tape

P = ParamSpec("P")
R = TypeVar("R")


def stop_gradient(x: R) -> R:
    """The same values, as constants to every derivative. They may nest."""
    return cast(R, nests.mapped(functools.partial(_marked, Stop), x))


def _marked(mark: Callable[[Op], Op], leaf: Any) -> Any:
    if not isinstance(leaf, Tensor):
        return leaf
    node = mark(leaf._node)
    if type(leaf._node) is WeakFloat:
        node = WeakFloat(node, node.dtype)
    return following(Tensor._of(node, leaf._scalar), leaf)


def _tapes() -> list[Tape]:
    """The derivatives being taken, innermost first."""
    return cast(list[Tape], followers[::-1])


def checkpoint(
    fun: Callable[P, R], *, prevent_cse: bool = True, static_argnums: int | Sequence[int] = ()
) -> Callable[P, R]:
    """The same function. Its derivative computes what is inside it again, rather than store that.

    The options are JAX's, and change nothing: any argument may be static here.
    """
    if not callable(fun):
        raise TypeError(f"checkpoint: expected a function, not {type(fun).__name__}")

    @functools.wraps(fun)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        start = next_serial()
        returned = fun(*args, **kwargs)
        for tape in _tapes():
            tape.redo_since(start)
        return returned

    return call


class Customised(Protocol):
    """A function whose derivative is given by `defvjp`."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

    def defvjp(self, fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None: ...


def custom_vjp(fun: Callable[..., Any], nondiff_argnums: Sequence[int] = ()) -> Customised:
    """The same function, with the derivative that you give to its `defvjp(fwd, bwd)`.

    `fwd(*args)` returns the result and any residuals. `bwd(*nondiff, residuals, cotangent)` returns
    a tuple with the cotangent of each other argument, or `None` for zeros. Both may leave the
    graph, to call NumPy or SciPy.
    """
    if not callable(fun):
        raise TypeError(f"custom_vjp: expected a function, not {type(fun).__name__}")

    @functools.wraps(fun)
    def call(*args: Any, **kwargs: Any) -> Any:
        if followers:
            bound = inspect.signature(fun).bind(*args, **kwargs)
            bound.apply_defaults()
            tensors = [x for x in nests.leaves((bound.args, bound.kwargs)) if isinstance(x, Tensor)]
            for tape in _tapes():
                if any(tape.carries(tensor._node) for tensor in tensors):
                    if "rules" not in vars(call) or bound.kwargs:
                        raise TypeError(
                            f"custom_vjp: {getattr(fun, '__name__', fun)} needs rules from "
                            "defvjp(fwd, bwd), and arguments that can be given by position"
                        )
                    return _customised(tape, bound.args, nondiff_argnums, *vars(call)["rules"])
        return fun(*args, **kwargs)

    def defvjp(fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None:
        vars(call)["rules"] = fwd, bwd

    vars(call)["defvjp"] = defvjp
    return cast(Customised, call)


def _is_varied(leaf: Any) -> bool:
    return isinstance(leaf, Tensor) and is_inexact(leaf._node)


def _customised(
    tape: Tape, args: tuple[Any, ...], nondiff: Sequence[int], fwd: Any, bwd: Any
) -> Any:
    """Run `fwd` where the tape can't follow it, and join its results to the arguments by `bwd`."""
    fixed = [args[k] for k in sorted(nondiff)]
    if any(_is_varied(leaf) and tape.carries(leaf._node) for leaf in nests.leaves(fixed)):
        raise TypeError("custom_vjp: an argument in nondiff_argnums carries a gradient")
    varied = tuple(each for k, each in enumerate(args) if k not in nondiff)
    arguments = [leaf._node for leaf in nests.leaves(varied) if _is_varied(leaf)]
    places = [k for k, leaf in enumerate(nests.leaves(varied)) if _is_varied(leaf)]
    hide = functools.partial(_marked, functools.partial(Stop, tape=tape.serial))
    pair = fwd(*[each if k in nondiff else nests.mapped(hide, each) for k, each in enumerate(args)])
    if not (isinstance(pair, tuple | list) and len(pair) == 2):
        raise TypeError("custom_vjp: fwd must return a pair: the result and the residuals")
    returned, residuals = nests.mapped(_as_tensor, pair[0]), (fixed, pair[1])
    outputs = [leaf._node for leaf in nests.leaves(returned) if _is_varied(leaf)]
    if not outputs:
        return returned
    kept = [leaf._node for leaf in nests.leaves(residuals) if isinstance(leaf, Tensor)]
    forms, wanted = ([(x.shape, x.dtype) for x in nodes] for nodes in (outputs, arguments))
    # The rule outlives this call, so it keeps outlines and no tensors.
    returned_outline = nests.mapped(lambda leaf: _HOLE if _is_varied(leaf) else None, returned)
    kept_outline = nests.mapped(lambda x: _HOLE if isinstance(x, Tensor) else x, residuals)
    varied_outline = nests.mapped(lambda leaf: _HOLE, varied)

    def backward(nodes: Sequence[Op]) -> list[Op]:
        constants, saved = _filled(kept_outline, nodes[1:])
        answer = bwd(*constants, saved, _filled(returned_outline, unpacked(nodes[0], forms)))
        if not isinstance(answer, tuple | list):
            raise TypeError("custom_vjp: bwd must return a tuple, with an entry for each argument")
        found = nests.matching("custom_vjp: bwd", varied_outline, answer, prefix=True)
        return [_cotangent(found[k], *form) for k, form in zip(places, wanted, strict=True)]

    joined = iter(unpacked(Custom(packed(outputs), arguments, kept, backward, tape.serial), forms))
    return nests.mapped(
        lambda leaf: Tensor._of(next(joined), leaf._scalar) if _is_varied(leaf) else leaf, returned
    )


_HOLE = object()


def _filled(outline: Any, nodes: Sequence[Op]) -> Any:
    remaining = iter(nodes)
    return nests.mapped(lambda leaf: result(next(remaining)) if leaf is _HOLE else leaf, outline)


def _as_tensor(leaf: Any) -> Any:
    is_numeric = type(leaf) in NUMBERS or isinstance(leaf, np.ndarray | np.generic)
    return result(node_of(leaf)) if is_numeric else leaf


def _cotangent(given: Any, shape: tuple[int, ...], dtype: Any) -> Op:
    node = zeros(shape, dtype) if given is None else node_of(given)
    if node.shape != shape:
        raise ValueError(f"custom_vjp: bwd gave shape {node.shape} for an argument of {shape}")
    return converted(node, dtype)
