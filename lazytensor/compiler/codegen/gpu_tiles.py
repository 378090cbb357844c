"""GPU schedules that pass values through local memory: short rows and transposes."""

from __future__ import annotations

from ...regions.index import Index, Var, trips
from ..kernel.arithmetic import type_size
from ..kernel.form import Kernel
from ..kernel.nesting import next_power_of_two, transposed
from ..kernel.values import LOAD, Value
from ..plan.target import Target
from .gpu import GROUP_SIZE, WARP, GpuWriter
from .gpu_sweeps import Scans, Tally, is_tally
from .text import Text
from .writer import Lanes

# A transposed tile. A long row has few ends, where two warps store into one sector of memory.
_HEIGHT, _WIDTH = 32, 128
# The local memory that a transposed tile takes, with its padding.
_TILE_BYTES = 17 << 10


def writer_for(kernel: Kernel, text: Text, target: Target) -> GpuWriter:
    """The schedule that suits a kernel which is no product."""
    if kernel.serial:
        return Scans(kernel, text, target)
    if is_tally(kernel, target):
        return Tally(kernel, text, target)
    if len(kernel.axes) >= 2 and target.group_size == GROUP_SIZE and (found := transposed(kernel)):
        return _Transpose(kernel, text, target, *found)
    if _interleaves(kernel, target):
        return _Interleaved(kernel, text, target)
    return GpuWriter(kernel, text, target)


def _interleaves(kernel: Kernel, target: Target) -> bool:
    """Whether each step of a kernel's only loop stores the next few elements of one array."""
    first, count = kernel.stores[0], len(kernel.stores)
    if len(kernel.axes) != 1 or kernel.folds or count < 3 or kernel.size < WARP * GROUP_SIZE:
        return False
    expected = [(first.array, first.offset + k, None, None) for k in range(count)]
    return (
        first.offset.stride(kernel.axes[0]) == count
        and [(s.array, s.offset, s.condition, s.combine) for s in kernel.stores] == expected
        and count * type_size(first.value.type) * target.group_size <= target.local_bytes // 2
    )


class _Interleaved(GpuWriter):
    """A group gathers its short rows, so that neighbouring threads store neighbouring elements."""

    def write(self) -> None:
        (axis,), stores, size = self.kernel.axes, self.kernel.stores, self.group_size
        first, count, stop = stores[0], len(stores), self.stop(axis)
        self.tasks, self.cooperative = -(-axis.extent // size), False
        self.text.declarations.append(f"LOCAL {first.value.type} rows[{size * count}];")
        self.text.line(f"const idx top = GROUP * {size};")

        def gather() -> None:
            for k, store in enumerate(stores):
                self.text.line(f"rows[THREAD * {count} + {k}] = {self.names[store.value]};")

        with self.scope():
            self.spread(Lanes({axis: f"smaller(top + THREAD, {stop} - 1)"}, 1, "1"))
            self.compute(self.kernel.roots, gather)
        self.text.line("BARRIER;")
        flat = Var("flat", axis.extent * count)
        offset = first.offset - Index({axis: count}) + Index.of(flat)
        place = self.text.element(first.array, offset, {flat: f"top * {count} + k"}, write=True)
        with self.text.block(f"UNROLL for (int l = 0; l < {count}; l++)"):
            self.text.line(
                f"const idx k = THREAD + l * {size};",
                f"if (k < ({stop} - top) * {count}) {place} = rows[k];",
            )


class Tiled(GpuWriter):
    """A group takes one tile of two axes, whose corner is at `top` and `left`."""

    def _place_tile(self, sides: dict[Var, int]) -> None:
        tiles = {Var(f"tile{k}", -(-a.extent // n)): n for k, (a, n) in enumerate(sides.items())}
        axes = [*(axis for axis in self.kernel.axes if axis not in sides), *tiles]
        self.tasks = trips(axes)
        self.cooperative = False
        self.decode(axes, "GROUP")
        top, left = (f"{self.variables[tile]} * {side}" for tile, side in tiles.items())
        self.text.line(f"const idx top = {top}, left = {left};")

    def _on_tile(self, positions: dict[Var, str], width: int) -> None:
        held = {v: f"smaller({at}, {self.stop(v)} - 1)" for v, at in positions.items()}
        guard = " && ".join(f"{at} < {self.stop(v)}" for v, at in positions.items())
        self.spread(Lanes(held, width, str(width), guard))


def _walk(length: int) -> tuple[str, str]:
    """Which of a tile's lines a lane is on, and where. One warp covers the whole of a line."""
    threads = min(length, WARP)
    steps = length // threads
    return (
        f"quotient(THREAD, {threads}) + l / {steps} * {GROUP_SIZE // threads}",
        f"residue(THREAD, {threads}) + l % {steps} * {threads}",
    )


class _Transpose(Tiled):
    def __init__(
        self, kernel: Kernel, text: Text, target: Target, across: Var, loads: list[Value]
    ) -> None:
        super().__init__(kernel, text, target)
        self._across = across
        self._loads = loads[: max(target.local_bytes // _TILE_BYTES, 1)]

    def write(self) -> None:
        across, last = self._across, self.kernel.axes[-1]
        height = width = WARP
        if all(type_size(load.type) <= 4 for load in self._loads):
            most = self._lanes(_HEIGHT * _WIDTH // GROUP_SIZE) * GROUP_SIZE // _HEIGHT
            height, width = _HEIGHT, max(next_power_of_two(min(last.extent, most)), WARP)
        lanes = height * width // GROUP_SIZE
        (line, place), (row, column) = _walk(height), _walk(width)
        staged = {load: self.text.fresh("tile") for load in self._loads}
        for load, name in staged.items():
            self.text.declarations.append(f"LOCAL {load.type} {name}[{width}][{height + 1}];")
        self._place_tile({across: height, last: width})
        with self.scope():
            self._on_tile({across: f"top + {place}", last: f"left + {line}"}, lanes)
            self.compute(list(staged))
            arrays = {load: self.names[load] for load in staged}
        self._on_tile({across: f"top + {row}", last: f"left + {column}"}, lanes)
        # The other loads are under way while the group waits for the tile.
        others = [load for load in self.kernel.of_kind(LOAD) if load not in staged]
        self.compute([load for load in others if load.free <= set(self.kernel.axes)])
        with self.each_lane():
            self.names |= arrays
            for load, name in staged.items():
                self.text.line(f"{name}[{line}][{place}] = {self.names[load]};")
        self.text.line("BARRIER;")
        self.names |= {load: f"{name}[{column}][{row}]" for load, name in staged.items()}
        self.write_stores(self.kernel)
