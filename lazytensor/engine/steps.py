"""Cuts a pending graph into steps that will come again, so that they share plans.

A plan takes time for each node, so a long loop is not planned whole. Each cut is made where least
has to be stored, within a stretch after the last. A loop passes the same narrow point on every
turn, so its pieces come out alike, though nothing here looks for its period or knows its source.

Work on the elements that a mask picks has new shapes every time, so it is a step of its own.
"""

from __future__ import annotations

import itertools
import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence

from ..ops.indexed import Nonzero
from ..ops.leaves import External
from ..ops.movement import Mapped, Reshape
from ..ops.node import MINOR, Op
from ..runtime.settings import settings
from .costs import PLAN_NODE, UNFUSED_SIZE
from .history import history, keeping
from .job import Job
from .ownership import is_awaited, is_held
from .policy import is_affordable

# A step has at least this many nodes, and ends within this many times that if it can.
LEAST_STEP, _STRETCH = 32, 8
# Steps pay if there are this many, of which no more than this share differ.
_LEAST_STEPS, _DISTINCT_SHARE = 4, 2 / 3
# Cuts cost in proportion to the work, and a plan to the step's length. They balance where the
# length is about the root of the work in this unit.
_BALANCE = 16 * PLAN_NODE
# What is carried over a cut takes no more than this part of the memory limit.
_MEMORY_PARTS = 8


def jobs_of(roots: Sequence[Op]) -> Iterable[Job]:
    """The jobs that evaluate some pending nodes. Each is made once the last has been run."""
    job = Job(roots)
    if not job.extensive or job.sparse or keeping():
        return (job,)
    # With less work, a loop is not planned at all unless a platform is named.
    if len(job.nodes) >= _LEAST_STEPS * LEAST_STEP and 2 * job.work >= PLAN_NODE * len(job.nodes):
        cuts = job.recall(_cuts, job.outline.places_of(roots), settings.memory_limit)
        if steps := deque([job.nodes[place] for place in cut] for cut in cuts):
            steps.append(list(roots))
            return _in_turn(steps, job.work / len(steps))
    if Nonzero in map(type, job.nodes) and (ends := _ends_of_picking(job)):
        return _in_turn(deque([ends, list(roots)]), 0)
    return (job,)


def _ends_of_picking(job: Job) -> list[Op]:
    """The nodes at which picked elements end up in steady shapes, if much work follows those."""
    counts: dict[Op, int] = {}
    ends, later = [], set[Op]()
    for node in job.nodes:
        inputs = node.inputs if node.buffer is None else ()
        picked = [counts[source] for source in inputs if source in counts]
        if type(node) is Nonzero or (picked and picked[0] in node.shape):
            counts[node] = picked[0] if picked else node.size
        elif picked:
            ends.append(node)
            later.add(node)
        elif not later.isdisjoint(inputs):
            later.add(node)
    is_cheap = all(is_affordable(node) and node.size <= 2 * job.needed[node] for node in ends)
    following = sum(node.work for node in later.difference(ends))
    return ends if is_cheap and 4 * following >= job.work else []


def _in_turn(steps: deque[list[Op]], work: float) -> Iterator[Job]:
    while steps:
        todo = [node for node in steps.popleft() if node.state.buffer is None]
        # Clearing the backlog between steps may run past some, and overwrite what they read.
        if todo := [node for node in todo if not steps or is_held(node) or is_awaited(node)]:
            job = Job(todo)
            job.ahead = work * len(steps)
            yield job
            history.trim()


def _cuts(job: Job, roots: tuple[int, ...], memory_limit: int) -> list[list[int]]:
    if any(isinstance(node, External) and node.buffer is None for node in job.nodes):
        return []
    nodes = _computed(job)
    last = {source: k for k, node in enumerate(nodes) for source in node.inputs}
    last |= dict.fromkeys(job.outputs, len(nodes))
    room = memory_limit // _MEMORY_PARTS
    carried = _carried(job, nodes, last, room)
    least = max(LEAST_STEP, 1 << math.isqrt(int(job.work / _BALANCE)).bit_length())
    steps, start, first = [], 0, least
    while first < len(nodes) - least // 2:
        stop = min(first + _STRETCH * least, len(nodes) - least // 2)
        # A cut that is about as good as the last will do: a better one lies past the loop's end.
        enough = max(min(carried[first:stop]), carried[start] + carried[start] // MINOR**2)
        end = next(k for k in range(first, stop) if carried[k] <= enough)
        if carried[end] > room:
            first += _STRETCH * least
        else:
            steps.append(range(start, end))
            start, first = end, end + least
    kinds = {tuple([(type(nodes[k]), nodes[k].row, nodes[k].shape) for k in s]) for s in steps}
    if len(kinds) > _DISTINCT_SHARE * len(steps):
        return []
    places = job.outline.places
    return [[places[nodes[k]] for k in step if last[nodes[k]] >= step.stop] for step in steps]


def _computed(job: Job) -> list[Op]:
    """The pending nodes, but for ramps and views of given values, which cost a step nothing."""
    found: dict[Op, None] = {}
    for node in job.nodes:
        if node.buffer is None and node.inputs:
            is_free = isinstance(node, Mapped | Reshape) and node.inputs[0] not in found
            if not is_free:
                found[node] = None
    return list(found)


def _carried(job: Job, nodes: list[Op], last: dict[Op, int], room: int) -> list[int]:
    """The bytes that a cut before each node would store: more than `room` if it must not."""
    largest = max([UNFUSED_SIZE, *(node.size for node in (*job.leaves, *job.outputs))])
    changes = [0] * (len(nodes) + 2)
    for k, node in enumerate(nodes):
        is_storable = node.size <= min(largest, 2 * job.needed[node])
        weight = node.nbytes if is_storable else room + 1
        changes[k + 1] += weight
        changes[last[node] + 1] -= weight
    return list(itertools.accumulate(changes))
