"""What a tensor is made of. The build compiles this module if it can."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..statements import tape
from . import above, primitives

# Cython would take these builtins exactly, and fields.pxd gives C types in their place.
Word = int
Flag = bool

STALE, READ, WRITE = 0, 1, 2

_ndarray, _product, _WRITE = np.ndarray, math.prod, WRITE


class Memory:
    """Host memory that hot work reaches through NumPy's views, with what it may do there."""

    __slots__ = ("__weakref__", "access", "array", "base", "cell", "step", "thread")

    def __init__(self, array: Any, access: Word, cell: Any, base: Any) -> None:
        self.array = array
        self.access = access
        self.cell = cell
        self.base = base
        """A weak reference to the tensor that owns it, for the cell that it may yet get."""
        self.step = 0
        """The step of the journal that has its values, or 0."""
        self.thread = primitives.thread()
        """The one thread that has used it, or 0."""

    def note(self, step: Word) -> None:
        """Take another step. The cell is told, since a view of the graph's may outlive this."""
        if step != self.step and self.cell is not None and self.access == _WRITE:
            self.cell.written = step
        self.step = step


class Core:
    """A tensor's fields: a NumPy array or scalar, a view onto a cell, or both."""

    __slots__ = ("_array", "_evaluated", "_fields", "_memory", "_place", "_size", "_step", "_term")

    _array: Any
    _term: Any
    """What `lane` has left in place of the array: an op that is put off, or a view."""
    _memory: Memory | None
    """`None` beside an array if that is a scalar, or is the tensor's alone."""
    _fields: Any
    """The cell, the stages, the shape, the dtype and whether it is a scalar. A tensor that a
    passage has yet to make has that and its `Value` for the first two, and may lack a shape."""
    _evaluated: Any
    """A view's own evaluated node, after the version of the cell that it shows, with a claim."""
    _place: Word
    _size: Word
    _step: Word
    """The same as a memory's `step`, for a tensor that has none."""

    def _show(self, cell: Any, stages: Any, shape: Any, dtype: Any, scalar: Any) -> Any:
        """Become a view onto a cell."""
        self._fields = cell, stages, shape, dtype, scalar
        self._array = self._memory = self._evaluated = self._term = None
        self._place = self._step = 0
        self._size = _product(shape)
        return self

    def _record(self) -> Any:
        """The fields of a tensor that has only had an array."""
        raise NotImplementedError

    def _expose(self, access: Word, picking: Flag = False) -> Any:
        """A lazy tensor's array, if hot work may have it."""
        raise NotImplementedError

    def _settled(self) -> Any:
        """The fields, once no passage has a hand in them."""
        fields = self._fields or self._record()
        while fields[0].passage is not None:
            above.passages.resolve(self)
            fields = self._fields
        return fields

    @property
    def _cell(self) -> Any:
        return self._settled()[0]

    @property
    def _stages(self) -> Any:
        return self._settled()[1]

    @property
    def _shape(self) -> Any:
        if self._fields is None:
            return (self._term or self._array).shape
        return self._settled()[2] if self._fields[2] is None else self._fields[2]

    @property
    def _dtype(self) -> Any:
        return (self._term or self._array).dtype if self._fields is None else self._fields[3]

    @property
    def _scalar(self) -> Any:
        """Whether it stands for a NumPy scalar: it then has no views, and `+=` rebinds it."""
        if self._fields is None:
            return self._term is None and type(self._array) is not _ndarray
        return self._fields[4]


def computed(tensor: Core) -> Any:
    """The array or the scalar of a tensor that has no cell."""
    term = tensor._term
    if term is not None:
        array = tape.computed(term)
        if tensor._term is term:
            tensor._array, tensor._term = array, None
    return tensor._array
