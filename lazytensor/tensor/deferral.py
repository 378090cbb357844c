"""Notes a loop's calls on a compiled platform, in place of building their nodes.

The calls since nodes were last needed are a *passage*. Each call follows an edge of a trie, which
knows its result's shape, so the trie's node says all about a passage but its arrays, numbers and
offsets. `transforms/passages` grows the trie, and ends a passage by building its nodes after all or
by replaying a plan. The build compiles this module if it can.
"""

from __future__ import annotations

import functools
import sys
import threading
import weakref
from array import array
from collections.abc import Callable
from types import FrameType
from typing import Any, TypeVar

import numpy as np

from ..engine.costs import EAGER_SIZE
from ..engine.recurrence import recurrence
from ..ops.leaves import Constant
from ..ops.node import LARGE_SIZE, graph_lock
from ..ops.origin import is_ours
from ..runtime import flags, selector
from ..runtime.places import RECORDED_PASSES
from ..runtime.sites import sites
from . import above, parting, positions, primitives, spans
from .callers import needs_ndarrays
from .fields import Core
from .parting import REALS
from .tracing import under_way

Lazy = TypeVar("Lazy", bound=Callable[..., Any])
# Cython would take these builtins exactly, and deferral.pxd gives C types in their place.
Word = int
Flag = bool

FUNCTION, ARITHMETIC, GET, SET = range(4)
"""The ways of calling. All but the first have numbers or offsets that may vary."""
NEW, FIRST, NOTHING, OTHER = range(4)
"""What a call may return: one new tensor, its first argument, `None`, or anything else."""
REFUSED, OVER = object(), object()
"""In place of a turn: the call has to build its nodes, or the passage ends before it."""
WRAPPERS = __name__, f"{__package__}.core", f"{__package__}.calls"
"""The modules between a caller and a lazy method, which have frames unless they are compiled."""

_IS_COMPILED = not __file__.endswith(".py")
_FUNCTION, _GET, _SET = FUNCTION, GET, SET
_NEW, _FIRST, _NOTHING = NEW, FIRST, NOTHING
_REFUSED, _OVER = REFUSED, OVER
_LARGE, _EAGER, _recurrence = LARGE_SIZE, EAGER_SIZE, recurrence
_PLAIN = frozenset({int, bool, str, type, type(None), type(...), np.ufunc})
_SCALARS = REALS | {complex, np.bool_, np.complex64, np.complex128}
_UNCOMPILED = frozenset({"host", "dask"})
_MOST_ITEMS = 64
_MOST_DEPTH = MOST_DEPTH = 8
"""Of nested lists. Compiled code has no other limit on recursion, and a list may hold itself."""
_UNCOUNTED = array("q", [0])
_lock, _tracing, _entries, _reference = graph_lock, under_way, sites.entries, weakref.ref
_is_nested = graph_lock._is_owned  # type: ignore[attr-defined]
_modes, _scope, _sites = flags.modes, flags.scope, sites
_main = MAIN_THREAD = threading.main_thread().ident or 0


class Function:
    """An object that is called or subscripted, and that always does the same."""

    __slots__ = ()


class Value:
    """A tensor of a passage, at whatever time the passage comes."""

    def __init__(self, number: Word, guise: Any, storage: Value | None) -> None:
        self.number = number
        self.guise = guise
        self.storage = storage or self
        """The first value on the same cell."""
        self.shape, self.dtype, self.scalar = guise.shape, guise.dtype, guise.scalar
        self.size = guise.size
        self.input = -1
        """Its place among the passage's inputs, if it is the whole of one."""
        self.mask: Value | None = None
        """If it has one, its tensor has only the elements that this picks, and no shape yet."""


class Turn:
    """A node of the trie: the passages that have had the same calls so far."""

    def __init__(self, step: Any, values: Any = (), written: Any = ()) -> None:
        self.step = step
        """The last thing done, which leads back to all the rest."""
        self.values = values
        """Those that it has added."""
        self.written = written
        """The places of the inputs that it may write."""
        self.answer = OTHER
        """What the call returns."""
        self.onward: dict[Any, Any] = {}
        self.last: Turn | None = None
        """Where the last call from here led, which is most likely where the next will."""
        self.key: list[Any] = []
        """That of the call."""
        self.position = self.caller = 0
        self.site: Any = None
        """Where that call was made, which keeps the code at those two addresses."""
        self.counter = _UNCOUNTED if step.site is None else step.site.call.counter


class Passage:
    """What varies from one time to the next. It lives while a tensor depends on it."""

    __slots__ = (
        *("__weakref__", "ended_at", "given", "inputs", "is_named", "is_torn", "numbers"),
        *("offsets", "passage", "runs", "tensors", "turn"),
    )

    def __init__(self, root: Turn, is_named: Flag) -> None:
        self.turn = root
        self.is_named = is_named
        """Whether it began while a compiled platform was asked for."""
        self.passage = _reference(self)
        """What marks its cells. It stands in for the cell of each of its results."""
        self.inputs: list[Any] = []
        """Each one's cell, weakly, with the source and the claim that this had: see `late`."""
        self.tensors: list[Any] = []
        """For each value, a weak reference to the tensor that was made for it, or `None`."""
        self.runs: list[Any] = []
        self.numbers: list[Any] = []
        self.offsets: list[Any] = []
        """For each subscript and view, the lowest position that it covers on each axis."""
        self.given: list[Any] = []
        """Those subscripts and views themselves."""
        self.is_torn = False
        """Whether the lists have items beyond `turn`, which only its end may follow."""
        self.ended_at: Turn | None = None


class _State:
    def __init__(self) -> None:
        self.root: Turn | None = None
        self.latest: Any = None
        """The mark of the last passage to begin."""
        self.is_away = False
        """Whether the last to end was replayed on a device, which may well need the next array."""
        self.kind: Any = None
        """The class of tensors."""
        self.asked: Any = None, None
        """What `flags` last said about `errstate` and the warnings' filters."""


state = _State()
_state = state


def _current() -> Passage | None:
    passage: Passage | None = None if _state.latest is None else _state.latest()
    return passage if passage is not None and passage.ended_at is None else None


def is_named() -> Flag:
    """Whether a passage is under way on a platform that the program has asked for."""
    passage = _current()
    return passage is not None and passage.is_named


def is_awaited(tensor: Core) -> Flag:
    """Whether a tensor that hot work doesn't have is better left to the passage under way."""
    if tensor._fields is None:
        return False
    cell = tensor._fields[0]
    if type(cell) is Passage or tensor._fields[2] is None or cell.writer is not None:
        return True
    if cell.passage is not None and cell.passage is _state.latest and _current() is not None:
        return True
    node = cell.bare or cell.node
    if node.pin is not None:
        return node.pin not in _UNCOMPILED
    buffer = node.buffer
    is_recorded = node.size >= _EAGER and _recurrence.family is not None
    if is_recorded and primitives.thread() == _main and selector.requested() is None:
        return True
    return takes_new(node.size) if buffer is None else buffer.platform.memory != "host"


def takes_new(size: float) -> Flag:
    """Whether a new array of this size is better made by the passage under way."""
    return size >= _LARGE and _current() is not None


def _is_wanted(values: Any, depth: Word) -> Word:
    """1 if a tensor among some values calls for a passage, -1 if there is none, and otherwise 0."""
    found = -1
    for value in values:
        if isinstance(value, Core):
            if is_awaited(value):
                return 1
            found = 0
        elif (type(value) is tuple or type(value) is list) and len(value) <= _MOST_ITEMS:
            found = max(found, _is_wanted(value, depth + 1)) if depth < _MOST_DEPTH else 1
            if found > 0:
                return 1
    return found


def _is_asked_for() -> Flag:
    platform = selector.requested()
    return platform is not None and platform.name not in _UNCOMPILED


def _is_deferred(args: Any) -> Flag:
    wanted = _is_wanted(args, 0)
    is_expected = wanted < 0 and (_state.is_away or _current() is not None)
    return wanted > 0 or is_expected or is_named() or _is_asked_for()


def deferring(lazy: Lazy, way: Word) -> Lazy:
    """A function that notes a call of a lazy one, if it can. That only ever builds nodes."""

    def method(*args: Any, **kwargs: Any) -> Any:
        if _is_deferred(args):
            return deferred(lazy, way, args, kwargs)
        return lazy(*args, **kwargs)

    return functools.update_wrapper(method, lazy)  # type: ignore[return-value]


def takes(tensor: Core) -> Flag:
    """Whether the passage under way has a tensor, so that hot work needn't be asked about it."""
    if tensor._fields is None or _state.latest is None:
        return False
    cell = tensor._fields[0]
    return type(cell) is Passage or cell.passage is _state.latest


def deferred(lazy: Any, way: Word, args: Any, kwargs: Any) -> Any:
    """The result of a call that is noted if it can be. `kwargs` may be `None`."""
    found = _OVER
    while found is _OVER:
        found = _answer(lazy, way, args, kwargs)
    if found is not _REFUSED:
        return found
    return lazy(*args, **kwargs) if kwargs else lazy(*args)


def _site(passage: Passage | None) -> Any:
    """The site of the user's call, or `None` for a call by this package or a compiled library."""
    if not _IS_COMPILED:
        return _site_of(sys._getframe())
    position, caller = primitives.position(), spans.caller_position()
    turn = None if passage is None else passage.turn
    if turn is not None and turn.position == position and turn.caller == caller:
        return turn.site
    site = _entries.get((position, caller), _REFUSED)
    if site is _REFUSED:
        site = _entries[position, caller] = _site_of(primitives.caller())
    if turn is not None and site is not None:
        turn.position, turn.caller, turn.site = position, caller, site
    return site


def _site_of(frame: FrameType | None) -> Any:
    while frame is not None and frame.f_globals.get("__name__") in WRAPPERS:
        frame = frame.f_back
    if frame is None:
        return None
    # This also keeps the frame's code, and so its address, for as long as the entry.
    site = sites.at(frame)
    return None if is_ours(frame.f_code) or needs_ndarrays(frame) else site


def _answer(lazy: Any, way: Word, args: Any, kwargs: Any) -> Any:
    if _tracing or primitives.thread() != _main or _is_nested():
        return _REFUSED
    passage = _current()
    site = _site(passage)
    asked = _state.asked
    if asked[0] is not _modes() or asked[1] != _scope.filters:
        asked = _state.asked = tuple(flags.asked())
    if site is None:
        return _REFUSED
    if asked[3]:
        # An error must raise at its line, so hot work has been kept from this call in vain.
        _recurrence.earn(-1)
        return _REFUSED
    if passage is None:
        passage = Passage(_state.root or above.passages.forget(), _is_asked_for())
        _state.latest, _state.kind, _state.is_away = passage.passage, above.lt.Tensor, False
    found = _OVER
    with _lock:
        if not passage.is_torn:
            found = _noted(passage, [lazy, site, asked[2]], way, args, kwargs)
    # Until a place is hot, nothing runs unasked for its sake.
    if found is _OVER or (found is _REFUSED and site.call.counter[0] >= RECORDED_PASSES):
        family = _recurrence.family
        above.passages.cut(passage)
        if family is not None and _recurrence.family is None:
            return _REFUSED
    elif found is _REFUSED:
        above.passages.build(passage)
    return found


def _noted(passage: Passage, key: list[Any], way: Word, args: Any, kwargs: Any) -> Any:
    """A call's result, once the passage has the call."""
    numbers: list[Any] = []
    offsets: list[Any] = []
    first: Value | None = None
    is_operator = way != _FUNCTION and way != _GET and not kwargs
    for at, value in enumerate(args):
        if at == 1 and way >= _GET and first is not None:
            mark = len(key)
            if first.mask is None and parting.subscript(value, first.shape, key, offsets):
                continue
            del key[mark:], offsets[:]
            if not _described(passage, value, key):
                return _REFUSED
            continue
        if is_operator and parting.number(value, args, key):
            numbers.append(value)
        elif not _described(passage, value, key):
            return _REFUSED
        elif at == 0 and type(key[-1]) is Value:
            first = key[-1]
    for name, value in kwargs.items() if kwargs else ():
        key.append(name)
        if not _described(passage, value, key):
            return _REFUSED
    before = passage.turn
    turn = before.last
    if turn is None or turn.key != key:
        found = before.onward.get(tuple(key)) or above.passages.extended(
            passage, way, tuple(key), args, kwargs or {}, numbers, offsets
        )
        if found is _REFUSED or found is _OVER:
            return found
        turn = before.last = found
        turn.key = key
    passage.is_torn = True
    passage.runs.append(turn.counter[0])
    if numbers:
        passage.numbers.extend(numbers)
    if offsets:
        passage.offsets.extend(offsets)
        passage.given.append(args[1])
    for at in turn.written:
        cell = passage.inputs[at][0]()
        if cell is not None and cell.writer is None:
            cell.surrender(passage)
    if turn.answer == _NEW:
        found = _made(passage, turn.values[0])
    elif turn.answer == _FIRST or turn.answer == _NOTHING:
        found = args[0] if turn.answer == _FIRST else None
    else:
        found = turn.step.returned([_made(passage, each) for each in turn.values], args, kwargs)
    passage.turn = turn
    passage.is_torn = False
    # A signal's handler may have ended it meanwhile.
    if passage.ended_at is not None and passage.ended_at is not turn:
        return _REFUSED
    turn.counter[0] += 1
    _sites.latest = None
    return found


def _made(passage: Passage, value: Value) -> Core:
    tensor: Core = primitives.blank(Core, _state.kind)
    shape = value.shape if value.mask is None else None
    tensor._fields = passage, value, shape, value.dtype, value.scalar
    tensor._array = tensor._memory = tensor._evaluated = tensor._term = None
    tensor._place = tensor._step = 0
    tensor._size = value.size
    passage.tensors.append(primitives.reference(tensor))
    return tensor


def _described(passage: Passage, value: Any, key: list[Any], depth: Word = 0) -> Flag:
    """Add to a key all that an argument can mean to a call, if that can be said."""
    if isinstance(value, Core):
        found = _value_of(passage, value)
        key.append(found)
        return found is not None
    kind = type(value)
    key.append(kind)
    if kind is tuple or kind is list or kind is slice:
        items = (value.start, value.stop, value.step) if kind is slice else value
        key.append(len(items))
        if len(items) > _MOST_ITEMS or depth > _MOST_DEPTH:
            return False
        for item in items:
            is_known = kind is not slice or parting.is_bound(item)
            if not (is_known and _described(passage, item, key, depth + 1)):
                return False
        return True
    if kind in _PLAIN or (kind is float and abs(value) > 0) or issubclass(kind, Function):
        key.append(value)
    elif kind in _SCALARS:
        # Only bits tell 0.0 from -0.0, or a NaN from its negative.
        key.append(np.asarray(value).tobytes())
    else:
        key.append(value)
        return isinstance(value, np.dtype) and value.metadata is None
    return True


def _value_of(passage: Passage, tensor: Core) -> Value | None:
    """What a tensor is to a passage, of which it becomes an input if need be."""
    fields = tensor._fields or tensor._record()
    cell = fields[0]
    if cell is passage:
        return fields[1]  # type: ignore[no-any-return]
    if type(cell) is Passage or fields[2] is None:
        return None
    if cell.passage is not passage.passage and not _taken(passage, cell):
        return None
    if fields[1] or fields[4]:
        return above.passages.shown(passage, tensor)  # type: ignore[arg-type]
    if cell.base is None:
        cell.base = _reference(tensor)
    return cell.value  # type: ignore[no-any-return]


def _taken(passage: Passage, cell: Any) -> Flag:
    """Make a cell an input, unless it is lent or can't be used with the others."""
    bare = cell.bare if cell.thread == _main else None
    node = bare or cell.current()
    if cell.loan is not None:
        return False
    may_index = is_away = False
    if node.size >= _LARGE:
        buffer = node.buffer
        is_away = positions.is_away(node) if buffer is None else not buffer._resident("host")
        may_index = buffer is not None and not is_away and node.dtype.kind in "iu"
    key = node.shape, node.dtype, node.pin, type(node) is Constant, may_index, is_away
    found = passage.turn.onward.get(key) or above.passages.admitted(passage, key)
    if found is _REFUSED:
        return False
    turn: Turn = found
    # A signal's handler may have used the cell meanwhile, and can't run until it is marked.
    if (cell.bare or cell.node) is not node or cell.thread != _main:
        return False
    passage.is_torn = True
    cell.value, cell.thread, cell.passage = turn.values[0], None, passage.passage
    passage.inputs.append((_reference(cell), node, None if bare else cell._claim))
    passage.tensors.append(None)
    passage.turn = turn
    passage.is_torn = False
    return True


def living(passage: Passage) -> dict[int, Any]:
    """The tensors that it has made and that are still alive, by their values' numbers."""
    found = {}
    for number in range(passage.turn.step.values):
        made = passage.tensors[number]
        if made is not None and (tensor := made()) is not None:
            found[number] = tensor
    return found


def remains(inputs: list[Any], made: dict[int, Any], asked: Any) -> Any:
    """The numbers of the `living`, the places of the living inputs, and the numbers asked for."""
    kept = [place for place in range(len(inputs)) if inputs[place][0]() is not None]
    known = {id(tensor) for tensor in asked}
    wanted = [number for number, tensor in made.items() if id(tensor) in known]
    return tuple(made), tuple(kept), tuple(wanted)


def demand(tensors: Any, platform: Any = None) -> None:
    """Have the passage that some tensors wait for compute them, if it has a plan to."""
    tensor: Core
    for tensor in tensors:
        cell = tensor._fields and tensor._fields[0]
        if cell and cell.passage is not None and (type(cell) is Passage or cell.writer is not None):
            above.passages.finish(cell.passage(), tensors, platform)
            return
