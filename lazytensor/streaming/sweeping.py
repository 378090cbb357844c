"""Runs a schedule's tiles, on this machine's threads or on a cluster's workers."""

from __future__ import annotations

import contextvars
import functools
import itertools
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any, TypeAlias

from ..engine.tiling import is_cluster
from ..ops.coordinates import Window
from ..ops.node import Op
from ..runtime import pool
from ..runtime.platform import Platform
from ..runtime.types import Array
from .progress import progress
from .schedule import Schedule
from .storage import Memory, Storage
from .sweep import Sweep
from .tile import Tile, Totals

Task: TypeAlias = Callable[[], list[Array]]


def run_schedule(
    schedule: Schedule, target: Platform | None, sinks: Mapping[Op, Storage]
) -> dict[Op, Storage]:
    """Compute the roots, returning where each is: in its sink if it has one, else in memory."""
    kept = dict(sinks)
    last_reader = {node: sweep for sweep in schedule.sweeps for node in sweep.inputs}
    with progress(sum(sweep.count for sweep in schedule.sweeps)) as advance:
        for sweep in schedule.sweeps:
            for node in sweep.results:
                if node not in kept:
                    kept[node] = Memory(pool.empty(node.shape, node.dtype))
            _run_sweep(sweep, schedule, target, kept, advance)
            for node in sweep.inputs:
                if last_reader[node] is sweep and node not in schedule.roots:
                    del kept[node]
    return kept


def tile_platform(schedule: Schedule, target: Platform | None) -> Platform | Totals | None:
    """What tells a tile where to run. A lone local one is placed as any job is."""
    if is_cluster(target):
        return schedule.totals
    lone = sum(sweep.count for sweep in schedule.sweeps) == 1
    return target if target is not None or lone else schedule.totals


def _run_sweep(
    sweep: Sweep,
    schedule: Schedule,
    target: Platform | None,
    kept: Mapping[Op, Storage],
    advance: Callable[[], object],
) -> None:
    platform = tile_platform(schedule, target)
    reachable = not is_cluster(target) or all(kept[node].shared for node in sweep.results)
    tiles_write = reachable and sweep.partials == 1

    def places(box: Window) -> list[tuple[Storage, Window]]:
        return [(kept[node], sweep.spans(node, box)) for node in sweep.results]

    tasks = (
        functools.partial(
            _run_tile, sweep.cut(box, kept), platform, places(box) if tiles_write else ()
        )
        for box in sweep.boxes()
    )
    if is_cluster(target):
        cluster: Any = target
        outcomes = _in_order(tasks, cluster.submit, 4 * cluster.threads())
    elif sweep.count > 1 and 3 * sweep.load.memory <= schedule.budget.most_bytes:
        outcomes = _overlapped(tasks)
    else:
        outcomes = (task() for task in tasks)

    def finished() -> Iterator[tuple[Window, list[Array]]]:
        for pair in zip(sweep.boxes(), outcomes, strict=True):
            advance()
            yield pair

    with closing(outcomes):
        tiles = finished()
        for box, arrays in tiles:
            if sweep.partials > 1:
                rest = itertools.islice(tiles, sweep.partials - 1)
                partials = itertools.starmap(sweep.partial, itertools.chain([(box, arrays)], rest))
                arrays = sweep.finish(sweep.merge(partials))
            if not tiles_write:
                _write(places(box), arrays)


def _run_tile(
    tile: Tile, platform: Platform | Totals | None, places: Sequence[tuple[Storage, Window]]
) -> list[Array]:
    """A tile's values, unless there are places to write them."""
    arrays = tile.run(platform)
    if not places:
        return arrays
    _write(places, arrays)
    return []


def _write(places: Sequence[tuple[Storage, Window]], arrays: Sequence[Array]) -> None:
    for (sink, spans), array in zip(places, arrays, strict=True):
        sink.write(spans, array)


def _overlapped(tasks: Iterable[Task]) -> Generator[list[Array], None, None]:
    """Two tiles at a time, so that one reads or writes while the other computes."""
    if not threading.main_thread().is_alive():
        # The interpreter is shutting down, and a pool can no longer be made, or even imported.
        yield from (task() for task in tasks)
        return
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(2, "lazytensor-tile") as threads:
        yield from _in_order(
            tasks, lambda task: threads.submit(contextvars.copy_context().run, task), 3
        )


def _in_order(
    tasks: Iterable[Task], submit: Callable[[Task], Any], window: int
) -> Generator[list[Array], None, None]:
    """The tasks' results in order, with no more than `window` of them built or under way."""
    futures: deque[Any] = deque()
    try:
        for task in tasks:
            futures.append(submit(task))
            if len(futures) >= window:
                yield futures[0].result()
                futures.popleft()
        while futures:
            yield futures[0].result()
            futures.popleft()
    finally:
        for future in futures:
            future.cancel()
