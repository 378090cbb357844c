"""Shares a range of tasks among threads. The calling thread takes its part."""

from __future__ import annotations

import functools
import os
import queue
import sys
import threading
from collections.abc import Callable

from .settings import settings

# Each worker has its own, so that a loop keeps waking the same threads, whose caches are warm.
_inboxes: list[queue.SimpleQueue[Callable[[], None]]] = []
os.register_at_fork(after_in_child=_inboxes.clear)


def _serve(inbox: queue.SimpleQueue[Callable[[], None]]) -> None:
    while True:
        inbox.get()()


def share(
    run: Callable[[int, int], object], tasks: int, pieces: int, at_once: int = sys.maxsize
) -> None:
    """Call `run(first, last)` on about `pieces` ranges of `range(tasks)`, `at_once` at a time.

    When one raises, or an interrupt arrives, no more are started; those under way are waited for.
    """
    pieces = min(pieces, tasks)
    waiting = iter(range(pieces))
    errors: list[BaseException] = []

    def work() -> None:
        for piece in waiting:
            if not errors:
                run(tasks * piece // pieces, tasks * (piece + 1) // pieces)

    def assist(busy: threading.Lock) -> None:
        # A helper that wakes only after the end finds its lock taken, and nobody waits for it.
        if busy.acquire(blocking=False):
            try:
                work()
            except BaseException as error:
                errors.append(error)
            finally:
                busy.release()

    helpers = [threading.Lock() for _ in range(min(settings.threads, pieces, at_once) - 1)]
    while len(_inboxes) < len(helpers):
        inbox: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), name="lazytensor", daemon=True).start()
        _inboxes.append(inbox)
    try:
        for inbox, busy in zip(_inboxes, helpers, strict=False):
            inbox.put(functools.partial(assist, busy))
        work()
    except BaseException as error:
        errors.append(error)
    while helpers:
        try:
            helpers[-1].acquire()
            helpers.pop()
        except BaseException as error:
            errors.append(error)
    # The request of a helper that has yet to wake must not keep the arrays alive.
    run = max
    if errors:
        raise errors[0]
