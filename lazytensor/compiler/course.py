"""Makes a program's launches in turn, on the memory that each needs.

The build compiles this module if it can.
"""

from __future__ import annotations

from typing import Any

from ..runtime import flags
from ..runtime.counters import counters
from ..runtime.errors import HalfWrittenError
from .plan.primitives import INT32

# Cython would take these builtins exactly, and course.pxd gives C types in their place.
Word = int
Flag = bool

# Joining launches costs about what it saves on this many runs.
_RUNS_APART = 3
_raised = flags.raised


class Course:
    """The part of a `Program` that every run goes through. The rest of that fills it in."""

    platform: Any
    actions: list[Any]
    _inputs: list[Any]
    _constants: dict[Any, Any]
    _outputs: list[Any]
    """Each one's slot, with its shape if that is not the slot's."""
    _at_start: list[Any]
    """The arrays that are allocated before any launch, each as the slots that it serves."""
    _is_light: Flag
    """Whether those are all that it allocates."""
    _allocates_late: Flag
    """Whether memory is still needed once an input has been written into."""
    _harmless: Word
    """How many launches come before the first that writes into an input."""
    _faults: Any
    _fault: Any
    """The slot where kernels mark the checks that fail."""

    def __init__(self, actions: list[Any]) -> None:
        self.actions = self._launches = actions
        self._built, self._runs = False, 0

    def build(self) -> None:
        raise NotImplementedError

    def has_overwritten(self, count: Word) -> Flag:
        """Whether the first so many launches write into an input."""
        return count > self._harmless

    def run(self, inputs: Any, watch: Any = None) -> list[Any]:
        """The outputs' data. `watch`, if given, is handed each launch to make, with the memory."""
        if not self._built:
            self.build()
        if self._runs == _RUNS_APART and self._is_light:
            self._launches = self.platform.joined(self.actions)
        self._runs += 1
        memory = self._memory(inputs)
        for action in self.actions if watch else self._launches:
            for slot in action.allocates:
                memory[slot] = self.platform.empty(slot.shape, slot.dtype)
            try:
                if watch is None:
                    action.run(memory)
                else:
                    watch(action, memory)
            except Exception as error:
                # A kernel that fails has not started, but a library may stop half way.
                if self.has_overwritten(action.number + (not action.source)):
                    message = f"{error}\n  The tensors that were being updated in place are lost."
                    raise HalfWrittenError(message) from error
                raise
            if _raised:
                flags.blame(action.places)
            for slot in action.releases:
                del memory[slot]
        counters.launches += len(self.actions)
        results = []
        for slot, shape in self._outputs:
            data = memory[slot]
            results.append(data if shape is None else self.platform.reshape(data, shape))
        if self._faults is not None:
            results = self._faults.judged(results, memory[self._fault])
        return results

    def _memory(self, inputs: Any) -> dict[Any, Any]:
        """What a run starts with."""
        memory = self._constants.copy()
        for k in range(len(self._inputs)):
            memory[self._inputs[k]] = inputs[k]
        if self._faults is not None:
            memory[self._fault] = self._faults.cleared()
        for slots in self._at_start:
            data = self.platform.empty(slots[0].shape, slots[0].dtype)
            for slot in slots:
                memory[slot] = data
        if self._allocates_late:
            self._rehearse(memory.copy())
        return memory

    def _rehearse(self, memory: dict[Any, Any]) -> None:
        """Make every allocation, so that running out of memory can't leave a write half done."""
        for action in self.actions:
            for slot in set(action.slots).difference(memory):
                memory[slot] = self.platform.empty(slot.shape, slot.dtype)
            for each in action.inner:
                self.platform.empty((each.peak_bytes // INT32.itemsize,), INT32)
            for slot in action.releases:
                del memory[slot]
