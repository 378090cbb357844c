"""Learns which of a program's checks have failed, without waiting for a device."""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..ops.node import LARGE_SIZE, Op
from ..ops.pointwise import Check
from ..runtime.buffer import Unverified
from ..runtime.platform import Platform
from ..runtime.types import Array
from .plan.graph import Graph
from .plan.primitives import INT32


class Faults:
    """Each run has a flag for each check, which a kernel sets."""

    def __init__(self, graph: Graph, checks: Sequence[Check], platform: Platform) -> None:
        self._checks, self._platform = checks, platform
        below: dict[Op, set[int]] = {check: {k} for k, check in enumerate(checks)}
        for node in graph.nodes:
            below.setdefault(node, set()).update(*(below[source] for source in node.inputs))
        self._relied_on = [sorted(below[node]) for node in graph.outputs]
        """The checks that each output depends on."""
        is_prompt = any(check.size < LARGE_SIZE and not check.is_patient for check in checks)
        self._can_wait = platform.memory != "host" and not is_prompt
        self._clear: deque[Any] = deque(maxlen=4)
        """Flags that were found unset. To upload others would wait for the device."""

    def cleared(self) -> Any:
        try:
            return self._clear.pop()
        except IndexError:
            return self._platform.upload(np.zeros(len(self._checks), INT32))

    def judged(self, results: list[Any], flags: Any) -> list[Any]:
        """A run's results. A device's are `Unverified`, unless an error belongs to the call."""

        @functools.cache
        def fetched() -> Array:
            found = self._platform.download(flags, INT32, 0, len(self._checks))
            if not found.any():
                self._clear.append(flags)
            return found

        if self._can_wait:
            return [
                Unverified(data, functools.partial(self._failure, fetched, own)) if own else data
                for data, own in zip(results, self._relied_on, strict=True)
            ]
        if error := self._failure(fetched, range(len(self._checks))):
            raise error
        return results

    def _failure(self, flags: Callable[[], Array], checks: Sequence[int]) -> Exception | None:
        return next((self._checks[k].failure() for k in checks if flags()[k]), None)
