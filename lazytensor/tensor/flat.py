"""A tensor's elements as one sequence."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ..runtime.types import Array
from .operands import node_of

if TYPE_CHECKING:
    from .tensor import Tensor


class Flat:
    """`tensor.flat`: reads and writes by row-major offset, whatever the tensor's layout."""

    def __init__(self, base: Tensor) -> None:
        self.base = base

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self.base.flatten())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return self.base.flatten().__array__(dtype, copy)

    def __getitem__(self, key: Any) -> Tensor:
        return self.base.flatten()[key].copy()

    def __setitem__(self, key: Any, value: Any) -> None:
        base = self.base
        flat = base.reshape(-1)
        flat[key] = _cycled(flat, key, value)
        if flat._cell is not base._cell:
            base[...] = flat.reshape(base.shape)


def _cycled(flat: Tensor, key: Any, value: Any) -> Any:
    """A value repeated or cut to the number of elements that it is written into."""
    values = flat._of(node_of(value, flat.dtype)).reshape(-1)
    if values.size == 1:
        return values[0]
    if not values.size:
        return flat[key].copy()
    target = flat[key]
    copies = values[None].repeat(-(-target.size // values.size), 0)
    return copies.reshape(-1)[: target.size].reshape(target.shape)
