"""What an evaluation would run, without running it."""

from __future__ import annotations

import textwrap
from collections import Counter
from dataclasses import dataclass
from html import escape

from ..engine.evaluation import preview
from ..engine.routes import Launch
from ..ops.graph import pending
from ..ops.node import Op, graph_lock
from ..runtime.memory import format_bytes
from ..runtime.platform import Platform
from ..runtime.selector import PlatformLike
from ..tensor.handle import Handle
from .arguments import node_of
from .markup import CARD, CODE, RULE, bold, faint, stacked, tag
from .wording import Line, calls, counted, word

_MOST_LISTED = 12
# NumPy draws fewer numbers than this in about a millisecond.
_LARGE_DRAW = 100_000


@dataclass(frozen=True, repr=False)
class Kernel:
    """One generated kernel or library call."""

    platform: Platform
    ops: tuple[str, ...]
    """The functions that are fused in it, in the user's words."""
    source: str
    """The generated code, or a listing of the steps where NumPy or a library runs them."""
    reason: str
    """Why it ends where it does, rather than being fused with what follows."""
    bytes_moved: int
    """The bytes that it reads from memory and writes to it."""
    lines: tuple[Line, ...]
    """The `(filename, lineno, source)` of each line of the program that it computes."""

    @staticmethod
    def _of(launch: Launch) -> Kernel:
        named = [n for n, whole in calls(launch.nodes).items() if n is whole] or launch.nodes
        origins = {node.origin.place: node.origin for node in named}
        lines = tuple(dict.fromkeys(map(Line.of, origins.values())))
        ops = tuple(map(word, named))
        return Kernel(launch.platform, ops, launch.source, launch.reason, launch.bytes_moved, lines)

    @property
    def _listed_ops(self) -> str:
        if len(self.ops) <= _MOST_LISTED:
            return ", ".join(self.ops)
        return ", ".join(op if n == 1 else f"{n} x {op}" for op, n in Counter(self.ops).items())

    def _listed_lines(self) -> list[str]:
        listed = [f"{line.place}  {line.source}".rstrip() for line in self.lines[:_MOST_LISTED]]
        more = len(self.lines) - len(listed)
        return [*listed, f"and {counted(more, 'more line')}"] if more else listed

    def __repr__(self) -> str:
        return f"<Kernel on {self.platform.device}: {self._listed_ops}>"


@dataclass(frozen=True, repr=False)
class Plan:
    """The kernels of one evaluation. `print` gives their source too."""

    kernels: tuple[Kernel, ...] = ()
    platform: Platform | None = None
    """Where the work goes; `None` if there is none to do."""
    reason: str = ""
    """Why it goes there."""
    transferred_bytes: int = 0
    """The inputs that must first be copied to that platform's memory."""
    peak_bytes: int = 0
    """The most memory held at once, beyond the inputs."""
    notes: tuple[str, ...] = ()
    """What could be done to make it faster."""

    @property
    def bytes_moved(self) -> int:
        """The bytes that all the kernels read and write."""
        return sum(kernel.bytes_moved for kernel in self.kernels)

    def _summary(self) -> list[str]:
        if self.platform is None:
            return ["Nothing to run: the values are already stored.", *self.notes]
        return [
            f"{counted(len(self.kernels), 'kernel')} on {self.platform.device}: {self.reason}",
            f"moves {format_bytes(self.bytes_moved)}, transfers "
            f"{format_bytes(self.transferred_bytes)}, peak memory {format_bytes(self.peak_bytes)}",
            *self.notes,
        ]

    def __repr__(self) -> str:
        lines = self._summary()
        for number, kernel in enumerate(self.kernels, 1):
            lines += [
                "",
                f"kernel {number} on {kernel.platform.device}: {kernel._listed_ops}",
                *(f"    {line}" for line in kernel._listed_lines()),
                f"  moves {format_bytes(kernel.bytes_moved)}; ends because {kernel.reason}",
            ]
        return "\n".join(lines)

    def __str__(self) -> str:
        sources = (
            f"source of kernel {number}:\n{textwrap.indent(kernel.source.strip(), '    ')}"
            for number, kernel in enumerate(self.kernels, 1)
        )
        return "\n\n".join([repr(self), *sources])

    def _repr_html_(self) -> str:
        return _plan_card(self)


def plan(*tensors: Handle, platform: PlatformLike | None = None) -> Plan:
    """What `enqueue` would run for these tensors, and why. Nothing is compiled or run."""
    if not tensors:
        raise TypeError("plan needs at least one tensor")
    with graph_lock:
        roots = [node_of(tensor, "plan") for tensor in tensors]
        found, notes = preview(roots, platform), _notes_on_draws(roots)
        if found is None:
            return Plan(notes=notes)
        job, route = found
        transferred = sum(buffer.nbytes for buffer in set(job.absent_from(route.platform)))
        kernels = tuple(map(Kernel._of, route.launches(job)))
        peak = route.peak_bytes(job)
        return Plan(kernels, route.platform, route.reason, transferred, peak, notes)


def _notes_on_draws(roots: list[Op]) -> tuple[str, ...]:
    notes = (
        f"NumPy ran {node.origin.name} on the host for {node.size:,} numbers, at {node.origin}: "
        "lt.random.counter_rng(seed) makes uniform, normal and integer ones inside the kernel"
        for node in pending(roots)
        if node.size >= _LARGE_DRAW and str(node.origin.name).startswith("random.")
    )
    return tuple(dict.fromkeys(notes))


def _plan_card(plan: Plan) -> str:
    """A plan, with each kernel's source folded away."""
    headline, *totals = plan._summary()
    kernels = (_kernel(number, kernel) for number, kernel in enumerate(plan.kernels, 1))
    return tag("div", CARD, stacked([bold(headline), *map(faint, totals)]), *kernels)


def _kernel(number: int, kernel: Kernel) -> str:
    title = bold(f"kernel {number} on {kernel.platform.device}: ") + escape(kernel._listed_ops)
    ending = f"moves {format_bytes(kernel.bytes_moved)}; ends because {kernel.reason}"
    source = tag("pre", f"{CODE}max-height:30em;overflow:auto", escape(kernel.source.strip()))
    return tag(
        "div",
        f"margin-top:6px;padding-top:6px;border-top:{RULE}",
        stacked([title, *map(faint, kernel._listed_lines()), escape(ending)]),
        "<details>",
        tag("summary", "display:list-item;cursor:pointer", "source"),
        source,
        "</details>",
    )
