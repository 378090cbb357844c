"""Turns a kernel into source, with the arguments and the geometry to launch it."""

from __future__ import annotations

import dataclasses
import struct
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from ...ops.node import Op
from ...runtime.caches import Cache
from ..kernel.arithmetic import stored_type
from ..kernel.form import Kernel
from ..kernel.loops import normalised
from ..kernel.symmetry import unmirrored
from ..plan.memory import Slot
from ..plan.target import Target
from . import cpu, gpu_products
from .dialect import Dialect
from .text import ROUND_NUMBER, SMALL_NUMBER, Text
from .writer import Writer

# Loop counters run a little past the extents, so 32 bits are used only well inside their range.
_MOST_32_BIT = 2**30
_MOST_TEMPLATES = 1024


@dataclass
class Rendered:
    """A kernel as source. It takes `arrays`, then one struct of `numbers` and `scalars`."""

    source: str
    arrays: list[Slot]
    written: set[Slot]
    numbers: bytes
    scalars: list[Slot]
    padding: bytes
    tasks: int
    """On a CPU, the length of the range that threads share; on a GPU, the number of groups."""
    group_size: int
    work: int
    local_bytes: int = 0

    def on(self, slot_for: Callable[[Slot], Slot]) -> Rendered:
        """The same kernel, on other memory."""
        return dataclasses.replace(
            self,
            arrays=[*map(slot_for, self.arrays)],
            written={*map(slot_for, self.written)},
            scalars=[*map(slot_for, self.scalars)],
        )


def stages(kernel: Kernel, target: Target) -> list[Kernel]:
    """The kernels that make a kernel's stores on a target."""
    kernel = unmirrored(normalised(kernel, fuses=target.group_size > 0))
    if not target.group_size:
        return cpu.divided(kernel)
    return gpu_products.divided(kernel, target)


class Renderer:
    """Renders for one device, remembering which integers of each text have kept their values."""

    def __init__(self, dialect: Dialect, target: Target) -> None:
        self._dialect = dialect
        self._target = target
        self._steady: Cache[str, dict[str, int]] = Cache(_MOST_TEMPLATES)

    def render(
        self,
        kernel: Kernel,
        slots: Mapping[Op, Slot],
        schedule: Callable[[Text], Writer] | None = None,
    ) -> Rendered:
        target = self._target
        text = Text(slots, target.most_numbers)
        if schedule:
            writer = schedule(text)
        elif target.group_size:
            writer = gpu_products.writer_for(kernel, text, target)
        else:
            writer = cpu.CpuWriter(kernel, text)
        writer.write()
        body = "\n".join(text.lines)
        pointers = [
            f"{'' if slot in text.written else 'const '}{stored_type(slot.dtype)}* RESTRICT {name}"
            for slot, name in text.arrays.items()
        ]
        scalars = sorted(text.scalars, key=lambda node: -node.dtype.itemsize)
        fields = [f"i64 {name};" for name in text.numbers.values()]
        fields += [f"{stored_type(node.dtype)} {text.scalars[node]};" for node in scalars]
        padding = 8 - sum(node.dtype.itemsize for node in scalars) % 8
        fields.append(f"u8 unused[{padding}];")
        built_in = self._built_in("".join([*pointers, *fields, body]), text)
        constants = [
            f"const idx {name} = {built_in.get(name, f'arguments.{name}')};"
            for name in text.numbers.values()
        ]
        top = "".join(f"  {line}\n" for line in (*text.declarations, *constants))
        program = [
            *text.functions.values(),
            f"typedef struct {{ {' '.join(fields)} }} Arguments;",
            self._dialect.entry(pointers, top + body, writer.group_size),
        ]
        threads = writer.tasks * max(writer.group_size, 1)
        narrow = target.group_size and max(threads, _largest(kernel, text)) < _MOST_32_BIT
        return Rendered(
            self._dialect.source("\n".join(program), 32 if narrow else 64),
            list(text.arrays),
            text.written,
            struct.pack(f"{len(text.numbers)}q", *(value for value, _ in text.numbers)),
            [slots[node] for node in scalars],
            bytes(padding),
            writer.tasks,
            writer.group_size,
            kernel.work,
            writer.local_bytes,
        )

    def _built_in(self, template: str, text: Text) -> dict[str, int]:
        """The small and round integers are compiled in, until a text comes back with others."""
        wanted = {
            name: value
            for (value, position), name in text.numbers.items()
            if not position
            and (value <= SMALL_NUMBER or (value <= ROUND_NUMBER and value.bit_count() == 1))
        }
        earlier = self._steady.get(template)
        steady = wanted if earlier is None else dict(wanted.items() & earlier.items())
        return self._steady.put(template, steady)


def _largest(kernel: Kernel, text: Text) -> int:
    """A bound on every integer that the kernel's index arithmetic meets."""
    indices = kernel.all_indices
    spans = (abs(index.constant) + index.high - index.low for index in indices)
    return max(0, *spans, *(value for value, _ in text.numbers))
