"""Random number generators whose draws are nodes."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from ...ops.origin import operation
from ...ops.pointwise import broadcast_shapes
from ...ops.random import Random, RandomBits, RandomNormal, RandomUniform
from ...runtime.types import FLOAT32, FLOAT64, UINT64, Array, DType, Shape
from ...tensor import tracing
from ...tensor.tensor import Tensor, result
from ..arguments import ArrayLike, DTypeLike, deliver, dtype_named, shape_of
from ..dispatch.fallback import call_numpy
from ..dispatch.forwarding import Forwarded, forwarder
from ..elementwise.composed import where
from ..guards import checked

Size: TypeAlias = int | Sequence[int] | None

_HALF_WORD = 2**32 - 1
_counting = threading.Lock()


def default_rng(seed: Any = None) -> Generator:
    """A generator for anything that NumPy takes as a seed, or for fresh entropy."""
    if isinstance(seed, Generator):
        return seed
    if isinstance(seed, np.random.Generator | np.random.BitGenerator | np.random.RandomState):
        return Generator(np.random.default_rng(seed).bit_generator)
    seed = seed.numpy().tolist() if isinstance(seed, Tensor) else seed
    # Unseeded, it has to differ on every call of a jit function, as a captured one does.
    return _generator(np.random.Philox(seed), None if seed is None else tracing.current.get())


def _generator(bits: np.random.Philox, born_in: tracing.Trace | None = None) -> Generator:
    generator = object.__new__(Generator)
    generator.bit_generator, generator._born_in = bits, born_in
    return generator


class Generator:
    """NumPy's `Generator`, in which a number is a function of the key, the draw and its position.

    The methods here are lazy, so their numbers need never be stored. NumPy runs the others.
    """

    bit_generator: np.random.Philox
    """Holds the key, and counts the draws. Its `state` can be saved and restored."""
    _born_in: tracing.Trace | None

    def __init__(self, bit_generator: np.random.BitGenerator) -> None:
        """A generator whose key is drawn from one of NumPy's."""
        entropy = np.random.Generator(bit_generator).integers(2**64, size=2, dtype=np.uint64)
        self.bit_generator, self._born_in = np.random.Philox(entropy), None

    def _next_draw(self) -> list[Array]:
        """The halves of the key and the number of a new draw, each as a 0-d array."""
        with _counting:
            state = self.bit_generator.state
            counter, key = state["state"]["counter"], state["state"]["key"]
            # Someone may have read the start of this draw straight from the bit generator.
            draw = int(counter[1]) + bool(counter[0])
            counter[:2] = 0, draw + 1
            self.bit_generator.state = state
        return [np.array(word, UINT64) for word in (*key, draw)]

    def _draw(self, kind: type[Random], shape: Shape, dtype: DType) -> Tensor:
        low, high, number = tracing.drawn(self._next_draw, [UINT64] * 3, self._born_in)
        return result(kind(shape, dtype, (low, high, number)))

    def _floats(
        self, name: str, kind: type[Random], size: Size, dtype: DTypeLike, out: Any
    ) -> Tensor:
        dtype = dtype_named(dtype)
        if dtype not in (FLOAT32, FLOAT64):
            raise TypeError(f"{name}: dtype must be float32 or float64, not {dtype}")
        shape = _shape(name, size) if out is None or size is not None else out.shape
        if out is not None and (out.dtype, out.shape) != (dtype, shape):
            error = ValueError if out.dtype == dtype else TypeError
            raise error(f"{name}: out must be {dtype}{shape}, not {out.dtype}{out.shape}")
        drawn = self._draw(kind, shape, dtype)
        return _sized(drawn, size) if out is None else deliver(name, drawn._node, out)

    @operation
    def random(self, size: Size = None, dtype: DTypeLike = FLOAT64, out: Any = None) -> Tensor:
        """Uniform numbers in [0, 1)."""
        return self._floats("random", RandomUniform, size, dtype, out)

    @operation
    def standard_normal(
        self, size: Size = None, dtype: DTypeLike = FLOAT64, out: Any = None
    ) -> Tensor:
        """Normal numbers with mean 0 and standard deviation 1."""
        return self._floats("standard_normal", RandomNormal, size, dtype, out)

    @operation
    def uniform(self, low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: Size = None) -> Tensor:
        """Uniform numbers in [low, high)."""
        start = _real("uniform", low)
        with np.errstate(all="ignore"):
            width = _real("uniform", high) - start
        width = checked(width, abs(width) < np.inf, OverflowError, "uniform: high - low overflows")
        width = checked(width, width >= 0, ValueError, "uniform: high is below low")
        return _sized(self.random(_shape("uniform", size, width)) * width + start, size)

    @operation
    def normal(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> Tensor:
        """Normal numbers with mean `loc` and standard deviation `scale`."""
        mean, spread = _real("normal", loc), _real("normal", scale)
        spread = checked(spread, ~(spread < 0), ValueError, "normal: scale is negative")
        shape = _shape("normal", size, mean, spread)
        return _sized(self.standard_normal(shape) * spread + mean, size)

    @operation
    def integers(
        self,
        low: ArrayLike,
        high: ArrayLike = None,
        size: Size = None,
        dtype: DTypeLike = np.int64,
        endpoint: bool = False,
    ) -> Tensor:
        """Uniform integers in [low, high), or in [0, low). `endpoint` puts `high` among them."""
        dtype = dtype_named(dtype)
        if dtype.kind not in "biu":
            raise TypeError(f"integers: dtype must be an integer or bool, not {dtype}")
        low, high = map(_whole, (0, low) if high is None else (low, high))
        shape = _shape("integers", size, low, high)
        if 0 in shape:
            return self._draw(RandomBits, shape, UINT64).astype(dtype)
        first, count = _interval(low, high, dtype, bool(endpoint))
        word = self._draw(RandomBits, shape, UINT64)
        # A word is a fraction of `count`, with a bias of count / 2**64. Long ranges take two.
        if dtype.itemsize <= 4 or (isinstance(count, np.uint64) and 0 < count <= 2**32):
            offset = ((word >> 32) * count + ((word & _HALF_WORD) * count >> 32)) >> 32
        else:
            fraction = word * count
            finer = _high_product(self._draw(RandomBits, shape, UINT64), count)
            offset = _high_product(word, count) + (fraction + finer < fraction)
            offset = where(count == 0, word, offset)
        return _sized((offset + first).astype(dtype), size)

    def spawn(self, n_children: int) -> list[Generator]:
        """Independent generators, as for parallel work."""
        tracing.refuse_if_tracing("spawning from a generator", self._born_in)
        with _counting:
            children = self.bit_generator.spawn(n_children)
        return [_generator(bits, self._born_in) for bits in children]

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_") or not callable(getattr(np.random.Generator, name, None)):
            raise AttributeError(f"'Generator' object has no attribute {name!r}")

        @functools.wraps(getattr(np.random.Generator, name))
        def method(*args: Any, **kwargs: Any) -> Any:
            tracing.refuse_if_tracing(f"Generator.{name}", self._born_in)
            *key, draw = self._next_draw()
            bits = np.random.Philox(key=np.array(key), counter=int(draw) << 64)
            return call_numpy(getattr(np.random.Generator(bits), name), *args, **kwargs)

        return method

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *(n for n in dir(np.random.Generator) if n[0] != "_")})

    def __reduce__(self) -> tuple[Any, ...]:
        tracing.refuse_if_tracing("copying a generator", self._born_in)
        return _generator, (self.bit_generator,)

    def __repr__(self) -> str:
        return "Generator(Philox)"


def legacy(name: str) -> Any:
    """Any other name of `numpy.random`. Its functions draw from NumPy's global state."""
    found = forwarder("numpy.random")(name)
    if not isinstance(found, Forwarded):
        return found

    @functools.wraps(found, updated=())
    def draw(*args: Any, **kwargs: Any) -> Any:
        tracing.refuse_if_tracing(f"random.{name}")
        return found(*args, **kwargs)

    return draw


def _shape(name: str, size: Any, *parameters: Any) -> Shape:
    """The shape of a draw: `size` if there is one, else that of the parameters."""
    own = broadcast_shapes(name, *(getattr(each, "shape", ()) for each in parameters))
    if size is None:
        return own
    shape = shape_of(name, size)
    if broadcast_shapes(name, own, shape) != shape:
        raise ValueError(f"{name}: parameters of shape {own} don't broadcast to size {shape}")
    return shape


def _sized(drawn: Tensor, size: Size) -> Tensor:
    """A draw that was given a size is an array, even with no axes."""
    return result(drawn._node) if size is None else Tensor._of(drawn._node)


def _real(name: str, parameter: Any) -> Any:
    """A parameter in float64. One that is on the host stays there, to be checked at once."""
    values = parameter if isinstance(parameter, Tensor) else np.asarray(parameter)
    if values.dtype.kind in "cSU" or parameter is None:
        raise TypeError(f"{name}: parameters must be real numbers, not {values.dtype}")
    return values.astype(FLOAT64) if isinstance(values, Tensor) else values.astype(FLOAT64)[()]


def _whole(bound: Any) -> Any:
    """A bound as integers. A single one on the host is Python's, which has room for 2**64."""
    values = bound if isinstance(bound, Tensor) else np.asarray(bound)
    if isinstance(values, np.ndarray) and not values.ndim:
        return int(values)
    return values if values.dtype.kind in "iu" else values.astype(np.int64)


def _interval(low: Any, high: Any, dtype: DType, endpoint: bool) -> tuple[Any, Any]:
    """The first integer of a range and how many it holds, both modulo 2**64."""
    least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    first, last = (
        np.uint64(bound % 2**64) if isinstance(bound, int) else bound.astype(UINT64)
        for bound in (low, high)
    )
    with np.errstate(over="ignore"):
        count = last - first + np.uint64(endpoint)
    fits = (low >= least) & (high <= most + (not endpoint))
    count = checked(count, fits, ValueError, f"integers: the range is out of bounds for {dtype}")
    ordered = low <= high if endpoint else low < high
    return first, checked(count, ordered, ValueError, "integers: there are none from low to high")


def _high_product(word: Tensor, factor: Any) -> Tensor:
    """The top 64 bits of a 128-bit product."""
    low, high = word & _HALF_WORD, word >> 32
    middle = high * (factor & _HALF_WORD) + (low * (factor & _HALF_WORD) >> 32)
    carry = low * (factor >> 32) + (middle & _HALF_WORD)
    product: Tensor = high * (factor >> 32) + (middle >> 32) + (carry >> 32)
    return product
