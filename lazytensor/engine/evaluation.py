"""Turns pending nodes into buffers."""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence

from ..ops.graph import pending
from ..ops.movement import Reshape
from ..ops.node import LARGE_SIZE, Op, graph_lock
from ..ops.origin import refuse_deferral
from ..runtime import flags, selector
from ..runtime.buffer import Buffer, Doubted
from ..runtime.counters import counters
from ..runtime.interrupts import let_through, suppressed, uninterrupted
from ..runtime.memory import too_large
from ..runtime.platform import Platform
from ..runtime.selector import PlatformLike
from ..runtime.settings import settings
from ..runtime.system import usable_memory
from . import alarms, policy
from .costs import LOOKUP_NODE
from .history import history
from .job import Job
from .placement import attempt, computed, pass_on_rent, place
from .routes import Route
from .steps import jobs_of
from .tiling import DEVICE_SHARE

_backlog = policy.Backlog()

is_nested = graph_lock._is_owned  # type: ignore[attr-defined]
"""Whether this thread is in the middle of a graph, as it may be when a signal's handler runs."""


def enqueue(
    roots: Sequence[Op], platform: PlatformLike | None = None, unseen: Collection[Op] = ()
) -> list[Buffer]:
    """Start computing some nodes, sharing their work. The buffers are not for keeping."""
    target = choose_target(roots, platform)
    stored = [root.state.buffer for root in roots]
    ready = [b for b in stored if type(b) is Buffer and (target is None or target is b.platform)]
    if len(ready) == len(roots) and not any([buffer._failure for buffer in ready]):  # noqa: C419
        return ready
    if is_nested():
        return aside(roots, target)
    with graph_lock:
        try:
            evaluate(roots, target, unseen=unseen)
        except (IndexError, ValueError) as error:
            let_through(error)
            if not any(node.fallible and node.buffer is None for node in pending(roots)):
                raise
            return [_moved(root, target) if root.buffer else _failed(root, error) for root in roots]
        return [_moved(root, target) for root in roots]


def aside(roots: Sequence[Op], target: Platform | None) -> list[Buffer]:
    """The values of some nodes, leaving the graph as it is."""
    with graph_lock:
        return computed(roots, Job, target)


def choose_target(roots: Sequence[Op], platform: PlatformLike | None) -> Platform | None:
    """The platform that the argument, a pin or the settings ask for, if any."""
    if platform is not None:
        return None if platform == "auto" else selector.named(platform)
    pins = {root.pin for root in roots}
    pins.discard(None)
    if len(pins) < 2:
        return selector.named(str(pins.pop())) if pins else selector.requested()
    pinned = {selector.named(pin) for pin in pins if pin}
    if len(pinned) > 1:
        listed = " and ".join(sorted(repr(each.device) for each in pinned))
        raise ValueError(f"enqueue mixes tensors pinned to {listed}: move one with to_device")
    return pinned.pop()


def evaluate(
    roots: Sequence[Op], target: Platform | None, unasked: bool = False, unseen: Collection[Op] = ()
) -> None:
    """Give every root a buffer. The caller holds the graph lock, and is not `is_nested`."""
    todo = [root for root in roots if root.state.buffer is None and not _share(root)]
    if not todo:
        return
    for root in todo:
        if root.size >= LARGE_SIZE and root.nbytes > settings.memory_limit:
            room = max(usable_memory(), (target and target.capacity) or 0)
            if root.nbytes > room:
                raise too_large(root.shape, root.dtype, root.nbytes, room)
    history.trim()
    for job in jobs_of(todo):
        job = policy.completed(job, target, unasked, unseen)
        attempt(job, target, functools.partial(_commit, job))
        alarms.check(job.outputs, job.nodes)
        if _backlog.is_due:
            _clear_backlog()


def _commit(job: Job, route: Route) -> None:
    """Run a job, and make the results the values of its outputs."""
    route.get_ready()
    if job.donated:
        history.spare(job.donated, job.work)
    flags.clear()
    # A large result that another was computed from is pinned by that one's history, as a leaf is.
    shared = [node for node in job.outputs[1:] if node.size >= LARGE_SIZE and node.state.readers]
    with uninterrupted(bool(job.donated)):
        buffers = route.run(job)
        policy.charge_rent(job)
        pass_on_rent(job, buffers)
        store(job.outputs, buffers, job.leaves + shared, len(job.nodes))
    counters.operations += job.work + LOOKUP_NODE * len(job.nodes)


def store(nodes: Sequence[Op], buffers: Sequence[Buffer], read: Sequence[Op], steps: int) -> None:
    """Give nodes their values, which this many steps have computed from the buffers of `read`."""
    history.record(nodes, read, steps)
    for node, buffer in zip(nodes, buffers, strict=True):
        state = node.state
        state.buffer, state.depth, state.reach, state.rent = buffer, 0, node.size, node.size
        _backlog.admit(node)


def preview(roots: Sequence[Op], platform: PlatformLike | None = None) -> tuple[Job, Route] | None:
    """What `enqueue` would run, if anything. The caller holds the graph lock."""
    target = choose_target(roots, platform)
    todo = [root for root in roots if root.buffer is None]
    if not todo:
        return None
    job = policy.completed(Job(todo), target)
    return job, place(job, target, trial=True)


def _evaluate_unasked(node: Op) -> None:
    evaluate([node], choose_target([node], None), unasked=True)


def flush(node: Op) -> None:
    """Evaluate a node that nobody has asked for, if that is affordable."""
    if policy.is_affordable(node) and not is_nested():
        with graph_lock:
            _evaluate_unasked(node)


def shorten(node: Op, rewritten: bool = False) -> None:
    """Evaluate a node if its graph has grown too deep."""
    if not is_nested():
        with graph_lock:
            if policy.is_overgrown(node, rewritten):
                _evaluate_unasked(node)


def vetted(node: Op) -> Op:
    """A node that can fail, once it has raised any error that belongs to the call that makes it."""
    if policy.is_checked_at_once(node):
        refuse_deferral()
        if policy.is_affordable(node):
            enqueue([node])[0].wait()
    return node


def admit(node: Op) -> None:
    """Count a new array among those that pending tensors may keep alive."""
    catch_up()
    _backlog.admit(node)


def catch_up() -> None:
    """Evaluate the pending tensors that keep too much alive, if it is time to look for them."""
    if _backlog.is_due and not is_nested():
        with graph_lock:
            _clear_backlog()


def _clear_backlog() -> None:
    for node in _backlog.overdue():
        # A tensor that fails stays pending, and raises when it is read.
        with suppressed(IndexError, ValueError, OSError):
            _evaluate_unasked(node)
        history.trim()


def _share(node: Op) -> bool:
    """Evaluate a large reshape of stored values, which takes no work."""
    if type(node) is not Reshape or node.size < LARGE_SIZE or not (source := node.inputs[0].buffer):
        return False
    data = source.platform.reshape(source._on(source.platform), node.shape)
    store([node], [source._sharing(source.platform, data, node.shape)], node.inputs, 1)
    return True


def _moved(node: Op, target: Platform | None) -> Buffer:
    buffer = node.buffer
    assert buffer is not None
    if type(buffer) is not Doubted and buffer._failure is not None:
        raise buffer._failure.with_traceback(None)
    if target is None or target is buffer.platform:
        return buffer
    if target.capacity and buffer.nbytes > min(target.capacity * DEVICE_SHARE, target.largest):
        return buffer
    return buffer._sharing(target, buffer._on(target), buffer.shape)


def _failed(node: Op, error: Exception) -> Buffer:
    """A buffer that raises when it is waited for. The node stays pending."""
    buffer = Buffer(selector.named("host"), None, node.shape, node.dtype)
    buffer._failure = error
    return buffer
