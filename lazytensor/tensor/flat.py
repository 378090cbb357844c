"""A tensor's elements as one sequence."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from ..engine.history import step_of
from ..ops.following import is_followed
from ..ops.node import Op, coordinates_of, graph_lock
from ..runtime.places import RECORDED_PASSES
from ..runtime.settings import settings
from ..runtime.types import Array
from .calls import NO_OUT, on_base, sparse_size
from .core import element, getter
from .handle import Handle
from .indexing import get_item, set_item
from .operands import item_of, node_of
from .tracing import under_way
from .writes import update

T = TypeVar("T", bound=Handle)

# A loop that involves larger arrays than this reads its elements one at a time.
_MOST_ITERATED = 2**27


next_item = getter(get_item, iterating=True)


def items(tensor: T) -> Iterator[T]:
    """The parts of a tensor along its first axis."""
    return map(next_item, itertools.repeat(tensor), range(tensor.shape[0]))


def elements(tensor: T) -> Iterator[T]:
    """Scalars in row-major order. One evaluation serves them, until the tensor is written."""
    stays_lazy = tensor._node.reach > _MOST_ITERATED or is_followed(tensor._node)
    values = None if stays_lazy else tensor.numpy()
    cell, version = tensor._cell, tensor._cell.version
    kind, done = type(tensor), 0
    recorded = tensor.size if tensor.dtype.kind == "V" else RECORDED_PASSES
    step, itemsize = 0, tensor.dtype.itemsize
    for value in () if values is None else values.flat:
        if cell.version != version or cell.loan is not None:
            break
        if done == recorded and settings.history_limit:
            with graph_lock:
                step = step_of(tensor._node)
        if done >= recorded and not under_way:
            yield element(kind, value, step, done * itemsize)
        else:
            yield get_item(tensor, coordinates_of(done, tensor.shape))
        done += 1
    values = None
    for k in range(done, tensor.size):
        yield get_item(tensor, coordinates_of(k, tensor.shape))


def _comparison(compare: Callable[[Any, Any], Any]) -> Any:
    return lambda flat, other: compare(flat.copy(), other)


def _getitem(array: Any, key: Any) -> Any:
    return array.flat[key]


def _setitem(array: Any, key: Any, value: Any) -> Any:
    array.flat[key] = value
    return array


class Flat:
    """`tensor.flat`: reads and writes by row-major offset, whatever the tensor's layout."""

    def __init__(self, base: Any) -> None:
        self.base = base
        self.index = 0
        self._rest = elements(base)

    @property
    def coords(self) -> tuple[int, ...]:
        """The coordinates of the next element."""
        shape = self.base.shape
        if self.index < self.base.size:
            return coordinates_of(self.index, shape)
        return (*shape[:1], *[0] * (len(shape) - 1))

    def __len__(self) -> int:
        return self.base.size  # type: ignore[no-any-return]

    def __iter__(self) -> Flat:
        return self

    def __next__(self) -> Any:
        element = next(self._rest)
        self.index += 1
        return element

    def copy(self) -> Any:
        """The elements as a new vector."""
        return self.base.flatten()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.base.reshape(-1), dtype, copy=copy)

    __eq__ = _comparison(operator.eq)
    __ne__ = _comparison(operator.ne)
    __lt__ = _comparison(operator.lt)
    __le__ = _comparison(operator.le)
    __gt__ = _comparison(operator.gt)
    __ge__ = _comparison(operator.ge)

    @functools.partial(on_base, _getitem, sparse_size, NO_OUT)
    def __getitem__(self, key: Any) -> Any:
        return self.copy()[key].copy()

    @functools.partial(on_base, _setitem, sparse_size, 0)
    def __setitem__(self, key: Any, value: Any) -> None:
        base = self.base
        taken = item_of if isinstance(key, int | np.integer) else node_of
        values = _cycled(base._of(taken(value, base.dtype)).reshape(-1), self, key)
        if values is None:
            return
        if (flat := base.reshape(-1))._cell is base._cell:
            return set_item(flat, key, values)

        def written(before: Op) -> Op:
            flat = base._of(before).reshape(-1)
            flat[key] = values
            return node_of(flat.reshape(base.shape))

        update(base, written)


def _cycled(values: Any, flat: Flat, key: Any) -> Any:
    """A vector repeated or cut to the number of elements that it is written into."""
    if values.size <= 1:
        return values[0] if values.size else None
    target = flat[key]
    copies = values[None].repeat(-(-target.size // values.size), 0)
    return copies.reshape(-1)[: target.size].reshape(target.shape)
