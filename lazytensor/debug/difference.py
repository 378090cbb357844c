"""Finds the first op at which two runs of a program part."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..ops.coordinates import grid, unravel, whole
from ..ops.leaves import Constant
from ..ops.node import Op, graph_lock
from ..regions.walker import read
from ..runtime.errors import OverwrittenError
from ..runtime.memory import format_bytes
from ..runtime.settings import settings
from ..runtime.types import Array
from ..tensor.handle import Handle
from .arguments import check_tolerances, node_of
from .comparison import first_unequal
from .recollection import Recalled, Recollection
from .timeline import Runs
from .wording import HISTORY_ADVICE, Line, is_lost, is_part_of, is_view, subscript, traced, word


@dataclass(frozen=True, repr=False)
class Difference:
    """The first element at which two runs differ. It prints with the source line."""

    op: str
    index: tuple[int, ...]
    """The element's coordinates in that function's result."""
    values: tuple[Any, Any]
    run: int
    """How many times the call had been made before, in whichever run came first."""
    filename: str
    lineno: int
    source: str
    complete: bool
    """False if they differed already where history ends."""
    _text: str = field(compare=False)

    def __repr__(self) -> str:
        return self._text


def first_difference(
    a: Handle, b: Handle, *, rtol: float = 0, atol: float = 0
) -> Difference | None:
    """The earliest op, element, run and line at which the pasts of two tensors part, or `None`.

    Elements may differ by `atol + rtol * |a|`. Two loops are compared as far as both have run.
    """
    nodes = [node_of(each, "first_difference") for each in (a, b)]
    check_tolerances("first_difference", rtol, atol)
    if nodes[0].shape != nodes[1].shape:
        raise ValueError(f"first_difference: shapes {nodes[0].shape} and {nodes[1].shape} differ")
    if nodes[0].nbytes > settings.memory_limit // 4:
        raise MemoryError(
            f"first_difference: arrays of shape {nodes[0].shape} don't fit in the memory limit of "
            f"{format_bytes(settings.memory_limit)}: compare a slice"
        )
    with graph_lock:
        search = _Search(rtol, atol)
        if isinstance(a, Handle) and isinstance(b, Handle) and a._stages and b._stages:
            stored = [a._cell.current(), b._cell.current()]
            if search.offset(*nodes) is not None and stored[0].shape == stored[1].shape:
                nodes = stored
        pair = search.first_frames(*nodes)
        return search.earliest(*pair) if pair else None


class _Search:
    def __init__(self, rtol: float, atol: float) -> None:
        self._tolerances = rtol, atol
        self._pasts = Recollection(), Recollection()

    def _unequal(self, x: Array, y: Array) -> int | None:
        return first_unequal(x, y, *self._tolerances) if x.shape == y.shape else 0

    def offset(self, x: Op, y: Op) -> int | None:
        return self._unequal(_values(x), _values(y))

    def first_frames(self, x: Op, y: Op) -> tuple[Op, Op] | None:
        """The two arrays after the first run of their statements that leaves them different."""
        both = Runs(x, only_ancestors=True), Runs(y, only_ancestors=True)
        count, most = sorted(len(runs.steps) for runs in both)
        is_one_statement = both[0].origin.place == both[1].origin.place
        are_loops = count > 1 or (count == 1 < most and is_one_statement)
        # Where history has lost the start of a loop, its end is all that there is to go by.
        span = slice(count) if all(runs.is_whole for runs in both) else slice(-count, None)
        steps = [runs.steps[span if are_loops else slice(-1, None)] for runs in both]
        try:
            replays = [Runs.frames(*each, "it") for each in zip(both, steps, strict=True)]
            for k, values in enumerate(zip(*replays, strict=True)) if are_loops else ():
                if self._unequal(*map(_values, values)) is not None:
                    return self._leaves(steps[0][k].number, steps[1][k].number)
            if are_loops:
                return None
        except OverwrittenError:
            pass
        if self.offset(x, y) is None:
            return None
        return self._leaves(x.state.step, y.state.step) if x.inputs and y.inputs else (x, y)

    def _leaves(self, first: int, second: int) -> tuple[Op, Op]:
        return self._pasts[0].leaf(first), self._pasts[1].leaf(second)

    def earliest(self, x: Op, y: Op) -> Difference:
        """Go back through the operands that differ, to the oldest call that has none."""
        todo, ends = [(x, y)], list[Any]()
        seen = set(todo)
        while todo:
            x, y = todo.pop()
            calls = [past.opened(node) for past, node in zip(self._pasts, (x, y), strict=True)]
            operands = [*map(_operands, self._pasts, calls)]
            is_alike = len(operands[0]) == len(operands[1]) and word(calls[0]) == word(calls[1])
            is_end, is_known, given = True, not any(map(is_lost, calls)), []
            for pair in zip(*operands, strict=True) if is_alike else ():
                try:
                    if pair[0].shape != pair[1].shape or self.offset(*pair) is None:
                        continue
                except OverwrittenError:
                    is_known = False
                    continue
                if self._is_inline(pair[0], calls[0]):
                    given.append(pair)
                    continue
                is_end = False
                if pair not in seen:
                    seen.add(pair)
                    todo.append(pair)
            if is_end:
                ends.append((x.state.step, len(ends), (x, y), calls, given, is_known))
        _, _, pair, calls, given, is_known = min(ends)
        return self._report(pair, calls, given, is_known)

    def _is_inline(self, operand: Op, call: Op) -> bool:
        """Whether an operand is a number or one of NumPy's arrays, given to the call itself."""
        opened = self._pasts[0].opened(operand)
        is_given = not (opened.inputs or is_lost(opened) or getattr(opened, "sources", None))
        return type(opened) is Constant or (is_given and opened.origin.place == call.origin.place)

    def _report(self, pair: Any, calls: list[Op], given: list[Any], is_known: bool) -> Difference:
        at, (first, second) = self._element(pair)
        is_one_call = calls[0].origin.place == calls[1].origin.place
        call = min(calls, key=lambda node: node.origin.run) if is_one_call else calls[0]
        name = word(calls[0]) + subscript(at)
        verb = "first differ at" if is_known else "already differ at"
        lines = [f"The runs {verb} {name}: {first!s} against {second!s}.", traced(call.origin)]
        if word(calls[0]) != word(calls[1]):
            lines += f"The second has {word(calls[1])} there.", traced(calls[1].origin)
        for operand in given:
            where, values = self._element(operand)
            kind = f"input{subscript(where)}" if where else "constant"
            lines.append(f"It was given a different {kind}: {values[0]!s} against {values[1]!s}.")
        if not is_known:
            lines.append(f"History ends there. To see further back, {HISTORY_ADVICE}.")
        line, text = Line.of(call.origin), "\n".join(lines)
        return Difference(
            word(calls[0]), at, (first, second), call.origin.run, *line, is_known, text
        )

    def _element(self, pair: tuple[Op, Op]) -> tuple[tuple[int, ...], tuple[Any, Any]]:
        at = unravel(self.offset(*pair) or 0, pair[0].shape)
        return at, (read(pair[0], at)[()], read(pair[1], at)[()])


def _values(value: Any) -> Array:
    return read(value, grid(whole(value.shape))) if isinstance(value, Op) else np.asarray(value)


def _operands(past: Recollection, call: Op) -> list[Op]:
    """The arrays and numbers that go into a call, each without the views that it comes through."""
    if isinstance(call, Recalled):
        return call.sources
    found: list[Op] = []
    seen, stack = {call}, [*reversed(call.inputs)]
    while stack:
        node = stack.pop()
        opened = past.opened(node)
        if not (is_part_of(node, call) or is_view(opened)):
            found.append(node)
        elif node not in seen:
            seen.add(node)
            stack += reversed(opened.inputs)
    return found
