"""The recordings of one jitted function: which serves a call, and when to make another.

The build compiles this module if it can.
"""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Collection, Hashable
from typing import Any

from ..engine.history import Form
from ..ops.following import followers
from ..runtime.errors import TraceError
from ..runtime.flags import asked
from ..runtime.sites import rehearsed, sites
from ..tensor import late
from ..tensor.cell import Cell
from ..tensor.promotion import WeakFloat
from ..tensor.tensor import Tensor
from ..tensor.tracing import current, mappings, under_way
from .effects import complete, has_effects
from .recording import Recording
from .rehearsal import Rehearsal
from .signature import Copies, flatten
from .watching import Watch

_MOST_SIGNATURES = 128
_MOST_VARIANTS = 4
# A first call may fill a cache or import a module, so it takes a second with effects to give up.
_MOST_REFUSALS = 2
# Traces are paid for out of credit, so that what changes at every call costs few of them.
_MOST_CREDIT = 8
# A signature that has come back is likely to go on doing so, and may borrow.
_MOST_DEBT = 24
_EARNED_BY_REPLAY = 1 / 16
_EARNED_BY_PLAIN_CALL = 1 / 512
_Tensor = Tensor


class _Signature:
    def __init__(self) -> None:
        self.variants: tuple[Recording, ...] = ()
        """Recordings for different outside values, the latest first."""
        self.is_traced = False
        self.refusals = 0


class Repertoire:
    def __init__(self, function: Callable[..., Any], static: set[str | int]) -> None:
        self._function = function
        self._static = static
        self._signatures: dict[Hashable, _Signature] = {}
        self._credit: float = _MOST_CREDIT
        self._tracing = threading.RLock()
        self._form: Form | None = None
        """That of the recording which was last replayed."""

    def answer(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        # A replay doesn't tell `sites` that the last run of a call is over.
        sites.latest = None
        errors = asked()
        if errors.is_strict or followers or (under_way and (current.get() or mappings.get())):
            return self._plainly(args, kwargs)
        leaves: list[Any] = []
        signature = self._signature_of(args, kwargs, errors.warns, leaves)
        known = self._signatures.get(signature)
        for recording in () if known is None else known.variants:
            matched = recording.matched(leaves)
            if matched is not None:
                if recording.is_confused_by(matched):
                    return self._plainly(args, kwargs)
                self._credit += _EARNED_BY_REPLAY
                if recording.form is not self._form:
                    self._switch(recording.form)
                return recording.replay(matched, (args, kwargs))
        # A thread doesn't wait for another's trace, which may be waiting for it.
        if not (known and known.refusals >= _MOST_REFUSALS) and self._tracing.acquire(False):
            try:
                if (admitted := self._admitted(signature)) is not None:
                    return self._trace(admitted, args, kwargs, leaves)
            finally:
                self._tracing.release()
        return self._plainly(args, kwargs)

    def _signature_of(self, args: Any, kwargs: Any, warns: Any, leaves: list[Any]) -> Any:
        """Compiled code has no limit on recursion, so all but a plain tensor is for `flatten`."""
        key: list[Any] = [len(args), warns, *kwargs]
        seen: dict[int, int] = {}
        for position, value in enumerate(args):
            is_static, whole = position in self._static, None
            if type(value) is _Tensor and not is_static and id(value) not in seen:
                whole = late.described(value)
            if whole is None:
                flatten(value, is_static, leaves, key, seen)
            else:
                seen[id(value)] = len(key)
                key += whole
                leaves.append(value)
        for name, value in kwargs.items():
            flatten(value, name in self._static, leaves, key, seen)
        return tuple(key)

    def _switch(self, form: Form | None) -> None:
        """A call's runs are counted through all the recordings that have it."""
        last, self._form = self._form, form
        if last is not None:
            last.pause()
        if form is not None:
            form.resume()

    def _plainly(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self._switch(None)
        return self._function(*args, **kwargs)

    def _admitted(self, signature: Hashable) -> _Signature | None:
        """The signature's record, if it is to be traced."""
        known = self._signatures.get(signature)
        least = -_MOST_DEBT if known and not known.is_traced else 1
        if known is None:
            if len(self._signatures) >= _MOST_SIGNATURES:
                del self._signatures[next(iter(self._signatures))]
            known = self._signatures[signature] = _Signature()
        self._credit = min(self._credit + _EARNED_BY_PLAIN_CALL, _MOST_CREDIT)
        if self._credit < least:
            return None
        self._credit -= 1
        return known

    def _trace(
        self, known: _Signature, args: tuple[Any, ...], kwargs: dict[str, Any], leaves: list[Any]
    ) -> Any:
        def call(copies: Copies, watch: Watch | None = None) -> Any:
            positional = [copies.of(value, k in self._static) for k, value in enumerate(args)]
            named = {k: copies.of(value, k in self._static) for k, value in kwargs.items()}
            bound = functools.partial(self._function, *positional, **named)
            return watch.run(bound, [self._function, *copies.others]) if watch else bound()

        self._switch(None)
        watch = Watch()
        watched = functools.partial(call, watch=watch)
        try:
            with contextlib.ExitStack() as exclusion, rehearsed() as taken_back:
                run = Rehearsal(watched, leaves, watch.objects, (), exclusion)
                known.is_traced = True
                if has_effects(run, watch):
                    known.refusals += 1
                    taken_back.clear()
                    return complete(run, watch, leaves)
        except TraceError:
            if not watch.needs_values or watch.is_opaque or watch.has_changed():
                raise
            known.refusals = _MOST_REFUSALS
            return self._plainly(args, kwargs)
        # With no effects, running it again can't be seen. Outside tensors become arguments if it
        # writes into them, or if they may be why the last trace went stale.
        stale = {c: 0 for c in run.captured if known.variants and type(c.node) is not WeakFloat}
        lifted: Collection[Cell] = ()
        for cells in (stale | run.escaped, run.escaped):
            with contextlib.suppress(TraceError), rehearsed():
                run, lifted = Rehearsal(call, leaves, watch.objects, cells) if cells else run, cells
                break
        failed = run.escaped or run.error
        recording = None if failed else Recording(run, watch, lifted, (args, kwargs))
        if recording is None or not recording.pays:
            known.refusals = _MOST_REFUSALS
            return self._plainly(args, kwargs)
        older = (old for old in known.variants if not old.holds_arrays)
        known.variants, known.refusals = (recording, *older)[:_MOST_VARIANTS], 0
        matched = recording.matched(leaves)
        if matched is None or recording.is_confused_by(matched):
            return self._plainly(args, kwargs)
        self._switch(recording.form)
        return recording.replay(matched, (args, kwargs))
