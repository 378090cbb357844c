"""The part that platforms with generated kernels share: rendering, building and launching them."""

from __future__ import annotations

import dataclasses
import functools
from abc import abstractmethod
from collections import ChainMap
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from ..ops.node import Op
from ..ops.pointwise import Check
from ..runtime.caches import Cache
from ..runtime.errors import PlatformError
from ..runtime.system import at_fork
from ..runtime.threads import share
from . import calls, nested
from .codegen import births
from .codegen.dialect import Dialect
from .codegen.rendering import Rendered, Renderer, stages
from .kernel.form import lower
from .plan.blocks import Blocks
from .plan.graph import Nested, is_scalar
from .plan.memory import Slot
from .plan.steps import Call, Group
from .program import Action, Backend, Memory, Program

_MOST_KERNELS, _MOST_GROUPS = 2048, 8192
_SPLIT = "its reduction runs in pieces, which the next kernel combines"
# One item for each fork that led to this process. Asking for its ID would be a system call.
_forks: list[None] = []
at_fork(after_in_child=lambda: _forks.append(None))

Launcher = Callable[[list[Any], bytes], None]
"""Starts a kernel, given the data of its arrays and the bytes of its other arguments."""


class Loaded:
    """The `run` of a generated kernel's action. Building it gives it the rest."""

    function: Any
    launch: Launcher

    def __init__(self, rendered: Rendered) -> None:
        self.rendered = rendered

    def arguments(self, memory: Memory) -> bytes:
        """All that it takes but its arrays."""
        rendered = self.rendered
        arguments = rendered.numbers
        for slot in rendered.scalars:
            arguments += memory[slot].tobytes()
        return arguments + rendered.padding

    def __call__(self, memory: Memory) -> None:
        self.launch([memory[slot] for slot in self.rendered.arrays], self.arguments(memory))


class _Rendering(NamedTuple):
    """A group's kernels, with the memory and the frozen scalars that they were made for."""

    kernels: list[Rendered]
    slots: list[Slot]
    frozen: list[bytes | None]


class Generated(Backend):
    """A platform whose kernels are generated source."""

    dialect: Dialect

    def __init__(self) -> None:
        self._functions: Cache[str, Any] = Cache(_MOST_KERNELS)
        self._groups: Cache[Hashable, _Rendering] = Cache(_MOST_GROUPS)
        """The steps of a loop are alike, so each kind of group is rendered once."""
        self._born = len(_forks)

    def refuse_if_forked(self) -> None:
        """A driver's threads and handles don't survive a fork."""
        if len(_forks) != self._born:
            raise PlatformError(
                f"{self.device} can't be used in a forked process: start processes with "
                'multiprocessing.get_context("spawn")'
            )

    @abstractmethod
    def compile(self, source: str) -> Any:
        """The loaded function `run`. This is called from several threads at once."""

    def has_compiled(self, source: str) -> bool:
        """Whether `compile` would be as quick as it can be. If not, it starts in the background."""
        return True

    @abstractmethod
    def launcher(self, function: Any, rendered: Rendered) -> Launcher:
        """How to start a loaded function."""

    @functools.cached_property
    def _renderer(self) -> Renderer:
        return Renderer(self.dialect, self.target)

    def kernels(self, group: Group, program: Program) -> Iterator[Action]:
        key, slots, frozen = _signature(group, program)
        # A GPU spends an instruction on each argument that it reads, so frozen scalars are compiled
        # in. Those of a group that has been seen with others stay arguments.
        literals = any(frozen) and self.target.group_size > 0
        if literals and (first := self._groups.get((key, True))):
            literals = first.frozen == frozen
        known = self._groups.get((key, literals))
        known = known or _Rendering(self._render(group, program, literals), slots, frozen)
        kernels = known.kernels
        # A check's number belongs to one program.
        if not any(isinstance(node, Check) for node in group.nodes):
            self._groups.put((key, literals), known)
        fault, (marks, place) = program.slots[program.fault], births.SLOTS.values()
        own = dict(zip(known.slots, slots, strict=True)) | {fault: fault, marks: marks}
        for kernel in kernels:
            rendered = kernel.on(lambda slot: own.setdefault(slot, dataclasses.replace(slot)))
            reason = "" if kernel is kernels[-1] else _SPLIT
            yield Action(Loaded(rendered), group, self, rendered.arrays, rendered.source, reason)
        if place in own:
            program.marking[own[place]] = group

    def _render(self, group: Group, program: Program, literals: bool) -> list[Rendered]:
        kernel = lower(group, program.windows, program.fault, program.checks, literals)
        kernels = stages(kernel, self.target)
        arrays = (store.array for kernel in kernels for store in kernel.stores)
        partials = {a: Slot(a.shape, a.dtype) for a in arrays if a not in program.slots}
        slots = ChainMap(partials, program.slots, births.SLOTS if program.is_watched else {})
        return [self._renderer.render(kernel, slots) for kernel in kernels]

    def call(self, call: Call, program: Program) -> Action:
        if type(node := call.results[0]) is Nested and isinstance(node.plan, Blocks):
            return nested.in_blocks(call, node.plan, program)
        return calls.in_numpy(call, program)

    def has_built(self, sources: Sequence[str]) -> bool:
        # Each is asked, so that all may be compiled side by side.
        return all([self._functions.get(s) or self.has_compiled(s) for s in sources])  # noqa: C419

    def build(self, actions: Sequence[Action]) -> None:
        kernels = [action.run for action in actions if isinstance(action.run, Loaded)]
        functions = {k.rendered.source: self._functions.get(k.rendered.source) for k in kernels}
        missing = [source for source, function in functions.items() if function is None]

        def compile(first: int, last: int) -> None:
            for source in missing[first:last]:
                functions[source] = self._functions.put(source, self.compile(source))

        if missing:
            share(compile, len(missing), len(missing))
        for kernel in kernels:
            kernel.function = functions[kernel.rendered.source]
            kernel.launch = self.launcher(kernel.function, kernel.rendered)


def _signature(group: Group, program: Program) -> tuple[Hashable, list[Slot], list[bytes | None]]:
    """All that a group's kernels depend on, then their memory and frozen scalars, in one order."""
    numbers: dict[Op, int] = {}
    key: list[Any] = [group.window, group.base is None, len(group.results), program.is_watched]
    for node, at in (*((node, None) for node in group.results), *group.expansions):
        key += at, node.definition
        key += [numbers.setdefault(each, len(numbers)) for each in (node, *node.inputs)]
    slots: dict[Slot, int] = {}
    for node in numbers:
        key += node.shape, node.dtype
        if node in group.reads or node in group.results:
            place = slots.setdefault(program.slots[node], len(slots))
            key += place, program.windows[node], is_scalar(node)
    return tuple(key), list(slots), [getattr(node, "frozen", None) for node in numbers]
