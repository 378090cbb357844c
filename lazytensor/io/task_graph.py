"""A schedule as a Dask task graph."""

from __future__ import annotations

import itertools
import uuid
from collections.abc import Sequence
from typing import Any

import dask.array
import numpy as np
from dask.task_spec import DataNode, Task, TaskRef

from ..ops.node import Op, graph_lock
from ..runtime.types import Array
from ..streaming.schedule import Schedule
from ..streaming.storage import Memory
from ..streaming.tiled import budget_for

# How many partial results one task merges.
_FAN_IN = 16


def dask_array(node: Op) -> Any:
    """A Dask array with a task for each tile. What the tiles share is computed once."""
    if not node.size:
        return dask.array.empty(node.shape, dtype=node.dtype)
    with graph_lock:
        schedule = Schedule([node], budget_for(None))
    name = f"lazytensor-{uuid.uuid4().hex}"
    graph: dict[Any, Any] = {}
    serials = itertools.count()

    def add(function: Any, *arguments: Any) -> Any:
        key = f"{function.__name__.strip('_')}-{name}", next(serials)
        graph[key] = Task(key, function, *arguments)
        return TaskRef(key)

    graph[f"schedule-{name}"] = DataNode(f"schedule-{name}", schedule)
    shared = TaskRef(f"schedule-{name}")
    kept: dict[Op, Any] = {}
    for number, sweep in enumerate(schedule.sweeps):
        inputs = [kept[source] for source in sweep.inputs]
        indices = itertools.product(*map(range, sweep.counts))
        blocks = [add(_tile, shared, number, index, *inputs) for index in indices]
        if sweep.partials > 1:
            folds = _batches(blocks, sweep.partials)
            while len(folds[0]) > 1:
                folds = [
                    [add(_merge, shared, number, *batch) for batch in _batches(fold, _FAN_IN)]
                    for fold in folds
                ]
            blocks = [add(_finish, shared, number, total) for (total,) in folds]
        if sweep is not schedule.sweeps[-1]:
            for position, result in enumerate(sweep.results):
                kept[result] = add(_assemble, shared, number, position, *blocks)
    grid = itertools.product(*map(range, sweep.counts[: node.ndim]))
    for index, block in zip(grid, blocks, strict=True):
        graph[name, *index] = Task((name, *index), _only, block)
    chunks = dask.array.core.normalize_chunks(sweep.tile[: node.ndim], node.shape)
    return dask.array.Array(graph, name, chunks, meta=np.empty((0,) * node.ndim, node.dtype))


def _batches(items: list[Any], count: int) -> list[list[Any]]:
    return [items[start : start + count] for start in range(0, len(items), count)]


def _tile(schedule: Schedule, number: int, index: Sequence[int], *inputs: Array) -> list[Any]:
    sweep = schedule.sweeps[number]
    box = sweep.box(index)
    kept = dict(zip(sweep.inputs, map(Memory, inputs), strict=True))
    arrays = sweep.cut(box, kept).run(schedule.totals)
    return sweep.partial(box, arrays) if sweep.partials > 1 else arrays


def _merge(schedule: Schedule, number: int, *partials: list[Any]) -> list[Any]:
    return schedule.sweeps[number].merge(partials)


def _finish(schedule: Schedule, number: int, total: list[Any]) -> list[Array]:
    return schedule.sweeps[number].finish(total)


def _assemble(schedule: Schedule, number: int, position: int, *blocks: list[Array]) -> Array:
    """One whole result of a sweep."""
    sweep = schedule.sweeps[number]
    node = sweep.results[position]
    memory = Memory(np.empty(node.shape, node.dtype))
    boxes = itertools.islice(sweep.boxes(), 0, None, sweep.partials)
    for box, arrays in zip(boxes, blocks, strict=True):
        memory.write(sweep.spans(node, box), arrays[position])
    return memory.array


def _only(arrays: list[Array]) -> Array:
    return arrays[0]
