"""Slices, writes and rolls whose offsets are arguments of a plan."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ...ops.coordinates import Coordinate, Coordinates, Window
from ...ops.movement import AxisMap, Mapped, Movement, Roll
from ...ops.node import Lookup, Op, Read
from ...ops.patchwork import Update

Movable = Mapped | Roll | Update
Groups = tuple[int, ...]
"""For each axis of an array, the group of offsets that it moves with. Group 0 stays put."""


class Moves(NamedTuple):
    """The slices and writes of a graph whose offsets will differ when it is replayed."""

    groups: Mapping[Op, Groups]
    distances: Sequence[int]
    """How far each group but 0 has come in the graph itself."""

    def of(self, node: Op) -> Iterable[int]:
        return self.groups.get(node) or itertools.repeat(0)


STILL = Moves({}, ())


class Moved(Op):
    """A node that its last inputs, which are scalars, move along some axes."""

    moves: tuple[tuple[int, int], ...]
    """For each scalar, its axis and the bound on its value."""

    def __init__(self, inputs: Sequence[Op], moves: dict[int, tuple[Op, int]]) -> None:
        scalars = [scalar for scalar, _ in moves.values()]
        super().__init__(inputs[0].shape, inputs[0].dtype, (*inputs, *scalars))
        self.moves = tuple((axis, bound) for axis, (_, bound) in moves.items())

    @property
    def scalars(self) -> tuple[Op, ...]:
        return self.inputs[-len(self.moves) :]

    def moved(self, at: Coordinates) -> Coordinates:
        found = list(at)
        for scalar, (axis, bound) in zip(self.scalars, self.moves, strict=True):
            onward = functools.partial(_onward, at[axis], self.shape[axis])
            found[axis] = Lookup(Read(scalar, ()), bound, onward)
        return tuple(found)

    def view(self, array: Any, distances: Sequence[Any]) -> Any:
        """An array of its shape, from the corner that some values of its scalars lead to."""
        starts = {axis: int(d) for (axis, _), d in zip(self.moves, distances, strict=True)}
        return array[tuple(slice(starts.get(axis), None) for axis in range(self.ndim))]


def _onward(coordinate: Coordinate, extent: int, distance: Coordinate) -> Coordinate:
    """Only a roll wraps round. Elsewhere the bounds show that there is no remainder to take."""
    return (coordinate + distance) % extent


class Shift(Moved, Movement):
    """The source, read from further along."""

    def source_coordinates(self, at: Coordinates) -> Coordinates:
        return self.moved(at)


class MovedWrite(Moved):
    """An `Update` whose window lies further along. It is always made in its base's memory."""

    name = "write"
    window: Window
    fusible = False


def parted(node: Movable) -> tuple[Hashable, list[tuple[int, int]]]:
    """All of a definition but its position, then the ends of what it covers of its first input."""
    if isinstance(node, Update):
        ends = [(span[0], span[-1]) for span in node.window] if node.work else []
        return tuple([(len(span), span.step) for span in node.window]), ends
    if isinstance(node, Roll):
        start = -node.shift % node.shape[node.axis]
        return node.axis, [(start, start) if k == node.axis else (0, 0) for k in range(node.ndim)]
    return parted_map(node.axes)


@functools.lru_cache(128)
def parted_map(axes: AxisMap) -> tuple[Hashable, list[tuple[int, int]]]:
    form: list[Hashable] = [axes.shape]
    ends = []
    for start, step, axis in axes.sources:
        end = start + step * (axes.shape[axis] - 1) if step else start
        form += step, axis
        ends.append((start, end) if step > 0 else (end, start))
    return tuple(form), ends


def moving(
    node: Movable, inputs: tuple[Op, ...], back: Sequence[int], moves: dict[int, tuple[Op, int]]
) -> Op:
    """A node, drawn `back` on each axis by as much as the scalars in `moves` will bring it on."""
    if isinstance(node, Update):
        write = MovedWrite(inputs, moves)
        spans = zip(node.window, back, strict=True)
        write.window = tuple(range(s.start - d, s.stop - d, s.step) for s, d in spans)
        return write
    source = Shift(inputs, moves)
    if isinstance(node, Roll):
        return Roll(source, node.shift + back[node.axis], node.axis)
    pairs = zip(node.axes.sources, back, strict=True)
    sources = tuple((start - d, step, axis) for (start, step, axis), d in pairs)
    return type(node)(source, AxisMap(node.shape, sources))


def shifted_axes(axes: AxisMap, groups: Groups, shifts: Sequence[int]) -> AxisMap:
    pairs = zip(axes.sources, groups, strict=True)
    return AxisMap(axes.shape, tuple([(s + shifts[g], step, axis) for (s, step, axis), g in pairs]))


def shifted(node: Op, groups: Groups, shifts: Sequence[int]) -> dict[str, Any]:
    """The fields of a slice or a write that differ once each group has moved so far."""
    if isinstance(node, Mapped):
        return {"axes": shifted_axes(node.axes, groups, shifts)}
    pairs = zip(node.window, map(shifts.__getitem__, groups), strict=True)  # type: ignore[attr-defined]
    return {"window": tuple([range(s.start + d, s.stop + d, s.step) for s, d in pairs])}
