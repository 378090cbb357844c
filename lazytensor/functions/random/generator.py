"""NumPy's `Generator`, whose draws are nodes wherever the stream can jump ahead."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np

from ...engine.costs import EAGER_SIZE
from ...ops.origin import called
from ...ops.pcg import PcgUniform, Position
from ...ops.pointwise import broadcast_shapes
from ...ops.random import Random, RandomBits, RandomNormal, RandomUniform
from ...runtime.types import FLOAT32, FLOAT64, UINT64, Array, DType, Shape
from ...tensor import tracing
from ...tensor.core import made
from ...tensor.heat import hot_place, known_hot
from ...tensor.promotion import WeakFloat
from ...tensor.tensor import Tensor
from ..arguments import ArrayLike, DTypeLike, deliver, dtype_named, shape_of
from ..guards import checked
from .integers import between, whole
from .redrawing import LEAST_REDRAWN
from .seeds import PCG64
from .sources import Mirror, Source, caller, is_library_calling, with_every_method

G = TypeVar("G", bound="Generator")
F = TypeVar("F", bound=Callable[..., Any])
Size: TypeAlias = int | Sequence[int] | None

# NumPy couldn't hold a larger draw, so there are no numbers of its to agree with.
_MOST_IN_STREAM = 2**34
_NUMBERS = frozenset({int, float})
SHARED: Any = np.random.Generator | np.random.BitGenerator | np.random.RandomState
"""The seeds that are streams already."""


def default_rng(seed: Any = None) -> Generator:
    """A generator with NumPy's numbers for this seed, or one on fresh entropy."""
    if isinstance(seed, Source) and isinstance(seed, Generator):
        return seed
    if isinstance(seed, SHARED):
        return Generator(getattr(seed, "_bit_generator", seed))
    if seed is not None:
        return Generator(PCG64(seed))
    generator = _restored(Generator, PCG64(np.random.SeedSequence()), True)
    # It has to differ on every call of a jit function, as a captured one does.
    generator._born_in = None
    return generator


def _restored(cls: type[G], bits: Any, unseeded: bool) -> G:
    generator = cls(bits)
    generator._unseeded = unseeded
    return generator


def _unless_few(lazy: F) -> F:
    """A method that goes straight to NumPy for a float, or for a few numbers at a hot place."""
    name, at_size = lazy.__name__, lazy.__code__.co_varnames.index("size") - 1

    @functools.wraps(lazy)
    def method(self: Generator, *args: Any, **kwargs: Any) -> Any:
        size = args[at_size] if len(args) > at_size else kwargs.get("size")
        plain = _NUMBERS.issuperset(map(type, (*args, *kwargs.values()) if kwargs else args))
        if plain and self._is_numpys and not tracing.under_way:
            if size is None and name != "integers":
                return getattr(self._numpy, name)(*args, **kwargs)
            if (size or 1) < LEAST_REDRAWN and (place := known_hot(sys._getframe(1))):
                return made(Tensor, getattr(self._numpy, name)(*args, **kwargs), place)
        return lazy(self, *args, **kwargs)

    return method  # type: ignore[return-value]


@with_every_method
class Generator(Source, np.random.Generator, metaclass=Mirror):
    """NumPy's `Generator`, with its numbers as tensors.

    As in NumPy, a float that is drawn with no `size` is Python's.
    """

    _kind = np.random.default_rng
    _bit_generator: Any
    _is_numpys = True
    """Whether `_numpy` has its stream."""
    _unseeded = False
    """Whether no one knows its state, so that its draws are free to come from any stream."""

    def __init__(self, bit_generator: np.random.BitGenerator) -> None:
        self._born_in = getattr(bit_generator, "_born_in", None)
        tracing.refuse_if_tracing("making a Generator on shared bits", self._born_in)
        super().__init__(bit_generator)
        self._numpy = np.random.Generator(bit_generator)

    @property
    def bit_generator(self) -> Any:
        """The source of the bits. Its `state` can be saved and restored."""
        tracing.refuse_if_tracing("using a generator's bit_generator", self._born_in)
        self._unseeded = False
        return self._bit_generator

    @_unless_few
    def random(self, size: Size = None, dtype: DTypeLike = FLOAT64, out: Any = None) -> Tensor:  # type: ignore[override]
        """Uniform numbers in [0, 1)."""
        return self._floats("random", RandomUniform, size, dtype, out)

    @_unless_few
    def standard_normal(  # type: ignore[override]
        self, size: Size = None, dtype: DTypeLike = FLOAT64, out: Any = None
    ) -> Tensor:
        """Normal numbers with mean 0 and standard deviation 1."""
        return self._floats("standard_normal", RandomNormal, size, dtype, out)

    @_unless_few
    def uniform(self, low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: Size = None) -> Tensor:  # type: ignore[override]
        """Uniform numbers in [low, high)."""
        if not (self._is_lazy("uniform", size, low, high) or _is_traced(low, high)):
            return self._drawn("uniform", low, high, size)
        with called("uniform"):
            start = _real("uniform", low)
            with np.errstate(all="ignore"):
                width = _real("uniform", high) - start
            finite = abs(width) < np.inf
            width = checked(width, finite, OverflowError, "uniform: high - low overflows")
            width = checked(width, width >= 0, ValueError, "uniform: high is below low")
            return self._sized(self.random(_shape("uniform", size, width)) * width + start, size)

    @_unless_few
    def normal(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> Tensor:  # type: ignore[override]
        """Normal numbers with mean `loc` and standard deviation `scale`."""
        if not (self._is_lazy("normal", size, loc, scale) or _is_traced(loc, scale)):
            return self._drawn("normal", loc, scale, size)
        with called("normal"):
            mean, spread = _real("normal", loc), _real("normal", scale)
            spread = checked(spread, ~(spread < 0), ValueError, "normal: scale is negative")
            shape = _shape("normal", size, mean, spread)
            return self._sized(self.standard_normal(shape) * spread + mean, size)

    @_unless_few
    def integers(  # type: ignore[override]
        self,
        low: ArrayLike,
        high: ArrayLike = None,
        size: Size = None,
        dtype: DTypeLike = np.int64,
        endpoint: bool = False,
    ) -> Tensor:
        """Uniform integers in [low, high), or in [0, low). `endpoint` puts `high` among them."""
        if not self._is_lazy("integers", size, low, high):
            return self._drawn("integers", low, high, size, dtype, endpoint)
        with called("integers"):
            dtype = dtype_named(dtype)
            if dtype.kind not in "biu":
                raise TypeError(f"integers: dtype must be an integer or bool, not {dtype}")
            low, high = map(whole, (0, low) if high is None else (low, high))
            shape = _shape("integers", size, low, high)
            words = functools.partial(self._counted, RandomBits, shape, UINT64)
            if 0 in shape:
                return words().astype(dtype)
            return self._sized(between(words, low, high, dtype, bool(endpoint)), size)

    def spawn(self, n_children: int) -> list[Self]:  # type: ignore[override]
        """Independent generators, as for parallel work."""
        tracing.refuse_if_tracing("spawning from a generator", self._born_in)
        with self._bit_generator.lock:
            children = self._bit_generator.spawn(n_children)
        return [_restored(type(self), bits, self._unseeded) for bits in children]

    def __reduce__(self) -> Any:
        tracing.refuse_if_tracing("copying a generator", self._born_in)
        return _restored, (Generator, self._bit_generator, self._unseeded)

    def __str__(self) -> str:
        return f"{type(self).__name__}({type(self._bit_generator).__name__})"

    def _drawn(self, name: str, *args: Any, **kwargs: Any) -> Tensor:
        drawn: Tensor = self._in_numpy(name, *args, **kwargs)
        return drawn

    def _is_lazy(self, name: str, size: Size, *parameters: Any) -> bool:
        """Whether a draw is a node, rather than NumPy's to make at once."""
        if size is None and not any(getattr(each, "shape", ()) for each in parameters):
            return False
        jumps = name in ("random", "uniform") and isinstance(self._bit_generator, np.random.PCG64)
        shape = _shape(name, size, *parameters) if size is None else shape_of(name, size)
        if not (jumps or self._is_counted(shape)):
            return False
        is_hot = math.prod(shape) < EAGER_SIZE and hot_place(caller())
        return not (is_hot or is_library_calling())

    def _is_counted(self, shape: Shape) -> bool:
        """Whether a draw comes from the counter-based stream."""
        return self._unseeded or math.prod(shape) > _MOST_IN_STREAM

    def _floats(
        self, name: str, kind: type[Random], size: Size, dtype: DTypeLike, out: Any
    ) -> Tensor:
        # NumPy fills `out` in the order of its memory.
        by_rows = out is None or (isinstance(out, Tensor) and out.flags.c_contiguous)
        wanted = getattr(out, "shape", None) if size is None else size
        if not (self._is_lazy(name, wanted) and (by_rows or self._is_counted(()))):
            return self._drawn(name, size, dtype, out=out)
        with called(name):
            dtype, shape = dtype_named(dtype), _shape(name, wanted)
            if dtype not in (FLOAT32, FLOAT64):
                raise TypeError(f"{name}: dtype must be float32 or float64, not {dtype}")
            if out is not None and (out.dtype, out.shape) != (dtype, shape):
                error = ValueError if out.dtype == dtype else TypeError
                raise error(f"{name}: out must be {dtype}{shape}, not {out.dtype}{out.shape}")
            if self._is_counted(shape):
                drawn = self._counted(kind, shape, dtype)
            else:
                skip = functools.partial(self._skip, math.prod(shape), dtype)
                seed = tracing.drawn(skip, [UINT64] * 5, self._born_in)
                drawn = Tensor._of(PcgUniform(shape, dtype, seed))
            return self._sized(drawn, size) if out is None else deliver(name, drawn._node, out)

    def _skip(self, count: int, dtype: DType) -> list[Array]:
        """Move PCG64 past some floats. Returns the seed of a node for them."""
        with self._bit_generator.lock:
            start = Position.of(self._bit_generator)
            start.after(count, dtype).put(self._bit_generator)
        return start.scalars()

    def _key(self) -> list[Array]:
        """The seed of a new draw from the counter-based stream."""
        key = self._numpy.integers(2**64, size=2, dtype=np.uint64)
        return [np.array(word, UINT64) for word in (*key, 0)]

    def _counted(self, kind: type[Random], shape: Shape, dtype: DType) -> Tensor:
        return Tensor._of(kind(shape, dtype, tracing.drawn(self._key, [UINT64] * 3, self._born_in)))

    def _sized(self, drawn: Tensor, size: Size) -> Tensor:
        """A draw that was given a size is an array, even with no axes. Else it is a float."""
        if size is None and not drawn.shape:
            return Tensor._of(WeakFloat(drawn._node, FLOAT64), True)
        return Tensor._of(drawn._node)


def _is_traced(*parameters: Any) -> bool:
    """Whether these values have to join the graph, for `jit` or for a derivative."""
    return bool(tracing.under_way) and any(isinstance(p, Tensor) for p in parameters)


def _shape(name: str, size: Any, *parameters: Any) -> Shape:
    """The shape of a draw: `size` if there is one, else that of the parameters."""
    own = broadcast_shapes(name, *(getattr(each, "shape", ()) for each in parameters))
    if size is None:
        return own
    shape = shape_of(name, size)
    if broadcast_shapes(name, own, shape) != shape:
        raise ValueError(f"{name}: parameters of shape {own} don't broadcast to size {shape}")
    return shape


def _real(name: str, parameter: Any) -> Any:
    """A parameter in float64. One that is on the host stays there, to be checked at once."""
    values = parameter if isinstance(parameter, Tensor) else np.asarray(parameter)
    if values.dtype.kind in "cSU" or parameter is None:
        raise TypeError(f"{name}: parameters must be real numbers, not {values.dtype}")
    return values.astype(FLOAT64) if isinstance(values, Tensor) else values.astype(FLOAT64)[()]
