"""Asks a device for a few numbers about one of its arrays, with a graph that is built only once."""

from __future__ import annotations

from collections.abc import Callable, Hashable

from ..compiler.plan.graph import is_input
from ..ops.leaves import Parameter, Stored
from ..ops.node import Op, graph_lock
from ..runtime.buffer import Buffer
from ..runtime.caches import Cache
from ..runtime.types import Array
from .job import Job
from .placement import place
from .routes import Runner

_known: Cache[Hashable, tuple[Runner, list[Op | None], Op]] = Cache(256)
"""Each runner, its inputs with `None` for the array, and a parameter that is like its result."""


def probed(node: Op, question: Callable[..., Op], *details: Hashable) -> Array:
    """The values of `question(node, *details)`, which is a graph on nothing else but constants."""
    buffer = node.buffer
    if type(buffer) is not Buffer or buffer._resident("host"):
        return question(node, *details).read()
    key = question, details, buffer.platform, buffer.shape, buffer.dtype
    with graph_lock:
        if (known := _known.get(key)) is None:
            job = Job([root := question(given := Stored(buffer), *details)])
            job.frozen = {}
            if job.unsupported(buffer.platform):
                return root.read()
            if (runner := place(job, buffer.platform).runner(job)) is None:
                return root.read()
            inputs = [None if each is given else each for each in job.nodes if is_input(each)]
            known = _known.put(key, (runner, inputs, Parameter(root.shape, root.dtype)))
        runner, inputs, like = known
        (result,) = runner.run([node if each is None else each for each in inputs], [like])
    return result._host()
