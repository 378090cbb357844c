"""Shares a range of tasks among threads. The calling thread takes its part."""

from __future__ import annotations

import _thread
import contextvars
import functools
import queue
import sys
from collections import deque
from collections.abc import Callable

from .interrupts import Lock
from .settings import settings
from .system import at_fork

# Each worker has its own, so that a loop keeps waking the same threads, whose caches are warm.
_inboxes: list[queue.SimpleQueue[Callable[[], None]]] = []
at_fork(after_in_child=_inboxes.clear)


def _serve(inbox: queue.SimpleQueue[Callable[[], None]]) -> None:
    while True:
        inbox.get()()


_alone = contextvars.ContextVar("alone", default=False)


def alone(run: Callable[[int, int], object], first: int, last: int) -> None:
    """Run some tasks that share none of their work, because the other threads have their own."""
    context = contextvars.copy_context()
    context.run(_alone.set, True)
    context.run(run, first, last)


def share(
    run: Callable[[int, int], object], tasks: int, pieces: int, at_once: int = sys.maxsize
) -> None:
    """Call `run(first, last)` on about `pieces` ranges of `range(tasks)`, `at_once` at a time.

    When one raises, or an interrupt arrives, no more are started; those under way are waited for.
    """
    if _alone.get():
        run(0, tasks)
        return
    pieces = min(pieces, tasks)
    # Unlike an iterator, a deque hands each item to one thread, with the GIL or without.
    waiting = deque(range(pieces))
    errors: list[BaseException] = []

    def work() -> None:
        while not errors:
            try:
                piece = waiting.popleft()
            except IndexError:
                return
            run(tasks * piece // pieces, tasks * (piece + 1) // pieces)

    def assist(busy: Lock) -> None:
        # A helper that wakes only after the end finds no piece, and nobody waits for it.
        with busy:
            try:
                work()
            except BaseException as error:
                errors.append(error)

    helpers = [Lock() for _ in range(min(settings.threads, pieces, at_once) - 1)]
    try:
        for inbox, busy in zip(_started(len(helpers)), helpers, strict=False):
            inbox.put(functools.partial(assist, busy))
        work()
    finally:
        waiting.clear()
        # A second interrupt may cut this short. Those still at work then hold `run`'s arrays.
        for busy in helpers:
            with busy:
                pass
        # The request of a helper that has yet to wake must not keep the arrays alive.
        run = max
    if errors:
        raise errors[0]


def _started(count: int) -> list[queue.SimpleQueue[Callable[[], None]]]:
    """The workers' inboxes: this many, unless no thread can be started, as at exit."""
    while len(_inboxes) < count:
        inbox: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        try:
            # `threading` starts a thread under a lock that an interrupt can leave held.
            _thread.start_new_thread(_serve, (inbox,))
        except RuntimeError:
            break
        _inboxes.append(inbox)
    return _inboxes.copy()
