"""Gives NumPy's floating-point warnings for lazy work, at the line that wrote the op.

A kernel only says that something in it went wrong, and may say so of a value that nobody uses. So
its steps are replayed in NumPy, which says where. A device says nothing, and its values are looked
through when they are read.
"""

from __future__ import annotations

import functools
import warnings
import weakref
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from ..ops import table
from ..ops.graph import inputs_first
from ..ops.leaves import Constant
from ..ops.node import LARGE_SIZE, Op, graph_lock
from ..ops.origin import Origin
from ..ops.pointwise import Cond
from ..runtime import faults, flags
from ..runtime.caches import Cache
from ..runtime.flags import DIVIDE, INVALID, OVERFLOW
from ..runtime.interrupts import suppressed
from ..runtime.types import Array
from .bisection import approached, opened
from .checkpoints import count_nonfinite
from .history import file, step_of
from .journal import NODE
from .recall import MOST_REPLAYED, Replay, Step, step_at
from .retention import first_birth, past

Alarm = tuple[Origin, str]

# The ops that can raise each flag from finite operands, the likeliest first. An overflow or a
# division by zero is what leads to most invalid values.
_RAISERS = {
    DIVIDE: "divide log log2 log10 log1p reciprocal pow atanh floor_divide",
    OVERFLOW: "exp exp2 expm1 pow sinh cosh square multiply cast divide prod matmul add sum",
    INVALID: "sqrt log log2 log10 log1p pow acos asin acosh atanh divide remainder fmod",
}
_FLAGGING = "host", "native"
_MOST_HABITS = 256
_TINY = 1e-30


def check(results: Sequence[Op], nodes: Sequence[Op] = ()) -> None:
    """Warn of what an evaluation has just met. `flags.blamed` has places among its `nodes`."""
    if flags.raised or flags.blamed:
        _investigate(results, nodes)
    for node in results:
        if (buffer := node.state.buffer) is not None and buffer.platform.name not in _FLAGGING:
            buffer._audit = functools.partial(_audit, weakref.ref(node))


def _investigate(results: Sequence[Op], nodes: Sequence[Op]) -> None:
    launches = [*flags.blamed, (flags.take(), [])]
    flags.clear()
    evaluated = {*results}
    inside = inputs_first(results, lambda n: n.inputs if n in evaluated or not n.buffer else ())
    own = [node for node in inside if node.inputs and (node in evaluated or not node.buffer)]
    guarded = _guarded(own)
    raised, guess = 0, None
    for bits, places in launches:
        raised |= bits
        blamed = [nodes[k] for k in places if k < len(nodes)] or own
        if suspects := _suspects([node for node in blamed if node not in guarded], bits):
            (first, bit), *others = suspects
            rivals = tuple((node.origin.site, node.origin.run) for node, _ in others)
            name = getattr(first.row and first.row.function, "__name__", first.name)
            message, origin = f"{faults.WORDS[bit]} encountered in {name}", first.origin
            fault = faults.Fault(origin.site, origin.run, origin.name or name, message, rivals)
            faults.noted.add(fault)
            guess = guess or [(origin, message)]
    if not any(raised & node.origin.warns for node in own):
        return
    is_spoilt = any(count_nonfinite(node.buffer) for node in results)
    guards = any(_discards(node) and node.size >= LARGE_SIZE for node in own)
    if (is_spoilt or not guards) and _is_due((raised, is_spoilt), results):
        file(results)
        leaves = {n.state.step: n.buffer for n in inside if n.buffer and n not in evaluated}
        known = {k: each._host() for k, each in leaves.items() if k and not each._failure}
        targets = [node.state.step for node in results]
        found, is_sure = _replayed(opened(targets, known)[0], targets)
        runs = {(node.origin.site, node.origin.run) for node in own}
        found = [alarm for alarm in found if (alarm[0].site, alarm[0].run) in runs]
        _warn(found if found or is_sure or not is_spoilt else guess or ())


def _guarded(nodes: list[Op]) -> set[Op]:
    """Those that go into a `where` on their own line, which is likely there to discard them."""
    found: set[Op] = set()
    for node in reversed(nodes):
        if node in found or _discards(node):
            found.update(each for each in node.inputs if each.origin.lineno == node.origin.lineno)
    return found


def _suspects(nodes: list[Op], bits: int) -> list[tuple[Op, int]]:
    """The nodes that can have raised some flags, each with its flag, the likeliest first."""
    return [
        (node, bit)
        for bit, names in _RAISERS.items()
        for name in (names.split() if bits & bit else ())
        for node in nodes
        if node.inputs and node.name == name and not _only_scales(node)
    ]


def _only_scales(node: Op) -> bool:
    divisor = node.inputs[-1]
    is_safe = type(divisor) is Constant and bool(abs(divisor.value) > _TINY)
    return node.row is table.DIVIDE and is_safe


def _audit(reference: weakref.ref[Op], values: Array) -> None:
    """Warn of the birth of any NaN or infinity among the values that a device has given."""
    node = reference()
    if node is None or not node.origin.warns or values.dtype.kind not in "fc":
        return
    with np.errstate(all="ignore"):
        # One pass with no temporary, after which only an overflow needs a closer look.
        is_spoilt = not np.isfinite(np.vdot(values, values)) and count_nonfinite(values)
    if is_spoilt and node.size <= MOST_REPLAYED and _is_due(None, [node]):
        with graph_lock:
            step = step_at(step_of(node))
            past.trace_births()
            target = step.maker or step.number  # type: ignore[union-attr]
            if sources := past.tainted_sources(target):
                target = first_birth(sources).maker
            found: list[Alarm] = []
            while target and not found and past.epoch_of(target):
                steps, known = approached(target)
                found, _ = _replayed(steps, [steps[-1].number])
                counts = [(count_nonfinite(s.how), s.number) for s in steps if s.number in known]
                target = max([each for each in counts if each[0]], default=(0, 0))[1]
        _warn(found)


def _discards(node: Op) -> bool:
    return type(node) is Cond or node.row is table.SCALE


class _Log(list[str]):
    write = list.append


def _replayed(steps: list[Step], targets: list[int]) -> tuple[list[Alarm], bool]:
    """The errors that NumPy meets on the way to some steps, and whether it could do them all."""
    log, is_sure = _Log(), False
    carried: dict[int, set[tuple[int, str]]] = {}
    by_number = {step.number: step for step in steps}
    with np.errstate(all="log", under="ignore", call=log), suppressed(IndexError, ValueError):
        is_whole = True
        for step, value in Replay(steps):
            is_whole &= value is not None and not isinstance(value, Op)
            inherited = set().union(*[carried.get(source, ()) for source in step.operands])
            messages = [text.removeprefix("Warning: ").strip() for text in log]
            if (inherited or messages) and step.kind == NODE and _is_finite(value):
                # What goes wrong inside a function that gives finite values is its own affair.
                others = {e for e in inherited if not _is_one_call(by_number[e[0]], step)}
                inherited = set() if _discards(step.how) else others
                messages = [] if step.how.row and not step.how.row.is_ufunc else messages
            log.clear()
            carried[step.number] = inherited | {(step.number, text) for text in messages}
        is_sure = is_whole
    flags.clear()
    found = sorted(set().union(*[carried.get(target, ()) for target in targets]))
    met = [(by_number[number], text) for number, text in found]
    return [(step.origin, text) for step, text in met if step.kind == NODE], is_sure


def _is_finite(value: Any) -> bool:
    return value is not None and not isinstance(value, Op) and not count_nonfinite(value)


def _is_one_call(inner: Step, outer: Step) -> bool:
    return inner.site is outer.site and inner.run == outer.run


_habits: Cache[Hashable, list[Any]] = Cache(_MOST_HABITS)


def _is_due(kind: Hashable, results: Sequence[Op]) -> bool:
    """A loop that meets the same error in every step is looked into ever more rarely."""
    key = kind, *[node.origin.site for node in results]
    habit = _habits.get(key)
    if habit is None or habit[0] is not warnings.filters or habit[1] != warnings.filters:
        habit = _habits.put(key, [warnings.filters, list(warnings.filters), 0])
    habit[2] += 1
    return not habit[2] & (habit[2] - 1) or habit[2] < 4


def _warn(alarms: Iterable[Alarm]) -> None:
    wanted = [
        (origin.site.call, message)
        for origin, message in alarms
        for bit, word in faults.WORDS.items()
        if bit & origin.warns and message.startswith(word)
    ]
    for call, message in dict.fromkeys(wanted):
        faults.warn(call, message)
