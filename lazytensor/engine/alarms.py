"""Gives NumPy's floating-point warnings for lazy work, at the line that wrote the op.

A kernel only says that something in it went wrong, and may say so of a value that nobody uses. So
its steps are replayed in NumPy, which says where. A device says nothing, and its values are looked
through when they are read.
"""

from __future__ import annotations

import functools
import itertools
import sys
import warnings
import weakref
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..ops import table
from ..ops.graph import reachable
from ..ops.node import LARGE_SIZE, Op, graph_lock
from ..ops.origin import Origin
from ..ops.pointwise import Cond
from ..runtime import flags
from ..runtime.caches import Cache
from ..runtime.flags import DIVIDE, INVALID, OVERFLOW
from ..runtime.interrupts import suppressed
from ..runtime.types import Array
from .checkpoints import count_nonfinite
from .history import file, step_of
from .journal import CONSTANT, NODE, WIDTH
from .recall import MOST_REPLAYED, Step, ancestry, needs, replay, step_at
from .retention import first_birth, past

WORDS = {DIVIDE: "divide by zero", OVERFLOW: "overflow", INVALID: "invalid value"}
# The ops that can raise each flag from finite operands, the likeliest first.
_RAISERS = {
    DIVIDE: "divide log log2 log10 log1p reciprocal pow atanh floor_divide",
    OVERFLOW: "exp exp2 expm1 pow sinh cosh square multiply cast divide prod matmul add sum",
    INVALID: "sqrt log log2 log10 log1p pow acos asin acosh atanh divide remainder fmod",
}
_FLAGGING = "host", "native"
_MOST_HABITS = 256
_FLAG_BITS = 4
"""The journal has a number for each launch that raised flags, followed by the flags."""
_launches = itertools.count()


class Alarm(NamedTuple):
    step: Step
    bit: int
    message: str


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
    inside = reachable(results, lambda n: n.inputs if n in evaluated or not n.buffer else ())
    file(results)
    leaves = {n.state.step: n.buffer for n in inside if n.buffer and n not in evaluated}
    targets = [node.state.step for node in results]
    own = ancestry(targets, lambda step: () if step.number in leaves else step.operands)
    own = [step for step in own if step.kind == NODE and step.number not in leaves]
    raised = 0
    for bits, places in launches:
        raised, mark = raised | bits, next(_launches) << _FLAG_BITS | bits
        blamed = {nodes[k].state.step for k in places if k < len(nodes)}
        for step in own if bits else ():
            if step.number in blamed or not blamed:
                word = WIDTH * (step.number - past.epoch.start) + 3
                past.epoch.words[word] = past.epoch.words[word] or mark
    if not any(raised & step.how.origin.warns for step in own):
        return
    is_spoilt = any(count_nonfinite(node.buffer) for node in results)
    guards = any(_discards(step.how) and step.how.size >= LARGE_SIZE for step in own)
    if (is_spoilt or not guards) and _is_due((raised, is_spoilt), results):
        known = {
            k: buffer._host() for k, buffer in leaves.items() if buffer and not buffer._failure
        }
        found, is_sure = _replayed(targets, known)
        numbers = {step.number for step in own}
        found = [alarm for alarm in found if alarm.step.number in numbers]
        _warn(found if found or is_sure or not is_spoilt else suspects(targets, numbers)[:1])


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
            found, _ = _replayed([target], {})
        _warn(found)


def _discards(node: Op) -> bool:
    return type(node) is Cond or node.row is table.SCALE


class _Log(list[str]):
    write = list.append


def _replayed(targets: list[int], known: dict[int, Any]) -> tuple[list[Alarm], bool]:
    """The errors that NumPy meets on the way to some steps, and whether it could do them all."""
    steps = ancestry(targets, lambda step: () if step.number in known else needs(step))
    log, is_sure = _Log(), False
    carried: dict[int, set[tuple[int, str]]] = {}
    by_number = {step.number: step for step in steps}
    with np.errstate(all="log", under="ignore", call=log), suppressed(IndexError, ValueError):
        is_whole = True
        for step, value in replay(steps, (), known):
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
    return [
        Alarm(by_number[number], bit, text)
        for number, text in found
        for bit, word in WORDS.items()
        if text.startswith(word)
    ], is_sure


def _is_finite(value: Any) -> bool:
    return value is not None and not isinstance(value, Op) and not count_nonfinite(value)


def _is_one_call(inner: Step, outer: Step) -> bool:
    return inner.site is outer.site and inner.run == outer.run


def suspects(targets: Iterable[int], among: set[int] | None = None) -> list[Alarm]:
    """Without values to go by: the ops that may have raised the first flag in the past of steps."""
    steps = ancestry(targets, lambda step: (step.maker,) if step.maker else step.operands)
    guarded: set[int] = set()
    for step in reversed(steps):
        if step.kind == NODE and (_discards(step.how) or step.number in guarded):
            guarded.update(source for source in step.operands if _is_on_line(source, step))
    found: list[tuple[int, Alarm]] = []
    for step in steps:
        if step.kind != NODE or step.number in guarded or (among and step.number not in among):
            continue
        if found and step.extra != found[0][1].step.extra:
            if not step.extra:
                continue
            break
        for bit, names in _RAISERS.items():
            if step.extra & bit and step.how.name in names.split() and not _scales(step):
                name = getattr(step.how.row and step.how.row.function, "__name__", step.how.name)
                alarm = Alarm(step, bit, f"{WORDS[bit]} encountered in {name}")
                # An overflow or a division by zero is what makes most invalid values.
                found.append((names.split().index(step.how.name) + 100 * (bit == INVALID), alarm))
    return [alarm for _, alarm in sorted(found, key=lambda pair: pair[0])]


def _is_on_line(number: int, other: Step) -> bool:
    step = step_at(number)
    return bool(step and step.site and step.site.call.lineno == other.site.call.lineno)


def _scales(step: Step) -> bool:
    """Whether a step only divides by a constant, or raises to a whole one."""
    last = step_at(step.operands[-1])
    if last is None or last.kind != CONSTANT or step.how.name not in ("divide", "pow"):
        return False
    return bool(abs(last.how) > 1e-30 if step.how.name == "divide" else last.how == 1)


_habits: Cache[Hashable, list[Any]] = Cache(_MOST_HABITS)


def _is_due(kind: Hashable, results: Sequence[Op]) -> bool:
    """A loop that meets the same error in every step is looked into ever more rarely."""
    key = kind, *[node.origin.site for node in results]
    habit = _habits.get(key)
    if habit is None or habit[0] is not warnings.filters or habit[1] != warnings.filters:
        habit = _habits.put(key, [warnings.filters, list(warnings.filters), 0])
    habit[2] += 1
    return not habit[2] & (habit[2] - 1) or habit[2] < 4


_registries: dict[str, dict[Any, Any]] = {}


def _warn(alarms: Iterable[Alarm]) -> None:
    once: dict[Hashable, tuple[Origin, str]] = {}
    for step, bit, message in alarms:
        if step.kind == NODE and bit & step.how.origin.warns:
            once.setdefault((step.site.call, message), (step.origin, message))
    for origin, message in once.values():
        name = origin.site.call.module
        if name in sys.modules:
            registry = vars(sys.modules[name]).setdefault("__warningregistry__", {})
        else:
            registry = _registries.setdefault(origin.filename, {})
        warnings.warn_explicit(
            message, RuntimeWarning, origin.filename, origin.lineno, name, registry
        )
