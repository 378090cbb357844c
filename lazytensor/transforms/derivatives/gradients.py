"""`grad` and its relatives, with JAX's signatures and conventions."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...functions.shapes.matrices import eye
from ...ops.movement import reshape
from ...ops.node import Op
from ...ops.origin import here
from ...ops.patchwork import Concat
from ...ops.pointwise import cast
from ...runtime.errors import TraceError
from ...runtime.settings import settings
from ...runtime.types import kind
from ...tensor.intake import constant
from ...tensor.layout import following
from ...tensor.operands import is_foreign, node_of
from ...tensor.promotion import NUMBERS, WeakFloat, can_cast, common_dtype
from ...tensor.tensor import Tensor, result
from .. import nests
from ..batching import over
from ..building import is_inexact, moved, part, unpacked, with_axes, zeros
from .positions import Argnums, Positions
from .sums import PARTIAL
from .sweeps import Linearisation

Function = Callable[..., Any]


class _Derivative:
    """A function, run once on a nest of arguments, and its derivative there."""

    def __init__(
        self, name: str, function: Function, at: Any, has_aux: bool, allow_int: bool = False
    ) -> None:
        self.name, self.at, self.aux = name, at, None
        given = nests.leaves(at)
        nodes = [self._node(leaf, "an argument") for leaf in given]
        if not allow_int and (odd := [node.dtype for node in nodes if not is_inexact(node)]):
            raise self.error(f"an argument of {odd[0]} has no derivative: convert it to a float")

        def run(marks: list[Op]) -> list[Op]:
            returned = function(nests.like(at, map(_stand_in, given, marks)))
            if has_aux and not (isinstance(returned, tuple | list) and len(returned) == 2):
                raise self.error("with has_aux=True, the function must return a pair")
            returned, self.aux = returned if has_aux else (returned, None)
            self.value = nests.mapped(self._tensor, returned)
            return list(map(node_of, nests.leaves(self.value)))

        self.map = Linearisation(run, nodes)

    def error(self, message: str, kind: type[Exception] = TypeError) -> Exception:
        return kind(here().cite(f"{self.name}: {message}"))

    def _node(self, leaf: Any, role: str) -> Op:
        numeric = type(leaf) in NUMBERS or isinstance(leaf, Tensor | np.ndarray | np.generic)
        if type(leaf) is np.ndarray and is_foreign(leaf):
            raise self.error(f"{role} can't be an array of {leaf.dtype}: convert it with astype")
        if not numeric or is_foreign(leaf):
            raise self.error(f"{role} must be an array or a number, not a {type(leaf).__name__}")
        return node_of(leaf)

    def _tensor(self, leaf: Any) -> Tensor:
        return leaf if isinstance(leaf, Tensor) else result(self._node(leaf, "a result"))

    def seeds(self, role: str, nest: Any, given: Any, nodes: Sequence[Op]) -> list[Op]:
        """The tangents or cotangents that the user gave for the nodes of a nest."""
        found = []
        for leaf, node in zip(nests.matching(self.name, nest, given), nodes, strict=True):
            seed = self._node(leaf, f"a {role}")
            if seed.shape != node.shape:
                message = f"a {role} of shape {seed.shape} is for a value of shape {node.shape}"
                raise self.error(message, ValueError)
            if is_inexact(node) and not can_cast(seed.dtype, node.dtype, "same_kind"):
                raise self.error(f"a {role} of {seed.dtype} is for a value of {node.dtype}")
            found.append(cast(seed, node.dtype))
        return found

    def check_dtypes(self, holomorphic: bool) -> None:
        """A gradient is of real results, unless the function is complex and holomorphic."""
        nodes = [*self.map.results, *(self.map.arguments if holomorphic else ())]
        if odd := [node.dtype for node in nodes if kind(node.dtype) != "fc"[holomorphic]]:
            if holomorphic:
                raise self.error(f"holomorphic=True is for complex values, not {odd[0]}")
            advice = ": pass holomorphic=True, or use vjp" if odd[0].kind == "c" else ""
            raise self.error(f"the result must be a real float, not {odd[0]}{advice}")

    def with_aux(self, *found: Any, has_aux: bool) -> Any:
        found += (self.aux,) if has_aux else ()
        return found if len(found) > 1 else found[0]


def _stand_in(leaf: Any, mark: Op) -> Tensor | int:
    """The function's own copy of an argument. Python's numbers still promote weakly."""
    if isinstance(leaf, int):
        return leaf
    is_tensor = isinstance(leaf, Tensor)
    if type(leaf) in (float, complex) or (is_tensor and type(leaf._node) is WeakFloat):
        return result(WeakFloat(mark, mark.dtype))
    is_scalar = leaf._scalar if is_tensor else not isinstance(leaf, np.ndarray)
    return following(Tensor._of(mark, is_scalar), leaf)


def _by_arguments(
    name: str,
    fun: Function,
    argnums: Argnums,
    finish: Callable[[_Derivative], Any],
    **options: bool,
) -> Function:
    """The function that differentiates `fun` by some of its positional arguments."""
    if not callable(fun):
        raise TypeError(f"{name}: expected a function, not {type(fun).__name__}")
    is_single = not isinstance(argnums, Sequence)
    chosen = Positions(f"{name}: argnums", argnums)

    @functools.wraps(fun)
    def call(*args: Any, **kwargs: Any) -> Any:
        places = chosen.among(args)

        def partial(at: Any) -> Any:
            varied = dict(zip(places, [at] if is_single else at, strict=True))
            return fun(*[varied.get(k, each) for k, each in enumerate(args)], **kwargs)

        at = args[places[0]] if is_single else tuple(args[k] for k in places)
        return finish(_Derivative(name, partial, at, **options))

    return call


def _gradient(derivative: _Derivative, holomorphic: bool) -> Any:
    value = derivative.value
    if not isinstance(value, Tensor) or value.shape:
        found = f"shape {value.shape}" if isinstance(value, Tensor) else f"a {type(value).__name__}"
        raise derivative.error(f"the result must be a scalar, not {found}: sum it, or use jacobian")
    derivative.check_dtypes(holomorphic)
    cotangents = derivative.map.backward([constant(1, value.dtype)])
    return nests.like(derivative.at, map(result, cotangents))


def grad(
    fun: Function,
    argnums: Argnums = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Function:
    """The function that gives the gradient of `fun`, whose result is a scalar.

    The gradient is by the positional argument at `argnums`, or by a tuple of them, and nests as
    that does. With `has_aux`, `fun` returns `(value, aux)`, and this gives `(gradient, aux)`.
    """

    def finish(derivative: _Derivative) -> Any:
        return derivative.with_aux(_gradient(derivative, holomorphic), has_aux=has_aux)

    return _by_arguments("grad", fun, argnums, finish, has_aux=has_aux, allow_int=allow_int)


def value_and_grad(
    fun: Function,
    argnums: Argnums = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Function:
    """As `grad`, giving `(value, gradient)`, or with `has_aux` `((value, aux), gradient)`."""

    def finish(derivative: _Derivative) -> Any:
        value = derivative.with_aux(derivative.value, has_aux=has_aux)
        return value, _gradient(derivative, holomorphic)

    options = {"has_aux": has_aux, "allow_int": allow_int}
    return _by_arguments("value_and_grad", fun, argnums, finish, **options)


def vjp(fun: Function, *primals: Any, has_aux: bool = False) -> Any:
    """`fun(*primals)`, and the function that takes its cotangent to a tuple of the primals'."""
    derivative = _Derivative("vjp", lambda at: fun(*at), primals, has_aux)

    def pullback(cotangent: Any) -> Any:
        seeds = derivative.seeds("cotangent", derivative.value, cotangent, derivative.map.results)
        return nests.like(primals, map(result, derivative.map.backward(seeds)))

    return derivative.with_aux(derivative.value, pullback, has_aux=has_aux)


def jvp(
    fun: Function, primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> Any:
    """`fun(*primals)`, and its rate of change as the primals move along the tangents."""
    if not (isinstance(primals, tuple | list) and isinstance(tangents, tuple | list)):
        raise TypeError("jvp: primals and tangents are tuples, with an entry for each argument")
    derivative = _Derivative("jvp", lambda at: fun(*at), primals, has_aux)
    found = derivative.map.forward(
        derivative.seeds("tangent", primals, tangents, derivative.map.arguments)
    )
    change = nests.like(derivative.value, map(result, found))
    return derivative.with_aux(derivative.value, change, has_aux=has_aux)


def jacobian(
    fun: Function,
    argnums: Argnums = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Function:
    """The function that gives the derivative of each element of `fun` by each of an argument.

    A block has the result's axes, then the argument's. It works in forward or reverse mode,
    whichever takes fewer directions.
    """
    return _jacobian("jacobian", fun, argnums, has_aux, holomorphic, allow_int)


def hessian(
    fun: Function, argnums: Argnums = 0, has_aux: bool = False, holomorphic: bool = False
) -> Function:
    """The function that gives the second derivatives of `fun`: the Jacobian of its Jacobian."""
    options = argnums, has_aux, holomorphic, False
    return _jacobian("hessian", _jacobian("hessian", fun, *options), *options)


def _jacobian(
    name: str, fun: Function, argnums: Argnums, has_aux: bool, holomorphic: bool, allow_int: bool
) -> Function:
    def finish(derivative: _Derivative) -> Any:
        derivative.check_dtypes(holomorphic)
        rows = [nests.like(derivative.at, map(result, row)) for row in _blocks(derivative.map)]
        return derivative.with_aux(nests.like(derivative.value, rows), has_aux=has_aux)

    return _by_arguments(name, fun, argnums, finish, has_aux=has_aux, allow_int=allow_int)


def _blocks(linear: Linearisation) -> list[list[Op]]:
    """The block for each result and each argument."""
    ends, starts, past = linear.results, linear.arguments, linear.past()
    is_forward = sum(x.size for x in starts) < sum(y.size for y in ends)
    is_forward &= all(kind(x.dtype) == "f" for x in starts)
    is_forward &= not any(linear.is_custom(step.node) for step in past.steps)
    sweep, seeded, others = (
        (linear.forward, starts, ends) if is_forward else (linear.backward, ends, starts)
    )
    count = sum(node.size for node in seeded)
    if not (count and others):
        return [[zeros(y.shape + x.shape, x.dtype) for x in starts] for y in ends]
    forms = [(node.shape, node.dtype) for node in seeded]
    basis = node_of(eye(count, dtype=common_dtype(*seeded)))
    # A batch is swept as one graph, which can't stop at checkpoints.
    is_heavy = len(past.segments) > 1 and count * past.nbytes > settings.memory_limit
    # The zeros of a direction discard, so that an infinite slope spoils only its own entries.
    stacks = _each_row(lambda row: sweep(unpacked(row[0], forms), PARTIAL), basis, is_heavy)
    blocks, start = [], 0
    for node in seeded:
        span = range(start, start := start + node.size)
        blocks.append([part(stack, 0, span) for stack in stacks])
    if is_forward:
        blocks = [[moved(b, 0, b.ndim - 1) for b in row] for row in zip(*blocks, strict=True)]
    return [
        [reshape(cast(b, x.dtype), y.shape + x.shape) for b, x in zip(row, starts, strict=True)]
        for row, y in zip(blocks, ends, strict=True)
    ]


def _each_row(function: Callable[[Sequence[Op]], list[Op]], basis: Op, singly: bool) -> list[Op]:
    """A function's results for each row, stacked. A rule that leaves the graph takes a loop."""
    count = basis.shape[0]
    if count > 1 and not singly:
        try:
            return over(function, [basis])
        except TraceError:
            pass
    rows = [function([reshape(part(basis, 0, range(k, k + 1)), (count,))]) for k in range(count)]
    return [Concat([with_axes(x, 0, 1) for x in column], 0) for column in zip(*rows, strict=True)]
