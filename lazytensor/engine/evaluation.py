"""Turns pending nodes into buffers."""

from __future__ import annotations

from collections.abc import Sequence

from ..ops.movement import Reshape
from ..ops.node import LARGE_SIZE, Intake, Op, graph_lock, pending
from ..runtime import selector
from ..runtime.buffer import Buffer
from ..runtime.errors import HalfWrittenError
from ..runtime.memory import too_large, usable_memory
from ..runtime.platform import Platform
from ..runtime.selector import PlatformLike
from ..runtime.settings import settings
from .history import history, mark_overwritten
from .interrupts import uninterrupted
from .job import Job
from .placement import give_up, place
from .routes import Route
from .tiling import DEVICE_SHARE

# A graph is evaluated unasked once it is this deep, or pins this many bytes that no tensor holds.
DEPTH_LIMIT = 1024
PINNED_LIMIT = 128 << 20
# Nothing is evaluated unasked if that involves an array of more elements than this.
_MOST_FLUSHED = 2**33


def enqueue(roots: Sequence[Op], platform: PlatformLike | None = None) -> list[Buffer]:
    """Start computing some nodes, sharing their work."""
    target = choose_target(roots, platform)
    if (
        len(roots) == 1
        and roots[0].buffer is not None
        and target in (None, roots[0].buffer.platform)
    ):
        return [roots[0].buffer]
    with graph_lock:
        try:
            evaluate(roots, target)
        except (IndexError, ValueError) as error:
            if not any(node.fallible and node.buffer is None for node in pending(roots)):
                raise
            return [_moved(root, target) if root.buffer else _failed(root, error) for root in roots]
        return [_moved(root, target) for root in roots]


def choose_target(roots: Sequence[Op], platform: PlatformLike | None) -> Platform | None:
    """The platform that the argument, a pin or the settings ask for, if any."""
    if platform is not None:
        return None if platform == "auto" else selector.named(platform)
    if len(roots) == 1 and roots[0].pin is None:
        return selector.requested()
    pinned = {selector.named(root.pin) for root in roots if root.pin is not None}
    if len(pinned) > 1:
        listed = " and ".join(sorted(repr(each.device) for each in pinned))
        raise ValueError(f"enqueue mixes tensors pinned to {listed}: move one with to_device")
    return pinned.pop() if pinned else selector.requested()


def evaluate(roots: Sequence[Op], target: Platform | None, flushing: bool = False) -> None:
    """Give every root a buffer. The caller holds the graph lock."""
    todo = [root for root in roots if root.buffer is None and not _share(root)]
    if not todo:
        return
    for root in todo:
        if root.size >= LARGE_SIZE and root.nbytes > settings.memory_limit:
            room = max(usable_memory(), (target and target.capacity) or 0)
            if root.nbytes > room:
                raise too_large(root.shape, root.dtype, root.nbytes, room)
    history.trim()
    job = Job(todo, target, flushing=flushing)
    route = place(job, target)
    try:
        _run(job, route)
    except MemoryError as error:
        if target or route.platform.memory == "host" or isinstance(error, HalfWrittenError):
            raise
        give_up(route.platform, str(error), for_good=False)
        job.avoided = route.platform
        _run(job, place(job, None))


def _run(job: Job, route: Route) -> None:
    overwritten: list[Op] = []
    if job.donated:
        route.get_ready()
        with uninterrupted():
            _commit(job, route.run(job, overwritten), overwritten)
    else:
        _commit(job, route.run(job, overwritten), overwritten)


def preview(roots: Sequence[Op], platform: PlatformLike | None = None) -> tuple[Job, Route] | None:
    """What `enqueue` would run, if anything. The caller holds the graph lock."""
    target = choose_target(roots, platform)
    todo = [root for root in roots if root.buffer is None]
    if not todo:
        return None
    job = Job(todo, target, trial=True)
    return job, place(job, target, trial=True)


def is_storable(node: Op) -> bool:
    """Whether a node may be evaluated unasked."""
    return node.reach <= _MOST_FLUSHED and node.nbytes <= settings.memory_limit // 2


def flush(node: Op) -> None:
    """Evaluate a node to keep its graph small, unless it is too large to store."""
    if is_storable(node):
        with graph_lock:
            evaluate([node], choose_target([node], None), flushing=True)


def true_depth(node: Op) -> int:
    """Correct a node's depth, which still counts the nodes below it that have been evaluated."""
    with graph_lock:
        for each in pending([node]):
            if each.buffer is None and each.inputs:
                each.depth = 1 + max([source.depth for source in each.inputs])
    return node.depth


def relieve(node: Op) -> None:
    """Evaluate a node whose graph has passed a limit."""
    if node.depth > DEPTH_LIMIT:
        flush(node)
    elif node.buffer is None and node.reach <= _MOST_FLUSHED:
        with graph_lock:
            leaves = [leaf for leaf in pending([node]) if leaf.buffer is not None]
        pinned = sum(leaf.nbytes for leaf in leaves if not leaf.owned)
        node.since = Intake.now - min(pinned, PINNED_LIMIT // 2)
        if pinned > max(PINNED_LIMIT, 2 * node.nbytes):
            flush(node)


def store(node: Op, buffer: Buffer) -> None:
    """Make a buffer the values of a node."""
    node.buffer = buffer
    node.depth = 0
    node.reach = node.size
    node.since = Intake.now
    node.computed = True
    Intake.now += node.size * node.dtype.itemsize


def _commit(job: Job, buffers: list[Buffer], overwritten: list[Op]) -> None:
    for node in () if job.keeps_all else job.nodes:
        node.computed = node.computed or (node.buffer is None and bool(node.inputs))
    for node, buffer in zip(job.outputs, buffers, strict=True):
        store(node, buffer)
    for node in overwritten:
        mark_overwritten(node)
    # A large result that another was computed from is pinned by that one's history, as a leaf is.
    shared = [node for node in job.outputs if node.size >= LARGE_SIZE and job.uses[node]]
    history.record(job.outputs, job.leaves + shared, len(job.nodes))


def _share(node: Op) -> bool:
    """Evaluate a large reshape of stored values, which takes no work."""
    if type(node) is not Reshape or node.size < LARGE_SIZE or not (source := node.inputs[0].buffer):
        return False
    data = source.platform.reshape(source._data, node.shape)
    store(node, source._sharing(source.platform, data, node.shape))
    history.record([node], node.inputs, 1)
    return True


def _moved(node: Op, target: Platform | None) -> Buffer:
    buffer = node.buffer
    assert buffer is not None
    if target is None or target is buffer.platform:
        return buffer
    if target.capacity and buffer.nbytes > target.capacity * DEVICE_SHARE:
        return buffer
    return buffer._sharing(target, buffer._on(target), buffer.shape)


def _failed(node: Op, error: Exception) -> Buffer:
    """A buffer that raises when it is waited for. The node stays pending."""
    buffer = Buffer(selector.named("host"), None, node.shape, node.dtype)
    buffer._failure = error
    return buffer
