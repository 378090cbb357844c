"""The ways in which a program steers its own derivative."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, Protocol, TypeVar, cast

import numpy as np

from ...ops.following import followers
from ...ops.leaves import Stored
from ...ops.node import Op, next_serial
from ...ops.pointwise import cast as converted
from ...tensor.layout import following
from ...tensor.operands import node_of
from ...tensor.promotion import NUMBERS, WeakFloat
from ...tensor.tensor import Tensor, result
from .. import nests
from ..building import is_inexact, packed, unpacked, zeros
from ..marks import Custom, Stop
from .positions import Positions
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
    nondiff = Positions("custom_vjp: nondiff_argnums", nondiff_argnums)

    @functools.wraps(fun)
    def call(*args: Any, **kwargs: Any) -> Any:
        if followers:
            bound = inspect.signature(fun).bind(*args, **kwargs)
            bound.apply_defaults()
            tensors = _tensors((bound.args, bound.kwargs))
            for tape in _tapes():
                if any(tape.carries(tensor._node) for tensor in tensors):
                    if "rules" not in vars(call) or bound.kwargs:
                        raise TypeError(
                            f"custom_vjp: {getattr(fun, '__name__', fun)} needs rules from "
                            "defvjp(fwd, bwd), and arguments that can be given by position"
                        )
                    places = nondiff.among(bound.args)
                    return _customised(tape, bound.args, places, *vars(call)["rules"])
        return fun(*args, **kwargs)

    def defvjp(fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None:
        vars(call)["rules"] = fwd, bwd

    vars(call)["defvjp"] = defvjp
    return cast(Customised, call)


def _customised(
    tape: Tape, args: tuple[Any, ...], nondiff: Sequence[int], fwd: Any, bwd: Any
) -> Any:
    """Run `fwd` where the tape can't follow it, and join its results to the arguments by `bwd`."""
    fixed = [args[k] for k in sorted(nondiff)]
    others = tuple(each for k, each in enumerate(args) if k not in nondiff)
    if any(map(tape.carries, _outlined(fixed, _is_varied)[0])):
        raise TypeError("custom_vjp: an argument in nondiff_argnums carries a gradient")
    hide = functools.partial(_marked, functools.partial(Stop, tape=tape.serial))
    hidden = [each if k in nondiff else nests.mapped(hide, each) for k, each in enumerate(args)]
    copies = [x._cell for k, each in enumerate(hidden) if k not in nondiff for x in _tensors(each)]
    pair = fwd(*hidden)
    # A loan to NumPy may leave a stored node, though nothing was written.
    if any(cell.version and type(cell.node) is not Stored for cell in copies):
        raise TypeError("custom_vjp: fwd wrote into an argument, and bwd can't answer for that")
    if not (isinstance(pair, tuple | list) and len(pair) == 2):
        raise TypeError("custom_vjp: fwd must return a pair: the result and the residuals")
    returned = nests.mapped(_as_tensor, pair[0])
    arguments, given = _outlined(others, _is_varied)
    outputs, made = _outlined(returned, _is_varied)
    kept, saved = _outlined((*fixed, pair[1]), lambda leaf: isinstance(leaf, Tensor))
    if not outputs:
        return returned
    forms = [(node.shape, node.dtype) for node in outputs]

    def backward(nodes: Sequence[Op]) -> list[Op]:
        answer = bwd(*_filled(saved, nodes[1:]), _filled(made, unpacked(nodes[0], forms)))
        if not isinstance(answer, tuple | list):
            raise TypeError("custom_vjp: bwd must return a tuple, with an entry for each argument")
        found = nests.matching("custom_vjp: bwd", given, answer, prefix=True)
        pairs = zip(nests.leaves(given), found, strict=True)
        return [hole.cotangent(each) for hole, each in pairs if type(hole) is _Hole]

    joined = Custom(packed(outputs), arguments, kept, backward, tape.serial)
    return _filled(made, unpacked(joined, forms))


class _Hole:
    """Where a tensor was. A rule outlives its call, and must keep no values alive."""

    def __init__(self, tensor: Tensor) -> None:
        self.shape, self.dtype, self.is_scalar = tensor.shape, tensor.dtype, tensor._scalar

    def cotangent(self, given: Any) -> Op:
        node = zeros(self.shape, self.dtype) if given is None else node_of(given)
        if node.shape != self.shape:
            raise ValueError(f"custom_vjp: bwd gave shape {node.shape} in place of {self.shape}")
        return converted(node, self.dtype)


def _outlined(nest: Any, is_wanted: Callable[[Any], bool]) -> tuple[list[Op], Any]:
    """The nodes of some of a nest's tensors, and the nest with holes in their place."""
    nodes = [leaf._node for leaf in nests.leaves(nest) if is_wanted(leaf)]
    return nodes, nests.mapped(lambda leaf: _Hole(leaf) if is_wanted(leaf) else leaf, nest)


def _filled(outline: Any, nodes: Sequence[Op]) -> Any:
    each = iter(nodes)
    return nests.mapped(
        lambda leaf: Tensor._of(next(each), leaf.is_scalar) if type(leaf) is _Hole else leaf,
        outline,
    )


def _tensors(nest: Any) -> list[Tensor]:
    return [leaf for leaf in nests.leaves(nest) if isinstance(leaf, Tensor)]


def _is_varied(leaf: Any) -> bool:
    return isinstance(leaf, Tensor) and is_inexact(leaf._node)


def _as_tensor(leaf: Any) -> Any:
    is_numeric = type(leaf) in NUMBERS or isinstance(leaf, np.ndarray | np.generic)
    return result(node_of(leaf)) if is_numeric else leaf
